"""Look rows up by some of their cells, and fetch only the candidates from the source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS, Cells, by_value, plain, plain_type, present, storage_of
from pcquery.data.profile.contents import Texts, are_codes
from pcquery.data.sampling import bounded_sample, sample_of
from pcquery.data.source import Source
from pcquery.files.spellings import cast_or_null, filled, spellings
from pcquery.rules.text import STRAIGHT, folded
from pcquery.sql.nodes import number

MAX_FETCHED = 200_000  # candidate rows at a time
_MAX_LOOKUPS = 16  # columns by which the source narrows the candidates
_DAYS = (-719_162, 2_932_897)  # from 1970 to the start of year 1, and to the end of 9999
_TICKS_A_DAY = {"day": 1, "s": 86_400, "ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_CASE_SAMPLE = 200_000  # rows that show whether letter case matters in a column


@dataclass(frozen=True)
class Found:
    """The rows that a list's entries fit. `hits` has, for each entry, its rows' positions in `rows`."""

    rows: pa.Table
    hits: list[list[int]]
    on: tuple[str, ...] = ()  # the source's columns by which they were found

    @classmethod
    def nothing(cls, source: Source, entries: int) -> "Found":
        return cls(source.schema.empty_table(), [[] for _ in range(entries)])

    @property
    def score(self) -> tuple[int, int]:
        """Count the entries that fit just one row, and those that fit any."""
        return sum(len(rows) == 1 for rows in self.hits), sum(map(bool, self.hits))

    @property
    def different(self) -> int:
        """Count the entries that fit any row, with repeated ones counted once."""
        return len({tuple(rows) for rows in self.hits if rows})

    def rest(self, entries: Sequence[Any]) -> list[Any]:
        """Return the entries that have no hit, with None in place of the others."""
        return [None if rows else entry for entry, rows in zip(entries, self.hits, strict=True)]

    def otherwise(self, other: "Found") -> "Found":
        """Keep these hits, and take another attempt's for the entries that have none."""
        start = len(self.rows)
        hits = [
            mine or [start + row for row in theirs]
            for mine, theirs in zip(self.hits, other.hits, strict=True)
        ]
        used = (self.on if any(self.hits) else ()) + (other.on if hits != self.hits else ())
        return Found(pa.concat_tables([self.rows, other.rows]), hits, tuple(dict.fromkeys(used)))


def find(source: Source, wanted: pa.Table) -> Found:
    """Find the rows that agree with each wanted row in all its columns: exactly, or else forgivingly.

    `wanted` has columns of the source, of any type. A row of nothing but nulls fits nothing.
    """
    typed, positions = _findable(source, wanted)
    found = _fetch(source, typed) if len(positions) else Found.nothing(source, 0)
    hits = dict(zip(positions.tolist(), found.hits, strict=True))
    return Found(found.rows, [hits.get(at, []) for at in range(len(wanted))], tuple(wanted.column_names))


def announce_find(source: Source, wanted: pa.Table) -> None:
    """Tell the backend of the query with which `find` will start."""
    typed, _ = _findable(source, wanted)
    if len(typed) and (candidates := _candidates(source, typed)) and candidates.few:
        candidates.fetch_later(_most_candidates(typed) + 1, number(0))


