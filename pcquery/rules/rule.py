"""The rule: a formula in conjunctive normal form, with the features that it tests.

The feature: what a condition tests.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Literal

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.conditions import Clause, Condition, Range
from pcquery.rules.expressions import Expression, StoredColumn
from pcquery.rules.expressions.linked import ColumnChange, Linked, Lookup, RowExpression, Summary, rolls
from pcquery.rules.expressions.texts import TextPieces

Role = Literal["category", "range", "tags"]


@dataclass(frozen=True)
class Feature:
    """A value of each row, and its role: which conditions suit it. One column may have several."""

    name: str = field(init=False)  # the expression's
    expression: Expression
    role: Role
    values: tuple[Value, ...] = ()  # from learning: the categories or tags seen, or a range's cuts
    size: int = 2  # from learning: how many categories or bins there were; missing counts as one

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.expression.name)

    @classmethod
    def stored(cls, column: Column, role: Role) -> "Feature":
        """A column's cells as they are."""
        return cls(StoredColumn(column), role)

    @classmethod
    def tested(cls, expression: Expression, *conditions: Condition) -> "Feature":
        """In a role that suits these conditions."""
        is_ordered = any(isinstance(each, Range) for each in conditions)
        return cls(expression, "tags" if expression.type == "list" else "range" if is_ordered else "category")

    @property
    def type(self) -> ValueType:
        return self.expression.type

    @property
    def columns(self) -> tuple[Column, ...]:
        """The stored columns that it reads."""
        return self.expression.columns

    @property
    def is_iso_date(self) -> bool:
        """Whether its values are dates as ISO text. No other text has an order that a rule may use."""
        return self.type == "text" and self.role == "range"


@dataclass(frozen=True)
class Rule:
    """A row passes when every clause holds. No clauses accept every row; an empty clause accepts none."""

    clauses: tuple[Clause, ...] = ()
    features: tuple[Feature, ...] = ()

    def __post_init__(self) -> None:
        reads = {feature.name: feature.columns[0].name for feature in self.features}

        def with_column(condition: Condition) -> Condition:
            is_unset = condition.column == condition.feature != reads.get(condition.feature, condition.column)
            return replace(condition, column=reads[condition.feature]) if is_unset else condition

        if any(name != column for name, column in reads.items()):
            object.__setattr__(self, "clauses", tuple(tuple(map(with_column, each)) for each in self.clauses))

    @classmethod
    def single(cls, condition: Condition, feature: Feature) -> "Rule":
        """A rule of one condition."""
        return cls(((condition,),), (feature,))

    def feature(self, name: str) -> Feature:
        return next(feature for feature in self.features if feature.name == name)

    def conditions(self) -> Iterator[Condition]:
        return (condition for clause in self.clauses for condition in clause)

    @property
    def size(self) -> int:
        """The number of conditions."""
        return sum(len(clause) for clause in self.clauses)

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The stored columns that its features read, each once."""
        return tuple({column.name: column for each in self.features for column in each.columns}.values())

    @property
    def linked(self) -> dict[str, "Rule"]:
        """For each other table that its features read, a rule of no clauses whose features say what."""
        found: dict[str, dict[str, Feature]] = {}
        for feature in self.features:
            for table, read in feature.expression.reads if isinstance(feature.expression, Linked) else ():
                found.setdefault(table, {})[read.name] = Feature.tested(read)
        return {table: Rule(features=tuple(features.values())) for table, features in found.items()}

    def labels(self) -> dict[str, str]:
        """For each feature's name, the heading of its values: its label, unless other values share that."""
        shown = {each.name: whole_text(each.expression) for each in self.features}
        uses = Counter(each.label for each in set(shown.values()))
        return {name: each.label if uses[each.label] == 1 else each.name for name, each in shown.items()}

    def having(self, clauses: tuple[Clause, ...]) -> "Rule":
        """A rule of other clauses, with those of these features that they test."""
        tested = {condition.feature for clause in clauses for condition in clause}
        return Rule(clauses, tuple(feature for feature in self.features if feature.name in tested))

    def bare(self) -> "Rule":
        """Without the values seen in learning, which a document need hold only once."""
        return replace(self, features=tuple(replace(feature, values=()) for feature in self.features))

    def pinned(self, day: date | None) -> "Rule":
        """Count every age that follows the calendar from `day` instead. `None` changes nothing."""
        if day is None or not any(rolls(feature.expression) for feature in self.features):
            return self
        return self.with_expressions(lambda expression: expression.pinned(day))

    def with_columns(self, change: Callable[[Column], Column]) -> "Rule":
        """The same rule, over columns that are named or stored otherwise."""
        return self.with_expressions(lambda each: each.with_columns(change))

    def with_linked_columns(self, change: ColumnChange) -> "Rule":
        """The same for the columns of other tables."""
        return self.with_expressions(
            lambda each: each.with_linked_columns(change) if isinstance(each, Linked) else each
        )

    def with_expressions(self, change: Callable[[Expression], Expression]) -> "Rule":
        features = {each.name: replace(each, expression=change(each.expression)) for each in self.features}
        clauses = tuple(
            tuple(replace(each, feature=features[each.feature].name, column="") for each in clause)
            for clause in self.clauses
        )
        distinct = {feature.name: feature for feature in features.values()}  # two may have become one
        return Rule(clauses, tuple(distinct.values()))

    def __and__(self, other: "Rule") -> "Rule":
        """Both rules at once. Of a feature in both, the right one's role and learned values stand."""
        features = {feature.name: feature for feature in (*self.features, *other.features)}
        return Rule(self.clauses + other.clauses, tuple(features.values()))


def whole_text(expression: Expression) -> Expression:
    """What a row shows of an expression: a text, rather than all its pieces."""
    if isinstance(expression, Linked) and expression.of is not None:
        if isinstance(inner := expression.of, Lookup) and isinstance(expression, Summary):
            return replace(expression, of=replace(inner, of=_unsplit(inner.of)))
        if not isinstance(inner, Lookup):
            return replace(expression, of=_unsplit(inner))
    return expression if isinstance(expression, Linked) else _unsplit(expression)


def _unsplit(expression: RowExpression) -> RowExpression:
    return expression.of if isinstance(expression, TextPieces) else expression
