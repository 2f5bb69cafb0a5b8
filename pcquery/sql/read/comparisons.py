"""One hand-written test, as a condition on a feature."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sqlglot import exp

from pcquery.errors import InputError
from pcquery.rules.conditions import Condition, HasAny, NoneOf, OneOf, Range
from pcquery.rules.expressions import Age, Formula, TextPieces
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed
from pcquery.sql.dialects import dialect_named
from pcquery.sql.nodes import COMPARISONS, Node, no
from pcquery.sql.read.constants import read_constant, read_value
from pcquery.sql.read.recognising import CellNames, days_back, other_spellings, pieces_in
from pcquery.sql.write.operands import SqlOperand, SqlRow, sql_operand

NULL_SAFE = (exp.NullSafeEQ, exp.NullSafeNEQ, exp.Is)
_OPERATORS: dict[type, str] = {kind: operator for operator, kind in COMPARISONS.items()}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class NotThisFeature(Exception):
    """The test is of something else."""


def unsupported(node: Node) -> InputError:
    return InputError(
        f"A rule cannot hold {node.sql('duckdb', comments=False)[:80]!r}; compare a column or a formula with "
        "constants, using =, <>, <, >, IN, BETWEEN, IS NULL or list_has_any."
    )


@dataclass(frozen=True)
class ConditionReader:
    feature: Feature
    cells: CellNames

    @cached_property
    def _ours(self) -> SqlOperand:
        assert not isinstance(self.feature.expression, Linked)
        return sql_operand(self.feature.expression, SqlRow(dialect_named("duckdb")))

    def condition(self, node: Node, outcome: bool) -> Condition:
        """The values for which a test has this outcome."""
        if (invalid := self._is_invalid(node)) is not None:
            missing = OneOf(self.feature.name, (), missing=True)
            return missing if invalid == outcome else missing.negated()
        condition = self._true_for(node)
        if (
            isinstance(node, exp.In)
            and not outcome
            and any(isinstance(each, exp.Null) for each in node.expressions)
        ):
            raise InputError(
                "NOT IN with NULL in its list selects no rows; take NULL out, and add IS NOT NULL."
            )
        if outcome != isinstance(node, exp.NullSafeNEQ):
            return condition
        if isinstance(node, (*NULL_SAFE, exp.Coalesce)):
            return condition.negated()
        return replace(condition.negated(), missing=False)  # a comparison is neither true nor false there

    def _true_for(self, node: Node) -> Condition:
        feature, name = self.feature, self.feature.name
        if isinstance(node, exp.Column) and feature.type == "boolean" and self._is_value(node):
            return OneOf(name, (True,))
        if isinstance(node, exp.RegexpLike | exp.Like | exp.StartsWith):
            return self._pieces(node)
        if isinstance(node, exp.ArrayContains | exp.ArrayOverlaps | exp.Coalesce) or node.args.get("field"):
            return self._tags(node)
        if type(node) not in (exp.In, exp.Between, *NULL_SAFE, *_OPERATORS):
            raise NotThisFeature
        cell, other, operator = node.this, node.args.get("expression"), _OPERATORS.get(type(node), "=")
        if other is not None and other.find(exp.Column):
            cell, other, operator = other, cell, _MIRRORED.get(operator, operator)
        ends = (
            [node.args["low"], node.args["high"]]
            if isinstance(node, exp.Between)
            else node.expressions or [other]
        )
        if any(end.find(exp.Column) for end in ends):
            raise NotThisFeature
        if isinstance(cell.unnest(), exp.Column) and all(days_back(end) is not None for end in ends):
            return self._rolling(node, ends, operator)
        if not self._is_value(cell):
            raise NotThisFeature
        if isinstance(other, exp.Null) and isinstance(node, NULL_SAFE):
            return OneOf(name, (), missing=True)
        if feature.role == "tags":
            raise self._needs_tag_test()
        values = [
            read_value(end, feature)
            for end in ends
            if not (isinstance(end, exp.Null) and isinstance(node, exp.In))
        ]
        return self._compared(node, values, operator)

    def _compared(self, node: Node, values: list[Any], operator: str) -> Condition:
        name = self.feature.name
        if isinstance(node, exp.Between):
            return Range(name, values[0], values[1], includes_high=True)
        if operator in ("=", "<>"):
            return (OneOf if operator == "=" else NoneOf)(name, tuple(sorted(set(values))))
        if operator in (">", ">="):
            return Range(name, low=values[0], includes_low=operator == ">=")
        return Range(name, high=values[0], includes_high=operator == "<=")

    def _rolling(self, node: Node, ends: list[Node], operator: str) -> Condition:
        """As in ``added >= current_date - 90``. The later the date, the less its age."""
        expression = self.feature.expression
        if not isinstance(expression, Age) or expression.today:
            raise NotThisFeature
        if expression.of.type in ("timestamp", "timestamptz") and operator not in (">=", "<"):
            raise InputError(
                f"Column {expression.of.label!r} holds times, and a rule counts whole days back; compare it "
                "with current_date by >= or <."
            )
        return self._compared(
            node, [days_back(end) for end in reversed(ends)], _MIRRORED.get(operator, operator)
        )

    def _pieces(self, node: Node) -> Condition:
        expression = self.feature.expression
        if not isinstance(expression, TextPieces) or not (tags := pieces_in(node, expression)):
            raise NotThisFeature
        if not all(map(expression.can_give, tags)):
            raise InputError(
                f"No text can match all of {listed(list(map(repr, tags)), 5)}; write them in lower case."
            )
        if isinstance(node, exp.RegexpLike):
            ours: Node = self._ours.has_any(tags[:1])
            if node.args.get("flag") or not self.cells.same(node.this, ours.expressions[0]):
                raise NotThisFeature
        return HasAny(self.feature.name, tuple(sorted(set(tags))))

    def _tags(self, node: Node) -> Condition:
        test = node.find(exp.ArrayOverlaps) if isinstance(node, exp.Coalesce) else node
        if test is None or self.feature.role != "tags" or isinstance(self.feature.expression, TextPieces):
            raise NotThisFeature
        items, wanted = (
            (test.args["field"], test.this) if isinstance(test, exp.In) else (test.this, test.expression)
        )
        tags = [
            read_constant(each)
            for each in (wanted.expressions if isinstance(wanted, exp.Array) else [wanted])
        ]
        if not all(isinstance(tag, str) for tag in tags):
            raise unsupported(node)
        named = list(map(str, tags))
        ours = self._ours.has_any(named)
        if not (isinstance(items, exp.Column) or (ours is not None and self.cells.same(node, ours))):
            raise self._needs_tag_test()
        return HasAny(self.feature.name, tuple(sorted(set(named))))

    def _needs_tag_test(self) -> InputError:
        name, dialect = self.feature.expression.label, dialect_named("duckdb")
        example = f"list_has_any({dialect.sql(dialect.identifier(name))}, ['a', 'b'])"
        return InputError(f"Column {name!r} holds tags; test it as in {example}.")

    def _is_value(self, node: Node) -> bool:
        """Whether this is the feature: by its name, in our own SQL, or as people write it."""
        expression, node = self.feature.expression, node.unnest()
        if isinstance(node, exp.Column):
            return expression.label.casefold() == node.name.casefold() and (
                not isinstance(expression, TextPieces) or isinstance(node.parent, exp.Is)
            )
        if isinstance(expression, Formula):
            return self.cells.same(node, self._ours.value, by_name=True)
        return any(self.cells.same(node, each) for each in (self._ours.value, *other_spellings(expression)))

    def _is_invalid(self, node: Node) -> bool | None:
        """True for a test for NaN, False for our own test that a text is a date, and else None."""
        if isinstance(node, exp.IsNan) and self._is_value(node.this):
            return True
        invalid = self._ours.invalid
        return False if invalid is not None and self.cells.same(node, no(invalid)) else None
