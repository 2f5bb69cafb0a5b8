"""Why rows are in a concept, and why others are out."""

from typing import Any, NotRequired, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.curate.bound import BoundConcept, Row
from pcquery.curate.inspect.evidence import Evidence, evidence
from pcquery.curate.inspect.points import Points, new_members, points_of_row
from pcquery.errors import InputError
from pcquery.rules.algebra import failing
from pcquery.rules.conditions import Clause
from pcquery.rules.rule import Rule
from pcquery.rules.wording import describe_clause

SHOWN = 8  # rows of each kind
_MAX_LEFT_OUT = 100


class Step(TypedDict):
    clause: int  # counted from 1
    rule: str
    rows_left: int  # after this clause and those before it
    examples_left: int
    removes_alone: int  # rows that fail this clause and no other: dropping it would let them in
    fails: int  # rows that fail this clause, whatever the others say


class Explanation(TypedDict):
    rule: str
    rows: int
    selected: int
    examples: int
    covered: int
    waterfall: list[Step]
    new_members: list[Row]  # selected, and not among the examples
    best_new_members: list[Row]  # these two are of the view, by the score, and empty without one
    least_typical: list[Row]
    near_misses: list[Row]  # fail just one clause
    examples_left_out: list[Row]


class Verdict(TypedDict):
    clause: int
    rule: str
    passes: bool
    cells: dict[str, Any]
    linked: NotRequired[list[Evidence]]  # for each summary that the clause tests


class RowExplanation(TypedDict):
    row: Row
    selected: bool  # by the rule
    in_view: bool
    clauses: list[Verdict]
    score: int | None
    points: list[Points]  # which add up to it


def explain(bound: BoundConcept) -> Explanation:
    rule, examples = bound.rule, bound.examples
    rows, selected = bound.source.counts([Rule(), rule])
    steps = waterfall(bound)
    left_out = examples.filter(pc.invert(bound.passing(examples)))
    members = bound.source.within(rule).sample(SHOWN + len(examples), key=bound.key)
    ranked = bound.ranked
    best, worst = (new_members(bound, ranked, SHOWN, end) if ranked else [] for end in (False, True))
    return Explanation(
        rule=str(bound.concept),
        rows=rows,
        selected=selected,
        examples=len(examples),
        covered=len(examples) - len(left_out),
        waterfall=steps,
        new_members=bound.shown(bound.spread(bound.without(members, examples), SHOWN)),
        best_new_members=best,
        least_typical=[row for row in worst if row not in best],
        near_misses=_near_misses(bound, steps),
        examples_left_out=bound.shown(bound.in_order(left_out).slice(0, _MAX_LEFT_OUT)),
    )


def waterfall(bound: BoundConcept) -> list[Step]:
    rule, steps = bound.rule, []
    examples = bound.examples
    for number, clause in enumerate(rule.clauses):
        asked = [rule.clauses[: number + 1], _failing_only(rule, number), failing(clause)]
        left, alone, fails = bound.source.counts([rule.having(clauses) for clauses in asked])
        examples = examples.filter(bound.passing(examples, rule.having((clause,))))
        steps.append(
            Step(
                clause=number + 1,
                rule=describe_clause(rule, clause),
                rows_left=left,
                examples_left=len(examples),
                removes_alone=alone,
                fails=fails,
            )
        )
    return steps


def explain_row(bound: BoundConcept, key: Any) -> RowExplanation:
    rows = bound.find([key])
    if len(rows) > 1:
        raise InputError(f"{len(rows):,} rows match {key!r}; give a key that names one.")
    (row,) = bound.shown(rows)
    labels = bound.rule.labels()
    clauses = [
        Verdict(
            clause=number,
            rule=describe_clause(bound.rule, clause),
            passes=number not in row["fails"],
            cells={label: row["cells"][label] for label in (labels[each.feature] for each in clause)},
        )
        for number, clause in enumerate(bound.rule.clauses, start=1)
    ]
    for verdict, clause in zip(clauses, bound.rule.clauses, strict=True):
        if found := list(evidence(bound, clause, rows)):
            verdict["linked"] = found
    score = bound.ranked and bound.ranked.score
    points = points_of_row(bound, score, rows) if score else []
    return RowExplanation(
        row=row,
        selected=not row["fails"],
        in_view=bool(bound.in_view(rows)[0]),
        clauses=clauses,
        score=sum(each["points"] for each in points) if score else None,
        points=points,
    )


def _failing_only(rule: Rule, number: int) -> tuple[Clause, ...]:
    return (*rule.clauses[:number], *failing(rule.clauses[number]), *rule.clauses[number + 1 :])


def _near_misses(bound: BoundConcept, steps: list[Step]) -> list[Row]:
    """A few for each of the clauses that alone keep the most rows out."""
    deciding = sorted(
        (step for step in steps if step["removes_alone"]), key=lambda step: -step["removes_alone"]
    )
    numbers = sorted(step["clause"] - 1 for step in deciding[:SHOWN])
    rules = [bound.rule.having(_failing_only(bound.rule, number)) for number in numbers]
    found = [bound.some(rule, SHOWN // len(rules)) for rule in rules]
    return bound.shown(pa.concat_tables(found)) if found else []
