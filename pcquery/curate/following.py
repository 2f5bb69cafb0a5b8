"""Bringing a stored concept up to date with columns that were renamed since, in its table or a linked one."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

from sqlglot import exp

from pcquery.concept.concept import Concept
from pcquery.concept.labels import Rows, with_rows
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.profile.column_names import column_signature, renamings
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import warn
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Dated, Lookup
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Cap
from pcquery.rules.text import folded
from pcquery.rules.time_index import TimeIndex
from pcquery.sql.nodes import Node
from pcquery.sql.read.trees import read_expression, read_predicate


def followed(concept: Concept, source: Source) -> Concept:
    """Follow the table's renamed columns, and find the cells of which the concept holds only hashes."""
    return with_cells_found(_with_new_names(concept, source), source)


def _with_new_names(concept: Concept, source: Source) -> Concept:
    """Rename the columns of a concept as the table has renamed them, with a warning for each."""
    origin = concept.origin
    names = {"": renamings(origin.columns, source.schema)}  # by linked table; the concept's own has no name
    for table, before in origin.linked_columns:
        with suppress(InputError):
            names[table] = renamings(before, source.sibling(table).schema)
    prefixes = {table: f"{table}." if table else "" for table in names}
    whole = {
        prefixes[table] + old: prefixes[table] + new for table in names for old, new in names[table].items()
    }
    if not whole:
        return concept
    for old, new in whole.items():
        warn(f"Column {old!r} is gone, and {new!r} stands in its place, so it is taken to have been renamed.")
    by_folded = {folded(old): new for old, new in whole.items()}

    def new_name(name: str) -> str:
        column, dot, keys = name.partition(".")  # The name may be that of a field.
        return by_folded.get(folded(name)) or by_folded.get(folded(column), column) + dot + keys

    def own_column(column: Column) -> Column:
        return replace(column, name=names[""].get(column.name, column.name))

    options = origin.options and origin.options.renamed(new_name)
    if options:
        options = replace(
            options,
            as_of=options.as_of and new_name(options.as_of),
            where=options.where and _sql_renamed(read_predicate(options.where, "duckdb"), new_name),
            derive={
                title: _sql_renamed(read_expression(sql).unnest(), new_name)
                for title, sql in options.derive.items()
            },
        )
    origin = replace(
        origin,
        key=tuple(map(new_name, origin.key)),
        labels=with_rows(
            origin.labels, lambda label: Rows(tuple(map(new_name, label.rows.columns)), label.rows.values)
        ),
        bans=_renamed(origin.bans, names),
        steering=origin.steering.changed(lambda rule: _renamed(rule, names)),
        options=options,
        uncorrected=origin.uncorrected and _renamed(origin.uncorrected, names),
        columns=column_signature(source.schema) if names[""] else origin.columns,
        linked_columns=linked_signatures(concept.rule & origin.bans, source),
        identity=tuple(map(own_column, origin.identity)),
        allowed=_renamed(origin.allowed, names),
        time_indexes=tuple(_index_renamed(index, source, names) for index in origin.time_indexes),
        unpicked=origin.unpicked and _renamed(origin.unpicked, names),
        whole_list=(keys := origin.whole_list) and Rows(tuple(map(new_name, keys.columns)), keys.values),
    )
    others = tuple(replace(other, rule=_renamed(other.rule, names)) for other in concept.report.alternatives)
    drivers = tuple(replace(one, rule=_renamed(one.rule, names)) for one in concept.report.drivers)
    complete = concept.report.complete and replace(concept.report.complete, drivers=drivers)
    return replace(
        concept,
        rule=_renamed(concept.rule, names),
        report=replace(concept.report, alternatives=others, complete=complete),
        origin=origin,
        ranking=replace(
            concept.ranking,
            most_per=tuple(
                Cap(tuple(map(own_column, cap.columns)), cap.most) for cap in concept.ranking.most_per
            ),
        ),
        scorecard=concept.scorecard and concept.scorecard.changed(lambda tests: _renamed(tests, names)),
    )


def linked_signatures(rule: Rule, source: Source) -> tuple[tuple[str, tuple[tuple[str, str], ...]], ...]:
    """List the columns of each linked table that a rule reads, so that a later renaming can be followed."""
    found = []
    for table in sorted(rule.linked):
        with suppress(InputError):
            found.append((table, column_signature(source.sibling(table).schema)))
    return tuple(found)


def _renamed(rule: Rule, names: Mapping[str, Mapping[str, str]]) -> Rule:
    def renamed(table: str, column: Column) -> Column:
        return replace(column, name=names.get(table, {}).get(column.name, column.name))

    return rule.with_columns(partial(renamed, "")).with_linked_columns(renamed)


def _index_renamed(index: TimeIndex, source: Source, names: Mapping[str, Mapping[str, str]]) -> TimeIndex:
    is_own = index.table == (source.siblings.own_name() if source.siblings else "")
    seen_from_there = {**names, "": names.get("" if is_own else index.table, {})}
    [feature] = _renamed(index.needs, seen_from_there).features
    return replace(index, when=cast(Dated | Lookup, feature.expression))


def _sql_renamed(tree: Node, new_name: Callable[[str], str]) -> str:
    for column in tree.find_all(exp.Column):
        for part in column.parts:
            if (name := new_name(part.name)) != part.name:
                part.replace(exp.to_identifier(name, quoted=True))
    return tree.sql("duckdb")
