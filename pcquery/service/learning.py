"""The flows of learning: one concept, or one for each segment of the examples."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from sqlglot import exp

from pcquery.concept.concept import Concept, load
from pcquery.concept.records import ExampleSource
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.meaning import meanings
from pcquery.curate.refine.carrying import carried_over, has_corrections
from pcquery.data.examples.flagged import Flagged, flagged
from pcquery.data.examples.matching import declared_links
from pcquery.data.memory import open_source
from pcquery.data.queries import read_query, tables_of
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.errors import InputError, PCQueryError
from pcquery.files.frames import booleans
from pcquery.files.opening import open_table
from pcquery.learning.pipeline import learn_from
from pcquery.learning.segments import learn_each, overlaps
from pcquery.notices import option
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Rule
from pcquery.service.creating import RuleRefused, concept_if_any, create_view
from pcquery.service.requests import SEGMENT_MARK, LearnRequest, PassedTable
from pcquery.service.workspace import Workspace
from pcquery.sql.names import split_name
from pcquery.sql.nodes import Node
from pcquery.views.figures import with_view_figures


@dataclass(frozen=True)
class Segment:
    """One segment has a concept, an error, or both if its concept could not be kept."""

    name: Any
    concept: Concept | None = None
    view: str | None = None
    output: str | None = None
    error: PCQueryError | None = None
    overlaps: dict[Any, int] = field(default_factory=dict)  # Each other segment selects so many of its rows.


def learn(workspace: Workspace | None, request: LearnRequest) -> Concept:
    """Learn a concept, keep it where the request says, and return it as it was kept.

    With no workspace, the request's table is data in memory or a file. A view's name that is taken is refused
    before learning starts. The file is written even if the view is then refused, so that no work is lost.
    """
    with _opened(workspace, request) as (source, request):
        if workspace and request.view is not None:
            workspace.views.check_free(request.view, request.view_options.replace)
        given = replace(request.examples, ignored=_ignored_so_far(workspace, request))
        concept = _ranked(_with_meanings(learn_from(source, given, request.options), source), source, request)
        if request.output:
            concept = _saved(concept, request.output, source, request)
        if workspace is None or request.view is None:
            return concept
        if not (concept.report.beyond_chance or request.force):
            raise RuleRefused(
                f"The best rule is no better than chance, so no view was made; {_advice_to_force()}.", concept
            )
        return create_view(workspace.views, request.view, concept, request.view_options)


def learn_segments(
    workspace: Workspace, request: LearnRequest, *, count_overlaps: bool = False, keep_guesses: bool = False
) -> list[Segment]:
    """Learn and keep a concept for each segment. One that fails does not stop the others.

    With `keep_guesses`, one that is no better than chance is returned too, as `learn` returns it.
    """
    with _opened(workspace, request) as (source, request):
        outcomes = dict(learn_each(source, request.examples, request.by, request.options))
        if not (keep_guesses or request.force):
            guess = InputError(f"Its best rule is no better than chance; {_advice_to_force()}.")
            outcomes = {name: guess if _is_guess(found) else found for name, found in outcomes.items()}
        slugs = _slugs(outcomes) if request.view or request.output else dict.fromkeys(outcomes, "")
        segments = [
            _keep_segment(workspace, source, request, name, slugs[name], found)
            for name, found in outcomes.items()
        ]
        if not count_overlaps:
            return segments
        shared = overlaps(source, {segment.name: segment.concept for segment in segments if segment.concept})
        return [replace(segment, overlaps=shared.get(segment.name, {})) for segment in segments]


@contextmanager
def _opened(workspace: Workspace | None, request: LearnRequest) -> Iterator[tuple[Source, LearnRequest]]:
    """Open the table to learn on, and give the request with its examples opened too."""
    if workspace is None:
        data, given = request.table, request.examples
        table = open_table(data, given.encoding)
        with (
            open_source(data, given.encoding, related=request.linked, read=lambda *_: table) as source,
            flagged(data, table, given.positives, "example") as positives,
            flagged(data, table, given.negatives, "negative") as negatives,
        ):
            yield source, _with_flagged(request, positives, negatives)
    else:
        with workspace.tables.backend.operation():
            source = workspace.tables.source(request.table, request.examples.encoding)
            yield source, _with_examples_opened(workspace.tables, source, request)


def _with_flagged(request: LearnRequest, positives: Any, negatives: Any) -> LearnRequest:
    """Put the lists into the request. A column that flagged their rows is not learned from."""
    flags = (name for rows in (positives, negatives) if isinstance(rows, Flagged) for name in rows.columns)
    exclude = request.options.exclude
    return replace(
        request,
        examples=replace(request.examples, positives=positives, negatives=negatives),
        options=replace(request.options, exclude=(*exclude, *sorted({*flags} - {*exclude}))),
    )


def _with_examples_opened(tables: Tables, source: Source, request: LearnRequest) -> LearnRequest:
    """Open the tables that the examples and the negatives name, run their queries, and note their source."""
    given, options = request.examples, request.options
    lists = given.positives, given.negatives
    if any(booleans(rows) is not None for rows in lists):
        raise InputError(
            "A boolean Series cannot name rows in a database, where they have no order; give their keys or "
            f"{option('positives_where')}, or pass the frame to pcquery.learn."
        )
    positives, negatives = (
        rows.rows if isinstance(rows, PassedTable) else tables.examples(rows, options.today) for rows in lists
    )
    read = tuple(rows.name for rows in lists if isinstance(rows, PassedTable))
    opened = replace(given, positives=positives, negatives=negatives, tables=read)
    if isinstance(given.positives, PassedTable):
        opened = replace(opened, source=ExampleSource(form="table", text=given.positives.name))
        with suppress(InputError):  # A temporary table cannot be opened here, and has no foreign keys.
            opened = replace(
                opened, foreign_keys=tuple(declared_links(tables.source(given.positives.name), source))
            )
    elif isinstance(positives, Source):
        opened = replace(opened, source=ExampleSource(form="table", text=positives.name))
    elif isinstance(given.positives, str) and positives is not given.positives:
        query = read_query(given.positives, tables.backend.dialect_name)
        opened = replace(
            opened,
            tables=(*read, *tables_of(query)),
            source=ExampleSource(form="query", text=given.positives),
        )
        options = replace(options, exclude=(*options.exclude, *_picked_by(query, source)))
    return replace(request, examples=opened, options=options)


def _picked_by(query: Node, source: Source) -> list[str]:
    """Name the table's own columns by which a query picks rows. A rule on them would only repeat it."""
    own = split_name(source.name)[-1].casefold()
    aliases = {
        table.alias_or_name.casefold() for table in query.find_all(exp.Table) if table.name.casefold() == own
    }
    tested = {
        column.name.casefold()
        for part in query.find_all(exp.Where, exp.Order, exp.Having)
        for column in part.find_all(exp.Column)
        if aliases and column.table.casefold() in {"", *aliases}
    }
    return [name for name in source.schema.names if name.casefold() in tested]


