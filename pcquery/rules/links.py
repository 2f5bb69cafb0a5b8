"""Define the links between tables, and the paths along them.

A `Link` is a fact about a database, which a user gives or pcquery finds. A `Join` is a link that a rule
follows in one direction, and it holds all that is needed to evaluate the rule.
"""

import re
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.text import column_name

Basis = Literal["given", "declared", "guessed"]

MAX_JOINS = 3  # Learning looks at no cell that is more joins than this away from a row.
_KEY_TYPES = (NUMBER_TYPES, {"text"}, {"date"}, {"timestamp"}, {"timestamptz"})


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
        """Write the link as a user would give it."""
        return f"{_link_side(self.child, self.child_key)}={_link_side(self.parent, self.parent_key)}"

    @property
    def ends(self) -> frozenset[tuple[str, tuple[str, ...]]]:
        return frozenset({(self.child, self.child_key), (self.parent, self.parent_key)})

    def turned(self) -> "Link":
        return Link(self.parent, self.parent_key, self.child, self.child_key, self.basis)


def _link_side(table: str, key: tuple[str, ...]) -> str:
    names = ['"' + name.replace('"', '""') + '"' if re.search(r"\W", name) else name for name in key]
    return f"{table}.{names[0]}" if len(names) == 1 else f"{table}.({','.join(names)})"


@dataclass(frozen=True)
class Join:
    """A join follows a link from one table to the rows of another whose key is equal.

    Keys are compared exactly, and one with a missing part finds no row.
    """

    table: str  # the table that it leads to
    name: str  # what a rule calls those rows: the table's name, or their role, such as `origin`
    own: tuple[Column, ...]  # the key in the table that it starts from
    other: tuple[Column, ...]  # the key in `table`
    _: KW_ONLY
    # If so, the last part of the key is a text, and `table` holds its SHA-256 in lower-case hex.
    is_hashed: bool = field(default=False, metadata={"only_if_set": True})

    @property
    def is_valid(self) -> bool:
        return (
            bool(self.table and self.name)
            and len(self.own) == len(self.other) > 0
            and all(map(can_join, self.own, self.other))
            and (not self.is_hashed or self.own[-1].type == "text")
        )

    @property
    def telling(self) -> tuple[Column, ...]:
        """Return the part of its own key that tells rows apart. Beside a key, a hashed text adds nothing."""
        return self.own[:-1] if self.is_hashed and len(self.own) > 1 else self.own

    @property
    def text(self) -> str:
        pairs = zip(self.own, self.other, strict=True)
        keys = ", ".join(f"{column_name(own.name)}={column_name(other.name)}" for own, other in pairs)
        return f"{column_name(self.table)}({keys})"

    @property
    def note(self) -> str:
        """Explain what the join's name stands for, unless it is the table's own."""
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
    """A route is a path, with what learning knows about each of its joins."""

    path: JoinPath = ()
    links: tuple[Link, ...] = ()
    to_many: tuple[bool, ...] = ()  # for each join, whether it can find more than one row

    @property
    def stem(self) -> JoinPath:
        """Return the path up to its last join that finds many rows. The rest is a lookup from there."""
        return self.path[: max((place for place, many in enumerate(self.to_many, 1) if many), default=0)]

    @property
    def tail(self) -> JoinPath:
        """Return the rest of the path, after its stem."""
        return self.path[len(self.stem) :]
