"""Which columns a rule may test, and as which feature."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import Cells, column_type, plain, present, storage_of
from pcquery.arrow.values import expression_values
from pcquery.data.profile import contents as text
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.contents import Texts
from pcquery.errors import InputError
from pcquery.limits import check_columns, check_values
from pcquery.rules.columns import Column
from pcquery.rules.expressions import ParsedDate, SplitText
from pcquery.rules.expressions.cells import Cell, StoredColumn
from pcquery.rules.rule import Feature, Role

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
FIGURES = "amounts, lengths or dates kept as text; cast them, in a view if need be"

_PHONE_NAME = re.compile(r"(?i)phone|mobile|msisdn|(?<![a-z])(tel|fax|cell)(?![a-z])")
ID_NAME = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


def assign_roles(
    sample: pa.Table,
    *,
    key: Sequence[str] = (),
    named: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] = (),
    roles: Mapping[str, Role] | None = None,
) -> tuple[list[Feature], list[tuple[str, str]]]:
    """The features of the usable columns in table order, and why each other column is left out.

    A column that `columns` or `roles` asks for is kept even if it looks like titles or row numbers.
    """
    schema = sample.schema
    check_columns(len(schema))
    asked_roles = {resolve(name, schema): role for name, role in (roles or {}).items()}
    asked = {resolve(name, schema) for name in columns or ()} | asked_roles.keys()
    barred = {} if columns is None else {name: NOT_ASKED_FOR for name in schema.names if name not in asked}
    for names, why in (exclude, "excluded"), (named, "named in positives_where"), (key, "the key"):
        barred |= {resolve(name, schema): why for name in names}
    usable, left_out = [], []
    for field, array in zip(schema, sample.columns, strict=True):
        reason = barred.get(field.name) or _unusable(field)
        if not reason:
            feature, reason = _examine(field, array, asked_roles.get(field.name))
            if not reason or (field.name in asked and reason not in (EMPTY, CONSTANT)):
                usable.append(feature)
                continue
        left_out.append((field.name, reason))
    return usable, left_out


def feature_for(field: pa.Field, array: Cells | None = None, role: Role | None = None) -> Feature:
    """How to read any column, also one that learning leaves out. `array` is a sample of its cells."""
    if reason := _unusable(field):
        raise InputError(f"Column {field.name!r} holds {reason}, which a rule cannot test; use another.")
    return _examine(field, pa.nulls(0, field.type) if array is None else array, role)[0]


def identifying_columns(sample: pa.Table) -> dict[str, str]:
    """The columns that tell rows apart, each as `ROW_NUMBERS`, `IDENTIFIERS`, `PATHS` or `NAMES`."""
    kinds = {kind: kind for kind in (ROW_NUMBERS, IDENTIFIERS, PATHS, NAMES)}
    kinds[FIGURES] = IDENTIFIERS  # 12.345.678 may be a person's number as well as an amount
    return {name: kinds[reason] for name, reason in assign_roles(sample)[1] if reason in kinds}


def title_columns(sample: pa.Table, most: int = 3) -> list[str]:
    """The columns by which a person knows a row, such as title, album and artist, in table order."""
    variety = {}
    for field, array in zip(sample.schema, sample.columns, strict=True):
        if column_type(field) == "text":
            feature, reason = _examine(field, array, None)
            texts = Texts.of(plain(array))
            many = len(texts.values) > min(max(text.FEW, len(array) / 100), len(array) / 2)
            if feature.role == "category" and reason in ("", NAMES) and many and not text.are_codes(texts):
                variety[field.name] = len(texts.values)
    chosen = sorted(variety, key=lambda name: -variety[name])[:most]
    return [name for name in variety if name in chosen]


def _unusable(field: pa.Field) -> str:
    if column_type(field):
        return ""
    if pa.types.is_nested(field.type):
        return NESTED
    return "binary data" if "binary" in str(field.type) else f"values of type {field.type}"


def _examine(field: pa.Field, array: Cells, role: Role | None) -> tuple[Feature, str]:
    kind = column_type(field)
    assert kind is not None
    return examine(StoredColumn(Column(field.name, kind, storage_of(field))), array, role)


def examine(cell: Cell, array: Cells, role: Role | None) -> tuple[Feature, str]:
    """How to read a cell, from a sample of its values, and any reason not to learn from it."""
    kind, name = cell.type, cell.label
    if kind == "text":
        return _examine_text(cell, plain(array), role)
    natural: Role = "tags" if kind == "list" else "category" if kind == "boolean" else "range"
    if role not in (None, natural) and (natural, role) != ("range", "category"):
        raise InputError(f"Column {name!r} is of type {kind}, so its role cannot be {role}; use {natural}.")
    refers = kind == "integer" and ID_NAME.search(name)  # to another table, in no useful order
    feature = Feature(cell, role or ("category" if refers else natural))
    values = expression_values(cell, array) if isinstance(cell, StoredColumn) else present(array)
    if values.null_count == len(values):
        return feature, EMPTY
    if kind == "list":
        return feature, _against_tags(name, values)
    if not values.null_count and not pc.not_equal(values, values[0]).true_count:
        return feature, CONSTANT
    return feature, _against_numbers(name, values) if kind in ("integer", "float64", "decimal") else ""


def _examine_text(cell: Cell, array: pa.Array, role: Role | None) -> tuple[Feature, str]:
    texts = Texts.of(array)
    feature, doubt = _read_text(cell, texts, role)
    if not texts.rows and array.null_count in (0, len(array)):
        return feature, EMPTY
    if len(texts.values) == 1 and texts.rows == len(array):
        return feature, CONSTANT
    if doubt or feature.role != "category":
        return feature, doubt
    if text.are_paths(texts):
        return feature, PATHS
    if text.are_prose(texts):
        return feature, PROSE
    if text.seldom_repeat(texts, len(array)):
        return feature, IDENTIFIERS if text.are_codes(texts) else NAMES
    return feature, ""


def _read_text(cell: Cell, texts: Texts, role: Role | None) -> tuple[Feature, str]:
    """A text column as dates, tags or categories, and what stands against that."""
    categories, column = Feature(cell, "category"), cell.column
    if role == "category" or (role is None and column.storage in ("enum", "uuid")):
        return categories, ""
    formats = [] if role == "tags" else text.date_formats(texts)
    if len(formats) == 1:
        return Feature(ParsedDate(cell, formats[0]), "range"), ""
    if role == "range":
        held = DAY_OR_MONTH if formats else "text that is not dates; cast it to a number or a date"
        raise InputError(f"Column {cell.label!r} cannot be a range, as it holds {held}.")
    if formats:
        return categories, DAY_OR_MONTH
    if isinstance(cell, StoredColumn) and text.holds_json_lists(texts):
        return Feature.stored(Column(column.name, "list", "json"), "tags"), ""
    if role is None and text.are_documents(texts):
        return categories, NESTED
    if role is None and text.are_figures(texts):  # their commas and slashes part no tags
        return categories, FIGURES if text.seldom_repeat(texts, texts.rows) else ""
    mark = None if role is None and text.are_paths(texts) else text.separator(texts)
    if role == "tags" and not mark:
        mark = max(",;|", key=lambda mark: texts.share(pc.match_substring(texts.values, mark)))
    return (Feature(SplitText(cell, mark), "tags") if mark else categories), ""


def _against_tags(name: str, lists: pa.Array) -> str:
    counts = pc.value_counts(lists.flatten()).field("counts").to_numpy()
    check_values(name, len(counts))
    if not lists.null_count and (counts == len(lists)).all():
        return CONSTANT if len(counts) else EMPTY
    return IDENTIFIERS if len(counts) > text.FEW and counts.max() == 1 else ""


def _against_numbers(name: str, values: pa.Array) -> str:
    """Whole numbers that never repeat are labels, if measurements packed as closely would repeat."""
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
    if ID_NAME.search(name):
        return IDENTIFIERS
    years_or_unix_times = any(a <= low and high <= b for a, b in ((1500, 2100), (6e8, 4e9), (6e11, 4e12)))
    if years_or_unix_times or np.diff(different).min() != 1:
        return ""
    expected_repeats = rows**2 / (2 * (high - low + 1))
    packed = high - low < 2 * rows if rows > text.FEW else 0 <= low <= high <= rows
    return ROW_NUMBERS if packed or expected_repeats > 50 + 10 * repeats else ""
