"""The paths along which learning looks, nearest first, within a limit.

The links of each table, checked against its values when that table is first reached.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from itertools import chain

import pyarrow as pa

from pcquery.arrow.arrays import column_type, present, storage_of
from pcquery.arrow.joins import distinct_keys
from pcquery.data.backends.base import Forbidden
from pcquery.data.link_names import is_plain_guess, links_by_name
from pcquery.data.profile.column_names import resolve
from pcquery.data.source import Siblings, Source
from pcquery.errors import DatabaseError, InputError
from pcquery.rules.columns import Column
from pcquery.rules.links import MAX_JOINS, Join, Link, Route, can_join
from pcquery.sql.nodes import split_name

_GLIMPSE = 50_000  # rows, in which a key that repeats will show
_MIN_DIFFERENT = 0.9  # the share of a parent's keys that differ, below which it is no lookup
_PROBED_KEYS = 200
_MIN_FOUND = 0.6  # of those, for a guess to fit
_MAX_PROBES = 400  # guesses that are checked


@dataclass(frozen=True)
class LinkEnd:
    """A link, seen from one of its ends."""

    link: Link
    join: Join
    to_many: bool


@dataclass
class LinkGraph:
    source: Source
    given: Sequence[Link]
    barred: Collection[str]  # tables that are never evidence
    skipped: dict[str, str] = field(default_factory=dict)  # tables, and why
    _known: dict[Link, list[tuple[str, LinkEnd]]] = field(
        default_factory=dict
    )  # each edge with where it starts
    _shares: dict[tuple[str, tuple[str, ...]], float] = field(default_factory=dict)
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
        """Nothing is guessed for a table that declares its keys, nor for a column that has a link."""
        tables = {**self.siblings.columns(), self.main: self.source.schema.names}
        declared = [_as_spelled(tables, link) for link in self.siblings.declared()]
        stated = list({link.ends: link for link in (*self._composed(), *declared)}.values())
        declaring = {link.child for link in declared}
        used = {(link.child, link.child_key) for link in stated}
        pairs = {frozenset((link.child, link.parent)) for link in stated}
        guessed = [
            link
            for link in links_by_name(
                {name: each for name, each in tables.items() if name not in self.barred}
            )
            if link.child not in declaring
            and (link.child, link.child_key) not in used
            and frozenset((link.child, link.parent)) not in pairs
        ]
        links = [*sorted(stated, key=lambda link: (link not in self.given, link.text)), *guessed]
        return [link for link in links if link.child not in self.barred and link.parent not in self.barred]

    def edges(self, table: str) -> list[LinkEnd]:
        """Links that were given come first."""
        links = [link for link in self.candidates if table in (link.child, link.parent)]
        edges = [
            edge for link in links for start, edge in self._edges(link) if start == table and edge.join.table
        ]
        return [replace(edge, join=replace(edge.join, name=_name(table, edge, edges))) for edge in edges]

    def beyond(self, tables: Collection[str]) -> set[str]:
        """Those that further links lead to from these, going by declarations and plain names."""
        links = [
            {link.child, link.parent}
            for link in self.candidates
            if self._known.get(link, link.basis != "guessed" or is_plain_guess(link))
        ]
        found = {*tables}
        while more := {table for ends in links if ends & found for table in ends} - found:
            found |= more
        return found - {*tables}

    def _composed(self) -> list[Link]:
        """Links between two tables that only together find one row are the parts of one key."""
        parts, links = defaultdict(list), []
        for link in self.given:
            if any(self._different(*end) >= _MIN_DIFFERENT for end in link.ends):
                links.append(link)
            else:
                parts[link.child, link.parent].append(link)
        for (child, parent), each in parts.items():
            own, other = (
                tuple(chain(*keys)) for keys in zip(*((k.child_key, k.parent_key) for k in each), strict=True)
            )
            links += [Link(child, own, parent, other, "given")] if len(set(other)) == len(other) else each
        return links

    def _edges(self, link: Link) -> list[tuple[str, LinkEnd]]:
        if link not in self._known:
            try:
                self._known[link] = self._checked(link)
            except (DatabaseError, InputError) as error:
                if link.basis == "given":
                    raise
                self._known[link] = []
                if link.basis == "declared" or isinstance(error, DatabaseError):
                    reason = (
                        "you may not read it"
                        if isinstance(error, Forbidden)
                        else "its link cannot be followed"
                    )
                    self.skipped[link.parent if link.child == self.main else link.child] = reason
        return self._known[link]

    def _checked(self, link: Link) -> list[tuple[str, LinkEnd]]:
        own, other = self._key(link.child, link.child_key), self._key(link.parent, link.parent_key)
        for left, right in zip(own, other, strict=True):
            if not can_join(left, right):
                raise InputError(
                    f"The link {link.text} joins {left.type} with {right.type} values; cast one of them."
                )
        up, is_lookup = Join(link.parent, link.parent, own, other), True
        if link.basis == "guessed" and not self._fits(link):
            return []
        if link.basis == "given":
            is_lookup = self._different(link.parent, link.parent_key) >= _MIN_DIFFERENT
            if self._is_backwards(link):
                return self._checked(link.turned())
        down = Join(link.child, link.child, other, own)
        return [(link.child, LinkEnd(link, up, not is_lookup)), (link.parent, LinkEnd(link, down, True))]

    def _is_backwards(self, link: Link) -> bool:
        """Whether the parent was written first."""
        child, parent = (
            self._different(link.child, link.child_key),
            self._different(link.parent, link.parent_key),
        )
        if not child == 1 > parent:
            return False
        return parent < _MIN_DIFFERENT or self.table(link.parent).count() > self.table(link.child).count()

    def _key(self, table: str, names: Sequence[str]) -> tuple[Column, ...]:
        schema = self.table(table).schema
        fields = [schema.field(resolve(name, schema)) for name in names]
        return tuple(Column(each.name, column_type(each) or "nested", storage_of(each)) for each in fields)

    def _fits(self, link: Link) -> bool:
        """The parent's key never repeats, and holds most of the child's. A column gets one parent."""
        for likelier in self.candidates[: self.candidates.index(link)]:
            if (likelier.child, likelier.child_key) == (link.child, link.child_key):
                self._edges(likelier)
        taken = (edge.link for edges in self._known.values() for _, edge in edges)
        if any(
            each.ends == link.ends or (each.child, each.child_key) == (link.child, link.child_key)
            for each in taken
        ):
            return False
        if self._probes >= _MAX_PROBES:
            self.skipped.setdefault(link.parent if link.child == self.main else link.child, TOO_MANY_TABLES)
            return False
        if self._different(link.parent, link.parent_key) < 1:
            return False
        self._probes += 1
        [column], [key] = link.child_key, link.parent_key
        [values] = distinct_keys([present(self._glimpse(link.child, link.child_key)[column])])
        probed = values[:: len(values) // _PROBED_KEYS + 1].to_pylist()
        return bool(probed) and self.table(link.parent).lookup(key, probed).count() >= _MIN_FOUND * len(
            probed
        )

    def _different(self, table: str, key: tuple[str, ...]) -> float:
        """About what share of a key's values are different ones."""
        if set(key) == set(self.table(table).primary_key):
            return 1.0
        if (table, key) not in self._shares:
            rows = self._glimpse(table, key).drop_null()
            different = distinct_keys([present(cells) for cells in rows.columns])
            self._shares[table, key] = len(different[0]) / len(rows) if len(rows) else 1.0
        return self._shares[table, key]

    def _glimpse(self, table: str, key: Sequence[str]) -> pa.Table:
        return self.table(table).only(key).head(_GLIMPSE)


