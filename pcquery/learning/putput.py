"""The paper's method: a circuit of the examples, its high-probability region, two prunings, and a CNF."""

import logging
from dataclasses import dataclass

import numpy as np

from pcquery.concept.options import Options
from pcquery.engine.circuit import em
from pcquery.engine.circuit.inference import expected_counts, log_likelihood
from pcquery.engine.circuit.model import Circuit, top_down
from pcquery.engine.circuit.prune_edges import exhaustive, golden_section, prune_edges
from pcquery.engine.circuit.prune_inputs import prune_inputs
from pcquery.engine.circuit.support import Mask, Region, Support, agreement, covered
from pcquery.engine.codes import CodeClause, Codes, Problem
from pcquery.engine.putput.cnf import conditions, selected, shortened, to_cnf
from pcquery.engine.putput.threshold import (
    Scores,
    beyond_chance,
    cut_at_elbow,
    cut_at_share,
    held_out_share,
    ranks_among,
)
from pcquery.errors import InputError
from pcquery.learning.curve import score_curve
from pcquery.learning.fit import Fit
from pcquery.logic.wording import counted

log = logging.getLogger("pcquery")

BUDGET = 200  # conditions in a CNF

_FOLDS = 5
_EPOCHS = 10
_PSEUDOCOUNT = 1.0
_EXAMPLES_FOR_EIGHT_STATES = 2000


@dataclass(frozen=True)
class Model:
    circuit: Circuit
    examples: Codes  # that it was fitted to
    scores: Scores  # the log-likelihood of each of the problem's rows


@dataclass(frozen=True)
class Fold:
    model: Model
    held_out: Codes
    ranks: Scores  # of the held-out examples among the rows


