"""Known negatives stay out, also where no condition worth its length tells them from the examples."""

from collections.abc import Sequence

import pyarrow as pa

from pcquery.concept.applying import filtered
from pcquery.concept.options import Options
from pcquery.concept.records import Rows
from pcquery.data.examples.matching import remember
from pcquery.data.profile.roles import feature_for
from pcquery.errors import InputError
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import NoneOf
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import counted


def keeping_out(rules: Sequence[Rule], data: TrainingData, options: Options) -> tuple[int, Rule, list[str]]:
    """The first of these rules that fits the cap once it names the negatives that it would select."""
    refused = pa.concat_tables([data.negatives, data.no])
    for place, rule in enumerate(rules):
        inside = remember(filtered(rule, refused, data.linked), data.identity)
        named = naming_out(rule, inside, data.sample.schema)
        if named.size <= (options.max_conditions or named.size):
            count = len(filtered(rule, data.negatives, data.linked))
            note = f"The rule names {counted(count, 'negative')} that it could not tell from the examples."
            return place, named, [note] * bool(count)
    raise InputError("No rule within max_conditions keeps all the negatives out; raise it, or give a key.")


def naming_out(rule: Rule, rows: Rows, schema: pa.Schema) -> Rule:
    """The rule, and not these rows."""
    if not rows.values:
        return rule
    keys = tuple(feature_for(schema.field(name)) for name in rows.columns)
    clauses = tuple(
        tuple(
            NoneOf(name, (), False) if value is None else NoneOf(name, (value,), True)
            for name, value in zip(rows.columns, row, strict=True)
        )
        for row in rows.values
    )
    return Rule(features=keys) & rule & Rule(simplify(Rule(clauses, keys)).clauses)
