"""Keep the words that define a concept when it is learned afresh from answers.

A few answers shift the weights of all the words, and one that was clearly a reason can then fall just short
of its price. To the person who answered correctly, that looks as if the word had been thrown out. So such a
word leaves only if more of its rows are refused than are liked. On the banking texts that costs about 0.005
of F1.
"""

import numpy as np
import pyarrow as pa

from pcquery.arrow.mask import passing
from pcquery.learning.codebook import Codebook
from pcquery.learning.features.candidates import piece_of
from pcquery.learning.features.coders import TagCoder
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import HasAny
from pcquery.rules.rule import Rule
from pcquery.rules.steering import with_constants

# A word defines a concept if so many examples have it, and if examples are at least this share as dense
# among its rows as among the whole rule's.
_MIN_EXAMPLES = 3
_MIN_DENSITY = 0.5


def with_defining_words(old: Rule, new: Rule, codebook: Codebook, data: TrainingData) -> Rule:
    """Put each such word of the old rule back, into the new condition that is most like its old one."""
    for coder in codebook.coders:
        if isinstance(coder, TagCoder) and piece_of(coder.feature) == "words":
            for was in _lists_of_words(old, coder):
                for forms in coder.kept:
                    if kept := set(forms) & set(was.tags):
                        new = _with_word(new, coder, was, kept, data)
    return new


def _lists_of_words(rule: Rule, coder: TagCoder) -> list[HasAny]:
    tests = dict.fromkeys(rule.conditions())
    return [test for test in tests if isinstance(test, HasAny) and test.feature == coder.feature.name]


def _with_word(rule: Rule, coder: TagCoder, was: HasAny, forms: set[str], data: TrainingData) -> Rule:
    tests = _lists_of_words(rule, coder)
    home = max(tests, key=lambda test: len(set(test.tags) & set(was.tags)), default=None)
    if home is None or not set(home.tags) & set(was.tags) or any(forms & set(test.tags) for test in tests):
        return rule

    def having(words: set[str]) -> Rule:
        return rule.with_conditions(lambda test: with_constants(test, words) if test == home else test)

    def count(part: Rule, rows: pa.Table) -> int:
        return int(np.asarray(passing(part, rows, data.linked)).sum())

    alone, wider = having(forms), having(forms | set(home.tags))
    liked, rows = count(alone, data.examples), count(alone, data.sample)
    is_dense = liked * count(rule, data.sample) >= _MIN_DENSITY * rows * count(rule, data.examples)
    yes, no = (
        count(wider, judged) - count(rule, judged)
        for judged in (data.yes, pa.concat_tables([data.no, data.negatives]))
    )
    return wider if liked >= _MIN_EXAMPLES and is_dense and no <= liked + yes else rule
