"""Write whole statements, with one line for each clause of a rule and each line of a scorecard.

The lines are joined as text, because sqlglot's own layout would spread one clause over many lines. A score in
SQL gives exactly the numbers that `arrow/mask.py` does.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from textwrap import indent

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions import StoredColumn
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import SCORE_COLUMN, Branch, Cap, Line, Query, Score, Scorecard
from pcquery.rules.simplify import either
from pcquery.sql.dialects import dialect_named
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.names import Name, split_name
from pcquery.sql.nodes import Node, any_of, call, compare, number, spaced, when, word
from pcquery.sql.write.joins import Joins
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.predicates import capped_sql, clause_tests, predicate, row_sql

PLACE = "pcquery_place"
_PASSING = "pcquery_passing"
Columns = Sequence[tuple[str | Node, str]]


def select_sql(query: Query | Rule, table: str, dialect: str = "duckdb") -> str:
    spelling, query = dialect_named(dialect), Query.of(query)
    return selection(query, spelling.source(split_name(table), query.needs), spelling)


def view_sql(
    query: Query | Rule, table: str, view: str, dialect: str = "duckdb", reader_rights: bool = False
) -> str:
    spelling, name = dialect_named(dialect), split_name(view)
    schema = split_name(table)[:-1] or name[:-1] if spelling.views_need_schemas else ()
    if spelling.views_need_schemas and not schema:
        raise InputError(
            f"A {dialect} view must name its table with the dataset; name the view as DATASET.{view}."
        )

    def in_full(given: str) -> Name:
        parts = split_name(given)
        return parts if len(parts) > 1 else (*schema, *parts)

    query = Query.of(query)
    source = spelling.source(in_full(table), query.needs)
    text = selection(query, source, spelling, lambda linked: spelling.table(in_full(linked)))
    return creation(name, text, spelling, reader_rights=reader_rights)


def selection(
    query: Query,
    relation: Node,
    dialect: Dialect,
    table_named: Callable[[str], Node] | None = None,
    columns: Columns = (),
) -> str:
    """Write the SELECT for a query. `table_named` may give a linked table another name than the rule's.

    `columns` takes the place of `*`. It pairs each column of the table, or its SQL, with its name there.
    """
    row = SqlRow(dialect, relation.name or None, table_named)
    return selection_from(query, dialect.sql(relation), row, columns)


def selection_from(
    query: Query, relation: str, row: SqlRow, columns: Columns = (), joins: Joins | None = None
) -> str:
    """Write the SELECT for a query, from a relation that is already SQL text.

    `joins` answer its linked tests. By default there are only those that the dialect needs.
    """
    if query.caps:
        return _capped(query, relation, row, columns, joins)
    if query.score and query.top and row.dialect.ranks_rule_first and query.score.needs.linked and not joins:
        return _top_in_two_steps(query, query.score, relation, row, columns)
    return "\n".join([*_unlimited(query, relation, row, columns, joins), *_limit(query, row)])


def _limit(query: Query, row: SqlRow) -> list[str]:
    return row.dialect.limit_lines(query.top) if query.score else []


def _needed_joins(query: Query, relation: str, row: SqlRow) -> Joins:
    if not (row.dialect.joins_subqueries and query.needs.linked):
        return Joins(row)
    return Joins(row, word(relation), row_tests(query, row), scores_sql(query, row))


def _unlimited(
    query: Query, relation: str, row: SqlRow, columns: Columns, given: Joins | None = None
) -> list[str]:
    """Write the lines of a SELECT, up to its ORDER BY."""
    dialect, joins = row.dialect, given or _needed_joins(query, relation, row)

    def sql(node: Node) -> str:
        return dialect.sql(joins.applied(node))

    where = [f"WHERE {_clause_lines(clause_tests(query.rows, row), sql)}"] if query.rows.clauses else []
    if query.floor is not None:
        lead, points = "  AND" if where else "WHERE", _score_lines(query.floor.score, row, sql)
        start, end = (f"({sql(predicate(query.added, row))} OR (", ")") if query.added else ("(", "")
        where += [f"{lead} {start}", *(f"    {line}" for line in points), f"  ) >= {query.floor.least}{end}"]
    selected = ", ".join(map(sql, [_shown_as(row, *names) for names in columns] or [joins.star()]))
    rows = [f"FROM {relation}", *map(dialect.sql, joins.clauses), *where]
    if query.score is None:
        return [f"SELECT {selected}", *rows]
    score = "\n".join(f"    {line}" for line in _score_lines(query.score, row, sql))
    name = dialect.sql(dialect.identifier(SCORE_COLUMN))
    return [f"SELECT {selected},", f"{score} AS {name}", *rows, order_line(query, row)]


def _capped(query: Query, relation: str, row: SqlRow, columns: Columns, joins: Joins | None) -> str:
    """Number the scored rows within each cap's groups, and keep the first. The numbers are not shown."""
    dialect, row = row.dialect, replace(row, owner=row.owner or "scored")
    shown = columns or [(name, name) for name in query.columns]
    read = [stored if isinstance(stored, str) else name for stored, name in shown]
    read += [column.name for column in query.needs.inputs]
    has_star = dialect.star_excludes and not columns
    inner = [] if has_star else [(name, name) for name in dict.fromkeys(read)]
    *lines, _ = _unlimited(query, relation, row, inner, joins)
    score, alias = (dialect.sql(dialect.identifier(name)) for name in (SCORE_COLUMN, row.owner or ""))
    places = [f"{PLACE}_{number}" for number in range(1, len(query.caps) + 1)]
    where: list[str] = []

    def from_lines() -> list[str]:
        return ["FROM (", indent("\n".join(lines), "  "), f") AS {alias}", *where]

    for place, cap in zip(places, query.caps, strict=True):
        numbered = dialect.sql(place_within(cap, query, dialect.identifier(SCORE_COLUMN), row))
        lines = [f"SELECT *, {numbered} AS {place}", *from_lines()]
        where = [f"WHERE {dialect.sql(within_cap(cap, word(place), query, row))}"]
    listed = ", ".join([*(dialect.sql(_shown_as(row, *names)) for names in shown), score])
    selected = f"* EXCLUDE ({', '.join(places)})" if has_star else listed
    return "\n".join([f"SELECT {selected}", *from_lines(), order_line(query, row), *_limit(query, row)])


