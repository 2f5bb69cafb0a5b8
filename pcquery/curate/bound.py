"""A concept bound to the table that it selects from, and rows as a person knows them."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isfinite
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import Cells, column_type
from pcquery.arrow.joins import LinkedRows
from pcquery.arrow.mask import check_schema, passing, selected
from pcquery.arrow.moments import without_cutoffs
from pcquery.concept.concept import Concept
from pcquery.concept.labels import Hashed, Rows
from pcquery.concept.options import Options
from pcquery.concept.ranking import query_of, score_of
from pcquery.curate.hiding import Visibility
from pcquery.curate.results import Row
from pcquery.data.examples.events import on_their_days
from pcquery.data.examples.finding import as_in, column_of, is_among, python_values, scalars, sorted_by
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.examples.identity import identifier, telling_columns
from pcquery.data.examples.matching import announce_match, match_examples, remember
from pcquery.data.fetching import affordable_rows, linked_rows, members, passing_in, score_in
from pcquery.data.profile.roles import NAMES, PROSE, feature_for, title_columns
from pcquery.data.sampling import bounded_sample, plan_sample
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.data.where import population_of
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.dates import DatePart
from pcquery.rules.expressions.linked import Lookup, Summary, closeness_in, innermost
from pcquery.rules.rule import Feature, Rule, whole_text
from pcquery.rules.scorecard import Query
from pcquery.rules.text import folded, listed, literal

_REVIEWED_ROWS = 20_000
_REVIEWED_LINKED_ROWS = 5_000  # Here each row brings its linked rows.


@dataclass(frozen=True)
class BoundConcept:
    """A bound concept has a table with its columns. What it reads from that table, it reads once."""

    source: Source
    concept: Concept
    visibility: Visibility = field(default_factory=Visibility)

    def __post_init__(self) -> None:
        check_schema(self.rule, self.source.schema)
        self.source.check(self.rule)
        asked = (
            Column(name, "vector")
            for name in self.source.stored
            if folded(name) in map(folded, self.options.meaning)
        )
        object.__setattr__(self, "source", self.source.reading([*self.rule.inputs, *asked]))
        if self.source.time_indexes != (indexes := self.concept.origin.time_indexes):
            object.__setattr__(self, "source", replace(self.source, time_indexes=indexes))

    @classmethod
    def of(cls, tables: Tables, concept: Concept) -> "BoundConcept":
        """Bind a concept to the table that it was learned on."""
        source = table_of(tables, concept)
        return cls(source, with_cells_found(concept, source))

    def for_a_file(self, show: Sequence[str] = ()) -> "BoundConcept":
        """Return the same, but showing no excluded column that `show` does not name."""
        return replace(self, visibility=Visibility.in_a_file(self.sample, self.options.exclude, show))

    @property
    def rule(self) -> Rule:
        return self.concept.rule

    @property
    def options(self) -> Options:
        return self.concept.origin.options or Options()

    @property
    def nothing(self) -> pa.Table:
        """Return a table of no rows, with the columns of the source."""
        return self.source.schema.empty_table()

    @cached_property
    def query(self) -> Query:
        """Return the query of the concept's view."""
        return query_of(self.concept)

    @cached_property
    def members(self) -> Source:
        """Return the rows of the view, which a `Ranking` may make other than the rule's."""
        return members(self.source, self.query)

    @cached_property
    def ranked(self) -> Query | None:
        """Return the view's query with a score, unless there is none that this table can work out."""
        with suppress(InputError):
            ties = tuple(
                column for column in self.concept.origin.identity if column.name in self.source.stored
            )
            score_in(self.source, score := score_of(self.concept))
            return replace(self.query, score=score, ties=ties)
        return None

    def in_view(self, rows: pa.Table) -> np.ndarray:
        """Say for each of these rows of the table whether it is in the view."""
        if not self.query.goes_by_place:
            return np.asarray(selected(self.query, rows, linked_rows(self.source, self.query.needs, rows)))
        return is_among(rows.select(self._top.schema.names), self._top)

    @cached_property
    def _top(self) -> pa.Table:
        """Fetch the top's rows, in the columns that decide a row's place in the order."""
        inputs = (column.name for column in self.query.needs.inputs if column.type != "vector")
        return self.members.only(inputs).head(None)

    @cached_property
    def population(self) -> Source:
        """Return the rows that learning chose from."""
        return population_of(self.source, self.concept.origin)

    @cached_property
    def sample(self) -> pa.Table:
        return bounded_sample(self.source, self._sample_size)

    @cached_property
    def _sample_size(self) -> int:
        return (
            affordable_rows(self.source, self.rule, _REVIEWED_LINKED_ROWS)
            if self.rule.linked
            else _REVIEWED_ROWS
        )

    def announce_sample(self) -> None:
        """Tell the backend that the `sample` will be needed."""
        plan_sample(self.source, self._sample_size)

    @cached_property
    def key(self) -> tuple[str, ...]:
        """Return the key that was given or declared, or else a column that looks like one."""
        known = self.concept.origin.key or self.source.primary_key
        if known and set(known) <= set(self.source.schema.names):
            return known
        return identifier(self.sample, self.excluded)

    @cached_property
    def excluded(self) -> list[str]:
        """Return the excluded columns that the table has."""
        names = set(map(folded, self.options.exclude))
        return [name for name in self.source.schema.names if folded(name) in names]

    @cached_property
    def titles(self) -> list[str]:
        """Return the columns that name a row. A song is ``Artist - Title``, without its album."""
        titles = self.source.once(("titles",), lambda: title_columns(self.sample))
        names = [name for name in titles if name not in self.key]
        names.sort(key=lambda name: "artist" not in name.lower())
        return [name for name in names if "album" not in name.lower()] if len(names) > 2 else names

    @cached_property
    def texts_of_meaning(self) -> list[Feature]:
        """Return the texts by which to judge a closeness. For own vectors, that is any free text."""
        names: list[str] = []
        for expression in (
            feature.expression for feature in self.rule.features if closeness_in(feature.expression)
        ):
            if isinstance(expression, Lookup):
                names.append(expression.path[0].own[-1].name)
            else:
                names += [name for name, why in self.concept.report.left_out if why in (NAMES, PROSE)]
        fields = (
            field for field in self.source.schema if field.name in names and [field.name] != self.titles
        )
        return [feature_for(field, role="category") for field in fields if column_type(field)]

    @cached_property
    def examples(self) -> pa.Table:
        return self.recall(self.concept.origin.examples)

    @cached_property
    def seen_examples(self) -> pa.Table:
        """Return the examples as learning saw them: dated ones as they stood before their event."""
        return on_their_days(self.examples, self.concept.origin)

    def recall(self, rows: Rows) -> pa.Table:
        """Fetch the remembered rows that the table still holds."""
        named = self.by_fewest_columns(rows).readable()
        return match_examples(self.source, named).rows if named.columns else self.nothing

    def announce(self, rows: Rows) -> None:
        """Tell the backend that these rows will be recalled, unless it takes a query to see how."""
        is_plain = self.concept.origin.key or len(rows.columns) == 1
        if self.source.backend.is_batching and is_plain and (named := self.by_fewest_columns(rows)).columns:
            announce_match(self.source, named.readable())

    def lost(self, rows: Rows) -> tuple[str, ...]:
        """Name the remembered rows that the table no longer holds, as a person would know them."""
        named = self.by_fewest_columns(rows)
        if not named.columns:
            return tuple("a row" if isinstance(row[0], Hashed) else str(row[0]) for row in rows.values)
        unknown = ("a row",) * named.are_readable().count(False)
        return (*match_examples(self.source, named.readable()).matching.missed, *unknown)

    def finds_in(self, remembered: Rows, rows: pa.Table) -> list[bool]:
        """Say for each remembered row whether it is one of these rows of the table."""
        named = self.by_fewest_columns(remembered)
        found, readable = np.array(named.are_readable(), bool), named.readable()
        if not (readable.columns and readable.values):
            return [False] * len(remembered.values)
        found[found] = is_among(typed_cells(self.source, readable), rows)
        return found.tolist()

    def remember(self, rows: pa.Table) -> Rows:
        """Name rows of the table by the key, and by as few other cells as will do."""
        key = (
            self.concept.origin.key
            if self.concept.origin.key == self.key
            else identifier(self.sample, self.excluded)
        )
        if not len(rows):
            return Rows()
        return remember(rows, telling_columns(self.source, self.sample, rows, key, self.excluded))

    def by_fewest_columns(self, rows: Rows) -> Rows:
        """Name remembered rows by as few of their cells as still find them in this table.

        Each further cell is one more that an update could change. No columns are left if the key is gone.
        """
        names = [name for name in rows.columns if name in self.source.schema.names]
        if len(names) > 1 and not self.concept.origin.key:
            names = list(identifier(self.sample.select(names), self.excluded)) or [
                name for name in names if name not in self.excluded
            ]
        if not set(self.concept.origin.key) & set(rows.columns) <= set(names):
            names = []
        return rows.only(names)

    def find(self, keys: Sequence[Any]) -> pa.Table:
        """Fetch the rows that a person names one by one, by key or by title. Each must be found."""
        entries = list(keys)
        if len(self.key) > 1 and all(isinstance(entry, str) and entry.isprintable() for entry in entries):
            parts = list(csv.reader(entries, skipinitialspace=True))
            entries = parts if all(len(part) == len(self.key) for part in parts) else entries
        matched = match_examples(self.source, entries, self.concept.origin.key, what="row")
        faults = dict(matched.matching.faults())
        if missed := faults.get("not found"):
            raise InputError(f"No row matches {listed(missed)}; check the key.")
        if unclear := faults.get("ambiguous"):
            raise InputError(f"Several rows match {listed(unclear)}; give a key.")
        return matched.rows

    def spread(self, rows: pa.Table, count: int) -> pa.Table:
        """Pick at most `count` of these rows, evenly from the first key to the last."""
        places = np.linspace(0, len(rows), min(count, len(rows)), endpoint=False)
        return self.in_order(rows).take(places.astype(int))

    def in_order(self, rows: pa.Table) -> pa.Table:
        names = remember(self.nothing, self.key).columns
        return sorted_by(rows, names) if names else rows

    def without(self, rows: pa.Table, others: pa.Table) -> pa.Table:
        """Drop the rows that are among the others. Both come from the table."""
        return rows.filter(~self.is_among(rows, others))

    def is_among(self, rows: pa.Table, others: pa.Table) -> np.ndarray:
        """Say for each row whether it is among the others. Keys may repeat, so all cells are compared."""
        usable = [column.name for column in without_cutoffs(rows).schema if column_type(column)]
        return is_among(rows.select(usable), others)

    def passing(self, rows: pa.Table, rule: Rule | None = None) -> Cells:
        """Say for each of these rows of the table whether it passes the concept's rule, or another."""
        return passing_in(self.source, rule or self.rule, rows)

    def verdicts(self, rows: pa.Table, linked: LinkedRows | None = None) -> list[list[bool]]:
        """Say for each row whether it passes each clause."""
        linked = linked or linked_rows(self.source, self.rule, rows)
        passed = [
            passing(self.rule.having((clause,)), rows, linked).to_pylist() for clause in self.rule.clauses
        ]
        return [[column[number] for column in passed] for number in range(len(rows))]

    def shown(self, rows: pa.Table, also: Sequence[Feature] = ()) -> list[Row]:
        """Describe rows for a person, with the cells that the rule tests and then those of other features."""
        visible, also = self.visibility, [*self.visibility.asked_for, *self.texts_of_meaning, *also]
        keys = {name: scalars(rows[name]).to_pylist() for name in filter(visible.shows_name, self.key)}
        titles = [scalars(rows[name]).to_pylist() for name in filter(visible.shows_name, self.titles)]
        labels = self.rule.labels()
        features = {labels[feature.name]: feature for feature in self.rule.features}
        for feature in also:
            features.setdefault(feature.expression.label, feature)
        features = {label: feature for label, feature in features.items() if visible.shows(feature)}
        linked = linked_rows(self.source, self.rule & Rule(features=tuple(also)), rows)
        tested = {
            label: shown_values(feature.expression, rows, linked) for label, feature in features.items()
        }
        for label, feature in features.items():
            if isinstance(feature.expression, Summary) and feature.role == "tags":
                tested[label] = self._with_tested_tags_first(feature, tested[label])
        return [
            Row(
                key={name: json_cell(column[number]) for name, column in keys.items()},
                title=" - ".join(filter(None, (column[number] for column in titles))),
                cells={name: json_cell(column[number]) for name, column in tested.items()},
                fails=[clause for clause, passed in enumerate(verdicts, start=1) if not passed],
            )
            for number, verdicts in enumerate(self.verdicts(rows, linked))
        ]

    def _with_tested_tags_first(self, feature: Feature, cells: list[list[str]]) -> list[list[str]]:
        """Linked rows give many tags, of which only the first few are printed."""
        conditions = (test for test in self.rule.conditions() if test.feature == feature.name)
        tested = {tag for condition in conditions for tag in condition.constants}
        return [sorted(tags, key=lambda tag: tag not in tested) for tags in cells]


def typed_cells(source: Source, rows: Rows) -> pa.Table:
    """Convert remembered rows to the types that their columns have now. A cell that does not fit is null."""
    return as_in(source, pa.table(list(map(column_of, zip(*rows.values, strict=True))), names=rows.columns))


def table_of(tables: Tables, concept: Concept) -> Source:
    if not concept.origin.table:
        raise InputError("This concept was learned from data with no name; create a view of it on a table.")
    return tables.of(concept.origin).source(concept.origin.table)


def shown_values(expression: Expression, rows: pa.Table, linked: LinkedRows) -> list[Any]:
    """Return the values to show: a text rather than all its pieces, and a weekday or a month by its name."""
    values = python_values(linked.values(whole_text(expression), rows))
    if (
        not isinstance(expression, Summary)
        and isinstance(part := innermost(expression), DatePart)
        and part.is_named
    ):
        return [value and part.spelled(value) for value in values]
    return values


def json_cell(cell: Any) -> Any:
    """Dates, decimals and infinities become text, so that a record is plain JSON."""
    plain = cell is None or isinstance(cell, str | int | list) or (isinstance(cell, float) and isfinite(cell))
    return cell if plain else literal(cell)
