"""Fetching what learning needs from a source: the examples, a sample, and the features."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial, reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import UNLINKED, LinkedRows
from pcquery.arrow.moments import without_cutoffs
from pcquery.arrow.snapshots import as_they_stood
from pcquery.concept.applying import filtered
from pcquery.concept.labels import Rows
from pcquery.concept.options import Options
from pcquery.concept.records import Matching
from pcquery.data.examples.events import Events
from pcquery.data.examples.identity import identifier, may_store, telling_columns
from pcquery.data.examples.matching import Matched, match_examples, remember
from pcquery.data.examples.whole_lists import held_out, match_whole_list
from pcquery.data.fetching import linked_rows
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.mentions import stored_names
from pcquery.data.profile.roles import UNREADABLE
from pcquery.data.respelling import Respeller
from pcquery.data.source import Source
from pcquery.data.where import parse_where, population_rule
from pcquery.errors import InputError
from pcquery.files.opening import is_table_file
from pcquery.files.paths import table_name
from pcquery.learning.answer_lists import LabelledRows, tables_beside
from pcquery.learning.dating import Dating, compared_size, distinct_days
from pcquery.learning.features.choice import Features, choose_features
from pcquery.learning.features.meaning import Vectors, with_vectors
from pcquery.learning.giveaways import GIVES_EVENT_AWAY, EventMarks
from pcquery.learning.groups import GroupFinder, Grouping, given_groups
from pcquery.learning.linking import Linking, TableOptions
from pcquery.learning.request import GivenExamples
from pcquery.limits import SAMPLE_BYTES, SAMPLED_EXAMPLES
from pcquery.notices import option, progress
from pcquery.rules.columns import Column
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions import StoredColumn
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import complement
from pcquery.rules.steering import Values
from pcquery.rules.text import column_name, counted, literal
from pcquery.rules.typed_names import matching_names
from pcquery.sql.names import join_name
from pcquery.sql.read.trees import read_predicate

SAMPLE_ROWS = 50_000
SAMPLE_CELLS = 8_000_000
_FEW_SAMPLED = 300  # rows; only long texts make a sample as small

GROUPS = "groups the examples"
EVENT_DATE = "the date of the event"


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
    answer_tables = _answer_tables(source, given, options)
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
    found = _match(source, narrowed, population, given, options, private)
    excluded = [*private, *found.named]
    meanings = tuple(dict.fromkeys(Vectors.of(narrowed, name, found.warnings) for name in options.meaning))
    if set(source.schema.names) <= set(excluded) and not (options.derive or options.related or meanings):
        raise InputError(
            "Every column is excluded or was used to pick the examples, so none is left to learn from; "
            "exclude fewer, or list the examples in a table or a file."
        )

    size, linking, linked = sample_size(source), None, UNLINKED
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
    sample = _draw_sample(drawn_from, size, options.seed, found.key, () if dating else unread)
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
    _check_apart(found.examples, found.negatives, identity)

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
        key = identifier(source.bounded_sample(_FEW_SAMPLED * 10), excluded)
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


def _match(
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
        is_whole = options.complete and not isinstance(given.positives, Rows)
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
            chosen.bounded_sample(SAMPLED_EXAMPLES, options.seed, key),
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


def _draw_sample(source: Source, size: int, seed: int, key: Sequence[str], unread: Sequence[str]) -> pa.Table:
    """Draw a bounded sample. Long texts in the `unread` columns are left out, and so cost it no rows."""
    sample = source.bounded_sample(size, seed, key)
    texts = [name for name in unread if sample[name].type == pa.string()]
    sizes = {name: pc.sum(pc.binary_length(sample[name]), min_count=0).as_py() for name in texts}
    long = [name for name in texts if sizes[name] > SAMPLE_BYTES / 4]
    if not long or len(sample) == source.count():
        return sample
    sample = source.only(name for name in source.stored if name not in long).bounded_sample(size, seed, key)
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


def _answer_tables(source: Source, given: GivenExamples, options: Options) -> tuple[str, ...]:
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


def _check_apart(examples: pa.Table, negatives: pa.Table, key: tuple[str, ...]) -> None:
    liked = set(remember(examples, key).values)
    for row in remember(negatives, key).values:
        if row in liked:
            cells = ", ".join("NULL" if cell is None else literal(cell) for cell in row[:4])
            raise InputError(
                f"The row ({cells}) is given both as an example and as a negative; take it off one list."
            )
