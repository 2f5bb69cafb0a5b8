"""A whole table as the engine's variables, and the engine's clauses as a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pcquery.arrow.cells import cells
from pcquery.engine.codes import CodeClause, Codes, Domains
from pcquery.errors import InputError
from pcquery.features.coders import Bins, Categories, Coder, Tags, coder_for
from pcquery.logic.columns import Column
from pcquery.logic.conditions import Clause, Condition, Rule


@dataclass(frozen=True)
class Encoding:
    """The coders of the usable columns, by name, so that the table's column order does not matter."""

    coders: tuple[Coder, ...]

    @cached_property
    def domains(self) -> Domains:
        widths = [len(coder.kept) if isinstance(coder, Tags) else 1 for coder in self.coders]
        columns = np.repeat(np.arange(len(widths)), widths)
        each = [self.coders[column] for column in columns]
        sizes = np.array([2 if isinstance(coder, Tags) else coder.size for coder in each], np.int64)
        roundness = [np.zeros(size) for size in sizes]
        for steps, coder in zip(roundness, each, strict=True):
            if isinstance(coder, Bins):
                steps[1 : coder.bins] = coder.cuts.steps
        return Domains(
            sizes=sizes,
            ordered=np.array([coder.bins if isinstance(coder, Bins) else 0 for coder in each], np.int64),
            columns=columns,
            tags=np.array([isinstance(coder, Tags) for coder in each]),
            roundness=np.concatenate(roundness),
            others=np.array([len(c.kept) if isinstance(c, Categories) and c.has_other else -1 for c in each]),
        )

    def encode(self, table: pa.Table, seed: int) -> tuple[Codes, np.ndarray]:
        """The rows in a seeded order that depends on their codes alone, and the place that each came from."""
        parts = [coder.encode(cells(coder.column, table.column(coder.column.name))) for coder in self.coders]
        codes = np.concatenate(parts, dtype=np.uint16, casting="unsafe")
        random = np.random.default_rng(seed)
        digests = np.zeros(len(table), np.uint64)
        for variable, weight in zip(
            codes, random.integers(2**64, size=len(codes), dtype=np.uint64), strict=True
        ):
            digests += variable * weight
        order = np.argsort(digests, kind="stable")[random.permutation(len(table))]
        return codes.take(order, axis=1), order

    def decode(self, cnf: Sequence[CodeClause]) -> Rule:
        columns = tuple(coder.column for coder in self.coders)
        return Rule(columns=columns).having(tuple(self._clause(clause) for clause in cnf))

    def _clause(self, clause: CodeClause) -> Clause:
        columns = self.domains.columns
        conditions: list[Condition] = []
        for column in sorted({columns[variable] for variable in clause}):
            first, coder = int(np.searchsorted(columns, column)), self.coders[column]
            if isinstance(coder, Tags):
                conditions += coder.conditions({v - first: clause[v] for v in clause if columns[v] == column})
            else:
                conditions.append(coder.condition(clause[first]))
        return tuple(conditions)


def fit_encoding(columns: Sequence[Column], sample: pa.Table, examples: pa.Table, *, fine: bool) -> Encoding:
    """`fine` bins suit a search for cuts; a circuit alone, which does not know their order, needs few."""
    coders = [
        coder_for(
            column, *(cells(column, rows.column(column.name)) for rows in (sample, examples)), fine=fine
        )
        for column in sorted(columns, key=lambda column: column.name)
    ]
    if not any(coders):
        raise InputError("No usable column varies from row to row; add a column that describes the rows.")
    return Encoding(tuple(coder for coder in coders if coder))
