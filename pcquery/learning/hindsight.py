"""Tell whether a rule that was learned without `as_of` rests on what happened at or after the examples' date.

Such a rule describes the event's aftermath, and its view would find nobody new. It is tried again on the rows
as they stood before that date. If it then hardly tells the examples from the others, it had hindsight.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from pcquery.arrow.joins import LinkedRows
from pcquery.arrow.mask import passing
from pcquery.arrow.moments import Moments, moments_of
from pcquery.arrow.values import typed_values
from pcquery.concept.options import Options
from pcquery.data.examples.dates import listed_moments
from pcquery.data.examples.events import Events
from pcquery.data.fetching import linked_rows
from pcquery.data.time_indexes import date_cells, find_time_indexes, glimpse_of_dates
from pcquery.errors import InputError
from pcquery.learning.dating import Dating
from pcquery.learning.training import TrainingData
from pcquery.rules.rule import Rule

_COMPARED_ROWS = 3000
_MIN_DATED = 0.8  # the share of the examples that a column must give a date
_MAX_FILLED = 0.5  # A column of the table itself is about an event if no more than this share has a date.
_MIN_KEPT = 0.4  # of what the rule gains over chance today, which it must have gained before the date too


def date_of_hindsight(rule: Rule, data: TrainingData, options: Options) -> str:
    """Name the examples' date that the rule looks past, if there is one."""
    if data.dating or not (rule.linked and data.linking and data.identity):
        return ""
    if not (dates := [pair for pair in _dates(data) if (~np.isnat(pair[1])).mean() >= _MIN_DATED]):
        return ""
    routes = [route for route in data.linking.routes if route.stem and route.stem[-1].table in rule.linked]
    graph, tables = data.linking.graph, {*rule.linked, *(route.path[-1].table for route in routes)}
    glimpses = {table: glimpse_of_dates(graph.table(table)) for table in sorted(tables)}
    indexes = find_time_indexes(glimpses, "", routes, {}, lambda name: graph.table(name).count(), True)
    source, sample = replace(data.source, time_indexes=indexes), data.sample
    for name, moments in dates:
        dating = Dating(
            events=Events(data.identity).with_rows(data.examples, moments),
            column=None,
            indexes=indexes,
            began=None,
            options=replace(options, as_of=name),
        )
        examples = dating.examples(data.examples, [])
        compared = dating.comparison(sample, examples, min(len(sample), _COMPARED_ROWS))
        then = _gain(
            rule, examples, compared, linked_rows(source, rule, pa.concat_tables([examples, compared]))
        )
        if then < _MIN_KEPT * _gain(rule, data.examples, sample, data.linked):
            return name
    return ""


def _dates(data: TrainingData) -> Iterator[tuple[str, Moments]]:
    """Yield the dates that the list has besides its keys, and those that few rows but the examples have."""
    further = data.further or pa.table({})
    for name in further.schema.names:
        with suppress(InputError):
            yield name, listed_moments(name, further[name])
    for cell in date_cells(data.examples):
        name = cell.columns[0].name
        if name in data.named or _is_seldom_filled(data.sample[name]):
            yield cell.label, moments_of(typed_values(cell, data.examples))


def _is_seldom_filled(cells: pa.ChunkedArray) -> bool:
    return len(cells) - cells.null_count <= _MAX_FILLED * len(cells)


def _gain(rule: Rule, examples: pa.Table, rows: pa.Table, linked: LinkedRows) -> float:
    """Return by how much recall squared over the share selected, which rises with F1, exceeds chance."""
    covered, share = (float(np.asarray(passing(rule, part, linked)).mean()) for part in (examples, rows))
    return max(covered**2 / max(share, 1 / len(rows)) - 1, 0.0)
