"""Columns of the rarer types and values that valid Parquet and Arrow files hold."""

import uuid
from decimal import Decimal

import pyarrow as pa

ROWS = 120


def cells(kind, make):
    return pa.array([None if n % 7 == 3 else make(n) for n in range(ROWS)], kind)


def counts(kind, scale, start=0):
    return cells(pa.int64() if kind.bit_width == 64 else pa.int32(), lambda n: start + n * scale).cast(kind)


def required(name, kind):
    return pa.field(name, kind, nullable=False)


CITY = pa.struct([required("city", pa.string()), required("zone", pa.int32())])
PLACE = {"city": "Graz", "zone": 1}
ODD_COLUMNS = {
    "required field": cells(CITY, lambda n: PLACE),
    "deep required field": cells(pa.struct([required("to", CITY)]), lambda n: {"to": PLACE}),
    "list of structs": cells(pa.list_(required("element", CITY)), lambda n: [PLACE]),
    "required items": cells(pa.list_(required("element", pa.string())), lambda n: ["xyz"[n % 3]]),
    "list of lists": cells(pa.list_(pa.list_(pa.string())), lambda n: [["a"], None]),
    "list of nulls": cells(pa.list_(pa.null()), lambda n: [None]),
    "list of halves": cells(pa.list_(pa.float32()), lambda n: [n]).cast(pa.list_(pa.float16())),
    "list of wide decimals": cells(pa.list_(pa.decimal256(60, 2)), lambda n: [Decimal(n)]),
    "vector": pa.array([[n, 1] for n in range(ROWS)], pa.list_(pa.float32(), 2)),
    "map by number": cells(pa.map_(pa.int32(), pa.string()), lambda n: [(n, "a")]),
    "map of maps": cells(
        pa.map_(pa.string(), pa.map_(pa.int32(), pa.bool_())), lambda n: [("a", [(1, True)])]
    ),
    "map of structs": cells(pa.map_(pa.string(), CITY), lambda n: [("a", PLACE)]),
    "map without values": cells(pa.map_(pa.string(), pa.null()), lambda n: [("a", None)]),
    "map with a key twice": cells(pa.map_(pa.string(), pa.int8()), lambda n: [("a", 1), ("a", n % 3)]),
    "fields alike": cells(
        pa.struct([("a", pa.int8()), ("A", pa.string())]), lambda n: {"a": n % 3, "A": "x"}
    ),
    "odd fields": pa.StructArray.from_arrays(
        [
            pa.nulls(ROWS),
            cells(pa.float32(), float).cast(pa.float16()),
            cells(pa.decimal256(60, 2), Decimal),
            cells(pa.binary(), lambda n: bytes([255, n])),
            counts(pa.duration("ms"), 1000),
            counts(pa.timestamp("ns", "Asia/Tokyo"), 10**14 + 1),
        ],
        ["none", "half", "wide", "bytes", "length", "when"],
    ),
    "half": cells(pa.float32(), lambda n: float("nan") if n == 5 else n / 8).cast(pa.float16()),
    "nulls": pa.nulls(ROWS),
    "wide decimal": cells(pa.decimal256(70, 10), lambda n: Decimal(10**50 + n)),
    "short decimal": cells(pa.decimal32(5, 2), lambda n: Decimal(n) / 4),
    "fraction": cells(pa.decimal128(38, 38), lambda n: Decimal(n) / 1000),
    "unsigned": cells(pa.uint64(), lambda n: 2**64 - 1 - n * n),
    "extremes": cells(pa.int64(), lambda n: [-(2**63), 2**63 - 1, n][n % 3]),
    "huge floats": cells(pa.float64(), lambda n: [-1.7e308, 1.7e308, 5e-324, float("inf"), n][n % 5]),
    "bytes": cells(pa.binary(), lambda n: bytes([255, n % 5])),
    "long bytes": cells(pa.large_binary(), lambda n: bytes([n]) * 500),
    "fixed bytes": cells(pa.binary(4), lambda n: n.to_bytes(4)),
    "coded bytes": cells(pa.binary(), lambda n: bytes([n % 3])).dictionary_encode(),
    "coded numbers": cells(pa.int64(), lambda n: n % 3).dictionary_encode(),
    "uuid": cells(pa.binary(16), lambda n: uuid.UUID(int=n).bytes).cast(pa.uuid()),
    "json": cells(pa.string(), lambda n: f'{{"a": {n % 3}}}').cast(pa.json_()),
    "nanoseconds": counts(pa.timestamp("ns"), 10**14 + 1),
    "far future": counts(pa.timestamp("ms"), 10**13),
    "far past": counts(pa.timestamp("us", "UTC"), -(10**16)),
    "unknown zone": counts(pa.timestamp("us", "Mars/Olympus"), 10**12),
    "offset zone": counts(pa.timestamp("us", "+05:30"), 10**12),
    "far days": counts(pa.date32(), 10**5, -(10**6)),
    "days in milliseconds": counts(pa.date64(), 86_400_000),
    "seconds of a day": counts(pa.time32("s"), 600),
    "nanoseconds of a day": counts(pa.time64("ns"), 10**11 + 1),
    "long lengths": counts(pa.duration("s"), 10**13),
    "fine lengths": counts(pa.duration("ns"), 1001),
}
