"""Run on Snowflake, through its Python connector."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import pyarrow as pa
import sqlglot
from snowflake import connector
from sqlglot import exp
from sqlglot.tokens import TokenType

from pcquery.data.backends.base import DRAWS, ColumnReader, Relation, ViewQuery, reader
from pcquery.data.backends.cache import Topic, cached
from pcquery.data.backends.types import arrow_type
from pcquery.data.backends.warehouse import Address, Warehouse
from pcquery.errors import DatabaseError
from pcquery.rules.links import Link
from pcquery.sql.dialects.snowflake import OWN_PREFIX, CatalogueDialect
from pcquery.sql.names import Name
from pcquery.sql.nodes import Node, call, number

_SEMI_STRUCTURED = ("VARIANT", "OBJECT", "ARRAY")


class Snowflake(Warehouse):
    dialect_name, title = "snowflake", "Snowflake"
    dialect = CatalogueDialect()
    errors = (connector.errors.Error,)
    denials = ("Insufficient privileges", "not authorized")
    home_query = "SELECT CURRENT_DATABASE(), CURRENT_SCHEMA()"
    new_column_breaks_star = True

    @classmethod
    def _connect(cls, url: str) -> Self:
        address = Address.of(url)
        named = {"account": address.host, "user": address.user, "password": address.password}
        named |= dict(zip(("database", "schema"), address.path, strict=False))
        given = {name: value for name, value in named.items() if value}
        return cls(connector.connect(**given, **address.settings), owned=True)

    def new_name(self, name: str) -> str:
        return name.upper() if re.fullmatch(r"[A-Za-z_][\w$]*", name, re.ASCII) else name

    @contextmanager
    def _locked(self) -> Iterator[bool]:
        if not self.owned and self.rows("SELECT CURRENT_TRANSACTION()")[0][0]:
            raise DatabaseError("Creating a view would commit your open transaction; end it first.")
        with super()._locked() as is_atomic:
            try:
                yield is_atomic
            finally:
                self.rows("COMMIT")  # The session may have AUTOCOMMIT turned off.

    @cached(Topic.CATALOGUE)
    def _relations_in(self, place: Name) -> list[Relation]:
        views = self._about(place, "views", "table_name, 'VIEW'")
        found = self.rows(f"{self._about(place, 'tables', 'table_name, table_type')} UNION {views}")
        return [
            Relation(
                (*place, _as_we_spell_it(name)), "view" if kind == "VIEW" else "table", "TEMPORARY" in kind
            )
            for name, kind in found
        ]

    def _columns(self, name: Name) -> list[ColumnReader]:
        """Use DESCRIBE, since `information_schema` does not tell a column's collation."""
        described = self.rows(f"DESCRIBE TABLE {self.quoted(name)}")
        return [self._describe(_as_we_spell_it(column), written) for column, written, *_ in described]

    def _describe(self, name: str, written: str, *more: Any) -> ColumnReader:
        if written in _SEMI_STRUCTURED:
            return reader(name, pa.string(), self._as_text(name, "document"), "document")
        written, _, collation = written.partition(" COLLATE ")
        # Every whole number has 38 digits here.
        return super()._describe(name, re.sub(r"^NUMBER\(\d+,0\)", "BIGINT", written), collation)

    def _arrow(self, sql: str, schema: pa.Schema) -> pa.Table:
        try:
            return super()._arrow(sql, schema)
        except OverflowError:
            raise DatabaseError(
                "A column has whole numbers beyond 64 bits; use a view that casts it to text or leaves it "
                "out."
            ) from None

    def _arrow_type(self, kind: exp.DataType) -> pa.DataType | None:
        is_structured = kind.is_type("array", "map", "struct")  # Our SQL reads only the semi-structured ones.
        return None if is_structured else arrow_type(kind, {"FLOAT": pa.float64()})

    @cached(Topic.CATALOGUE)
    def foreign_keys(self, place: Name) -> list[Link]:
        with self.reporting(), self._executed(f"SHOW IMPORTED KEYS IN SCHEMA {self.quoted(place)}") as cursor:
            names = [column[0] for column in cursor.description]
            keys = [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

        def end(key: dict[str, Any], side: str) -> tuple[Name, str]:
            table = tuple(key[f"{side}_{part}_name"] for part in ("database", "schema", "table"))
            return table, key[f"{side}_column_name"]

        keys = sorted((key for key in keys if key["pk_table_name"]), key=lambda key: int(key["key_sequence"]))
        return self._declared_links((key["fk_name"], *end(key, "fk"), *end(key, "pk")) for key in keys)

    def draw(self, columns: Sequence[Node], seed: int) -> Node:
        hashed = call("HASH", call("HASH", *columns), number(seed))
        return call("ABS", self.dialect.remainder(hashed, DRAWS))

    def put_view(self, view: Name, query: ViewQuery, replace: bool) -> None:
        """Keep a view's grants, its comment and whether it is secure. A policy or a tag would be lost."""
        self._check_owners_rights(query)
        if not replace:
            return super().put_view(view, query, replace)
        [(statement,)] = self.rows(f"SELECT GET_DDL('VIEW', {self.literal(self.quoted(view))})")
        heading = sqlglot.tokenize(self._split_at_query(statement)[0], self.dialect_name)
        words = " ".join(token.text.upper() for token in heading if token.token_type != TokenType.STRING)
        if re.search(r"\b(ACCESS|MASKING|PROJECTION|AGGREGATION|JOIN|PRIVACY) POLICY\b|WITH TAG\b", words):
            raise DatabaseError(
                f"The view {view[-1]!r} has a policy or a tag, which Snowflake would drop with it; set that "
                "on a "
                "view that selects from this one instead."
            )
        [(is_secure, comment)] = self.rows(self._about(view[:-1], "views", "is_secure, comment", view[-1]))
        kind, kept = "SECURE VIEW" if is_secure == "YES" else "VIEW", "COPY GRANTS"
        kept += f" COMMENT = {self.literal(comment)}" if comment else ""
        self.rows(f"CREATE OR REPLACE {kind} {self.quoted(view)} {kept} AS\n{query.sql}")


def _as_we_spell_it(name: str) -> str:
    """Put pcquery's own names, which Snowflake stores in capitals, back in lower case."""
    return name.lower() if name.isupper() and name.lower().startswith(OWN_PREFIX) else name
