"""Write a query over linked tables as named steps, for a person to review.

Each step is a common table expression with one row for each key of a link. It works out every summary of that
link once, in a column that is named as the rule words it. The query joins the steps and tests those columns.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain, count

from sqlglot import exp

from pcquery.rules.expressions.base import phrase
from pcquery.rules.scorecard import SCORE_COLUMN, Query
from pcquery.rules.text import printable
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import Node, all_of, any_of, call, compare, is_null, no, number, spaced
from pcquery.sql.write.joins import Joins, answer, grouped_keys
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.predicates import LinkedTest, equal_keys
from pcquery.sql.write.statements import row_tests, scores_sql, selection_from

_LONGEST_NAME = 58  # With a number at its end, it still fits PostgreSQL's 63 bytes.
_SIGNS = {">=": "at least", "<=": "at most", ">": "over", "<": "under", "-": "minus"}


class Steps:
    """These are the steps of one statement, in the order in which they must be defined."""

    def __init__(self, dialect: Dialect, query: Query) -> None:
        self.dialect, self._query = dialect, query
        self._definitions: list[str] = []
        self._tables: set[str] = set()
        own = (*query.columns, *(column.name for column in query.needs.inputs), SCORE_COLUMN)
        self._columns = {name.casefold() for name in own}

    def table(self, name: str, relation: str) -> str:
        """Add a step that only gives a name to a table, and return that name."""
        name = _claimed(self._tables, name)
        heading = f"{self._spelled(name)} {self.dialect.as_inlined}"
        self._definitions.append(f"{heading} (SELECT * FROM {relation})")
        return name

    def selection(self, row: SqlRow) -> str:
        """Write the query's SELECT, and add the steps that it reads. A rule alone repeats no subquery."""
        query, joins = self._query, None
        if self.dialect.joins_give_nulls and (scores := scores_sql(query, row)):
            joins = _JoinedSteps(self, row, [*row_tests(query, row), *scores])
        return selection_from(query, self._spelled(row.owner or ""), row, joins=joins)

    def before(self, selection: str) -> str:
        """Put the steps in front of the SELECT that reads them."""
        return "WITH " + ",\n\n".join(self._definitions) + f"\n\n{selection}"

    def add(self, words: str, lines: Sequence[str], aliases: Iterable[str]) -> Node:
        """Add a step, and return its name, which is none of the `aliases` of the tables around it."""
        self._tables |= {alias.casefold() for alias in aliases}
        name = _claimed(self._tables, _as_name(words))
        body = "\n".join(f"  {line}" for line in lines)
        self._definitions.append(f"{self._spelled(name)} AS (\n{body}\n)")
        return self.dialect.identifier(name)

    def column(self, words: str) -> str:
        """Name a column of a step. No other has that name, so the query need not say whose it is."""
        return _claimed(self._columns, _as_name(words))

    def _spelled(self, name: str) -> str:
        return self.dialect.sql(self.dialect.identifier(name))


class _JoinedSteps(Joins):
    """These joins read steps, and answer every linked test in some values."""

    def __init__(self, steps: Steps, row: SqlRow, values: Sequence[Node]) -> None:
        self._steps = steps
        super().__init__(row, values=values)

    def _join(self, tests: dict[str, LinkedTest]) -> None:
        first, identifier = next(iter(tests.values())), self._row.dialect.identifier
        query, (own, other) = first.query, grouped_keys(first)
        link, key = query.first.name, " ".join(column.name for column in query.first.other)
        keys = [self._steps.column(f"{link} key") for _ in other]
        columns = {name: (value, "") for name, value in zip(keys, other, strict=True)}
        names: dict[str, str] = {}  # Tests of one summary share its column, which is found by its SQL.
        for sql, test in tests.items():
            value, words = _measure(test)
            if (written := self._sql(value)) not in names:
                names[written] = name = self._steps.column(words)
                columns[name] = value, "" if words.isascii() and name == _spelled_out(words) else words
            self._columns[sql] = exp.Column(this=identifier(names[written]))

        further = _JoinedSteps(self._steps, query.rows[-1], [value for value, _ in columns.values()])
        lines = ["SELECT"]
        for place, (name, (value, remark)) in enumerate(columns.items(), 1):
            aliased = self._sql(self._row.dialect.aliased(further.applied(value), name))
            lines += [f"  -- {printable(remark)}"] if remark else []
            lines.append(f"  {aliased}" + ("," if place < len(columns) else ""))
        lines += [f"FROM {self._sql(query.relation)}", *map(self._sql, further.clauses)]
        lines.append("GROUP BY " + ", ".join(map(self._sql, other)))
        aliases = (name for row in query.rows for name in (row.owner or "", *row.enclosing))
        step = self._steps.add(f"{link} by {key}", lines, aliases)
        found = [exp.Column(this=identifier(name), table=step) for name in keys]
        self.clauses.append(spaced("LEFT JOIN", step, "ON", all_of(equal_keys(found, own))))

    def _read(self, test: Node, parts: LinkedTest) -> Node:
        """Test a step's column, which is NULL for a row that has no linked rows."""
        column = self._columns[self._sql(test)]
        if parts.query.total is None:
            if parts.if_found:
                return compare(column, "=", number(1))
            return compare(call("COALESCE", column, number(0)), "=", number(0))
        found = parts.query.total.test(column)
        found = found if parts.if_found else any_of([no(found), is_null(column)])
        return exp.Paren(this=found) if isinstance(found, exp.Connector) else found


def _measure(test: LinkedTest) -> tuple[Node, str]:
    """Return the aggregate that decides a test, and the words for it: a summary, or else 1 for "found"."""
    if test.query.total is None:
        return answer(test), phrase(test.expression, test.sought)
    counts = all_of(test.query.where) if test.query.where else None
    return test.query.total.of(counts), test.expression.wording


def _spelled_out(words: str) -> str:
    """Join the letters and digits of some words with underscores, with the signs put into words too."""
    words = re.sub(r"(?<= )(?:[<>]=?(?= )|-(?=\d))", lambda sign: f"{_SIGNS[sign[0]]} ", words)
    plain = unicodedata.normalize("NFKD", words).encode("ascii", "ignore").decode()
    return "_".join(re.findall("[a-z0-9]+", plain.lower()))


def _as_name(words: str) -> str:
    name = _spelled_out(words)
    name = name if name[:1].isalpha() else f"linked_{name}"
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME + 1].rsplit("_", 1)[0]


def _claimed(taken: set[str], name: str) -> str:
    """Return a name, with a number added if it is taken, and note that it is taken now."""
    candidates = chain([name], (f"{name}_{number}" for number in count(2)))
    free = next(candidate for candidate in candidates if candidate.casefold() not in taken)
    taken.add(free.casefold())
    return free
