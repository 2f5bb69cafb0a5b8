"""Which of a column's words are fillers, and which are forms of one word."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.learning.features.screening import surprise

# English function words, and what is left of contractions. The library's own list for English is far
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
_MIN_LANGUAGE_SHARE = 0.1  # of all the words in a column, that a further language's fillers must make up
_MIN_LANGUAGE_WORDS = 4

# A form joins the others of its word if it is this common among them, unless so many examples lack it that
# chance would explain that less than this often.
_MIN_FORM_SHARE = 0.05
_FORM_LEVEL = 0.05
_SHARED_LETTERS = 3  # at the start of the forms of a word


@dataclass(frozen=True)
class Vocabulary:
    """The different words of a column."""

    words: pa.Array
    rows: np.ndarray  # of the table, that have each
    holders: Mapping[int, set[int]]  # by a word's place, the examples that have it

    @cached_property
    def _languages(self) -> tuple[str, np.ndarray]:
        """The main language, and which words are fillers. A language shows in its fillers."""
        import stop_words

        def listed(fillers: Sequence[str]) -> np.ndarray:
            return np.asarray(pc.is_in(self.words, pa.array(fillers, pa.string())))

        lists = {
            each: listed(stop_words.get_stop_words(each)) for each in sorted(stop_words.AVAILABLE_LANGUAGES)
        }
        found = lists["english"] = listed(_ENGLISH.split())
        found = found | np.asarray(pc.match_substring_regex(self.words, _NO_WORD))
        used = ["english"]
        while True:
            best = max(lists, key=lambda each: self.rows[lists[each] & ~found].sum())
            more = lists[best] & ~found
            if (
                self.rows[more].sum() < _MIN_LANGUAGE_SHARE * self.rows.sum()
                or more.sum() < _MIN_LANGUAGE_WORDS
            ):
                return max(used, key=lambda each: self.rows[lists[each]].sum()), found
            found, used = found | more, [*used, best]

    def families(self) -> list[tuple[str, ...]]:
        """The words that could be a reason, each with its forms, such as refund and refunded."""
        import snowballstemmer

        language, fillers = self._languages
        stem = snowballstemmer.stemmer(language).stemWord if language in snowballstemmer.algorithms() else str
        words = self.words.to_pylist()
        starts = {words[place][:_SHARED_LETTERS] for place in self.holders if not fillers[place]}
        by_stem = defaultdict(list)
        for place in np.flatnonzero(~fillers).tolist():
            word = words[place]
            by_stem[stem(word) if word[:_SHARED_LETTERS] in starts else word].append(place)
        return sorted(
            tuple(words[place] for place in each)
            for forms in by_stem.values()
            for each in self._parted(forms)
        )

    def _parted(self, forms: list[int]) -> list[list[int]]:
        """The forms that the examples use, with those that they may well use. Each other one stands alone."""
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