def place_within(cap: Cap, query: Query, score: Node, row: SqlRow) -> Node:
    """Number a row among those that agree with it in the cap's columns, from the best."""
    cells = [row.cell(StoredColumn(column)) for column in cap.columns]
    groups = [
        (row.dialect.equatable if one.column.type == "text" else row.dialect.cell)(one.column, one.node)
        for one in cells
    ]
    first = [when(predicate(query.added, row), number(0), number(1))] if query.added else []
    order = [*first, spaced(score, "DESC"), *tie_breakers(query.ties, row)]
    return exp.Window(this=call("ROW_NUMBER"), partition_by=groups, order=exp.Order(expressions=order))


def within_cap(cap: Cap, place: Node, query: Query, row: SqlRow) -> Node:
    missing = (row_sql(StoredColumn(one), OneOf(one.name, (), missing=True), row) for one in cap.columns)
    added = [predicate(query.added, row)] if query.added else []
    return any_of([compare(place, "<=", number(cap.most)), *missing, *added])


def _top_in_two_steps(query: Query, score: Score, relation: str, row: SqlRow, columns: Columns) -> str:
    """Rank only the rule's rows, which outscore all others. Rank every row only if those are too few."""
    first = either(score.rule, query.added) if query.added else score.rule
    rows = query.rows & first
    passing = replace(query, rows=rows.having(tuple(dict.fromkeys(rows.clauses))))
    [limit], count = _limit(query, row), f"(SELECT COUNT(*) FROM {_PASSING})"
    if_too_few = f"LIMIT CASE WHEN {count} < {query.top} THEN {query.top} ELSE 0 END"
    best, all_rows = (
        indent("\n".join([*_unlimited(part, relation, row, columns), last]), "  ")
        for part, last in ((passing, limit), (query, if_too_few))
    )
    if_enough = f"SELECT * FROM {_PASSING} WHERE {count} = {query.top}"
    return "\n".join([f"WITH {_PASSING} AS (", best, ")", if_enough, "UNION ALL (", all_rows, ")", limit])


