"""A condition that a person typed, as a tree."""

import re
from collections.abc import Iterator
from datetime import date, datetime, time

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from pcquery.errors import InputError
from pcquery.sql.dialects import dialect_named
from pcquery.sql.nodes import Node, join_name, string

MAX_CHARACTERS = 2_000_000
_UNNAMED = "pcquery_rows"
# The functions that read the clock, by their names in lower case and without underscores.
_TODAY_FUNCTIONS = {"currentdate", "curdate", "today", "utcdate"}
_NOW_FUNCTIONS = {
    "currenttimestamp", "currentlocaltimestamp", "getcurrenttimestamp", "localtimestamp", "now", "sysdate",
    "utctimestamp", "transactiontimestamp", "statementtimestamp", "clocktimestamp",
}  # fmt: skip
# sqlglot takes these for columns when they are written without brackets.
_BARE_CLOCKS = {"mysql": ("utcdate", "utctimestamp")}
_SQLITE_DATE_CALL = re.compile(r"(date|datetime|julianday|strftime|unixepoch)\(", re.IGNORECASE)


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


def pin_today(test: Node, day: date | None, dialect: str) -> Node:
    """Return a condition with `day` in place of ``current_date``, and its first moment in place of ``now()``.

    This is for a condition that runs on its engine as it was typed. With no day, nothing changes.
    """
    if day is None:
        return test
    spelling = dialect_named(dialect)

    def pinned(node: Node) -> Node:
        if _is_word_for_now(node, dialect):
            return string(str(day))
        if node.key == "anonymous" or (isinstance(node, exp.Column) and not node.this.args.get("quoted")):
            name = node.name.lower().replace("_", "")
            if isinstance(node, exp.Column) and (node.table or name not in _BARE_CLOCKS.get(dialect, ())):
                return node
        else:
            name = node.key
        if name in _TODAY_FUNCTIONS:
            return spelling.fixed_day(day)
        return spelling.moment(datetime.combine(day, time())) if name in _NOW_FUNCTIONS else node

    return test.transform(pinned)


def _is_word_for_now(node: Node, dialect: str) -> bool:
    """Recognise the string in SQLite's ``date('now')`` and in PostgreSQL's ``'today'::date``."""
    if not (isinstance(node, exp.Literal) and node.name.lower() in ("now", "today") and node.parent):
        return False
    if dialect != "sqlite":
        return isinstance(node.parent, exp.Cast) and node.parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    call = node.parent.parent if isinstance(node.parent, exp.TsOrDsToTimestamp) else node.parent
    return isinstance(call, exp.Func) and bool(_SQLITE_DATE_CALL.match(call.sql("sqlite")))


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
