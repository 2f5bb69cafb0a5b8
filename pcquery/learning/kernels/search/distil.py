"""Distilling the chances into a rule: the short CNF with the best expected F1, with no accidental parts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags, Ints
from pcquery.learning.kernels.search.climbing import LocalSearch, length
from pcquery.learning.kernels.search.scan import Objective
from pcquery.learning.kernels.search.space import CodeTest, SearchSpace, Terms, as_cnf, union_as_clauses
from pcquery.rules.entropy import code_entropy

MAX_RULE_LENGTH = 20  # conditions; nobody checks a longer rule
_MAX_UNION_LENGTH = 36  # as a CNF, which may be longer since it is printed as its few boxes
_MAX_BOX_TESTS = 16  # in all the boxes of a union
_MAX_UNION_CLAUSES = 300  # before simplifying; more would take long, and never come out short enough

# Prices, as shares of the expected F1.
_CONDITION_PRICE = 0.0012
_DETAIL_PRICE = 0.0002  # for a nat that describes values or cuts
# The extra nats for naming a word or other screened tag. It was chosen for fitting the examples, so the
# chances flatter it.
_SCREENED_TAG_COST = 25.0
_ENTROPY_PRICE = 0.00005  # for a bit of aggregated entropy; it decides between rules that are otherwise level
_BOX_TEST_PRICE = 2 * _CONDITION_PRICE  # a box's test comes back in several clauses
# The price of a condition that a union's CNF repeats, and its printed form does not.
_REPEAT_PRICE = _CONDITION_PRICE / 2
_BARGAIN_PRICE = _CONDITION_PRICE / 5  # for the longer alternative, whose further conditions nearly pay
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

# The tests by which `Pruner` drops a part of a rule.
_ACCIDENT_RATE = 0.025  # how often an accident may pass for a condition
_SECOND_BOUND = 4.5  # nats, for a range's other end, where there is only one corner to choose
_VAGUE_BOUND = 0.25  # the share of that which a bound needs even in a vague concept


@dataclass(frozen=True)
class Target:
    """What a rule should reproduce."""

    space: SearchSpace
    chances: Doubles  # of each row of the space
    examples: Doubles  # how many examples each of the first rows counts as
    boxes: Terms  # the box model's best rule
    box_weight: float  # how far the box model is trusted, from 0 to 1


def own_weight(examples: float) -> float:
    """Return the share of the positive weight that goes to the examples, rather than to the chances."""
    return max(examples - _OWN_WEIGHT_FROM, 0) / (examples + _OWN_WEIGHT_DAMPING)


@dataclass(frozen=True)
class Distiller:
    target: Target
    search: LocalSearch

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
            concept_share=float(expected.sum() * purity * beta**2),
            floor=0.0,
            detail_price=_DETAIL_PRICE + _EXAMPLE_DETAIL_PRICE * own / n,
        )
        domains, costs = target.space.domains, target.space.costs.copy()
        costs[domains.offsets[:-1] + 1] += _SCREENED_TAG_COST * (domains.tags & domains.screened)
        space = target.space.weighted(weights).repriced(costs)
        return cls(target, LocalSearch(space, objective, _CONDITION_PRICE, MAX_RULE_LENGTH))

    def best(self) -> Terms:
        """Search from nothing, and from the box model's rule as boxes and as clauses. Return the best."""
        target, search = self.target, self.search
        prune = Pruner.of(target.space, target.examples, target.box_weight).prune
        bonuses = {prune(search.climb(), boxes=False): 0.0}
        if target.boxes:
            among_boxes = replace(search, boxes=True, price=_BOX_TEST_PRICE, max_length=_MAX_BOX_TESTS)
            refined = among_boxes.climb(target.boxes, new_terms=False)
            for union, bonus in ((refined, 0.0), (target.boxes, _PLAINNESS_BONUS * target.box_weight**2)):
                boxes = prune(union, boxes=True)
                if (clauses := self._as_clauses(boxes)) is not None:
                    bonuses[clauses] = bonus + self._cost(clauses) - self._union_cost(boxes, clauses)
                    if union is refined:
                        bonuses.setdefault(prune(search.climb(clauses), boxes=False), 0.0)
        return max(bonuses, key=lambda rule: search.fit(rule) - self._cost(rule) + bonuses[rule])

    def within(self, rule: Terms, max_length: int) -> Terms:
        """Return the best rule of at most `max_length` conditions: this one cut down, or a new one."""
        if length(rule) <= max_length:
            return rule
        return max(self.shorter(rule, max_length), self.shorter((), max_length), key=self.search.value)

    def shorter(self, rule: Terms, max_length: int) -> Terms:
        return replace(self.search, max_length=max_length).climb(rule)

    def longer(self, rule: Terms, max_length: int) -> Terms:
        """Extend the rule by the further conditions that nearly pay."""
        return replace(self.search, price=_BARGAIN_PRICE, max_length=max_length).climb(rule)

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


