"""Screening the features that learning tries on its own, to keep those in which the examples stand out.

A feature that is kept thanks to an example must not be used to judge that example. So each candidate says
which of its codes are *marginal*: without one such example it would have been missed. Those examples are
later tested as if the feature were not there. This amounts to choosing the features inside each fold, with
folds of one example.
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
from pcquery.data.profile.variants import Variants
from pcquery.learning.features.coders import (
    Coder,
    RangeCoder,
    TagCoder,
    coder_for,
    counts_of,
    find_tags,
    once_per_owner,
    value_counts,
)
from pcquery.learning.features.vocabulary import Vocabulary
from pcquery.learning.kernels.screening import category_evidence, range_evidence, run_ratios, surprise
from pcquery.limits import SAMPLE_BYTES
from pcquery.rules.expressions import Linked, Summary, TextPieces
from pcquery.rules.expressions.texts import Piece
from pcquery.rules.rule import Feature, whole_text

_MAX_PIECES = 48  # of one feature
_MIN_EXAMPLES = 2  # a piece must be in so many examples with different texts, or else it only names one text
_MIN_THINNED = 50  # examples
_AVOIDED = 0.2  # a piece counts as avoided if the examples have it less than this share as often as usual

# These are all in nats.
_USUAL_COST = 3.0  # a feature that is harder to read than this needs as much more evidence
_FILTER_COST = 3.0  # each test of a filter costs this, since it was itself fitted to the examples
_TAIL_TO_FACTOR = 1.5  # a tail probability overstates a Bayes factor by about this much
_MIN_SURPRISE = 3.0  # once one piece of a feature is beyond doubt, each further piece needs this much
_MIN_AVOIDANCE = 6.0  # or this much if the examples avoid it, which reads less well as a reason


@dataclass(frozen=True)
class Candidate:
    """A feature that was screened, and the verdict."""

    coder: Coder
    evidence: float  # in nats against chance, allowing for the choice of values, cuts or pieces
    is_kept: bool
    tried: int  # the number of features among which it was screened
    marginal_codes: tuple[int, ...] = ()  # an example with such a code is what got the feature kept


@dataclass(frozen=True, kw_only=True)
class Screen:
    """A test for features of one kind. The more of them were `tried`, the more evidence each one needs."""

    sample: pa.Table
    examples: pa.Table
    groups: np.ndarray  # a label for each example
    tried: int
    fine: bool
    linked: LinkedRows = UNLINKED

    def judge(self, feature: Feature) -> Candidate | None:
        """Code a feature and weigh its evidence. Return None if it has nothing to tell rows apart by."""
        if thinned := self._with_fewer_examples(feature):
            return thinned.judge(feature)
        table, own = (feature_values(feature, rows, self.linked) for rows in (self.sample, self.examples))
        if feature.role == "tags":
            return self._judge_tags(feature, table, own)
        if (coder := coder_for(feature, table, own, self.groups, fine=self.fine)) is None:
            return None
        assert not isinstance(coder, TagCoder)
        _, groups, sizes = np.unique(self.groups, return_inverse=True, return_counts=True)
        counts = np.bincount(coder.encode(own)[0], 1 / sizes[groups], coder.size).round(9)
        rows = np.bincount(coder.encode(table)[0], minlength=coder.size) + 0.5
        shares = rows / rows.sum()
        if isinstance(feature.expression, Summary):
            reading, fitting = 0.0, _FILTER_COST * len(feature.expression.filters)
        else:
            reading, fitting = max(feature.expression.reading_cost - _USUAL_COST, 0), 0.0
        needed = math.log(self.tried) + reading + fitting
        weigh = range_evidence if isinstance(coder, RangeCoder) else category_evidence
        evidence = weigh(counts, shares)
        found = Candidate(coder, evidence - fitting, is_kept=evidence >= needed, tried=self.tried)
        if not found.is_kept:
            return replace(found, marginal_codes=tuple(range(coder.size)))
        marginal = []
        if evidence + math.log(shares.min()) < needed:  # one example is worth no more than that
            fewer, seen = np.maximum(counts - np.eye(coder.size), 0), np.flatnonzero(counts).tolist()
            marginal = [code for code in seen if weigh(fewer[code], shares) < needed]
        if isinstance(coder, RangeCoder) and feature.expression.domain and coder.bins > 2:
            turn = _cycle_start(counts[: coder.bins], shares[: coder.bins])
            marginal = [(code - turn) % coder.bins if code < coder.bins else code for code in marginal]
            coder = replace(coder, turn=turn)
        return replace(found, coder=coder, marginal_codes=tuple(marginal))

    def _with_fewer_examples(self, feature: Feature) -> "Screen | None":
        """Leave out every other example if they have more text than can be cut up at once."""
        if not isinstance(feature.expression, TextPieces) or len(self.examples) < 2 * _MIN_THINNED:
            return None
        texts = self.linked.values(feature.expression.of, self.examples)
        if (pc.sum(pc.binary_length(texts)).as_py() or 0) <= SAMPLE_BYTES / 2:
            return None
        kept = pc.sort_indices(texts).to_numpy()[::2]  # so that the order of the rows does not matter
        return replace(self, examples=self.examples.take(kept), groups=self.groups[kept])

    def _judge_tags(self, feature: Feature, table: pa.Array, own: pa.Array) -> Candidate | None:
        """Weigh each tag. The best decides on the feature, and the other strong ones get codes too."""
        if not (tags := self._possible_tags(feature, table, own)):
            return None
        examples, tried = len(np.unique(self.groups)), len(tags)
        usual = np.maximum(_count_owners(tags, table, np.arange(len(table))), 1) / (len(table) + 1)
        liked = _count_owners(tags, own, self.groups)
        texts = _count_owners(tags, own, self._text_labels(feature))
        avoided = (liked < _AVOIDED * examples * usual) & (liked != 1)
        shared = liked * (np.minimum(texts, liked) >= _MIN_EXAMPLES)
        counts = np.where(avoided, examples - liked, shared)
        shares = np.where(avoided, 1 - usual, usual)
        evidence = surprise(counts, shares, examples)
        fewer = surprise(counts - 1, shares, max(examples - 1, 1))
        needed = math.log(tried * self.tried)
        is_kept = bool(evidence.max() >= needed)
        chosen = np.argsort(-evidence, kind="stable")[: _MAX_PIECES if is_kept else 1]
        bars = np.where(avoided, _MIN_AVOIDANCE, _MIN_SURPRISE)
        chosen = chosen[evidence[chosen] >= np.minimum(bars[chosen], evidence.max())]
        is_partition = len(chosen) == tried and abs(usual.sum() - 1) < 0.01  # each row has one of them
        if is_partition and 2 * avoided.sum() >= tried > avoided.sum():
            chosen = chosen[~avoided[chosen]]  # "is flac" reads better than "is not mp3"
        least = evidence[chosen[-1]] if len(chosen) == _MAX_PIECES else _MIN_SURPRISE
        marginal = ((fewer < least) | (counts <= _MIN_EXAMPLES))[chosen] & ~avoided[chosen]
        if fewer.max() < needed and (evidence >= needed).sum() < 2:  # the whole feature hangs on one tag
            marginal[0] = True
        order = np.argsort(chosen)
        forms = tuple(tags[place] for place in chosen[order])
        coder = TagCoder(
            replace(feature, values=tuple(sorted(form for family in forms for form in family))),
            kept=forms,
            has_missing=bool(table.null_count or own.null_count),
            marginal=marginal[order],
            choice_cost=math.log(usual.sum() / usual[chosen].sum()),
        )
        factor = float(evidence.max()) - math.log(tried) - _TAIL_TO_FACTOR
        return Candidate(coder, factor, is_kept=is_kept, tried=self.tried)

    def _possible_tags(self, feature: Feature, table: pa.Array, own: pa.Array) -> list[tuple[str, ...]]:
        """List the tags that could be a reason, in sorted order. Its spellings or forms are one tag."""
        variants = Variants.among(feature.expression, table, own)
        usual, liked = (value_counts(variants.merged(lists.flatten())) for lists in (table, own))
        repeated = [
            counts.filter(pc.field("counts") >= _MIN_EXAMPLES)["values"].combine_chunks()
            for counts in (usual, liked)
        ]
        names = pc.unique(pa.concat_arrays(repeated)).sort()
        tags: list[tuple[str, ...]] = [variants.spellings.get(name, (name,)) for name in names.to_pylist()]
        piece = piece_of(feature)
        if piece == "words":
            holders = defaultdict(set)
            for row, word in zip(*find_tags(tags, own), strict=True):
                holders[int(word)].add(self.groups[row])
            examples = len(np.unique(self.groups))
            return Vocabulary(names, counts_of(names, usual), holders, len(table), examples).families()
        if piece == "prefix":
            is_kept = _best_prefixes(names.to_pylist(), counts_of(names, usual), counts_of(names, liked))
            return list(compress(tags, is_kept))
        return tags

    def _text_labels(self, feature: Feature) -> np.ndarray:
        """Label the examples by the text that their tags are cut from, or else by their group."""
        if isinstance(feature.expression, Summary) or not piece_of(feature):
            return self.groups
        texts = self.linked.values(whole_text(feature.expression), self.examples)
        return texts.dictionary_encode().indices.fill_null(0).to_numpy()


def piece_of(feature: Feature) -> Piece | None:
    """Return the kind of piece that a feature cuts a text into, here or in a linked table."""
    expression = feature.expression
    while isinstance(expression, Linked) and expression.of:
        expression = expression.of
    return expression.piece if isinstance(expression, TextPieces) else None


def _count_owners(forms: Sequence[Sequence[str]], lists: pa.Array, owners: np.ndarray) -> np.ndarray:
    """Count, for each tag, the owners that have it in one of their rows."""
    rows, tags = find_tags(forms, lists)
    return np.bincount(once_per_owner(tags, owners[rows]), minlength=len(forms))


def _best_prefixes(prefixes: Sequence[str], rows: np.ndarray, liked: np.ndarray) -> np.ndarray:
    """Flag one of each run of sorted prefixes that select the same rows.

    That is the shortest that ends in a separator, such as ``AB-``, or else the longest.
    """
    kept, leader = np.ones(len(prefixes), bool), 0
    for place in range(1, len(prefixes)):
        has_same_counts = rows[place] == rows[leader] and liked[place] == liked[leader]
        is_same = has_same_counts and prefixes[place].startswith(prefixes[leader])
        if is_same and not prefixes[leader][-1].isalnum():
            kept[place] = False
        else:
            kept[leader], leader = not is_same, place
    return kept


def _cycle_start(counts: np.ndarray, shares: np.ndarray) -> int:
    """Choose where to cut a cycle open: opposite the examples' run of bins, if that wraps around."""
    ratios = run_ratios(counts, shares / shares.sum()).max(axis=0)
    first, rest = map(int, np.unravel_index(ratios.argmax(), ratios.shape))
    after = first + rest + 1 - len(counts)
    return (after + first) // 2 if after > 0 else 0
