"""The flows of a draft: starting one, taking its steps on a concept, and saving that as a view."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyarrow as pa

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.concept import Concept, from_json
from pcquery.concept.document import to_json
from pcquery.concept.labels import How, Rows, withdraw
from pcquery.concept.options import Options
from pcquery.concept.ranking import AskedRanking
from pcquery.concept.records import Origin, Ranking, Report
from pcquery.concept.validity import DamageError
from pcquery.curate.bound import BoundConcept
from pcquery.curate.following import followed
from pcquery.curate.labelling import Judged, with_answers_to_learn, with_label
from pcquery.curate.refine.bans import with_bans
from pcquery.curate.refine.editing import with_bound_moved, without_condition
from pcquery.curate.refine.refreshing import Listed, needs_source, with_dates
from pcquery.curate.refine.steering import needs_relearning, with_steering
from pcquery.data.examples.events import event_column, fixed_day
from pcquery.data.examples.identity import identity_columns
from pcquery.data.examples.matching import match_examples, remember
from pcquery.data.profile.column_names import column_signature
from pcquery.data.source import Source
from pcquery.declarations import build
from pcquery.errors import InputError
from pcquery.notices import option, warn
from pcquery.rules.rule import Rule
from pcquery.service.creating import create_view
from pcquery.service.drafts import Draft, Step, Unsettled
from pcquery.service.refining import settled
from pcquery.service.workspace import Workspace
from pcquery.views.catalog import ViewOptions
from pcquery.views.figures import with_view_figures

_ROWS_FOR_AN_IDENTITY = 50
_MAX_UNSETTLED = 200
_MAX_CANDIDATES = 6  # for one entry
_LABELS: dict[str, tuple[How, bool]] = {
    "add": ("correction", True),
    "remove": ("correction", False),
    "right": ("audit", True),
    "wrong": ("audit", False),
}


def draft_of_table(source: Source, name: str) -> Draft:
    key = BoundConcept(source, Concept(Rule())).key
    origin = Origin(source.name, key=key, options=Options(), columns=column_signature(source.schema))
    return _draft(
        source,
        Concept(Rule(), Report(), replace(origin, identity=identity_columns(source.schema, key))),
        name,
    )


def draft_of_view(workspace: Workspace, name: str) -> Draft:
    concept = workspace.views.concept(name)
    draft = _draft(
        workspace.tables.of(concept.origin).source(concept.origin.table), concept, concept.origin.table
    )
    draft.view = name
    return draft


def _draft(source: Source, concept: Concept, name: str) -> Draft:
    bound = BoundConcept(source, replace(followed(concept, source), rule=Rule()))
    identity = bound.key or bound.remember(bound.sample[:_ROWS_FOR_AN_IDENTITY]).columns
    if not identity:
        raise InputError("The table is empty; load some rows into it first.")
    return Draft(name=name, identity=identity, base=to_json(concept))


def has_rule(concept: Concept) -> bool:
    return bool(concept.report.examples or concept.rule.clauses)


def is_by_hand(concept: Concept) -> bool:
    """Tell whether a person wrote or changed the rule. Then it is relearned only when they ask for that."""
    return concept.origin.edited or concept.origin.options is None


def names_of(rows: pa.Table | Rows, identity: Sequence[str]) -> list[str]:
    """Name each row as a step does."""
    named = rows.only(list(identity)) if isinstance(rows, Rows) else remember(rows, identity)
    return [json.dumps(to_json_value(row)) for row in named.values]


def rows_named(names: Sequence[str], identity: Sequence[str]) -> Rows:
    try:
        rows = from_json_value({"columns": identity, "values": list(map(json.loads, names))}, Rows)
        if all(len(row) == len(identity) for row in rows.values):
            return rows
    except (ValueError, DamageError, RecursionError):
        pass
    raise InputError("That is no row of this table; reload the page.")


def step_of_list(bound: BoundConcept, draft: Draft, path: str, dated_by: str | None) -> Step:
    """Make the step that ticks the rows of a list. It notes the entries that the person has to settle."""
    found = match_examples(bound.source, path, bound.concept.origin.key, what="listed row", dated_by=dated_by)
    matching, values = found.matching, {}
    if not matching.given:
        raise InputError("The list is empty; give one row on each line.")
    if dated_by and found.dates is None:
        raise InputError(f"The list has no column {dated_by!r}; name its column of dates, or none.")
    if dated_by:
        origin = replace(bound.concept.origin, options=replace(bound.options, as_of=dated_by))
        dated = BoundConcept(bound.source, Concept(Rule(), origin=origin))
        values = {
            "as_of": dated_by,
            "events": to_json_value(with_dates(dated, origin, Listed(found.rows, found.dates)).events),
        }
    entries = zip((*matching.missed, *matching.ambiguous), found.candidates, strict=False)
    unsettled = [
        Unsettled(
            entry,
            place >= len(matching.missed),
            names_of(rows[:_MAX_CANDIDATES], draft.identity) if rows else [],
        )
        for place, (entry, rows) in enumerate(entries)
    ]
    text = f"tick the {matching.matched:,} found in a list of {matching.given:,}"
    rows = names_of(found.rows, draft.identity)
    return Step(kind="tick", text=text, rows=rows, values=values, unsettled=unsettled[:_MAX_UNSETTLED])


@dataclass
class Progress:
    """A concept on its way through a draft's steps. Several steps may share one learning."""

    workspace: Workspace
    open: Callable[[Concept], Source]  # It opens the concept's table.
    draft: Draft
    concept: Concept
    origin: Origin  # It has the labels and corrections of the steps since the concept was settled.
    due: Literal["", "steady", "afresh"] = ""

    @classmethod
    def at(
        cls, document: str, draft: Draft, workspace: Workspace, open: Callable[[Concept], Source]
    ) -> "Progress":
        concept = from_json(document)
        concept = followed(concept, open(concept))
        return cls(workspace, open, draft, concept, concept.origin)

    @property
    def bound(self) -> BoundConcept:
        source = self.open(self.concept)
        return BoundConcept(
            source, self.concept if source.fits(self.concept.rule) else replace(self.concept, rule=Rule())
        )

    def take_all(self, steps: Sequence[Step]) -> None:
        """Take steps that were stored. One that no longer applies is passed over, with a warning."""
        for step in steps:
            try:
                self.take(step)
            except InputError as error:
                warn(f"The step “{step.text}” has no effect. {error}")

    def take(self, step: Step) -> None:
        if step.rows:
            self._label(
                step, match_examples(self.bound.source, rows_named(step.rows, self.draft.identity)).rows
            )
        elif step.kind not in ("tick", "dismiss"):
            if step.kind != "options":  # These may be just what learning lacks.
                self.settle()
            self._change(step.kind, step.values)

    def _label(self, step: Step, rows: pa.Table) -> None:
        bound, origin = self.bound, self.origin
        if step.kind in ("tick", "untick"):
            labels = withdraw(
                origin.labels, lambda label: label.how != "audit", lambda old: bound.finds_in(old, rows)
            )
            origin = replace(origin, labels=labels)
            if step.kind == "tick":  # Reading the examples' source again would drop any that were listed.
                origin = with_label(bound, origin, "more" if origin.source else "list", True, rows)
            if step.values.get("events"):
                options = replace(origin.options or Options(), as_of=step.values["as_of"])
                origin = replace(origin, options=options, events=from_json_value(step.values["events"], Rows))
            self.due = self.due or ("steady" if self.draft.view else "afresh")
        elif step.kind in ("yes", "no"):
            judged = Judged(rows, rows[:0]) if step.kind == "yes" else Judged(rows[:0], rows)
            origin, self.due = with_answers_to_learn(bound, origin, judged), "afresh"
        elif step.kind in _LABELS:
            origin = with_label(bound, origin, *_LABELS[step.kind], rows, step.values.get("fingerprint", ""))
        self.origin = origin

    def _change(self, kind: str, values: dict[str, Any]) -> None:
        concept, origin = self.concept, self.origin
        typed = {values["column"]: [values["value"]]} if "column" in values else {}
        if kind == "never":
            self.origin = replace(origin, bans=with_bans(self.bound, typed))
        elif kind in ("allow", "ignore"):
            self.origin = with_steering(
                self.bound, origin, *((typed, {}) if kind == "allow" else ({}, typed))
            )
            self.due = "steady" if needs_relearning(concept, self.origin) else ""
        elif kind in ("move", "drop"):
            rule = origin.uncorrected or concept.rule
            rule = with_bound_moved(rule, **values) if kind == "move" else without_condition(rule, **values)
            self.origin = replace(origin, uncorrected=rule, edited=bool(origin.examples.values))
            self.concept = replace(
                concept, report=Report(), ranking=replace(concept.ranking, least_score=None)
            )
        elif kind in ("options", "relearn"):
            options = Options.of(**vars(origin.options or Options()) | values)
            events = origin.events if options.as_of == (origin.options or options).as_of else Rows()
            self.origin, self.due = replace(origin, options=options, events=events, edited=False), "afresh"
            self.concept = replace(concept, origin=replace(concept.origin, options=options, edited=False))
        elif kind == "ranking":
            plain = replace(concept, ranking=Ranking(least_score=concept.ranking.least_score))
            ranked = build(AskedRanking, values).applied(plain)
            self.concept = with_view_figures(ranked, self.bound.source)
        elif kind == "earlier" and self.draft.view:
            self.concept = followed(self.workspace.views.previous(self.draft.view), self.open(concept))
            self.origin = self.concept.origin

    def settle(self) -> Concept:
        """Learn if that is due, and apply the corrections."""
        concept, origin, due = self.concept, self.origin, "" if is_by_hand(self.concept) else self.due
        if not origin.examples.values and not is_by_hand(concept):
            concept = Concept(Rule(), Report(), replace(origin, uncorrected=None), ranking=Ranking())
        elif due or origin != concept.origin:
            self.concept = replace(concept, origin=replace(concept.origin, options=origin.options))
            bound, tables = self.bound, self.workspace.tables
            refined = settled(
                tables,
                bound,
                concept,
                _with_own_dates(bound, origin) if due else origin,
                relearns=bool(due),
                afresh=due == "afresh" or not bound.rule.clauses,
                is_reread=needs_source(origin),
            )
            concept = with_view_figures(refined.concept, bound.source)
        self.concept, self.origin, self.due = concept, concept.origin, ""
        return concept


