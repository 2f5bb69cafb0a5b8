"""A concept as a dbt model."""

import re

from pcquery.concept.concept import Concept, default_table
from pcquery.sqlgen.dialects import dialect_named
from pcquery.sqlgen.names import split_name
from pcquery.sqlgen.statements import where_sql


def dbt_model(concept: Concept, dialect: str, table: str | None, source: str | None = None) -> str:
    """The SELECT, from the model of the table's name or from a source. No value can start a Jinja tag."""
    name = split_name(table or default_table(concept))[-1]
    relation = f"source({source!r}, {name!r})" if source else f"ref({name!r})"
    where = re.sub(r"\{(?=[{%#])", "{{ '{' }}", where_sql(concept.rule, dialect_named(dialect)))
    return f"{{{{ config(materialized='view') }}}}\n\nSELECT *\nFROM {{{{ {relation} }}}}\nWHERE {where}\n"
