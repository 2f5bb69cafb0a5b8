"""Define what a view runs: which rows it has, and how they are ranked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import date

from pcquery.rules.columns import Column
from pcquery.rules.conditions import NoneOf
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Scorecard


@dataclass(frozen=True)
class Score:
    """A score is a scorecard together with the rule whose rows it puts first."""

    card: Scorecard
    rule: Rule

    @property
    def needs(self) -> Rule:
        """Return a rule that tests everything the score reads. Use its features; do not select by it."""
        return self.card.tests & self.rule.having(self.rule.clauses)

    def changed(self, change: Callable[[Rule], Rule]) -> "Score":
        return Score(self.card.changed(change), change(self.rule))

    def pinned(self, day: date | None) -> "Score":
        """Count every age that follows the calendar from `day` instead."""
        return self.changed(lambda rule: rule.pinned(day))


@dataclass(frozen=True)
class Floor:
    """A floor is the least score that a row needs."""

    score: Score
    least: int


@dataclass(frozen=True)
class Query:
    """A query selects rows. With a `score`, they gain that column, and the best `top` come, best first."""

    rows: Rule
    score: Score | None = None
    ties: tuple[Column, ...] = ()  # the columns that order rows of equal score
    top: int | None = None
    floor: Floor | None = None

    @classmethod
    def of(cls, given: "Query | Rule") -> "Query":
        return given if isinstance(given, Query) else cls(given)

    @property
    def needs(self) -> Rule:
        """Return a rule that tests everything the query reads. Use its features; do not select by it."""
        rows = self.rows & self.floor.score.needs if self.floor else self.rows
        return rows & self.score.needs & self._ties if self.score else rows

    def changed(self, change: Callable[[Rule], Rule]) -> "Query":
        """Apply a change to every rule in the query, as when it is fitted to a table."""
        score = self.score and self.score.changed(change)
        floor = self.floor and Floor(self.floor.score.changed(change), self.floor.least)
        return replace(self, rows=change(self.rows), score=score, floor=floor, ties=change(self._ties).inputs)

    def pinned(self, day: date | None) -> "Query":
        """Count every age that follows the calendar from `day` instead."""
        return self.changed(lambda rule: rule.pinned(day))

    @property
    def _ties(self) -> Rule:
        features = tuple(Feature.stored(column, "category") for column in self.ties)
        return Rule(tuple((NoneOf(feature.name, ()),) for feature in features), features)
