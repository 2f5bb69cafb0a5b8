"""All that a view runs: which rows it has, and how they are ranked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

from pcquery.rules.columns import Column
from pcquery.rules.conditions import NoneOf
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Scorecard


@dataclass(frozen=True)
class Score:
    """A scorecard, with the rule whose rows it puts first."""

    card: Scorecard
    rule: Rule

    @property
    def needs(self) -> Rule:
        """A rule that tests all that the score reads. It is not one to select by."""
        return self.card.tests & self.rule.having(self.rule.clauses)

    def changed(self, change: Callable[[Rule], Rule]) -> "Score":
        return Score(self.card.changed(change), change(self.rule))

    def pinned(self, day: date | None) -> "Score":
        """Count every age that follows the calendar from `day` instead."""
        return self.changed(lambda rule: rule.pinned(day))


@dataclass(frozen=True)
class Floor:
    """The least score that a row needs."""

    score: Score
    least: int


@dataclass(frozen=True)
class Query:
    """With a `score`, the rows have it as a further column and come best first, up to `top` of them."""

    rows: Rule
    score: Score | None = None
    ties: tuple[Column, ...] = ()  # by which rows of the same score are ordered
    top: int | None = None
    floor: Floor | None = None

    @classmethod
    def of(cls, given: "Query | Rule") -> "Query":
        return given if isinstance(given, Query) else cls(given)

    @property
    def needs(self) -> Rule:
        """As for a `Score`."""
        rows = self.rows & self.floor.score.needs if self.floor else self.rows
        return rows & self.score.needs & self._ties if self.score else rows

    def changed(self, change: Callable[[Rule], Rule]) -> "Query":
        """With each of its parts changed, as when it is fitted to a table."""
        score = self.score and self.score.changed(change)
        floor = self.floor and Floor(self.floor.score.changed(change), self.floor.least)
        return replace(self, rows=change(self.rows), score=score, floor=floor, ties=change(self._ties).inputs)

    def pinned(self, day: date | None) -> "Query":
        """Count every age that follows the calendar from `day` instead."""
        return self.changed(lambda rule: rule.pinned(day))

    @property
    def _ties(self) -> Rule:
        features = tuple(Feature.stored(column, "category") for column in self.ties)
        return Rule(tuple((NoneOf(each.name, ()),) for each in features), features)
