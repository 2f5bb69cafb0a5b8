"""A complete list gives its query back, with its strays named; or else its drivers."""

from datetime import date
from decimal import Decimal
from random import Random

import duckdb
import numpy as np
import pyarrow as pa
import pytest

import pcquery
from pcquery.data.backends.base import Backend
from pcquery.learning import training
from pcquery.learning.features.cuts import roundest_bound
from pcquery.rules.columns import Column
from pcquery.rules.rule import Feature
from tests.learning.lost import FAILED, flights, keys, loaded, random_query

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

QUERY = "carrier IN ('EV', 'UA') AND distance >= 1850"


@pytest.fixture(scope="module")
def con():
    with loaded() as connection:
        yield connection


@pytest.fixture(scope="module")
def large():
    with loaded(60_000) as connection:
        yield connection


def learn(con, listed, **options):
    listed = keys(con, f"flights WHERE {listed}") if isinstance(listed, str) else listed
    return pcquery.connect(con).learn("flights", listed, key="id", complete=True, **options)


def selected(con, concept):
    return keys(con, f"({concept.to_sql()})")


def lines(concept):
    return {line.strip().removeprefix("and ") for line in str(concept).splitlines()}


@pytest.mark.parametrize("seed", range(12))
def test_a_random_rule_on_a_random_table_comes_back_selecting_the_same_rows(seed):
    query, count = random_query(Random(seed))
    with loaded(2500, seed) as con:
        concept = learn(con, query)
        assert selected(con, concept) == keys(con, f"flights WHERE {query}"), query
    assert concept.report.complete.is_exact and len(set(concept.rule.conditions())) <= count + 2


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("dep_delay >= 62 AND arr_delay <= 97", {"dep_delay >= 62", "arr_delay <= 97"}),
        ("arr_delay > dep_delay + 30", {"(arr_delay - dep_delay) > 30"}),
        ("carrier <> 'EV' OR fare IS NULL", {'carrier is not "EV" [open] or fare is missing'}),
        ("day BETWEEN '2024-03-11' AND '2024-08-17'", {"2024-03-11 <= day <= 2024-08-17"}),
        ("remark LIKE '%fog%' AND origin = 'JFK'", {'remark has the word "fog"', 'origin is "JFK"'}),
        ("dep_delay <> 20", {"dep_delay is not 20 [open]"}),
    ],
)
def test_the_rule_reads_as_the_query_did(con, query, expected):
    assert lines(learn(con, query)) == expected


def test_a_small_part_and_a_long_set_of_values_are_found(con):
    ports = ", ".join(f"'Port {number}'" for number in range(0, 150, 4))
    query = f"dest IN ({ports}) OR carrier = 'MQ' AND origin = 'LGA' AND distance < 500"
    concept = learn(con, query)
    assert (
        selected(con, concept) == keys(con, f"flights WHERE {query}")
        and len(set(concept.rule.conditions())) == 4
    )


@pytest.mark.parametrize(
    ("kind", "ends", "is_low", "expected"),
    [
        ("integer", [1843, 1874], True, (1850, True)),
        ("integer", [61, 62], True, (62, True)),
        ("integer", [61, 62], False, (61, False)),
        ("integer", [60, 61], True, (60, False)),
        ("integer", [0, 114], True, (0, False)),
        ("integer", [-3, 8], False, (0, True)),
        ("float64", [137.49, 137.502], True, (137.5, True)),
        ("float64", [0.1 + 0.2, 0.3000000000000001], True, (0.3000000000000001, True)),
        ("float64", [2.5, float("inf")], True, (2.5, False)),
        ("float32", [0.7, 0.71], True, (0.7, False)),
        ("decimal", [Decimal("9.99"), Decimal("10.49")], False, (Decimal(10), True)),
        ("date", [date(2024, 2, 27), date(2024, 3, 4)], True, (date(2024, 3, 1), True)),
        ("date", [date(2024, 2, 27), date(9999, 12, 31)], False, (date(2024, 2, 27), False)),
    ],
)
def test_a_bound_is_the_roundest_value_in_its_gap(kind, ends, is_low, expected):
    cells = pa.array(ends, pa.float32() if kind == "float32" else None)
    assert roundest_bound(Feature.stored(Column("x", kind), "range"), cells, is_low=is_low) == expected


