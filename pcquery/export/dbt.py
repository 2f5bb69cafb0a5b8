"""Export a concept as a dbt model."""

import re
import uuid
from collections.abc import Iterable
from textwrap import indent

from pcquery.concept.concept import Concept, default_table
from pcquery.concept.ranking import query_of, ranking_text
from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.scorecard import Query
from pcquery.rules.text import printable
from pcquery.rules.wording import describe
from pcquery.sql.dialects import dialect_named
from pcquery.sql.names import split_name
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.statements import order_line, selection_from
from pcquery.sql.write.steps import Steps


def dbt_model(concept: Concept, dialect: str, table: str | None, source: str | None = None) -> str:
    """Write a model that selects from other models, or from a source. No value can start a Jinja tag."""
    main, spelling, query = table or default_table(concept), dialect_named(dialect), query_of(concept)
    linked, owner = query.needs.linked, split_name(main)[-1]
    _check_names_differ([(concept.origin.table, owner), *((name, split_name(name)[-1]) for name in linked)])
    # Each model has a mark in place of its tag, until the rest has been escaped.
    marks = {split_name(name)[-1]: f"pcquery_{uuid.uuid4().hex}" for name in (main, *linked)}
    if linked:
        # A tag can take no alias, as `dbt run --empty` gives it one of its own. So a step names each table.
        steps = Steps(spelling, query)
        names = {model: steps.table(model, mark) for model, mark in marks.items()}
        row = SqlRow(spelling, names[owner], lambda name: spelling.table((names[split_name(name)[-1]],)))
        sql = steps.before(_open_to_a_limit(steps.selection(row), query, row, owner))
    else:
        row = SqlRow(spelling)
        sql = _open_to_a_limit(selection_from(query, marks[owner], row), query, row, owner)
    sql = _escape_jinja(sql)
    for model, mark in marks.items():
        sql = sql.replace(mark, _tag(model, source))
    words = [f"Rows of {printable(owner)} where", *describe(concept.rule).splitlines()]
    words += [f"The model has {view}."] if (view := ranking_text(concept.ranking)) else []
    comment = _escape_jinja("".join(f"-- {line}\n" for line in words))
    return f"{{{{ config(materialized='view') }}}}\n\n{comment}\n{sql}\n"


def _open_to_a_limit(sql: str, query: Query, row: SqlRow, name: str) -> str:
    """Put a top inside a further SELECT, since `dbt show` adds a LIMIT of its own at the end."""
    if query.top is None:
        return sql
    alias = row.dialect.sql(row.dialect.identifier(name))
    best = ["SELECT *", "FROM (", indent(sql, "  "), f") AS {alias}"]
    return "\n".join([*best, order_line(query, row), *row.dialect.limit_lines(None)])


def _check_names_differ(models: Iterable[tuple[str, str]]) -> None:
    """Refuse two tables that would become one model. Each pair is a table, and its name in dbt."""
    tables: dict[str, str] = {}
    for table, model in models:
        if (other := tables.setdefault(model, table)) != table:
            raise InputError(
                f"The rule reads both {other!r} and {table!r}, and dbt would take either for {model!r}; "
                f"rename one, or learn again with one of them in {option('exclude')}."
            )


def _tag(model: str, source: str | None) -> str:
    return "{{ " + (f"source({source!r}, {model!r})" if source else f"ref({model!r})") + " }}"


def _escape_jinja(sql: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", sql)
