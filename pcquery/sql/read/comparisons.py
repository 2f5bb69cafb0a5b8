"""Read one typed test, such as ``tempo < 100``, as a condition on a given feature.

The constants of the test become values of the feature's type. A test that is about some other feature raises
`NotThisFeature`, so that the caller can try the next one.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.columns import Value
from pcquery.rules.conditions import Condition, HasAny, NoneOf, OneOf, Range
from pcquery.rules.expressions import Age, Formula, ParsedNumber, TextPieces
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.expressions.texts import OTHER_CASES
from pcquery.rules.patterns import TextPattern
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed
from pcquery.sql.dialects import dialect_named
from pcquery.sql.nodes import COMPARISONS, Node, no
from pcquery.sql.read.recognising import CellNames, duckdb_row, other_spellings
from pcquery.sql.read.trees import excerpt
from pcquery.sql.write.operands import SqlOperand, sql_operand

_NULL_SAFE = (exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is)
_OPERATORS: dict[type, str] = {kind: operator for operator, kind in COMPARISONS.items()}
VALUE_TESTS = (exp.In, exp.Between, *_NULL_SAFE, *_OPERATORS)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}

_SECONDS_PER_UNIT = {"millisecond": "0.001", "second": "1", "minute": "60", "hour": "3600", "day": "86400"}
_PROBES = ("q", "\u0642", "\u65e5")  # a word for each kind of pattern, which the pattern has nowhere else


class NotThisFeature(Exception):
    """The test is about some other feature."""


def unsupported(node: Node) -> InputError:
    return InputError(
        f"A rule cannot hold {excerpt(node)}; compare a column or a formula with constants, "
        "using =, <>, <, >, IN, BETWEEN, IS NULL, LIKE, ILIKE or list_has_any."
    )


@dataclass(frozen=True)
class ConditionReader:
    feature: Feature
    cells: CellNames

    @cached_property
    def _ours(self) -> SqlOperand:
        assert not isinstance(self.feature.expression, Linked)
        return sql_operand(self.feature.expression, duckdb_row())

    def condition(self, node: Node, outcome: bool) -> Condition:
        """Return the condition that accepts the values for which a test has this outcome."""
        if (invalid := self._tests_for_invalid(node)) is not None:
            missing = OneOf(self.feature.name, (), missing=True)
            return missing if invalid == outcome else missing.negated()
        condition = self._true_for(node)
        lists_null = isinstance(node, exp.In) and any(isinstance(item, exp.Null) for item in node.expressions)
        if lists_null and not outcome:
            raise InputError(
                "NOT IN with NULL in its list selects no rows; take NULL out, and add IS NOT NULL."
            )
        if outcome != isinstance(node, exp.NullSafeNEQ):
            return condition
        if isinstance(node, (*_NULL_SAFE, exp.Coalesce)):
            return condition.negated()
        return replace(condition.negated(), missing=False)  # a comparison is neither true nor false there

    def _true_for(self, node: Node) -> Condition:
        feature, name = self.feature, self.feature.name
        if isinstance(node, exp.Column) and feature.type == "boolean" and self._is_value(node):
            return OneOf(name, (True,))
        if isinstance(node, exp.RegexpLike | exp.Like | exp.StartsWith):
            return self._read_pieces(node)
        if isinstance(node, exp.ArrayContains | exp.ArrayOverlaps | exp.Coalesce) or node.args.get("field"):
            return self._read_tags(node)
        if type(node) not in VALUE_TESTS:
            raise NotThisFeature
        cell, other, operator = node.this, node.args.get("expression"), _OPERATORS.get(type(node), "=")
        if other is not None and other.find(exp.Column):
            cell, other, operator = other, cell, _MIRRORED.get(operator, operator)
        is_between = isinstance(node, exp.Between)
        ends: list[Any] = [node.args["low"], node.args["high"]] if is_between else node.expressions or [other]
        if any(end.find(exp.Column) for end in ends):
            raise NotThisFeature
        if isinstance(cell.unnest(), exp.Column) and all(_days_back(end) is not None for end in ends):
            return self._read_age(node, ends, operator)
        if not self._is_value(cell):
            raise NotThisFeature
        if isinstance(other, exp.Null) and isinstance(node, _NULL_SAFE):
            return OneOf(name, (), missing=True)
        if feature.role == "tags":
            raise self._needs_tag_test()
        is_equality = isinstance(node, exp.EQ | exp.NEQ | exp.In)
        if (
            isinstance(feature.expression, ParsedNumber)
            and is_equality
            and any(end.is_string for end in ends)
        ):
            raise NotThisFeature  # It asks for the text as it is.
        if isinstance(node, exp.In):
            ends = [end for end in ends if not isinstance(end, exp.Null)]
        return self._read_comparison(node, [read_value(end, feature) for end in ends], operator)

    def _read_comparison(self, node: Node, values: list[Any], operator: str) -> Condition:
        name = self.feature.name
        if isinstance(node, exp.Between):
            return Range(name, values[0], values[1], includes_high=True)
        if operator in ("=", "<>"):
            return (OneOf if operator == "=" else NoneOf)(name, tuple(sorted(set(values))))
        if operator in (">", ">="):
            return Range(name, low=values[0], includes_low=operator == ">=")
        return Range(name, high=values[0], includes_high=operator == "<=")

    def _read_age(self, node: Node, ends: list[Node], operator: str) -> Condition:
        """Read a test such as ``added >= current_date - 90``. The later the date, the smaller its age."""
        expression = self.feature.expression
        if not isinstance(expression, Age) or expression.today:
            raise NotThisFeature
        if expression.of.type in ("timestamp", "timestamptz") and operator not in (">=", "<"):
            raise InputError(
                f"Column {expression.of.label!r} holds times, and a rule counts whole days back; compare it "
                "with current_date by >= or <."
            )
        return self._read_comparison(
            node, [_days_back(end) for end in reversed(ends)], _MIRRORED.get(operator, operator)
        )

    def _read_pieces(self, node: Node) -> Condition:
        expression = self.feature.expression
        if not isinstance(expression, TextPieces) or not (tags := _pieces_in(node, expression)):
            raise NotThisFeature
        if not all(map(expression.can_give, tags)):
            raise InputError(
                f"No text can match all of {listed(list(map(repr, tags)), 5)}; write them in lower case."
            )
        if isinstance(node, exp.RegexpLike):
            ours = self._ours.has_any(tags[:1])
            if node.args.get("flag") or ours is None or not self.cells.same(node.this, ours.expressions[0]):
                raise NotThisFeature
        return HasAny(self.feature.name, tuple(sorted(set(tags))))

    def _read_tags(self, node: Node) -> Condition:
        test = node.find(exp.ArrayOverlaps) if isinstance(node, exp.Coalesce) else node
        if test is None or self.feature.role != "tags" or isinstance(self.feature.expression, TextPieces):
            raise NotThisFeature
        items, wanted = (
            (test.args["field"], test.this) if isinstance(test, exp.In) else (test.this, test.expression)
        )
        listed_tags = wanted.expressions if isinstance(wanted, exp.Array) else [wanted]
        tags = [read_constant(tag) for tag in listed_tags]
        if not all(isinstance(tag, str) for tag in tags):
            raise unsupported(node)
        named = list(map(str, tags))
        if not isinstance(items, exp.Column):  # Our own SQL also names each tag in its quotes.
            named = list(filter(self.feature.expression.can_give, named)) or named
        ours = self._ours.has_any(named)
        if not (isinstance(items, exp.Column) or (ours is not None and self.cells.same(node, ours))):
            raise self._needs_tag_test()
        return HasAny(self.feature.name, tuple(sorted(set(named))))

    def _needs_tag_test(self) -> InputError:
        name, dialect = self.feature.expression.label, dialect_named("duckdb")
        example = f"list_has_any({dialect.sql(dialect.identifier(name))}, ['a', 'b'])"
        return InputError(f"Column {name!r} holds tags; test it as in {example}.")

    def _is_value(self, node: Node) -> bool:
        """Tell whether a node is the feature's value: by name, in our own SQL, or as people write it."""
        expression, node = self.feature.expression, node.unnest()
        is_cast = isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.NUMERIC_TYPES)
        if isinstance(expression, ParsedNumber) and is_cast:
            node = node.this.unnest()
        if isinstance(node, exp.Column):
            return expression.label.casefold() == node.name.casefold() and (
                not isinstance(expression, TextPieces) or isinstance(node.parent, exp.Is)
            )
        if isinstance(expression, Formula):
            return self.cells.same(node, self._ours.value, by_name=True)
        spellings: list[Node | str] = [self._ours.value, *other_spellings(expression)]
        return any(self.cells.same(node, spelling) for spelling in spellings)

    def _tests_for_invalid(self, node: Node) -> bool | None:
        """Return True for a test for NaN, False for our own test that a text is a date, and else None."""
        if isinstance(node, exp.IsNan) and self._is_value(node.this):
            return True
        invalid = self._ours.invalid
        return False if invalid is not None and self.cells.same(node, no(invalid)) else None


