"""Fetching what learning needs from a source: the examples, a sample, and the features."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import UNLINKED, LinkedRows
from pcquery.concept.applying import filtered
from pcquery.concept.options import Options, column_names
from pcquery.concept.records import Matching
from pcquery.data.examples.identity import identifier, may_store, telling_columns
from pcquery.data.examples.matching import match_examples, remember
from pcquery.data.fetching import linked_rows
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.mentions import stored_names
from pcquery.data.profile.roles import UNREADABLE
from pcquery.data.source import Source
from pcquery.data.where import parse_where, population_rule
from pcquery.errors import InputError
from pcquery.files.opening import is_table_file
from pcquery.files.paths import table_name
from pcquery.learning.features.choice import Features, choose_features
from pcquery.learning.groups import GroupFinder, Grouping, given_groups
from pcquery.learning.linking import Linking, TableOptions
from pcquery.learning.request import GivenExamples
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.notices import progress
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions import StoredColumn
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import complement
from pcquery.rules.text import column_name, counted, literal
from pcquery.sql.nodes import join_name
from pcquery.sql.read.trees import read_predicate

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 8_000_000

GROUPS = "groups the examples"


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
    yes: pa.Table  # these two were answers
    no: pa.Table
    matching: Matching
    negative_matching: Matching | None
    features: Features
    warnings: list[str]
    grouping: Grouping | None
    sample_size: int  # that was asked for
    linked: LinkedRows  # of all these rows
    linking: Linking | None  # with `related`
    answer_tables: tuple[str, ...]  # that gave the examples or the negatives
    unpicked: Rule | None  # as in `Origin`
    further: pa.Table | None  # for each example, the list's cells that the table has no column for


def sample_size(source: Source) -> int:
    return min(SAMPLE_ROWS, SAMPLE_CELLS // len(source.schema))


def load_training_data(source: Source, given: GivenExamples, options: Options) -> TrainingData:
    positives, positives_where, encoding = given.positives, given.positives_where, given.encoding
    if (positives is None) == (positives_where is None):
        raise InputError("Learning needs examples; give either positives or positives_where, and not both.")
    answers = _answer_tables(source, given, options)
    by_table = TableOptions.split(
        replace(options, exclude=(*options.exclude, *answers * options.related)), source
    )
    options = by_table.main
    progress("Reading the table")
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

    progress("Matching the examples")
    named: tuple[str, ...] = ()
    several: tuple[str, ...] = ()
    further = None
    private = stored_names(options.exclude, source.schema)
    if positives_where is None:
        found = match_examples(
            source, positives, key, encoding=encoding, private=private, links=given.declared
        )
        key, matching, matched = found.key, found.matching, found.rows
        examples = _within(population, source, matched) if options.where else matched
        liked, outside = len(examples), len(matched) - len(examples)
        several, further = found.several, None if outside else found.further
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
        disliked, negative_matching = _within(population, source, found.rows), found.matching

    yes, no = (
        _within(population, source, match_examples(source, each, key).rows) if each.values else examples[:0]
        for each in (given.answers.yes, given.answers.no)
    )
    told = pa.concat_tables([examples, disliked, yes, no])

    size, linking, linked = sample_size(source), None, UNLINKED
    if options.related:
        linking, size = Linking.of(source, by_table, options.links, named).sized(rows, size)
    sample = narrowed.sample(size, options.seed, key)
    excluded = [*private, *named]
    barred, key = key, _storable_key(key, bool(given.key), sample, excluded)
    identity = telling_columns(narrowed, sample, told, key, excluded)
    if given.key and identity != key and not several:
        warnings.append(
            f"The key {', '.join(map(column_name, key))} is missing or repeated in some rows, so it does not "
            "tell the examples apart; name one that does."
        )
    _check_apart(examples, disliked, identity)
    choice = "features", size, key, barred, named
    features = narrowed.once(choice, lambda: choose_features(sample, options, barred, named))
    left_out = dict(features.left_out)
    if options.group:
        grouping = given_groups(examples, _group_columns(options.group, source.schema))
    else:
        grouping = GroupFinder(narrowed, sample, examples, left_out).find()
        if (
            several
            and (entries := given_groups(examples, several))
            and not (grouping and grouping.count < entries.count)
        ):
            grouping = entries
    shared = grouping.columns if grouping else ()  # a rule that named the groups would find no others
    grouped = [(name, GROUPS) for name in shared if name not in left_out]
    features = replace(features.without(shared), left_out=[*features.left_out, *grouped])
    if linking:
        linking, linked = linking.fetched(pa.concat_tables([sample, told]), len(sample))
        weights = grouping.weights if grouping else np.ones(len(examples))
        features = linking.with_features(features, linked, sample, examples, weights)
    features = features.only(partial(_can_test, source), UNREADABLE)
    return TrainingData(
        narrowed, population, rows, key, identity, named, sample, examples, disliked, yes, no,
        matching, negative_matching, features, warnings, grouping, size, linked, linking, answers,
        _unpicked(source, positives_where) if positives_where and liked > len(examples) else None, further,
    )  # fmt: skip


def _can_test(source: Source, feature: Feature) -> bool:
    """Whether the database can work it out. SQLite, for one, knows no names of months."""
    if isinstance(feature.expression, StoredColumn) or feature.role == "tags":
        return True
    try:
        source.test(Rule.single(OneOf(feature.name, (), missing=True), feature))
    except InputError:
        return False
    return True


def _unpicked(source: Source, predicate: str) -> Rule | None:
    """The rows that fail a predicate, if a rule can say which."""
    try:
        return complement(parse_where(source, predicate)).bare()
    except InputError:
        return None


def _within(population: Rule, source: Source, rows: pa.Table) -> pa.Table:
    return filtered(population, rows, linked_rows(source, population, rows))


def _answer_tables(source: Source, given: GivenExamples, options: Options) -> tuple[str, ...]:
    """The tables beside the source that the examples or negatives came from, or that picked them."""
    names = list(given.tables)
    for each in (given.positives, given.negatives):
        if isinstance(each, Source):
            names.append(each.name)
        elif isinstance(each, str | os.PathLike) and options.related and is_table_file(source.name):
            names.append(table_name(each))
    if given.positives_where:
        test = read_predicate(given.positives_where, source.backend.dialect_name)
        names += [join_name(tuple(part.name for part in each.parts)) for each in test.find_all(exp.Table)]
    found = []
    for name in names:
        with suppress(InputError):
            if source.siblings and (table := source.siblings.named(name)) != source.siblings.own_name():
                found.append(table)
    return tuple(dict.fromkeys(found))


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
