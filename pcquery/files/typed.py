"""Give columns of text their types. Every row is judged, so that a late value is not misread.

A column starts with all the spellings that it might have, and each batch rules some out.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import by_value, can_hold
from pcquery.errors import InputError
from pcquery.files.numerals import Numerals
from pcquery.files.spellings import LENIENT, LONG_DECIMAL, MONEY, Spelling, filled, spellings
from pcquery.notices import option, warn
from pcquery.rules.columns import Column
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed

_PROBES = 32  # texts on which a spelling is tried before the rest
_MAX_STRAYS = 3  # so many different words among numbers or dates are read as missing values
_STRAY_SHARE = 0.02  # strays may fill this share of the cells, and always one cell
_MIN_NUMBERS = 10  # among fewer numbers, a word is no stray
# 9:30 may be a time of day or a length, and then the column's name tells.
_CLOCK_NAME = re.compile(r"(?i)start|begin|\bend|open|clos|arriv|depart|clock|hour|(^|[ _])at$")
_LENGTH_NAME = re.compile(r"(?i)length|duration|runtime|elapsed")
_TRIMMED = Spelling(pa.string(), lambda texts: pc.if_else(pc.equal(texts, ""), None, texts))


@dataclass
class _Evidence:
    """What the cells seen so far say about one column."""

    expected: Column | None
    numerals: Numerals
    fitting: list[Spelling] | None = None  # None until a cell has a value
    punctuated: str = ""  # a cell with a point or a comma
    misfit: str = ""  # the cell that ruled out the last spelling, if nearly all others had it
    is_long: bool = False  # whether a rule tests it exactly, and it has more digits than a float keeps
    strays: Counter[str] = field(default_factory=Counter)  # words among numbers
    cells: int = 0
    currencies: set[str] = field(default_factory=set)

    def add(self, column: pa.Array) -> None:
        """Keep the spellings that also fit this batch of the column."""
        if self.fitting == [] or not len(texts := filled(pc.unique(column)).drop_null()):
            return
        self.cells += len(column) - column.null_count
        if self.fitting is None:
            self.fitting = spellings(texts[: 8 * _PROBES])
            if expected := self.expected:
                tried = (*self.fitting, *LENIENT)
                self.fitting = [way for way in tried if can_hold(pa.field("", way.type), expected)]
        before = self.fitting
        if self.expected and self.expected.type in ("integer", "decimal"):
            self.is_long |= bool(pc.match_substring_regex(texts, r"(\d\.?){16}").true_count)
        self.fitting = _fitting(before, texts, but_for=pa.array(self.strays, pa.string()))
        if not self.fitting:
            self.fitting = self._fitting_but_for_strays(before, texts)
        if not self.fitting:
            self._note_misfit(filled(column).drop_null(), before)
            return
        if self.strays:
            cells = filled(column)
            self.strays.update({word: pc.equal(cells, word).true_count for word in self.strays})
        if _is_numeric(self.fitting[0]):
            self.numerals.add(texts.filter(pc.invert(pc.is_in(texts, pa.array(self.strays, pa.string())))))
            marks = pc.extract_regex(texts, f"(?P<mark>{MONEY})").drop_null().field("mark")
            self.currencies.update(pc.unique(marks).to_pylist())
        if not self.punctuated and len(found := texts.filter(pc.match_substring_regex(texts, "[.,/]|.-"))):
            self.punctuated = found[0].as_py()

    def _fitting_but_for_strays(self, before: list[Spelling], texts: pa.Array) -> list[Spelling]:
        """Return the spellings of numbers and times that fit all but a few words. ``12B`` is no word."""
        probes = texts[:_PROBES]
        if pc.match_substring_regex(probes, r"\d").false_count > _MAX_STRAYS:
            return []
        ranges = (way for way in before if _is_numeric(way) or pa.types.is_temporal(way.type))
        numbers = [spelling for spelling in ranges if spelling.read(probes).null_count <= _MAX_STRAYS]
        if not numbers:
            return []
        worded = texts.filter(pc.match_substring_regex(texts, r"(^|\s)[\pL#]"))
        words = min((worded.filter(spelling.read(worded).is_null()) for spelling in numbers), key=len)
        if len({*self.strays, *words.to_pylist()}) > _MAX_STRAYS:
            return []
        self.strays.update(dict.fromkeys(words.to_pylist(), 0))
        return _fitting(numbers, texts, but_for=words)

    @property
    def has_too_many_strays(self) -> bool:
        strays = self.strays.total()
        is_short = self.cells - strays < _MIN_NUMBERS
        return strays > (0 if is_short else max(1, _STRAY_SHARE * self.cells))

    def _note_misfit(self, texts: pa.Array, spellings: list[Spelling]) -> None:
        """Remember a cell that ruled out the closest spelling, if a message should name it."""
        unread = {spelling: spelling.read(texts[:_PROBES]).null_count for spelling in spellings}
        closest = min(spellings, key=lambda way: (unread[way], not pa.types.is_floating(way.type)))
        if self.expected or (pa.types.is_floating(closest.type) and unread[closest] < 4):
            misfits = texts.filter(closest.read(texts).is_null())
            if self.expected or (len(misfits) <= 0.05 * len(texts) and not misfits[0].as_py().isdigit()):
                self.misfit = misfits[0].as_py()

    @property
    def styles(self) -> set[str]:
        return {spelling.style for spelling in self.fitting or () if spelling.style}


def choose_spellings(
    batches: Iterable[pa.RecordBatch],
    names: Sequence[str],
    expected: Sequence[Feature],
    file: str,
    delimiter: str,
    is_quoted: bool = False,
) -> dict[str, Spelling]:
    """Return the spelling of each of these columns that is not text.

    The columns that the `expected` features read keep the types that they were learned with.
    `is_quoted` says that the file has a way to write a number, and wrote these cells as text.
    """
    known = {column.name: column for feature in expected for column in feature.columns}
    textual = {
        name
        for name, column in known.items()
        if column.type in ("text", "nested", "vector") or column.storage == "json"
    }
    evidence = {
        name: _Evidence(known.get(name), Numerals(name, is_quoted)) for name in names if name not in textual
    }
    for batch in batches if evidence else ():
        for name, column_evidence in evidence.items():
            column_evidence.add(batch[name])
    sure_styles = {style for seen in evidence.values() if len(seen.styles) == 1 for style in seen.styles}
    chosen = {name: _choose(seen, sure_styles, name, file, delimiter) for name, seen in evidence.items()}
    return {name: spelling for name, spelling in chosen.items() if spelling}


def trimmed_spellings(names: Iterable[str], expected: Sequence[Feature]) -> dict[str, Spelling]:
    """Return spellings that trim text, except where a rule has learned values with outer spaces."""
    padded = [
        feature for feature in expected if any(str(value) != str(value).strip() for value in feature.values)
    ]
    spaced = {column.name for feature in padded for column in feature.columns}
    return {name: _TRIMMED for name in names if name not in spaced}


def typed(batch: pa.RecordBatch, chosen: Mapping[str, Spelling]) -> pa.RecordBatch:
    """Read the batch's columns in their chosen spellings."""
    columns = [
        by_value(column, partial(_read, chosen[name])) if name in chosen else column
        for name, column in zip(batch.schema.names, batch.columns, strict=True)
    ]
    return pa.record_batch(columns, schema=typed_schema(batch.schema, chosen))


