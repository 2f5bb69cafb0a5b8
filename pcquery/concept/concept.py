"""The concept. Printing one needs nothing heavy, so SQL and Arrow load when they are asked for."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcquery.atomic import write_text
from pcquery.concept.records import Origin, Report
from pcquery.concept.summary import notebook_html
from pcquery.errors import InputError
from pcquery.logic.conditions import Clause, Rule
from pcquery.logic.entropy import aggregated_entropy
from pcquery.logic.wording import counted, describe

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, repr=False)
class Concept:
    """A rule over a table's columns, with what learning measured and where it came from."""

    rule: Rule
    report: Report = field(default_factory=Report)
    origin: Origin = field(default_factory=Origin)

    @property
    def clauses(self) -> tuple[Clause, ...]:
        """A row is selected when each clause has a condition that it passes."""
        return self.rule.clauses

    @property
    def entropy(self) -> float:
        """Aggregated entropy: how hard the rule is to read, in bits."""
        return aggregated_entropy(self.rule)

    def to_sql(self, table: str | None = None, dialect: str = "duckdb") -> str:
        """A SELECT of the concept's rows, by default from the table that it was learned on."""
        from pcquery.sqlgen.statements import select_sql

        return select_sql(self.rule, table or self._table(dialect), dialect)

    def mask(self, data: Any) -> "pa.ChunkedArray":
        """For each row, whether the rule selects it. Never null."""
        from pcquery.arrow.mask import mask

        return mask(self.rule, data)

    def filter(self, data: Any) -> Any:
        """The selected rows. A table gives a table, and a reader gives a lazy reader."""
        from pcquery.arrow.mask import filtered

        return filtered(self.rule, data)

    def save(self, path: str | Path) -> None:
        """Write the concept as JSON, whole or not at all. `pcquery.load` reads it back."""
        from pcquery.concept.document import to_json

        write_text(path, to_json(self))

    def _table(self, dialect: str | None = None) -> str:
        """The table learned on, as SQL names it. DuckDB reads a file; elsewhere its stem must do."""
        from pcquery.files.opening import is_table_file
        from pcquery.sqlgen.names import join_name

        table = self.origin.table
        if not table:
            raise InputError(
                "This concept was learned from data with no name; name the table to select from."
            )
        if not is_table_file(table):
            return table
        path = Path(table)
        if dialect == "duckdb" and path.suffix and path.suffix.lower() != ".xlsx":
            return join_name((table,))
        return join_name((path.name.partition(".")[0].strip("*?") or path.parent.name or table,))

    def __str__(self) -> str:
        return describe(self.rule)

    def __repr__(self) -> str:
        return f"<Concept of {counted(self.rule.size, 'condition')}:\n{self}>"

    def _repr_html_(self) -> str:
        return notebook_html(self)
