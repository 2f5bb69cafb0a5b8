"""Between tables and the kernels: rows become integer codes, and clauses of codes become a rule."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pcquery.arrow.joins import UNLINKED, LinkedRows, feature_values
from pcquery.data.fetching import linked_rows
from pcquery.data.sampling import bounded_sample
from pcquery.errors import InputError
from pcquery.learning.features.candidates import Candidate, Screen
from pcquery.learning.features.choice import Features
from pcquery.learning.features.coders import ClosenessCoder, Coder, RangeCoder, TagCoder, coder_for, ignoring
from pcquery.learning.features.meaning import FittedCloseness, fit_closeness
from pcquery.learning.kernels.codes import CodeClause, Codes, Domains, Labelled, Problem
from pcquery.learning.training import TrainingData
from pcquery.notices import progress
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.base import underived
from pcquery.rules.expressions.texts import TextPieces
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.steering import Values

if TYPE_CHECKING:
    from pcquery.learning.kernels.scoring.rows import ScoredRows

_CUT_BYTES = 4 << 20
_MAX_ANSWERS = 500  # the chances learn from so many answers of each kind; the time grows with their cube
_MAX_NEGATIVES = 5000  # and from a seeded sample of so many negatives


@dataclass(frozen=True)
class Codebook:
    """The coders of the usable features, sorted by name, so that the table's column order does not matter."""

    coders: tuple[Coder, ...]
    screened: Mapping[str, Candidate] = field(default_factory=dict)  # by their features' names
    closeness: Mapping[str, FittedCloseness] = field(default_factory=dict)  # by name too

    @property
    def screening_p_value(self) -> float:
        """Bound the chance that random rows would stand out as much in any feature that was tried."""
        candidates = self.screened.values()
        kinds = len({candidate.tried for candidate in candidates})  # each kind was screened by itself
        logs = (math.log(kinds * candidate.tried) - candidate.evidence for candidate in candidates)
        return math.exp(min([0, *logs]))

    @cached_property
    def domains(self) -> Domains:
        """Describe the kernels' variables. Each kept tag is one, and so is every other feature."""
        widths = [len(coder.kept) if isinstance(coder, TagCoder) else 1 for coder in self.coders]
        owners = np.repeat(np.arange(len(widths)), widths)
        coders = [self.coders[owner] for owner in owners]
        sizes = np.array([2 if isinstance(coder, TagCoder) else coder.size for coder in coders], np.int64)
        roundness = [np.zeros(size) for size in sizes]
        ordered, choice_costs = np.zeros(len(coders), np.int64), np.zeros(len(coders))
        missing, others = np.full(len(coders), -1), np.full(len(coders), -1)
        for variable, coder in enumerate(coders):
            if isinstance(coder, TagCoder):
                choice_costs[variable] = coder.choice_cost
                continue
            if coder.has_missing:
                missing[variable] = coder.size - 1
            if isinstance(coder, RangeCoder):
                ordered[variable] = coder.bins
                roundness[variable][1 : coder.bins] = coder.roundness
            elif coder.has_other:
                others[variable] = len(coder.kept)
        return Domains(
            sizes=sizes,
            ordered=ordered,
            features=owners,
            tags=np.array([isinstance(coder, TagCoder) for coder in coders]),
            roundness=np.concatenate(roundness),
            reading_costs=np.array([self._cost(coder.feature) for coder in coders]),
            choice_costs=choice_costs,
            screened=np.array(
                [coder.feature.name in self.screened or isinstance(coder, ClosenessCoder) for coder in coders]
            ),
            missing=missing,
            others=others,
            columns=np.unique(
                [underived(coder.feature.expression).name for coder in coders], return_inverse=True
            )[1],
            closeness={
                place: one.middles for place, one in enumerate(coders) if isinstance(one, ClosenessCoder)
            },
        )

    def _cost(self, feature: Feature) -> float:
        """Charge a feature for how hard it is to read, and for how many like it were tried."""
        tried = self.screened[feature.name].tried if feature.name in self.screened else 0
        unseen = math.log1p(tried / len(self.coders))  # the search itself charges for those that it sees
        return feature.expression.reading_cost + unseen

    def encode(
        self,
        table: pa.Table,
        seed: int,
        linked: LinkedRows = UNLINKED,
    ) -> tuple[Codes, np.ndarray]:
        """Code the rows, and return the codes with the place that each row had in the table.

        The rows come in a seeded order that depends on their codes alone.
        """
        parts = [
            coder.encode(fitted.fair_values(table, linked))
            if (fitted := self.closeness.get(coder.feature.name))
            else _codes(coder, table, linked)
            for coder in self.coders
        ]
        codes = np.concatenate(parts, dtype=np.uint16, casting="unsafe")
        random = np.random.default_rng(seed)
        digests = np.zeros(len(table), np.uint64)
        weights = random.integers(2**64, size=len(codes), dtype=np.uint64)
        for variable, weight in zip(codes, weights, strict=True):
            digests += variable * weight
        order = np.argsort(digests)[random.permutation(len(table))]
        return codes.take(order, axis=1), order

    def as_held_out(self, examples: Codes, rows: Codes) -> Codes | None:
        """Return leave-one-out codes: blank each value that passed screening only because of this example.

        Such a tag is taken off, and any other such value gives way to that of a random row. Return None if
        there is nothing to blank.
        """
        marginal = np.concatenate(
            [coder.marginal if isinstance(coder, TagCoder) else [False] for coder in self.coders]
        )
        tested = examples * ~marginal[:, None]
        for variable, owner in enumerate(self.domains.features):
            if candidate := self.screened.get(self.coders[owner].feature.name):
                places = np.flatnonzero(np.isin(examples[variable], candidate.marginal_codes))
                tested[variable, places] = rows[variable, places % rows.shape[1]]
        return None if np.array_equal(tested, examples) else tested

    @property
    def all_features(self) -> Rule:
        """Return a rule that has all the coded features, and no clauses."""
        return Rule(features=tuple(coder.feature for coder in self.coders))

    def decode(self, cnf: Sequence[CodeClause]) -> Rule:
        return self.all_features.having(tuple(self._decode_clause(clause) for clause in cnf))

    def _decode_clause(self, clause: CodeClause) -> Clause:
        owners = self.domains.features
        conditions: list[Condition] = []
        for owner in sorted({owners[variable] for variable in clause}):
            first, coder = int(np.searchsorted(owners, owner)), self.coders[owner]
            if isinstance(coder, TagCoder):
                own = (variable for variable in clause if owners[variable] == owner)
                conditions += coder.conditions({variable - first: clause[variable] for variable in own})
            else:
                conditions.append(coder.condition(clause[first]))
        return tuple(conditions)


