"""What people's answers have shown of a view's precision, and the intervals around it and around recall.

A precision is given only for as long as the view has the fingerprint that it had when it was measured.
"""

import math
from typing import TypedDict

from pcquery.concept.codec import to_json_value
from pcquery.concept.corrections import checksum, with_hashed_cells
from pcquery.concept.records import Audit, ConceptData, Promise
from pcquery.rules.text import counted, percent, printable

_Z = 1.645  # This gives a two-sided 90% interval.

# The examples that test a rule also chose it, so they tell less than as many fresh rows would: 20 count
# as 12, and 200 as 94. docs/benchmarks.md gives how often the interval then holds.
_EVIDENCE_SCALE = 0.8
_EVIDENCE_EXPONENT = 0.9


class Precision(TypedDict):
    """An audit found `right` of `rows` rows to belong. The interval is a 90% one."""

    precision: float
    interval: tuple[float, float]
    rows: int
    right: int
    date: str


class Sheet(TypedDict):
    """An audit wrote so many `rows` to this file, for a person to judge."""

    sheet: str
    rows: int


def fingerprint(concept: ConceptData) -> str:
    """Hash all that decides which rows the view has, as the concept's document holds it."""
    is_needed = concept.ranking.top or concept.ranking.new_only
    return fingerprint_as_is(with_hashed_cells(concept) if is_needed else concept)


def fingerprint_as_is(concept: ConceptData) -> str:
    """Hash all that decides which rows the view has, whether its labels hold cells or their hashes.

    Audits, promises and sheets that earlier releases stored hold this hash, so it must not change for them.
    """
    origin, ranking, card = concept.origin, concept.ranking, concept.scorecard
    parts: list[object] = [origin.table, concept.rule.clauses, ranking.top, ranking.least_score]
    if ranking.most_per:
        parts.append([cap.text for cap in ranking.most_per])
    if card and ranking.cuts_by_score:
        parts += [card.lines, card.branches]
    if ranking.top:
        parts += [origin.allowed.clauses, origin.negatives, origin.answers.no]
    if ranking.new_only:
        parts.append(origin.examples)
    return checksum(to_json_value(parts))


def standing_audit(concept: ConceptData) -> Audit | None:
    """Return the audit, if it is of the view as it is now."""
    audit = concept.audit and concept.audit_of(fingerprint(concept))
    return audit if audit and audit.answers else None


def standing_promise(concept: ConceptData) -> Promise | None:
    """Return the promise, if it is of the view as it is now."""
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


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    centre = share + _Z**2 / (2 * trials)
    width = _Z * math.sqrt(share * (1 - share) / trials + _Z**2 / (4 * trials**2))
    scale = 1 + _Z**2 / trials
    return max(0.0, min(share, (centre - width) / scale)), min(1.0, max(share, (centre + width) / scale))


def exact_interval(right: int, trials: int) -> tuple[float, float]:
    """Return Clopper and Pearson's interval, which holds at least 90% of the time, whatever the share."""
    return _lower_bound(right, trials), 1 - _lower_bound(trials - right, trials)


def _lower_bound(right: int, trials: int) -> float:
    """Find by bisection the share at which so many right, or more, would come up one time in twenty."""
    ways = {
        count: math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
        for count in range(right, trials + 1)
    }
    low, high = 0.0, right / trials
    while high - low > 1e-6:
        share = (low + high) / 2
        logs = (each + n * math.log(share) + (trials - n) * math.log1p(-share) for n, each in ways.items())
        low, high = (share, high) if sum(map(math.exp, logs)) < 0.05 else (low, share)
    return low


def recall_interval(recall: float, examples: int, reaching: float = 0.0) -> tuple[float, float]:
    """Return the interval of a recall from so many independent examples. It reaches at least `reaching`."""
    low, high = wilson_interval(recall, _EVIDENCE_SCALE * examples**_EVIDENCE_EXPONENT)
    return low, max(high, reaching)
