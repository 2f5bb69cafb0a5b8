"""Learning in a database: what `Database`, the command and the SQL function share."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace as changed
from typing import Any

from sqlglot import exp

from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.concept.records import ExampleSource
from pcquery.data.queries import read_query, tables_of
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.errors import InputError, PCQueryError
from pcquery.learning.pipeline import learn_from
from pcquery.learning.request import GivenExamples
from pcquery.learning.segments import learn_each
from pcquery.notices import warn
from pcquery.sql.nodes import Node, split_name
from pcquery.views.catalog import Views
from pcquery.views.options import ViewOptions


class ChanceError(InputError):
    """No view was made, as the rule is no better than chance. Each interface says how to force one."""

    def __init__(self, concept: Concept) -> None:
        super().__init__("The best rule is no better than chance, so no view was made")
        self.concept = concept


def learn_table(
    tables: Tables, table: str | os.PathLike[str], given: GivenExamples, options: Options
) -> Concept:
    """Learn on a table or a file. The examples may also be a table's name, or a query."""
    source = tables.source(table, given.encoding)
    return learn_from(source, *opened(tables, source, given, options))


def learn_segments(
    tables: Tables, table: str | os.PathLike[str], given: GivenExamples, by: str | None, options: Options
) -> dict[Any, Concept]:
    """A segment that fails is a warning, unless all do."""
    source = tables.source(table, given.encoding)
    given, options = opened(tables, source, given, options)
    found = dict(learn_each(source, given, by, options))
    failed = {name: each for name, each in found.items() if isinstance(each, PCQueryError)}
    if len(failed) == len(found):
        raise next(iter(failed.values()))
    for name, error in failed.items():
        warn(f"The segment {name!r} has no concept. {error}")
    return {name: each for name, each in found.items() if isinstance(each, Concept)}


def opened(
    tables: Tables, source: Source, given: GivenExamples, options: Options
) -> tuple[GivenExamples, Options]:
    """With the examples' and negatives' tables opened, and their queries run."""
    text, positives = given.positives, tables.examples(given.positives)
    given = changed(given, positives=positives, negatives=tables.examples(given.negatives))
    if isinstance(positives, Source):
        given = changed(given, source=ExampleSource(form="table", text=positives.name))
    elif isinstance(text, str) and positives is not text:
        query = read_query(text, tables.backend.dialect_name)
        given = changed(given, tables=tuple(tables_of(query)), source=ExampleSource(form="query", text=text))
        options = changed(options, exclude=(*options.exclude, *_picked_by(query, source)))
    return given, options


def _picked_by(query: Node, source: Source) -> list[str]:
    """The table's own columns by which a query picks rows. A rule on them would only repeat the query."""
    own = split_name(source.name)[-1].casefold()
    aliases = {
        each.alias_or_name.casefold() for each in query.find_all(exp.Table) if each.name.casefold() == own
    }
    tested = {
        column.name.casefold()
        for part in query.find_all(exp.Where, exp.Order, exp.Having)
        for column in part.find_all(exp.Column)
        if aliases and column.table.casefold() in {"", *aliases}
    }
    return [name for name in source.schema.names if name.casefold() in tested]


def learn_view(
    views: Views,
    name: str,
    table: str,
    given: GivenExamples,
    options: Options,
    wanted: ViewOptions,
    *,
    force: bool,
    on_learned: Callable[[Concept], None] = lambda concept: None,
) -> Concept:
    """Learn, then create the view, and return the concept as it was stored.

    A name that is taken is refused before learning starts. `on_learned` sees the concept even if the
    view is then refused, so that the work is not lost.
    """
    views.check_free(name, wanted.replace)
    concept = wanted.ranking.applied(learn_table(views.tables, table, given, options))
    on_learned(concept)
    return create_learned(views, name, concept, wanted, force=force)


def create_learned(views: Views, name: str, concept: Concept, wanted: ViewOptions, *, force: bool) -> Concept:
    if not (concept.report.beyond_chance or force):
        raise ChanceError(concept)
    with suppress(PCQueryError):
        earlier = views.concept(name).origin
        if earlier.uncorrected is not None or earlier.edited:
            warn(f"Replacing {name!r} drops its corrections; refine --undo brings them back.")
    return views.create(name, concept, wanted)
