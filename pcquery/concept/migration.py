"""Rewriting the documents of earlier formats, so that no other code needs to know them.

Every format opens for good. Each step turns a document's JSON into that of the next format. What can only be
seen in the decoded concept is mended afterwards, by `mended`.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from typing import Any

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.corrections import can_name, corrected, edited
from pcquery.concept.labels import Answers, Label, Labels, Rows, without_empty
from pcquery.concept.options import Options
from pcquery.concept.precision import fingerprint, fingerprint_as_is
from pcquery.concept.records import Audit, ConceptData, Corrections
from pcquery.concept.validity import DamageError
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
    return {
        "clauses": [list(map(on_feature, clause)) for clause in clauses],
        "features": to_json_value(features),
    }


def _options(node: Any) -> Any:
    try:
        return to_json_value(Options.of(**node)) if node else node
    except (TypeError, ValueError):
        return node  # Decoding will say what is wrong with them.


@dataclass(frozen=True)
class _RowLists:
    """Format 2 keeps the rows that people spoke of in these separate lists."""

    examples: Rows
    negatives: Rows
    corrections: Corrections
    _: KW_ONLY
    answers: Answers = field(default_factory=Answers)
    more: Rows = field(default_factory=Rows)
    audit: Audit | None = None

    def labels(self) -> Labels:
        """Put the lists in the order in which they outranked one another. Only an audit has a date."""
        audit = self.audit or Audit()
        day = date.fromisoformat(audit.date) if audit.date else None
        # Format 2 lists a further example twice, and leaves it in `more` once it has been refused or lost.
        is_more = _are_among(self.examples, self.more)
        is_lost = (
            not any(found)
            for found in zip(
                *(_are_among(self.more, rows) for rows in (self.examples, self.negatives, self.answers.no)),
                strict=True,
            )
        )
        return without_empty(
            [
                Label("list", True, self.examples.filter(not more for more in is_more)),
                Label("list", False, self.negatives),
                Label("more", True, self.examples.filter(is_more)),
                Label("more", True, self.more.filter(is_lost), set_aside=True),
                Label("answer", True, self.answers.yes),
                Label("answer", False, self.answers.no),
                Label("correction", True, self.corrections.added),
                Label("correction", False, self.corrections.removed),
                Label("audit", True, audit.earlier.yes),
                Label("audit", False, audit.earlier.no),
                Label("audit", True, audit.answers.yes, day=day, fingerprint=audit.fingerprint),
                Label("audit", False, audit.answers.no, day=day, fingerprint=audit.fingerprint),
            ]
        )


def _are_among(rows: Rows, others: Rows) -> list[bool]:
    shared = [name for name in rows.columns if name in others.columns]
    known = set(others.only(shared).values) if shared else set()
    return [row in known for row in rows.only(shared).values]


def _from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Format 3 holds one list of labels in place of eleven lists of rows."""
    document = _without_flat_columns(document)
    origin = from_json_value(document.get("origin"), dict[str, Any])
    lists = {
        name: origin.pop(name)
        for name in ("examples", "negatives", "corrections", "answers")
        if name in origin
    }
    if isinstance(source := origin.get("source"), dict) and "more" in source:
        lists["more"] = source.pop("more")
    old = from_json_value(lists | {"audit": document.pop("audit", None)}, _RowLists)
    try:
        labels = old.labels()
    except (IndexError, ValueError):
        raise DamageError(
            "a remembered row does not fit its columns, or its audit has no real date"
        ) from None
    origin |= {"labels": to_json_value(labels), "bans": to_json_value(old.corrections.bans)}
    return document | {"origin": origin}


def _without_flat_columns(node: Any) -> Any:
    """Release 0.2's JSON output described each rule's features a second time, as format 1 does."""
    if isinstance(node, list):
        return [_without_flat_columns(item) if isinstance(item, dict) else item for item in node]
    if not isinstance(node, dict):
        return node
    is_rule = node.keys() == {"clauses", "features", "columns"}
    return {
        name: _without_flat_columns(item)
        for name, item in node.items()
        if not (is_rule and name == "columns")
    }


# Each format's number gives the step to the next format.
MIGRATIONS: dict[int, Callable[[dict[str, Any]], dict[str, Any]]] = {1: _from_format_1, 2: _from_format_2}


def mended(concept: ConceptData, version: int) -> ConceptData:
    if version > 2:
        return concept
    concept = _with_new_fingerprint(_without_stale_figures(concept, version))
    # Release 0.2 gave a top, or a narrowed view, the recall of its rule.
    return replace(
        concept, report=replace(concept.report.uncounted(concept.ranking), in_view=concept.report.in_view)
    )


def _with_new_fingerprint(concept: ConceptData) -> ConceptData:
    """Keep an audit or a promise standing, though the cells that its fingerprint covered become hashes."""
    old, new, promise = fingerprint_as_is(concept), fingerprint(concept), concept.promise
    labels = (
        replace(one, fingerprint=new) if one.fingerprint == old else one for one in concept.origin.labels
    )
    if promise and promise.fingerprint == old:
        promise = replace(promise, fingerprint=new)
    return replace(concept, origin=replace(concept.origin, labels=tuple(labels)), promise=promise)


def _without_stale_figures(concept: ConceptData, version: int) -> ConceptData:
    """Drop the figures that release 0.1 kept after they had stopped being true."""
    if version == 1 and _contradicts_itself(concept):
        return edited(concept, concept.rule)
    report = concept.report
    # Its corrections lowered the coverage and left the recall. Release 0.2 saved such files again unmended.
    if report.recall is not None and report.recall * report.examples >= report.covered + 1:
        return replace(concept, report=replace(report, recall=None, recall_interval=None))
    return concept


def _contradicts_itself(concept: ConceptData) -> bool:
    """Say whether a person has edited the rule of a format 1 document, which has no checksum to show it.

    An unedited rule follows from its corrections, and the default method lists it among the alternatives.
    """
    origin, others = concept.origin, concept.report.alternatives
    if origin.uncorrected is not None:
        named = {*origin.corrections.added.columns, *origin.corrections.removed.columns}
        keys = [feature for feature in concept.rule.features if feature.name in named]
        if not all(
            can_name(concept.rule, rows) for rows in (origin.corrections.added, origin.corrections.removed)
        ):
            return True
        if corrected(origin.uncorrected, origin.corrections, keys).clauses != concept.rule.clauses:
            return True
    if not others or origin.negatives.values or origin.options is None or origin.options.method != "contrast":
        return False
    learned = origin.uncorrected or concept.rule
    return bool(learned.clauses) and all(other.rule.clauses != learned.clauses for other in others)
