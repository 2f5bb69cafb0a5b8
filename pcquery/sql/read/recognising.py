"""Recognise which expression a piece of DuckDB's SQL stands for.

There is no grammar for each kind of expression. The reader lists the expressions that the SQL might be,
writes each one as pcquery would, and compares the trees. So whatever pcquery prints for a known feature reads
back.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date
from functools import lru_cache
from typing import get_args

import sqlglot
from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.rules.expressions import (
    Age,
    DatePart,
    Expression,
    Field,
    Formula,
    ParsedDate,
    ParsedNumber,
    Quantity,
    StoredColumn,
    TextLength,
    TextPieces,
)
from pcquery.rules.expressions.base import Derived
from pcquery.rules.expressions.dates import CYCLES, is_dated
from pcquery.rules.expressions.formulas import MIN_SIZE_EXPONENT, Operand, Sizes
from pcquery.rules.expressions.texts import Piece
from pcquery.rules.rule import Feature, Role
from pcquery.rules.zones import is_zone
from pcquery.sql.dialects import dialect_named
from pcquery.sql.dialects.base import within_sizes
from pcquery.sql.nodes import Node, word
from pcquery.sql.write.operands import SqlRow

_ITEMS_AS_JSON = exp.Literal.string('["JSON"]')
_PART_FUNCTIONS = {
    "weekday": ("isodow", "dayname"),
    "hour": ("hour",),
    "month": ("month", "monthname"),
    "day": ("day", "dayofmonth"),
}


class CellNames:
    """This rewrites a tree so that each field, and each date or number in text, is a labelled column."""

    def __init__(self, features: Sequence[Feature]) -> None:
        cells = [cell for feature in features for cell in cells_of(feature.expression)]
        self._labels = {cell.label.casefold(): cell.label for cell in cells if isinstance(cell, Field)}
        self._ours: dict[str, str] = {}
        row = duckdb_row()
        for cell in sorted(cells, key=lambda cell: isinstance(cell, ParsedDate | ParsedNumber)):
            if isinstance(cell, ParsedDate | ParsedNumber) or (isinstance(cell, Field) and cell.is_json):
                self._ours[_canonical(self.plain(_reparsed(row.moment(row.operand(cell)))))] = cell.label

    def plain(self, node: Node) -> Node:
        if (guarded := _without_guard(node)) is not None:
            return self.plain(guarded)
        if (keys := _field_path(node)) and (label := self._labels.get(".".join(keys).casefold())):
            return exp.column(label, quoted=True)
        for child in list(node.iter_expressions()):
            if (changed := self.plain(child)) is not child:
                child.replace(changed)
        if isinstance(node, exp.Case) and (label := self._ours.get(_canonical(node))):
            return exp.column(label, quoted=True)
        return node

    def same(self, typed: Node, ours: Node | str, by_name: bool = False) -> bool:
        """Tell whether a `plain` tree equals ours. Unless `by_name`, the names of columns are ignored."""
        column = None if by_name else "c"
        return _canonical(typed, column) == _canonical(self.plain(_reparsed(ours)), column)


def duckdb_row() -> SqlRow:
    """Return a row in DuckDB's dialect, with which to write the SQL that typed SQL is compared with."""
    return SqlRow(dialect_named("duckdb"))


def cells_of(expression: Expression) -> Iterator[Operand]:
    """Yield the cells that an expression reads in the row itself, and the dates or numbers in them."""
    if isinstance(expression, StoredColumn | Field | ParsedDate | ParsedNumber):
        yield expression
    if isinstance(expression, Formula):
        yield from (cell for step in expression.steps if step.operand for cell in cells_of(step.operand))
    elif isinstance(expression, Derived):
        yield from cells_of(expression.of)


def derivable(cell: Operand, node: Node) -> Iterator[Feature]:
    """Yield the features of a cell that a test may be about. Its strings may name a zone, day or unit."""
    texts = list(dict.fromkeys(text.name for text in node.find_all(exp.Literal) if text.is_string))
    found: list[tuple[Expression, Role]] = []
    if is_dated(cell) and not isinstance(cell, ParsedNumber):
        zones = [*filter(is_zone, texts), "UTC"] if cell.type == "timestamptz" else [""]
        parts = [DatePart(cell, part, zone) for zone in zones for part in CYCLES]
        found += [(part, "category" if part.is_named else "range") for part in parts]
        found += [(Age(cell, today=day), "range") for day in (None, *_days_among(texts))]
    if not isinstance(cell, ParsedDate | ParsedNumber):
        units = [call.expression.name for call in node.find_all(exp.Replace)]
        found += [(TextPieces(cell, piece), "tags") for piece in get_args(Piece)]
        found += [(TextLength(cell), "range"), (Quantity(cell, tuple(reversed(units))), "range")]
    return (Feature(expression, role) for expression, role in found if expression.is_valid)


