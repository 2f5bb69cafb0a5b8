"""Stand-ins for services that cannot run here. Each puts a vendor's driver in front of a real engine."""

import json
import re
import threading
from contextlib import contextmanager
from datetime import date, timedelta
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from tests.data.backends.warehouses import BigQuery

_PREFIX = "`acme`.`shop`."
_BYTES_A_CELL = 8
_FIELD_TYPES = {
    "INT64": "INTEGER", "DOUBLE": "FLOAT", "BOOL": "BOOLEAN", "STRING": "STRING", "DATE": "DATE",
    "TIMESTAMP": "TIMESTAMP", "NUMERIC": "NUMERIC", "BIGNUMERIC": "BIGNUMERIC",
}  # fmt: skip


class BigQueryService(BigQuery):
    """This answers the REST calls of Google's client for the dataset acme.shop.

    ZetaSQL analyses every statement, and runs every query. `log` says of each whether it was a dry run.
    """

    # Google's client takes this object for its HTTP session.
    is_mtls = False
    _auth_request = SimpleNamespace(session=SimpleNamespace(close=lambda: None))

    def __init__(self, folder):
        super().__init__(folder)
        self.types, self.views, self.sizes, self.log, self.keys = {}, {}, {}, [], []
        self.may_write = True

    def client(self, *given, **settings):
        from google.auth.credentials import AnonymousCredentials
        from google.cloud.bigquery.client import Client

        return Client(*given or ["acme"], credentials=AnonymousCredentials(), _http=self, **settings)

    def load(self, name, table):
        super().load(name, table)
        self.types[name] = {
            field.name: self.type_name(column_type(field) or field.type) for field in table.schema
        }
        self.sizes[name] = len(table) * _BYTES_A_CELL

    def ids(self, view):
        return sorted(
            int(row["f"][0]["v"]) for row in self._query(f"SELECT id FROM {_PREFIX}`{view}`")["rows"]
        )

    def close(self):
        pass

    def request(self, url, method, data=None, **_):
        from requests import Request, Response

        response = Response()
        try:
            status, body = (
                200,
                self._answer(method, urlsplit(url).path.split("/")[5:], json.loads(data or "{}")),
            )
        except PermissionError:
            status, body = 403, {"error": {"message": "Access Denied: Dataset acme:shop"}}
        except FileNotFoundError:
            status, body = 404, {"error": {"message": "Not found"}}
        response.status_code, response.request = status, Request(method, url).prepare()
        response._content = json.dumps(body).encode()  # noqa: SLF001
        return response

    def _answer(self, method, path, body):
        if method == "GET":
            if path != ["datasets", "shop"]:
                raise FileNotFoundError
            return {"datasetReference": {"projectId": "acme", "datasetId": "shop"}}
        if method == "PATCH":
            assert body["view"]["useLegacySql"] is False
            self._put_view(path[-1], body["view"]["query"])
            return {"tableReference": {"projectId": "acme", "datasetId": "shop", "tableId": path[-1]}}
        if path == ["jobs"]:
            assert body["configuration"]["dryRun"]
            self.log.append((sql := body["configuration"]["query"]["query"], True))
            return body | {
                "status": {"state": "DONE"},
                "statistics": {"query": {"totalBytesProcessed": self._bytes(sql)}},
            }
        assert int(body["maximumBytesBilled"]) > 0
        self.log.append((body["query"], False))
        result = (
            self._query(body["query"]) if body["query"].startswith("SELECT") else self._change(body["query"])
        )
        return {"jobComplete": True, "totalRows": len(result["rows"]), **result}

    def _bytes(self, sql):
        """Count the cells of each column that the statement names, if it names the table too."""
        read = (table for table in self.sizes if f"`{table}`" in sql)
        return sum(self.sizes[table] for table in read for name in self.types[table] if f"`{name}`" in sql)

    def _change(self, sql):
        if not self.may_write:
            raise PermissionError
        verb, name, rest = re.match(rf"(\w+ \w+)[\w ]* {_PREFIX}`(\w+)`(.*)", sql, re.DOTALL).groups()
        if verb == "CREATE VIEW":
            self._put_view(name, rest.removeprefix(" AS\n"))
            return {"rows": []}
        self._analyse(sql.replace(_PREFIX, ""))
        if verb == "CREATE TABLE":
            self.types[name] = dict(re.findall(r"`(\w+)` (\w+)", rest))
            self.tables[name] = self._rows_of(self.types[name], [])
        elif verb == "INSERT INTO":
            self.tables[name] += f" UNION ALL SELECT {rest.partition(' VALUES (')[2][:-1]}"
        elif verb == "DELETE FROM":
            self.tables[name] = (
                f"SELECT * FROM ({self.tables[name]}) WHERE NOT ({rest.removeprefix(' WHERE ')})"
            )
        else:
            del self.views[name], self.types[name]
        return {"rows": []}

    def _put_view(self, name, query):
        self._analyse(f"CREATE VIEW `{name}` AS {self._with_tables(query)}")
        fields = self._query(f"SELECT * FROM ({query}) LIMIT 0")["schema"]["fields"]
        self.views[name], self.types[name] = query, {field["name"]: field["type"] for field in fields}

    def _rows_of(self, types, rows):
        columns = ", ".join(f"`{name}` {kind}" for name, kind in types.items())
        listed = ", ".join(f"STRUCT({', '.join(map(json.dumps, row))})" for row in rows)
        return f"SELECT * FROM UNNEST(ARRAY<STRUCT<{columns}>>[{listed}])"

    def _information_schema(self):
        def view(names, rows):
            types = {
                name: "INT64" if "position" in name else "STRING" for name in ["table_schema", *names.split()]
            }
            return self._rows_of(types, [("shop", *row) for row in rows])

        columns = [
            (table, name, kind, place, "NO", "NULL")
            for table, types in self.types.items()
            for place, (name, kind) in enumerate(types.items())
        ]
        return {
            "TABLES": view(
                "table_name table_type",
                [(name, "VIEW" if name in self.views else "BASE TABLE") for name in self.types],
            ),
            "VIEWS": view("table_name view_definition", self.views.items()),
            "COLUMNS": view(
                "table_name column_name data_type ordinal_position is_hidden collation_name", columns
            ),
            "KEY_COLUMN_USAGE": view(
                "constraint_name table_name column_name position_in_unique_constraint",
                [(key[1], *key[:2], 1) for key in self.keys],
            ),
            "CONSTRAINT_COLUMN_USAGE": view(
                "constraint_name table_catalog table_name column_name",
                [(key[1], "acme", *key[2:]) for key in self.keys],
            ),
        }

    def _with_tables(self, sql):
        """Put the tables that a query reads in front of it."""
        named = {}
        for name, query in (self.views | self.tables | self._information_schema()).items():
            if re.search(rf"\.`{name}`|INFORMATION_SCHEMA\.{name}\b", " ".join([sql, *named.values()])):
                named = {name: query} | named
        tables = ", ".join(f"{name} AS ({query})" for name, query in named.items())
        whole = f"WITH {tables} {sql}" if named else sql
        return re.sub(rf"{_PREFIX}(INFORMATION_SCHEMA\.)?(?=[`A-Z])(?<![\"'].{{{len(_PREFIX)}}})", "", whole)

    def _analyse(self, sql):
        from zetasql.api import Analyzer, TableBuilder
        from zetasql.types import TypeKind

        catalog, options = self.catalog(), self.options()
        for name, types in self.types.items():
            if name not in self.sizes and name not in self.views:
                table = TableBuilder(name)
                for column, kind in types.items():
                    table.add_column(column, getattr(TypeKind, f"TYPE_{kind}"))
                catalog.table.append(table.build())
        Analyzer(options, catalog).analyze_statement(sql)

    def _query(self, sql):
        from zetasql.core.local_service import ZetaSqlLocalService, local_service_pb2
        from zetasql.types import EvaluateQueryRequest

        with self.prepared(self._with_tables(sql)) as query:
            fields = [
                _field(column.name or f"f{place}", column.type) for place, column in enumerate(query.columns)
            ]
            # The package's own classes lose a timestamp's value, so this takes the bare message.
            request = EvaluateQueryRequest(prepared_query_id=query.prepared_query_id).to_proto()
            call = ZetaSqlLocalService.get_instance().wasm_client.call_grpc_func
            response = call(
                "ZetaSqlLocalService_EvaluateQuery", request, local_service_pb2.EvaluateQueryResponse
            )
        rows = response.content.table_data.row
        return {
            "schema": {"fields": fields},
            "rows": [_cells(row.cell, fields) for row in rows],
        }


