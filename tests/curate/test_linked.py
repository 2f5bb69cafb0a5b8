"""Every command on a rule that reads linked tables."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

import duckdb
import jinja2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import csv

import pcquery
from pcquery.concept.concept import Concept
from pcquery.concept.records import Origin
from pcquery.rules.conditions import NoneOf
from pcquery.rules.rule import Rule
from tests.cli.shop import as_json, ids, refusal, run, sql
from tests.learning.store import NO_REFUND, NORTH, PARENTS, examples, fill, members, store
from tests.sql.linked import linked_rules, random_schema

VIEW = ("shop.duckdb", "parents")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("linked")
    (folder / "won.txt").write_text("\n".join(map(str, examples(PARENTS))))
    with duckdb.connect(folder / "shop.duckdb") as connection:
        fill(connection)
    words = ("learn", folder / "shop.duckdb", "customers", "--positives", folder / "won.txt", "--key", "id")
    printed = run(*words, "--related", "--view", "parents", "-o", folder / "parents.json").stdout
    assert "orders.customer_id=customers.id (guessed)" in printed
    return folder


@pytest.fixture(autouse=True)
def in_shop(template, tmp_path, monkeypatch):
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def test_the_view_and_the_macro_follow_every_table():
    assert ids("parents") == ids("customers c WHERE is_parents(c)") == {*members(PARENTS)}
    sql("UPDATE products SET category = 'tea'")
    assert ids("parents") == ids("customers WHERE is_parents(customers)") == set()


def test_explain_shows_the_linked_rows_behind_a_verdict():
    key = members(PARENTS)[0]
    sql("INSERT INTO refunds VALUES (7777, ?, 'too small')", key)
    verdicts = {each["rule"].split()[0]: each for each in as_json("explain", *VIEW, "--row", key)["clauses"]}
    [refund], [lines] = verdicts["has"]["linked"], verdicts["sum"]["linked"]
    assert not verdicts["has"]["passes"] and refund["rows"] == [{"refund_id": 7777, "note": "too small"}]
    assert {each["products.category"] for each in lines["rows"]} == {"diapers"} and lines["count"] <= 5
    assert sum(each["value"] for each in lines["rows"]) == pytest.approx(*verdicts["sum"]["cells"].values())
    assert "too small" in run("explain", *VIEW, "--row", key).stdout
    assert as_json("explain", *VIEW)["selected"] == len(members(PARENTS)) - 1
    assert as_json("evaluate", *VIEW, "--truth", PARENTS)["f1"] == 1


@pytest.mark.parametrize(
    ("ban", "banned"),
    [
        ("countries.name=Land C", "country_id = 3"),
        ("orders.channel=phone", "id IN (SELECT customer_id FROM orders WHERE channel = 'phone')"),
        ("manager.age=30", "manager_id IN (SELECT id FROM customers WHERE age = 30)"),
        (
            "products.name=Item 5",
            "id IN (SELECT customer_id FROM orders JOIN order_lines ON order_id = id WHERE product_id = 5)",
        ),
        ("orders.id=1", "id IN (SELECT customer_id FROM orders WHERE id = 1)"),
    ],
)
def test_a_ban_reaches_across_links_and_outlives_relearning(ban, banned):
    left = {*members(PARENTS)} - {*members(banned)}
    run("refine", *VIEW, "--never", ban)
    assert ids("parents") == left
    if "countries" in ban:
        run("refine", *VIEW, "--relearn")
        assert ids("parents") == left
        run("refine", *VIEW, "--remove", min(left))
        assert ids("parents") == left - {min(left)}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("DROP TABLE refunds", "no table 'refunds'"),
        ("ALTER TABLE products DROP category", "'products.category'"),
        ("ALTER TABLE order_lines ALTER value TYPE TEXT", "'order_lines.value' was float64"),
        ("INSERT INTO refunds SELECT id, id, '' FROM parents", "lost 50 examples"),
    ],
)
def test_check_notices_a_change_in_a_linked_table(change, words):
    run("check", *VIEW)
    sql(change)
    assert words in run("check", *VIEW, status=1).stdout


def test_check_lists_new_values_of_a_lookup():
    with pcquery.connect("shop.duckdb") as db:
        rule = db.concept("parents").rule
        region = next(each for each in rule.features if "region" in each.name)
        open_rule = Rule.single(NoneOf(region.name, ("South",)), region)
        db.create_view("open", Concept(open_rule, origin=Origin("customers")))
    sql("UPDATE countries SET region = 'West' WHERE id = 1")
    unseen = as_json("check", "shop.duckdb", "open")["unseen"]
    assert unseen == [{"column": "countries.region", "value": "West", "rows": len(members("country_id = 1"))}]


def test_the_report_and_the_exports():
    run("report", *VIEW, "-o", "r.html")
    assert "sum of orders.order_lines.value where products.category is &#34;diapers&#34;" in Path(
        "r.html"
    ).read_text().replace("<wbr>", "")
    assert "without --related" in refusal("export", *VIEW, "--format", "nsp")
    for name in store():
        sql(f"CREATE VIEW built_{name} AS FROM {name}")
    for options, helper in ((), "ref"), (("--source", "raw"), "source"):
        model, named = run("export", *VIEW, "--format", "dbt", *options).stdout, set()
        helpers = {
            "config": lambda **_: "",
            helper: lambda *parts, named=named: named.add(parts[-1]) or f"built_{parts[-1]}",
        }
        assert ids(f"({jinja2.Template(model).render(helpers)})") == {*members(PARENTS)}
        assert named == store().keys()


def test_the_sql_function():
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("CREATE TABLE won AS SELECT unnest(?) AS customer_id", [examples(PARENTS)])
        pcquery.install(connection)
        connection.execute(
            "CALL pcquery_learn('customers', positives := 'won', key := 'id', related := true, view := 'v')"
        )
        tests = " AND ".join(
            each for (each,) in connection.sql("SELECT sql FROM pcquery_show('v')").fetchall()
        )
    assert ids("v") == ids(f"customers WHERE {tests}") == {*members(PARENTS)}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_of_files_is_a_database(suffix):
    Path("export").mkdir()
    for name, table in store().items():
        (csv.write_csv if suffix == "csv" else pq.write_table)(table, f"export/{name}.{suffix}")
    csv.write_csv(pa.table({"customer_id": examples(PARENTS)}), "export/won.csv")
    learn = ("learn", "export", "Customers", "--positives", "export/won.csv", "--key", "id", "--related")
    run(*learn, "--exclude", "manager_id", "--view", "v", "-o", "export/c.json")
    assert as_json("explain", "export", "export/c.json")["selected"] == len(members(PARENTS))
    assert sorted(key for (key,) in sql("SELECT id FROM v", database="export.duckdb")) == members(PARENTS)
    run("check", "export.duckdb", "v")
    assert not as_json("refine", "export.duckdb", "v", "--relearn")["leaving"]
    for concept in ("export/c.json",), VIEW:
        run("filter", *concept, f"export/customers.{suffix}", "-o", "found.parquet")
        assert pq.read_table("found.parquet")["id"].to_pylist() == members(PARENTS)
    assert "did you mean 'customers'" in refusal("learn", "export", "custmers", "--positives", "won.txt")


def test_the_printed_sql_can_be_edited():
    Path("edited.sql").write_text(run("sql", *VIEW).stdout.replace(">= 60", ">= 90"))
    before = str(pcquery.load("parents.json"))
    assert as_json("create-view", *VIEW, "edited.sql", "--replace")["summary"]["words"] == before.replace(
        "60", "90"
    )
    assert ids("parents") == {*members(PARENTS.replace("60", "90"))}
    assert "write it with NOT EXISTS" in refusal(
        "create-view", "shop.duckdb", "v", NO_REFUND, "--table", "customers"
    )
    run("create-view", "shop.duckdb", "v", NORTH, "--table", "customers")
    assert as_json("show", "shop.duckdb", "v")["summary"]["words"] == 'countries.region is "North"'


@pytest.mark.parametrize(
    "where",
    [
        "id IN (SELECT customer_id FROM orders GROUP BY 1 HAVING count(*) < 3)",
        "id IN (SELECT o.customer_id FROM orders o JOIN order_lines l ON l.order_id = o.id "
        "GROUP BY o.customer_id HAVING sum(l.value) < 100)",
        "id IN (SELECT customer_id FROM orders WHERE channel = 'web' "
        "GROUP BY 1 HAVING max(placed) < current_date - 90)",
        "age < 30 OR NOT EXISTS (SELECT * FROM orders o WHERE o.customer_id = customers.id "
        "AND channel <> 'web')",
        "NOT EXISTS (SELECT 1 FROM countries c WHERE customers.country_id = c.id AND c.region = 'East')",
        "id IN (SELECT customer_id FROM orders LEFT JOIN order_lines ON order_id = id)",
        "id IN (SELECT customer_id FROM orders LIMIT 5)",
        "id IN (SELECT customer_id + 1 FROM orders)",
        "EXISTS (SELECT count(*) FROM orders o WHERE o.customer_id = customers.id)",
        "EXISTS (SELECT 1 FROM orders o WHERE o.customer_id = customers.id AND o.id > customers.age)",
        "(SELECT count(*) FROM orders o WHERE o.customer_id = customers.id) > 3",
    ],
)  # fmt: skip
def test_a_subquery_by_hand_keeps_its_meaning_or_is_refused(where):
    is_plain = not re.search(r"current_date|LEFT|LIMIT|\+|SELECT count|customers.age", where)
    run("create-view", "shop.duckdb", "v", where, "--table", "customers", status=int(not is_plain))
    assert not is_plain or ids("v") == {*members(where)}


def test_random_rules_read_back_from_their_sql_or_are_refused():
    tables, read = random_schema(2), 0
    with duckdb.connect() as connection, pcquery.connect(connection) as db:
        for name, table in tables.items():
            connection.from_arrow(table).create(name)
        for rule in (rules := linked_rules(2, singles=3, mixed=0)):
            stored = db.create_view("v", Concept(rule, origin=Origin("root")), replace=True)
            rows = connection.sql("SELECT id FROM v ORDER BY id").fetchall()
            with suppress(pcquery.PCQueryError):
                db.create_view("v", stored.to_sql(), replace=True)
                read += 1
            assert connection.sql("SELECT id FROM v ORDER BY id").fetchall() == rows, stored.to_sql()
    assert read > 0.6 * len(rules)
