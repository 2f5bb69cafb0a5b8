"""A view against `mask`, on the engine that will run it."""

from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.errors import DatabaseError
from pcquery.logic.algebra import failing
from pcquery.logic.rule import Rule
from pcquery.sources.fetching import passing_in
from pcquery.sources.source import Source
from pcquery.sqlgen.names import Name
from pcquery.sqlgen.nodes import call, compare, select, when, word

_VERIFIED_ROWS = 5_000  # rows inside the view, and as many outside
_VERIFIED_LINKED_ROWS = 1_000  # the same, where each brings its linked rows
_VERIFIED_CLAUSES = 4


def verify(rule: Rule, source: Source, view: Name) -> None:
    if not selects_same_rows(rule, source, view):
        raise DatabaseError(
            "The view would not select the rows that its rule describes, so nothing was changed; "
            f"look for an unusual type or collation in {', '.join(repr(each.name) for each in rule.inputs)}."
        )


def selects_same_rows(rule: Rule, source: Source, view: Name) -> bool:
    """Each query stands alone, so rows that arrive meanwhile cannot look like a mismatch."""
    table = source.typed_for(rule)
    inside = replace(table, relation=source.backend.dialect.table(view))
    count = [call("COUNT", exp.Star())]
    sizes = [exp.Paren(this=each.query(count)) for each in (inside, inside.within(rule), table.within(rule))]
    agrees = len(set(source.backend.rows(select(sizes))[0])) == 1
    if not (agrees and rule.features):
        return agrees
    most = _VERIFIED_LINKED_ROWS if rule.linked else _VERIFIED_ROWS
    let_in, kept_out = (
        passing_in(table, rule, rows) for rows in (inside.head(most), _outside(rule, table, most))
    )
    return pc.all(let_in, min_count=0).as_py() and not pc.any(kept_out, min_count=0).as_py()


def _outside(rule: Rule, table: Source, most: int) -> pa.Table:
    """Some rows that the engine says fail. In a CASE, a subquery might be run for each row."""
    if not rule.linked or table.count() <= most:
        passes = when(table.test(rule), word("1"), word("0"))
        return table.where(compare(passes, "=", word("0"))).head(most)
    tried = [clause for clause in rule.clauses if rule.having((clause,)).linked][:_VERIFIED_CLAUSES]
    parts = [table.within(rule.having(failing(clause))).head(most // len(tried)) for clause in tried]
    return pa.concat_tables(parts)
