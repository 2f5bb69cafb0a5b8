"""Learning from what came before: each example is seen on its own day, and the other rows on matching days.

If the other rows were seen as they are today, a rule would learn the calendar, or what followed the event.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pcquery.arrow.moments import ONE_DAY, Moments, came_before, cutoffs_of, day_of, moments_of, with_cutoffs
from pcquery.arrow.values import typed_values
from pcquery.concept.labels import Rows
from pcquery.concept.options import Options
from pcquery.data.examples.events import Events, cutoffs_before, event_column, fixed_day, own_moments
from pcquery.data.examples.finding import sorted_by
from pcquery.data.source import Source
from pcquery.data.time_indexes import date_cells, find_time_indexes, glimpse_of_dates
from pcquery.errors import InputError
from pcquery.learning.linking import Linking, TableOptions
from pcquery.notices import option
from pcquery.rules.conditions import Range
from pcquery.rules.expressions import Age, Dated, Summary
from pcquery.rules.expressions.dates import utc_today
from pcquery.rules.links import JoinPath, Route
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import counted, printable
from pcquery.rules.time_index import TimeIndex
from pcquery.rules.typed_names import find_name, matching_names

# The rows of a smaller table are each taken on several days, while their linked rows take no more than this
# share of the room for them.
_WANTED_ROWS = 4000
_MAX_LOAD = 0.5
_NEARLY_ALL = 0.9
_MAX_DAYS = 200  # So many of the examples' days are matched.


@dataclass(frozen=True, kw_only=True)
class Dating:
    """What is known of time: when the events were, and when each table's rows came to be."""

    events: Events
    column: Dated | None  # The table's own column of the events' dates, which unlisted rows may fill too.
    indexes: tuple[TimeIndex, ...]
    began: Dated | None  # The time index of the table itself.
    timeless: frozenset[JoinPath] = frozenset()  # These paths have no date at their end or beyond it.
    options: Options

    @classmethod
    def of(
        cls,
        source: Source,
        events: Events,
        examples: pa.Table,
        options: TableOptions,
        linking: Linking | None,
    ) -> "Dating":
        """Find the examples' dates and the tables' time indexes. `events` has the dates that are listed."""
        as_of, main = options.main.as_of or "", options.name
        column = event_column(source, as_of)
        if column and events.moments:  # The table may have another date of the same name.
            agreeing = day_of(events.of_rows(examples)) == day_of(own_moments(examples, column, as_of))
            column = column if agreeing.mean() >= 0.5 else None
        if not (events.moments or column or fixed_day(as_of) or find_name(as_of, source.schema.names)):
            raise InputError(
                f"Neither the examples nor the table have a column {as_of!r}; name one that holds dates, or "
                "give a day such as 2021-01-31."
            )
        routes = linking.routes if linking else []
        tables = {route.path[-1].table: source.sibling(route.path[-1].table) for route in routes} | {
            main: source
        }
        glimpses = {name: glimpse_of_dates(table) for name, table in tables.items()}
        timed = {name for name, rows in glimpses.items() if date_cells(rows)}
        if column:
            glimpses[main] = glimpses[main].drop_columns(column.columns[0].name)
        given = {name: options.of(name).time_index for name in tables}
        if column and matching_names(column.label, given[main]):
            given[main] = ()
        indexes = find_time_indexes(glimpses, main, routes, given, lambda name: tables[name].count())
        timed_paths = [route.path for route in routes if route.path[-1].table in timed]
        return cls(
            events=events,
            column=column,
            indexes=indexes,
            began=own_time_index(indexes, source),
            timeless=frozenset(
                route.path
                for route in routes
                if not any(path[: len(route.path)] == route.path for path in timed_paths)
                and all(index.table != route.path[-1].table for index in indexes)
            ),
            options=options.main,
        )

    def moments(self, rows: pa.Table) -> Moments:
        """Return when the event of each labelled row was."""
        listed = self.events.of_rows(rows)
        return np.where(np.isnat(listed), own_moments(rows, self.column, self.options.as_of or ""), listed)

    def stored_events(self, examples: pa.Table) -> Rows:
        return self.events.with_rows(examples, self.moments(examples)).stored()

    def examples(self, rows: pa.Table, warnings: list[str]) -> pa.Table:
        """Give the examples their cutoffs. Those that cannot be seen before their event are left out."""
        cutoffs = cutoffs_before(self.moments(rows), self.options)
        is_dated, existed = ~np.isnat(cutoffs), self._existed(rows, cutoffs)
        as_of = printable(self.options.as_of or "")
        if not is_dated.any():
            raise InputError(f"No example has a date in {as_of!r}; fill it in, or name another column.")
        if not (is_dated & existed).any():
            assert self.began is not None
            raise InputError(
                f"By {self.began.label!r}, no example existed before its {as_of!r}; name another date, or "
                f"another {option('time_index')}."
            )
        if undated := int((~is_dated).sum()):
            warnings.append(f"{as_of!r} has no date for {counted(undated, 'example')}; those are not used.")
        if early := int((is_dated & ~existed).sum()):
            warnings.append(f"{counted(early, 'example')} did not yet exist on the day; those are not used.")
        return with_cutoffs(rows, cutoffs).filter(is_dated & existed)

    def others(self, rows: pa.Table, examples: pa.Table) -> pa.Table:
        """Give further labelled rows their cutoffs. Those without a date get the examples' days in turn."""
        rows = self._in_order(rows)
        own = cutoffs_before(self.events.of_rows(rows), self.options)
        matched = np.random.default_rng(self.options.seed).choice(_days_of(examples), len(rows))
        return with_cutoffs(rows, np.where(np.isnat(own), matched, own))

    def existing(self, source: Source, examples: pa.Table) -> Source:
        """Narrow the table to the rows that existed by the last example's day, so no later one has a say."""
        if self.began is None:
            return source
        last = cutoffs_of(examples).max() - np.timedelta64(1, "us")
        age = Age(self.began, today=last.astype("M8[D]").item())
        return source.within(Rule.single(Range(age.name, low=0), Feature(age, "range")))

    def comparison(self, sample: pa.Table, examples: pa.Table, size: int) -> pa.Table:
        """Draw about so many rows to compare the examples with, each with its cutoff.

        Each of the examples' days gets its share of them, among the rows that existed then and had not had
        their event. If every row has a date of its own, as orders do, each is seen on that.
        """
        sample = self._in_order(sample)
        sample = sample.take(np.random.default_rng(self.options.seed).permutation(len(sample)))
        own = own_moments(sample, self.column, "")
        if (own <= _end_of_today(self.options)).mean() >= _NEARLY_ALL:
            cutoffs, known = cutoffs_before(own, self.options), cutoffs_of(examples)
            found = with_cutoffs(sample, cutoffs).filter((known.min() <= cutoffs) & (cutoffs <= known.max()))
        else:
            found = self._on_days(sample, examples, _days_of(examples), size)
        if not len(found):
            raise InputError("No other row existed on the examples' days; check their dates.")
        return found

    def present(self, sample: pa.Table, examples: pa.Table) -> pa.Table:
        """Take the rows that have had no event as they are now, which is how a person is asked about them."""
        return self._on_days(sample, examples, np.array([_end_of_today(self.options)]), len(sample))

    def _on_days(self, sample: pa.Table, examples: pa.Table, days: Moments, size: int) -> pa.Table:
        # An example drops out at its own cutoff, so that nothing of it that came later is ever seen.
        ends = Events(self.events.key).with_rows(examples, cutoffs_of(examples)).of_rows(sample)
        ends = np.where(np.isnat(ends), own_moments(sample, self.column, ""), ends)
        began = moments_of(typed_values(self.began, sample)) if self.began else None
        days, counts = np.unique(days, return_counts=True)
        stops, places = counts.cumsum() * size // counts.sum(), []
        for day, start, stop in zip(days, np.r_[0, stops], stops, strict=False):
            rows = np.flatnonzero(~(ends < day) if began is None else ~(ends < day) & came_before(began, day))
            # Each day goes on where the last one stopped, so that all rows are taken about as often.
            places.append(np.roll(rows, -np.searchsorted(rows, start % len(sample)))[: stop - start])
        return with_cutoffs(sample.take(np.concatenate(places)), np.repeat(days, list(map(len, places))))

    def recencies(self, routes: Sequence[Route]) -> list[Summary]:
        """Return the days since the latest row, for each table of events that is one link away."""
        whens = {index.table: index.when for index in self.indexes}
        near = ((route.path, whens.get(route.path[0].table)) for route in routes if route.to_many == (True,))
        return [
            Summary(path, "min", Age(when, is_past=True)) for path, when in near if isinstance(when, Dated)
        ]

    def _existed(self, rows: pa.Table, cutoffs: Moments) -> np.ndarray:
        if self.began is None:
            return np.ones(len(rows), bool)
        return came_before(moments_of(typed_values(self.began, rows)), cutoffs)

    def _in_order(self, rows: pa.Table) -> pa.Table:
        """Sort rows by their key, so that the draws do not depend on the order in which they came."""
        return sorted_by(rows, self.events.key)


