"""Read the dates of a list of examples, as people and spreadsheets write them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, present
from pcquery.arrow.moments import Moments, moments_of
from pcquery.errors import InputError
from pcquery.files.spellings import filled, spellings

_MIN_READ = 0.5  # A text column holds dates if more than this share of its filled cells are read.


def listed_moments(name: str, cells: Cells) -> Moments:
    """Return the moment in each cell of a list's column. One that is empty or unreadable is missing."""
    values = present(cells)
    if _holds_dates(values.type):
        return moments_of(values)
    texts = (
        filled(values.cast(pa.string()))
        if values.type in (pa.string(), pa.null())
        else pa.array([], "string")
    )
    ways = [way for way in spellings(pc.unique(texts).drop_null()) if _holds_dates(way.type)]
    readings = [(way, moments_of(way.read(texts))) for way in ways]
    plain = [moments for way, moments in readings if not way.style]  # ISO dates read in only one way.
    most = max((_count(moments) for way, moments in readings if way.style), default=0)
    best = [moments for way, moments in readings if way.style and _count(moments) == most > 0]
    for other in best[1:]:
        if len(differing := np.flatnonzero((other < best[0]) | (other > best[0]))):
            raise InputError(
                f"The examples' {name!r} has {texts[differing[0]].as_py()!r}, which may be day first or "
                "month first; write it as 2024-02-01."
            )
    found = np.full(len(texts), np.datetime64("NaT"), "M8[us]")
    for moments in (*best[:1], *plain):
        found = np.where(np.isnat(found), moments, found)
    if _count(found) <= _MIN_READ * (len(texts) - texts.null_count):
        raise InputError(f"The examples' {name!r} holds no dates; write them as 2024-02-01, or name another.")
    return found


def _holds_dates(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def _count(moments: Moments) -> int:
    return int((~np.isnat(moments)).sum())
