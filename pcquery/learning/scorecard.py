"""Learning a concept's scorecard: fit it over codes, and decode its lines to conditions on real values."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from pcquery.learning.codebook import Codebook
from pcquery.learning.features.coders import ClosenessCoder, RangeCoder
from pcquery.learning.kernels.ranking.least_squares import SHARED, CandidateTests
from pcquery.learning.kernels.ranking.points import CodeLine, CodeScorecard, RankingTarget, fit_scorecard
from pcquery.learning.kernels.ranking.steps import Ladder, Tops, ladders_of, with_steps
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.search.space import as_cnf
from pcquery.rules.conditions import Range
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch, Line, Scorecard

_CRISP = 0.5  # the weight of the box model, from which it is trusted more than the score model


_CLOSENESS_SPAN = (-100, 200)  # Hardly a row is beyond it.


def learn_scorecard(chances: Chances, codebook: Codebook, learned: Rule, population: Rule) -> Scorecard:
    tests = candidate_tests(chances, codebook, population & learned)
    target, slopes = RankingTarget.of(chances), []
    for variable, coder in _closeness_coders(codebook, learned):
        target, slope = target.without(chances.rows.space.codes[variable], coder.middles)
        slopes.append((coder, slope))
    steepest = max([0.0, *(slope for _, slope in slopes)])
    card = fit_scorecard(tests, target, len(chances.boxes), unit=steepest)
    if not steepest:  # Closeness leaves few ties to break.
        card = with_steps(tests, card, list(_ladders(learned, codebook)), Tops.of(chances))
    proportional = [_proportional(coder) for coder, slope in slopes if slope > steepest / 2]
    return decode_scorecard(card, codebook, proportional)


def _closeness_coders(codebook: Codebook, rule: Rule) -> Iterator[tuple[int, ClosenessCoder]]:
    """Yield the variable and the coder of each closeness that the rule tests."""
    tested = {condition.feature for condition in rule.conditions()}
    for variable, owner in enumerate(codebook.domains.features):
        if isinstance(coder := codebook.coders[owner], ClosenessCoder) and coder.feature.name in tested:
            yield variable, coder


def _proportional(coder: ClosenessCoder) -> Line:
    low, high = _CLOSENESS_SPAN
    return Line(Range(coder.feature.name, low), 1, up_to=high)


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


def candidate_tests(chances: Chances, codebook: Codebook, rule: Rule) -> CandidateTests:
    """Allow conditions on the rule's features, and on those that noise would not have been taken for.

    They read no table that the rule does not, so that a score needs no more than a mask.
    """
    rows, owners = chances.rows, codebook.domains.features
    features, tested = [coder.feature for coder in codebook.coders], {one.name for one in rule.features}
    tables = [Rule(features=(feature,)).linked.keys() for feature in features]
    is_tested = np.array([feature.name in tested for feature in features])[owners]
    is_near = np.array([read <= rule.linked.keys() for read in tables])[owners]
    is_linked = np.array([bool(read) for read in tables])[owners]
    is_relevant = np.isin(owners, owners[rows.relevance.may_hint])  # The tags of a feature share its verdict.
    is_near &= ~np.array([isinstance(coder, ClosenessCoder) for coder in codebook.coders])[owners]
    if chances.box_weight > _CRISP:
        # A crisp rule says all there is to say of the linked rows, and each further summary costs a join.
        is_relevant &= ~is_linked
    return CandidateTests(rows.space, rows.shares, is_near & (is_tested | is_relevant), is_linked)


def decode_scorecard(card: CodeScorecard, codebook: Codebook, first: Sequence[Line] = ()) -> Scorecard:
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
    whole = Scorecard((*first, *lines(SHARED)), branches, codebook.all_features.features)
    return whole.changed(lambda tests: tests.having(tests.clauses))  # which drops the unused features
