"""What replacing one concept with another does to the view."""

from typing import TypedDict

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.logic.algebra import failing
from pcquery.logic.rule import Rule
from pcquery.review.bound import BoundConcept, Row
from pcquery.review.explain import SHOWN
from pcquery.sources.source import Source


class Change(TypedDict):
    before: str
    after: str
    selected_before: int
    selected: int
    entering: int | None  # these two are unknown where the earlier rule can no longer run
    leaving: int | None
    entering_rows: list[Row]
    leaving_rows: list[Row]
    saved: bool


def change(source: Source, before: Concept, after: Concept, saved: bool) -> Change:
    if not source.fits(before.rule):
        return Change(
            before=str(before), after=str(after),
            selected_before=before.report.selected, selected=source.within(after.rule).count(),
            entering=None, leaving=None, entering_rows=[], leaving_rows=[], saved=saved,
        )  # fmt: skip
    old, new = BoundConcept(source, before), BoundConcept(source, after)
    kept = source.within(after.rule).counts([Rule(), before.rule])
    selected_before, (selected, staying) = source.within(before.rule).count(), kept
    return Change(
        before=str(before),
        after=str(after),
        selected_before=selected_before,
        selected=selected,
        entering=selected - staying,
        leaving=selected_before - staying,
        entering_rows=new.shown(_only_in(new, before.rule, selected - staying)),
        leaving_rows=new.shown(_only_in(old, after.rule, selected_before - staying)),
        saved=saved,
    )


def _only_in(bound: BoundConcept, other: Rule, count: int) -> pa.Table:
    """A few of the `count` selected rows that fail some clause of the other rule."""
    found, selected = bound.nothing, bound.source.within(bound.rule)
    for clause in other.clauses:
        if len(found) < min(count, SHOWN) and clause not in bound.rule.clauses:
            rows = selected.within(other.having(failing(clause))).sample(SHOWN, key=bound.key)
            found = pa.concat_tables([found, bound.without(rows, found)])
    return bound.spread(found, SHOWN)
