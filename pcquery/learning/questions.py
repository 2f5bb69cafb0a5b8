"""The rows that are worth asking a person about."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pcquery.concept.records import Origin
from pcquery.data.examples.matching import remember
from pcquery.data.source import Source
from pcquery.learning.encoding import encode
from pcquery.learning.pipeline import options_of
from pcquery.learning.request import GivenExamples
from pcquery.learning.training import load_training_data


@dataclass(frozen=True)
class Pool:
    rows: pa.Table
    next: Callable[
        [Mapping[int, bool | None]], int | None
    ]  # the place of a row, given what was said of others


def doubtful_rows(source: Source, origin: Origin, allowed: Callable[[pa.Table], np.ndarray]) -> Pool:
    """Only those that are `allowed`, and that no person has spoken of."""
    from pcquery.learning.kernels.answers.asking import Questions
    from pcquery.learning.kernels.scoring.chances import estimate_chances

    options = options_of(origin, source)
    encoded = encode(load_training_data(source, GivenExamples.of(origin), options), options.seed, fine=True)
    chances = estimate_chances(encoded.problem, options.seed)
    fetched = encoded.fetched_rows()
    rows, corrections, answers = fetched.take(chances.rows.sample.places), origin.corrections, origin.answers
    fresh = allowed(rows)
    for known in (
        origin.examples,
        origin.negatives,
        corrections.added,
        corrections.removed,
        answers.yes,
        answers.no,
    ):
        if known.values and set(known.columns) <= set(rows.schema.names):
            told = set(known.values)
            fresh = fresh & [row not in told for row in remember(rows, known.columns).values]
    questions = Questions.of(chances, fresh)
    return Pool(fetched.take(questions.places), questions.next)
