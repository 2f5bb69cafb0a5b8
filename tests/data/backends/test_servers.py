"""What is particular to PostgreSQL and MySQL: drivers, rights, passwords and types."""

import sys
from datetime import timedelta
from decimal import Decimal

import pytest

import pcquery
from pcquery.data.backends.opening import escape_password
from pcquery.data.sampling import sample_of
from pcquery.errors import DatabaseError, InputError
from pcquery.rules.conditions import OneOf
from pcquery.sql.write.statements import select_sql
from tests.data.backends.engines import SERVERS, SLOW, SLOW_IDS, database_on, opened
from tests.learning.features import tickets
from tests.rules.shorthand import feature, on_columns

servers = pytest.mark.parametrize("engine", SERVERS, indirect=True)
postgres = pytest.mark.parametrize("engine", ["postgres"], indirect=True)
mysql = pytest.mark.parametrize("engine", ["mysql", "mariadb"], indirect=True)


def as_user(engine, user, password):
    scheme, rest = engine.target.split("://")
    return f"{scheme}://{user}:{password}@{rest.rpartition('@')[2]}"


@servers
def test_a_reader_gets_the_sql_to_hand_on(stocked):
    name = f"reader_{stocked.database}"
    user = name if stocked.name == "postgres" else f"{name}@'127.0.0.1'"
    stocked.run(
        f"CREATE USER {user} {'PASSWORD' if stocked.name == 'postgres' else 'IDENTIFIED BY'} 'p@ss/w:rd#1'"
    )
    stocked.run(f"GRANT SELECT ON songs TO {user}")
    with (
        pcquery.connect(as_user(stocked, name, "p@ss/w:rd#1")) as db,
        pytest.raises(DatabaseError) as refusal,
    ):
        db.create_view("slow", SLOW, table="songs")
    stocked.run(str(refusal.value).partition("\n\n")[2])
    assert stocked.ids("slow") == SLOW_IDS
    stocked.run(f"REVOKE SELECT ON songs FROM {user}")
    stocked.run(f"DROP USER {user}")


@servers
@pytest.mark.parametrize("password", ["hunter2", "hun@ter2", "hunter2%zz", "hunter2/?#"])
def test_a_wrong_password_is_not_repeated(engine, password):
    with pytest.raises(DatabaseError, match="Cannot connect") as refusal:
        pcquery.connect(as_user(engine, "pcquery", password))
    assert "ter2" not in str(refusal.value)
    assert refusal.value.__cause__ is None


def test_secrets_are_found_wherever_a_url_holds_them():
    assert escape_password("postgresql://me:a@b@host/db") == (
        "postgresql://me:a%40b@host/db",
        ["a%40b", "a@b"],
    )
    assert escape_password("postgresql://host:5432/db?user=me@corp&password=xyz")[1] == ["xyz"]
    assert escape_password("sc://host:443/;token=xyz;use_ssl=true")[1] == ["xyz"]


@pytest.mark.parametrize(
    ("url", "drivers"), [("mysql://me:xyz@127.0.0.1/db", ["pymysql"]), ("sc://127.0.0.1", ["pyspark.errors"])]
)
def test_a_missing_driver_gets_its_install_command(url, drivers, monkeypatch):
    for module in ("pcquery.data.backends.mysql", "pcquery.data.backends.spark"):
        monkeypatch.delitem(sys.modules, module, raising=False)
    for driver in drivers:
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(DatabaseError, match="pip install"):
        pcquery.connect(url)


def test_other_addresses_are_refused_without_being_repeated():
    for target in ("oracle://me:xyz@host/db", "host=db password=xyz", "me:xyz@host/db"):
        with pytest.raises(InputError) as refusal:
            pcquery.connect(target)
        assert "xyz" not in str(refusal.value)


@servers
def test_no_transaction_is_left_open_on_the_callers_connection(stocked):
    connection = stocked.connect(autocommit=False)
    with opened(connection) as views, database_on(views.backend) as db:
        db.create_view("slow", SLOW, table="songs")
        stocked.run("INSERT INTO songs VALUES (5000, 'jazz', 'calm', 70)")
        assert views.tables.source("slow").count() == len(SLOW_IDS) + 1
    connection.rollback()
    assert stocked.run("SELECT name FROM pcquery_concepts") == [("slow",)]
    connection.close()


@mysql
def test_mysql_does_not_commit_for_the_caller(stocked):
    connection = stocked.connect(autocommit=False)
    connection.cursor().execute("DELETE FROM songs WHERE id > 5")
    with pytest.raises(DatabaseError, match="would commit"):
        pcquery.connect(connection).create_view("slow", SLOW, table="songs")
    connection.close()
    assert len(stocked.ids("songs")) == 1200


