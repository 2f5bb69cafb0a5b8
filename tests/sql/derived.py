"""A hostile table for derived features, rules over them, and their meaning in plain Python."""

import json
import re
import unicodedata
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fnmatch import fnmatchcase
from math import inf, isfinite, nan
from random import Random
from zoneinfo import ZoneInfo

import pyarrow as pa

from pcquery.rules.columns import Column
from pcquery.rules.conditions import HasAny
from pcquery.rules.expressions import (
    ISO,
    Age,
    DatePart,
    Field,
    Formula,
    ParsedDate,
    ParsedNumber,
    Quantity,
    SplitText,
    StoredColumn,
    TextLength,
    TextMatch,
    TextPieces,
)
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.read.parse import parse_formula
from tests.sql.hostile import random_condition

TODAY = date(2025, 1, 15)  # every age here is pinned to this day
NOTES = [
    "Refund, please", "REFUNDED", "no_refund%", "prefund", "refund\n", "refund\U0001f600now",
    "CAF\u00c9 au lait",
    "cafe\u0301", "cafe", "caf\u00e9s", "\u0412\u041e\u0417\u0412\u0420\u0410\u0422!",
    "\u039f\u0394\u039f\u03a3", "\u03bf\u03b4\u03bf\u03c2.",
    "\u0130STANBUL", "\u0131stanbul", "5 \u212am", "Stra\u00dfe", "STRASSE", "\u8bf7\u9000\u6b3erefund",
    "\u0633\u0644\u0627\u0645\u061f",
    "a.c [x] 100%", "abc", "top up", "top  up", "\u201crefund\u201d ", "", " ",
]  # fmt: skip
WORDS = [
    "refund", "refunded", "caf\u00e9", "cafe", "cafe\u0301", "\u0432\u043e\u0437\u0432\u0440\u0430\u0442",
    "\u03bf\u03b4\u03bf\u03c2", "istanbul", "km",
    "stra\u00dfe", "\u9000\u6b3e", "\u0633\u0644\u0627\u0645", "a.c", "[x]", "100%", "top up", "_", "*",
]  # fmt: skip
MAILS = [
    "a@example.org",
    "B@EXAMPLE.ORG",
    "c@example.org\n",
    "d@exampleXorg",
    "e@sub.example.org",
    "f@M\u00dcLLER.de",
    "example.org",
    "g@a_b.org",
    "h@axb.org",
    "",
]
LINKS = [
    "https://example.org", "HTTP://www.Example.org/Jazz/a.FLAC", "https://example.org:80?q",
    "https://example.org.evil/jazz/",
    "https://other.org/?to=https://example.org/", "Jazz/a.mp3", "/music/Free Jazz/50%/x.mp3\n",
    "C:\\Jazz\\a.flac", "aflac", "",
]  # fmt: skip
CODES = [
    "N7",
    "N712",
    "n712",
    "xN7",
    "N_1",
    "NX1",
    "N%",
    "N[7]",
    "N\\7",
    "N*",
    "${x}1",
    "\U0001f600a",
    " N7",
    "a\nN7",
    "",
]
LENGTHS = [
    "90 min",
    "90.5 min",
    "-3 min",
    "120 mins",
    "90min",
    "90 min\n",
    "90 min ",
    "1 Season",
    "min",
    " min",
    "1.2.3 min",
    "1-2 min",
    "9. min",
    "90",
    "9 min0 min",
    "",
]
AMOUNTS = [
    "42", "-3.5", "+7", ".5", "5.", "1e-05", "2E3", "1e100", "9" * 120, "1.2.3", "1-2", "-", ".", "e5", "1e",
    "4\n", " 42", "0x10", "1_0", "nan", "Infinity", "\uff15", "$1,200.50", "($5)", "-$5", "1,5", "1,2345",
    "1.200,50 $", "",
]  # fmt: skip
TAGGED = ['"a","b, c"', '"a"', "a", 'b,"c d", e', '""', '"a" ; "e"', "a  non-a", " b a ", "'a',b", ""]
# Around both of New York's changes of the clock, and on either side of midnight.
INSTANTS = [
    datetime(2024, 3, 10, 6, 59, 59, 999_999, UTC), datetime(2024, 3, 10, 7, tzinfo=UTC),
    datetime(2024, 11, 3, 5, 30, tzinfo=UTC), datetime(2024, 11, 3, 6, 30, tzinfo=UTC),
    datetime(2024, 11, 3, 7, tzinfo=UTC),
    datetime(2024, 1, 1, 2, tzinfo=UTC), datetime(1984, 7, 31, 23, 59, 59, 999_900, UTC),
    *(datetime(TODAY.year, TODAY.month, TODAY.day, hour, tzinfo=UTC) - timedelta(90) for hour in (0, 23)),
]  # fmt: skip
DAYS = [
    date(1969, 12, 31),
    date(2024, 2, 29),
    date(2024, 3, 10),
    *(TODAY - timedelta(n) for n in (-2, 0, 90, 91)),
]
ISO_DAYS = [
    "1984",
    "1984-04",
    "2024-03-10",
    "2024-03-09T04:59:59+09:00",
    "2024-11-03 22:00",
    "2023-02-29",
    "2024-13-01",
    "2024-03-1x",
    "n/a",
    "",
    str(TODAY),
]
OBJECTS = [
    {"plan": "pro", "seats": 5, "paid": True, "tags": ["a", "b"], "owner": {"full name": "O'Neil",
    "since": "2024-03-10"}},
    {"plan": "Pro", "seats": 2.5, "paid": False, "tags": [],
    "owner": {"full name": "\u00e9\"\\"}, "gr\u00f6\u00dfe": "x, y"},
    {"plan": "pro ", "seats": -1e3, "tags": ["\u00e9", None], "owner": None},
    {"plan": None, "seats": "5", "paid": "true", "tags": "a", "owner": "me"},
    {"plan": 5, "seats": None, "paid": 1, "tags": {"a": "a"}},
    {"plan": {"a": 1}, "PLAN": "pro"},
    {},
]  # fmt: skip
DOCUMENTS = [
    *map(json.dumps, OBJECTS),
    json.dumps(OBJECTS[1], ensure_ascii=False),
    '{"plan": "pro"',
    "[1]",
    "pro",
    "",
]
STRUCT = pa.struct(
    {
        "plan": pa.string(),
        "Odd key": pa.int64(),
        "tags": pa.list_(pa.string()),
        "owner": pa.struct({"paid": pa.bool_()}),
    }
)
STRUCTS = [
    {"plan": "pro", "Odd key": 5, "tags": ["a", "b"], "owner": {"paid": True}},
    {"plan": "Pro", "Odd key": None, "tags": [], "owner": {"paid": False}},
    {"plan": None, "Odd key": -1, "tags": ["b"], "owner": {"paid": None}},
]
COLUMNS = {
    "note": ("text", pa.string(), NOTES),
    "mail": ("text", pa.string(), MAILS),
    "link": ("text", pa.string(), LINKS),
    "code": ("text", pa.string(), CODES),
    "lasts": ("text", pa.string(), LENGTHS),
    "amount": ("text", pa.string(), AMOUNTS),
    "tagged": ("text", pa.string(), TAGGED),
    "zoned": ("timestamptz", pa.timestamp("us", "America/New_York"), INSTANTS),
    "moment": ("timestamp", pa.timestamp("us"), [each.replace(tzinfo=None) for each in INSTANTS]),
    "added": ("date", pa.date32(), DAYS),
    "iso": ("text", pa.string(), ISO_DAYS),
    "day_first": ("text", pa.string(), ["10/03/2024", "2/3/2024", "30/02/2024", "1/2/84", ""]),
    "doc": ("text", pa.string(), DOCUMENTS),
    "meta": ("nested", STRUCT, STRUCTS),
    "labels": ("nested", pa.map_(pa.string(), pa.string()), [[("k", "v")], [("K", "v"), ("k", "w")], [("j",
    "v")], []]),
    "loan": ("integer", pa.int64(), [-7, 0, 1, 3, 2**53]),
    "income": ("float64", pa.float64(), [-2.0, 0.0, 0.1, 2.0, 7.5, nan, inf]),
    "price": ("decimal", pa.decimal128(18, 2),
    [Decimal("0.00"), Decimal("0.10"), Decimal("0.30"), Decimal("9.99")]),
    "flag": ("boolean", pa.bool_(), [True, False]),
}  # fmt: skip
CELLS = {name: StoredColumn(Column(name, kind)) for name, (kind, _, _) in COLUMNS.items()}
ISO_DATE, DAY_FIRST = ParsedDate(CELLS["iso"], ISO), ParsedDate(CELLS["day_first"], "%d/%m/%Y")


