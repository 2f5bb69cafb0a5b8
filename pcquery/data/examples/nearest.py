"""Compare the entries that no lookup found with the table's titles.

An entry that differs from a row only in punctuation, spaces or accents is that row. Any other gets the
nearest rows as suggestions, which are never used unasked.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, permutations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import by_value, plain
from pcquery.data.examples.finding import MAX_FETCHED, Found, find, scalars
from pcquery.data.examples.identity import identifier, may_store
from pcquery.data.examples.naming import Names
from pcquery.data.examples.unnamed import joined
from pcquery.data.profile.column_names import names_of_type
from pcquery.data.profile.roles import NAMES
from pcquery.data.sampling import bounded_sample
from pcquery.rules.columns import Column
from pcquery.rules.conditions import HasAny
from pcquery.rules.expressions import StoredColumn, TextPieces
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import column_name, listed, printable
from pcquery.sql.nodes import any_of

HINTED = 25  # entries of each kind; a message names no more
_SUGGESTIONS = 2
_SHOWN_ROWS = 4  # of an ambiguous entry
_MIN_LIKENESS = 75  # percent of the characters
_MAX_COLUMNS = 8
_SOUGHT_ENTRIES = 200  # In a large table, rows are sought by the longest words of so many entries.
_SOUGHT_WORDS = 2


@dataclass(frozen=True)
class Titles:
    """The titles of the rows that some entries may mean. `entries` has each one's text, by its place."""

    names: Names
    entries: Mapping[int, str]

    @cached_property
    def _columns(self) -> list[str]:
        """List the titles, and then the other short texts, among which may be an artist of few values."""
        names = self.names
        others = [
            name
            for name in names_of_type(names.source.schema, "text")
            if names.kinds.get(name, NAMES) == NAMES and names.sample[name].nbytes < 100 * len(names.sample)
        ]
        return list(dict.fromkeys([*names.titles, *others]))[:_MAX_COLUMNS]

    @cached_property
    def _cells(self) -> pa.Table:
        source = self.names.source.only(self._columns)
        if self.names.source.count() > MAX_FETCHED:
            texts = islice(self.entries.values(), _SOUGHT_ENTRIES)
            by_length = (sorted(re.findall(r"[^\W_]+", text.lower()), key=len) for text in texts)
            words = tuple(sorted({word for words in by_length for word in words[-_SOUGHT_WORDS:]}))
            pieces = (TextPieces(StoredColumn(Column(name, "text")), "words") for name in self.names.titles)
            rules = (Rule.single(HasAny(piece.name, words), Feature(piece, "tags")) for piece in pieces)
            source = source.where(any_of(map(source.test, rules)), few=True)
        return bounded_sample(source, MAX_FETCHED)

    @cached_property
    def _bare_cells(self) -> dict[str, pa.Array]:
        return {name: by_value(plain(self._cells[name]), _bare) for name in self._columns}

    def _spelled(self, columns: Sequence[str]) -> pa.Array:
        return pc.binary_join_element_wise(*(self._bare_cells[name] for name in columns), "")

    def _ways(self, columns: Sequence[str]) -> list[tuple[str, ...]]:
        """List the ways to name a row: by a title, by that and another of these columns, or by all titles."""
        titles = self.names.titles
        pairs = (pair for pair in permutations(columns, 2) if not {*pair}.isdisjoint(titles))
        return [*permutations(titles, 1), *pairs, *permutations(titles, 3)]

    def found(self, count: int) -> Found:
        """Find the entries but for their punctuation. The list has so many entries in all."""
        source, wanted = self.names.source, _bare(pa.array(self.entries.values(), pa.string()))
        found = Found.nothing(source, count)
        for columns in self._ways(self._columns):
            spelled = self._spelled(columns)
            if not len(
                places := pc.indices_nonzero(pc.and_(pc.is_in(spelled, wanted), pc.not_equal(spelled, "")))
            ):
                continue
            fitting = find(source, self._cells.select(columns).take(places))
            rows: dict[str, set[int]] = {}
            for text, hits in zip(spelled.take(places).to_pylist(), fitting.hits, strict=True):
                rows.setdefault(text, set()).update(hits)
            texts = dict(zip(self.entries, wanted.to_pylist(), strict=True))
            hits_by_entry = [sorted(rows.get(texts.get(entry, ""), ())) for entry in range(count)]
            found = found.otherwise(Found(fitting.rows, hits_by_entry, columns))
        return found

    def nearest(self, entries: Sequence[int], likely: Sequence[str]) -> dict[int, pa.Table]:
        """Return the nearest rows of some entries. The others were found in the `likely` columns."""
        from rapidfuzz import fuzz, process

        if not entries or not len(self._cells):
            return {}
        wanted = _bare(pa.array([self.entries[entry] for entry in entries])).to_pylist()
        columns = [*(name for name in likely if name in self._columns), *self._columns]
        likeness = np.zeros((len(entries), len(self._cells)), np.uint8)
        for way in self._ways(list(dict.fromkeys(columns))[:2]):
            texts = self._spelled(way).fill_null("").to_pylist()
            scores = process.cdist(
                wanted, texts, scorer=fuzz.ratio, score_cutoff=_MIN_LIKENESS, dtype=np.uint8
            )
            np.maximum(likeness, scores, out=likeness)
        order = pc.sort_indices(self._cells, [(name, "ascending") for name in self._columns]).to_numpy()
        best = [
            (entry, place)
            for entry, scores in zip(entries, likeness, strict=True)
            for place in order[np.argsort(-scores[order].astype(int), kind="stable")[:_SUGGESTIONS]].tolist()
            if scores[place] and scores[place] >= int(scores.max()) - 5
        ]
        found = find(self.names.source, self._cells.take(pa.array([place for _, place in best], pa.int64())))
        rows: dict[int, dict[int, None]] = {}
        for (entry, _), hits in zip(best, found.hits, strict=True):
            rows.setdefault(entry, {}).update(dict.fromkeys(hits))
        return {entry: found.rows.take(list(hits)[:_SUGGESTIONS]) for entry, hits in rows.items() if hits}


def described(rows: pa.Table, names: Names, private: Collection[str]) -> str:
    """Name some rows by their key and titles, as in ``id 17 'Hello, Adele'``. `private` columns stay out."""
    allowed = [field.name for field in rows.schema if may_store(field, private)]
    key = [name for name in names.key or identifier(names.sample, private) if name in allowed]
    shown = [name for name in names.titles if name in allowed and name not in key]
    cells = pa.table({name: scalars(rows[name]) for name in (*key, *shown)}).to_pylist()
    texts = []
    for row in cells:
        parts = [f"{column_name(name)} {printable(str(row[name]))[:80]}" for name in key]
        texts.append(
            " ".join([*parts, *([repr(joined([row[name] for name in shown])[:80])] if shown else [])])
        )
    return listed(list(dict.fromkeys(texts)), _SHOWN_ROWS)


def _bare(texts: pa.Array) -> pa.Array:
    """Keep the letters, digits and symbols of texts. So ``C#`` is not ``C``, and ``1.5`` is not ``15``."""
    texts = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    texts = pc.replace_substring_regex(texts, r"(\d)[.:/-](\d)", r"\1~\2")
    texts = pc.replace_substring(texts, "#", "\u266f")
    return pc.replace_substring_regex(texts, r"[\pP\pZ\s\x{300}-\x{36f}`]", "")
