"""The training data as the engine sees it.

A whole table as the engine's variables, and the engine's clauses as a rule.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pcquery.arrow.joins import UNLINKED, LinkedRows, feature_values
from pcquery.data.fetching import linked_rows
from pcquery.errors import InputError
from pcquery.learning.features.candidates import Candidate, Screen
from pcquery.learning.features.choice import Features
from pcquery.learning.features.coders import CategoryCoder, Coder, RangeCoder, TagCoder, coder_for
from pcquery.learning.kernels.codes import CodeClause, Codes, Domains, Labelled, Problem
from pcquery.learning.training import TrainingData
from pcquery.notices import progress
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.texts import TextPieces
from pcquery.rules.rule import Feature, Rule


@dataclass(frozen=True)
class Codebook:
    """The coders of the usable features, sorted by name, so that the table's column order does not matter."""

    coders: tuple[Coder, ...]
    screened: Mapping[str, Candidate] = field(default_factory=dict)  # by their features' names

    @property
    def screening_p_value(self) -> float:
        """At most how often random rows would stand out as much, in any of the features that were tried."""
        kinds = {each.tried for each in self.screened.values()}  # of features that were screened together
        logs = (math.log(len(kinds) * each.tried) - each.evidence for each in self.screened.values())
        return math.exp(min([0, *logs]))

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
            missing=np.array(
                [c.size - 1 if c.has_missing and not isinstance(c, TagCoder) else -1 for c in each]
            ),
            others=np.array(
                [len(c.kept) if isinstance(c, CategoryCoder) and c.has_other else -1 for c in each]
            ),
        )

    def _cost(self, feature: Feature) -> float:
        """A feature is paid for by how hard it is to read, and by how many like it were tried."""
        tried = self.screened[feature.name].tried if feature.name in self.screened else 0
        unseen = math.log1p(tried / len(self.coders))  # the search itself charges for those that it sees
        return feature.expression.reading_cost + unseen

    def encode(self, table: pa.Table, seed: int, linked: LinkedRows = UNLINKED) -> tuple[Codes, np.ndarray]:
        """The rows in a seeded order that depends on their codes alone, and the place that each came from."""
        parts = [coder.encode(feature_values(coder.feature, table, linked)) for coder in self.coders]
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

    @property
    def all_features(self) -> Rule:
        """A rule of no clauses that has them."""
        return Rule(features=tuple(coder.feature for coder in self.coders))

    def decode(self, cnf: Sequence[CodeClause]) -> Rule:
        return self.all_features.having(tuple(self._clause(clause) for clause in cnf))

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
    features: Features,
    sample: pa.Table,
    examples: pa.Table,
    groups: np.ndarray,
    *,
    fine: bool,
    linked: LinkedRows = UNLINKED,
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
    own, across = [*words, *features.tried], features.linked
    candidates: list[Candidate] = []
    kinds = (own, len(own)), (across.plain, across.plain_tried), (across.summaries, across.summaries_tried)
    for tried, count in kinds:
        candidates += filter(
            None, map(Screen(sample, examples, groups, count, fine, linked).candidate, tried)
        )
    kept = [each for each in candidates if each.is_kept]
    if not any(coders) and not kept:  # there must be something to find no pattern in
        kept = sorted(candidates, key=lambda each: (-each.evidence, each.coder.feature.name))[:1]
    found = [*filter(None, coders), *(each.coder for each in kept)]
    if not found:
        raise InputError("No usable column varies from row to row; add a column that describes the rows.")
    found.sort(key=lambda coder: (coder.feature.expression.label, coder.feature.name))
    return Codebook(tuple(found), {each.coder.feature.name: each for each in kept})


if TYPE_CHECKING:
    from pcquery.learning.kernels.scoring.rows import ScoredRows

_MAX_ANSWERS = 500  # of each kind that the chances learn from; the time grows with their cube


@dataclass(frozen=True)
class Encoded:
    codebook: Codebook
    problem: Problem
    # Rows as they were fetched, each with the order in which the engine has them.
    samples: list[tuple[pa.Table, np.ndarray]]
    examples: tuple[pa.Table, np.ndarray]
    negatives: tuple[pa.Table, np.ndarray]
    answered: tuple[pa.Table, np.ndarray]

    def rows_of(self, scored: "ScoredRows") -> pa.Table:
        """All the rows that the models score, in their order."""
        examples, negatives, answered = (
            rows.take(order) for rows, order in (self.examples, self.negatives, self.answered)
        )
        tested = scored.table.start - scored.negatives.stop - len(answered)
        parts = examples[: scored.examples.stop], negatives, examples[:tested], answered
        return pa.concat_tables([*parts, self.fetched_rows().take(scored.sample.places)])

    def fetched_rows(self) -> pa.Table:
        """In the order of `WeightedSample.places`."""
        return pa.concat_tables([rows.take(order) for rows, order in self.samples])


def encode(data: TrainingData, seed: int, *, fine: bool) -> Encoded:
    progress("Encoding the columns")
    labels = data.grouping.labels if data.grouping else np.arange(len(data.examples))
    codebook = fit_codebook(data.features, data.sample, data.examples, labels, fine=fine, linked=data.linked)
    rows, order = codebook.encode(data.sample, seed, data.linked)
    samples = [(data.sample, order)]

    def rows_within(cnf: list[CodeClause]) -> tuple[np.ndarray, int]:
        near = data.source.within(codebook.decode(cnf))
        sample = near.sample(data.sample_size, seed, data.key)
        codes, order = codebook.encode(sample, seed, linked_rows(near, codebook.all_features, sample))
        samples.append((sample, order))
        return codes, near.count()

    examples, places = codebook.encode(data.examples, seed, data.linked)
    negatives, refused = codebook.encode(data.negatives, seed, data.linked)
    yes, no = data.yes[-_MAX_ANSWERS:], data.no[-_MAX_ANSWERS:]
    judged, asked, answered = pa.concat_tables([yes, no]), np.zeros(0, int), None
    if len(judged):
        codes, asked = codebook.encode(judged, seed, data.linked)
        answered = Labelled(codes, asked < len(yes))
    problem = Problem(
        codebook.domains, rows, examples, negatives, data.rows,
        groups=labels[places], held_out=codebook.as_held_out(examples, rows),
        screening_p_value=codebook.screening_p_value, rows_within=rows_within, answered=answered,
    )  # fmt: skip
    return Encoded(
        codebook, problem, samples, (data.examples, places), (data.negatives, refused), (judged, asked)
    )
