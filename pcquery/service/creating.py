"""The flow of creating a view, from a concept or from a rule that is written by hand."""

from contextlib import suppress
from dataclasses import replace

from pcquery.concept.concept import Concept, warn_of_cells, with_binding
from pcquery.concept.corrections import edited
from pcquery.concept.labels import select
from pcquery.concept.ranking import AskedRanking, ranking_text
from pcquery.concept.records import Origin, Ranking, Report
from pcquery.curate.refine.carrying import carried_over, has_corrections
from pcquery.data.backends.base import Forbidden
from pcquery.data.where import parse_where
from pcquery.errors import DocumentError, InputError
from pcquery.notices import current_reader, option, warn
from pcquery.rules.rule import Rule
from pcquery.rules.steering import Steering
from pcquery.rules.text import column_name
from pcquery.sql.read.trees import selected_table
from pcquery.views.catalog import ViewOptions, Views
from pcquery.views.store import Overtaken

_RETRIES = 5


class RuleRefused(InputError):
    """No view was made of a rule that would mislead. The error holds that rule's concept."""

    def __init__(self, message: str, concept: Concept) -> None:
        super().__init__(message)
        self.concept = concept


class HindsightError(RuleRefused):
    def __init__(self, concept: Concept) -> None:
        date = concept.report.hindsight
        super().__init__(
            f"The rule rests on what happened at or after the examples' {column_name(date)}, so no view was "
            f"made; learn with {option('as_of', date)} or, if that date is no event, "
            f"{'without it' if current_reader() == 'python' else 'with ' + option('force', True)}.",
            concept,
        )


def create_view(views: Views, name: str, given: Concept | str, options: ViewOptions) -> Concept:
    """Create a view. It takes over the corrections and answers of the one that it replaces."""
    if isinstance(given, Concept) and given.report.hindsight:
        raise HindsightError(given)
    for _ in range(_RETRIES):
        with suppress(Overtaken):  # Then it replaces what the other writer made.
            return _replace_latest(views, name, given, options)
    return _replace_latest(views, name, given, options)


def _replace_latest(views: Views, name: str, given: Concept | str, options: ViewOptions) -> Concept:
    earlier, is_copy = concept_if_any(views, name), True
    if isinstance(given, str):
        concept, options = _written_by_hand(views, given, earlier, options), replace(options, table=None)
    else:  # The view's own concept keeps the view's tables. Any other gets those that this connection finds.
        is_own = given == earlier and not options.table
        concept = with_binding(given, earlier.origin.binding if earlier and is_own else None)
    if earlier is not None:
        views.check_free(name, options.replace)
        is_unranked = concept.ranking == Ranking() and options.ranking == AskedRanking()
        if is_unranked and (was := ranking_text(earlier.ranking)):
            asked = f"{option('ranked')}, {option('top')}, {option('most_per')} or {option('new_only')}"
            warn(f"The view {name!r} had {was}; to keep that, repeat {asked}.")
        if (table := options.table or concept.origin.table) and _inherits(concept, earlier, name, options):
            concept = carried_over(earlier, name, concept, views.tables.of(concept.origin).source(table))
            is_copy = earlier.origin.is_copy
    concept = replace(concept, origin=replace(concept.origin, is_copy=is_copy))
    concept = views.create(name, concept, options, earlier)
    warn_of_cells(concept)
    return concept


def _inherits(concept: Concept, earlier: Concept, name: str, options: ViewOptions) -> bool:
    """Say whether a concept takes over what was said of the one that it replaces.

    The exception is a view that only showed a copy of one concept, and is now to show an unrelated one.
    """
    if options.fresh or not has_corrections(earlier):
        return False
    own, others = (set(one.origin.examples.hashed().values) for one in (concept, earlier))
    if earlier.origin.is_copy and own and others and not own & others:
        warn(f"The corrections of {name!r} came with a concept of other examples, and stay with that one.")
        return False
    return True


def concept_if_any(views: Views, name: str) -> Concept | None:
    """Return the concept of the view with this name, unless there is none or it cannot be read."""
    with suppress(InputError, DocumentError, Forbidden):
        return views.concept(name)
    return None


def _written_by_hand(views: Views, predicate: str, earlier: Concept | None, options: ViewOptions) -> Concept:
    """Read a WHERE clause as a concept. In place of an earlier rule on its table, it keeps the examples."""
    named = options.table or selected_table(predicate) or (earlier.origin.table if earlier else None)
    if not named:
        raise InputError(f"A WHERE clause needs a table; name one with {option('table', ...)}.")
    tables = views.tables.of(earlier.origin) if earlier else views.tables
    is_own_name = earlier and named == earlier.origin.table and not options.table
    found = (tables if is_own_name else views.tables).locate(named)
    if earlier is None or (source := tables.open(found)).name != earlier.origin.table:
        source = views.tables.open(found)
        earlier = Concept(Rule(), Report(), Origin(source.name, key=source.primary_key))
    elif options.fresh:
        listed = select(earlier.origin.labels, ["list"])
        earlier = replace(
            earlier, origin=replace(earlier.origin, labels=listed, bans=Rule(), steering=Steering())
        )
    links = earlier.origin.options.links if earlier.origin.options else ()
    return edited(earlier, parse_where(source, predicate, earlier.rule.features, links=links))
