"""What the pipeline and the methods hand each other. The pipeline can import this before numba is loaded."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from pcquery.concept.records import ScoreCurve
from pcquery.learning.kernels.codes import CodeClause, Doubles
from pcquery.rules.rule import Rule

if TYPE_CHECKING:  # it imports numba
    from pcquery.learning.kernels.scoring.chances import Chances

_CURVE_POINTS = 40


@dataclass(frozen=True)
class CurrentRule:
    """The rule that relearning starts from."""

    rule: Rule
    # Whether the examples, or the table as the rule sees it, have changed since the rule was learned.
    has_news: bool
    is_steady: bool = True  # If not, the new rule is learned afresh, and only keeps its defining words.


@dataclass(frozen=True)
class Fit:
    """What a method has learned, over codes."""

    cnf: list[CodeClause]
    fidelity: float | None  # F1 of the rule against the high-probability rows
    recall: float | None  # of the rule, estimated with the help of held-out examples
    beyond_chance: bool
    chances: "Chances | None" = None  # where the method has estimated them
    is_crisp: bool = False  # whether the rule may well be the concept exactly
    curve: ScoreCurve | None = None
    alternatives: list[tuple[list[CodeClause], float | None]] = field(default_factory=list)  # with recall
    # These are tried in turn where the rule is at its cap, and so has no room to name the negatives in it.
    fallbacks: list[tuple[list[CodeClause], float | None]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def score_curve(scores: Doubles, ranks: Doubles, threshold: float) -> ScoreCurve:
    """Thin the rows' scores, and the held-out examples' ranks among them, to the report's curve."""
    counts = np.unique(np.geomspace(1, len(scores), _CURVE_POINTS).round().astype(int))
    shares = counts / len(scores)
    recalls = np.searchsorted(np.sort(ranks), shares, "right") / max(len(ranks), 1)
    descending = np.sort(scores)[::-1]
    return ScoreCurve(
        tuple(shares.tolist()),
        tuple(descending[counts - 1].round(3).tolist()),
        tuple(recalls.round(3).tolist()),
        round(threshold, 3),
    )