def _findable(source: Source, wanted: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """Return the wanted rows that fit the source's types, in those types, and their positions."""
    typed = as_in(source, wanted)
    known = np.array([np.asarray(column.is_valid()) for column in typed.columns])
    given = np.array([np.asarray(_is_given(column)) for column in wanted.columns])
    positions = np.flatnonzero(known.any(axis=0) & (known | ~given).all(axis=0))
    return typed.take(positions), positions


def break_ties(source: Source, found: Found, wanted: pa.Table) -> Found:
    """Where an entry fits several rows, keep those that agree with it in most of these further columns."""
    if not wanted.num_columns or all(len(rows) < 2 for rows in found.hits):
        return found
    typed = as_in(source, wanted)
    codes = np.array(
        [row_labels(typed.select([name]), found.rows, forgiving=True) for name in typed.schema.names]
    )
    hits = []
    for entry, rows in enumerate(found.hits):
        agreed = (codes[:, [len(typed) + row for row in rows]] == codes[:, [entry]]).sum(axis=0)
        hits.append([row for row, count in zip(rows, agreed, strict=True) if count == agreed.max()])
    return Found(found.rows, hits, found.on)


def column_of(values: Sequence[Any]) -> pa.Array:
    """Convert Python values to Arrow, as text if they are of several types."""
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        texts = (value if value is None else str(value).encode(errors="replace") for value in values)
        return pa.array(list(texts), pa.string())


def columns_of(rows: Sequence[Sequence[Any]]) -> list[pa.Array]:
    """Convert rows of Python values to Arrow columns. A short row is filled up with missing cells."""
    width = max(map(len, rows))
    return [column_of([row[at] if at < len(row) else None for row in rows]) for at in range(width)]


def sorted_by(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    keys = pa.table({name: scalars(rows[name]) for name in names})
    return rows.take(pc.sort_indices(keys, [(name, "ascending") for name in names]))


def as_in(source: Source, wanted: pa.Table) -> pa.Table:
    """Cast cells to the types of the source's columns of the same names, with null for a misfit."""
    return pa.table(
        {name: _as_stored(wanted[name], source.schema.field(name)) for name in wanted.schema.names}
    )


def _as_stored(given: Cells, field: pa.Field) -> pa.Array:
    cells = _as_type(given, plain_type(field.type))
    if storage_of(field) != "binary":
        return cells
    # These are the ways in which engines and their clients print bytes, and a UUID.
    return pc.replace_substring_regex(pc.ascii_lower(cells), r"^\s*(0x|x')|\\x|[-{}'\s]", "")


def _as_type(given: Cells, kind: pa.DataType) -> pa.Array:
    array = present(given)
    if pa.types.is_integer(array.type) and pa.types.is_decimal(kind):  # Arrow would want room for 19 digits
        array = array.cast(pa.string())
    if array.type != pa.string() or kind == pa.string():
        return cast_or_null(array, kind)
    texts, is_temporal = filled(array), pa.types.is_temporal(kind)
    values = pa.nulls(len(texts), kind) if is_temporal else cast_or_null(texts, kind)
    for spelling in spellings(texts.drop_null()):
        is_apt = spelling.type != pa.bool_() and pa.types.is_temporal(spelling.type) == is_temporal
        if is_apt and values.null_count > texts.null_count and spelling.style in ("", "."):
            rest = pc.if_else(values.is_null(), texts, None)
            values = pc.coalesce(values, cast_or_null(spelling.read(rest), kind))
    return values


def _is_given(given: Cells) -> pa.Array:
    array = present(given)
    return (filled(array) if array.type == pa.string() else array).is_valid()


def _fetch(source: Source, typed: pa.Table) -> Found:
    """Fetch and match the candidates. If they or the entries are too many, take half at a time."""
    if candidates := _candidates(source, typed):
        rows = sample_of(candidates, most := _most_candidates(typed))
        if candidates.count() <= most or len(typed) == 1:
            return _match_candidates(source, typed, rows)
    first, second = (_fetch(source, half) for half in (typed[: len(typed) // 2], typed[len(typed) // 2 :]))
    shifted = [[len(first.rows) + row for row in rows] for rows in second.hits]
    return Found(pa.concat_tables([first.rows, second.rows]), first.hits + shifted)


def _most_candidates(typed: pa.Table) -> int:
    return MAX_FETCHED + 4 * len(typed)


def _candidates(source: Source, typed: pa.Table) -> Source | None:
    """Look up the most varied columns. Return None if the entries are too many for one statement."""
    choices = {
        name: pc.unique(column)
        for name, column in zip(typed.schema.names, typed.columns, strict=True)
        if column.type != TAGS and not column.null_count
    }
    candidates = source
    for name in sorted(choices, key=lambda name: -len(choices[name]))[:_MAX_LOOKUPS]:
        values = choices[name].to_pylist()
        if choices[name].type != pa.string() or storage_of(source.schema.field(name)) == "binary":
            candidates = candidates.lookup(name, values)
        elif storage_of(source.schema.field(name)) == "uuid":
            candidates = candidates.lookup(name, list(map(folded, values)))
        elif "" not in values:  # an empty cell may stand for a missing one
            candidates = candidates.lookup(name, _with_other_punctuation(values), forgiving=True)
    return candidates if len(typed) == 1 or candidates.fits_a_statement() else None


def _with_other_punctuation(texts: list[str]) -> list[str]:
    """Add to the texts the ways in which a keyboard or a word processor would spell them."""
    typed = [" ".join(text.split()).translate(STRAIGHT) for text in texts]
    return list(dict.fromkeys([*texts, *typed, *(text.replace("'", "\u2019") for text in typed)]))


def _is_case_sensitive(source: Source, name: str) -> bool:
    """Tell whether a column holds identifiers of which some differ in nothing but letter case."""
    texts = Texts.of(plain(bounded_sample(source.only([name]), _CASE_SAMPLE)[name]))
    return (
        len(pc.unique(pc.utf8_lower(texts.values))) < len(texts.values)
        and texts.mostly(r"^[A-Za-z\d_-]{4,}$")
        and are_codes(texts)
    )


def _match_candidates(source: Source, typed: pa.Table, rows: pa.Table) -> Found:
    """Match each entry with the fetched rows: exactly first, and forgivingly if that finds none."""
    hits = _hits_by_label(row_labels(typed, rows), len(typed))
    if len(rows) and not all(hits):
        labels = row_labels(typed, rows, forgiving=True)
        texts = [field.name for field in typed.schema if field.type == pa.string()]
        if strict := [name for name in texts if _is_case_sensitive(source, name)]:
            trimmed = pa.table({name: pc.utf8_trim_whitespace(typed[name]) for name in strict})
            labels = labels * len(labels) + row_labels(trimmed, rows)
        hits = [exact or loose for exact, loose in zip(hits, _hits_by_label(labels, len(typed)), strict=True)]
    used = {row: place for place, row in enumerate(sorted({row for rows in hits for row in rows}))}
    return Found(rows.take(pa.array(used, pa.int64())), [[used[row] for row in rows] for rows in hits])


def _hits_by_label(labels: np.ndarray, count: int) -> list[list[int]]:
    """List the rows that share each entry's label. The first `count` labels are those of the entries."""
    entries, candidates = np.split(labels, [count])
    members: dict[int, list[int]] = {}
    for row in np.flatnonzero(np.isin(candidates, entries)).tolist():
        members.setdefault(int(candidates[row]), []).append(row)
    return [members.get(label, []) for label in entries.tolist()]


def row_labels(first: pa.Table, second: pa.Table, forgiving: bool = False) -> np.ndarray:
    """Number the rows of both tables, with the same number where they agree in the first's columns."""
    groups = np.zeros(len(first) + len(second), np.int64)
    for name in first.schema.names:
        both = pa.concat_arrays([_comparable(table[name]) for table in (first, second)])
        if forgiving and both.type == pa.string():
            both = by_value(
                both.fill_null(""), lambda texts: pa.array(map(folded, texts.to_pylist()), pa.string())
            )
        codes = both.dictionary_encode(null_encoding="encode").indices.to_numpy()
        pairs = pa.array(groups * len(groups) + codes)
        groups = pairs.dictionary_encode().indices.to_numpy().astype(np.int64)
    return groups


def is_among(rows: pa.Table, others: pa.Table) -> np.ndarray:
    """Flag the rows that agree with one of the others, in all the columns that they have themselves."""
    own, theirs = np.split(row_labels(rows, others), [len(rows)])
    return np.isin(own, theirs)


def _comparable(column: Cells) -> pa.Array:
    array = present(column)
    return pc.binary_join(array, "\x1f") if array.type == TAGS else scalars(array)


def scalars(column: Cells) -> pa.Array:
    """Return the cells as far as Python can hold them: to the microsecond, and in the years 1 to 9999."""
    array = present(column)
    kind = array.type
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        ticks = array.view(pa.int32() if kind == pa.date32() else pa.int64())
        first, last = (
            day * _TICKS_A_DAY[getattr(kind, "unit", "ms" if kind == pa.date64() else "day")] for day in _DAYS
        )
        is_held = pc.and_(pc.greater_equal(ticks, max(first, -(2**63))), pc.less(ticks, min(last, 2**63 - 1)))
        array = pc.if_else(is_held, array, None) if is_held.false_count else array
    if getattr(kind, "unit", "") != "ns":
        return array
    if pa.types.is_timestamp(kind):
        return array.cast(pa.timestamp("us", kind.tz), safe=False)
    return array.cast(pa.time64("us") if pa.types.is_time(kind) else pa.duration("us"), safe=False)


def fits_python(column: Cells) -> bool:
    return bool(scalars(column).null_count == present(column).null_count)


def python_values(array: pa.Array) -> list[Any]:
    """Convert cells to Python. A float32 of 0.7 becomes 0.7, which is also how a rule compares it."""
    if array.type == pa.float32():
        array = array.cast(pa.string()).cast(pa.float64())
    return scalars(array).to_pylist()
