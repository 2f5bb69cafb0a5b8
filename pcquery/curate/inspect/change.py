"""Work out what replacing one concept with another does to the view's rows."""

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.ranking import query_of, ranking_text
from pcquery.curate.bound import BoundConcept, table_of
from pcquery.curate.following import followed
from pcquery.curate.inspect.explain import SHOWN
from pcquery.curate.results import Change
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.fetching import count_members, eligible, score_in
from pcquery.data.sampling import sample_of
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.rules.scorecard import Query
from pcquery.rules.simplify import failing
from pcquery.sql.nodes import compare, number


def change(source: Source, before: Concept, after: Concept, saved: bool, for_a_file: bool = False) -> Change:
    """Count and sample the rows that enter and leave the view."""
    new = BoundConcept(source, after).for_a_file() if for_a_file else BoundConcept(source, after)
    selected = count_members(source, new.query)
    if not source.fits(query_of(before).needs):
        was = before.report.selected if before.report.in_view is None else before.report.in_view
        return Change(
            before=str(before), after=str(after), selected_before=was, selected=selected,
            entering=None, leaving=None, entering_rows=[], leaving_rows=[], saved=saved, why=[],
        )  # fmt: skip
    old = BoundConcept(source, before)
    selected_before = count_members(source, old.query)
    if _is_within(new.query, old.query) or _is_within(old.query, new.query):
        staying = min(selected, selected_before)
    else:
        staying = _count_shared(old, new)
    return Change(
        before=str(before),
        after=str(after),
        selected_before=selected_before,
        selected=selected,
        entering=selected - staying,
        leaving=selected_before - staying,
        entering_rows=new.shown(_sample_only_in(new, old, selected - staying)),
        leaving_rows=new.shown(_sample_only_in(old, new, selected_before - staying)),
        saved=saved,
        why=[],
    )


def difference(tables: Tables, old: Concept, new: Concept, for_a_file: bool) -> Change:
    """Compare two concepts on the new one's table."""
    source = table_of(tables, new)
    result = change(source, followed(old, source), with_cells_found(new, source), False, for_a_file)
    views = [ranking_text(concept.ranking) or "the rule's rows" for concept in (old, new)]
    if old.origin.table != new.origin.table:
        result["why"].append(f"The old rule was for {old.origin.table!r}; both are run on {source.name!r}.")
    if views[0] != views[1]:
        result["why"].append(f"The view had {views[0]}, and has {views[1]}.")
    elif new.ranking.needs_score and str(old.scorecard) != str(new.scorecard):
        result["why"].append("The scorecards differ.")
    return result


def _is_within(inner: Query, outer: Query) -> bool:
    """Return whether one view only adds clauses to another, as a removal or a ban does."""
    if outer.goes_by_place or outer.floor is not None:
        return False
    return all(
        clause in inner.rows.clauses
        and all(inner.rows.feature(test.feature) == outer.rows.feature(test.feature) for test in clause)
        for clause in outer.rows.clauses
    )


def _count_shared(one: BoundConcept, other: BoundConcept) -> int:
    """Count the rows that are in both views."""
    if not other.query.goes_by_place:
        return eligible(one.members, other.query).count()
    return int(one.in_view(other.members.head(None)).sum())


def _sample_only_in(bound: BoundConcept, other: BoundConcept, count: int) -> pa.Table:
    """Sample a few of the `count` rows that are in one view, and not in the other."""
    if count and other.query.goes_by_place:
        rows = sample_of(bound.members, 2 * (other.query.top or other.members.count()) + SHOWN, key=bound.key)
        return bound.spread(rows.filter(~other.in_view(rows)), SHOWN)
    found, rule = bound.nothing, other.query.rows
    if count and (floor := other.query.floor):
        below = compare(score_in(bound.source, floor.score), "<", number(floor.least))
        found = sample_of(bound.members.where(below), SHOWN, key=bound.key)
        found = found.filter(~other.in_view(found))  # An added row is in, whatever its score.
    for clause in rule.clauses:
        if len(found) < min(count, SHOWN) and clause not in bound.query.rows.clauses:
            fails = bound.members.test(rule.having(failing(clause)))
            rows = sample_of(bound.members.where(fails, few=count <= SHOWN), SHOWN, key=bound.key)
            found = pa.concat_tables([found, bound.without(rows, found)])
    return bound.spread(found, SHOWN)
