"""Run a SELECT that a person typed, and return its rows as examples."""

import re
from contextlib import suppress
from datetime import date
from typing import Any, cast

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from pcquery.data.backends.base import Backend
from pcquery.data.scope import Scope
from pcquery.errors import DatabaseError, InputError
from pcquery.files.layout import clean_names
from pcquery.limits import MAX_EXAMPLES, check_examples
from pcquery.sql.names import join_name, split_name
from pcquery.sql.nodes import Node, select
from pcquery.sql.read.trees import pin_today, read_predicate


def is_query(text: str) -> bool:
    return bool(re.match(r"(?is)(\s|\(|--[^\n]*\n)*(select|with|from)\s", text))


def read_query(text: str, dialect: str) -> exp.Query:
    """Parse the text, and refuse anything but one SELECT that changes nothing."""
    try:
        parsed = sqlglot.parse(text, dialect)
    except (SqlglotError, RecursionError):
        raise InputError("The query for the examples is not valid SQL; correct it.") from None
    trees = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(exp.DML, exp.Into):
        raise InputError("The query for the examples must be one SELECT that changes nothing; correct it.")
    return cast(exp.Query, trees[0].unnest())


def tables_of(query: Node) -> list[str]:
    return [_table_name(table) for table in query.find_all(exp.Table) if table.name]


def qualified(text: str, scope: Scope) -> str:
    """Rewrite a query or a predicate so that this connection reads the tables that it means in a scope."""
    if scope.binding is None:
        return text
    backend = scope.backend
    tree = (read_query if is_query(text) else read_predicate)(text, backend.dialect_name)
    own = {cte.alias.casefold() for cte in tree.find_all(exp.CTE)}
    is_changed = False
    for table in list(tree.find_all(exp.Table)):
        if table.name and (name := _table_name(table)).casefold() not in own:
            with suppress(InputError):  # It may be a file, or a table of the engine's own.
                if (meant := scope.locate(name)) != backend.find(split_name(name)):
                    table.args.update({"db": None, "catalog": None} | backend.dialect.table(meant.name).args)
                    is_changed = True
    return tree.sql(backend.dialect_name) if is_changed else text


def query_rows(backend: Backend, text: str, today: date | None) -> list[dict[str, Any]]:
    query = read_query(text, backend.dialect_name)
    pinned = pin_today(query, today, backend.dialect_name)
    inner = exp.Subquery(this=pinned, alias=exp.TableAlias(this=exp.to_identifier("pcquery_examples")))
    try:
        rows = backend.rows(select([exp.Star()], inner, None, MAX_EXAMPLES + 1))
    except DatabaseError as error:
        raise InputError(f"The query for the examples does not run; correct it. {error}") from error
    check_examples(len(rows), "example")
    names = [name for selected in query.selects for name in _column_names(selected, query, backend)]
    if rows and len(rows[0]) != len(names):
        raise InputError("The columns of the query's * are not plain to see; name them in its SELECT.")
    headings = clean_names(names)
    return [dict(zip(headings, row, strict=True)) for row in rows]


def _column_names(selected: Node, query: exp.Query, backend: Backend) -> list[str]:
    """Name the columns that one item of a SELECT gives, expanding a star."""
    if not selected.is_star:
        return [selected.alias_or_name]
    scope = selected.parent_select or query
    qualifier = selected.table if isinstance(selected, exp.Column) else ""
    ctes = {cte.alias: cte.this for cte in query.ctes}
    names = []
    for part in filter(None, [scope.args.get("from_"), *scope.args.get("joins", ())]):
        read = part.this
        if qualifier.lower() in ("", read.alias_or_name.lower()):
            if inner := (read.this if isinstance(read, exp.Subquery) else ctes.get(read.name)):
                names += [name for item in inner.selects for name in _column_names(item, inner, backend)]
            elif isinstance(read, exp.Table) and read.name:
                names += backend.column_names(backend.locate(_table_name(read)).name)
    return names


def _table_name(table: exp.Table) -> str:
    return join_name(tuple(part.name for part in table.parts))
