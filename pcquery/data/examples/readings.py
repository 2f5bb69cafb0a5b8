"""Match a list whose columns have names, and decide which of them name the table's rows.

A list's own numbering fits any row numbers, so finding rows proves little. A declared foreign key settles
the matter; else what counts is whether the other shared columns agree, and then what the columns are called.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import MAX_KEY_BYTES, column_type, is_binary, plain, present
from pcquery.data.examples.finding import Found, as_in, break_ties, find, row_labels, scalars
from pcquery.data.examples.identity import may_store
from pcquery.data.examples.lists import LINE
from pcquery.data.examples.naming import Names
from pcquery.data.examples.unnamed import HEADING, Attempt, by_position, counts_rows, joined
from pcquery.data.link_guesses import same_noun
from pcquery.data.profile.column_names import name_words, names_of_type, scalar_names
from pcquery.data.profile.roles import ID_NAME, NAMES
from pcquery.errors import InputError
from pcquery.files.opening import is_table_file
from pcquery.files.paths import table_name
from pcquery.notices import warn
from pcquery.rules.links import Link
from pcquery.rules.text import listed, squashed

_COMPARED_ENTRIES = 200
_COMPARED_COLUMNS = 12
_CLEAR_LEAD = 0.4  # in evidence, where a column that wholly agrees gives 1
_BORNE_OUT = 0.8  # of the entries that both an identifier and the titles find
_KEY_BONUS = 0.25  # an identifier is a surer name than a title is


@dataclass(frozen=True)
class _Reading:
    """One guess at which of a list's columns name the rows, with the rows that it finds."""

    headings: tuple[str, ...]  # the list's columns, which stand for those that the rows were found `on`
    found: Found
    is_key: bool


@dataclass(frozen=True)
class _NamedList:
    """A list of rows, next to the table that it is about."""

    names: Names
    table: pa.Table
    shared: dict[str, str]  # the list's column for each of the table's that it has

    def read(self, headings: Sequence[str], columns: Sequence[str], is_key: bool) -> _Reading:
        """Look up the cells under these headings in those columns of the table."""
        if is_key and len(columns) == 1:
            found = self.names.by_identifier(columns[0], present(self.table[headings[0]]))
        else:
            found = find(self.names.source, self.table.select(headings).rename_columns(columns))
        return _Reading(tuple(headings), found, is_key)

    def read_shared(self, columns: Sequence[str], is_key: bool) -> _Reading:
        return self.read([self.shared[name] for name in columns], columns, is_key)

    def cells(self, columns: Sequence[str]) -> pa.Table:
        """Return the list's cells for these columns of the table, under the table's names."""
        return self.table.select([self.shared[name] for name in columns]).rename_columns(columns)

    def others(self, reading: _Reading) -> list[str]:
        """Return the shared columns that a reading does not use."""
        on, headings = reading.found.on, reading.headings
        return [name for name, heading in self.shared.items() if name not in on and heading not in headings]

    def agreement(self, reading: _Reading) -> dict[str, float]:
        """Measure how far each other shared column agrees with the rows: from 0, as by chance, to 1."""
        found, names = reading.found, self.names
        entries = [entry for entry, rows in enumerate(found.hits) if rows][:_COMPARED_ENTRIES]
        if not entries or not (others := self.others(reading)):
            return {}
        others.sort(key=lambda name: name not in (*names.titles, *names.kinds))
        del others[_COMPARED_COLUMNS:]
        own = as_in(names.source, self.cells(others).take(entries))
        rows = found.rows.take([found.hits[entry][0] for entry in entries])
        agreement = {}
        for name in others:
            both = pa.concat_tables([rows.select([name]), names.sample.select([name])[:2000]])
            given, held, usual = np.split(
                row_labels(own.select([name]), both, forgiving=True), [len(own), 2 * len(own)]
            )
            filled = np.asarray(own[name].is_valid())
            chance = (given[filled, None] == usual).mean() if filled.any() else 1
            if chance < 0.7:
                agreement[name] = max(((given == held)[filled].mean() - chance) / (1 - chance), 0)
        return agreement

    def is_called_after_table(self, heading: str) -> bool:
        """Tell whether a heading names the table, as ``song`` and ``song_id`` name ``songs``."""
        table = self.names.source.name
        own = name_words(table_name(table) if is_table_file(table) else table.rpartition(".")[2])
        stem = "".join(name_words(heading)[: -1 if _is_reference(heading) else None])
        return len(stem) > 2 and any(same_noun(stem, "".join(own[start:])) for start in range(len(own)))

    def is_numbered(self, reading: _Reading) -> bool:
        """Tell whether a reading goes by whole numbers, which are likely to be found even if wrong."""
        return all(
            column_type(self.names.source.schema.field(name)) == "integer" for name in reading.found.on
        )

    def evidence(self, reading: _Reading) -> float:
        """Weigh a reading by the share of entries that it finds, and by how much bears it out."""
        share = reading.found.score[1] / len(self.table)
        bonus = _KEY_BONUS if reading.is_key else 0
        own = 0 if self.is_numbered(reading) else 1 + bonus
        return share * (own + sum(self.agreement(reading).values()))


