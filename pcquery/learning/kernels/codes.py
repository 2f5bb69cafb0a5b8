"""All that the kernels know of a table: its rows as integer codes, and the shape of each variable.

The features are coded into these types before any kernel runs, so this module must not import numba.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Codes = NDArray[np.uint16]  # [variable, row], C-contiguous, so that rows are innermost

# A clause maps a variable to the codes that satisfy it, as the bits of an int. A CNF is a list of them.
CodeClause = dict[int, int]

# A group of k rows counts as k to this power: ten tracks as 1.3, and a thousand orders as 2.
_GROUP_EXPONENT = 0.1

_HALF_ROW = 0.5  # Jeffreys' prior, so that no share is 0
_MERGED_BINS = 6  # few enough for a handful of examples to fill
# A rarer value may have a code only because an example has it, which a fold must not learn.
_RARE_SHARE = 0.002


@dataclass(frozen=True)
class Domains:
    """The codes of each variable.

    A variable has `sizes` codes. The first `ordered` of them are bins in rising order, and a clause
    takes one run of bins or all but one run; for a category it is 0. Any code after the bins stands
    for a missing value. A tag is a variable of two codes, 1 where the row has it, and the tags of
    one feature share their number in `features`.

    The search for clauses also uses `roundness`, which has an entry a code and is larger the rounder
    the cut below that bin is; `others`, each variable's code for all its rare values, or -1;
    `reading_costs`, the nats that a test of each variable costs for being hard to read; and
    `choice_costs`, those that a tag costs for having been chosen among more than are here. A variable
    is `screened` if it is here only because the examples stand out in it. The scorecard uses `missing`,
    each variable's code for a missing value, or -1. The variables that read one column, as a date and its
    weekday do, share their number in `columns`; by default, each feature is a column.
    """

    sizes: Ints
    ordered: Ints
    features: Ints
    tags: Flags
    roundness: Doubles = field(default_factory=lambda: np.zeros(0))
    others: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    reading_costs: Doubles = field(default_factory=lambda: np.zeros(0))
    choice_costs: Doubles | float = 0.0
    screened: Flags | bool = False
    missing: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    closeness: dict[int, Doubles] = field(default_factory=dict)  # for each such variable, that of each bin

    def __post_init__(self) -> None:
        if not len(self.columns):
            object.__setattr__(self, "columns", self.features)

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def offsets(self) -> Ints:
        """Return where each variable starts in an array with one entry a code, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)

    @classmethod
    def categorical(cls, sizes: Ints | list[int]) -> "Domains":
        count = len(sizes)
        return cls(
            np.asarray(sizes, np.int64), np.zeros(count, np.int64), np.arange(count), np.zeros(count, bool)
        )


class Labelled(NamedTuple):
    """Rows that a person was asked about. Unlike examples, they are not a random draw."""

    codes: Codes
    belong: Flags

    @property
    def yes(self) -> Codes:
        return self.codes.compress(self.belong, axis=1)

    @property
    def no(self) -> Codes:
        return self.codes.compress(~self.belong, axis=1)


@dataclass(frozen=True)
class Problem:
    """The input of a method.

    Rows come in a seeded order that depends on their cells alone, so any prefix is a fair sample.
    """

    domains: Domains
    rows: Codes  # the table, or a uniform sample of it; examples are among the table's rows
    examples: Codes
    negatives: Codes
    table_rows: int  # how many rows the sample stands for
    groups: Ints | None = None  # a label for each example, where they come in groups
    # Leave-one-out codes of the examples: each value that passed screening only because of this example is
    # blanked, so that the example is not judged by a model that it has shaped.
    held_out: Codes | None = None
    screening_p_value: float = 1.0  # of the screened variables, allowing for all that were tried
    # Fetches a new sample of the rows that pass a CNF, and says how many rows it stands for.
    rows_within: Callable[[list[CodeClause]], tuple[Codes, int]] | None = None
    answered: Labelled | None = None
    known_share: float | None = None  # of the table that belongs, where a complete list tells it

    @property
    def answers(self) -> Labelled:
        return self.answered or Labelled(self.examples[:, :0], np.zeros(0, bool))

    @property
    def tested(self) -> Codes:
        """Return the examples in the form in which a model that was not fitted to them is tested."""
        return self.examples if self.held_out is None else self.held_out


