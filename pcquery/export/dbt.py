"""A concept as a dbt model."""

import re
import uuid

from pcquery.concept.concept import Concept, default_table
from pcquery.sqlgen.cells import SqlRow
from pcquery.sqlgen.dialects import dialect_named
from pcquery.sqlgen.names import split_name
from pcquery.sqlgen.statements import where_sql


def dbt_model(concept: Concept, dialect: str, table: str | None, source: str | None = None) -> str:
    """The SELECT, from the models of the tables' names or from a source. No value can start a Jinja tag."""

    def relation(name: str) -> str:
        last = split_name(name)[-1]
        return "{{ " + (f"source({source!r}, {last!r})" if source else f"ref({last!r})") + " }}"

    main, spelling = table or default_table(concept), dialect_named(dialect)
    marks = {name: f"pcquery_{uuid.uuid4().hex}" for name in concept.rule.linked}  # in place of their tags
    owner = split_name(main)[-1] if marks else None
    where = where_sql(concept.rule, SqlRow(spelling, owner, lambda name: spelling.table((marks[name],))))
    where = _literal(where)
    for name, mark in marks.items():
        where = where.replace(spelling.sql(spelling.identifier(mark)), relation(name))
    alias = f" AS {_literal(spelling.sql(spelling.identifier(owner)))}" if owner else ""
    return f"{{{{ config(materialized='view') }}}}\n\nSELECT *\nFROM {relation(main)}{alias}\nWHERE {where}\n"


def _literal(sql: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", sql)
