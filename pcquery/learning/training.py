"""Fetching what learning needs from a source: the examples, a sample, and the columns' roles."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from pcquery.arrow.mask import filtered
from pcquery.concept.options import Options
from pcquery.concept.records import Matching
from pcquery.errors import InputError
from pcquery.features.roles import assign_roles, resolve
from pcquery.logic.columns import Column
from pcquery.logic.conditions import Rule
from pcquery.logic.wording import counted, literal
from pcquery.matching.examples import match_examples, remember
from pcquery.sources.source import Source
from pcquery.sources.where import parse_where

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 8_000_000
SAMPLED_EXAMPLES = 10_000  # of the rows that a predicate selects

log = logging.getLogger("pcquery")


@dataclass(frozen=True)
class Material:
    source: Source  # narrowed to the population
    population: Rule
    rows: int
    key: tuple[str, ...]
    named: tuple[str, ...]  # the columns that positives_where tests
    sample: pa.Table
    examples: pa.Table
    negatives: pa.Table
    matching: Matching
    negative_matching: Matching | None
    columns: list[Column]
    left_out: list[tuple[str, str]]
    warnings: list[str]


def sample_size(source: Source) -> int:
    return min(SAMPLE_ROWS, SAMPLE_CELLS // len(source.schema))


def gather(
    source: Source,
    positives: Any,
    positives_where: str | None,
    key: Sequence[str],
    negatives: Any,
    encoding: str | None,
    options: Options,
) -> Material:
    if (positives is None) == (positives_where is None):
        raise InputError("Learning needs examples; give either positives or positives_where, and not both.")
    log.info("Reading the table")
    key = tuple(resolve(name, source.schema) for name in key)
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
    if negatives is not None:
        found = match_examples(source, negatives, key, what="negative", encoding=encoding)
        disliked, negative_matching = filtered(population, found.rows), found.matching
        _check_apart(examples, disliked, key)

    sample = narrowed.sample(sample_size(source), options.seed, key)
    columns, left_out = assign_roles(
        sample, key=key, named=named, columns=options.columns, exclude=options.exclude, roles=options.roles
    )
    return Material(
        narrowed, population, rows, key, named, sample, examples, disliked,
        matching, negative_matching, columns, left_out, warnings,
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
