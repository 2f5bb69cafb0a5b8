"""Which expression a piece of DuckDB's SQL is: as we write it, or as people do."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import get_args

import sqlglot
from sqlglot import exp

from pcquery.rules.expressions import (
    Age,
    DatePart,
    Expression,
    Field,
    Formula,
    ParsedDate,
    Quantity,
    StoredColumn,
    TextLength,
    TextPieces,
)
from pcquery.rules.expressions.dates import CYCLES, is_dated
from pcquery.rules.expressions.formulas import Operand
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.expressions.texts import Piece
from pcquery.rules.patterns import TextPattern
from pcquery.rules.rule import Feature, Role
from pcquery.rules.zones import is_zone
from pcquery.sql.dialects import dialect_named
from pcquery.sql.nodes import Node
from pcquery.sql.read.constants import read_constant
from pcquery.sql.write.operands import SqlRow

_PROBES = ("q", "\u0642", "\u65e5")  # a word for each kind of pattern, which the pattern has nowhere else
_FUNCTIONS = {
    "weekday": ("isodow", "dayname"),
    "hour": ("hour",),
    "month": ("month", "monthname"),
    "day": ("day", "dayofmonth"),
}


class CellNames:
    """Rewrites a tree so that each field is a column, named by its label, as is each date in text."""

    def __init__(self, features: Sequence[Feature]) -> None:
        cells = [cell for feature in features for cell in cells_of(feature.expression)]
        self._labels = {cell.label.casefold(): cell.label for cell in cells if isinstance(cell, Field)}
        self._ours: dict[str, str] = {}
        row = SqlRow(dialect_named("duckdb"))
        for cell in sorted(cells, key=lambda cell: isinstance(cell, ParsedDate)):
            if isinstance(cell, ParsedDate) or (isinstance(cell, Field) and cell.is_json):
                self._ours[_spelling(self.plain(_reparsed(row.moment(row.operand(cell)))))] = cell.label

    def plain(self, node: Node) -> Node:
        if (keys := _path(node)) and (label := self._labels.get(".".join(keys).casefold())):
            return exp.column(label, quoted=True)
        for child in list(node.iter_expressions()):
            if (changed := self.plain(child)) is not child:
                child.replace(changed)
        if isinstance(node, exp.Case) and (label := self._ours.get(_spelling(node))):
            return exp.column(label, quoted=True)
        return node

    def same(self, typed: Node, ours: Node | str, by_name: bool = False) -> bool:
        """Whether a `plain` tree is the same as ours. Unless `by_name`, both are known to be of one cell."""
        column = None if by_name else "c"
        return _spelling(typed, column) == _spelling(self.plain(_reparsed(ours)), column)


def cells_of(expression: Expression) -> Iterator[Operand]:
    """Those that it reads in the row itself, and the dates in them."""
    if isinstance(expression, StoredColumn | Field | ParsedDate):
        yield expression
    if isinstance(expression, Formula):
        yield from (cell for step in expression.steps if step.operand for cell in cells_of(step.operand))
    elif not isinstance(expression, StoredColumn | Field | Linked):
        yield from cells_of(expression.of)


def derivable(cell: Operand, node: Node) -> Iterator[Feature]:
    """The features of a cell that a test might be of. Its constants may be a zone or units."""
    texts = list(dict.fromkeys(each.name for each in node.find_all(exp.Literal) if each.is_string))
    found: list[tuple[Expression, Role]] = []
    if is_dated(cell):
        zones = [*filter(is_zone, texts), "UTC"] if cell.type == "timestamptz" else [""]
        parts = [DatePart(cell, part, zone) for zone in zones for part in CYCLES]
        found += [(each, "category" if each.is_named else "range") for each in parts]
        found += [(Age(cell, today=day), "range") for day in (None, *_days_among(texts))]
    if not isinstance(cell, ParsedDate):
        units = [each.expression.name for each in node.find_all(exp.Replace)]
        found += [(TextPieces(cell, piece), "tags") for piece in get_args(Piece)]
        found += [(TextLength(cell), "range"), (Quantity(cell, tuple(reversed(units))), "range")]
    return (Feature(expression, role) for expression, role in found if expression.is_valid)


def _days_among(texts: Sequence[str]) -> Iterator[date]:
    for text in texts:
        with suppress(ValueError):
            yield date.fromisoformat(text)


def other_spellings(expression: Expression) -> Iterator[str]:
    """As people write it, with ``c`` for the cell."""
    if isinstance(expression, Age):
        today = f"DATE '{expression.today}'" if expression.today else "current_date"
        yield from (f"{today} - c", f"{today} - CAST(c AS DATE)", f"date_diff('day', c, {today})")
    if isinstance(expression, DatePart):
        zone, functions = expression.zone, _FUNCTIONS[expression.part]
        moments = [f"timezone('{zone}', c)", f"c AT TIME ZONE '{zone}'"] * bool(zone) + ["c"] * (
            zone in ("", "UTC")
        )
        for moment in moments:
            yield from (f"{function}({moment})" for function in functions)
            yield from (f"extract({functions[0]} FROM {moment})", f"date_part('{functions[0]}', {moment})")


def days_back(node: Node) -> int | None:
    """How many days before today a date such as ``current_date - 90`` is."""
    node = node.unnest()
    if isinstance(node, exp.CurrentDate) or (
        isinstance(node, exp.Anonymous) and node.name.lower() == "today"
    ):
        return 0
    if not isinstance(node, exp.Sub | exp.Add) or (start := days_back(node.this)) is None:
        return None
    amount = node.expression.unnest()
    length = (
        {"DAY": 1, "WEEK": 7}.get(amount.text("unit").upper().removesuffix("S"))
        if isinstance(amount, exp.Interval)
        else 1
    )
    count = amount.this.name if isinstance(amount, exp.Interval) else amount.name * amount.is_number
    if not (length and re.fullmatch(r"[0-9]{1,7}", count)):
        return None
    return start + length * int(count) * (1 if isinstance(node, exp.Sub) else -1)


def pieces_in(node: Node, expression: TextPieces) -> tuple[str, ...]:
    """The tags that a test may be asking for. The text that a regular expression runs on is not checked."""
    if isinstance(node, exp.StartsWith | exp.Like):
        if expression.piece != "prefix" or not isinstance(node.this, exp.Column):
            return ()
        text = str(read_constant(node.expression))
        if isinstance(node, exp.StartsWith):
            return (text,)
        return (text[:-1],) if re.fullmatch("[^%_]+%", text) else ()
    pattern = str(read_constant(node.expression))
    for probe in _PROBES:
        head, between, tail = expression.patterns([probe, probe])[0].regex(lowers_all=True).split(probe)
        if pattern.startswith(head) and pattern.endswith(tail):
            choices = re.split(rf"(?<!\[){re.escape(between)}", pattern[len(head) : len(pattern) - len(tail)])
            tags = list(map(_unescaped, choices))
            if all(_is_literal(choice, tag) for choice, tag in zip(choices, tags, strict=True)):
                return tuple(
                    tag
                    for tag in tags
                    if tag == (nfc := unicodedata.normalize("NFC", tag)) or nfc not in tags
                )
    return ()


def _is_literal(pattern: str, text: str) -> bool:
    return pattern in (
        TextPattern((text,), any_case=case).regex(lowers_all=True)[1:-1] for case in (False, True)
    )


def _unescaped(pattern: str) -> str:
    pattern = re.sub(r"\[\u03c3\u03c2\]$", "\u03c2", pattern).replace("[\u03c3\u03c2]", "\u03c3")
    return re.sub(r"\\(.)|\[(.)\]", r"\1\2", pattern, flags=re.DOTALL)


def _path(node: Node) -> list[str]:
    """The column and the keys of ``meta.plan``, ``meta['plan']`` or ``meta ->> 'plan'``."""
    if isinstance(node, exp.Column):
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot):
        keys = [node.expression.name]
    elif isinstance(node, exp.Bracket) and node.expressions[0].is_string:
        keys = [node.expressions[0].name]
    elif isinstance(node, exp.JSONExtract | exp.JSONExtractScalar) and not node.find_ancestor(exp.Case):
        keys = [each.name for each in node.expression.find_all(exp.JSONPathKey)]
    else:
        return []
    return [*start, *keys] if (start := _path(node.this.unnest())) else []


def _reparsed(node: Node | str) -> Node:
    return _parsed(node if isinstance(node, str) else dialect_named("duckdb").sql(node)).copy()


@lru_cache(1024)
def _parsed(sql: str) -> Node:
    return sqlglot.parse_one(sql, dialect="duckdb")


def _spelling(node: Node, column: str | None = None) -> str:
    """One for all the ways to write the same tree, perhaps with one name for every column."""
    tree = exp.Paren(this=node.unnest().copy())
    for each in list(tree.find_all(exp.Column)):
        each.replace(exp.column(column or each.name.casefold(), quoted=True))
    return tree.sql("duckdb", comments=False)
