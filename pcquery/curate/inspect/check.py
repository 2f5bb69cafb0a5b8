"""Check whether a concept still means what it did. This is meant to run from CI or cron."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import sqrt
from typing import Any

from pcquery.arrow.joins import feature_values
from pcquery.arrow.mask import check_schema
from pcquery.concept.concept import Concept
from pcquery.concept.labels import Labels, rows_by_columns, select
from pcquery.concept.precision import precision_lines, precision_of, standing_audit
from pcquery.concept.ranking import query_of, ranking_text
from pcquery.curate.bound import BoundConcept, json_cell
from pcquery.curate.inspect.meaning import vector_faults
from pcquery.curate.labelling import labelled_rows
from pcquery.curate.refine.bans import ban_faults
from pcquery.curate.results import Check, Checks, Fault, Unseen
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.fetching import count_members, eligible, linked_rows
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.data.vectors.table import embed_advice
from pcquery.errors import DatabaseError, DocumentError, InputError, PCQueryError
from pcquery.learning.features.coders import value_counts
from pcquery.notices import option
from pcquery.rules.conditions import NoneOf, OneOf
from pcquery.rules.expressions.linked import Linked, Lookup, closeness_in, rolls
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import counted, listed, printable
from pcquery.rules.wording import is_open
from pcquery.views.catalog import Views

TOLERANCE = 0.5  # the share by which a view may grow or shrink
_MAX_UNSEEN = 50  # values of one feature
_SAMPLED_FOR_UNSEEN = 20_000  # rows


def check_all(views: Views, tolerance: float) -> Checks:
    """Check every view. One whose concept cannot be read does not hide the others."""
    found: dict[str, Check] = {}
    for name in views.names():
        if found:  # checking a view takes a while, and someone may have refined the next one meanwhile
            views.backend.expect_changes()
        try:
            found[name] = check(views, views.concept(name), partial(views.fault, name), tolerance)
        except (DocumentError, DatabaseError) as error:
            found[name] = _failed(Concept(Rule()), [Fault(kind="view", message=str(error))])
    return Checks(ok=all(result["ok"] for result in found.values()), views=found)


def is_outdated(bound: BoundConcept) -> bool:
    """Return whether `check` has something to say that relearning would settle."""
    concept = bound.concept
    rows, selected = bound.population.count(), bound.source.within(concept.rule).count()
    if not concept.report.rows or _example_faults(bound) or _size_faults(concept, rows, selected, TOLERANCE):
        return True
    return any(_unseen_values(bound, feature)() for feature in concept.rule.features)


def check(views: Views, concept: Concept, view_fault: Callable[[], str | None], tolerance: float) -> Check:
    """Check one concept. `view_fault` says how its view, if it has one, differs from what it describes."""
    if not tolerance >= 0:
        raise InputError(f"{option('tolerance')} cannot be {tolerance!r}; give a share such as 0.5.")
    try:
        source = views.tables.of(concept.origin).source(concept.origin.table)
    except PCQueryError as error:
        return _failed(concept, [Fault(kind="table", message=str(error))])
    concept = with_cells_found(concept, source)
    if problems := _column_faults(source, concept):
        return _failed(concept, problems)
    bound = BoundConcept(source, concept)
    # The counts and the labelled rows travel with the statement that verifies the view.
    labelled = _for_labelled_rows(bound)
    for counted_rows in (bound.population, source.within(concept.rule), eligible(source, bound.query)):
        counted_rows.count_later()
    finders = [_unseen_values(bound, feature) for feature in concept.rule.features]
    problems = [Fault(kind="view", message=fault)] if (fault := view_fault()) else []
    problems += [Fault(kind="ban", message=message) for message in ban_faults(source, concept)]
    problems += [Fault(kind="vectors", message=message) for message in vector_faults(bound)]
    rows, selected = bound.population.count(), source.within(concept.rule).count()
    problems += _example_faults(labelled) + _size_faults(concept, rows, selected, tolerance)
    unseen = [value for find in finders for value in find()]
    in_view = count_members(source, bound.query) if concept.ranking.changes_rows else None
    if selected and in_view == 0:
        message = (
            f"The view is empty, as it has {ranking_text(concept.ranking)}; loosen it, or wait for new rows."
        )
        problems.append(Fault(kind="size", message=message))
    then = concept.report.selected
    result = Check(ok=not problems, problems=problems, selected_then=then, selected=selected, unseen=unseen)
    if in_view is not None:
        result["in_view"] = in_view
    if lines := precision_lines(concept):
        result["precision"] = lines
    if audit := standing_audit(concept):
        result["audit"] = precision_of(audit)
    return result


def _for_labelled_rows(bound: BoundConcept) -> BoundConcept:
    """Keep only the columns that name and test labelled rows, and announce the fetches of those rows."""
    origin, inputs = bound.concept.origin, (bound.rule & bound.query.needs).inputs
    names = {*origin.key, *(column.name for column in inputs)}.union(
        *(label.rows.columns for label in origin.labels)
    )
    bound = replace(bound, source=bound.source.only(name for name in bound.source.stored if name in names))
    for rows in [
        *([] if origin.events.values else [origin.examples]),
        *rows_by_columns(_refusals(bound.concept)),
    ]:
        bound.announce(rows)
    return bound


def _refusals(concept: Concept) -> Labels:
    return select(concept.origin.labels, ["more", "answer"], False)


def _failed(concept: Concept, problems: list[Fault]) -> Check:
    return Check(ok=False, problems=problems, selected_then=concept.report.selected, selected=None, unseen=[])


def _column_faults(source: Source, concept: Concept) -> list[Fault]:
    problems, needs = [], concept.rule & query_of(concept).needs
    for table in needs.linked:
        try:
            source.sibling(table)
        except PCQueryError as error:
            for lookup in (
                feature.expression for feature in needs.features if closeness_in(feature.expression)
            ):
                if isinstance(lookup, Lookup) and (join := lookup.path[0]).table == table:
                    advice = embed_advice(source, join.own[-1].name)
                    return [Fault(kind="vectors", message=f"The vectors in {table!r} are gone; {advice}.")]
            return [Fault(kind="table", message=str(error))]
    for feature in needs.features:
        try:
            check_schema(Rule(features=(feature,)), source.schema)
            source.check(Rule(features=(feature,)))
        except PCQueryError as error:
            problems.append(Fault(kind="column", message=str(error)))
    return problems


def _example_faults(bound: BoundConcept) -> list[Fault]:
    concept, messages = bound.concept, []
    is_dated = bool(concept.origin.events.values)  # Such examples have had their event, and have moved on.
    if not is_dated and (gone := bound.lost(concept.origin.examples)):
        lost = f"{counted(len(gone), 'example')} ({listed([printable(row) for row in gone], 8)})"
        messages.append(f"The table has lost {lost}; restore them, or relearn.")
    # Examples are meant to age out of a rolling rule.
    rolling = {feature.name for feature in concept.rule.features if rolls(feature.expression)}
    lasting = tuple(clause for clause in concept.clauses if not rolling & {test.feature for test in clause})
    examples = bound.nothing if is_dated else bound.examples
    left_out = bound.passing(examples, concept.rule.having(lasting)).to_pylist().count(False)
    more = left_out - (concept.report.examples - concept.report.covered)
    if concept.report.examples and more > 0:
        messages.append(f"The rule has lost {counted(more, 'example')} that it selected; explain shows why.")
    refused = labelled_rows(bound, _refusals(concept))
    if len(refused) and (back := int(bound.in_view(refused).sum())):
        messages.append(f"The view holds {counted(back, 'row')} that a person refused; relearn.")
    return [Fault(kind="examples", message=message) for message in messages]


def _size_faults(concept: Concept, rows: int, selected: int, tolerance: float) -> list[Fault]:
    """Report a size of 0, or a jump beyond both noise and what the rest of the table grew or shrank."""
    then = concept.report
    if not selected:
        message = "The rule selects no row; loosen it, undo a correction, or relearn."
        return [Fault(kind="size", message=message)]
    if not then.rows:
        return []
    growth = (max(rows - selected, 0) + 1) / (max(then.rows - then.selected, 0) + 1)

    def far_from(expected: float) -> bool:
        least, most = sorted((expected, selected))
        return most > (1 + tolerance) * least and most - least > 2 * sqrt(least) + 1

    if far_from(then.selected) and far_from(then.selected * growth):
        message = (
            f"The size jumped from {then.selected:,} of {counted(then.rows, 'row')} to {selected:,} of "
            f"{rows:,}; look at the new rows, then relearn."
        )
        return [Fault(kind="size", message=message)]
    return []


def _unseen_values(bound: BoundConcept, feature: Feature) -> Callable[[], list[Unseen]]:
    """Announce a search for the values that learning never saw, and that an open condition lets in."""
    rule, expression = bound.rule, feature.expression
    if feature.role != "category" or not feature.values:
        return list
    if not any(is_open(rule, test) for test in rule.conditions() if test.feature == feature.name):
        return list
    selected = bound.source.within(
        rule.having((*rule.clauses, (NoneOf(feature.name, tuple(sorted(feature.values))),)))
    )
    fetch = (
        None if isinstance(expression, Linked) else selected.distinct_values_later(expression, _MAX_UNSEEN)
    )

    def unseen() -> list[Unseen]:
        found = fetch().to_pylist() if fetch else _counted_values(selected, feature)
        return [
            Unseen(column=expression.label, value=json_cell(one["value"]), rows=one["rows"]) for one in found
        ]

    return unseen


def _counted_values(source: Source, feature: Feature) -> list[dict[str, Any]]:
    """Find a linked feature's commonest values in a sample, and count each in the whole source."""
    rows = bounded_sample(source.only(column.name for column in feature.columns), _SAMPLED_FOR_UNSEEN)
    values = feature_values(feature, rows, linked_rows(source, Rule(features=(feature,)), rows))
    common = value_counts(values)["values"][:_MAX_UNSEEN].to_pylist()
    counts = source.counts([Rule.single(OneOf(feature.name, (value,)), feature) for value in common])
    return [{"value": value, "rows": count} for value, count in zip(common, counts, strict=True)]
