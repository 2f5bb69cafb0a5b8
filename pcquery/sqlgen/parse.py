"""A WHERE clause as a rule, with SQL's meaning of NULL: a row passes only where the clause is true."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import sqlglot
from sqlglot import exp

from pcquery.errors import InputError, suggestion
from pcquery.logic.algebra import either
from pcquery.logic.conditions import Condition, HasAny, NoneOf, OneOf, Range
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule
from pcquery.logic.simplify import simplify
from pcquery.sqlgen.constants import read_constant, read_value
from pcquery.sqlgen.dialects import dialect_named
from pcquery.sqlgen.expressions import sql_operand
from pcquery.sqlgen.nodes import COMPARISONS, Node, no
from pcquery.sqlgen.reading import read_predicate

_OPERATORS: dict[type, str] = {kind: operator for operator, kind in COMPARISONS.items()}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_NULL_SAFE = (exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is)
_EVERY_ROW, _NO_ROW = Rule(), Rule(((),))


def parse_rule(predicate: str, features: Sequence[Feature]) -> Rule:
    """The clause is in DuckDB's SQL. As everywhere, NaN counts as missing.

    A test of a column becomes a condition on the first of that column's `features` that it fits.
    """
    return simplify(_Reader(features).where(read_predicate(predicate, "duckdb"), True))


class _Reader:
    def __init__(self, features: Sequence[Feature]) -> None:
        self.dialect = dialect_named("duckdb")
        self.features: dict[str, list[Feature]] = {}  # by the name of their column
        for feature in features:
            self.features.setdefault(feature.expression.column.name, []).append(feature)

    def where(self, node: Node, outcome: bool) -> Rule:
        """The rows for which a test has this outcome. For the rows in neither, it is NULL."""
        node = node.unnest()
        if isinstance(node, exp.And | exp.Or):
            parts = [self.where(part, outcome) for part in node.flatten()]
            return reduce(Rule.__and__ if isinstance(node, exp.And) == outcome else either, parts)
        if isinstance(node, exp.Not):
            return self.where(node.this, not outcome)
        if isinstance(node, exp.Is) and node.args.get("negate"):
            return self.where(exp.Is(this=node.this, expression=node.expression), not outcome)
        if not node.find(exp.Column):
            return _EVERY_ROW if _truth(node) == outcome else _NO_ROW
        refusals = []
        for feature in self.features[self._column(node)]:
            try:
                return _rule(self._test(node, feature, outcome), feature)
            except InputError as refusal:
                refusals.append(refusal)
        raise refusals[0]

    def _test(self, node: Node, feature: Feature, outcome: bool) -> Condition:
        """The values of a feature for which a test of its column has this outcome."""
        if (invalid := self._is_invalid(node, feature)) is not None:
            missing = OneOf(feature.name, (), missing=True)
            return missing if invalid == outcome else missing.negated()
        condition = self._condition(node, feature)
        if (
            isinstance(node, exp.In)
            and not outcome
            and any(isinstance(each, exp.Null) for each in node.expressions)
        ):
            raise InputError(
                "NOT IN with NULL in its list selects no rows; take NULL out, and add IS NOT NULL."
            )
        if outcome == isinstance(node, exp.NullSafeNEQ):
            condition = (
                condition.negated() if isinstance(node, (*_NULL_SAFE, exp.Coalesce)) else _opposite(condition)
            )
        return condition

    def _column(self, node: Node) -> str:
        """The name of the one column that a test reads."""
        names = {self._named(name) for name in sorted({column.name for column in node.find_all(exp.Column)})}
        if len(names) > 1 or node.find(exp.Select):
            raise _unsupported(node)
        return names.pop()

    def _named(self, name: str) -> str:
        alike = [known for known in self.features if known.casefold() == name.casefold()]
        if name not in self.features and len(alike) != 1:
            step = suggestion(name, self.features, "check the spelling, and put text in single quotes.")
            raise InputError(f"There is no column {name!r} that a rule can test; {step}")
        return name if name in self.features else alike[0]

    def _condition(self, node: Node, feature: Feature) -> Condition:
        """The values for which a test is true."""
        name = feature.name
        if isinstance(node, exp.Column) and feature.type == "boolean":
            return OneOf(name, (True,))
        if isinstance(node, exp.ArrayContains | exp.ArrayOverlaps | exp.Coalesce) or node.args.get("field"):
            return self._tags(node, feature)
        if type(node) not in (exp.In, exp.Between, *_NULL_SAFE, *_OPERATORS):
            raise _unsupported(node)
        cell, other, operator = node.this, node.args.get("expression"), _OPERATORS.get(type(node), "=")
        if other is not None and other.find(exp.Column):
            cell, other, operator = other, cell, _MIRRORED.get(operator, operator)
        if not self._is_value(cell, feature):
            raise _unsupported(node)
        if isinstance(other, exp.Null) and isinstance(node, _NULL_SAFE):
            return OneOf(name, (), missing=True)
        if feature.role == "tags":
            raise self._needs_tag_test(feature)
        if isinstance(node, exp.In):
            values = {
                read_value(each, feature) for each in node.expressions if not isinstance(each, exp.Null)
            }
            return OneOf(name, tuple(sorted(values)))
        if isinstance(node, exp.Between):
            low, high = (read_value(node.args[end], feature) for end in ("low", "high"))
            return Range(name, low, high, includes_high=True)
        value = read_value(other, feature)
        if operator in ("=", "<>"):
            return (OneOf if operator == "=" else NoneOf)(name, (value,))
        if operator in (">", ">="):
            return Range(name, low=value, includes_low=operator == ">=")
        return Range(name, high=value, includes_high=operator == "<=")

    def _tags(self, node: Node, feature: Feature) -> Condition:
        test = node.find(exp.ArrayOverlaps) if isinstance(node, exp.Coalesce) else node
        if test is None or feature.role != "tags":
            raise _unsupported(node)
        items, wanted = (
            (test.args["field"], test.this) if isinstance(test, exp.In) else (test.this, test.expression)
        )
        tags = [
            read_constant(each)
            for each in (wanted.expressions if isinstance(wanted, exp.Array) else [wanted])
        ]
        if not all(isinstance(tag, str) for tag in tags):
            raise _unsupported(node)
        named = list(map(str, tags))
        ours = sql_operand(feature.expression, self.dialect).has_any(named)
        if not (isinstance(items, exp.Column) or (ours is not None and self._same(node, ours))):
            raise self._needs_tag_test(feature)
        return HasAny(feature.name, tuple(sorted(set(named))))

    def _needs_tag_test(self, feature: Feature) -> InputError:
        name = feature.expression.column.name
        example = f"list_has_any({self.dialect.sql(self.dialect.identifier(name))}, ['a', 'b'])"
        return InputError(f"Column {name!r} holds tags; test it as in {example}.")

    def _is_value(self, node: Node, feature: Feature) -> bool:
        """Whether this is the bare column, or our own SQL for the feature."""
        ours = sql_operand(feature.expression, self.dialect).value
        return isinstance(node.unnest(), exp.Column) or self._same(node, ours)

    def _is_invalid(self, node: Node, feature: Feature) -> bool | None:
        """True for a test for NaN, False for our own test that a text is a date, and else None."""
        if isinstance(node, exp.IsNan) and isinstance(node.this, exp.Column):
            return True
        invalid = sql_operand(feature.expression, self.dialect).invalid
        return False if invalid is not None and self._same(node, no(invalid)) else None

    def _same(self, typed: Node, ours: Node) -> bool:
        return self._reread(typed) == self._reread(ours)

    def _reread(self, node: Node) -> str:
        """A spelling that is the same for our tree and for what it is parsed into."""
        tree = sqlglot.parse_one(node.sql("duckdb"), dialect="duckdb")
        for column in tree.find_all(exp.Column):
            column.replace(exp.column("c"))
        return tree.sql("duckdb", comments=False)


def _rule(condition: Condition, feature: Feature) -> Rule:
    if isinstance(condition, Range) and feature.role != "range":
        if feature.type in ("text", "boolean"):
            raise InputError(
                f"Column {feature.expression.label!r} holds categories, which have no order; use = or IN."
            )
        feature = replace(feature, role="range", values=())
    return Rule.single(condition, feature)


def _opposite(condition: Condition) -> Condition:
    """A comparison is neither true nor false for a missing cell."""
    return replace(condition.negated(), missing=False)


def _truth(node: Node) -> bool:
    if isinstance(node, exp.Boolean):
        return node.this
    if isinstance(node, exp.EQ) and node.this.is_number and node.expression.is_number:
        return node.this.to_py() == node.expression.to_py()
    raise _unsupported(node)


def _unsupported(node: Node) -> InputError:
    return InputError(
        f"A rule cannot hold {node.sql('duckdb', comments=False)[:80]!r}; compare one column with constants, "
        "using =, <>, <, >, IN, BETWEEN, IS NULL or list_has_any."
    )
