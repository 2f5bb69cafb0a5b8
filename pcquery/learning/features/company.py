"""Find the words that keep the same company as a rule's own.

Two words for one thing seldom occur in one text, but the texts around them are alike. So a word is promising
if the rows that it would bring in are like the rule's rows in their other words, or if they are examples.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pcquery.learning.features.coders import tag_rows
from pcquery.learning.features.vocabulary import Vocabulary
from pcquery.learning.kernels.screening import surprise

_PRIOR_ROWS = 20  # A word's share of the members is shrunk toward that of the others, as if by so many rows.
_MIN_EVIDENCE = 6.0  # nats
_MIN_SHARE = 0.25  # of the rows that a word brings in, which must seem to belong


def promising_words(
    lists: pa.Array,
    is_member: np.ndarray,
    is_near: np.ndarray,
    is_example: np.ndarray,
    is_known: Callable[[str], bool],
) -> list[str]:
    """Rank the words of the near rows, which a word could bring in. `lists` has each row's words."""
    encoded = lists.flatten().dictionary_encode()
    words, size = encoded.dictionary.to_pylist(), len(encoded.dictionary)
    if not (is_member.any() and is_near.any() and size):
        return []
    rows, places = np.divmod(np.unique(tag_rows(lists) * size + encoded.indices.to_numpy()), size)

    def count(flags: np.ndarray) -> np.ndarray:
        return np.bincount(places, flags, size)

    everywhere, members, near = count(np.ones(len(rows))), count(is_member[rows]), count(is_near[rows])
    real = {word for (word,) in Vocabulary(encoded.dictionary, everywhere, {}, len(lists), 0).families()}
    is_new = np.array([word in real and not is_known(word) for word in words])

    # A word's weight is the log of how much commoner it is among the members, if it is.
    usual = everywhere / len(lists)
    weights = is_new * np.maximum(
        np.log((np.maximum(members - 1, 0) / usual + _PRIOR_ROWS) / (is_member.sum() + _PRIOR_ROWS)), 0
    )
    likeness = np.bincount(rows, weights[places], len(lists))
    typical = max(float(np.median(likeness[is_member])), 1e-9)
    alike = count(is_near[rows] & (likeness[rows] - weights[places] >= typical))
    missed = is_near & is_example
    liked, brought = count(missed[rows]), np.maximum(near, 1)

    chance = np.clip((likeness[is_near] >= typical).mean(), 1e-4, 0.999)
    evidence = surprise(alike, np.full(size, chance), brought) * (alike > 1)
    if missed.any():
        evidence += surprise(liked, np.minimum(brought / is_near.sum(), 0.999), int(missed.sum())) * (
            liked > 1
        )
    # Each example stands for as many rows that belong as each of the members among them does.
    belonging = np.maximum(alike, liked * is_member.sum() / max((is_member & is_example).sum(), 1))
    is_promising = is_new & (evidence >= _MIN_EVIDENCE) & (belonging >= _MIN_SHARE * brought)
    return sorted(
        (words[place] for place in np.flatnonzero(is_promising)),
        key=lambda word: (-evidence[words.index(word)].round(6), word),
    )
