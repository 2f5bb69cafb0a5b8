"""What a user should know before trusting a rule."""

import math
from collections.abc import Iterator

import numpy as np

from pcquery.arrow.mask import mask
from pcquery.concept.records import Matching, Report
from pcquery.engine.codes import Problem
from pcquery.learning.codebook import Encoding
from pcquery.learning.training import Material
from pcquery.logic.conditions import OneOf, Rule
from pcquery.logic.wording import column_name, counted, describe_condition, literal

FEW_EXAMPLES = 10
MANY_VALUES = 25
_Z = 1.645  # of a two-sided 90% interval


def recall_interval(recall: float | None, examples: int) -> tuple[float, float] | None:
    """Wilson's interval."""
    if recall is None:
        return None
    centre = recall + _Z**2 / (2 * examples)
    width = _Z * math.sqrt(recall * (1 - recall) / examples + _Z**2 / (4 * examples**2))
    scale = 1 + _Z**2 / examples
    return max(0.0, min(recall, (centre - width) / scale)), min(1.0, max(recall, (centre + width) / scale))


def cautions(
    rule: Rule, report: Report, material: Material, encoding: Encoding, problem: Problem
) -> Iterator[str]:
    yield from _unmatched(material.matching, "examples")
    if material.negative_matching:
        yield from _unmatched(material.negative_matching, "negatives")
    if not report.beyond_chance:
        yield (
            "The examples have no more in common than rows drawn at random, so this rule is not beyond "
            "chance; give more examples, or columns that describe them."
        )
    if report.examples < FEW_EXAMPLES:
        few = counted(report.examples, "example")
        yield f"A rule from just {few} is a guess; {FEW_EXAMPLES} or more make a better one."
    yield from _giveaways(report, encoding, problem)
    yield from _few_names(rule, material)


def _unmatched(matching: Matching, what: str) -> Iterator[str]:
    def some(entries: tuple[str, ...]) -> str:
        return ", ".join(literal(entry) for entry in entries[:5]) + (
            f" and {len(entries) - 5:,} more" * (len(entries) > 5)
        )

    faults = [
        f"{fault}: {some(entries)}"
        for fault, entries in (("not found", matching.missed), ("ambiguous", matching.ambiguous))
        if entries
    ]
    if faults:
        yield f"{matching.matched:,} of {matching.given:,} {what} matched; {'; '.join(faults)}."


def _giveaways(report: Report, encoding: Encoding, problem: Problem) -> Iterator[str]:
    """Columns with a few values, or a run of bins, that nearly all the examples have and few other rows."""
    domains, found = problem.domains, set()
    for variable, size in enumerate(domains.sizes):
        liked = (
            np.bincount(problem.examples[variable], minlength=size)
            / problem.examples.shape[1]
            * report.examples
        )
        rows = np.bincount(problem.rows[variable], minlength=size) / problem.rows.shape[1] * report.rows
        telling = (liked >= 0.7 * rows) & (liked >= 3)
        if liked[telling].sum() >= 0.85 * report.examples and report.examples < report.rows / 2:
            found.add(encoding.coders[domains.columns[variable]].column.name)
    for name in sorted(found):
        yield (
            f"The column {column_name(name)} all but gives the examples away, so the rule may find few "
            "other rows; exclude it if it only records which rows you chose."
        )


def _few_names(rule: Rule, material: Material) -> Iterator[str]:
    """A rule that comes down to a few of a column's many values, such as two artists."""
    selected = np.asarray(mask(rule, material.sample))
    for condition in rule.conditions():
        column = rule.column(condition.column)
        if isinstance(condition, OneOf) and column.size >= MANY_VALUES and 0 < len(condition.values) <= 5:
            alone = rule.having(((condition,),))
            named = np.asarray(mask(alone, material.sample))
            mostly = (named & selected).sum() >= 0.5 * (named | selected).sum()
            if mostly and np.asarray(mask(alone, material.examples)).mean() >= 0.8:
                yield (
                    f"The rule comes down to {describe_condition(condition)}, of {column.size:,} values; "
                    f"to find rows like these elsewhere, exclude {column_name(column.name)} "
                    "or vary the examples."
                )