def _field(name, kind):
    from zetasql.types import TypeKind

    if kind.type_kind == TypeKind.TYPE_ARRAY:
        return _field(name, kind.array_type.element_type) | {"mode": "REPEATED"}
    if kind.type_kind == TypeKind.TYPE_STRUCT:
        fields = [_field(field.field_name, field.field_type) for field in kind.struct_type.field]
        return {"name": name, "type": "RECORD", "fields": fields}
    return {"name": name, "type": _FIELD_TYPES[TypeKind(kind.type_kind).name.removeprefix("TYPE_")]}


def _cells(values, fields):
    return {"f": [{"v": _cell(value, field)} for value, field in zip(values, fields, strict=True)]}


def _cell(value, field):
    """Spell one of ZetaSQL's values as the REST API does, which has an empty array for a NULL one."""
    if (kind := value.WhichOneof("value")) is None:
        return [] if "mode" in field else None
    held = getattr(value, kind)
    match kind:
        case "array_value":
            return [{"v": _cell(item, {"fields": field.get("fields")})} for item in held.element]
        case "struct_value":
            return _cells(held.field, field["fields"])
        case "date_value":
            return str(date(1970, 1, 1) + timedelta(held))
        case "timestamp_value":
            return str(held.seconds * 10**6 + held.nanos // 1000)
        case "numeric_value" | "bignumeric_value":
            return str(
                Decimal(int.from_bytes(held, "little", signed=True))
                / 10 ** (9 if kind == "numeric_value" else 38)
            )
    return json.dumps(held) if isinstance(held, bool) else str(held)


def databricks_connection(spark, sent):
    """Return a connection of Databricks' connector whose statements run on Spark, and are added to `sent`."""
    from databricks.sql import exc
    from databricks.sql.client import Connection
    from pyspark.errors import PySparkException

    class Cursor:
        def execute(self, sql):
            sent.append(sql)
            try:
                self.rows = spark.sql(sql).toArrow()
            except PySparkException as error:
                raise exc.ServerOperationError(str(error)) from error

        def fetchall(self):
            return list(zip(*(column.to_pylist() for column in self.rows.columns), strict=True))

        def fetchall_arrow(self):
            return self.rows

        def fetchmany_arrow(self, size):
            first, self.rows = self.rows[:size], self.rows[size:]
            return first

        def close(self):
            self.rows = pa.table({})

    class Relayed(Connection):
        cursor = staticmethod(Cursor)
        __init__ = __del__ = close = lambda self: None

    return Relayed()


@contextmanager
def clickhouse_over_http(session):
    """Serve a session of chdb by ClickHouse's HTTP interface, and yield the port."""

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            sql = " ".join([*parse_qs(urlsplit(self.path).query).get("query", []), body])
            query, output = re.fullmatch(r"(.*?)(?:\s+FORMAT (\w+))?\s*", sql, re.DOTALL).groups()
            try:
                status, answer = 200, session.query(query, output or "TabSeparated").bytes()
            except Exception as error:
                status, answer = 500, str(error).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer)

        do_GET = do_POST

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
