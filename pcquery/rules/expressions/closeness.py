"""Define the closeness in meaning of a row to the examples, which is a dot product of the row's vector."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from math import isfinite
from typing import Self

from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, Range, accepts
from pcquery.rules.expressions.base import BaseExpression, usual_sentence
from pcquery.rules.text import column_name

MAX_WEIGHT = 99


@dataclass(frozen=True)
class Embedding:
    """`embed` made the vectors from a column of text, and noted its model's fingerprint beside each."""

    text: str
    model_column: Column
    model: str


@dataclass(frozen=True)
class Closeness(BaseExpression):
    """The value is ``floor(dot(vector, weights) * scale + shift)``, worked out in doubles.

    It is missing unless the vector has a finite number for each weight, and comes from the `embedding`'s
    model. A value beyond `LIMIT` is missing too, which is how one test in SQL keeps out NaN and infinity.
    """

    kind = "closeness"
    type = "integer"
    LIMIT = 99_999

    column: Column
    weights: tuple[int, ...]
    scale: float
    shift: float
    embedding: Embedding | None = None

    @cached_property
    def name(self) -> str:
        numbers = repr((self.weights, self.scale, self.shift, self.embedding and self.embedding.model))
        return f"closeness({column_name(self.subject)}, {hashlib.sha256(numbers.encode()).hexdigest()[:8]})"

    @property
    def subject(self) -> str:
        """Name the column whose meaning is measured."""
        return self.embedding.text if self.embedding else self.column.name

    @property
    def wording(self) -> str:
        return f"closeness of {column_name(self.subject)}"

    @property
    def columns(self) -> tuple[Column, ...]:
        return (self.column, self.embedding.model_column) if self.embedding else (self.column,)

    def with_columns(self, change: Callable[[Column], Column]) -> Self:
        made = self.embedding and replace(self.embedding, model_column=change(self.embedding.model_column))
        return replace(self, column=change(self.column), embedding=made)

    @property
    def notes(self) -> tuple[str, ...]:
        return ("Closeness is 0 for the average row, and 100 for the average example.",)

    @property
    def is_valid(self) -> bool:
        return (
            self.column.type == "vector"
            and bool(self.weights)
            and max(map(abs, self.weights)) <= MAX_WEIGHT
            and isfinite(self.scale + self.shift)
            and self.scale > 0
            and (self.embedding is None or self.embedding.model_column.type == "text")
        )

    def sentence(self, condition: Condition) -> str | None:
        if not isinstance(condition, Range) or len(condition.constants) != 1:
            return None
        is_near, bound = condition.high is None, usual_sentence("closeness", condition, str)
        if (
            accepts(condition, 0) == is_near
        ):  # The cut is below the average row, which nobody would call close.
            words = f"is {'not ' * is_near}far in meaning from"
        else:
            words = f"is {'not ' * (not is_near)}close in meaning to"
        return f"{column_name(self.subject)} {words} the examples ({bound})"