def _days_back(node: Node) -> int | None:
    """Count how many days before today a date such as ``current_date - 90`` is."""
    node = node.unnest()
    if isinstance(node, exp.CurrentDate) or (
        isinstance(node, exp.Anonymous) and node.name.lower() == "today"
    ):
        return 0
    if not isinstance(node, exp.Sub | exp.Add) or (start := _days_back(node.this)) is None:
        return None
    amount = node.expression.unnest()
    if isinstance(amount, exp.Interval):
        length = {"DAY": 1, "WEEK": 7}.get(amount.text("unit").upper().removesuffix("S"))
        count = amount.this.name
    else:
        length, count = 1, amount.name if amount.is_number else ""
    if not (length and re.fullmatch(r"[0-9]{1,7}", count)):
        return None
    return start + length * int(count) * (1 if isinstance(node, exp.Sub) else -1)


def _pieces_in(node: Node, expression: TextPieces) -> tuple[str, ...]:
    """Return the tags that a test may be asking for. The caller checks the text that it runs on."""
    if isinstance(node, exp.StartsWith | exp.Like):
        if expression.piece != "prefix" or not isinstance(node.this, exp.Column):
            return ()
        text = str(read_constant(node.expression))
        if isinstance(node, exp.StartsWith):
            return (text,)
        return (text[:-1],) if re.fullmatch("[^%_]+%", text) else ()
    # A class of letters may leave their other cases unsaid.
    pattern = str(read_constant(node.expression)).replace("\u212c]", f"\u212c{OTHER_CASES}]")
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


