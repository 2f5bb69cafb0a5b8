"""Propose terms for the exact search, of the kinds that are too many to try them all.

Those are tags, differences of two columns, and summaries of linked rows. Each is proposed for telling listed
rows from others within some of the pool: first in all of it, and then where the rule so far goes wrong.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import doubles
from pcquery.arrow.joins import feature_values
from pcquery.learning.complete.coding import Term, as_variables, coded_term
from pcquery.learning.complete.pool import Pool
from pcquery.learning.features.candidates import piece_of
from pcquery.learning.features.choice import Features
from pcquery.learning.features.coders import counts_of, once_per_owner, tag_rows, value_counts
from pcquery.learning.features.vocabulary import Vocabulary
from pcquery.learning.kernels.exact.scan import Goal, Style, best_tests, entropy_table
from pcquery.learning.kernels.screening import divergence
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.expressions import Formula, Summary
from pcquery.rules.expressions.dates import is_dated
from pcquery.rules.expressions.formulas import Operand, Operation
from pcquery.rules.rule import Feature

_MAX_TAGS = 40  # of one feature, at a time
_MAX_COMPARED = 40  # columns, of which every two are subtracted
_MAX_DIFFERENCES = 4  # at a time
_MAX_SPREAD_RATIO = 30  # Two numbers are not of a kind if one varies this many times as widely as the other.
_SCREENED_ROWS = 1500  # of each label
_FILTER_COST = 4.0  # nats for each test in a summary's filter, since it was itself fitted to the list


def features_of(features: Features) -> list[Feature]:
    return [*features.given, *features.tried, *features.linked.plain, *features.linked.summaries]


def terms_for(pool: Pool, features: Sequence[Feature], rows: np.ndarray) -> Iterator[Term]:
    """Yield each feature that is no list, and the tags and the differences that stand out in these rows."""
    for feature in features:
        if feature.role == "tags":
            yield from _tags(pool, feature, rows)
        else:
            yield summary_term(feature) if isinstance(feature.expression, Summary) else Term(feature)
    yield from _differences(pool, features, rows)


def summary_term(feature: Feature) -> Term:
    assert isinstance(feature.expression, Summary)
    return Term(feature, cost=_FILTER_COST * len(feature.expression.where))


def summaries_for(pool: Pool, rows: np.ndarray) -> list[Feature]:
    """Search the linked tables anew, for what sets the listed ones of these rows apart."""
    data, (first, linked) = pool.data, pool.batches[0]
    within, listed = rows[: len(first)], pool.labels[: len(first)]
    if data.linking is None or not (within & listed).any() or not (within & ~listed).any():
        return []
    examples, sample = first.filter(within & listed), first.filter(within)
    return features_of(
        data.linking.with_features(Features(), linked, sample, examples, np.ones(len(examples)))
    )


def _tags(pool: Pool, feature: Feature, rows: np.ndarray) -> Iterator[Term]:
    lists = pool.values(feature.expression)
    tags = lists.flatten()
    if not len(names := pc.unique(tags).drop_null().sort()):
        return
    owners = tag_rows(lists)
    numbers = pc.index_in(tags, names).fill_null(len(names)).to_numpy()
    listed, held = (
        np.bincount(once_per_owner(numbers[flags[owners]], owners[flags[owners]]), minlength=len(names) + 1)[
            :-1
        ]
        for flags in (rows & pool.labels, rows)
    )
    evidence = np.abs(
        divergence(listed, np.clip(held / (rows.sum() + 1), 1e-9, 1), (rows & pool.labels).sum())
    )
    others = (rows & ~pool.labels).sum()
    evidence += np.abs(divergence(held - listed, np.clip(held / (rows.sum() + 1), 1e-9, 1), others))
    if piece_of(feature) == "words":
        vocabulary = Vocabulary(names, counts_of(names, value_counts(tags)), {}, len(lists), 0)
        words = pa.array([word for family in vocabulary.families() for word in family], pa.string())
        evidence *= np.asarray(pc.is_in(names, words))
    for place in np.argsort(-evidence, kind="stable")[:_MAX_TAGS].tolist():
        if evidence[place] > 0:
            yield Term(feature, names[place].as_py(), math.log(len(names)))


def _differences(pool: Pool, features: Sequence[Feature], rows: np.ndarray) -> Iterator[Term]:
    """Yield the differences that tell more about these rows than either of their columns does."""
    cells = [one for one in features if one.role == "range" and isinstance(one.expression, Operand)]
    sides = (np.flatnonzero(rows & side) for side in (pool.labels, ~pool.labels))
    places = np.concatenate([side[:: len(side) // _SCREENED_ROWS + 1] for side in sides])
    table, labels = pool.rows.take(places), pool.labels[places]
    if len(cells) < 2 or labels.all() or not labels.any():
        return

    def worths(terms: Sequence[Feature]) -> np.ndarray:
        coded = [coded_term(Term(one), feature_values(one, table)) for one in terms]
        goal = Goal(0, 0, int(labels.sum()), int((~labels).sum()), 0.0)
        scanned = as_variables(coded), np.arange(len(labels)), labels, goal, Style(False, 0)
        return best_tests(*scanned, entropy_table(len(labels)))[0]

    alone = dict(zip(cells, worths(cells), strict=True))
    compared = sorted(cells, key=lambda one: (-alone[one], one.name))[:_MAX_COMPARED]
    spreads = {one: _spread(pool, one) for one in compared}
    pairs = [
        (first, second, Feature(formula, "range"))
        for first, second in combinations(compared, 2)
        if 0
        < max(spreads[first], spreads[second])
        <= _MAX_SPREAD_RATIO * min(spreads[first], spreads[second])
        and (formula := _difference(first, second)).is_valid
    ]
    if not pairs:
        return
    leads = worths([pair[2] for pair in pairs]) - [
        max(alone[first], alone[second], 0) for first, second, _ in pairs
    ]
    for place in np.argsort(-leads, kind="stable")[:_MAX_DIFFERENCES].tolist():
        first, second, feature = pairs[place]
        # The columns are put in the order in which the listed rows have the greater difference.
        gaps = doubles(feature_values(feature, table))
        listed, others = (pc.approximate_median(gaps.filter(side)).as_py() or 0 for side in (labels, ~labels))
        if leads[place] > 0:
            feature = feature if listed >= others else Feature(_difference(second, first), "range")
            yield Term(feature, cost=math.log(len(pairs)))


def _spread(pool: Pool, feature: Feature) -> float:
    """Return how widely a number varies. All dates are of a kind."""
    if feature.type not in NUMBER_TYPES:
        return 1.0
    values = pool.values(feature.expression)
    return float(pc.stddev(doubles(values)).as_py() or 0) if pc.count_distinct(values).as_py() > 2 else 0.0


def _difference(first: Feature, second: Feature) -> Formula:
    """Subtract the second from the first. For dates, that is the days from the second to the first."""
    reads = [Operation("read", cast(Operand, one.expression)) for one in (first, second)]
    if is_dated(first.expression):
        return Formula("", (*reversed(reads), Operation("days")))
    return Formula("", (*reads, Operation("-")))
