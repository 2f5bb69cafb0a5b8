"""Tell which of a column's texts are spellings of one value, such as ``Jazz`` and ``jazz``.

Letter case, Unicode form and outer spaces make no difference, except that in identifiers only the Unicode
form makes none. A rule still compares texts exactly, so its conditions name every spelling of a value.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from string import whitespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS, tag_lists
from pcquery.data.profile.column_names import name_words
from pcquery.data.profile.contents import FEW, MOSTLY
from pcquery.rules.expressions import Cell, Expression, Linked, SplitText

_IDENTIFIER_WORDS = {"id", "ids", "key", "sku", "token", "hash", "ref"}  # as the last word of a name
_CODE = r"^[^\s@]*\d[^\s@]*$|^[^\s@]{20,}$"
_RANDOM_CASE = r"^\S*([a-z][A-Z]|[A-Z]{2}[a-z])\S*$"


@dataclass(frozen=True)
class Variants:
    """These are the values of one column that have several spellings."""

    spellings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # in order, under each of them

    @classmethod
    def among(cls, expression: Expression, *arrays: pa.Array) -> "Variants":
        """Find the variants among some values of an expression, which may be lists of tags."""
        if (cell := spelled_cell(expression)) is None:
            return cls()
        parts = [array.flatten() if array.type == TAGS else array for array in arrays]
        texts = pc.unique(pa.chunked_array([part.cast(pa.string()) for part in parts])).drop_null()
        keys = _keys(texts)
        if len(pc.unique(keys)) == len(texts):
            return cls()
        if _are_identifiers(cell.label, texts, keys):
            keys = pa.array([unicodedata.normalize("NFC", text) for text in texts.to_pylist()], pa.string())
        by_key = defaultdict(list)
        for text, key in sorted(zip(texts.to_pylist(), keys.to_pylist(), strict=True)):
            by_key[key].append(text)
        return cls({text: tuple(alike) for alike in by_key.values() if len(alike) > 1 for text in alike})

    def merged(self, array: pa.Array) -> pa.Array:
        """Replace each text, or each tag in a list, by the first spelling of its value."""
        if not self.spellings or array.null_count == len(array):
            return array
        if array.type == TAGS:
            lengths = pc.list_value_length(array).fill_null(0).to_numpy()
            return tag_lists(lengths, self.merged(array.flatten()), array.is_null())
        first = pa.array([alike[0] for alike in self.spellings.values()], pa.string())
        return pc.coalesce(first.take(pc.index_in(array, pa.array(list(self.spellings)))), array)

    def spelled_out(self, values: Iterable[Any]) -> tuple[Any, ...]:
        """Return all the spellings of these values, in order."""
        return tuple(sorted({text for value in values for text in self.spellings.get(value, (value,))}))


def spelled_cell(expression: Expression) -> Cell | SplitText | None:
    """Return the cell whose texts or tags an expression gives as they are, here or in a linked table."""
    while isinstance(expression, Linked) and expression.of:
        expression = expression.of
    if isinstance(expression, Cell | SplitText) and expression.type in ("text", "list"):
        return expression
    return None


def common_parts(text: str) -> list[str]:
    """Return the runs of plain letters and digits that a text has in any letter case and normal form."""
    return re.findall("[a-z0-9]+", unicodedata.normalize("NFC", text).lower())


def _keys(texts: pa.Array) -> pa.Array:
    """Give each text the key that all the spellings of its value share."""
    is_other = pc.invert(pc.string_is_ascii(texts))
    others = [
        unicodedata.normalize("NFKC", unicodedata.normalize("NFD", text).casefold())
        for text in texts.filter(is_other).to_pylist()
    ]
    keys = pc.replace_with_mask(pc.ascii_lower(texts), is_other, pa.array(others, pa.string()))
    return pc.ascii_trim(keys, whitespace)


def _are_identifiers(label: str, texts: pa.Array, keys: pa.Array) -> bool:
    """Tell whether a column's distinct texts are identifiers, by its name or by what they look like.

    Codes have digits or are long. Without those, their letter case gives them away, if they are many or all
    of one length: a few names such as iOS and PayPal are neither.
    """
    words = name_words(label.rpartition(".")[2])
    if words == ["code"] or _IDENTIFIER_WORDS.intersection(words[-1:]):
        return True
    if np.mean(pc.match_substring_regex(texts, _CODE)) >= MOSTLY:
        return True
    values = len(pc.unique(keys))
    is_random = 2 * len(pc.unique(keys.filter(pc.match_substring_regex(texts, _RANDOM_CASE)))) >= values
    return is_random and (values > FEW or len(pc.unique(pc.utf8_length(texts))) == 1)
