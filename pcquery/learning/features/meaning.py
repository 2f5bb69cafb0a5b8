"""The feature of closeness in meaning: find a column's vectors, and fit the weights to the labelled rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, column_type, is_vector
from pcquery.arrow.joins import LinkedRows, feature_values
from pcquery.arrow.moments import without_cutoffs
from pcquery.arrow.vectors import closeness_of, matrices, matrix_of, vectors_in, whole_numbers
from pcquery.data.fetching import Fetcher
from pcquery.data.profile.column_names import column_named, resolve
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.data.vectors.table import FINGERPRINT, VECTOR, VectorTable, embed_advice, lacking_vectors
from pcquery.errors import InputError
from pcquery.files.opening import is_table_file
from pcquery.learning.kernels.closeness import FOLDS, fit_weights
from pcquery.limits import MAX_VECTOR_LENGTH
from pcquery.notices import option
from pcquery.rules.columns import Column
from pcquery.rules.expressions import Closeness, Lookup
from pcquery.rules.expressions.closeness import MAX_WEIGHT, Embedding
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import counted

_TABLE_NUMBERS = 2_000_000  # The weights are fitted against so much of the sample, or the least rows.
_LEAST_TABLE_ROWS = 2000
_MAX_LABELLED = 2000  # of each kind; more change no weight, and cost time
_REFUSAL_WEIGHT = 0.5  # of a row that does not belong, against an example
_GLIMPSED_TEXTS = 200
_DIGITS = 10  # of the scale and the shift. Further ones would depend on the number of threads.


@dataclass(frozen=True)
class Vectors:
    """The vectors of one column that `meaning` names. They are its own cells, or else lie behind a join."""

    subject: str
    column: Column
    join: Join | None = None
    embedding: Embedding | None = None

    @classmethod
    def of(cls, source: Source, name: str, warnings: list[str]) -> "Vectors":
        field = source.schema.field(name := resolve(name, source.schema))
        if is_vector(field.type):
            return cls(name, source.fitted_column(Column(name, "vector")))
        if column_type(field) not in ("text", "list"):
            raise InputError(
                f"Column {name!r} holds neither text nor vectors, so it has no meaning; name another."
            )
        table = VectorTable.beside(source, name)
        if table and (model := table.model()):
            if lacking := source.within(lacking_vectors(table.join, model[1])).count():
                warnings.append(
                    f"The vectors of {name!r} lack {counted(lacking, 'new or changed row')}, which cannot "
                    f"count as close; {embed_advice(source, name)}."
                )
            embedding = Embedding(name, column_named(FINGERPRINT, table.rows.schema), model[1])
            return cls(name, table.rows.fitted_column(Column(VECTOR, "vector")), table.join, embedding)
        if field.type == pa.string() and _are_json_vectors(source, name):
            return cls(name, Column(name, "vector", "json"))
        if not source.name or is_table_file(source.name):
            raise InputError(
                f"Column {name!r} holds text, whose vectors are kept in a database; load the table into one "
                f"and embed it there, or give {option('meaning')} a column of vectors."
            )
        raise InputError(f"The text in {name!r} has no vectors yet; {embed_advice(source, name)}.")

    def feature(self, weights: Sequence[int], scale: float, shift: float) -> Feature:
        closeness = Closeness(self.column, tuple(weights), scale, shift, self.embedding)
        return Feature(Lookup((self.join,), closeness) if self.join else closeness, "range")

    def cells(self, rows: pa.Table, linked: LinkedRows) -> Cells:
        """Return each row's vector, as a list."""
        if self.join is None:
            return vectors_in(rows[self.column.name])
        reached = linked.reached((self.join,))
        owners = linked.owners_of((self.join,), rows)
        places = np.r_[reached.places[reached.starts], 0][owners]
        return vectors_in(reached.table[VECTOR].take(pa.array(places, mask=owners < 0)))


def _are_json_vectors(source: Source, name: str) -> bool:
    texts = bounded_sample(source.only([name]), _GLIMPSED_TEXTS)[name].drop_null()
    return 2 * vectors_in(texts).null_count < len(texts)


def with_vectors(
    linked: LinkedRows, source: Source, rows: pa.Table, meanings: Sequence[Vectors]
) -> LinkedRows:
    """Let the linked rows of these rows include their vectors."""
    needs = Rule(features=tuple(vectors.feature([0], 1, 0) for vectors in meanings)).linked
    if not needs:
        return linked
    fetcher = Fetcher(source, without_cutoffs(rows), lambda name: source.sibling(name).typed_for(needs[name]))
    return linked.beside(needs, fetcher.table_at)


@dataclass(frozen=True)
class FittedCloseness:
    """A closeness, with the values that it had for the labelled rows' vectors when they were held out."""

    feature: Feature
    vectors: Vectors
    length: int  # of a vector
    seed: int
    digests: np.ndarray  # of the labelled rows' vectors, each once and in order
    held_out: np.ndarray  # the closeness of each, by weights that never saw it

    def fair_values(self, rows: pa.Table, linked: LinkedRows) -> pa.Array:
        """Return each row's closeness by weights that never saw its vector.

        That includes the copies of an example, where texts repeat. If they had another value than it has,
        the example would seem to lie where the table has no rows, and a rule would be built around that.
        """
        values = np.array(feature_values(self.feature, rows, linked).cast(pa.float64()))
        digests = _digests_of(self.vectors.cells(rows, linked), self.length, self.seed)
        is_seen = np.isin(digests, self.digests)
        values[is_seen] = self.held_out[np.searchsorted(self.digests, digests[is_seen])]
        return whole_numbers(values)


