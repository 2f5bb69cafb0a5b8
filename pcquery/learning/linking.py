"""What learning reads across links: which routes, with which options, and how many of their rows."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type, plain
from pcquery.arrow.joins import LinkedRows
from pcquery.concept.options import Options
from pcquery.data.fetching import Fetcher, TooManyRows
from pcquery.data.link_graph import LinkGraph, find_routes
from pcquery.data.link_names import given_links
from pcquery.data.profile.contents import Texts, are_codes
from pcquery.data.profile.mentions import parent_column, stored_names
from pcquery.data.source import Source
from pcquery.data.vectors.table import vector_tables
from pcquery.errors import DatabaseError, InputError
from pcquery.files.opening import is_table_file
from pcquery.learning.answer_lists import AnswerLists, LabelledRows
from pcquery.learning.features.choice import Features
from pcquery.learning.features.linked.summaries import LinkedChooser
from pcquery.limits import SAMPLE_BYTES
from pcquery.notices import option, progress, warn
from pcquery.rules.links import Link, Route
from pcquery.rules.text import folded, printable
from pcquery.rules.time_index import TimeIndex
from pcquery.rules.typed_names import matching_names, unknown_name
from pcquery.sql.names import join_name
from pcquery.views.store import stores_of

LINKED_CELLS = 16_000_000  # the linked rows of the sample may have so many cells in all
_MIN_SAMPLE = 500  # a table that has too many linked rows even for a sample of this size is skipped
_MIN_TEXT_SAMPLE = 50  # and so is one that has too much text even for this size
_CELL_BYTES = 16
_SKEW = 3  # a table may turn out to be this many times its expected size

# These are reasons in a report, for skipping a table or for leaving a column out.
_TOO_LARGE = "too many rows or too much text for each row of the table; sum them up in a view, and link that"
_EXCLUDED_KEY = "its key is excluded"
_ANSWERS = "a list of the examples or of a view's rows; to use it anyway, name its link"
_READ_BY_NAME = "read by name, through its link"


@dataclass(frozen=True)
class TableOptions:
    """The options that name columns, sorted by table: ``orders.note`` becomes ``note`` for ``orders``."""

    main: Options  # those of the table that is learned on
    name: str  # that table's name
    linked: dict[str, Options] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()  # whole tables
    only_named: bool = False  # whether `columns` names linked ones, so that no others are used

    @classmethod
    def split(cls, options: Options, source: Source) -> "TableOptions":
        own = source.siblings.own_name() if source.siblings else ""
        options = replace(
            options, time_index=tuple(_own_or_whole(name, source) for name in options.time_index)
        )
        if not options.related:
            return cls(options, own)
        asked = options.columns or ()
        tables, columns = {}, {}
        of_columns = (*options.roles, *options.rolling, *options.time_index)
        for name in (*asked, *options.exclude, *of_columns, *options.group, *options.meaning):
            tables[name], columns[name] = split_table_name(name, source, options)

        def of_table(table: str) -> Options:
            return options.renamed(lambda name: columns[name] if tables[name] == table else None)

        for name in of_columns:
            if not columns[name]:
                raise InputError(f"{name!r} is a table; name one of its columns, as in {name}.column.")
        if other := [name for name in options.meaning if tables[name] != own or not columns[name]]:
            raise InputError(
                f"{option('meaning')} takes the table's own columns, and {other[0]!r} is none; learn from a "
                "view that joins it."
            )
        whole = {tables[name] for name in asked if not columns[name]}
        only_named = any(tables[name] != own for name in asked)
        linked = {
            table: _for_linked_rows(of_table(table), only_named and table not in whole)
            for table in set(tables.values()) - {own}
        }
        excluded = frozenset(tables[name] for name in options.exclude if not columns[name]) - {own}
        return cls(of_table(own), own, linked=linked, excluded=excluded, only_named=only_named)

    def of(self, table: str) -> Options:
        """Return the options for the rows that a link leads to, which may be in the main table again."""
        if table == self.name:
            return _for_linked_rows(self.main, self.main.columns is not None)
        if table in self.linked:
            return self.linked[table]
        return _for_linked_rows(replace(self.main.renamed(lambda _: None), columns=()), self.only_named)


def _own_or_whole(name: str, source: Source) -> str:
    """Strip the table from a name such as ``accounts.joined``, if it means the source's own column."""
    table, _, column = name.rpartition(".")
    if (
        not table
        or matching_names(name, source.schema.names)
        or not matching_names(column, source.schema.names)
    ):
        return name
    with suppress(InputError):
        if source.siblings and source.siblings.named(table) != source.siblings.own_name():
            return name
        return column
    return name if source.name and not is_table_file(source.name) else column


