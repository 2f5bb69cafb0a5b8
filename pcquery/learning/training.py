"""Fetching what learning needs from a source: the examples, a sample, and the features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import UNLINKED, LinkedRows
from pcquery.arrow.moments import without_cutoffs
from pcquery.arrow.snapshots import as_they_stood
from pcquery.concept.options import Options
from pcquery.data.examples.events import Events
from pcquery.data.examples.identity import identifier, may_store, telling_columns
from pcquery.data.examples.whole_lists import held_out
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.mentions import stored_names
from pcquery.data.profile.roles import UNREADABLE
from pcquery.data.respelling import Respeller
from pcquery.data.sampling import bounded_sample, plan_of, plan_sample
from pcquery.data.source import Source
from pcquery.data.where import population_rule
from pcquery.errors import InputError
from pcquery.learning.answer_lists import LabelledRows
from pcquery.learning.dating import Dating, compared_size, distinct_days
from pcquery.learning.features.choice import Features, choose_features
from pcquery.learning.features.meaning import Vectors, with_vectors
from pcquery.learning.giveaways import GIVES_EVENT_AWAY, EventMarks
from pcquery.learning.groups import GroupFinder, Grouping, given_groups
from pcquery.learning.labelled import (
    MatchedExamples,
    announce_labelled,
    check_apart,
    match_labelled,
    tables_of_answers,
)
from pcquery.learning.linking import Linking, TableOptions
from pcquery.learning.request import GivenExamples
from pcquery.limits import SAMPLE_BYTES
from pcquery.notices import option, progress
from pcquery.rules.columns import Column
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions import StoredColumn
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.steering import Values
from pcquery.rules.text import column_name, counted
from pcquery.rules.typed_names import matching_names

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 8_000_000
_FEW_SAMPLED = 300  # rows; only long texts make a sample as small

GROUPS = "groups the examples"
EVENT_DATE = "the date of the event"


@dataclass(frozen=True, kw_only=True)
class TrainingData(MatchedExamples):
    """This is all that learning reads from a source, as Arrow."""

    source: Source  # It is narrowed to the population.
    population: Rule
    today: date | None
    rows: int  # The population has so many.
    identity: tuple[str, ...]  # The labelled rows are remembered by these columns.
    sample: pa.Table
    sample_size: int  # So many rows were asked for.
    respeller: Respeller  # It adds the spellings that the sample lacks to a learned rule.
    features: Features
    grouping: Grouping | None
    linking: Linking | None  # There is one only with `related`.
    linked: LinkedRows  # These belong to the sample and to the labelled rows.
    meanings: tuple[Vectors, ...]
    ignored: Values
    answer_tables: tuple[str, ...]  # They gave the examples or the negatives, so they are no evidence.
    dating: Dating | None  # There is one only with `as_of`. Then all the rows here have cutoffs.
    sampled_from: int  # The sample stands for so many rows. With dates, a row counts once for each day.


def sample_size(source: Source) -> int:
    return min(SAMPLE_ROWS, SAMPLE_CELLS // len(source.schema))


def load_training_data(
    source: Source, given: GivenExamples, options: Options, *, at_present: bool = False
) -> TrainingData:
    """Fetch the rows to learn from. With `at_present`, dated examples are compared with today's rows."""
    answer_tables = tables_of_answers(source, given, options)
    if options.related:
        options = replace(options, exclude=(*options.exclude, *answer_tables))
    by_table = TableOptions.split(options, source)
    options = by_table.main
    progress("Reading the table")
    given = replace(given, key=tuple(resolve(name, source.schema) for name in given.key))
    source = source.reading(Column(resolve(name, source.schema), "vector") for name in options.meaning)
    population = population_rule(source, options)
    narrowed = source.within(population) if options.where else source
    if not (rows := narrowed.count()):
        raise InputError(
            "No row passes the where condition; loosen it."
            if options.where
            else "The table is empty; load some rows into it first."
        )

    progress("Matching the examples")
    private = stored_names(options.exclude, source.schema)
    size, linking, linked = sample_size(source), None, UNLINKED
    if (
        source.backend.is_batching and not options.as_of
    ):  # One statement fetches the sample and the labelled rows.
        given, likely_key = announce_labelled(source, given, options)
        plan_sample(narrowed, size, options.seed, likely_key)
    found = match_labelled(source, narrowed, population, given, options, private)
    excluded = [*private, *found.named]
    meanings = tuple(dict.fromkeys(Vectors.of(narrowed, name, found.warnings) for name in options.meaning))
    if set(source.schema.names) <= set(excluded) and not (options.derive or options.related or meanings):
        raise InputError(
            "Every column is excluded or was used to pick the examples, so none is left to learn from; "
            "exclude fewer, or list the examples in a table or a file."
        )

    if options.related:
        is_sampled = found.named or found.whole_list is not None
        weight = found.matching.matched / len(found.examples) if is_sampled else 1.0
        labelled = LabelledRows(narrowed, found.labelled, weight)
        linking = Linking.of(source, by_table, options.links, found.named, labelled)
    drawn_from, dating = narrowed, None
    if options.as_of:
        dating = Dating.of(
            source, _events(narrowed, found, given, excluded), found.examples, by_table, linking
        )
        found = replace(found, key=dating.events.key).dated(dating)
        drawn_from = narrowed if at_present else dating.existing(narrowed, found.examples)
        narrowed = replace(narrowed, time_indexes=dating.indexes)
        linking = linking and replace(linking, time_indexes=dating.indexes)
    if linking:
        linking, size = linking.sized(drawn_from.count(), size)
    needed = {*found.key, *(vectors.subject for vectors in meanings)}
    unread = [name for name in private if name not in needed and not (options.derive or options.group)]
    drawn_by = plan.key if (plan := plan_of(drawn_from)) else found.key
    sample = _draw_sample(drawn_from, size, options.seed, drawn_by, () if dating else unread)
    if len(sample) < min(drawn_from.count(), _FEW_SAMPLED):
        found.warnings.append(
            f"The texts are so long that only {counted(len(sample), 'row')} could be sampled, so the rule is "
            "rough; exclude the longest column, or learn from a view that cuts it short."
        )
    key = _storable_key(found.key, bool(given.key), sample, excluded)
    identity = telling_columns(
        drawn_from if dating else narrowed, sample, without_cutoffs(found.labelled), key, excluded
    )
    if dating and (identity != key or found.several):
        raise _no_key_for_dates()
    if given.key and identity != key and not found.several:
        found.warnings.append(
            f"The key {', '.join(map(column_name, key))} is missing or repeated in some rows, so it does not "
            "tell the examples apart; name one that does."
        )
    check_apart(found.examples, found.negatives, identity)

    choice = "features", size, key, found.key, found.named
    features = drawn_from.once(choice, lambda: choose_features(sample, options, found.key, found.named))
    if linking:
        linking, linked = linking.fetched(
            pa.concat_tables([sample, without_cutoffs(found.labelled)]), len(sample)
        )
    data = TrainingData(
        **vars(replace(found, key=key)),
        source=narrowed,
        population=population,
        today=options.today,
        rows=rows,
        identity=identity,
        sample=sample,
        sample_size=size,
        respeller=Respeller(narrowed, sample if len(sample) == rows else None),
        features=features,
        grouping=None,
        linking=linking,
        linked=linked,
        meanings=meanings,
        ignored=Values(given.ignored),
        answer_tables=answer_tables,
        dating=dating,
        sampled_from=drawn_from.count(),
    )
    if dating:
        data = _as_it_stood(data, dating, at_present)
    return _with_meanings(_with_groups_and_links(data, drawn_from, sample, options))


