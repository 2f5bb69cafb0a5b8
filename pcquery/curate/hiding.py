"""Keeping the excluded columns out of the files that are written for other people to read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.data.examples.identity import may_store
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.mentions import cell_features, parent_column
from pcquery.errors import InputError
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.formulas import Formula
from pcquery.rules.expressions.linked import Linked
from pcquery.rules.links import path_names
from pcquery.rules.rule import Feature
from pcquery.rules.text import folded
from pcquery.sql.read.recognising import cells_of


@dataclass(frozen=True)
class Visibility:
    """It says what to leave out where rows are shown, and what to add. By default it does neither."""

    hidden: frozenset[str] = frozenset()  # These columns, fields and tables are named in folded case.
    asked_for: tuple[Feature, ...] = ()

    @classmethod
    def in_a_file(cls, sample: pa.Table, excluded: Sequence[str], show: Sequence[str]) -> "Visibility":
        """Hide all that is excluded, but for what `show` names."""
        hidden, asked_for = set(map(folded, excluded)) - set(map(folded, show)), []
        hidden -= {folded(field.name) for field in sample.schema if may_store(field, [field.name])}
        for name in show:
            if column := parent_column(name, sample.schema):
                fields = cell_features(sample, column)
                asked_for += [field for field in fields if folded(field.expression.label) == folded(name)]
            elif folded(name) in map(folded, sample.schema.names) or folded(name) not in map(
                folded, excluded
            ):
                if not column_type(sample.schema.field(column := resolve(name, sample.schema))):
                    raise InputError(f"Column {column!r} holds nothing that can be shown; name another.")
                asked_for.append(cell_features(sample, column)[0])
        return cls(frozenset(hidden), tuple(asked_for))

    def shows_name(self, name: str) -> bool:
        """Say whether a column or field is neither hidden, nor inside what is, nor holds what is."""
        own = folded(name) + "."
        return not any(own.startswith(f"{other}.") or other.startswith(own) for other in self.hidden)

    def shows(self, feature: Feature) -> bool:
        return feature in self.asked_for or all(map(self.shows_name, _names_read(feature.expression)))


def _names_read(expression: Expression) -> Iterator[str]:
    """Yield each name by which a person may have excluded something that an expression's value gives away."""
    if isinstance(expression, Linked):
        names = path_names(expression.path)
        for table in {expression.path[-1].table, names[-1], ".".join(names)}:
            yield from (f"{table}.{name}" for inner in expression.inner for name in _names_read(inner))
    elif not isinstance(expression, Formula):  # A person asked for a formula, whatever it reads.
        yield from (cell.label for cell in cells_of(expression))
