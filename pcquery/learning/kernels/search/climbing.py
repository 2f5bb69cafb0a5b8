"""Local search over rules, as an AND of ORs (clauses) or as an OR of ANDs (boxes)."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_

from pcquery.learning.kernels.search.objective import Objective
from pcquery.learning.kernels.search.space import CodeTest, RowSet, SearchSpace

Term = tuple[CodeTest, ...]  # a clause, or a box
Terms = tuple[Term, ...]

_MIN_GAIN = 1e-7  # less is rounding
# A term's first test seldom pays alone. So tests that go too far are tried too, for others to soften:
# the best few for a concept that is this many times smaller.
_BOLDNESS = 8
_BOLD_STARTS = 2


def length(terms: Terms) -> int:
    """The number of conditions."""
    return sum(map(len, terms))


def _with(terms: Terms, place: int, term: Term) -> Terms:
    """With another term at a place, which may be past the end. An empty term is dropped."""
    return terms[:place] + ((term,) if term else ()) + terms[place + 1 :]


@dataclass
class LocalSearch:
    space: SearchSpace
    objective: Objective
    price: float  # of a condition, apart from its details
    max_length: int
    boxes: bool = False  # whether terms are boxes, rather than clauses
    _fits: dict[RowSet, float] = field(default_factory=dict, init=False)
    _values: dict[Terms, float] = field(default_factory=dict, init=False)
    _rows: dict[Term, RowSet] = field(default_factory=dict, init=False)
    _found: dict[tuple[RowSet, RowSet, Objective, frozenset[int], int], list[CodeTest]] = field(
        default_factory=dict
    )

    def rows(self, terms: Terms) -> RowSet:
        """The rows that a rule selects."""
        each = map(self._term_rows, terms)
        return reduce(or_, each, 0) if self.boxes else reduce(and_, each, self.space.everything)

    def fit(self, terms: Terms) -> float:
        """The utility of the rows that a rule selects."""
        rows = self.rows(terms)
        if rows not in self._fits:
            self._fits[rows] = self.space.utility(self.objective, rows)
        return self._fits[rows]

    def value(self, terms: Terms) -> float:
        """Its fit, less the price of its conditions and their details."""
        if terms not in self._values:
            details = sum(self.space.detail(test) for term in terms for test in term)
            self._values[terms] = (
                self.fit(terms) - self.price * length(terms) - self.objective.detail_price * details
            )
        return self._values[terms]

    def climb(self, terms: Terms = (), *, opening: bool = True) -> Terms:
        """Add what pays most for its length, and mend the rest, until nothing pays.

        Without `opening`, no term is added.
        """
        terms = self.mend(terms)
        while True:
            here, before = self.value(terms), length(terms)
            longer = [rule for rule in self._longer(terms, opening) if length(rule) <= self.max_length]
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
            terms = self.shortened(terms)
        before = None
        while terms != before:
            before = terms
            for place in reversed(range(len(terms))):
                count = len(terms)
                for test in terms[place]:
                    rest = tuple(other for other in terms[place] if other != test)
                    swaps = [(*rest, new) for new in self._best(terms, place, rest) if new != test]
                    rivals = [_with(terms, place, term) for term in (*swaps, rest, ())]
                    best = max(rivals, key=self.value)
                    if self.value(best) > self.value(terms) + _MIN_GAIN:
                        terms = best
                    if len(terms) < count:
                        break
        return terms

    def shortened(self, terms: Terms) -> Terms:
        """Without the test or term that is worth least for its length."""
        shorter = [
            _with(terms, place, rest)
            for place, term in enumerate(terms)
            for rest in ((), *(term[:index] + term[index + 1 :] for index in range(len(term))))
        ]
        return max(
            shorter, key=lambda rule: (self.value(rule) - self.value(terms)) / (length(terms) - length(rule))
        )

    def _longer(self, terms: Terms, opening: bool) -> Iterator[Terms]:
        for place, term in enumerate(terms):
            for test in self._best(terms, place, term):
                yield _with(terms, place, (*term, test))
        if opening or not terms:
            bold = self.objective._replace(concept_share=self.objective.concept_share / _BOLDNESS)
            for test in dict.fromkeys(
                self._best(terms, len(terms), ()) + self._best(terms, len(terms), (), bold, _BOLD_STARTS)
            ):
                yield (*terms, (test,))
                yield (*terms, self._completed(terms, test))

    def _completed(self, terms: Terms, test: CodeTest) -> Term:
        """A new term that starts with a test, and grows while that pays."""
        term: Term = (test,)
        while length(terms) + len(term) < self.max_length and (more := self._best(terms, len(terms), term)):
            if self.value((*terms, (*term, *more))) <= self.value((*terms, term)):
                break
            term = (*term, *more)
        return term

    def _best(
        self, terms: Terms, place: int, term: Term, objective: Objective | None = None, count: int = 1
    ) -> list[CodeTest]:
        """The best tests to add to `term`, which takes the place of the term at `place`."""
        others, own = self.rows(_with(terms, place, ())), self._term_rows(term)
        active, selected = (own & ~others, others) if self.boxes else (others & ~own, others & own)
        # A box may ask for one tag and for another. Any other variable is tested once in a term.
        taken = frozenset(
            t.variable for t in term if not (self.boxes and self.space.domains.tags[t.variable])
        )
        question = (active, selected, objective or self.objective, taken, count)
        if question not in self._found:
            self._found[question] = self.space.best(*question)
        return self._found[question]

    def _term_rows(self, term: Term) -> RowSet:
        if term not in self._rows:
            each = map(self.space.rows, term)
            self._rows[term] = (
                reduce(and_, each, self.space.everything) if self.boxes else reduce(or_, each, 0)
            )
        return self._rows[term]
