"""A concept's examples, read again from the table, query, predicate or file that they came from."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pcquery.concept.summary import matching_lines
from pcquery.curate.bound import BoundConcept
from pcquery.data.examples.matching import declared_links, match_examples
from pcquery.data.tables import Tables
from pcquery.data.where import population_rule
from pcquery.errors import InputError, PCQueryError, warn
from pcquery.learning.segments import segment_key, segments_of
from pcquery.limits import SAMPLED_EXAMPLES
from pcquery.rules.links import Link
from pcquery.rules.text import counted


def matched(
    bound: BoundConcept, given: Any, encoding: str | None, quietly: bool = False, links: Sequence[Link] = ()
) -> pa.Table:
    found = match_examples(bound.source, given, bound.concept.origin.key, encoding=encoding, links=links)
    if (found.matching.missed or found.matching.ambiguous) and not quietly:
        warn("; ".join(text for _, text in matching_lines("", found.matching)) + ".")
    return found.rows


def refreshed(tables: Tables, bound: BoundConcept, quietly: bool = False) -> pa.Table:
    """With those that `more` added since, and without the rows that a person has refused."""
    origin = bound.concept.origin
    if (source := origin.source) is None:
        raise InputError(
            "This concept does not know where its examples came from, as they were a list in memory or an "
            "earlier release learned it; learn it again from a table, a query or a file."
        )
    if source.form == "where":
        rows = bound.population.satisfying(source.text)[0].sample(
            SAMPLED_EXAMPLES, bound.options.seed, origin.key
        )
    else:
        given = source.text if source.form == "file" else tables.examples(source.text)
        links = declared_links(given, bound.source)
        if source.by is not None:
            segments = segments_of(given, source.by, bound.source, source.encoding)
            alike = [
                each for name, each in segments.items() if segment_key(name) == segment_key(source.segment)
            ]
            if not alike:
                raise InputError(f"The examples no longer have the segment {source.segment!r}; restore it.")
            given = alike[0]
        rows = matched(bound, given, source.encoding, quietly, links)
    rows = pa.concat_tables([rows, bound.without(bound.recall(source.more), rows)])
    rows = rows.filter(bound.passing(rows, population_rule(bound.source, bound.options)))
    return bound.without(
        rows, pa.concat_tables([bound.recall(origin.negatives), bound.recall(origin.answers.no)])
    )


def warn_if_source_changed(tables: Tables, bound: BoundConcept) -> None:
    if bound.concept.origin.source is None:
        return
    try:
        rows = refreshed(tables, bound, quietly=True)
    except PCQueryError as error:
        warn(f"The stored examples are used, and their source can no longer be read. {error}")
        return
    came, gone = len(bound.without(rows, bound.examples)), len(bound.without(bound.examples, rows))
    if came or gone:
        warn(
            f"The source of the examples has changed ({counted(came, 'new row')}, {gone:,} gone), and "
            "relearning uses the stored ones; refine --refresh reads it again."
        )
