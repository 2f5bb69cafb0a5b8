"""One draft as the page works on it: its concept, what was said of each row, and the next questions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

import pyarrow as pa

from pcquery.concept.concept import Concept, from_json
from pcquery.concept.document import to_json
from pcquery.concept.precision import fingerprint
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.change import change
from pcquery.curate.precision.audit import rows_to_audit
from pcquery.curate.refine.teaching import doubtful_pool
from pcquery.curate.results import Change
from pcquery.errors import InputError
from pcquery.learning.pipeline import Pool
from pcquery.notices import take_warnings, warn
from pcquery.service import drafting
from pcquery.service.drafting import Progress, has_rule, names_of
from pcquery.service.drafts import Draft, Outcome, Step, Unsettled
from pcquery.service.workspace import Workspace
from pcquery.web.site import Site

_ANSWERS = {"yes": True, "no": False, "skip": None}
_ANSWERS_A_POOL = 25  # After so many, the questions are drawn again.
_AUDITED_AT_ONCE = 50
_MAX_TRIALS = 20
_MARKS = {
    ("list", True): "tick",
    ("more", True): "tick",
    ("list", False): "no",
    ("more", False): "no",
    ("answer", True): "yes",
    ("answer", False): "no",
    ("correction", True): "add",
    ("correction", False): "remove",
    ("audit", True): "right",
    ("audit", False): "wrong",
}


@dataclass(frozen=True)
class Trial:
    """A step that was tried after these others, and that the person may keep."""

    step: Step
    after: tuple[str, ...]
    outcome: Outcome
    change: Change | None  # There is none where no rule is to be compared.


@dataclass(frozen=True)
class _Questions:
    pool: Pool
    places: dict[str, int]  # of the pool's rows, by their names
    after: tuple[str, ...]  # The pool knows these steps.


@dataclass
class Memory:
    """What is kept of one draft between requests. All of it can be worked out again."""

    learning: threading.Lock = field(default_factory=threading.Lock)
    questions: _Questions | None = None
    audited: tuple[str, pa.Table] | None = None  # A view's fingerprint, and random rows of it.
    trials: dict[str, Trial] = field(default_factory=dict)


@dataclass
class Desk:
    site: Site
    memory: Memory
    draft: Draft
    workspace: Workspace

    @classmethod
    @contextmanager
    def of(cls, site: Site, memory: Memory, name: str) -> Iterator["Desk"]:
        draft = site.drafts.get(name)
        with site.opened_for(draft) as workspace:
            yield cls(site, memory, draft, workspace)

    def _progress(self) -> Progress:
        opener = partial(self.site.source_of, self.workspace)
        return Progress.at(self.draft.latest()[0].document, self.draft, self.workspace, opener)

    @cached_property
    def _latest(self) -> Progress:
        return self._progress()

    @property
    def concept(self) -> Concept:
        """Return the latest concept that has been worked out. It may lack the last steps."""
        return self._latest.concept

    @cached_property
    def bound(self) -> BoundConcept:
        return self._latest.bound

    @cached_property
    def marks(self) -> dict[str, str]:
        """Map each row's name to the kind of the latest step about it, in the order of those steps."""
        said = [
            (_MARKS[label.how, label.belongs], names_of(label.rows, self.draft.identity))
            for label in from_json(self.draft.base).origin.labels
            if set(self.draft.identity) <= set(label.rows.columns)
        ]
        marks: dict[str, str] = {}
        for kind, names in (*said, *((step.kind, step.rows) for step in self.draft.steps)):
            for name in names:
                was = marks.pop(name, "")
                stays = was == "tick" and kind in ("yes", "add", "right", "skip", "unsure")
                marks |= {} if kind == "untick" else {name: was if stays else kind}
        return marks

    @property
    def ticked(self) -> list[str]:
        return [name for name, kind in self.marks.items() if kind == "tick"]

    def unsettled(self) -> list[Unsettled]:
        ticked = set(self.ticked)
        dismissed = {step.values["entry"] for step in self.draft.steps if step.kind == "dismiss"}
        entries = {one.entry: one for step in self.draft.steps for one in step.unsettled}
        return [one for one in entries.values() if one.entry not in dismissed and ticked.isdisjoint(one.rows)]

    # Changing the draft

    def bring_up_to_date(self) -> None:
        """Take the steps that the concept lacks. If the view was changed elsewhere, take them all on that."""
        with self.memory.learning:
            self._look_again()
            view = self.draft.view
            if (
                view
                and (now := view in self.workspace.names() and to_json(self.workspace.views.concept(view)))
                != self.draft.base
            ):
                with self.site.drafts.changing(self.draft.id) as draft:
                    draft.view, draft.base, draft.outcomes = view if now else None, now or draft.base, {}
                self._look_again()
            if pending := self.draft.latest()[1]:
                progress = self._progress()
                progress.take_all(pending)
                outcome = _outcome(progress.settle())
                with self.site.drafts.changing(self.draft.id) as draft:
                    if draft.base == self.draft.base:
                        draft.remember(pending[-1], outcome)
                self._look_again()

    def _look_again(self) -> None:
        """Read the draft again, and forget what was worked out from it."""
        self.draft = self.site.drafts.get(self.draft.id)
        for name in ("_latest", "bound", "marks"):
            vars(self).pop(name, None)

    def tried(self, step: Step) -> Trial:
        with suppress(InputError):  # If nothing can be learned as things stand, this step may mend that.
            self.bring_up_to_date()
        take_warnings()
        progress = self._progress()
        progress.take_all(self.draft.latest()[1])
        before = progress.concept
        progress.take(step)
        after = progress.settle()
        found = (
            change(progress.bound.source, before, after, False)
            if has_rule(before) and has_rule(after)
            else None
        )
        trials = self.memory.trials
        trials[step.id] = Trial(step, self.draft.step_ids, _outcome(after), found)
        for name in list(trials)[:-_MAX_TRIALS]:
            trials.pop(name, None)
        return trials[step.id]

    # Questions

    def question(self) -> pa.Table | None:
        """Return the row whose answer would tell the most."""
        asked, steps = self.memory.questions, self.draft.steps
        later = (
            steps[len(asked.after) :]
            if asked and self.draft.step_ids[: len(asked.after)] == asked.after
            else None
        )
        if (
            asked is None
            or later is None
            or len(later) > _ANSWERS_A_POOL
            or any(one.kind not in _ANSWERS for one in later)
        ):
            pool, done = (
                doubtful_pool(self.bound, self.concept.origin),
                len(steps) - len(self.draft.latest()[1]),
            )
            places = {name: place for place, name in enumerate(names_of(pool.rows, self.draft.identity))}
            asked = self.memory.questions = _Questions(pool, places, self.draft.step_ids[:done])
            later = steps[done:]
        replies: dict[int, bool | None] = {
            asked.places[name]: None for name in self.marks if name in asked.places
        }
        replies |= {
            asked.places[name]: _ANSWERS.get(step.kind)
            for step in later
            for name in step.rows
            if name in asked.places
        }
        place = asked.pool.next(replies)
        return None if place is None else asked.pool.rows[place : place + 1]

    def row_to_audit(self) -> pa.Table | None:
        """Return the next random row of the view."""
        view = fingerprint(self.concept)
        for is_fresh in False, True:
            if is_fresh or not self.memory.audited or self.memory.audited[0] != view:
                self.memory.audited = (
                    view,
                    rows_to_audit(self.bound, _AUDITED_AT_ONCE + len(self.draft.steps)),
                )
            rows = self.memory.audited[1]
            for place, name in enumerate(names_of(rows, self.draft.identity)):
                if name not in self.marks:
                    return rows[place : place + 1]
        return None


