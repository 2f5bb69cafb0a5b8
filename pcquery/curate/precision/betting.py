"""A test that a set of rows has some precision, which may be looked at after every answer.

It bets against "the precision is lower" on rows that are drawn without replacement (Waudby-Smith and Ramdas,
2020). If the precision is lower, the chance that its wealth ever grows tenfold is at most one in ten.
"""

import math
from collections.abc import Iterable
from itertools import count

_PROOF = 10.0  # This wealth gives 90% confidence.
_HOPELESS = 0.01  # From this wealth on, it would take more answers than it is fair to ask for.
_STAKES = (0.2, 0.4, 0.6, 0.9)  # The wealth is split evenly, and each part stakes this share of itself.


def verdict(answers: Iterable[bool], precision: float, rows: float) -> bool | None:
    """Say whether the answers, in order, prove the precision of so many rows. `None` asks for more."""
    wealths, right = [1.0] * len(_STAKES), 0
    for drawn, answer in enumerate(answers):
        needed = (precision * rows - right) / max(
            rows - drawn, 1
        )  # The rows not yet drawn need this precision.
        if needed > 1:
            return False
        wealths = [
            part * (1 - stake + stake * answer / needed) for part, stake in zip(wealths, _STAKES, strict=True)
        ]
        right += answer
        wealth = sum(wealths) / len(wealths)
        if wealth >= _PROOF or right >= precision * rows:
            return True
        if wealth < _HOPELESS:
            return False
    return None


def supported(answers: list[bool], rows: float) -> float:
    """Return the highest precision, in whole percent, that these answers prove."""
    return next((points / 100 for points in range(99, 0, -1) if verdict(answers, points / 100, rows)), 0.0)


def fewest_answers(precision: float) -> int:
    """Return how many answers prove the precision of very many rows, if all of them are yes."""
    growths = [math.log(1 - stake + stake / precision) for stake in _STAKES]
    return next(
        n for n in count(1) if sum(math.exp(n * growth) for growth in growths) >= _PROOF * len(growths)
    )
