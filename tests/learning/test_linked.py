"""Learning across links: the rules that come out, and where the links come from."""

from random import Random

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.concept.summary import provenance
from pcquery.data import link_graph as routes
from pcquery.learning import linking
from tests.data.backends.engines import WAREHOUSES
from tests.learning.store import (
    DIAPERS,
    KEYS,
    NO_REFUND,
    NORTH,
    PARENTS,
    TODAY,
    examples,
    f1,
    fill,
    members,
    store,
)

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
RECENT = f"placed >= DATE '{TODAY}' - 90"
LINKS = {
    "customers.country_id=countries.id", "customers.manager_id=customers.id",
    "orders.customer_id=customers.id", "refunds.customer_id=customers.id",
    "order_lines.order_id=orders.id", "order_lines.product_id=products.id",
}  # fmt: skip


@pytest.fixture
def con():
    with duckdb.connect() as connection:
        fill(connection)
        yield connection


def learned(con, truth, **options):
    concept = pcquery.connect(con).learn(
        "customers", examples(truth), key="id", **{"related": True, **options}
    )
    return concept, [row[0] for row in con.sql(concept.to_sql()).fetchall()]


def of_orders(test):
    return f"id IN (SELECT customer_id FROM orders WHERE {test})"


@pytest.mark.parametrize(
    ("truth", "options", "phrases"),
    [
        (
            PARENTS,
            {},
            [
                'countries.region is "North"',
                "has no row in refunds",
                'sum of orders.order_lines.value where products.category is "diapers" >= 60',
            ],
        ),
        (
            of_orders(f"channel = 'phone' AND {RECENT}"),
            {"rolling": "orders.placed", "today": TODAY},
            [f'has a row in orders where (channel is "phone" and placed is in the 90 days up to {TODAY})'],
        ),
        (of_orders("true GROUP BY 1 HAVING count(*) >= 7"), {}, ["count of orders >= 7"]),
        (
            "id IN (SELECT customer_id FROM refunds WHERE note LIKE '%twice')",
            {},
            ["refunds.note has the word"],
        ),
        ("manager_id IN (SELECT id FROM customers WHERE age >= 70)", {}, ["manager.age >= 70"]),
        ("country_id IN (3, 7)", {}, ['countries.name is one of "Land C", "Land G"']),
    ],
)
def test_a_planted_rule_comes_back_in_plain_words(con, truth, options, phrases):
    concept, keys = learned(con, truth, **options)
    assert all(phrase in str(concept) for phrase in phrases), concept
    assert concept.rule.size == len(phrases)
    assert f1(keys, truth) > 0.95 and len(keys) == concept.report.selected
    assert {(link.text, link.basis) for link in concept.report.links} == {(each, "guessed") for each in LINKS}


def test_every_age_across_links_is_pinned(con):
    con.execute(
        f"ALTER TABLE countries ADD joined DATE; UPDATE countries SET joined = DATE '{TODAY}' - id::INT * 30"
    )
    options = {"rolling": ["countries.joined", "orders.placed"], "exclude": ["order_lines", "manager_id"]}
    concept, _ = learned(con, f"country_id <= 12 AND {of_orders(RECENT)}", today=TODAY, **options)
    assert all(f"{name} is in the" in str(concept) for name in ("countries.joined", "placed")), concept
    assert str(concept).count(f"days up to {TODAY}") == 2 and not concept.report.warnings
    assert "CURRENT_" not in concept.to_sql(top=5).upper()


def test_an_old_export_is_noticed_in_a_linked_table(con):
    concept, _ = learned(con, NORTH, rolling="orders.placed", exclude=["order_lines", "manager_id"])
    [warning] = concept.report.warnings
    assert f"in orders.placed is {TODAY}" in warning and f"add today='{TODAY}'" in warning


def test_random_rows_are_not_beyond_chance(con):
    db = pcquery.connect(con)
    drawn = (Random(seed).sample(range(1, 2401), 25) for seed in range(4))
    assert not any(db.learn("customers", keys, key="id", related=True).report.beyond_chance for keys in drawn)


def test_without_related_only_the_output_names_the_linked_tables(con):
    concept, _ = learned(con, PARENTS, related=False)
    assert not concept.rule.linked and concept.report.unread == ("countries", "orders", "refunds")
    assert "related" in dict(provenance(concept))["Not read"]


