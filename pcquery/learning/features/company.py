"""Find the words that keep the same company as a rule's own.

Two words for one thing seldom occur in one text, but the texts around them are alike. So a word is promising
if the rows that it would bring in are like the rule's rows in their other words, or if they are examples.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from pcquery.learning.features.coders import tag_rows
from pcquery.learning.features.vocabulary import Vocabulary

_FEW_ROWS = 3  # A word must bring in so many, and each of its shares is shrunk as if by so many more.
_MIN_PROMISE = 0.6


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

    everywhere, members, brought = count(np.ones(len(rows))), count(is_member[rows]), count(is_near[rows])
    is_new = np.array([not is_known(word) for word in words])

    # A row's likeness is the product of its TF-IDF vector with the centroid of the rows that belong.
    belongs, entries = is_member | is_example, (np.log(len(lists) / everywhere) * is_new)[places]
    entries /= np.sqrt(np.bincount(rows, entries**2) + 1e-9)[rows]
    centroid = count(entries * belongs[rows]) / belongs.sum() - count(entries) / len(lists)
    parts = entries * centroid[places]
    likeness = np.bincount(rows, parts, len(lists))
    usual, typical = likeness[is_near].mean(), likeness[belongs].mean()
    by_other_words = count(is_near[rows] * (likeness[rows] - parts - usual)) / max(typical - usual, 1e-9)

    # Each of these three is a rough guess at the share of a word's rows that belong.
    by_company = by_other_words / (brought + _FEW_ROWS)
    rows_an_example = is_member.sum() / max((is_member & is_example).sum(), 1)
    by_examples = count((is_near & is_example)[rows]) / (brought / rows_an_example + _FEW_ROWS)
    by_members = members / (members + brought + _FEW_ROWS)
    promise = (by_company + by_examples + by_members / 2).round(9)

    real = {word for (word,) in Vocabulary(encoded.dictionary, everywhere, {}, len(lists), 0).families()}
    found = np.flatnonzero(is_new & (brought >= _FEW_ROWS) & (promise >= _MIN_PROMISE))
    return [word for _, word in sorted((-promise[place], words[place]) for place in found) if word in real]
