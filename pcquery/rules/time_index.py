"""Define the time index of a table."""

from dataclasses import dataclass

from pcquery.rules.conditions import NoneOf
from pcquery.rules.expressions import Dated, Lookup
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import column_name


@dataclass(frozen=True)
class TimeIndex:
    """A time index says when each row of a table came to be. Order lines look theirs up in their order."""

    table: str  # It is empty for the table that is learned on, if that has no name.
    when: Dated | Lookup

    @property
    def needs(self) -> Rule:
        """Return a rule that tests the time index. Use its feature; do not select by it."""
        return Rule.single(NoneOf(self.when.name, ()), Feature(self.when, "range"))

    @property
    def text(self) -> str:
        if isinstance(self.when, Lookup):
            return f"{column_name(self.table)} by {self.when.wording}"
        return f"{column_name(self.table)}.{self.when.wording}" if self.table else self.when.wording
