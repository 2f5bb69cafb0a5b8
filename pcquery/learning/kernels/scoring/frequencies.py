"""How common each code is in the table, and coarser codes for the models that need few."""

from dataclasses import dataclass

import numpy as np

from pcquery.learning.kernels.codes import Codes, Domains, Doubles

_HALF_ROW = 0.5  # Jeffreys' prior, so that no share is 0
_MERGED_BINS = 6  # few enough for a handful of examples to fill
_RARE_SHARE = (
    0.002  # a rarer value may have a code only because an example has it, which a fold must not learn
)


def code_counts(codes: Codes, domains: Domains, weights: Doubles | None = None) -> Doubles:
    """How many rows have each code, with one entry a code."""
    counts = [np.bincount(row, weights, size) for row, size in zip(codes, domains.sizes, strict=True)]
    return np.concatenate(counts).astype(np.float64)


def code_shares(codes: Codes, domains: Domains) -> Doubles:
    """Each code's share of the rows."""
    totals = codes.shape[1] + _HALF_ROW * np.repeat(domains.sizes, domains.sizes)
    return (code_counts(codes, domains) + _HALF_ROW) / totals


def bin_middles(shares: Doubles) -> Doubles:
    """The quantile at the middle of each bin."""
    return (shares.cumsum() - shares / 2) / shares.sum()


@dataclass(frozen=True)
class Coarsening:
    """Fewer codes, for a model that does not know the bins' order: wide bins, and rare values as one."""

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