def order_line(query: Query, row: SqlRow) -> str:
    """Write the ORDER BY that puts the best rows first."""
    best_first = spaced(row.dialect.identifier(SCORE_COLUMN), "DESC")
    keys = [*added_first(query, row), best_first, *tie_breakers(query.ties, row)]
    return "ORDER BY " + ", ".join(map(row.dialect.sql, keys))


def _shown_as(row: SqlRow, stored: str | Node, shown: str) -> Node:
    column = row.dialect.reference(stored, row.owner) if isinstance(stored, str) else stored
    return column if shown == stored else exp.Alias(this=column, alias=row.dialect.identifier(shown))


def where_sql(rule: Rule, row: SqlRow) -> str:
    return _clause_lines(clause_tests(rule, row), row.dialect.sql)


def _clause_lines(tests: Sequence[Node], sql: Callable[[Node], str]) -> str:
    lines = [exp.Paren(this=test) if isinstance(test, exp.Or) and len(tests) > 1 else test for test in tests]
    return "\n  AND ".join(map(sql, lines)) or "1 = 1"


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


def scores_sql(query: Query, row: SqlRow) -> list[Node]:
    """Return the scores that a query works out: the one that ranks it, and the one that has a floor."""
    scores = query.score, query.floor.score if query.floor else None
    return [score_sql(score, row) for score in scores if score]


def score_sql(score: Score, row: SqlRow) -> Node:
    terms = _shared_terms(score, row)
    if branches := [_sum(_branch_terms(score.card, branch, row)) for branch in score.card.branches]:
        terms.append(call(row.dialect.greatest_function, *branches))
    return _sum(terms)


def tie_breakers(columns: Sequence[Column], row: SqlRow) -> list[Node]:
    """Return the values that order rows of equal score. Text sorts by code point on every engine."""
    dialect, cells = row.dialect, (row.cell(StoredColumn(column)) for column in columns)
    return [
        (dialect.sortable if cell.column.type == "text" else dialect.cell)(cell.column, cell.node)
        for cell in cells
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
    if span := line.span:
        units = call("COALESCE", capped_sql(expression, *span, row), number(0))
        return units if line.points == 1 else spaced(units, "*", number(line.points))
    cases = [(line.condition, line.points)]
    if line.if_missing:
        cases.append((card.absence(line), line.if_missing))
    ifs = [exp.If(this=row_sql(expression, test, row), true=number(points)) for test, points in cases]
    return exp.Case(ifs=ifs, default=number(0))


def _sum(terms: Sequence[Node]) -> Node:
    return reduce(lambda left, right: exp.Add(this=left, expression=right), terms)


def _score_lines(score: Score, row: SqlRow, sql: Callable[[Node], str]) -> Iterator[str]:
    def added(terms: Sequence[Node], margin: str) -> list[str]:
        return [f"{margin}{'+' if n else ' '} {sql(term)}" for n, term in enumerate(terms)]

    yield from added(_shared_terms(score, row), "")
    for place, branch in enumerate(branches := score.card.branches, 1):
        *lines, last = added(_branch_terms(score.card, branch, row), "    ")
        if place == 1:
            yield f"+ {row.dialect.greatest_function}("
        yield from [*lines, last + ("," if place < len(branches) else ")")]
