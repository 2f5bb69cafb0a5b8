"""The linked rows behind a verdict on one row."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypedDict

import pyarrow as pa

from pcquery.arrow.cells import column_type
from pcquery.arrow.linked import LinkedRows
from pcquery.curate.bound import BoundConcept, json_cell, shown_values
from pcquery.data.fetching import Fetcher
from pcquery.data.source import Source
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Clause, Condition
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import Summary
from pcquery.rules.folding import folded

_SHOWN_ROWS = 5
_FURTHER_COLUMNS = 4  # beyond those that the rule reads


class Evidence(TypedDict):
    table: str
    count: int  # of the linked rows that count for the condition
    rows: list[dict[str, Any]]  # the first few, those with the deciding values first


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
