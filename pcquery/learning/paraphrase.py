"""Say in words, roughly, what closeness in meaning selects.

The rows that are close are far more than the examples, so they teach better words than those could.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pcquery.arrow.mask import passing
from pcquery.concept.options import Options
from pcquery.concept.records import Paraphrase
from pcquery.data.profile.mentions import stored_names
from pcquery.errors import InputError
from pcquery.learning import contrast
from pcquery.learning.codebook import encode
from pcquery.learning.features.candidates import piece_of
from pcquery.learning.features.choice import Features
from pcquery.learning.training import TrainingData
from pcquery.notices import listening, progress
from pcquery.rules.expressions import Lookup, StoredColumn, TextPieces
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import simplify

_MAX_CONDITIONS = 3
_MAX_TEACHERS = 1000  # of the close rows; the closest are taken
_MIN_F1 = 0.3  # Words that agree less with the closeness would mislead.


def paraphrases(rule: Rule, data: TrainingData, options: Options) -> Iterator[Paraphrase]:
    """Yield the best rule of words alone for each closeness that a rule tests, where there is one."""
    for feature in rule.features:
        if (closeness := closeness_in(feature.expression)) and (
            words := _words_beside(feature, data, options)
        ):
            progress("Putting the meaning into words")
            tests = [test for test in rule.conditions() if test.feature == feature.name]
            close = Rule.single(max(tests, key=lambda test: test.constants), feature)
            is_close = np.asarray(passing(close, data.sample, data.linked))
            if found := _in_words(_teachers(feature, is_close, data), words, data, options.seed):
                has_words = np.asarray(passing(found, data.sample))
                both = int((has_words & is_close).sum())
                if 2 * both > _MIN_F1 * (has_words.sum() + is_close.sum()):
                    recall, precision = (round(both / int(flags.sum()), 3) for flags in (is_close, has_words))
                    yield Paraphrase(closeness.subject, found.bare(), recall, precision)


def _words_beside(closeness: Feature, data: TrainingData, options: Options) -> list[Feature]:
    """Return the words of the text that was embedded or, for vectors of the user's own, of any free text."""
    if not isinstance(closeness.expression, Lookup):
        return [one for one in (*data.features.given, *data.features.tried) if piece_of(one) == "words"]
    text = closeness.expression.path[0].own[-1]
    is_private = text.name in stored_names(options.exclude, data.source.schema)
    return [] if is_private else [Feature(TextPieces(StoredColumn(text), "words"), "tags")]


def _teachers(closeness: Feature, is_close: np.ndarray, data: TrainingData) -> pa.Table:
    """Return the sample's close rows. Where it has few, the examples join them."""
    rows = data.sample.filter(is_close)
    if len(rows) < len(data.examples):
        return pa.concat_tables([rows, data.examples])
    values = data.linked.values(closeness.expression, rows).to_numpy()
    return rows.filter(values >= np.sort(values)[-_MAX_TEACHERS:][0])


def _in_words(teachers: pa.Table, words: list[Feature], data: TrainingData, seed: int) -> Rule | None:
    nothing = teachers[:0]
    taught = replace(
        data, examples=teachers, negatives=nothing, yes=nothing, no=nothing, grouping=None, meanings=(),
        features=Features(given=words),
    )  # fmt: skip
    with listening(on_progress=lambda stage: None):
        try:
            encoded = encode(taught, seed, fine=True, known_share=len(teachers) / len(data.sample))
        except InputError:  # The texts share no word.
            return None
        problem = replace(encoded.problem, table_rows=len(data.sample), rows_within=None)
        cnf = contrast.short_rule(problem, seed, _MAX_CONDITIONS)
    return simplify(encoded.codebook.decode(cnf)) if cnf else None
