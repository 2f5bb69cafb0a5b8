"""Random schemas with hostile keys, random rules across them, and their meaning in plain Python."""

import math
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from random import Random

import pyarrow as pa

from pcquery.rules.columns import Column
from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import (
    ISO,
    Age,
    DatePart,
    Lookup,
    ParsedDate,
    SplitText,
    StoredColumn,
    Summary,
    TextPieces,
)
from pcquery.rules.expressions.linked import RowTest
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from tests.rules.naive import accepts
from tests.sql.derived import TODAY, meaning

TABLES = ("root", "parts", "kinds")
DAYS = [date(2024, 2, 28) + timedelta(days=n) for n in range(4)]
# Each table has them all. Keys repeat, are missing, find no row, or differ only in case or a trailing space.
CELLS = {
    "ref": ("integer", pa.int64(), [*range(1, 9), 99, None]),
    "loose": ("float64", pa.float64(), [1.0, 2.0, 3.0, 2.5, None]),
    "code": ("text", pa.string(), ["a", "A", "a ", "b", "é", "", None]),
    "day": ("date", pa.date32(), [*DAYS, None]),
    "n": ("integer", pa.int64(), [-3, 0, 1, 2, 5, None]),
    "x": ("float64", pa.float64(), [0.1, 0.2, 0.7, -0.3, math.nan, None]),
    "single": ("float32", pa.float32(), [0.5, 0.7, 2.0, None]),
    "price": ("decimal", pa.decimal128(18, 2), [Decimal("0.10"), Decimal("0.20"), Decimal("9.99"), None]),
    "at": (
        "timestamptz",
        pa.timestamp("us", "UTC"),
        [datetime(2024, 3, 31, n, tzinfo=UTC) for n in (0, 1, 9)] + [None],
    ),
    "seen": ("date", pa.date32(), [TODAY - timedelta(days=n) for n in (-1, 0, 5, 50, 500)] + [None]),
    "iso": ("text", pa.string(), ["2023-12-31", "2024-01-01 10:00", "2024", "soon", None]),
    "flag": ("boolean", pa.bool_(), [True, False, None]),
    "Kind's": ("text", pa.string(), ["jazz", "Jazz", "it's", "50%", None]),
    "note": ("text", pa.string(), ["Refund, please", "refunded; ok", "ok", "", None]),
}
KEYS = [
    (["ref"], ["id"]), (["id"], ["ref"]), (["ref"], ["ref"]), (["loose"], ["id"]), (["code"], ["code"]),
    (["code", "day"], ["code", "day"]), (["ref", "n"], ["id", "n"]),
]  # fmt: skip


def column(name):
    return Column(name, CELLS[name][0] if name in CELLS else "integer")


def stored(name):
    return StoredColumn(column(name))


NUMBERS = {
    "n": [-3, 0, 1, 2, 7],
    "x": [0.0, 0.3, 0.7, 0.8],
    "single": [0.5, 0.7, 1.0],
    "price": [0, Decimal("0.3"), 10],
}
ORDERED = [
    *((stored(name), bounds) for name, bounds in NUMBERS.items()),
    (stored("day"), DAYS),
    (stored("at"), CELLS["at"][2][:3]),
    (ParsedDate(stored("iso"), ISO), ["2023", "2024", "2024-01-02"]),
    (Age(stored("seen"), today=TODAY, is_past=True), [0, 5, 100]),
    (Age(stored("seen"), today=TODAY, is_past=True, is_index=True), [0, 7, 90]),
]
TAGGED = [
    (stored("Kind's"), ["jazz", "it's", "50%", "folk"]),
    (TextPieces(stored("note"), "words"), ["refund", "ok"]),
    (SplitText(stored("note"), ";"), ["ok", "refunded"]),
]
TESTED = [
    *ORDERED, *TAGGED, (stored("flag"), [False, True]),
    (DatePart(stored("day"), "weekday"), [3, 4, 6]), (Age(stored("seen"), today=TODAY), [20, 100]),
]  # fmt: skip


def random_schema(seed, nan=True):
    random = Random(seed)

    def table(rows):
        cells = {
            name: pa.array(random.choices([v for v in values if nan or v == v], k=rows), kind)
            for name, (_, kind, values) in CELLS.items()
        }
        return pa.table({"id": range(1, rows + 1), **cells})

    return {
        name: table(random.randint(low, high))
        for name, low, high in zip(TABLES, (12, 12, 1), (20, 30, 9), strict=True)
    }


def random_path(random, most):
    def join():
        own, other = (tuple(map(column, names)) for names in random.choice(KEYS))
        table = random.choice(TABLES)
        return Join(table, random.choice([table, table, "Role", "ref"]), own, other)

    return tuple(join() for _ in range(random.randint(1, most)))


