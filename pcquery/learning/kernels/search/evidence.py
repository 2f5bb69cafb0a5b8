"""Whether each part of a rule is a reason, which the examples support more than they would support noise.

The search follows the chances, and those have learned the examples' accidents too. So every part is then
put to the examples themselves:

- A condition stays if its log-likelihood ratio pays for its description and for its variable's doubt, which
  is minus the log of the probability that the variable matters.
- A value or a word in a list must pay for its own description in the same way.
- What narrows a crisp rule must also pass a test that allows for all the corners that the examples could have
  avoided by accident. That test fades as the box model is trusted less.
- A range's second bound must bring evidence of its own.

After a part is dropped, the others are fitted again. If no condition earns its place, the rule is the one
that comes closest. All this costs a little F1, and buys short rules without noise.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter

import numpy as np

from pcquery.learning.kernels.codes import Doubles
from pcquery.learning.kernels.relevance import EVEN_ODDS, Relevance
from pcquery.learning.kernels.screening import category_evidence
from pcquery.learning.kernels.search.climbing import LocalSearch, length, replace_term, variables_of
from pcquery.learning.kernels.search.scan import Mass, Objective
from pcquery.learning.kernels.search.space import (
    DESCRIPTION_PRICE,
    CodeTest,
    RowSet,
    SearchSpace,
    Terms,
    members,
)

# How often an accident may pass for a condition of a crisp concept. The second is for the variables that
# stand out by themselves, on which an accident misleads the reader less.
_ACCIDENT_RATE = 0.005
_EVIDENT_ACCIDENT_RATE = 0.025
_LEAST_EFFECT = 0.05  # the share of a rule's rows by which a test makes a real difference
_ANY_SUPPORT = 1e-9  # nats; a value that no example has is never named
_SECOND_BOUND = 4.5  # nats, for a range's other end, where there is only one corner to choose
_VAGUE_BOUND = 0.25  # the share of that which a bound needs even in a vague concept


def enrichment(hits: float, trials: float, share: float) -> float:
    """Return the log-likelihood ratio of so many hits against this share, or 0 if they are not above it."""
    share = min(max(share, 1e-9), 1 - 1e-9)
    if hits <= share * trials:
        return 0.0
    rate = min(hits / trials, 1 - 1e-12)
    return hits * math.log(rate / share) + (trials - hits) * math.log((1 - rate) / (1 - share))


@dataclass(frozen=True)
class Pruner:
    """Drops the conditions and bounds that the examples give no real reason for."""

    space: SearchSpace  # with all of the positive weight on the examples
    objective: Objective
    strictness: float  # from 1 for a crisp concept to 0 for a vague one, which is made of weak hints
    relevance: Relevance
    _masses: dict[RowSet, Mass] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, space: SearchSpace, examples: Doubles, box_weight: float, relevance: Relevance) -> "Pruner":
        """Weigh the first rows as `examples` says. Any answers have their weights in `space` already."""
        weights = space.copy_weights()
        total = examples.sum() + weights["positive"].sum()
        weights["positive"][: len(examples)] = examples
        weights["positive"] /= total
        floor = weights["table"].min(where=weights["table"] > 0, initial=1) / 2
        objective = Objective(examples=float(total), concept_share=0.0, floor=floor, detail_price=0.0)
        return cls(space.weighted(weights), objective, box_weight**2, relevance)

    def prune(self, terms: Terms, search: LocalSearch) -> tuple[Terms, set[int]]:
        """Return the rule without its accidents, and the variables whose tests did not earn their place.

        After each test that is dropped, the `search` fits the others again, on their own variables.
        """
        terms, unearned = self.without_fences(terms, search.boxes), set()
        for _ in range(length(terms)):
            lacking, place, test = self.weakest(terms, search)
            if lacking <= 0:
                break
            unearned.add(test.variable)
            if length(terms) == 1:
                break
            rest = tuple(other for other in terms[place] if other != test)
            terms = max(
                filter(None, (replace_term(terms, place, term) for term in (rest, ()))), key=search.value
            )
            refitted = search.on_variables(variables_of(terms)).mend(terms)
            terms = self.without_fences(refitted or terms, search.boxes)
        return self._without_stray_values(terms, search), unearned

    def weakest(self, terms: Terms, search: LocalSearch) -> tuple[float, int, CodeTest]:
        """Find the test that falls shortest. Return by how many nats, the place of its term, and the test."""
        places = [(place, test) for place, term in enumerate(terms) for test in term]
        return max((self._shortfall(terms, *at, search), *at) for at in places)

    def support(self, test: CodeTest, among: RowSet) -> float:
        """Return the evidence, in nats, that those of some rows which pass a test are likelier to belong."""
        whole, passing = self._mass(among), self._mass(among & self.space.rows(test))
        examples, floor = self.objective.examples, self.objective.floor
        share = (passing.table + floor) / (whole.table + 2 * floor)
        # Rows that are known not to belong count as far as fewer of them pass than of the examples.
        rate = passing.positive / whole.positive if whole.positive else 0.0
        refused = max(whole.negative * rate - passing.negative, 0)
        return enrichment(examples * passing.positive, examples * whole.positive, share) + refused

    def _shortfall(self, terms: Terms, place: int, test: CodeTest, search: LocalSearch) -> float:
        """Return by how many nats a test fails to pay for its description and its variable's doubt.

        It may earn them on the rows that it alone decides about in this rule. If it makes a real difference
        to the rule's rows, it may also earn them on the whole table.
        """
        description = min(DESCRIPTION_PRICE * self.space.detail(test), self._corner_nats)
        needed = description + self.relevance.doubts[self._variables(test)].min()
        rest, selected = tuple(other for other in terms[place] if other != test), search.rows(terms)
        support = self.support(test, search.deciding(terms, place, rest)[0])
        changed = selected ^ search.rows(replace_term(terms, place, rest))
        if self._mass(changed).table >= _LEAST_EFFECT * self._mass(selected).table:
            support = max(support, self.support(test, self.space.everything))
        return float(needed - support)

    def _without_stray_values(self, terms: Terms, search: LocalSearch) -> Terms:
        """Drop from each list, one at a time, the values and words that do not earn their own place."""
        while True:
            found = [(0.0, terms)]
            for place, term in enumerate(terms):
                for test in term:
                    rest = tuple(other for other in term if other != test)
                    for shorter, lacking in self._shorter_lists(test, search.deciding(terms, place, rest)[0]):
                        changed = tuple(shorter if other == test else other for other in term)
                        found.append((lacking, replace_term(terms, place, changed)))
            lacking, shorter_terms = max(found, key=itemgetter(0))
            if lacking <= 0:
                return terms
            terms = shorter_terms

    def _shorter_lists(self, test: CodeTest, deciding: RowSet) -> Iterator[tuple[CodeTest, float]]:
        """Yield a list of values without each in turn, with the nats by which that value falls short."""
        space, domains, variable = self.space, self.space.domains, test.variable
        is_tags, every = variable in space.tag_variables, (1 << int(domains.sizes[variable])) - 1
        refuses = test.lacking if is_tags else 2 * test.codes.bit_count() > every.bit_count()
        named = members(every & ~test.codes if refuses and not is_tags else test.codes)
        if len(named) < 2 or domains.ordered[variable]:
            return
        is_shown = self._values_matter(test)
        for code in named:
            shorter = test._replace(codes=test.codes ^ 1 << code)
            alone = test._replace(codes=every ^ 1 << code if refuses and not is_tags else 1 << code)
            among = deciding & (space.rows(shorter) if refuses else ~space.rows(shorter))
            support = max(self.support(alone, rows) for rows in (space.everything, among))
            naming = DESCRIPTION_PRICE * (space.detail(alone) - domains.reading_costs[variable])
            yield shorter, (_ANY_SUPPORT if is_shown else naming) - support

    def _values_matter(self, test: CodeTest) -> bool:
        """Tell whether the examples keep to some values of a feature, beyond the one that most of them have.

        If so, one example speaks for its value, as it does for its artist. Words are too many for that.
        """
        domains, weights = self.space.domains, self.space.weights
        if test.variable in self.space.tag_variables:
            is_words = np.broadcast_to(domains.screened, len(domains))[test.variable]
            return not is_words and self.relevance.doubts[self._variables(test)].min() < EVEN_ODDS
        codes, size = self.space.codes[test.variable], domains.sizes[test.variable]
        counts = np.bincount(codes, weights["positive"], size) * self.objective.examples
        shares = np.bincount(codes, weights["table"], size) + self.objective.floor
        others = np.arange(size) != counts.argmax()
        return category_evidence(counts[others], shares[others] / shares[others].sum()) > 0

    def _variables(self, test: CodeTest) -> list[int]:
        is_tags = test.variable in self.space.tag_variables
        return [test.variable + tag for tag in members(test.codes)] if is_tags else [test.variable]

    def _mass(self, rows: RowSet) -> Mass:
        if rows not in self._masses:
            self._masses[rows] = self.space.mass(rows)
        return self._masses[rows]

    @property
    def _corner_nats(self) -> float:
        """Return the evidence that noise seldom reaches in any corner of any feature."""
        return math.log(2 * (self.space.domains.features[-1] + 1) / _ACCIDENT_RATE)

    def without_fences(self, terms: Terms, boxes: bool) -> Terms:
        """Drop what only fences off a corner that the examples avoid by accident.

        None of 40 customers may earn over 500,000. A rule that says so fits them a little better, and loses
        the best customers. So each part that narrows the rule must pass a likelihood-ratio test.
        """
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
        for_bound = max(self.strictness, _VAGUE_BOUND) * _SECOND_BOUND
        for place, term in enumerate(terms):
            before, after = terms[:place], terms[place + 1 :]
            if not boxes and len(terms) > 1:
                yield before + after, max(map(self._needed_to_narrow, term))
            for index, test in enumerate(term):
                rest = term[:index] + term[index + 1 :]
                if boxes and rest:
                    yield (*before, rest, *after), self._needed_to_narrow(test)
                for wider in self._open_ranges(test):
                    yield (*before, (*term[:index], wider, *term[index + 1 :]), *after), for_bound

    def _needed_to_narrow(self, test: CodeTest) -> float:
        """Return the nats that a test must be worth. A derived feature was one of many that were tried."""
        nats = self._corner_nats
        if self.relevance.evidence[self._variables(test)].max() > nats:
            nats -= math.log(_EVIDENT_ACCIDENT_RATE / _ACCIDENT_RATE)
        return float(self.strictness * (nats + self.space.domains.reading_costs[test.variable]))

    def _open_ranges(self, test: CodeTest) -> Iterator[CodeTest]:
        """If the test is a range, yield it with either bound taken away, as long as some row still fails."""
        domains = self.space.domains
        every = (1 << int(domains.ordered[test.variable])) - 1
        if taken := test.codes & every:
            for codes in test.codes | every & -(taken & -taken), test.codes | (1 << taken.bit_length()) - 1:
                if codes not in (test.codes, (1 << int(domains.sizes[test.variable])) - 1):
                    yield test._replace(codes=codes)
