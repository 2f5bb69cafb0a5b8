"""Scores mean what their scorecard says, and rank a view. test_conformance.py runs them on every engine."""

from dataclasses import replace

import pytest
import sqlglot

import pcquery
from pcquery.concept.applying import mask
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch
from tests.data.backends.engines import SLOW_IDS, songs
from tests.data.backends.test_conformance import random_concepts, rules_for, stored_by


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
