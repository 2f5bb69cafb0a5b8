"""A complete list's drivers, as programs get them."""

from typing import TypedDict

from pcquery.concept.concept import Concept, default_table
from pcquery.rules.wording import on_one_line
from pcquery.sql.dialects import dialect_named
from pcquery.sql.names import split_name


class Driver(TypedDict):
    """A segment in which listed rows are far commoner than elsewhere. Held-out rows gave the rates."""

    rule: str
    sql: str  # a predicate on the concept's table
    rows: int  # when it was learned
    rate: float  # the share of its rows that are listed
    rate_outside: float
    share: float  # of the list


def drivers_of(concept: Concept, dialect: str) -> list[Driver]:
    if not concept.report.drivers:  # Most concepts have none, and then sqlglot need not be loaded.
        return []
    from pcquery.sql.write.operands import SqlRow
    from pcquery.sql.write.statements import where_sql

    row = SqlRow(dialect_named(dialect), split_name(default_table(concept))[-1])
    return [
        Driver(
            rule=on_one_line(one.rule),
            sql=where_sql(one.rule, row),
            rows=one.rows,
            rate=one.rate,
            rate_outside=one.rate_outside,
            share=one.share,
        )
        for one in concept.report.drivers
    ]
