"""The steps of PUTPUT up to the pruning: a circuit of the examples, a threshold, and the region above it.

The steps are run again without each fold of the examples, which gives the default threshold and the recall.

The paper cuts at the elbow of its equation 8, which is met within the first few rows of almost any table. So
by default the held-out examples choose the threshold. The folds share that one choice, which makes the recall
slightly optimistic.
"""

from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.bitsets import unpack
from pcquery.learning.kernels.circuit.inference import (
    expected_counts,
    fit_circuit,
    log_likelihood,
)
from pcquery.learning.kernels.circuit.model import Circuit, top_down
from pcquery.learning.kernels.codes import CodeClause, Codes, Doubles, Examples, Flags, Problem
from pcquery.learning.kernels.putput.cnf import conditions, selected, shortened, to_cnf
from pcquery.learning.kernels.putput.pruning import (
    Region,
    Support,
    agreement,
    exhaustive,
    golden_section,
    prune_edges,
    prune_inputs,
)
from pcquery.learning.kernels.ranks import ranks_among

MAX_CNF_LENGTH = 200  # conditions; a pruned circuit can need exponentially many
_FOLDS = 5  # each costs a whole run of the method
_EPOCHS = 10  # EM gains little after that on a few hundred rows
_PSEUDOCOUNT = 1.0  # imagined rows through each sum, so that a value that no example has stays possible
# States of each latent variable. More need more examples to fit.
_FEW_STATES, _MANY_STATES = 4, 8
_EXAMPLES_FOR_MANY_STATES = 2000


_SHARES_TRIED = 200
_SMOOTHING = 0.15  # of held-out recall, in units of the log of the share


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The method's options. The first eight are those of `CircuitOptions`."""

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
    circuit = fit_circuit(
        examples, problem.domains, states=states, epochs=epochs, pseudocount=_PSEUDOCOUNT, seed=settings.seed
    )
    return Model(circuit, examples, log_likelihood(circuit, problem.rows))


def fit_folds(problem: Problem, settings: Settings) -> list[Fold]:
    """Fit models that each leave out a fifth of the examples, in whole groups. A lone group stays in."""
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
    """Choose the least log-likelihood in the high-probability region."""
    if settings.threshold == "elbow":
        return cut_at_elbow(model.scores, settings.elbow)
    if settings.probability is not None:
        return float(np.log(settings.probability))
    if settings.rows is not None:
        return cut_at_share(model.scores, min(settings.rows, problem.table_rows) / problem.table_rows)
    if len(ranks) < 2:
        return float(log_likelihood(model.circuit, model.examples).min())
    return cut_at_share(model.scores, held_out_share(ranks, settings.beta))


def held_out_share(ranks: Doubles, beta: float = 1.0) -> float:
    """Choose the share of the rows to keep, from the ranks of examples under models fitted without them.

    With r the share of the examples within the best share q of the rows, precision is proportional to r/q,
    so r²/q stands in for F1 with no class prior (Lee and Liu). Recall counts `beta` times.
    """
    shares = np.geomspace(ranks.min(), 1, _SHARES_TRIED)
    gaps = np.log(ranks) - np.log(shares)[:, None]
    recalls = (1 / (1 + np.exp(gaps / _SMOOTHING))).mean(axis=1)
    # One example's worth comes off, or a single lucky rank would win at a tiny share.
    return float(shares[np.argmax(recalls * np.maximum(recalls - 1 / len(ranks), 0) ** beta / shares)])


def cut_at_share(scores: Doubles, share: float) -> float:
    """Return the score that about this share of the rows reach, and at least one row does."""
    return float(np.sort(scores)[-np.clip(round(share * len(scores)), 1, len(scores))])


def cut_at_elbow(log_likelihoods: Doubles, ratio: float) -> float:
    """Cut by equation 8: at the first row whose drop in probability is `ratio` times the last or more.

    Rows of equal probability count as one, as the equation would divide by zero. With no such row, the best
    alone is kept.
    """
    levels = np.unique(log_likelihoods[np.isfinite(log_likelihoods)])[::-1]
    log_drops = levels[:-1] + np.log(-np.expm1(np.diff(levels)))
    elbows = np.flatnonzero(np.diff(log_drops) >= np.log(ratio))
    return float(levels[elbows[0] + 1 if len(elbows) else 0])


def high_probability_region(model: Model, cut: float, problem: Problem, settings: Settings) -> Region:
    """Select the rows that reach the cut, except known negatives.

    If the problem has only a sample of the table, the examples and the negatives are added to it.
    """
    codes, scores = problem.rows, model.scores
    if codes.shape[1] < problem.table_rows:
        labelled = np.concatenate([model.examples, problem.negatives], axis=1)
        codes = np.concatenate([codes, labelled], axis=1)
        scores = np.concatenate([scores, log_likelihood(model.circuit, labelled)])
    inside = scores >= cut
    if problem.negatives.size:
        inside &= ~_is_among(codes, problem.negatives) | _is_among(codes, model.examples)
    return Region.of(codes, problem.domains.offsets, inside, settings.beta)


def step_one(model: Model, region: Region, settings: Settings) -> Support:
    """Prune the edges. Flows are tried on the examples and on the region, and the better result is kept."""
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
    """Estimate the recall of the rule and its shortened forms, from each fold's rule of that length.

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
            hits += [_count_passing(shortened(cnf, region, cap), fold.held_out, problem) for cap in caps]
    credited = np.minimum(hits, [_count_passing(rule, everyone, problem) for rule in rules])
    return [float(found) / len(ranks) if folds else None for found in credited]


def _count_passing(cnf: list[CodeClause], examples: Examples, problem: Problem) -> float:
    """Count the examples that pass the CNF, where each group counts as one."""
    rows = Region.of(examples.codes, problem.domains.offsets, np.ones(len(examples), bool))
    return float(examples.group_means(unpack(selected(cnf, rows), len(examples)).astype(float)).sum())


def _is_among(codes: Codes, others: Codes) -> Flags:
    known = {row.tobytes() for row in others.T}
    return np.array([row.tobytes() in known for row in codes.T])
