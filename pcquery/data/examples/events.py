"""The events of dated examples: when each row's was, and from where that is known."""

from dataclasses import dataclass, field
from datetime import datetime

import numpy as np
import pyarrow as pa

from pcquery.arrow.moments import ONE_DAY, Moments, moments_of, with_cutoffs
from pcquery.arrow.values import typed_values
from pcquery.concept.labels import Rows
from pcquery.concept.options import Options
from pcquery.concept.records import Origin
from pcquery.data.examples.matching import Matched, remember
from pcquery.data.source import Source
from pcquery.data.time_indexes import date_cells, glimpse_of_dates
from pcquery.errors import InputError
from pcquery.rules.expressions import Dated
from pcquery.rules.expressions.dates import utc_today
from pcquery.rules.typed_names import find_name
from pcquery.sql.nodes import is_null, no

DATE = "date"  # The last column of the stored events has this name.


def fixed_day(as_of: str) -> datetime | None:
    """Return the date that the option `as_of` gives for all the examples, unless it names a column."""
    try:
        return datetime.fromisoformat(as_of.strip()).replace(tzinfo=None)
    except ValueError:
        return None


def event_column(source: Source, as_of: str) -> Dated | None:
    """Return how to read the table's own column of this name, if it has one."""
    if (name := find_name(as_of, source.schema.names)) is None:
        return None
    filled = source.only([name]).where(no(is_null(source.stored[name].read)))
    if not (cells := date_cells(glimpse_of_dates(filled))) and filled.count():
        raise InputError(f"Column {name!r} holds no dates; write them as 2024-02-01, or name another.")
    return cells[0] if cells else None


@dataclass(frozen=True)
class Events:
    """The moments of some rows' events, by the rows' keys."""

    key: tuple[str, ...]
    moments: dict[tuple, datetime] = field(default_factory=dict)

    @classmethod
    def of(cls, origin: Origin) -> "Events":
        return cls.read(origin.key, origin.events)

    @classmethod
    def read(cls, key: tuple[str, ...], stored: Rows) -> "Events":
        return cls(key, {row[:-1]: np.datetime64(str(row[-1]), "us").item() for row in stored.values})

    def stored(self) -> Rows:
        """Return the events as a concept keeps them. One that has no time of day is a date."""
        values = (
            (*key, moment if moment.time() != datetime.min.time() else moment.date())
            for key, moment in self.moments.items()
        )
        return Rows((*self.key, DATE), tuple(values)).in_order() if self.moments else Rows()

    def with_rows(self, rows: pa.Table, moments: Moments) -> "Events":
        """Add the moments of these rows, in place of any that they had. A missing one changes nothing."""
        pairs = zip(remember(rows, self.key).values, moments.tolist(), strict=True)
        return Events(self.key, self.moments | {key: moment for key, moment in pairs if moment})

    def with_list(self, found: Matched) -> "Events":
        return self if found.dates is None else self.with_rows(found.rows, found.dates)

    def of_rows(self, rows: pa.Table) -> Moments:
        return np.array([self.moments.get(key) for key in remember(rows, self.key).values], "M8[us]")


def own_moments(rows: pa.Table, column: Dated | None, as_of: str) -> Moments:
    """Return the events' moments as the rows' own column has them, or as the one date for all is."""
    if column:
        return moments_of(typed_values(column, rows))
    return np.full(len(rows), np.datetime64(fixed_day(as_of), "us"))


def cutoffs_before(moments: Moments, options: Options) -> Moments:
    """Return the moments at which rows with these events are seen. None lies past the present day."""
    today, cutoffs = np.datetime64(options.today or utc_today(), "us"), moments - options.lead * ONE_DAY
    return np.where(cutoffs >= today + ONE_DAY, today, cutoffs)


def on_their_days(rows: pa.Table, origin: Origin) -> pa.Table:
    """Have a concept's examples seen as learning saw them. If any row has no event, all stay as they are."""
    if not (origin.events.values and origin.options and set(origin.key) <= set(rows.schema.names)):
        return rows
    moments = Events.of(origin).of_rows(rows)
    return rows if np.isnat(moments).any() else with_cutoffs(rows, cutoffs_before(moments, origin.options))
