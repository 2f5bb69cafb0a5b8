"""A concept as versioned JSON. docs/concept-format.md describes it."""

import json
from typing import Any

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.corrections import checksum, edited
from pcquery.concept.migration import MIGRATIONS
from pcquery.concept.records import ConceptData
from pcquery.concept.validity import DamageError, check_concept
from pcquery.errors import DocumentError, InputError
from pcquery.notices import warn
from pcquery.rules.text import printable
from pcquery.rules.wording import describe

FORMAT = "pcquery-concept"
VERSION = 2
MAX_DOCUMENT_BYTES = 64 * 2**20
_MAX_LINES = 2000  # for the items of one list


def to_document(concept: ConceptData) -> dict[str, Any]:
    words = describe(concept.rule).splitlines()
    document = {"format": FORMAT, "version": VERSION, "words": words, **to_json_value(concept)}
    document["origin"]["options"] = document["origin"]["options"] or {}
    return document | {"checksum": checksum(document["rule"]["clauses"])}


def to_json(concept: ConceptData) -> str:
    """The document's text. Nothing is written that could not be read back."""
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
    """A document of any format so far. `name` is what a refusal calls it."""
    if len(text) > MAX_DOCUMENT_BYTES:
        raise DocumentError(
            f"{name} is over {MAX_DOCUMENT_BYTES >> 20} MiB, too large for a concept; check the name."
        )
    try:
        document = _current(json.loads(text), name)
        written, words = document.pop("checksum", None), document.pop("words", None)
        concept = from_json_value(document, ConceptData)
        check_concept(concept)
        if written not in (None, checksum(document["rule"]["clauses"])):
            concept = edited(concept, concept.rule)
        if words not in (None, describe(concept.rule).splitlines()):
            warn(f'The "words" in {name} differ from its "rule", which is what runs; mend or delete them.')
    except (DamageError, InputError) as error:  # the latter is an option that cannot be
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


def _current(document: Any, name: str) -> dict[str, Any]:
    """The fields of `ConceptData`, in today's format."""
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
    document.pop("summary", None)  # `--json` adds figures that follow from the rest
    for earlier in range(version, VERSION):
        document = MIGRATIONS[earlier](document)
    if isinstance(origin := document.get("origin"), dict) and origin.get("options") == {}:
        origin["options"] = None
    return document


def _layout(node: Any, indent: str = "", spread: bool = False) -> str:
    """Indented JSON that keeps short objects and lists of plain values on one line.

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
    if spread or (is_long and len(node) <= _MAX_LINES):
        return "[\n" + ",\n".join(inner + _layout(item, inner) for item in node) + f"\n{indent}]"
    return flat