def test_strays_are_named_and_do_not_bend_the_rule(con):
    right = keys(con, f"flights WHERE {QUERY}")
    dropped, added = right[10:400:100], keys(con, "flights WHERE carrier = 'DL'")[:3]
    concept = learn(con, sorted({*right, *added} - {*dropped}))
    found = concept.report.complete
    assert selected(con, concept) == right and concept.rule.size == 2
    assert (found.extra, found.missing, found.drivers) == (4, 3, ())
    assert [row[0] for row in (*found.extra_rows.values, *found.missing_rows.values)] == dropped + added
    assert 0.95 < found.precision <= 1 and 0.95 < concept.report.recall <= 1


@pytest.mark.parametrize("form", ["keys", "predicate"])
def test_the_whole_table_decides_and_not_the_sample(large, form, monkeypatch):
    monkeypatch.setattr(training, "SAMPLE_ROWS", 3000)
    query = "fare >= 137.53 OR carrier = 'MQ' AND origin = 'LGA' AND distance < 120"
    large.execute(f"CREATE OR REPLACE TABLE old AS SELECT id FROM flights WHERE {query}")
    given = (
        {"listed": None, "positives_where": "id IN (FROM old)"} if form == "predicate" else {"listed": query}
    )
    concept = learn(large, **given)
    assert selected(large, concept) == keys(large, "old") and concept.report.complete.is_exact
    [gap] = (gap for gap in concept.report.complete.gaps if gap.feature == "fare")
    nearest = "SELECT max(fare) FILTER (fare < 137.53), min(fare) FILTER (fare >= 137.53) FROM flights"
    assert [(gap.below, gap.above)] == large.execute(nearest).fetchall()


@pytest.mark.parametrize("form", ["table", "query", "lines", "sheet", "memory"])
def test_a_long_list_is_in_no_statement_and_is_stored_only_if_it_cannot_be_read_again(
    large, form, monkeypatch, tmp_path
):
    large.execute("CREATE OR REPLACE TABLE old AS SELECT id AS flight_id FROM flights WHERE distance >= 1850")
    listed = [*keys(large, "flights WHERE distance >= 1850"), *range(10**6, 10**6 + 9)]
    (tmp_path / "lines.txt").write_text("Old segment\n\nid\n" + "".join(f"{key}\n" for key in listed))
    (tmp_path / "sheet.csv").write_text("No;ID\n" + "".join(f"{n}x;{key}\n" for n, key in enumerate(listed)))
    given = {
        "table": "old",
        "query": "SELECT * FROM old",
        "lines": tmp_path / "lines.txt",
        "sheet": tmp_path / "sheet.csv",
    }
    sizes, text = [], Backend.text
    monkeypatch.setattr(Backend, "text", lambda *both: sizes.append(len(sql := text(*both))) or sql)
    concept = pcquery.connect(large).learn("flights", given.get(form, listed), key="id", complete=True)
    report = concept.report
    assert (
        str(concept) == "distance >= 1850" and report.complete.is_exact and report.examples == len(listed) - 9
    )
    assert len(report.matching.missed) == (0 if form in ("table", "query") else 9)
    assert max(sizes) < len(str(listed)) / 2 and len(concept.origin.examples.values) < len(listed) / 2
    assert bool(concept.origin.whole_list.values) == (form == "memory")


