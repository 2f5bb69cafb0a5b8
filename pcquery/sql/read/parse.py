"""A WHERE clause as a rule, with SQL's meaning of NULL: a row passes only where the clause is true."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce

from sqlglot import exp

from pcquery.errors import InputError, suggestion
from pcquery.rules.conditions import Condition, OneOf, Range
from pcquery.rules.expressions import Formula, ParsedDate
from pcquery.rules.expressions.formulas import Operand
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import either, simplify
from pcquery.sql.nodes import COMPARISONS, Node
from pcquery.sql.read.comparisons import NULL_SAFE, ConditionReader, NotThisFeature, unsupported
from pcquery.sql.read.formula import read_formula
from pcquery.sql.read.recognising import CellNames, cells_of, derivable
from pcquery.sql.read.trees import read_expression, read_predicate

_EVERY_ROW, _NO_ROW = Rule(), Rule(((),))
Subqueries = Mapping[str, Callable[[bool], Rule]]  # by a placeholder's name: the rows with each outcome


def parse_rule(predicate: str, features: Sequence[Feature]) -> Rule:
    """The clause is in DuckDB's SQL. As everywhere, NaN counts as missing.

    A test becomes a condition on the first of the `features` that it fits, or else on one derived from
    their cells, or else on a formula.
    """
    return rule_of(read_predicate(predicate, "duckdb"), features)


def rule_of(test: Node, features: Sequence[Feature], subqueries: Subqueries | None = None) -> Rule:
    """The same for a tree, in which a placeholder stands for each test that `subqueries` reads."""
    reader = _Reader(features, subqueries)
    return simplify(reader.where(reader.cells.plain(test), True))


def parse_formula(sql: str, title: str, features: Sequence[Feature]) -> Formula:
    """A formula over the cells of these features."""
    reader = _Reader(features)
    return read_formula(reader.cells.plain(read_expression(sql)), title, reader.operand)


class _Reader:
    def __init__(self, features: Sequence[Feature], subqueries: Subqueries | None = None) -> None:
        self.subqueries = subqueries or {}
        self.cells = CellNames(features)
        self.features: dict[str, list[Feature]] = {}  # by each name that a test of them may hold
        for feature in features:
            titles = [feature.expression.title] if isinstance(feature.expression, Formula) else []
            for name in dict.fromkeys([*(cell.label for cell in cells_of(feature.expression)), *titles]):
                self.features.setdefault(name, []).append(feature)

    def where(self, node: Node, outcome: bool) -> Rule:
        """The rows for which a test has this outcome. For the rows in neither, it is NULL."""
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            parts = [self.where(part, outcome) for part in node.flatten()]
            return reduce(Rule.__and__ if isinstance(node, exp.And) == outcome else either, parts)
        if isinstance(node, exp.Not):
            return self.where(node.this, not outcome)
        if isinstance(node, exp.Is | exp.Like) and node.args.get("negate"):
            return self.where(type(node)(this=node.this, expression=node.expression), not outcome)
        if isinstance(node, exp.Placeholder) and node.name in self.subqueries:
            return self.subqueries[node.name](outcome)
        if node.find(exp.Placeholder):
            raise InputError("A subquery must be a whole test, with IN or EXISTS; write it as one.")
        if not node.find(exp.Column):
            return _EVERY_ROW if _truth(node) == outcome else _NO_ROW
        if node.find(exp.Select):
            raise unsupported(node)
        refusals = []
        for feature in self._candidates(node):
            try:
                return _rule(ConditionReader(feature, self.cells).condition(node, outcome), feature)
            except NotThisFeature:
                pass
            except InputError as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        return self._on_formula(node, outcome)

    def operand(self, name: str) -> Operand:
        """The cell of this name, as a date if it is read as one."""
        name = self._named(name)
        cells = [
            cell for each in self.features[name] for cell in cells_of(each.expression) if cell.label == name
        ]
        if not cells:
            raise InputError(f"A formula cannot use another, {name!r}; write that one out.")
        return max(cells, key=lambda cell: isinstance(cell, ParsedDate))

    def _candidates(self, node: Node) -> Iterator[Feature]:
        names = [self._named(name) for name in sorted({column.name for column in node.find_all(exp.Column)})]
        known = self.features[names[0]]
        yield from (each for each in known if len(set(names)) == 1 or isinstance(each.expression, Formula))
        if len(set(names)) == 1:
            cells = (cell for each in known for cell in cells_of(each.expression) if cell.label == names[0])
            for cell in dict.fromkeys(cells):
                yield from derivable(cell, node)

    def _on_formula(self, node: Node, outcome: bool) -> Rule:
        """The formula is the side of the test that has columns or, if both have, the whole test."""
        if type(node) not in (exp.In, exp.Between, *NULL_SAFE, *COMPARISONS.values()):
            raise unsupported(node)
        sides = [side for side in node.iter_expressions() if side.find(exp.Column)]
        if node.find(exp.CurrentDate, exp.CurrentTimestamp):
            raise unsupported(node)
        formula = read_formula(sides[0] if len(sides) == 1 else node, "", self.operand)
        feature = Feature(formula, "category" if formula.type == "boolean" else "range")
        if len(sides) > 1:
            return Rule.single(OneOf(feature.name, (outcome,)), feature)
        on_value = node.copy()
        next(side for side in on_value.iter_expressions() if side.find(exp.Column)).replace(
            exp.column(formula.label)
        )
        return _rule(ConditionReader(feature, self.cells).condition(on_value, outcome), feature)

    def _named(self, name: str) -> str:
        alike = [known for known in self.features if known.casefold() == name.casefold()]
        if name not in self.features and len(alike) != 1:
            step = suggestion(name, self.features, "check the spelling, and put text in single quotes.")
            raise InputError(f"There is no column {name!r} that a rule can test; {step}")
        return name if name in self.features else alike[0]


def _rule(condition: Condition, feature: Feature) -> Rule:
    if isinstance(condition, Range) and feature.role != "range":
        if feature.type in ("text", "boolean"):
            raise InputError(
                f"Column {feature.expression.label!r} holds categories, which have no order; use = or IN."
            )
        feature = replace(feature, role="range", values=())
    return Rule.single(condition, feature)


def _truth(node: Node) -> bool:
    if isinstance(node, exp.Boolean):
        return node.this
    if isinstance(node, exp.EQ) and node.this.is_number and node.expression.is_number:
        return node.this.to_py() == node.expression.to_py()
    raise unsupported(node)