TOO_MANY_TABLES = "past the limit of the search; exclude others, or name its link with --link"


def _as_spelled(tables: Iterable[str], link: Link) -> Link:
    """A declaration may spell its parent in another letter case."""
    alike = [name for name in tables if name.casefold() == link.parent.casefold()]
    return link if link.parent in alike or not alike else replace(link, parent=alike[0])


def _name(table: str, edge: LinkEnd, edges: Sequence[LinkEnd]) -> str:
    """The table's own name, unless there are several ways to it: then `origin`, or `flights_by_origin`."""
    target, is_up = edge.join.table, edge.link.child == table and not edge.to_many
    bare = split_name(target)[-1]
    if target != table and sum(each.join.table == target for each in edges) == 1:
        return bare
    role = "_".join(re.sub(r"(?<=.)(_(?i:id|key|code)|I[dD])$", "", name) for name in edge.link.child_key)
    return role if is_up else f"{bare}_by_{role}"


MAX_ROUTES = 150
_LEVEL_SHARE = 2 / 3  # of the room that is left, which routes of one length may take from longer ones
_TOO_FAR = "too far from this table"
_BRIDGE_COLUMNS = 1  # that a table may have besides its keys, and still be a mere bridge


def find_routes(graph: LinkGraph, is_open: Callable[[Link], bool]) -> list[Route]:
    """Each start of a route is one too. `is_open` says whether a link may be followed."""
    edges = cache(lambda table: [edge for edge in graph.edges(table) if is_open(edge.link)])

    def is_bridge(table: str) -> bool:
        keys = {column.name for edge in edges(table) for column in edge.join.own}
        return len(graph.table(table).schema) - len(keys) <= _BRIDGE_COLUMNS

    def makes_sense(route: Route, edge: LinkEnd) -> bool:
        if not route.path:
            return True
        tables, target = [graph.main, *(join.table for join in route.path)], edge.join.table
        if edge.link == route.links[-1] and edge.join.own == route.path[-1].other:
            # Back to where it came from: only from a grandchild, to test its order's date and the like.
            return not edge.to_many and route.to_many[-2:] == (True, True)
        came_down = route.to_many[-1]
        if (
            target in tables[:-1]
            and target != tables[-1]
            and not (came_down and target == tables[-2] and not edge.to_many)
        ):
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
        """Links that were given, and then tables that many others are linked with."""
        return route.links[-1].basis != "given", -degrees[route.path[-1].table]

    degrees = Counter(table for link in graph.candidates for table in (link.child, link.parent))
    found: list[Route] = []
    level = [Route()]
    for length in range(1, MAX_JOINS + 1):
        room = int((MAX_ROUTES - len(found)) * (_LEVEL_SHARE if length < MAX_JOINS else 1))
        level = list(extended(level))
        if len(level) > room:
            level.sort(key=priority)
            for route in level[room:]:
                graph.skipped.setdefault(route.path[-1].table, TOO_MANY_TABLES)
        found += (level := level[:room])
    for table in graph.beyond({route.path[-1].table for route in found}):
        graph.skipped.setdefault(table, _TOO_FAR)
    return found
