"""Suggest words that a person may want to allow, each with the number of rows that it would bring in."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pcquery.arrow.joins import feature_values
from pcquery.curate.bound import BoundConcept
from pcquery.curate.refine.steering import widenable, widened
from pcquery.curate.results import Suggestion
from pcquery.data.fetching import linked_rows
from pcquery.learning.features.candidates import piece_of
from pcquery.learning.features.company import promising_words
from pcquery.rules.conditions import HasAny
from pcquery.rules.expressions import Lookup, StoredColumn, TextPieces
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.steering import Values

_MAX_WORDS = 5  # of a column


def words_to_allow(bound: BoundConcept) -> list[Suggestion]:
    found = []
    for words in filter(bound.visibility.shows, dict.fromkeys(_texts_tested(bound.rule))):
        if not widenable(bound.rule, words):
            continue
        values = [Rule.single(HasAny(words.name, (word,)), words) for word in _best_words(bound, words)]
        rules = [widened(bound.source, bound.rule, value) for value in values]
        selected, *counts = bound.source.counts([bound.rule, *rules])
        found += [
            Suggestion(
                column=words.expression.label,
                word=str(value.clauses[0][0].constants[0]),
                rows=count - selected,
            )
            for value, count in zip(values, counts, strict=True)
            if count > selected
        ]
    return found


def _texts_tested(rule: Rule) -> Iterator[Feature]:
    """Yield the words of each of the table's own texts that a rule tests, by words or by closeness."""
    for feature in rule.features:
        if isinstance(expression := feature.expression, TextPieces) and piece_of(feature) == "words":
            yield Feature(expression, "tags")
        elif isinstance(expression, Lookup) and closeness_in(expression):
            yield Feature(TextPieces(StoredColumn(expression.path[0].own[-1]), "words"), "tags")


def _best_words(bound: BoundConcept, words: Feature) -> list[str]:
    rule, tests = bound.rule, set(widenable(bound.rule, words))
    rows = pa.concat_tables([bound.examples, bound.without(bound.sample, bound.examples)])
    linked = linked_rows(bound.source, rule, rows)
    passed = np.array(bound.verdicts(rows, linked), bool).reshape(len(rows), len(rule.clauses))
    is_widenable = np.array([bool(tests & set(clause)) for clause in rule.clauses])
    is_member = np.asarray(passed.all(axis=1))
    is_near = (
        passed[:, ~is_widenable].all(axis=1) & (passed.sum(axis=1) >= len(rule.clauses) - 1) & ~is_member
    )
    lists = feature_values(words, rows)
    is_example = np.arange(len(rows)) < len(bound.examples)
    spoken = Values(rule & bound.concept.origin.steering.ignore)
    return promising_words(
        lists, is_member, is_near, is_example, lambda word: spoken.has(words.expression, word)
    )[:_MAX_WORDS]