@dataclass(frozen=True)
class Examples:
    """Examples that may come in groups, such as whole albums, whose rows are not independent evidence."""

    codes: Codes
    groups: Ints  # of each example, numbered from 0 in the order of first appearance

    @classmethod
    def of(cls, codes: Codes, labels: np.ndarray | None = None) -> "Examples":
        """Examples with the same label are one group. Without labels, each stands alone."""
        if labels is None:
            return cls(codes, np.arange(codes.shape[1]))
        _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
        return cls(codes, first.argsort().argsort()[inverse])

    def __len__(self) -> int:
        return len(self.groups)

    @cached_property
    def sizes(self) -> Ints:
        """Return the number of examples in each group."""
        return np.bincount(self.groups)

    @cached_property
    def weights(self) -> Doubles:
        """Return how much each example counts, which is less than 1 in a group."""
        return np.power(self.sizes, _GROUP_EXPONENT - 1)[self.groups]

    @property
    def effective(self) -> float:
        """Return how many independent examples they are worth together."""
        return float(self.weights.sum())

    def subset(self, kept: Flags) -> "Examples":
        return self.of(self.codes.compress(kept, axis=1), self.groups[kept])

    def extended(self, codes: Codes) -> "Examples":
        """Append further examples, each as a group of its own."""
        groups = np.r_[self.groups, len(self.sizes) + np.arange(codes.shape[1])]
        return Examples(np.concatenate([self.codes, codes], axis=1), groups)

    def first_of_each_group(self) -> Codes:
        return self.codes.take(np.unique(self.groups, return_index=True)[1], axis=1)

    def group_means(self, values: Doubles) -> Doubles:
        """Average the examples' values within each group."""
        return np.bincount(self.groups, values) / self.sizes


def code_counts(codes: Codes, domains: Domains, weights: Doubles | None = None) -> Doubles:
    """Count the rows that have each code, in an array with one entry a code."""
    counts = [np.bincount(row, weights, size) for row, size in zip(codes, domains.sizes, strict=True)]
    return np.concatenate(counts).astype(np.float64)


def code_shares(codes: Codes, domains: Domains) -> Doubles:
    """Return each code's share of the rows."""
    totals = codes.shape[1] + _HALF_ROW * np.repeat(domains.sizes, domains.sizes)
    return (code_counts(codes, domains) + _HALF_ROW) / totals


def row_sums(by_code: Doubles, codes: Codes, domains: Domains) -> Doubles:
    """Sum the entries of each row's codes. The codes lie along the last axis, and so will the rows."""
    entries = np.ascontiguousarray(by_code.T)
    sums = np.zeros((codes.shape[1], *entries.shape[1:]))
    for column, offset in zip(codes, domains.offsets, strict=False):
        sums += entries[offset:].take(column, axis=0)
    return sums.T


def bin_middles(shares: Doubles) -> Doubles:
    """Return the quantile at the middle of each bin."""
    return (shares.cumsum() - shares / 2) / shares.sum()


@dataclass(frozen=True)
class Coarsening:
    """A mapping to fewer codes, for a model that does not know the bins' order.

    It merges bins into a few wide ones, and rare values into one.
    """

    lookups: list[np.ndarray]  # for each variable, the coarse code of each code

    @classmethod
    def of(cls, shares: Doubles, domains: Domains) -> "Coarsening":
        lookups = []
        for offset, size, bins, other in zip(
            domains.offsets, domains.sizes, domains.ordered, domains.others, strict=False
        ):
            own, merged = shares[offset : offset + size], np.arange(size)
            if bins > _MERGED_BINS:
                merged[:bins] = bin_middles(own[:bins]) * _MERGED_BINS
            elif size > 2 and not bins:
                merged[own < _RARE_SHARE] = other
            lookups.append(
                (np.unique(merged, return_inverse=True)[1] if size > 2 else merged).astype(np.uint16)
            )
        return cls(lookups)

    @property
    def domains(self) -> Domains:
        return Domains.categorical([int(lookup.max()) + 1 for lookup in self.lookups])

    def __call__(self, codes: Codes) -> Codes:
        return np.array([lookup.take(row) for lookup, row in zip(self.lookups, codes, strict=True)])
