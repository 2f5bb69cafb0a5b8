"""Links between tables, and paths along them."""

from dataclasses import dataclass

from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.links import Link
from pcquery.rules.text import column_name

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
