"""The figures of a view whose rows are not simply its rule's."""

from dataclasses import replace

import numpy as np

from pcquery.arrow.mask import selected
from pcquery.concept.concept import Concept
from pcquery.concept.precision import wilson_interval
from pcquery.concept.ranking import query_of, score_of
from pcquery.concept.records import Report
from pcquery.data.examples.events import on_their_days
from pcquery.data.examples.matching import match_examples
from pcquery.data.fetching import count_members, eligible, linked_rows, passing_in, score_counts, scores_of
from pcquery.data.source import Source
from pcquery.rules.scorecard import Query


def with_view_figures(concept: Concept, source: Source) -> Concept:
    """Count the view's rows and, where the score cuts them, work out their recall and their ties."""
    report = concept.report.uncounted(concept.ranking)
    if not concept.ranking.changes_rows:
        return replace(concept, report=report)
    query = query_of(concept)
    report, last_score, share_taken = replace(report, in_view=count_members(source, query)), None, 1.0
    if query.top is not None and (cut := _cut_of_top(source, query)):
        last_score, taken, tied = cut
        report, share_taken = replace(report, by_key=taken if taken < tied else 0), taken / tied
    if report.rule_recall is not None and report.covered:
        report = _with_recall(report, _share_of_examples(concept, source, last_score, share_taken), concept)
    return replace(concept, report=report)


def _cut_of_top(source: Source, query: Query) -> tuple[int, int, int] | None:
    """Return the score at which a top is full, how many rows with it are taken, and how many have it."""
    assert query.score is not None and query.top is not None
    rows = eligible(source, query)
    added = dict(score_counts(rows.within(query.added), query.score)) if query.added else {}
    room = query.top - sum(added.values())
    for score, count in score_counts(rows, query.score):
        if (count := count - added.get(score, 0)) >= max(room, 1):
            return score, room, count
        room -= count
    return None


def _share_of_examples(concept: Concept, source: Source, last_score: int | None, share_taken: float) -> float:
    """Return the share of the examples that score well enough for the view, even if it leaves them out.

    One that ties with the last row of a top counts for the share of such rows that the top takes.
    """
    named = concept.origin.examples.readable()
    if not (named.values and set(named.columns) <= set(source.schema.names)):
        return 0.0
    source = replace(source.reading(concept.rule.inputs), time_indexes=concept.origin.time_indexes)
    rows = on_their_days(match_examples(source, named).rows, concept.origin)
    query = query_of(replace(concept, ranking=replace(concept.ranking, new_only=False)))
    weights = np.asarray(selected(query, rows, linked_rows(source, query.needs, rows)), float)
    if last_score is not None:
        scores = scores_of(source, score_of(concept), rows)
        weights *= (scores > last_score) + share_taken * (scores == last_score)
    if query.added:
        weights[np.asarray(passing_in(source, query.added, rows))] = 1
    return float(weights.sum()) / max(len(rows), 1)


def _with_recall(report: Report, share_of_examples: float, concept: Concept) -> Report:
    """Estimate the view's recall from the rule's, halfway between a pessimistic and an optimistic reckoning.

    The first supposes that the score tells nothing. Within the rule, the second goes by the examples that the
    view holds, which flatters it, since the score was fitted to them. Past the rule, it supposes that each
    further slice of the rule's size finds as large a share of what is left as the rule did.
    """
    assert report.rule_recall is not None and report.in_view is not None
    recall, in_view = report.rule_recall, report.in_view
    low, high = report.rule_recall_interval or (recall, recall)
    # Dated examples passed the rule on their own days, and few of them still do.
    left_out = report.covered if concept.ranking.new_only and not concept.origin.events.values else 0
    of_rule = max(report.selected - left_out, 1)
    _, by_examples = wilson_interval(share_of_examples, report.groups or report.examples)
    if in_view <= of_rule:
        least, most = (
            recall * in_view / of_rule,
            recall * share_of_examples * report.examples / report.covered,
        )
        low *= in_view / of_rule
        high = min(high, by_examples)
    else:
        least = recall + (1 - recall) * (in_view - of_rule) / max(report.rows - of_rule, in_view - of_rule)
        most, high = 1 - (1 - recall) ** (in_view / of_rule), max(high, by_examples)
    recall = min((least + most) / 2, 1.0)
    return replace(report, recall=recall, recall_interval=(min(low, recall), max(high, recall)))
