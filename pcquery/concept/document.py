"""A concept as versioned JSON. docs/concept-format.md describes it."""

import json
from dataclasses import replace
from typing import Any

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.corrections import checksum, edited, with_hashed_cells
from pcquery.concept.labels import rows_of, select
from pcquery.concept.migration import MIGRATIONS, mended
from pcquery.concept.records import UNNAMED_ENTRY, ConceptData, Matching
from pcquery.concept.validity import DamageError, check_concept
from pcquery.errors import DocumentError, InputError
from pcquery.notices import listening, option, warn
from pcquery.rules.text import printable
from pcquery.rules.wording import describe

FORMAT = "pcquery-concept"
VERSION = 3
MAX_DOCUMENT_BYTES = 64 * 2**20
_MAX_LINES = 2000  # A longer list stays on one line.
_QUOTED_ENTRIES = 20  # No warning quotes more of a list than this.
_VIEWS_OF_LABELS = ("examples", "negatives", "answers", "corrections")


def to_document(concept: ConceptData) -> dict[str, Any]:
    words = describe(concept.rule).splitlines()
    document = {"format": FORMAT, "version": VERSION, "words": words, **to_json_value(_private(concept))}
    document["origin"]["options"] = document["origin"]["options"] or {}
    if concept.origin.binding is None:
        del document["origin"]["binding"]
    return document | {"checksum": checksum(document["rule"]["clauses"])}


def _private(concept: ConceptData) -> ConceptData:
    """Hash the cells that are no key. Without a key, a list's unused entries are people's rows too."""

    def blank(matching: Matching) -> Matching:
        return replace(
            matching, missed=("",) * len(matching.missed), ambiguous=("",) * len(matching.ambiguous)
        )

    report, negatives = concept.report, concept.report.negative_matching
    warnings = report.warnings
    for matching in filter(None, (report.matching, negatives)):
        hidden = dict.fromkeys(filter(None, matching.asides()), "")
        if not concept.origin.key:
            entries = (*matching.missed[:_QUOTED_ENTRIES], *matching.ambiguous[:_QUOTED_ENTRIES])
            hidden |= dict.fromkeys(map(repr, entries), UNNAMED_ENTRY)
        for text, shown in hidden.items():
            warnings = tuple(warning.replace(text, shown) for warning in warnings)
    if not concept.origin.key:
        report = replace(
            report, matching=blank(report.matching), negative_matching=negatives and blank(negatives)
        )
    return with_hashed_cells(replace(concept, report=replace(report, warnings=warnings)))


def with_views_of_labels(concept: ConceptData) -> dict[str, Any]:
    """Return the document with the examples, answers and so on also listed apart, for programs."""
    concept = _private(concept)
    document, origin = to_document(concept), concept.origin
    document["origin"] |= {name: to_json_value(getattr(origin, name)) for name in _VIEWS_OF_LABELS}
    if origin.source:
        document["origin"]["source"]["more"] = to_json_value(rows_of(select(origin.labels, ["more"], True)))
    return document | {"audit": to_json_value(concept.audit)}


def to_json(concept: ConceptData) -> str:
    """Return the document's text. Nothing is written that could not be read back."""
    try:
        check_concept(concept)
    except DamageError as error:
        raise DocumentError(f"The concept cannot be stored: {error}.") from None
    text = _layout(to_document(concept)) + "\n"
    if len(text.encode()) > MAX_DOCUMENT_BYTES:
        raise DocumentError(
            f"The concept is over {MAX_DOCUMENT_BYTES >> 20} MiB; learn it from fewer examples."
        )
    return text


def read_document(text: str | bytes, name: str) -> ConceptData:
    """Read a document of any format so far. A refusal calls it by `name`."""
    if len(text) > MAX_DOCUMENT_BYTES:
        raise DocumentError(
            f"{name} is over {MAX_DOCUMENT_BYTES >> 20} MiB, too large for a concept; check the name."
        )
    try:
        document, version = _migrated(json.loads(text), name)
        written, words = document.pop("checksum", None), document.pop("words", None)
        concept = from_json_value(document, ConceptData)
        check_concept(concept)
        concept = mended(concept, version)
        if written not in (None, checksum(document["rule"]["clauses"])):
            concept = edited(concept, concept.rule)
        if words not in (None, describe(concept.rule).splitlines()):
            warn(f'{name} has "words" that differ from its "rule", which is what runs; mend or delete them.')
    except (DamageError, InputError) as error:  # A stored option may have a value that is refused.
        cause = str(error).partition(";")[0]
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError:
        cause = "it is not valid JSON"
    else:
        return concept
    raise DocumentError(
        f"{name} is damaged or is no concept ({printable(cause)}); restore it or learn it again."
    )


def _migrated(document: Any, name: str) -> tuple[dict[str, Any], int]:
    """Return the fields of `ConceptData` in today's format, and the version that the document had."""
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise DamageError(f'it does not say "format": "{FORMAT}"')
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise DamageError("it has no version number")
    if version > VERSION:
        raise DocumentError(
            f"{name} has format version {version}, newer than the {VERSION} that this pcquery reads; "
            "upgrade pcquery."
        )
    # The JSON that the commands print has a summary and views of the labels, which follow from the rest.
    if (summary := document.pop("summary", None)) is not None and version >= 3:
        _check_whole(summary, name)
        _drop_views_of_labels(document)
        document.pop("error", None)  # It says why no view was made.
    for earlier in range(version, VERSION):
        document = MIGRATIONS[earlier](document)
    if isinstance(origin := document.get("origin"), dict) and origin.get("options") == {}:
        origin["options"] = None
    return document, version


def _check_whole(summary: Any, name: str) -> None:
    if isinstance(summary, dict) and summary.get("lists_cut"):
        with listening("shell"):  # Only the command prints such a document.
            flag = option("whole_lists", True)
        raise DocumentError(f"{name} was printed without its long lists of rows; print it again with {flag}.")


def _drop_views_of_labels(document: dict[str, Any]) -> None:
    document.pop("audit", None)
    if isinstance(origin := document.get("origin"), dict):
        for name in _VIEWS_OF_LABELS:
            origin.pop(name, None)
        if isinstance(source := origin.get("source"), dict):
            source.pop("more", None)


def _layout(node: Any, indent: str = "", one_a_line: bool = False) -> str:
    """Indent JSON, but keep short objects and lists of plain values on one line.

    Each line of the rule's words, and each remembered row, has a line of its own, so that a diff shows it.
    """
    flat = json.dumps(node, ensure_ascii=False, allow_nan=False)
    inner = indent + "  "
    if len(flat) > 140 and isinstance(node, dict):
        lines = [
            f"{inner}{_layout(key)}: {_layout(item, inner, key == 'words')}" for key, item in node.items()
        ]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    is_long = len(flat) > 140 and isinstance(node, list) and isinstance(node[0], list | dict)
    if one_a_line or (is_long and len(node) <= _MAX_LINES):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in node) + f"\n{indent}]"
    return flat
