"""What each SQL function does. To add one, write a function of a backend and list it in `FUNCTIONS`."""

from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from dataclasses import replace as changed
from typing import Any

from pcquery.api import Database
from pcquery.concept.concept import default_table
from pcquery.concept.options import OPTION_NAMES
from pcquery.concept.ranking import AskedRanking, score_of
from pcquery.concept.records import ExampleSource
from pcquery.data.backends.duckdb import DuckDB
from pcquery.data.examples.matching import declared_links
from pcquery.data.tables import Tables
from pcquery.errors import InputError
from pcquery.learning.request import split_arguments
from pcquery.rules.text import cell_text, column_name
from pcquery.rules.wording import describe_clause
from pcquery.service.learning import ChanceError, learn_table, learn_view
from pcquery.sql.nodes import split_name
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.statements import where_sql
from pcquery.views.catalog import Views
from pcquery.views.options import ViewOptions

Records = list[dict[str, Any]]
_RANKING = ("ranked", "top", "new_only")


def _learn(backend: DuckDB, source: str, view: str | None, replace: Any, force: Any, **given: Any) -> Records:
    ranking = AskedRanking(**{name: given.pop(name) for name in _RANKING})
    passed = given.pop("positives_table", None)  # whose rows the caller's own statement has read
    examples, options = split_arguments(**given)
    with closing(Tables(backend)) as tables:
        if passed is not None:
            examples = changed(examples, source=ExampleSource(form="table", text=passed))
            with suppress(InputError):  # a temporary table has no foreign keys
                links = declared_links(tables.source(passed), tables.source(source))
                examples = changed(examples, declared=tuple(links))
        if view is None:
            concept = ranking.applied(learn_table(tables, source, examples, options))
        else:
            try:
                concept = learn_view(
                    Views(tables),
                    view,
                    source,
                    examples,
                    options,
                    ViewOptions(replace=bool(replace), ranking=ranking),
                    force=bool(force),
                )
            except ChanceError as refusal:
                raise InputError(f"{refusal}; give more examples, or add force := true.") from None
    reported = ("selected", "examples", "covered", "recall", "lift", "beyond_chance", "warnings")
    figures = {name: getattr(concept.report, name) for name in reported}
    return [
        {"view": view, "rule": str(concept), "sql": concept.to_sql(), "entropy": concept.entropy, **figures}
    ]


def _show(backend: DuckDB, name: str) -> Records:
    concept = Database(backend).concept(name)
    rule, row = concept.rule, SqlRow(backend.dialect, split_name(default_table(concept))[-1])
    return [
        {
            "clause": number,
            "rule": describe_clause(rule, clause),
            "sql": where_sql(rule.having((clause,)), row),
        }
        for number, clause in enumerate(rule.clauses, 1)
    ]


def _sql(backend: DuckDB, name: str, dialect: str | None, **ranking: Any) -> Records:
    return [{"sql": Database(backend).concept(name).to_sql(dialect=dialect or "duckdb", **ranking)}]


def _scorecard(backend: DuckDB, name: str, row: Any) -> Records:
    with Database(backend) as db:
        card = score_of(db.concept(name)).card
        if row is not None:
            return [dict(each) for each in db.explain(name, row=row)["points"]]
    return [entry._asdict() for entry in card.entries()]


def _explain(backend: DuckDB, name: str, row: Any) -> Records:
    with Database(backend) as db:
        if row is None:
            return [dict(step) for step in db.explain(name)["waterfall"]]
        verdicts = db.explain(name, row=row)["clauses"]
    return [
        {
            **verdict,
            "cells": ", ".join(
                f"{column_name(key)}: {cell_text(cell)}" for key, cell in verdict["cells"].items()
            ),
        }
        for verdict in verdicts
    ]


def _drop(backend: DuckDB, name: str) -> Records:
    Database(backend).drop_view(name)
    return [{"dropped": name}]


@dataclass(frozen=True)
class SqlFunction:
    call: Callable[..., Records]
    required: str
    optional: tuple[str, ...]
    returns: str  # its columns
    reads: Callable[[DuckDB, str], str] | None = None  # the table that it reads, from the first argument
    scalar: bool = False


FUNCTIONS = {
    "pcquery_learn": SqlFunction(
        _learn,
        "source",
        (
            "positives",
            "key",
            "view",
            "positives_where",
            "negatives",
            "replace",
            "force",
            "encoding",
            *OPTION_NAMES,
            *_RANKING,
        ),
        "view VARCHAR, rule VARCHAR, selected BIGINT, examples BIGINT, covered BIGINT, recall DOUBLE, "
        "lift DOUBLE, entropy DOUBLE, beyond_chance BOOLEAN, warnings VARCHAR[], sql VARCHAR",
        reads=lambda backend, source: source,
    ),
    "pcquery_show": SqlFunction(_show, "name", (), "clause INTEGER, rule VARCHAR, sql VARCHAR"),
    "pcquery_sql": SqlFunction(_sql, "name", ("dialect", *_RANKING), "sql VARCHAR", scalar=True),
    "pcquery_scorecard": SqlFunction(
        _scorecard,
        "name",
        ("row",),
        "points INTEGER, reason VARCHAR, if_missing INTEGER, branch INTEGER",
        reads=lambda backend, name: Database(backend).concept(name).origin.table,
    ),
    "pcquery_explain": SqlFunction(
        _explain,
        "name",
        ("row",),
        "clause INTEGER, rule VARCHAR, rows_left BIGINT, examples_left BIGINT, removes_alone BIGINT, "
        "passes BOOLEAN, cells VARCHAR",
        reads=lambda backend, name: Database(backend).concept(name).origin.table,
    ),
    "pcquery_drop": SqlFunction(_drop, "name", (), "dropped VARCHAR"),
}
