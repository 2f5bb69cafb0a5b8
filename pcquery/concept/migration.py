"""Documents of earlier formats, rewritten as the next one. Every format opens for good."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.options import Options
from pcquery.rules.columns import Column, Storage, Value, ValueType
from pcquery.rules.expressions import ParsedDate, SplitText, StoredColumn
from pcquery.rules.rule import Feature, Role


@dataclass(frozen=True)
class _FlatColumn:
    """Format 1 describes a feature by these fields."""

    name: str
    type: ValueType
    role: Role
    separator: str | None
    date_format: str | None
    encoding: Storage
    values: tuple[Value, ...]
    size: int

    def feature(self) -> Feature:
        column = StoredColumn(Column(self.name, self.type, self.encoding))
        if self.separator:
            return Feature(SplitText(column, self.separator), self.role, self.values, self.size)
        if self.date_format:
            return Feature(ParsedDate(column, self.date_format), self.role, self.values, self.size)
        return Feature(column, self.role, self.values, self.size)


def _from_format_1(node: Any) -> Any:
    """Format 1 describes columns in place of features, and holds options just as the caller gave them."""
    if isinstance(node, list):
        return [_from_format_1(item) if isinstance(item, dict) else item for item in node]
    if not isinstance(node, dict):
        return node
    if node.keys() == {"clauses", "columns"}:
        return _rule(node)
    return {name: (_options if name == "options" else _from_format_1)(item) for name, item in node.items()}


def _rule(node: dict[str, Any]) -> dict[str, Any]:
    columns = from_json_value(node["columns"], tuple[_FlatColumn, ...])
    features = [column.feature() for column in columns]
    names = {column.name: feature.name for column, feature in zip(columns, features, strict=True)}

    def on_feature(condition: dict[str, Any]) -> dict[str, Any]:
        column = from_json_value(condition.get("column"), str)
        return {**condition, "feature": names.get(column, column)}

    clauses = from_json_value(node["clauses"], list[list[dict[str, Any]]])
    return {"clauses": [list(map(on_feature, each)) for each in clauses], "features": to_json_value(features)}


def _options(node: Any) -> Any:
    try:
        return to_json_value(Options.of(**node)) if node else node
    except (TypeError, ValueError):
        return node  # decoding will say what is wrong with them


# From each format's number, the step to the next.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_format_1}
