"""Fitting a feature's codes to its values in the table and in the examples."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells
from pcquery.learning.features.coders import CategoryCoder, Coder, RangeCoder, TagCoder, tagged
from pcquery.learning.features.cuts import axis, choose_cuts
from pcquery.learning.features.screening import screened
from pcquery.rules.columns import NUMBER_TYPES, Value
from pcquery.rules.features import Feature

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
