"""Distilling the chances into a rule: the short CNF with the best expected F1, with no accidental parts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.relevance import EVEN_ODDS, Relevance
from pcquery.learning.kernels.search.climbing import LocalSearch, length, variables_of
from pcquery.learning.kernels.search.evidence import Pruner
from pcquery.learning.kernels.search.scan import Objective
from pcquery.learning.kernels.search.space import SearchSpace, Terms, as_cnf, union_as_clauses
from pcquery.rules.entropy import code_entropy

MAX_RULE_LENGTH = 20  # conditions; nobody checks a longer rule
_MAX_UNION_LENGTH = 36  # as a CNF, which may be longer since it is printed as its few boxes
_MAX_BOX_TESTS = 16  # in all the boxes of a union
_MAX_UNION_CLAUSES = 300  # before simplifying; more would take long, and never come out short enough

# Prices, as shares of the expected F1.
_CONDITION_PRICE = 0.0045
_DETAIL_PRICE = 0.0002  # for a nat that describes values or cuts
_LISTED_DETAIL_PRICE = 0.001  # the same for a complete list, which bears out details that are no reason
_ENTROPY_PRICE = 0.00005  # for a bit of aggregated entropy; it decides between rules that are otherwise level
_BOX_TEST_PRICE = 2 * _CONDITION_PRICE  # a box's test comes back in several clauses
# The price of a condition that a union's CNF repeats, and its printed form does not.
_REPEAT_PRICE = _CONDITION_PRICE / 2
_BARGAIN_PRICE = _CONDITION_PRICE / 5  # for the further conditions of a longer rule
_PLAINNESS_BONUS = 0.04  # for the box model's own rule if wholly trusted, so a plain concept comes back plain

# The penalties for selecting a row that does not belong.
_REFUSAL_PENALTY = 0.001  # for one that the chances have taken in already
_AVOIDED_PENALTY = 0.1  # for one that must stay out, where there is no room to name it

# Many examples show detail that the chances blur, so they get a share of the positive weight themselves:
# none up to the first number, and half at 400.
_OWN_WEIGHT_FROM = 50
_OWN_WEIGHT_DAMPING = 300
_EXAMPLE_DETAIL_PRICE = 0.35  # of one example's weight, for a nat, so that a lone example pays for no value

# Examples show where members lie, but not that every row there is one. So the concept is taken to be
# smaller than the chances add up to, by a factor that rises with the examples: 0.71 at 20, 0.88 at 200.
_PURITY_LIMIT = 0.95
_PURITY_EXPONENT = 0.6
_PURITY_DAMPING = 2


@dataclass(frozen=True)
class Target:
    """What a rule should reproduce."""

    space: SearchSpace
    chances: Doubles  # of each row of the space
    examples: Doubles  # how many examples each of the first rows counts as
    boxes: Terms  # the box model's best rule
    box_weight: float  # how far the box model is trusted, from 0 to 1
    relevance: Relevance
    known_share: float | None = None  # of the table that belongs


def own_weight(examples: float) -> float:
    """Return the share of the positive weight that goes to the examples, rather than to the chances."""
    return max(examples - _OWN_WEIGHT_FROM, 0) / (examples + _OWN_WEIGHT_DAMPING)


@dataclass(frozen=True)
class Distiller:
    target: Target
    search: LocalSearch
    pruner: Pruner

    @classmethod
    def of(cls, target: Target, beta: float) -> "Distiller":
        """Set up a search in which recall counts `beta` times as much as precision."""
        weights = target.space.copy_weights()
        n = target.examples.sum()
        expected, own = target.chances * weights["table"], own_weight(n)
        weights["positive"] = (1 - own) * expected / expected.sum()
        weights["positive"][: len(target.examples)] += own * target.examples / n
        weights["negative"] = np.where(weights["negative"] > 0, _REFUSAL_PENALTY, 0)

        purity = _PURITY_LIMIT * n**_PURITY_EXPONENT / (n**_PURITY_EXPONENT + _PURITY_DAMPING)
        purity += (1 - purity) * target.box_weight  # a box holds members only
        objective = Objective(
            examples=1.0,
            concept_share=(target.known_share or float(expected.sum() * purity)) * beta**2,
            floor=0.0,
            detail_price=(_LISTED_DETAIL_PRICE if target.known_share else _DETAIL_PRICE)
            + _EXAMPLE_DETAIL_PRICE * own / n,
        )
        search = LocalSearch(target.space.weighted(weights), objective, _CONDITION_PRICE, MAX_RULE_LENGTH)
        return cls(
            target, search, Pruner.of(target.space, target.examples, target.box_weight, target.relevance)
        )

    def best(self) -> Terms:
        """Search from nothing, and from the box model's rule as boxes and as clauses. Return the best."""
        target, search, pruner = self.target, self.search, self.pruner
        bonuses = dict.fromkeys(self._earned(()), 0.0)
        if target.boxes:
            among_boxes = replace(search, boxes=True, price=_BOX_TEST_PRICE, max_length=_MAX_BOX_TESTS)
            refined = among_boxes.climb(target.boxes, new_terms=False)
            for union, bonus in ((refined, 0.0), (target.boxes, self._plainness_bonus)):
                boxes, _ = pruner.prune(union, among_boxes)
                if (clauses := self._as_clauses(boxes)) is not None:
                    bonuses[clauses] = bonus + self._cost(clauses) - self._union_cost(boxes, clauses)
                    if union is refined:
                        bonuses = dict.fromkeys(self._earned(clauses), 0.0) | bonuses

        def merit(rule: Terms) -> tuple[float, float]:
            """Only a lone condition can be left that has not earned its place. Any that has is better."""
            lacking = max(pruner.weakest(rule, search)[0], 0) if length(rule) == 1 else 0.0
            return -lacking, search.fit(rule) - self._cost(rule) + bonuses[rule]

        return max(bonuses, key=merit)

    def _earned(self, start: Terms) -> Iterator[Terms]:
        """Climb and prune. If that drops tests, try again with the variables that likely matter."""
        rule, unearned = self.pruner.prune(self.search.climb(start), self.search)
        yield rule
        if not unearned:
            return
        relevance = self.target.relevance
        if length(rule) == 1 and rule[0][0].variable in unearned:
            rule, likely = (), relevance.may_hint
        else:
            likely = relevance.doubts < EVEN_ODDS
        variables = (set(np.flatnonzero(likely).tolist()) - unearned) | variables_of(rule)
        if again := self.pruner.prune(self.search.on_variables(variables).climb(rule), self.search)[0]:
            yield again

    def within(self, rule: Terms, max_length: int) -> Terms:
        """Return the best rule of at most `max_length` conditions: this one extended or cut, or a new one."""
        if length(rule) <= max_length:
            return rule if length(rule) == max_length else self.longer(rule, max_length)
        return max(self.shorter(rule, max_length), self.shorter((), max_length), key=self.search.value)

    def shorter(self, rule: Terms, max_length: int) -> Terms:
        return replace(self.search, max_length=max_length).climb(rule)

    def longer(self, rule: Terms, max_length: int) -> Terms:
        """Extend the rule by weaker hints, which need not earn their place. A crisp rule gains no fence."""
        hints = set(np.flatnonzero(self.target.relevance.may_hint).tolist()) | variables_of(rule)
        search = replace(self.search, price=_BARGAIN_PRICE, max_length=max_length).on_variables(hints)
        found = self.pruner.without_fences(search.climb(rule), boxes=False)
        is_better = search.fit(found) - search.fit(rule) > self._plainness_bonus
        return found if is_better and length(found) > length(rule) else rule

    def avoiding(self, rule: Terms, rows: Ints) -> Terms:
        """Change the rule so that it keeps these rows out, if it can do so without growing."""
        weights = self.search.space.copy_weights()
        weights["negative"][rows] = _AVOIDED_PENALTY
        space, objective = self.search.space.weighted(weights), self.search.objective
        return LocalSearch(space, objective, self.search.price, length(rule)).climb(rule)

    def worth(self, selected: Flags, conditions: int) -> float:
        """Score any rule that selects these rows: the log of its expected F1, less its conditions' price."""
        weights, objective = self.search.space.weights[selected], self.search.objective
        share = objective.concept_share
        f1 = 2 * share * weights["positive"].sum() / (share + weights["table"].sum())
        return float(math.log(f1 + 1e-12) - weights["negative"].sum() - _CONDITION_PRICE * conditions)

    def selected(self, rule: Terms) -> Flags:
        return self.search.space.flags(self.search.rows(rule))

    @property
    def _plainness_bonus(self) -> float:
        return _PLAINNESS_BONUS * self.target.box_weight**2

    def _as_clauses(self, union: Terms) -> Terms | None:
        """Convert a union of boxes to a CNF, or return None if that is too long."""
        if not union or math.prod(map(len, union)) > _MAX_UNION_CLAUSES:
            return None
        clauses = union_as_clauses(union, self.search.space.domains)
        return clauses if length(clauses) <= _MAX_UNION_LENGTH else None

    def _cost(self, clauses: Terms) -> float:
        domains = self.search.space.domains
        entropy = code_entropy(as_cnf(clauses, domains), domains.sizes)
        return self.search.fit(clauses) - self.search.value(clauses) + _ENTROPY_PRICE * entropy

    def _union_cost(self, boxes: Terms, clauses: Terms) -> float:
        """Price a union. It is read as its boxes, so the conditions that its CNF repeats cost less."""
        repeats = max(length(clauses) - length(boxes), 0)
        return self._cost(tuple((test,) for box in boxes for test in box)) + _REPEAT_PRICE * repeats
