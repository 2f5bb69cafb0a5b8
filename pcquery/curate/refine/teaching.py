"""Learning a concept again from its labels, and asking for the labels that would teach it the most."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from math import sqrt

import numpy as np
import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.labels import (
    BINDING,
    GIVEN,
    Answers,
    Label,
    Labels,
    Rows,
    rows_of,
    select,
    without_empty,
)
from pcquery.concept.records import Origin
from pcquery.curate.asking import as_questions
from pcquery.curate.bound import BoundConcept
from pcquery.curate.labelling import Judged, labelled_rows, with_earlier_labels
from pcquery.curate.refine.correcting import Refined, with_corrections
from pcquery.curate.session import Session
from pcquery.data.examples.events import Events
from pcquery.data.examples.matching import remember
from pcquery.data.where import population_rule
from pcquery.errors import InputError
from pcquery.learning import pipeline
from pcquery.learning.fit import CurrentRule
from pcquery.learning.request import GivenExamples
from pcquery.notices import operation, option, warn
from pcquery.rules.rule import Rule
from pcquery.rules.steering import Values
from pcquery.rules.text import column_name, counted, listed, percent

_SHIFT = 0.2  # The table counts as changed once the share that the rule selects has moved by this much.


def start_asking(bound: BoundConcept, origin: Origin, name: str, most: int) -> Session[Judged]:
    pool = doubtful_pool(bound, origin)
    questions = as_questions(bound, name, pool.rows)
    return Session(lambda replies: Judged.of(pool.rows, replies), questions, pool.next, most)


def doubtful_pool(bound: BoundConcept, origin: Origin) -> pipeline.Pool:
    """Find the doubtful rows, of those that no ban keeps out and that nobody has ruled on."""
    bans = origin.bans if bound.source.fits(origin.bans) else Rule()
    ruled_on = select(origin.labels, BINDING)
    return pipeline.doubtful_rows(
        bound.source,
        _examples_to_learn_from(bound, origin),
        pipeline.options_of(origin, bound.source),
        lambda rows: (
            np.asarray(bound.passing(rows, bans)) & ~bound.is_among(rows, labelled_rows(bound, ruled_on))
        ),
    )


def outgrown(bound: BoundConcept, origin: Origin, *, is_reread: bool) -> Refined | None:
    """Keep the rule of a complete list that says nothing of the table's later rows.

    Relearning would take all those for rows that do not belong. Return None if the list is up to date.
    """
    concept, then = bound.concept, bound.concept.report.complete
    is_predicate = origin.source is not None and origin.source.form == "where"
    if then is None or is_predicate or (new := bound.population.count() - then.rows) <= 0:
        return None
    cause = f"The table has gained {counted(new, 'row')} since the list was complete"
    if not any(_news_of_labels(bound, origin)):
        kept = replace(concept, rule=origin.uncorrected or concept.rule, origin=origin)
        return Refined(kept, [f"{cause}, and the list says nothing of later rows, so the rule stands."])
    if not is_reread:
        raise InputError(
            f"{cause}; bring the list up to date and use {option('refresh', True)}, or correct single rows "
            f"with {option('add', ...)} and {option('remove', ...)}."
        )
    return None


def relearned(
    bound: BoundConcept, origin: Origin, *, afresh: bool, whole_list: pa.Table | str | None
) -> Refined:
    """Learn the concept again from an origin that holds its new labels. The corrections are not applied.

    The old rule is changed only as far as the evidence calls for, unless the new one is learned `afresh`.
    """
    concept, before = bound.concept, bound.concept.origin
    origin = replace(origin, labels=without_empty(_with_returned_examples(bound, origin.labels)))
    if lost := bound.lost(rows_of(select(origin.labels, ["list"], True))):
        warn(f"The table no longer holds {counted(len(lost), 'example')}, so the concept forgets them.")
    given = replace(_examples_to_learn_from(bound, origin), whole_list=whole_list)
    rule, news = before.uncorrected or concept.rule, list(_news_of_labels(bound, origin))
    rule = Values(origin.steering.ignore).taken_out(rule)
    by_hand = before.edited or before.options is None
    current = None
    if not (afresh or by_hand or () in rule.clauses) and concept.report.rows and bound.source.fits(rule):
        news += _news_of_table(bound)
        current = CurrentRule(rule, has_news=bool(news))
    start = current or (None if by_hand else CurrentRule(rule, has_news=True, is_steady=False))
    learned, reason = pipeline.relearn(bound.source, given, pipeline.options_of(origin, bound.source), start)
    if by_hand:
        warn(
            f"Relearning replaces the rule that was written by hand; "
            f"{operation('refine', undo=True)} brings it back."
        )
    # The stored options are kept whole, so that a column which is gone stays excluded if it comes back.
    kept = replace(
        learned.origin,
        options=bound.options,
        unpicked=before.unpicked,
        bans=origin.bans,
        steering=origin.steering,
    )
    learned = replace(
        learned,
        origin=_with_own_events(with_earlier_labels(bound, kept, origin.labels)),
        ranking=concept.ranking,
        promise=concept.promise,
    )
    card = concept.scorecard
    if current and not news and _stands(bound, rule, learned) and card and bound.source.fits(card.tests):
        learned = replace(learned, scorecard=card)  # With the old scorecard, a top holds still too.
    elif concept.ranking.least_score is not None:
        again = operation("refine", ask=..., precision=...)
        warn(f"The score is new, so the view is no longer narrowed by it; run {again} again.")
        learned = replace(learned, ranking=replace(concept.ranking, least_score=None), promise=None)
    if (then := concept.report.rows) and (now := learned.report.rows) != then:
        news.append(f"The table has {counted(now, 'row')}, where it had {then:,}.")
    return Refined(learned, [*news, *filter(None, [reason])])


def _stands(bound: BoundConcept, rule: Rule, learned: Concept) -> bool:
    """Say whether the rule is as before. Learning may name refused rows that were a correction till now."""
    return learned.clauses == rule.clauses or with_corrections(bound, learned).clauses == bound.rule.clauses


def _with_returned_examples(bound: BoundConcept, labels: Labels) -> Iterator[Label]:
    """Use the examples that were set aside again, if they are back in the population."""
    for label in labels:
        if not label.set_aside:
            yield label
            continue
        rows = bound.recall(label.rows)
        rows = rows.filter(bound.passing(rows, population_rule(bound.source, bound.options)))
        is_back = bound.finds_in(label.rows, rows)
        yield replace(label, rows=label.rows.filter(is_back), set_aside=False)
        yield replace(label, rows=label.rows.filter(not back for back in is_back))


def _examples_to_learn_from(bound: BoundConcept, origin: Origin) -> GivenExamples:
    """Name the labelled rows that the table still holds, all by the same columns."""
    groups = [
        labelled_rows(bound, select(origin.labels, hows, belongs))
        for hows in (GIVEN, ("answer",))
        for belongs in (True, False)
    ]
    if not len(groups[0]):
        raise InputError(
            f"This concept has no examples in the table to learn from; give some with {option('more', ...)}."
        )
    columns = bound.remember(pa.concat_tables(groups)).columns
    examples, negatives, yes, no = (remember(rows, columns).in_order() for rows in groups)
    return GivenExamples(
        positives=examples,
        key=origin.key,
        negatives=negatives if negatives.values else None,
        answers=Answers(yes=yes, no=no),
        events=_events_and_days_asked(origin),
        source=origin.source,
        ignored=origin.steering.ignore,
    )


def _events_and_days_asked(origin: Origin) -> Rows:
    """Date the labelled rows of a dated concept. A person judged a row as it was on the day of the answer."""
    if not (origin.options and origin.options.as_of):
        return Rows()
    lead, asked = timedelta(origin.options.lead), dict[tuple, datetime]()
    for label in select(origin.labels, ["answer"]) + select(origin.labels, ["more"], False):
        if day := label.day and min(label.day, origin.options.today or label.day):
            asked |= dict.fromkeys(label.rows.values, datetime.combine(day + lead, time()))
    return Events(origin.key, Events.of(origin).moments | asked).stored()


def _with_own_events(origin: Origin) -> Origin:
    """Keep only the dates of the listed rows and the further examples. The others were no events."""
    dated = (
        label for label in origin.labels if label.how == "list" or (label.how == "more" and label.belongs)
    )
    keys = {row for label in dated for row in label.rows.values}
    return replace(origin, events=origin.events.filter(row[:-1] in keys for row in origin.events.values))


def _news_of_labels(bound: BoundConcept, origin: Origin) -> Iterator[str]:
    before = bound.concept.origin
    for what, belongs in ("example", True), ("negative", False):
        old, new = (labelled_rows(bound, select(one.labels, GIVEN, belongs)) for one in (before, origin))
        # A negative outlives its row, so its absence is no news.
        had = len(before.examples.values) if belongs else len(old)
        if (came := len(bound.without(new, old))) or len(new) != had:
            gone = had + came - len(new)
            yield f"The concept has {counted(len(new), what)}: {came:,} new, and {gone:,} gone."
    then, now = (Events.of(one).moments for one in (before, origin))
    if moved := sum(now.get(key, moment) != moment for key, moment in then.items()):
        yield f"The date has changed for {counted(moved, 'example')}."
    if (more := len(origin.answers) - len(before.answers)) > 0:
        yield f"The concept has {counted(more, 'new answer')}."


def _news_of_table(bound: BoundConcept) -> Iterator[str]:
    """Say how the table has changed for the rule. More rows of the same sort are no news."""
    concept, then = bound.concept, bound.concept.report
    added = set(bound.source.schema.names) - {name for name, _ in concept.origin.columns}
    if added and concept.origin.columns:
        yield f"The table has gained {listed(sorted(map(column_name, added)), 8)}."
    rows, selected = bound.population.count(), bound.source.within(concept.rule).count()
    expected = then.share * rows
    if then.rows and abs(selected - expected) > max(_SHIFT * expected, 3 * sqrt(expected)):
        now = percent(selected / max(rows, 1))
        yield f"The old rule selects {now} of the rows, where it selected {percent(then.share)}."
    covered = np.asarray(bound.passing(bound.seen_examples)).mean() if len(bound.examples) else 0.0
    if then.examples and covered < (1 - _SHIFT / 2) * then.covered / then.examples:
        before = percent(then.covered / then.examples)
        yield f"The old rule covers {percent(covered)} of its examples, where it covered {before}."
