"""The same scorecards over the same hostile tables, on real engines: no score may differ from `score`."""

from dataclasses import replace
from random import Random

import pytest
import sqlglot

import pcquery
from pcquery.concept.applying import mask
from pcquery.concept.concept import Concept
from pcquery.concept.records import Origin
from pcquery.rules.columns import Column
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch, Line, Scorecard
from tests.data.backends.engines import BACKENDS, QUERY_ENGINES, SLOW_IDS, songs
from tests.data.backends.test_conformance import rules_for, stored_by
from tests.sql.derived import derived_rules, derived_table
from tests.sql.linked import linked_rules, random_schema

every_engine = pytest.mark.parametrize("engine", [*BACKENDS, *QUERY_ENGINES], indirect=True)


def random_concepts(rules, count, lines=12):
    """Each has one of the rules, and conditions of others as its lines. Every second has branches."""
    for seed in range(count):
        random = Random(seed)
        tests = [rule for rule in rules if rule.size == 1]
        drawn = random.sample(tests, lines)
        made = tuple(
            Line(condition, random.randint(-40, 40), 0 if condition.missing else random.randint(-3, 3))
            for rule in drawn
            for condition in rule.conditions()
        )
        features = tuple({each.name: each for rule in drawn for each in rule.features}.values())
        branches = Branch(0, made[1::3]), Branch(7, made[2::3]), Branch(3, ())
        card = Scorecard(made[::3], branches, features) if seed % 2 else Scorecard(made, (), features)
        origin = Origin(key=("id",), identity=(Column("id", "integer"),))
        yield Concept(random.choice(tests), origin=origin, scorecard=card)


def assert_agree(engine, concept, table, name, related=None):
    scores = concept.score(table, related=related).to_pylist()
    best = sorted(zip(table["id"].to_pylist(), scores, strict=True), key=lambda row: (-row[1], row[0]))
    for top in 7, len(table):
        query = concept.to_sql(name, engine.name, top=top)
        found = engine.run(f"SELECT id, pcquery_score FROM ({query}) AS t")
        assert sorted((int(key), int(score)) for key, score in found) == sorted(best[:top]), query


@every_engine
def test_scores_of_stored_columns(engine):
    engine.load("hostile", table := stored_by(engine.name))
    for concept in random_concepts(rules_for(engine.name, table), 6):
        assert_agree(engine, concept, table, "hostile")


@every_engine
def test_scores_of_derived_features(engine):
    table = derived_table()
    table = table.drop_columns(
        ["meta", "labels", "income", *{"day_first", "named_day"} & {*table.column_names}]
    )
    engine.load("hostile", table)
    rules = [rule for rule in derived_rules() if {each.name for each in rule.inputs} <= {*table.column_names}]
    for concept in random_concepts(rules, 4):
        assert_agree(engine, concept, table, "hostile")


@every_engine
def test_scores_across_links(engine):
    tables = random_schema(0, nan=engine.name != "mysql")
    for name, table in tables.items():
        engine.load(name, table)
    for concept in random_concepts(linked_rules(0, singles=6, mixed=0), 4, lines=3):
        assert_agree(engine, concept, tables["root"], "root", tables)


def test_a_score_is_the_sum_that_the_scorecard_reads():
    table = stored_by("duckdb")
    for concept in random_concepts(rules_for("duckdb", table), 10):
        card = concept.scorecard

        def passes(condition, card=card):
            return mask(Rule(((condition,),), card.features), table).to_pylist()

        earned = {
            line: [
                line.points if passed else line.if_missing if missing else 0
                for passed, missing in zip(passes(line.condition), passes(card.absence(line)), strict=True)
            ]
            for line in card.all_lines
        }
        selected = concept.mask(table).to_pylist()
        naive = [
            card.rule_points * selected[row]
            + sum(earned[line][row] for line in card.lines)
            + max((b.base + sum(earned[line][row] for line in b.lines) for b in card.branches), default=0)
            for row in range(len(table))
        ]
        assert concept.score(table).to_pylist() == naive
        assert concept.score(table.to_reader(max_chunksize=7)).to_pylist() == naive
        assert [passed for _, passed in sorted(zip(naive, selected, strict=True))] == sorted(selected)


@pytest.mark.parametrize("dialect", ["snowflake", "tsql", "databricks", "redshift"])
def test_the_dialects_with_no_engine_here_parse(dialect):
    concept = pcquery.learn(songs(), SLOW_IDS[::3], key="id")
    card = concept.scorecard
    concept = replace(concept, scorecard=replace(card, branches=(Branch(1, card.lines), Branch(0, ()))))
    for top in None, 5:
        query = sqlglot.parse_one(concept.to_sql("songs", dialect, ranked=True, top=top), dialect)
        assert query.selects[-1].alias == "pcquery_score" and bool(query.args.get("limit")) == bool(top)


def test_a_view_goes_from_plain_to_ranked_and_back(stocked):
    liked, table = SLOW_IDS[::3], songs()
    with pcquery.connect(stocked.target) as db:
        concept = db.create_view("v", db.learn("songs", liked, key="id"))
        db.create_view("v", concept, replace=True, top=150, new_only=True)
        assert db.check("v")["ok"] and db.check("v")["in_view"] == 150
    scores = concept.score(table).to_pylist()
    best = sorted(set(range(len(table))) - set(liked), key=lambda row: (-scores[row], row))
    assert sorted(stocked.run("SELECT id, pcquery_score FROM v")) == sorted(
        (n, scores[n]) for n in best[:150]
    )
    with pcquery.connect(stocked.target) as db:
        assert db.explain("v")["best_new_members"][0]["key"] == {"id": best[0]}
        change = db.refine("v", remove=[best[0]])
        assert (change["entering"], change["leaving"]) == (1, 1)
    assert stocked.ids("v") == sorted(best[1:151])
    with pcquery.connect(stocked.target) as db, pytest.warns(match="had the best 150"):
        db.create_view("v", concept, replace=True)
    assert len(stocked.run("SELECT * FROM v")[0]) == table.num_columns
