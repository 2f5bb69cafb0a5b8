"""Moving a rule's bounds into the gaps that known negatives leave.

The search knows only some forty cuts of each range. Where a bound lets in negatives before it comes to the
first example, the values themselves show a better place for it.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import feature_values
from pcquery.concept.applying import mask
from pcquery.learning.features.coders import RangeCoder
from pcquery.learning.features.cuts import Cuts, axis, choose_cuts
from pcquery.learning.kernels.negatives import Counts, weigh_part
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import Condition, OneOf, Range
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify

_NATS = 4.5  # what a move must earn, since the stretch that it gives up was chosen for having no example


def tightened(rule: Rule, data: TrainingData) -> Rule:
    """Move each bound past the negatives that only it lets in, where that loses no example and pays."""
    if not len(data.negatives):
        return rule
    moved = rule
    for test in dict.fromkeys(rule.conditions()):
        if not isinstance(test, Range) or test.outside or rule.feature(test.feature).expression.domain:
            continue
        for side in "low", "high":
            if getattr(test, side) is not None and (better := _tighter(moved, test, side, data)):
                moved, test = _swapped(moved, test, better), better
    return rule if moved is rule else simplify(moved)


def _swapped(rule: Rule, old: Condition, new: Condition) -> Rule:
    return rule.with_conditions(lambda test: new if test == old else test)


def _tighter(rule: Rule, test: Range, side: Literal["low", "high"], data: TrainingData) -> Range | None:
    """Return the range with one bound at the roundest value between the negatives and the examples."""
    feature, never = rule.feature(test.feature), _swapped(rule, test, OneOf(test.feature, ()))

    def passed(part: Rule, rows: pa.Table) -> np.ndarray:
        return np.asarray(mask(part, rows, data.linked))

    def points(rows: pa.Table) -> np.ndarray:
        """Return the values of the rows that are selected only thanks to this test."""
        values = feature_values(feature, rows, data.linked).filter(passed(rule, rows) & ~passed(never, rows))
        return axis(feature, pc.drop_null(values))

    if not len(refused := points(data.negatives)) or not len(liked := points(data.examples)):
        return None
    edge = liked.min() if side == "low" else liked.max()
    if not len(beyond := refused[refused < edge] if side == "low" else refused[refused > edge]):
        return None
    low, high = (beyond.max(), edge) if side == "low" else (edge, beyond.min())
    usual = points(data.sample)
    cuts = choose_cuts(
        feature, np.r_[low, usual[(low < usual) & (usual < high)], high], liked[:0], fine=False
    )
    if not cuts.values:
        return None
    roundest = slice(place := int(cuts.steps.argmax()), place + 1)
    coder = RangeCoder(
        feature, Cuts(cuts.values[roundest], cuts.points[roundest], cuts.steps[roundest]), False
    )
    found = coder.condition(0b10 if side == "low" else 0b01)
    assert isinstance(found, Range)
    if side == "low":
        better = replace(test, low=found.low, includes_low=found.includes_low)
    else:
        better = replace(test, high=found.high, includes_high=found.includes_high)

    def counts(part: Rule) -> np.ndarray:
        examples, negatives = (passed(part, rows) for rows in (data.examples, data.negatives))
        share = max(passed(part, data.sample).mean(), (examples.sum() + negatives.sum()) / data.sampled_from)
        return np.array([(examples * weights).sum(), negatives.sum(), share])

    weights = data.grouping.weights if data.grouping else np.ones(len(data.examples))
    before, after = counts(rule), counts(_swapped(rule, test, better))
    given_up = Counts(*(before - after))
    if given_up.share <= 0:
        return None
    verdict = weigh_part(given_up, Counts(*after), before[0] / weights.sum(), _NATS)
    return better if verdict.gain > 0 else None
