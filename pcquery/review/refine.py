"""Correcting a concept, and learning it again with what a person has said."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.concept.concept import Concept
from pcquery.concept.corrections import corrected
from pcquery.concept.editing import with_edits_noticed
from pcquery.concept.intervals import recall_interval
from pcquery.concept.records import Corrections, Origin, Report, Rows
from pcquery.concept.summary import matching_lines
from pcquery.errors import InputError, warn
from pcquery.features.roles import assign_roles, feature_for
from pcquery.learning import pipeline
from pcquery.logic.rule import Rule
from pcquery.logic.text import column_name, counted
from pcquery.matching.examples import match_examples, remember
from pcquery.matching.finding import as_in, column_of, find
from pcquery.review.bans import with_bans
from pcquery.review.bound import BoundConcept, Row
from pcquery.review.change import Change, change
from pcquery.review.following import followed
from pcquery.sources.source import Source
from pcquery.sources.where import population_rule
from pcquery.views.catalog import Views


@dataclass(frozen=True, kw_only=True)
class Refinement:
    """What a person asks of `Database.refine`, which describes each field."""

    remove: Sequence[Any] = ()
    add: Sequence[Any] = ()
    never: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    more: Any = None
    not_like: Sequence[Any] = ()
    relearn: bool = False
    ask: Callable[[Row], bool | None] | None = None
    questions: int = 10
    encoding: str | None = None
    undo: bool = False
    dry_run: bool = False
    force: bool = False

    def relearns(self) -> bool:
        return bool(self.not_like or self.relearn or self.ask or self.more is not None)

    def corrects(self) -> bool:
        return bool(self.remove or self.add or self.never) or self.relearns()


def several(given: Any) -> list[Any]:
    """One key or value, or a list of them. A composite key is a tuple within a list."""
    return list(given) if isinstance(given, list | tuple | set | range) else [given]


def refine_view(views: Views, name: str, request: Refinement) -> Change:
    if request.undo == request.corrects():
        raise InputError("Give at least one correction, or else undo and nothing more.")
    before = views.concept(name)
    source = views.tables.source(before.origin.table)
    standing = followed(with_edits_noticed(before), source)
    after = followed(views.previous(name), source) if request.undo else refined(source, standing, request)
    insists = request.undo or request.dry_run or request.force
    if before.report.beyond_chance and not (after.report.beyond_chance or insists):
        raise InputError(
            "The new rule is no better than chance, so the old one stands; add examples, or --force."
        )
    result = change(source, standing, after, saved=not request.dry_run and (request.undo or after != before))
    if result["saved"]:
        views.update(name, after, was=before, undo=request.undo)
    return result


def refined(source: Source, concept: Concept, request: Refinement) -> Concept:
    is_lost = request.relearns() and not source.fits(concept.rule)  # a new rule needs none of its columns
    bound = BoundConcept(source, replace(concept, rule=Rule()) if is_lost else concept)
    added, removed, unlike = (_named(bound, keys) for keys in (request.add, request.remove, request.not_like))
    if len(bound.without(added, pa.concat_tables([removed, unlike]))) < len(added):
        raise InputError("The same row cannot be both added and removed; choose one.")
    bans = with_bans(bound, request.never)
    yes, no = _answers(bound, request)
    liked, unlike = pa.concat_tables([_more(bound, request), yes]), pa.concat_tables([unlike, no])

    learned = replace(concept, rule=concept.origin.uncorrected or concept.rule)
    if request.relearn or len(liked) or len(unlike):
        learned = _relearned(bound, liked, unlike)

    before = concept.origin.corrections
    corrections = Corrections(
        added=_updated(bound, before.added, added, pa.concat_tables([removed, unlike])),
        removed=_updated(bound, before.removed, removed, pa.concat_tables([added, liked])),
        bans=bans,
    )
    return _measured(bound, learned, corrections)


def _measured(bound: BoundConcept, learned: Concept, corrections: Corrections) -> Concept:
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


def _named(bound: BoundConcept, keys: Sequence[Any]) -> pa.Table:
    return bound.find(keys) if keys else bound.nothing


def _more(bound: BoundConcept, request: Refinement) -> pa.Table:
    if request.more is None:
        return bound.nothing
    found = match_examples(bound.source, request.more, bound.concept.origin.key, encoding=request.encoding)
    if found.matching.missed or found.matching.ambiguous:
        warn("; ".join(text for _, text in matching_lines("", found.matching)) + ".")
    return found.rows


def _answers(bound: BoundConcept, request: Refinement) -> tuple[pa.Table, pa.Table]:
    """The rows that the person says belong, and those that they say do not."""
    if request.ask is None:
        return bound.nothing, bound.nothing
    if not (isinstance(request.questions, int) and request.questions > 0):
        raise InputError(f"questions cannot be {request.questions!r}; give a whole number of 1 or more.")
    origin = _taught(bound, bound.nothing, bound.nothing)
    rows = pipeline.informative_rows(bound.source, origin, request.questions)
    telling, _ = assign_roles(bound.sample, key=bound.key, exclude=[*bound.excluded, *bound.titles])
    answers = pa.array([request.ask(row) for row in bound.shown(rows, telling)], pa.bool_())
    return rows.filter(answers), rows.filter(pc.invert(answers))


def _relearned(bound: BoundConcept, liked: pa.Table, unlike: pa.Table) -> Concept:
    before, learned = bound.concept.origin, pipeline.relearn(bound.source, _taught(bound, liked, unlike))
    if before.edited or before.options is None:
        warn("Relearning replaces the rule that was written by hand; refine --undo brings it back.")
    # A column that is gone stays excluded, in case it comes back.
    origin = replace(learned.origin, options=bound.options, unpicked=before.unpicked)
    return replace(learned, origin=origin, ranking=bound.concept.ranking)


def _taught(bound: BoundConcept, liked: pa.Table, unlike: pa.Table) -> Origin:
    """The origin with more examples and negatives. The latest word on a row stands."""
    origin = bound.concept.origin
    if lost := bound.lost(origin.examples):
        warn(f"The table no longer holds {counted(len(lost), 'example')}, so the concept forgets them.")
    examples = bound.without(pa.concat_tables([bound.without(bound.examples, liked), liked]), unlike)
    negatives = bound.without(bound.recall(origin.negatives), pa.concat_tables([liked, unlike]))
    if not len(examples):
        raise InputError("This concept has no examples in the table to learn from; give some with --more.")
    both = bound.remember(pa.concat_tables([examples, negatives, unlike]))
    return replace(
        origin,
        examples=Rows(both.columns, both.values[: len(examples)]),
        negatives=Rows(both.columns, both.values[len(examples) :]),
    )


def _updated(bound: BoundConcept, rows: Rows, joining: pa.Table, leaving: pa.Table) -> Rows:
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
