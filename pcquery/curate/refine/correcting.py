"""Applying the rows that a person added or removed, and the bans, to a learned rule."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow.compute as pc

from pcquery.concept.concept import Concept
from pcquery.concept.corrections import corrected, leaving_out
from pcquery.concept.labels import Label, Rows, rows_by_columns, select, with_rows
from pcquery.concept.precision import recall_interval
from pcquery.concept.records import Corrections, Ranking, Report
from pcquery.curate.bound import BoundConcept, typed_cells
from pcquery.curate.following import linked_signatures
from pcquery.curate.refine.steering import steered
from pcquery.data.examples.matching import remember
from pcquery.data.profile.roles import feature_for
from pcquery.data.source import Source
from pcquery.data.where import population_rule
from pcquery.errors import InputError
from pcquery.notices import warn
from pcquery.rules.rule import Rule


@dataclass(frozen=True)
class Refined:
    """A refinement gives a concept, and sentences on why its rule changed or did not."""

    concept: Concept
    why: list[str] = field(default_factory=list)


def with_corrections(bound: BoundConcept, learned: Concept) -> Concept:
    """Apply a concept's corrections to its learned rule, and give figures that are true of the result."""
    as_learned = learned.rule
    if learned.origin.steering:
        learned = steered(bound.source, learned, _population(bound))
    corrections, refused = learned.origin.corrections, list(_refused_rows_let_in(bound, learned))
    if (
        corrections == Corrections()
        and learned.origin.uncorrected is None
        and not refused
        and learned.rule is as_learned
    ):
        return learned
    applied = _applicable(bound.source, corrections)
    names = {*applied.added.columns, *applied.removed.columns}
    keys = [feature_for(bound.source.schema.field(name), role="category") for name in sorted(names)]
    rule = corrected(reduce(Rule.__and__, refused, learned.rule), applied, keys)
    allowed = corrected(_population(bound), applied, keys).bare()
    linked = linked_signatures(rule & corrections.bans, bound.source)
    origin = replace(learned.origin, uncorrected=learned.rule, allowed=allowed, linked_columns=linked)
    after = BoundConcept(bound.source, Concept(rule, learned.report, origin))
    report = learned.report.uncounted(Ranking())
    report = replace(report, rows=after.population.count(), selected=bound.source.within(rule).count())
    if rule.clauses != as_learned.clauses or learned.origin.uncorrected is not None:
        report = _with_coverage(report, after.passing(after.seen_examples).to_pylist())
    return replace(learned, rule=rule, report=report.uncounted(learned.ranking), origin=origin)


def _refused_rows_let_in(bound: BoundConcept, learned: Concept) -> Iterator[Rule]:
    """Yield rules that keep out the refused rows which pass the learned rule, or may once they come back.

    A list of negatives may be long, so of its absent rows only those are named that the old rule named.
    """
    labels, schema = learned.origin.labels, bound.source.schema
    named = {
        (test.feature, cell) for test in bound.rule.conditions() if test.excludes for cell in test.constants
    }

    def was_named(label: Label) -> Rows:
        return label.rows.filter(
            named.issuperset(zip(label.rows.columns, row, strict=True)) for row in label.rows.values
        )

    refused = select(labels, ["more", "answer"], False) + with_rows(
        select(labels, ["list"], False), was_named
    )
    for rows in rows_by_columns(refused):
        found, rows = bound.recall(rows), bound.by_fewest_columns(rows).readable()
        kept_out = found.filter(pc.invert(bound.passing(found, learned.rule)))
        rows = rows.filter(not is_out for is_out in bound.finds_in(rows, kept_out))
        if rows.columns and rows.values:
            keys = tuple(feature_for(schema.field(name), role="category") for name in rows.columns)
            yield Rule(tuple(leaving_out(remember(typed_cells(bound.source, rows), rows.columns))), keys)


def _population(bound: BoundConcept) -> Rule:
    """Return the rule of `where`. A rule that was edited by hand may have outlived its columns."""
    try:
        return population_rule(bound.source, bound.options)
    except InputError:
        if not bound.concept.origin.edited:
            raise
        return Rule()


def _with_coverage(report: Report, passed: list[bool]) -> Report:
    """Lower the recall as far as the share of the examples that pass. The model's figures no longer apply."""
    now, recall, interval = sum(passed) / max(len(passed), 1), report.recall, report.recall_interval
    before = max(report.covered / max(report.examples, 1), recall or 0)
    if recall is not None and now < before:
        recall = recall * now / before
        interval = recall_interval(recall, report.groups or report.examples)
    return replace(
        report, examples=len(passed), covered=sum(passed), recall=recall, recall_interval=interval,
        fidelity=None, alternatives=(), curve=None,
    )  # fmt: skip


def _applicable(source: Source, corrections: Corrections) -> Corrections:
    """Leave out the corrections on a column that is gone or retyped. They stay stored, in case it comes
    back.
    """
    bans, idle = corrections.bans, set()
    live = tuple(ban for ban in bans.clauses if source.fits(bans.having((ban,))))
    idle |= {bans.feature(ban[0].feature).expression.label for ban in bans.clauses if ban and ban not in live}

    def typed(rows: Rows) -> Rows:
        if gone := set(rows.columns) - set(source.schema.names):
            idle.update(gone)
        if gone or not rows.values:
            return Rows()
        return remember(typed_cells(source, rows).drop_null(), rows.columns)

    found = Corrections(typed(corrections.added), typed(corrections.removed), bans.having(live))
    for name in sorted(idle):
        warn(f"The corrections on {name!r} have no effect, as that column is gone or retyped; restore it.")
    return found
