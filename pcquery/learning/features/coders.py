"""Coders, which turn a feature's values into the kernels' integer codes, and sets of codes into conditions.

A set of codes is an integer with one bit for each code.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells
from pcquery.data.profile.variants import Variants
from pcquery.learning.features.cuts import Cuts, axis, choose_cuts
from pcquery.learning.kernels.screening import choose_significant
from pcquery.rules.columns import NUMBER_TYPES, Value
from pcquery.rules.conditions import Condition, HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import Closeness
from pcquery.rules.rule import Feature
from pcquery.rules.simplify import HAS_TAG, LACKS_TAG
from pcquery.rules.steering import Values

_ALL_VALUES = 256  # a category with no more values than this has a code for each
_COMMON_VALUES = 64  # any other has codes for this many of the table's most frequent values,
_LIKED_VALUES = 256  # and for this many of the examples'
_REMEMBERED_VALUES = 5000  # a concept stores so many, to close open conditions and to notice new values


@dataclass(frozen=True)
class CategoryCoder:
    """Each kept value has a code. Then come one for all other values and one for missing, if those occur."""

    feature: Feature
    kept: pa.Array  # each in the first of its spellings
    has_other: bool
    has_missing: bool
    variants: Variants = field(default_factory=Variants)

    @property
    def size(self) -> int:
        return len(self.kept) + self.has_other + self.has_missing

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the codes as [variable, row]. There is one variable."""
        found = pc.index_in(self.variants.merged(array), self.kept)
        if found.null_count:
            found = found.fill_null(min(len(self.kept), self.size - 1))
        codes = found.to_numpy()
        if array.null_count:
            codes = np.where(np.asarray(array.is_null()), self.size - 1, codes)
        return codes[None]

    def condition(self, codes: int) -> Condition:
        values = self.kept.to_pylist()
        taken = [value for code, value in enumerate(values) if codes >> code & 1]
        refused = [value for code, value in enumerate(values) if not codes >> code & 1]
        missing = self.has_missing and bool(codes >> self.size - 1 & 1)
        # IN keeps values never seen out, so NOT IN has to be much shorter to be preferred.
        others = codes >> len(values) & 1 if self.has_other else len(taken) >= 2 * len(refused) + 2
        if others:
            return NoneOf(self.feature.name, self.variants.spelled_out(refused), missing)
        return OneOf(self.feature.name, self.variants.spelled_out(taken), missing)


