"""The DuckDB backend of the child process, whose statements the relay runs in the host.

Rows travel as lines of JSON, with each cell as DuckDB's own text for it, and a private DuckDB casts them
back. So no row is ever written to a file.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import duckdb
import pyarrow as pa

from pcquery.data.backends.base import ROWS_A_PART, changed_by
from pcquery.data.backends.duckdb import DuckDB
from pcquery.errors import DatabaseError


class Relayed(DuckDB):
    """Its `connection` is the private DuckDB, which holds no table."""

    def __init__(self, send: Callable[[str], list[str]], private: duckdb.DuckDBPyConnection) -> None:
        super().__init__(private, owned=False)
        self._send = send  # It runs a statement in the host, and returns the lines of its result.

    def run(self, sql: str) -> list[tuple]:
        if changed_by(sql):
            self._send(sql)
            return []
        return self.relation(sql).fetchall()

    def relation(self, sql: str) -> duckdb.DuckDBPyRelation:
        described = map(json.loads, self._send(_as_lines(f"DESCRIBE SELECT * FROM ({sql}\n)")))
        columns = [(name, self._known(kind)) for name, kind, *_ in described]
        lines = self.connection.from_arrow(
            pa.table({"line": pa.array(self._send(_as_lines(sql)), pa.large_string())})
        )
        return lines.project(_CELLS).project(self._casts(columns))

    def _known(self, kind: str) -> str:
        """A type that the user has made, such as an enum with a name, exists only in the host."""
        with suppress(duckdb.Error):
            return str(self.connection.sqltype(kind))
        return "VARCHAR"

    def _casts(self, columns: list[tuple[str, str]]) -> str:
        cells = (
            f"CAST(cells[{place}] AS {kind}) AS {self.quoted((name,))}"
            for place, (name, kind) in enumerate(columns, 1)
        )
        return ", ".join(cells)

    @contextmanager
    def registered(self, name: str, data: Any) -> Iterator[None]:
        """Copy the rows into a temporary table of the relay's connection."""
        table = self.quoted(("temp", "main", name))
        with self.reporting():
            rows = self.connection.from_arrow(data)
            casts = self._casts(list(zip(rows.columns, map(str, rows.types), strict=True)))
            lines = self.connection.execute(_as_lines("FROM rows")).fetchall()
        for start in range(0, max(len(lines), 1), ROWS_A_PART):
            listed = self.literal("\n".join(line for (line,) in lines[start : start + ROWS_A_PART]))
            split = (
                f"SELECT line FROM unnest(string_split({listed}, chr(10))) AS lines(line) WHERE line <> ''"
            )
            verb = (
                f"INSERT INTO {table}" if start else f"CREATE OR REPLACE TEMP TABLE {self.quoted((name,))} AS"
            )
            self.rows(f"{verb} SELECT {casts} FROM (SELECT {_CELLS} FROM ({split}))")
        try:
            yield
        finally:
            with suppress(DatabaseError):
                self.rows(f"DROP TABLE {table}")


_CELLS = """from_json(line, '["VARCHAR"]') AS cells"""


def _as_lines(query: str) -> str:
    texts = f"SELECT CAST(COLUMNS(*) AS VARCHAR) FROM ({query}\n)"
    return f"SELECT CAST(to_json(list_value(*COLUMNS(*))) AS VARCHAR) FROM ({texts})"
