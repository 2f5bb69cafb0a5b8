"""Cut a feature into a few bins for a person to look at, each wholly in or out of every condition."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise
from math import floor, inf, log10
from typing import Any, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pcquery.arrow.joins import UNLINKED, LinkedRows, feature_values
from pcquery.arrow.mask import passing
from pcquery.data.examples.finding import scalars
from pcquery.rules.atoms import comparable
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Feature, Rule, whole_text

_BINS = 8
_MAX_NAMED = 14  # the most bins, when the conditions name many values


def bins(
    feature: Feature, rows: pa.Table, conditions: Sequence[Condition] = (), linked: LinkedRows = UNLINKED
) -> list[Condition]:
    """Choose bins for the cells of these rows. The last holds missing cells, and only tags overlap."""
    name, values = feature.name, scalars(feature_values(feature, rows, linked)).drop_null()
    missing = (HasAny if feature.role == "tags" else OneOf)(name, (), missing=True)
    if feature.role == "tags":
        tags = values.flatten()
        if whole_text(feature.expression) != feature.expression:  # the most frequent words are fillers
            tags = tags.filter(pc.is_in(tags, pa.array(feature.values, pa.string())))
        return [*(HasAny(name, (tag,)) for tag in _values_to_show(tags, conditions)), missing]
    if feature.expression.domain and feature.role == "category":
        return [*(OneOf(name, (value,)) for value in feature.expression.domain), missing]
    if feature.role == "range" or any(isinstance(condition, Range) for condition in conditions):
        return [*_ranges(feature, values, conditions), missing]
    shown = _values_to_show(values, conditions)
    return [*(OneOf(name, (value,)) for value in shown), NoneOf(name, tuple(sorted(shown))), missing]


def in_bins(
    feature: Feature, within: Sequence[Condition], rows: pa.Table, linked: LinkedRows = UNLINKED
) -> NDArray[np.bool_]:
    """Return a matrix that says, at [bin, row], whether the row is in the bin."""
    return np.array([np.asarray(passing(Rule.single(part, feature), rows, linked)) for part in within], bool)


def _values_to_show(values: pa.Array, conditions: Sequence[Condition]) -> list[Any]:
    """Choose the values that get a bin: those that the conditions name, and then the most frequent."""
    counts = {entry["values"]: entry["counts"] for entry in pc.value_counts(values).to_pylist()}
    named = {value for condition in conditions for value in condition.constants}
    ranked = sorted(
        named | counts.keys(), key=lambda value: (value not in named, -counts.get(value, 0), value)
    )
    return ranked[: min(_MAX_NAMED, max(_BINS, len(named) + 3))]


def _ranges(feature: Feature, values: pa.Array, conditions: Sequence[Condition]) -> list[Range]:
    """Cut at the conditions' bounds, and at round numbers near the quantiles that lie clear of them."""
    ordered = values.take(pc.sort_indices(values)).to_pylist()
    keys = [comparable(feature, value) for value in ordered]
    # A cut is a value, and whether that value belongs to the bin below it.
    cuts = {cut for condition in conditions for cut in _cuts(condition) if cut[0] is not None}
    places = [bisect_left(keys, comparable(feature, value)) for value, _ in cuts] + [0, len(keys)]
    for quantile in range(1, _BINS if ordered else 0):
        value = _rounded(ordered[quantile * len(ordered) // _BINS], ordered)
        place = bisect_left(keys, comparable(feature, value))
        if all(abs(place - other) > len(keys) / (2 * _BINS) for other in places):
            cuts.add((value, False))
            places.append(place)
    inner = sorted(cuts, key=lambda cut: (comparable(feature, cut[0]), cut[1]))
    return [
        Range(feature.name, low, high, includes_low=not low_below, includes_high=high_below)
        for (low, low_below), (high, high_below) in pairwise([(None, False), *inner, (None, False)])
    ]


def _cuts(condition: Condition) -> list[tuple[Any, bool]]:
    match condition:
        case Range():
            return [(condition.low, not condition.includes_low), (condition.high, condition.includes_high)]
        case OneOf() | NoneOf() | HasAny() | HasNone():
            return [(value, below) for value in condition.constants for below in (False, True)]
        case _:
            assert_never(condition)


def _rounded(value: Any, ordered: Sequence[Any]) -> Any:
    """Round a number to just the digits that the spread of its feature calls for."""
    if not isinstance(value, int | float):
        return value
    spread = ordered[3 * len(ordered) // 4] - ordered[len(ordered) // 4]
    return round(value, -floor(log10(spread / 3))) if 0 < spread < inf else value
