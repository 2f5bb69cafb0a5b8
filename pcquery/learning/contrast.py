"""The default method: weigh the examples against the table, and distil the result into a short CNF."""

import logging

import numpy as np

from pcquery.concept.options import Options
from pcquery.engine.codes import Problem
from pcquery.engine.putput.threshold import beyond_chance
from pcquery.engine.scoring.calibration import quantiles_among
from pcquery.engine.scoring.chances import believe
from pcquery.engine.search.clauses import as_cnf
from pcquery.engine.search.climbing import Groups, size
from pcquery.engine.search.distil import MOST_CONDITIONS, Distiller
from pcquery.learning.curve import score_curve
from pcquery.learning.fit import Fit
from pcquery.logic.wording import counted

log = logging.getLogger("pcquery")

_CURVE_POINTS = 20_000


def fit(problem: Problem, options: Options) -> Fit:
    beliefs = believe(problem, options.seed)
    log.info("Searching for a short rule")
    distiller = Distiller.of(beliefs, options.beta, naming=options.max_conditions is None)
    free = distiller.best()
    rule = distiller.within(free, options.max_conditions or size(free))
    warnings = []
    if rule != free:
        warnings.append(
            f"The cap of {counted(options.max_conditions or 0, 'condition')} costs fidelity: it is "
            f"{distiller.fidelity(rule):.2f}, and would be {distiller.fidelity(free):.2f} with {size(free)}."
        )

    def recall(clauses: Groups) -> float | None:
        return distiller.recall(clauses) if beliefs.examples > 1 else None

    first = beliefs.examples + beliefs.negatives
    chances, shares = beliefs.chances[first:], beliefs.space.weights[first:, 1]
    scores = np.zeros(problem.rows.shape[1])
    scores[beliefs.places[beliefs.places >= 0]] = chances[beliefs.places >= 0]
    order = np.argsort(chances)
    evenly = np.interp(
        np.linspace(0, 1, min(len(scores), _CURVE_POINTS)), shares[order].cumsum(), chances[order]
    )
    return Fit(
        cnf=as_cnf(rule, problem.domains),
        scores=scores,
        fidelity=distiller.fidelity(rule),
        recall=recall(rule),
        beyond_chance=beyond_chance(beliefs.ranks),
        curve=score_curve(evenly, 1 - quantiles_among(beliefs.held_out, chances, shares), distiller.cut()),
        alternatives=[
            (as_cnf(other, problem.domains), recall(other))
            for other in _alternatives(distiller, rule, options)
        ],
        warnings=warnings,
    )


def _alternatives(distiller: Distiller, rule: Groups, options: Options) -> list[Groups]:
    """A few rules from short to long, with the chosen one among them."""
    found = {size(rule): rule}
    shorter = rule
    for most in sorted({1, size(rule) // 4, size(rule) // 2, size(rule) * 3 // 4}, reverse=True):
        if 0 < most < size(shorter):
            shorter = distiller.shorter(shorter, most)
            found.setdefault(size(shorter), shorter)
    most = min(options.max_conditions or MOST_CONDITIONS, size(rule) + 3)
    if most > size(rule):
        longer = distiller.longer(rule, most)
        found.setdefault(size(longer), longer)
    return [found[length] for length in sorted(found) if length]
