"""The short CNF with the best expected F1, given each row's chance of belonging."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pcquery.engine.scoring.calibration import best_cut, quantiles_among
from pcquery.engine.scoring.chances import Beliefs
from pcquery.engine.search.clauses import as_cnf, union_as_clauses
from pcquery.engine.search.climbing import Groups, Search, size
from pcquery.engine.search.scan import Flags, Goal
from pcquery.logic.entropy import code_entropy

MOST_CONDITIONS = 20
_MOST_IN_A_UNION = 36  # as a CNF; it is printed as its few boxes

# Prices, as shares of the expected F1.
_CONDITION = 0.0012
_DETAIL = 0.0002  # a nat of values or cuts
_ENTROPY = 0.00005  # a bit of aggregated entropy
_NEGATIVE = 0.01  # one that is dearer to keep out gets named instead
_UNNAMED_NEGATIVE = 0.1
_PLAINNESS = 0.04  # what the examples' own best description may lose and still win, if wholly trusted


def _own_weight(examples: int) -> float:
    """Many examples show more than the chances do, so they also count for themselves."""
    return max(examples - 50, 0) / (examples + 300)


@dataclass(frozen=True)
class Distiller:
    beliefs: Beliefs
    search: Search

    @classmethod
    def of(cls, beliefs: Beliefs, beta: float, *, naming: bool = True) -> "Distiller":
        """Recall counts `beta` times as much as precision. `naming` a negative may be no way out."""
        n, count, weights = beliefs.examples, beliefs.negatives, beliefs.space.weights.copy()
        expected = beliefs.chances * weights[:, 1]
        own = _own_weight(n)
        weights[:, 0] = (1 - own) * expected / expected.sum()
        weights[:n, 0] += own / n
        weights[n : n + count, 2] = (_NEGATIVE if naming else _UNNAMED_NEGATIVE) * min(1, 20 / max(count, 1))
        # Examples show where members lie, but not that all rows there are members.
        precision = 0.95 * n**0.6 / (n**0.6 + 2)
        prior = expected.sum() * (precision + (1 - precision) * beliefs.crispness) * beta**2
        goal = Goal(1.0, float(prior), 0.0, _DETAIL + 0.35 * own / n)  # so one example pays for no value
        return cls(beliefs, Search(beliefs.space.weighted(weights), goal, _CONDITION, MOST_CONDITIONS))

    def best(self) -> Groups:
        """The best of a few searches: from nothing, and from the crisp account as boxes and as clauses."""
        beliefs, search = self.beliefs, self.search
        found = {search.climb(): 0.0}
        if beliefs.boxes:
            boxes = replace(search, boxes=True, price=2 * _CONDITION, most=16).climb(
                beliefs.boxes, opening=False
            )
            for union, bonus in ((boxes, 0.0), (beliefs.boxes, _PLAINNESS * beliefs.crispness**2)):
                if union and math.prod(map(len, union)) <= 300:
                    clauses = union_as_clauses(union, beliefs.space.domains)
                    if size(clauses) <= _MOST_IN_A_UNION:
                        found[clauses] = bonus + self._cost(clauses) - self._union_cost(union, clauses)
                        if union is boxes:
                            found.setdefault(search.climb(clauses), 0.0)
        return max(found, key=lambda rule: search.fit(rule) - self._cost(rule) + found[rule])

    def within(self, rule: Groups, most: int) -> Groups:
        """The best rule of at most so many conditions: this one cut down, or a new one."""
        if size(rule) <= most:
            return rule
        return max(self.shorter(rule, most), self.shorter((), most), key=self.search.value)

    def shorter(self, rule: Groups, most: int) -> Groups:
        return replace(self.search, most=most).climb(rule)

    def longer(self, rule: Groups, most: int) -> Groups:
        """The rule with the further conditions that nearly pay."""
        return replace(self.search, price=_CONDITION / 5, most=most).climb(rule)

    def selected(self, rule: Groups) -> Flags:
        return self.search.space.flags(self.search.rows(rule))

    def cut(self) -> float:
        """The least chance in the high-probability region."""
        return best_cut(self.beliefs.chances, self.search.space.weights[:, 1], self.search.goal.prior)

    def fidelity(self, rule: Groups) -> float:
        """F1 against the high-probability region."""
        shares, region, selected = (
            self.search.space.weights[:, 1],
            self.beliefs.chances >= self.cut(),
            self.selected(rule),
        )
        return min(
            1.0,
            float(
                2 * shares[region & selected].sum() / (shares[region].sum() + shares[selected].sum() + 1e-300)
            ),
        )

    def recall(self, rule: Groups) -> float:
        """A held-out example counts as selected as often as are the rows that get the chance that it got.

        No rule is credited with more than it covers.
        """
        beliefs, selected = self.beliefs, self.selected(rule)
        first = beliefs.examples + beliefs.negatives
        chances = beliefs.chances[first:]
        expected = chances * self.search.space.weights[first:, 1] + 1e-300
        order = np.argsort(chances, kind="stable")
        below, hits = (
            np.r_[0, mass[order].cumsum()] / expected.sum()
            for mass in (expected, expected * selected[first:])
        )
        places = quantiles_among(beliefs.held_out, chances, expected)
        low, high = np.maximum(places - 0.02, 0), np.minimum(places + 0.02, 1)
        found = (np.interp(high, below, hits) - np.interp(low, below, hits)) / (high - low)
        return float(np.clip(found.mean(), 0, selected[: beliefs.examples].mean()))

    def _cost(self, clauses: Groups) -> float:
        domains = self.search.space.domains
        entropy = code_entropy(as_cnf(clauses, domains), domains.sizes)
        return self.search.fit(clauses) - self.search.value(clauses) + _ENTROPY * entropy

    def _union_cost(self, boxes: Groups, clauses: Groups) -> float:
        """A union is read as its boxes, so the conditions that its CNF repeats cost less."""
        return self._cost(tuple((test,) for box in boxes for test in box)) + 0.5 * _CONDITION * max(
            size(clauses) - size(boxes), 0
        )
