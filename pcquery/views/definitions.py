"""Read the text that an engine gives for a view's query: its tables, its columns, and whether it changed.

The text changes by itself: a newer PostgreSQL qualifies fewer names, and it and SQLite rewrite a view when
its table or a column is renamed. When a file is opened again, DuckDB drops the brackets around a join,
and writes a double as a cast.
"""

from itertools import takewhile

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokens import Token, TokenType

from pcquery.data.backends.base import Backend
from pcquery.rules.scorecard import SCORE_COLUMN
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node


def tables_read(definition: str, backend: Backend, place: Name) -> list[Name]:
    """Name in full the tables that a view in the schema `place` reads, as far as they exist."""
    tokens, names = _tokens(definition, backend), []
    for start, token in enumerate(tokens, 1):
        if token.token_type in (TokenType.FROM, TokenType.JOIN):
            while start < len(tokens) and tokens[start].token_type == TokenType.L_PAREN:
                start += 1
            names.append(_in_full(_dotted_name(tokens[start : start + 5]), place))
    return list(dict.fromkeys(table.name for name in names if (table := backend.find(name))))


def shown_columns(definition: str, backend: Backend) -> list[tuple[str, str]]:
    """Pair each column of the table that a view lists with its name in the view. A `*` lists none."""
    tokens, pairs = _tokens(definition, backend), []
    start = next((place for place, token in enumerate(tokens, 1) if token.token_type == TokenType.SELECT), 0)
    while name := _dotted_name(tokens[start : start + 5]):
        start += 2 * len(name) - 1
        shown = name[-1]
        if tokens[start].token_type == TokenType.ALIAS:
            shown, start = tokens[start + 1].text, start + 2
        if (
            name[-1] == "*"
            or name[-1] == SCORE_COLUMN
            or tokens[start].token_type not in (TokenType.COMMA, TokenType.FROM)
        ):
            break  # This is the score, which comes last.
        pairs.append((name[-1], shown))
        if tokens[start].token_type == TokenType.FROM:
            break
        start += 1
    return pairs


def _tokens(definition: str, backend: Backend) -> list[Token]:
    """Split a definition into tokens, since sqlglot cannot parse all that a server makes of our SQL."""
    try:
        return sqlglot.tokenize(definition, backend.dialect_name)
    except SqlglotError:
        return []


def _dotted_name(tokens: list[Token]) -> Name:
    """Read the name, such as ``shop.songs``, that these tokens start with."""
    dots = takewhile(lambda token: token.token_type == TokenType.DOT, tokens[1::2])
    return tuple(token.text for token in tokens[: 2 * len(list(dots)) + 1 : 2])


def mean_the_same(written: str, live: str, backend: Backend, place: Name) -> bool:
    """Compare the query that we wrote with the one that a view in the schema `place` has now.

    A name may differ only if nothing has the old name any more, which is the sign of a renaming.
    """
    try:
        old, new = (_normalised_query(text, backend.dialect_name) for text in (written, live))
    except (SqlglotError, RecursionError):
        return False
    live_columns: set[str] = set()
    for before, now in zip(list(old.find_all(exp.Table)), new.find_all(exp.Table), strict=False):
        old_table, new_table = (
            backend.find(_in_full(tuple(part.name for part in node.parts), place)) for node in (before, now)
        )
        if new_table and old_table in (None, new_table):
            before.replace(now.copy())
            live_columns |= {column.field.name for column in backend.columns(new_table.name)}
    for column, column_now in zip(list(old.find_all(exp.Column)), new.find_all(exp.Column), strict=False):
        if column.name == column_now.name or column.name not in live_columns:
            column.replace(column_now.copy())
    return bool(old == new)


def _normalised_query(text: str, dialect: str) -> Node:
    """Parse a view's query, and drop its columns' qualifiers and the aliases that renamed columns get."""
    tree: Node = sqlglot.parse_one(text, dialect=dialect)
    query = tree.expression if isinstance(tree, exp.Create) else tree
    for column in query.find_all(exp.Column):
        for part in ("table", "db", "catalog"):
            column.set(part, None)
    for inner in list(query.find_all(exp.Select)):
        _unbracket_joins(inner)
    for number in list(query.find_all(exp.Literal)):
        _as_plain_double(number)
    query.set("expressions", [selected.unalias() for selected in query.expressions])
    return query


def _as_plain_double(literal: exp.Literal) -> None:
    is_cast = isinstance(literal.parent, exp.Cast) and literal.parent.to.is_type("double")
    if literal.is_number and (is_cast or "e" in literal.name.lower()):
        whole = literal.parent if is_cast and literal.parent else literal
        whole.replace(exp.Literal.number(f"{float(literal.name):.17e}"))


def _unbracket_joins(select: Node) -> None:
    start = select.args.get("from_")
    while start and isinstance(start.this, exp.Subquery) and not isinstance(start.this.this, exp.Select):
        inner = start.this.this
        select.set("joins", [*(inner.args.pop("joins", None) or ()), *(select.args.get("joins") or ())])
        start.set("this", inner)


def _in_full(name: Name, place: Name) -> Name:
    return *place[: max(len(place) + 1 - len(name), 0)], *name
