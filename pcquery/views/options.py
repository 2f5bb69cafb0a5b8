"""How a view is made, apart from its rule."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """`Database.create_view` describes each field."""

    replace: bool = False
    table: str | None = None
    reader_rights: bool = False