@dataclass(frozen=True)
class RangeCoder:
    """The bins have codes in rising order. Then comes one for missing, if that occurs."""

    feature: Feature
    cuts: Cuts
    has_missing: bool
    two_values: tuple[Value, ...] = ()  # of a number with just two, where "is 60" says more than a cut
    turn: int = 0  # the bin that gets the first code, so that a run of codes may wrap around a cycle

    @property
    def bins(self) -> int:
        return len(self.cuts.values) + 1

    @property
    def size(self) -> int:
        return self.bins + self.has_missing

    @property
    def roundness(self) -> np.ndarray:
        """Return how round the cut below each bin is, from the second bin on."""
        return np.ones(self.bins - 1) if self.feature.expression.domain else self.cuts.steps

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the codes as [variable, row]. There is one variable."""
        found = np.searchsorted(self.cuts.points, axis(self.feature, array.drop_null()), "right")
        if self.turn:
            found = (found - self.turn) % self.bins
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
        if (low is not None or high == 1) and (last := _value_before(high)) is not None:
            return Range(name, low, last, missing, includes_high=True, outside=outside)
        return Range(name, low, high, missing, outside=outside)


@dataclass(frozen=True)
class ClosenessCoder(RangeCoder):
    """Only being close is a reason. So a missing value is coded as the lowest, and no condition has a top."""

    @classmethod
    def of(
        cls, feature: Feature, table: pa.Array, examples: pa.Array, *, fine: bool
    ) -> "ClosenessCoder | None":
        found = coder_for(feature, table.drop_null(), examples.drop_null(), np.zeros(0), fine=fine)
        return cls(found.feature, found.cuts, has_missing=False) if isinstance(found, RangeCoder) else None

    @property
    def middles(self) -> np.ndarray:
        """Return the closeness in the middle of each bin."""
        cuts = self.cuts.points.astype(float)
        return np.r_[cuts[0] - 1, (cuts[1:] + cuts[:-1]) / 2, cuts[-1] + 1]

    def encode(self, array: pa.Array) -> np.ndarray:
        return super().encode(array.fill_null(-Closeness.LIMIT))

    def condition(self, codes: int) -> Condition:
        taken = [place for place in range(1, self.bins) if codes >> place & 1 and not codes >> place - 1 & 1]
        if not taken:
            return (NoneOf if codes else OneOf)(self.feature.name, (), missing=bool(codes))
        return Range(self.feature.name, self.cuts.values[taken[-1] - 1])


@dataclass(frozen=True)
class TagCoder:
    """Each kept tag is a variable, which is 1 where the row has the tag. A missing cell has no tags."""

    feature: Feature
    kept: tuple[tuple[str, ...], ...]  # each kept tag in all its spellings, or a word in all its forms
    has_missing: bool
    marginal: np.ndarray  # flags the kept tags that would have no code with one example fewer
    choice_cost: float = 0.0  # the nats that it costs to choose among all tags, and not just the kept ones

    def encode(self, array: pa.Array) -> np.ndarray:
        """Return the codes as [variable, row]."""
        codes = np.zeros((len(self.kept), len(array)), np.uint16)
        rows, found = find_tags(self.kept, array)
        codes[found, rows] = 1
        return codes

    def conditions(self, literals: dict[int, int]) -> list[Condition]:
        """Return the conditions of a clause, which maps each of its tags to `HAS_TAG` or `LACKS_TAG`."""
        name, order = self.feature.name, sorted(literals, key=self.kept.__getitem__)
        wanted = sorted(form for tag in order if literals[tag] == HAS_TAG for form in self.kept[tag])
        lacking: list[Condition] = [
            HasNone(name, self.kept[tag], self.has_missing) for tag in order if literals[tag] == LACKS_TAG
        ]
        return [HasAny(name, tuple(wanted)), *lacking] if wanted else lacking


Coder = CategoryCoder | RangeCoder | TagCoder


def coder_for(
    feature: Feature, table: pa.Array, examples: pa.Array, groups: np.ndarray, *, fine: bool
) -> Coder | None:
    """Fit a feature's codes to its values in the table and in the examples. Return None if it has only one.

    `groups` has a label for each example, and `fine` asks for many bins.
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
        variants = Variants.among(feature.expression, table, examples)
        return _tag_coder(feature, variants.merged(table), variants.merged(examples), groups, variants)
    kept, seen, count = _choose_values(table, examples, _ALL_VALUES)
    variants = Variants.among(feature.expression, *([kept] if count == len(kept) else [table, examples]))
    if variants.spellings:
        kept, seen, count = _choose_values(variants.merged(table), variants.merged(examples), _ALL_VALUES)
    feature = replace(feature, values=variants.spelled_out(seen), size=count + has_missing)
    coder = CategoryCoder(feature, kept, count > len(kept), has_missing, variants)
    return coder if feature.size > 1 else None


def ignoring(coder: Coder, ignored: Values) -> Coder | None:
    """Take some values' codes away, so that no condition can name them. Return None if nothing is left."""
    expression = coder.feature.expression
    if ignored.filter_by(expression):
        return None
    if isinstance(coder, TagCoder):
        forms = [tuple(tag for tag in tags if not ignored.has(expression, tag)) for tags in coder.kept]
        marginal = coder.marginal[list(map(bool, forms))]
        return replace(coder, kept=tuple(filter(None, forms)), marginal=marginal) if any(forms) else None
    if isinstance(coder, CategoryCoder) and ignored.rule.clauses:
        kept = coder.kept.filter(
            pa.array([not ignored.has(expression, value) for value in coder.kept.to_pylist()], pa.bool_())
        )
        if len(kept) < len(coder.kept):
            return replace(coder, kept=kept, has_other=True) if len(kept) else None
    return coder


def value_counts(array: Cells) -> pa.Table:
    """Return the distinct `values` with their `counts`, the most frequent first, and ties in sorted order."""
    counts = pa.Table.from_struct_array(pc.value_counts(array.drop_null()))
    return counts.sort_by([("counts", "descending"), ("values", "ascending")])


def counts_of(values: Cells, counts: pa.Table) -> np.ndarray:
    """Look some values up in the result of `value_counts`. One that is not there counts 0."""
    return counts["counts"].take(pc.index_in(values, counts["values"])).fill_null(0).to_numpy()


