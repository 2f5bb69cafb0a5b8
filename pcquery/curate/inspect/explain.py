"""Why rows are in a concept, and why others are out.

The linked rows behind a verdict on one row.

Where rows stand by their score, and why.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import LinkedRows
from pcquery.arrow.mask import Tally
from pcquery.curate.bound import BoundConcept, json_cell, shown_values
from pcquery.curate.results import (
    Evidence,
    Explanation,
    Points,
    Row,
    RowExplanation,
    Step,
    Verdict,
)
from pcquery.data.fetching import Fetcher, linked_rows
from pcquery.data.ranked import by_score, scores_of
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import Summary
from pcquery.rules.query import Query, Score
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import ANY_ROW, PASSES_RULE, Line
from pcquery.rules.simplify import failing
from pcquery.rules.text import folded
from pcquery.rules.wording import describe_clause

_SHOWN_ROWS = 5
_FURTHER_COLUMNS = 4  # beyond those that the rule reads


def evidence(bound: BoundConcept, clause: Clause, row: pa.Table) -> Iterator[Evidence]:
    """`row` is a table of one row."""
    parts = bound.rule.linked

    def shown_source(name: str) -> Source:
        source = bound.source.sibling(name)
        read = source.typed_for(parts[name]).stored
        hidden = {folded(each) for each in bound.options.exclude}
        further = [
            each.name
            for each in source.schema
            if column_type(each)
            and each.name not in read
            and not hidden & {folded(each.name), folded(f"{name}.{each.name}")}
        ]
        return replace(source, stored=source.only(further[:_FURTHER_COLUMNS]).stored | read)

    linked = LinkedRows(Fetcher(row, shown_source).table_at)
    for condition in clause:
        if isinstance(summary := bound.rule.feature(condition.feature).expression, Summary):
            yield _of_summary(summary, condition, row, linked)


def _of_summary(summary: Summary, condition: Condition, row: pa.Table, linked: LinkedRows) -> Evidence:
    tests = summary.tests_for(condition) or () if summary.function == "tags" else summary.where
    reached = linked.passing(summary.path, tests)
    rows = reached.table.take(reached.places[reached.owners == linked.owners_of(summary.path, row)[0]])
    keys = {
        column.name
        for each in (summary.path[-1].other, *(e.columns for e in summary.inner))
        for column in each
    }
    shown = [
        *(
            StoredColumn(Column(each.name, column_type(each) or "text"))
            for each in rows.schema
            if each.name not in keys and column_type(each)
        ),
        *summary.inner,
    ]
    there = linked.at(summary.path)
    cells = {each.label: shown_values(each, rows, there) for each in shown}
    records = [{label: column[place] for label, column in cells.items()} for place in range(len(rows))]
    records.sort(key=str)
    if summary.of and summary.function != "tags":
        label = summary.of.label
        filled = [each for each in records if each[label] is not None]
        filled.sort(key=lambda each: each[label], reverse=summary.function != "min")
        records = filled + [each for each in records if each[label] is None]
    first = [{label: json_cell(cell) for label, cell in each.items()} for each in records[:_SHOWN_ROWS]]
    return Evidence(table=summary.path[-1].table, count=len(rows), rows=first)


def points_of_row(bound: BoundConcept, score: Score, row: pa.Table) -> list[Points]:
    """What adds up to the score of a table of one row."""
    card, linked = score.card, linked_rows(bound.source, score.needs, row)
    tally, labels = Tally(card, row, linked), card.tests.labels()

    def earned(lines: tuple[Line, ...], branch: int | None) -> list[Points]:
        found = []
        for line in lines:
            if points := int(tally.of_line(line)[0]):
                [cell] = shown_values(card.feature(line).expression, row, linked)
                reason = card.words(line) + " (unknown)" * (cell is None and not line.condition.missing)
                cells = {labels[line.condition.feature]: json_cell(cell)}
                found.append(Points(points=points, reason=reason, branch=branch, cells=cells))
        return found

    passes = bound.passing(row)[0].as_py()
    found = [Points(points=card.rule_points, reason=PASSES_RULE, branch=None, cells={})] * passes
    branches = [
        [Points(points=each.base, reason=ANY_ROW, branch=number, cells={})] * bool(each.base)
        + earned(each.lines, number)
        for number, each in enumerate(card.branches, 1)
    ]
    best = max(branches, key=lambda lines: sum(each["points"] for each in lines), default=[])
    return found + earned(card.lines, None) + best


def new_members(bound: BoundConcept, query: Query, count: int, worst: bool = False) -> list[Row]:
    """The best rows of the view that are no examples, or the worst, each with its score."""
    assert query.score is not None
    rows, _ = by_score(bound.members, query, count + len(bound.examples), worst)
    rows = bound.without(rows, bound.examples)[:count]
    scores = scores_of(bound.source, query.score, rows).tolist()
    return [row | {"score": score} for row, score in zip(bound.shown(rows), scores, strict=True)]


SHOWN = 8  # rows of each kind
_MAX_LEFT_OUT = 100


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
