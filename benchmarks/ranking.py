"""How well the score ranks: average precision against its conditions and branches, beside a forest's."""

from itertools import islice
from unittest.mock import patch

import numpy as np
import tasks
from peers import Peers, codes_of
from sklearn.metrics import average_precision_score

from pcquery.arrow.mask import points as score_table
from pcquery.concept.applying import mask
from pcquery.concept.options import Options
from pcquery.learning.contrast import fit
from pcquery.learning.kernels.ranking import least_squares, points
from pcquery.learning.scorecard import candidate_tests, decode_scorecard
from pcquery.rules.scorecard import Score

LENGTHS = (4, 8, 16, 32, 64)
UNPRICED = 256


def measure(task):
    problem, codebook = task.encoded(fine=True)
    found, table = fit(problem, Options()), task.scored
    rule, chances = codebook.decode(found.cnf), found.chances
    tests, target = candidate_tests(chances, codebook, rule), points.RankingTarget.of(chances)
    fresh = ~np.isin(np.arange(len(table)), task.positives)

    def precision(scores):
        return average_precision_score(task.truth[: len(table)][fresh], np.asarray(scores)[fresh])

    def precision_of(card):
        rounded = decode_scorecard(points.round_to_points(tests, card), codebook)
        return precision(score_table(Score(rounded, rule), table))

    def weights(most):
        return points.fit_weights(tests, target, most, min(len(chances.boxes), points.MAX_BRANCHES))

    figures = {"the rule alone": precision(mask(rule, table))}
    for most in LENGTHS:
        figures[f"up to {most} conditions"] = precision_of(weights(most))
    with (
        patch.multiple(least_squares, _CONDITION_PRICE=1e-6, _DETAIL_PRICE=0.0),
        patch.object(points, "_TOP_POINTS", 10_000),
    ):
        figures[f"unpriced and unrounded: up to {UNPRICED}"] = precision_of(weights(UNPRICED))
    fits = points.fits_by_branches(tests, target, points.MAX_CONDITIONS)
    for count, fitted in enumerate(islice(fits, points.MAX_BRANCHES), 1):
        figures[f"always {count} branches" if count > 1 else "never a branch"] = precision_of(fitted.card)
    rivals = Peers(problem)
    figures["a forest of 300 trees"] = precision(
        rivals.forest_scores(rivals.features(codes_of(codebook, table)))[0]
    )
    return figures


def main():
    args = tasks.parser(__doc__, tasks.SUITES, classes=3, draws=2).parse_args()
    results = tasks.run(measure, args, ["20"])
    groups = tasks.suites_in(results) | {"all": None}
    rows = [
        [what, *(f"{tasks.mean(results, what, names):.3f}" for names in groups.values())]
        for what in results[0][1]
    ]
    tasks.print_table(["average precision", *groups], rows)


if __name__ == "__main__":
    main()