def _with_meanings(data: TrainingData) -> TrainingData:
    """Fetch the vectors. A column of them is then no longer left out, nor read as anything else."""
    if not data.meanings:
        return data
    own = [vectors.subject for vectors in data.meanings if vectors.join is None]
    left_out = [pair for pair in data.features.left_out if pair[0] not in own]
    return replace(
        data,
        features=replace(data.features.without(own), left_out=left_out),
        linked=with_vectors(
            data.linked, data.source, pa.concat_tables([data.sample, data.labelled]), data.meanings
        ),
    )


def _events(source: Source, found: MatchedExamples, given: GivenExamples, excluded: Sequence[str]) -> Events:
    """Gather the dates that the lists have, or that were remembered, by the rows' key."""
    key = found.key
    if not (given.key or (key and all(may_store(source.schema.field(name), excluded) for name in key))):
        key = identifier(bounded_sample(source, _FEW_SAMPLED * 10), excluded)
    if not key:
        raise _no_key_for_dates()
    return reduce(Events.with_list, found.lists, Events.read(key, given.events))


def _no_key_for_dates() -> InputError:
    return InputError(f"Examples with dates need a key that tells the rows apart; give {option('key', ...)}.")


def _as_it_stood(data: TrainingData, dating: Dating, at_present: bool) -> TrainingData:
    """Put the rows on matching days in place of the sample, and drop the columns that tell of the event."""
    progress("Looking at the rows as they stood")
    linking, sampled_from = data.linking, data.sampled_from
    if at_present:
        compared = dating.present(data.sample, data.examples)
    else:
        size = compared_size(data.sample, data.examples, linking.load(len(data.sample)) if linking else 0)
        compared = dating.comparison(data.sample, data.examples, size)
        sampled_from = max(sampled_from * distinct_days(data.examples), len(compared))
    rows = pa.concat_tables([compared, data.labelled])
    linked = as_they_stood(rows, data.linked, dating.indexes, dating.timeless)
    marks = EventMarks(
        today=data.sample,
        rows=data.sampled_from,
        compared=compared,
        examples=data.examples,
        listed=data.matching.matched,
        linked=linked,
        recencies=dating.recencies(linking.routes if linking else ()),
    )
    telling = marks.columns([*data.features.given, *data.features.tried], dating.began)
    reasons = {
        name: GIVES_EVENT_AWAY for name in telling if not matching_names(name, dating.options.columns or ())
    }
    reasons |= {dating.column.columns[0].name: EVENT_DATE} if dating.column else {}
    left_out = [*(pair for pair in data.features.left_out if pair[0] not in reasons), *reasons.items()]
    return replace(
        data,
        sample=compared,
        sampled_from=sampled_from,
        features=replace(data.features.without(list(reasons)), left_out=left_out),
        linking=linking and linking.not_through(reasons),
        linked=linked,
    )


