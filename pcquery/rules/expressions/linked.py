"""Define the expressions that read other tables.

A `Lookup` reads the one row that a key refers to, and a `Summary` sums up the rows that refer back. Either
can hold any `RowExpression`, so a new kind of those needs nothing here but its place in the union.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property, partial
from typing import Any, Literal, Self

from pcquery.rules.columns import NUMBER_TYPES, Column, Value, ValueType
from pcquery.rules.conditions import Condition, HasAny, OneOf, Range, accepts
from pcquery.rules.expressions.base import BaseExpression, is_choice, phrase
from pcquery.rules.expressions.cells import Cell, ParsedDate, ParsedNumber, SplitText, StoredColumn
from pcquery.rules.expressions.closeness import Closeness
from pcquery.rules.expressions.dates import Age, DatePart, is_dated
from pcquery.rules.expressions.formulas import Formula, Sizes
from pcquery.rules.expressions.matches import TextMatch
from pcquery.rules.expressions.texts import Quantity, TextLength, TextPieces
from pcquery.rules.links import JoinPath, path_names
from pcquery.rules.text import dotted

# These expressions need nothing but the row itself.
RowExpression = (
    Cell
    | SplitText
    | ParsedDate
    | ParsedNumber
    | TextPieces
    | TextLength
    | TextMatch
    | Quantity
    | DatePart
    | Age
    | Formula
    | Closeness
)
Function = Literal["exists", "count", "sum", "mean", "min", "max", "tags"]
ColumnChange = Callable[[str, Column], Column]  # gets the name of a linked table, and a column of it

# The last digits of a sum of floats depend on the order of the rows, so sums and means are rounded.
SUM_DECIMALS = 6
SUMMED_SIZES = Sizes(1e100)  # For a mean, PostgreSQL also adds up the squares.

# Reading costs. They rank the ways to say one thing: "has no row" before "count < 1".
_JOIN_COST = 0.5
_FUNCTION_COSTS: dict[Function, float] = {
    "exists": 0.0, "tags": 0.5, "count": 0.5, "sum": 1.0, "max": 1.5, "min": 2.0, "mean": 2.5,
}  # fmt: skip
_LOOKED_UP_NUMBER_COST = 1.5  # a range of altitudes may only be a way to name one airport
_TEST_COST = 3.0
_WINDOW_COST = 0.5


@dataclass(frozen=True)
class _ReachedColumn(Column):
    """This is a column under the name that it has when seen from another table."""

    via: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[str, ...]:
        return (*self.via, self.name)


@dataclass(frozen=True)
class _Linked(BaseExpression):
    path: JoinPath

    @property
    def columns(self) -> tuple[Column, ...]:
        """Return the key by which the path leaves the row."""
        return self.path[0].own

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        first, *rest = self.path
        return replace(self, path=(replace(first, own=tuple(map(change, first.own))), *rest))

    @property
    @abstractmethod
    def inner(self) -> "tuple[RowExpression | Lookup, ...]":
        """Return the expressions that it evaluates on the rows at the end of its path."""

    @property
    def joins(self) -> JoinPath:
        """Return the joins of its path, and of the lookups from there."""
        return self.path + tuple(
            join for inner in self.inner if isinstance(inner, Lookup) for join in inner.path
        )

    @property
    def reads(self) -> Iterator[tuple[str, RowExpression]]:
        """Yield everything that it reads in other tables, keys included, each with its table."""
        for join, following in zip(self.path, (*self.path[1:], None), strict=True):
            keys = (*join.other, *(following.own if following else ()))
            yield from ((join.table, StoredColumn(key)) for key in keys)
        for inner in self.inner:
            if isinstance(inner, Lookup):
                yield from ((self.path[-1].table, StoredColumn(key)) for key in inner.columns)
                yield from inner.reads
            else:
                yield self.path[-1].table, inner

    @property
    def notes(self) -> tuple[str, ...]:
        return (*(join.note for join in self.path), *(note for inner in self.inner for note in inner.notes))

    @property
    def is_valid(self) -> bool:
        return bool(self.path) and all(part.is_valid for part in (*self.path, *self.inner))

    @property
    def _path_text(self) -> str:
        return "/".join(join.text for join in self.path)

    def _changed_path(self, change: ColumnChange) -> JoinPath:
        tables = (None, *(join.table for join in self.path))
        return tuple(
            replace(
                join,
                own=tuple(change(start, key) if start else key for key in join.own),
                other=tuple(change(join.table, key) for key in join.other),
            )
            for start, join in zip(tables, self.path, strict=False)
        )

    def _changed_inner(self, inner: Any, change: ColumnChange) -> Any:
        inner = inner.with_columns(partial(change, self.path[-1].table))
        return inner.with_linked_columns(change) if isinstance(inner, Lookup) else inner

    def _with_path_names(self, inner: "RowExpression | Lookup") -> RowExpression:
        """Return an inner expression with the whole path in the names of its columns, for wording."""
        via = path_names(self.path)
        if isinstance(inner, Lookup):
            via, inner = via + path_names(inner.path), inner.of
        return inner.with_columns(
            lambda column: _ReachedColumn(column.name, column.type, column.storage, via)
        )


@dataclass(frozen=True)
class Lookup(_Linked):
    """The value is that of the row which the path leads to. It is missing where there is no such row.

    Should a key find several rows, one of them must pass a condition, or all if it accepts a missing value.
    """

    kind = "lookup"
    of: RowExpression

    @property
    def name(self) -> str:
        return f"lookup({self._path_text}, {self.of.argument})"

    @property
    def type(self) -> ValueType:
        return self.of.type

    @property
    def wording(self) -> str:
        return self._with_path_names(self.of).wording

    @property
    def label(self) -> str:
        return self._with_path_names(self.of).label

    @property
    def inner(self) -> tuple[RowExpression]:
        return (self.of,)

    @property
    def reading_cost(self) -> float:
        is_number = isinstance(self.of, StoredColumn | ParsedNumber) and self.type in NUMBER_TYPES
        cost = self.of.reading_cost + _JOIN_COST * len(self.path)
        return cost + _LOOKED_UP_NUMBER_COST if is_number else cost

    @property
    def domain(self) -> tuple[Value, ...]:
        return self.of.domain

    def can_give(self, tag: str) -> bool:
        return self.of.can_give(tag)

    def spelled(self, value: Value | None) -> str:
        return self.of.spelled(value)

    def sentence(self, condition: Condition) -> str | None:
        return self._with_path_names(self.of).sentence(condition)

    def presence(self, is_present: bool) -> str:
        return self._with_path_names(self.of).presence(is_present)

    def with_linked_columns(self, change: ColumnChange) -> Self:
        return replace(self, path=self._changed_path(change), of=self._changed_inner(self.of, change))

    def pinned(self, day: date) -> Self:
        return replace(self, of=self.of.pinned(day))

    def sought(self, condition: Condition) -> tuple[Condition, bool]:
        """Return what to look for among the linked rows, and whether a row passes if that is found."""
        return (condition.negated(), False) if condition.missing else (condition, True)


@dataclass(frozen=True)
class RowTest:
    """This is a condition on a linked row."""

    expression: RowExpression | Lookup
    condition: Condition

    @property
    def wording(self) -> str:
        words = phrase(self.expression, self.condition)
        return f"({words})" if is_choice(self.expression, self.condition) else words

    @property
    def span(self) -> str | None:
        """If the test keeps the latest rows by their time index, word that as in "in the last 30 days"."""
        age = innermost(self.expression)
        is_window = isinstance(age, Age) and age.is_index and not self.condition.missing
        return age.span(self.condition) if isinstance(age, Age) and is_window else None

    def pinned(self, day: date) -> "RowTest":
        if not rolls(self.expression):
            return self
        expression = self.expression.pinned(day)
        return RowTest(expression, replace(self.condition, feature=expression.name, column=""))


@dataclass(frozen=True)
class Summary(_Linked):
    """The value sums up all the rows that the path leads to and that pass every test in `where`.

    Missing values are passed over. With no values, a count or a sum is 0, there are no tags, and the other
    functions are missing.
    """

    kind = "summary"
    function: Function
    of: RowExpression | Lookup | None = None  # None for "exists" and "count"
    where: tuple[RowTest, ...] = ()

    @cached_property
    def name(self) -> str:
        of = [self.of.argument] if self.of else []
        tests = (phrase(test.expression, test.condition, test.expression.argument) for test in self.where)
        return f"{self.function}({', '.join([self._path_text, *of, *tests])})"

    @property
    def type(self) -> ValueType:
        held = self.of.type if self.of else "integer"
        types: dict[Function, ValueType] = {
            "exists": "boolean", "tags": "list", "mean": "float64",
            "sum": "integer" if held == "integer" else "float64",
        }  # fmt: skip
        return types.get(self.function, held)

    @property
    def wording(self) -> str:
        rows = dotted(path_names(self.path))
        of = self._with_path_names(self.of).wording if self.of else rows
        age = self.of and self._with_path_names(self.of)
        if isinstance(age, Age) and age.is_past and self.function in ("min", "max"):
            moment = f"row in {rows}" if age.is_index else age.of.wording
            which = "latest" if self.function == "min" else "first"
            return age.days_since(f"the {which} {moment}{self._filter_wording}")
        leads: dict[Function, str] = {
            "exists": "has a row in ", "tags": "", "count": "count of ", "sum": "sum of ", "mean": "mean of ",
            "min": "lowest " if self.type in NUMBER_TYPES else "first ",
            "max": "highest " if self.type in NUMBER_TYPES else "latest ",
        }  # fmt: skip
        return leads[self.function] + of + self._filter_wording

    @property
    def window(self) -> RowTest | None:
        """Return the test that limits the rows to the latest days, if there is one."""
        return next((test for test in self.where if test.span), None)

    @property
    def filters(self) -> tuple[RowTest, ...]:
        """Return the tests other than the window."""
        window = self.window
        return tuple(test for test in self.where if test is not window)

    @property
    def _filter_wording(self) -> str:
        """Word the window and the filter, which is in brackets unless it cannot run into what follows."""
        span, tests = f" {window.span}" if (window := self.window) else "", self.filters
        if not tests:
            return span
        words, first = " and ".join(test.wording for test in tests), tests[0]
        runs_on = self.function != "exists" and isinstance(first.condition, Range)
        is_plain = len(tests) == 1 and not first.condition.missing
        is_plain &= not runs_on or bool(first.expression.sentence(first.condition))
        if not first.condition.constants:
            is_plain = len(tests) == 1 and self.function == "exists"
        return f"{span} where {words}" if is_plain else f"{span} where ({words})"

    @property
    def notes(self) -> tuple[str, ...]:
        ages = (self._with_path_names(inner) for inner in self.inner)
        dated = (age.of.wording for age in ages if isinstance(age, Age) and age.is_index)
        rows = dotted(path_names(self.path))
        return (*super().notes, *(f"The rows of {rows} are dated by {column}." for column in dated))

    @property
    def label(self) -> str:
        return self._with_path_names(self.of).label if self.of and self.function == "tags" else self.wording

    @property
    def inner(self) -> tuple[RowExpression | Lookup, ...]:
        return (*([self.of] if self.of else []), *(test.expression for test in self.where))

    @property
    def reading_cost(self) -> float:
        own = _FUNCTION_COSTS[self.function] + _JOIN_COST * len(self.path) + _TEST_COST * len(self.filters)
        own += _WINDOW_COST if self.window else 0.0
        return own + sum(inner.reading_cost for inner in self.inner)

    @property
    def is_valid(self) -> bool:
        if not super().is_valid or (self.of is None) != (self.function in ("exists", "count")):
            return False
        if self.of is None:
            return True
        cell = innermost(self.of)
        if self.function == "tags":
            return cell.type in ("text", "list") and not isinstance(cell, ParsedDate) and not self.where
        return cell.type in NUMBER_TYPES or (is_dated(cell) and self.function in ("min", "max"))

    @property
    def can_be_missing(self) -> bool:
        return self.function in ("min", "max", "mean")

    def can_give(self, tag: str) -> bool:
        return self.of is not None and self.of.can_give(tag)

    def sentence(self, condition: Condition) -> str | None:
        if self.of is not None and self.function == "tags":
            return self._with_path_names(self.of).sentence(condition) if self.of.type == "list" else None
        if self.function == "exists" and accepts(condition, True) != accepts(condition, False):
            return self.wording if accepts(condition, True) else self.wording.replace(" a ", " no ", 1)
        return None

    def with_linked_columns(self, change: ColumnChange) -> Self:
        return replace(
            self,
            path=self._changed_path(change),
            of=self.of and self._changed_inner(self.of, change),
            where=tuple(
                replace(test, expression=self._changed_inner(test.expression, change)) for test in self.where
            ),
        )

    def pinned(self, day: date) -> Self:
        where = tuple(test.pinned(day) for test in self.where)
        return replace(self, of=self.of and self.of.pinned(day), where=where)

    def sought(self, condition: Condition) -> tuple[Condition, bool]:
        """Return what to look for among the summaries, and whether a row passes if that is found.

        Only a row that has linked rows can be found. So if a row with none passes, look for the failures.
        """
        if self.function == "tags":
            passes_with_none = condition.excludes
        else:
            passes_with_none = condition.missing if self.can_be_missing else accepts(condition, 0)
        sought = condition.negated() if passes_with_none else condition
        return replace(sought, missing=False), not passes_with_none

    def tests_for(self, sought: Condition) -> tuple[RowTest, ...] | None:
        """Return the tests that one linked row must pass for "exists" or "tags", or None if no row can."""
        if self.of is None:
            return self.where if accepts(sought, True) else None
        tags = tuple(map(str, sought.constants))
        wanted = HasAny(self.of.name, tags) if self.of.type == "list" else OneOf(self.of.name, tags)
        return (RowTest(self.of, wanted),) if tags else None


Linked = Lookup | Summary


def innermost(expression: RowExpression | Lookup) -> RowExpression:
    return expression.of if isinstance(expression, Lookup) else expression


def closeness_in(expression: BaseExpression) -> Closeness | None:
    """Return the closeness that an expression is, in the row itself or in the table of its vectors."""
    inner = expression.of if isinstance(expression, Lookup) else expression
    return inner if isinstance(inner, Closeness) else None


def rolls(expression: BaseExpression) -> bool:
    """Tell whether an expression's values change with the calendar, as those of an unpinned age do."""
    if isinstance(expression, Lookup | Summary):
        return any(map(rolls, expression.inner))
    return isinstance(expression, Age) and expression.today is None
