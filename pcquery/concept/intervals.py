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


def exact_interval(right: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's, which holds at least 90% of the time, whatever the share."""
    return _lower_bound(right, trials), 1 - _lower_bound(trials - right, trials)


def _lower_bound(right: int, trials: int) -> float:
    """The share at which so many right, or more, would come up one time in twenty. By bisection."""
    ways = {
        count: math.lgamma(trials + 1) - math.lgamma(count + 1) - math.lgamma(trials - count + 1)
        for count in range(right, trials + 1)
    }
    low, high = 0.0, right / trials
    while high - low > 1e-6:
        share = (low + high) / 2
        logs = (each + n * math.log(share) + (trials - n) * math.log1p(-share) for n, each in ways.items())
        low, high = (share, high) if sum(map(math.exp, logs)) < 0.05 else (low, share)
    return low


def recall_interval(recall: float, examples: int, reaching: float = 0.0) -> tuple[float, float]:
    """From so many independent examples. Its upper end is at least `reaching`."""
    low, high = wilson_interval(recall, _EVIDENCE_SCALE * examples**_EVIDENCE_EXPONENT)
    return low, max(high, reaching)
