"""A concept as a dbt model."""

import re

from pcquery.concept.concept import Concept, default_table
from pcquery.sqlgen.dialects import dialect_named
from pcquery.sqlgen.names import split_name
from pcquery.sqlgen.statements import where_sql


def dbt_model(concept: Concept, dialect: str, table: str | None) -> str:
    """The SELECT, from ``ref()`` of the table's own name. No value can start a Jinja tag."""
    model = split_name(table or default_table(concept))[-1]
    where = re.sub(r"\{(?=[{%#])", "{{ '{' }}", where_sql(concept.rule, dialect_named(dialect)))
    return (
        f"{{{{ config(materialized='view') }}}}\n\nSELECT *\nFROM {{{{ ref({model!r}) }}}}\nWHERE {where}\n"
    )
