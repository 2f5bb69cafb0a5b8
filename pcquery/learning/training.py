"""Fetching what learning needs from a source: the examples, a sample, and the features."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from pcquery.arrow.cells import column_type
from pcquery.concept.applying import filtered
from pcquery.concept.options import Options, column_names
from pcquery.concept.records import Matching
from pcquery.errors import InputError
from pcquery.features.choice import Features, choose_features
from pcquery.features.mentions import stored_names
from pcquery.features.names import resolve
from pcquery.learning.groups import GroupFinder, Grouping, given_groups
from pcquery.learning.request import GivenExamples
from pcquery.logic.rule import Rule
from pcquery.logic.text import column_name, counted, literal
from pcquery.matching.examples import match_examples, remember
from pcquery.matching.identity import identifier, may_store, telling_columns
from pcquery.sources.source import Source
from pcquery.sources.where import population_rule

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 8_000_000
SAMPLED_EXAMPLES = 10_000  # of the rows that a predicate selects
GROUPS = "groups the examples"

log = logging.getLogger("pcquery")


@dataclass(frozen=True)
class TrainingData:
    """All that learning reads from a source, as Arrow."""

    source: Source  # narrowed to the population
    population: Rule
    rows: int  # in the population
    key: tuple[str, ...]
    identity: tuple[str, ...]  # the columns by which the examples and negatives are remembered
    named: tuple[str, ...]  # the columns that positives_where tests
    sample: pa.Table
    examples: pa.Table
    negatives: pa.Table
    matching: Matching
    negative_matching: Matching | None
    features: Features
    warnings: list[str]
    grouping: Grouping | None


def sample_size(source: Source) -> int:
    return min(SAMPLE_ROWS, SAMPLE_CELLS // len(source.schema))


def load_training_data(source: Source, given: GivenExamples, options: Options) -> TrainingData:
    positives, positives_where, encoding = given.positives, given.positives_where, given.encoding
    if (positives is None) == (positives_where is None):
        raise InputError("Learning needs examples; give either positives or positives_where, and not both.")
    log.info("Reading the table")
    key = tuple(resolve(name, source.schema) for name in column_names(given.key))
    population = population_rule(source, options)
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
    private = stored_names(options.exclude, source.schema)
    if positives_where is None:
        found = match_examples(source, positives, key, encoding=encoding, private=private)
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
        found = match_examples(
            source, given.negatives, key, what="negative", encoding=encoding, private=private
        )
        disliked, negative_matching = filtered(population, found.rows), found.matching

    sample = narrowed.sample(sample_size(source), options.seed, key)
    excluded = [*private, *named]
    barred, key = key, _storable_key(key, bool(given.key), sample, excluded)
    identity = telling_columns(narrowed, sample, pa.concat_tables([examples, disliked]), key, excluded)
    if given.key and identity != key:
        warnings.append(
            f"The key {', '.join(map(column_name, key))} is missing or repeated in some rows, so it does not "
            "tell the examples apart; name one that does."
        )
    _check_apart(examples, disliked, identity)
    features = choose_features(sample, options, barred, named)
    left_out = dict(features.left_out)
    if options.group:
        grouping = given_groups(examples, _group_columns(options.group, source.schema))
    else:
        grouping = GroupFinder(narrowed, sample, examples, left_out).find()
    shared = grouping.columns if grouping else ()  # a rule that named the groups would find no others
    features = features.without(shared)
    features.left_out += [(name, GROUPS) for name in shared if name not in left_out]
    return TrainingData(
        narrowed, population, rows, key, identity, named, sample, examples, disliked,
        matching, negative_matching, features, warnings, grouping,
    )  # fmt: skip


def _storable_key(
    key: tuple[str, ...], is_given: bool, sample: pa.Table, excluded: Sequence[str]
) -> tuple[str, ...]:
    """The key that was given; or else one that was declared or found, unless it is excluded."""
    if key and (is_given or all(may_store(sample.schema.field(name), excluded) for name in key)):
        return key
    return identifier(sample, excluded)


def _group_columns(names: Sequence[str], schema: pa.Schema) -> list[str]:
    columns = [resolve(name, schema) for name in names]
    for name in columns:
        if column_type(schema.field(name)) in (None, "list"):
            raise InputError(
                f"Column {name!r} cannot name groups, as it holds no single values; name another."
            )
    return list(dict.fromkeys(columns))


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