def fit_closeness(
    vectors: Vectors,
    sample: pa.Table,
    labelled: Sequence[tuple[pa.Table, np.ndarray]],
    groups: np.ndarray,
    linked: LinkedRows,
    seed: int,
) -> FittedCloseness:
    """Fit the weights. `labelled` has the examples first, and each table comes with what its rows count for.

    That is negative for rows that do not belong. The examples of one of the `groups` are held out together.
    """
    cells = vectors.cells(sample, linked)
    length = _usual_length(cells, vectors.subject)
    table = _table_matrix(cells, length, seed)
    parts = [matrix_of(vectors.cells(rows, linked), length) for rows, _ in labelled]
    if not np.isfinite(parts[0]).all(axis=1).any() or not len(table):
        raise InputError(
            f"No example has a vector of {vectors.subject!r}; give examples that have, or drop "
            f"{option('meaning')}."
        )
    folds = [
        _folds(parts[0], groups, seed),
        *(_folds(part, np.arange(len(part)), seed) for part in parts[1:]),
    ]
    chosen = [_in_order(_digests(part, seed))[:_MAX_LABELLED] for part in parts]
    rows, counts, fold_of = (
        np.concatenate([cells[places] for cells, places in zip(whole, chosen, strict=True)])
        for whole in (parts, [counts for _, counts in labelled], folds)
    )
    refused = -counts[counts < 0].sum()
    counts = np.where(
        counts < 0, counts * _REFUSAL_WEIGHT * min(1, counts[counts > 0].sum() / (refused or 1)), counts
    )
    full, *by_fold = _scaled(vectors, fit_weights(table, rows, counts, fold_of), table, rows, counts, fold_of)
    held_out = np.choose(fold_of, [closeness_of(closeness, rows) for closeness in by_fold])
    lowest_first = np.argsort(held_out)  # A vector that was held out in several folds keeps its lowest value.
    digests, first = np.unique(_digests(rows, seed)[lowest_first], return_index=True)
    feature = vectors.feature(full.weights, full.scale, full.shift)
    return FittedCloseness(feature, vectors, length, seed, digests, held_out[lowest_first[first]])


def _scaled(
    vectors: Vectors,
    weights: np.ndarray,
    table: np.ndarray,
    rows: np.ndarray,
    counts: np.ndarray,
    folds: np.ndarray,
) -> Iterator[Closeness]:
    """Round each model's weights, and scale it so that the table's mean is 0 and its examples' is 100."""
    centre = table.mean(axis=0)
    for fold, own in enumerate(weights.T, -1):
        whole = np.rint(own * MAX_WEIGHT / (abs(own).max() or 1))
        liked = np.maximum(counts, 0) * (folds != fold)
        gap = liked @ (rows - centre) @ whole / (liked.sum() or 1)
        scale = float(f"{100 / gap if gap > 0 else 1:.{_DIGITS}g}")
        shift = float(f"{0.5 - scale * (centre @ whole):.{_DIGITS}g}")
        yield Closeness(vectors.column, tuple(whole.astype(int).tolist()), scale, shift)


def _usual_length(cells: Cells, name: str) -> int:
    lengths = pc.list_value_length(cells).drop_null()
    if not len(lengths := lengths.filter(pc.greater(lengths, 0))):
        raise InputError(f"Column {name!r} has no vectors; fill it, or drop {option('meaning')}.")
    if (length := pc.mode(lengths)[0]["mode"].as_py()) > MAX_VECTOR_LENGTH:
        raise InputError(
            f"The vectors of {name!r} have {length:,} numbers, and the limit is {MAX_VECTOR_LENGTH:,}; use "
            "shorter ones."
        )
    return length


def _table_matrix(cells: Cells, length: int, seed: int) -> np.ndarray:
    """Draw some of the sample's vectors, which are the same whatever the order of its rows."""
    places = _in_order(_digests_of(cells, length, seed))[: max(_TABLE_NUMBERS // length, _LEAST_TABLE_ROWS)]
    return matrix_of(cells.take(places), length)


def _in_order(digests: np.ndarray) -> np.ndarray:
    """Return the places of the usable vectors, in the order of their digests."""
    return np.argsort(digests, kind="stable")[(digests == 0).sum() :]


def _digests(vectors: np.ndarray, seed: int) -> np.ndarray:
    """Hash each vector. One that is not usable gets 0."""
    factors = np.random.default_rng(seed).integers(2**64, size=vectors.shape[1], dtype=np.uint64)
    bits = np.ascontiguousarray(vectors).view(np.uint64)
    return np.where(np.isfinite(vectors).all(axis=1), (bits ^ bits >> 32) @ factors | 1, 0).astype(np.uint64)


def _digests_of(cells: Cells, length: int, seed: int) -> np.ndarray:
    return np.concatenate(
        [np.zeros(0, np.uint64), *(_digests(part, seed) for part in matrices(cells, length))]
    )


def _folds(vectors: np.ndarray, groups: np.ndarray, seed: int) -> np.ndarray:
    """Deal the groups out to the folds, in an order that depends on their vectors alone."""
    numbers = np.unique(groups, return_inverse=True)[1]
    highest = np.zeros(numbers.max(initial=-1) + 1, np.uint64)
    np.maximum.at(highest, numbers, _digests(vectors, seed))
    return np.unique(highest, return_inverse=True)[1][numbers] % FOLDS
