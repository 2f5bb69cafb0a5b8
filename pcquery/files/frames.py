"""Exchange a boolean for each row with pandas and Polars. Neither is imported unless its caller did that."""

import sys
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from pcquery.errors import InputError


def mask_for(data: Any, mask: pa.ChunkedArray) -> Any:
    """Return a mask as the Series that selects rows of this frame. Other data keeps Arrow's booleans."""
    if _is_from(data, "pandas", "DataFrame"):
        return sys.modules["pandas"].Series(np.asarray(mask, bool), index=data.index)
    if _is_from(data, "polars", "DataFrame", "LazyFrame"):
        return sys.modules["polars"].Series(np.asarray(mask, bool))
    return mask


def booleans(given: Any) -> pa.Array | None:
    """Return a Series or an array of booleans as Arrow's, and None for anything else."""
    if _is_from(given, "polars", "Series"):
        given = given.to_arrow() if given.dtype == sys.modules["polars"].Boolean else None
    elif (_is_from(given, "pandas", "Series") or isinstance(given, np.ndarray)) and given.ndim == 1:
        try:  # Booleans with gaps are objects in pandas.
            given = pa.array(given, from_pandas=True) if given.dtype.kind in "bO" else None
        except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
            return None
    if not (isinstance(given, pa.Array | pa.ChunkedArray) and given.type == pa.bool_()):
        return None
    return given.combine_chunks() if isinstance(given, pa.ChunkedArray) else given


def flags_for(data: Any, table: pa.Table | ds.Dataset, given: Any, what: str) -> pa.Array | None:
    """Return a flag for each row of the data's `table`, if `given` is a boolean Series. A gap is false.

    A pandas Series meets a pandas frame by its index. `what` is the messages' word for a flagged row.
    """
    if (flags := booleans(given)) is None:
        return None
    if len(flags) != (rows := len(table) if isinstance(table, pa.Table) else table.count_rows()):
        raise InputError(
            f"The {what}s are a boolean Series of length {len(flags):,}, and the table's is {rows:,}; "
            "make the Series from this very table."
        )
    is_indexed = _is_from(data, "pandas", "DataFrame") and _is_from(given, "pandas", "Series")
    if is_indexed and not given.index.equals(data.index):
        is_alike = (
            given.index.is_unique and data.index.is_unique and given.index.nlevels == data.index.nlevels
        )
        if not is_alike or (places := given.index.get_indexer(data.index)).min() < 0:
            raise InputError(
                f"The {what}s are a Series whose index does not line up with the frame's; make it from this "
                "very frame, or pass its .to_numpy() to go by position."
            )
        flags = flags.take(places)
    return flags.fill_null(False)


def _is_from(data: Any, library: str, *classes: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(data, tuple(getattr(module, name) for name in classes))
