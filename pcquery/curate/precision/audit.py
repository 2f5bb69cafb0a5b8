"""A view's precision, from a person's answers about random rows of it."""

from dataclasses import replace

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.precision import fingerprint
from pcquery.curate.asking import as_questions, random_rows
from pcquery.curate.bound import BoundConcept
from pcquery.curate.labelling import Judged, with_label
from pcquery.curate.references import SheetAnswers, sheet_rows
from pcquery.curate.session import Replies, Session
from pcquery.errors import InputError
from pcquery.notices import warn
from pcquery.rules.text import counted

MAX_QUESTIONS = 5_000
_MANY_SKIPPED = 0.2  # From this share of skipped rows on, the figure gets a warning.


def start_audit(bound: BoundConcept, name: str, count: int) -> Session[Judged]:
    """Ask about random rows of the view, in the order in which they were drawn."""
    rows = rows_to_audit(bound, count)

    def conclude(replies: Replies) -> Judged:
        judged = Judged.of(rows, replies)
        _warn_of_skips(len(replies) - len(judged), len(replies))
        return judged

    return Session(conclude, as_questions(bound, name, rows), most=len(rows))


def judged_in_sheet(bound: BoundConcept, name: str, answers: SheetAnswers) -> Judged:
    """Return a sheet's answers about the rows that are still in the view."""
    judged = sheet_rows(bound, name, answers, same_rule=True)
    inside = Judged(*(rows.filter(bound.in_view(rows)) for rows in (judged.yes, judged.no)))
    if left := len(judged) - len(inside):
        warn(f"{counted(left, 'row')} of the sheet left the view since, so those answers do not count.")
    skipped = sum(answer is None for _, answer in answers)
    if len(inside) and not len(inside.no) and skipped:
        warn('An empty answer counts as skipped, not as "no"; fill those in if the rows are wrong.')
    else:
        _warn_of_skips(skipped, len(answers))
    return inside


def with_audit(bound: BoundConcept, judged: Judged) -> Concept:
    """Store the answers, which add to those of any earlier audit of the same view."""
    if not len(judged):
        raise InputError(
            "No row was answered yes or no, so there is no figure; answer a few, then try again."
        )
    origin, view = bound.concept.origin, fingerprint(bound.concept)
    for belongs, rows in (True, judged.yes), (False, judged.no):
        origin = with_label(bound, origin, "audit", belongs, rows, view)
    return replace(bound.concept, origin=origin)


def rows_to_audit(bound: BoundConcept, count: int) -> pa.Table:
    """Draw rows that have no label. Those that the rule was fitted to cannot show how good it is."""
    if count > MAX_QUESTIONS:
        raise InputError(f"An audit takes up to {MAX_QUESTIONS:,} rows, and 200 are plenty; ask for fewer.")
    labels = bound.concept.origin.labels
    asked_before = sum(len(label.rows.values) for label in labels if label.how == "audit")
    rows = random_rows(bound, count, labels, (int(fingerprint(bound.concept), 16) + asked_before) % 2**31)
    if not len(rows):
        raise InputError(
            "Every row of the view is an example or was asked about; audit it again when it has new rows."
        )
    return rows


def _warn_of_skips(skipped: int, rows: int) -> None:
    if max(_MANY_SKIPPED * rows, 1) < skipped < rows:
        warn(
            f"{skipped:,} of {rows:,} rows were skipped, so the figure holds only if they are like the rest."
        )
