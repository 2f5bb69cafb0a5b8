"""Whole statements, with one clause of the rule on each line."""

from collections.abc import Callable

from sqlglot import exp

from pcquery.logic.rule import Rule
from pcquery.sqlgen.cells import SqlRow
from pcquery.sqlgen.dialects import dialect_named
from pcquery.sqlgen.dialects.base import Dialect
from pcquery.sqlgen.names import Name, split_name
from pcquery.sqlgen.nodes import Node
from pcquery.sqlgen.predicate import clause_tests


def select_sql(rule: Rule, table: str, dialect: str = "duckdb") -> str:
    spelling, name = dialect_named(dialect), split_name(table)
    return selection(rule, spelling.table(name), spelling)


def view_sql(rule: Rule, table: str, view: str, dialect: str = "duckdb", reader_rights: bool = False) -> str:
    query = select_sql(rule, table, dialect)
    return creation(split_name(view), query, dialect_named(dialect), reader_rights=reader_rights)


def selection(
    rule: Rule, relation: Node, dialect: Dialect, table_named: Callable[[str], Node] | None = None
) -> str:
    """`table_named` gives each linked table, where it is not to be named as the rule names it."""
    where = where_sql(rule, SqlRow(dialect, relation.name or None, table_named))
    return f"SELECT *\nFROM {dialect.sql(relation)}" + (f"\nWHERE {where}" if rule.clauses else "")


def where_sql(rule: Rule, row: SqlRow) -> str:
    tests = clause_tests(rule, row)
    lines = [exp.Paren(this=test) if isinstance(test, exp.Or) and len(tests) > 1 else test for test in tests]
    return "\n  AND ".join(map(row.dialect.sql, lines)) or "1 = 1"


def creation(
    view: Name, query: str, dialect: Dialect, replace: bool = False, reader_rights: bool = False
) -> str:
    return f"CREATE {'OR REPLACE ' * replace}{dialect.view_heading(view, reader_rights)} AS\n{query}"