def _codes(coder: Coder, table: pa.Table, linked: LinkedRows) -> np.ndarray:
    """Code one feature. Long texts are cut up a few rows at a time, which takes many times their size."""
    feature, rows = coder.feature, len(table)
    if isinstance(feature.expression, TextPieces):
        rows = rows * _CUT_BYTES // (table[feature.columns[0].name].nbytes + 1) + 1
    if rows >= len(table):
        return coder.encode(feature_values(feature, table, linked))
    slices = (table[start : start + rows] for start in range(0, len(table), rows))
    return np.hstack([coder.encode(feature_values(feature, part)) for part in slices])


def fit_codebook(
    features: Features,
    sample: pa.Table,
    examples: pa.Table,
    groups: np.ndarray,
    *,
    fine: bool,
    linked: LinkedRows = UNLINKED,
    closeness: Sequence[FittedCloseness] = (),
    ignored: Values | None = None,
) -> Codebook:
    """Code the given features, and those of the tried ones that pass screening.

    `fine` bins suit a search for cuts. A circuit alone does not know their order, and needs few.
    """
    # Words that the user asked for are still too many to keep, so they are screened like the tried features.
    words = [feature for feature in features.given if isinstance(feature.expression, TextPieces)]
    coders = [
        coder_for(
            feature, feature_values(feature, sample), feature_values(feature, examples), groups, fine=fine
        )
        for feature in features.given
        if feature not in words
    ]
    coders += [
        ClosenessCoder.of(
            one.feature, one.fair_values(sample, linked), one.fair_values(examples, linked), fine=fine
        )
        for one in closeness
    ]
    own, across = [*words, *features.tried], features.linked
    candidates: list[Candidate] = []
    kinds = (own, len(own)), (across.plain, across.plain_tried), (across.summaries, across.summaries_tried)
    for tried, count in kinds:
        screen = Screen(
            sample=sample, examples=examples, groups=groups, tried=count, fine=fine, linked=linked
        )
        candidates += filter(None, map(screen.judge, tried))
    kept = [candidate for candidate in candidates if candidate.is_kept]
    if not any(coders) and not kept:  # even to report no pattern, the kernels need one variable
        candidates.sort(key=lambda candidate: (-candidate.evidence, candidate.coder.feature.name))
        kept = candidates[:1]
    found = [*filter(None, coders), *(candidate.coder for candidate in kept)]
    found = [rest for coder in found if (rest := ignoring(coder, ignored or Values()))]
    if not found:
        raise InputError("No usable column varies from row to row; add a column that describes the rows.")
    found.sort(key=lambda coder: (coder.feature.expression.label, coder.feature.name))
    screened = {candidate.coder.feature.name: candidate for candidate in kept}
    return Codebook(tuple(found), screened, {one.feature.name: one for one in closeness})