def field(column, *keys, holds, map_keys=()):
    return Field(CELLS[column].column, keys, holds, map_keys)


def number(value):
    return float(value) if value is not None and isfinite(value) else None


def ratio(above, below):
    return None if None in (above, below) or not below else above / below


def days(first, last):
    return None if None in (first, last) else float((last - first).days)


def least(*values):
    return min((each for each in values if each is not None), default=None)


# Each formula with its meaning, given a row in which numbers are doubles.
FORMULAS = {
    "loan / income": lambda r: ratio(r["loan"], r["income"]),
    "1 / 3 * loan - -price": lambda r: (
        None if None in (r["loan"], r["price"]) else 1 / 3 * r["loan"] + r["price"]
    ),
    "least(loan, income, 2)": lambda r: least(r["loan"], r["income"], 2.0),
    "CASE WHEN flag THEN abs(loan) ELSE coalesce(nullif(price, 0), 3) END": lambda r: (
        (None if r["loan"] is None else abs(r["loan"])) if r["flag"] else r["price"] or 3.0
    ),
    "date_diff('day', zoned, added)": lambda r: days(
        r["zoned"] and r["zoned"].astimezone(UTC).date(), r["added"]
    ),
    "added - iso": lambda r: days(iso_day(r["iso"]), r["added"]),
    "length(code) + doc.seats": lambda r: (
        None if None in (r["code"], seats := in_json(r["doc"], ["seats"], float)) else len(r["code"]) + seats
    ),
    "income IS NULL OR NOT loan < income": lambda r: (
        r["income"] is None or (None if r["loan"] is None else not r["loan"] < r["income"])
    ),
    "code = 'N7'": lambda r: None if r["code"] is None else r["code"] == "N7",
}
BASE = [
    *(Feature(each, "range") for name, each in CELLS.items() if name != "iso" and each.is_valid),
    Feature(ISO_DATE, "range"),
    Feature(field("doc", "seats", holds="float64"), "range"),
]
MEANINGS = {parse_formula(sql, "", BASE): means for sql, means in FORMULAS.items()}
LOCAL = parse_formula("zoned AT TIME ZONE 'Asia/Kolkata'", "local", BASE)
PARTS = {
    "weekday": [1, 3, 6, 7],
    "hour": [0, 1, 2, 3, 5, 22, 23],
    "month": [1, 3, 7, 11, 12],
    "day": [1, 3, 9, 10, 31],
}
DATED = [
    (CELLS["zoned"], "UTC"), (CELLS["zoned"], "America/New_York"), (CELLS["moment"], ""), (CELLS["added"],
    ""),
    (ISO_DATE, ""), (DAY_FIRST, ""),
]  # fmt: skip
PLAIN = {"42": 42, "-3.5": -3.5, "+7": 7, ".5": 0.5, "5.": 5, "1e-05": 1e-5, "2E3": 2000}
SIGNED = {" 42": 42, "($5)": -5, "-$5": -5}
NUMBERS = {
    ParsedNumber(CELLS["amount"]): PLAIN,
    ParsedNumber(CELLS["amount"], ("$", " ", ")"), ","): PLAIN | SIGNED | {"$1,200.50": 1200.5},
    ParsedNumber(CELLS["amount"], ("$", " ", ")"), ".", ","): SIGNED
    | {"42": 42, "+7": 7, "1e-05": 1e-5, "2E3": 2000, "1,5": 1.5, "1,2345": 1.2345, "1.200,50 $": 1200.5},
}
SPLITS = {
    SplitText(CELLS["tagged"], '"'): ["a", "b, c", "c d", ","],
    SplitText(CELLS["tagged"], ",", quote='"'): ["a", "c d", "e", '"a"'],
    SplitText(CELLS["tagged"], " "): ["a", "non-a", "b"],
}
MATCHES = [
    *(
        TextMatch(CELLS["note"], pattern, True)
        for pattern in ("%refund%", "caf\u00e9%", "refund_", "%\\%", "", " ")
    ),
    *(
        TextMatch(CELLS["note"], pattern, True)
        for pattern in ("\u0432\u043e\u0437%!", "_stanbul", "5 km", "%\u03c3")
    ),
    *(
        TextMatch(CELLS["code"], pattern, False)
        for pattern in ("N7%", "N\\_1", "N\\\\7", "N[7]", "N*", "_a", "a%7", "${x}_")
    ),
]
CONSTANTS = {
    **{each: [-5.0, 1e-5, 1.5, 7.0, 42.0, 1200.5] for each in NUMBERS},
    **SPLITS,
    **{each: [False, True] for each in MATCHES},
    TextPieces(CELLS["note"], "words"): WORDS,
    TextPieces(CELLS["mail"], "mail_domain"): ["example.org", "m\u00fcller.de", "a_b.org"],
    TextPieces(CELLS["link"], "link_domain"): ["example.org", "other.org"],
    TextPieces(CELLS["link"], "folder"): ["Jazz", "Free Jazz", "50%"],
    TextPieces(CELLS["link"], "windows_folder"): ["Jazz", "C:"],
    TextPieces(CELLS["link"], "suffix"): ["flac", "mp3"],
    TextPieces(CELLS["code"], "prefix"): ["N7", "N_", "N%", "N[", "N\\", "N*", "${x}", "\U0001f600"],
    TextPieces(field("doc", "plan", holds="text"), "words"): ["pro", "free"],
    TextLength(CELLS["note"]): [0, 1, 4, 5, 7, 10],
    Quantity(CELLS["lasts"], (" mins", " min")): [-3.0, 9.0, 90.0, 90.5, 120.0],
    **{
        part: constants
        for of, zone in DATED for name, constants in PARTS.items()
        if (part := DatePart(of, name, zone)).is_valid
    },
    DatePart(LOCAL, "hour"): [5, 7, 11, 12],
    DatePart(ParsedDate(field("doc", "owner", "since", holds="text"), ISO), "weekday"): [1, 7],
    **{Age(of, today=TODAY): [-2, 0, 90, 91, 1000] for of, zone in DATED if zone != "UTC"},
    field("doc", "plan", holds="text"): ["pro", "Pro", "5"],
    field("doc", "seats", holds="float64"): [-1000.0, 2.5, 5.0],
    field("doc", "paid", holds="boolean"): [False, True],
    field("doc", "tags", holds="list"): ["a", "b", "\u00e9"],
    field("doc", "owner", "full name", holds="text"): ["O'Neil", "\u00e9\"\\"],
    SplitText(field("doc", "gr\u00f6\u00dfe", holds="text"), ","): ["x", "y", "z"],
    field("meta", "plan", holds="text"): ["pro", "Pro"],
    field("meta", "Odd key", holds="integer"): [-1, 0, 5],
    field("meta", "tags", holds="list"): ["a", "b"],
    field("meta", "owner", "paid", holds="boolean"): [False, True],
    field("labels", "k", holds="text", map_keys=(0,)): ["v", "w"],
    **{each: [False, True] if each.type == "boolean" else [-3.5, 0.0, 0.1, 0.5, 2.0, 3.0, 90.0]
    for each in MEANINGS},
}  # fmt: skip
ROLES = {"list": "tags", "text": "category", "boolean": "category"}
FEATURES = tuple(Feature(each, ROLES.get(each.type, "range")) for each in CONSTANTS)


