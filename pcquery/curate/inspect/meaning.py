"""Make closeness in meaning as checkable as it can be: by the rows on either side of its cut."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pyarrow as pa

from pcquery.curate.bound import BoundConcept
from pcquery.curate.results import Meaning
from pcquery.data.fetching import linked_rows
from pcquery.data.sampling import bounded_sample
from pcquery.data.vectors.table import embed_advice, lacking_vectors
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Closeness, Lookup
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.text import counted

NEAR_THE_CUT = 20  # in units of closeness
_SHOWN = 3  # rows of each kind
_LOOKED_AT = 2000  # rows that are close, or nearly


def meanings(bound: BoundConcept) -> list[Meaning]:
    """Describe each test of closeness in the concept's rule."""
    rule = bound.rule
    tests = (
        test
        for test in dict.fromkeys(rule.conditions())
        if closeness_in(rule.feature(test.feature).expression)
    )
    return [
        _meaning(bound, test, test.low)
        for test in tests
        if isinstance(test, Range) and isinstance(test.low, int)
    ]


def _meaning(bound: BoundConcept, test: Range, cut: int) -> Meaning:
    rule, expression = bound.rule, bound.rule.feature(test.feature).expression
    others = tuple(clause for clause in rule.clauses if test not in clause)
    near = bound.source.within(rule.having((*others, (Range(test.feature, cut - NEAR_THE_CUT),))))
    rows = bounded_sample(near, _LOOKED_AT, key=bound.key)
    rest = bound.without(bound.sample, rows)  # These serve where no row is just below the cut.
    rows = pa.concat_tables([rows, rest.filter(bound.passing(rest, rule.having(others)))])
    rows = bound.in_order(bound.without(rows, bound.examples))
    values = linked_rows(bound.source, rule, rows).values(expression, rows).to_numpy(zero_copy_only=False)
    closest = np.argsort(-values, kind="stable")
    inside, outside = closest[values[closest] >= cut], closest[values[closest] < cut]
    return Meaning(
        column=cast(Closeness, closeness_in(expression)).subject,
        cut=cut,
        most_typical=bound.shown(rows.take(inside[:_SHOWN])),
        just_inside=bound.shown(rows.take(inside[_SHOWN:][-_SHOWN:])),
        just_outside=bound.shown(rows.take(outside[:_SHOWN])),
    )


def vector_faults(bound: BoundConcept) -> Iterator[str]:
    """Yield a sentence for each embedded text of which some rows have no vector that the rule can use."""
    for feature in (bound.rule & bound.query.needs).features:
        if (
            isinstance(lookup := feature.expression, Lookup)
            and (closeness := closeness_in(lookup))
            and (made := closeness.embedding)
        ):
            join = lookup.path[0]
            text, vectors = join.own[-1].name, bound.source.sibling(join.table)
            if not (count := bound.population.within(lacking_vectors(join, made.model)).count()):
                continue
            if set(vectors.only([made.model_column.name]).head(1)[0].to_pylist()) - {made.model}:
                yield (
                    f"The vectors of {text!r} are now another model's, so no row is close; relearn, or embed "
                    "with the earlier model."
                )
            else:
                yield (
                    f"The vectors of {text!r} lack {counted(count, 'new or changed row')}, which cannot "
                    "count "
                    f"as close; {embed_advice(bound.source, text)}."
                )
