"""Learning a concept's scorecard: fit it over codes, and decode its lines to conditions on real values."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np

from pcquery.learning.codebook import Codebook
from pcquery.learning.features.coders import RangeCoder
from pcquery.learning.kernels.ranking.least_squares import SHARED, CandidateTests
from pcquery.learning.kernels.ranking.points import CodeLine, CodeScorecard, RankingTarget, fit_scorecard
from pcquery.learning.kernels.ranking.steps import Ladder, Tops, ladders_of, with_steps
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.scoring.rows import ScoredRows
from pcquery.learning.kernels.search.space import as_cnf
from pcquery.rules.conditions import Range
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch, Line, Scorecard

_CRISP = 0.5  # the weight of the box model, from which it is trusted more than the score model


def learn_scorecard(chances: Chances, codebook: Codebook, learned: Rule, population: Rule) -> Scorecard:
    tests = candidate_tests(chances.rows, codebook, population & learned)
    # A crisp rule says all there is to say of the linked rows, and each further summary costs a join.
    if chances.box_weight > _CRISP:
        tested = {feature.name for feature in learned.features}
        is_tested = np.array([coder.feature.name in tested for coder in codebook.coders])[
            codebook.domains.features
        ]
        tests = replace(tests, usable=tests.usable & (is_tested | ~tests.slow))
    card = fit_scorecard(tests, RankingTarget.of(chances), len(chances.boxes))
    card = with_steps(tests, card, list(_ladders(learned, codebook)), Tops.of(chances))
    return decode_scorecard(card, codebook)


def _ladders(rule: Rule, codebook: Codebook) -> Iterator[Ladder]:
    """Yield the steps that may grade each bound of the rule.

    A cycle, such as the hours, has no far side, and across a link each step would cost a subquery.
    """
    domains = codebook.domains
    for variable in np.flatnonzero(domains.ordered > 2).tolist():
        coder = codebook.coders[domains.features[variable]]
        expression = coder.feature.expression
        if not isinstance(coder, RangeCoder) or expression.domain or isinstance(expression, Linked):
            continue
        for test in dict.fromkeys(rule.conditions()):
            if test.feature == coder.feature.name and isinstance(test, Range) and not test.outside:
                # A rule that stands may have bounds of the column's former type. Those get no steps.
                with suppress(TypeError):
                    low, high = (
                        None if bound is None else bisect_right(coder.cuts.values, bound)
                        for bound in (test.low, test.high)
                    )
                    yield from ladders_of(variable, low, high, domains)


def candidate_tests(rows: ScoredRows, codebook: Codebook, rule: Rule) -> CandidateTests:
    """Allow only conditions on the tables that the rule reads, so that a score needs no more than a mask."""
    by_feature = [Rule(features=(coder.feature,)).linked.keys() for coder in codebook.coders]
    usable = np.array([tables <= rule.linked.keys() for tables in by_feature])
    is_linked = np.array([bool(tables) for tables in by_feature])
    owners = codebook.domains.features
    return CandidateTests(rows.space, rows.shares, usable=usable[owners], slow=is_linked[owners])


def decode_scorecard(card: CodeScorecard, codebook: Codebook) -> Scorecard:
    domains = codebook.domains

    def decode_line(found: CodeLine) -> Line:
        coder = codebook.coders[domains.features[found.test.variable]]
        [[condition]] = codebook.decode(as_cnf(((found.test,),), domains)).clauses
        # The models took a missing list for an empty one, where the table had any.
        is_known = not coder.feature.expression.can_be_missing or (condition.on_tags and coder.has_missing)
        return Line(condition, found.points, 0 if is_known else found.if_missing)

    def lines(branch: int) -> tuple[Line, ...]:
        return tuple(decode_line(line) for line in card.lines if line.branch == branch)

    branches = tuple(Branch(base, lines(number)) for number, base in enumerate(card.bases))
    whole = Scorecard(lines(SHARED), branches, codebook.all_features.features)
    return whole.changed(lambda tests: tests.having(tests.clauses))  # which drops the unused features