def typed_schema(schema: pa.Schema, chosen: Mapping[str, Spelling]) -> pa.Schema:
    return pa.schema(
        [field.with_type(chosen[field.name].type) if field.name in chosen else field for field in schema]
    )


def _read(spelling: Spelling, texts: pa.Array) -> pa.Array:
    return spelling.read(pc.utf8_trim_whitespace(texts) if spelling is _TRIMMED else filled(texts))


def _fitting(spellings: list[Spelling], texts: pa.Array, but_for: pa.Array) -> list[Spelling]:
    """Keep the spellings that read the texts. A few are tried first, as they rule out most spellings."""
    texts = texts.filter(pc.invert(pc.is_in(texts, but_for)))
    parts = texts[:_PROBES], texts[_PROBES:]
    return [spelling for spelling in spellings if not any(spelling.read(part).null_count for part in parts)]


def _is_numeric(spelling: Spelling) -> bool:
    return spelling.style in (".", ",")


def _choose(
    evidence: _Evidence, sure_styles: set[str], name: str, file: str, delimiter: str
) -> Spelling | None:
    """Choose a column's spelling, or None for text, and warn of what is in doubt.

    `sure_styles` are the decimal marks and date patterns of the columns that read in only one way.
    """
    expected, fitting, column = evidence.expected, evidence.fitting, f"Column {name!r} of {file!r}"
    if fitting and evidence.has_too_many_strays:
        is_worth_saying = expected or evidence.strays.total() <= 0.05 * evidence.cells
        fitting, evidence.misfit = [], next(iter(evidence.strays)) if is_worth_saying else ""
    if fitting is None:
        return Spelling(pa.null(), lambda texts: pa.nulls(len(texts))) if expected else None
    if not fitting:
        if expected:
            raise InputError(
                f"{column} holds {evidence.misfit[:60]!r}, where the rule needs a {expected.type} value; "
                "mend that cell, or learn the rule again."
            )
        if evidence.misfit:
            warn(f"{column} is read as text, as {evidence.misfit[:60]!r} is no number; mend that cell.")
        return None
    if evidence.strays:
        words = listed([repr(word[:40]) for word in evidence.strays])
        held = "numbers" if _is_numeric(fitting[0]) else "dates or times"
        warn(f"{column} has {words} among its {held}, which is read as missing; mend that if it is wrong.")
    if len(evidence.currencies) > 1:
        marks = listed(sorted(evidence.currencies), 4)
        warn(
            f"{column} mixes currencies ({marks}), and is read as bare numbers; convert them, or exclude it."
        )
    for pattern, is_meant in (_LENGTH_NAME, pa.types.is_duration), (_CLOCK_NAME, pa.types.is_time):
        if pattern.search(name):
            fitting = [spelling for spelling in fitting if is_meant(spelling.type)] or fitting
    if not expected and pa.types.is_floating(fitting[0].type):
        if _would_lose_their_meaning(evidence.numerals, column):
            return None
        if evidence.numerals.rounded:
            return LONG_DECIMAL if evidence.numerals.fit_decimals else None
    # A rule's column is read as decimals only where a float would round what the rule tells apart.
    exact = [spelling for spelling in fitting if not pa.types.is_floating(spelling.type)]
    usual = [spelling for spelling in fitting if not pa.types.is_decimal(spelling.type)]
    fitting = (exact if evidence.is_long else usual) or fitting
    return _break_tie(fitting, evidence, sure_styles, column, delimiter)


