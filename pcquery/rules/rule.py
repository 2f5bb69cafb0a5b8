"""Define the rule, a formula in conjunctive normal form, and the features that its conditions test."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any, Literal

from pcquery.rules.columns import Column, Value, ValueType
from pcquery.rules.conditions import Clause, Condition, Range
from pcquery.rules.expressions import Expression, StoredColumn
from pcquery.rules.expressions.linked import ColumnChange, Linked, rolls
from pcquery.rules.expressions.texts import TextPieces

Role = Literal["category", "range", "tags"]


@dataclass(frozen=True)
class Feature:
    """A feature is a value of each row. Its role says which conditions suit it. A column may have several."""

    name: str = field(init=False)  # the name of the expression
    expression: Expression
    role: Role
    values: tuple[Value, ...] = ()  # from learning: the categories or tags seen, or a range's cuts
    size: int = 2  # from learning: how many categories or bins there were; missing counts as one

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.expression.name)

    @classmethod
    def stored(cls, column: Column, role: Role) -> "Feature":
        """Make the feature of a column's cells as they are stored."""
        return cls(StoredColumn(column), role)

    @classmethod
    def tested(cls, expression: Expression, *conditions: Condition) -> "Feature":
        """Make the feature of an expression, in a role that suits these conditions."""
        if expression.type == "list":
            return cls(expression, "tags")
        is_ordered = any(isinstance(condition, Range) for condition in conditions)
        return cls(expression, "range" if is_ordered else "category")

    @property
    def type(self) -> ValueType:
        return self.expression.type

    @property
    def columns(self) -> tuple[Column, ...]:
        """Return the stored columns that the feature reads."""
        return self.expression.columns

    @property
    def is_iso_date(self) -> bool:
        """Tell whether the values are dates as ISO text. A rule may use the order of no other text."""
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
            clauses = tuple(tuple(map(with_column, clause)) for clause in self.clauses)
            object.__setattr__(self, "clauses", clauses)

    @classmethod
    def single(cls, condition: Condition, feature: Feature) -> "Rule":
        return cls(((condition,),), (feature,))

    def feature(self, name: str) -> Feature:
        return next(feature for feature in self.features if feature.name == name)

    def conditions(self) -> Iterator[Condition]:
        return (condition for clause in self.clauses for condition in clause)

    @property
    def size(self) -> int:
        """Count the conditions."""
        return sum(len(clause) for clause in self.clauses)

    @property
    def inputs(self) -> tuple[Column, ...]:
        """Return the stored columns that the features read, each once."""
        by_name = {column.name: column for feature in self.features for column in feature.columns}
        return tuple(by_name.values())

    @property
    def linked(self) -> dict[str, "Rule"]:
        """Map each linked table to a rule of no clauses, whose features say what is read there."""
        found: dict[str, dict[str, Feature]] = {}
        for feature in self.features:
            for table, read in feature.expression.reads if isinstance(feature.expression, Linked) else ():
                found.setdefault(table, {})[read.name] = Feature.tested(read)
        return {table: Rule(features=tuple(features.values())) for table, features in found.items()}

    def labels(self) -> dict[str, str]:
        """Map each feature's name to a heading: its label, unless another value has the same one."""
        shown = {feature.name: whole_text(feature.expression) for feature in self.features}
        uses = Counter(value.label for value in set(shown.values()))
        return {name: value.label if uses[value.label] == 1 else value.name for name, value in shown.items()}

    def having(self, clauses: tuple[Clause, ...]) -> "Rule":
        """Make a rule of other clauses, keeping only the features that they test."""
        tested = {condition.feature for clause in clauses for condition in clause}
        return Rule(clauses, tuple(feature for feature in self.features if feature.name in tested))

    def with_conditions(self, change: Callable[[Condition], Condition]) -> "Rule":
        """Replace each condition, by another on one of the rule's features."""
        return self.having(tuple(tuple(map(change, clause)) for clause in self.clauses))

    def bare(self) -> "Rule":
        """Drop the values seen in learning, which a document needs to hold only once."""
        return replace(self, features=tuple(replace(feature, values=()) for feature in self.features))

    def pinned(self, day: date | None) -> "Rule":
        """Count every age that follows the calendar from `day` instead. `None` changes nothing."""
        if day is None or not any(rolls(feature.expression) for feature in self.features):
            return self
        return self.with_expressions(lambda expression: expression.pinned(day))

    def with_columns(self, change: Callable[[Column], Column]) -> "Rule":
        """Return the same rule over columns that are named or stored differently."""
        return self.with_expressions(lambda expression: expression.with_columns(change))

    def with_linked_columns(self, change: ColumnChange) -> "Rule":
        """Return the same rule, with the columns of other tables named or stored differently."""
        return self.with_expressions(
            lambda expression: (
                expression.with_linked_columns(change) if isinstance(expression, Linked) else expression
            )
        )

    def with_expressions(self, change: Callable[[Expression], Expression]) -> "Rule":
        """Replace each feature's expression, and point its conditions at the result."""
        features = {old.name: replace(old, expression=change(old.expression)) for old in self.features}
        clauses = tuple(
            tuple(
                replace(condition, feature=features[condition.feature].name, column="")
                for condition in clause
            )
            for clause in self.clauses
        )
        distinct = {feature.name: feature for feature in features.values()}  # two may have become one
        return Rule(clauses, tuple(distinct.values()))

    def __and__(self, other: "Rule") -> "Rule":
        """Require both rules. A feature that both have takes its role and learned values from `other`."""
        features = {feature.name: feature for feature in (*self.features, *other.features)}
        return Rule(self.clauses + other.clauses, tuple(features.values()))


def whole_text(expression: Expression) -> Expression:
    """Return what a row shows for an expression: the whole text, rather than all its pieces."""
    if isinstance(expression, Linked) and expression.of is not None:
        inner: Any = whole_text(expression.of)
        return replace(expression, of=inner)
    return expression.of if isinstance(expression, TextPieces) else expression
