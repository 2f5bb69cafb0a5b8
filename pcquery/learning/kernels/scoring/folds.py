"""Cross-validation: every model is fitted to all the examples, and again without each fold of them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.codes import Doubles, Flags, Ints

# Maps a limit on the examples to the number of folds and of refits of the box model. Boxes are slow to
# fit, so one refit leaves out several folds and serves them all; the second number divides the first.
# The more examples there are, the less it matters that a fold's model lacks some.
_FOLD_COUNTS = {60: (10, 5), 200: (6, 3), math.inf: (6, 2)}


@dataclass(frozen=True)
class Folds:
    """Says which fold holds out each example, with its whole group. A lone group cannot be held out."""

    of_example: Ints
    count: int
    box_refits: int
    first_tested: int = 0  # the row at which the examples start, in the form in which they are tested

    @classmethod
    def of(cls, groups: Ints, first_tested: int = 0) -> "Folds":
        examples = int(groups.max()) + 1
        count, refits = next(counts for limit, counts in _FOLD_COUNTS.items() if examples <= limit)
        possible = examples if examples > 1 else 0
        return cls(groups % count, min(count, possible), min(refits, possible), first_tested)

    def training_sets(self) -> list[Flags]:
        """Flag the examples that each model is fitted to. The model of all of them comes first."""
        return [self.of_example != fold for fold in range(-1, self.count)]

    def box_training_sets(self) -> list[Flags]:
        """Flag the examples of each refit of the box model. Fold f is served by refit ``f % box_refits``."""
        return [self.of_example % self.box_refits != refit for refit in range(self.box_refits)]

    def held_out(self, values: "CrossValidated") -> Doubles:
        """Pick each example's value under the model that never saw it."""
        if not self.count:
            return np.zeros(0)
        return values.by_fold[self.of_example, self.first_tested + np.arange(len(self.of_example))]


@dataclass(frozen=True)
class CrossValidated:
    """A number for each row, from each model."""

    full: Doubles  # from the model of all the examples
    by_fold: Doubles  # [fold, row]

    @classmethod
    def of(cls, by_model: Iterable[Doubles]) -> "CrossValidated":
        full, *by_fold = by_model
        return cls(full, np.array(by_fold).reshape(len(by_fold), len(full)))

    def __iter__(self) -> Iterator[Doubles]:
        return iter((self.full, *self.by_fold))

    def map(self, change: Callable[[Doubles], Doubles]) -> "CrossValidated":
        return self.of(map(change, self))

    def __add__(self, other: "CrossValidated") -> "CrossValidated":
        return CrossValidated(self.full + other.full, self.by_fold + other.by_fold)

    def __mul__(self, factor: float) -> "CrossValidated":
        return CrossValidated(self.full * factor, self.by_fold * factor)

    def mixed(self, other: "CrossValidated", weight: float) -> "CrossValidated":
        """Return the weighted mean of the two, in which `other` has this weight."""
        return self * (1 - weight) + other * weight