@postgres
@pytest.mark.parametrize("autocommit", [False, True])
def test_postgres_over_adbc(stocked, autocommit):
    from adbc_driver_postgresql import dbapi

    with (
        dbapi.connect(stocked.target, autocommit=autocommit) as connection,
        opened(connection) as views,
        database_on(views.backend) as db,
    ):
        assert db.create_view("slow", db.learn("songs", SLOW_IDS[::2], key="id")).report.covered > 50
        db.create_view("slow", SLOW, replace=True)
        assert (stocked.ids("slow"), views.fault("slow")) == (SLOW_IDS, None)


@postgres
def test_postgres_types(engine):
    engine.run(
        "CREATE TYPE mood AS ENUM ('calm', 'dark'); CREATE EXTENSION citext; "
        "CREATE TABLE t (id int PRIMARY KEY, m mood, c char(5), ci citext, u uuid, n numeric, "
        "d date, i interval, j jsonb, p point); INSERT INTO t VALUES "
        "(1, 'calm', 'a', 'Jazz', gen_random_uuid(), 1.25, 'infinity', '1 year', '[\"x\", \"y\"]', '(0,0)'), "
        "(2, 'dark', 'b', 'jazz', NULL, 'NaN', '2020-01-01', '1 day', '[\"y\"]', NULL)"
    )
    tests = ["m IN ('calm', 'new')", "c = 'a'", "ci = 'Jazz'", "u <> 'x'", "n > 1", "d > '2021-01-01'"]
    with opened(engine.target) as views, database_on(views.backend) as db:
        first = sample_of(views.tables.source("t"), 5).to_pylist()[0]
        assert (first["n"], first["i"], first["c"]) == (Decimal("1.25"), timedelta(days=360), "a")
        assert views.tables.source("t").primary_key == ("id",)
        for test in (*tests, "i > INTERVAL 359 DAYS", "list_contains(j, 'x')"):
            db.create_view("v", test, replace=True, table="t")
            assert engine.ids("v") == [1]


@postgres
def test_postgres_domains_money_and_included_columns(engine):
    engine.run(
        "CREATE DOMAIN amount AS numeric(6, 2); CREATE DOMAIN fee AS amount; CREATE DOMAIN late_fee AS fee; "
        "CREATE TABLE t (id int, part int, f late_fee, m money, PRIMARY KEY (part, id) INCLUDE (f)); "
        "INSERT INTO t VALUES (1, 0, 2.5, 1234.5), (2, 0, 1, -3), (3, 0, NULL, NULL); "
        "CREATE TABLE paid (t_id int, m money); INSERT INTO paid VALUES (1, 3), (1, 3), (2, 3)"
    )
    tests = [
        "f > 2",
        "m > 1234.49",
        "m = 1234.5",
        "m - f > 0",
        "id IN (SELECT t_id FROM paid GROUP BY t_id HAVING sum(m) > 5)",
    ]
    with opened(engine.target) as views, database_on(views.backend) as db:
        source = views.tables.source("t")
        first = sample_of(source, 5).to_pylist()[0]
        assert (first["f"], first["m"], source.primary_key) == (
            Decimal("2.5"),
            Decimal("1234.5"),
            ("part", "id"),
        )
        assert source.lookup("m", [Decimal(-3)]).count() == 1
        for test in tests:
            db.create_view("v", test, replace=True, table="t")
            assert engine.ids("v") == [1]


@postgres
def test_keys_on_partitions_are_one_link_of_the_whole_table(engine):
    engine.run(
        "CREATE TABLE customers (id int PRIMARY KEY); "
        "CREATE TABLE payments (year int, payer int) PARTITION BY LIST (year); "
        "CREATE TABLE early PARTITION OF payments (payer REFERENCES customers) FOR VALUES IN (1); "
        "CREATE TABLE late (payer int REFERENCES customers, year int); "
        "ALTER TABLE payments ATTACH PARTITION late DEFAULT"
    )
    with opened(engine.target) as views:
        links = views.tables.source("customers").siblings.declared()
    assert [link.text for link in links] == ["payments.payer=customers.id"]


