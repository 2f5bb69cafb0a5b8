"""Parse a typed condition into a sqlglot tree, and take that tree apart.

Nothing here knows the table or its features. These functions find the names, the clock and the subqueries in
a condition, and refuse any SQL that is more than a WHERE clause.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import permutations

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError

from pcquery.errors import InputError
from pcquery.sql.dialects import dialect_named
from pcquery.sql.names import join_name
from pcquery.sql.nodes import Node, all_of, conjuncts, no, select, string

_MAX_CHARACTERS = 2_000_000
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

_SUBQUERY_PARTS = {"expressions", "from_", "joins", "where", "group", "having"}
_NARROWING_PARTS = {"expressions", "from_", "where"}


def read_predicate(text: str, dialect: str) -> Node:
    """Parse one condition. It may come after WHERE, or in a whole ``SELECT * FROM t WHERE ...``."""
    if not isinstance(text, str) or not text.strip():
        raise InputError("The condition is empty; write one such as rating >= 4.")
    if len(text) > _MAX_CHARACTERS:
        raise InputError(f"The condition has more than {_MAX_CHARACTERS:,} characters; shorten it.")
    tree = _statement(text, dialect)
    if isinstance(tree, exp.Create):
        tree = tree.expression
    if isinstance(tree, exp.Select) and tree.args.get("joins"):
        tree = _with_subqueries(tree) or tree
    parts = {name for name, part in tree.args.items() if part} if isinstance(tree, exp.Select) else {"other"}
    reads_a_query = "from_" in parts and not isinstance(tree.args["from_"].this, exp.Table)
    if not parts <= {"expressions", "from_", "where"} or not tree.is_star or reads_a_query:
        raise InputError(
            "Only a WHERE clause can be used here; leave out joins, ORDER BY, LIMIT and the like."
        )
    return tree.args["where"].this if "where" in parts else exp.true()


def _with_subqueries(query: exp.Select) -> Node | None:
    """Undo `write/joins.py`: put an EXISTS wherever a LEFT JOIN's key is tested for NULL.

    Return None if the joins serve for anything else.
    """
    query = query.copy()
    table, clauses = query.args["from_"].this, [test.copy() for test in conjuncts(query.args.get("where"))]
    if [(node.is_star, node.text("table")) for node in query.expressions] != [(True, table.alias_or_name)]:
        return None
    for join in query.args.pop("joins"):
        groups, on = join.this.unnest(), conjuncts(join.args.get("on"))
        if join.side != "LEFT" or not isinstance(groups, exp.Select) or not on:
            return None
        keys = [side for test in on if isinstance(test, exp.EQ) for side in (test.this, test.expression)]
        sought = [
            test for test in conjuncts(groups.args.get("where")) if not _narrows(test, on, table, clauses)
        ]
        groups.set("where", exp.Where(this=all_of(sought)) if sought else None)
        groups.set("order", None)
        for column in [node for node in query.find_all(exp.Column) if node.table == join.this.alias]:
            test = column.parent
            if not (isinstance(test, exp.Is) and test.expression == exp.Null() and column in keys):
                return None
            found = exp.Exists(this=select([exp.Literal.number(1)], join.this, all_of(on))).copy()
            test.replace(found if test.args.get("negate") else no(found))
    return query


def _narrows(test: Node, on: Sequence[Node], table: Node, clauses: Sequence[Node]) -> bool:
    """Tell whether a test in a join only keeps it to the keys of rows that pass some of the outer clauses."""
    keys = test.args["query"].unnest() if isinstance(test, exp.In) and test.args.get("query") else None
    groups = test.find_ancestor(exp.Select)
    if (
        keys is None
        or groups is None
        or {name for name, part in keys.args.items() if part} != _NARROWING_PARTS
    ):
        return False
    inner = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
    outer = {column.alias: column.unalias() for column in groups.expressions}
    joined = [(outer.get(pair.this.name), pair.expression) for pair in on if isinstance(pair, exp.EQ)]
    is_by_key = (
        list(zip(inner, keys.expressions, strict=False)) == joined and keys.args["from_"].this == table
    )
    return is_by_key and all(part in clauses for part in conjuncts(keys.args["where"]))


def read_expression(text: str) -> Node:
    """Parse the SQL of a formula."""
    try:
        return read_predicate(f"({text}\n)" if isinstance(text, str) and text.strip() else text, "duckdb")
    except InputError as error:
        raise InputError(
            str(error).replace("condition", "formula").replace("rating >= 4", "loan / income")
        ) from None


def selected_table(text: str) -> str | None:
    """Return the table that a condition selects from, if it came as a whole SELECT."""
    read_predicate(text, "duckdb")
    query = _statement(text, "duckdb").find(exp.Select)
    table = query.find(exp.Table) if query else None
    if table and isinstance(table.this, exp.ReadParquet) and table.this.expressions[0].is_string:
        return table.this.expressions[0].name
    parts = tuple(part.name for part in table.parts) if table and table.name else ()
    return join_name(parts) if parts and parts != (_UNNAMED,) else None


def _statement(text: str, dialect: str) -> Node:
    try:
        first = next(iter(sqlglot.tokenize(text, dialect)), None)
        start = first.token_type.name if first else ""
        lead = {"SELECT": "", "CREATE": "", "WHERE": f"SELECT * FROM {_UNNAMED}\n"}.get(
            start, f"SELECT * FROM {_UNNAMED} WHERE\n"
        )
        parsed = sqlglot.parse(lead + text, dialect)
    except ParseError as error:
        near = error.errors[0].get("highlight") if error.errors else None
        raise InputError(
            f"The condition is not valid SQL{f' near {near!r}' if near else ''}; correct it."
        ) from error
    except SqlglotError as error:
        raise InputError("The condition is not valid SQL; check that its quotes are closed.") from error
    except RecursionError:
        raise InputError("The condition is nested too deeply; write it with fewer brackets.") from None
    trees = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1:
        raise InputError("The condition holds more than one statement; give just the WHERE clause.")
    return trees[0]


def named_columns(test: Node) -> Iterator[tuple[str, bool]]:
    """Yield each name in a condition, and whether it can only be a column of the table."""
    for column in test.find_all(exp.Column, bfs=False):
        inner = column.find_ancestor(exp.Subquery, exp.Exists, exp.Lambda, exp.Comprehension)
        yield column.name, not (inner or column.table or column.name.lower() == "rowid")


def name_parts(test: Node) -> list[list[str]]:
    """List the parts of each name. The column is first in ``meta.plan``, and last in ``songs.tempo``."""
    return [[part.name for part in column.parts] for column in test.find_all(exp.Column, bfs=False)]


def tag_columns(test: Node) -> set[str]:
    """Return the names that a condition treats as lists, in lower case."""
    lists = [node.this for node in test.find_all(exp.ArrayContains, exp.ArrayOverlaps)]
    lists += [node.args["field"] for node in test.find_all(exp.In) if node.args.get("field")]
    return {column.name.lower() for node in lists for column in node.find_all(exp.Column)}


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
        name = _function_name(node, dialect)
        if name in _TODAY_FUNCTIONS:
            return spelling.fixed_day(day)
        return spelling.moment(datetime.combine(day, time())) if name in _NOW_FUNCTIONS else node

    return test.transform(pinned)


def _function_name(node: Node, dialect: str) -> str:
    """Name the function that a node calls, in lower case and without underscores."""
    name = node.name.lower().replace("_", "")
    is_bare_word = isinstance(node, exp.Column) and not node.table and not node.this.args.get("quoted")
    if isinstance(node, exp.Anonymous) or (is_bare_word and name in _BARE_CLOCKS.get(dialect, ())):
        return name
    return node.key


def _is_word_for_now(node: Node, dialect: str) -> bool:
    """Recognise the string in SQLite's ``date('now')`` and in PostgreSQL's ``'today'::date``."""
    if not (isinstance(node, exp.Literal) and node.name.lower() in ("now", "today") and node.parent):
        return False
    if dialect != "sqlite":
        return isinstance(node.parent, exp.Cast) and node.parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    call = node.parent.parent if isinstance(node.parent, exp.TsOrDsToTimestamp) else node.parent
    return isinstance(call, exp.Func) and bool(_SQLITE_DATE_CALL.match(call.sql("sqlite")))


@dataclass(frozen=True)
class WrittenJoin:
    table: str
    alias: str
    own: tuple[Node, ...]  # the key in the table before it
    other: tuple[Node, ...]


@dataclass(frozen=True)
class WrittenSubquery:
    joins: tuple[WrittenJoin, ...]  # The first one starts from the outer table.
    tests: tuple[Node, ...]  # A linked row must pass all of these.
    having: Node | None = None


def excerpt(node: Node) -> str:
    """Quote the start of some SQL, for a message."""
    return repr(node.sql("duckdb", comments=False)[:80])


def unreadable(node: Node) -> InputError:
    return InputError(
        f"A rule cannot hold {excerpt(node)}; write a subquery as `pcquery sql` prints them: "
        "key IN (SELECT ...) or EXISTS, with each column named by its table."
    )


def outermost_subqueries(test: Node) -> list[Node]:
    def is_one(node: Node) -> bool:
        return isinstance(node, exp.Exists) or (isinstance(node, exp.In) and bool(node.args.get("query")))

    return list(filter(is_one, test.walk(prune=is_one)))


def split_subquery(test: Node) -> WrittenSubquery:
    """Take an IN or EXISTS apart into its tables, the keys that join them, and its tests."""
    query = (test.this if isinstance(test, exp.Exists) else test.args["query"]).unnest()
    start, alias = _first_table(query)
    tests = conjuncts(query.args.get("where"))
    if isinstance(test, exp.In):
        own = test.this.expressions if isinstance(test.this, exp.Tuple) else [test.this]
        if len(own) != len(query.expressions):
            raise unreadable(test)
        pairs = list(zip(own, query.expressions, strict=True))
    else:
        inside = {alias, *(join.this.alias_or_name for join in query.args.get("joins") or ())}
        found = [_key_pair(part, alias, inside) for part in tests]
        pairs = [pair for pair in found if pair]
        tests = [part for part, pair in zip(tests, found, strict=True) if not pair]
        if isinstance(start, exp.Subquery) and not tests and len(inside) == 1 and not query.args.get("group"):
            query = start.unnest()
            keys = {column.alias_or_name: column.unalias() for column in query.expressions}
            pairs = [(own, keys.get(other.name, exp.null())) for own, other in pairs]
            (start, alias), tests = _first_table(query), conjuncts(query.args.get("where"))
        elif query.args.get("having") or any(column.find(exp.AggFunc) for column in query.expressions):
            raise unreadable(test)
    group, having = query.args.get("group"), query.args.get("having")
    is_by_key = group and {*group.expressions} in ({other for _, other in pairs}, {exp.Literal.number(1)})
    if not pairs or (having and not is_by_key):
        raise unreadable(test)
    joins = [_written_join(start, pairs)]
    for join in query.args.get("joins") or ():
        joins.append(_inner_join(join, joins[-1].alias))
    if any(table_of(key) not in ("", alias.casefold()) for key in joins[0].other):
        raise unreadable(test)
    return WrittenSubquery(tuple(joins), tuple(tests), having and having.this)


def _inner_join(join: Node, previous: str) -> WrittenJoin:
    """Read a JOIN. It must be an inner one, on equal keys with the table that is called `previous`."""
    alias = join.this.alias_or_name
    on = [_key_pair(part, alias, {alias}) for part in conjuncts(join.args.get("on"))]
    if join.text("side") or join.text("kind").upper() not in ("", "INNER") or not on or None in on:
        raise unreadable(join)
    written = _written_join(join.this, list(filter(None, on)))
    if any(table_of(key) != previous.casefold() for key in written.own):
        raise unreadable(join)
    return written


def own_columns(node: Node) -> list[exp.Column]:
    """List the columns of the node's own query: the key of an IN, but nothing in its subquery."""
    outside = node.walk(prune=lambda inner: isinstance(inner, exp.Select))
    return [column for column in outside if isinstance(column, exp.Column)]


