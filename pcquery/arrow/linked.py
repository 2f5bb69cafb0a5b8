"""Lookups and summaries on Arrow data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.arrow.cells import Cells
from pcquery.arrow.conditions import passes
from pcquery.arrow.expressions import ArrowRows, input_cells, typed_values, values_of
from pcquery.arrow.joins import Keys, Reached, keys_of, places_among
from pcquery.arrow.summaries import summarised
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition
from pcquery.rules.expressions import Expression, Linked, Lookup, StoredColumn
from pcquery.rules.expressions.linked import RowTest
from pcquery.rules.features import Feature
from pcquery.rules.joins import JoinPath


def _no_tables(path: JoinPath) -> pa.Table:
    raise InputError(f"The rule reads the table {path[-1].table!r} too; pass it with related=.")


@dataclass(frozen=True)
class LinkedRows:
    """Works out any expression, and any condition, for rows whose linked rows it can get.

    What it finds for the keys of one batch of rows is kept for the next.
    """

    # The table at the end of a path. It may lack the rows that no row in question is linked with.
    table_at: Callable[[JoinPath], pa.Table] = _no_tables
    start: JoinPath = ()  # to the table whose rows it is asked about
    _known: dict[Any, Any] = field(default_factory=dict)

    def values(self, expression: Expression, rows: ArrowRows) -> pa.Array:
        """For each row: null where it is missing, and a list where it is tags."""
        if not isinstance(expression, Linked):
            return values_of(expression, rows)
        by_key = self._once(("values", expression), lambda: self.values_by_key(expression))
        places = self.owners_of(expression.path, rows)
        return by_key.take(np.where(places < 0, len(by_key) - 1, places))

    def passes(self, expression: Expression, condition: Condition, rows: ArrowRows) -> Cells:
        """Null stands for false."""
        if not isinstance(expression, Linked):
            return passes(expression, condition, input_cells(expression, rows))
        sought, if_found = expression.sought(condition)
        found = self._once(("keys", expression, sought), lambda: self._keys_with(expression, sought))
        return pa.array((places_among(keys_of(rows, expression.columns), found) >= 0) == if_found)

    def owners_of(self, path: JoinPath, rows: ArrowRows) -> np.ndarray:
        """The place of each row's key among those of `reached`, or -1."""

        def find() -> tuple[np.ndarray, ArrowRows]:
            """With the rows, so that no others get their id."""
            return places_among(keys_of(rows, path[0].own), self.reached(path[:1]).keys), rows

        is_streamed = isinstance(rows, pa.RecordBatch)
        return (find() if is_streamed else self._once(("owners", path[0], id(rows)), find))[0]

    def reached(self, path: JoinPath) -> Reached:
        def follow() -> Reached:
            if len(path) == 1:
                return Reached.by_key(self.table_at(self.start + path), path[0].other)
            return self.reached(path[:-1]).then(path[-1].own, self.at(path[:-1]).reached(path[-1:]))

        return self._once(("reached", path), follow)

    def at(self, path: JoinPath) -> "LinkedRows":
        """For the rows at the end of a path."""
        return replace(self, start=self.start + path)

    def values_by_key(self, expression: Linked) -> pa.Array:
        """For each key of the path, and then for a key that finds no row."""
        if isinstance(expression, Lookup):
            reached = self.reached(expression.path)
            has_row = np.r_[reached.counts > 0, False]
            first = np.r_[reached.places, 0][np.r_[reached.starts, 0]]
            return typed_values(expression.of, reached.table).take(pa.array(first, mask=~has_row))
        reached, of = self.passing(expression.path, expression.where), expression.of
        if isinstance(of, Lookup) and not expression.where:
            reached, of = self.reached(expression.path + of.path), of.of
        elif isinstance(of, Lookup):
            reached, of = reached.then(of.columns, self.at(expression.path).reached(of.path)), of.of
        return summarised(expression, reached, typed_values(of, reached.table) if of else None)

    def _keys_with(self, expression: Linked, sought: Condition) -> Keys:
        tests: Sequence[RowTest] | None
        if isinstance(expression, Lookup):
            tests = [RowTest(expression.of, sought)]
        elif expression.function in ("exists", "tags"):
            tests = expression.tests_for(sought)
        else:
            value, values = StoredColumn(Column("", expression.type)), self.values_by_key(expression)
            return self._keys(expression.path, passes(value, sought, values[:-1]).fill_null(False))
        if tests is None:
            return [each[:0] for each in self.reached(expression.path).keys]
        return self._keys(expression.path, self.passing(expression.path, tests).counts > 0)

    def _keys(self, path: JoinPath, kept: Any) -> Keys:
        return [each.filter(kept) for each in self.reached(path).keys]

    def passing(self, path: JoinPath, tests: Sequence[RowTest]) -> Reached:
        reached = self.reached(path)
        for test in tests:
            reached = reached.only(self._once(("flags", path, test), partial(self._flags, path, test)))
        return reached

    def _flags(self, path: JoinPath, test: RowTest) -> np.ndarray:
        passed = self.at(path).passes(test.expression, test.condition, self.reached(path).table)
        return np.asarray(passed.fill_null(False), bool)

    def _once(self, key: tuple, compute: Callable[[], Any]) -> Any:
        if (self.start, key) not in self._known:
            self._known[self.start, key] = compute()
        return self._known[self.start, key]


UNLINKED = LinkedRows()  # for rules that read no other table


def feature_values(feature: Feature, rows: ArrowRows, linked: LinkedRows = UNLINKED) -> pa.Array:
    return linked.values(feature.expression, rows)
