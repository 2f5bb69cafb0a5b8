"""``pcquery learn --by``: a concept for each segment, and one table of them."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import click

from pcquery.cli.terminal import concept_json, heading, remark, say, show_json, show_rule, table
from pcquery.concept.options import Options
from pcquery.concept.summary import has_recall
from pcquery.errors import InputError, PCQueryError
from pcquery.learning.request import GivenExamples
from pcquery.rules.text import percent
from pcquery.views.options import ViewOptions

if TYPE_CHECKING:
    from pcquery.concept.concept import Concept
    from pcquery.views.catalog import Views

MARK = "{}"


@dataclass(frozen=True)
class Destination:
    """Each name has `MARK` where a segment's own goes."""

    view: str | None
    output: str | None
    wanted: ViewOptions
    force: bool


def learn_segments(
    views: "Views", name: str, given: GivenExamples, by: str, options: Options, to: Destination
) -> "list[Segment]":
    from pcquery.learning.segments import learn_each, overlaps
    from pcquery.service.learning import opened

    source = views.tables.source(name, given.encoding)
    given, options = opened(views.tables, source, given, options)
    outcomes = dict(learn_each(source, given, by, options))
    slugs = _slugs(outcomes) if to.view or to.output else dict.fromkeys(outcomes, "")
    segments = [_kept(views, str(each), slugs[each], outcome, to) for each, outcome in outcomes.items()]
    shared = overlaps(source, {each.name: each.concept for each in segments if each.concept})
    return [replace(each, overlaps=shared.get(each.name, {})) for each in segments]


@dataclass(frozen=True)
class Segment:
    name: str
    concept: "Concept | None" = None
    view: str | None = None
    output: str | None = None
    error: str | None = None
    overlaps: dict[str, int] = field(default_factory=dict)


def _slugs(names: Iterable[Any]) -> dict[Any, str]:
    """Names that need no quotes in SQL, and cannot leave a folder."""
    owners: dict[str, Any] = {}
    for number, name in enumerate(names, 1):
        slug = "_".join(re.findall(r"[^\W_]+", str(name).lower())) or str(number)
        if owners.setdefault(slug, name) != name:
            raise InputError(
                f"The segments {owners[slug]!r} and {name!r} would both be {slug!r}; rename one."
            )
    return {name: slug for slug, name in owners.items()}


def _kept(
    views: "Views", name: str, slug: str, outcome: "Concept | PCQueryError", to: Destination
) -> Segment:
    from pcquery.service.learning import create_learned

    if isinstance(outcome, PCQueryError):
        return Segment(name, error=str(outcome))
    if not (outcome.report.beyond_chance or to.force):
        return Segment(name, error="Its best rule is no better than chance; add examples, or use --force.")
    segment = Segment(name, concept := to.wanted.ranking.applied(outcome))
    try:
        if to.view:
            view = to.view.replace(MARK, slug)
            concept = create_learned(views, view, concept, to.wanted, force=True)
            segment = replace(segment, concept=concept, view=view)
        if to.output:
            output = to.output.replace(MARK, slug)
            with suppress(OSError):  # saving says what is wrong
                os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
            concept.save(output)
            segment = replace(segment, output=output)
    except PCQueryError as error:
        return replace(segment, error=str(error))
    return segment


def show_segments(segments: list[Segment], as_json: bool) -> None:
    """It exits 1 if any failed."""
    if as_json:
        show_json([_record(each) for each in segments])
    else:
        for each in segments:
            if each.concept:
                heading(each.name + "\n")
                show_rule(each.concept.rule, with_legend=False)
        say()
        headers = ("segment", "examples", "covered", "rows", "recall", "most overlap", "kept as")
        table(map(_line, segments), headers=headers, numbers=(1, 2, 3, 4))
        if not any(each.view or each.output or each.error for each in segments):
            say(f"\nNothing was saved. Keep these rules with --view 'seg_{MARK}', or with -o '{MARK}.json'.")
    for each in segments:
        if each.error:
            remark(f"Error: {each.name}: {each.error}", "red")
    if any(each.error for each in segments):
        click.get_current_context().exit(1)


def _record(segment: Segment) -> dict[str, Any]:
    found = {"segment": segment.name, "view": segment.view, "output": segment.output, "error": segment.error}
    concept = segment.concept and concept_json(segment.concept, segment.view)
    return found | {"overlaps": segment.overlaps, "concept": concept}


def _line(segment: Segment) -> list[str]:
    kept = ", ".join(filter(None, (segment.view, segment.output, segment.error and "FAILED")))
    if segment.concept is None:
        return [segment.name, *[""] * 5, kept]
    report = segment.concept.report
    other, shared = max(segment.overlaps.items(), key=lambda each: each[1], default=("", 0))
    return [
        segment.name,
        *(f"{count:,}" for count in (report.examples, report.covered, report.selected)),
        percent(report.recall or 0) if has_recall(report) else "",
        f"{percent(min(shared / report.selected, 1))} in {other}" if shared and report.selected else "none",
        kept,
    ]
