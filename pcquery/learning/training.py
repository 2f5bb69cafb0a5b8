"""Fetching what learning needs from a source: the examples, a sample, and the features."""

import logging
from dataclasses import dataclass

import pyarrow as pa

from pcquery.concept.applying import filtered
from pcquery.concept.options import Options, column_names
from pcquery.concept.records import Matching
from pcquery.errors import InputError
from pcquery.features.names import resolve
from pcquery.features.roles import assign_roles
from pcquery.learning.request import GivenExamples
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule
from pcquery.logic.text import counted, literal
from pcquery.matching.examples import match_examples, remember
from pcquery.sources.source import Source
from pcquery.sources.where import parse_where

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 8_000_000
SAMPLED_EXAMPLES = 10_000  # of the rows that a predicate selects

log = logging.getLogger("pcquery")


@dataclass(frozen=True)
class TrainingData:
    """All that learning reads from a source, as Arrow."""

    source: Source  # narrowed to the population
    population: Rule
    rows: int  # in the population
    key: tuple[str, ...]
    named: tuple[str, ...]  # the columns that positives_where tests
    sample: pa.Table
    examples: pa.Table
    negatives: pa.Table
    matching: Matching
    negative_matching: Matching | None
    features: list[Feature]
    left_out: list[tuple[str, str]]
    warnings: list[str]


def sample_size(source: Source) -> int:
    return min(SAMPLE_ROWS, SAMPLE_CELLS // len(source.schema))


def load_training_data(source: Source, given: GivenExamples, options: Options) -> TrainingData:
    positives, positives_where, encoding = given.positives, given.positives_where, given.encoding
    if (positives is None) == (positives_where is None):
        raise InputError("Learning needs examples; give either positives or positives_where, and not both.")
    log.info("Reading the table")
    key = tuple(resolve(name, source.schema) for name in column_names(given.key))
    population = parse_where(source, options.where) if options.where else Rule()
    narrowed = source.within(population) if options.where else source
    rows = narrowed.count()
    if not rows:
        raise InputError(
            "No row passes the where condition; loosen it."
            if options.where
            else "The table is empty; load some rows into it first."
        )

    log.info("Matching the examples")
    named: tuple[str, ...] = ()
    if positives_where is None:
        found = match_examples(source, positives, key, encoding=encoding)
        key, matching, matched = found.key, found.matching, found.rows
        examples = filtered(population, matched) if options.where else matched
        liked, outside = len(examples), len(matched) - len(examples)
    else:
        chosen, named = narrowed.satisfying(positives_where)
        key, liked, outside = key or source.primary_key, chosen.count(), 0
        examples, matching = chosen.sample(SAMPLED_EXAMPLES, options.seed, key), Matching(liked, liked)
    _check_examples(liked, outside, rows)
    warnings = [f"The where condition leaves out {counted(outside, 'example')}."] if outside else []

    disliked, negative_matching = examples.slice(0, 0), None
    if given.negatives is not None:
        found = match_examples(source, given.negatives, key, what="negative", encoding=encoding)
        disliked, negative_matching = filtered(population, found.rows), found.matching
        _check_apart(examples, disliked, key)

    sample = narrowed.sample(sample_size(source), options.seed, key)
    features, left_out = assign_roles(
        sample, key=key, named=named, columns=options.columns, exclude=options.exclude, roles=options.roles
    )
    return TrainingData(
        narrowed, population, rows, key, named, sample, examples, disliked,
        matching, negative_matching, features, left_out, warnings,
    )  # fmt: skip


def _check_examples(liked: int, outside: int, rows: int) -> None:
    if not liked:
        raise InputError(
            "No example passes the where condition; loosen it, or give other examples."
            if outside
            else "No example matched: no row satisfies positives_where; check the condition."
        )
    if liked >= rows:
        raise InputError(
            "Every row is an example, so there is nothing to tell apart; give only the rows you like."
        )


def _check_apart(examples: pa.Table, negatives: pa.Table, key: tuple[str, ...]) -> None:
    liked = set(remember(examples, key).values)
    for row in remember(negatives, key).values:
        if row in liked:
            cells = ", ".join("NULL" if cell is None else literal(cell) for cell in row[:4])
            raise InputError(
                f"The row ({cells}) is given both as an example and as a negative; take it off one list."
            )
