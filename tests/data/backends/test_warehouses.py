"""Each warehouse from learning to a checked view, through its vendor's driver."""

import logging
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from random import Random

import pyarrow as pa
import pytest

import pcquery
from pcquery.arrow.arrays import storage_of
from pcquery.data.backends.opening import open_backend
from pcquery.data.sampling import sample_of
from pcquery.errors import DatabaseError, InputError, PCQueryError
from pcquery.learning import training
from pcquery.views.store import Entry, Overtaken, store_in
from tests.data.backends.engines import SLOW, SLOW_IDS, WAREHOUSES, enabled, opened, songs
from tests.data.backends.standins import BigQueryService, clickhouse_over_http, databricks_connection

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
real_warehouses = pytest.mark.parametrize("engine", WAREHOUSES, indirect=True)


def shop(count):
    """Return customers and their refunds, and the ids of the northern customers who have none."""
    random, ids = Random(0), range(1, count + 1)
    regions = [random.choice(["north", "south", "east"]) for _ in ids]
    refunded = random.choices(ids, k=count * 4 // 5)
    tables = {
        "customers": pa.table({"id": ids, "region": regions, "age": [random.randint(18, 80) for _ in ids]}),
        "refunds": pa.table({"id": range(len(refunded)), "customer_id": refunded}),
    }
    return tables, sorted({key for key in ids if regions[key - 1] == "north"} - {*refunded})


def learn_rank_refine_and_check(db, ids, members):
    """Take a linked, ranked view through its life. `ids` reads a view as any other client would."""
    concept = db.learn("customers", members[::2], related=True)
    assert [name.lower() for name in concept.rule.linked] == ["refunds"]
    db.create_view("loyal", concept, top=len(members))
    assert ids("loyal") == members
    db.refine("loyal", remove=[members[1]])
    assert members[1] not in ids("loyal")
    assert db.explain("loyal")["selected"] == len(members) - 1
    assert db.check("loyal")["problems"] == []
    db.refine("loyal", undo=True)
    assert ids("loyal") == members
    db.drop_view("loyal")
    assert db.concepts() == []


@real_warehouses
def test_a_linked_ranked_view_is_learned_refined_and_checked(engine):
    tables, members = shop(900)
    for name, table in tables.items():
        engine.load(name, table)
    with pcquery.connect(engine.target) as db:
        learn_rank_refine_and_check(db, engine.ids, members)


@pytest.mark.parametrize("engine", [*WAREHOUSES, "sqlite", "postgres", "mysql"], indirect=True)
def test_no_statement_grows_with_the_sample(engine, monkeypatch):
    tables, members = shop(15_000)
    for name, table in tables.items():
        engine.load(name, table)
    longest = []
    with opened(engine.target) as views:
        kind = type(views.backend)
    fetch = kind._arrow  # noqa: SLF001
    monkeypatch.setattr(
        kind, "_arrow", lambda self, sql, schema: sent.append(sql) or fetch(self, sql, schema)
    )
    for size in 2500, 5000:
        monkeypatch.setattr(training, "SAMPLE_ROWS", size)
        sent = []
        with pcquery.connect(engine.target) as db:
            assert db.learn("customers", members[::30], key="id", related=True).report.selected == len(
                members
            )
        longest.append(max(map(len, sent)))
    assert longest[1] < longest[0] + 100 < 6000


@pytest.mark.parametrize("engine", ["clickhouse"], indirect=True)
def test_a_list_too_long_for_one_statement_is_looked_up_in_parts(engine):
    keys = [str(uuid.UUID(int=Random(n).getrandbits(128))) for n in range(30_000)]
    engine.load("t", pa.table({"uid": keys, "size": [n % 3 for n in range(len(keys))]}))
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("v", db.learn("t", keys[::3], key="uid"))
        assert (concept.report.examples, concept.report.selected, db.check("v")["ok"]) == (
            10_000,
            10_000,
            True,
        )


@real_warehouses
def test_each_query_of_an_explanation_travels_in_one_statement(stocked, monkeypatch):
    stocked.load("rich", rich_table(300))
    with opened(stocked.target) as views:
        kind = type(views.backend)
    fetch, sent = kind._arrow, []  # noqa: SLF001
    with pcquery.connect(stocked.target) as db:
        db.create_view("v", db.learn("rich", list(range(0, 150, 3)), key="id"), top=50)
        monkeypatch.setattr(
            kind, "_arrow", lambda self, sql, schema: sent.append(sql) or fetch(self, sql, schema)
        )
        assert db.explain("v")["selected"] == 100 and db.check("v")["ok"]
    assert len([sql for sql in sent if not sql.startswith("SELECT COUNT(*) FROM")]) == 2


def rich_table(count):
    rows = range(count)
    return pa.table({
        "id": rows,
        "tags": [["calm", "slow"] if n % 3 == 0 else ["loud"] for n in rows],
        "price": pa.array([Decimal(n % 7) for n in rows], pa.decimal128(18, 2)),
        "day": [date(2024, 1, 1 + n % 28) for n in rows],
        "seen": pa.array([datetime(2024, 1, 1, n % 23, tzinfo=UTC) for n in rows], pa.timestamp("us", "UTC")),
        "meta": [{"plan": "ab"[n % 2], "seats": n % 5} for n in rows],
        "weight": [n % 11 / 2 for n in rows],
        "paid": [n % 4 == 1 for n in rows],
    })  # fmt: skip


@pytest.mark.parametrize("engine", ["clickhouse"], indirect=True)
def test_clickhouse_types_are_read_and_tested_alike(engine):
    columns = {
        "id": "toUInt64(number)", "kind": "CAST(number % 2 + 1 AS Enum8('a' = 1, 'b' = 2))",
        "city": "toLowCardinality(toNullable(toString(number % 3)))", "day": "toDate('2024-01-01') + number",
        "at": "toDateTime('2024-01-01 00:00:00') + 3600 * number", "ip": "toIPv4('10.0.0.1')",
        "zoned": "toDateTime('2024-01-01 00:00:00', 'Asia/Tokyo') + 3600 * number", "raw": "unhex('ff00')",
        "uid": "toUUID('00000000-0000-0000-0000-000000000001')", "huge": "toInt256(number)",
        "fixed": "toFixedString('ab', 2)", "counts": "[number]", "pair": "(number, now())", "point": "[0.5, "
        "1.5]",
    }  # fmt: skip
    listed = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    engine.run(f"CREATE TABLE t ENGINE = MergeTree ORDER BY id AS SELECT {listed} FROM numbers(48)")
    engine.run("ALTER TABLE t ADD COLUMN twice UInt64 MATERIALIZED 2 * id")
    sizes = {
        "kind = 'a'": 24, "city = '1'": 16, "day >= '2024-02-01'": 17, "at < '2024-01-01 05:00:00'": 5,
        "zoned < '2023-12-31 17:00:00'": 2, "ip = '10.0.0.1'": 48, "huge = '7'": 1, "twice < 10": 5,
    }  # fmt: skip
    with pcquery.connect(engine.target) as db:
        for where, size in sizes.items():
            assert (
                db.create_view("v", where, table="t", replace=True).report.selected
                == len(engine.ids("v"))
                == size
            )
            assert db.check("v")["ok"] and db.explain("v")["selected"] == size


@pytest.mark.parametrize("engine", ["trino"], indirect=True)
def test_trino_types_are_read_and_tested_alike(engine):
    engine.run(
        "CREATE TABLE t AS SELECT id, CAST('ab' AS CHAR(4)) AS code, UUID "
        "'00000000-0000-0000-0000-000000000001' AS uid, "
        "json_parse(format('{\"plan\": \"%s\"}', IF(id % 2 = 0, 'pro', 'free'))) AS meta, IPADDRESS "
        "'10.0.0.1' AS ip, "
        "X'ff00' AS raw, ARRAY[id] AS counts, TIMESTAMP '2024-01-01 00:00:00.123' AS seen, CAST(id AS "
        "TINYINT) AS small "
        "FROM UNNEST(sequence(1, 40)) AS t(id)"
    )
    with pcquery.connect(engine.connect()) as db:
        for where, size in {
            "meta.plan = 'pro'": 20,
            "ip = '10.0.0.1' AND small < 5": 4,
            "code IS NOT NULL": 40,
        }.items():
            assert (
                db.create_view("v", where, table="t", replace=True).report.selected
                == len(engine.ids("v"))
                == size
            )
        assert db.check("v")["ok"] and db.explain("v")["selected"] == 40


@real_warehouses
def test_a_view_outlives_a_new_column_of_its_table(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", SLOW, table="songs")
        wider = songs().append_column("year", songs()["tempo"])
        stocked.run("DROP TABLE songs")
        stocked.load("songs", wider)
        db.refine("slow", remove=SLOW_IDS[:1])
    assert stocked.ids("slow") == SLOW_IDS[1:]
    assert len(stocked.run("SELECT * FROM slow LIMIT 1")[0]) == 4


@real_warehouses
def test_a_correction_keeps_the_comment_and_the_rights_of_a_view(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", SLOW, table="songs", reader_rights=stocked.name == "clickhouse")
        stocked.run(
            "COMMENT ON VIEW slow IS 'it''s calm'"
            if stocked.name == "trino"
            else "ALTER TABLE slow MODIFY COMMENT 'it''s calm'"
        )
        db.refine("slow", remove=[SLOW_IDS[0]])
    [(statement,)] = stocked.run("SHOW CREATE VIEW slow")
    assert "s calm" in statement and "SECURITY INVOKER" in statement


@real_warehouses
def test_a_reader_learns_and_refines_a_file_and_gets_the_view_to_hand_on(stocked, tmp_path):
    if stocked.name == "clickhouse":
        stocked.run("SET readonly = 2")
    target = stocked.connect("reader") if stocked.name == "trino" else stocked.target
    with pcquery.connect(target) as db:
        db.learn("songs", SLOW_IDS[::2], key="id").save(file := tmp_path / "slow.json")
        db.refine(file, remove=[SLOW_IDS[1]])
        concept = pcquery.load(file)
        assert db.explain(file)["selected"] == concept.report.selected
        with pytest.raises(DatabaseError, match="Ask someone who may create views") as refusal:
            db.create_view("slow", concept)
    stocked.reconnect()
    stocked.run(str(refusal.value).partition("\n\n")[2].removesuffix(";"))
    assert stocked.ids("slow") == concept.filter(songs())["id"].to_pylist()


@pytest.mark.parametrize("engine", ["clickhouse"], indirect=True)
def test_the_store_only_inserts_and_its_rows_stay_small(stocked):
    with pcquery.connect(stocked.target) as db:
        db.create_view("slow", db.learn("songs", SLOW_IDS[::2], key="id"))
        versions = []
        for key in SLOW_IDS[1:12:2]:
            versions.append(db.concept("slow"))
            db.refine("slow", remove=[key])
        assert stocked.run("SELECT max(length(history)) FROM pcquery_concepts")[0][0] < 40
        for earlier in reversed(versions):
            db.refine("slow", undo=True)
            assert db.concept("slow") == earlier
        db.drop_view("slow")
        assert stocked.run("SELECT count(document) FROM pcquery_concepts") == [(0,)]
        db.create_view("slow", SLOW, table="songs")
        with pytest.raises(InputError, match="nothing to undo"):
            db.refine("slow", undo=True)


@pytest.mark.parametrize("engine", ["clickhouse"], indirect=True)
def test_of_two_writers_that_meet_the_later_stands_back(engine):
    backend = open_backend(engine.target, read_only=False)
    first, second = (store_in(backend, backend.home()) for _ in range(2))
    assert first.read("v") is second.read("v") is None
    first.write(Entry("v", "t", "rule", "first"))
    first.write(Entry("v", "t", "rule", "first", definition="SELECT 1"))
    with pytest.raises(Overtaken):
        second.write(Entry("v", "t", "rule", "second"))
    assert second.read("v").document == "first"


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_a_partitioned_store_of_release_0_2_goes_on_working(stocked):
    with pcquery.connect(stocked.target) as db:
        first, second = (db.create_view("v", f"tempo < {cut}", True, table="songs") for cut in (70, 80))
        entry = store_in(backend := open_backend(stocked.target, False), backend.home()).read("v")
        stocked.run("DROP TABLE pcquery_concepts")
        texts = ("table_name", "rule", "document", "definition", "history", "pending", "name")
        stocked.run(
            f"CREATE TABLE pcquery_concepts ({' STRING, '.join(texts)} STRING, revision INTEGER) "
            "USING parquet PARTITIONED BY (name, revision)"
        )
        cells = (backend.literal(cell) if (cell := getattr(entry, name)) else "NULL" for name in texts)
        stocked.run(f"INSERT INTO pcquery_concepts VALUES ({', '.join(cells)}, 7)")
        assert db.concept("v") == second
        db.refine("v", undo=True)
        assert db.concept("v") == first
        db.drop_view("v")
        assert db.concepts() == []


@pytest.mark.parametrize("engine", ["trino"], indirect=True)
def test_the_shell_on_trino(stocked):
    where = f"id IN {tuple(SLOW_IDS[::2])}"
    for words in ["learn", "songs", "--positives-where", where, "--view", "Slow"], ["check", "slow"]:
        subprocess.run([sys.executable, "-m", "pcquery", words[0], stocked.target, *words[1:]], check=True)
    assert set(SLOW_IDS[::2]) <= set(stocked.ids("slow"))


@pytest.mark.parametrize("engine", ["clickhouse"], indirect=True)
def test_clickhouse_through_its_http_driver(stocked):
    with (
        clickhouse_over_http(stocked.target) as port,
        pcquery.connect(f"clickhouse://me:secret@127.0.0.1:{port}/{stocked.database}?compress=false") as db,
    ):
        db.create_view("slow", db.learn("songs", SLOW_IDS[::2], key="id"))
        db.refine("slow", remove=[SLOW_IDS[1]])
        assert db.check("slow")["ok"]
        with pytest.raises(InputError, match="does not run"):
            db.learn("songs", positives_where="nonsense(id)")
    assert set(SLOW_IDS) - set(stocked.ids("slow")) == {SLOW_IDS[1]}


@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_databricks_on_spark_connect_with_a_store_that_unity_catalog_allows(engine, monkeypatch, request):
    from databricks import sql
    from pyspark.sql.connect.session import SparkSession

    tables, members = shop(600)
    for name, table in tables.items():
        engine.load(name, table)
    session = SparkSession(f"sc://127.0.0.1:{engine.target.conf.get('spark.connect.grpc.binding.port')}")
    request.addfinalizer(session.stop)  # If left open, it would call the stopped server for minutes at exit.
    session.sql(f"USE {engine.database}")
    sent, given = [], {}
    monkeypatch.setattr(
        sql, "connect", lambda **settings: given.update(settings) or databricks_connection(session, sent)
    )
    with pcquery.connect("databricks://token:dapi1@example.test/main/shop?http_path=/sql/1") as db:
        learn_rank_refine_and_check(db, engine.ids, members)
    assert given == {
        "server_hostname": "example.test", "access_token": "dapi1", "catalog": "main", "schema": "shop",
        "http_path": "/sql/1",
    }  # fmt: skip
    [creation] = (statement for statement in sent if statement.startswith("CREATE TABLE"))
    assert creation.endswith("STRING)") and "KEY" not in creation  # It is a managed Delta table.
    assert not any(statement.startswith(("ALTER TABLE", "UPDATE", "REFRESH")) for statement in sent)
    assert pcquery.connect(databricks_connection(session, sent)).concepts() == []


@pytest.fixture
def zetasql(tmp_path, monkeypatch):
    from google.cloud import bigquery

    monkeypatch.setattr(bigquery, "Client", (service := BigQueryService(tmp_path)).client)
    return service


def test_bigquery_with_every_statement_through_zetasql(zetasql):
    tables, members = shop(150)
    for name, table in tables.items():
        zetasql.load(name, table)
    zetasql.keys = [("refunds", "customer_id", "customers", "id"), ("refunds", "id", "customers", "age")]
    with pcquery.connect("bigquery://acme/shop") as db:
        links = db.learn("customers", members[::2], related=True).report.links
        assert [(link.child_key, link.basis) for link in links] == [(("customer_id",), "declared")]
        learn_rank_refine_and_check(db, zetasql.ids, members)
    queries = [entry for entry in zetasql.log if entry[0].startswith("SELECT")]
    assert queries[::2] == [(sql, True) for sql, _ in queries[1::2]]  # Each had its dry run first.


def test_bigquery_samples_and_tests_its_types(zetasql):
    from google.cloud.bigquery import QueryJobConfig

    zetasql.load("rich", rich_table(90))
    client = zetasql.client(default_query_job_config=QueryJobConfig(default_dataset="acme.shop"))
    with opened(client) as views:
        assert 15 < len(sample_of(views.tables.source("rich"), 30)) < 45
    with pcquery.connect(zetasql.client()) as db:
        concept = db.learn("shop.rich", list(range(0, 90, 3)))
        assert db.explain(concept)["selected"] == 30
        with pytest.raises(InputError, match=r"name the view as SCHEMA\.v"):
            db.create_view("v", concept)
        zetasql.may_write = False
        with pytest.raises(DatabaseError, match=r"run this:\s+CREATE VIEW `acme`.`shop`.`v` AS"):
            db.create_view("shop.v", concept)


def test_bigquery_says_the_bytes_and_stops_at_the_cap(zetasql, caplog):
    zetasql.load("songs", songs(120))
    liked = [key for key in SLOW_IDS if key < 120]
    with caplog.at_level(logging.INFO, "pcquery"):
        pcquery.connect("bigquery://acme/shop").learn("songs", liked, key="id")
    assert "BigQuery reads 3.75 KiB, which makes 3.75 KiB of at most 100 GiB" in caplog.messages
    zetasql.sizes["songs"] = 30 << 30
    zetasql.log.clear()
    with pytest.raises(PCQueryError, match="would read 120 GiB in all, and the cap is 100 GiB"):
        pcquery.connect("bigquery://acme/shop").learn("songs", liked, key="id")
    assert not any("`tempo`" in sql for sql, is_dry in zetasql.log if not is_dry)
    db = pcquery.connect(f"bigquery://acme/shop?maximum_bytes_billed={1 << 40}")
    assert db.learn("songs", liked, key="id").report.rows == 120


@pytest.fixture
def fakesnow():
    """Yield a cursor, and the statements that it has run. fakesnow gets the few functions that it lacks."""
    enabled("fakesnow")
    import fakesnow
    import snowflake.connector

    with fakesnow.patch():
        connection = snowflake.connector.connect(database="acme", schema="shop")
        duck = connection._duck_conn  # noqa: SLF001
        duck.execute("CREATE MACRO octet_length(text) AS strlen(text)")
        duck.execute("CREATE MACRO current_transaction() AS NULL")
        duck.execute("CREATE MACRO get_ddl(kind, name) AS 'create or replace view V(ID) as SELECT 1;'")
        yield connection


def load_into_snowflake(connection, name, table, quote=""):
    columns = (
        f"{quote}{field.name}{quote} {'TEXT' if field.type == pa.string() else 'INT'}"
        for field in table.schema
    )
    cursor = connection.cursor().execute(f"CREATE TABLE {name} ({', '.join(columns)})")
    rows = (str(tuple(row.values())).replace("None", "NULL") for row in table.to_pylist())
    cursor.execute(f"INSERT INTO {name} VALUES {', '.join(rows)}")


def test_snowflake_on_fakesnow(fakesnow):
    tables, members = shop(600)
    for name, table in tables.items():
        load_into_snowflake(fakesnow, name, table)

    def ids(view):
        return sorted(key for (key,) in fakesnow.cursor().execute(f"SELECT id FROM {view}").fetchall())

    with pcquery.connect("snowflake://me:secret@account/acme/shop?warehouse=small") as db:
        learn_rank_refine_and_check(db, ids, members)


def test_snowflake_types_as_describe_spells_them(fakesnow, monkeypatch):
    kinds = {
        "NUMBER(38,0)": pa.int64(), "NUMBER(10,2)": pa.decimal128(10, 2), "FLOAT": pa.float64(),
        "VARCHAR(16) COLLATE 'en-ci'": pa.string(), "VARIANT": pa.string(), "BOOLEAN": pa.bool_(),
        "DATE": pa.date32(),
        "TIMESTAMP_NTZ(9)": pa.timestamp("us"), "TIMESTAMP_LTZ(9)": pa.timestamp("us", "UTC"),
        "TIMESTAMP_TZ(9)": pa.timestamp("us", "UTC"), "TIME(9)": pa.time64("us"), "GEOGRAPHY": pa.binary(),
        "ARRAY(NUMBER(38,0))": pa.binary(), "VECTOR(FLOAT, 3)": pa.binary(), "BINARY(8388608)": pa.binary(),
    }  # fmt: skip
    backend = open_backend(fakesnow, read_only=True)
    monkeypatch.setattr(backend, "run", lambda sql: [(written, written) for written in kinds])
    fields = {column.field.name: column.field for column in backend.columns(("ACME", "SHOP", "T"))}
    assert {name: field.type for name, field in fields.items()} == kinds
    assert storage_of(fields["VARCHAR(16) COLLATE 'en-ci'"]) == "collated"


def test_snowflake_keeps_the_case_of_names_and_refuses_to_drop_a_policy(fakesnow):
    load_into_snowflake(fakesnow, "songs", songs(120), quote='"')
    with pcquery.connect(fakesnow) as db:
        db.create_view("slow", SLOW, table="songs")
        [(name, definition)] = (
            fakesnow.cursor()
            .execute("SELECT name, definition FROM pcquery_concepts ORDER BY revision DESC LIMIT 1")
            .fetchall()
        )
        assert (name, db.concepts(), db.concept("slow").origin.table) == ("SLOW", ["SLOW"], "SONGS")
        assert "tempo" in definition
        with pytest.raises(DatabaseError, match="always runs with its owner's rights"):
            db.create_view("other", SLOW, table="songs", reader_rights=True)
        fakesnow._duck_conn.execute(  # noqa: SLF001
            "CREATE OR REPLACE MACRO get_ddl(kind, name) AS "
            "'create or replace view SLOW(ID) WITH ROW ACCESS POLICY P ON (ID) as SELECT 1;'"
        )
        with pytest.raises(DatabaseError, match="has a policy or a tag"):
            db.refine("slow", remove=[SLOW_IDS[0]])
        assert db.check("slow")["ok"]
