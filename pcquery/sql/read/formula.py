"""A formula that a person typed, in DuckDB's SQL. docs/features.md lists what it may hold."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.expressions import Formula
from pcquery.rules.expressions.formulas import MAX_STEPS, Operand, Operation, Operator, type_of
from pcquery.rules.zones import is_zone
from pcquery.sql.nodes import Node

Steps = tuple[Operation, ...]
_BINARY: dict[type, Operator] = {
    exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.And: "and", exp.Or: "or",
    exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">=",
}  # fmt: skip
_UNARY: dict[type, Operator] = {exp.Neg: "negate", exp.Abs: "abs", exp.Not: "not", exp.Length: "length"}
_FOLDED: dict[type, Operator] = {exp.Coalesce: "coalesce", exp.Least: "least", exp.Greatest: "greatest"}
_SUBSET = (
    "use + - * /, comparisons, CASE, abs, coalesce, nullif, least, greatest, length or date_diff in days"
)
_MISSING = (Operation("constant"),)


def read_formula(tree: Node, title: str, operand_named: Callable[[str], Operand]) -> Formula:
    """`operand_named` gives the cell for each column in the tree."""
    if sum(1 for _ in tree.walk()) > 10 * MAX_STEPS:
        raise InputError(f"A formula may have {MAX_STEPS} steps at most; shorten it.")
    formula = Formula(title, _Reader(operand_named).steps(tree))
    if len(formula.steps) > MAX_STEPS:
        raise InputError(f"A formula may have {MAX_STEPS} steps at most; shorten it.")
    if not formula.is_valid:
        raise InputError(
            f"The formula {_shown(tree)} must work out a number, a truth or a local time from some column; "
            "correct it."
        )
    return formula


@dataclass(frozen=True)
class _Reader:
    operand_named: Callable[[str], Operand]

    def steps(self, node: Node) -> Steps:
        steps = self._steps(node.unnest())
        if type_of(steps) is None:
            raise InputError(
                f"A formula cannot work out {_shown(node)} from values of these types; calculate with "
                "numbers, and take date_diff('day', first, last) of dates."
            )
        return steps

    def _of(self, operator: Operator, *operands: Node) -> Steps:
        return _applied(operator, *map(self.steps, operands))

    def _steps(self, node: Node) -> Steps:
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
            return self._of(_UNARY[kind], node.this)
        if kind in _FOLDED:
            operands = map(self.steps, (node.this, *node.expressions))
            return reduce(lambda first, second: _applied(_FOLDED[kind], first, second), operands)
        return self._special(node)

    def _binary(self, operator: Operator, left: Node, right: Node) -> Steps:
        if operator == "/" and isinstance(right, exp.Nullif) and right.expression == exp.Literal.number(0):
            right = right.this  # which every division does
        if operator == "=" and isinstance(right, exp.Boolean):
            return self.steps(left) if right.this else self._of("not", left)
        if operator == "-" and self._is_day(left) and self._is_day(right):
            return self._days(right, left)
        return self._of(operator, left, right)

    def _special(self, node: Node) -> Steps:
        is_widened = isinstance(node, exp.Cast) and node.to.is_type("double")
        if is_widened and type_of(steps := self.steps(node.this)) == "float64":
            return steps
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            steps = self._of("is null", node.this)
            return _applied("not", steps) if node.args.get("negate") else steps
        if isinstance(node, exp.Nullif):
            return _applied("if", self._of("=", node.this, node.expression), _MISSING, self.steps(node.this))
        if isinstance(node, exp.If):
            return self._case([node], node.args.get("false"))
        if isinstance(node, exp.Case) and not node.this:
            return self._case(node.args["ifs"], node.args.get("default"))
        if isinstance(node, exp.DateDiff) and node.text("unit").lower() in ("day", "days"):
            return self._days(node.expression, node.this)
        if zoned := in_zone(node):
            if not is_zone(zoned[1]):
                raise InputError(f"There is no time zone {zoned[1]!r}; name one such as 'Europe/Berlin'.")
            return (*self.steps(zoned[0]), Operation("at zone", constant=zoned[1]))
        raise InputError(f"A formula cannot hold {_shown(node)}; {_SUBSET}.")

    def _case(self, branches: Sequence[Node], default: Node) -> Steps:
        """Our own SQL guards each number against infinity, and spells out a truth as a value."""
        test, then = branches[0].this, branches[0].args["true"]
        if (
            len(branches) == 1
            and not default
            and test.sql("duckdb").lower() == f"isfinite({then.sql('duckdb').lower()})"
        ):
            return self.steps(then)
        if [each.args["true"] for each in branches] == [exp.true(), exp.false()] and not default:
            second = branches[1].this
            if isinstance(second, exp.Not) and second.this.unnest() == test.unnest():
                return self.steps(test)
        rest = self._case(branches[1:], default) if branches[1:] else self.steps(default or exp.Null())
        return _applied("if", self.steps(test), self.steps(then), rest)

    def _is_day(self, node: Node) -> bool:
        is_cut = isinstance(node, exp.Cast) and node.to.is_type("date")
        return is_cut or (isinstance(node, exp.Column) and type_of(self.steps(node)) in ("date", "iso"))

    def _days(self, first: Node, last: Node) -> Steps:
        def uncut(node: Node) -> Node:
            node = node.unnest()
            return uncut(node.this) if isinstance(node, exp.Cast) and node.to.is_type("date") else node

        return self._of("days", uncut(first), uncut(last))


def in_zone(node: Node) -> tuple[Node, str] | None:
    """The time and the zone of ``time AT TIME ZONE 'zone'``, or of ``timezone('zone', time)``."""
    if isinstance(node, exp.AtTimeZone) and node.args["zone"].is_string:
        return node.this, node.args["zone"].name
    if isinstance(node, exp.Anonymous) and node.name.lower() == "timezone" and len(node.expressions) == 2:
        return (node.expressions[1], node.expressions[0].name) if node.expressions[0].is_string else None
    return None


def _applied(operator: Operator, *operands: Steps) -> Steps:
    return (*(step for steps in operands for step in steps), Operation(operator))


def _shown(node: Node) -> str:
    return repr(node.sql("duckdb", comments=False)[:80])
