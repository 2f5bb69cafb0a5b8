"""The flows that store what a person says of a concept: refining it, and auditing it.

Each returns a session. If the request asks nothing of a person, the session has no questions and its work is
done already.
"""

import os
from collections import Counter
from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.labels import GIVEN, Label, select
from pcquery.concept.precision import Precision, Sheet, fingerprint, precision_of
from pcquery.concept.records import Origin
from pcquery.curate.bound import BoundConcept, table_of
from pcquery.curate.following import followed
from pcquery.curate.inspect.change import change
from pcquery.curate.inspect.check import is_outdated
from pcquery.curate.labelling import Judged, labelled_rows, with_answers_to_learn, with_label
from pcquery.curate.precision.audit import judged_in_sheet, start_audit, with_audit
from pcquery.curate.precision.promise import start_narrowing
from pcquery.curate.references import sheet_rows
from pcquery.curate.refine.bans import with_bans
from pcquery.curate.refine.carrying import with_later_answers
from pcquery.curate.refine.correcting import Refined, with_corrections
from pcquery.curate.refine.refreshing import (
    matched_rows,
    needs_source,
    refreshed,
    warn_if_source_changed,
    whole_list,
    with_dates,
    with_list_barred,
)
from pcquery.curate.refine.steering import needs_relearning, with_steering
from pcquery.curate.refine.teaching import outgrown, relearned, start_asking
from pcquery.curate.results import Change
from pcquery.curate.session import Session
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.errors import InputError
from pcquery.export.sheets import check_sheet, read_sheet, write_sheet
from pcquery.notices import operation, option
from pcquery.rules.rule import Rule
from pcquery.service.requests import AuditRequest, RefineRequest
from pcquery.service.workspace import Place, Unstored, Workspace, one_operation

Result = TypeVar("Result")

_QUESTIONS = 10


@one_operation
def refine(workspace: Workspace, place: Place, request: RefineRequest) -> Session[Change]:
    if isinstance(place, Unstored):
        raise InputError("A Concept cannot be changed; give a view's name, or a concept file.")
    before = place.concept()
    if not request.dry_run:
        place.check_writable()
    source = table_of(workspace.tables, before)
    current = followed(before := with_cells_found(before, source), source)

    def keep(refined: Refined) -> Change:
        after, insists = refined.concept, request.undo or request.dry_run or request.force
        if before.report.beyond_chance and not (after.report.beyond_chance or insists):
            raise InputError(
                "The new rule is no better than chance, so the old one stands; "
                f"give more examples, or add {option('force', True)}."
            )
        is_new = request.undo or _decisions(after) != _decisions(before)
        if not is_new and (request.teaches or request.ask):  # Relearning accepts the table as it is now.
            is_new = is_outdated(BoundConcept(source, before))
        result = change(source, current, after, saved=is_new and not request.dry_run)
        result["why"] = refined.why
        if result["saved"]:
            place.update(_spoken_of(after), before, source, request.undo)
        return result

    session: Session[Refined]
    if request.undo:
        previous = with_later_answers(followed(place.previous(), source), current, source)
        session = Session.finished(Refined(previous))
    elif request.precision is not None:
        session = start_narrowing(
            BoundConcept(source, current), place.name, request.precision, request.questions
        )
    else:
        session = _start_correcting(workspace.tables, source, current, place.name, request)
    return _finishing_in(workspace, session.then(keep))


@one_operation
def audit(workspace: Workspace, place: Place, request: AuditRequest) -> Session[Precision | Sheet]:
    bound = workspace.bind(place.concept())
    if request.sheet is not None:
        check_sheet(request.sheet)
        rows = list(start_audit(bound.for_a_file(request.show), place.name, request.questions).questions)
        write_sheet(request.sheet, rows)
        return Session.finished(Sheet(sheet=os.fspath(request.sheet), rows=len(rows)))
    if not isinstance(place, Unstored):
        place.check_writable()

    def keep(judged: Judged) -> Precision | Sheet:
        audited = with_audit(bound, judged)
        if not isinstance(place, Unstored):
            place.annotate(_spoken_of(audited), bound.concept)
        return precision_of(audited.audit_of(fingerprint(audited)))

    if request.answers is None:
        session = start_audit(bound, place.name, request.questions)
    else:
        session = Session.finished(
            judged_in_sheet(bound, place.name, read_sheet(request.answers, request.encoding))
        )
    return _finishing_in(workspace, session.then(keep))


def _spoken_of(concept: Concept) -> Concept:
    return replace(concept, origin=replace(concept.origin, is_copy=False))


def _finishing_in(workspace: Workspace, session: Session[Result]) -> Session[Result]:
    """Finish a session at once if it has no questions. Else it finishes later, in an operation of its own."""
    if not session.most:
        return Session.finished(session.finish())
    return replace(session, conclude=workspace.tables.backend.operation()(session.conclude))


