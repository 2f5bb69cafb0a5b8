"""Explain why rows are in a concept and why others are out: for the whole table, or for one row."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import LinkedRows
from pcquery.arrow.mask import Tally
from pcquery.arrow.moments import cutoffs_of, has_cutoffs, without_cutoffs
from pcquery.concept.drivers import drivers_of
from pcquery.concept.summary import paraphrase_lines
from pcquery.curate.bound import BoundConcept, json_cell, shown_values
from pcquery.curate.inspect.meaning import NEAR_THE_CUT, meanings
from pcquery.curate.inspect.suggestions import words_to_allow
from pcquery.curate.results import Evidence, Explanation, Points, Row, RowExplanation, Step, Verdict
from pcquery.data.examples.events import on_their_days
from pcquery.data.fetching import by_score_later, fetched_for, linked_parts, linked_rows, scores_of
from pcquery.data.sampling import first_drawn_later
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Clause, Condition, Range
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import Summary, closeness_in
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import ANY_ROW, PASSES_RULE, Line, Score, as_read
from pcquery.rules.simplify import failing
from pcquery.rules.text import folded, literal
from pcquery.rules.wording import describe_clause

SHOWN = 8  # sample rows of each kind
_MAX_LEFT_OUT = 100  # examples that are listed as left out
_SHOWN_LINKED_ROWS = 5
_FURTHER_COLUMNS = 4  # columns of a linked row that are shown besides those that the rule reads


def explain(bound: BoundConcept) -> Explanation:
    """Explain a concept. What it reads is announced first, so that one statement can fetch it all."""
    bound.announce_sample()
    rule, source, origin = bound.rule, bound.source, bound.concept.origin
    key = origin.key if set(origin.key) <= set(source.stored) else ()
    with_examples = SHOWN + len(origin.examples.values)
    bound.announce(origin.examples)
    sizes = source.counts_later([Rule(), rule, *_waterfall_rules(rule)])
    members = first_drawn_later(source.within(rule), with_examples, key)
    ends = [_ranked_new_members(bound, with_examples, worst) for worst in (False, True)]
    near = [source.within(narrowly_failing(rule, number)) for number in range(len(rule.clauses))]
    # Which clauses decide is not yet known. Those of a long rule are fetched once it is.
    misses = [first_drawn_later(rows, SHOWN, key) for rows in near] if len(near) <= SHOWN else []
    rows, selected, *counts = sizes()
    examples, steps = bound.seen_examples, _steps(bound, counts)
    left_out = examples.filter(pc.invert(bound.passing(examples)))
    best, worst = (end() for end in ends)
    deciding = _deciding(steps)
    fetches = [
        misses[number] if misses else first_drawn_later(near[number], SHOWN, key) for number in deciding
    ]
    missed = [bound.in_order(fetch()[0][: SHOWN // len(deciding)]) for fetch in fetches]
    return Explanation(
        rule=str(bound.concept),
        rows=rows,
        selected=selected,
        examples=len(examples),
        covered=len(examples) - len(left_out),
        waterfall=steps,
        new_members=bound.shown(bound.in_order(bound.without(members()[0], examples)[:SHOWN])),
        best_new_members=best,
        least_typical=[row for row in worst if row not in best],
        near_misses=bound.shown(pa.concat_tables(missed)) if missed else [],
        examples_left_out=bound.shown(bound.in_order(left_out).slice(0, _MAX_LEFT_OUT)),
        drivers=drivers_of(bound.concept, bound.source.backend.dialect_name),
        meanings=meanings(bound),
        in_words=paraphrase_lines(bound.concept.report),
        words_to_allow=words_to_allow(bound),
    )


def waterfall(bound: BoundConcept) -> list[Step]:
    """Apply the clauses one by one, and count what each leaves and removes."""
    return _steps(bound, bound.source.counts(_waterfall_rules(bound.rule)))


def _waterfall_rules(rule: Rule) -> list[Rule]:
    """Return three rules for each clause: the rows that are left, that fail only it, and that fail it."""
    return [
        rule.having(clauses)
        for number, clause in enumerate(rule.clauses)
        for clauses in (rule.clauses[: number + 1], _failing_only(rule, number), failing(clause))
    ]


def _steps(bound: BoundConcept, counts: list[int]) -> list[Step]:
    rule, examples, steps = bound.rule, bound.seen_examples, []
    for number, clause in enumerate(rule.clauses):
        left, alone, fails = counts[3 * number : 3 * number + 3]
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


def _deciding(steps: list[Step]) -> list[int]:
    """Return the places of the clauses that alone keep the most rows out."""
    deciding = sorted(
        (step for step in steps if step["removes_alone"]), key=lambda step: -step["removes_alone"]
    )
    return sorted(step["clause"] - 1 for step in deciding[:SHOWN])


def narrowly_failing(rule: Rule, number: int) -> Rule:
    """Select the rows that fail just this clause. If it tests a closeness, they are near its cut."""
    near = tuple(
        (replace(test, low=test.low - NEAR_THE_CUT),)
        for test in rule.clauses[number]
        if closeness_in(rule.feature(test.feature).expression)
        and isinstance(test, Range)
        and isinstance(test.low, int)
    )
    return rule.having((*_failing_only(rule, number), *near))


def _failing_only(rule: Rule, number: int) -> tuple[Clause, ...]:
    """Return clauses that select the rows which fail this clause of the rule and no other."""
    return (*rule.clauses[:number], *failing(rule.clauses[number]), *rule.clauses[number + 1 :])


def _ranked_new_members(bound: BoundConcept, fetched: int, worst: bool) -> Callable[[], list[Row]]:
    """Announce a fetch of the view's best rows that are not examples, or its worst, each with its score."""
    if (query := bound.ranked) is None or (score := query.score) is None:
        return list
    fetch = by_score_later(bound.members, query, fetched, worst)

    def shown() -> list[Row]:
        rows = bound.without(fetch()[0], bound.examples)[:SHOWN]
        scores = scores_of(bound.source, score, rows).tolist()
        return [row | {"score": points} for row, points in zip(bound.shown(rows), scores, strict=True)]

    return shown