def derived_table(rows=60):
    """Every cell of every column occurs."""
    random = Random(0)
    cells = {
        name: pa.array(random.sample(([*values, None] * rows)[:rows], rows), kind)
        for name, (_, kind, values) in COLUMNS.items()
    }
    return pa.table({"id": pa.array(range(rows), pa.int32()), **cells})


def derived_rules(singles=3, mixed=10):
    """Each tag by itself, some random conditions on each feature, and then longer rules."""
    random = Random(1)

    def condition(feature):
        return random_condition(random, feature, CONSTANTS[feature.expression])

    rules = [
        [[HasAny(each.name, (tag,))]]
        for each in FEATURES
        if each.role == "tags"
        for tag in CONSTANTS[each.expression]
    ]
    rules += [[[condition(each)]] for each in FEATURES for _ in range(singles)]
    rules += [[list(map(condition, random.sample(FEATURES, 2))) for _ in range(2)] for _ in range(mixed)]
    return [Rule(features=FEATURES).having(tuple(map(tuple, clauses))) for clauses in rules]


def iso_day(text):
    try:
        return date.fromisoformat(text[:10]) if len(text or "") >= 10 else None
    except ValueError:
        return None


def in_json(text, keys, kind):
    try:
        node = json.loads(text or "", parse_int=float)
    except ValueError:
        return None
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node if type(node) is kind else None


