"""Fitting a feature's codes to its values in the table and in the examples.

A feature's values to the integer codes that the engine sees, and sets of codes back to conditions.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells
from pcquery.learning.features.cuts import Cuts, axis, choose_cuts
from pcquery.learning.features.screening import screened
from pcquery.rules.columns import NUMBER_TYPES, Value
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.rule import Feature
from pcquery.rules.simplify import HAS_TAG, LACKS_TAG


@dataclass(frozen=True)
class CategoryCoder:
    """Codes: one for each kept value, then one for all others, then one for missing, as far as they occur."""

    feature: Feature
    kept: pa.Array
    has_other: bool
    has_missing: bool

    @property
    def size(self) -> int:
        return len(self.kept) + self.has_other + self.has_missing

    def encode(self, array: pa.Array) -> np.ndarray:
        codes = pc.index_in(array, self.kept).fill_null(min(len(self.kept), self.size - 1)).to_numpy()
        return _with_missing(codes, array, self.size - 1)[None]

    def condition(self, codes: int) -> Condition:
        values = self.kept.to_pylist()
        taken = sorted(value for code, value in enumerate(values) if codes >> code & 1)
        refused = sorted(value for code, value in enumerate(values) if not codes >> code & 1)
        missing = self.has_missing and bool(codes >> self.size - 1 & 1)
        # IN keeps values never seen out, so NOT IN has to be much shorter to be preferred.
        others = codes >> len(values) & 1 if self.has_other else len(taken) > 2 * len(refused) + 2
        if others:
            return NoneOf(self.feature.name, tuple(refused), missing)
        return OneOf(self.feature.name, tuple(taken), missing)


@dataclass(frozen=True)
class RangeCoder:
    """Codes: the bins in rising order, then one for missing if it occurs."""

    feature: Feature
    cuts: Cuts
    has_missing: bool
    two_values: tuple[Value, ...] = ()  # if it has no others: "is 60" says more than a cut between them
    turn: int = 0  # the bin that gets the first code, so that a run of codes may wrap around a cycle

    @property
    def bins(self) -> int:
        return len(self.cuts.values) + 1

    @property
    def size(self) -> int:
        return self.bins + self.has_missing

    @property
    def roundness(self) -> np.ndarray:
        """Of the cut below each code but the first."""
        return np.ones(self.bins - 1) if self.feature.expression.domain else self.cuts.steps

    def encode(self, array: pa.Array) -> np.ndarray:
        found = np.searchsorted(self.cuts.points, axis(self.feature, array.drop_null()), "right")
        found = (found - self.turn) % self.bins if self.turn else found
        if not array.null_count:
            return found[None]
        codes = np.full(len(array), self.size - 1)
        codes[np.asarray(array.is_valid())] = found
        return codes[None]

    def condition(self, codes: int) -> Condition:
        name, missing = self.feature.name, self.has_missing and bool(codes >> self.bins & 1)
        taken = [place for place in range(self.bins) if codes >> (place - self.turn) % self.bins & 1]
        if len(taken) in (0, self.bins):
            return (NoneOf if taken else OneOf)(name, (), missing)
        if self.two_values:
            return OneOf(name, (self.two_values[taken[0]],), missing)
        outside = taken[-1] - taken[0] >= len(taken)
        run = [code for code in range(self.bins) if code not in taken] if outside else taken
        low = self.cuts.values[run[0] - 1] if run[0] else None
        high = self.cuts.values[run[-1]] if run[-1] < self.bins - 1 else None
        # People write BETWEEN 1980 AND 1999, and x <= 0 rather than x < 1.
        last = _before(high) if low is not None or high == 1 else None
        return Range(name, low, high if last is None else last, missing, True, last is not None, outside)


@dataclass(frozen=True)
class TagCoder:
    """One variable for each kept tag: 1 where the row has it. A missing cell has no tags."""

    feature: Feature
    kept: pa.Array
    has_missing: bool
    marginal: np.ndarray  # of each kept tag: whether any one of the examples that have it got it its code
    choice_cost: float = 0.0  # in nats, of choosing a tag among all there were, and not just among the kept
    forms: tuple[tuple[str, ...], ...] = ()  # of each kept tag, if it stands for several: a word's forms

    @cached_property
    def _forms(self) -> tuple[tuple[str, ...], ...]:
        return self.forms or tuple((tag,) for tag in self.kept.to_pylist())

    def encode(self, array: pa.Array) -> np.ndarray:
        codes = np.zeros((len(self.kept), len(array)), np.uint16)
        rows, found = rows_with(self._forms, array)
        codes[found, rows] = 1
        return codes

    def conditions(self, literals: dict[int, int]) -> list[Condition]:
        """For a clause that takes these codes of these tags."""
        name, order = self.feature.name, sorted(literals, key=self._forms.__getitem__)
        wanted = sorted(form for tag in order if literals[tag] == HAS_TAG for form in self._forms[tag])
        lacking = (
            HasNone(name, self._forms[tag], self.has_missing) for tag in order if literals[tag] == LACKS_TAG
        )
        return [*[HasAny(name, tuple(wanted))] * bool(wanted), *lacking]


Coder = CategoryCoder | RangeCoder | TagCoder


def rows_with(families: Sequence[Sequence[str]], lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """For each tag in the lists that is in one of the families: its row, and the number of its family."""
    rows, tags = tagged(lists)
    found = (
        pc.index_in(tags, pa.array([tag for each in families for tag in each], pa.string()))
        .fill_null(-1)
        .to_numpy()
    )
    owners = np.repeat(np.arange(len(families)), list(map(len, families)))
    return rows[found >= 0], owners[found[found >= 0]]


def tagged(lists: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each tag with the number of its row."""
    return np.repeat(
        np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy()
    ), lists.flatten()


