"""Run on BigQuery, through its Python client. Each query is priced by a dry run before it runs."""

from collections.abc import Generator, Sequence
from typing import Any, Self

import pyarrow as pa
from google.api_core.exceptions import GoogleAPIError, NotFound
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from requests import RequestException
from sqlglot import exp

from pcquery.data.backends.base import CONCEPTS_TABLE, DRAWS, ColumnReader, ViewQuery, changed_by, reader
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.conversion import conform
from pcquery.data.backends.types import arrow_type
from pcquery.data.backends.warehouse import Address, Warehouse
from pcquery.errors import PCQueryError
from pcquery.notices import progress
from pcquery.rules.links import Link
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, number, string

MAX_BYTES = 100 << 30  # that one operation may read, unless the user sets `maximum_bytes_billed`


class TooCostly(PCQueryError):
    """An operation would read more than its cap. This is no `DatabaseError`, so no step works around it."""


class BigQuery(Warehouse):
    dialect_name, title = "bigquery", "BigQuery"
    errors = (GoogleAPIError, GoogleAuthError, RequestException)
    denials = ("Access Denied",)
    column_facts = "data_type, NULLIF(collation_name, 'NULL')"
    name_type = text_type = "STRING"
    whole_type, vector_type = "INT64", "ARRAY<INT64>"
    _home: Name | None = None

    @classmethod
    def _connect(cls, url: str) -> Self:
        address = Address.of(url)
        cap = int(address.settings.pop("maximum_bytes_billed", MAX_BYTES))
        usual = bigquery.QueryJobConfig(maximum_bytes_billed=cap)
        billed = address.settings.pop("billing_project_id", address.host)
        backend = cls(bigquery.Client(billed, default_query_job_config=usual, **address.settings), owned=True)
        backend.choose_home((address.host or backend.connection.project, "".join(address.path[:1])))
        backend.rows("SELECT 1")
        return backend

    def choose_home(self, place: Name) -> None:
        self._home = place

    def home(self) -> Name:
        if self._home:
            return self._home
        named = self._usual().default_dataset
        return (named.project, named.dataset_id) if named else (self.connection.project, "")

    def _usual(self) -> Any:
        return self.connection.default_query_job_config or bigquery.QueryJobConfig()

    def _result(self, sql: str) -> Any:
        cap = self._usual().maximum_bytes_billed or MAX_BYTES
        settings = {"default_dataset": ".".join(self.home())} if all(self.home()) else {}
        if not changed_by(sql):
            dry = bigquery.QueryJobConfig(dry_run=True, use_query_cache=False, **settings)
            self._charge(self.connection.query(sql, job_config=dry).total_bytes_processed or 0, cap, sql)
        job = bigquery.QueryJobConfig(maximum_bytes_billed=cap, use_legacy_sql=False, **settings)
        return self.connection.query_and_wait(sql, job_config=job)

    def _charge(self, size: int, cap: int, sql: str) -> None:
        read: list[int] = self.cache.get(Topic.SESSION, "bytes read", list)
        if (total := sum(read) + size) > cap:
            raise TooCostly(
                f"BigQuery would read {_in_units(total)} in all, and the cap is {_in_units(cap)}; use a view "
                "with "
                "fewer columns or partitions, or raise maximum_bytes_billed in the URL or the client."
            )
        read.append(size)
        if size and CONCEPTS_TABLE not in sql and "INFORMATION_SCHEMA" not in sql:
            progress(
                f"BigQuery reads {_in_units(size)}, which makes {_in_units(total)} of at most "
                f"{_in_units(cap)}"
            )

    def run(self, sql: str) -> list[tuple]:
        return [tuple(row.values()) for row in self._result(sql)]

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        return pa.concat_tables([schema.empty_table(), *self._parts(sql, schema)])

    def _parts(self, sql: str, schema: pa.Schema) -> Generator[pa.Table, None, None]:
        for batch in self._result(sql).to_arrow_iterable():
            yield conform(pa.Table.from_batches([batch]), schema)

    def _information(self, place: Name, view: str) -> str:
        return f"{self.quoted(place)}.INFORMATION_SCHEMA.{view.upper()}"

    def _about(self, place: Name, view: str, columns: str, table: str | None = None) -> str:
        return super()._about(place, view, columns, table) + " AND is_hidden = 'NO'" * (view == "columns")

    @cached(Topic.SESSION)
    def schema(self, place: Name) -> Name | None:
        with self.reporting():
            try:
                return place if all(place) and self.connection.get_dataset(".".join(place)) else None
            except (NotFound, ValueError):
                return None

    def _describe(self, name: str, written: str, *more: Any) -> ColumnReader:
        if written == "JSON":
            return reader(name, pa.string(), self._as_text(name, "document"), "document")
        return super()._describe(name, written, *more)

    def _arrow_type(self, kind: exp.DataType) -> pa.DataType | None:
        return arrow_type(kind, {"DECIMAL": pa.decimal128(38, 9)})

    @cached(Topic.CATALOGUE)
    def foreign_keys(self, place: Name) -> list[Link]:
        """List the keys of one column. BigQuery does not say how the columns of a longer one pair up."""
        own, other = (
            self._information(place, view) for view in ("key_column_usage", "constraint_column_usage")
        )
        pairs = self.rows(
            "SELECT constraint_name, own.table_name, own.column_name, other.table_catalog, "
            "other.table_schema, "
            f"other.table_name, other.column_name FROM {own} AS own JOIN {other} AS other USING "
            "(constraint_name) "
            "WHERE own.position_in_unique_constraint IS NOT NULL"
        )
        links = self._declared_links((row[0], (*place, row[1]), row[2], row[3:6], row[6]) for row in pairs)
        return [link for link in links if len(link.child_key) == 1]

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        hashed = call(
            "FARM_FINGERPRINT", call("FORMAT", string("%T" * (len(columns) + 1)), number(seed), *columns)
        )
        return call("ABS", self.dialect.remainder(hashed, DRAWS))

    def text_bytes(self, text: Node) -> Node:
        return call("BYTE_LENGTH", text)

    def nested_text(self, cell: Node) -> Node:
        return call("TO_JSON_STRING", cell)

    def blank(self, kind: pa.DataType) -> Node:
        """A bare NULL in a subquery is a whole number, which a UNION could not put beside a text."""
        return cast(exp.Null(), "STRING") if kind == pa.binary() else super().blank(kind)

    def _vector_literal(self, numbers: str) -> str:
        return f"[{numbers}]"

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Change only the query of a view that exists, which keeps its description, labels and grants."""
        if not replace:
            return super().put_view(view, query, replace)
        self.cache.forget(Topic.CATALOGUE, Topic.ROWS)
        with self.reporting():
            table = bigquery.Table(bigquery.DatasetReference(*view[:2]).table(view[2]))
            table.view_query, table.view_use_legacy_sql = query.sql, False
            self.connection.update_table(table, ["view"])


def _in_units(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"
