"""The steps of PUTPUT: a circuit of the examples, its high-probability region, and two prunings."""

from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.bitsets import unpack
from pcquery.learning.kernels.circuit import em
from pcquery.learning.kernels.circuit.inference import expected_counts, log_likelihood
from pcquery.learning.kernels.circuit.model import Circuit, top_down
from pcquery.learning.kernels.circuit.prune_edges import exhaustive, golden_section, prune_edges
from pcquery.learning.kernels.circuit.prune_inputs import prune_inputs
from pcquery.learning.kernels.circuit.support import Region, Support, agreement
from pcquery.learning.kernels.codes import CodeClause, Codes, Doubles, Examples, Flags, Problem
from pcquery.learning.kernels.putput.cnf import conditions, selected, shortened, to_cnf
from pcquery.learning.kernels.putput.threshold import cut_at_elbow, cut_at_share, held_out_share
from pcquery.learning.kernels.ranks import ranks_among

MAX_CNF_LENGTH = 200  # conditions; a pruned circuit can need exponentially many
_FOLDS = 5  # each costs a whole run of the method
_EPOCHS = 10  # EM gains little after that on a few hundred rows
_PSEUDOCOUNT = 1.0  # imagined rows through each sum, so that a value that no example has stays possible
# States of each latent variable. More need more examples to fit.
_FEW_STATES, _MANY_STATES = 4, 8
_EXAMPLES_FOR_MANY_STATES = 2000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The first eight are those of `CircuitOptions`."""

    states: int | None
    epochs: int | None
    threshold: str
    elbow: float
    probability: float | None
    rows: int | None
    pruning: str
    search: str
    beta: float  # how many times as much recall counts as precision
    max_conditions: int
    seed: int


@dataclass(frozen=True)
class Model:
    circuit: Circuit
    examples: Codes  # that it was fitted to
    scores: Doubles  # the log-likelihood of each of the problem's rows


@dataclass(frozen=True)
class Fold:
    model: Model
    held_out: Examples
    ranks: Doubles  # among the rows, of each held-out example or group


def fit_model(problem: Problem, examples: Codes, settings: Settings) -> Model:
    states = settings.states or (
        _MANY_STATES if problem.examples.shape[1] >= _EXAMPLES_FOR_MANY_STATES else _FEW_STATES
    )
    epochs = settings.epochs or _EPOCHS
    circuit = em.fit(
        examples, problem.domains, states=states, epochs=epochs, pseudocount=_PSEUDOCOUNT, seed=settings.seed
    )
    return Model(circuit, examples, log_likelihood(circuit, problem.rows))


def fit_folds(problem: Problem, settings: Settings) -> list[Fold]:
    """Models that each leave out a fifth of the examples, in whole groups. A lone group stays in."""
    groups = Examples.of(problem.examples, problem.groups).groups
    count = groups.max() + 1
    folds = []
    for number in range(min(_FOLDS, count) if count > 1 else 0):
        out = groups % _FOLDS == number
        model = fit_model(problem, problem.examples[:, ~out], settings)
        held_out = Examples.of(problem.tested[:, out], groups[out])
        ranks = ranks_among(log_likelihood(model.circuit, held_out.codes), model.scores)
        folds.append(Fold(model, held_out, np.exp(held_out.group_means(np.log(ranks)))))
    return folds


def ranks_of(folds: list[Fold]) -> Doubles:
    return np.array([rank for fold in folds for rank in fold.ranks])


def threshold(model: Model, ranks: Doubles, problem: Problem, settings: Settings) -> float:
    """The least log-likelihood in the high-probability region."""
    if settings.threshold == "elbow":
        return cut_at_elbow(model.scores, settings.elbow)
    if settings.probability is not None:
        return float(np.log(settings.probability))
    if settings.rows is not None:
        return cut_at_share(model.scores, min(settings.rows, problem.table_rows) / problem.table_rows)
    if len(ranks) < 2:
        return float(log_likelihood(model.circuit, model.examples).min())
    return cut_at_share(model.scores, held_out_share(ranks, settings.beta))


def high_probability_region(model: Model, cut: float, problem: Problem, settings: Settings) -> Region:
    """The rows that reach the cut, but for known negatives. The labelled rows join a mere sample."""
    codes, scores = problem.rows, model.scores
    if codes.shape[1] < problem.table_rows:
        labelled = np.concatenate([model.examples, problem.negatives], axis=1)
        codes = np.concatenate([codes, labelled], axis=1)
        scores = np.concatenate([scores, log_likelihood(model.circuit, labelled)])
    inside = scores >= cut
    if problem.negatives.size:
        inside &= ~_among(codes, problem.negatives) | _among(codes, model.examples)
    return Region.of(codes, problem.domains.offsets, inside, settings.beta)


def step_one(model: Model, region: Region, settings: Settings) -> Support:
    """Flows have the rows to condition on as a second parameter: the examples, or the region."""
    circuit = model.circuit
    if settings.pruning == "flows":
        scores = [expected_counts(circuit, rows) for rows in (model.examples, region.codes[:, region.inside])]
    else:
        scores = [top_down(circuit)]
    search = golden_section if settings.search == "golden" else exhaustive
    pruned = [prune_edges(circuit, edges, region, search) for edges in scores]
    return max(pruned, key=lambda support: agreement(support, region))


def fold_recalls(
    folds: list[Fold], rules: list[list[CodeClause]], problem: Problem, settings: Settings
) -> list[float | None]:
    """For the rule and its shortened forms, the share of examples that its like selects without them.

    The folds' rules can differ much from the final one, so none is credited with more than it covers.
    """
    caps, ranks = [settings.max_conditions, *map(conditions, rules[1:])], ranks_of(folds)
    hits, everyone = np.zeros(len(rules)), Examples.of(problem.examples, problem.groups)
    for fold in folds:
        cut = threshold(fold.model, ranks, problem, settings)
        region = high_probability_region(fold.model, cut, problem, settings)
        if region.size:
            support = prune_inputs(step_one(fold.model, region, settings), region)
            cnf = to_cnf(support, problem.domains, region, MAX_CNF_LENGTH)
            hits += [_passing(shortened(cnf, region, cap), fold.held_out, problem) for cap in caps]
    credited = np.minimum(hits, [_passing(rule, everyone, problem) for rule in rules])
    return [float(found) / len(ranks) if folds else None for found in credited]


def _passing(cnf: list[CodeClause], examples: Examples, problem: Problem) -> float:
    """How many pass, where each group counts as one."""
    rows = Region.of(examples.codes, problem.domains.offsets, np.ones(len(examples), bool))
    return float(examples.group_means(unpack(selected(cnf, rows), len(examples)).astype(float)).sum())


def _among(codes: Codes, others: Codes) -> Flags:
    known = {row.tobytes() for row in others.T}
    return np.array([row.tobytes() in known for row in codes.T])
