"""Learning a concept again, with all that a person has told it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import sqrt

import numpy as np
import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.records import Audit, Origin, Rows
from pcquery.curate.asking import Judged
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.change import Outcome
from pcquery.curate.precision.audit import audited
from pcquery.errors import InputError, warn
from pcquery.learning import pipeline
from pcquery.learning.fit import Standing
from pcquery.rules.text import column_name, counted, listed, percent

_SHIFT = 0.2  # in the share of the table that the rule selects, from which the table counts as changed


@dataclass(frozen=True)
class Lesson:
    """What is new since the concept was learned."""

    liked: pa.Table
    unlike: pa.Table
    judged: Judged
    refreshed: pa.Table | None = None  # all the examples, where they were read again

    @property
    def teaches(self) -> bool:
        return bool(len(self.liked) or len(self.unlike) or len(self.judged))


def relearned(bound: BoundConcept, lesson: Lesson, is_lost: bool) -> Outcome:
    """Without its corrections. `is_lost` says that the table no longer has the rule's columns."""
    concept, origin = bound.concept, taught(bound, lesson)
    before = concept.origin
    rule, news = before.uncorrected or concept.rule, list(_news(bound, origin))
    by_hand = before.edited or before.options is None
    is_unknown = is_lost or not (concept.report.rows and bound.source.fits(rule))
    # Answers are given to reshape the rule, so then none stands.
    is_open = by_hand or is_unknown or len(lesson.judged)
    if not is_open:
        news += _table_news(bound)
    standing = None if is_open else Standing(rule, has_news=bool(news))
    learned, reason = pipeline.relearn(bound.source, origin, standing)
    if by_hand:
        warn("Relearning replaces the rule that was written by hand; refine --undo brings it back.")
    # A column that is gone stays excluded, in case it comes back.
    learned = replace(
        learned,
        origin=replace(learned.origin, options=bound.options, unpicked=before.unpicked),
        ranking=concept.ranking,
        audit=_unspent(bound, lesson.judged),
        promise=concept.promise,
    )
    card = concept.scorecard
    if standing and not news and learned.clauses == rule.clauses and card and bound.source.fits(card.tests):
        learned = replace(learned, scorecard=card)  # so that a top holds still too
    elif concept.ranking.least_score is not None:
        warn("The score is new, so the view is no longer narrowed by it; run refine --ask --precision again.")
        learned = replace(learned, ranking=replace(concept.ranking, least_score=None), promise=None)
    if (then := concept.report.rows) and (now := learned.report.rows) != then:
        news.append(f"The table has {counted(now, 'row')}, where it had {then:,}.")
    return Outcome(learned, [*news, *filter(None, [reason])])


def taught(bound: BoundConcept, lesson: Lesson) -> Origin:
    """The origin with the lesson in it. The latest word on a row stands."""
    origin, liked, unlike, judged = bound.concept.origin, lesson.liked, lesson.unlike, lesson.judged
    if lesson.refreshed is None and (lost := bound.lost(origin.examples)):
        warn(f"The table no longer holds {counted(len(lost), 'example')}, so the concept forgets them.")
    earlier = bound.examples if lesson.refreshed is None else lesson.refreshed
    refused = pa.concat_tables([unlike, judged.no])
    examples = bound.without(pa.concat_tables([bound.without(earlier, liked), liked]), refused)
    negatives = bound.without(bound.recall(origin.negatives), pa.concat_tables([liked, unlike, judged.rows]))
    if not len(examples):
        raise InputError("This concept has no examples in the table to learn from; give some with --more.")
    both = bound.remember(pa.concat_tables([examples, negatives, unlike]))
    answers = Judged.recalled(bound, origin.answers).then(bound, judged)
    source = origin.source
    if source and len(liked):
        further = pa.concat_tables([bound.without(bound.recall(source.more), liked), liked])
        source = replace(source, more=bound.remember(further))
    return replace(
        origin,
        examples=Rows(both.columns, both.values[: len(examples)]),
        negatives=Rows(both.columns, both.values[len(examples) :]),
        answers=answers.without(bound, pa.concat_tables([examples, unlike])).remembered(bound),
        source=source,
    )


def _news(bound: BoundConcept, origin: Origin) -> Iterator[str]:
    before = bound.concept.origin
    for what, then, old, now in (
        ("example", before.examples, bound.examples, origin.examples),
        ("negative", before.negatives, bound.recall(before.negatives), origin.negatives),
    ):
        new = bound.recall(now)
        came = len(bound.without(new, old))
        if came or (len(new) != len(then.values)):
            gone = len(then.values) + came - len(new)
            yield f"The concept has {counted(len(new), what)}: {came:,} new, and {gone:,} gone."
    if (more := len(origin.answers) - len(before.answers)) > 0:
        yield f"The concept has {counted(more, 'new answer')}."


def _table_news(bound: BoundConcept) -> Iterator[str]:
    """More rows of the same sort are no news."""
    concept, then = bound.concept, bound.concept.report
    added = set(bound.source.schema.names) - {name for name, _ in concept.origin.columns}
    if added and concept.origin.columns:
        yield f"The table has gained {listed(sorted(map(column_name, added)), 8)}."
    rows, selected = bound.population.count(), bound.source.within(concept.rule).count()
    expected = then.share * rows
    if then.rows and abs(selected - expected) > max(_SHIFT * expected, 3 * sqrt(expected)):
        now = percent(selected / max(rows, 1))
        yield f"The old rule selects {now} of the rows, where it selected {percent(then.share)}."
    covered = np.asarray(bound.passing(bound.examples)).mean() if len(bound.examples) else 0.0
    if then.examples and covered < (1 - _SHIFT / 2) * then.covered / then.examples:
        before = percent(then.covered / then.examples)
        yield f"The old rule covers {percent(covered)} of its examples, where it covered {before}."


def _unspent(bound: BoundConcept, learned_from: Judged) -> Audit | None:
    """Answers that a rule was fitted to can no longer audit it."""
    concept: Concept = bound.concept
    held = audited(bound)
    rest = held.without(bound, learned_from.rows)
    if len(rest) == len(held):
        return concept.audit
    return Audit(earlier=rest.remembered(bound)) if len(rest) else None
