"""The functions that summarise linked rows."""

from typing import assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import TAGS, tag_lists
from pcquery.arrow.formulas import doubles
from pcquery.arrow.joins import Reached
from pcquery.rules.expressions import Summary
from pcquery.rules.expressions.linked import SUM_DECIMALS


def summarised(summary: Summary, reached: Reached, cells: pa.Array | None) -> pa.Array:
    """For each key, and then for one with no rows. `cells` has a value for each row of the reached table."""
    size = reached.size + 1
    if cells is None:
        counts = np.r_[reached.counts, 0]
        return pa.array(counts > 0 if summary.function == "exists" else counts)
    if summary.function in ("sum", "mean") and summary.type != "integer":
        cells = doubles(cells)
    if cells.null_count:
        reached = reached.only(np.asarray(cells.is_valid()))
    match function := summary.function:
        case "tags":
            return _tags(reached, cells)
        case "sum" if summary.type == "integer" and pa.types.is_integer(cells.type):
            return pa.array(_reduced(np.add, reached, cells.cast(pa.int64(), safe=False)))
        case "sum":
            return pa.array(_reduced(np.add, reached, doubles(cells)).round(SUM_DECIMALS))
        case "mean":
            counts = np.r_[reached.counts, 0]
            means = _reduced(np.add, reached, cells) / np.maximum(counts, 1)
            return pa.array(means.round(SUM_DECIMALS), mask=counts == 0)
        case "min" | "max" if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
            extremes = _reduced(np.minimum if function == "min" else np.maximum, reached, cells)
            return pa.array(extremes, mask=np.r_[reached.counts, 0] == 0)
        case "min" | "max":  # the same for any type, but slower
            rows = pa.table({"owner": reached.owners, "cell": cells.take(reached.places)})
            found = rows.group_by("owner", use_threads=False).aggregate([("cell", function)])
            places = pc.index_in(pa.array(np.arange(size)), found["owner"].combine_chunks())
            return found[f"cell_{function}"].combine_chunks().take(places)
        case "exists" | "count":
            raise TypeError(f"{function} takes no values")
        case _:
            assert_never(function)


def _reduced(operation: np.ufunc, reached: Reached, cells: pa.Array) -> np.ndarray:
    numbers = cells.fill_null(0).to_numpy()[reached.places]
    totals, filled = np.zeros(reached.size + 1, numbers.dtype), np.flatnonzero(reached.counts)
    totals[filled] = operation.reduceat(numbers, reached.starts[filled])
    return totals


def _tags(reached: Reached, cells: pa.Array) -> pa.Array:
    """Each owner's different texts, or the different tags in its lists, sorted."""
    owners, places = reached.owners, reached.places
    if cells.type == TAGS:
        lists = cells.take(places)
        owners, cells = np.repeat(owners, pc.list_value_length(lists).to_numpy()), lists.flatten()
        places = np.arange(len(cells))
    tags = pc.unique(cells).drop_null().sort()
    pairs = np.sort(owners << 32 | pc.index_in(cells, tags).fill_null(0).to_numpy()[places])
    pairs = pairs[np.diff(pairs, prepend=-1) > 0]
    return tag_lists(
        np.bincount(pairs >> 32, minlength=reached.size + 1), tags.take(pairs & 0xFFFFFFFF), None
    )
