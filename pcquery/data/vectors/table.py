"""Name and read the table that holds the vectors of a column of text. docs/meaning.md gives its layout.

A row finds its vector by its key and by the hash of its text. So once the text has changed, it finds none.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pcquery.data.backends.base import Backend
from pcquery.data.profile.column_names import column_named
from pcquery.data.source import Source
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import current_reader
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, NoneOf, OneOf
from pcquery.rules.expressions import StoredColumn, Summary
from pcquery.rules.expressions.linked import RowTest
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import column_name
from pcquery.sql.names import Name, split_name

# A table has the hash or else, where the engine has no function for that, a copy of the text.
HASH, TEXT = "pcquery_text_hash", "pcquery_text"
MODEL, FINGERPRINT, VECTOR = "pcquery_model", "pcquery_fingerprint", "pcquery_vector"
_SUFFIX = "_vectors"


def vectors_name(table: str, column: str, backend: Backend) -> str:
    """Name the table of a column's vectors, in letters that every engine takes."""
    whole = f"{table}_{column}".lower()
    plain = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in whole)
    if plain != whole or len(plain + _SUFFIX) > backend.longest_name:
        plain = f"{plain[:40]}_{hashlib.sha256(whole.encode()).hexdigest()[:8]}"
    return plain + _SUFFIX


def vector_tables(backend: Backend) -> list[Name]:
    """List the tables of vectors in a database."""
    found = []
    for relation in backend.relations():
        with suppress(DatabaseError):
            if relation.name[-1].endswith(_SUFFIX) and VECTOR in backend.column_names(relation.name):
                found.append(relation.name)
    return found


@dataclass(frozen=True)
class VectorTable:
    rows: Source
    join: Join  # from the table of the texts

    @classmethod
    def beside(cls, source: Source, text: str) -> "VectorTable | None":
        """Open the vectors of a column, if they have been made."""
        if source.siblings is None or not (own := source.siblings.own_name()):
            return None
        try:
            name = source.siblings.named(vectors_name(split_name(own)[-1], text, source.backend))
        except InputError:
            return None
        if split_name(name)[:-1] != split_name(own)[:-1]:  # It is a namesake in another schema.
            return None
        rows = source.sibling(name)
        *key, version = [column for column in rows.stored if column not in (MODEL, FINGERPRINT, VECTOR)] or [
            ""
        ]
        if version not in (HASH, TEXT) or not {MODEL, FINGERPRINT, VECTOR} <= rows.stored.keys():
            raise InputError(f"The table {name!r} was not made by pcquery; give it another name.")
        if gone := set(key) - set(source.stored):
            raise InputError(
                f"The vectors in {name!r} go by the column {min(gone)!r}, which is gone; drop that table, "
                f"and {embed_advice(source, text)}."
            )
        own_key, other_key = _columns(source, [*key, text]), _columns(rows, [*key, version])
        return cls(rows, Join(name, split_name(name)[-1], own_key, other_key, is_hashed=version == HASH))

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.join.own[:-1])

    def model(self) -> tuple[str, str] | None:
        """Return the name and the fingerprint of the model that made the vectors, unless there are none."""
        found = self.rows.only([MODEL, FINGERPRINT]).head(1).to_pylist()
        return (found[0][MODEL], found[0][FINGERPRINT]) if found else None


def _columns(source: Source, names: Sequence[str]) -> tuple[Column, ...]:
    return tuple(column_named(name, source.schema) for name in names)


def lacking_vectors(join: Join, fingerprint: str) -> Rule:
    """Return the rule for the rows that have a text and a key, and no vector of that text by this model."""
    *key, text = (Feature.stored(column, "category") for column in join.own)
    is_by_model = RowTest(StoredColumn(Column(FINGERPRINT, "text")), OneOf(FINGERPRINT, (fingerprint,)))
    has_vector = Feature(Summary((join,), "exists", None, (is_by_model,)), "category")
    tests: list[Condition] = [
        *(NoneOf(one.name, ()) for one in key),
        NoneOf(text.name, ("",)),
        OneOf(has_vector.name, (False,)),
    ]
    return Rule(tuple((test,) for test in tests), (*key, text, has_vector))


def embed_advice(source: Source, text: str) -> str:
    if current_reader() == "python":
        return f"run embed({source.name!r}, {text!r})"
    return f"run: pcquery embed DB {source.name} {column_name(text)}"
