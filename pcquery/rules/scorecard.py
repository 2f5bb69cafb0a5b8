"""Define the scorecard, which ranks rows by whole points, and the query that a view runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from itertools import groupby
from typing import NamedTuple, cast

from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, HasAny, NoneOf, OneOf, Range
from pcquery.rules.grades import grades
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import column_name
from pcquery.rules.wording import describe_condition

SCORE_COLUMN = "pcquery_score"
PASSES_RULE = "passes the rule"
ANY_ROW = "to start with"


class Entry(NamedTuple):
    """An entry is one line of a scorecard in words."""

    points: int
    reason: str
    if_missing: int
    branch: int | None  # counted from 1


@dataclass(frozen=True)
class Line:
    condition: Condition
    points: int  # for a row that passes the condition
    if_missing: int = 0  # for a row that has no value to test
    _: KW_ONLY
    # With this, the line is proportional. Its condition is a low bound on a closeness, and a row gets the
    # points for each unit by which it is above that bound, up to this value.
    up_to: int | None = field(default=None, metadata={"only_if_set": True})

    @property
    def span(self) -> tuple[int, int] | None:
        """Return the values between which a proportional line gives more and more points."""
        return None if self.up_to is None else (cast(int, self.condition.constants[0]), self.up_to)

    @property
    def most(self) -> int:
        """Return the points of a row that passes as well as any can."""
        return self.points * (self.span[1] - self.span[0] if self.span else 1)


def is_step(line: Line) -> bool:
    """Tell whether a line is one of the steps that grade a bound, which give one point each."""
    test = line.condition
    is_bound = isinstance(test, Range) and len(test.constants) == 1
    return is_bound and (line.points, line.if_missing, line.up_to) == (1, 0, None)


def as_read(lines: Sequence[Line]) -> list[list[Line]]:
    """Group the lines that are read as one: all the steps on a feature, and all its other lines."""
    groups: dict[tuple[str, bool], list[Line]] = {}
    for line in lines:
        groups.setdefault((line.condition.feature, is_step(line)), []).append(line)
    return list(groups.values())


@dataclass(frozen=True)
class Branch:
    base: int
    lines: tuple[Line, ...]


@dataclass(frozen=True, repr=False)
class Scorecard:
    """A row's score is `rule_points` if it passes the rule, plus its `lines`, plus its best branch."""

    lines: tuple[Line, ...] = ()
    branches: tuple[Branch, ...] = ()
    features: tuple[Feature, ...] = ()

    @property
    def all_lines(self) -> tuple[Line, ...]:
        return (*self.lines, *(line for branch in self.branches for line in branch.lines))

    @property
    def tests(self) -> Rule:
        """Return a rule with each line's condition as a clause. Use its features; do not select by it."""
        return Rule(tuple((line.condition,) for line in self.all_lines), self.features)

    @property
    def rule_points(self) -> int:
        """Return the points for passing the rule: a round number that all the lines cannot make up for."""

        def extreme_score(pick: Callable[..., int]) -> int:
            def total(lines: tuple[Line, ...]) -> int:
                return sum(pick(0, line.most, line.if_missing) for line in lines)

            branches = (branch.base + total(branch.lines) for branch in self.branches)
            return total(self.lines) + pick(branches, default=0)

        return ((extreme_score(max) - extreme_score(min)) // 100 + 1) * 100

    def feature(self, line: Line) -> Feature:
        return next(feature for feature in self.features if feature.name == line.condition.feature)

    def absence(self, line: Line) -> Condition:
        """Return the condition that the line's value is missing."""
        return (HasAny if line.condition.on_tags else OneOf)(line.condition.feature, (), missing=True)

    def changed(self, change: Callable[[Rule], Rule]) -> "Scorecard":
        """Apply a change to the `tests`, which must keep their order, as when they are fitted to a table."""
        tests = change(self.tests)
        conditions = tests.conditions()

        def with_changed_tests(lines: tuple[Line, ...]) -> tuple[Line, ...]:
            return tuple(replace(line, condition=next(conditions)) for line in lines)

        lines = with_changed_tests(self.lines)
        branches = tuple(Branch(branch.base, with_changed_tests(branch.lines)) for branch in self.branches)
        return Scorecard(lines, branches, tests.features)

    def words(self, *lines: Line) -> str:
        """Put conditions on one feature into words. A step leaves out the start that the last one had."""
        if span := lines[0].span:
            value = self.feature(lines[0]).expression.wording
            return f"in proportion to {value}, from {span[0]} up to {span[1]}"
        parts, lead = [], None
        for line in lines:
            text = describe_condition(Rule(features=self.features), line.condition)
            parts.append(text.removeprefix(lead) if lead and is_step(line) else text)
            lead = text.rpartition(" ")[0] + " "
        return ", ".join(parts)

    def _entry(self, lines: list[Line], branch: int | None) -> Entry:
        first, expression = lines[0], self.feature(lines[0]).expression
        if len(lines) == 1:
            return Entry(
                first.most,
                f"at most, {self.words(first)}" if first.span else self.words(first),
                first.if_missing,
                branch,
            )
        if is_step(first):
            return Entry(1, f"for each of {self.words(*lines)}", 0, branch)
        if_missing = sum(line.points if line.condition.missing else line.if_missing for line in lines)
        ranges = [(line.condition, line.points) for line in lines if line.condition != self.absence(line)]
        if not expression.domain and all(isinstance(test, Range) for test, _ in ranges):
            heaviest, text = grades(cast(list[tuple[Range, int]], ranges), expression.spelled)
            return Entry(heaviest, f"graded by {expression.wording}: {text}", if_missing, branch)
        others = (
            f"{line.points:+} if {self.words(line).replace(expression.wording, 'it', 1)}"
            for line in lines[1:]
        )
        text = "; ".join([self.words(first), *others])
        return Entry(first.points, text, sum(line.if_missing for line in lines), branch)

    def entries(self) -> Iterator[Entry]:
        """Yield everything that a row may get points for, in words."""

        def written(lines: tuple[Line, ...], branch: int | None) -> Iterator[Entry]:
            return (self._entry(group, branch) for group in as_read(lines))

        yield Entry(self.rule_points, PASSES_RULE, 0, None)
        yield from written(self.lines, None)
        for number, branch in enumerate(self.branches, 1):
            if branch.base or not branch.lines:
                yield Entry(branch.base, ANY_ROW, 0, number)
            yield from written(branch.lines, number)

    def text(self, most: int | None = None) -> str:
        """Print the card, or only so many of its heaviest lines."""
        entries, lines = list(self.entries()), []
        heaviest = sorted(range(len(entries)), key=lambda place: -abs(entries[place].points))[:most]
        for branch, own in groupby(
            (entries[place] for place in sorted(heaviest)), lambda entry: entry.branch
        ):
            if branch:
                lines.append(branch_heading(branch))
            for entry in own:
                missing = f"  ({entry.if_missing:+} if missing)" if entry.if_missing else ""
                lines.append(f"{entry.points:+5}  {entry.reason}{missing}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Scorecard:\n{self}>"


def branch_heading(number: int) -> str:
    return f"or branch {number}" if number > 1 else "and, whichever gives the most, branch 1"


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
class Cap:
    """Of the rows that agree in these columns, the best so many stay. A missing value agrees with none."""

    columns: tuple[Column, ...]
    most: int

    @property
    def text(self) -> str:
        return (
            f"at most {self.most:,} per {' and '.join(column_name(column.name) for column in self.columns)}"
        )


@dataclass(frozen=True)
class Query:
    """A query selects rows. With a `score`, they gain that column, and the best `top` come, best first."""

    rows: Rule
    score: Score | None = None
    ties: tuple[Column, ...] = ()  # the columns that order rows of equal score
    top: int | None = None
    floor: Floor | None = None
    added: Rule | None = None  # These rows need not reach the floor, and take the first places of a top.
    caps: tuple[Cap, ...] = ()  # Each applies to what the one before it has left. Added rows always stay.
    # These are the table's columns. Most dialects have to list them, to leave a cap's own column out.
    columns: tuple[str, ...] = field(default=(), compare=False)

    @property
    def goes_by_place(self) -> bool:
        """Tell whether a row's being selected depends on the other rows."""
        return self.top is not None or bool(self.caps)

    @classmethod
    def of(cls, given: "Query | Rule") -> "Query":
        return given if isinstance(given, Query) else cls(given)

    @property
    def needs(self) -> Rule:
        """Return a rule that tests everything the query reads. Use its features; do not select by it."""
        rows = self.rows & self.floor.score.needs if self.floor else self.rows
        rows = rows & self.added if self.added else rows
        return rows & self.score.needs & _reading(self._ordering) if self.score else rows

    def changed(self, change: Callable[[Rule], Rule]) -> "Query":
        """Apply a change to every rule in the query, as when it is fitted to a table."""
        score = self.score and self.score.changed(change)
        floor = self.floor and Floor(self.floor.score.changed(change), self.floor.least)
        added, ties = self.added and change(self.added), change(_reading(self.ties)).inputs
        caps = tuple(Cap(change(_reading(cap.columns)).inputs, cap.most) for cap in self.caps)
        return replace(
            self, rows=change(self.rows), score=score, floor=floor, ties=ties, added=added, caps=caps
        )

    def pinned(self, day: date | None) -> "Query":
        """Count every age that follows the calendar from `day` instead."""
        return self.changed(lambda rule: rule.pinned(day))

    @property
    def _ordering(self) -> tuple[Column, ...]:
        return (*self.ties, *(column for cap in self.caps for column in cap.columns))


def _reading(columns: Sequence[Column]) -> Rule:
    features = tuple(Feature.stored(column, "category") for column in dict.fromkeys(columns))
    return Rule(tuple((NoneOf(feature.name, ()),) for feature in features), features)
