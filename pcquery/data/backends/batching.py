"""Send several queries as one statement, and take its result apart again.

A warehouse takes a second for each statement, and BigQuery bills a column once for each statement that reads
it. So an operation announces the queries that it is about to need, and they travel together.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.errors import DatabaseError
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import Node, call, number, select

_Key = tuple[str, bytes]  # a query and the schema of its rows
_MAX_REUSED_BYTES = 4_000_000
_MAX_PARTS = 24  # Engines limit the stages of a plan.
_PART, _PLACE = "pcquery_part", "pcquery_rank"  # These say which query a row answers, and its place there.


@dataclass(frozen=True)
class Answers:
    """These are the queries that an operation has announced, and the results that it keeps."""

    run: Callable[[str, pa.Schema], pa.Table]
    dialect: Dialect
    blank: Callable[[pa.DataType], Node]  # as in `Backend`
    longest_statement: int | None
    _announced: dict[_Key, tuple[Node, pa.Schema]] = field(default_factory=dict)
    _kept: dict[_Key, pa.Table] = field(default_factory=dict)

    def announce(self, query: Node, schema: pa.Schema) -> None:
        if (key := self._key(query, schema)) not in self._kept:
            self._announced[key] = query, schema

    def rows(self, query: Node | str, schema: pa.Schema, reuse: bool) -> pa.Table:
        key = self._key(query, schema)
        is_expected = key in self._announced
        if self._announced and key not in self._kept:
            if not isinstance(query, str):
                self._announced[key] = query, schema
            if key in self._announced:
                self._send_together(key)
        if key in self._kept:
            return self._kept[key]
        rows = self.run(key[0], schema)
        if is_expected or (reuse and rows.nbytes <= _MAX_REUSED_BYTES):
            self._kept[key] = rows
        return rows

    def _key(self, query: Node | str, schema: pa.Schema) -> _Key:
        return query if isinstance(query, str) else self.dialect.sql(query), schema.serialize().to_pybytes()

    def _send_together(self, first: _Key) -> None:
        """Run one announced query together with as many others as a statement has room for."""
        keys = sorted(self._announced, key=lambda key: (key != first, len(key[0])))[:_MAX_PARTS]
        while len(keys) > 1:
            batch = Batch([self._announced[key] for key in keys])
            sql = batch.sql(self.dialect, self.blank)
            if not self.longest_statement or len(sql.encode()) <= self.longest_statement:
                break
            keys = keys[: len(keys) // 2]
        for key in keys:
            del self._announced[key]
        if len(keys) > 1:
            with suppress(DatabaseError):  # Each query then runs alone, so that only the faulty one fails.
                self._kept.update(zip(keys, batch.results(self.run(sql, batch.schema)), strict=True))


@dataclass(frozen=True)
class Batch:
    """A batch is the UNION ALL of some queries. Their columns share a slot if they have one name and type."""

    parts: Sequence[tuple[Node, pa.Schema]]

    @cached_property
    def _slots(self) -> list[pa.Field]:
        return list({_slot(one): one for _, schema in self.parts for one in schema}.values())

    @property
    def schema(self) -> pa.Schema:
        slots = (pa.field(f"s{place}", one.type) for place, one in enumerate(self._slots))
        return pa.schema([*slots, (_PART, pa.int64()), (_PLACE, pa.int64())])

    def sql(self, dialect: Dialect, blank: Callable[[pa.DataType], Node]) -> str:
        """Write the statement. `blank` fills the slots that a query has no column for."""
        selects = []
        for part, (query, schema) in enumerate(self.parts):
            inner, names, order = _with_named_columns(query, dialect)
            own = {_slot(one): dialect.identifier(name) for one, name in zip(schema, names, strict=True)}
            cells = [own.get(_slot(one)) or blank(one.type) for one in self._slots]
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
        places, found = {_slot(one): place for place, one in enumerate(self._slots)}, []
        for part, (query, schema) in enumerate(self.parts):
            own = rows.select([*(places[_slot(one)] for one in schema), len(places) + 1])
            own = own.filter(pc.equal(rows[_PART], part))
            own = own.sort_by(_PLACE) if query.args.get("order") else own
            found.append(pa.Table.from_arrays(own.columns[:-1], schema=schema))
        return found


def _slot(one: pa.Field) -> tuple[str, pa.DataType]:
    return one.name, one.type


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
