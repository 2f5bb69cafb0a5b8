"""What known negatives do to the chances.

Nobody knows how negatives were picked: at random, among the near misses, or as all the other rows. So their
number and their ranks say nothing, and the models are fitted without them. What they can show is where,
among the likely rows, the wrong ones lie. A part in which negatives gather and examples are scarce loses its
chances, if the expected F1 is better without it. Negatives that show no such part change nothing.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags
from pcquery.learning.kernels.scoring.chances import Chances, best_cut
from pcquery.learning.kernels.search.scan import WEIGHT, Objective
from pcquery.learning.kernels.search.space import DESCRIPTION_PRICE, Term, as_int

_MAX_PARTS = 6
_PROPOSALS = 6  # variables whose best test is weighed, for each part
_PROPOSAL_DETAIL_PRICE = 0.3  # of one negative, for a nat
_NEW_FEATURE_NATS = 2.0  # for a test of a feature that the boxes do not have, on top of naming it
# Negatives are compared with a sample of the table, so even very many count as no more than this.
_MAX_EVIDENCE = 100
_LOSS_AVERSION = 2  # a loss in F1 counts so many times as much as a gain
_MIN_GAIN = 0.005  # as a share of the expected F1
_NEGATIVE_NATS = 4.0  # the evidence for a condition, from each negative of such a part that it keeps out

# The precisions that some rows may have. They crowd toward 0 and 1, as in Jeffreys' prior.
_PRECISIONS = np.sin(np.linspace(0, np.pi / 2, 41)[1::2]) ** 2
_LOWER, _HIGHER = (_PRECISIONS[places] for places in np.triu_indices(len(_PRECISIONS), 1))


class Counts(NamedTuple):
    """What some rows hold."""

    examples: float
    negatives: float
    share: float  # of the table


class Verdict(NamedTuple):
    gain: float  # in the log of the expected F1, from dropping the part
    ratio: float  # of its precision to that of the rest, if they differ
    evidence: float  # the log odds that they do


def heed_negatives(chances: Chances) -> Chances:
    """Lower the chances in each part of the likely rows that the negatives show to be wrong."""
    rows, values, shares = chances.rows, chances.values.copy(), chances.rows.shares
    if rows.negatives.start == rows.negatives.stop:
        return chances
    judge, refuted = _Judge.of(chances), np.zeros(len(values), bool)
    likely = values >= best_cut(values, shares, float((values * shares).sum()))
    for failing, ratio in islice(judge.wrong_parts(likely), _MAX_PARTS):
        part, likely = likely & failing, likely & ~failing
        values[failing] *= min(ratio / _mean_ratio(values, shares, part, likely), 1)  # less what they knew
        refuted |= part & (judge.negatives > 0)
    if not refuted.any():
        return chances
    weights = rows.space.copy_weights()
    weights["negative"][refuted] = _NEGATIVE_NATS * min(1, rows.fitted.effective / refuted.sum())
    return replace(chances, values=values, rows=replace(rows, space=rows.space.weighted(weights)))


def weigh_part(part: Counts, rest: Counts, recall: float, nats: float) -> Verdict:
    """Judge a part that takes so many `nats` to describe. Together with the rest, it has this recall.

    Examples fall among the members, and negatives among the others. So each pair of precisions says how
    both divide between the part and the rest. The alternative is that the part is like the rest.
    """
    size, negatives = part.share / (part.share + rest.share), part.negatives + rest.negatives
    discount = _independent(negatives) / negatives

    def outcomes(inside: Doubles, outside: Doubles) -> tuple[Doubles, Doubles]:
        """Return the log posterior of each pair of precisions, and what dropping the part would then gain."""
        precision = inside * size + outside * (1 - size)
        members, others = inside * size / precision, (1 - inside) * size / (1 - precision)
        logs = part.examples * np.log(members) + rest.examples * np.log1p(-members)
        logs += discount * (part.negatives * np.log(others) + rest.negatives * np.log1p(-others))
        concept = precision / recall
        return logs - math.log(len(logs)), np.log((1 - members) * (1 + concept) / (1 - size + concept))

    (unlike, if_unlike), (alike, if_alike) = outcomes(_LOWER, _HIGHER), outcomes(_PRECISIONS, _PRECISIONS)
    logs, gains = np.r_[unlike - nats, alike], np.r_[if_unlike, if_alike]
    return Verdict(
        gain=float(np.average(np.minimum(gains, _LOSS_AVERSION * gains), weights=np.exp(logs - logs.max()))),
        ratio=float(np.average(_LOWER / _HIGHER, weights=np.exp(unlike - unlike.max()))),
        evidence=float(np.logaddexp.reduce(unlike) - nats - np.logaddexp.reduce(alike)),
    )


def _mean_ratio(chances: Doubles, shares: Doubles, part: Flags, rest: Flags) -> float:
    """Divide the mean chance in a part by that in the rest."""
    inside, outside = (np.average(chances[among], weights=shares[among]) for among in (part, rest))
    return float(inside / outside)


def _independent(negatives: float) -> float:
    """Return how many independent ones so many negatives are worth."""
    return negatives / (1 + negatives / _MAX_EVIDENCE)


@dataclass(frozen=True)
class _Judge:
    """Finds the parts that the negatives speak against. The arrays have an entry for each row."""

    chances: Chances
    examples: Doubles
    negatives: Doubles
    shares: Doubles
    known: frozenset[int]  # the variables that the boxes test

    @classmethod
    def of(cls, chances: Chances) -> "_Judge":
        rows = chances.rows
        examples, negatives = np.zeros((2, len(rows.shares)))
        examples[rows.examples], negatives[rows.negatives] = rows.fitted.weights, 1
        known = frozenset(test.variable for box in chances.boxes for test in box)
        return cls(chances, examples, negatives, rows.shares, known)

    def wrong_parts(self, likely: Flags) -> Iterator[tuple[Flags, float]]:
        """Yield the rows that fail a clause, and their `Verdict.ratio`, while dropping such a part pays."""
        space = self.chances.rows.space
        while all(whole := self._counts(likely)):
            found, recall = [], whole.examples / self.examples.sum()
            for clause in self._proposals(likely, whole):
                failing = ~np.any([space.flags(space.rows(test)) for test in clause], axis=0)
                part, rest = self._counts(likely & failing), self._counts(likely & ~failing)
                if part.negatives and part.share and rest.share:
                    nats = self._nats(clause)
                    if not part.examples:
                        nats = min(nats, self._odds_of_belonging(likely & failing, likely & ~failing))
                    if (verdict := weigh_part(part, rest, recall, nats)).gain >= _MIN_GAIN:
                        found.append((verdict, failing))
            if not found:
                return
            verdict, failing = max(found, key=lambda pair: pair[0].evidence)
            yield failing, verdict.ratio
            likely = likely & ~failing

    def _odds_of_belonging(self, part: Flags, rest: Flags) -> float:
        """Return the box model's log odds for a part. One negative can settle what it already doubts."""
        ratio = _mean_ratio(self.chances.values, self.shares, part, rest)
        doubt = min(self.chances.box_weight**2 * (1 - ratio), 0.5)
        return math.log(1 / doubt - 1) if doubt > 0 else math.inf

    def _counts(self, among: Flags) -> Counts:
        return Counts(*(float(held[among].sum()) for held in (self.examples, self.negatives, self.shares)))

    def _proposals(self, likely: Flags, whole: Counts) -> Iterator[Term]:
        """Yield clauses of one or two tests that keep the most of the likely rows, and the fewest negatives.

        The examples have no say here, so that they are a fair test of each proposal.
        """
        weights = np.zeros(len(likely), WEIGHT)
        weights["positive"], weights["negative"] = self.shares / whole.share, self.negatives / whole.negatives
        space, active = self.chances.rows.space.weighted(weights), as_int(likely)
        price = _PROPOSAL_DETAIL_PRICE / _independent(whole.negatives)
        objective = Objective(examples=1.0, concept_share=1.0, floor=0.0, detail_price=price)
        for test in space.best(active, 0, objective, (), _PROPOSALS):
            yield (test,)
            passing = space.rows(test)
            for second in space.best(active & ~passing, active & passing, objective, {test.variable}):
                yield test, second

    def _nats(self, clause: Term) -> float:
        space = self.chances.rows.space
        new = math.log(space.domains.features[-1] + 1) + _NEW_FEATURE_NATS
        naming = sum(math.log(len(self.known)) if test.variable in self.known else new for test in clause)
        return DESCRIPTION_PRICE * (naming + sum(map(space.detail, clause)))