def by_columns(
    names: Names, table: pa.Table, *, links: Sequence[Link], what: str, private: Collection[str]
) -> Attempt:
    """Match a list by its likeliest reading. `links` are those declared from the list to the table."""
    lines = table[LINE].to_pylist() if LINE in table.schema.names else ()
    table = _flattened(table)
    shared = _shared_columns(names, table)
    if table.num_columns > max(len(shared), 1):
        shared |= _same_titles(names, table, shared)
    given = _NamedList(names, table, shared)
    if links:
        readings = [given.read(link.child_key, link.parent_key, is_key=True) for link in links]
    else:
        readings = [reading for reading in _readings(given) if any(reading.found.hits)]
    if not readings:
        if attempt := _by_values(given):
            return replace(attempt, lines=lines)
        readings = [_by_shared_cells(given, what)]
    reading = _by_key_if_borne_out(_likeliest(given, readings, what), readings)
    if not links:
        _check_agreement(given, reading, what)
        _check_rivals(given, reading, what)
    found, others = reading.found, given.others(reading)
    pairs = list(zip(reading.headings, found.on, strict=False))
    quoted = [
        table[heading] for heading, name in pairs if may_store(names.source.schema.field(name), private)
    ]

    def label(entry: int) -> str:
        return joined([column[entry].as_py() for column in quoted]) if quoted else f"row {entry + 1}"

    return Attempt(
        break_ties(names.source, found, given.cells(others)),
        label,
        found.on if reading.is_key and not names.key and all(map(names.is_key, found.on)) else (),
        lines=lines,
        heading=next((heading for heading, name in pairs if squashed(heading) != squashed(name)), ""),
        further=table.drop_columns([*{*shared.values(), *reading.headings}]),
    )


def _flattened(table: pa.Table) -> pa.Table:
    """Keep the columns of plain values, and the fields of structs such as ``{"track": {"name": ...}}``."""
    cells: dict[str, tuple[pa.Field, pa.ChunkedArray]] = {}
    for part in table, table.flatten():
        for field, column in zip(part.schema, part.columns, strict=True):
            if is_binary(field.type) and (pc.max(pc.binary_length(column)).as_py() or 0) <= MAX_KEY_BYTES:
                field, column = field.with_type(pa.string()), plain(column)
            if column_type(field) and field.name != LINE:
                cells.setdefault(field.name, (field, column))
    return pa.table([column for _, column in cells.values()], pa.schema(field for field, _ in cells.values()))


