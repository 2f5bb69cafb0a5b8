"""Try a dated concept on its own past: learn from the earlier events, and see whether that foresaw the later.

The split is by time, and not at random, because a view is always used on what has not happened yet.
"""

from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa

from pcquery.arrow.moments import ONE_DAY, Moments, day_of
from pcquery.concept.concept import Concept
from pcquery.concept.corrections import corrected, leaving_out
from pcquery.concept.labels import Rows
from pcquery.concept.precision import exact_interval
from pcquery.concept.ranking import score_of
from pcquery.concept.records import Corrections, Ranking
from pcquery.curate.bound import BoundConcept
from pcquery.curate.refine.steering import steered
from pcquery.curate.results import Backtest, Gain
from pcquery.data.examples.events import Events, event_column
from pcquery.data.examples.matching import remember
from pcquery.data.fetching import count_members, score_counts, scores_of
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.learning.dating import own_time_index
from pcquery.learning.pipeline import learn_from, options_of
from pcquery.learning.request import GivenExamples
from pcquery.notices import listening, option, warn
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.expressions import Age, Dated
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import counted

_EARLIER_SHARE = 0.7  # of the events, which are learned from
_MIN_EARLIER = 5
_MIN_LATER = 3
_GAIN_POINTS = 30


class NoBacktest(InputError):
    """The concept's examples have no dates, or too few different ones."""


def backtest(bound: BoundConcept) -> Backtest:
    origin, examples = bound.concept.origin, bound.examples
    if not (origin.events.values and origin.options and origin.options.as_of):
        raise NoBacktest(
            f"A backtest needs examples with dates; learn the concept with {option('as_of', ...)}."
        )
    days = day_of(Events.of(origin).of_rows(examples))
    first_later = _split(days[~np.isnat(days)], origin.options.lead)
    # The view is taken on the evening before, less the lead. The events in between count for neither side.
    day = (first_later - (1 + origin.options.lead) * ONE_DAY).astype("M8[D]").item()
    earlier, later = examples.filter(days <= np.datetime64(day)), examples.filter(days >= first_later)

    concept = _learned_on(day, bound, earlier)
    open_rows = _open_on(day, bound, concept, remember(earlier, origin.key))
    then = BoundConcept(open_rows, concept)
    later = later.filter(then.passing(later, _existed_on(day, bound, concept)))
    if not len(later):
        raise NoBacktest(f"None of the later examples existed on {day}, so no view could have held them.")
    rows, selected = open_rows.count(), count_members(open_rows, then.query)
    held = int(then.in_view(later).sum())
    recall, (low, high) = held / len(later), exact_interval(held, len(later))
    per_share = rows / selected if selected else 0.0
    return Backtest(
        day=day.isoformat(),
        rule=str(concept),
        earlier=len(earlier),
        later=len(later),
        until=str(days[~np.isnat(days)].max().astype("M8[D]")),
        held=held,
        rows=rows,
        selected=selected,
        recall=recall,
        recall_interval=(low, high),
        lift=recall * per_share,
        lift_interval=(low * per_share, high * per_share),
        gains=_gains(open_rows, concept, later),
    )


def _split(days: Moments, lead: int) -> np.datetime64:
    """Return the day of the first later event. It leaves about `_EARLIER_SHARE` of the events before it."""
    days = np.sort(days)
    starts = np.unique(days)
    earlier, later = np.searchsorted(days, starts - lead * ONE_DAY), len(days) - np.searchsorted(days, starts)
    if not (is_possible := (earlier >= _MIN_EARLIER) & (later >= _MIN_LATER)).any():
        raise NoBacktest(
            f"A backtest needs {_MIN_EARLIER} earlier events and {_MIN_LATER} later ones, and this concept "
            f"has {counted(len(days), 'event')} on {counted(len(starts), 'day')}; give more, on "
            "different days."
        )
    gaps = np.abs(earlier / (earlier + later) - _EARLIER_SHARE)
    return starts[np.where(is_possible, gaps, np.inf).argmin()]


def _learned_on(day: date, bound: BoundConcept, earlier: pa.Table) -> Concept:
    """Learn from the earlier events alone, pinned to that day. The view keeps its top, bans and steering.

    What was said of single rows is left out, since it was said with hindsight.
    """
    origin, ranking = bound.concept.origin, bound.concept.ranking
    given = GivenExamples(
        positives=remember(earlier, origin.key),
        key=origin.key,
        events=origin.events,
        ignored=origin.steering.ignore,
    )
    with listening():  # Its warnings are about a rule that nobody keeps.
        concept = learn_from(bound.source, given, replace(options_of(origin, bound.source), today=day))
        steering = replace(concept.origin, steering=origin.steering)
        concept = steered(bound.source, replace(concept, origin=steering), concept.origin.allowed)
    if not concept.report.beyond_chance:
        warn(f"The {len(earlier):,} earlier events show no pattern beyond chance, so their rule is a guess.")
    bans = Corrections(bans=origin.bans.pinned(day) if bound.source.fits(origin.bans) else Rule())
    return replace(
        concept,
        rule=corrected(concept.rule, bans, ()),
        origin=replace(concept.origin, allowed=corrected(concept.origin.allowed, bans, ())),
        ranking=Ranking(ranked=ranking.goes_by_place, top=ranking.top, most_per=ranking.most_per),
    )


def _open_on(day: date, bound: BoundConcept, concept: Concept, earlier: Rows) -> Source:
    """Return the rows that existed on the day, and had not had their event."""
    keys = tuple(Feature.stored(column, "category") for column in concept.origin.identity)
    rule = _existed_on(day, bound, concept) & Rule(tuple(leaving_out(earlier)), keys)
    if column := event_column(bound.source, bound.options.as_of or ""):
        age = _age_on(day, column)
        rule &= Rule.single(OneOf(age.name, (), missing=True), age)
    return bound.source.within(rule & concept.origin.allowed)


def _existed_on(day: date, bound: BoundConcept, concept: Concept) -> Rule:
    if (began := own_time_index(concept.origin.time_indexes, bound.source)) is None:
        return Rule()
    age = _age_on(day, began)
    return Rule.single(Range(age.name, low=0), age)


def _age_on(day: date, cell: Dated) -> Feature:
    return Feature(Age(cell, today=day, is_past=True), "range")


def _gains(open_rows: Source, concept: Concept, later: pa.Table) -> list[Gain]:
    """Say how many of the later events the best so many rows held, at a few scores from the top down."""
    score = score_of(concept)
    counts, scores = score_counts(open_rows, score), scores_of(open_rows, score, later)
    taken = np.cumsum([count for _, count in counts])
    places = (
        np.unique(np.searchsorted(taken, np.geomspace(1, taken[-1], _GAIN_POINTS).round())) if counts else ()
    )
    return [Gain(rows=int(taken[place]), held=int((scores >= counts[place][0]).sum())) for place in places]
