"""Fetch one page of a table's rows: those that a search finds, or a concept's, best first.

The engine picks and sorts them, so no table is ever loaded.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.explain import narrowly_failing
from pcquery.data.fetching import by_score
from pcquery.data.profile.column_names import column_named, names_of_type
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions import StoredColumn, TextMatch
from pcquery.rules.expressions.matches import literally
from pcquery.rules.patterns import lowered
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.nodes import Node, any_of, is_null, number, spaced, when
from pcquery.sql.write.statements import tie_breakers

MAX_DEPTH = 10_000  # rows, through which a person may page
_MAX_WORDS = 8  # of a search
_MAX_SEARCHED = 12  # columns


class Page(NamedTuple):
    rows: pa.Table
    scores: Sequence[int] | None
    has_more: bool


def search(bound: BoundConcept, text: str, sort: str, is_descending: bool, start: int, count: int) -> Page:
    """Find the rows that have each word somewhere in their texts, in any letter case, or as their key."""
    source = bound.source.within(_search_rule(bound, text))
    order: list[Node] = []
    if sort:
        column = source.fitted_column(column_named(sort, source.schema))
        if column.type in ("list", "nested"):
            raise InputError(f"Column {sort!r} holds no single values, so it has no order; sort by another.")
        [value] = tie_breakers([column], row := replace(source.row, qualifies=True))
        missing_last = when(is_null(row.stored(column)), number(1), number(0))
        order = [missing_last, spaced(value, "DESC") if is_descending else value]
    # Unsorted, these two keep the table's own order, and can stop at the first rows that they find.
    if sort or source.backend.dialect_name not in ("duckdb", "sqlite"):
        order += _key_order(bound)
    return _page(source.fetch(_depth(start, count), number(0), order)[0], None, start, count)


def _search_rule(bound: BoundConcept, text: str) -> Rule:
    schema, rule = bound.source.schema, Rule()
    texts = sorted(names_of_type(schema, "text"), key=lambda name: name not in bound.titles)[:_MAX_SEARCHED]
    numbers = [name for name in bound.key if name in names_of_type(schema, "integer")]
    for word in [word for word in lowered(text).replace("\0", " ").split() if word != "-"][:_MAX_WORDS]:
        matches = (
            TextMatch(StoredColumn(column_named(name, schema)), f"%{literally(word)}%", True)
            for name in texts
        )
        tests: list[tuple[Feature, int]] = [(Feature(match, "category"), True) for match in matches]
        if word.isascii() and word.isdecimal() and len(word) < 19:
            tests += [(Feature.stored(column_named(name, schema), "category"), int(word)) for name in numbers]
        rule &= Rule(
            (tuple(OneOf(one.name, (value,)) for one, value in tests),), tuple(one for one, _ in tests)
        )
    return rule


def members(bound: BoundConcept, start: int, count: int) -> Page:
    return _best_first(bound, bound.members, start, count)


def near_misses(bound: BoundConcept, start: int, count: int) -> Page:
    """Fetch the rows that fail just one clause."""
    rules = (narrowly_failing(bound.rule, place) for place in range(len(bound.rule.clauses)))
    return _best_first(bound, bound.source.where(any_of(map(bound.source.test, rules))), start, count)


def examples_left_out(bound: BoundConcept, start: int, count: int) -> Page:
    examples = bound.seen_examples
    return _page(bound.in_order(examples.filter(pc.invert(bound.passing(examples)))), None, start, count)


def likeliest(bound: BoundConcept, count: int) -> Page:
    """Fetch the rows that score best, of all that no correction keeps out."""
    allowed = bound.concept.origin.allowed
    return _best_first(
        bound, bound.source.within(allowed) if bound.source.fits(allowed) else bound.source, 0, count
    )


def _best_first(bound: BoundConcept, rows: Source, start: int, count: int) -> Page:
    if bound.ranked is None:
        return _page(rows.fetch(_depth(start, count), number(0), _key_order(bound))[0], None, start, count)
    found, scores = by_score(rows, bound.ranked, _depth(start, count))
    return _page(found, scores.tolist(), start, count)


def _key_order(bound: BoundConcept) -> list[Node]:
    source = bound.source
    columns = [source.fitted_column(column_named(name, source.schema)) for name in bound.key]
    return tie_breakers(columns, replace(source.row, qualifies=True))


def _depth(start: int, count: int) -> int:
    if not 0 <= start < MAX_DEPTH:
        raise InputError(
            f"Only the first {MAX_DEPTH:,} rows can be paged through; search, or download them all."
        )
    return start + count + 1


def _page(rows: pa.Table, scores: Sequence[int] | None, start: int, count: int) -> Page:
    stop = start + count
    return Page(rows[start:stop], scores and scores[start:stop], len(rows) > stop)
