"""Each row's chance of belonging to the concept, from two accounts of the examples.

A vague concept is a smooth score: circuits of the examples against circuits of the table, and a
forest. A crisp one is a few boxes. Held-out examples decide how far to trust each account.

Everything is judged once from all the examples, and once without each fold of them. Arrays hold
these judgements one under the other, as [1 + fold, row].
"""

import logging
from dataclasses import dataclass

import numpy as np

from pcquery.engine.codes import Codes, Problem
from pcquery.engine.scoring import ratios
from pcquery.engine.scoring.boxes import BoxFit, BoxFitter, traits
from pcquery.engine.scoring.calibration import membership, normal_scores, quantiles, share_above
from pcquery.engine.scoring.forest import forest
from pcquery.engine.scoring.neighbours import leaning, neighbours
from pcquery.engine.scoring.sample import StandIns
from pcquery.engine.search.climbing import Groups
from pcquery.engine.search.scan import Doubles, Flags, Ints
from pcquery.engine.search.space import Space, code_costs
from pcquery.engine.warmup import warming_up

log = logging.getLogger("pcquery")

MOST_EXAMPLES = 2000
_NEGATIVE = 4.0  # nats lost for each known negative in a box


@dataclass(frozen=True)
class Beliefs:
    space: Space  # the examples, the negatives, then rows that together stand for the table
    examples: int
    negatives: int
    chances: Doubles  # of each row of the space
    held_out: Doubles  # each example's chance, had it not been one
    boxes: Groups
    crispness: float  # the trust in the boxes, from 0 to 1
    ranks: Doubles  # of the held-out examples by the smooth score: the share of the table above them
    places: Ints  # of the space's last rows among the sample's rows, or -1


def believe(known: Problem, seed: int) -> Beliefs:
    log.info("Searching for a crisp description")
    domains, examples = known.domains, np.ascontiguousarray(known.examples[:, :MOST_EXAMPLES])
    n, count = examples.shape[1], known.negatives.shape[1]
    outs = _folds(n, 10 if n <= 60 else 6)
    subsets = [examples, *(examples.compress(~out, axis=1) for out in outs)]
    shares = ratios.code_shares(known.rows, domains)
    coarse = ratios.Coarse.of(shares, domains)
    by_code = [ratios.factorised(subset, shares, domains) for subset in subsets]
    with warming_up():
        rows, fitter = _box_fitter(known, examples, shares, coarse, by_code[0], seed)
        crisp = _crisp(fitter, n, len(outs))

    log.info("Fitting the circuits")
    scored, stands_for = fitter.space.codes, np.r_[np.zeros(n + count), rows.shares]

    def normal(judgements: Doubles) -> Doubles:
        return np.array([normal_scores(quantiles(each, stands_for)) for each in judgements])

    def held_out(judgements: Doubles) -> Doubles:
        return judgements[1 + np.arange(n) % len(outs), np.arange(n)] if outs else np.zeros(0)

    votes = forest(known.rows, subsets[1:] or subsets, known.negatives, scored, domains, seed)
    scores = (
        ratios.summed(np.array(by_code), scored, domains),
        ratios.hidden_tree(known.rows, subsets, scored, coarse, seed),
        np.array([votes.mean(axis=0), *votes[: len(outs)]]),
    )
    mean = np.average([normal(each) for each in scores], axis=0, weights=_weights(n))
    blend = normal(mean)
    ranks = share_above(held_out(blend))
    if lean := _lean(n):
        leant = normal(leaning(mean, neighbours(coarse(scored), n + count), lean))
        blend = normal(blend + _support(held_out(leant) - held_out(blend)) * (leant - blend))
    least = min(2 * known.examples.shape[1] / known.table_rows, 0.5)
    smooth, smooth_ratios = membership(blend, held_out(blend), blend[0, n : n + count], least)

    trust = _crispness(held_out(np.array([fit.ratios for fit in crisp])), smooth_ratios)
    chances = trust * np.array([fit.chances for fit in crisp]) + (1 - trust) * smooth
    return Beliefs(
        fitter.space, n, count, chances[0], held_out(chances), crisp[0].boxes, trust, ranks, rows.places
    )


def _folds(count: int, most: int) -> list[Flags]:
    """Which examples each fold holds out. A lone example cannot be held out."""
    return [np.arange(count) % most == fold for fold in range(min(most, count) if count > 1 else 0)]


def _weights(examples: int) -> tuple[float, float, float]:
    """Of the factorised circuit, the hidden tree and the forest, which needs more examples than they do."""
    return 1.0, 0.7, min(examples / 15, 1.5)


def _lean(examples: int) -> float:
    """How far a score leans on the row's neighbours. Many examples need no such help."""
    return 32 / (40 + examples) if examples <= 100 else 0.0


def _support(gains: Doubles) -> float:
    """From 0 to 1: how surely a change raises the held-out examples."""
    return float(1 / (1 + np.exp(-2 * gains.sum() / np.sqrt((gains**2).sum() + 1e-9))))


def _box_fitter(
    known: Problem, examples: Codes, shares: Doubles, coarse: ratios.Coarse, by_code: Doubles, seed: int
) -> tuple[StandIns, BoxFitter]:
    domains, n, count = known.domains, examples.shape[1], known.negatives.shape[1]
    costs, unsampled = code_costs(domains, shares), max(0, 1 - known.rows.shape[1] / known.table_rows)
    coarse_shares = ratios.code_shares(coarse(known.rows[:, :5000]), coarse.domains)
    features = traits(coarse(examples), coarse_shares, coarse.domains.offsets)

    def fitter_on(all_rows: StandIns) -> tuple[StandIns, BoxFitter]:
        rows = all_rows.thinned(ratios.summed(by_code, all_rows.codes, domains), seed)
        codes = np.concatenate([examples, known.negatives, rows.codes], axis=1)
        weights = np.zeros((codes.shape[1], 3))
        weights[:n, 1] = unsampled / known.table_rows  # the examples are rows of the table too
        weights[n + count :, 1], weights[n : n + count, 2] = rows.shares, _NEGATIVE
        return rows, BoxFitter(Space(codes, weights, domains, costs), features, rows.shares.min() / 2, seed)

    uniform = StandIns.uniform(known.rows)
    rows, fitter = fitter_on(uniform)
    if unsampled and (boxes := fitter.single(np.ones(n, bool))):
        closer = uniform.zoomed(boxes[0], known)
        if closer is not uniform:
            return fitter_on(closer)
    return rows, fitter


def _crisp(fitter: BoxFitter, n: int, folds: int) -> list[BoxFit]:
    """Boxes are slow to fit, so one fit leaves out several folds and serves them all."""
    whole = fitter.fit(np.ones(n, bool))
    groups = _folds(n, 5 if n <= 60 else 3 if n <= 200 else 2)
    fits = [fitter.refit(~out, whole) for out in groups]
    return [whole, *(fits[fold % len(groups)] for fold in range(folds))]


def _crispness(crisp_ratios: Doubles, smooth_ratios: Doubles) -> float:
    """The boxes' weight in the mixture that best predicts the held-out examples."""
    weights = np.linspace(0.025, 0.975, 20)
    evidence = np.log(weights[:, None] * crisp_ratios + (1 - weights[:, None]) * smooth_ratios).sum(axis=1)
    belief = np.exp(evidence - evidence.max())
    weight = (belief * weights).sum() / belief.sum()
    # A mixture predicts best by hedging, but a rule is better off with the likelier account.
    return float(weight**2 / (weight**2 + (1 - weight) ** 2))
