"""Known negatives stay out, also where no condition worth its length tells them from the examples."""

from collections.abc import Sequence

from pcquery.concept.applying import filtered
from pcquery.concept.options import Options
from pcquery.errors import InputError
from pcquery.features.roles import feature_for
from pcquery.learning.training import TrainingData
from pcquery.logic.conditions import NoneOf
from pcquery.logic.rule import Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.text import counted
from pcquery.matching.examples import remember


def keeping_out(rules: Sequence[Rule], data: TrainingData, options: Options) -> tuple[int, Rule, list[str]]:
    """The first of these rules that fits the cap once it names the negatives that it would select."""
    for place, rule in enumerate(rules):
        inside = remember(filtered(rule, data.negatives, data.linked), data.identity)
        named, notes = rule, []
        if inside.values:
            keys = tuple(feature_for(data.sample.schema.field(name)) for name in inside.columns)
            clauses = tuple(
                tuple(
                    NoneOf(name, (), False) if value is None else NoneOf(name, (value,), True)
                    for name, value in zip(inside.columns, row, strict=True)
                )
                for row in inside.values
            )
            named = Rule(features=keys) & rule & Rule(simplify(Rule(clauses, keys)).clauses)
            some = counted(len(inside.values), "negative")
            notes = [f"The rule names {some} that it could not tell from the examples."]
        if named.size <= (options.max_conditions or named.size):
            return place, named, notes
    raise InputError("No rule within max_conditions keeps all the negatives out; raise it, or give a key.")
