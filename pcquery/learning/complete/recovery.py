"""Recover a complete list's rule: search the rows at hand, and ask the database which are still wrong."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from pcquery.errors import InputError
from pcquery.learning.complete.coding import Boxes, Coding, Term, as_rule
from pcquery.learning.complete.filters import tuned_summaries
from pcquery.learning.complete.gaps import rounded
from pcquery.learning.complete.listing import Listing
from pcquery.learning.complete.pool import Pool
from pcquery.learning.complete.proposals import features_of, summaries_for, summary_term, terms_for
from pcquery.learning.kernels.exact.scan import Style
from pcquery.learning.kernels.exact.union import UnionSearch
from pcquery.learning.kernels.runtime import map_in_threads
from pcquery.learning.plainness import plainest
from pcquery.notices import progress
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import counted

_MAX_ROUNDS = 10  # of asking the database
_MAX_WIDENINGS = 3  # of the terms, within a round
_MAX_SIZE = 2000  # conditions of the CNF; a union is multiplied out, and printed short again
_MANY_LISTED = 300  # With so many, the held-out rows will not turn a hopeless search.
_MIN_WRONG = 3  # rows, for which the linked tables are searched again

# A rule is the list's own, with exceptions, if those are within these shares of the listed rows and of the
# others.
_EXCEPTIONS_OF_LISTED = 0.15
_EXCEPTIONS_OF_OTHERS = 0.5
_HOPELESS = 3  # A rule with this many times as many exceptions is not worked on any further.


@dataclass(frozen=True)
class Recovered:
    rule: Rule
    pool: Pool
    unseen: (
        np.ndarray
    )  # It flags the rows of the first batch that a rule selects which never saw the held-out ones.


@dataclass(frozen=True)
class _Draft:
    """The best union so far and the best CNF, each of which starts the next search of its kind."""

    pool: Pool
    terms: dict[tuple[str, str | None], Term]
    starts: tuple[Boxes, Boxes] = ([], [])
    rule: Rule = Rule(((),))  # noqa: RUF009

    @property
    def errors(self) -> int:
        return self.pool.errors(self.rule)

    def is_near(self, times: int = 1) -> bool:
        listed = int(self.pool.labels.sum())
        return self.errors <= times * _allowed_exceptions(listed, len(self.pool.labels) - listed)

    def with_terms(self, terms: Iterable[Term]) -> "_Draft":
        return replace(self, terms={(term.feature.name, term.tag): term for term in terms} | self.terms)

    def searched(self, rows: np.ndarray) -> "_Draft":
        """Search both ways among these rows of the pool, and take the rule that is worth more."""
        coding = Coding.of(self.pool, list(self.terms.values()))
        if not coding.coded:
            return self
        variables = coding.variables
        starts = [coding.encode(self.starts[side], is_negated=side) for side in (False, True)]

        def climb(is_negated: bool) -> tuple[float, Boxes]:
            search = UnionSearch(
                variables, self.pool.labels != is_negated, rows, Style(is_negated, len(rows))
            )
            union = search.climb(starts[is_negated])
            return search.worth(union), coding.decode(union, is_negated=is_negated)

        found, rules = map_in_threads(climb, (False, True)), []
        for is_negated, (worth, boxes) in zip((False, True), found, strict=True):
            with suppress(InputError):  # The union has too many clauses.
                if (rule := as_rule(boxes, is_negated=is_negated)).size <= _MAX_SIZE:
                    rules.append((round(worth, 3), -rule.size, is_negated, rule))
        return replace(self, starts=(found[0][1], found[1][1]), rule=coding.described(max(rules)[-1]))

    def widened(self, *, across_links: bool) -> "_Draft":
        """Add terms for the rows that the rule gets wrong."""
        pool, selected = self.pool, self.pool.passing(self.rule)
        terms = list(map(summary_term, tuned_summaries(self.rule, pool)))
        for rows in selected, ~selected:
            if wrong := (rows & (selected != pool.labels)).sum():
                found = summaries_for(pool, rows) if across_links and wrong >= _MIN_WRONG else []
                terms += terms_for(pool, [*features_of(pool.data.features), *found], rows)
        return self.with_terms(terms)

    def settled(self, *, across_links: bool) -> "_Draft":
        """Search all the pool's rows, with more terms for as long as that mends some."""
        everything = np.ones(len(self.pool.labels), bool)
        draft = self.searched(everything)
        for _ in range(_MAX_WIDENINGS):
            if not (errors := draft.errors) or not draft.is_near(_HOPELESS):
                break
            if (wider := draft.widened(across_links=across_links)).terms.keys() == draft.terms.keys():
                break
            if (draft := wider.searched(everything)).errors >= errors:
                break
        return draft

    def finished(self) -> Rule:
        """Word the rule plainly, and round its bounds. Other spellings join if the list allows it."""
        pool, rule = self.pool, self.rule
        for change in plainest, lambda rule, data: data.respeller.completed(rule):
            if pool.errors(changed := change(rule, pool.data)) <= pool.errors(rule):
                rule = changed
        return _strongest_first(simplify(rounded(rule, pool)), pool)


def recover(listing: Listing, pool: Pool) -> Recovered | None:
    """Find the rule that selects the list, but for a few exceptions. Return None if no short rule does."""
    progress("Searching for an exact rule")
    choosing = ~pool.is_held_out
    draft = _Draft(pool, {}).with_terms(terms_for(pool, features_of(pool.data.features), choosing))
    draft = draft.searched(choosing)
    if pool.labels.sum() >= _MANY_LISTED and not draft.is_near(_HOPELESS):
        return None
    unseen = pool.passing(rounded(draft.rule, pool.only(choosing)))
    if not (draft := draft.settled(across_links=True)).is_near():
        return None
    rule = draft.finished()
    for _ in range(_MAX_ROUNDS):
        progress("Checking the rule on the whole table")
        verdict = listing.judge(rule)
        if (grown := draft.pool.with_rows(verdict.missing_rows, verdict.extra_rows)) is draft.pool:
            break
        progress(f"Mending {counted(verdict.missing + verdict.extra, 'row')}")
        draft = replace(draft, pool=grown).settled(across_links=False)
        if (better := draft.finished()).clauses == rule.clauses or grown.errors(better) >= grown.errors(rule):
            break
        rule = better
    verdict = listing.judge(rule)
    listed = verdict.hits + verdict.missing
    if not rule.size or verdict.missing + verdict.extra > _allowed_exceptions(
        listed, pool.data.rows - listed
    ):
        return None
    return Recovered(rule, draft.pool, unseen)


def _allowed_exceptions(listed: int, others: int) -> float:
    return min(_EXCEPTIONS_OF_LISTED * listed, _EXCEPTIONS_OF_OTHERS * others)


def _strongest_first(rule: Rule, pool: Pool) -> Rule:
    """Sort the clauses so that the one that keeps the most rows out comes first."""
    return rule.having(
        tuple(sorted(rule.clauses, key=lambda clause: pool.passing(rule.having((clause,))).sum()))
    )
