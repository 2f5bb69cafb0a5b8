"""What replacing one concept with another does to the view."""

from typing import TypedDict

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.ranking import query_of
from pcquery.logic.algebra import failing
from pcquery.review.bound import BoundConcept, Row
from pcquery.review.explain import SHOWN
from pcquery.sources.ranked import count_members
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
    new = BoundConcept(source, after)
    selected = count_members(source, new.query)
    if not source.fits(query_of(before).needs):
        was = before.report.selected if before.report.in_view is None else before.report.in_view
        return Change(
            before=str(before), after=str(after), selected_before=was, selected=selected,
            entering=None, leaving=None, entering_rows=[], leaving_rows=[], saved=saved,
        )  # fmt: skip
    old = BoundConcept(source, before)
    selected_before, staying = count_members(source, old.query), _shared(old, new)
    return Change(
        before=str(before),
        after=str(after),
        selected_before=selected_before,
        selected=selected,
        entering=selected - staying,
        leaving=selected_before - staying,
        entering_rows=new.shown(_only_in(new, old, selected - staying)),
        leaving_rows=new.shown(_only_in(old, new, selected_before - staying)),
        saved=saved,
    )


def _shared(one: BoundConcept, other: BoundConcept) -> int:
    """How many rows are in both views."""
    if other.query.top is None:
        return one.members.within(other.query.rows).count()
    return int(one.in_view(other.members.head(None)).sum())


def _only_in(bound: BoundConcept, other: BoundConcept, count: int) -> pa.Table:
    """A few of the `count` rows that are in one view, and not in the other."""
    if count and other.query.top is not None:
        rows = bound.members.sample(2 * other.query.top + SHOWN, key=bound.key)
        return bound.spread(rows.filter(~other.in_view(rows)), SHOWN)
    found, rule = bound.nothing, other.query.rows
    for clause in rule.clauses:
        if len(found) < min(count, SHOWN) and clause not in bound.query.rows.clauses:
            rows = bound.members.within(rule.having(failing(clause))).sample(SHOWN, key=bound.key)
            found = pa.concat_tables([found, bound.without(rows, found)])
    return bound.spread(found, SHOWN)