def test_the_order_of_rows_changes_nothing(con):
    first, _ = learned(con, DIAPERS)
    for name in KEYS:
        con.execute(f"CREATE OR REPLACE TABLE {name} AS FROM {name} ORDER BY hash({name})")
    assert learned(con, DIAPERS)[0].to_sql() == first.to_sql()


def test_tables_and_their_columns_can_be_excluded(con):
    concept, _ = learned(con, PARENTS, exclude=["Refunds", "order_lines.value", "country_id"])
    assert not {"refunds", "countries"} & concept.rule.linked.keys() and "value" not in str(concept)
    assert dict(concept.report.skipped) == {"countries": "its key is excluded"}
    with pytest.raises(pcquery.PCQueryError, match="no column or table 'refund'; did you mean 'refunds'"):
        learned(con, PARENTS, exclude="refund")
    with pytest.raises(pcquery.PCQueryError, match="no column 'valeu'; did you mean 'value'"):
        learned(con, PARENTS, exclude="order_lines.valeu")


def test_the_examples_own_table_and_our_views_are_no_evidence(con):
    con.execute("CREATE TABLE won AS SELECT unnest(?) AS customer_id", [examples(NORTH)])
    db = pcquery.connect(con)
    db.create_view("earlier", "age > 30", table="customers")
    links = ["won.customer_id=customers.id", "earlier.id=customers.id"]
    for given in {"positives": "won"}, {"positives_where": "id IN (SELECT customer_id FROM won)"}:
        concept = db.learn("customers", key="id", links=links, exclude="orders", **given)
        assert str(concept) == 'countries.region is "North"'
        assert not {"won", "earlier"} & {link.child for link in concept.report.links}
    db.create_view("north", concept)
    assert db.refine("north", relearn=True)["after"] == str(concept)
    con.execute("DROP TABLE won")
    assert db.refine("north", relearn=True)["after"] == str(concept)


def test_a_table_that_gives_the_examples_away_is_named(con):
    con.execute("CREATE TABLE calls AS SELECT unnest(?) AS customer_id, 5 AS minutes", [examples(NORTH)])
    concept, _ = learned(con, NORTH, exclude="orders")
    assert any("The table calls all but gives the examples away" in each for each in concept.report.warnings)


def test_ids_and_years_are_not_summed(con):
    con.execute(
        "CREATE TABLE visits AS SELECT customer_id, id AS ticket_id, "
        "year(placed) AS opened, month(placed) AS month FROM orders"
    )
    concept, _ = learned(con, of_orders("true GROUP BY 1 HAVING count(*) >= 7"), exclude="orders")
    assert str(concept) == "count of visits >= 7"
    assert not any("sum" in str(each.rule.features) for each in concept.report.alternatives)


def test_declared_keys_are_followed_on_every_engine(engine):
    has_keys = engine.name not in (*WAREHOUSES, "spark")
    for name, table in store().items():
        engine.load(f"plain_{name}" if has_keys else name, table)
        if has_keys:
            engine.run(f"CREATE TABLE {name} ({KEYS[name]})")
            engine.run(f"INSERT INTO {name} SELECT * FROM plain_{name}")
            engine.run(f"DROP TABLE plain_{name}")
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("parents", db.learn("customers", examples(PARENTS), key="id", related=True))
        assert {link.basis for link in concept.report.links} == {"declared" if has_keys else "guessed"}
        assert engine.ids("parents") == members(PARENTS)
        engine.run(f"INSERT INTO refunds VALUES (0, {members(PARENTS)[0]}, 'late')")
        assert engine.ids("parents") == members(PARENTS)[1:]
        assert not db.explain("parents", row=members(PARENTS)[0])["selected"]


@pytest.fixture
def flights():
    random = Random(0)
    airports = [
        {"faa": f"A{n}", "name": f"Field {chr(65 + n)}", "coast": "west" if n % 4 else "east"}
        for n in range(20)
    ]
    weather = [
        {"port": f"A{n}", "day": day, "fog": random.random() < 0.3} for n in range(20) for day in range(30)
    ]
    rows = [
        {
            "id": n,
            "origin": f"A{random.randrange(21)}",
            "dest": f"A{random.randrange(20)}",
            "day": random.randrange(30),
        }
        for n in range(3000)
    ]
    foggy = {(each["port"], each["day"]) for each in weather if each["fog"]}
    truth = [
        each["id"]
        for each in rows
        if (each["origin"], each["day"]) in foggy and int(each["dest"][1:]) % 4 == 0
    ]
    return rows, {"airports": airports, "weather": weather}, truth


