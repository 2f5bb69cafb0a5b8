"""Links are guessed in schemas as programs really name them."""

from random import Random

import duckdb
import pyarrow as pa
import pytest

import pcquery
from pcquery.data.backends.opening import open_backend
from pcquery.data.link_graph import LinkGraph, find_routes
from pcquery.data.tables import Tables

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

IDS = list(range(1, 101))
POINTING = [n * 7 % 60 + 1 for n in range(200)]


def followed(main, tables):
    """Return the links that routes from one of the tables follow, and the reasons for skipping others."""
    with duckdb.connect() as connection:
        for name, columns in tables.items():
            connection.from_arrow(pa.table(columns)).create(name)
        source = Tables(open_backend(connection, read_only=True)).source(main)
        routes = find_routes(graph := LinkGraph(source, (), ()), lambda link: True)
        return {link.text for route in routes for link in route.links}, graph.skipped


@pytest.mark.parametrize(
    ("table", "key", "pointer"),
    [
        *(("movies", "id", "movie_id"), ("people", "id", "person_id"), ("cookies", "id", "cookie")),
        *(("series", "id", "series"), ("statuses", "id", "status_id"), ("Children", "Id", "ChildId")),
        *(("wp_posts", "ID", "post_id"), ("stg_shop__customers", "id", "customer_id")),
        *(("auth_user", "id", "user_id"), ("tblCategories", "CategoryID", "categoryid")),
        *(("clients", "id", "id_client"), ("wp_posts", "ID", "event_post_ID")),
        *(("addresses", "id", "billing_address_id"), ("teams", "team_id", "home_team_id")),
    ],
)
def test_a_table_is_known_by_its_noun(table, key, pointer):
    links, _ = followed(table, {table: {key: IDS}, "events": {"id": range(200), pointer: POINTING}})
    assert links == {f"events.{pointer}={table}.{key}"}


def test_an_ending_that_the_tables_share_is_no_part_of_a_noun():
    tables = {"users_export": {"id": IDS}, "logins_export": {"id": range(200), "user_id": POINTING}}
    assert followed("users_export", tables)[0] == {"logins_export.user_id=users_export.id"}


def test_a_prefix_that_names_a_table_is_not_seen_through():
    tables = {
        "orders": {"id": IDS},
        "order_items": {"id": range(200), "order_id": POINTING},
        "stock": {"id": range(200), "item_id": POINTING},
        "users": {"id": IDS},
        "admin_users": {"id": IDS},
        "notes": {"user_id": POINTING, "order_id": POINTING},
    }
    assert followed("orders", tables)[0] == {
        "order_items.order_id=orders.id",
        "notes.order_id=orders.id",
        "notes.user_id=users.id",
    }


@pytest.mark.parametrize("main", ["purchases", "lines", "a_reviews"])
def test_of_the_tables_that_hold_a_key_the_parent_has_the_others_keys(main):
    tables = {
        "a_reviews": {"deal_id": IDS[:80]},
        "b_parcels": {"deal_id": IDS[5:90]},
        "lines": {"deal_id": POINTING},
        "purchases": {"deal_id": IDS},
    }
    links, _ = followed(main, tables)
    assert "lines.deal_id=purchases.deal_id" in links and all("purchases" in link for link in links)


def test_another_systems_id_is_no_link_but_the_user_is_told():
    customers = {"id": IDS, "shopify_customer_id": IDS[::-1]}
    links, skipped = followed(
        "customers", {"customers": customers, "charges": {"stripe_customer_id": POINTING}}
    )
    assert not links and "links='charges.stripe_customer_id=customers.id'" in skipped["charges"]


def test_another_systems_id_is_a_link_where_both_tables_hold_it():
    tables = {
        "customers": {"id": IDS, "stripe_customer_id": IDS[::-1]},
        "charges": {"id": range(200), "stripe_customer_id": POINTING},
    }
    assert followed("customers", tables)[0] == {"charges.stripe_customer_id=customers.stripe_customer_id"}


@pytest.mark.parametrize("pointer", ["shelf", "shelfid", "created_by", "id_place", "post_author", "place_fk"])
def test_a_column_that_points_at_something_is_never_summed(pointer):
    random = Random(0)
    places = [random.randint(1, 5) for _ in range(300)]
    related = {
        "shelves": pa.table({"id": range(1, 6)}),
        "moves": pa.table({"book_id": range(300), pointer: places}),
    }
    liked = [n for n, place in enumerate(places) if place >= 4][::2]
    concept = pcquery.learn(pa.table({"id": range(300)}), liked, key="id", related=related, exclude="shelves")
    assert str(concept) == f"has a row in moves where {pointer} is one of 4, 5"
