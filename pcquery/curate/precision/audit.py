"""A view's precision, from a person's answers about random rows of it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from typing import TypedDict

import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.precision import Precision, fingerprint, precision_of, standing_audit
from pcquery.concept.records import Answers, Audit
from pcquery.curate.asking import (
    MAX_QUESTIONS,
    Ask,
    Judged,
    as_questions,
    check_questions,
    interview,
    random_rows,
    spoken_of,
)
from pcquery.curate.bound import BoundConcept, Row
from pcquery.curate.references import sheet_rows
from pcquery.errors import InputError
from pcquery.notices import warn
from pcquery.rules.text import counted

_MANY_SKIPPED = 0.2  # of the rows


class Sheet(TypedDict):
    sheet: str
    rows: int


def drawn(bound: BoundConcept, name: str, count: int) -> tuple[pa.Table, list[Row]]:
    """Random rows of the view that were not examples, and that nobody was asked about before."""
    check_questions(count)
    if count > MAX_QUESTIONS:
        raise InputError(f"An audit takes up to {MAX_QUESTIONS:,} rows, and 200 are plenty; ask for fewer.")
    before = audited(bound).rows
    seed = (int(fingerprint(bound.concept), 16) + len(before)) % 2**31
    rows = random_rows(bound, count, pa.concat_tables([spoken_of(bound), before]), seed)
    if not len(rows):
        raise InputError(
            "Every row of the view is an example or was asked about; audit it again when it has new rows."
        )
    return rows, as_questions(bound, name, rows)


def asked(bound: BoundConcept, name: str, ask: Ask, count: int) -> Judged:
    rows, questions = drawn(bound, name, count)
    said = interview(ask, questions, len, len(rows))
    judged = Judged.of(rows, said)
    _warn_of_skips(len(said) - len(judged), len(said))
    return judged


def from_sheet(bound: BoundConcept, name: str, answers: Sequence[tuple[str, bool | None]]) -> Judged:
    given = [(reference, answer) for reference, answer in answers if answer is not None]
    judged = Judged(*sheet_rows(bound, name, given, same_rule=True))
    inside = Judged(*(rows.filter(bound.in_view(rows)) for rows in (judged.yes, judged.no)))
    if left := len(judged) - len(inside):
        warn(f"{counted(left, 'row')} of the sheet left the view since, so those answers do not count.")
    if len(inside) and not len(inside.no) and len(given) < len(answers):
        warn('An empty answer counts as skipped, not as "no"; fill those in if the rows are wrong.')
    else:
        _warn_of_skips(len(answers) - len(given), len(answers))
    return inside


def with_audit(bound: BoundConcept, judged: Judged) -> tuple[Concept, Precision]:
    """The answers add to those of any earlier audit of the same view."""
    if not len(judged):
        raise InputError(
            "No row was answered yes or no, so there is no figure; answer a few, then try again."
        )
    standing = standing_audit(bound.concept)
    answers = Judged.recalled(bound, standing.answers if standing else Answers()).then(bound, judged)
    audit = Audit(
        fingerprint=fingerprint(bound.concept),
        date=date.today().isoformat(),
        answers=answers.remembered(bound),
        earlier=audited(bound).without(bound, answers.rows).remembered(bound),
    )
    return replace(bound.concept, audit=audit), precision_of(audit)


def audited(bound: BoundConcept) -> Judged:
    """The answers of all audits, also of earlier rules, that have not been learned from."""
    audit = bound.concept.audit or Audit()
    return Judged.recalled(bound, audit.earlier).then(bound, Judged.recalled(bound, audit.answers))


def _warn_of_skips(skipped: int, rows: int) -> None:
    if max(_MANY_SKIPPED * rows, 1) < skipped < rows:
        warn(
            f"{skipped:,} of {rows:,} rows were skipped, so the figure holds only if they are like the rest."
        )
