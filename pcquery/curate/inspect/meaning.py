"""Make closeness in meaning as checkable as it can be: by the rows on either side of its cut."""

from collections.abc import Iterator

from pcquery.curate.bound import BoundConcept
from pcquery.curate.results import Meaning, Row
from pcquery.data.fetching import by_score
from pcquery.data.source import Source
from pcquery.data.vectors.table import embed_advice, lacking_vectors
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Closeness, Lookup
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Line, Query, Score, Scorecard
from pcquery.rules.text import counted

_SHOWN = 3  # rows of each kind


def meanings(bound: BoundConcept) -> list[Meaning]:
    """Describe each test of closeness in the concept's rule."""
    rule, found = bound.rule, []
    for test in dict.fromkeys(rule.conditions()):
        feature = rule.feature(test.feature)
        if (
            (closeness := closeness_in(feature.expression))
            and isinstance(test, Range)
            and isinstance(cut := test.low, int)
        ):
            others = tuple(clause for clause in rule.clauses if test not in clause)
            inside, outside = (
                bound.source.within(rule.having((*others, (side,))))
                for side in (test, Range(test.feature, high=cut))
            )
            found.append(
                Meaning(
                    column=closeness.subject,
                    cut=cut,
                    most_typical=_at_the_end(bound, inside, feature, lowest=False),
                    just_inside=_at_the_end(bound, inside, feature, lowest=True),
                    just_outside=_at_the_end(bound, outside, feature, lowest=False),
                )
            )
    return found


def _at_the_end(bound: BoundConcept, rows: Source, closeness: Feature, *, lowest: bool) -> list[Row]:
    """Fetch the closest of some rows or the least close, other than the examples."""
    line = Line(Range(closeness.name, -Closeness.LIMIT), 1, up_to=Closeness.LIMIT)
    score = Score(Scorecard((line,), features=(closeness,)), Rule())
    query = Query(Rule(), score, ties=bound.ranked.ties if bound.ranked else ())
    found, _ = by_score(rows, query, _SHOWN + len(bound.examples), lowest)
    return bound.shown(bound.without(found, bound.examples)[:_SHOWN])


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
