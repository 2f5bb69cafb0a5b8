"""Narrowing a view, by the score, to the most rows for which a precision holds with 90% confidence.

Ever larger tops are tested in a fixed order, and the last one before the first failure is taken, so the
tests share one error rate (compare SUPG: Kang et al., 2020). Each top's rows are asked about in one shared
random order, so an answer counts for every top that holds its row.
"""

import math
from dataclasses import dataclass, replace
from datetime import date
from itertools import takewhile

import numpy as np
import pyarrow as pa

from pcquery.concept.labels import BINDING, select
from pcquery.concept.precision import fingerprint, promise_text
from pcquery.concept.ranking import score_of
from pcquery.concept.records import Promise
from pcquery.curate.asking import as_questions, random_rows
from pcquery.curate.bound import BoundConcept
from pcquery.curate.labelling import Judged, labelled_rows, with_answers
from pcquery.curate.precision.betting import fewest_answers, supported, verdict
from pcquery.curate.refine.correcting import Refined, with_corrections
from pcquery.curate.session import Replies, Session
from pcquery.data.fetching import scores_of
from pcquery.errors import InputError
from pcquery.notices import option, progress
from pcquery.rules.text import counted, percent

MAX_PRECISION = 0.99
_SHARES = (
    0,
    1 / 64,
    1 / 32,
    1 / 16,
    1 / 8,
    1 / 4,
    3 / 8,
    1 / 2,
    2 / 3,
    5 / 6,
    1,
)  # Tops hold so much of the view.
_FEWEST_ROWS = 25  # No top is smaller.
_DRAWN_PER_QUESTION = 100  # With this many, the smallest top has rows for all the questions.
_MAX_DRAWN = 50_000
_USUAL_ANSWERS = 6  # It takes this many times the fewest answers to climb most of the tops.


@dataclass(frozen=True)
class Top:
    least_score: int
    rows: float  # It has so many rows of the view, besides those that the rule was fitted to.
    order: list[int]  # These are the places of its first rows in the random order.

    def answers(self, replies: Replies) -> list[bool]:
        """Return the answers about this top's rows, up to the first row that has not been asked about."""
        asked = takewhile(replies.__contains__, self.order)
        return [answer for place in asked if (answer := replies[place]) is not None]


def _allowed_questions(precision: float, questions: int | None) -> int:
    if not (isinstance(precision, float) and 0 < precision <= MAX_PRECISION):
        raise InputError(
            f"{option('precision')} cannot be {precision!r}; give a share up to {MAX_PRECISION}, such as 0.9."
        )
    if questions is not None and questions < (fewest := fewest_answers(precision)):
        raise InputError(
            f"A precision of {percent(precision)} takes {fewest} answers even if all are yes; "
            f"allow about {_usual_answers(precision)} questions."
        )
    return questions or _usual_answers(precision)


def start_narrowing(
    bound: BoundConcept, name: str, precision: float, questions: int | None
) -> Session[Refined]:
    """Ask about the rows of each top in turn, until one fails or the questions run out."""
    questions = _allowed_questions(precision, questions)
    ranking = replace(bound.concept.ranking, least_score=None)
    whole = BoundConcept(bound.source, replace(bound.concept, ranking=ranking))
    rows, tops = _tops(whole, questions)
    progress(
        f"A precision of {percent(precision)} takes at least {fewest_answers(precision)} answers, "
        f"and about {_usual_answers(precision)} to keep the most rows. Asking up to {questions}"
    )

    def choose(replies: Replies) -> int | None:
        for top in tops:
            holds = verdict(top.answers(replies), precision, top.rows)
            if holds is None:
                return next((place for place in top.order if place not in replies), None)
            if not holds:
                break
        return None

    def conclude(replies: Replies) -> Refined:
        proven = list(takewhile(lambda top: verdict(top.answers(replies), precision, top.rows), tops))
        if not proven:
            raise InputError(_refusal(tops[0], replies, precision))
        is_whole = len(proven) == len(tops) and ranking.top is None
        return _narrowed(
            bound, None if is_whole else proven[-1].least_score, precision, Judged.of(rows, replies)
        )

    return Session(conclude, as_questions(bound, name, rows), choose, questions)


def _narrowed(bound: BoundConcept, least_score: int | None, precision: float, judged: Judged) -> Refined:
    """Store the promise. The answers are kept for relearning, and the rule names the refused rows."""
    concept, origin = bound.concept, bound.concept.origin
    learned = replace(
        concept,
        rule=origin.uncorrected or concept.rule,
        origin=with_answers(bound, origin, judged),
        ranking=replace(concept.ranking, least_score=least_score),
    )
    concept = with_corrections(bound, learned)
    promise = Promise(
        fingerprint=fingerprint(concept), date=date.today().isoformat(), precision=precision, rows=len(judged)
    )
    kept = (
        "No narrowing is needed."
        if least_score is None
        else f"The view keeps the scores of {least_score} or more."
    )
    return Refined(replace(concept, promise=promise), [f"{kept} Its precision is {promise_text(promise)}."])


def _tops(bound: BoundConcept, questions: int) -> tuple[pa.Table, list[Top]]:
    """Return the rows that may be asked about, and the tops from small to large. Equal scores stay
    together.
    """
    score, fitted_to = score_of(bound.concept), select(bound.concept.origin.labels, BINDING)
    most = min(_DRAWN_PER_QUESTION * questions, _MAX_DRAWN)
    rows = random_rows(bound, most, fitted_to, bound.options.seed)
    if not len(rows):
        raise InputError(
            "Every row of the view is an example or was asked about; there is nothing to narrow."
        )
    in_view = len(rows)
    if len(rows) >= most:
        known = labelled_rows(bound, fitted_to)
        in_view = bound.members.count() - int(bound.in_view(known).sum())
    scores = scores_of(bound.source, score, rows)
    fewest = _FEWEST_ROWS if in_view == len(rows) else questions  # A sample's top must not run out of rows.
    sizes = np.minimum(np.maximum(np.ceil(len(rows) * np.array(_SHARES)), fewest), len(rows)).astype(int)
    cuts = np.unique(np.sort(scores)[-sizes])[::-1].tolist()
    inside = [np.flatnonzero(scores >= cut) for cut in cuts]
    askable = np.unique(np.concatenate([places[:questions] for places in inside]))
    return rows.take(askable), [
        Top(cut, len(places) * in_view / len(rows), np.searchsorted(askable, places[:questions]).tolist())
        for cut, places in zip(cuts, inside, strict=True)
    ]


def _usual_answers(precision: float) -> int:
    return 10 * math.ceil(_USUAL_ANSWERS * fewest_answers(precision) / 10)


def _refusal(top: Top, replies: Replies, precision: float) -> str:
    answers = top.answers(replies)
    is_open = verdict(answers, precision, top.rows) is None
    step = "answer more questions, or ask for less" if is_open else "ask for less, or improve the rule first"
    return (
        f"The answers ({sum(answers)} yes, {answers.count(False)} no) support a precision of only "
        f"{percent(supported(answers, top.rows))} for the best {counted(round(top.rows), 'row')}, "
        f"not {percent(precision)}, so nothing was changed; {step}."
    )
