"""A concept bound to the table that it selects from, and rows as a person knows them."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from typing import Any, NotRequired, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, column_type
from pcquery.arrow.joins import LinkedRows
from pcquery.arrow.mask import check_schema, passing, selected
from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.concept.ranking import query_of, score_of
from pcquery.concept.records import Rows
from pcquery.data.examples.finding import python_values, row_labels, scalars
from pcquery.data.examples.identity import identifier, telling_columns
from pcquery.data.examples.matching import match_examples, remember
from pcquery.data.fetching import linked_rows, passing_in
from pcquery.data.profile.roles import title_columns
from pcquery.data.ranked import members, score_in
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.data.where import population_of
from pcquery.errors import InputError
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.dates import DatePart
from pcquery.rules.expressions.linked import Summary, innermost
from pcquery.rules.query import Query
from pcquery.rules.rule import Feature, Rule, whole_text
from pcquery.rules.text import folded, listed, literal

_REVIEWED_ROWS = 20_000
_REVIEWED_LINKED_ROWS = 5_000  # where each brings its linked rows


class Row(TypedDict):
    key: dict[str, Any]
    title: str  # from the columns that name a row, such as title and artist
    cells: dict[str, Any]  # of the features that the rule tests, by their labels
    fails: list[int]  # the clauses, counted from 1
    score: NotRequired[int]  # where rows are listed by it
    reference: NotRequired[str]  # where a person is asked about it: how a sheet of answers names it


@dataclass(frozen=True)
class BoundConcept:
    """A concept with a table that has its columns. What is read from the table is read once."""

    source: Source
    concept: Concept

    def __post_init__(self) -> None:
        check_schema(self.rule, self.source.schema)
        self.source.check(self.rule)

    @classmethod
    def of(cls, tables: Tables, concept: Concept) -> "BoundConcept":
        """On the table that it was learned on."""
        return cls(table_of(tables, concept), concept)

    @property
    def rule(self) -> Rule:
        return self.concept.rule

    @property
    def options(self) -> Options:
        return self.concept.origin.options or Options()

    @property
    def nothing(self) -> pa.Table:
        return self.source.schema.empty_table()

    @cached_property
    def query(self) -> Query:
        """Of the concept's view."""
        return query_of(self.concept)

    @cached_property
    def members(self) -> Source:
        """The rows of the view, which a `Ranking` may make other than the rule's."""
        return members(self.source, self.query)

    @cached_property
    def ranked(self) -> Query | None:
        """The view's query with a score, unless there is none that this table can work out."""
        with suppress(InputError):
            ties = tuple(each for each in self.concept.origin.identity if each.name in self.source.stored)
            score_in(self.source, score := score_of(self.concept))
            return replace(self.query, score=score, ties=ties)
        return None

    def in_view(self, rows: pa.Table) -> np.ndarray:
        """Whether each of these rows of the table is in the view."""
        if self.query.top is None:
            return np.asarray(selected(self.query, rows, linked_rows(self.source, self.query.needs, rows)))
        own, theirs = np.split(row_labels(rows.select(self._top.schema.names), self._top), [len(rows)])
        return np.isin(own, theirs)

    @cached_property
    def _top(self) -> pa.Table:
        """Rows that agree in these columns agree in their place in the order."""
        return self.members.only(column.name for column in self.query.needs.inputs).head(None)

    @cached_property
    def population(self) -> Source:
        """The rows that learning chose from."""
        return population_of(self.source, self.concept.origin)

    @cached_property
    def sample(self) -> pa.Table:
        return self.source.sample(_REVIEWED_LINKED_ROWS if self.rule.linked else _REVIEWED_ROWS)

    @cached_property
    def key(self) -> tuple[str, ...]:
        """The key that was given or declared, or else a column that looks like one."""
        known = self.concept.origin.key or self.source.primary_key
        if known and set(known) <= set(self.source.schema.names):
            return known
        return identifier(self.sample, self.excluded)

    @cached_property
    def excluded(self) -> list[str]:
        """The excluded columns that the table has."""
        names = set(map(folded, self.options.exclude))
        return [name for name in self.source.schema.names if folded(name) in names]

    @cached_property
    def titles(self) -> list[str]:
        """A song is known as ``Artist - Title``, so its album is left out."""
        names = [name for name in title_columns(self.sample) if name not in self.key]
        names.sort(key=lambda name: "artist" not in name.lower())
        return [name for name in names if "album" not in name.lower()] if len(names) > 2 else names

    @cached_property
    def examples(self) -> pa.Table:
        return self.recall(self.concept.origin.examples)

    def recall(self, rows: Rows) -> pa.Table:
        """The remembered rows that the table still holds."""
        telling = self._telling(rows)
        return match_examples(self.source, telling).rows if telling.columns else self.nothing

    def lost(self, rows: Rows) -> tuple[str, ...]:
        """The remembered rows that the table no longer holds, as a person would know them."""
        telling = self._telling(rows)
        if not telling.columns:
            return tuple(str(row[0]) for row in rows.values)
        return match_examples(self.source, telling).matching.missed

    def remember(self, rows: pa.Table) -> Rows:
        """By the key, and by as few other cells as will do."""
        key = (
            self.concept.origin.key
            if self.concept.origin.key == self.key
            else identifier(self.sample, self.excluded)
        )
        if not len(rows):
            return Rows()
        return remember(rows, telling_columns(self.source, self.sample, rows, key, self.excluded))

    def _telling(self, rows: Rows) -> Rows:
        """Release 0.1 stored whole rows, which any update would lose. An identifier among the cells does."""
        names = [name for name in rows.columns if name in self.source.schema.names]
        if len(names) > 1 and not self.concept.origin.key:
            names = list(identifier(self.sample.select(names), self.excluded)) or [
                name for name in names if name not in self.excluded
            ]
        if not set(self.concept.origin.key) & set(rows.columns) <= set(names):
            names = []
        return rows.only(names)

    def find(self, keys: Sequence[Any]) -> pa.Table:
        """The rows that a person names one by one, by key or by title. Each must be found."""
        entries = list(keys)
        if len(self.key) > 1 and all(isinstance(entry, str) and entry.isprintable() for entry in entries):
            parts = list(csv.reader(entries, skipinitialspace=True))
            entries = parts if all(len(part) == len(self.key) for part in parts) else entries
        matched = match_examples(self.source, entries, self.concept.origin.key, what="row")
        if missed := matched.matching.missed:
            raise InputError(f"No row matches {listed([repr(entry) for entry in missed])}; check the key.")
        if unclear := matched.matching.ambiguous:
            raise InputError(f"Several rows match {listed([repr(entry) for entry in unclear])}; give a key.")
        return matched.rows

    def some(self, rule: Rule, count: int) -> pa.Table:
        """A few of the rows that pass a rule, the same ones each time."""
        return self.spread(self.source.within(rule).sample(count, key=self.key), count)

    def spread(self, rows: pa.Table, count: int) -> pa.Table:
        """At most `count` of these rows, from first to last."""
        places = np.linspace(0, len(rows), min(count, len(rows)), endpoint=False)
        return self.in_order(rows).take(places.astype(int))

    def in_order(self, rows: pa.Table) -> pa.Table:
        names = remember(self.nothing, self.key).columns
        keys = pa.table({name: scalars(rows[name]) for name in names})
        return rows.take(pc.sort_indices(keys, [(name, "ascending") for name in names])) if names else rows

    def without(self, rows: pa.Table, others: pa.Table) -> pa.Table:
        """Both come from the table, so whole rows are compared: a key may be missing or repeated."""
        usable = [field.name for field in rows.schema if column_type(field)]
        own, theirs = np.split(row_labels(rows.select(usable), others), [len(rows)])
        return rows.filter(~np.isin(own, theirs))

    def passing(self, rows: pa.Table, rule: Rule | None = None) -> Cells:
        """Whether each of these rows of the table passes the concept's rule, or another."""
        return passing_in(self.source, rule or self.rule, rows)

    def verdicts(self, rows: pa.Table, linked: LinkedRows | None = None) -> list[list[bool]]:
        """For each row, whether it passes each clause."""
        linked = linked or linked_rows(self.source, self.rule, rows)
        passed = [
            passing(self.rule.having((clause,)), rows, linked).to_pylist() for clause in self.rule.clauses
        ]
        return [[column[number] for column in passed] for number in range(len(rows))]

    def shown(self, rows: pa.Table, also: Sequence[Feature] = ()) -> list[Row]:
        """Rows with the cells that the rule tests, and then those of other features."""
        keys = {name: scalars(rows[name]).to_pylist() for name in self.key}
        titles = [scalars(rows[name]).to_pylist() for name in self.titles]
        labels = self.rule.labels()
        features = {labels[feature.name]: feature for feature in self.rule.features}
        for feature in also:
            features.setdefault(feature.expression.label, feature)
        linked = linked_rows(self.source, self.rule & Rule(features=tuple(also)), rows)
        tested = {
            label: shown_values(feature.expression, rows, linked) for label, feature in features.items()
        }
        for label, feature in features.items():
            if (
                isinstance(feature.expression, Summary) and feature.role == "tags"
            ):  # many, so the rule's go first
                named = {
                    tag
                    for each in self.rule.conditions()
                    if each.feature == feature.name
                    for tag in each.constants
                }
                tested[label] = [sorted(tags, key=lambda tag: tag not in named) for tags in tested[label]]
        return [
            Row(
                key={name: json_cell(column[number]) for name, column in keys.items()},
                title=" - ".join(filter(None, (column[number] for column in titles))),
                cells={name: json_cell(column[number]) for name, column in tested.items()},
                fails=[clause for clause, passed in enumerate(verdicts, start=1) if not passed],
            )
            for number, verdicts in enumerate(self.verdicts(rows, linked))
        ]


def table_of(tables: Tables, concept: Concept) -> Source:
    if not concept.origin.table:
        raise InputError("This concept was learned from data with no name; create a view of it on a table.")
    return tables.source(concept.origin.table)


def shown_values(expression: Expression, rows: pa.Table, linked: LinkedRows) -> list[Any]:
    """A text rather than all its pieces, and a weekday or a month by its name."""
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
