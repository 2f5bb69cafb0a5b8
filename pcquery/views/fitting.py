"""Fitting a concept to the table that its view selects from."""

from dataclasses import replace

from pcquery.concept.concept import Concept
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.examples.identity import identity_columns
from pcquery.data.fetching import check_scoreless
from pcquery.data.profile.column_names import column_signature
from pcquery.data.source import Source
from pcquery.data.where import population_of
from pcquery.views.figures import with_view_figures


def fitted(concept: Concept, source: Source) -> Concept:
    """Describe the columns as this table stores them, and count the rows that the concept selects now."""
    concept = with_cells_found(concept, source)
    rule, report, origin = source.fit(concept.rule), concept.report, concept.origin
    [selected] = source.counts([rule])
    if (source.name, selected) != (origin.table, report.selected) or not report.rows:
        report = replace(report, rows=population_of(source, origin).count(), selected=selected)
    if source.name != origin.table or not origin.columns:
        origin = replace(origin, table=source.name, columns=column_signature(source.schema))
    if concept.ranking.new_only and not origin.identity:  # Only the table can tell these types.
        names = [name for name in origin.examples.columns if name in source.stored]
        origin = replace(origin, identity=identity_columns(source.schema, names))
    concept = replace(concept, rule=rule, report=report, origin=origin)
    if concept.ranking.ranked:
        check_scoreless(source.schema.names)
    if concept.ranking.needs_score and concept.scorecard:
        concept = replace(concept, scorecard=concept.scorecard.changed(source.fit))
    return with_view_figures(concept, source)
