"""Read a whole condition as a rule, and a formula as its steps, given the features of the row.

NULL keeps its meaning in SQL: a row passes only where the condition is true. A test that fits no feature
becomes a test of a formula. docs/features.md lists what a formula may hold.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from sqlglot import exp

from pcquery.errors import InputError, suggestion
from pcquery.rules.conditions import Condition, OneOf, Range, accepts
from pcquery.rules.expressions import (
    Field,
    Formula,
    ParsedDate,
    ParsedNumber,
    StoredColumn,
    TextMatch,
)
from pcquery.rules.expressions.formulas import MAX_STEPS, Operand, Operation, Operator, type_of
from pcquery.rules.patterns import lowered
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import either, simplify
from pcquery.rules.typed_names import find_name
from pcquery.rules.zones import is_zone
from pcquery.sql.nodes import Node
from pcquery.sql.read.comparisons import (
    VALUE_TESTS,
    ConditionReader,
    NotThisFeature,
    read_constant,
    read_value,
    unsupported,
)
from pcquery.sql.read.matches import TypedMatch, typed_match
from pcquery.sql.read.recognising import CellNames, cells_of, derivable, duckdb_row
from pcquery.sql.read.trees import excerpt, read_expression

_EVERY_ROW, _NO_ROW = Rule(), Rule(((),))
Subqueries = Mapping[str, Callable[[bool], Rule]]  # maps a placeholder's name to its reader

_Steps = tuple[Operation, ...]
_BINARY: dict[type, Operator] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.And: "and", exp.Or: "or",
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
}  # fmt: skip
_UNARY: dict[type, Operator] = {exp.Neg: "negate", exp.Abs: "abs", exp.Not: "not", exp.Length: "length"}
_FOLDED: dict[type, Operator] = {exp.Coalesce: "coalesce", exp.Least: "least", exp.Greatest: "greatest"}
_FORMULA_ADVICE = (
    "use + - * /, comparisons, CASE, abs, coalesce, nullif, least, greatest, length or date_diff in days"
)
_MISSING = (Operation("constant"),)


def rule_of(test: Node, features: Sequence[Feature], subqueries: Subqueries | None = None) -> Rule:
    """Read a condition's tree, in which a placeholder stands for each test that `subqueries` reads.

    A test becomes a condition on the first of the `features` that it fits, or else on one derived from their
    cells, or else on a formula. As everywhere, NaN counts as missing.
    """
    reader = _RuleReader(features, subqueries)
    return simplify(reader.where(reader.cells.plain(test), True))


def parse_formula(sql: str, title: str, features: Sequence[Feature]) -> Formula:
    """Read a formula over the cells of these features."""
    reader = _RuleReader(features)
    return _read_formula(reader.cells.plain(read_expression(sql)), title, reader.operand)


class _RuleReader:
    def __init__(self, features: Sequence[Feature], subqueries: Subqueries | None = None) -> None:
        self.subqueries = subqueries or {}
        self.cells = CellNames(features)
        self.features: dict[str, list[Feature]] = {}  # under each name that a test of them may use
        for feature in features:
            titles = [feature.expression.title] if isinstance(feature.expression, Formula) else []
            for name in dict.fromkeys([*(cell.label for cell in cells_of(feature.expression)), *titles]):
                self.features.setdefault(name, []).append(feature)

    def where(self, node: Node, outcome: bool) -> Rule:
        """Return the rule for the rows on which a test has this outcome. A NULL has neither outcome."""
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            parts = [self.where(part, outcome) for part in node.flatten()]
            return reduce(Rule.__and__ if isinstance(node, exp.And) == outcome else either, parts)
        if isinstance(node, exp.Not):
            return self.where(node.this, not outcome)
        if isinstance(node, exp.Is | exp.Like | exp.ILike) and node.args.get("negate"):
            return self.where(type(node)(this=node.this, expression=node.expression), not outcome)
        if isinstance(node, exp.Placeholder) and node.name in self.subqueries:
            return self.subqueries[node.name](outcome)
        if node.find(exp.Placeholder):
            raise InputError("A subquery must be a whole test, with IN or EXISTS; write it as one.")
        if not node.find(exp.Column):
            return _EVERY_ROW if _constant_truth(node) == outcome else _NO_ROW
        if node.find(exp.Select):
            raise unsupported(node)
        refusals = []
        for feature in self._candidates(node):
            try:
                return _single_rule(ConditionReader(feature, self.cells).condition(node, outcome), feature)
            except NotThisFeature:
                pass
            except InputError as refusal:
                refusals.append(refusal)
        if filled := self._with_default(node, outcome):
            return filled
        if (match := typed_match(node)) and (rule := self._on_text(match, outcome)):
            return rule
        if refusals:
            raise refusals[0]
        return self._on_formula(node, outcome)

    def _on_text(self, match: TypedMatch, outcome: bool) -> Rule | None:
        """Read a test against patterns, or return None unless it tests a cell of text."""
        [column, *_] = match.text.find_all(exp.Column)
        for cell in self._cells_named(self._named(column.name)):
            if not isinstance(cell, StoredColumn | Field) or cell.type != "text":
                continue
            if match.text is column or self.cells.same(match.text, duckdb_row().text(cell)):
                wanted = outcome != match.is_negated
                found = [TextMatch(cell, pattern, match.any_case) for pattern in match.patterns]
                rules = (Rule.single(OneOf(one.name, (wanted,)), Feature(one, "category")) for one in found)
                return (
                    reduce(either if wanted else Rule.__and__, rules)
                    if all(one.is_valid for one in found)
                    else None
                )
        return None

    def _with_default(self, node: Node, outcome: bool) -> Rule | None:
        """Read a test of ``coalesce(column, constant)`` as one of the column, which may accept NULL.

        Return None for any other test.
        """
        test = exp.Paren(this=node.copy())
        call = test.find(exp.Coalesce)
        if call is None or len(call.expressions) != 1 or list(test.find_all(exp.Column)) != [call.this]:
            return None
        default = call.expressions[0]
        call.replace(call.this)
        if isinstance(test.this, exp.Is) and isinstance(test.this.expression, exp.Null):
            return _NO_ROW if outcome else _EVERY_ROW
        match = typed_match(test.this)
        rule = (match and self._on_text(match, outcome)) or self.where(test, outcome)
        clauses = []
        for clause in rule.clauses:
            features = (rule.feature(condition.feature) for condition in clause)
            values = [_value_for(default, feature) for feature in features]
            if None in values:
                return None
            clauses.append(
                tuple(
                    replace(one, missing=accepts(one, value))
                    for one, value in zip(clause, values, strict=True)
                )
            )
        return rule.having(tuple(clauses))

    def operand(self, name: str) -> Operand:
        """Return the cell of this name, as a date or a number if some feature reads it as one."""
        name = self._named(name)
        if not (cells := self._cells_named(name)):
            raise InputError(f"A formula cannot use another, {name!r}; write that one out.")
        return max(cells, key=lambda cell: isinstance(cell, ParsedDate | ParsedNumber))

    def _candidates(self, node: Node) -> Iterator[Feature]:
        names = [self._named(name) for name in sorted({column.name for column in node.find_all(exp.Column)})]
        known = self.features[names[0]]
        if len(set(names)) > 1:
            yield from (feature for feature in known if isinstance(feature.expression, Formula))
            return
        yield from known
        for cell in dict.fromkeys(self._cells_named(names[0])):
            yield from derivable(cell, node)

    def _cells_named(self, name: str) -> list[Operand]:
        cells = (cell for feature in self.features[name] for cell in cells_of(feature.expression))
        return [cell for cell in cells if cell.label == name]

    def _on_formula(self, node: Node, outcome: bool) -> Rule:
        """Read a test of a formula: the side that has columns or, if both sides have, the whole test."""
        if type(node) not in VALUE_TESTS or node.find(exp.CurrentDate, exp.CurrentTimestamp):
            raise unsupported(node)
        on_value = node.copy()
        sides = [side for side in on_value.iter_expressions() if side.find(exp.Column)]
        formula = _read_formula(sides[0] if len(sides) == 1 else node, "", self.operand)
        feature = Feature(formula, "category" if formula.type == "boolean" else "range")
        if len(sides) > 1:
            return Rule.single(OneOf(feature.name, (outcome,)), feature)
        sides[0].replace(exp.column(formula.label))
        return _single_rule(ConditionReader(feature, self.cells).condition(on_value, outcome), feature)

    def _named(self, name: str) -> str:
        if (found := find_name(name, self.features)) is None:
            step = suggestion(name, self.features, "check the spelling, and put text in single quotes.")
            raise InputError(f"There is no column {name!r} that a rule can test; {step}")
        return found


def _value_for(constant: Node, feature: Feature) -> Any:
    """Return the value that a feature has where its cell is this constant, or None if that is not plain."""
    expression = feature.expression
    if isinstance(expression, TextMatch):
        text = str(read_constant(constant))
        return bool(re.fullmatch(expression.regex, lowered(text) if expression.any_case else text))
    is_cell = isinstance(expression, Operand) and feature.role != "tags"
    return read_value(constant, feature) if is_cell else None


def _single_rule(condition: Condition, feature: Feature) -> Rule:
    if isinstance(condition, Range) and feature.role != "range":
        if feature.type in ("text", "boolean"):
            raise InputError(
                f"Column {feature.expression.label!r} holds categories, which have no order; use = or IN."
            )
        feature = replace(feature, role="range", values=())
    return Rule.single(condition, feature)


def _constant_truth(node: Node) -> bool:
    if isinstance(node, exp.Boolean):
        return node.this
    if isinstance(node, exp.EQ) and node.this.is_number and node.expression.is_number:
        return node.this.to_py() == node.expression.to_py()
    raise unsupported(node)


def _read_formula(tree: Node, title: str, operand_named: Callable[[str], Operand]) -> Formula:
    """Read a formula's tree. `operand_named` gives the cell for each column in it."""
    too_long = InputError(f"A formula may have {MAX_STEPS} steps at most; shorten it.")
    if sum(1 for _ in tree.walk()) > 10 * MAX_STEPS:
        raise too_long
    formula = Formula(title, _FormulaReader(operand_named).steps(tree))
    if len(formula.steps) > MAX_STEPS:
        raise too_long
    if not formula.is_valid:
        raise InputError(
            f"The formula {excerpt(tree)} must work out a number, a truth or a local time from some column; "
            "correct it."
        )
    return formula


