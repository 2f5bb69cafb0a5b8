"""A concept against the rows that are known to belong."""

from dataclasses import asdict
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.mask import passing
from pcquery.errors import InputError
from pcquery.features.roles import assign_roles
from pcquery.logic.conditions import Rule
from pcquery.matching.examples import match_examples
from pcquery.review.bins import bins, members
from pcquery.review.bound import Row, Subject
from pcquery.review.explain import SHOWN

_LOOKED_AT = 5_000  # rows of each kind, among which the worst mistakes are sought
_MOST_COLUMNS = 60


class Evaluation(TypedDict):
    precision: float
    recall: float
    f1: float
    true_positives: int
    false_positives: int
    false_negatives: int
    wrongly_selected: list[Row]  # those least like the true rows
    missed: list[Row]  # those that fail the most clauses
    matching: dict[str, Any] | None  # how a list of true rows met the table


def against_predicate(subject: Subject, predicate: str) -> Evaluation:
    truth, _ = subject.source.satisfying(predicate)
    total, hits = truth.counts([Rule(), subject.rule])
    if not total:
        raise InputError(f"No row passes {predicate!r}, so there is nothing to compare with; check it.")
    # Draws hash the key, so this one holds every true row of the smaller draw that `_evaluate` makes.
    found = truth.within(subject.rule).sample(2 * _LOOKED_AT, key=subject.key)
    return _evaluate(subject, total, hits, truth.sample(_LOOKED_AT, key=subject.key), found)


def against_list(subject: Subject, given: Any, encoding: str | None = None) -> Evaluation:
    matched = match_examples(
        subject.source, given, subject.concept.origin.key, what="true row", encoding=encoding
    )
    found = matched.rows.filter(passing(subject.rule, matched.rows))
    result = _evaluate(
        subject, len(matched.rows), len(found), subject.spread(matched.rows, _LOOKED_AT), found
    )
    result["matching"] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(matched.matching).items()
    }
    return result


def _evaluate(subject: Subject, total: int, hits: int, truth: pa.Table, found: pa.Table) -> Evaluation:
    """From the counts of true rows and of those selected, and samples of both."""
    chosen = subject.source.within(subject.rule)
    selected = chosen.count()
    wrong = subject.in_order(subject.without(chosen.sample(_LOOKED_AT, key=subject.key), found))
    missed = subject.in_order(truth.filter(pc.invert(passing(subject.rule, truth))))
    failures = [verdicts.count(False) for verdicts in subject.verdicts(missed)]
    return Evaluation(
        precision=hits / selected if selected else 0.0,
        recall=hits / total,
        f1=2 * hits / (selected + total),
        true_positives=hits,
        false_positives=selected - hits,
        false_negatives=total - hits,
        wrongly_selected=subject.shown(_worst(wrong, _surprise(subject, wrong, truth))),
        missed=subject.shown(_worst(missed, np.array(failures))),
        matching=None,
    )


def _worst(rows: pa.Table, badness: np.ndarray) -> pa.Table:
    return rows.take(np.argsort(-badness, kind="stable")[:SHOWN])


def _surprise(subject: Subject, rows: pa.Table, truth: pa.Table) -> np.ndarray:
    """How much rarer each row's cells are among the true rows than in the table, summed over columns."""
    surprise = np.zeros(len(rows))
    for column in assign_roles(subject.sample, key=subject.key)[0][:_MOST_COLUMNS]:
        within = bins(column, subject.sample)
        usual, true, own = (members(column, within, t[column.name]) for t in (subject.sample, truth, rows))
        surprise += np.log((usual.mean(axis=1) + 0.01) / (true.mean(axis=1) + 0.01)) @ own
    return surprise
