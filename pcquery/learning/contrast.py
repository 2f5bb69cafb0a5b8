"""The default method: weigh the examples against the table, and distil the result into a short CNF."""

import numpy as np

from pcquery.concept.options import Options
from pcquery.concept.records import ScoreCurve
from pcquery.learning.fit import Fit, score_curve
from pcquery.learning.kernels.asking import correct_chances
from pcquery.learning.kernels.codes import CodeClause, Problem
from pcquery.learning.kernels.negatives import heed_negatives
from pcquery.learning.kernels.ranks import quantiles_among
from pcquery.learning.kernels.scoring.chances import (
    Chances,
    best_cut,
    estimate_chances,
    fidelity,
)
from pcquery.learning.kernels.scoring.parts import with_strong_part
from pcquery.learning.kernels.scoring.recall import estimated_recalls
from pcquery.learning.kernels.scoring.rows import ScoredRows
from pcquery.learning.kernels.search.climbing import length
from pcquery.learning.kernels.search.distil import MAX_RULE_LENGTH, Distiller
from pcquery.learning.kernels.search.space import Terms, as_cnf
from pcquery.learning.kernels.significance import beyond_chance
from pcquery.notices import progress
from pcquery.rules.text import counted

_CURVE_ROWS = 20_000  # evenly spaced rows, from which the report's curve is drawn
_SHORTER_SHARES = (0.75, 0.5, 0.25)  # of the rule's length, to which alternatives are cut down
_LONGER_BY = 3  # conditions


def chances_of(problem: Problem, seed: int) -> Chances:
    """Estimate each row's chance from the examples, and correct it by any answers and negatives."""
    return heed_negatives(correct_chances(with_strong_part(estimate_chances(problem, seed))))


def fit(problem: Problem, options: Options) -> Fit:
    chances = chances_of(problem, options.seed)
    progress("Searching for a short rule")
    distiller = Distiller.of(chances.target, options.beta)
    free = distiller.best()
    rule = distiller.within(free, options.max_conditions or length(free))
    others = _alternatives(distiller, rule, options)

    cut = best_cut(
        chances.values, chances.rows.space.weights["table"], distiller.search.objective.concept_share
    )
    fallbacks = _fallbacks(distiller, rule, chances.rows) if length(rule) == options.max_conditions else []
    rules = [rule, *others, *fallbacks]
    (cnf, recall), *found = zip(
        (as_cnf(terms, problem.domains) for terms in rules), estimated_recalls(chances, rules), strict=True
    )
    warnings = []
    if length(rule) < length(free):
        warnings.append(
            f"The cap of {counted(options.max_conditions or 0, 'condition')} makes the rule rougher; "
            f"without it, the rule would have {length(free)}."
        )
    return Fit(
        cnf=cnf,
        fidelity=fidelity(chances, cut, distiller.selected(rule)),
        recall=recall,
        beyond_chance=beyond_chance(chances.group_ranks, problem),
        chances=chances,
        is_crisp=chances.box_weight > 0.5,
        curve=_curve(chances, cut),
        alternatives=found[: len(others)],
        fallbacks=found[len(others) :],
        warnings=warnings,
    )


def short_rule(problem: Problem, seed: int, most: int) -> list[CodeClause]:
    """Find the best rule of at most so many conditions, and measure nothing."""
    distiller = Distiller.of(chances_of(problem, seed).target, 1.0)
    free = distiller.best()
    return as_cnf(distiller.within(free, min(most, length(free))), problem.domains)


def _curve(chances: Chances, cut: float) -> ScoreCurve:
    rows = chances.rows
    values, shares = chances.values[rows.table], rows.sample.shares
    order, points = np.argsort(values), np.linspace(0, 1, min(rows.problem.rows.shape[1], _CURVE_ROWS))
    evenly = np.interp(points, shares[order].cumsum(), values[order])
    return score_curve(evenly, 1 - quantiles_among(chances.held_out, values, shares), cut)


def _fallbacks(distiller: Distiller, rule: Terms, rows: ScoredRows) -> list[Terms]:
    """Find a rule that avoids the refused rows, and one with room to name them. The better comes first."""
    refused = np.r_[rows.negatives, rows.answered[~rows.problem.answers.belong]]
    if not len(refused):
        return []
    found = [distiller.avoiding(rule, refused), distiller.shorter(rule, length(rule) - 1)]
    return sorted(filter(None, found), key=distiller.search.fit, reverse=True)


def _alternatives(distiller: Distiller, rule: Terms, options: Options) -> list[Terms]:
    """Find a few rules from short to long, with the chosen one among them."""
    found = {length(rule): rule}
    shorter = rule
    for most in (*(int(share * length(rule)) for share in _SHORTER_SHARES), 1):
        if 0 < most < length(shorter):
            shorter = distiller.shorter(shorter, most)
            found.setdefault(length(shorter), shorter)
    most = min(options.max_conditions or MAX_RULE_LENGTH, length(rule) + _LONGER_BY)
    if most > length(rule):
        longer = distiller.longer(rule, most)
        found.setdefault(length(longer), longer)
    return [found[size] for size in sorted(found) if size]
