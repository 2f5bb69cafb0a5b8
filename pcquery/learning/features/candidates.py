"""Codes for the features that are tried unaided, of which only those that stand out are kept.

A feature that is kept thanks to an example must not be used to judge that example. So each says which
examples it would have been missed without, and those are tested as if it were not there.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import UNLINKED, LinkedRows, feature_values
from pcquery.learning.features.coders import Coder, RangeCoder, TagCoder, coder_for, rows_with, value_counts
from pcquery.learning.features.screening import (
    Vocabulary,
    category_evidence,
    range_evidence,
    run_ratios,
    surprise,
)
from pcquery.rules.expressions import TextPieces
from pcquery.rules.expressions.linked import Linked, Summary
from pcquery.rules.rule import Feature, whole_text

MAX_PIECES = 48  # of one feature
_USUAL_COST = 3.0  # a feature that is harder to read than this needs as many more nats of evidence
_FILTER_COST = 3.0  # nats, for each test of a filter, which was itself fitted to the examples
_TAIL_TO_FACTOR = 1.5  # nats by which a tail probability overstates a Bayes factor
_MIN_SURPRISE = 3.0  # nats, for each further piece of a feature that has one beyond doubt
_MIN_AVOIDANCE = 6.0  # the same for one that the examples avoid, which reads less well as a reason
_MIN_EXAMPLES = 2  # with a piece, in as many different texts; else it only names one text
_AVOIDED = 0.2  # a piece counts as avoided if the examples have it less than this share as often as usual


@dataclass(frozen=True)
class Candidate:
    coder: Coder
    evidence: float  # in nats, against chance, allowing for the choice of values, cuts or pieces
    is_kept: bool
    tried: int  # the number of features among which it was screened
    marginal_codes: tuple[int, ...] = ()  # an example with such a code is what got the feature kept


@dataclass(frozen=True)
class Screen:
    sample: pa.Table
    examples: pa.Table
    groups: np.ndarray  # a label for each example
    tried: int
    fine: bool
    linked: LinkedRows = UNLINKED

    def candidate(self, feature: Feature) -> Candidate | None:
        table, own = (feature_values(feature, rows, self.linked) for rows in (self.sample, self.examples))
        if feature.role == "tags":
            return self._of_tags(feature, table, own)
        if (coder := coder_for(feature, table, own, self.groups, fine=self.fine)) is None:
            return None
        assert not isinstance(coder, TagCoder)
        _, groups, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        counts = np.bincount(coder.encode(own)[0], 1 / sizes[groups], coder.size).round(9)
        rows = np.bincount(coder.encode(table)[0], minlength=coder.size) + 0.5
        shares = rows / rows.sum()
        expression = feature.expression
        fitting = _FILTER_COST * len(expression.where) if isinstance(expression, Summary) else 0.0
        reading = 0 if isinstance(expression, Summary) else max(expression.reading_cost - _USUAL_COST, 0)
        needed = math.log(self.tried) + reading + fitting
        weigh = range_evidence if isinstance(coder, RangeCoder) else category_evidence
        if (evidence := weigh(counts, shares)) < needed:
            return Candidate(coder, evidence - fitting, False, self.tried, tuple(range(coder.size)))
        is_close = evidence + math.log(shares.min()) < needed  # no example is worth more than that
        codes = np.flatnonzero(counts * is_close).tolist()
        fewer = np.maximum(counts - np.eye(coder.size), 0)
        marginal = [code for code in codes if weigh(fewer[code], shares) < needed]
        if isinstance(coder, RangeCoder) and feature.expression.domain and coder.bins > 2:
            turn = _turn(counts[: coder.bins], shares[: coder.bins])
            marginal = [(code - turn) % coder.bins if code < coder.bins else code for code in marginal]
            coder = replace(coder, turn=turn)
        return Candidate(coder, evidence - fitting, True, self.tried, tuple(marginal))

    def _of_tags(self, feature: Feature, table: pa.Array, own: pa.Array) -> Candidate | None:
        tags = _TagCounts.of(feature, table, own, self)
        if not len(tags.forms):
            return None
        examples, tried = len(np.unique(self.groups)), len(tags.forms)
        avoided = (tags.liked < _AVOIDED * examples * tags.shares) & (tags.liked != 1)
        shared = tags.liked * (np.minimum(tags.texts, tags.liked) >= _MIN_EXAMPLES)
        counts = np.where(avoided, examples - tags.liked, shared)
        shares = np.where(avoided, 1 - tags.shares, tags.shares)
        evidence = surprise(counts, shares, examples)
        fewer = surprise(counts - 1, shares, max(examples - 1, 1))
        needed = math.log(tried * self.tried)
        is_kept = bool(evidence.max() >= needed)
        chosen = np.argsort(-evidence, kind="stable")[: MAX_PIECES if is_kept else 1]
        bars = np.where(avoided, _MIN_AVOIDANCE, _MIN_SURPRISE)
        chosen = chosen[evidence[chosen] >= np.minimum(bars[chosen], evidence.max())]
        is_partition = len(chosen) == tried and abs(tags.shares.sum() - 1) < 0.01  # each row has one of them
        if is_partition and 2 * avoided.sum() >= tried > avoided.sum():
            chosen = chosen[~avoided[chosen]]  # "is flac" reads better than "is not mp3"
        least = evidence[chosen[-1]] if len(chosen) == MAX_PIECES else _MIN_SURPRISE
        marginal = ((fewer < least) | (counts <= _MIN_EXAMPLES))[chosen] & ~avoided[chosen]
        if fewer.max() < needed and (evidence >= needed).sum() < 2:  # the whole feature hangs on one tag
            marginal[0] = True
        order = np.argsort(chosen)
        forms = tuple(tags.forms[place] for place in chosen[order])
        coder = TagCoder(
            replace(feature, values=tuple(sorted(form for each in forms for form in each))),
            kept=pa.array([each[0] for each in forms]),
            has_missing=bool(table.null_count or own.null_count),
            marginal=marginal[order],
            choice_cost=math.log(tags.shares.sum() / tags.shares[chosen].sum()),
            forms=forms,
        )
        return Candidate(
            coder, float(evidence.max()) - math.log(tried) - _TAIL_TO_FACTOR, is_kept, self.tried
        )


@dataclass(frozen=True)
class _TagCounts:
    """The tags that could be a reason, in sorted order. The forms of a word are one tag."""

    forms: list[tuple[str, ...]]
    shares: np.ndarray  # of the table's rows
    liked: np.ndarray  # the groups of examples that have each
    texts: np.ndarray  # the different texts among the examples that have each

    @classmethod
    def of(cls, feature: Feature, table: pa.Array, own: pa.Array, screen: Screen) -> "_TagCounts":
        expression, labels = feature.expression, screen.groups
        while isinstance(expression, Linked) and expression.of:
            expression = expression.of
        usual, liked = (value_counts(lists.flatten()) for lists in (table, own))
        shared = (
            each.filter(pc.field("counts") >= _MIN_EXAMPLES)["values"].combine_chunks()
            for each in (usual, liked)
        )
        names = pc.unique(pa.concat_arrays(list(shared))).sort()
        forms: list[tuple[str, ...]] = [(name,) for name in names.to_pylist()]
        if isinstance(expression, TextPieces):
            if not isinstance(feature.expression, Summary):
                texts = screen.linked.values(whole_text(feature.expression), screen.examples)
                labels = texts.dictionary_encode().indices.fill_null(0).to_numpy()
            rows = _counts_of(names, usual)
            if expression.piece == "words":
                holders = defaultdict(set)
                for row, word in zip(*rows_with(forms, own), strict=True):
                    holders[int(word)].add(screen.groups[row])
                forms = Vocabulary(names, rows, holders).families()
            elif expression.piece == "prefix":
                forms = list(
                    compress(forms, _best_prefixes(names.to_pylist(), rows, _counts_of(names, liked)))
                )
        shares = np.maximum(_holders(forms, table, np.arange(len(table))), 1) / (len(table) + 1)
        return cls(forms, shares, _holders(forms, own, screen.groups), _holders(forms, own, labels))


def _holders(forms: Sequence[Sequence[str]], lists: pa.Array, owners: np.ndarray) -> np.ndarray:
    """For each tag, how many different owners have it in one of their rows."""
    rows, tags = rows_with(forms, lists)
    pairs = pc.unique(pa.array(owners[rows].astype(np.int64) << 32 | tags)).to_numpy()
    return np.bincount(pairs & 0xFFFFFFFF, minlength=len(forms))


def _counts_of(names: pa.Array, counts: pa.Table) -> np.ndarray:
    return counts["counts"].take(pc.index_in(names, counts["values"])).fill_null(0).to_numpy()


def _best_prefixes(prefixes: Sequence[str], rows: np.ndarray, liked: np.ndarray) -> np.ndarray:
    """Of sorted prefixes of the same codes, the shortest that ends a part of them, or else the longest."""
    kept, leader = np.ones(len(prefixes), bool), 0
    for place in range(1, len(prefixes)):
        is_same = prefixes[place].startswith(prefixes[leader]) and (rows[place], liked[place]) == (
            rows[leader],
            liked[leader],
        )
        if is_same and not prefixes[leader][-1].isalnum():
            kept[place] = False
        else:
            kept[leader], leader = not is_same, place
    return kept


def _turn(counts: np.ndarray, shares: np.ndarray) -> int:
    """Where to cut a cycle open: opposite the examples' run of bins, if that wraps around."""
    ratios = run_ratios(counts, shares / shares.sum()).max(axis=0)
    first, rest = map(int, np.unravel_index(ratios.argmax(), ratios.shape))
    after = first + rest + 1 - len(counts)
    return (after + first) // 2 if after > 0 else 0
