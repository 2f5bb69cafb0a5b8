"""The flows that look at a concept, or hand it on, and change nothing in the database."""

import os
from contextlib import suppress
from typing import Any

from pcquery.atomic import check_writable, write_text
from pcquery.concept.concept import Concept
from pcquery.concept.ranking import ranking_text, row_test, score_of
from pcquery.curate.inspect import change
from pcquery.curate.inspect import check as checking
from pcquery.curate.inspect import evaluate as evaluating
from pcquery.curate.inspect import explain as explaining
from pcquery.curate.refine.carrying import carried_over, has_corrections
from pcquery.curate.results import Backtest, Change, Check, Checks, Evaluation, Explanation, RowExplanation
from pcquery.errors import InputError
from pcquery.notices import listening, warn
from pcquery.rules.rule import Rule
from pcquery.service.creating import concept_if_any
from pcquery.service.requests import ExportRequest, PathName, ReportRequest
from pcquery.service.workspace import InView, Place, Workspace, one_operation


@one_operation
def explain(workspace: Workspace, place: Place) -> Explanation:
    return explaining.explain(workspace.bind(place.concept()))


@one_operation
def explain_row(workspace: Workspace, place: Place, row: Any) -> RowExplanation:
    return explaining.explain_row(workspace.bind(place.concept()), row)


@one_operation
def evaluate(workspace: Workspace, place: Place, truth: Any, encoding: str | None) -> Evaluation:
    return evaluating.evaluate(workspace.bind(place.concept()), truth, workspace.tables, encoding)


@one_operation
def backtest(workspace: Workspace, place: Place) -> Backtest:
    from pcquery.curate.inspect.backtest import backtest

    return backtest(workspace.bind(place.concept()))


@one_operation
def diff(workspace: Workspace, old: Place, new: Place, *, for_a_file: bool = False) -> Change:
    return change.difference(workspace.tables, old.concept(), new.concept(), for_a_file)


@one_operation
def check(workspace: Workspace, place: Place, view: str | None, tolerance: float) -> Check:
    """Check a concept with its own view, if it has one, or with a `view` that another tool built from it."""
    concept, views = place.concept(), workspace.views

    def view_fault() -> str | None:
        if view is not None:
            return views.foreign_fault(view, _as_its_view_has_it(workspace, concept, view))
        return views.fault(place.name) if isinstance(place, InView) else None

    return checking.check(views, concept, view_fault, tolerance)


def _as_its_view_has_it(workspace: Workspace, concept: Concept, view: str) -> Concept:
    """Add to a concept the corrections that were made on the view alone, if pcquery made that view."""
    bound, own = workspace.bind(concept), concept_if_any(workspace.views, view)
    with suppress(InputError), listening():
        if own is not None and has_corrections(own):
            return carried_over(own, view, bound.concept, bound.source)
    return bound.concept


@one_operation
def check_all(workspace: Workspace, tolerance: float) -> Checks:
    return checking.check_all(workspace.views, tolerance)


@one_operation
def report(workspace: Workspace, place: Place, output: PathName | None, request: ReportRequest) -> str:
    from pcquery.export.report import page

    if output is not None:
        check_writable(os.fspath(output))
    html = page(
        workspace.bind(place.concept()), place.name, workspace.tables.backend.dialect_name, request.show
    )
    if output is not None:
        write_text(os.fspath(output), html)
    return html


@one_operation
def export(workspace: Workspace, place: Place, request: ExportRequest) -> str:
    """Return the export's text or, if it goes to a file, that file's path."""
    from pcquery.export import dbt, lists, playlists

    concept, output = place.concept(), request.output and os.fspath(request.output)
    if output:
        check_writable(output)
    if request.is_list and output:
        lists.write_rows(workspace.bind(concept), output)
        return output
    if request.is_list:
        text = lists.rows_as_csv(workspace.bind(concept))
    elif request.format == "dbt":
        text = dbt.dbt_model(concept, workspace.tables.backend.dialect_name, request.table, request.source)
    elif request.format == "m3u":
        text = playlists.playlist(workspace.bind(concept), request.path_column)
    else:
        text = playlists.smart_playlist(concept, place.name or "pcquery", request.fields)
    if output:
        write_text(output, text)
    return output or text


def filter_rows(
    concept: Concept, data: str, output: str, *, related: str, ranked: bool, encoding: str | None
) -> int:
    """Copy the rows of a file that a concept selects. `related` is the folder or database to link to."""
    from pcquery.export.table_files import filter_file

    score, test = score_of(concept) if ranked else None, row_test(concept)
    rows = filter_file(
        test, data, output, encoding, _linked_tables(score.needs if score else test.needs, related), score
    )
    if concept.ranking.goes_by_place or concept.ranking.new_only:
        warn(f"These are all the rows that pass the rule; its view has {ranking_text(concept.ranking)}.")
    return rows


def _linked_tables(rule: Rule, place: str) -> Any:
    """Return a folder as it is, or fetch what the rule needs of a database's tables."""
    if not rule.linked or os.path.isdir(place):
        return place
    with Workspace.open(place, read_only=True) as workspace:
        return {
            name: workspace.tables.source(name).typed_for(part).head(None)
            for name, part in rule.linked.items()
        }
