"""Conditions on linked tables: as analysts type them, and with a test for a missing value."""

from random import Random

import pyarrow as pa
import pytest

import pcquery
from tests.data.backends.engines import FILES

pytestmark = [
    pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning"),
    pytest.mark.parametrize("engine", [*FILES, "postgres", "mysql"], indirect=True),
]
JOINED = """SELECT DISTINCT customers.id FROM customers LEFT JOIN cities ON cities.id = city_id
    LEFT JOIN orders ON customer_id = customers.id LEFT JOIN products ON products.id = product_id WHERE """


@pytest.fixture
def shop(engine):
    random = Random(0)
    orders = [
        {
            "id": n,
            "customer_id": random.randrange(400),
            "product_id": random.randrange(3),
            "total": random.randrange(100),
            "deleted_at": random.choice([None, f"2024-03-{random.randint(10, 28)} 10:00:00"]),
        }
        for n in range(1300)
    ]
    engine.load("orders", pa.Table.from_pylist(orders))
    engine.load("products", pa.table({"id": range(3), "name": ["Green tea", "Jam", "TEA set"]}))
    engine.load("cities", pa.table({"id": range(3), "country": ["SE", "NO", None]}))
    tiers = [random.choice("abc") for _ in range(400)]
    engine.load("customers", pa.table({"id": range(400), "city_id": [0, 1, 2, None] * 100, "tier": tiers}))
    return engine


def test_a_linked_column_means_what_it_would_after_a_join(shop):
    tests = {
        "cities.country = 'SE' AND customers.tier = 'a'": 'cities.country is "SE"\nand tier is "a"',
        "coalesce(cities.country, '') <> 'SE'": 'cities.country is not "SE" (or missing) [open]',
        "orders.total > 90 AND tier <> 'b' AND orders.deleted_at IS NOT NULL": None,
        "NOT (orders.total < 95 OR tier = 'b')": None,
        "orders.total > 90 AND lower(products.name) LIKE '%tea%'": None,
        "(orders.total > 97 OR cities.country = 'NO') AND tier = 'c'": None,
    }
    for test, words in tests.items():
        with pcquery.connect(shop.target) as db:
            concept = db.create_view("v", test, table="customers", replace=True, fresh=True)
            again = db.create_view("again", concept.to_sql(dialect="duckdb"), replace=True, fresh=True)
            assert db.explain("v") and db.check("v")["ok"]
        assert shop.ids("v") == shop.ids("again") == sorted(key for (key,) in shop.run(JOINED + test)), again
        assert words is None or str(concept).split() == words.split()


def test_where_takes_a_linked_column_and_says_what_is_wrong(shop):
    liked = [key for (key,) in shop.run(JOINED + "country = 'SE' AND tier = 'a'")]
    with pcquery.connect(shop.target) as db:
        db.create_view("v", db.learn("customers", liked[:25], key="id", where="cities.country ILIKE 'se'"))
        db.refine("v", more=liked[25:])
        with pytest.raises(pcquery.PCQueryError, match="did you mean 'country'"):
            db.create_view("w", "cities.contry = 'SE'", table="customers")
        with pytest.raises(pcquery.PCQueryError, match="one table at a time"):
            db.create_view("w", "orders.total > city_id", table="customers")
    assert shop.ids("v") == sorted(liked)


def test_rows_that_are_soft_deleted_do_not_count(shop):
    query = "SELECT customer_id FROM orders WHERE deleted_at IS NULL GROUP BY 1 HAVING count(*) >= 3"
    meant = sorted(key for (key,) in shop.run(query))
    with pcquery.connect(shop.target) as db:
        concept = db.create_view("v", db.learn("customers", meant[::2], key="id", related=True))
    assert (str(concept), shop.ids("v")) == ("count of orders where (deleted_at is missing) >= 3", meant)
