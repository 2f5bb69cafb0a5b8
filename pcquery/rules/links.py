"""Links between tables, and paths along them.

A link between two tables, and how it is written.
"""

import re
from dataclasses import dataclass
from typing import Literal

from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.text import column_name

Basis = Literal["given", "declared", "guessed"]


@dataclass(frozen=True)
class Link:
    """The child's key refers to the parent's. Tables are named as a query would name them."""

    child: str
    child_key: tuple[str, ...]
    parent: str
    parent_key: tuple[str, ...]
    basis: Basis

    @property
    def text(self) -> str:
        """As ``--link`` takes it."""
        return f"{_side(self.child, self.child_key)}={_side(self.parent, self.parent_key)}"

    @property
    def ends(self) -> frozenset[tuple[str, tuple[str, ...]]]:
        return frozenset({(self.child, self.child_key), (self.parent, self.parent_key)})

    def turned(self) -> "Link":
        return Link(self.parent, self.parent_key, self.child, self.child_key, self.basis)


def _side(table: str, key: tuple[str, ...]) -> str:
    names = ['"' + name.replace('"', '""') + '"' if re.search(r"\W", name) else name for name in key]
    return f"{table}.{names[0]}" if len(names) == 1 else f"{table}.({','.join(names)})"


MAX_JOINS = 3  # on the way from a row to any cell that learning looks at
_KEY_TYPES = (NUMBER_TYPES, {"text"}, {"date"}, {"timestamp"}, {"timestamptz"})


@dataclass(frozen=True)
class Join:
    """A link, followed from one table to the rows of another whose key is equal.

    Keys are compared exactly, and one with a missing part finds no row.
    """

    table: str  # that it leads to
    name: str  # by which a rule calls those rows: the table's, or their role, such as `origin`
    own: tuple[Column, ...]  # the key in the table that it starts from
    other: tuple[Column, ...]  # and in `table`

    @property
    def is_valid(self) -> bool:
        return (
            bool(self.table and self.name)
            and len(self.own) == len(self.other) > 0
            and all(map(can_join, self.own, self.other))
        )

    @property
    def text(self) -> str:
        pairs = zip(self.own, self.other, strict=True)
        keys = ", ".join(f"{column_name(own.name)}={column_name(other.name)}" for own, other in pairs)
        return f"{column_name(self.table)}({keys})"

    @property
    def note(self) -> str:
        """What the name stands for, unless it is the table's."""
        if f".{self.table}".replace('"', "").endswith(f".{self.name}"):
            return ""
        pairs = zip(self.own, self.other, strict=True)
        keys = " and ".join(f"{column_name(other.name)} is {column_name(own.name)}" for own, other in pairs)
        return f"{column_name(self.name)} stands for {column_name(self.table)}, where its {keys}."


JoinPath = tuple[Join, ...]


def can_join(one: Column, other: Column) -> bool:
    return any({one.type, other.type} <= alike for alike in _KEY_TYPES)


def path_names(path: JoinPath) -> tuple[str, ...]:
    return tuple(join.name for join in path)


@dataclass(frozen=True)
class Route:
    """A path, with what learning knows of each of its joins."""

    path: JoinPath = ()
    links: tuple[Link, ...] = ()
    to_many: tuple[bool, ...] = ()  # whether it leads to any number of rows, and not to one

    @property
    def stem(self) -> JoinPath:
        """Up to the last table with many rows. The rest of the path is a lookup from there."""
        return self.path[: max((place for place, many in enumerate(self.to_many, 1) if many), default=0)]

    @property
    def tail(self) -> JoinPath:
        """The rest of the path, after its stem."""
        return self.path[len(self.stem) :]
