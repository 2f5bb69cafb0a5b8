"""What each SQL function does. To add one, write a function of a workspace and list it in `FUNCTIONS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pcquery.concept.concept import default_table
from pcquery.concept.drivers import drivers_of
from pcquery.concept.ranking import AskedRanking, score_of
from pcquery.declarations import build, declarations
from pcquery.notices import listening, warn
from pcquery.rules.text import cell_text, column_name
from pcquery.rules.wording import describe_clause
from pcquery.service import learning, reviewing
from pcquery.service.requests import LearnRequest
from pcquery.service.workspace import Workspace
from pcquery.sql.names import split_name
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.statements import where_sql

Records = list[dict[str, Any]]

# These come first, since a macro also takes its arguments by position.
_FIRST_OF_LEARN = ("positives", "key", "view", "positives_where", "negatives", "replace", "force", "encoding")
# The function returns one row, writes no file, and runs only in DuckDB, whose views have no rights.
_NOT_IN_SQL = ("by", "output", "reader_rights")
_LEARN_OPTIONS = tuple(
    name for name in dict.fromkeys([*_FIRST_OF_LEARN, *declarations(LearnRequest)]) if name not in _NOT_IN_SQL
)


def _learn(workspace: Workspace, source: str, **arguments: Any) -> Records:
    request = build(LearnRequest, arguments, table=source)
    with listening() as notices:
        concept = learning.learn(workspace, request)
    for warning in notices.warnings:
        warn(warning)
    reported = ("selected", "examples", "covered", "recall", "lift", "beyond_chance")
    figures = {name: getattr(concept.report.defensible(), name) for name in reported}
    if not (concept.report.beyond_chance or request.force):
        return [{"examples": concept.report.examples, "beyond_chance": False, "warnings": notices.warnings}]
    return [
        {
            "view": request.view,
            "rule": str(concept),
            "sql": concept.to_sql(),
            "entropy": concept.entropy,
            "warnings": notices.warnings,
            **figures,
            **{
                name: getattr(concept.report.complete, name, None)
                for name in ("extra", "missing", "precision")
            },
            "drivers": drivers_of(concept, "duckdb"),
        }
    ]


def _show(workspace: Workspace, name: str) -> Records:
    concept = workspace.concept(name)
    rule, row = concept.rule, SqlRow(workspace.tables.backend.dialect, split_name(default_table(concept))[-1])
    return [
        {
            "clause": number,
            "rule": describe_clause(rule, clause),
            "sql": where_sql(rule.having((clause,)), row),
        }
        for number, clause in enumerate(rule.clauses, 1)
    ]


def _sql(workspace: Workspace, name: str, dialect: str | None, **ranking: Any) -> Records:
    return [{"sql": workspace.concept(name).to_sql(dialect=dialect or "duckdb", **ranking)}]


def _scorecard(workspace: Workspace, name: str, row: Any) -> Records:
    card = score_of(workspace.concept(name)).card
    if row is not None:
        found = reviewing.explain_row(workspace, workspace.place(name), row)
        return [dict(line) for line in found["points"]]
    return [entry._asdict() for entry in card.entries()]


def _explain(workspace: Workspace, name: str, row: Any) -> Records:
    place = workspace.place(name)
    if row is None:
        return [dict(step) for step in reviewing.explain(workspace, place)["waterfall"]]
    verdicts = reviewing.explain_row(workspace, place, row)["clauses"]
    return [
        {
            **verdict,
            "cells": ", ".join(
                f"{column_name(key)}: {cell_text(cell)}" for key, cell in verdict["cells"].items()
            ),
        }
        for verdict in verdicts
    ]


def _backtest(workspace: Workspace, name: str) -> Records:
    return [dict(reviewing.backtest(workspace, workspace.place(name)))]


def _drivers(workspace: Workspace, name: str) -> Records:
    return [dict(driver) for driver in drivers_of(workspace.concept(name), "duckdb")]


def _drop(workspace: Workspace, name: str) -> Records:
    workspace.drop_view(name)
    return [{"dropped": name}]


@dataclass(frozen=True)
class SqlFunction:
    call: Callable[..., Records]
    required: str
    optional: tuple[str, ...]
    returns: str  # These are its columns, with their types.
    reads: Callable[[Workspace, str], str] | None = None  # It names the table that the call reads.
    scalar: bool = False


_DRIVER = "rule VARCHAR, sql VARCHAR, rows BIGINT, rate DOUBLE, rate_outside DOUBLE, share DOUBLE"

FUNCTIONS = {
    "pcquery_learn": SqlFunction(
        _learn,
        "source",
        _LEARN_OPTIONS,
        "view VARCHAR, rule VARCHAR, selected BIGINT, examples BIGINT, covered BIGINT, recall DOUBLE, "
        "lift DOUBLE, entropy DOUBLE, beyond_chance BOOLEAN, warnings VARCHAR[], sql VARCHAR, "
        f"extra BIGINT, missing BIGINT, precision DOUBLE, drivers STRUCT({_DRIVER})[]",
        reads=lambda workspace, source: source,
    ),
    "pcquery_show": SqlFunction(_show, "name", (), "clause INTEGER, rule VARCHAR, sql VARCHAR"),
    "pcquery_sql": SqlFunction(
        _sql, "name", ("dialect", *declarations(AskedRanking)), "sql VARCHAR", scalar=True
    ),
    "pcquery_scorecard": SqlFunction(
        _scorecard,
        "name",
        ("row",),
        "points INTEGER, reason VARCHAR, if_missing INTEGER, branch INTEGER",
        reads=lambda workspace, name: workspace.views.table(name),
    ),
    "pcquery_explain": SqlFunction(
        _explain,
        "name",
        ("row",),
        "clause INTEGER, rule VARCHAR, rows_left BIGINT, examples_left BIGINT, removes_alone BIGINT, "
        "passes BOOLEAN, cells VARCHAR",
        reads=lambda workspace, name: workspace.views.table(name),
    ),
    "pcquery_backtest": SqlFunction(
        _backtest,
        "name",
        (),
        "day VARCHAR, rule VARCHAR, earlier BIGINT, later BIGINT, held BIGINT, selected BIGINT, "
        "recall DOUBLE, recall_interval DOUBLE[], lift DOUBLE, lift_interval DOUBLE[]",
        reads=lambda workspace, name: workspace.views.table(name),
    ),
    "pcquery_drivers": SqlFunction(_drivers, "name", (), _DRIVER),
    "pcquery_drop": SqlFunction(_drop, "name", (), "dropped VARCHAR"),
}