def _days_among(texts: Sequence[str]) -> Iterator[date]:
    for text in texts:
        with suppress(ValueError):
            yield date.fromisoformat(text)


def other_spellings(expression: Expression) -> Iterator[str]:
    """Yield the ways in which people write an expression, with ``c`` for the cell."""
    if isinstance(expression, Age):
        today = f"DATE '{expression.today}'" if expression.today else "current_date"
        yield from (f"{today} - c", f"{today} - CAST(c AS DATE)", f"date_diff('day', c, {today})")
    if isinstance(expression, DatePart):
        zone, functions = expression.zone, _PART_FUNCTIONS[expression.part]
        moments = [f"timezone('{zone}', c)", f"c AT TIME ZONE '{zone}'"] if zone else []
        if zone in ("", "UTC"):
            moments.append("c")
        for moment in moments:
            yield from (f"{function}({moment})" for function in functions)
            yield from (f"extract({functions[0]} FROM {moment})", f"date_part('{functions[0]}', {moment})")


def _without_guard(node: Node) -> Node | None:
    """Return what a guard of ours stands around, or None if the node is no such guard.

    A rule always has these guards, so SQL means the same with them and without.
    """
    if isinstance(node, exp.Anonymous) and node.name.lower() == "to_json" and not node.find(exp.Column):
        return next(iter(node.expressions), None)
    if node == _ITEMS_AS_JSON and isinstance(node.parent, exp.Func):
        return exp.Literal.string('["VARCHAR"]')
    if not isinstance(node, exp.Case) or node.this or node.args.get("default"):
        return None
    test, value = node.args["ifs"][-1].this, node.args["ifs"][-1].args["true"]
    dialect, cell = dialect_named("duckdb"), word(value.sql("duckdb"))
    guards = [dialect.finite(cell), dialect.json_document(Column("", "text"), cell)]
    power = re.fullmatch(r"1e\+(\d+)", test.expression.name) if isinstance(test, exp.LT) else None
    if power and int(power[1]) >= MIN_SIZE_EXPONENT:
        smallest = (0.0, float(f"1e-{power[1]}"))
        guards += [within_sizes(cell, cell, Sizes(float(power[0]), small)) for small in smallest]
    return value if any(_canonical(node) == _canonical(_reparsed(guard)) for guard in guards) else None


def _field_path(node: Node) -> list[str]:
    """Return the column and the keys of ``meta.plan``, ``meta['plan']`` or ``meta ->> 'plan'``."""
    if isinstance(node, exp.Column):
        return [part.name for part in node.parts]
    if isinstance(node, exp.Dot):
        keys = [node.expression.name]
    elif isinstance(node, exp.Bracket) and node.expressions[0].is_string:
        keys = [node.expressions[0].name]
    elif isinstance(node, exp.JSONExtract | exp.JSONExtractScalar) and not node.find_ancestor(exp.Case):
        keys = [key.name for key in node.expression.find_all(exp.JSONPathKey)]
    else:
        return []
    return [*start, *keys] if (start := _field_path(node.this.unnest())) else []


def _reparsed(node: Node | str) -> Node:
    return _parsed(node if isinstance(node, str) else dialect_named("duckdb").sql(node)).copy()


@lru_cache(1024)
def _parsed(sql: str) -> Node:
    return sqlglot.parse_one(sql, dialect="duckdb")


def _canonical(node: Node, column: str | None = None) -> str:
    """Write a tree in a form that ignores quotes and letter case. `column` replaces each column's name."""
    tree = exp.Paren(this=node.unnest().copy())
    for named in list(tree.find_all(exp.Column)):
        named.replace(exp.column(column or named.name.casefold(), quoted=True))
    return tree.sql("duckdb", comments=False)
