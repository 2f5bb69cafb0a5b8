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
from pcquery.data.link_guesses import Guess, Schema
from pcquery.data.profile.column_names import column_named
from pcquery.data.profile.contents import FEW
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
    _parents: dict[tuple[str, tuple[str, ...]], Link | None] = field(default_factory=dict)  # by column
    _misfits: set[Link] = field(default_factory=set)  # the guesses that the values speak against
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
    def _tables(self) -> dict[str, list[str]]:
        return {**self.siblings.columns(), self.main: self.source.schema.names}

    @cached_property
    def _guesses(self) -> dict[Link, Guess]:
        """Guess links among all the tables, as even a barred one shows what a column points at."""
        return {guess.link: guess for guess in Schema(self._tables).guesses()}

    def is_plain(self, link: Link) -> bool:
        """Tell whether a link is likely enough without a look at its values."""
        return link.basis != "guessed" or self._guesses[link].is_plain

    def pointers(self, table: str) -> set[str]:
        """Name a table's columns that point at rows, whether or not their link is followed.

        A column that is called after a table does so unless its values have shown otherwise.
        """
        named = (
            link for link, guess in self._guesses.items() if guess.is_named and link not in self._misfits
        )
        links = (*self.siblings.declared(), *named)
        return {link.child_key[0] for link in links if link.child == table and len(link.child_key) == 1}

    @cached_property
    def candidates(self) -> list[Link]:
        """List the links before any is checked: the given ones, the declared ones, and then guesses.

        Nothing is guessed for a table that declares its keys, nor for a column that has a link.
        """
        declared = [  # a declaration may spell its parent in another letter case
            replace(link, parent=find_name(link.parent, self._tables) or link.parent)
            for link in self.siblings.declared()
        ]
        stated = list({link.ends: link for link in (*self._merge_given(), *declared)}.values())
        declaring = {link.child for link in declared}
        used = {(link.child, link.child_key) for link in stated}
        pairs = {frozenset((link.child, link.parent)) for link in stated}
        guessed = [
            link
            for link in self._guesses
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
            if self._checked.get(link, self.is_plain(link))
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
                self._skip_for(error, link)
        return self._checked[link]

    def _skip_for(self, error: DatabaseError | InputError, link: Link) -> None:
        if isinstance(error, Forbidden):
            self.skipped[self._far_end(link)] = "you may not read it"
        elif link.basis == "declared" or isinstance(error, DatabaseError):
            self.skipped[self._far_end(link)] = "its link cannot be followed"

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
        if link.basis == "guessed" and not self._is_best_guess(link):
            return []
        is_lookup = True
        if link.basis == "declared" and not self.source.backend.enforces_keys:
            is_key = self.distinct_share(link.parent, link.parent_key) >= _MIN_DISTINCT
            if not is_key or (len(link.child_key) == 1 and not self._finds_most(link)):
                raise InputError(f"The values do not bear out the link {link.text}.")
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

    def _is_best_guess(self, link: Link) -> bool:
        """Tell whether a guess leads to its column's parent, and repeats no link that is followed."""
        column = link.child, link.child_key
        if column not in self._parents:
            rivals = [guess for guess in self.candidates if (guess.child, guess.child_key) == column]
            self._parents[column] = next(filter(self._guess_fits, self._likeliest_first(rivals)), None)
        followed = (edge.link.ends for edges in self._checked.values() for edge in edges)
        return self._parents[column] == link and link.ends not in followed

    def _likeliest_first(self, rivals: list[Link]) -> Iterator[Link]:
        """Order the guesses for one column: those to a table that it names, and then the others.

        Of several tables that have the column as a key, the parent is the one that holds the others' keys,
        and so the largest. Through any other, the rows that it lacks would lose their link.
        """
        yield from (link for link in rivals if self._guesses[link].is_named)
        keyed = [link for link in rivals if not self._guesses[link].is_named and self._leads_to_a_key(link)]
        if len(keyed) > 1:
            keyed.sort(key=lambda link: (-self.table(link.parent).count(), len(link.parent)))
        yield from keyed

    def _leads_to_a_key(self, link: Link) -> bool:
        """Tell whether the parent's column can be joined with the child's, and never repeats."""
        try:
            [own], [other] = self._key(link.child, link.child_key), self._key(link.parent, link.parent_key)
            return can_join(own, other) and self.distinct_share(link.parent, link.parent_key) == 1
        except DatabaseError as error:
            self._skip_for(error, link)
            return False

    def _guess_fits(self, link: Link) -> bool:
        """Tell whether the parent's key holds most of the child's values."""
        if self._probes >= _MAX_PROBES:
            self.skipped.setdefault(self._far_end(link), _past_the_limit())
            return False
        if not self._leads_to_a_key(link):
            return False
        self._probes += 1
        [column] = link.child_key
        if not link.parent and len(self._child_keys(link)) < min(FEW, self.source.count() / 10):
            return False  # No name speaks for a link to data in memory, and so few numbers fit any key.
        if not self._finds_most(link):
            self._misfits.add(link)
        elif self._guesses[link].is_doubtful:
            why = f"{column} may hold another system's ids; if not, add {option('links', link.text)}"
            self.skipped.setdefault(self._far_end(link), why)
        return link not in self._misfits and not self._guesses[link].is_doubtful

    def _finds_most(self, link: Link) -> bool:
        values = self._child_keys(link)
        probed = values[:: len(values) // _PROBED_KEYS + 1].to_pylist()
        parents = self.table(link.parent).lookup(link.parent_key[0], probed)
        return bool(probed) and parents.count() >= _MIN_FOUND * len(probed)

    def _child_keys(self, link: Link) -> pa.Array:
        return distinct_keys([present(self._glimpse(link.child, link.child_key)[link.child_key[0]])])[0]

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
        return self.table(table).only(key).head(_GLIMPSE_ROWS, reuse=True)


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
