"""A whole table as the engine's variables, and the engine's clauses as a rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from pcquery.arrow.expressions import feature_values
from pcquery.engine.codes import CodeClause, Codes, Domains
from pcquery.errors import InputError
from pcquery.features.candidates import Candidate, Screen
from pcquery.features.choice import Features
from pcquery.features.coders import CategoryCoder, Coder, RangeCoder, TagCoder
from pcquery.features.vocabulary import coder_for
from pcquery.logic.conditions import Clause, Condition
from pcquery.logic.expressions.texts import TextPieces
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule


@dataclass(frozen=True)
class Codebook:
    """The coders of the usable features, sorted by name, so that the table's column order does not matter."""

    coders: tuple[Coder, ...]
    screened: Mapping[str, Candidate] = field(default_factory=dict)  # by their features' names
    tried: int = 0  # how many features those were kept from

    @property
    def screening_p_value(self) -> float:
        """At most how often random rows would stand out as much, in any of the features that were tried."""
        evidence = max((each.evidence for each in self.screened.values()), default=-math.inf)
        return math.exp(min(0, math.log(max(self.tried, 1)) - evidence))

    @cached_property
    def domains(self) -> Domains:
        widths = [len(coder.kept) if isinstance(coder, TagCoder) else 1 for coder in self.coders]
        owners = np.repeat(np.arange(len(widths)), widths)
        each = [self.coders[owner] for owner in owners]
        sizes = np.array([2 if isinstance(coder, TagCoder) else coder.size for coder in each], np.int64)
        roundness = [np.zeros(size) for size in sizes]
        for steps, coder in zip(roundness, each, strict=True):
            if isinstance(coder, RangeCoder):
                steps[1 : coder.bins] = coder.roundness
        return Domains(
            sizes=sizes,
            ordered=np.array(
                [coder.bins if isinstance(coder, RangeCoder) else 0 for coder in each], np.int64
            ),
            features=owners,
            tags=np.array([isinstance(coder, TagCoder) for coder in each]),
            roundness=np.concatenate(roundness),
            reading_costs=np.array([self._cost(coder.feature) for coder in each]),
            choice_costs=np.array(
                [coder.choice_cost if isinstance(coder, TagCoder) else 0.0 for coder in each]
            ),
            screened=np.array([coder.feature.name in self.screened for coder in each]),
            others=np.array(
                [len(c.kept) if isinstance(c, CategoryCoder) and c.has_other else -1 for c in each]
            ),
        )

    def _cost(self, feature: Feature) -> float:
        """A feature is paid for by how hard it is to read, and by how many like it were tried."""
        unseen = math.log1p(self.tried / len(self.coders))  # the search itself charges for those that it sees
        return feature.expression.reading_cost + unseen * (feature.name in self.screened)

    def encode(self, table: pa.Table, seed: int) -> tuple[Codes, np.ndarray]:
        """The rows in a seeded order that depends on their codes alone, and the place that each came from."""
        parts = [coder.encode(feature_values(coder.feature, table)) for coder in self.coders]
        codes = np.concatenate(parts, dtype=np.uint16, casting="unsafe")
        random = np.random.default_rng(seed)
        digests = np.zeros(len(table), np.uint64)
        for variable, weight in zip(
            codes, random.integers(2**64, size=len(codes), dtype=np.uint64), strict=True
        ):
            digests += variable * weight
        order = np.argsort(digests)[random.permutation(len(table))]
        return codes.take(order, axis=1), order

    def as_held_out(self, examples: Codes, rows: Codes) -> Codes | None:
        """The examples, each without what has a code only thanks to it. None if there is no such thing.

        Such a tag is taken off, and such a value gives way to that of a random row.
        """
        marginal = np.concatenate([c.marginal if isinstance(c, TagCoder) else [False] for c in self.coders])
        tested = examples * ~marginal[:, None]
        for variable, owner in enumerate(self.domains.features):
            if candidate := self.screened.get(self.coders[owner].feature.name):
                places = np.flatnonzero(np.isin(examples[variable], candidate.marginal_codes))
                tested[variable, places] = rows[variable, places % rows.shape[1]]
        return None if np.array_equal(tested, examples) else tested

    def decode(self, cnf: Sequence[CodeClause]) -> Rule:
        features = tuple(coder.feature for coder in self.coders)
        return Rule(features=features).having(tuple(self._clause(clause) for clause in cnf))

    def _clause(self, clause: CodeClause) -> Clause:
        owners = self.domains.features
        conditions: list[Condition] = []
        for owner in sorted({owners[variable] for variable in clause}):
            first, coder = int(np.searchsorted(owners, owner)), self.coders[owner]
            if isinstance(coder, TagCoder):
                conditions += coder.conditions({v - first: clause[v] for v in clause if owners[v] == owner})
            else:
                conditions.append(coder.condition(clause[first]))
        return tuple(conditions)


def fit_codebook(
    features: Features, sample: pa.Table, examples: pa.Table, groups: np.ndarray, *, fine: bool
) -> Codebook:
    """`fine` bins suit a search for cuts; a circuit alone, which does not know their order, needs few."""
    words = [each for each in features.given if isinstance(each.expression, TextPieces)]  # too many to keep
    coders = [
        coder_for(
            feature, feature_values(feature, sample), feature_values(feature, examples), groups, fine=fine
        )
        for feature in features.given
        if feature not in words
    ]
    tried = [*words, *features.tried]
    screen = Screen(sample, examples, groups, len(tried), fine)
    candidates = list(filter(None, map(screen.candidate, tried)))
    kept = [each for each in candidates if each.is_kept]
    if not any(coders) and not kept:  # there must be something to find no pattern in
        kept = sorted(candidates, key=lambda each: (-each.evidence, each.coder.feature.name))[:1]
    found = [*filter(None, coders), *(each.coder for each in kept)]
    if not found:
        raise InputError("No usable column varies from row to row; add a column that describes the rows.")
    found.sort(key=lambda coder: (coder.feature.expression.label, coder.feature.name))
    return Codebook(tuple(found), {each.coder.feature.name: each for each in kept}, len(tried))
