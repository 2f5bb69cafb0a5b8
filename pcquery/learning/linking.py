"""What learning reads across links: the routes, how large a sample they allow, and the linked rows.

The options that name columns, sorted out by table: `--exclude refunds,orders.note`.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type, plain
from pcquery.arrow.joins import LinkedRows
from pcquery.concept.options import Options
from pcquery.data.backends.base import CONCEPTS_TABLE, Backend
from pcquery.data.fetching import Fetcher, TooManyRows
from pcquery.data.link_graph import LinkGraph, find_routes
from pcquery.data.link_names import given_links, is_plain_guess
from pcquery.data.profile.contents import Texts, are_codes
from pcquery.data.profile.mentions import parent_column, stored_names
from pcquery.data.source import Source
from pcquery.errors import DatabaseError, InputError, suggestion
from pcquery.files.opening import is_table_file
from pcquery.learning.features.choice import Features
from pcquery.learning.features.linked.summaries import LinkedChooser
from pcquery.notices import progress, warn
from pcquery.rules.links import Link, Route
from pcquery.rules.text import folded, printable
from pcquery.views.store import store_in


@dataclass(frozen=True)
class TableOptions:
    main: Options  # for the table that is learned on
    name: str  # of that table
    linked: dict[str, Options] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()  # whole tables
    only_named: bool = False  # whether `columns` names linked ones, so that no others are used

    @classmethod
    def split(cls, options: Options, source: Source) -> "TableOptions":
        own = source.siblings.own_name() if source.siblings else ""
        if not options.related:
            return cls(options, own)
        places = {name: place_of(name, source, options) for name in _names(options)}

        def of_table(table: str) -> Options:
            return options.renamed(lambda name: places[name][1] if places[name][0] == table else None)

        for name in (*options.roles, *options.rolling):
            if not places[name][1]:
                raise InputError(f"{name!r} is a table; name one of its columns, as in {name}.column.")
        whole = {places[name][0] for name in options.columns or () if not places[name][1]}
        only_named = any(places[name][0] != own for name in options.columns or ())
        linked = {
            table: _for_linked(of_table(table), only_named and table not in whole)
            for table in {table for table, _ in places.values()} - {own}
        }
        excluded = frozenset(places[name][0] for name in options.exclude if not places[name][1]) - {own}
        return cls(of_table(own), own, linked, excluded, only_named)

    def of(self, table: str) -> Options:
        """For the rows of a table that a link leads to, which may be the main one."""
        if table == self.name:
            return _for_linked(self.main, self.main.columns is not None)
        return self.linked.get(table) or Options(
            plain=self.main.plain, columns=() if self.only_named else None
        )

    def also_without(self, columns: Sequence[str]) -> "TableOptions":
        return replace(self, main=replace(self.main, exclude=(*self.main.exclude, *columns)))


def place_of(name: str, source: Source, options: Options) -> tuple[str, str]:
    """The table that a name means, and its column or field. That is empty if the whole table is meant."""
    assert source.siblings is not None
    siblings, schema = source.siblings, source.schema
    if name in options.derive or folded(name) in map(folded, schema.names):
        return siblings.own_name(), name
    cuts = [len(name), *(place for place, mark in enumerate(name) if mark == ".")]
    for cut in cuts:
        if name[:cut].casefold() == siblings.own_name().casefold() and name[cut:]:
            return siblings.own_name(), name[cut + 1 :]
        try:
            table = siblings.named(name[:cut])
        except InputError:
            continue
        if column := name[cut + 1 :]:
            stored_names([column], siblings.source(table).schema)
        return table, column
    if parent_column(name, schema):
        return siblings.own_name(), name
    tables = siblings.columns()
    known = [*schema.names, *tables, *(f"{table}.{each}" for table in tables for each in tables[table])]
    raise InputError(f"There is no column or table {name!r}; {suggestion(name, known)}")


def _names(options: Options) -> tuple[str, ...]:
    return (*(options.columns or ()), *options.exclude, *options.roles, *options.rolling, *options.group)


def _for_linked(options: Options, only_named: bool) -> Options:
    titles = set(options.derive)
    options = options.renamed(lambda name: None if name in titles else name)
    return Options(
        columns=options.columns if only_named else None,
        exclude=options.exclude, roles=options.roles, rolling=options.rolling, today=options.today,
        plain=options.plain,
    )  # fmt: skip


LINKED_CELLS = 16_000_000  # in all the linked rows of the sample
_MIN_SAMPLE = 500  # rows; a table that has too many linked rows even for these is skipped
_SKEW = 3  # how many times its expected size a table may turn out to be
_TOO_LARGE = "too many rows for each row of the table; sum them up in a view, and link that"
_EXCLUDED_KEY = "its key is excluded"
BY_NAME = "read by name, through its link"


@dataclass(frozen=True)
class Linking:
    graph: LinkGraph
    options: TableOptions
    routes: list[Route]

    @classmethod
    def of(
        cls, source: Source, options: TableOptions, links: Sequence[str], named: Sequence[str]
    ) -> "Linking":
        """`named` are the table's own columns that picked the examples."""
        progress("Looking for links")
        graph = LinkGraph(
            source, given_links(links, source), {*options.excluded, *own_tables(source.backend)}
        )

        def is_open(link: Link) -> bool:
            """A parent would tell what an excluded column holds."""
            closed = {
                *map(folded, options.of(link.child).exclude),
                *(map(folded, named) if link.child == graph.main else ()),
            }
            if is_closed := bool(closed & {*map(folded, link.child_key)}):
                graph.skipped.setdefault(
                    link.child if link.parent == graph.main else link.parent, _EXCLUDED_KEY
                )
            return not is_closed

        routes = find_routes(graph, is_open)
        if not routes:
            warn("No table seems linked with this one; name a link, as in --link orders.user_id=users.id.")
        return cls(graph, options.also_without(named), routes)

    @property
    def links(self) -> tuple[Link, ...]:
        used = dict.fromkeys(route.links[-1] for route in self.routes)
        return tuple(replace(link, child=link.child or "data", parent=link.parent or "data") for link in used)

    @property
    def skipped(self) -> tuple[tuple[str, str], ...]:
        read = {self.graph.main, *(route.path[-1].table for route in self.routes)}
        return tuple(sorted(each for each in self.graph.skipped.items() if each[0] not in read))

    def sized(self, rows: int, most: int) -> tuple["Linking", int]:
        """The routes that there is room for, and the largest sample of so many `rows` that allows."""
        routes, size = self.routes, min(most, rows)
        least = min(size, _MIN_SAMPLE)
        while routes and sum(cells := [self._cells(each, least) for each in routes]) > LINKED_CELLS:
            routes = self._without(routes, routes[int(np.argmax(cells))])
        # What is linked through a parent does not shrink with the sample, and must leave room for the rest.
        while size > least and sum(self._cells(each, size) for each in routes) > LINKED_CELLS:
            size = max(least, size * 4 // 5)
        return replace(self, routes=routes), size if size < rows else most

    def fetched(self, rows: pa.Table, sampled: int) -> tuple["Linking", LinkedRows]:
        """For the sample and the labelled rows together."""
        fetcher = Fetcher(rows, cache(self._source), _SKEW * LINKED_CELLS * len(rows) // max(sampled, 1))
        routes, announce = self.routes, cache(lambda table: progress(f"Reading {printable(table)}"))
        for route in self.routes:
            if route in routes:
                announce(route.path[-1].table)
                try:
                    fetcher.table_at(route.path)
                except TooManyRows:
                    routes = self._without(routes, route)
        return replace(self, routes=routes), LinkedRows(fetcher.table_at)

    def with_features(
        self,
        features: Features,
        linked: LinkedRows,
        sample: pa.Table,
        examples: pa.Table,
        weights: np.ndarray,
    ) -> Features:
        """The table's own features, less the ids that a lookup gives a name for, and those across links."""
        found = LinkedChooser(linked, sample, examples, weights, self._options, self._foreign_keys).choose(
            self.routes
        )
        asked = {*map(folded, self.options.main.roles), *map(folded, self.options.main.columns or ())}
        used = {column.name for each in features.given for column in each.columns}
        ids = [
            name
            for name in sorted(found.named & used)
            if folded(name) not in asked
            and (column_type(sample.schema.field(name)) != "text" or are_codes(Texts.of(plain(sample[name]))))
        ]
        left_out = [*features.left_out, *((name, BY_NAME) for name in ids)]
        return replace(features.without(ids), left_out=left_out, linked=found)

    def _without(self, routes: list[Route], route: Route) -> list[Route]:
        self.graph.skipped.setdefault(route.path[-1].table, _TOO_LARGE)
        return [each for each in routes if each.path[: len(route.path)] != route.path]

    def _cells(self, route: Route, sample: int) -> float:
        """About how many are fetched at its end, if every row has its share of the linked rows."""
        rows, before = float(sample), self.graph.source.count()
        for join, to_many in zip(route.path, route.to_many, strict=True):
            size = self.graph.table(join.table).count()
            rows, before = size * min(rows / max(before, 1), 1) if to_many else min(rows, size), size
        return rows * len(self._source(route.path[-1].table).schema)

    def _source(self, table: str) -> Source:
        """Without the columns that are excluded, unless a link needs them."""
        source = self.graph.source.sibling(table)
        keys = {
            name for link in self.graph.candidates for end, key in link.ends if end == table for name in key
        }
        excluded = {*map(folded, self.options.of(table).exclude)} - {*map(folded, keys)}
        return source.only(name for name in source.schema.names if folded(name) not in excluded)

    def _options(self, table: str) -> Options:
        """For the columns that were fetched."""
        options = self.options.of(table)
        gone = {*map(folded, self.graph.table(table).schema.names)} - {
            *map(folded, self._source(table).schema.names)
        }
        return options.renamed(lambda name: None if folded(name) in gone else name)

    def _foreign_keys(self, table: str) -> set[str]:
        links = (link for route in self.routes for link in route.links)
        return {link.child_key[0] for link in links if link.child == table and len(link.child_key) == 1}


def own_tables(backend: Backend) -> set[str]:
    """pcquery's table and views. They hold answers, and no evidence."""
    places = [each.name[:-1] for each in backend.relations() if each.name[-1] == CONCEPTS_TABLE]
    found = set()
    for place in places:
        found.add(backend.short((*place, CONCEPTS_TABLE)))
        with suppress(DatabaseError):
            found |= {backend.short((*place, name)) for name in store_in(backend, place).names()}
    return found


def unread_tables(source: Source, barred: Collection[str]) -> tuple[str, ...]:
    """Those that are linked with a table of a database, going by declarations and plain names alone."""
    if source.siblings is None or not source.name or is_table_file(source.name):
        return ()
    try:
        links = LinkGraph(source, (), barred).candidates
        ends = (
            {link.child, link.parent} for link in links if link.basis == "declared" or is_plain_guess(link)
        )
        names = {name for each in ends if source.name in each for name in each} - {source.name}
        return tuple(sorted(names - own_tables(source.backend))) if names else ()
    except DatabaseError:
        return ()
