"""Which of a column's words are fillers, and which are forms of one word.

No reader accepts "the" as a reason, however well it fits. "Refund" and "refunded" are one reason.
Pairs of words are not tried, because they measured no better than single words.

Only the English fillers are our own. The lists of other languages also hold real words, such as "cuenta" and
"valeur", and do not say which. So a longer word of such a list counts after all where it behaves as a real
word does: the examples stand out in it, and no unlisted word says the same.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.learning.kernels.screening import surprise
from pcquery.rules.expressions.texts import UNSPACED

# These are English function words, and what is left of contractions. The list in `stop_words` is far
# longer, and has "orders", "computer" and "fire".
_ENGLISH = """
    about above across after again against ain all almost along already also although always am among an and
    another any anybody anyone anything anyway anywhere are aren around as at be because been before behind
    being below besides between both but by can cannot cant could couldn did didn didnt do does doesn doesnt
    doing don done dont during each either else even ever every everyone everything few for from get gets
    getting got had hadn has hasn have haven having he hello her here hers herself hey hi him himself his how
    however if im in into is isn it its itself ive just let ll many may me might mine more most much must my
    myself neither no nor not now of off on once one only onto or other others our ours ourselves out over own
    per please quite rather re really same shall she should shouldn since so some somebody someone something
    somewhere still such than thank thanks that the their theirs them themselves then there these they this
    those though through thus to too toward towards under until up upon ur us ve very via was wasn we were
    weren what whatever when where whether which while who whom whose why will with within without would
    wouldn yet you your yours yourself
"""
_NO_WORD = r"^([a-z]|\d\d?|\p{Hiragana}+|\PL)$"  # a lone letter or mark, a small number, or Japanese endings
# A further language is assumed if its fillers are this share of all the words, and so many of them occur.
_MIN_LANGUAGE_SHARE = 0.1
_MIN_LANGUAGE_WORDS = 4

_MAY_BE_REAL = f"^(.{{4,}}|[{UNSPACED}]{{2}})$"  # articles, pronouns and particles are mostly shorter
_MIN_REAL_LIFT = 3.0  # the examples must have a listed word this many times as often as the table does
# An unlisted word says the same if it is in this share of the listed word's examples, and hardly commoner.
_SAME_SHARE = 0.8

_MIN_FORM_SHARE = 0.05  # a form that is rarer among its word's forms joins them only if examples use it
_FORM_LEVEL = 0.05  # a commoner form joins them unless the examples avoid it, at this level of significance
_SHARED_LETTERS = 3  # the forms of a word start alike, so only words that start like an example's are stemmed


@cache
def _fillers() -> dict[str, pa.Array]:
    """Load the function words of each language."""
    import stop_words

    lists = {name: stop_words.get_stop_words(name) for name in sorted(stop_words.AVAILABLE_LANGUAGES)}
    lists["english"] = _ENGLISH.split()
    return {language: pa.array(words, pa.string()) for language, words in lists.items()}


@dataclass(frozen=True)
class Vocabulary:
    words: pa.Array  # the distinct words of a column
    rows: np.ndarray  # how many of the table's rows have each word
    holders: Mapping[int, set[int]]  # the examples that have each word, by the word's place
    table_rows: int
    examples: int

    def families(self) -> list[tuple[str, ...]]:
        """Return the words that could be a reason, each with its forms, such as refund and refunded."""
        import snowballstemmer

        language, fillers = self._find_fillers()
        stem = snowballstemmer.stemmer(language).stemWord if language in snowballstemmer.algorithms() else str
        words = self.words.to_pylist()
        starts = {words[place][:_SHARED_LETTERS] for place in self.holders if not fillers[place]}
        by_stem = defaultdict(list)
        for place in np.flatnonzero(~fillers).tolist():
            word = words[place]
            by_stem[stem(word) if word[:_SHARED_LETTERS] in starts else word].append(place)
        return sorted(
            tuple(words[place] for place in family)
            for forms in by_stem.values()
            for family in self._group_forms(forms)
        )

    def _find_fillers(self) -> tuple[str, np.ndarray]:
        """Return the main language, which shows in its fillers, and a flag for each word that is a filler."""
        flags = {
            language: np.asarray(pc.is_in(self.words, fillers)) for language, fillers in _fillers().items()
        }
        found = certain = flags["english"] | np.asarray(pc.match_substring_regex(self.words, _NO_WORD))
        used, least = ["english"], _MIN_LANGUAGE_SHARE * self.rows.sum()
        while True:
            best = max(flags, key=lambda language: self.rows[flags[language] & ~found].sum())
            more = flags[best] & ~found
            if self.rows[more].sum() < least or more.sum() < _MIN_LANGUAGE_WORDS:
                break
            found, used = found | more, [*used, best]
        if len(used) > 1:
            found[self._real_words(found & ~certain, ~found)] = False
        return max(used, key=lambda language: self.rows[flags[language]].sum()), found

    def _real_words(self, listed: np.ndarray, unlisted: np.ndarray) -> list[int]:
        """Return the places of the listed words that behave as real ones."""
        liked = np.zeros(len(self.words), int)
        liked[list(self.holders)] = list(map(len, self.holders.values()))
        shares = np.clip(self.rows, 1, self.table_rows) / (self.table_rows + 1)
        stands_out = (
            np.asarray(pc.match_substring_regex(self.words, _MAY_BE_REAL))
            & (liked >= _MIN_REAL_LIFT * shares * self.examples)
            & (surprise(liked, shares, self.examples) >= math.log(len(self.words)))
        )

        def has_stand_in(word: int) -> bool:
            least = _SAME_SHARE * liked[word]
            others = np.flatnonzero(unlisted & (liked >= least) & (_SAME_SHARE * shares <= shares[word]))
            return any(len(self.holders[word] & self.holders[other]) >= least for other in others.tolist())

        return [word for word in np.flatnonzero(listed & stands_out).tolist() if not has_stand_in(word)]

    def _group_forms(self, forms: list[int]) -> list[list[int]]:
        """Group the forms that the examples use with those that they may well use. Any other stands alone."""
        held = {form: self.holders.get(form, set()) for form in forms}
        if len(forms) < 2 or not (examples := len(set().union(*held.values()))):
            return [[form] for form in forms]
        main, total = max(forms, key=lambda form: len(held[form])), max(self.rows[forms].sum(), 1)

        def joins(form: int) -> bool:
            share, used = self.rows[form] / total, len(held[form] - held[main])
            if share < _MIN_FORM_SHARE:
                return used > 1
            lacking = surprise(np.array([examples - used]), np.array([max(1 - share, 1e-9)]), examples)
            return bool(lacking[0] < -math.log(_FORM_LEVEL))

        together = [form for form in forms if form == main or joins(form)]
        return [together, *([form] for form in forms if form not in together)]
