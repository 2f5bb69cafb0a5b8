"""Work out the report's charts as plain data, which its template draws.

A line chart is a list of points in the unit square. A distribution is a list of bars.
"""

from dataclasses import dataclass
from math import floor, isfinite, log10
from typing import TypedDict

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.records import Report
from pcquery.concept.summary import has_recall
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.bins import bins, in_bins
from pcquery.data.fetching import linked_rows
from pcquery.rules.conditions import Clause, Condition, HasAny, NoneOf, Range
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import failing, simplify
from pcquery.rules.text import literal, percent

ChartPoint = tuple[float, float]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Chart:
    """A line, its axes' ticks, and one marked point."""

    line: list[ChartPoint]
    x_ticks: Ticks
    y_ticks: Ticks
    notes: list[str]  # a label for each point, where the points are few enough to mark
    mark: ChartPoint | None
    mark_label: str


class Bar(TypedDict):
    """One bin of a feature's values."""

    label: str
    examples: float  # the share of the examples in this bin
    table: float  # the share of the table
    accepted: bool  # the clauses on this feature alone accept it or, if there are none, some condition does


def score_chart(report: Report) -> Chart | None:
    """Chart the model's value for a row against the share of the table that reaches it, on a log scale."""
    if report.curve is None:
        return None
    curve = report.curve
    points = [
        (log10(share), score)
        for share, score in zip(curve.shares, curve.scores, strict=True)
        if 0 < share <= 1 and isfinite(score)
    ]
    if len({x for x, _ in points}) < 2:
        return None
    left = min(x for x, _ in points)
    low, high = min(y for _, y in points), max(y for _, y in points)
    height = high - low or 1
    cut = max((x for x, y in points if y >= curve.threshold), default=left)
    level = min(max(curve.threshold, low), high) if isfinite(curve.threshold) else low
    return Chart(
        line=[(1 - x / left, (y - low) / height) for x, y in points],
        x_ticks=[
            (1 - power / left, percent(10.0**power)) for power in range(floor(left), 1) if power >= left
        ],
        y_ticks=[(step / 2, f"{low + height * step / 2:.3g}") for step in range(3)],
        notes=[],
        mark=(1 - cut / left, (level - low) / height),
        mark_label="threshold",
    )


def recall_chart(report: Report) -> Chart | None:
    """Chart held-out recall against the number of rows taken from the best down, on a log scale."""
    if report.curve is None or not has_recall(report) or report.rows < 10:
        return None
    right = log10(report.rows)
    points = zip(report.curve.shares, report.curve.recalls, strict=True)
    line = [
        (max(log10(share * report.rows), 0) / right, recall)
        for share, recall in points
        if 0 < share <= 1 and 0 <= recall <= 1
    ]
    return Chart(
        line=line,
        x_ticks=[
            (power / right, f"{10**power:,}") for power in range(0, floor(right) + 1, 2 if right > 6 else 1)
        ],
        y_ticks=[(share, percent(share)) for share in (0, 0.5, 1)],
        notes=[],
        mark=(log10(max(report.selected, 1)) / right, report.recall or 0),
        mark_label="the rule",
    )


def length_chart(concept: Concept) -> Chart | None:
    """Chart recall against the number of conditions, for each rule that the search kept."""
    found = [(other, other.recall) for other in concept.report.alternatives if other.recall is not None]
    if not found or not has_recall(concept.report):
        return None
    width = max(other.conditions for other, _ in found) + 1
    line = [(other.conditions / width, recall) for other, recall in found]
    learned = concept.origin.uncorrected or concept.rule
    chosen = [
        point for point, (other, _) in zip(line, found, strict=True) if other.rule.clauses == learned.clauses
    ]
    return Chart(
        line=line,
        x_ticks=[(length / width, str(length)) for length in range(1, width, 1 + width // 12)],
        y_ticks=[(share, percent(share)) for share in (0, 0.5, 1)],
        notes=[percent(other.share) for other, _ in found],
        mark=chosen[0] if chosen else None,
        mark_label="this rule",
    )


def distribution(bound: BoundConcept, rule: Rule, feature: Feature) -> list[Bar]:
    """Show how the examples and the table spread over a feature, and which part the rule accepts."""
    conditions = tuple(condition for condition in rule.conditions() if condition.feature == feature.name)
    required = [clause for clause in rule.clauses if {test.feature for test in clause} == {feature.name}]
    linked = linked_rows(
        bound.source, Rule(features=(feature,)), pa.concat_tables([bound.sample, bound.examples])
    )
    within = bins(feature, bound.sample, conditions, linked)
    table, examples = (
        in_bins(feature, within, rows, linked).sum(axis=1) / max(len(rows), 1)
        for rows in (bound.sample, bound.examples)
    )
    return [
        Bar(
            label=_label(feature, part),
            examples=float(liked),
            table=float(usual),
            accepted=_is_wanted_tag(part, conditions)
            if feature.role == "tags" and not part.missing
            else all(_implies(feature, part, clause) for clause in required or [conditions]),
        )
        for part, liked, usual in zip(within, examples, table, strict=True)
        if liked or usual or (not isinstance(part, Range | NoneOf) and part.constants)
    ]


def _implies(feature: Feature, part: Condition, clause: Clause) -> bool:
    """Tell whether every value in a bin passes the clause."""
    if part.missing:
        return any(condition.missing for condition in clause)
    return simplify(Rule(((part,), *failing(clause)), (feature,))).clauses == ((),)


def _is_wanted_tag(tag: Condition, conditions: Clause) -> bool:
    """Tell whether the rule asks for a tag or, where it asks for none, does not refuse it."""
    asking = [condition for condition in conditions if isinstance(condition, HasAny)]
    named = {name for condition in asking or conditions for name in condition.constants}
    return (tag.constants[0] in named) == bool(asking)


def _label(feature: Feature, part: Condition) -> str:
    if isinstance(part, Range):
        return _range_label(_with_closed_ends(part) if feature.type == "integer" else part)
    return (
        "any other"
        if isinstance(part, NoneOf)
        else feature.expression.spelled(next(iter(part.constants), None))
    )


def _range_label(part: Range) -> str:
    low, high = literal(part.low), literal(part.high)
    if part.low is None:
        return "any value" if part.high is None else f"{'up to' if part.includes_high else 'under'} {high}"
    if part.high is None:
        return f"{low} or more" if part.includes_low else f"over {low}"
    return low if low == high else f"{low} to {high}"


def _with_closed_ends(part: Range) -> Range:
    """Restate a bin of whole numbers by its first and its last."""
    if isinstance(part.low, int) and isinstance(part.high, int):
        return Range(part.feature, part.low + (not part.includes_low), part.high - (not part.includes_high))
    return part
