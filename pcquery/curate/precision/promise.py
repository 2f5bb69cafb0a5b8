"""Narrowing a view, by the score, to the most rows for which a precision holds with 90% confidence.

Ever larger tops are tested in a fixed order, and the last one before the first failure is taken, so the
tests share one error rate (compare SUPG: Kang et al., 2020). Each top's rows are asked about in one shared
random order, so an answer counts for every top that holds its row.

A test that a set of rows has some precision, which may be looked at after every answer.

It bets against "the precision is lower" on rows that are drawn without replacement (Waudby-Smith and Ramdas,
2020). If the precision is lower, the chance that its wealth ever grows tenfold is at most one in ten.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date
from itertools import count, takewhile

import numpy as np
import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.precision import fingerprint, promise_text
from pcquery.concept.ranking import score_of
from pcquery.concept.records import Promise
from pcquery.curate.asking import Ask, Judged, Said, as_questions, interview, random_rows, spoken_of
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.change import Outcome
from pcquery.curate.refine.correcting import with_corrections
from pcquery.data.ranked import scores_of
from pcquery.errors import InputError
from pcquery.learning.pipeline import naming_out
from pcquery.notices import progress
from pcquery.rules.text import counted, percent

_PROOF = 10.0  # the wealth that gives 90% confidence
_HOPELESS = 0.01  # from here it would take more answers than it is fair to ask for
_STAKES = (0.2, 0.4, 0.6, 0.9)  # the wealth is split evenly, and each part stakes this share of itself


def verdict(answers: Iterable[bool], precision: float, rows: float) -> bool | None:
    """Whether the answers, in order, prove the precision of so many rows. `None` asks for more."""
    wealths, right = [1.0] * len(_STAKES), 0
    for drawn, answer in enumerate(answers):
        needed = (precision * rows - right) / max(rows - drawn, 1)  # among the rows not yet drawn
        if needed > 1:
            return False
        wealths = [
            each * (1 - stake + stake * answer / needed) for each, stake in zip(wealths, _STAKES, strict=True)
        ]
        right += answer
        wealth = sum(wealths) / len(wealths)
        if wealth >= _PROOF or right >= precision * rows:
            return True
        if wealth < _HOPELESS:
            return False
    return None


def supported(answers: list[bool], rows: float) -> float:
    """The highest precision, in whole percent, that these answers prove."""
    return next((each / 100 for each in range(99, 0, -1) if verdict(answers, each / 100, rows)), 0.0)


def fewest_answers(precision: float) -> int:
    """That prove the precision of very many rows, if all are yes."""
    growths = [math.log(1 - stake + stake / precision) for stake in _STAKES]
    return next(n for n in count(1) if sum(math.exp(n * each) for each in growths) >= _PROOF * len(growths))


MAX_PRECISION = 0.99
_SHARES = (0, 1 / 64, 1 / 32, 1 / 16, 1 / 8, 1 / 4, 3 / 8, 1 / 2, 2 / 3, 5 / 6, 1)  # of the view
_FEWEST_ROWS = 25  # of a top
_DRAWN_PER_QUESTION = 100  # so that the smallest top has rows for all the questions
_MAX_DRAWN = 50_000
_USUAL_ANSWERS = 6  # times the fewest, to climb most of the tops


@dataclass(frozen=True)
class Top:
    least_score: int
    rows: float  # of the view, without those that the rule was fitted to
    order: list[int]  # the places of its first rows in the random order

    def answers(self, said: Said) -> list[bool]:
        """Up to the first row that has not been asked about."""
        asked = takewhile(said.__contains__, self.order)
        return [answer for place in asked if (answer := said[place]) is not None]


def _allowed_questions(precision: float, questions: int | None) -> int:
    if not (isinstance(precision, float) and 0 < precision <= MAX_PRECISION):
        raise InputError(
            f"precision cannot be {precision!r}; give a share up to {MAX_PRECISION}, such as 0.9."
        )
    if questions is not None and questions < (fewest := fewest_answers(precision)):
        raise InputError(
            f"A precision of {percent(precision)} takes {fewest} answers even if all are yes; "
            f"allow about {_usual_answers(precision)} questions."
        )
    return questions or _usual_answers(precision)


def narrowed(bound: BoundConcept, name: str, ask: Ask, precision: float, questions: int | None) -> Outcome:
    questions = _allowed_questions(precision, questions)
    ranking = replace(bound.concept.ranking, least_score=None)
    whole = BoundConcept(bound.source, replace(bound.concept, ranking=ranking))
    rows, tops = _tops(whole, questions)
    progress(
        f"A precision of {percent(precision)} takes at least {fewest_answers(precision)} answers, "
        f"and about {_usual_answers(precision)} to keep the most rows. Asking up to {questions}"
    )

    def following(said: Said) -> int | None:
        for top in tops:
            holds = verdict(top.answers(said), precision, top.rows)
            if holds is None:
                return next((place for place in top.order if place not in said), None)
            if not holds:
                break
        return None

    said = interview(ask, as_questions(bound, name, rows), following, questions)
    count = len(list(takewhile(lambda top: verdict(top.answers(said), precision, top.rows), tops)))
    if not count:
        raise InputError(_refusal(tops[0], said, precision))
    is_whole = count == len(tops) and ranking.top is None
    ranking = replace(ranking, least_score=None if is_whole else tops[count - 1].least_score)
    judged = Judged.of(rows, said)
    concept = _with_answers(bound, replace(bound.concept, ranking=ranking), judged)
    promise = Promise(
        fingerprint=fingerprint(concept), date=date.today().isoformat(), precision=precision, rows=len(judged)
    )
    kept = (
        "No narrowing is needed."
        if is_whole
        else f"The view keeps the scores of {ranking.least_score} or more."
    )
    return Outcome(replace(concept, promise=promise), [f"{kept} Its precision is {promise_text(promise)}."])


def _with_answers(bound: BoundConcept, concept: Concept, judged: Judged) -> Concept:
    """They are kept for the next relearning, and the rule names the rows that were refused."""
    origin = concept.origin
    answers = Judged.recalled(bound, origin.answers).then(bound, judged).remembered(bound)
    rule = naming_out(origin.uncorrected or concept.rule, bound.remember(judged.no), bound.source.schema)
    learned = replace(concept, rule=rule, origin=replace(origin, answers=answers))
    return with_corrections(bound, learned, origin.corrections)


def _tops(bound: BoundConcept, questions: int) -> tuple[pa.Table, list[Top]]:
    """The rows that may be asked about, and the tops from small to large. Equal scores stay together."""
    score, known = score_of(bound.concept), spoken_of(bound)
    most = min(_DRAWN_PER_QUESTION * questions, _MAX_DRAWN)
    rows = random_rows(bound, most, known, bound.options.seed)
    if not len(rows):
        raise InputError(
            "Every row of the view is an example or was asked about; there is nothing to narrow."
        )
    in_view = len(rows) if len(rows) < most else bound.members.count() - int(bound.in_view(known).sum())
    scores = scores_of(bound.source, score, rows)
    fewest = _FEWEST_ROWS if in_view == len(rows) else questions  # a sample's top must not run out of rows
    sizes = np.minimum(np.maximum(np.ceil(len(rows) * np.array(_SHARES)), fewest), len(rows)).astype(int)
    cuts = np.unique(np.sort(scores)[-sizes])[::-1].tolist()
    inside = [np.flatnonzero(scores >= cut) for cut in cuts]
    askable = np.unique(np.concatenate([each[:questions] for each in inside]))
    return rows.take(askable), [
        Top(cut, len(each) * in_view / len(rows), np.searchsorted(askable, each[:questions]).tolist())
        for cut, each in zip(cuts, inside, strict=True)
    ]


def _usual_answers(precision: float) -> int:
    return 10 * math.ceil(_USUAL_ANSWERS * fewest_answers(precision) / 10)


def _refusal(top: Top, said: Said, precision: float) -> str:
    answers = top.answers(said)
    is_open = verdict(answers, precision, top.rows) is None
    step = "answer more questions, or ask for less" if is_open else "ask for less, or improve the rule first"
    return (
        f"The answers ({sum(answers)} yes, {answers.count(False)} no) support a precision of only "
        f"{percent(supported(answers, top.rows))} for the best {counted(round(top.rows), 'row')}, "
        f"not {percent(precision)}, so nothing was changed; {step}."
    )