@dataclass(frozen=True)
class Pruner:
    """Drops the conditions and bounds that the examples give no real reason for.

    A few examples always avoid some corner by accident: none of 40 customers may earn over 500,000. A rule
    that fences that corner off fits them a little better, and loses the best customers. So each part of a
    rule must pass a likelihood-ratio test that allows for all the corners there were to choose from.
    """

    space: SearchSpace  # with all of the positive weight on the examples
    objective: Objective
    strictness: float  # from 1 for a crisp concept to 0 for a vague one, which is made of weak hints

    @classmethod
    def of(cls, space: SearchSpace, examples: Doubles, box_weight: float) -> "Pruner":
        """Weigh the first rows as `examples` says. Any answers have their weights in `space` already."""
        weights = space.copy_weights()
        total = examples.sum() + weights["positive"].sum()
        weights["positive"][: len(examples)] = examples
        weights["positive"] /= total
        floor = weights["table"].min(where=weights["table"] > 0, initial=1) / 2
        objective = Objective(examples=float(total), concept_share=0.0, floor=floor, detail_price=0.0)
        return cls(space.weighted(weights), objective, box_weight**2)

    def prune(self, terms: Terms, *, boxes: bool) -> Terms:
        """Drop the part whose evidence falls shortest of what it needs, until every part has enough."""
        search = LocalSearch(self.space, self.objective, price=0.0, max_length=0, boxes=boxes)
        while True:
            gains = {
                looser: search.fit(looser) + needed - search.fit(terms)
                for looser, needed in self._looser_rules(terms, boxes)
            }
            best = max(gains, key=gains.__getitem__, default=terms)
            if gains.get(best, 0) <= 0:
                return terms
            terms = best

    def _looser_rules(self, terms: Terms, boxes: bool) -> Iterator[tuple[Terms, float]]:
        """Yield each rule with one part less, and the nats of fit that the part must be worth to stay."""
        corners = 2 * (self.space.domains.features[-1] + 1)
        needed = self.strictness * math.log(corners / _ACCIDENT_RATE)
        for_bound = max(self.strictness, _VAGUE_BOUND) * _SECOND_BOUND
        for place, term in enumerate(terms):
            before, after = terms[:place], terms[place + 1 :]
            if not boxes and len(terms) > 1:
                yield before + after, needed
            for index, test in enumerate(term):
                rest = term[:index] + term[index + 1 :]
                if boxes and rest:
                    yield (*before, rest, *after), needed
                for wider in self._open_ranges(test):
                    yield (*before, (*term[:index], wider, *term[index + 1 :]), *after), for_bound

    def _open_ranges(self, test: CodeTest) -> Iterator[CodeTest]:
        """If the test is a range with two bounds, yield it with either bound taken away."""
        every = (1 << int(self.space.domains.ordered[test.variable])) - 1
        taken = test.codes & every
        if taken and not taken & 1 and taken.bit_length() < every.bit_length():
            yield test._replace(codes=test.codes | every & -(taken & -taken))
            yield test._replace(codes=test.codes | (1 << taken.bit_length()) - 1)