def split_table_name(name: str, source: Source, options: Options) -> tuple[str, str]:
    """Split a name into a table and its column or field. The latter is empty if the whole table is meant."""
    assert source.siblings is not None
    siblings, schema = source.siblings, source.schema
    if name in options.derive or matching_names(name, schema.names):
        return siblings.own_name(), name
    cuts = [len(name), *(place for place, mark in enumerate(name) if mark == ".")]
    for cut in cuts:
        if name[cut:] and matching_names(name[:cut], [siblings.own_name()]):
            return siblings.own_name(), name[cut + 1 :]
        try:
            table = siblings.named(name[:cut])
        except InputError:
            continue
        if column := name[cut + 1 :]:
            stored_names([column], siblings.source(table).schema)  # refuses an unknown column
        return table, column
    if parent_column(name, schema):
        return siblings.own_name(), name
    tables = siblings.columns()
    known = [*schema.names, *tables, *(f"{table}.{column}" for table in tables for column in tables[table])]
    raise unknown_name(name, known, "column or table")


def _for_linked_rows(options: Options, only_named: bool) -> Options:
    """Keep just the options that say how to read a table's columns. Formulas do not reach across links."""
    titles = set(options.derive)
    options = options.renamed(lambda name: None if name in titles else name)
    return Options(
        columns=options.columns if only_named else None,
        exclude=options.exclude,
        roles=options.roles,
        rolling=options.rolling,
        today=options.today,
        as_of=options.as_of,
        time_index=options.time_index,
        plain=options.plain,
    )


