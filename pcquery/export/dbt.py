"""Export a concept as a dbt model."""

import re
import uuid
from collections.abc import Iterable
from textwrap import indent

from sqlglot import exp

from pcquery.concept.concept import Concept, default_table
from pcquery.concept.ranking import query_of, ranking_text
from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.text import printable
from pcquery.rules.wording import describe
from pcquery.sql.dialects import dialect_named
from pcquery.sql.names import split_name
from pcquery.sql.nodes import Node, select, spaced, word
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.statements import order_line, selection_from


def dbt_model(concept: Concept, dialect: str, table: str | None, source: str | None = None) -> str:
    """Write a model that selects from other models, or from a source. No value can start a Jinja tag."""
    main, spelling, query = table or default_table(concept), dialect_named(dialect), query_of(concept)
    linked, owner = query.needs.linked, split_name(main)[-1]
    _check_names_differ([(concept.origin.table, owner), *((name, split_name(name)[-1]) for name in linked)])
    marks = {name: f"pcquery_{uuid.uuid4().hex}" for name in (main, *linked)}  # in place of their tags

    def enclosed(name: str) -> Node:
        """Make a table ready for an alias. With --empty, dbt gives the tag itself an alias of its own."""
        return exp.Paren(this=select([exp.Star()], word(marks[name])))

    alias = spelling.identifier(owner)
    relation = spaced(enclosed(main), "AS", alias) if linked else word(marks[main])
    row = SqlRow(spelling, owner if linked else None, enclosed)
    sql = selection_from(query, spelling.sql(relation), row)
    if query.top is not None:  # `dbt show` puts a LIMIT of its own at the end.
        best = ["SELECT *", "FROM (", indent(sql, "  "), f") AS {spelling.sql(alias)}"]
        sql = "\n".join([*best, order_line(query, row), *spelling.limit_lines(None)])
    sql = _escape_jinja(sql)
    for name, mark in marks.items():
        sql = sql.replace(mark, _tag(split_name(name)[-1], source))
    words = [f"Rows of {printable(owner)} where", *describe(concept.rule).splitlines()]
    words += [f"The model has {view}."] if (view := ranking_text(concept.ranking)) else []
    comment = _escape_jinja("".join(f"-- {line}\n" for line in words))
    return f"{{{{ config(materialized='view') }}}}\n\n{comment}\n{sql}\n"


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
