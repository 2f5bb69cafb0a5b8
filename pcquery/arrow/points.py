"""A score on Arrow data."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells
from pcquery.arrow.linked import UNLINKED, LinkedRows
from pcquery.arrow.mask import passing
from pcquery.rules.conditions import Condition
from pcquery.rules.expressions import Expression
from pcquery.rules.query import Query, Score
from pcquery.rules.scorecard import Line, Scorecard


def points(score: Score, rows: pa.Table | pa.RecordBatch, linked: LinkedRows = UNLINKED) -> np.ndarray:
    """Each row's score, where `check_schema` has accepted the rows."""
    card, tally = score.card, Tally(score.card, rows, linked)
    total = tally.total(card.lines, 0)
    total += np.asarray(passing(score.rule, rows, linked)) * np.int32(card.rule_points)
    if card.branches:
        total += np.max([tally.total(branch.lines, branch.base) for branch in card.branches], axis=0)
    return total.astype(np.int64)


def selected(query: Query, rows: pa.Table | pa.RecordBatch, linked: LinkedRows = UNLINKED) -> Cells:
    """Whether each row passes the query's rule, and reaches its floor."""
    passed = passing(query.rows, rows, linked)
    if query.floor is None:
        return passed
    return pc.and_(passed, pa.array(points(query.floor.score, rows, linked) >= query.floor.least))


class Tally:
    """The points that some rows get from a scorecard's lines."""

    def __init__(self, card: Scorecard, rows: pa.Table | pa.RecordBatch, linked: LinkedRows) -> None:
        @cache  # lines on one feature share their test for a missing value
        def passed(expression: Expression, condition: Condition) -> np.ndarray:
            found = linked.passes(expression, condition, rows)
            return np.asarray(found.fill_null(False) if found.null_count else found, bool)

        self._card, self._rows, self._passed = card, len(rows), passed

    def of_line(self, line: Line) -> np.ndarray:
        expression = self._card.feature(line).expression
        found = self._passed(expression, line.condition) * np.int32(line.points)
        if line.if_missing and (missing := self._passed(expression, self._card.absence(line))).any():
            found[missing] = line.if_missing
        return found

    def total(self, lines: Sequence[Line], base: int) -> np.ndarray:
        total = np.full(self._rows, base, np.int32)
        for line in lines:
            total += self.of_line(line)
        return total
