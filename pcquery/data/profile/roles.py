"""Which columns a rule may test, and as which feature."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, column_type, is_vector, plain, present, storage_of
from pcquery.arrow.values import expression_values
from pcquery.concept.records import IN_PREDICATE, VECTORS
from pcquery.data.profile import contents
from pcquery.data.profile.code_numbers import are_code_numbers
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.contents import Texts
from pcquery.data.profile.numbers import best_reading, numbers_held
from pcquery.errors import InputError
from pcquery.limits import check_columns, check_values
from pcquery.rules.columns import Column
from pcquery.rules.expressions import ParsedDate, ParsedNumber, SplitText
from pcquery.rules.expressions.cells import Cell, StoredColumn
from pcquery.rules.rule import Feature, Role

# These are the reasons for leaving a column out, in the words of a report.
KEY = "the key"
ROW_NUMBERS = "row numbers"
IDENTIFIERS = "identifiers"
PATHS = "paths or links"
NAMES = "names or free text that seldom repeat"
PROSE = "free text"
NOT_ASKED_FOR = "not asked for"
NESTED = "nested values"
EMPTY = "no values"
CONSTANT = "constant"
DAY_OR_MONTH = "dates that may be day first or month first; write them as 2024-02-01"
UNREADABLE = "dates in a form that this database cannot read; write them as 2024-02-01"
FIGURES = "lengths, dates or amounts in mixed forms, kept as text; convert them, in a view if need be"

_MAX_TITLES = 3
_PHONE_NAME = re.compile(r"(?i)phone|mobile|msisdn|(?<![a-z])(tel|fax|cell)(?![a-z])")
_TAGS_NAME = re.compile(r"(?i)(tag|label|keyword|flag|scope)s$")
ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


class Profile(NamedTuple):
    """What a sample of a column or field shows."""

    feature: Feature  # how a rule would read it
    reason: str = ""  # why learning should not use it, if there is a reason
    texts: Texts | None = None  # its distinct values if it holds text, so that they are counted only once


def assign_roles(
    sample: pa.Table, *, key: Sequence[str] = (), exclude: Sequence[str] = ()
) -> tuple[list[Feature], list[tuple[str, str]]]:
    """Return the features of the usable columns in table order, and why each other column is left out."""
    profiles, left_out = profile_columns(sample, key=key, named=(), columns=None, exclude=exclude, roles={})
    return [profile.feature for profile in profiles.values() if not profile.reason], list(left_out.items())


def profile_columns(
    sample: pa.Table,
    *,
    key: Sequence[str],
    named: Sequence[str],
    columns: Sequence[str] | None,
    exclude: Sequence[str],
    roles: Mapping[str, Role],
) -> tuple[dict[str, Profile], dict[str, str]]:
    """Examine each column that nothing bars. Return those profiles, and the reasons of all that are left out.

    `named` are the columns that picked the examples. A column that `columns` or `roles` asks for is kept
    even if it looks like titles or row numbers.
    """
    schema = sample.schema
    check_columns(len(schema))
    asked_roles = {resolve(name, schema): role for name, role in roles.items()}
    asked = {resolve(name, schema) for name in columns or ()} | asked_roles.keys()
    barred = {} if columns is None else {name: NOT_ASKED_FOR for name in schema.names if name not in asked}
    for names, why in (exclude, "excluded"), (named, IN_PREDICATE), (key, KEY):
        barred |= {resolve(name, schema): why for name in names}
    profiles, left_out = {}, {}
    for field, array in zip(schema, sample.columns, strict=True):
        reason = barred.get(field.name) or _unusable(field)
        if not reason:
            profile = _examine_column(field, array, asked_roles.get(field.name))
            if field.name not in asked or profile.reason in (EMPTY, CONSTANT):
                reason = profile.reason
            profiles[field.name] = profile._replace(reason=reason)
        if reason:
            left_out[field.name] = reason
    return profiles, left_out


def feature_for(field: pa.Field, array: Cells | None = None, role: Role | None = None) -> Feature:
    """Return how a rule reads a column, even one that learning leaves out. `array` samples its cells."""
    if reason := _unusable(field):
        raise InputError(f"Column {field.name!r} holds {reason}, which a rule cannot test; use another.")
    return _examine_column(field, pa.nulls(0, field.type) if array is None else array, role).feature


def identifying_columns(sample: pa.Table) -> dict[str, str]:
    """Map the columns that tell rows apart to `ROW_NUMBERS`, `IDENTIFIERS`, `PATHS` or `NAMES`."""
    kinds = {kind: kind for kind in (ROW_NUMBERS, IDENTIFIERS, PATHS, NAMES)}
    kinds[FIGURES] = IDENTIFIERS  # 12.345.678 may be a person's number as well as an amount
    profiles, reasons = profile_columns(sample, key=(), named=(), columns=None, exclude=(), roles={})
    for name, (feature, _, texts) in profiles.items():
        if (
            isinstance(feature.expression, ParsedNumber)
            and texts
            and contents.seldom_repeat(texts, len(sample))
        ):
            reasons.setdefault(name, FIGURES)
    return {name: kinds[reasons[name]] for name in sample.schema.names if reasons.get(name) in kinds}


def title_columns(sample: pa.Table) -> list[str]:
    """Return the columns by which a person knows a row, such as title, album and artist, in table order."""
    variety = {}
    least = min(max(contents.FEW, len(sample) / 100), len(sample) / 2)
    for field, array in zip(sample.schema, sample.columns, strict=True):
        if column_type(field) == "text":
            feature, reason, texts = _examine_column(field, array, None)
            holds_names = feature.role == "category" and reason in ("", NAMES)
            if holds_names and texts and len(texts.values) > least and not contents.are_codes(texts):
                variety[field.name] = len(texts.values)
    chosen = sorted(variety, key=lambda name: -variety[name])[:_MAX_TITLES]
    return [name for name in variety if name in chosen]


def _unusable(field: pa.Field) -> str:
    """Say what a column holds if no rule can test its type. Return an empty text if one can."""
    if column_type(field):
        return ""
    if is_vector(field.type) and not pa.types.is_integer(field.type.value_type):
        return VECTORS
    if pa.types.is_nested(field.type):
        return NESTED
    return "binary data" if "binary" in str(field.type) else f"values of type {field.type}"


def _examine_column(field: pa.Field, array: Cells, role: Role | None) -> Profile:
    kind = column_type(field)
    assert kind is not None
    return examine(StoredColumn(Column(field.name, kind, storage_of(field))), array, role)


def examine(cell: Cell, array: Cells, role: Role | None) -> Profile:
    """Profile a column or field from a sample of its values. `role` is the one that the user asked for."""
    kind, name = cell.type, cell.label
    if kind == "text":
        array = plain(array)
        texts = Texts.of(array)
        if cell.column.storage == "binary":
            return Profile(Feature(cell, "category"), IDENTIFIERS)
        feature, doubt = _read_text(cell, texts, role)
        return Profile(feature, _against_text(feature, doubt, texts, array), texts)
    natural: Role = "tags" if kind == "list" else "category" if kind == "boolean" else "range"
    if role not in (None, natural) and (natural, role) != ("range", "category"):
        raise InputError(f"Column {name!r} is of type {kind}, so its role cannot be {role}; use {natural}.")
    values = expression_values(cell, array) if isinstance(cell, StoredColumn) else present(array)
    is_number = kind in ("integer", "float64", "decimal")
    is_code = is_number and _are_codes(name, values)
    feature = Feature(cell, role or ("category" if is_code else natural))
    if values.null_count == len(values):
        return Profile(feature, EMPTY)
    if kind == "list":
        return Profile(feature, _against_tags(name, values))
    if not values.null_count and not pc.not_equal(values, values[0]).true_count:
        return Profile(feature, CONSTANT)
    return Profile(feature, _against_numbers(name, values, is_code) if is_number else "")


def _are_codes(name: str, numbers: pa.Array) -> bool:
    return bool(pa.types.is_integer(numbers.type) and ID_NAME.search(name)) or are_code_numbers(name, numbers)


def _measures_in(cell: Cell, texts: Texts) -> ParsedNumber | None:
    """Return how to read texts as numbers, unless those numbers would be codes or identifiers."""
    if not (parsed := numbers_held(cell, texts)):
        return None
    numbers = expression_values(parsed, texts.values).take(
        np.repeat(np.arange(len(texts.counts)), texts.counts)
    )
    numbers = numbers.drop_null()
    is_label = _are_codes(cell.label, numbers) or _against_numbers(cell.label, numbers, is_code=False)
    return None if is_label else parsed


def _read_text(cell: Cell, texts: Texts, role: Role | None) -> tuple[Feature, str]:
    """Choose between dates, numbers, tags and categories. Also return any reason to doubt that reading."""
    categories, column = Feature(cell, "category"), cell.column
    if role == "category" or (role is None and column.storage in ("enum", "uuid")):
        return categories, ""
    formats = [] if role == "tags" else contents.date_formats(texts)
    if len(formats) == 1:
        return Feature(ParsedDate(cell, formats[0]), "range"), ""
    if role is None and not formats and (parsed := _measures_in(cell, texts)):
        return Feature(parsed, "range"), ""
    if role == "range":
        parsed, share = best_reading(cell, texts)
        if share >= 0.5 and not formats:
            return Feature(parsed, "range"), ""
        held = DAY_OR_MONTH if formats else "text that is neither numbers nor dates; give it another role"
        raise InputError(f"Column {cell.label!r} cannot be a range, as it holds {held}.")
    if formats:
        return categories, DAY_OR_MONTH
    if isinstance(cell, StoredColumn) and contents.holds_json_lists(texts):
        return Feature.stored(Column(column.name, "list", "json"), "tags"), ""
    if role is None and contents.are_documents(texts):
        return categories, NESTED
    if role is None and contents.are_figures(texts):  # their commas and slashes do not separate tags
        return categories, FIGURES if contents.seldom_repeat(texts, texts.rows) else ""
    if role is None and contents.are_paths(texts):
        return categories, ""
    mark = contents.separator(texts, is_asked=role == "tags" or bool(_TAGS_NAME.search(cell.label)))
    if role == "tags" and not mark:
        mark = max(",;|", key=lambda mark: texts.share(pc.match_substring(texts.values, mark)))
    if not mark:
        return categories, ""
    return Feature(SplitText(cell, mark, quote=contents.quote_around_tags(texts, mark)), "tags"), ""


def _against_text(feature: Feature, doubt: str, texts: Texts, array: pa.Array) -> str:
    """Return the reason not to learn from a column of text, if there is one."""
    if not texts.rows and array.null_count in (0, len(array)):
        return EMPTY
    if len(texts.values) == 1 and texts.rows == len(array):
        return CONSTANT
    if doubt or feature.role != "category":
        return doubt
    if contents.are_paths(texts):
        return PATHS
    if contents.are_prose(texts):
        return PROSE
    if contents.seldom_repeat(texts, len(array)):
        return IDENTIFIERS if contents.are_codes(texts) else NAMES
    return ""


def _against_tags(name: str, lists: pa.Array) -> str:
    """Return the reason not to learn from a column of lists, if there is one."""
    counts = pc.value_counts(lists.flatten()).field("counts").to_numpy()
    check_values(name, len(counts))
    if not lists.null_count and (counts == len(lists)).all():
        return CONSTANT if len(counts) else EMPTY
    return IDENTIFIERS if len(counts) > contents.FEW and counts.max() == 1 else ""


def _against_numbers(name: str, values: pa.Array, is_code: bool) -> str:
    """Return the reason not to learn from a column of numbers, if there is one.

    Whole numbers that never repeat only label the rows, if measurements packed as closely would repeat.
    """
    rows = len(values)
    if _PHONE_NAME.search(name) and pc.min(values).as_py() >= 100_000:
        return IDENTIFIERS
    if values.null_count > rows / 10:
        return ""
    numbers = present(values).drop_null().cast(pa.float64(), safe=False).to_numpy()
    low, high = numbers.min(), numbers.max()
    if not np.isfinite([low, high]).all() or high - low + 1 < 0.9 * rows or (numbers % 1).any():
        return ""
    different = np.sort(pc.unique(values.drop_null()).cast(pa.float64(), safe=False).to_numpy())
    repeats = len(numbers) - len(different)
    if repeats > 0.02 * rows:
        return ""
    if is_code or ID_NAME.search(name):
        return IDENTIFIERS
    years_or_unix_times = any(a <= low and high <= b for a, b in ((1500, 2100), (6e8, 4e9), (6e11, 4e12)))
    if years_or_unix_times or np.diff(different).min() != 1:
        return ""
    expected_repeats = rows**2 / (2 * (high - low + 1))
    packed = high - low < 2 * rows if rows > contents.FEW else 0 <= low <= high <= rows
    return ROW_NUMBERS if packed or expected_repeats > 50 + 10 * repeats else ""
