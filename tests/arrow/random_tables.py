"""Random tables of every type, random rules over them, and each cell's meaning in plain Python."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan

import numpy as np
import pyarrow as pa

from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import ISO, ParsedDate, SplitText
from tests.rules.shorthand import feature, on_columns

WORDS = ["a", "A", "a ", "", "O'Neil", "x\\y", "é", "e\u0301", "%", "never seen"]
TAGS = ["rap", "trap", "Rap", "r.p", "hip hop", "it's"]
LISTS = [[], ["rap"], ["trap"], ["Rap", "hip hop"], ["r.p", None], ["it's", "rap", "new"]]
JOINED = ["", " ", "rap", "trap,Rap", " rap , hip hop", "rxp,,", "it's, r.p", "\trap", "new"]
WHOLE = [-129, -1, 0, 0.5, 92, 92.5, 93, 94, 127, 300, 2**53 + 1, 2**63, 2**64 - 1, Decimal("93.5")]
REALS = [-inf, -0.8, -0.5, -0.0, 0.0, 0.1, 0.7, 1e-30, 3, 16777217.0, inf, nan]
CUTS = [-0.8, -0.5, 0, 0.1, 0.7, 1e-30, 3, 16777217]
CENTS = [Decimal(text) for text in ("-1.50", "0.00", "0.10", "9.99", "1234567890123456.78")]
DAYS = [date(1969, 12, 31), date(1984, 4, 25), date(2024, 2, 29), date(2024, 3, 2)]
MOMENTS = [datetime(1969, 12, 31, 23, 59, 59), datetime(2024, 3, 10, 7), datetime(2024, 3, 10, 7, 0, 1)]
BETWEEN = [*MOMENTS, datetime(2024, 3, 10, 7, 0, 0, 500)]
SPANS = [timedelta(seconds=seconds) for seconds in (-5, 0, 90, 200_000)]
CLOCKS = [time(0), time(9, 30), time(23, 59, 59)]


def zoned(moments):
    return [moment.replace(tzinfo=UTC) for moment in moments]


def kind(name, arrow_type, cells, constants, type, role, **how):
    return name, (feature(name, type, role, **how), arrow_type, [*cells, None], constants)


KINDS = dict(
    [
        kind("text", pa.string(), WORDS, WORDS[:-1], "text", "category"),
        kind("large text", pa.large_string(), WORDS, WORDS[:-1], "text", "category"),
        kind("view", pa.string_view(), WORDS, WORDS[:-1], "text", "category"),
        kind("order", pa.dictionary(pa.int8(), pa.string()), WORDS, WORDS[:-1], "text", "category"),
        kind("void", pa.null(), [], WORDS, "text", "category"),
        kind("flag", pa.bool_(), [True, False], [False, True], "boolean", "category"),
        kind("int8", pa.int8(), [-128, -1, 0, 92, 93, 94, 127], WHOLE, "integer", "range"),
        kind("int64", pa.int64(), [-(2**63), 0, 93, 2**53, 2**53 + 1, 2**63 - 1], WHOLE, "integer", "range"),
        kind("uint64", pa.uint64(), [0, 93, 2**63, 2**64 - 2, 2**64 - 1], WHOLE, "integer", "range"),
        kind("float32", pa.float32(), REALS, CUTS, "float32", "range"),
        kind("float64", pa.float64(), REALS, CUTS, "float64", "range"),
        kind("cents", pa.decimal128(18, 2), CENTS, [*CENTS, Decimal("0.105"), 10**17], "decimal", "range"),
        kind("date32", pa.date32(), DAYS, DAYS, "date", "range"),
        kind("date64", pa.date64(), DAYS, DAYS, "date", "range"),
        *(kind(u, pa.timestamp(u), MOMENTS, BETWEEN, "timestamp", "range") for u in ("s", "ms", "ns")),
        kind("zoned", pa.timestamp("us", "Japan"), zoned(BETWEEN), zoned(BETWEEN), "timestamptz", "range"),
        kind("time32", pa.time32("s"), CLOCKS, [*CLOCKS, time(9, 30, 0, 5)], "time", "range"),
        kind("time64", pa.time64("us"), CLOCKS, CLOCKS, "time", "range"),
        kind("span", pa.duration("s"), SPANS, [*SPANS, timedelta(seconds=90.5)], "duration", "range"),
        kind("list", pa.list_(pa.string()), LISTS, TAGS, "list", "tags"),
        kind("large list", pa.large_list(pa.large_string()), LISTS, TAGS, "list", "tags"),
        kind("list view", pa.list_view(pa.string()), LISTS, TAGS, "list", "tags"),
        kind("pair", pa.list_(pa.string(), 2), LISTS[3:5], TAGS, "list", "tags"),
        kind("joined", pa.string(), JOINED, TAGS, "text", "tags", separator=","),
        kind("json", pa.string(), list(map(json.dumps, LISTS)), TAGS, "list", "tags", storage="json"),
        kind("iso", pa.string(), ["1984", "1984-04", "1984-04-25", "2001-01-01T10:00", "", "n/a", " 1999"],
             ["1984", "1984-04", "1990"], "text", "range", date_format=ISO),
        kind("dmy", pa.string(), ["25/04/1984", "2/3/2024", "29/02/2024", "31/02/2024", "1/2/84",  ""],
             DAYS, "text", "range", date_format="%d/%m/%Y"),
        kind("named", pa.string(), ["25 Apr 1984", "2 mar 2024", "29 February 2024", "soon"],
             DAYS, "text", "range", date_format="%d %b %Y"),
    ]
)  # fmt: skip


def random_table(random, rows):
    """In chunks of uneven length, which start in the middle of their buffers."""
    columns = {}
    for name, (_, arrow_type, cells, _) in KINDS.items():
        array, cut = pa.array(random.choices(cells, k=rows + 3), arrow_type), random.randint(3, rows)
        columns[name] = pa.chunked_array([array[3:cut], array[cut:]])
    return pa.table({"id": range(rows), **columns})


def random_condition(random, name):
    tested, _, _, constants = KINDS[name]
    missing = random.random() < 0.4
    some = tuple(sorted(random.sample(constants, random.choice([0, 1, 1, 2, 2]))))
    if tested.role == "tags":
        return random.choice([HasAny, HasNone])(name, some, missing)
    if tested.role == "category" or random.random() < 0.25:
        return random.choice([OneOf, NoneOf])(name, some, missing)
    low, high = sorted(random.sample(constants, 2))
    low, high, outside = random.choice([(low, None, 0), (None, high, 0), (low, high, 0), (low, high, 1)])
    return Range(name, low, high, missing, random.random() < 0.5, random.random() < 0.5, bool(outside))


def rule_of(clauses):
    return on_columns(clauses, [each for each, *_ in KINDS.values()])


def random_rule(random):
    return rule_of(
        [random_condition(random, name) for name in random.sample(list(KINDS), random.randint(1, 3))]
        for _ in range(random.randint(1, 3))
    )


def meaning(expression, cell):
    """A stored cell as an expression reads it; None if it is missing."""
    if cell is None or cell != cell:
        return None
    match expression:
        case SplitText():
            return [piece.strip(" ") for piece in cell.split(expression.separator)]
        case ParsedDate(format="iso"):
            return cell if cell[:1].isdigit() else None
        case ParsedDate():
            try:
                return datetime.strptime(cell, expression.format).date()
            except ValueError:
                return None
    if expression.column.storage == "json":
        return json.loads(cell)
    return np.float32(cell) if expression.type == "float32" else cell