def _start_correcting(
    tables: Tables, source: Source, concept: Concept, name: str, request: RefineRequest
) -> Session[Refined]:
    concept = with_list_barred(tables, source, concept, request.more)
    # A rule whose columns are gone can still be learned again, as the new one needs none of them.
    is_lost = (request.teaches or request.ask) and not source.fits(concept.rule)
    bound = BoundConcept(source, replace(concept, rule=Rule()) if is_lost else concept)
    if (request.teaches or request.ask) and needs_source(concept.origin):
        request = replace(request, refresh=True)
    origin = _with_request(tables, bound, name, request)

    def conclude(judged: Judged) -> Refined:
        answered = with_answers_to_learn(bound, origin, judged)
        # Answers are given to reshape the rule, so then the old one has no say.
        has_answers = bool(len(judged)) or request.from_audit or request.answers is not None
        relearns = request.teaches or has_answers or needs_relearning(concept, origin)
        return settled(
            tables,
            bound,
            concept,
            answered,
            relearns=relearns,
            afresh=is_lost or has_answers,
            is_reread=request.refresh,
        )

    if request.ask:
        return start_asking(bound, origin, name, request.questions or _QUESTIONS).then(conclude)
    return Session.finished(Judged(bound.nothing, bound.nothing)).then(conclude)


def settled(
    tables: Tables,
    bound: BoundConcept,
    concept: Concept,
    origin: Origin,
    *,
    relearns: bool,
    afresh: bool,
    is_reread: bool,
) -> Refined:
    """Give a concept the labels and corrections of this origin. `bound` lacks a rule that no longer fits."""
    if relearns:
        stands = outgrown(bound, origin, is_reread=is_reread) if bound.rule == concept.rule else None
        listed = None if stands else whole_list(tables, bound, is_reread=is_reread)
        refined = stands or relearned(bound, origin, afresh=afresh, whole_list=listed)
    else:
        refined = Refined(replace(concept, rule=origin.uncorrected or concept.rule, origin=origin))
    return replace(refined, concept=with_corrections(bound, refined.concept))


def _with_request(tables: Tables, bound: BoundConcept, name: str, request: RefineRequest) -> Origin:
    """Add the request's labels and bans. Where two are about one row, the more particular comes later."""
    added, removed, unlike = (
        bound.find(keys) if keys else bound.nothing
        for keys in (request.add, request.remove, request.not_like)
    )
    if bound.is_among(added, pa.concat_tables([removed, unlike])).any():
        raise InputError("The same row cannot be both added and removed; choose one.")
    bans = with_bans(bound, request.never)
    origin = replace(refreshed(tables, bound) if request.refresh else bound.concept.origin, bans=bans)
    if request.allow or request.ignore:
        origin = with_steering(bound, origin, request.allow, request.ignore)
    if request.relearn and not request.refresh:
        warn_if_source_changed(tables, bound)
    if request.more is not None:
        more = matched_rows(bound, tables.examples(request.more, bound.options.today), request.encoding)
        origin = with_label(bound, with_dates(bound, origin, more), "more", True, more.rows)
    if request.from_audit:
        origin = with_answers_to_learn(bound, origin, _audited(bound))
    if request.answers is not None:
        answers = read_sheet(request.answers, request.encoding)
        if all(answer is None for _, answer in answers):
            raise InputError("The sheet has no answers; write yes or no in its column 'answer'.")
        origin = with_answers_to_learn(bound, origin, sheet_rows(bound, name, answers, same_rule=False))
    origin = with_label(bound, origin, "more", False, unlike)
    origin = with_label(bound, origin, "correction", False, removed)
    return with_label(bound, origin, "correction", True, added)


def _audited(bound: BoundConcept) -> Judged:
    labels = bound.concept.origin.labels
    judged = Judged(*(labelled_rows(bound, select(labels, ["audit"], belongs)) for belongs in (True, False)))
    if not len(judged):
        raise InputError(
            f"No audit has answers that were not learned from already; run {operation('audit')} first."
        )
    return judged


def _decisions(concept: Concept) -> tuple[Any, ...]:
    """Return all of a concept but what only follows the table: its figures, and the values that were seen."""
    origin, card = concept.origin, concept.scorecard

    def job(label: Label) -> str:
        """Only reading the source again tells a listed example from a further one."""
        return "list" if label.how in GIVEN and not (label.belongs and origin.source) else label.how

    words = Counter(
        (job(label), label.belongs, label.fingerprint, label.rows.columns, row)
        for label in origin.hashed_labels
        for row in label.rows.values
    )
    return (
        concept.rule.clauses,
        card and (card.lines, card.branches),
        (concept.ranking, concept.promise, words, origin.source),
        replace(origin, labels=(), uncorrected=None, allowed=Rule()),
    )
