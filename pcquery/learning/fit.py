"""What a method hands back."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from pcquery.concept.records import ScoreCurve
from pcquery.learning.kernels.codes import CodeClause
from pcquery.rules.rule import Rule

if TYPE_CHECKING:
    from pcquery.learning.kernels.scoring.chances import Chances


@dataclass(frozen=True)
class Standing:
    """The rule that relearning starts from."""

    rule: Rule
    has_news: (
        bool  # whether the examples, or the table as the rule sees it, have changed since it was learned
    )


@dataclass(frozen=True)
class Fit:
    cnf: list[CodeClause]
    fidelity: float | None  # F1 of the rule against the high-probability rows
    recall: float | None  # of the rule, estimated with the help of held-out examples
    beyond_chance: bool
    chances: "Chances | None" = None  # where the method has estimated them
    is_crisp: bool = False  # whether the rule may well be the concept exactly
    curve: ScoreCurve | None = None
    alternatives: list[tuple[list[CodeClause], float | None]] = field(default_factory=list)  # with recall
    warnings: list[str] = field(default_factory=list)
