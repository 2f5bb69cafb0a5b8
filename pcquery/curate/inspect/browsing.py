"""Fetch one page of a table's rows: those that a search finds, or a concept's, best first.

The engine picks and sorts them, so no table is ever loaded.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.explain import narrowly_failing
from pcquery.data.fetching import by_score
from pcquery.data.profile.column_names import column_named, names_of_type
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.conditions import Condition, HasAny, OneOf
from pcquery.rules.expressions import StoredColumn, TextMatch
from pcquery.rules.expressions.matches import literally
from pcquery.rules.patterns import lowered
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.nodes import Node, any_of, is_null, number, spaced, when
from pcquery.sql.write.statements import tie_breakers

MAX_DEPTH = 10_000  # rows, through which a person may page
_MAX_WORDS = 8  # of a search
_MAX_SEARCHED = 12  # columns
_SPARE = 60  # likely rows, among which to find some that differ
_MAX_TAGS = 200  # for one word


class Page(NamedTuple):
    rows: pa.Table
    scores: Sequence[int] | None
    has_more: bool


def search(bound: BoundConcept, text: str, sort: str, is_descending: bool, start: int, count: int) -> Page:
    """Find the rows that have each word in a text or a tag, in any letter case, or as their key.

    Unsorted, those that have them in their titles come first, and all else is shuffled. People tick the
    first rows that they see, so the table's own order, which is often by date, would become a false reason.
    """
    words = [word for word in lowered(text).replace("\0", " ").split() if word != "-"][:_MAX_WORDS]
    schema = bound.source.schema
    texts = sorted(names_of_type(schema, "text"), key=lambda name: name not in bound.titles)[:_MAX_SEARCHED]
    tags = [field.name for field in schema if field.type == TAGS][:_MAX_SEARCHED]
    source = bound.source.within(_with_words(bound, words, texts, tags))
    if sort:
        column = source.fitted_column(column_named(sort, schema))
        if column.type in ("list", "nested"):
            raise InputError(f"Column {sort!r} holds no single values, so it has no order; sort by another.")
        [value] = tie_breakers([column], row := replace(source.row, qualifies=True))
        missing_last = when(is_null(row.stored(column)), number(1), number(0))
        order = [missing_last, spaced(value, "DESC") if is_descending else value, *_key_order(bound)]
    else:
        order = [source.draw(bound.key or schema.names, 0)]
        if words and (titles := [name for name in texts if name in bound.titles]):
            order.insert(0, when(source.test(_with_words(bound, words, titles, [])), number(0), number(1)))
    return _page(source.fetch(_depth(start, count), number(0), order)[0], None, start, count)


def _with_words(bound: BoundConcept, words: list[str], texts: list[str], tags: list[str]) -> Rule:
    rule = Rule()
    for word in words:
        tests = list(_tests_of(bound, word, texts, tags))
        rule &= Rule((tuple(test for _, test in tests),), tuple(feature for feature, _ in tests))
    return rule


def _tests_of(
    bound: BoundConcept, word: str, texts: list[str], tags: list[str]
) -> Iterator[tuple[Feature, Condition]]:
    schema = bound.source.schema
    for name in texts:
        match = TextMatch(StoredColumn(column_named(name, schema)), f"%{literally(word)}%", True)
        yield (feature := Feature(match, "category")), OneOf(feature.name, (True,))
    for name in tags:  # Not every engine can look inside a tag, so the sample says which have the word.
        known = pc.unique(pc.list_flatten(bound.sample[name]))
        found = known.filter(pc.match_substring(known, word, ignore_case=True))[:_MAX_TAGS].to_pylist()
        feature = Feature.stored(column_named(name, schema), "tags")
        yield feature, HasAny(feature.name, tuple(sorted({word, *found})))
    for name in bound.key:
        if (
            word.isascii()
            and word.isdecimal()
            and len(word) < 19
            and name in names_of_type(schema, "integer")
        ):
            feature = Feature.stored(column_named(name, schema), "category")
            yield feature, OneOf(feature.name, (int(word),))


def members(bound: BoundConcept, start: int, count: int) -> Page:
    return _best_first(bound, bound.members, start, count)


def near_misses(bound: BoundConcept, start: int, count: int) -> Page:
    """Fetch the rows that fail just one clause."""
    rules = (narrowly_failing(bound.rule, place) for place in range(len(bound.rule.clauses)))
    return _best_first(bound, bound.source.where(any_of(map(bound.source.test, rules))), start, count)


def examples_left_out(bound: BoundConcept, start: int, count: int) -> Page:
    examples = bound.seen_examples
    return _page(bound.in_order(examples.filter(pc.invert(bound.passing(examples)))), None, start, count)


def likeliest(bound: BoundConcept, count: int) -> pa.Table:
    """Fetch the rows that score best, of all that no correction keeps out.

    Those that share a title's part, such as the artist, with an example or a better row come last. To tick
    only more of the same would teach a rule that lists names.
    """
    allowed = bound.concept.origin.allowed
    source = bound.source.within(allowed) if bound.source.fits(allowed) else bound.source
    rows, repeats = _best_first(bound, source, 0, count + _SPARE).rows, []
    seen = set().union(*_names_in(bound.examples, bound.titles))
    for names in _names_in(rows, bound.titles):
        repeats.append(not seen.isdisjoint(names))
        seen |= names
    return rows.take(pc.sort_indices(pa.array(repeats))) if repeats else rows


def _names_in(rows: pa.Table, titles: list[str]) -> Iterator[set[str]]:
    """Yield the names in each row's titles. One cell may list several artists."""
    for cells in zip(*(rows[name].to_pylist() for name in titles), strict=True):
        yield {name.strip() for cell in cells if cell for name in re.split("[,;]", str(cell))}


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
