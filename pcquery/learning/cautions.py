"""What a user should know before trusting a rule."""

from collections.abc import Iterator

import numpy as np

from pcquery.concept.applying import mask
from pcquery.concept.records import Matching, Report
from pcquery.concept.summary import groups_text
from pcquery.engine.codes import Problem
from pcquery.learning.codebook import Codebook
from pcquery.learning.training import TrainingData
from pcquery.logic.conditions import OneOf
from pcquery.logic.rule import Rule
from pcquery.logic.text import column_name, counted, listed, literal
from pcquery.logic.wording import describe

FEW_EXAMPLES = 10
MANY_VALUES = 25  # of a feature, of which a rule that names only
_FEW_VALUES = 5  # this many has probably learned names rather than a concept
_ALONE_OVERLAP = 0.5  # of such a condition's rows with the rule's, and
_ALONE_COVERS = 0.8  # the share of the examples that it selects, from which the rule "comes down to" it
# A feature gives the examples away if values that are mostly examples hold nearly all of them.
_GIVEAWAY_PURITY = 0.7
_GIVEAWAY_RECALL = 0.85
_GIVEAWAY_SUPPORT = 3  # examples with such a value; fewer may be all of a rare value by accident


def cautions(
    rule: Rule, report: Report, data: TrainingData, codebook: Codebook, problem: Problem
) -> Iterator[str]:
    yield from _unmatched(data.matching, "examples")
    if data.negative_matching:
        yield from _unmatched(data.negative_matching, "negatives")
    if not report.beyond_chance:
        drawn = "such groups" if report.groups else "rows"
        yield (
            f"The examples have no more in common than {drawn} drawn at random, so a rule for them is not "
            "beyond chance; give more examples, or columns that describe them."
        )
    if (report.groups or report.examples) < FEW_EXAMPLES:
        few = groups_text(report) if report.groups else counted(report.examples, "example")
        yield f"A rule from just {few} is a guess; {FEW_EXAMPLES} or more make a better one."
    yield from _giveaways(report, codebook, problem)
    yield from _few_names(rule, data)


def _unmatched(matching: Matching, what: str) -> Iterator[str]:
    faults = [
        f"{fault}: {listed([literal(entry) for entry in entries], 5)}"
        for fault, entries in (("not found", matching.missed), ("ambiguous", matching.ambiguous))
        if entries
    ]
    if faults:
        yield f"{matching.matched:,} of {matching.given:,} {what} matched; {'; '.join(faults)}."


def _giveaways(report: Report, codebook: Codebook, problem: Problem) -> Iterator[str]:
    """Columns with a few values, or a run of bins, that nearly all the examples have and few other rows."""
    domains, found = problem.domains, set()
    for variable, size in enumerate(domains.sizes):
        liked = (
            np.bincount(problem.examples[variable], minlength=size)
            / problem.examples.shape[1]
            * report.examples
        )
        rows = np.bincount(problem.rows[variable], minlength=size) / problem.rows.shape[1] * report.rows
        telling = (liked >= _GIVEAWAY_PURITY * rows) & (liked >= _GIVEAWAY_SUPPORT)
        if liked[telling].sum() >= _GIVEAWAY_RECALL * report.examples and report.examples < report.rows / 2:
            found.add(codebook.coders[domains.features[variable]].feature.expression.wording)
    for name in sorted(found):
        yield (
            f"The column {name} all but gives the examples away, so the rule may find few "
            "other rows; exclude it if it only records which rows you chose."
        )


def _few_names(rule: Rule, data: TrainingData) -> Iterator[str]:
    """A rule that comes down to a few of a column's many values, such as two artists."""
    selected = np.asarray(mask(rule, data.sample))
    for condition in rule.conditions():
        feature = rule.feature(condition.feature)
        if (
            isinstance(condition, OneOf)
            and feature.size >= MANY_VALUES
            and 0 < len(condition.values) <= _FEW_VALUES
        ):
            alone = rule.having(((condition,),))
            named = np.asarray(mask(alone, data.sample))
            mostly = (named & selected).sum() >= _ALONE_OVERLAP * (named | selected).sum()
            if mostly and np.asarray(mask(alone, data.examples)).mean() >= _ALONE_COVERS:
                yield (
                    f"The rule comes down to {describe(alone)}, of {feature.size:,} values; "
                    f"to find rows like these elsewhere, exclude {column_name(condition.column)} "
                    "or vary the examples."
                )