@dataclass(frozen=True, kw_only=True)
class Encoded:
    """The training data as the kernels see it, with the way back to the rows."""

    codebook: Codebook
    problem: Problem
    # Each of these pairs rows, as they were fetched, with the order in which the kernels have them.
    samples: list[tuple[pa.Table, np.ndarray]]
    examples: tuple[pa.Table, np.ndarray]
    negatives: tuple[pa.Table, np.ndarray]
    answered: tuple[pa.Table, np.ndarray]

    def rows_of(self, scored: "ScoredRows") -> pa.Table:
        """Return all the rows that the models score, in the order of their scores."""
        examples, negatives, answered = (
            rows.take(order) for rows, order in (self.examples, self.negatives, self.answered)
        )
        tested = scored.table.start - scored.negatives.stop - len(answered)
        parts = examples[: scored.examples.stop], negatives, examples[:tested], answered
        return pa.concat_tables([*parts, self.fetched_rows().take(scored.sample.places)])

    def fetched_rows(self) -> pa.Table:
        """Return the rows of all the samples, as `WeightedSample.places` numbers them."""
        return pa.concat_tables([rows.take(order) for rows, order in self.samples])


def encode(data: TrainingData, seed: int, *, fine: bool, known_share: float | None = None) -> Encoded:
    """Fit a codebook to the training data, and code all its rows."""
    progress("Encoding the columns")
    labels = data.grouping.labels if data.grouping else np.arange(len(data.examples))
    yes, no = data.yes[-_MAX_ANSWERS:], data.no[-_MAX_ANSWERS:]
    judged = pa.concat_tables([yes, no])
    labelled = (
        (data.examples, data.grouping.weights if data.grouping else np.ones(len(data.examples))),
        (data.negatives, np.full(len(data.negatives), -1.0)),
        (judged, np.repeat([1.0, -1.0], [len(yes), len(no)])),
    )
    fitted = [fit_closeness(one, data.sample, labelled, labels, data.linked, seed) for one in data.meanings]
    codebook = fit_codebook(
        data.features,
        data.sample,
        data.examples,
        labels,
        fine=fine,
        linked=data.linked,
        closeness=fitted,
        ignored=data.ignored,
    )
    rows, order = codebook.encode(data.sample, seed, data.linked)
    samples = [(data.sample, order)]

    def rows_within(cnf: list[CodeClause]) -> tuple[np.ndarray, int]:
        near = data.source.within(codebook.decode(cnf))
        sample = bounded_sample(near, data.sample_size, seed, data.key)
        codes, order = codebook.encode(sample, seed, linked_rows(near, codebook.all_features, sample))
        samples.append((sample, order))
        return codes, near.count()

    examples, places = codebook.encode(data.examples, seed, data.linked)
    negatives, refused = codebook.encode(data.negatives, seed, data.linked)
    negatives, refused = negatives[:, :_MAX_NEGATIVES], refused[:_MAX_NEGATIVES]
    asked, answered = np.zeros(0, int), None
    if len(judged):
        codes, asked = codebook.encode(judged, seed, data.linked)
        answered = Labelled(codes, asked < len(yes))
    problem = Problem(
        domains=codebook.domains,
        rows=rows,
        examples=examples,
        negatives=negatives,
        table_rows=data.sampled_from,
        groups=labels[places],
        held_out=codebook.as_held_out(examples, rows),
        screening_p_value=codebook.screening_p_value,
        rows_within=None if data.dating else rows_within,
        answered=answered,
        known_share=known_share,
    )
    return Encoded(
        codebook=codebook,
        problem=problem,
        samples=samples,
        examples=(data.examples, places),
        negatives=(data.negatives, refused),
        answered=(judged, asked),
    )