def read_value(node: Node, feature: Feature) -> Value:
    constant = read_constant(node)
    expression = feature.expression
    for value in expression.domain:  # such as 'Sunday'
        if constant == expression.spelled(value):
            return value
    kind = "iso" if feature.is_iso_date else feature.type
    try:
        return _VALUE_READERS[kind](constant)
    except (ValueError, TypeError, ArithmeticError, KeyError):
        held = "dates" if kind == "iso" else f"{kind} values"
        step = "put it in single quotes" if kind == "text" else "correct it"
        raise InputError(
            f"Column {feature.expression.label!r} holds {held}, and {node.sql('duckdb')!r} is none; {step}."
        ) from None


def read_constant(node: Node) -> str | bool | Decimal:
    """Read a constant as it was written, whatever it was cast to."""
    node = node.unnest()
    if isinstance(node, exp.Null):
        raise InputError("Nothing equals NULL; test for a missing value with IS NULL.")
    if isinstance(node, exp.Boolean) or node.is_string:
        return node.this
    if isinstance(node, exp.Literal):
        return Decimal(node.this)
    if isinstance(node, exp.Neg) and isinstance(number := read_constant(node.this), Decimal):
        return number.copy_negate()
    if isinstance(node, exp.Cast) and not node.to.is_type(*exp.DataType.INTEGER_TYPES):
        return read_constant(node.this)
    if isinstance(node, exp.Interval):
        return f"{read_constant(node.this)} {node.text('unit')}"
    if isinstance(node, exp.DPipe):
        return "".join(str(read_constant(part)) for part in node.flatten())
    if isinstance(node, exp.Chr) and node.expressions[0].is_int and 0 <= node.expressions[0].to_py() < 0xD800:
        return chr(node.expressions[0].to_py())
    raise InputError(
        f"A rule cannot hold {node.sql('duckdb')[:80]!r}; write out the value that it stands for."
    )


def _text(constant: Any) -> str:
    if not isinstance(constant, str):
        raise TypeError
    return constant


def _boolean(constant: Any) -> bool:
    return {"true": True, "false": False, "1": True, "0": False}[str(constant).lower()]


def _float(constant: Any) -> float:
    if isinstance(constant, bool) or math.isnan(value := float(constant)):
        raise ValueError
    return value


def _decimal(constant: Any) -> Decimal:
    if not abs(_float(constant)) < 1e39:
        raise ValueError
    return Decimal(constant)


def _integer(constant: Any) -> int | float:
    number = _decimal(constant)
    return int(number) if number == number.to_integral_value() else float(number)


def _iso(constant: Any) -> str:
    if not re.match(r"\d{4}", str(constant)):
        raise ValueError
    return str(constant)


def _date(constant: Any) -> date:
    moment = _timestamp(constant)
    if moment.time() != time.min:
        raise ValueError
    return moment.date()


def _timestamp(constant: Any) -> datetime:
    return _instant(constant).replace(tzinfo=None)


def _instant(constant: Any) -> datetime:
    """Read a time. Without an offset it is in UTC, so that the rule means the same everywhere."""
    moment = datetime.fromisoformat(_text(constant))
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def _duration(constant: Any) -> timedelta:
    words = _text(constant).lower().split()
    if len(words) == 1:
        hours, minutes, seconds = words[0].split(":")
        words = [hours, "hour", minutes, "minute", seconds, "second"]
    parts = zip(words[::2], words[1::2], strict=True)
    total = sum(Decimal(count) * Decimal(_SECONDS_PER_UNIT[unit.removesuffix("s")]) for count, unit in parts)
    return timedelta(microseconds=int(total * 10**6))


_VALUE_READERS: dict[str, Callable[[Any], Value]] = {
    "text": _text,
    "boolean": _boolean,
    "integer": _integer,
    "float32": _float,
    "float64": _float,
    "decimal": _decimal,
    "iso": _iso,
    "date": _date,
    "timestamp": _timestamp,
    "timestamptz": _instant,
    "time": lambda constant: time.fromisoformat(_text(constant)),
    "duration": _duration,
}