def _days_of(examples: pa.Table) -> Moments:
    """Return the examples' cutoffs in order, or an even choice of them."""
    cutoffs = np.sort(cutoffs_of(examples))
    return cutoffs[np.linspace(0, len(cutoffs) - 1, min(len(cutoffs), _MAX_DAYS)).round().astype(int)]


def distinct_days(examples: pa.Table) -> int:
    return len(np.unique(cutoffs_of(examples).astype("M8[D]")))


def own_time_index(indexes: Sequence[TimeIndex], source: Source) -> Dated | None:
    """Return the time index of the table that is learned on, if it has one."""
    main = source.siblings.own_name() if source.siblings else ""
    whens = (index.when for index in indexes if index.table == main)
    return next((when for when in whens if isinstance(when, Dated)), None)


def compared_size(sample: pa.Table, examples: pa.Table, load: float) -> int:
    """Return how many rows to compare with. The `load` is the share of the room that their links take."""
    repeats = min(-(-_WANTED_ROWS // len(sample)), distinct_days(examples), int(_MAX_LOAD / max(load, 1e-9)))
    return len(sample) * max(repeats, 1)


def _end_of_today(options: Options) -> np.datetime64:
    return np.datetime64(options.today or utc_today(), "us") + ONE_DAY - np.timedelta64(1, "us")
