"""Where rows stand by their score, and why."""

from typing import Any, TypedDict

import pyarrow as pa

from pcquery.arrow.points import Tally
from pcquery.curate.bound import BoundConcept, Row, json_cell, shown_values
from pcquery.data.fetching import linked_rows
from pcquery.data.ranked import by_score, scores_of
from pcquery.rules.query import Query, Score
from pcquery.rules.scorecard import ANY_ROW, PASSES_RULE, Line


class Points(TypedDict):
    points: int
    reason: str  # the line of the scorecard
    branch: int | None  # counted from 1
    cells: dict[str, Any]


def points_of_row(bound: BoundConcept, score: Score, row: pa.Table) -> list[Points]:
    """What adds up to the score of a table of one row."""
    card, linked = score.card, linked_rows(bound.source, score.needs, row)
    tally, labels = Tally(card, row, linked), card.tests.labels()

    def earned(lines: tuple[Line, ...], branch: int | None) -> list[Points]:
        found = []
        for line in lines:
            if points := int(tally.of_line(line)[0]):
                [cell] = shown_values(card.feature(line).expression, row, linked)
                reason = card.words(line) + " (unknown)" * (cell is None and not line.condition.missing)
                cells = {labels[line.condition.feature]: json_cell(cell)}
                found.append(Points(points=points, reason=reason, branch=branch, cells=cells))
        return found

    passes = bound.passing(row)[0].as_py()
    found = [Points(points=card.rule_points, reason=PASSES_RULE, branch=None, cells={})] * passes
    branches = [
        [Points(points=each.base, reason=ANY_ROW, branch=number, cells={})] * bool(each.base)
        + earned(each.lines, number)
        for number, each in enumerate(card.branches, 1)
    ]
    best = max(branches, key=lambda lines: sum(each["points"] for each in lines), default=[])
    return found + earned(card.lines, None) + best


def new_members(bound: BoundConcept, query: Query, count: int, worst: bool = False) -> list[Row]:
    """The best rows of the view that are no examples, or the worst, each with its score."""
    assert query.score is not None
    rows, _ = by_score(bound.members, query, count + len(bound.examples), worst)
    rows = bound.without(rows, bound.examples)[:count]
    scores = scores_of(bound.source, query.score, rows).tolist()
    return [row | {"score": score} for row, score in zip(bound.shown(rows), scores, strict=True)]