def _readings(given: _NamedList) -> Iterator[_Reading]:
    """Yield the readings by the key under any name, by a shared identifier, and by the titles."""
    names, shared, key = given.names, given.shared, given.names.key
    if key and shared.keys() >= set(key):
        yield given.read_shared(key, is_key=True)
        if given.table.num_columns == len(key):
            return
    for name in shared:
        if (name,) != key and names.is_key(name):
            yield given.read_shared([name], is_key=True)
    targets = (
        key if len(key) == 1 else () if key else [name for name in names.kinds if names.is_key(name)][:3]
    )
    for heading in given.table.schema.names:
        if heading not in shared.values() and (
            _is_reference(heading) or given.is_called_after_table(heading)
        ):
            yield from (given.read([heading], [name], is_key=True) for name in targets)
    named = [
        name for name in shared if name in names.titles or (name in names.kinds and not names.is_key(name))
    ]
    if named and (set(named) & names.kinds.keys() or len(named) > 1):
        yield given.read_shared(named, is_key=False)
    elif named:  # a title that repeats needs the other cells
        cells = [name for name in shared if name not in key and not names.is_key(name)]
        yield given.read_shared(cells, is_key=False)


def _by_values(given: _NamedList) -> Attempt | None:
    """Try the columns as those of a list without a header, for when the headings tell nothing."""
    table, shared, key = given.table, given.shared, given.names.key
    scalar = scalar_names(table.schema)
    tried = [name for name in scalar if name not in shared.values() and HEADING.fullmatch(name)]
    if len(tried) != 1 or len(key) > 1:
        tried = scalar if not shared or len(key) == len(scalar) > 1 else []
    if not tried or shared.keys() & given.names.kinds.keys():
        return None
    cells = list(zip(*(scalars(table[name]).to_pylist() for name in tried), strict=True))
    attempt = by_position(given.names, cells)
    return replace(attempt, heading=tried[0] if len(tried) == 1 else "") if any(attempt.found.hits) else None


def _by_shared_cells(given: _NamedList, what: str) -> _Reading:
    """Read by the shared columns that identify rows, or else by all. This is the last resort."""
    names, shared = given.names, given.shared
    if not shared:
        headings = listed(list(map(repr, given.table.schema.names)), 3)
        raise InputError(
            f"The {what}s share no column with the table (they have {headings}); "
            "name a column as the table does, or give the key."
        )
    columns = [name for name in shared if name in (*names.key, *names.kinds)] or list(shared)
    return given.read_shared(columns, is_key=False)


def _is_reference(heading: str) -> bool:
    return bool(ID_NAME.search(heading)) or name_words(heading)[-1:] in (["key"], ["uri"], ["url"], ["link"])


def _likeliest(given: _NamedList, readings: list[_Reading], what: str) -> _Reading:
    """Choose a reading by the evidence, then by what its columns look like. Refuse a tie."""
    if len(readings) == 1:
        return readings[0]
    key, evidence = given.names.key, list(map(given.evidence, readings))
    close = [
        reading for reading, own in zip(readings, evidence, strict=True) if own > max(evidence) - _CLEAR_LEAD
    ]
    if max(evidence) > _CLEAR_LEAD:
        return max(close, key=lambda reading: (reading.found.on == key, reading.is_key, reading.found.score))
    most = max(reading.found.different for reading in close)
    for is_likelier in (
        lambda reading: given.is_called_after_table(reading.headings[0]),
        lambda reading: reading.found.different > 1,  # one playlist's id, in every row
        lambda reading: not counts_rows(given.table[reading.headings[0]]),
        lambda reading: not counts_rows(given.table[reading.headings[0]], from_any=True),
        lambda reading: reading.found.different >= 0.9 * most,
        lambda reading: given.names.is_key_given and reading.headings == tuple(map(given.shared.get, key)),
    ):
        close = list(filter(is_likelier, close)) or close
    if others := [reading for reading in close if _rows_of(reading) != _rows_of(close[0])]:
        raise _ambiguity_error(close[0], others[0], what)
    return close[0]


def _by_key_if_borne_out(chosen: _Reading, readings: list[_Reading]) -> _Reading:
    """Prefer an identifier that leads to the same rows as the titles do, since a title may have changed."""
    for reading in () if chosen.is_key else (reading for reading in readings if reading.is_key):
        by_key, by_title = reading.found, chosen.found
        labels = row_labels(by_key.rows.select(by_key.on), by_title.rows)
        agreeing = [
            labels[own[0]] in labels[len(by_key.rows) + np.array(others)]
            for own, others in zip(by_key.hits, by_title.hits, strict=True)
            if own and others
        ]
        if sum(agreeing) >= max(2, _BORNE_OUT * len(agreeing)):
            return replace(reading, found=replace(by_key.otherwise(by_title), on=by_key.on))
    return chosen


