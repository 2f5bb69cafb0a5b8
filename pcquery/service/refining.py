"""Correcting a concept, and learning it again with what a person has said."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.corrections import with_edits_noticed
from pcquery.concept.records import Corrections
from pcquery.curate.asking import Ask, Judged, as_questions, check_questions, interview
from pcquery.curate.bound import BoundConcept, table_of
from pcquery.curate.following import followed
from pcquery.curate.inspect.change import Change, Outcome, change
from pcquery.curate.inspect.check import is_outdated
from pcquery.curate.precision.audit import audited
from pcquery.curate.precision.promise import narrowed
from pcquery.curate.references import sheet_rows
from pcquery.curate.refine.bans import with_bans
from pcquery.curate.refine.correcting import updated, with_corrections
from pcquery.curate.refine.teaching import (
    Lesson,
    matched,
    refreshed,
    relearned,
    taught,
    warn_if_source_changed,
)
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.errors import InputError
from pcquery.learning.pipeline import doubtful_rows
from pcquery.rules.rule import Rule
from pcquery.service.places import Keeper

_QUESTIONS = 10


@dataclass(frozen=True, kw_only=True)
class Refinement:
    """What a person asks of `Database.refine`, which describes each field."""

    remove: Sequence[Any] = ()
    add: Sequence[Any] = ()
    never: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    more: Any = None
    not_like: Sequence[Any] = ()
    relearn: bool = False
    refresh: bool = False
    ask: Ask | None = None
    questions: int | None = None
    precision: float | None = None
    answers: Sequence[tuple[str, bool | None]] | None = None  # of a sheet
    from_audit: bool = False
    encoding: str | None = None
    undo: bool = False
    dry_run: bool = False
    force: bool = False

    def relearns(self) -> bool:
        given = self.more is not None or self.answers is not None or self.from_audit
        return bool(given or self.not_like or self.relearn or self.refresh or self.ask)

    def corrects(self) -> bool:
        return bool(self.remove or self.add or self.never) or self.relearns()

    def check(self) -> None:
        if self.precision is not None and (self.ask is None or replace(self, ask=None).corrects()):
            raise InputError(
                "A precision is promised from answers; give it with ask, and no other correction."
            )
        if self.undo == self.corrects():
            raise InputError("Give at least one correction, or else undo and nothing more.")
        if self.questions is not None:
            check_questions(self.questions)


def several(given: Any) -> list[Any]:
    """One key or value, or a list of them. A composite key is a tuple within a list."""
    return list(given) if isinstance(given, list | tuple | set | range) else [given]


def refine(tables: Tables, keeper: Keeper, request: Refinement) -> Change:
    request.check()
    before = keeper.concept()
    if not request.dry_run:
        keeper.check_writable()
    source = table_of(tables, before)
    standing = followed(with_edits_noticed(before), source)
    if request.undo:
        outcome = Outcome(followed(keeper.previous(), source))
    elif request.precision is not None and request.ask:
        bound = BoundConcept(source, standing)
        outcome = narrowed(bound, keeper.name, request.ask, request.precision, request.questions)
    else:
        outcome = _refined(tables, source, standing, keeper.name, request)
    after, insists = outcome.concept, request.undo or request.dry_run or request.force
    if before.report.beyond_chance and not (after.report.beyond_chance or insists):
        raise InputError(
            "The new rule is no better than chance, so the old one stands; add examples, or --force."
        )
    is_new = request.undo or _essence(after) != _essence(before)
    if not is_new and request.relearns():  # which accepts the table as it is now
        is_new = is_outdated(BoundConcept(source, before))
    result = change(source, standing, after, saved=is_new and not request.dry_run)
    result["why"] = outcome.why
    if result["saved"]:
        keeper.update(after, before, source, request.undo)
    return result


def _essence(concept: Concept) -> tuple[Any, ...]:
    """All but what only follows the table: the figures, and the values that were seen."""
    origin, card = concept.origin, concept.scorecard
    return (
        concept.rule.clauses,
        card and (card.lines, card.branches),
        (concept.ranking, concept.audit, concept.promise),
        replace(origin, uncorrected=None, allowed=Rule()),
        origin.source,
    )


def _refined(tables: Tables, source: Source, concept: Concept, name: str, request: Refinement) -> Outcome:
    is_lost = request.relearns() and not source.fits(concept.rule)  # a new rule needs none of its columns
    bound = BoundConcept(source, replace(concept, rule=Rule()) if is_lost else concept)
    added, removed, unlike = (
        bound.find(keys) if keys else bound.nothing
        for keys in (request.add, request.remove, request.not_like)
    )
    if len(bound.without(added, pa.concat_tables([removed, unlike]))) < len(added):
        raise InputError("The same row cannot be both added and removed; choose one.")
    bans = with_bans(bound, request.never)
    liked = (
        bound.nothing
        if request.more is None
        else matched(bound, tables.examples(request.more), request.encoding)
    )
    examples = refreshed(tables, bound) if request.refresh else None
    if request.relearn and not request.refresh:
        warn_if_source_changed(tables, bound)
    lesson = Lesson(liked, unlike, _answers(bound, name, request), examples)

    outcome = Outcome(replace(concept, rule=concept.origin.uncorrected or concept.rule))
    if request.relearn or request.refresh or lesson.teaches:
        outcome = relearned(bound, lesson, is_lost)
    before, judged = concept.origin.corrections, lesson.judged
    corrections = Corrections(
        added=updated(bound, before.added, added, pa.concat_tables([removed, unlike, judged.no])),
        removed=updated(bound, before.removed, removed, pa.concat_tables([added, liked, judged.yes])),
        bans=bans,
    )
    return replace(outcome, concept=with_corrections(bound, outcome.concept, corrections))


def _answers(bound: BoundConcept, name: str, request: Refinement) -> Judged:
    """From audits, from a sheet, and then from the person who is asked."""
    judged = Judged(bound.nothing, bound.nothing)
    if request.from_audit and not (judged := audited(bound)):
        raise InputError("No audit has answers that were not learned from already; run audit first.")
    if request.answers is not None:
        given = [(reference, answer) for reference, answer in request.answers if answer is not None]
        if not given:
            raise InputError("The sheet has no answers; write yes or no in its column 'answer'.")
        judged = judged.then(bound, Judged(*sheet_rows(bound, name, given, same_rule=False)))
    if request.ask is None:
        return judged
    origin = taught(bound, Lesson(bound.nothing, bound.nothing, judged))
    bans = origin.corrections.bans if bound.source.fits(origin.corrections.bans) else Rule()
    pool = doubtful_rows(bound.source, origin, lambda rows: np.asarray(bound.passing(rows, bans)))
    questions = as_questions(bound, name, pool.rows)
    said = interview(request.ask, questions, pool.next, request.questions or _QUESTIONS)
    return judged.then(bound, Judged.of(pool.rows, said))
