"""One hostile table, and seeded random rules over it."""

import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from math import inf, nan
from random import Random

import pyarrow as pa

from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import ISO
from pcquery.rules.rule import Rule
from tests.rules.shorthand import feature

WORDS = ["a", "A", "a ", " a", "á", "a\u0301", "", "O'Neil", 'say "hi"', "x\\y", "x\\", "${x}",
         "%", "%s", "?", "_", "😀", "😁", "line\nbreak", "\x1b[31m", "\x85", "0", "NULL",
         "'); DROP TABLE hostile; --", "never asked for"]  # fmt: skip
TAGS = ["rap", "trap", "Rap", "r.p", "hip hop", "it's", "${x}", "é", "a\\b", '"q"']
LISTS = [
    [],
    ["rap"],
    ["trap"],
    ["Rap", "hip hop"],
    ["r.p", None],
    ["it's", "rap "],
    ["${x}", "é"],
    ["a\\b", '"q"'],
]
JOINED = [
    "",
    " ",
    "rap",
    "trap,Rap",
    " rap , hip hop",
    "rxp,,",
    "it's, r.p",
    "\trap",
    "rap\n",
    "${x},e",
    'a\\b,"q", é',
]
BEETS = "\\\u2400"
OF_BEETS = [each.replace(",", BEETS) for each in JOINED]
OF_LINES = [*(each.replace(",", "\n") for each in JOINED), "a\\nrap"]
SLASHED = [*(each.replace(",", "\\") for each in JOINED), '"\\rap\\\\', "\\u005crap"]
PIPED = [each.replace(",", "|") for each in JOINED]
JSON = [*map(json.dumps, LISTS), "", "rap", '"rap"']
WHOLE = [-1, 0, 92, 93, 94, 2**53, 2**53 + 1]
REALS = [-inf, -0.8, -0.5, 0.0, 0.1, 0.7, 0.9237168684686163, 1e-30, 3.0, 16777216.0, 1e30, inf, nan]
CUTS = [-0.8, -0.5, 0.0, 0.1, 0.7, 0.9237168684686163, 1e-30, 3.0, 16777217.0, 1e30]
CENTS = [
    Decimal(text) for text in ("-1.50", "0.00", "0.10", "9.99", "1234567890123456.78", "1234567890123456.77")
]
DAYS = [date(1969, 12, 31), date(1984, 4, 25), date(2024, 2, 29), date(2024, 3, 2)]
MOMENTS = [
    datetime(1984, 4, 25),
    *(datetime(2024, 3, 10, 7) + timedelta(microseconds=n) for n in (-1, 0, 1, 500_000)),
]
INSTANTS = [moment.replace(tzinfo=UTC) for moment in MOMENTS]
CLOCKS = [time(0), time(9, 30), time(9, 30, 0, 5), time(23, 59, 59)]
SPANS = [timedelta(seconds=seconds) for seconds in (-5, 0, 90, 90.5, 200_000)]
ISO_DAYS = ["1984", "1984-04", "1984-04-25", "2001-01-01T10:00", "", "n/a", " 1999", "-1", "²"]
DAY_FIRST = [
    "25/04/1984",
    "2/3/2024",
    "29/02/2024",
    "29/02/2023",
    "31/04/2024",
    "1/13/2024",
    "1/2/84",
    "soon",
    "",
]
NAMED_DAYS = [
    "Apr 25, 1984",
    "Mar 2, 2024",
    "Feb 29, 2024",
    "Feb 30, 2024",
    "Dec 31, 1969",
    "Mar 2",
    "Smarch 1, 2024",
]