def once_per_owner(numbers: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Drop the numbers that repeat within an owner. Both arrays hold whole numbers from 0 up to 2**31."""
    return pc.unique(pa.array(owners.astype(np.int64) << 32 | numbers)).to_numpy() & 0xFFFFFFFF


def find_tags(families: Sequence[Sequence[str]], lists: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Find the tags in the lists that belong to one of the families. Return each one's row and family."""
    wanted = pa.array([tag for family in families for tag in family], pa.string())
    found = pc.index_in(lists.flatten(), wanted).fill_null(-1).to_numpy()
    family_of = np.repeat(np.arange(len(families)), list(map(len, families)))
    return tag_rows(lists)[found >= 0], family_of[found[found >= 0]]


def tag_rows(lists: pa.Array) -> np.ndarray:
    return np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())


def _tags_once_per_owner(lists: pa.Array, owners: np.ndarray) -> pa.Array:
    """Flatten the rows' tags, less those that repeat within an owner, so that counting them counts owners."""
    encoded = lists.flatten().dictionary_encode()
    return encoded.dictionary.take(once_per_owner(encoded.indices.to_numpy(), owners[tag_rows(lists)]))


def _tag_coder(
    feature: Feature, table: pa.Array, examples: pa.Array, groups: np.ndarray, variants: Variants
) -> TagCoder | None:
    """Code the common tags and the examples' own. If those are very many, keep the ones that stand out."""
    in_table = _tags_once_per_owner(table, np.arange(len(table)))
    in_groups = _tags_once_per_owner(examples, groups)
    liked = value_counts(in_groups)
    kept, seen, count = _choose_values(in_table, in_groups, _COMMON_VALUES)
    marginal = liked["values"].combine_chunks()[:0]
    if len(liked) > _LIKED_VALUES:
        usual = value_counts(in_table)
        shares = np.maximum(counts_of(liked["values"], usual), 1) / (len(table) + 1)
        found = choose_significant(
            liked["counts"].to_numpy(), shares, len(np.unique(groups)), count, _LIKED_VALUES
        )
        common = usual["values"][:_COMMON_VALUES].combine_chunks()
        chosen = liked["values"].combine_chunks().take(found.chosen)
        kept = pc.unique(pa.concat_arrays([common, chosen])).sort()
        marginal = chosen.filter(found.marginal & ~np.asarray(pc.is_in(chosen, common)))
    has_missing = bool(table.null_count or examples.null_count)
    is_marginal = np.asarray(pc.is_in(kept, marginal))
    tags = tuple(variants.spelled_out([tag]) for tag in kept.to_pylist())
    feature = replace(feature, values=variants.spelled_out(seen))
    return TagCoder(feature, tags, has_missing, is_marginal) if tags else None


def _choose_values(table: pa.Array, examples: pa.Array, most: int) -> tuple[pa.Array, tuple[Value, ...], int]:
    """Return the values that get a code, those to remember, and how many there are in all.

    If there are no more than `most`, all get a code.
    """
    kept = common = value_counts(pa.chunked_array([table, examples]))["values"].combine_chunks()
    if len(common) > most:
        liked = value_counts(examples)["values"].combine_chunks()
        kept = pc.unique(pa.concat_arrays([liked[:_LIKED_VALUES], common[:_COMMON_VALUES]]))
    seen = pc.unique(pa.concat_arrays([kept, common[:_REMEMBERED_VALUES]]))
    return kept.sort(), tuple(seen.sort().to_pylist()), len(common)


def _two_values(feature: Feature, table: pa.Array, examples: pa.Array) -> tuple[Value, ...]:
    """Return the values of a number that has just two. Later dates will come, so dates stay a range."""
    values = pc.unique(pa.concat_arrays([table, examples])).drop_null().sort()
    if len(values) != 2 or feature.type not in NUMBER_TYPES:
        return ()
    if feature.type == "float32":  # by way of text, so that 0.7 stays 0.7
        values = values.cast(pa.string()).cast(pa.float64())
    return tuple(values.to_pylist())


def _value_before(cut: Value | None) -> Value | None:
    """Return the last value below a cut, if values come in whole steps."""
    if isinstance(cut, int):
        return cut - 1
    return cut - timedelta(days=1) if isinstance(cut, date) and not isinstance(cut, datetime) else None