def _outcome(concept: Concept) -> Outcome:
    return Outcome(
        to_json(concept), [note for note in take_warnings() if note not in concept.report.warnings]
    )


def keep(site: Site, memory: Memory, name: str, trial_name: str) -> None:
    """Store a step that was tried. If others have come since, it is taken again after those."""
    if (trial := memory.trials.pop(trial_name, None)) is None:
        raise InputError("That preview is no longer at hand; try the change again.")
    with site.drafts.changing(name) as draft:
        is_next = draft.step_ids == trial.after
        draft.steps.append(trial.step)
        if is_next:
            draft.remember(trial.step, trial.outcome)


def save(site: Site, memory: Memory, name: str, view: str, *, replaces: bool, force: bool) -> None:
    """Save a draft as a view. It then goes on from that view, with any steps that came meanwhile."""
    with Desk.of(site, memory, name) as desk:
        desk.bring_up_to_date()
        saved, concept = desk.draft, desk.concept
    for note in saved.latest()[0].notes:
        warn(note)
    done = {step.id for step in saved.steps[: len(saved.steps) - len(saved.latest()[1])]}
    with site.opened(writes=True) as workspace:
        document = drafting.save(workspace, saved, concept, view, replaces=replaces, force=force)
    with site.drafts.changing(name) as draft:
        draft.view, draft.base, draft.outcomes = view, document, {}
        draft.steps = [step for step in draft.steps if step.id not in done]