def test_a_long_list_may_have_a_key_of_two_columns_or_another_letter_case():
    numbers = np.arange(24_000)
    sizes = np.random.default_rng(0).integers(1000, size=len(numbers))
    table = pa.table(
        {"a": numbers % 300, "b": numbers // 300, "code": [f"Key{n}" for n in numbers], "size": sizes}
    )
    listed = numbers[sizes <= 612].tolist()
    pairs, codes = [(n % 300, n // 300) for n in listed], [f"{'Key' if n % 40 else 'KEY'}{n}" for n in listed]
    for given, key in (pairs, ["a", "b"]), (codes, "code"):
        concept = pcquery.learn(table, given, key=key, complete=True)
        assert str(concept) == "size <= 612" and concept.report.complete.is_exact


def test_the_order_of_the_list_does_not_matter(large):
    listed = keys(large, f"flights WHERE {FAILED.format(0)} OR distance < 900")
    first, second = (
        learn(large, one, columns=["carrier", "origin", "distance"]) for one in (listed, listed[::-1])
    )
    assert (first.rule, first.report) == (second.rule, second.report)


def test_a_bound_inside_a_linked_filter_is_exact_too():
    with loaded(3000) as con:
        con.execute("""CREATE TABLE bags AS SELECT (hash(i) % 3000)::INT AS flight_id,
            ['ski', 'case', 'pram'][1 + i % 3] AS kind, (hash(i, 1) % 4000) / 100 AS kilos
            FROM range(9000) t(i)""")
        query = "id IN (SELECT flight_id FROM bags WHERE kind = 'ski' AND kilos >= 23.7) AND origin <> 'JFK'"
        concept = learn(con, query, related=True)
        assert selected(con, concept) == keys(con, f"flights WHERE {query}") and "kilos >= 23.7" in str(
            concept
        )


def test_the_list_decides_whether_two_spellings_are_one_value():
    styles = np.random.default_rng(0).choice(["Jazz", "jazz", "rock", "pop"], 400)
    songs = pa.table({"id": range(400), "style": styles})
    for wanted in ["Jazz"], ["Jazz", "jazz"]:
        concept = pcquery.learn(songs, np.flatnonzero(np.isin(styles, wanted)), key="id", complete=True)
        assert concept.clauses[0][0].values == tuple(wanted)


def test_a_table_without_a_key_works_too():
    table = flights(1500).drop_columns("id")
    rows = duckdb.from_arrow(table).filter(QUERY).to_arrow_table()
    concept = pcquery.learn(table, rows, complete=True)
    assert concept.report.complete.is_exact and concept.filter(table).equals(rows)


def test_where_closed_and_a_cap_are_heeded(con):
    within = learn(con, f"{QUERY} AND origin = 'JFK'", where="origin = 'JFK'")
    assert within.report.complete.is_exact and within.rule.size == 3
    assert "[open]" not in str(learn(con, "carrier <> 'EV' AND distance < 900", closed=True))
    with pytest.warns(pcquery.PCQueryWarning, match="the list's own rule has 2"):
        capped = learn(con, QUERY, max_conditions=1)
    assert capped.rule.size == 1 and capped.report.complete.extra > 0


@pytest.mark.parametrize("other", [{"as_of": "day"}, {"group": "dest"}, {"method": "putput"}])
def test_options_that_cannot_go_with_it_are_refused(con, other):
    with pytest.raises(pcquery.PCQueryError, match=f"does not go with {next(iter(other))}"):
        learn(con, QUERY, **other)


def test_a_rule_that_selects_little_else_suggests_it(con):
    listed = keys(con, f"flights WHERE {QUERY}")
    whole, some = (pcquery.connect(con).learn("flights", one, key="id") for one in (listed, listed[::9]))
    assert ["complete=True" in " ".join(one.report.warnings) for one in (whole, some)] == [True, False]


def test_drivers_are_the_planted_segments_with_their_true_rates(large):
    concept = learn(large, FAILED.format(0))
    second, first = pcquery.connect(large).explain(concept)["drivers"]
    assert set(first["rule"].split(" and ")) == {'carrier is "EV"', 'origin is "EWR"'}
    assert second["rule"] == "distance >= 3500" and not concept.report.complete.extra_rows.values
    for driver in first, second:
        rates = f"SELECT count(*), avg(({FAILED.format(0)})::INT) FROM flights GROUP BY {driver['sql']}"
        (rows, inside), (_, outside) = sorted(large.execute(rates).fetchall())
        assert driver["rows"] == rows
        assert (driver["rate"], driver["rate_outside"]) == pytest.approx((inside, outside), rel=0.15)


def test_the_figures_of_an_inexact_rule_hold_for_a_fresh_list(large):
    concept = learn(large, FAILED.format(0))
    fresh = pcquery.connect(large).evaluate(concept, FAILED.format(1))
    found = concept.report.complete.precision, concept.report.recall
    assert found == pytest.approx((fresh["precision"], fresh["recall"]), abs=0.05)


@pytest.mark.parametrize("share", [1, 10, 60])
def test_pure_noise_has_no_driver_and_no_pattern(con, share):
    report = learn(con, f"hash(id, {share}) % 100 < {share}").report
    assert not (report.drivers or report.beyond_chance)