@dataclass(frozen=True)
class _FormulaReader:
    operand_named: Callable[[str], Operand]

    def steps(self, node: Node) -> _Steps:
        steps = self._steps(node.unnest())
        if type_of(steps) is None:
            raise InputError(
                f"A formula cannot work out {excerpt(node)} from values of these types; calculate with "
                "numbers, and take date_diff('day', first, last) of dates."
            )
        return steps

    def _apply(self, operator: Operator, *operands: Node) -> _Steps:
        steps = list(map(self.steps, operands))
        if operator == "length" or any(type_of(operand) == "text" for operand in steps):
            steps = list(map(_as_text, steps))
        return _applied(operator, *steps)

    def _steps(self, node: Node) -> _Steps:
        kind = type(node)
        if isinstance(node, exp.Column):
            return (Operation("read", self.operand_named(node.name)),)
        if isinstance(node, exp.Null):
            return _MISSING
        if node.is_number or node.is_string:
            constant = node.this if node.is_string else float(node.to_py())
            return (Operation("constant", constant=constant),)
        if kind in _BINARY:
            return self._binary(_BINARY[kind], node.this.unnest(), node.expression.unnest())
        if kind in _UNARY:
            return self._apply(_UNARY[kind], node.this)
        if kind in _FOLDED:
            operands = map(self.steps, (node.this, *node.expressions))
            return reduce(lambda first, second: _applied(_FOLDED[kind], first, second), operands)
        return self._other_steps(node)

    def _binary(self, operator: Operator, left: Node, right: Node) -> _Steps:
        if operator == "/" and isinstance(right, exp.Nullif) and right.expression == exp.Literal.number(0):
            right = right.this  # Every division by zero gives a missing value anyway.
        if operator == "=" and isinstance(right, exp.Boolean):
            return self.steps(left) if right.this else self._apply("not", left)
        if operator == "-" and self._is_day(left) and self._is_day(right):
            return self._days(right, left)
        return self._apply(operator, left, right)

    def _other_steps(self, node: Node) -> _Steps:
        is_widened = isinstance(node, exp.Cast) and node.to.is_type("double")
        if is_widened and type_of(steps := self.steps(node.this)) == "float64":
            return steps
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            steps = self._apply("is null", node.this)
            return _applied("not", steps) if node.args.get("negate") else steps
        if isinstance(node, exp.Nullif):
            return _applied(
                "if", self._apply("=", node.this, node.expression), _MISSING, self.steps(node.this)
            )
        if isinstance(node, exp.If):
            return self._case([node], node.args.get("false"))
        if isinstance(node, exp.Case) and not node.this:
            return self._case(node.args["ifs"], node.args.get("default"))
        if isinstance(node, exp.DateDiff) and node.text("unit").lower() in ("day", "days"):
            return self._days(node.expression, node.this)
        if zoned := _time_and_zone(node):
            if not is_zone(zoned[1]):
                raise InputError(f"There is no time zone {zoned[1]!r}; name one such as 'Europe/Berlin'.")
            return (*self.steps(zoned[0]), Operation("at zone", constant=zoned[1]))
        raise InputError(f"A formula cannot hold {excerpt(node)}; {_FORMULA_ADVICE}.")

    def _case(self, branches: Sequence[Node], default: Node | None) -> _Steps:
        """Read a CASE. Our own SQL uses one to make a truth a value."""
        test, then = branches[0].this, branches[0].args["true"]
        if [branch.args["true"] for branch in branches] == [exp.true(), exp.false()] and not default:
            second = branches[1].this
            if isinstance(second, exp.Not) and second.this.unnest() == test.unnest():
                return self.steps(test)
        rest = self._case(branches[1:], default) if branches[1:] else self.steps(default or exp.Null())
        return _applied("if", self.steps(test), self.steps(then), rest)

    def _is_day(self, node: Node) -> bool:
        is_cut = isinstance(node, exp.Cast) and node.to.is_type("date")
        return is_cut or (isinstance(node, exp.Column) and type_of(self.steps(node)) in ("date", "iso"))

    def _days(self, first: Node, last: Node) -> _Steps:
        def uncut(node: Node) -> Node:
            node = node.unnest()
            return uncut(node.this) if isinstance(node, exp.Cast) and node.to.is_type("date") else node

        return self._apply("days", uncut(first), uncut(last))


def _time_and_zone(node: Node) -> tuple[Node, str] | None:
    """Return the time and the zone of ``time AT TIME ZONE 'zone'`` or ``timezone('zone', time)``."""
    if isinstance(node, exp.AtTimeZone) and node.args["zone"].is_string:
        return node.this, node.args["zone"].name
    if isinstance(node, exp.Anonymous) and node.name.lower() == "timezone" and len(node.expressions) == 2:
        return (node.expressions[1], node.expressions[0].name) if node.expressions[0].is_string else None
    return None


def _as_text(steps: _Steps) -> _Steps:
    """Read a number in text as that text. Any other steps stay as they are."""
    cell = steps[0].operand
    return (Operation("read", cell.of),) if isinstance(cell, ParsedNumber) and len(steps) == 1 else steps


def _applied(operator: Operator, *operands: _Steps) -> _Steps:
    return (*(step for steps in operands for step in steps), Operation(operator))
