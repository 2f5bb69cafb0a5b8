"""Rows that a person added or removed, and bans, applied to a learned rule."""

from dataclasses import replace

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.corrections import corrected
from pcquery.concept.precision import recall_interval
from pcquery.concept.records import Corrections, Report, Rows
from pcquery.curate.bound import BoundConcept
from pcquery.data.examples.finding import as_in, column_of, find
from pcquery.data.examples.matching import remember
from pcquery.data.profile.roles import feature_for
from pcquery.data.source import Source
from pcquery.data.where import population_rule
from pcquery.errors import InputError
from pcquery.notices import warn
from pcquery.rules.rule import Rule
from pcquery.rules.text import column_name, counted


def with_corrections(bound: BoundConcept, learned: Concept, corrections: Corrections) -> Concept:
    """The learned concept with its corrections, and with figures that are true of the corrected rule."""
    if corrections == Corrections() and learned.origin.uncorrected is None:
        return learned
    applied = _applicable(bound.source, corrections)
    names = {*applied.added.columns, *applied.removed.columns}
    keys = [feature_for(bound.source.schema.field(name), role="category") for name in sorted(names)]
    rule = corrected(learned.rule, applied, keys)
    allowed = corrected(_population(bound), applied, keys).bare()
    origin = replace(learned.origin, uncorrected=learned.rule, corrections=corrections, allowed=allowed)
    after = BoundConcept(bound.source, Concept(rule, learned.report, origin))
    report = replace(
        learned.report, rows=after.population.count(), selected=bound.source.within(rule).count()
    )
    if rule.clauses != learned.rule.clauses or learned.origin.uncorrected is not None:
        report = _with_coverage(report, after.passing(after.examples).to_pylist())
    return replace(learned, rule=rule, report=report, origin=origin)


def _population(bound: BoundConcept) -> Rule:
    """A rule that was edited by hand may have outlived the columns of its `where`."""
    try:
        return population_rule(bound.source, bound.options)
    except InputError:
        if not bound.concept.origin.edited:
            raise
        return Rule()


def _with_coverage(report: Report, passed: list[bool]) -> Report:
    """Recall falls as far as the share of the examples that pass. The model's figures no longer apply."""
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
    """A correction on a column that is gone, or retyped, is kept for the day that it comes back."""
    bans, idle = corrections.bans, set()
    live = tuple(ban for ban in bans.clauses if source.fits(bans.having((ban,))))
    idle |= {condition.column for ban in bans.clauses if ban not in live for condition in ban}

    def typed(rows: Rows) -> Rows:
        if gone := set(rows.columns) - set(source.schema.names):
            idle.update(gone)
        if gone or not rows.values:
            return Rows()
        cells = pa.table(list(map(column_of, zip(*rows.values, strict=True))), names=rows.columns)
        return remember(as_in(source, cells).drop_null(), rows.columns)

    found = Corrections(typed(corrections.added), typed(corrections.removed), bans.having(live))
    for name in sorted(idle):
        warn(f"The corrections on {name!r} have no effect, as that column is gone or retyped; restore it.")
    return found


def updated(bound: BoundConcept, rows: Rows, joining: pa.Table, leaving: pa.Table) -> Rows:
    """A stored correction keeps a row's key, even while the table does not hold that row."""
    if not len(joining) and not (rows.values and len(leaving)):
        return rows
    titles = tuple(name for name in bound.titles if name not in bound.excluded)
    key = rows.columns or bound.key or titles
    if not key or not set(key) <= set(bound.source.schema.names):
        raise InputError("This table has no key to tell one row by; learn with --key, or use --never.")
    _check_told_apart(bound, joining, key)
    values = dict.fromkeys((*rows.values, *remember(joining, key).values))
    gone = set(remember(leaving, key).values)
    kept = tuple(row for row in values if row not in gone)
    return Rows(key, kept) if kept else Rows()


def _check_told_apart(bound: BoundConcept, rows: pa.Table, key: tuple[str, ...]) -> None:
    """A correction names its row by the key, and would hold for every row that shares it."""
    names = ", ".join(map(column_name, key))
    if any(None in row for row in remember(rows, key).values):
        raise InputError(
            f"That row has no {names}, so a correction cannot name it; fill it in, or use --never."
        )
    if len(rows) and (others := len(bound.without(find(bound.source, rows.select(key)).rows, rows))):
        raise InputError(
            f"That row shares its {names} with {counted(others, 'other row')}, which a correction would "
            "hit too; learn with a --key that tells rows apart."
        )
