"""Columns of text as numbers, dates and lists, judged by every row so that a late value is not misread."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import by_value, can_hold
from pcquery.errors import InputError
from pcquery.files.spellings import LENIENT, MONEY, Spelling, filled, spellings
from pcquery.notices import warn
from pcquery.rules.columns import Column
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed

_PROBES = 32
_MAX_STRAYS = 3  # different words among numbers or dates, which are then missing values
_STRAY_SHARE = 0.02  # of the cells, that they may fill; one always may
_MIN_NUMBERS = 10  # with fewer, a word is no stray
# 9:30 may be a time of day or a length, and then the column's name tells.
_CLOCK_NAME = re.compile(r"(?i)start|begin|\bend|open|clos|arriv|depart|clock|hour|(^|[ _])at$")
_LENGTH_NAME = re.compile(r"(?i)length|duration|runtime|elapsed")
_TRIMMED = Spelling(pa.string(), lambda texts: pc.if_else(pc.equal(texts, ""), None, texts))


@dataclass
class _Evidence:
    """What the cells so far say about one column."""

    expected: Column | None
    fitting: list[Spelling] | None = None  # None until a cell has a value
    marked: str = ""  # a cell with a point or a comma
    misfit: str = ""  # the cell that ruled out the last spelling, if nearly all others had it
    is_long: bool = False  # whether a rule tests it exactly, and it has more digits than a float keeps

    strays: Counter[str] = field(default_factory=Counter)  # words among numbers
    cells: int = 0
    currencies: set[str] = field(default_factory=set)

    def add(self, column: pa.Array) -> None:
        if self.fitting == [] or not len(texts := filled(pc.unique(column)).drop_null()):
            return
        self.cells += len(column) - column.null_count
        if self.fitting is None:
            self.fitting = spellings(texts[: 8 * _PROBES])
            if expected := self.expected:
                self.fitting = [
                    each for each in (*self.fitting, *LENIENT) if can_hold(pa.field("", each.type), expected)
                ]
        before = self.fitting
        if self.expected and self.expected.type in ("integer", "decimal"):
            self.is_long |= bool(pc.match_substring_regex(texts, r"(\d\.?){16}").true_count)
        self.fitting = _fitting(
            before, texts.filter(pc.invert(pc.is_in(texts, pa.array(self.strays, pa.string()))))
        )
        if not self.fitting:
            self.fitting = self._despite_strays(before, texts, column)
        if self.fitting and _is_numeric(self.fitting[0]):
            marks = pc.extract_regex(texts, f"(?P<mark>{MONEY})").drop_null().field("mark")
            self.currencies.update(pc.unique(marks).to_pylist())
        if self.fitting and not self.marked:
            self.marked = next(
                iter(texts.filter(pc.match_substring_regex(texts, "[.,/]|.-"))[:1].to_pylist()), ""
            )
        if not self.fitting:
            self._blame(filled(column).drop_null(), before)

    def _despite_strays(self, before: list[Spelling], texts: pa.Array, column: pa.Array) -> list[Spelling]:
        """Those of numbers and times that fit all but a few words. A code such as ``12B`` is no word."""
        probes = texts[:_PROBES]
        if pc.match_substring_regex(probes, r"\d").false_count > _MAX_STRAYS:
            return []
        ranges = (each for each in before if _is_numeric(each) or pa.types.is_temporal(each.type))
        if not (numbers := [each for each in ranges if each.read(probes).null_count <= _MAX_STRAYS]):
            return []
        worded = texts.filter(pc.match_substring_regex(texts, r"(^|\s)[\pL#]"))
        words = min((worded.filter(each.read(worded).is_null()) for each in numbers), key=len)
        if len({*self.strays, *words.to_pylist()}) > _MAX_STRAYS:
            return []
        cells = filled(column)
        self.strays.update(cells.filter(pc.is_in(cells, words)).to_pylist())
        return _fitting(numbers, texts.filter(pc.invert(pc.is_in(texts, words))))

    @property
    def has_too_many_strays(self) -> bool:
        strays = self.strays.total()
        return strays > max(1, _STRAY_SHARE * self.cells) or (
            strays > 0 and self.cells - strays < _MIN_NUMBERS
        )

    def _blame(self, texts: pa.Array, spellings: list[Spelling]) -> None:
        closest = min(
            spellings,
            key=lambda each: each.read(texts[:_PROBES]).null_count - 0.5 * pa.types.is_floating(each.type),
        )
        if self.expected or (
            pa.types.is_floating(closest.type) and closest.read(texts[:_PROBES]).null_count < 4
        ):
            misfits = texts.filter(closest.read(texts).is_null())
            if self.expected or (len(misfits) <= 0.05 * len(texts) and not misfits[0].as_py().isdigit()):
                self.misfit = misfits[0].as_py()

    @property
    def styles(self) -> set[str]:
        return {each.style for each in self.fitting or () if each.style}


def settle(
    batches: Iterable[pa.RecordBatch],
    names: Sequence[str],
    expected: Sequence[Feature],
    file: str,
    delimiter: str,
) -> dict[str, Spelling]:
    """The spelling of each of these columns that is not text. Those that `expected` read keep their types."""
    known = {column.name: column for feature in expected for column in feature.columns}
    textual = {
        name
        for name, column in known.items()
        if column.type in ("text", "nested") or column.storage == "json"
    }
    evidence = {name: _Evidence(known.get(name)) for name in names if name not in textual}
    for batch in batches if evidence else ():
        for name, each in evidence.items():
            each.add(batch[name])
    sure = {style for each in evidence.values() if len(each.styles) == 1 for style in each.styles}
    chosen = {name: _choose(each, sure, name, file, delimiter) for name, each in evidence.items()}
    return {name: spelling for name, spelling in chosen.items() if spelling}


def trimming(names: Iterable[str], expected: Sequence[Feature]) -> dict[str, Spelling]:
    """Spaces around typed text are slips, unless a rule has learned values with such spaces."""
    padded = [each for each in expected if any(str(value) != str(value).strip() for value in each.values)]
    spaced = {column.name for feature in padded for column in feature.columns}
    return {name: _TRIMMED for name in names if name not in spaced}


def typed(batch: pa.RecordBatch, chosen: Mapping[str, Spelling]) -> pa.RecordBatch:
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


def _probing(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A few texts first, as they rule out most spellings."""
    return texts[:_PROBES], texts[_PROBES:]