def _would_lose_their_meaning(numerals: Numerals, column: str) -> bool:
    """Tell whether cells that fit floats are identifiers or versions. Warn where that is only likely."""
    if numerals.are_labels:
        return True
    if numerals.version and not numerals.is_quoted:
        warn(
            f"{column} is read as text, as {numerals.version!r} may be a version and not "
            f"{float(numerals.version)}; if it is an amount, add {option('roles', {numerals.name: 'range'})}."
        )
    return bool(numerals.version)


def _break_tie(
    fitting: list[Spelling], evidence: _Evidence, sure_styles: set[str], column: str, delimiter: str
) -> Spelling | None:
    """Choose where a column reads in two ways: the file's other columns decide, and else its delimiter."""
    agreeing = [spelling for spelling in fitting if spelling.style in sure_styles]
    if len(evidence.styles) < 2 or not evidence.punctuated or not fitting[0].style:
        return fitting[0]
    if len({spelling.style for spelling in agreeing}) == 1:
        return agreeing[0]
    if evidence.styles == {".", ","}:
        mark = "," if delimiter == ";" and "," in evidence.punctuated else "."
        best = next(spelling for spelling in fitting if spelling.style == mark)
        if delimiter not in (",", "") and (delimiter == ";") != ("," in evidence.punctuated):
            value = best.read(pa.array([evidence.punctuated]))[0]
            warn(
                f"{column} has {evidence.punctuated!r}, which is read as {value}; "
                "if that is wrong, save it without grouping."
            )
        return best
    if evidence.expected:
        raise InputError(
            f"{column} has {evidence.punctuated!r}, which may be day first or month first; "
            "write it as 2024-02-01."
        )
    return None  # roles will leave it out, and say why
