"""A link between two tables, and how it is written."""

import re
from dataclasses import dataclass
from typing import Literal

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
