"""Bringing a stored concept up to date with a table whose columns were renamed since."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from sqlglot import exp

from pcquery.concept.concept import Concept
from pcquery.concept.labels import Rows, with_rows
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.profile.column_names import column_signature, renamings
from pcquery.data.source import Source
from pcquery.notices import warn
from pcquery.rules.rule import Rule
from pcquery.rules.text import folded
from pcquery.sql.nodes import Node
from pcquery.sql.read.trees import read_expression, read_predicate


def followed(concept: Concept, source: Source) -> Concept:
    """Follow the table's renamed columns, and find the cells of which the concept holds only hashes."""
    return with_cells_found(_with_new_names(concept, source), source)


def _with_new_names(concept: Concept, source: Source) -> Concept:
    """Rename the columns of a concept as the table has renamed them, with a warning for each."""
    origin = concept.origin
    if not (names := renamings(origin.columns, source.schema)):
        return concept
    for old, new in names.items():
        warn(f"Column {old!r} is gone, and {new!r} stands in its place, so it is taken to have been renamed.")
    by_folded = {folded(old): new for old, new in names.items()}

    def new_name(name: str) -> str:
        column, dot, keys = name.partition(".")  # The name may be that of a field.
        return by_folded.get(folded(name)) or by_folded.get(folded(column), column) + dot + keys

    options = origin.options and origin.options.renamed(new_name)
    if options:
        options = replace(
            options,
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
        options=options,
        uncorrected=origin.uncorrected and _renamed(origin.uncorrected, names),
        columns=column_signature(source.schema),
        identity=tuple(
            replace(column, name=names.get(column.name, column.name)) for column in origin.identity
        ),
        allowed=_renamed(origin.allowed, names),
        unpicked=origin.unpicked and _renamed(origin.unpicked, names),
    )
    others = tuple(replace(other, rule=_renamed(other.rule, names)) for other in concept.report.alternatives)
    return replace(
        concept,
        rule=_renamed(concept.rule, names),
        report=replace(concept.report, alternatives=others),
        origin=origin,
        scorecard=concept.scorecard and concept.scorecard.changed(lambda tests: _renamed(tests, names)),
    )


def _renamed(rule: Rule, names: Mapping[str, str]) -> Rule:
    return rule.with_columns(lambda column: replace(column, name=names.get(column.name, column.name)))


def _sql_renamed(tree: Node, new_name: Callable[[str], str]) -> str:
    for column in tree.find_all(exp.Column):
        for part in column.parts:
            if (name := new_name(part.name)) != part.name:
                part.replace(exp.to_identifier(name, quoted=True))
    return tree.sql("duckdb")