def _with_own_dates(bound: BoundConcept, origin: Origin) -> Origin:
    """Date the examples, if their dates are in the table or are one day for all."""
    as_of = bound.options.as_of
    if not (as_of and (event_column(bound.source, as_of) or fixed_day(as_of))):
        return origin
    return with_dates(bound, origin, Listed(bound.recall(origin.examples)))


def save(
    workspace: Workspace, draft: Draft, concept: Concept, name: str, *, replaces: bool, force: bool
) -> str:
    """Make a draft's concept the view of this name, and return the view's document."""
    views = workspace.views
    if not has_rule(concept):
        raise InputError("There is no rule yet; tick a few examples first.")
    if not force and not concept.report.beyond_chance:
        raise InputError(
            f"The rule is no better than chance; tick more examples, or add {option('force', True)}."
        )
    concept = replace(concept, report=replace(concept.report, hindsight="")) if force else concept
    was = from_json(draft.base)
    if name == draft.view and was.ranking.ranked == concept.ranking.ranked:
        views.update(name, replace(concept, origin=replace(concept.origin, is_copy=False)), was)
    else:
        create_view(
            views,
            name,
            concept,
            ViewOptions(replace=replaces or name == draft.view, fresh=name == draft.view),
        )
    return to_json(views.concept(name))
