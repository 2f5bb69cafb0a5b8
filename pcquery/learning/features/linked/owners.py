"""The sampled rows and the examples, as the owners of linked rows."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from pcquery.arrow.joins import Reached
from pcquery.arrow.linked import LinkedRows
from pcquery.rules.joins import JoinPath

_ORDER_SEED = 0


@dataclass(frozen=True)
class Owners:
    """Each different key by which a path is entered, and then one for the rows whose key finds nothing."""

    of_rows: np.ndarray  # the owner of each sampled row
    of_examples: np.ndarray
    rows: np.ndarray  # each owner's share of the table
    examples: np.ndarray  # and how many examples it counts as
    floor: float  # added to a share of the table, since a sample cannot show that a region is empty

    @classmethod
    def of(
        cls, linked: LinkedRows, path: JoinPath, sample: pa.Table, examples: pa.Table, weights: np.ndarray
    ) -> "Owners":
        size = linked.reached(path[:1]).size + 1
        of_rows, of_examples = (linked.owners_of(path, each) % size for each in (sample, examples))
        shares = np.bincount(of_rows, minlength=size) / len(sample)
        return cls(of_rows, of_examples, shares, np.bincount(of_examples, weights, size), 0.5 / len(sample))

    def some(self, reached: Reached, rows: int, owners: int) -> np.ndarray:
        """Flags for a fair draw of so many sampled owners, or of more if they have fewer linked rows."""
        sampled = np.random.default_rng(_ORDER_SEED).permutation(np.flatnonzero(self.rows[:-1]))
        count = max(owners, int(np.searchsorted(reached.counts[sampled].cumsum(), rows)) + 1)
        flags = np.zeros(len(self.rows), bool)
        flags[sampled[:count]] = True
        return flags

    def thinned(self, kept: np.ndarray) -> "Owners":
        """Where the `kept` ones stand for all that have linked rows."""
        scale = self.rows[:-1].sum() / max(self.rows[kept].sum(), self.floor)
        return replace(
            self, rows=np.r_[(self.rows * kept * scale)[:-1], self.rows[-1]], floor=self.floor * scale
        )


def divergence(liked: np.ndarray, shares: np.ndarray, examples: float) -> np.ndarray:
    """In nats, how well regions explain the examples: with so many of them, and these shares of the table.

    It is negative for a region that the examples avoid.
    """
    rates, shares = (np.minimum(np.maximum(each, 1e-9), 1 - 1e-9) for each in (liked / examples, shares))
    nats = examples * (rates * np.log(rates / shares) + (1 - rates) * np.log((1 - rates) / (1 - shares)))
    return np.where(rates > shares, nats, -nats)