def table_of(node: Node) -> str | None:
    """Return the table that names a node's columns, in lower case: "" if they are bare, None if it varies."""
    tables = {column.table.casefold() for column in own_columns(node)}
    return tables.pop() if len(tables) == 1 else None


def _first_table(query: Node) -> tuple[Node, str]:
    parts = {name for name, part in query.args.items() if part} - {"distinct"}
    if not isinstance(query, exp.Select) or "from_" not in parts or not parts <= _SUBQUERY_PARTS:
        raise unreadable(query)
    return query.args["from_"].this, query.args["from_"].this.alias_or_name


def _key_pair(test: Node, alias: str, inside: set[str]) -> tuple[Node, Node] | None:
    """Read an equality as a key from outside and a key of the table called `alias`, in that order."""
    known = {None, "", *map(str.casefold, inside)}
    for own, other in permutations((test.this, test.expression)) if isinstance(test, exp.EQ) else ():
        if table_of(own) not in known and table_of(other) in ("", alias.casefold()):
            return own, other
    return None


def _written_join(table: Node, pairs: Sequence[tuple[Node, Node]]) -> WrittenJoin:
    if not (isinstance(table, exp.Table) and table.name):
        raise unreadable(table)
    own, other = zip(*pairs, strict=True)
    return WrittenJoin(join_name(tuple(part.name for part in table.parts)), table.alias_or_name, own, other)