def _with_groups_and_links(
    data: TrainingData, source: Source, sample: pa.Table, options: Options
) -> TrainingData:
    """Find the examples' groups in a `sample` of the table as it is, and then the features across links."""
    features, examples = data.features, data.examples
    grouping = None if options.complete else _find_groups(source, sample, data, options)
    if grouping:  # A rule that named the groups would find no others.
        grouped = [(name, GROUPS) for name in grouping.columns if name not in dict(features.left_out)]
        features = replace(features.without(grouping.columns), left_out=[*features.left_out, *grouped])
    if data.linking:
        if options.complete:
            examples = examples.filter(~held_out(examples, data.identity, options.seed))
        weights = grouping.weights if grouping else np.ones(len(examples))
        features = data.linking.with_features(features, data.linked, data.sample, examples, weights)
    return replace(
        data, features=features.filtered(partial(_can_test, source), UNREADABLE), grouping=grouping
    )


def _draw_sample(source: Source, size: int, seed: int, key: Sequence[str], unread: Sequence[str]) -> pa.Table:
    """Draw a bounded sample. Long texts in the `unread` columns are left out, and so cost it no rows."""
    sample = bounded_sample(source, size, seed, key)
    texts = [name for name in unread if sample[name].type == pa.string()]
    sizes = {name: pc.sum(pc.binary_length(sample[name]), min_count=0).as_py() for name in texts}
    long = [name for name in texts if sizes[name] > SAMPLE_BYTES / 4]
    if not long or len(sample) == source.count():
        return sample
    sample = bounded_sample(source.only(name for name in source.stored if name not in long), size, seed, key)
    cells = (pa.nulls(len(sample), pa.string()) if name in long else sample[name] for name in source.stored)
    return pa.table(list(cells), source.schema)


def _find_groups(source: Source, sample: pa.Table, found: TrainingData, options: Options) -> Grouping | None:
    """Return the groups that were asked for, or else the fewest that the examples are seen to come in."""
    if options.group:
        return given_groups(found.examples, _group_columns(options.group, source.schema))
    left_out = dict(found.features.left_out)
    barred = [name for name, reason in left_out.items() if reason in (EVENT_DATE, GIVES_EVENT_AWAY)]
    grouping = GroupFinder(source, sample, found.examples, left_out, barred, found.features.given).find()
    entries = given_groups(found.examples, found.several) if found.several else None
    return entries if entries and not (grouping and grouping.count < entries.count) else grouping


def _can_test(source: Source, feature: Feature) -> bool:
    """Say whether the database can work a feature out. SQLite, for one, knows no names of months."""
    if isinstance(feature.expression, StoredColumn) or feature.role == "tags":
        return True
    try:
        source.test(Rule.single(OneOf(feature.name, (), missing=True), feature))
    except InputError:
        return False
    return True


def _storable_key(
    key: tuple[str, ...], is_given: bool, sample: pa.Table, excluded: Sequence[str]
) -> tuple[str, ...]:
    """Return the key that was given, or else one that was declared or found and is not excluded."""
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