def has_piece(piece, text, tag):
    if piece == "words":
        text, tag = (unicodedata.normalize("NFC", each) for each in (text, tag))
    small = "".join(letter.lower()[0] for letter in text).replace("\u03c2", "\u03c3")
    if piece == "words":
        tag, joins = (
            tag.replace("\u03c2", "\u03c3"),
            lambda letter: letter == "\u0301" or (letter.isalnum() and letter < "\u3000"),
        )
        places = [at for at in range(len(small)) if small.startswith(tag, at)]
        return any(
            tag > "\u3000" or not any(map(joins, small[max(at - 1, 0) : at] + small[at + len(tag) :][:1]))
            for at in places
        )
    if piece == "link_domain":
        return small.startswith("http") and re.split("[/:?#]", small)[3].removeprefix("www.") == tag
    return {
        "mail_domain": small.endswith(f"@{tag}"),
        "suffix": small.endswith(f".{tag}"),
        "prefix": text.startswith(tag),
        "folder": tag in text.split("/")[:-1],
        "windows_folder": tag in text.split("\\")[:-1],
    }[piece]


def meaning(expression, row):
    """The expression's value for a row of Python values; None if it is missing."""
    if isinstance(expression, StoredColumn):
        return row[expression.name]
    if isinstance(expression, Field):
        node = row[expression.column.name]
        if expression.is_json:
            return in_json(
                node,
                expression.keys,
                {"text": str, "float64": float, "boolean": bool, "list": list}[expression.holds],
            )
        for key in expression.keys:
            node = dict(node or {}).get(key)
        return node
    if expression == LOCAL:
        return row["zoned"] and row["zoned"].astimezone(ZoneInfo("Asia/Kolkata"))
    if isinstance(expression, Formula):
        return MEANINGS[expression](row | {name: number(row[name]) for name in ("loan", "income", "price")})
    if (cell := meaning(expression.of, row)) is None:
        return None
    match expression:
        case TextPieces():
            return [tag for tag in CONSTANTS[expression] if has_piece(expression.piece, cell, tag)]
        case SplitText():
            pieces = [piece.strip(" ") for piece in cell.split(expression.separator)]
            quoted = (re.fullmatch('"(.+)"', piece) if expression.quote else None for piece in pieces)
            tags = [found[1] if found else piece for found, piece in zip(quoted, pieces, strict=True)]
            return [tag for tag in tags if tag not in ("", ",", ";")]
        case ParsedNumber():
            return NUMBERS[expression].get(cell)
        case TextMatch():
            text = "".join(letter.lower()[0] for letter in cell) if expression.any_case else cell
            wild = {"%": "*", "_": "?"}
            return fnmatchcase(
                text,
                "".join(
                    wild.get(token) or f"[{token[-1]}]".replace("[!]", "!") for token in expression.tokens
                ),
            )
        case TextLength():
            return len(cell)
        case Quantity():
            found = re.fullmatch(r"(-?\d+(\.\d+)?) mins?", cell)
            return float(found[1]) if found else None
        case ParsedDate(format="iso"):
            return datetime.fromisoformat(cell).replace(tzinfo=None) if len(cell) > 10 else iso_day(cell)
        case ParsedDate():
            return {"10/03/2024": date(2024, 3, 10), "2/3/2024": date(2024, 3, 2)}.get(cell)
        case Age():
            moment = cell.astimezone(UTC) if getattr(cell, "tzinfo", None) else cell
            days = expression.today.toordinal() - moment.toordinal()
            return None if expression.is_past and days < 0 else days
    moment = cell.astimezone(ZoneInfo(expression.zone)) if expression.zone else cell
    return moment.isoweekday() if expression.part == "weekday" else getattr(moment, expression.part, None)
