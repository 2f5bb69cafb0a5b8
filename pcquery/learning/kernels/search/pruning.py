"""Dropping the conditions and bounds that the examples give no real reason for.

A few examples always avoid some corner by accident: none of 40 customers may earn over 500,000. A rule
that fences that corner off fits them a little better, and loses the best customers. So each part of a
rule must pass a likelihood-ratio test that allows for all the corners there were to choose from.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from pcquery.learning.kernels.codes import Doubles
from pcquery.learning.kernels.search.climbing import LocalSearch, Terms
from pcquery.learning.kernels.search.objective import Objective
from pcquery.learning.kernels.search.space import CodeTest, SearchSpace

_LEVEL = 0.025  # how often an accident may pass for a condition
_SECOND_BOUND = 4.5  # nats, for a range's other end, where there is only one corner to choose
_VAGUE_BOUND = 0.25  # the share of that which a bound needs even in a vague concept


@dataclass(frozen=True)
class Pruner:
    space: SearchSpace  # with all of the positive weight on the examples
    objective: Objective
    strictness: float  # from 1 for a crisp concept to 0 for a vague one, which is made of weak hints

    @classmethod
    def of(cls, space: SearchSpace, examples: Doubles, box_weight: float) -> "Pruner":
        """`examples` is how many each of the first rows counts as. The space weighs any answers."""
        weights = space.weights.copy()
        total = examples.sum() + weights["positive"].sum()
        weights["positive"][: len(examples)] = examples
        weights["positive"] /= total
        floor = weights["table"].min(where=weights["table"] > 0, initial=1) / 2
        objective = Objective(float(total), 0.0, floor, 0.0)
        return cls(space.weighted(weights), objective, box_weight**2)

    def pruned(self, terms: Terms, *, boxes: bool) -> Terms:
        """The rule, loosened again and again where its evidence falls shortest."""
        search = LocalSearch(self.space, self.objective, 0.0, 0, boxes)
        while True:
            gains = {
                looser: search.fit(looser) + needed - search.fit(terms)
                for looser, needed in self._loosened(terms, boxes)
            }
            best = max(gains, key=gains.__getitem__, default=terms)
            if gains.get(best, 0) <= 0:
                return terms
            terms = best

    def _loosened(self, terms: Terms, boxes: bool) -> Iterator[tuple[Terms, float]]:
        """Each rule with one part less, and the nats by which it must fit worse for that part to stay."""
        corners = 2 * (self.space.domains.features[-1] + 1)
        needed = self.strictness * math.log(corners / _LEVEL)
        for_bound = max(self.strictness, _VAGUE_BOUND) * _SECOND_BOUND
        for place, term in enumerate(terms):
            before, after = terms[:place], terms[place + 1 :]
            if not boxes and len(terms) > 1:
                yield before + after, needed
            for index, test in enumerate(term):
                rest = term[:index] + term[index + 1 :]
                if boxes and rest:
                    yield (*before, rest, *after), needed
                for wider in self._one_ended(test):
                    yield (*before, (*term[:index], wider, *term[index + 1 :]), *after), for_bound

    def _one_ended(self, test: CodeTest) -> Iterator[CodeTest]:
        """A range between two bounds, with either one taken away."""
        every = (1 << int(self.space.domains.ordered[test.variable])) - 1
        taken = test.codes & every
        if taken and not taken & 1 and taken.bit_length() < every.bit_length():
            yield test._replace(codes=test.codes | every & -(taken & -taken))
            yield test._replace(codes=test.codes | (1 << taken.bit_length()) - 1)
