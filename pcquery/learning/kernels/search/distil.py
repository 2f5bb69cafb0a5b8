"""The short CNF with the best expected F1, given each row's chance of belonging."""

import math
from dataclasses import dataclass, replace

from pcquery.learning.kernels.codes import Doubles, Flags
from pcquery.learning.kernels.search.clauses import as_cnf, union_as_clauses
from pcquery.learning.kernels.search.climbing import LocalSearch, Terms, length
from pcquery.learning.kernels.search.objective import Objective
from pcquery.learning.kernels.search.pruning import Pruner
from pcquery.learning.kernels.search.space import SearchSpace
from pcquery.rules.entropy import code_entropy

MAX_RULE_LENGTH = 20  # conditions; nobody checks a longer rule
_MAX_UNION_LENGTH = 36  # as a CNF, which may be longer since it is printed as its few boxes
_MAX_BOX_TESTS = 16  # in all the boxes of a union
_MAX_UNION_CLAUSES = 300  # before simplifying; more would take long, and never come out short enough

# Prices, as shares of the expected F1.
_CONDITION_PRICE = 0.0012
_DETAIL_PRICE = 0.0002  # for a nat that describes values or cuts
# In nats, for each word or the like. It was chosen for fitting the examples, so the chances flatter it.
_SCREENED_TAG_COST = 25.0
_ENTROPY_PRICE = 0.00005  # for a bit of aggregated entropy; it decides between rules that are otherwise level
_BOX_TEST_PRICE = 2 * _CONDITION_PRICE  # a box's test comes back in several clauses
_REPEAT_PRICE = (
    _CONDITION_PRICE / 2
)  # for a condition that a union's CNF repeats, and its printed form does not
_BARGAIN_PRICE = _CONDITION_PRICE / 5  # for the longer alternative, whose further conditions nearly pay
_PLAINNESS_BONUS = 0.04  # for the box model's own rule if wholly trusted, so a plain concept comes back plain

# The penalty for selecting a known negative. One that is dearer to keep out gets excluded by its key.
_NEGATIVE_PENALTY = 0.01
_UNLISTED_NEGATIVE_PENALTY = 0.1  # where it cannot be
_REFUSAL_PENALTY = 0.001  # for a row that was answered "no"; the chances have taken it in already
_FULLY_PENALISED = 20  # negatives; more than this share their penalties, or they would outweigh the examples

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
    negatives: slice  # of the rows
    boxes: Terms  # the box model's best rule
    box_weight: float  # how far the box model is trusted, from 0 to 1


def own_weight(examples: float) -> float:
    """The share of the positive weight that the examples get themselves."""
    return max(examples - _OWN_WEIGHT_FROM, 0) / (examples + _OWN_WEIGHT_DAMPING)


@dataclass(frozen=True)
class Distiller:
    target: Target
    search: LocalSearch

    @classmethod
    def of(cls, target: Target, beta: float, *, may_exclude_by_key: bool = True) -> "Distiller":
        """Recall counts `beta` times as much as precision.

        If `may_exclude_by_key` is false, a known negative can be kept out only by a condition, so it
        weighs more.
        """
        weights = target.space.weights.copy()
        n, negatives = target.examples.sum(), len(weights[target.negatives])
        expected, own = target.chances * weights["table"], own_weight(n)
        weights["positive"] = (1 - own) * expected / expected.sum()
        weights["positive"][: len(target.examples)] += own * target.examples / n
        penalty = _NEGATIVE_PENALTY if may_exclude_by_key else _UNLISTED_NEGATIVE_PENALTY
        weights["negative"] = _REFUSAL_PENALTY * (weights["negative"] > 0)
        weights["negative"][target.negatives] = penalty * min(1, _FULLY_PENALISED / max(negatives, 1))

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
        """The best of a few searches: from nothing, and from the box model's rule as boxes and as clauses."""
        target, search = self.target, self.search
        pruned = Pruner.of(target.space, target.examples, target.box_weight).pruned
        bonuses = {pruned(search.climb(), boxes=False): 0.0}
        if target.boxes:
            among_boxes = replace(search, boxes=True, price=_BOX_TEST_PRICE, max_length=_MAX_BOX_TESTS)
            refined = among_boxes.climb(target.boxes, opening=False)
            for union, bonus in ((refined, 0.0), (target.boxes, _PLAINNESS_BONUS * target.box_weight**2)):
                boxes = pruned(union, boxes=True)
                if (clauses := self._as_clauses(boxes)) is not None:
                    bonuses[clauses] = bonus + self._cost(clauses) - self._union_cost(boxes, clauses)
                    if union is refined:
                        bonuses.setdefault(pruned(search.climb(clauses), boxes=False), 0.0)
        return max(bonuses, key=lambda rule: search.fit(rule) - self._cost(rule) + bonuses[rule])

    def within(self, rule: Terms, max_length: int) -> Terms:
        """The best rule of at most so many conditions: this one cut down, or a new one."""
        if length(rule) <= max_length:
            return rule
        return max(self.shorter(rule, max_length), self.shorter((), max_length), key=self.search.value)

    def shorter(self, rule: Terms, max_length: int) -> Terms:
        return replace(self.search, max_length=max_length).climb(rule)

    def longer(self, rule: Terms, max_length: int) -> Terms:
        """The rule with the further conditions that nearly pay."""
        return replace(self.search, price=_BARGAIN_PRICE, max_length=max_length).climb(rule)

    def worth(self, selected: Flags, conditions: int) -> float:
        """Of any rule that selects these rows: the log of its expected F1, less its price."""
        weights, objective = self.search.space.weights[selected], self.search.objective
        f1 = (
            2
            * objective.concept_share
            * weights["positive"].sum()
            / (objective.concept_share + weights["table"].sum())
        )
        return float(math.log(f1 + 1e-12) - weights["negative"].sum() - _CONDITION_PRICE * conditions)

    def selected(self, rule: Terms) -> Flags:
        return self.search.space.flags(self.search.rows(rule))

    def _as_clauses(self, union: Terms) -> Terms | None:
        """A union of boxes as a CNF, unless that is too long."""
        if not union or math.prod(map(len, union)) > _MAX_UNION_CLAUSES:
            return None
        clauses = union_as_clauses(union, self.search.space.domains)
        return clauses if length(clauses) <= _MAX_UNION_LENGTH else None

    def _cost(self, clauses: Terms) -> float:
        domains = self.search.space.domains
        entropy = code_entropy(as_cnf(clauses, domains), domains.sizes)
        return self.search.fit(clauses) - self.search.value(clauses) + _ENTROPY_PRICE * entropy

    def _union_cost(self, boxes: Terms, clauses: Terms) -> float:
        """A union is read as its boxes, so the conditions that its CNF repeats cost less."""
        repeats = max(length(clauses) - length(boxes), 0)
        return self._cost(tuple((test,) for box in boxes for test in box)) + _REPEAT_PRICE * repeats
