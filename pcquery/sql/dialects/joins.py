"""The part of a `Dialect` that links tables, and sums their rows."""

from collections.abc import Sequence

from sqlglot import exp

from pcquery.rules.columns import Column
from pcquery.sql.dialects.cells import CellSql
from pcquery.sql.nodes import Node, call, number


class JoinSql(CellSql):
    joins_not_exists = True  # whether it makes a join of NOT EXISTS, and does not run it for each row
    columns_hide_tables = False  # whether, in a subquery, its column `city` hides an outer table `city`

    def correlates(self, key: Sequence[Column]) -> bool:
        """Whether a subquery may name these columns of the query around it."""
        return True

    def qualified(self, name: str, owner: str) -> Node:
        return exp.Column(this=self.identifier(name), table=self.identifier(owner))

    def key(self, column: Column, stored: Node, other: Column) -> list[Node]:
        """A cell as one or more values. All equal those of the `other` column if the key is the same."""
        if column.storage == other.storage == "uuid":
            return [stored]
        if column.type == "text":
            text = self.exact_text(column, stored)
            return [self.concatenate([text, self.text("|")]) if self.pads else text]
        value = self.cell(column, stored)
        return [self.finite(value) if column.type.startswith("float") and self.nan != "never" else value]

    def whole_sum(self, value: Node) -> Node:
        return call("SUM", value)

    def rounded(self, double: Node, decimals: int) -> Node:
        return call("ROUND", double, number(decimals))
