"""Queries that travel together give what each gives alone."""

import pytest

from pcquery.data.sampling import any_sample, bounded_sample, plan_sample
from pcquery.errors import DatabaseError
from pcquery.sql.nodes import number, spaced, word
from tests.data.backends.engines import WAREHOUSES, opened

pytestmark = pytest.mark.parametrize("engine", ["duckdb", *WAREHOUSES, "spark"], indirect=True)


@pytest.fixture
def counted(stocked, monkeypatch):
    """Yield the songs, and a list that gains each query that the engine is sent."""
    with opened(stocked.target) as views:
        backend, sent = views.backend, []
        fetch = backend._arrow  # noqa: SLF001
        monkeypatch.setattr(backend, "_arrow", lambda sql, schema: sent.append(sql) or fetch(sql, schema))
        yield views.tables.source("songs"), sent


def announce(source):
    tempo, key = (source.backend.dialect.reference(name) for name in ("tempo", "id"))
    return [
        source.fetch_later(20, tempo, [spaced(tempo, "DESC"), key]),
        source.only(["mood"]).lookup("mood", ["none such"]).fetch_later(5, number(1)),
        source.lookup("genre", ["jazz"]).count_later(),
        source.only(["id"]).fetch_later(3, number(7), [key]),
    ]


def test_announced_queries_take_one_statement_and_keep_their_order(counted):
    source, sent = counted
    alone = [result() for result in announce(source)]
    sent.clear()
    with source.backend.operation():
        assert [result() for result in announce(source)] == alone
    assert len(sent) == 1


def test_a_faulty_query_fails_alone(counted):
    source, _ = counted
    with source.backend.operation():
        faulty, sound = source.where(word("no_such_column")).count_later(), source.count_later()
        assert sound() == 1200
        with pytest.raises(DatabaseError, match="no_such_column"):
            faulty()


def test_a_sample_that_is_cut_from_a_planned_one_is_the_same(counted):
    source, sent = counted
    alone = bounded_sample(source, 200, 3, ["id"]).sort_by("id")
    with source.backend.operation():
        plan_sample(source, 600, 3, ["id"])
        sent.clear()
        assert any_sample(source, 200).sort_by("id") == alone
        assert len(bounded_sample(source, 600, 3, ["id"])) > 500
    assert len(sent) == 1
