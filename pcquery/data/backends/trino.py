"""Run on Trino, through its Python client."""

import re
from collections.abc import Sequence
from getpass import getuser
from typing import Any, Self

import pyarrow as pa
import trino
from requests import RequestException
from sqlglot import exp

from pcquery.data.backends.base import DRAWS, ColumnReader, ViewQuery, reader
from pcquery.data.backends.types import arrow_type
from pcquery.data.backends.warehouse import Address, Warehouse
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, cast, number

_READ_AS_TEXT = re.compile(r"char\(|ipaddress")


class Trino(Warehouse):
    dialect_name, title = "trino", "Trino"
    errors = (trino.exceptions.Error, trino.exceptions.HttpError, RequestException)
    denials = ("PERMISSION_DENIED",)
    new_column_breaks_star = True
    vector_type = "ARRAY(SMALLINT)"

    @classmethod
    def _connect(cls, url: str) -> Self:
        address = Address.of(url)
        settings, user = address.settings, address.user or getuser()
        if address.password:
            settings["auth"] = trino.auth.BasicAuthentication(user, address.password)
        elif token := settings.pop("access_token", None):
            settings["auth"] = trino.auth.JWTAuthentication(token)
        elif settings.pop("externalAuthentication", False):
            settings["auth"] = trino.auth.OAuth2Authentication()
        if "auth" in settings:
            settings.setdefault("http_scheme", "https")
        settings |= dict(zip(("catalog", "schema"), address.path, strict=False))
        return cls(trino.dbapi.connect(address.host, address.port, user, **settings), owned=True)

    def new_name(self, name: str) -> str:
        return name.lower()

    def _describe(self, name: str, written: str, *more: Any) -> ColumnReader:
        if _READ_AS_TEXT.match(written):
            return reader(name, pa.string(), self._as_text(name, "enum"), "enum")
        return super()._describe(name, written.replace("interval day to second", "interval"))

    def _arrow_type(self, kind: exp.DataType) -> pa.DataType | None:
        return arrow_type(kind, {"INTERVAL": pa.duration("us")})

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        """Hash the cells as texts, since JSON has no form for some of their types."""
        texts = exp.Array(expressions=[cast(cell, "VARCHAR") for cell in (number(seed), *columns)])
        hashed = call("from_big_endian_64", call("xxhash64", call("to_utf8", self.nested_text(texts))))
        return call("bitwise_and", hashed, number(DRAWS - 1))

    def text_bytes(self, text: Node) -> Node:
        return call("length", call("to_utf8", text))

    def nested_text(self, cell: Node) -> Node:
        return call("json_format", cast(cell, "JSON"))

    def _vector_literal(self, numbers: str) -> str:
        return f"CAST(json_parse('[{numbers}]') AS {self.vector_type})"

    def has_row_security(self, relation: Name) -> bool:
        """Nothing shows whether a table has row filters, so each is taken to."""
        return True

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Give a new view its reader's rights. One that is replaced keeps its rights and its comment."""
        heading = f"CREATE {self.dialect.view_heading(view, reader_rights=True)}"
        if replace:
            heading = self._split_at_query(self.rows(f"SHOW CREATE VIEW {self.quoted(view)}")[0][0])[0]
            heading = (
                re.sub("SECURITY DEFINER$", "SECURITY INVOKER", heading) if query.reader_rights else heading
            )
        self.rows(f"{heading.replace('CREATE', 'CREATE OR REPLACE', replace)} AS\n{query.sql}")