def _with_missing(codes: np.ndarray, array: pa.Array, missing: int) -> np.ndarray:
    return np.where(np.asarray(array.is_null()), missing, codes) if array.null_count else codes


def _before(cut: Value | None) -> Value | None:
    """The last value below a cut, where values come in whole steps."""
    if isinstance(cut, int):
        return cut - 1
    return cut - timedelta(days=1) if isinstance(cut, date) and not isinstance(cut, datetime) else None


ALL_VALUES = 256  # a feature with no more values than this keeps them all
COMMON_VALUES = 64  # of any other, the most frequent in the table,
LIKED_VALUES = 256  # and the most frequent among the examples
REMEMBERED_VALUES = 5000  # stored with a concept, to close open conditions and to notice new values


def coder_for(
    feature: Feature, table: pa.Array, examples: pa.Array, groups: np.ndarray, *, fine: bool
) -> Coder | None:
    """Fit a feature's codes to its values in the table and in the examples. None if it has but one code.

    `groups` has a label for each example.
    """
    has_missing = bool(table.null_count or examples.null_count)
    if feature.role == "range":
        points, liked = (axis(feature, array.drop_null()) for array in (table, examples))
        cuts = choose_cuts(feature, np.concatenate([points, liked]), liked, fine=fine)
        size = len(cuts.values) + 1 + has_missing
        two = _two_values(feature, table, examples) if len(cuts.values) == 1 else ()
        feature = replace(feature, values=cuts.values, size=size)
        return RangeCoder(feature, cuts, has_missing, two) if size > 1 else None
    if feature.role == "tags":
        return _tag_coder(feature, table, examples, groups)
    kept, seen, count = _vocabulary(table, examples, ALL_VALUES)
    feature = replace(feature, values=seen, size=count + has_missing)
    return CategoryCoder(feature, kept, count > len(kept), has_missing) if feature.size > 1 else None


def _tag_coder(feature: Feature, table: pa.Array, examples: pa.Array, groups: np.ndarray) -> TagCoder | None:
    """The common tags, and the examples' own. Of very many, only those that stand out among the examples."""
    of_table, of_groups = _once_each(table, np.arange(len(table))), _once_each(examples, groups)
    liked = value_counts(of_groups)
    kept, seen, count = _vocabulary(of_table, of_groups, COMMON_VALUES)
    marginal = liked["values"].combine_chunks()[:0]
    if len(liked) > LIKED_VALUES:
        usual = value_counts(of_table)
        held = usual["counts"].take(pc.index_in(liked["values"], usual["values"])).fill_null(0).to_numpy()
        shares = np.maximum(held, 1) / (len(table) + 1)
        found = screened(liked["counts"].to_numpy(), shares, len(np.unique(groups)), count, LIKED_VALUES)
        common, chosen = (
            usual["values"][:COMMON_VALUES].combine_chunks(),
            liked["values"].combine_chunks().take(found.chosen),
        )
        kept = pc.unique(pa.concat_arrays([common, chosen])).sort()
        marginal = chosen.filter(found.marginal & ~np.asarray(pc.is_in(chosen, common)))
    has_missing = bool(table.null_count or examples.null_count)
    is_marginal = np.asarray(pc.is_in(kept, marginal))
    return TagCoder(replace(feature, values=seen), kept, has_missing, is_marginal) if len(kept) else None


def _once_each(lists: pa.Array, owners: np.ndarray) -> pa.Array:
    """The tags of some rows, where each counts once for each owner."""
    rows, tags = tagged(lists)
    encoded = tags.dictionary_encode()
    pairs = pc.unique(pa.array(owners[rows].astype(np.int64) << 32 | encoded.indices.to_numpy())).to_numpy()
    return encoded.dictionary.take(pairs & 0xFFFFFFFF)


def _two_values(feature: Feature, table: pa.Array, examples: pa.Array) -> tuple[Value, ...]:
    """The values of a number that has just two. Dates move on, so they stay a range."""
    values = pc.unique(pa.concat_arrays([table, examples])).drop_null().sort()
    if len(values) != 2 or feature.type not in NUMBER_TYPES:
        return ()
    return tuple(
        (values.cast(pa.string()).cast(pa.float64()) if feature.type == "float32" else values).to_pylist()
    )


def _vocabulary(table: pa.Array, examples: pa.Array, whole: int) -> tuple[pa.Array, tuple[Value, ...], int]:
    """The values that get a code, those to remember, and how many there are."""
    common = _by_frequency(pa.chunked_array([table, examples]))
    kept = common
    if len(common) > whole:
        kept = pc.unique(pa.concat_arrays([_by_frequency(examples)[:LIKED_VALUES], common[:COMMON_VALUES]]))
    seen = pc.unique(pa.concat_arrays([kept, common[:REMEMBERED_VALUES]]))
    return kept.sort(), tuple(seen.sort().to_pylist()), len(common)


def _by_frequency(array: Cells) -> pa.Array:
    return value_counts(array)["values"].combine_chunks()


def value_counts(array: Cells) -> pa.Table:
    """The different `values` with their `counts`, the most frequent first."""
    counts = pa.Table.from_struct_array(pc.value_counts(array.drop_null()))
    return counts.sort_by([("counts", "descending"), ("values", "ascending")])