@mysql
def test_a_key_from_another_database_is_a_link(engine):
    other = f"{engine.database}_sales"
    engine.run("CREATE TABLE customers (id int PRIMARY KEY)")
    engine.run(f"CREATE DATABASE {other}")
    try:
        key = f"FOREIGN KEY (payer) REFERENCES {engine.database}.customers (id)"
        engine.run(f"CREATE TABLE {other}.payments (payer int, {key})")
        with opened(engine.target) as views:
            links = views.tables.source("customers").siblings.declared()
    finally:
        engine.run(f"DROP DATABASE {other}")
    assert [link.text for link in links] == [f"{other}.payments.payer=customers.id"]


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
@mysql
def test_an_invisible_key_orders_a_top_and_stays_invisible(stocked):
    stocked.run("ALTER TABLE songs ADD my_row_id SERIAL INVISIBLE PRIMARY KEY FIRST")
    with pcquery.connect(stocked.target) as db:
        db.create_view(
            "v", db.learn("songs", f"SELECT * FROM songs WHERE id IN {tuple(SLOW_IDS[::2])}"), top=20
        )
        first = stocked.ids("v")[0]
        # MySQL numbers the rows on several threads, so in no fixed order.
        [(key,)] = stocked.run(f"SELECT my_row_id FROM songs WHERE id = {first}")
        db.refine("v", remove=[key])
        assert db.check("v")["ok"] and db.audit("v", ask=lambda row: True, questions=5)["rows"] == 5
    rows = stocked.run("SELECT * FROM v")
    assert (len(rows), len(rows[0])) == (20, 5) and first not in stocked.ids("v")


@mysql
def test_mysql_types(engine):
    engine.run(
        "CREATE TABLE t (id int PRIMARY KEY, m ENUM('calm', 'dark'), l VARCHAR(5) CHARACTER SET latin1, "
        "d DATE, b BIT(1), y YEAR, f FLOAT, raw BLOB)"
    )
    engine.run(
        "INSERT IGNORE INTO t VALUES (1, 'calm', 'é', '2020-01-01', 1, 1999, 16777216, 'x'), "
        "(2, 'dark', 'e', '0000-00-00', 0, 2001, 16777200, NULL)"
    )
    with opened(engine.target) as views, database_on(views.backend) as db:
        assert views.tables.source("t").primary_key == ("id",)
        for test in ("m IN ('calm', 'new')", "l = 'é'", "d < '2021-01-01'", "b", "y < 2000", "f > 16777210"):
            db.create_view("v", test, replace=True, table="t")
            assert engine.ids("v") == [1]


@mysql
def test_mysql_can_use_an_index(stocked):
    stocked.run("CREATE INDEX by_genre ON songs (genre)")
    with pcquery.connect(stocked.target) as db:
        db.create_view("jazz", "genre = 'jazz'", table="songs")
    assert "by_genre" in str(stocked.run("EXPLAIN SELECT * FROM jazz"))
    assert stocked.ids("jazz") == list(range(0, 1200, 6))


@pytest.mark.parametrize("engine", ["mysql"], indirect=True)
def test_ssl_mode(engine):
    for mode, is_encrypted in ("REQUIRED", True), ("disabled", False):
        with opened(f"{engine.target}?ssl-mode={mode}") as views:
            assert bool(views.backend.rows("SHOW STATUS LIKE 'Ssl_cipher'")[0][1]) == is_encrypted
    with pytest.raises(DatabaseError, match="Cannot connect"):  # the server's certificate is its own
        pcquery.connect(f"{engine.target}?ssl-mode=VERIFY_IDENTITY")


@postgres
def test_redshifts_test_of_text_takes_padding_for_none(engine):
    """PostgreSQL pads, and measures, a CHAR(n) as Redshift does."""
    engine.run("CREATE TABLE t (id int, fixed char(6), free varchar(6))")
    engine.run("INSERT INTO t VALUES (1, 'jazz', 'jazz'), (2, 'soul', 'jazz ')")
    for name in "fixed", "free":
        rule = on_columns([[OneOf(name, ("jazz",))]], [feature(name, "text", "category")])
        assert engine.ids(f"({select_sql(rule, 't', 'redshift')}) AS kept") == [1]


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_spark_learns_from_structs_and_maps(engine):
    engine.load("tickets", tickets.TICKETS.select(["id", "account", "labels"]))
    truth = (tickets.TIER == "gold") & (tickets.STAGE == "prod")
    with pcquery.connect(engine.target) as db:
        db.create_view("v", db.learn("tickets", tickets.examples(truth), key="id"))
        assert db.explain("v")["selected"] == truth.sum()
    with opened(engine.target) as views:
        assert 0 < len(sample_of(views.tables.source("tickets"), 100, key=["id", "labels"])) < 200
