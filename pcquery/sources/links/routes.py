"""The paths along which learning looks, nearest first, within a limit."""

from collections import deque
from collections.abc import Callable
from functools import cache, partial

from pcquery.logic.joins import MAX_JOINS, Route
from pcquery.logic.links import Link
from pcquery.sources.links.graph import TOO_MANY_TABLES, LinkEnd, LinkGraph

MAX_ROUTES = 120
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

    found: list[Route] = []
    waiting = deque([Route()])
    while waiting:
        route = waiting.popleft()
        table = route.path[-1].table if route.path else graph.main
        if len(found) >= MAX_ROUTES:
            for link in graph.candidates:
                if table in (link.child, link.parent):
                    graph.skipped.setdefault(
                        link.parent if link.child == table else link.child, TOO_MANY_TABLES
                    )
            continue
        for edge in filter(partial(makes_sense, route), edges(table)):
            longer = Route(
                (*route.path, edge.join), (*route.links, edge.link), (*route.to_many, edge.to_many)
            )
            if len(found) >= MAX_ROUTES:
                graph.skipped.setdefault(edge.join.table, TOO_MANY_TABLES)
                continue
            found.append(longer)
            if len(longer.path) < MAX_JOINS:
                waiting.append(longer)
    return found
