"""The paper's method: a circuit of the examples, its high-probability region, two prunings, and a CNF."""

from dataclasses import asdict, replace

import numpy as np

from pcquery.concept.options import Options
from pcquery.errors import InputError
from pcquery.learning.fit import Fit, score_curve
from pcquery.learning.kernels.circuit.inference import log_likelihood
from pcquery.learning.kernels.codes import CodeClause, Examples, Problem
from pcquery.learning.kernels.putput.cnf import conditions, selected, shortened, to_cnf
from pcquery.learning.kernels.putput.method import (
    MAX_CNF_LENGTH,
    Model,
    Settings,
    fit_folds,
    fit_model,
    fold_recalls,
    high_probability_region,
    ranks_of,
    step_one,
    threshold,
)
from pcquery.learning.kernels.putput.pruning import covered, prune_inputs
from pcquery.learning.kernels.scoring.recall import weighed_recall
from pcquery.learning.kernels.search.space import as_term
from pcquery.learning.kernels.significance import beyond_chance
from pcquery.notices import progress
from pcquery.rules.text import counted

_LUCK_PER_CONDITION = 0.3  # nats, about as much as a condition of the default method is given


def settings_of(options: Options) -> Settings:
    cap = min(options.max_conditions or MAX_CNF_LENGTH, MAX_CNF_LENGTH)
    return Settings(**asdict(options.circuit), beta=options.beta, max_conditions=cap, seed=options.seed)


def fit(problem: Problem, options: Options) -> Fit:
    settings, problem = settings_of(options), _with_answers_as_examples(problem)
    progress("Fitting the circuit")
    model = fit_model(problem, problem.examples, settings)
    folds = fit_folds(problem, settings)
    ranks = ranks_of(folds)
    cut = threshold(model, ranks, problem, settings)
    region = high_probability_region(model, cut, problem, settings)
    if not region.size:
        raise InputError(_why_empty(model, cut))

    progress("Pruning the circuit")
    support = prune_inputs(step_one(model, region, settings), region)
    whole = to_cnf(support, problem.domains, region, MAX_CNF_LENGTH)
    cnf = shortened(whole, region, settings.max_conditions)
    rows = selected(cnf, region)
    warnings = []
    if settings.threshold == "elbow" and np.mean(log_likelihood(model.circuit, model.examples) >= cut) < 0.5:
        warnings.append(
            f"The elbow keeps only {counted(region.size, 'row')} and loses most of the examples; "
            "the held-out threshold, which is the default, does better."
        )
    if not np.array_equal(rows, covered(support, region.by_code)):
        room = counted(settings.max_conditions, "condition")
        warnings.append(f"The pruned circuit does not fit in {room}, so the rule only approximates it.")

    progress("Checking on held-out examples")
    shorter = [
        shortened(cnf, region, most) for most in sorted({conditions(cnf) // 4, conditions(cnf) // 2} - {0})
    ]
    rules = [cnf, *shorter]
    recall, *recalls = (
        None if predicted is None else _recall(rule, predicted, problem)
        for rule, predicted in zip(rules, fold_recalls(folds, rules, problem, settings), strict=True)
    )
    return Fit(
        cnf=cnf,
        fidelity=region.fidelity(rows),
        recall=recall,
        beyond_chance=beyond_chance(ranks, problem),
        curve=score_curve(model.scores, ranks, cut),
        alternatives=[(rule, found) for rule, found in zip(shorter, recalls, strict=True) if rule],
        warnings=warnings,
    )


def _recall(cnf: list[CodeClause], by_folds: float, problem: Problem) -> float:
    """Estimate a rule's recall. The folds had other rules, so with many examples its own cover says more."""
    terms = tuple(as_term(clause, problem.domains) for clause in cnf)
    return weighed_recall(terms, problem, [by_folds], _LUCK_PER_CONDITION * conditions(cnf))


def _with_answers_as_examples(problem: Problem) -> Problem:
    """Make each yes an example and each no a negative, since the paper's method knows no other labels."""
    if (answers := problem.answered) is None:
        return problem
    examples = Examples.of(problem.examples, problem.groups).extended(answers.yes)
    return replace(
        problem,
        examples=examples.codes,
        groups=examples.groups,
        held_out=np.concatenate([problem.tested, answers.yes], axis=1),
        negatives=np.concatenate([problem.negatives, answers.no], axis=1),
        answered=None,
    )


def _why_empty(model: Model, cut: float) -> str:
    best = model.scores.max()
    if best >= cut:
        return "Only known negatives reach the threshold; lower it, or give more examples."
    return (
        f"No row has a probability of {np.exp(cut):.3g} under the circuit, whose best is about "
        f"1e{best / np.log(10):.0f}; give a lower one, or use another threshold."
    )
