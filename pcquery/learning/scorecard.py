"""The engine's scorecard, over real values."""

import numpy as np

from pcquery.learning.codebook import Codebook
from pcquery.learning.kernels.ranking.growing import SHARED, CandidateTests
from pcquery.learning.kernels.ranking.scorecard import CodeLine, CodeScorecard, fit_scorecard
from pcquery.learning.kernels.ranking.target import RankingTarget
from pcquery.learning.kernels.scoring.chances import Chances
from pcquery.learning.kernels.scoring.rows import ScoredRows
from pcquery.learning.kernels.search.clauses import as_cnf
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch, Line, Scorecard


def learn_scorecard(chances: Chances, codebook: Codebook, rule: Rule) -> Scorecard:
    tests = candidate_tests(chances.rows, codebook, rule)
    return decoded(fit_scorecard(tests, RankingTarget.of(chances), len(chances.boxes)), codebook)


def candidate_tests(rows: ScoredRows, codebook: Codebook, rule: Rule) -> CandidateTests:
    """They read no other tables than the rule does, so that a score needs no more than a mask."""
    tables = [Rule(features=(coder.feature,)).linked.keys() for coder in codebook.coders]
    owners, read = codebook.domains.features, rule.linked.keys()
    usable, dear = np.array([each <= read for each in tables]), np.array(list(map(bool, tables)))
    return CandidateTests(rows.space, rows.shares, usable[owners], dear[owners])


def decoded(card: CodeScorecard, codebook: Codebook) -> Scorecard:
    domains = codebook.domains

    def line(found: CodeLine) -> Line:
        coder = codebook.coders[domains.features[found.test.variable]]
        [[condition]] = codebook.decode(as_cnf(((found.test,),), domains)).clauses
        # The models took a missing list for an empty one, where the table had any.
        is_known = not coder.feature.expression.can_be_missing or (condition.on_tags and coder.has_missing)
        return Line(condition, found.points, 0 if is_known else found.if_missing)

    def lines(branch: int) -> tuple[Line, ...]:
        return tuple(line(each) for each in card.lines if each.branch == branch)

    branches = tuple(Branch(base, lines(number)) for number, base in enumerate(card.bases))
    whole = Scorecard(lines(SHARED), branches, codebook.all_features.features)
    return whole.changed(lambda tests: tests.having(tests.clauses))