def _ambiguity_error(first: _Reading, second: _Reading, what: str) -> InputError:
    return InputError(
        f"Either {first.headings[0]!r} or {second.headings[0]!r} of the {what}s could name the table's rows; "
        "give a list, or a SELECT, with just the right one."
    )


def _rows_of(reading: _Reading) -> list[str]:
    rows = reading.found.rows
    return sorted(
        map(str, pa.table({name: scalars(rows[name]) for name in scalar_names(rows.schema)}).to_pylist())
    )


def _check_agreement(given: _NamedList, reading: _Reading, what: str) -> None:
    """Refuse, or warn of, numbers that lead to rows with other titles: they are the list's own."""
    if not given.others(reading) or not given.is_numbered(reading):
        return
    agreement, names = given.agreement(reading), given.names
    is_run = reading.headings[0] in given.shared.values() and counts_rows(given.table[reading.headings[0]])
    differing = [
        name for name in agreement if is_run or name in names.titles or names.kinds.get(name) == NAMES
    ]
    if differing and max(agreement.values()) < _CLEAR_LEAD:
        cause = f"By their {reading.headings[0]!r}, the {what}s name rows that have another {differing[0]!r}"
        if not names.is_key_given:
            raise InputError(f"{cause}; if it is the table's key, name it as the key, and else delete it.")
        warn(f"{cause}; check that it is the table's key, and not the list's own numbering.")


def _check_rivals(given: _NamedList, reading: _Reading, what: str) -> None:
    """Doubt numbers that only count the list's rows, or name few, if another column is full of keys.

    There is no doubt where the other shared columns, or the numbers' own heading, bear them out.
    """
    table, on, own = given.table, reading.found.on, reading.headings[0]
    if len(on) > 1 or not given.is_numbered(reading) or given.is_called_after_table(own):
        return
    names_few = own not in given.shared.values() and reading.found.different < len(table) / 2
    if not (names_few or counts_rows(table[own], from_any=True)):
        return
    if max(given.agreement(reading).values(), default=0) >= _CLEAR_LEAD:
        return
    unshared = [name for name in table.schema.names if name not in (*given.shared.values(), own)]
    for heading in unshared[:_COMPARED_COLUMNS]:
        if column_type(table.schema.field(heading)) == "list" or counts_rows(table[heading], from_any=True):
            continue
        rival = given.read([heading], on, is_key=True)
        if rival.found.different >= 0.9 * len(table):
            if not (given.names.is_key_given and own in given.shared.values()):
                raise _ambiguity_error(reading, rival, what)
            warn(f"The {what}s' {own!r} may only count them; if {heading!r} names the rows, give just that.")
            return


def _shared_columns(names: Names, table: pa.Table) -> dict[str, str]:
    """Map the table's columns to the list's that have their names, in any case and punctuation."""
    schema, headings = names.source.schema, table.schema.names
    alike = {squashed(name): name for name in headings if name not in schema.names}
    theirs = {
        field.name: field.name if field.name in headings else alike.get(squashed(field.name))
        for field in schema
        if column_type(field)
    }
    return {mine: name for mine, name in theirs.items() if name is not None}


def _same_titles(names: Names, table: pa.Table, shared: Mapping[str, str]) -> dict[str, str]:
    """Find the list's columns that hold the table's titles under another name, as a player's export does."""
    spare = [name for name in names_of_type(table.schema, "text") if name not in shared.values()]
    same = {}
    for name in names.titles if spare else ():
        if name not in shared and spare:
            heads = [present(table[heading])[:50] for heading in spare]
            hits = find(names.source, pa.table({name: pa.concat_arrays(heads)})).hits
            size = len(heads[0])
            counts = [sum(map(bool, hits[at * size : (at + 1) * size])) for at in range(len(heads))]
            if max(counts) > size / 2:
                same[name] = spare.pop(counts.index(max(counts)))
    return same
