"""The features of a linked table's own rows, and which of its numbers can be added up."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import Cells
from pcquery.arrow.linked import feature_values
from pcquery.concept.options import AskedRole, Options
from pcquery.data.profile.column_names import name_words
from pcquery.learning.features.choice import choose_features
from pcquery.learning.features.cuts import axis
from pcquery.rules.columns import NUMBER_TYPES
from pcquery.rules.expressions.cells import Field, ParsedDate, StoredColumn
from pcquery.rules.expressions.dates import Age, DatePart, is_dated
from pcquery.rules.expressions.texts import Quantity
from pcquery.rules.features import Feature

_YEARS = (1800, 2100)
_CALENDAR_WORDS = {"year", "yr", "season", "quarter", "month", "week", "date"}
# Numbers that name or place a thing. Their order may matter, but their sum is nonsense.
_LABEL_WORDS = {
    *_CALENDAR_WORDS, "id", "key", "code", "no", "zip", "postcode", "phone", "weekday", "day", "hour",
    "minute", "rank", "position", "stint", "version", "lat", "latitude", "lon", "lng", "longitude", "age",
}  # fmt: skip


def row_features(rows: pa.Table, options: Options, keys: Collection[str]) -> list[Feature]:
    """As for a table by itself, apart from its `keys`. A column such as yearID holds years, and no ids."""
    years: dict[str, AskedRole] = {
        each.name: "range"
        for each in rows.schema
        if pa.types.is_integer(each.type) and _is_year(each.name, rows[each.name])
    }
    found = choose_features(rows, replace(options, roles={**years, **options.roles}), sorted(keys))
    return [*found.given, *found.tried]


def with_few_measures(
    features: Sequence[Feature], rows: pa.Table, liked: pa.Table, most: int
) -> list[Feature]:
    """Of too many numbers, those in which the examples' linked rows differ most from all `rows`."""

    def distance(feature: Feature) -> float:
        """Kolmogorov and Smirnov's."""
        usual, own = (
            np.sort(axis(feature, feature_values(feature, each).drop_null())) for each in (rows, liked)
        )
        below = [np.searchsorted(each, usual, "right") / max(len(each), 1) for each in (usual, own)]
        return float(np.abs(below[0] - below[1]).max(initial=0))

    measures = list(filter(is_measure, features))
    dropped = sorted(measures, key=distance, reverse=True)[most:] if len(measures) > most else []
    return [each for each in features if each not in dropped]


def is_measure(feature: Feature) -> bool:
    """Whether it is a number that a row holds, as against one that is worked out, such as a text's length."""
    is_held = isinstance(feature.expression, StoredColumn | Field | Quantity)
    return is_held and feature.role == "range" and feature.type in NUMBER_TYPES


def is_summable(feature: Feature, rows: pa.Table) -> bool:
    if not is_measure(feature) or _LABEL_WORDS & {*name_words(feature.expression.label)}:
        return False
    values = feature_values(feature, rows)
    return not (_are_years(values) and pc.all(pc.equal(pc.floor(values), values)).as_py())


def is_date(feature: Feature) -> bool:
    return isinstance(feature.expression, StoredColumn | Field | ParsedDate) and is_dated(feature.expression)


def is_period(feature: Feature) -> bool:
    """Whether a range of it is a stretch of time."""
    is_calendar = bool(_CALENDAR_WORDS & {*name_words(feature.expression.label)})
    return is_date(feature) or is_calendar or isinstance(feature.expression, Age | DatePart)


def _is_year(name: str, cells: Cells) -> bool:
    return bool({"year", "yr", "season"} & {*name_words(name)}) and _are_years(cells)


def _are_years(cells: Cells) -> bool:
    ends = pc.min_max(cells).as_py()
    return ends["min"] is not None and _YEARS[0] <= ends["min"] and ends["max"] <= _YEARS[1]
