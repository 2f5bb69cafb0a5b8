"""A column cut into a few bins for a person to look at, each wholly in or out of every condition."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import floor, inf, log10
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pcquery.arrow.cells import Cells, cells
from pcquery.arrow.mask import condition_mask
from pcquery.logic.atoms import comparable, constants
from pcquery.logic.columns import Column
from pcquery.logic.conditions import Condition, HasAny, NoneOf, OneOf, Range
from pcquery.matching.finding import scalars

_BINS = 8
_MOST_NAMED = 14


def bins(column: Column, rows: pa.Table, conditions: Sequence[Condition] = ()) -> list[Condition]:
    """Bins for the cells of these rows, ending with the missing ones. Tags overlap; other bins do not."""
    name, values = column.name, scalars(cells(column, rows[column.name])).drop_null()
    missing = (HasAny if column.role == "tags" else OneOf)(name, (), missing=True)
    if column.role == "tags":
        return [*(HasAny(name, (tag,)) for tag in _notable(values.flatten(), conditions)), missing]
    if column.role == "range" or any(isinstance(condition, Range) for condition in conditions):
        return [*_ranges(column, values, conditions), missing]
    notable = _notable(values, conditions)
    return [*(OneOf(name, (value,)) for value in notable), NoneOf(name, tuple(sorted(notable))), missing]


def members(column: Column, within: Sequence[Condition], array: Cells) -> NDArray[np.bool_]:
    """[bin, row]: whether the row is in the bin."""
    return np.array([np.asarray(condition_mask(column, condition, array)) for condition in within], bool)


def _notable(values: pa.Array, conditions: Sequence[Condition]) -> list[Any]:
    """The values that the conditions name, and then the most frequent."""
    counts = {entry["values"]: entry["counts"] for entry in pc.value_counts(values).to_pylist()}
    named = {value for condition in conditions for value in constants(condition)}
    ranked = sorted(
        named | counts.keys(), key=lambda value: (value not in named, -counts.get(value, 0), value)
    )
    return ranked[: min(_MOST_NAMED, max(_BINS, len(named) + 3))]


def _ranges(column: Column, values: pa.Array, conditions: Sequence[Condition]) -> list[Range]:
    """Cut at the conditions' bounds, and at round numbers near the quantiles that lie clear of them."""
    ordered = values.take(pc.sort_indices(values)).to_pylist()
    keys = [comparable(column, value) for value in ordered]
    # A cut is a value, and whether that value belongs to the bin below it.
    cuts = {cut for condition in conditions for cut in _cuts(condition) if cut[0] is not None}
    places = [bisect_left(keys, comparable(column, value)) for value, _ in cuts] + [0, len(keys)]
    for quantile in range(1, _BINS if ordered else 0):
        value = _rounded(ordered[quantile * len(ordered) // _BINS], ordered)
        place = bisect_left(keys, comparable(column, value))
        if all(abs(place - other) > len(keys) / (2 * _BINS) for other in places):
            cuts.add((value, False))
            places.append(place)
    edges = [
        (None, False),
        *sorted(cuts, key=lambda cut: (comparable(column, cut[0]), cut[1])),
        (None, False),
    ]
    return [
        Range(column.name, low, high, includes_low=not low_below, includes_high=high_below)
        for (low, low_below), (high, high_below) in pairwise(edges)
    ]


def _cuts(condition: Condition) -> list[tuple[Any, bool]]:
    if isinstance(condition, Range):
        return [(condition.low, not condition.includes_low), (condition.high, condition.includes_high)]
    return [(value, below) for value in constants(condition) for below in (False, True)]


def _rounded(value: Any, ordered: Sequence[Any]) -> Any:
    """A number with just the digits that the spread of its column calls for."""
    if not isinstance(value, int | float):
        return value
    spread = ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4]
    return round(value, -floor(log10(spread / 3))) if 0 < spread < inf else value
