"""The paths along which learning looks, nearest first, within a limit."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from pcquery.data.links.graph import TOO_MANY_TABLES, LinkEnd, LinkGraph
from pcquery.rules.joins import MAX_JOINS, Route
from pcquery.rules.links import Link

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
