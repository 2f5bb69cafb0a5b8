"""What ``--json`` prints: one document on stdout, whether the command succeeds or fails."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from pcquery.notices import warn, without_passwords

if TYPE_CHECKING:
    from pcquery.concept.concept import Concept

_LONGEST_LIST = 1000  # rows or entries that are printed unasked
_FIRST = 10  # of a longer list
_ENTRY_LISTS = ("missed", "ambiguous", "lines", "hints")  # of a `Matching`
# These are keys of click's `meta`, which all the contexts of one command share.
_IS_AWAITED, _IS_WHOLE = "pcquery.awaits_json", "pcquery.whole_lists"

whole_lists_option = click.option(
    "--whole-lists",
    is_flag=True,
    expose_value=False,
    callback=lambda context, _, given: context.meta.update({_IS_WHOLE: given}),
    help=f"With --json: also print lists of over {_LONGEST_LIST:,} rows.",
)


def note_request(context: click.Context, words: Sequence[str]) -> None:
    """Note whether the command's words ask for JSON. That must be known even if they cannot be parsed."""
    context.meta[_IS_AWAITED] = "--json" in (words[: words.index("--")] if "--" in words else words)


def show_json(document: object) -> None:
    context = click.get_current_context()
    context.meta[_IS_AWAITED] = False
    shown = document if context.meta.get(_IS_WHOLE) else _shortened(document, [])
    click.echo(json.dumps(shown, indent=2, allow_nan=False))


def show_json_error(context: click.Context, message: str) -> None:
    """Print a failure as the document, if one was asked for and none has been printed."""
    if context.meta.get(_IS_AWAITED):
        click.echo(json.dumps(error_json(message), indent=2))


def error_json(message: str) -> dict[str, Any]:
    return {"error": without_passwords(message)}


def _shortened(node: Any, cut: list[str]) -> Any:
    """Put null in place of each long list of rows, with its length and its start under other keys.

    The names of such lists are added to `cut`. A concept that has lost some says so in its summary.
    """
    if isinstance(node, list | tuple):
        return [_shortened(item, cut) for item in node]
    if not isinstance(node, dict):
        return node
    shortened, before = dict[str, Any](), len(cut)
    for name, value in node.items():
        if _lists_rows(node, name) and len(value) > _LONGEST_LIST:
            shortened |= {name: None, f"{name}_count": len(value), f"{name}_first": value[:_FIRST]}
            cut.append(name)
            warn(f"Lists of over {_LONGEST_LIST:,} rows are left out of the JSON; --whole-lists prints them.")
        else:
            shortened[name] = _shortened(value, cut)
    if len(cut) > before and "summary" in node:
        shortened["summary"]["lists_cut"] = True
    return shortened


def _lists_rows(record: dict[str, Any], name: str) -> bool:
    """Tell whether a field holds the values of `Rows`, or the unused entries of a `Matching`."""
    is_rows = name == "values" and record.keys() == {"columns", "values"}
    is_entries = name in _ENTRY_LISTS and {"given", "matched"} <= record.keys()
    return (is_rows or is_entries) and isinstance(record[name], list | tuple)


def concept_json(concept: "Concept", view: str | None) -> dict[str, Any]:
    """Return the concept's document, with all that follows from it for a program to read."""
    from pcquery.concept.document import with_views_of_labels
    from pcquery.concept.drivers import drivers_of

    concept = replace(concept, report=(report := concept.report.defensible()))
    derived = {
        "conditions": concept.rule.size,
        "entropy": concept.entropy,
        "share": report.share,
        "lift": report.lift,
        "drivers": drivers_of(concept, "duckdb"),
    }
    return {
        "summary": {"view": view, "words": str(concept), **derived},
        **with_views_of_labels(concept),
    }


def no_rule_json(concept: "Concept") -> dict[str, Any]:
    """Return what `show_no_rule` prints, in the fields of `concept_json`. The others are null."""
    document = concept_json(concept, None)
    withheld = ("selected", "in_view", "covered", "fidelity")
    return document | {
        "summary": dict.fromkeys(document["summary"]),
        "report": document["report"] | dict.fromkeys(withheld) | {"alternatives": [], "complete": None},
        **dict.fromkeys(("words", "rule", "scorecard", "checksum")),
    }
