"""What each SQL function does. To add one, write a function of a workspace and list it in `FUNCTIONS`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pcquery.concept.concept import default_table
from pcquery.concept.drivers import drivers_of
from pcquery.concept.ranking import AskedRanking, score_of
from pcquery.curate.inspect.check import TOLERANCE
from pcquery.declarations import build, declarations
from pcquery.rules.text import cell_text, column_name
from pcquery.rules.wording import describe_clause
from pcquery.service import learning, refining, reviewing
from pcquery.service.requests import LearnRequest, PassedTable, RefineRequest
from pcquery.service.workspace import Workspace
from pcquery.sql.names import split_name
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.statements import where_sql

Records = list[dict[str, Any]]
EXAMPLES = ("positives", "negatives", "more")  # These arguments may name a table that only the caller sees.

# These come first, since a macro also takes its arguments by position.
_FIRST_OF_LEARN = ("positives", "key", "view", "positives_where", "negatives", "replace", "force", "encoding")
# The function returns one row, writes no file, and runs only in DuckDB, whose views have no rights.
_NOT_IN_SQL = ("by", "output", "reader_rights")
_NEED_A_PROMPT = ("ask", "questions", "precision")
_LEARN_OPTIONS = tuple(
    name for name in dict.fromkeys([*_FIRST_OF_LEARN, *declarations(LearnRequest)]) if name not in _NOT_IN_SQL
)


def _learn(workspace: Workspace, source: str, **arguments: Any) -> Records:
    request = build(LearnRequest, arguments, table=source)
    concept = learning.learn(workspace, request)
    reported = ("selected", "examples", "covered", "recall", "lift", "beyond_chance")
    figures = {name: getattr(concept.report.defensible(), name) for name in reported}
    if not (concept.report.beyond_chance or request.force):
        return [{"examples": concept.report.examples, "beyond_chance": False}]
    return [
        {
            "view": request.view,
            "rule": str(concept),
            "sql": concept.to_sql(),
            "entropy": concept.entropy,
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


def _refine(workspace: Workspace, name: str, more: Any, **arguments: Any) -> Records:
    request = build(
        RefineRequest, {**arguments, "more": more.rows if isinstance(more, PassedTable) else more}
    )
    return [dict(refining.refine(workspace, workspace.place(name), request).finish())]


def _check(workspace: Workspace, name: str, tolerance: float | None) -> Records:
    found = reviewing.check(
        workspace, workspace.place(name), None, TOLERANCE if tolerance is None else tolerance
    )
    problems = [problem["message"] for problem in found["problems"]]
    return [
        {
            **found,
            "problems": problems,
            "unseen": [{**one, "value": cell_text(one["value"])} for one in found["unseen"]],
        }
    ]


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


def _table_of_view(workspace: Workspace, name: str) -> str:
    return workspace.views.table(name)


_DRIVER = "rule VARCHAR, sql VARCHAR, rows BIGINT, rate DOUBLE, rate_outside DOUBLE, share DOUBLE"

FUNCTIONS = {
    "learn": SqlFunction(
        _learn,
        "source",
        _LEARN_OPTIONS,
        "view VARCHAR, rule VARCHAR, selected BIGINT, examples BIGINT, covered BIGINT, recall DOUBLE, "
        "lift DOUBLE, entropy DOUBLE, beyond_chance BOOLEAN, warnings VARCHAR[], sql VARCHAR, "
        f"extra BIGINT, missing BIGINT, precision DOUBLE, drivers STRUCT({_DRIVER})[]",
        reads=lambda workspace, source: source,
    ),
    "show": SqlFunction(_show, "name", (), "clause INTEGER, rule VARCHAR, sql VARCHAR"),
    "sql": SqlFunction(_sql, "name", ("dialect", *declarations(AskedRanking)), "sql VARCHAR", scalar=True),
    "scorecard": SqlFunction(
        _scorecard,
        "name",
        ("row",),
        "points INTEGER, reason VARCHAR, if_missing INTEGER, branch INTEGER",
        reads=_table_of_view,
    ),
    "explain": SqlFunction(
        _explain,
        "name",
        ("row",),
        "clause INTEGER, rule VARCHAR, rows_left BIGINT, examples_left BIGINT, removes_alone BIGINT, "
        "passes BOOLEAN, cells VARCHAR",
        reads=_table_of_view,
    ),
    "backtest": SqlFunction(
        _backtest,
        "name",
        (),
        "day VARCHAR, rule VARCHAR, earlier BIGINT, later BIGINT, held BIGINT, selected BIGINT, "
        "recall DOUBLE, recall_interval DOUBLE[], lift DOUBLE, lift_interval DOUBLE[]",
        reads=_table_of_view,
    ),
    "refine": SqlFunction(
        _refine,
        "name",
        tuple(name for name in declarations(RefineRequest) if name not in _NEED_A_PROMPT),
        "before VARCHAR, after VARCHAR, selected_before BIGINT, selected BIGINT, entering BIGINT, "
        "leaving BIGINT, saved BOOLEAN, why VARCHAR[], warnings VARCHAR[]",
        reads=_table_of_view,
    ),
    "check": SqlFunction(
        _check,
        "name",
        ("tolerance",),
        "ok BOOLEAN, problems VARCHAR[], selected_then BIGINT, selected BIGINT, in_view BIGINT, "
        'unseen STRUCT("column" VARCHAR, value VARCHAR, rows BIGINT)[]',
        reads=_table_of_view,
    ),
    "drivers": SqlFunction(_drivers, "name", (), _DRIVER),
    "drop": SqlFunction(_drop, "name", (), "dropped VARCHAR"),
}
