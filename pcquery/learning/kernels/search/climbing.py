"""Local search over rules, as an AND of ORs (clauses) or as an OR of ANDs (boxes)."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_, or_

import numpy as np

from pcquery.learning.kernels.search.scan import Objective
from pcquery.learning.kernels.search.space import CodeTest, RowSet, SearchSpace, Term, Terms

_MIN_GAIN = 1e-7  # less is rounding
# A clause's first test seldom pays alone. So the search also starts clauses from tests that are too strict,
# which further tests then soften. These are the best few tests for a concept this many times smaller.
_BOLDNESS = 8
_BOLD_STARTS = 2


def length(terms: Terms) -> int:
    """Count the conditions of a rule."""
    return sum(map(len, terms))


def variables_of(terms: Terms) -> set[int]:
    return {test.variable for term in terms for test in term}


def replace_term(terms: Terms, place: int, term: Term) -> Terms:
    """Put a term at a place, which may be past the end. An empty term drops the one that was there."""
    return terms[:place] + ((term,) if term else ()) + terms[place + 1 :]


@dataclass
class LocalSearch:
    space: SearchSpace
    objective: Objective
    price: float  # of a condition, apart from its details
    max_length: int
    boxes: bool = False  # whether terms are boxes, rather than clauses
    barred: frozenset[int] = frozenset()  # the variables on which no new test is tried
    _fits: dict[RowSet, float] = field(default_factory=dict, init=False)
    _values: dict[Terms, float] = field(default_factory=dict, init=False)
    _prices: dict[Term, float] = field(default_factory=dict, init=False)
    _rows: dict[Term, RowSet] = field(default_factory=dict, init=False)
    _found: dict[tuple[RowSet, RowSet, Objective, frozenset[int], int], list[CodeTest]] = field(
        default_factory=dict
    )

    def on_variables(self, variables: Collection[int]) -> "LocalSearch":
        """Return the same search, on these variables alone. One tag stands for all those of its feature."""
        features = self.space.domains.features
        barred = np.flatnonzero(~np.isin(features, features[list(variables)]))
        return replace(self, barred=frozenset(barred.tolist()))

    def deciding(self, terms: Terms, place: int, term: Term) -> tuple[RowSet, RowSet]:
        """Return the rows that a further test of `term` would decide about, and those selected anyway.

        The term replaces the one at `place`.
        """
        others, own = self.rows(replace_term(terms, place, ())), self._term_rows(term)
        return (own & ~others, others) if self.boxes else (others & ~own, others & own)

    def rows(self, terms: Terms) -> RowSet:
        """Return the rows that a rule selects."""
        by_term = map(self._term_rows, terms)
        return reduce(or_, by_term, 0) if self.boxes else reduce(and_, by_term, self.space.everything)

    def fit(self, terms: Terms) -> float:
        """Return the utility of the rows that a rule selects."""
        rows = self.rows(terms)
        if (fit := self._fits.get(rows)) is None:
            fit = self._fits[rows] = self.space.utility(self.objective, rows)
        return fit

    def value(self, terms: Terms) -> float:
        """Return a rule's fit, less the price of its conditions and their details."""
        if (value := self._values.get(terms)) is None:
            value = self._values[terms] = self.fit(terms) - sum(map(self._term_price, terms))
        return value

    def climb(self, terms: Terms = (), *, new_terms: bool = True) -> Terms:
        """Add what pays most for its length, and mend the rest, until nothing pays.

        If `new_terms` is false, tests are added to the terms that are there, but no further term is started.
        """
        terms = self.mend(terms)
        while True:
            here, before = self.value(terms), length(terms)
            longer = [
                rule for rule in self._longer_rules(terms, new_terms) if length(rule) <= self.max_length
            ]
            best = max(
                longer, key=lambda rule: (self.value(rule) - here) / (length(rule) - before), default=terms
            )
            best = self.mend(best)
            if self.value(best) <= here + _MIN_GAIN:
                return terms
            terms = best

    def mend(self, terms: Terms) -> Terms:
        """Replace or drop single tests, and drop whole terms, while that pays or the rule is too long."""
        while length(terms) > self.max_length:
            terms = self._drop_weakest(terms)
        before = None
        while terms != before:
            before = terms
            for place in reversed(range(len(terms))):
                count = len(terms)
                for test in terms[place]:
                    rest = tuple(other for other in terms[place] if other != test)
                    swaps = [(*rest, new) for new in self._best_tests(terms, place, rest) if new != test]
                    rivals = [replace_term(terms, place, term) for term in (*swaps, rest, ())]
                    best = max(rivals, key=self.value)
                    if self.value(best) > self.value(terms) + _MIN_GAIN:
                        terms = best
                    if len(terms) < count:
                        break
        return terms

    def _drop_weakest(self, terms: Terms) -> Terms:
        """Drop the test or the term that is worth least for its length."""
        shorter = [
            replace_term(terms, place, rest)
            for place, term in enumerate(terms)
            for rest in ((), *(term[:index] + term[index + 1 :] for index in range(len(term))))
        ]
        return max(
            shorter, key=lambda rule: (self.value(rule) - self.value(terms)) / (length(terms) - length(rule))
        )

    def _longer_rules(self, terms: Terms, new_terms: bool) -> Iterator[Terms]:
        """Yield the rule with a test added to each term in turn, and with a few new terms."""
        for place, term in enumerate(terms):
            for test in self._best_tests(terms, place, term):
                yield replace_term(terms, place, (*term, test))
        if new_terms or not terms:
            bold = self.objective._replace(concept_share=self.objective.concept_share / _BOLDNESS)
            starts = self._best_tests(terms, len(terms), ()) + self._best_tests(
                terms, len(terms), (), bold, _BOLD_STARTS
            )
            for test in dict.fromkeys(starts):
                yield (*terms, (test,))
                yield (*terms, self._grow_term(terms, test))

    def _grow_term(self, terms: Terms, test: CodeTest) -> Term:
        """Start a new term with a test, and add tests to it while that pays."""
        term: Term = (test,)
        while length(terms) + len(term) < self.max_length and (
            more := self._best_tests(terms, len(terms), term)
        ):
            if self.value((*terms, (*term, *more))) <= self.value((*terms, term)):
                break
            term = (*term, *more)
        return term

    def _best_tests(
        self, terms: Terms, place: int, term: Term, objective: Objective | None = None, count: int = 1
    ) -> list[CodeTest]:
        """Find the best tests to add to `term`, which replaces the term at `place`."""
        active, selected = self.deciding(terms, place, term)
        # A box may ask for one tag and for another. Any other variable is tested once in a term.
        taken = frozenset(test.variable for test in term)
        if self.boxes:
            taken -= self.space.tag_variables
        question = (active, selected, objective or self.objective, taken | self.barred, count)
        if (found := self._found.get(question)) is None:
            found = self._found[question] = self.space.best(*question)
        return found

    def _term_price(self, term: Term) -> float:
        if (price := self._prices.get(term)) is None:
            details = sum(map(self.space.detail, term))
            price = self._prices[term] = float(self.price * len(term) + self.objective.detail_price * details)
        return price

    def _term_rows(self, term: Term) -> RowSet:
        if term not in self._rows:
            by_test = map(self.space.rows, term)
            self._rows[term] = (
                reduce(and_, by_test, self.space.everything) if self.boxes else reduce(or_, by_test, 0)
            )
        return self._rows[term]
