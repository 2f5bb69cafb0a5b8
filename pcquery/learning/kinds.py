"""Whether a further column of the examples parts them into kinds that plainly differ."""

import shlex
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pcquery.data.examples.finding import row_labels
from pcquery.learning.kernels.codes import Problem
from pcquery.rules.text import column_name

_MAX_KINDS = 12
_EXAMPLES_A_KIND = 5  # on average, at least
_BINS = 4
_EVIDENCE = 5.0  # nats, beyond what the Bayesian information criterion asks
_EXPLAINED = 0.4  # the share of the entropy of the kinds that one variable must tell


def kind_hints(further: pa.Table, problem: Problem) -> Iterator[str]:
    """`further` has a row for each of the problem's examples, in their order."""
    for name in further.schema.names:
        kinds = row_labels(further.select([name]), further[:0], forgiving=True)
        count = len(np.unique(kinds))
        if 1 < count <= min(_MAX_KINDS, len(kinds) / _EXAMPLES_A_KIND) and _differ(kinds, problem):
            yield (
                f"The examples' {column_name(name)} parts them into {count} kinds that plainly differ; "
                f"to learn a rule for each, add --by {shlex.quote(name)}."
            )
            return


def _differ(kinds: np.ndarray, problem: Problem) -> bool:
    size, entropy = len(kinds), _entropy(kinds)
    for codes, bins in zip(problem.examples, problem.domains.ordered, strict=True):
        coarse = np.searchsorted(np.sort(codes), codes) * _BINS // size if bins > _BINS else codes.astype(int)
        told = entropy + _entropy(coarse) - _entropy(coarse * (kinds.max() + 1) + kinds)
        freedom = (len(np.unique(coarse)) - 1) * (len(np.unique(kinds)) - 1)
        if told > _EXPLAINED * entropy and size * told > freedom * np.log(size) / 2 + _EVIDENCE:
            return True
    return False


def _entropy(labels: np.ndarray) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(shares * np.log(shares)).sum())