def random_condition(random, expression, constants):
    name, missing = expression.name, random.random() < 0.3
    some = tuple(sorted(random.sample(constants, random.randint(0, 2))))
    if expression.type == "list":
        return random.choice([HasAny, HasNone])(name, some, missing)
    is_iso = constants[0] == "2023"
    if not is_iso and (expression.type in ("text", "boolean") or random.random() < 0.25):
        return random.choice([OneOf, NoneOf])(name, some, missing)
    low, high = sorted(random.sample(constants, 2))
    low, high = random.choice([(low, None), (None, high), (low, high)])
    outside = None not in (low, high) and random.random() < 0.3
    return Range(name, low, high, missing, random.random() < 0.5, random.random() < 0.5, outside)


def random_linked(random, kind):
    """An expression of this kind, and constants for it."""

    def near(choices):
        expression, constants = random.choice(choices)
        return Lookup(random_path(random, 1), expression) if random.random() < 0.3 else expression, constants

    if kind == "lookup":
        expression, constants = random.choice(TESTED)
        return Lookup(random_path(random, 3), expression), constants
    path = random_path(random, 2)
    if kind == "tags":
        of, constants = near(TAGGED)
        return Summary(path, kind, of), constants
    cells = [near(TESTED) for _ in range(random.choice([0, 0, 1, 2]))]
    where = tuple(RowTest(each, random_condition(random, each, constants)) for each, constants in cells)
    if kind in ("exists", "count"):
        return Summary(path, kind, None, where), [False, True] if kind == "exists" else [0, 1, 2, 4]
    of, constants = near(ORDERED if kind in ("min", "max") else ORDERED[: len(NUMBERS)])
    if kind in ("sum", "mean") and isinstance(constants[1], Decimal):
        constants = list(map(float, constants))
    return Summary(path, kind, of, where), constants


def linked_rules(seed, singles, mixed):
    random, kinds = Random(seed), ("lookup", "exists", "count", "sum", "mean", "min", "max", "tags")

    def single(kind):
        expression, constants = random_linked(random, kind)
        condition = random_condition(random, expression, constants)
        return Rule.single(condition, Feature.tested(expression, condition))

    rules = [single(kind) for kind in kinds for _ in range(singles)]
    for _ in range(mixed):
        first, second, third = random.sample(rules, 3)
        clauses = (first.clauses[0] + second.clauses[0], third.clauses[0])
        rules.append((first & second & third).having(clauses))
    return rules


def reached(path, row, tables):
    rows = [row]
    for join in path:
        rows = [
            other
            for own in rows
            for other in tables[join.table]
            if all(
                own[a.name] is not None and own[a.name] == other[b.name]
                for a, b in zip(join.own, join.other, strict=True)
            )
        ]
    return rows


def passes(expression, condition, row, tables):
    """`tables` has a list of dicts for each name."""
    if isinstance(expression, Lookup):
        verdicts = (
            passes(expression.of, condition, each, tables) for each in reached(expression.path, row, tables)
        )
        return all(verdicts) if condition.missing else any(verdicts)
    value = (
        summary_value(expression, row, tables) if isinstance(expression, Summary) else cell(expression, row)
    )
    if expression.type == "float32" and value is not None:
        value = round(value, 6)  # as it shows
    return accepts(condition, value)


def cell(expression, row):
    if isinstance(expression, StoredColumn | DatePart | Age):
        value = meaning(expression, row)
        return value if value == value else None
    if (text := row[expression.of.name]) is None:
        return None
    if isinstance(expression, ParsedDate):
        return text if text[0].isdigit() else None
    is_split = isinstance(expression, SplitText)
    return [each.strip() for each in text.split(";")] if is_split else re.findall(r"\w+", text.lower())


def summary_value(summary, row, tables):
    rows = [
        each
        for each in reached(summary.path, row, tables)
        if all(passes(test.expression, test.condition, each, tables) for test in summary.where)
    ]
    if (of := summary.of) is None:
        return len(rows) if summary.function == "count" else bool(rows)
    if isinstance(of, Lookup):
        rows, of = [parent for each in rows for parent in reached(of.path, each, tables)], of.of
    values = [value for each in rows if (value := cell(of, each)) is not None]
    if summary.function == "tags":
        return [tag for value in values for tag in (value if of.type == "list" else [value])]
    if summary.function in ("min", "max"):
        return {"min": min, "max": max}[summary.function](values, default=None)
    total = math.fsum(values)
    return round(total, 6) if summary.function == "sum" else round(total / len(values), 6) if values else None
