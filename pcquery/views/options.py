"""How a view is made, apart from its rule."""

from dataclasses import dataclass, field

from pcquery.concept.ranking import AskedRanking


@dataclass(frozen=True, kw_only=True)
class ViewOptions:
    """`Database.create_view` describes each field."""

    replace: bool = False
    table: str | None = None
    reader_rights: bool = False
    ranking: AskedRanking = field(default_factory=AskedRanking)
