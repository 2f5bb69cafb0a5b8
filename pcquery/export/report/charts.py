"""The report's line charts, as points in a unit square. The template draws them."""

from dataclasses import dataclass
from math import floor, isfinite, log10

from pcquery.concept.concept import Concept
from pcquery.concept.records import Report
from pcquery.concept.summary import has_recall
from pcquery.rules.text import percent

ChartPoint = tuple[float, float]
Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Chart:
    line: list[ChartPoint]
    x_ticks: Ticks
    y_ticks: Ticks
    notes: list[str]  # one a point, where the points are few enough to mark
    mark: ChartPoint | None
    mark_label: str


def score_chart(report: Report) -> Chart | None:
    """The model's value for a row against the share of the table that reaches it, on a log scale."""
    if report.curve is None:
        return None
    curve = report.curve
    points = [
        (log10(q), s) for q, s in zip(curve.shares, curve.scores, strict=True) if 0 < q <= 1 and isfinite(s)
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
    """Held-out recall against the number of rows taken from the best down, on a log scale."""
    if report.curve is None or not has_recall(report) or report.rows < 10:
        return None
    right = log10(report.rows)
    points = zip(report.curve.shares, report.curve.recalls, strict=True)
    line = [(max(log10(q * report.rows), 0) / right, r) for q, r in points if 0 < q <= 1 and 0 <= r <= 1]
    return Chart(
        line=line,
        x_ticks=[(power / right, f"{10**power:,}") for power in range(0, floor(right) + 1, 1 + (right > 6))],
        y_ticks=[(share, percent(share)) for share in (0, 0.5, 1)],
        notes=[],
        mark=(log10(max(report.selected, 1)) / right, report.recall or 0),
        mark_label="the rule",
    )


def length_chart(concept: Concept) -> Chart | None:
    """Recall against the number of conditions, for each rule that the search kept."""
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
