"""A condition that a person typed, as a tree."""

from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from pcquery.errors import InputError
from pcquery.sql.nodes import Node, join_name

MAX_CHARACTERS = 2_000_000
_UNNAMED = "pcquery_rows"


def read_predicate(text: str, dialect: str) -> Node:
    """One condition. It may come after WHERE, or in a whole ``SELECT * FROM t WHERE ...``."""
    if not isinstance(text, str) or not text.strip():
        raise InputError("The condition is empty; write one such as rating >= 4.")
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The condition has more than {MAX_CHARACTERS:,} characters; shorten it.")
    tree = _statement(text, dialect)
    if isinstance(tree, exp.Create):
        tree = tree.expression
    parts = {name for name, part in tree.args.items() if part} if isinstance(tree, exp.Select) else {"other"}
    if not parts <= {"expressions", "from_", "where"} or not tree.is_star or _reads_a_query(tree):
        raise InputError(
            "Only a WHERE clause can be used here; leave out joins, ORDER BY, LIMIT and the like."
        )
    return tree.args["where"].this if "where" in parts else exp.true()


def read_expression(text: str) -> Node:
    """A formula's SQL."""
    try:
        return read_predicate(f"({text}\n)" if isinstance(text, str) and text.strip() else text, "duckdb")
    except InputError as error:
        raise InputError(
            str(error).replace("condition", "formula").replace("rating >= 4", "loan / income")
        ) from None


def selected_table(text: str) -> str | None:
    """The table, where a condition came in a whole SELECT."""
    read_predicate(text, "duckdb")
    table = _statement(text, "duckdb").find(exp.Select).find(exp.Table)
    parts = tuple(part.name for part in table.parts) if table and table.name else ()
    return join_name(parts) if parts and parts != (_UNNAMED,) else None


def named_columns(test: Node) -> Iterator[tuple[str, bool]]:
    """Each name in a condition, and whether it can be nothing but a column of the table."""
    for column in test.find_all(exp.Column, bfs=False):
        inner = column.find_ancestor(exp.Subquery, exp.Exists, exp.Lambda, exp.Comprehension)
        yield column.name, not (inner or column.table or column.name.lower() == "rowid")


def name_parts(test: Node) -> list[list[str]]:
    """The parts of each name. In ``meta.plan`` the column is the first, and in ``songs.tempo`` the last."""
    return [[part.name for part in column.parts] for column in test.find_all(exp.Column, bfs=False)]


def tag_columns(test: Node) -> set[str]:
    """The names, in lower case, that a condition treats as lists."""
    lists = [node.this for node in test.find_all(exp.ArrayContains, exp.ArrayOverlaps)]
    lists += [node.args["field"] for node in test.find_all(exp.In) if node.args.get("field")]
    return {column.name.lower() for node in lists for column in node.find_all(exp.Column)}


def _statement(text: str, dialect: str) -> Node:
    try:
        first = next(iter(sqlglot.tokenize(text, dialect)), None)
        start = first.token_type.name if first else ""
        lead = {"SELECT": "", "CREATE": "", "WHERE": f"SELECT * FROM {_UNNAMED}\n"}.get(
            start, f"SELECT * FROM {_UNNAMED} WHERE\n"
        )
        trees = [
            tree
            for tree in sqlglot.parse(lead + text, dialect)
            if tree and not isinstance(tree, exp.Semicolon)
        ]
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise InputError(
            f"The condition is not valid SQL{f' near {near!r}' if near else ''}; correct it."
        ) from error
    except SqlglotError as error:
        raise InputError("The condition is not valid SQL; check that its quotes are closed.") from error
    except RecursionError:
        raise InputError("The condition is nested too deeply; write it with fewer brackets.") from None
    if len(trees) != 1:
        raise InputError("The condition holds more than one statement; give just the WHERE clause.")
    return trees[0]


def _reads_a_query(tree: Node) -> bool:
    source = tree.args.get("from_")
    return bool(source) and not isinstance(source.this, exp.Table)
