"""What people's answers have shown of a view's precision. It is given only until the view changes."""

from typing import TypedDict

from pcquery.concept.codec import to_json_value
from pcquery.concept.editing import checksum
from pcquery.concept.intervals import exact_interval
from pcquery.concept.records import Audit, ConceptData, Promise
from pcquery.rules.text import counted, percent, printable


class Precision(TypedDict):
    precision: float
    interval: tuple[float, float]  # 90%
    rows: int  # that were judged
    right: int
    date: str


def fingerprint(concept: ConceptData) -> str:
    """Of all that decides which rows the view has."""
    origin, ranking, card = concept.origin, concept.ranking, concept.scorecard
    parts: list[object] = [origin.table, concept.rule.clauses, ranking.top, ranking.least_score]
    if card and (ranking.top or ranking.least_score is not None):
        parts += [card.lines, card.branches]
    if ranking.top:
        parts += [origin.allowed.clauses, origin.negatives, origin.answers.no]
    if ranking.new_only:
        parts.append(origin.examples)
    return checksum(to_json_value(parts))


def standing_audit(concept: ConceptData) -> Audit | None:
    audit = concept.audit
    return audit if audit and audit.answers and audit.fingerprint == fingerprint(concept) else None


def standing_promise(concept: ConceptData) -> Promise | None:
    promise = concept.promise
    return promise if promise and promise.fingerprint == fingerprint(concept) else None


def precision_of(audit: Audit) -> Precision:
    right, rows = len(audit.answers.yes.values), len(audit.answers)
    return Precision(
        precision=right / rows, interval=exact_interval(right, rows), rows=rows, right=right, date=audit.date
    )


def precision_text(found: Precision) -> str:
    low, high = map(percent, found["interval"])
    return (
        f"{percent(found['precision'])} (90% interval: {low} to {high}), from {counted(found['rows'], 'row')}"
    )


def promise_text(promise: Promise) -> str:
    return (
        f"at least {100 * promise.precision:g}% with 90% confidence, from {counted(promise.rows, 'row')}, "
        f"on {printable(promise.date)}"
    )


def precision_lines(concept: ConceptData) -> list[str]:
    audit, promise = standing_audit(concept), standing_promise(concept)
    lines = [f"{precision_text(precision_of(audit))}, on {printable(audit.date)}"] if audit else []
    return lines + ([promise_text(promise)] if promise else [])