@dataclass(frozen=True)
class Linking:
    """The routes that learning follows. Those that turn out too large are dropped step by step."""

    graph: LinkGraph
    options: TableOptions
    routes: list[Route]
    time_indexes: tuple[TimeIndex, ...] = ()  # of the tables, if the examples have dates
    _row_bytes: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        source: Source,
        options: TableOptions,
        links: Sequence[str],
        named: Sequence[str],
        labelled: LabelledRows,
    ) -> "Linking":
        """Find the routes. `named` are the table's own columns that picked the examples."""
        progress("Looking for links")
        barred = {*options.excluded, *own_tables(source)}
        graph = LinkGraph(source, given_links(links, source), barred)

        copies = set(AnswerLists(graph, labelled, options.excluded).copies())
        graph.skipped |= dict.fromkeys(copies, _ANSWERS)

        def is_open(link: Link) -> bool:
            """Refuse a link through an excluded column too, since the parent would tell what that holds."""
            if copies & {link.child, link.parent}:
                return False
            closed = [*options.of(link.child).exclude, *(named if link.child == graph.main else ())]
            if not any(matching_names(name, link.child_key) for name in closed):
                return True
            graph.skipped.setdefault(link.child if link.parent == graph.main else link.parent, _EXCLUDED_KEY)
            return False

        routes = find_routes(graph, is_open)
        if not (routes or copies):
            example = option("links", "orders.user_id=users.id")
            warn(f"No table seems linked with this one; name a link, as in {example}.")
        main = replace(options.main, exclude=(*options.main.exclude, *named))
        return cls(graph, replace(options, main=main), routes)

    @property
    def links(self) -> tuple[Link, ...]:
        """List the links that are followed, as a report shows them."""
        used = dict.fromkeys(route.links[-1] for route in self.routes)
        return tuple(replace(link, child=link.child or "data", parent=link.parent or "data") for link in used)

    @property
    def skipped(self) -> tuple[tuple[str, str], ...]:
        """List the linked tables that no route reads, each with the reason."""
        read = {self.graph.main, *(route.path[-1].table for route in self.routes)}
        return tuple(sorted((table, why) for table, why in self.graph.skipped.items() if table not in read))

    def sized(self, rows: int, most: int) -> tuple["Linking", int]:
        """Keep the routes that there is room for, and return the largest sample size that they allow.

        The table has so many `rows`, and `most` is the size that the sample would have without links.
        """
        routes, size = self.routes, min(most, rows)
        for load, least in (self._cell_load, min(size, _MIN_SAMPLE)), (self._text_load, _MIN_TEXT_SAMPLE):
            while sum(loads := [load(route, min(size, least)) for route in routes]) > 1:
                routes = self._drop(routes, routes[int(np.argmax(loads))])
            # What is linked through a parent does not shrink with the sample, and must leave room.
            while size > least and sum(load(route, size) for route in routes) > 1:
                size = max(least, size * 4 // 5)
        return replace(self, routes=routes), size if size < rows else most

    def not_through(self, columns: Collection[str]) -> "Linking":
        """Drop the routes that leave the table by one of these columns."""
        routes = [route for route in self.routes if all(key.name not in columns for key in route.path[0].own)]
        return replace(self, routes=routes)

    def load(self, sample: int) -> float:
        """Estimate the share of the room for linked rows that a sample of this size takes."""
        loads = self._cell_load, self._text_load
        return max(sum(load(route, sample) for route in self.routes) for load in loads)

    def fetched(self, rows: pa.Table, sampled: int) -> tuple["Linking", LinkedRows]:
        """Fetch the linked rows of `rows`, of which so many are the sample and the others are labelled."""
        fetcher = Fetcher(
            self.graph.source, rows, cache(self._source), _SKEW * LINKED_CELLS * len(rows) // max(sampled, 1)
        )
        routes, announce = self.routes, cache(lambda table: progress(f"Reading {printable(table)}"))
        for route in self.routes:
            if route in routes:
                announce(route.path[-1].table)
                try:
                    fetcher.table_at(route.path)
                except TooManyRows:
                    routes = self._drop(routes, route)
        return replace(self, routes=routes), LinkedRows(fetcher.table_at)

    def with_features(
        self,
        features: Features,
        linked: LinkedRows,
        sample: pa.Table,
        examples: pa.Table,
        weights: np.ndarray,
    ) -> Features:
        """Add the features across links, and drop each of the table's ids for which a lookup has a name."""
        found = LinkedChooser(
            linked=linked,
            sample=sample,
            examples=examples,
            weights=weights,
            options_of=self._options,
            keys_of=self._foreign_keys,
            pointers_of=self.graph.pointers,
            time_indexes=self.time_indexes,
        ).choose(self.routes)
        asked = [*self.options.main.roles, *(self.options.main.columns or ())]
        used = {column.name for feature in features.given for column in feature.columns}
        ids = [
            name
            for name in sorted(found.named_keys & used)
            if not matching_names(name, asked)
            and (column_type(sample.schema.field(name)) != "text" or are_codes(Texts.of(plain(sample[name]))))
        ]
        left_out = [*features.left_out, *((name, _READ_BY_NAME) for name in ids)]
        return replace(features.without(ids), left_out=left_out, linked=found)

    def _drop(self, routes: list[Route], large: Route) -> list[Route]:
        """Drop a route that is too large, and those that go on from it."""
        self.graph.skipped.setdefault(large.path[-1].table, _TOO_LARGE)
        return [route for route in routes if route.path[: len(large.path)] != large.path]

    def _cell_load(self, route: Route, sample: int) -> float:
        """Estimate the share of `LINKED_CELLS` that a route takes, if rows share linked rows evenly."""
        rows, before = float(sample), self.graph.source.count()
        for join, to_many in zip(route.path, route.to_many, strict=True):
            size = self.graph.table(join.table).count()
            rows = size * min(rows / max(before, 1), 1) if to_many else min(rows, size)
            before = size
        return rows * len(self._source(route.path[-1].table).schema) / LINKED_CELLS

    def _text_load(self, route: Route, sample: int) -> float:
        """Estimate the share of `SAMPLE_BYTES` that a route's texts take. A parent's count once a child."""
        rows, before = float(sample), self.graph.source.count()
        for join, to_many in zip(route.path, route.to_many, strict=True):
            size = self.graph.table(join.table).count()
            rows, before = rows * size / max(before, 1) if to_many else rows, size
        return rows * self._long_bytes(route.path[-1].table) / SAMPLE_BYTES

    def _long_bytes(self, table: str) -> float:
        """Return the bytes of a table's average row, less those that its cells are allowed for as cells."""
        if table not in self._row_bytes:
            source = self._source(table)
            self._row_bytes[table] = max(source.row_bytes() - _CELL_BYTES * len(source.schema), 0)
        return self._row_bytes[table]

    def _source(self, table: str) -> Source:
        """Open a linked table without its excluded columns, other than its keys and its time index."""
        source = self.graph.source.sibling(table)
        keys = {
            name for link in self.graph.candidates for end, key in link.ends if end == table for name in key
        }
        keys |= {
            column.name for one in self.time_indexes if one.table == table for column in one.when.columns
        }
        excluded = {*map(folded, self.options.of(table).exclude)} - {*map(folded, keys)}
        return source.only(name for name in source.schema.names if folded(name) not in excluded)

    def _options(self, table: str) -> Options:
        """Return a table's options, without the names of columns that were not fetched."""
        stored, fetched = self.graph.table(table).schema.names, self._source(table).schema.names
        gone = {*map(folded, stored)} - {*map(folded, fetched)}
        return self.options.of(table).renamed(lambda name: None if folded(name) in gone else name)

    def _foreign_keys(self, table: str) -> set[str]:
        links = (link for route in self.routes for link in route.links)
        return {link.child_key[0] for link in links if link.child == table and len(link.child_key) == 1}


def own_tables(source: Source) -> set[str]:
    """Name pcquery's own tables and views, which hold answers or vectors, and so are no evidence."""
    names, found = vector_tables(source.backend), set()
    for store in stores_of(source.backend):
        names.append(store.name)
        with suppress(DatabaseError):
            names += [(*store.name[:-1], name) for name in store.names()]
    for name in names:
        if source.siblings and source.backend.find(name):
            found.add(source.siblings.named(join_name(name)))
    return found


def unread_tables(source: Source, barred: Collection[str]) -> tuple[str, ...]:
    """Name the tables that seem linked with a database's table, by declarations and plain names alone."""
    if source.siblings is None or not source.name or is_table_file(source.name):
        return ()
    try:
        graph = LinkGraph(source, (), barred)
        ends = ({link.child, link.parent} for link in graph.candidates if graph.is_plain(link))
        names = {name for pair in ends if source.name in pair for name in pair} - {source.name}
        return tuple(sorted(names - own_tables(source))) if names else ()
    except DatabaseError:
        return ()
