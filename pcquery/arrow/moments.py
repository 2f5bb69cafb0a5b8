"""Look at rows as they stood at an earlier moment.

Such rows carry that moment, their cutoff, in one further column. An age then counts back from the cutoff in
place of today, and a date that had not passed by then is missing. `snapshots.py` does the same for linked
rows.
"""

from datetime import date
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pcquery.arrow.arithmetic import days_of

CUTOFF = "pcquery\x1fcutoff"  # No stored column has such a name.
ONE_DAY = np.timedelta64(1, "D")

Moments: TypeAlias = NDArray[np.datetime64]  # in microseconds and in UTC, with NaT for a missing one

_CLOCK = r"^.{10}[T ](?P<hours>[0-2]\d):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d))?"


def moments_of(values: pa.Array) -> Moments:
    """Convert dates, timestamps or ISO text. A date stands for its first moment."""
    days = days_of(values)
    if pa.types.is_timestamp(values.type):
        times = pc.if_else(days.is_valid(), values.cast(pa.timestamp(values.type.unit)), None)
        return times.to_numpy(zero_copy_only=False).astype("M8[us]")
    found = days.to_numpy(zero_copy_only=False).astype("M8[us]")
    if values.type == pa.string():
        for digits, seconds in zip(pc.extract_regex(values, _CLOCK).flatten(), (3600, 60, 1), strict=True):
            counts = pc.utf8_lpad(digits.fill_null(""), 1, "0").cast(pa.int64()).to_numpy()
            found += (counts * seconds).astype("m8[s]")
    return found


def day_of(moments: Moments) -> Moments:
    return moments.astype("M8[D]").astype("M8[us]")


def came_before(moments: Moments, cutoffs: Moments) -> NDArray[np.bool_]:
    """Tell which moments are known to lie before their cutoffs. One without a time of day lasts all day."""
    return np.where(moments == day_of(moments), moments + ONE_DAY <= cutoffs, moments < cutoffs)


def has_cutoffs(rows: pa.Table | pa.RecordBatch) -> bool:
    return CUTOFF in rows.schema.names


def cutoffs_of(rows: pa.Table | pa.RecordBatch) -> Moments:
    return rows[CUTOFF].to_numpy()


def with_cutoffs(rows: pa.Table, cutoffs: Moments) -> pa.Table:
    """Have each row seen as it stood just before its cutoff."""
    return without_cutoffs(rows).append_column(CUTOFF, pa.array(cutoffs.astype("M8[us]")))


def without_cutoffs(rows: pa.Table) -> pa.Table:
    """Have the rows seen as they are now."""
    return rows.drop_columns(CUTOFF) if has_cutoffs(rows) else rows


def known_dates(values: pa.Array, rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """Blank those of the rows' dates that had not passed by their cutoffs."""
    if not has_cutoffs(rows):
        return values
    return pc.if_else(pa.array(came_before(moments_of(values), cutoffs_of(rows))), values, None)


def moved_to(today: date, values: pa.Array, rows: pa.Table | pa.RecordBatch) -> pa.Array:
    """Return the days that are as old `today` as the rows' dates were at their cutoffs."""
    ahead = np.datetime64(today) - cutoffs_of(rows).astype("M8[D]")
    return pa.array(days_of(values).to_numpy(zero_copy_only=False).astype("M8[D]") + ahead, from_pandas=True)
