"""Send several queries as one statement, and take its result apart again.

A warehouse takes a second for each statement, and BigQuery bills a column once for each statement that reads
it. So an operation announces the queries that it is about to need, and they travel together.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import Node, call, number, select

_PART, _PLACE = "pcquery_part", "pcquery_rank"  # These say which query a row answers, and its place there.


@dataclass(frozen=True)
class Batch:
    """A batch is the UNION ALL of some queries. Their columns share a slot if they have one name and type."""

    parts: Sequence[tuple[Node, pa.Schema]]

    @cached_property
    def _slots(self) -> list[pa.Field]:
        return list({_slot(field): field for _, schema in self.parts for field in schema}.values())

    @property
    def schema(self) -> pa.Schema:
        slots = (pa.field(f"s{place}", field.type) for place, field in enumerate(self._slots))
        return pa.schema([*slots, (_PART, pa.int64()), (_PLACE, pa.int64())])

    def sql(self, dialect: Dialect, blank: Callable[[pa.DataType], Node]) -> str:
        """Write the statement. `blank` fills the slots that a query has no column for."""
        selects = []
        for part, (query, schema) in enumerate(self.parts):
            inner, names, order = _with_named_columns(query, dialect)
            own = {_slot(field): dialect.identifier(name) for field, name in zip(schema, names, strict=True)}
            cells = [own.get(_slot(field)) or blank(field.type) for field in self._slots]
            # A UNION keeps no order, so the rows of an ordered query are numbered.
            place = (
                exp.Window(this=call("ROW_NUMBER"), order=exp.Order(expressions=order))
                if order
                else number(0)
            )
            columns = map(dialect.aliased, [*cells, number(part), place], self.schema.names)
            selects.append(dialect.sql(select(list(columns), dialect.subquery(inner, f"pcquery_{part}"))))
        return "\nUNION ALL ".join(selects)

    def results(self, rows: pa.Table) -> list[pa.Table]:
        """Return each query's own rows."""
        places, found = {_slot(field): place for place, field in enumerate(self._slots)}, []
        for part, (query, schema) in enumerate(self.parts):
            own = rows.select([*(places[_slot(field)] for field in schema), len(places) + 1])
            own = own.filter(pc.equal(rows[_PART], part))
            own = own.sort_by(_PLACE) if query.args.get("order") else own
            found.append(pa.Table.from_arrays(own.columns[:-1], schema=schema))
        return found


def _slot(field: pa.Field) -> tuple[str, pa.DataType]:
    return field.name, field.type


def _with_named_columns(query: Node, dialect: Dialect) -> tuple[Node, list[str], list[Node]]:
    """Name every column of a query, and select its sort keys too. Return it, the names, and its order."""
    columns = [
        node
        if isinstance(node, exp.Alias | exp.Identifier)
        else dialect.aliased(node, f"pcquery_value_{place}")
        for place, node in enumerate(query.expressions)
    ]
    names, order = [column.alias_or_name for column in columns], []
    for place, key in enumerate(query.args["order"].expressions if query.args.get("order") else ()):
        is_directed = isinstance(key, exp.Introducer) and key.expression.name in ("ASC", "DESC")
        value = key.this if is_directed else key
        if not (isinstance(value, exp.Identifier) and value.name in names):
            columns.append(dialect.aliased(value, f"pcquery_order_{place}"))
            value = dialect.identifier(f"pcquery_order_{place}")
        order.append(exp.Introducer(this=value, expression=key.expression) if is_directed else value)
    return exp.Select(**{**query.args, "expressions": columns}), names, order
