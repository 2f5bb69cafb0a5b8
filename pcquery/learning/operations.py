"""Learning in a database: what `Database`, the command and the SQL function share."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace as changed

from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.errors import InputError, PCQueryError, warn
from pcquery.learning.pipeline import learn_from
from pcquery.learning.request import GivenExamples
from pcquery.sources.tables import Tables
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
    """Learn on a table or a file. The examples may also be a table's name."""
    source = tables.source(table, given.encoding)
    positives, negatives = tables.examples(given.positives), tables.examples(given.negatives)
    return learn_from(source, changed(given, positives=positives, negatives=negatives), options)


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
    if not (concept.report.beyond_chance or force):
        raise ChanceError(concept)
    with suppress(PCQueryError):
        earlier = views.concept(name).origin
        if earlier.uncorrected is not None or earlier.edited:
            warn(f"Replacing {name!r} drops its corrections; refine --undo brings them back.")
    return views.create(name, concept, wanted)
