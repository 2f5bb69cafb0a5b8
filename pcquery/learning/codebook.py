"""A whole table as the engine's variables, and the engine's clauses as a rule."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from pcquery.arrow.expressions import feature_values
from pcquery.engine.codes import CodeClause, Codes, Domains
from pcquery.errors import InputError
from pcquery.features.coders import CategoryCoder, Coder, RangeCoder, TagCoder, coder_for
from pcquery.logic.conditions import Clause, Condition
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule


@dataclass(frozen=True)
class Codebook:
    """The coders of the usable features, sorted by name, so that the table's column order does not matter."""

    coders: tuple[Coder, ...]

    @cached_property
    def domains(self) -> Domains:
        widths = [len(coder.kept) if isinstance(coder, TagCoder) else 1 for coder in self.coders]
        owners = np.repeat(np.arange(len(widths)), widths)
        each = [self.coders[owner] for owner in owners]
        sizes = np.array([2 if isinstance(coder, TagCoder) else coder.size for coder in each], np.int64)
        roundness = [np.zeros(size) for size in sizes]
        for steps, coder in zip(roundness, each, strict=True):
            if isinstance(coder, RangeCoder):
                steps[1 : coder.bins] = coder.cuts.steps
        return Domains(
            sizes=sizes,
            ordered=np.array(
                [coder.bins if isinstance(coder, RangeCoder) else 0 for coder in each], np.int64
            ),
            features=owners,
            tags=np.array([isinstance(coder, TagCoder) for coder in each]),
            roundness=np.concatenate(roundness),
            reading_costs=np.array([coder.feature.expression.reading_cost for coder in each]),
            others=np.array(
                [len(c.kept) if isinstance(c, CategoryCoder) and c.has_other else -1 for c in each]
            ),
        )

    def encode(self, table: pa.Table, seed: int) -> tuple[Codes, np.ndarray]:
        """The rows in a seeded order that depends on their codes alone, and the place that each came from."""
        parts = [coder.encode(feature_values(coder.feature, table)) for coder in self.coders]
        codes = np.concatenate(parts, dtype=np.uint16, casting="unsafe")
        random = np.random.default_rng(seed)
        digests = np.zeros(len(table), np.uint64)
        for variable, weight in zip(
            codes, random.integers(2**64, size=len(codes), dtype=np.uint64), strict=True
        ):
            digests += variable * weight
        order = np.argsort(digests)[random.permutation(len(table))]
        return codes.take(order, axis=1), order

    def as_held_out(self, examples: Codes) -> Codes | None:
        """The examples, each without the tags that have a code only thanks to it. None if there are none."""
        marginal = np.concatenate([c.marginal if isinstance(c, TagCoder) else [False] for c in self.coders])
        return examples * ~marginal[:, None] if marginal.any() else None

    def decode(self, cnf: Sequence[CodeClause]) -> Rule:
        features = tuple(coder.feature for coder in self.coders)
        return Rule(features=features).having(tuple(self._clause(clause) for clause in cnf))

    def _clause(self, clause: CodeClause) -> Clause:
        owners = self.domains.features
        conditions: list[Condition] = []
        for owner in sorted({owners[variable] for variable in clause}):
            first, coder = int(np.searchsorted(owners, owner)), self.coders[owner]
            if isinstance(coder, TagCoder):
                conditions += coder.conditions({v - first: clause[v] for v in clause if owners[v] == owner})
            else:
                conditions.append(coder.condition(clause[first]))
        return tuple(conditions)


def fit_codebook(
    features: Sequence[Feature], sample: pa.Table, examples: pa.Table, groups: np.ndarray, *, fine: bool
) -> Codebook:
    """`fine` bins suit a search for cuts; a circuit alone, which does not know their order, needs few."""
    coders = [
        coder_for(
            feature, feature_values(feature, sample), feature_values(feature, examples), groups, fine=fine
        )
        for feature in sorted(features, key=lambda feature: (feature.expression.label, feature.name))
    ]
    if not any(coders):
        raise InputError("No usable column varies from row to row; add a column that describes the rows.")
    return Codebook(tuple(coder for coder in coders if coder))
