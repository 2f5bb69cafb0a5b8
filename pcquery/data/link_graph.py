"""The links between tables, and the routes along them that learning follows.

A link is given, declared or guessed. Checking one against the values costs queries, so that is put off until
a route first reaches one of its tables.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import pyarrow as pa

from pcquery.arrow.arrays import present
from pcquery.arrow.joins import distinct_keys
from pcquery.data.backends.base import Forbidden
from pcquery.data.link_names import is_plain_guess, links_by_name
from pcquery.data.profile.column_names import column_named
from pcquery.data.source import Siblings, Source
from pcquery.errors import DatabaseError, InputError
from pcquery.notices import option
from pcquery.rules.columns import Column
from pcquery.rules.links import MAX_JOINS, Join, Link, Route, can_join
from pcquery.rules.typed_names import find_name
from pcquery.sql.names import split_name

MAX_ROUTES = 150
_LEVEL_SHARE = 2 / 3  # routes of one length may take this share of the room that is left
_BRIDGE_COLUMNS = 1  # a table with no more than this besides its keys is a mere bridge

_GLIMPSE_ROWS = 50_000  # a key that repeats will show in so many rows
_MIN_DISTINCT = 0.9  # a link is a lookup only if this share of the parent's keys are distinct
_PROBED_KEYS = 200  # so many of a child's keys are looked up to check a guess
_MIN_FOUND = 0.6  # the share of those that the parent must hold
_MAX_PROBES = 400  # no more guesses than this are checked


@dataclass(frozen=True)
class Edge:
    """A link, followed from one of its ends."""

    start: str  # the table at that end
    link: Link
    join: Join
    to_many: bool


@dataclass
class LinkGraph:
    """The tables beside a source and the links between them, checked as they are needed."""

    source: Source
    given: Sequence[Link]
    barred: Collection[str]  # tables that are never evidence
    skipped: dict[str, str] = field(default_factory=dict)  # why each table was not followed
    _checked: dict[Link, list[Edge]] = field(default_factory=dict)  # a link that does not fit has no edges
    _distinct_shares: dict[tuple[str, tuple[str, ...]], float] = field(default_factory=dict)
    _probes: int = 0

    @property
    def siblings(self) -> Siblings:
        assert self.source.siblings is not None
        return self.source.siblings

    @cached_property
    def main(self) -> str:
        return self.siblings.own_name()

    def table(self, name: str) -> Source:
        return self.source if name == self.main else self.source.sibling(name)

    @cached_property
    def candidates(self) -> list[Link]:
        """List the links before any is checked: the given ones, the declared ones, and then guesses.

        Nothing is guessed for a table that declares its keys, nor for a column that has a link.
        """
        tables = {**self.siblings.columns(), self.main: self.source.schema.names}
        declared = [  # a declaration may spell its parent in another letter case
            replace(link, parent=find_name(link.parent, tables) or link.parent)
            for link in self.siblings.declared()
        ]
        stated = list({link.ends: link for link in (*self._merge_given(), *declared)}.values())
        declaring = {link.child for link in declared}
        used = {(link.child, link.child_key) for link in stated}
        pairs = {frozenset((link.child, link.parent)) for link in stated}
        allowed = {name: columns for name, columns in tables.items() if name not in self.barred}
        guessed = [
            link
            for link in links_by_name(allowed)
            if link.child not in declaring
            and (link.child, link.child_key) not in used
            and frozenset((link.child, link.parent)) not in pairs
        ]
        links = [*sorted(stated, key=lambda link: (link not in self.given, link.text)), *guessed]
        return [link for link in links if link.child not in self.barred and link.parent not in self.barred]

    def edges(self, table: str) -> list[Edge]:
        """Return the edges that start at a table, those of given links first."""
        links = [link for link in self.candidates if table in (link.child, link.parent)]
        both_ways = (edge for link in links for edge in self._edges_of(link))
        edges = [edge for edge in both_ways if edge.start == table and edge.join.table]
        return [replace(edge, join=replace(edge.join, name=_name_edge(edge, edges))) for edge in edges]

    def beyond(self, tables: Collection[str]) -> set[str]:
        """Return the further tables that links lead to from these. A plain guess counts unchecked."""
        links = [
            {link.child, link.parent}
            for link in self.candidates
            if self._checked.get(link, link.basis != "guessed" or is_plain_guess(link))
        ]
        found = {*tables}
        while more := {table for ends in links if ends & found for table in ends} - found:
            found |= more
        return found - {*tables}

    def _merge_given(self) -> list[Link]:
        """Merge the given links between two tables into one key, if only together they find a row."""
        partial, links = defaultdict(list), []
        for link in self.given:
            if any(self.distinct_share(*end) >= _MIN_DISTINCT for end in link.ends):
                links.append(link)
            else:
                partial[link.child, link.parent].append(link)
        for (child, parent), parts in partial.items():
            child_key = tuple(name for part in parts for name in part.child_key)
            parent_key = tuple(name for part in parts for name in part.parent_key)
            if len(set(parent_key)) == len(parent_key):
                links.append(Link(child, child_key, parent, parent_key, "given"))
            else:
                links += parts
        return links

    def _edges_of(self, link: Link) -> list[Edge]:
        """Check a link once. A given link that fails is refused, while any other is only skipped."""
        if link not in self._checked:
            try:
                self._checked[link] = self._check(link)
            except (DatabaseError, InputError) as error:
                if link.basis == "given":
                    raise
                self._checked[link] = []
                if isinstance(error, Forbidden):
                    self.skipped[self._far_end(link)] = "you may not read it"
                elif link.basis == "declared" or isinstance(error, DatabaseError):
                    self.skipped[self._far_end(link)] = "its link cannot be followed"
        return self._checked[link]

    def _far_end(self, link: Link) -> str:
        return link.parent if link.child == self.main else link.child

    def _check(self, link: Link) -> list[Edge]:
        """Return the link's two edges, or none if it is a guess that the values do not bear out."""
        own, other = self._key(link.child, link.child_key), self._key(link.parent, link.parent_key)
        for left, right in zip(own, other, strict=True):
            if not can_join(left, right):
                raise InputError(
                    f"The link {link.text} joins {left.type} with {right.type} values; cast one of them."
                )
        if link.basis == "guessed" and not self._guess_fits(link):
            return []
        is_lookup = True
        if link.basis == "given":
            if self._is_backwards(link):
                return self._check(link.turned())
            is_lookup = self.distinct_share(link.parent, link.parent_key) >= _MIN_DISTINCT
        return [
            Edge(link.child, link, Join(link.parent, link.parent, own, other), to_many=not is_lookup),
            Edge(link.parent, link, Join(link.child, link.child, other, own), to_many=True),
        ]

    def _is_backwards(self, link: Link) -> bool:
        """Tell whether the user wrote the parent first."""
        child = self.distinct_share(link.child, link.child_key)
        parent = self.distinct_share(link.parent, link.parent_key)
        if not child == 1 > parent:
            return False
        return parent < _MIN_DISTINCT or self.table(link.parent).count() > self.table(link.child).count()

    def _key(self, table: str, names: Sequence[str]) -> tuple[Column, ...]:
        return tuple(column_named(name, self.table(table).schema) for name in names)

    def _guess_fits(self, link: Link) -> bool:
        """Tell whether the parent's key never repeats, and holds most of the child's values."""
        if self._is_taken(link):
            return False
        if self._probes >= _MAX_PROBES:
            self.skipped.setdefault(self._far_end(link), _past_the_limit())
            return False
        if self.distinct_share(link.parent, link.parent_key) < 1:
            return False
        self._probes += 1
        [column], [key] = link.child_key, link.parent_key
        [values] = distinct_keys([present(self._glimpse(link.child, link.child_key)[column])])
        probed = values[:: len(values) // _PROBED_KEYS + 1].to_pylist()
        if not probed:
            return False
        return self.table(link.parent).lookup(key, probed).count() >= _MIN_FOUND * len(probed)

    def _is_taken(self, guess: Link) -> bool:
        """Tell whether the guess repeats a link that fits, or its column has a likelier parent that does."""
        column = guess.child, guess.child_key
        for likelier in self.candidates[: self.candidates.index(guess)]:
            if (likelier.child, likelier.child_key) == column:
                self._edges_of(likelier)
        fitting = (edge.link for edges in self._checked.values() for edge in edges)
        return any(link.ends == guess.ends or (link.child, link.child_key) == column for link in fitting)

    def distinct_share(self, table: str, key: tuple[str, ...]) -> float:
        """Estimate the share of a key's values that are distinct."""
        if set(key) == set(self.table(table).primary_key):
            return 1.0
        if (table, key) not in self._distinct_shares:
            rows = self._glimpse(table, key).drop_null()
            distinct = distinct_keys([present(cells) for cells in rows.columns])
            self._distinct_shares[table, key] = len(distinct[0]) / len(rows) if len(rows) else 1.0
        return self._distinct_shares[table, key]

    def _glimpse(self, table: str, key: Sequence[str]) -> pa.Table:
        return self.table(table).only(key).head(_GLIMPSE_ROWS)


def find_routes(graph: LinkGraph, is_open: Callable[[Link], bool]) -> list[Route]:
    """Find the routes from the main table, the shortest first, up to `MAX_ROUTES`.

    Every prefix of a route is listed too. `is_open` says whether a link may be followed.
    """
    edges = cache(lambda table: [edge for edge in graph.edges(table) if is_open(edge.link)])
    degrees = Counter(table for link in graph.candidates for table in (link.child, link.parent))

    def is_bridge(table: str) -> bool:
        keys = {column.name for edge in edges(table) for column in edge.join.own}
        return len(graph.table(table).schema) - len(keys) <= _BRIDGE_COLUMNS

    def makes_sense(route: Route, edge: Edge) -> bool:
        """Tell whether a route may go on along an edge. "Down" is from a parent to its many children."""
        if not route.path:
            return True
        tables, target = [graph.main, *(join.table for join in route.path)], edge.join.table
        if edge.link == route.links[-1] and edge.join.own == route.path[-1].other:
            # Only a grandchild may turn back, so that a filter on order lines can test the order's date.
            return not edge.to_many and route.to_many[-2:] == (True, True)
        came_down = route.to_many[-1]
        is_second_parent = came_down and target == tables[-2] and not edge.to_many
        if target in tables[:-1] and target != tables[-1] and not is_second_parent:
            return False
        if edge.to_many and not came_down and any(route.to_many):  # down, up and down again multiplies rows
            return is_bridge(tables[-2])
        return not edge.to_many or came_down or len(route.path) == 1

    def extended(routes: Sequence[Route]) -> Iterator[Route]:
        for route in routes:
            for edge in edges(route.path[-1].table if route.path else graph.main):
                if makes_sense(route, edge):
                    yield Route(
                        (*route.path, edge.join), (*route.links, edge.link), (*route.to_many, edge.to_many)
                    )

    def priority(route: Route) -> tuple[bool, int]:
        """Put given links first, and then tables that many others are linked with."""
        return route.links[-1].basis != "given", -degrees[route.path[-1].table]

    found: list[Route] = []
    level = [Route()]
    for length in range(1, MAX_JOINS + 1):
        room = int((MAX_ROUTES - len(found)) * (_LEVEL_SHARE if length < MAX_JOINS else 1))
        level = list(extended(level))
        if len(level) > room:
            level.sort(key=priority)
            for route in level[room:]:
                graph.skipped.setdefault(route.path[-1].table, _past_the_limit())
            level = level[:room]
        found += level
    for table in graph.beyond({route.path[-1].table for route in found}):
        graph.skipped.setdefault(table, "too far from this table")
    return found


def _past_the_limit() -> str:
    return f"past the limit of the search; exclude others, or name its link with {option('links')}"


def _name_edge(edge: Edge, siblings: Sequence[Edge]) -> str:
    """Name an edge after its table or, if several lead there, as ``origin`` or ``flights_by_origin``."""
    target, is_up = edge.join.table, edge.link.child == edge.start and not edge.to_many
    bare = split_name(target)[-1]
    if target != edge.start and sum(other.join.table == target for other in siblings) == 1:
        return bare
    role = "_".join(re.sub(r"(?<=.)(_(?i:id|key|code)|I[dD])$", "", name) for name in edge.link.child_key)
    return role if is_up else f"{bare}_by_{role}"
