"""The training data as the engine sees it."""

import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from pcquery.data.fetching import linked_rows
from pcquery.learning.codebook import Codebook, fit_codebook
from pcquery.learning.kernels.codes import CodeClause, Labelled, Problem
from pcquery.learning.training import TrainingData

if TYPE_CHECKING:
    from pcquery.learning.kernels.scoring.rows import ScoredRows

_MAX_ANSWERS = 500  # of each kind that the chances learn from; the time grows with their cube

log = logging.getLogger("pcquery")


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
    log.info("Encoding the columns")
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
