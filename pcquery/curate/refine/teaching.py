"""Learning a concept again, with all that a person has told it.

A concept's examples, read again from the table, query, predicate or file that they came from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import sqrt
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.concept.concept import Concept
from pcquery.concept.records import Audit, Origin, Rows
from pcquery.concept.summary import matching_lines
from pcquery.curate.asking import Judged
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.change import Outcome
from pcquery.curate.precision.audit import audited
from pcquery.data.examples.matching import declared_links, match_examples
from pcquery.data.tables import Tables
from pcquery.data.where import population_rule
from pcquery.errors import InputError, PCQueryError
from pcquery.learning import pipeline
from pcquery.learning.fit import Standing
from pcquery.learning.segments import segment_key, segments_of
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.notices import warn
from pcquery.rules.links import Link
from pcquery.rules.text import column_name, counted, listed, percent


def matched(
    bound: BoundConcept, given: Any, encoding: str | None, quietly: bool = False, links: Sequence[Link] = ()
) -> pa.Table:
    found = match_examples(bound.source, given, bound.concept.origin.key, encoding=encoding, links=links)
    if (found.matching.missed or found.matching.ambiguous) and not quietly:
        warn("; ".join(text for _, text in matching_lines("", found.matching)) + ".")
    return found.rows


def refreshed(tables: Tables, bound: BoundConcept, quietly: bool = False) -> pa.Table:
    """With those that `more` added since, and without the rows that a person has refused."""
    origin = bound.concept.origin
    if (source := origin.source) is None:
        raise InputError(
            "This concept does not know where its examples came from, as they were a list in memory or an "
            "earlier release learned it; learn it again from a table, a query or a file."
        )
    if source.form == "where":
        rows = bound.population.satisfying(source.text)[0].sample(
            SAMPLED_EXAMPLES, bound.options.seed, origin.key
        )
    else:
        given = source.text if source.form == "file" else tables.examples(source.text)
        links = declared_links(given, bound.source)
        if source.by is not None:
            segments = segments_of(given, source.by, bound.source, source.encoding)
            alike = [
                each for name, each in segments.items() if segment_key(name) == segment_key(source.segment)
            ]
            if not alike:
                raise InputError(f"The examples no longer have the segment {source.segment!r}; restore it.")
            given = alike[0]
        rows = matched(bound, given, source.encoding, quietly, links)
    rows = pa.concat_tables([rows, bound.without(bound.recall(source.more), rows)])
    rows = rows.filter(bound.passing(rows, population_rule(bound.source, bound.options)))
    return bound.without(
        rows, pa.concat_tables([bound.recall(origin.negatives), bound.recall(origin.answers.no)])
    )


def warn_if_source_changed(tables: Tables, bound: BoundConcept) -> None:
    if bound.concept.origin.source is None:
        return
    try:
        rows = refreshed(tables, bound, quietly=True)
    except PCQueryError as error:
        warn(f"The stored examples are used, and their source can no longer be read. {error}")
        return
    came, gone = len(bound.without(rows, bound.examples)), len(bound.without(bound.examples, rows))
    if came or gone:
        warn(
            f"The source of the examples has changed ({counted(came, 'new row')}, {gone:,} gone), and "
            "relearning uses the stored ones; refine --refresh reads it again."
        )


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
