"""Bring the table of a column's vectors up to date. Each batch is stored whole, so a run can be resumed."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.arrow.arrays import column_type, plain
from pcquery.arrow.joins import leaving_keys
from pcquery.data.examples.identity import identifier
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.data.vectors.model import SentenceModel
from pcquery.data.vectors.table import FINGERPRINT, HASH, MODEL, TEXT, VECTOR, VectorTable, lacking_vectors
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import advance, option
from pcquery.sql.names import Name
from pcquery.sql.nodes import all_of, grouped, is_null, select, spaced
from pcquery.sql.write.predicates import equal_keys, join_keys

_ROWS_A_FETCH = 100_000
_CHARACTERS_A_WRITE = 150_000  # The default model takes some seconds for so many.
_ROWS_A_WRITE = 1024
_KEY_TYPES = ("integer", "text")
_ROWS_FOR_A_KEY = 3000


def key_for_vectors(source: Source, text: str, given: Sequence[str]) -> tuple[str, ...]:
    """Return the key that was given, declared or found. Without one, the text alone finds its vector."""
    key = given or source.primary_key or identifier(bounded_sample(source, _ROWS_FOR_A_KEY), [text])
    is_plain = all(column_type(source.schema.field(name)) in _KEY_TYPES and name != text for name in key)
    if given and not is_plain:
        raise InputError(
            f"A key for vectors is whole numbers or text, other than {text!r}; leave {option('key')} out."
        )
    return tuple(key) if is_plain else ()


def create_table(source: Source, name: Name, key: Sequence[str]) -> None:
    backend, types = source.backend, {}
    for column in key:
        types[column] = (
            backend.whole_type if column_type(source.schema.field(column)) == "integer" else backend.text_type
        )
    types |= {HASH: backend.name_type} if backend.hashes_texts else {TEXT: backend.text_type}
    indexed = HASH if backend.hashes_texts else next(iter(types))
    types |= {MODEL: backend.text_type, FINGERPRINT: backend.name_type, VECTOR: backend.vector_type}
    backend.create_table(name, types, indexed)


def drop_stale(source: Source, vectors: VectorTable, name: Name) -> None:
    """Delete the vectors of rows that are gone or changed. On Spark they stay, and no view finds them."""
    backend, join = source.backend, vectors.join
    if not backend.updates_rows:
        return
    texts, made = (replace(table.row, qualifies=True) for table in (source, vectors.rows))
    matching = all_of(equal_keys(*join_keys(join, texts, made)))
    both = spaced(vectors.rows.relation, "LEFT JOIN", source.relation, "ON", matching)
    stale = select([made.stored(column) for column in join.other], both, is_null(texts.stored(join.own[-1])))
    key = exp.Tuple(expressions=[made.stored(column) for column in join.other])
    # MySQL reads the table that it deletes from only by way of a derived table.
    is_stale = spaced(key, "IN", grouped(select([exp.Star()], spaced(grouped(stale), "AS stale"))))
    backend.write(
        lambda _: backend.rows(f"DELETE FROM {backend.quoted(name)} WHERE {backend.text(is_stale)}")
    )


def add_lacking(source: Source, vectors: VectorTable, name: Name, model: SentenceModel) -> int:
    """Embed the rows that have no current vector, and return their number."""
    join, backend, done = vectors.join, source.backend, 0

    def lacking() -> Source:
        return source.only(column.name for column in join.own).within(
            lacking_vectors(join, model.fingerprint)
        )

    def store(made: pa.Table) -> None:
        backend.write(lambda _: backend.append(name, made))

    total = lacking().count()
    while done < total and len(rows := bounded_sample(lacking(), _ROWS_A_FETCH)):
        while len(rows):
            sizes = pc.cumulative_sum(pc.utf8_length(rows[:_ROWS_A_WRITE][join.own[-1].name]))
            batch = rows[: pc.sum(pc.less(sizes, _CHARACTERS_A_WRITE)).as_py() or 1]
            store(_embedded(batch, vectors, model))
            rows, done = rows[len(batch) :], done + len(batch)
            advance("Embedding", min(done, total), total)
    if total and lacking().count() >= total:
        raise DatabaseError(
            "The rows do not find their new vectors; look for an unusual type or collation in "
            f"{join.own[-1].name!r}."
        )
    return done


def _embedded(rows: pa.Table, vectors: VectorTable, model: SentenceModel) -> pa.Table:
    """Make the rows of the vectors' table. A text that occurs twice is embedded once."""
    join = vectors.join
    texts = plain(rows[join.own[-1].name]).dictionary_encode()
    matrix = model.vectors(texts.dictionary.to_pylist())
    numbers = pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]).take(texts.indices)
    cells = dict(zip((column.name for column in join.other), leaving_keys(rows, join), strict=True))
    cells |= {MODEL: pa.repeat(model.name, len(rows)), FINGERPRINT: pa.repeat(model.fingerprint, len(rows))}
    return pa.table(cells | {VECTOR: numbers})
