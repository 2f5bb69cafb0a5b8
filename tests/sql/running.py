"""Run many queries on an engine at once, since Spark, Trino and ZetaSQL charge mostly by the statement."""

from collections import defaultdict

import pytest

from tests.data.backends.engines import BACKENDS, QUERY_ENGINES

every_engine = pytest.mark.parametrize("engine", [*BACKENDS, *QUERY_ENGINES], indirect=True)


def run_all(engine, queries, columns="id", joins=False):
    """Return the sorted rows of each query. Each runs as it was printed, as one arm of a UNION ALL."""
    batch = _batch_size(engine.name, joins)
    found = defaultdict(list)
    for start in range(0, len(queries), batch):
        numbered = enumerate(queries[start : start + batch], start)
        arms = (f"SELECT {number} AS n, {columns} FROM ({sql}) AS t" for number, sql in numbered)
        for number, *row in engine.run(" UNION ALL ".join(arms)):
            found[number].append(tuple(map(int, row)))
    return [sorted(found[number]) for number in range(len(queries))]


def _batch_size(dialect, joins):
    if dialect == "bigquery":  # ZetaSQL analyses all the tables' rows again with each statement.
        return 30 if joins else 120
    if joins:  # Trino allows 150 stages, and each join takes some.
        return 3 if dialect == "trino" else 10
    return 50