def fit(problem: Problem, options: Options) -> Fit:
    log.info("Fitting the circuit")
    model = fit_model(problem, problem.examples, options)
    folds = fit_folds(problem, options)
    ranks = ranks_of(folds)
    cut = threshold(model, ranks, problem, options)
    region = high_probability_region(model, cut, problem, options)
    if not region.size:
        raise InputError(_why_empty(model, cut))

    log.info("Pruning the circuit")
    support = prune_inputs(step_one(model, region, options), region)
    whole = to_cnf(support, problem.domains, region, BUDGET)
    cnf = shortened(whole, region, _cap(options))
    rows = selected(cnf, region)
    warnings = []
    if (
        options.circuit.threshold == "elbow"
        and np.mean(log_likelihood(model.circuit, model.examples) >= cut) < 0.5
    ):
        warnings.append(
            f"The elbow keeps only {counted(region.size, 'row')} and loses most of the examples; "
            "the held-out threshold, which is the default, does better."
        )
    if not np.array_equal(rows, covered(support, region.by_code)):
        room = counted(_cap(options), "condition")
        warnings.append(f"The pruned circuit does not fit in {room}, so the rule only approximates it.")

    log.info("Checking on held-out examples")
    shorter = [
        shortened(cnf, region, most) for most in sorted({conditions(cnf) // 4, conditions(cnf) // 2} - {0})
    ]
    recall, *recalls = _recalls(folds, [cnf, *shorter], problem, options)
    return Fit(
        cnf=cnf,
        scores=model.scores,
        fidelity=region.fidelity(rows),
        recall=recall,
        beyond_chance=beyond_chance(ranks),
        curve=score_curve(model.scores, ranks, cut),
        alternatives=[(rule, found) for rule, found in zip(shorter, recalls, strict=True) if rule],
        warnings=warnings,
    )


def fit_model(problem: Problem, examples: Codes, options: Options) -> Model:
    states = options.circuit.states or (8 if problem.examples.shape[1] >= _EXAMPLES_FOR_EIGHT_STATES else 4)
    epochs = options.circuit.epochs or _EPOCHS
    circuit = em.fit(
        examples, problem.domains, states=states, epochs=epochs, pseudocount=_PSEUDOCOUNT, seed=options.seed
    )
    return Model(circuit, examples, log_likelihood(circuit, problem.rows))


def fit_folds(problem: Problem, options: Options) -> list[Fold]:
    """Models that each leave out a fifth of the examples. A lone example cannot be left out."""
    count = problem.examples.shape[1]
    folds = []
    for number in range(min(_FOLDS, count) if count > 1 else 0):
        out = np.arange(count) % _FOLDS == number
        model, held_out = fit_model(problem, problem.examples[:, ~out], options), problem.examples[:, out]
        folds.append(
            Fold(model, held_out, ranks_among(log_likelihood(model.circuit, held_out), model.scores))
        )
    return folds


def ranks_of(folds: list[Fold]) -> Scores:
    return np.array([rank for fold in folds for rank in fold.ranks])


def threshold(model: Model, ranks: Scores, problem: Problem, options: Options) -> float:
    """The least log-likelihood in the high-probability region."""
    circuit = options.circuit
    if circuit.threshold == "elbow":
        return cut_at_elbow(model.scores, circuit.elbow)
    if circuit.probability is not None:
        return float(np.log(circuit.probability))
    if circuit.rows is not None:
        return cut_at_share(model.scores, min(circuit.rows, problem.table_rows) / problem.table_rows)
    if len(ranks) < 2:
        return float(log_likelihood(model.circuit, model.examples).min())
    return cut_at_share(model.scores, held_out_share(ranks, options.beta))


def high_probability_region(model: Model, cut: float, problem: Problem, options: Options) -> Region:
    """The rows that reach the cut, but for known negatives. The labelled rows join a mere sample."""
    codes, scores = problem.rows, model.scores
    if codes.shape[1] < problem.table_rows:
        labelled = np.concatenate([model.examples, problem.negatives], axis=1)
        codes = np.concatenate([codes, labelled], axis=1)
        scores = np.concatenate([scores, log_likelihood(model.circuit, labelled)])
    inside = scores >= cut
    if problem.negatives.size:
        inside &= ~_among(codes, problem.negatives) | _among(codes, model.examples)
    return Region.of(codes, problem.domains.offsets, inside, options.beta)


def step_one(model: Model, region: Region, options: Options) -> Support:
    """Flows have the rows to condition on as a second parameter: the examples, or the region."""
    circuit = model.circuit
    if options.circuit.pruning == "flows":
        scores = [expected_counts(circuit, rows) for rows in (model.examples, region.codes[:, region.inside])]
    else:
        scores = [top_down(circuit)]
    search = golden_section if options.circuit.search == "golden" else exhaustive
    pruned = [prune_edges(circuit, edges, region, search) for edges in scores]
    return max(pruned, key=lambda support: agreement(support, region))


def _recalls(
    folds: list[Fold], rules: list[list[CodeClause]], problem: Problem, options: Options
) -> list[float | None]:
    """For the rule and its shortened forms, the share of examples that its like selects without them.

    The folds' rules can differ much from the final one, so none is credited with more than it covers.
    """
    caps, ranks = [_cap(options), *map(conditions, rules[1:])], ranks_of(folds)
    hits = np.zeros(len(rules))
    for fold in folds:
        cut = threshold(fold.model, ranks, problem, options)
        region = high_probability_region(fold.model, cut, problem, options)
        if region.size:
            support = prune_inputs(step_one(fold.model, region, options), region)
            cnf = to_cnf(support, problem.domains, region, BUDGET)
            hits += [_passing(shortened(cnf, region, cap), fold.held_out, problem) for cap in caps]
    credited = np.minimum(hits, [_passing(rule, problem.examples, problem) for rule in rules])
    return [float(found) / len(ranks) if folds else None for found in credited]


def _passing(cnf: list[CodeClause], codes: Codes, problem: Problem) -> int:
    rows = Region.of(codes, problem.domains.offsets, np.ones(codes.shape[1], bool))
    return int(rows.tally(selected(cnf, rows))[0])


def _among(codes: Codes, others: Codes) -> Mask:
    known = {row.tobytes() for row in others.T}
    return np.array([row.tobytes() in known for row in codes.T])


def _why_empty(model: Model, cut: float) -> str:
    best = model.scores.max()
    if best >= cut:
        return "Only known negatives reach the threshold; lower it, or give more examples."
    return (
        f"No row has a probability of {np.exp(cut):.3g} under the circuit, whose best is about "
        f"1e{best / np.log(10):.0f}; give a lower one, or use another threshold."
    )


def _cap(options: Options) -> int:
    return min(options.max_conditions or BUDGET, BUDGET)
