"""Documents of earlier formats, rewritten as the next one. Every format opens for good."""

from collections.abc import Callable
from typing import Any

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.options import Options
from pcquery.logic.flat import FlatColumn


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
    columns = from_json_value(node["columns"], tuple[FlatColumn, ...])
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