@pytest.mark.parametrize(
    "composite",
    [
        ["flights.(origin,day)=weather.(port,day)"],
        ["flights.origin,day = weather.port,day"],
        ["flights.origin = weather.port AND flights.day = weather.day"],
        ["weather.port,weather.day=flights.origin,flights.day"],
        ["flights.origin=weather.port", "flights.day=weather.day"],
    ],
)
def test_composite_keys_and_two_links_to_one_table(flights, composite):
    rows, related, truth = flights
    links = ["flights.origin=airports.faa", "flights.dest=airports.faa", *composite]
    concept = pcquery.learn(rows, truth[::4], key="id", related=related, links=links)
    assert " ".join(str(concept).split()) == 'dest.coast is "east" and weather.fog is true'
    assert concept.filter(rows, related=related)["id"].to_pylist() == truth


def test_frames_and_files_are_linked_by_their_names(tmp_path):
    tables = store()
    pq.write_table(tables["countries"], tmp_path / "countries.parquet")
    related = {"countries": tmp_path / "countries.parquet", "refunds": tables["refunds"].to_pandas()}
    truth = f"{NORTH} AND {NO_REFUND}"
    concept = pcquery.learn(tables["customers"].to_pandas(), examples(truth), key="id", related=related)
    assert concept.filter(tables["customers"], related=related)["id"].to_pylist() == members(truth)


@pytest.mark.parametrize(
    ("link", "message"),
    [
        ("orders.customer_id", "cannot be read; write it as"),
        ("orders.(id,customer_id)=customers.id", "cannot be read"),
        ("order.customer_id=customers.id", "no table 'order'; did you mean 'orders'"),
        ("orders.client=customers.id", "no column 'client'"),
        ("orders.channel=customers.id", "joins text with integer"),
        ("customers.id=customers.id", "with itself"),
    ],
)
def test_a_bad_link_is_refused(con, link, message):
    with pytest.raises(pcquery.PCQueryError, match=message):
        learned(con, NORTH, links=link)


def test_a_name_that_fits_is_no_link_unless_the_values_do(con):
    con.execute("CREATE TABLE imports AS SELECT range + 50000 AS customer_id FROM range(500)")
    assert {link.text for link in learned(con, NORTH)[0].report.links} == LINKS


def test_the_search_is_bounded_and_says_what_it_skipped(con, monkeypatch):
    monkeypatch.setattr(routes, "MAX_ROUTES", 8)
    con.execute("ALTER TABLE customers DROP manager_id")
    monkeypatch.setattr(linking, "LINKED_CELLS", 100_000)
    con.execute("CREATE TABLE clicks AS SELECT range % 2400 + 1 AS customer_id FROM range(900000)")
    for number in range(12):
        con.execute(
            f"CREATE TABLE z{number:02} AS SELECT customer_id FROM refunds WHERE refund_id % 12 = {number}"
        )
    concept, keys = learned(con, NORTH)
    skipped = dict(concept.report.skipped)
    assert sorted(keys) == members(NORTH)
    assert "too many rows" in skipped["clicks"] and "limit" in skipped["z11"]


def test_the_papers_method_learns_across_links_too(con):
    concept, keys = learned(con, NORTH, method="putput", exclude="order_lines")
    assert "countries" in concept.rule.linked and f1(keys, NORTH) > 0.7


def test_the_score_of_a_crisp_concept_joins_no_more_than_its_rule():
    random, rows = np.random.default_rng(0), 3000
    customers = pa.table({"id": range(rows), "plan": random.choice(["free", "pro", "team", "max"], rows)})
    buyers, channels = random.integers(0, rows, 5000), random.choice(["web", "app"], 5000)
    liked = [
        key
        for key in np.unique(buyers[channels == "app"]).tolist()
        if customers["plan"][key].as_py() == "pro"
    ]
    orders = pa.table({"customer_id": buyers, "channel": channels})
    concept = pcquery.learn(
        customers,
        liked[::5],
        key="id",
        related={"orders": orders},
        links=["orders.customer_id=customers.id"],
    )
    assert concept.rule.linked and {one.name for one in concept.scorecard.features} <= {
        one.name for one in concept.rule.features
    }
