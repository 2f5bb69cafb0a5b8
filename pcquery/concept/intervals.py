"""Intervals around the shares that a concept reports."""

import math

_Z = 1.645  # of a two-sided 90% interval

# The examples that test a rule also chose it, so they tell less than as many fresh rows would: 20 count
# as 12, and 200 as 94. docs/benchmarks.md gives how often the interval then holds.
_EVIDENCE_SCALE = 0.8
_EVIDENCE_EXPONENT = 0.9


def wilson_interval(share: float, trials: float) -> tuple[float, float]:
    centre = share + _Z**2 / (2 * trials)
    width = _Z * math.sqrt(share * (1 - share) / trials + _Z**2 / (4 * trials**2))
    scale = 1 + _Z**2 / trials
    return max(0.0, min(share, (centre - width) / scale)), min(1.0, max(share, (centre + width) / scale))


def recall_interval(recall: float, examples: int, reaching: float = 0.0) -> tuple[float, float]:
    """From so many independent examples. Its upper end is at least `reaching`."""
    low, high = wilson_interval(recall, _EVIDENCE_SCALE * examples**_EVIDENCE_EXPONENT)
    return low, max(high, reaching)
