"""Select and order a table's rows by their score. The engine sorts, and only the rows asked for come back."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.mask import points
from pcquery.data.fetching import linked_rows
from pcquery.data.source import NUMBER, Source
from pcquery.errors import InputError
from pcquery.rules.query import Query, Score
from pcquery.rules.scorecard import SCORE_COLUMN
from pcquery.sql.nodes import Node, compare, number, spaced
from pcquery.sql.write.statements import score_sql, tie_breakers


def check_scoreless(names: list[str]) -> None:
    """Refuse a table that could not take the score as a further column."""
    if SCORE_COLUMN in map(str.lower, names):
        raise InputError(f"The table has a column {SCORE_COLUMN} already; rename it, or use one without it.")


def eligible(source: Source, query: Query) -> Source:
    """Keep the rows that pass the query's rule and reach its floor, before any top is taken."""
    rows, floor = source.within(query.rows), query.floor
    return rows.where(compare(score_in(source, floor.score), ">=", number(floor.least))) if floor else rows


def members(source: Source, query: Query) -> Source:
    """Keep the rows of the query's view, without the score."""
    rows = eligible(source, query)
    if query.score is None or query.top is None:
        return rows
    order = [spaced(score_in(source, query.score), "DESC"), *_tie_order(source, query)]
    best = rows.query([exp.Star()], query.top, order)
    alias = exp.TableAlias(this=source.backend.dialect.identifier(source.relation.alias_or_name or "best"))
    return replace(source, relation=exp.Subquery(this=best, alias=alias), filters=())


def count_members(source: Source, query: Query) -> int:
    count = eligible(source, query).count()
    return min(count, query.top or count)


def by_score(source: Source, query: Query, limit: int, worst: bool = False) -> tuple[pa.Table, np.ndarray]:
    """Fetch the best rows of a source by the query's order, or the worst, with their scores."""
    assert query.score is not None
    order = [spaced(NUMBER, "ASC" if worst else "DESC"), *_tie_order(source, query)]
    rows, scores = source.fetch(limit, score_in(source, query.score), order)
    return rows, scores.to_numpy()


def score_in(source: Source, score: Score) -> Node:
    """Build the SQL that scores a row of the source."""
    return score_sql(score.changed(source.fit), source.row)


def scores_of(source: Source, score: Score, rows: pa.Table) -> np.ndarray:
    """Work out in Arrow the scores of rows that were fetched from the source."""
    return points(score, rows, linked_rows(source, score.needs, rows))


def _tie_order(source: Source, query: Query) -> list[Node]:
    """Build the sort keys that break ties. They are qualified, so that no alias of a fetch hides them."""
    row = replace(source.row, qualifies=True)
    return tie_breakers([source.fitted_column(column) for column in query.ties], row)