# Each feature with its Arrow type, its cells, and the constants that rules compare it with.
UNSLASHED = [tag for tag in TAGS if "\\" not in tag]
KINDS = [
    (feature("select", "text", "category"), pa.string(), WORDS, WORDS[:-1]),
    (feature("Odd \"name\" `x` 'y'.z", "text", "category"), pa.string(), WORDS[:5], WORDS),
    (feature("${x}", "boolean", "category"), pa.bool_(), [True, False], [False, True]),
    (feature("order", "integer", "range"), pa.int64(), WHOLE, WHOLE[::2]),
    (feature("single", "float32", "range"), pa.float32(), REALS, CUTS),
    (feature("double", "float64", "range"), pa.float64(), REALS, CUTS),
    (feature("cents", "decimal", "range"), pa.decimal128(18, 2), CENTS, [*CENTS, Decimal("0.105")]),
    (feature("date", "date", "range"), pa.date32(), DAYS, DAYS),
    (feature("moment", "timestamp", "range"), pa.timestamp("us"), MOMENTS, MOMENTS),
    (feature("zoned", "timestamptz", "range"), pa.timestamp("us", "America/New_York"), INSTANTS, INSTANTS),
    (feature("clock", "time", "range"), pa.time64("us"), CLOCKS, CLOCKS),
    (feature("span", "duration", "range"), pa.duration("us"), SPANS, SPANS),
    (feature("value", "list", "tags"), pa.list_(pa.string()), LISTS, TAGS),
    (feature("key", "text", "tags", separator=","), pa.string(), JOINED, TAGS),
    (feature("piped", "text", "tags", separator="|"), pa.string(), PIPED, TAGS),
    (feature("beets", "text", "tags", separator=BEETS), pa.string(), OF_BEETS, TAGS),
    (feature("lined", "text", "tags", separator="\n"), pa.string(), OF_LINES, TAGS),
    (feature("slashed", "text", "tags", separator="\\"), pa.string(), SLASHED, UNSLASHED),
    (feature("json", "list", "tags", storage="json"), pa.string(), JSON, TAGS),
    (feature("iso", "text", "range", date_format=ISO), pa.string(), ISO_DAYS, ["1984", "1984-04", "1990"]),
    (feature("day_first", "text", "range", date_format="%d/%m/%Y"), pa.string(), DAY_FIRST, DAYS),
    (feature("named_day", "text", "range", date_format="%b %d, %Y"), pa.string(), NAMED_DAYS, DAYS),
]  # fmt: skip
FEATURES = tuple(kind[0] for kind in KINDS)


def hostile_table(rows=60):
    """Every cell of every column occurs."""
    random, arrays = Random(0), {"id": pa.array(range(rows), pa.int32())}
    for each, kind, cells, _ in KINDS:
        arrays[each.columns[0].name] = pa.array(random.sample(([*cells, None] * rows)[:rows], rows), kind)
    return pa.table(arrays)


def random_rules(singles=8, mixed=40):
    """Some of one condition for each column, so that none hides behind another, then longer ones."""
    random = Random(1)
    rules = [[[_condition(random, kind)]] for kind in KINDS for _ in range(singles)]
    for _ in range(mixed):
        clauses = [random.sample(KINDS, random.randint(1, 3)) for _ in range(random.randint(1, 3))]
        rules.append([[_condition(random, kind) for kind in clause] for clause in clauses])
    return [Rule(features=FEATURES).having(tuple(map(tuple, clauses))) for clauses in [[], [[]], *rules]]


def _condition(random, kind):
    return random_condition(random, kind[0], kind[-1])


def random_condition(random, tested, constants):
    missing, count = random.random() < 0.4, random.choice([0, 1, 1, 2, 3, len(constants) // 2])
    some = tuple(sorted(random.sample(constants, min(count, len(constants)))))
    if tested.role == "tags":
        return random.choice([HasAny, HasNone])(tested.name, some, missing)
    if tested.role == "category" or random.random() < 0.2:
        return random.choice([OneOf, NoneOf])(tested.name, some, missing)
    low, high = sorted(random.sample(constants, 2))
    low, high, outside = random.choice([(low, None, 0), (None, high, 0), (low, high, 0), (low, high, 1)])
    return Range(tested.name, low, high, missing, random.random() < 0.5, random.random() < 0.5, bool(outside))
