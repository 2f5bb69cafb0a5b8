"""Measure a concept against the rows that are known to belong."""

import os
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.bins import bins, in_bins
from pcquery.curate.inspect.explain import SHOWN
from pcquery.curate.results import Evaluation
from pcquery.data.examples.matching import match_examples
from pcquery.data.profile.roles import assign_roles
from pcquery.data.sampling import sample_of
from pcquery.data.tables import Tables
from pcquery.errors import InputError, PCQueryError
from pcquery.files.opening import is_table_file

_COMPARED_ROWS = 5_000  # rows of each kind, among which the worst mistakes are sought
_MAX_COMPARED_FEATURES = 60


def evaluate(bound: BoundConcept, truth: Any, tables: Tables, encoding: str | None) -> Evaluation:
    """Compare the view with `truth`: a list of rows in any form, or else text that is a SQL predicate."""
    if isinstance(truth, str) and not (os.path.exists(truth) or is_table_file(truth)):
        try:
            truth = tables.source(truth)
        except PCQueryError:
            if truth.isidentifier() and truth.lower() not in map(str.lower, bound.source.schema.names):
                raise
            return _against_predicate(bound, truth)
    return _against_list(bound, truth, encoding)


def _against_predicate(bound: BoundConcept, predicate: str) -> Evaluation:
    truth, _ = bound.source.satisfying(predicate, bound.options.today)
    in_view, _ = bound.members.satisfying(predicate, bound.options.today)
    total, hits = truth.count(), in_view.count()
    if not total:
        raise InputError(f"No row passes {predicate!r}, so there is nothing to compare with; check it.")
    # Draws hash the key, so this one holds every true row of the smaller draw that `_evaluate` makes.
    found = sample_of(in_view, 2 * _COMPARED_ROWS, key=bound.key)
    return _evaluate(bound, total, hits, sample_of(truth, _COMPARED_ROWS, key=bound.key), found)


def _against_list(bound: BoundConcept, given: Any, encoding: str | None) -> Evaluation:
    key = bound.concept.origin.key
    matched = match_examples(bound.source, given, key, what="true row", encoding=encoding)
    truth, found = matched.rows, matched.rows.filter(bound.in_view(matched.rows))
    result = _evaluate(bound, len(truth), len(found), bound.spread(truth, _COMPARED_ROWS), found)
    result["matching"] = {
        name: list(value) if isinstance(value, tuple) else value
        for name, value in asdict(matched.matching).items()
    }
    return result


def _evaluate(bound: BoundConcept, total: int, hits: int, truth: pa.Table, found: pa.Table) -> Evaluation:
    """Work out the figures from `total` true rows, of which the view selects `hits`.

    `truth` is a sample of the true rows, and `found` is a sample of the selected ones among them.
    """
    selected = bound.members.count()
    wrong = bound.in_order(bound.without(sample_of(bound.members, _COMPARED_ROWS, key=bound.key), found))
    missed = bound.in_order(truth.filter(~bound.in_view(truth)))
    failures = [verdicts.count(False) for verdicts in bound.verdicts(missed)]
    return Evaluation(
        precision=hits / selected if selected else 0.0,
        recall=hits / total,
        f1=2 * hits / (selected + total),
        true_positives=hits,
        false_positives=selected - hits,
        false_negatives=total - hits,
        wrongly_selected=bound.shown(_worst(wrong, _surprise(bound, wrong, truth))),
        missed=bound.shown(_worst(missed, np.array(failures))),
        matching=None,
    )


def _worst(rows: pa.Table, badness: np.ndarray) -> pa.Table:
    return rows.take(np.argsort(-badness, kind="stable")[:SHOWN])


def _surprise(bound: BoundConcept, rows: pa.Table, truth: pa.Table) -> np.ndarray:
    """Sum, over each row's cells, how much rarer they are among the true rows than in the table."""
    surprise = np.zeros(len(rows))
    for feature in assign_roles(bound.sample, key=bound.key)[0][:_MAX_COMPARED_FEATURES]:
        within = bins(feature, bound.sample)
        usual, true, own = (in_bins(feature, within, table) for table in (bound.sample, truth, rows))
        surprise += np.log((usual.mean(axis=1) + 0.01) / (true.mean(axis=1) + 0.01)) @ own
    return surprise