def explain_row(bound: BoundConcept, key: Any) -> RowExplanation:
    now = bound.find([key])
    if len(now) > 1:
        raise InputError(f"{len(now):,} rows match {key!r}; give a key that names one.")
    rows = on_their_days(now, bound.concept.origin)
    (row,) = bound.shown(rows)
    labels = bound.rule.labels()
    clauses = []
    for number, clause in enumerate(bound.rule.clauses, start=1):
        verdict = Verdict(
            clause=number,
            rule=describe_clause(bound.rule, clause),
            passes=number not in row["fails"],
            cells={label: row["cells"][label] for label in (labels[test.feature] for test in clause)},
        )
        if found := list(_clause_evidence(bound, clause, rows)):
            verdict["linked"] = found
        clauses.append(verdict)
    score = bound.ranked and bound.ranked.score
    points = _points_of_row(bound, score, rows) if score else []
    explained = RowExplanation(
        row=row,
        selected=not row["fails"],
        in_view=bool(bound.in_view(now)[0]),
        clauses=clauses,
        score=_total(points) if score else None,
        points=points,
    )
    if has_cutoffs(rows):
        explained["as_of"] = literal(cutoffs_of(rows)[0].item())
    return explained


def _clause_evidence(bound: BoundConcept, clause: Clause, row: pa.Table) -> Iterator[Evidence]:
    """Yield the linked rows behind each summary that the clause tests. `row` is a table of one row."""

    def shown_source(name: str) -> Source:
        source = bound.source.sibling(name)
        read = source.typed_for(parts[name]).stored
        hidden = set(map(folded, bound.options.exclude))
        further = [
            column.name
            for column in source.schema
            if column_type(column)
            and column.name not in read
            and not hidden & {folded(column.name), folded(f"{name}.{column.name}")}
        ]
        return replace(source, stored=source.only(further[:_FURTHER_COLUMNS]).stored | read)

    parts = linked_parts(bound.source, bound.rule, row)
    linked = fetched_for(bound.source, row, shown_source)
    for condition in clause:
        if isinstance(summary := bound.rule.feature(condition.feature).expression, Summary):
            yield _summary_evidence(summary, condition, row, linked)


def _summary_evidence(summary: Summary, condition: Condition, row: pa.Table, linked: LinkedRows) -> Evidence:
    tests = summary.tests_for(condition) or () if summary.function == "tags" else summary.where
    reached = linked.passing(summary.path, tests)
    rows = reached.table.take(reached.places[reached.owners == linked.owners_of(summary.path, row)[0]])
    known = {column.name for column in summary.path[-1].other}
    known |= {column.name for expression in summary.inner for column in expression.columns}
    further = [
        StoredColumn(Column(column.name, kind))
        for column in without_cutoffs(rows).schema
        if column.name not in known and (kind := column_type(column))
    ]
    beyond = linked.at(summary.path)
    cells = {
        expression.label: shown_values(expression, rows, beyond) for expression in (*further, *summary.inner)
    }
    records = [{label: column[place] for label, column in cells.items()} for place in range(len(rows))]
    records.sort(key=str)
    if summary.of and summary.function != "tags":  # the values that decide the summary come first
        label = summary.of.label
        filled = [record for record in records if record[label] is not None]
        filled.sort(key=lambda record: record[label], reverse=summary.function != "min")
        records = filled + [record for record in records if record[label] is None]
    first = [
        {label: json_cell(cell) for label, cell in record.items()} for record in records[:_SHOWN_LINKED_ROWS]
    ]
    return Evidence(table=summary.path[-1].table, count=len(rows), rows=first)


def _points_of_row(bound: BoundConcept, score: Score, row: pa.Table) -> list[Points]:
    """List the points that add up to a row's score. `row` is a table of one row."""
    card, linked = score.card, linked_rows(bound.source, score.needs, row)
    tally, labels = Tally(card, row, linked), card.tests.labels()

    def earned(lines: tuple[Line, ...], branch: int | None) -> list[Points]:
        found = []
        for steps in as_read(lines):
            if passed := [line for line in steps if tally.of_line(line)[0]]:
                line, points = passed[0], int(tally.total(passed, 0)[0])
                [cell] = shown_values(card.feature(line).expression, row, linked)
                reason = card.words(*passed)
                if cell is None and not line.condition.missing:
                    reason += " (unknown)"
                cells = {labels[line.condition.feature]: json_cell(cell)}
                found.append(Points(points=points, reason=reason, branch=branch, cells=cells))
        return found

    found = []
    if bound.passing(row)[0].as_py():
        found.append(Points(points=card.rule_points, reason=PASSES_RULE, branch=None, cells={}))
    branches = []
    for number, branch in enumerate(card.branches, 1):
        base = [Points(points=branch.base, reason=ANY_ROW, branch=number, cells={})] if branch.base else []
        branches.append(base + earned(branch.lines, number))
    return found + earned(card.lines, None) + max(branches, key=_total, default=[])


def _total(lines: list[Points]) -> int:
    return sum(line["points"] for line in lines)
