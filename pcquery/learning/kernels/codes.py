"""Examples that may come in groups, such as whole albums, whose rows are no independent evidence.

The kinds of array that the engine passes around.

All that the engine knows of a table: integer codes, and the shape of each variable.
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
    each variable's code for a missing value, or -1.
    """

    sizes: NDArray[np.int64]
    ordered: NDArray[np.int64]
    features: NDArray[np.int64]
    tags: NDArray[np.bool_]
    roundness: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    others: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    reading_costs: NDArray[np.float64] = field(default_factory=lambda: np.zeros(0))
    choice_costs: NDArray[np.float64] | float = 0.0
    screened: NDArray[np.bool_] | bool = False
    missing: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def offsets(self) -> NDArray[np.int64]:
        """Where each variable starts in an array with one entry a code, and where the last ends."""
        return np.concatenate([[0], np.cumsum(self.sizes)]).astype(np.int64)

    @classmethod
    def categorical(cls, sizes: NDArray[np.int64] | list[int]) -> "Domains":
        count = len(sizes)
        return cls(
            np.asarray(sizes, np.int64), np.zeros(count, np.int64), np.arange(count), np.zeros(count, bool)
        )


class Labelled(NamedTuple):
    """Rows that a person was asked about. Unlike examples, they are no fair draw of anything."""

    codes: Codes
    belong: NDArray[np.bool_]

    @property
    def yes(self) -> Codes:
        return self.codes.compress(self.belong, axis=1)

    @property
    def no(self) -> Codes:
        return self.codes.compress(~self.belong, axis=1)


@dataclass(frozen=True)
class Problem:
    """Rows come in a seeded order that depends on their cells alone, so any prefix is a fair sample."""

    domains: Domains
    rows: Codes  # the table, or a uniform sample of it; examples are among the table's rows
    examples: Codes
    negatives: Codes
    table_rows: int  # how many rows the sample stands for
    groups: NDArray[np.int64] | None = None  # a label for each example, where they come in groups
    # The examples as they are to be tested, where the variables were chosen with their help: each lacks
    # what it alone got chosen, so that it is not judged by a model that it has shaped.
    held_out: Codes | None = None
    screening_p_value: float = 1.0  # of the screened variables, allowing for all that were tried
    # A new sample of the table's rows that pass a CNF, and how many it stands for.
    rows_within: Callable[[list[CodeClause]], tuple[Codes, int]] | None = None
    answered: Labelled | None = None

    @property
    def answers(self) -> Labelled:
        return self.answered or Labelled(self.examples[:, :0], np.zeros(0, bool))

    @property
    def tested(self) -> Codes:
        """The examples, for a model that was not fitted to them."""
        return self.examples if self.held_out is None else self.held_out


# A group of k rows counts as k to this power of examples: ten tracks as 1.3, and a thousand orders as 2.
_GROUP_EXPONENT = 0.1


@dataclass(frozen=True)
class Examples:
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
        """Of each group."""
        return np.bincount(self.groups)

    @cached_property
    def weights(self) -> Doubles:
        """How many examples each counts as."""
        return np.power(self.sizes, _GROUP_EXPONENT - 1)[self.groups]

    @property
    def effective(self) -> float:
        """How many examples they count as together."""
        return float(self.weights.sum())

    def taking(self, kept: Flags) -> "Examples":
        return self.of(self.codes.compress(kept, axis=1), self.groups[kept])

    def joined_by(self, codes: Codes) -> "Examples":
        """With further examples, each of which stands alone."""
        groups = np.r_[self.groups, len(self.sizes) + np.arange(codes.shape[1])]
        return Examples(np.concatenate([self.codes, codes], axis=1), groups)

    def one_of_each(self) -> Codes:
        """The first example of each group."""
        return self.codes.take(np.unique(self.groups, return_index=True)[1], axis=1)

    def group_means(self, values: Doubles) -> Doubles:
        """A number for each example as one for each group."""
        return np.bincount(self.groups, values) / self.sizes
