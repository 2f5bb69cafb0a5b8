"""Reading a concept's examples again from the table, query, predicate or file that they came from."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pcquery.arrow.moments import Moments
from pcquery.concept.concept import Concept
from pcquery.concept.labels import BINDING, GIVEN, Label, Rows, select, with_rows
from pcquery.concept.records import Origin
from pcquery.concept.summary import matching_lines
from pcquery.curate.bound import BoundConcept, typed_cells
from pcquery.curate.labelling import labelled_rows, with_label
from pcquery.data.examples.events import Events, event_column, fixed_day, own_moments
from pcquery.data.examples.matching import declared_links, match_examples
from pcquery.data.examples.whole_lists import match_whole_list
from pcquery.data.queries import is_query, qualified, read_query, tables_of
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.data.tables import Tables
from pcquery.data.where import population_rule
from pcquery.errors import InputError, PCQueryError
from pcquery.files.opening import is_table_file
from pcquery.files.paths import table_name
from pcquery.learning.answer_lists import tables_beside
from pcquery.learning.segments import segment_key, segments_of
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.notices import listening, operation, warn
from pcquery.rules.links import Link
from pcquery.rules.text import counted


class Listed(NamedTuple):
    """These are the rows that a list of examples names, and their dates if the list has them."""

    rows: pa.Table
    dates: Moments | None = None
    all_keys: pa.Table | None = None  # of a complete list, if `rows` are only a sample of it


def matched_rows(
    bound: BoundConcept, given: Any, encoding: str | None, links: Sequence[Link] = (), is_whole: bool = False
) -> Listed:
    """Fetch the rows that a list of examples names, and warn of the entries that name none."""
    key, as_of = bound.concept.origin.key, bound.options.as_of
    found = (match_whole_list if is_whole else match_examples)(
        bound.source, given, key, encoding=encoding, links=links, dated_by=as_of
    )
    if found.matching.missed or found.matching.ambiguous:
        warn("; ".join(text for _, text in matching_lines("", found.matching)) + ".")
    return Listed(found.rows, found.dates, found.all_keys)


def with_dates(bound: BoundConcept, origin: Origin, listed: Listed) -> Origin:
    """Note the dates of a dated concept's examples: the list's, or else the table's or the one for all."""
    if (as_of := bound.options.as_of) is None:
        return origin
    dates = listed.dates
    if dates is None:
        if not ((column := event_column(bound.source, as_of)) or fixed_day(as_of)):
            raise InputError(f"This concept's examples have dates; give these their column {as_of!r} too.")
        dates = own_moments(listed.rows, column, as_of)
    return replace(origin, events=Events.of(origin).with_rows(listed.rows, dates).stored())


def with_list_barred(tables: Tables, source: Source, concept: Concept, more: Any) -> Concept:
    """Exclude the tables that further examples are read from, since a list of them is no evidence.

    A query may also pick them by a table of facts. So it bars none that the rule reads already.
    """
    options = concept.origin.options
    if not (options and options.related and isinstance(more, str | os.PathLike)):
        return concept
    if isinstance(more, str) and is_query(more):
        read = tables_of(read_query(more, tables.backend.dialect_name))
        names = [name for name in tables_beside(source, read) if name not in concept.rule.linked]
    else:
        names = list(tables_beside(source, [table_name(more) if is_table_file(source.name) else str(more)]))
    options = replace(options, exclude=tuple(dict.fromkeys([*options.exclude, *names])))
    return replace(concept, origin=replace(concept.origin, options=options))


def refreshed(tables: Tables, bound: BoundConcept) -> Origin:
    """Replace the listed examples by those that their source has now.

    Further examples stay, and a row that a person has refused does not come back as an example.
    """
    listed = _read_source(tables, bound)
    origin, rows = with_dates(bound, bound.concept.origin, listed), listed.rows

    def still_listed(label: Label) -> Rows:
        is_listed = label.how == "list" and label.belongs
        return label.rows.filter(bound.finds_in(label.rows, rows)) if is_listed else label.rows

    kept = replace(origin, labels=with_rows(origin.labels, still_listed))
    return with_label(bound, kept, "list", True, _new_examples(bound, rows))


def needs_source(origin: Origin) -> bool:
    """Tell whether relearning must read a complete list again, since the concept does not hold all of it."""
    is_complete = origin.options is not None and origin.options.complete
    return bool(is_complete and origin.source and (origin.source.form == "where" or origin.whole_list))


def whole_list(tables: Tables, bound: BoundConcept, *, is_reread: bool) -> pa.Table | str | None:
    """Return a complete list's predicate, or all its keys if the labels have only a sample of it."""
    origin = bound.concept.origin
    if not bound.options.complete:
        return None
    if origin.source and origin.source.form == "where":
        return qualified(origin.source.text, tables.of(origin).scope)
    if origin.whole_list and origin.whole_list.values:
        return typed_cells(bound.source, origin.whole_list)
    with listening():  # Its warnings were given when the examples were read.
        return _read_source(tables, bound).all_keys if is_reread else None


def warn_if_source_changed(tables: Tables, bound: BoundConcept) -> None:
    origin = bound.concept.origin
    if origin.source is None:
        return
    try:
        with listening():  # The warnings of this reading are about examples that are not used.
            rows = _read_source(tables, bound).rows
    except PCQueryError as error:
        warn(f"The stored examples are used, and their source can no longer be read. {error}")
        return
    listed = labelled_rows(bound, select(origin.labels, ["list"], True))
    came, gone = len(_new_examples(bound, rows)), len(bound.without(listed, rows))
    if came or gone:
        warn(
            f"The source of the examples has changed ({counted(came, 'new row')}, {gone:,} gone), and "
            f"relearning uses the stored ones; {operation('refine', refresh=True)} reads it again."
        )


def _new_examples(bound: BoundConcept, rows: pa.Table) -> pa.Table:
    labels = bound.concept.origin.labels
    return bound.without(
        rows, labelled_rows(bound, select(labels, GIVEN, True) + select(labels, BINDING, False))
    )


def _read_source(tables: Tables, bound: BoundConcept) -> Listed:
    """Fetch the rows that the source of the examples names now, among those that `where` allows."""
    origin = bound.concept.origin
    if (source := origin.source) is None:
        raise InputError(
            "This concept does not know where its examples came from, as they were a list in memory or an "
            "earlier release learned it; learn it again from a table, a query or a file."
        )
    tables = tables.of(origin)
    if source.form == "where":
        picked, _ = bound.population.satisfying(qualified(source.text, tables.scope), bound.options.today)
        listed = Listed(bounded_sample(picked, SAMPLED_EXAMPLES, bound.options.seed, origin.key))
    else:
        given = source.text if source.form == "file" else tables.examples(source.text, bound.options.today)
        links = declared_links(given, bound.source)
        if source.by is not None:
            segments = segments_of(given, source.by, bound.source, source.encoding)
            alike = [
                rows for name, rows in segments.items() if segment_key(name) == segment_key(source.segment)
            ]
            if not alike:
                raise InputError(f"The examples no longer have the segment {source.segment!r}; restore it.")
            given = alike[0]
        listed = matched_rows(bound, given, source.encoding, links, bound.options.complete)
    rows, dates, all_keys = listed
    is_within = np.asarray(bound.passing(rows, population_rule(bound.source, bound.options)), bool)
    return Listed(rows.filter(is_within), None if dates is None else dates[is_within], all_keys)
