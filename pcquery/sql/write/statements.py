"""Write whole statements, with one line for each clause of a rule and each line of a scorecard.

The lines are joined as text, because sqlglot's own layout would spread one clause over many lines. A score in
SQL gives exactly the numbers that `arrow/mask.py` does.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Branch, Line, Query, Score, Scorecard
from pcquery.sql.dialects import dialect_named
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.names import Name, split_name
from pcquery.sql.nodes import Node, any_of, call, compare, number, spaced, when
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.predicates import clause_tests, predicate, row_sql


def select_sql(query: Query | Rule, table: str, dialect: str = "duckdb") -> str:
    spelling, name = dialect_named(dialect), split_name(table)
    return selection(Query.of(query), spelling.table(name), spelling)


def view_sql(
    query: Query | Rule, table: str, view: str, dialect: str = "duckdb", reader_rights: bool = False
) -> str:
    spelling, name = dialect_named(dialect), split_name(view)
    schema = split_name(table)[:-1] or name[:-1] if spelling.views_need_schemas else ()
    if spelling.views_need_schemas and not schema:
        raise InputError(
            f"A {dialect} view must name its table with the dataset; name the view as DATASET.{view}."
        )

    def table_named(given: str) -> Node:
        parts = split_name(given)
        return spelling.table(parts if len(parts) > 1 else (*schema, *parts))

    text = selection(Query.of(query), table_named(table), spelling, table_named)
    return creation(name, text, spelling, reader_rights=reader_rights)


def selection(
    query: Query,
    relation: Node,
    dialect: Dialect,
    table_named: Callable[[str], Node] | None = None,
    columns: Sequence[tuple[str, str]] = (),
) -> str:
    """Write the SELECT for a query. `table_named` may give a linked table another name than the rule's.

    `columns` takes the place of `*`. It pairs each column of the table with the name that it is given.
    """
    row = SqlRow(dialect, relation.name or None, table_named)
    return selection_from(query, dialect.sql(relation), row, columns)


def selection_from(query: Query, relation: str, row: SqlRow, columns: Sequence[tuple[str, str]] = ()) -> str:
    """Write the SELECT for a query, from a relation that is already SQL text."""
    dialect = row.dialect
    where = [f"WHERE {where_sql(query.rows, row)}"] if query.rows.clauses else []
    if query.floor is not None:
        lead, points = "  AND" if where else "WHERE", _score_lines(query.floor.score, row)
        start, end = (f"({dialect.sql(predicate(query.added, row))} OR (", ")") if query.added else ("(", "")
        where += [f"{lead} {start}", *(f"    {line}" for line in points), f"  ) >= {query.floor.least}{end}"]
    selected = ", ".join(dialect.sql(_shown_as(row, *names)) for names in columns) or "*"
    if query.score is None:
        return "\n".join([f"SELECT {selected}", f"FROM {relation}", *where])
    name = dialect.sql(dialect.identifier(SCORE_COLUMN))
    score = "\n".join(f"    {line}" for line in _score_lines(query.score, row))
    lines = [f"SELECT {selected},", f"{score} AS {name}", f"FROM {relation}", *where, order_line(query, row)]
    return "\n".join([*lines, *dialect.limit_lines(query.top)])


def order_line(query: Query, row: SqlRow) -> str:
    """Write the ORDER BY that puts the best rows first."""
    best_first = spaced(row.dialect.identifier(SCORE_COLUMN), "DESC")
    keys = [*added_first(query, row), best_first, *tie_breakers(query.ties, row)]
    return "ORDER BY " + ", ".join(map(row.dialect.sql, keys))


def _shown_as(row: SqlRow, stored: str, shown: str) -> Node:
    column = row.dialect.reference(stored, row.owner)
    return column if shown == stored else exp.Alias(this=column, alias=row.dialect.identifier(shown))


def where_sql(rule: Rule, row: SqlRow) -> str:
    tests = clause_tests(rule, row)
    lines = [exp.Paren(this=test) if isinstance(test, exp.Or) and len(tests) > 1 else test for test in tests]
    return "\n  AND ".join(map(row.dialect.sql, lines)) or "1 = 1"


def creation(
    view: Name, query: str, dialect: Dialect, replace: bool = False, reader_rights: bool = False
) -> str:
    """Write the statement that creates a view of a query."""
    verb = "CREATE OR REPLACE" if replace else "CREATE"
    return f"{verb} {dialect.view_heading(view, reader_rights)} AS\n{query}"


def row_tests(query: Query, row: SqlRow) -> list[Node]:
    """Return the tests that a row must pass to be selected: one for each clause, and one for the floor."""
    return [*clause_tests(query.rows, row), *floor_tests(query, row)]


def floor_tests(query: Query, row: SqlRow) -> list[Node]:
    """Return the test that a row reaches the query's floor or was added, if there is a floor."""
    if query.floor is None:
        return []
    reaches = compare(score_sql(query.floor.score, row), ">=", number(query.floor.least))
    return [any_of([predicate(query.added, row), reaches]) if query.added else reaches]


def added_first(query: Query, row: SqlRow) -> list[Node]:
    """Return the sort key that gives the added rows the first places of a top, if there are both."""
    return [when(predicate(query.added, row), number(0), number(1))] if query.added and query.top else []


def score_sql(score: Score, row: SqlRow) -> Node:
    terms = _shared_terms(score, row)
    if branches := [_sum(_branch_terms(score.card, branch, row)) for branch in score.card.branches]:
        terms.append(call(row.dialect.greatest_function, *branches))
    return _sum(terms)


def tie_breakers(columns: Sequence[Column], row: SqlRow) -> list[Node]:
    """Return the values that order rows of equal score. Text sorts by code point on every engine."""
    dialect = row.dialect
    return [
        (dialect.sortable if column.type == "text" else dialect.cell)(column, row.stored(column))
        for column in columns
    ]


def _shared_terms(score: Score, row: SqlRow) -> list[Node]:
    """Return the terms that every row is scored by: the rule, and each line outside the branches."""
    card = score.card
    passes = when(predicate(score.rule, row), number(card.rule_points), number(0))
    return [passes, *(_line_term(card, line, row) for line in card.lines)]


def _branch_terms(card: Scorecard, branch: Branch, row: SqlRow) -> list[Node]:
    base = [number(branch.base)] if branch.base or not branch.lines else []
    return [*base, *(_line_term(card, line, row) for line in branch.lines)]


def _line_term(card: Scorecard, line: Line, row: SqlRow) -> Node:
    expression = card.feature(line).expression
    cases = [(line.condition, line.points)]
    if line.if_missing:
        cases.append((card.absence(line), line.if_missing))
    ifs = [exp.If(this=row_sql(expression, test, row), true=number(points)) for test, points in cases]
    return exp.Case(ifs=ifs, default=number(0))


def _sum(terms: Sequence[Node]) -> Node:
    return reduce(lambda left, right: exp.Add(this=left, expression=right), terms)


def _score_lines(score: Score, row: SqlRow) -> Iterator[str]:
    def added(terms: Sequence[Node], indent: str) -> list[str]:
        return [f"{indent}{'+' if n else ' '} {row.dialect.sql(term)}" for n, term in enumerate(terms)]

    yield from added(_shared_terms(score, row), "")
    for place, branch in enumerate(branches := score.card.branches, 1):
        *lines, last = added(_branch_terms(score.card, branch, row), "    ")
        if place == 1:
            yield f"+ {row.dialect.greatest_function}("
        yield from [*lines, last + ("," if place < len(branches) else ")")]
