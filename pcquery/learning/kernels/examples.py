"""Examples that may come in groups, such as whole albums, whose rows are no independent evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pcquery.learning.kernels.arrays import Doubles, Flags, Ints
from pcquery.learning.kernels.codes import Codes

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
