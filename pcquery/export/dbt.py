"""Export a concept as a dbt model."""

import re
import uuid

from pcquery.concept.concept import Concept, default_table
from pcquery.concept.ranking import query_of, ranking_text
from pcquery.rules.text import printable
from pcquery.rules.wording import describe
from pcquery.sql.dialects import dialect_named
from pcquery.sql.names import split_name
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.statements import selection_from


def dbt_model(concept: Concept, dialect: str, table: str | None, source: str | None = None) -> str:
    """Write a model that selects from other models, or from a source. No value can start a Jinja tag."""

    def relation(name: str) -> str:
        last = split_name(name)[-1]
        return "{{ " + (f"source({source!r}, {last!r})" if source else f"ref({last!r})") + " }}"

    main, spelling = table or default_table(concept), dialect_named(dialect)
    query = query_of(concept)
    linked = query.needs.linked
    marks = {name: f"pcquery_{uuid.uuid4().hex}" for name in (main, *linked)}  # in place of their tags

    def mark(name: str) -> str:
        return spelling.sql(spelling.identifier(marks[name]))

    owner = split_name(main)[-1] if linked else None
    alias = f" AS {spelling.sql(spelling.identifier(owner))}" if owner else ""
    row = SqlRow(spelling, owner, lambda name: spelling.table((marks[name],)))
    sql = _escape_jinja(selection_from(query, mark(main) + alias, row))
    for name in marks:
        sql = sql.replace(mark(name), relation(name))
    words = [f"Rows of {printable(split_name(main)[-1])} where", *describe(concept.rule).splitlines()]
    words += [f"The model has {view}."] if (view := ranking_text(concept.ranking)) else []
    comment = _escape_jinja("".join(f"-- {line}\n" for line in words))
    return f"{{{{ config(materialized='view') }}}}\n\n{comment}\n{sql}\n"


def _escape_jinja(sql: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", sql)