def _fitting(spellings: list[Spelling], texts: pa.Array) -> list[Spelling]:
    return [each for each in spellings if not any(each.read(part).null_count for part in _probing(texts))]


def _is_numeric(spelling: Spelling) -> bool:
    return spelling.style in (".", ",")


def _choose(evidence: _Evidence, sure: set[str], name: str, file: str, delimiter: str) -> Spelling | None:
    """Where a column reads in two ways, the file's other columns decide, and else its delimiter."""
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
            fitting = [each for each in fitting if is_meant(each.type)] or fitting
    # A decimal is read only where a float would round what the rule tells apart.
    exact = [each for each in fitting if not pa.types.is_floating(each.type)]
    fitting = (
        exact if evidence.is_long else [e for e in fitting if not pa.types.is_decimal(e.type)]
    ) or fitting
    agreeing = [each for each in fitting if each.style in sure]
    if len(evidence.styles) < 2 or not evidence.marked or not fitting[0].style:
        return fitting[0]
    if len({each.style for each in agreeing}) == 1:
        return agreeing[0]
    if evidence.styles == {".", ","}:
        mark = "," if delimiter == ";" and "," in evidence.marked else "."
        best = next(each for each in fitting if each.style == mark)
        if delimiter not in (",", "") and (delimiter == ";") != ("," in evidence.marked):
            value = best.read(pa.array([evidence.marked]))[0]
            warn(
                f"{column} has {evidence.marked!r}, which is read as {value}; "
                "if that is wrong, save it without grouping."
            )
        return best
    if expected:
        raise InputError(
            f"{column} has {evidence.marked!r}, which may be day first or month first; "
            "write it as 2024-02-01."
        )
    return None  # roles will leave it out, and say why
