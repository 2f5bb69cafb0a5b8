"""A dbt model over linked tables: its named steps, and that they give the rows and scores of the view."""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import duckdb
import jinja2
import pyarrow as pa
import pytest

import pcquery
from pcquery.cli.demo_data import make_library
from pcquery.concept.ranking import AskedRanking
from pcquery.export.dbt import dbt_model
from tests.cli.shop import SONGS
from tests.data.backends.test_conformance import expected, fitting, random_concepts
from tests.sql.linked import linked_rules, random_schema
from tests.sql.running import every_engine, run_all
from tests.sql.test_joins import EITHER, load_shop, ranked

VIEWS = {
    "ranked": {"ranked": True},
    "best": {"top": 300, "new_only": True},
    "varied": {"top": 40, "most_per": {"artist": 1}},
    "plain": {},
}


def compiled(model, ref="main.{}".format):
    return jinja2.Template(model).render(ref=ref, config=lambda **_: "")


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Work beside the demo's tables, with a view of its linked concept for each of `VIEWS`."""
    monkeypatch.chdir(tmp_path)
    tables, for_the_road = make_library(SONGS)
    with duckdb.connect("music.duckdb") as connection:
        for name, records in tables.items():
            connection.from_arrow(pa.Table.from_pylist(records)).create(name)
        db = pcquery.connect(connection)
        concept = db.learn("songs", for_the_road, key="id", related=True)
        for name, options in VIEWS.items():
            db.create_view(name, concept, **options)
        db.refine("varied", add=[17])
        return {name: db.export(name, "dbt") for name in VIEWS}


def assert_same_rows(relations):
    """Compare all the cells of each view with those of a relation, in order if the view is ranked."""
    with duckdb.connect("music.duckdb") as connection:
        for name, relation in relations.items():
            order = "" if VIEWS[name] else "ORDER BY id"
            view, model = (connection.sql(f"FROM {one} {order}") for one in (name, relation))
            assert model.columns == view.columns and model.fetchall() == view.fetchall() != [], name


def test_a_ranked_model_reads_each_table_once_and_gives_the_views_rows(library):
    assert_same_rows({name: f"({compiled(model)})" for name, model in library.items()})
    model = library["ranked"]
    assert [model.count(f"FROM {name}\n") for name in ("songs", "albums", "plays")] == [1, 1, 1]
    assert model.count("'car'") == model.count("ref('plays')") == 1 and "IN (SELECT" not in model
    assert "albums_label_is_night_owl = 1" in model and "count_of_plays_where_device_is_car >= 3" in model


def test_real_dbt_builds_the_linked_models(library, dbt):
    os.mkdir("models")
    Path("dbt_project.yml").write_text("name: m\nprofile: m\nflags: {send_anonymous_usage_stats: false}\n")
    Path("profiles.yml").write_text(
        "m: {target: dev, outputs: {dev: {type: duckdb, path: music.duckdb, schema: built}}}\n"
    )
    for name in "songs", "albums", "plays":  # dbt puts an ephemeral model in front of the model's own steps.
        kind = "ephemeral" if name == "plays" else "view"
        Path(f"models/{name}.sql").write_text(f"{{{{ config(materialized='{kind}') }}}} FROM main.{name}")
    for name, model in library.items():
        Path(f"models/{name}.sql").write_text(model)
    for words in ["run", "--empty"], ["build"], ["show", "--select", "best"]:
        done = subprocess.run(
            [dbt, *words], capture_output=True, text=True, env=os.environ | {"DO_NOT_TRACK": "1"}
        )
        assert done.returncode == 0, done.stdout
    assert_same_rows({name: f"built.{name}" for name in library})


@every_engine
def test_the_steps_give_the_rows_and_scores_of_arrow(engine):
    tables = random_schema(2, nan=engine.name != "mysql")
    for name, table in tables.items():
        engine.load(f"raw_{name}", table)
    rules, root = fitting(engine, linked_rules(2, singles=4, mixed=20)), tables["root"]
    count = len(rules) if engine.name in ("duckdb", "sqlite", "postgres") else 3
    queries, wanted = [], []
    for concept, rule in zip(random_concepts(rules, count, 6), rules[-count:], strict=True):
        concept = replace(concept, rule=rule, origin=replace(concept.origin, table="root"))
        scores = dict(
            zip(root["id"].to_pylist(), concept.score(root, related=tables).to_pylist(), strict=True)
        )
        for top, keys in (None, expected(rule, root, tables)), (len(root), scores):
            model = dbt_model(AskedRanking(ranked=True, top=top).applied(concept), engine.name, "root")
            queries.append(compiled(model, "raw_{}".format))
            wanted.append(sorted((key, scores[key]) for key in keys))
    found = run_all(engine, queries, "id, pcquery_score", joins=True)
    for sql, rows, right in zip(queries, found, wanted, strict=True):
        assert rows == right, sql


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_no_name_of_a_step_clashes_and_no_value_escapes_its_remark(engine):
    load_shop(engine)
    engine.run("ALTER TABLE customers ADD count_of_orders INT; ALTER TABLE customers ADD orders_key INT")
    odd = ["{{ 1 / 0 }}\n; é", "日本", "中国", "x" * 99]
    tests = (f"id IN (SELECT customer_id FROM orders WHERE channel = '{value}')" for value in odd)
    with pcquery.connect(engine.target) as db:
        concept = db.create_view(
            "plain", f"({EITHER}) AND (id > 50 OR {' OR '.join(tests)})", table="customers"
        )
        db.create_view("ranked", ranked(concept), ranked=True)
        model = db.export("ranked", "dbt")
    assert engine.run(compiled(model)) == engine.run("FROM ranked") != []
    assert any(line.startswith("    -- ") and '"日本"' in line for line in model.splitlines())


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres"], indirect=True)
def test_a_cap_and_a_floor_read_the_steps_too(engine):
    load_shop(engine)
    with pcquery.connect(engine.target) as db:
        concept = ranked(db.create_view("plain", EITHER, table="customers"))
        db.create_view("capped", concept, top=8, most_per={"plan": 3})
        least = concept.scorecard.rule_points + 1
        db.create_view("sure", replace(concept, ranking=replace(concept.ranking, least_score=least)))
        models = {name: db.export(name, "dbt") for name in ("capped", "sure")}
    schema = "public" if engine.name == "postgres" else "main"
    for name, model in models.items():
        rows = engine.run(compiled(model, f"{schema}.{{}}".format))
        assert sorted(rows) == sorted(engine.run(f"SELECT * FROM {name}")) and "orders_by_" in model
        assert 0 < len(rows) < len(engine.ids("plain"))
