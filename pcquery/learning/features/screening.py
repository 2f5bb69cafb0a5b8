"""Which of a column's words are fillers, and which are forms of one word.

The evidence that examples differ from the table in a feature, where very many features are tried.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_FALSE_DISCOVERIES = 0.25  # the share of the chosen tags that may be accidents; the search weeds those out
# The alternatives to chance, each as likely beforehand. Values are drawn as if after so many of the table's
# rows, or a set of values or a run of bins holds this share of the examples.
_MAX_ENUMERATED = 13  # values, of which every set is weighed
_CONCENTRATIONS = (2.0, 8.0, 32.0)
_RUN_RATES = np.array([0.99, 0.85, 0.55])[:, None, None]


@dataclass(frozen=True)
class Screened:
    chosen: np.ndarray  # places among the candidates, the strongest evidence first
    marginal: np.ndarray  # of each chosen one: whether it would have been missed with one example less


def screened(counts: np.ndarray, shares: np.ndarray, examples: int, tried: int, most: int) -> Screened:
    """Tags by Benjamini and Hochberg's rule. `shares` are of the table, and `tried` counts all tags."""
    evidence = surprise(counts, shares, examples)
    order = np.argsort(-evidence, kind="stable")[:most]
    needed = np.log(tried / (_FALSE_DISCOVERIES * np.arange(1, len(order) + 1)))
    passing = np.flatnonzero(evidence[order] >= needed)
    if not len(passing):
        return Screened(order[:0], np.zeros(0, bool))
    chosen = order[: passing[-1] + 1]
    least = evidence[chosen[-1]] if len(chosen) == most else needed[passing[-1]]
    fewer = surprise(counts[chosen] - 1, shares[chosen], max(examples - 1, 1))
    return Screened(chosen, fewer < least)


def surprise(counts: np.ndarray, shares: np.ndarray, trials: int) -> np.ndarray:
    """In nats, about how unlikely a binomial count is to reach so far above what is expected."""
    rates = np.clip(counts / trials, shares, 1 - 1e-12)
    divergence = trials * (rates * np.log(rates / shares) + (1 - rates) * np.log((1 - rates) / (1 - shares)))
    spread = np.maximum(2 * np.pi * counts * (1 - rates), 1)
    return divergence + 0.5 * np.log(spread) * (divergence > 1)


def category_evidence(counts: np.ndarray, shares: np.ndarray) -> float:
    """The log of a Bayes factor against chance. Random rows reach x less than once in exp(x) draws."""
    seen, total = np.flatnonzero(counts), float(counts.sum())
    factors = [
        math.lgamma(rows) - math.lgamma(rows + total)
        + sum(
            math.lgamma(rows * share + count) - math.lgamma(rows * share) - count * math.log(share)
            for count, share in zip(counts[seen].tolist(), shares[seen].tolist(), strict=True)
        )
        for rows in _CONCENTRATIONS
    ]  # fmt: skip
    if len(counts) > _MAX_ENUMERATED:
        return _log_mean(np.array(factors))
    sets = np.arange(1, 2 ** len(counts) - 1)[:, None] >> np.arange(len(counts)) & 1
    by_size = np.bincount(sets.sum(axis=1))[sets.sum(axis=1)]  # each size is as likely as another
    ratios = _ratios(sets @ counts, sets @ shares, total) + np.log(len(sets) / by_size / (len(counts) - 1))
    return _log_mean(np.array([_log_mean(np.array(factors)), _log_mean(ratios)]))


def range_evidence(counts: np.ndarray, shares: np.ndarray) -> float:
    """The same for bins in order. Runs with just one bound get half the prior."""
    ratios, size = run_ratios(counts, shares), len(counts)
    one_ended = np.r_[
        ratios[:, 0].ravel(), ratios[:, np.arange(1, size), np.arange(size - 2, -1, -1)].ravel()
    ]
    return _log_mean(np.array([_log_mean(ratios), _log_mean(one_ended)]))


def run_ratios(counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Log-likelihood ratios, as [rate, first bin, length - 1], for the runs of bins around a circle."""
    size, total = len(counts), counts.sum()
    places = (np.arange(size)[:, None] + np.arange(size - 1)) % size
    return _ratios(counts[places].cumsum(axis=1), shares[places].cumsum(axis=1), total)


def _ratios(inside: np.ndarray, share: np.ndarray, total: float) -> np.ndarray:
    """For each of `_RUN_RATES`, and each region with so many of the examples and this share of the table."""
    share = share.clip(1e-12, 1 - 1e-12)
    rates = np.maximum(_RUN_RATES, share)
    return inside * np.log(rates / share) + (total - inside) * np.log((1 - rates) / (1 - share))


def _log_mean(logs: np.ndarray) -> float:
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean()))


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
