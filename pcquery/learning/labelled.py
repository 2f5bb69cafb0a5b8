"""Finding the rows that the examples, the negatives and the answers name."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any

import pyarrow as pa
from sqlglot import exp

from pcquery.concept.applying import filtered
from pcquery.concept.labels import Rows
from pcquery.concept.options import Options
from pcquery.concept.records import Matching
from pcquery.data.examples.flagged import Flagged
from pcquery.data.examples.lists import read_entries
from pcquery.data.examples.matching import Matched, announce_match, declared_links, match_examples, remember
from pcquery.data.examples.whole_lists import match_whole_list
from pcquery.data.fetching import linked_rows
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.data.where import parse_where
from pcquery.errors import InputError
from pcquery.files.opening import is_table_file
from pcquery.files.paths import table_name
from pcquery.learning.answer_lists import tables_beside
from pcquery.learning.dating import Dating
from pcquery.learning.request import GivenExamples
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.notices import option
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import complement
from pcquery.rules.text import counted, literal
from pcquery.sql.names import join_name
from pcquery.sql.read.trees import read_predicate


@dataclass(frozen=True, kw_only=True)
class MatchedExamples:
    """These are the rows that the examples, the negatives and the answers name, within the population."""

    key: tuple[str, ...]
    examples: pa.Table
    negatives: pa.Table
    yes: pa.Table
    no: pa.Table
    matching: Matching
    negative_matching: Matching | None
    warnings: list[str]
    named: tuple[str, ...]  # `positives_where` tests these columns.
    several: tuple[str, ...]  # One entry of the list named several rows, which share these columns.
    unpicked: Rule | None  # It is as in `Origin`.
    further: pa.Table | None  # For each example, it has the list's cells that the table has no column for.
    lists: tuple[Matched, ...]  # These are the examples and the negatives as they were matched.
    whole_list: pa.Table | str | None  # It is a complete list's predicate, or all its keys if it was sampled.

    @property
    def labelled(self) -> pa.Table:
        return pa.concat_tables([self.examples, self.negatives, self.yes, self.no])

    def dated(self, dating: Dating) -> "MatchedExamples":
        """Give each labelled row its cutoff."""
        examples = dating.examples(self.examples, self.warnings)
        negatives, yes, no = (dating.others(rows, examples) for rows in (self.negatives, self.yes, self.no))
        further = self.further if len(examples) == len(self.examples) else None
        return replace(self, examples=examples, negatives=negatives, yes=yes, no=no, further=further)


def announce_labelled(
    source: Source, given: GivenExamples, options: Options
) -> tuple[GivenExamples, tuple[str, ...]]:
    """Read the lists, and announce the lookups of their rows. Also return the key that they seem to go by."""
    key, columns = given.key or source.primary_key, [*source.schema.names, *filter(None, [options.as_of])]

    def read(rows: Any, what: str) -> Any:
        return (
            rows
            if rows is None or isinstance(rows, Rows | Flagged)
            else read_entries(rows, columns, what, given.encoding)
        )

    if options.complete or declared_links(given.negatives, source):
        return given, key
    links = given.foreign_keys or tuple(declared_links(given.positives, source))
    positives, negatives = read(given.positives, "example"), read(given.negatives, "negative")
    for rows in (positives, negatives, given.answers.yes, given.answers.no):
        key = key if rows is None or isinstance(rows, Flagged) else announce_match(source, rows, key)
    return replace(given, positives=positives, negatives=negatives, foreign_keys=links), key


def match_labelled(
    source: Source,
    narrowed: Source,
    population: Rule,
    given: GivenExamples,
    options: Options,
    private: Sequence[str],
) -> MatchedExamples:
    """Find the labelled rows. The report quotes no cell of a `private` column."""
    named: tuple[str, ...] = ()
    several: tuple[str, ...] = ()
    further = unpicked = None
    lists: list[Matched] = []
    whole_list = given.whole_list
    if given.positives_where is None:
        is_whole = options.complete and not isinstance(given.positives, Rows | Flagged)
        found = (match_whole_list if is_whole else match_examples)(
            source,
            given.positives,
            given.key,
            encoding=given.encoding,
            private=private,
            links=given.foreign_keys,
            dated_by=options.as_of,
        )
        lists.append(found)
        key, matching = found.key, found.matching
        whole_list = found.all_keys if is_whole else whole_list
        examples = _within(population, source, found.rows) if options.where else found.rows
        count, outside = len(examples), len(found.rows) - len(examples)
        several, further = found.several, None if outside else found.further
    else:
        chosen, named = narrowed.satisfying(given.positives_where, options.today)
        key, count, outside = given.key or source.primary_key, chosen.count(), 0
        examples, matching = (
            bounded_sample(chosen, SAMPLED_EXAMPLES, options.seed, key),
            Matching(count, count),
        )
        whole_list = given.positives_where if options.complete else None
        if count > len(examples):
            unpicked = _unpicked(narrowed, given.positives_where, options.today, count)
    _check_examples(count, outside, narrowed.count())

    negatives, negative_matching = examples[:0], None
    if given.negatives is not None:
        found = match_examples(
            source,
            given.negatives,
            key,
            what="negative",
            encoding=given.encoding,
            private=private,
            dated_by=options.as_of,
        )
        lists.append(found)
        negatives, negative_matching = _within(population, source, found.rows), found.matching
    yes, no = (
        _within(population, source, match_examples(source, rows, key).rows) if rows.values else examples[:0]
        for rows in (given.answers.yes, given.answers.no)
    )
    left_out = counted(outside, "example") + (" in a sample" if isinstance(whole_list, pa.Table) else "")
    return MatchedExamples(
        key=key,
        examples=examples,
        negatives=negatives,
        yes=yes,
        no=no,
        matching=matching,
        negative_matching=negative_matching,
        warnings=[f"The where condition leaves out {left_out}."] if outside else [],
        named=named,
        several=several,
        unpicked=unpicked,
        further=further,
        lists=tuple(lists),
        whole_list=whole_list,
    )


def _unpicked(source: Source, predicate: str, today: date | None, picked: int) -> Rule | None:
    """Return a rule for the rows that fail a predicate, if a rule can say which they are.

    It must pick as many rows as the engine did, whose LIKE may ignore letter case, for one.
    """
    try:
        rule = parse_where(source, predicate).pinned(today)
        return complement(rule).bare() if source.within(rule).count() == picked else None
    except InputError:
        return None


def _within(population: Rule, source: Source, rows: pa.Table) -> pa.Table:
    return filtered(population, rows, linked_rows(source, population, rows))


def tables_of_answers(source: Source, given: GivenExamples, options: Options) -> tuple[str, ...]:
    """Name the tables beside the source that the examples or negatives came from, or that picked them."""
    names = list(given.tables)
    for rows in (given.positives, given.negatives):
        if isinstance(rows, Source):
            names.append(rows.name)
        elif isinstance(rows, str | os.PathLike) and options.related and is_table_file(source.name):
            names.append(table_name(rows))
    if given.positives_where:
        test = read_predicate(given.positives_where, source.backend.dialect_name)
        names += [join_name(tuple(part.name for part in table.parts)) for table in test.find_all(exp.Table)]
    return tables_beside(source, names)


def _check_examples(liked: int, outside: int, rows: int) -> None:
    if not liked:
        raise InputError(
            "No example passes the where condition; loosen it, or give other examples."
            if outside
            else f"No example matched: no row satisfies {option('positives_where')}; check the condition."
        )
    if liked >= rows:
        raise InputError(
            "Every row is an example, so there is nothing to tell apart; give only the rows you like."
        )


def check_apart(examples: pa.Table, negatives: pa.Table, key: tuple[str, ...]) -> None:
    liked = set(remember(examples, key).values)
    for row in remember(negatives, key).values:
        if row in liked:
            cells = ", ".join("NULL" if cell is None else literal(cell) for cell in row[:4])
            raise InputError(
                f"The row ({cells}) is given both as an example and as a negative; take it off one list."
            )
