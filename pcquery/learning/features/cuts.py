"""Choosing where a range may end: at short, round values that are spread over a feature's quantiles.

The quantiles split a feature into windows, and each window offers the roundest value inside it. So
a cut that a person would choose, such as 120 or 1990, is on offer wherever the data surround it.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.rules.columns import Column, Value
from pcquery.rules.conditions import Range
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.dates import Age
from pcquery.rules.rule import Feature

Point = int | float | Fraction  # a place on a feature's axis, where times are in microseconds

_FINE_BINS = 40
_COARSE_BINS = 8
_MAX_STEP = 10**308  # an exact step is capped, so that it makes a finite float

_ONE_SECOND = 10**6
_ONE_DAY = 86_400 * _ONE_SECOND
_CLOCK = [s * _ONE_SECOND for s in (86_400, 43_200, 21_600, 3600, 1800, 900, 300, 60, 30, 10, 5, 1)]
_CLOCK += [100_000, 10_000, 1000, 100, 10, 1]
_EPOCH = datetime(1970, 1, 1)
_TICK = timedelta(microseconds=1)
_CALENDAR = [(datetime(year, 1, 1) - _EPOCH) // _TICK for year in (1000, 9800)]


@dataclass(frozen=True)
class Cuts:
    """Cuts in rising order. A bin holds the values from one cut up to, but not including, the next."""

    values: tuple[Value, ...]
    points: np.ndarray  # the values on the feature's axis
    steps: np.ndarray  # the step of the coarsest grid that each cut lies on; the larger, the rounder


class Bound(NamedTuple):
    value: Value
    is_above: bool  # A row that has this very value goes with those above it.

    def as_end_of(self, test: Range, is_low: bool) -> Range:
        """Put the bound in place of a range's low end, or of its high end."""
        if is_low:
            return replace(test, low=self.value, includes_low=self.is_above)
        return replace(test, high=self.value, includes_high=not self.is_above)


def axis(feature: Feature, cells: pa.Array) -> np.ndarray:
    """Convert cells, none of them missing, to numbers that sort as the cells do."""
    if feature.is_iso_date:
        encoded = cells.dictionary_encode()
        days = np.array([_iso_day(text) for text in encoded.dictionary.to_pylist()], np.int64)
        return days[encoded.indices.to_numpy()]
    if pa.types.is_decimal(cells.type):
        return pc.cast(cells.cast(pa.string()), pa.float64()).to_numpy()
    if pa.types.is_time(cells.type):
        return cells.cast(pa.time64("us"), safe=False).cast(pa.int64()).to_numpy()
    values = cells.to_numpy(zero_copy_only=False)
    if values.dtype.kind in "mM":
        return values.astype(f"{values.dtype.kind}8[us]").astype(np.int64)
    return values


def choose_cuts(feature: Feature, points: np.ndarray, examples: np.ndarray, *, fine: bool) -> Cuts:
    """Cut the points into bins of about equal weight.

    `fine` gives many bins, with extra ones in the tails and around the examples' points.
    """
    if isinstance(feature.expression, Age):  # "the last 90 days" end below 91
        days = _choose_cuts(feature, points - 1, examples - 1, fine)
        return Cuts(tuple((days.points + 1).tolist()), days.points + 1, days.steps)
    is_whole = points.dtype.kind == "f" and bool(np.all((points == points.round()) & (abs(points) < 2**53)))
    if is_whole and not isinstance(feature.expression, StoredColumn):  # JSON and formulas have only doubles
        whole = Feature.stored(Column("", "integer"), "range")
        cuts = _choose_cuts(whole, points.astype(np.int64), examples, fine)
        return Cuts(tuple(cuts.points.astype(float).tolist()), cuts.points.astype(points.dtype), cuts.steps)
    return _choose_cuts(feature, points, examples, fine)


def _choose_cuts(feature: Feature, points: np.ndarray, examples: np.ndarray, fine: bool) -> Cuts:
    bins = _FINE_BINS if fine else _COARSE_BINS
    ordered = np.sort(points[np.isfinite(points)])
    if _is_calendar(feature):
        ordered = ordered.clip(_CALENDAR[0], _CALENDAR[1])
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]]] if len(ordered) else ordered
    sparse = len(distinct) <= (2 * bins if fine else bins)
    edges = distinct if sparse else np.unique(ordered[_edge_ranks(ordered, examples, bins, fine)])
    fractional = feature.type in ("float32", "float64", "decimal")

    def allowed(cut: Point) -> bool:
        if not fractional:
            return cut == int(cut)
        # A cut may equal a cell only among dense values, and only if float32 does not blur it.
        stored = points.dtype.type(float(cut))
        observed = distinct[min(np.searchsorted(distinct, stored), len(distinct) - 1)] == stored
        return not observed or (not sparse and stored < distinct[-1] and float(stored) == float(cut))

    found = []
    exact = [Fraction(str(edge)) if fractional else int(edge) for edge in edges]
    for low, high in pairwise(exact):
        for cut, step in _ladder(feature, low, high):
            if cut <= high and allowed(cut):
                found.append((cut, step if isinstance(step, float) else float(min(step, _MAX_STEP))))
                break
    return Cuts(
        tuple(_value(feature, cut) for cut, _ in found),
        np.array([float(cut) if fractional else int(cut) for cut, _ in found], points.dtype),
        np.array([step for _, step in found]),
    )


