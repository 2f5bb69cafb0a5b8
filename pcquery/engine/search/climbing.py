"""Local search over rules, as an AND of ORs (clauses) or as an OR of ANDs (boxes)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_

from pcquery.engine.search.scan import Goal, worth
from pcquery.engine.search.space import RowSet, Space, Test

Group = tuple[Test, ...]
Groups = tuple[Group, ...]

_GAIN = 1e-7  # less is rounding


def size(groups: Groups) -> int:
    return sum(map(len, groups))


def _with(groups: Groups, place: int, group: Group) -> Groups:
    """With another group at a place, which may be past the end. An empty group is dropped."""
    return groups[:place] + ((group,) if group else ()) + groups[place + 1 :]


@dataclass
class Search:
    space: Space
    goal: Goal
    price: float  # of a condition, beside its details
    most: int  # conditions
    boxes: bool = False
    _fits: dict[RowSet, float] = field(default_factory=dict, init=False)
    _values: dict[Groups, float] = field(default_factory=dict, init=False)
    _rows: dict[Group, RowSet] = field(default_factory=dict, init=False)
    _found: dict[tuple[RowSet, RowSet, frozenset[int], Goal, int], list[Test]] = field(default_factory=dict)

    def rows(self, groups: Groups) -> RowSet:
        """The rows that a rule selects."""
        each = map(self._group_rows, groups)
        return reduce(or_, each, 0) if self.boxes else reduce(and_, each, self.space.everything)

    def fit(self, groups: Groups) -> float:
        rows = self.rows(groups)
        if rows not in self._fits:
            self._fits[rows] = worth(self.goal, *self.space.mass(rows))
        return self._fits[rows]

    def value(self, groups: Groups) -> float:
        if groups not in self._values:
            details = sum(self.space.detail(test) for group in groups for test in group)
            self._values[groups] = self.fit(groups) - self.price * size(groups) - self.goal.detail * details
        return self._values[groups]

    def climb(self, groups: Groups = (), *, opening: bool = True) -> Groups:
        """Add what pays most for its length, and mend the rest, until nothing pays.

        Without `opening`, no group is added.
        """
        groups = self.mend(groups)
        while True:
            here, length = self.value(groups), size(groups)
            longer = [rule for rule in self._longer(groups, opening) if size(rule) <= self.most]
            best = max(
                longer, key=lambda rule: (self.value(rule) - here) / (size(rule) - length), default=groups
            )
            best = self.mend(best)
            if self.value(best) <= here + _GAIN:
                return groups
            groups = best

    def mend(self, groups: Groups) -> Groups:
        """Replace or drop single tests, and drop whole groups, while that pays or the rule is too long."""
        while size(groups) > self.most:
            groups = self.shortened(groups)
        before = None
        while groups != before:
            before = groups
            for place in reversed(range(len(groups))):
                count = len(groups)
                for test in groups[place]:
                    rest = tuple(other for other in groups[place] if other != test)
                    swaps = [(*rest, new) for new in self._best(groups, place, rest) if new != test]
                    rivals = [_with(groups, place, group) for group in (*swaps, rest, ())]
                    best = max(rivals, key=self.value)
                    if self.value(best) > self.value(groups) + _GAIN:
                        groups = best
                    if len(groups) < count:
                        break
        return groups

    def shortened(self, groups: Groups) -> Groups:
        """Without the test or group that is worth least for its length."""
        shorter = [
            _with(groups, place, rest)
            for place, group in enumerate(groups)
            for rest in ((), *(group[:index] + group[index + 1 :] for index in range(len(group))))
        ]
        return max(
            shorter, key=lambda rule: (self.value(rule) - self.value(groups)) / (size(groups) - size(rule))
        )

    def _longer(self, groups: Groups, opening: bool) -> Iterator[Groups]:
        for place, group in enumerate(groups):
            for test in self._best(groups, place, group):
                yield _with(groups, place, (*group, test))
        if opening or not groups:
            # A group's first test seldom pays alone: take one that goes too far, and let others soften it.
            bold = self.goal._replace(prior=self.goal.prior / 8)
            for test in dict.fromkeys(
                self._best(groups, len(groups), ()) + self._best(groups, len(groups), (), bold, 2)
            ):
                yield (*groups, (test,))
                yield (*groups, self._completed(groups, test))

    def _completed(self, groups: Groups, test: Test) -> Group:
        """A new group that starts with a test, and grows while that pays."""
        group: Group = (test,)
        while size(groups) + len(group) < self.most and (more := self._best(groups, len(groups), group)):
            if self.value((*groups, (*group, *more))) <= self.value((*groups, group)):
                break
            group = (*group, *more)
        return group

    def _best(
        self, groups: Groups, place: int, group: Group, goal: Goal | None = None, count: int = 1
    ) -> list[Test]:
        """The best tests to add to `group`, which stands in for the group at `place`."""
        others, own = self.rows(_with(groups, place, ())), self._group_rows(group)
        active, base = (own & ~others, others) if self.boxes else (others & ~own, others & own)
        question = (active, base, frozenset(test.variable for test in group), goal or self.goal, count)
        if question not in self._found:
            self._found[question] = self.space.best(active, base, question[3], question[2], count)
        return self._found[question]

    def _group_rows(self, group: Group) -> RowSet:
        if group not in self._rows:
            each = map(self.space.rows, group)
            self._rows[group] = (
                reduce(and_, each, self.space.everything) if self.boxes else reduce(or_, each, 0)
            )
        return self._rows[group]