def _ignored_so_far(workspace: Workspace | None, request: LearnRequest) -> Rule:
    """Return what is to be ignored by the word of the view and the file that the request replaces."""
    earlier = (
        [concept_if_any(workspace.views, request.view)]
        if workspace and request.view and request.view_options.replace
        else []
    )
    with suppress(PCQueryError):
        earlier += [load(request.output)] if request.output else []
    rules = [
        concept.origin.steering.ignore for concept in earlier if concept and not request.view_options.fresh
    ]
    return reduce(Rule.__and__, rules, Rule())


def _with_meanings(concept: Concept, source: Source) -> Concept:
    """Add the rows by which a person can judge each test of closeness."""
    if not any(closeness_in(feature.expression) for feature in concept.rule.features):
        return concept
    found = tuple(meanings(BoundConcept(source, concept)))
    return replace(concept, report=replace(concept.report, meanings=found))


def _ranked(concept: Concept, source: Source, request: LearnRequest) -> Concept:
    """Rank a concept as the request says. A view counts its own rows, so this does only if none is made."""
    concept = request.view_options.ranking.applied(concept)
    if request.force:
        concept = replace(concept, report=replace(concept.report, hindsight=""))
    return with_view_figures(concept, source) if request.output or request.view is None else concept


def _saved(concept: Concept, path: str, source: Source, request: LearnRequest) -> Concept:
    """Write a concept file. It takes over the corrections and answers of the one that it replaces."""
    earlier = None
    with suppress(PCQueryError):
        earlier = None if request.view_options.fresh else load(path)
    if earlier is not None and has_corrections(earlier):
        concept = with_view_figures(carried_over(earlier, path, concept, source), source)
    concept.save(path)
    return concept


def _keep_segment(
    workspace: Workspace,
    source: Source,
    request: LearnRequest,
    name: Any,
    slug: str,
    outcome: Concept | PCQueryError,
) -> Segment:
    if isinstance(outcome, PCQueryError):
        return Segment(name, error=outcome)
    segment = Segment(name, outcome)
    try:
        segment = Segment(name, concept := _ranked(outcome, source, request))
        if request.view:
            view = request.view.replace(SEGMENT_MARK, slug)
            concept = create_view(workspace.views, view, concept, request.view_options)
            segment = replace(segment, concept=concept, view=view)
        if request.output:
            output = request.output.replace(SEGMENT_MARK, slug)
            with suppress(OSError):  # Saving then says what is wrong.
                os.makedirs(os.path.dirname(output) or ".", exist_ok=True)
            segment = replace(segment, concept=_saved(concept, output, source, request), output=output)
    except PCQueryError as error:
        return replace(segment, error=error)
    return segment


def _is_guess(outcome: Concept | PCQueryError) -> bool:
    return isinstance(outcome, Concept) and not outcome.report.beyond_chance


def _slugs(names: Iterable[Any]) -> dict[Any, str]:
    """Give each segment a name that needs no quotes in SQL, and cannot lead out of a folder."""
    owners: dict[str, Any] = {}
    for number, name in enumerate(names, 1):
        slug = "_".join(re.findall(r"[^\W_]+", str(name).lower())) or str(number)
        if owners.setdefault(slug, name) != name:
            raise InputError(
                f"The segments {owners[slug]!r} and {name!r} would both be {slug!r}; rename one."
            )
    return {name: slug for slug, name in owners.items()}


def _advice_to_force() -> str:
    return f"give more examples, or add {option('force', True)}"