def roundest_bound(feature: Feature, ends: pa.Array, *, is_low: bool) -> Bound:
    """Return the roundest bound that parts two values, given in rising order. It may be either of them.

    Of two that are as round, a range's low end takes the one that it can include: ">= 62", and not "> 61".
    """
    fractional = feature.type in ("float32", "float64", "decimal")
    points = axis(feature, ends)
    if feature.type == "decimal":
        low, high = map(Fraction, ends.to_pylist())
    elif not np.isfinite(points).all():
        finite = points[np.isfinite(points)]
        return Bound(float(str(finite[0])) if len(finite) else 0.0, bool(np.isfinite(points[1])))
    else:
        low, high = (Fraction(str(point)) if fractional else Fraction(int(point)) for point in points)
    if _is_calendar(feature) and not _CALENDAR[0] < low < high < _CALENDAR[1]:
        is_above = bool(low <= _CALENDAR[0])
        return Bound(ends[int(is_above)].as_py(), is_above)
    if low == 0 and not _is_calendar(feature):
        return Bound(_value(feature, 0), False)
    # Each grid offers its first value above the point that it is given, so that lies just below the low end.
    start = low - Fraction(1, 10**400) if fractional else low - 1
    for (cut, _), (following, _) in zip(
        _ladder(feature, start, high), _ladder(feature, low, high), strict=False
    ):
        cut = following if is_low and following <= high else cut
        if cut <= high and (fractional or cut == int(cut)) and _is_whole_step(feature, cut):
            return Bound(_value(feature, cut), cut > low)
    return Bound(_value(feature, high), True)


def _is_whole_step(feature: Feature, cut: Point) -> bool:
    """Tell whether a date's bound falls on midnight. Any other bound may fall anywhere."""
    return not (feature.type == "date" or feature.is_iso_date) or cut % _ONE_DAY == 0


def _edge_ranks(ordered: np.ndarray, examples: np.ndarray, bins: int, fine: bool) -> np.ndarray:
    """Return the places in the sorted points at which windows end."""
    last = len(ordered) - 1
    ranks = [np.linspace(0, last, bins + 1)]
    if fine:
        tails = last / bins / np.array([2, 4, 12, 40])
        ranks += [tails, last - tails]
        # A spike, such as the zeros of an amount, gets a cut on either side.
        spikes = ordered[np.linspace(0, last, 2 * bins).astype(int)]
        spikes = spikes[1:][spikes[1:] == spikes[:-1]]
        ranks += [np.searchsorted(ordered, spikes) - 1, np.searchsorted(ordered, spikes, "right")]
        if len(examples) >= 10:  # examples that crowd into an eighth of the table get finer bins there
            low, high = np.quantile(np.searchsorted(ordered, examples), [0.1, 0.9])
            if high - low < last / 8:
                ranks.append(np.linspace(1.5 * low - 0.5 * high, 1.5 * high - 0.5 * low, bins // 2))
    return np.concatenate(ranks).round().clip(0, last).astype(int)


def _is_calendar(feature: Feature) -> bool:
    return feature.type in ("date", "timestamp", "timestamptz") or feature.is_iso_date


def _ladder(feature: Feature, low: Point, high: Point) -> Iterator[tuple[Point, Point]]:
    """On ever finer grids, yield the first value above a window's lower end, with that grid's step."""
    steps: Iterable[int | Fraction]
    if _is_calendar(feature):
        moment = _EPOCH + timedelta(microseconds=int(low))
        for months in (1200, 120, 60, 12, 6, 3, 1):
            year, month = divmod(((moment.year * 12 + moment.month - 1) // months + 1) * months, 12)
            yield (datetime(year, month + 1, 1) - _EPOCH) // _TICK, months * 30.0 * _ONE_DAY
        steps = _CLOCK
    elif isinstance(feature.expression, Age):
        steps = 365, 90, 30, 10, 7, 1
    elif feature.type in ("time", "duration"):
        steps = 100 * _ONE_DAY, 10 * _ONE_DAY, *_CLOCK
    else:
        if low < 0 <= high:
            yield 0, math.inf
        top = math.floor(math.log10(max(abs(float(low)), abs(float(high)))))
        steps = chain.from_iterable(map(_decimal_steps, range(top, top - 20, -1)))
    for step in steps:
        yield (low // step + 1) * step, step


@cache
def _decimal_steps(exponent: int) -> tuple[int | Fraction, ...]:
    """Return five times a power of ten and the power itself, exactly."""
    power = 10**exponent if exponent >= 0 else Fraction(1, 10**-exponent)  # integers are far quicker
    return 5 * power, power


def _iso_day(text: str) -> int:
    """Return the start of the day that a text names. A bare year or month starts on its first day."""
    for length in (10, 7, 4):
        try:
            return int(np.datetime64(text[:length], "us").astype(np.int64))
        except ValueError:
            continue
    return 0


def _value(feature: Feature, cut: Point) -> Value:
    """Convert a point back to a value of the feature's type."""
    if feature.type == "decimal":
        ratio = Fraction(cut)
        return Decimal(ratio.numerator) / ratio.denominator
    if feature.type in ("float32", "float64"):
        return float(cut)
    if feature.type == "integer":
        return int(cut)
    elapsed = timedelta(microseconds=int(cut))
    if feature.type == "duration":
        return elapsed
    moment = _EPOCH + elapsed
    if feature.is_iso_date:
        day = moment.date().isoformat()
        return day.removesuffix("-01").removesuffix("-01") if moment.day == 1 else day
    if feature.type == "date":
        return moment.date()
    if feature.type == "time":
        return moment.time()
    return moment.replace(tzinfo=UTC) if feature.type == "timestamptz" else moment
