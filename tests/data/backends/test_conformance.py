"""The same rules and scorecards run over the same hostile tables on real engines, and must agree with Arrow.

One test checks both the rules and the scores of a table, because loading it is slow on some engines.
"""

import json
from random import Random

import pyarrow as pa
import pyarrow.compute as pc

import pcquery
from pcquery.concept.applying import linked_tables, mask
from pcquery.concept.concept import Concept
from pcquery.concept.records import Origin, Report
from pcquery.data.sampling import sample_of
from pcquery.rules.columns import Column
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Branch, Line, Scorecard
from pcquery.sql.write.statements import select_sql
from tests.data.backends.engines import database_on, opened
from tests.sql.derived import derived_rules, derived_table
from tests.sql.hostile import hostile_table, random_rules
from tests.sql.linked import linked_rules, random_schema
from tests.sql.running import every_engine, run_all

RULES, DERIVED_RULES = random_rules(), derived_rules()
LEFT_OUT = {  # what the engine cannot store, or its dialect refuses
    "sqlite": ["span", "named_day"],
    "spark": ["clock"],
    "clickhouse": ["clock", "span", "day_first", "named_day"],
    "trino": ["day_first", "named_day"],
    "bigquery": ["day_first", "named_day", "${x}"],
}


def stored_by(engine):
    """Return the hostile table without what this engine cannot hold."""
    table = hostile_table().drop_columns(LEFT_OUT.get(engine, []))

    def change(name, cells):
        return table.set_column(table.schema.get_field_index(name), name, cells)

    if engine == "mysql":  # no NaN or infinity
        for name in ("single", "double"):
            table = change(name, pc.if_else(pc.is_finite(table[name]), table[name], None))
    if engine == "clickhouse":  # no NULL in place of a list
        table = change(
            "value", pa.array([cell or [] for cell in table["value"].to_pylist()], table["value"].type)
        )
    return table


def rules_for(engine, table):
    """SQLite keeps a decimal as a double, so it cannot tell the longest ones apart."""
    rules = [rule for rule in RULES if {column.name for column in rule.inputs} <= {*table.column_names}]
    return [rule for rule in rules if not (engine == "sqlite" and "1234567890123456" in str(rule.clauses))]


def fitting(engine, rules):
    """Trino lists every name in lower case, so a rule on another spelling fits none of its tables."""

    def names(rule):
        return "".join(column.name for part in (rule, *rule.linked.values()) for column in part.inputs)

    return [rule for rule in rules if engine.name != "trino" or names(rule) == names(rule).lower()]


def expected(rule, table, related=None):
    return table["id"].filter(mask(rule, table, linked_tables(rule, related))).to_pylist()


def differing(engine, rules, table, name="hostile", related=None):
    """List the queries whose rows are not those of `mask`, each with the ids that it gets wrong."""
    queries = [select_sql(rule, name, engine.name) for rule in rules]
    faults = []
    for rule, sql, rows in zip(rules, queries, run_all(engine, queries, joins=bool(related)), strict=True):
        found, wanted = [key for (key,) in rows], sorted(expected(rule, table, related))
        if found != wanted:
            faults.append((sql[-400:], sorted(set(found) ^ set(wanted))))
    return faults


def random_concepts(rules, count, lines=12):
    """Yield concepts with one rule, and other rules' conditions as lines. Half have branches."""
    tests = [rule for rule in rules if rule.size == 1]
    for seed in range(count):
        random = Random(seed)
        drawn = random.sample(tests, lines)
        made = tuple(
            Line(condition, random.randint(-40, 40), 0 if condition.missing else random.randint(-3, 3))
            for rule in drawn
            for condition in rule.conditions()
        )
        features = tuple({feature.name: feature for rule in drawn for feature in rule.features}.values())
        branches = Branch(0, made[1::3]), Branch(7, made[2::3]), Branch(3, ())
        card = Scorecard(made[::3], branches, features) if seed % 2 else Scorecard(made, (), features)
        origin = Origin(key=("id",), identity=(Column("id", "integer"),))
        yield Concept(random.choice(tests), origin=origin, scorecard=card)


def assert_scores_agree(engine, concepts, table, name="hostile", related=None):
    """Check the score of every row, and that the engine takes the same best seven."""
    queries, wanted = [], []
    for concept in concepts:
        scores = concept.score(table, related=related).to_pylist()
        best = sorted(zip(table["id"].to_pylist(), scores, strict=True), key=lambda row: (-row[1], row[0]))
        for top in 7, len(table):
            queries.append(concept.to_sql(name, engine.name, top=top))
            wanted.append(sorted(best[:top]))
    found = run_all(engine, queries, "id, pcquery_score", joins=bool(related))
    for sql, rows, best in zip(queries, found, wanted, strict=True):
        assert rows == best, sql


@every_engine
def test_stored_columns_give_the_rows_and_scores_of_arrow(engine):
    engine.load("hostile", table := stored_by(engine.name))
    rules = rules_for(engine.name, table)
    assert differing(engine, rules, table) == []
    assert len(rules) > 120
    assert_scores_agree(engine, random_concepts(rules, 6), table)


@every_engine
def test_derived_features_give_the_rows_and_scores_of_arrow(engine):
    """An engine without structs gets them as JSON."""
    table = stored = derived_table()
    if engine.name == "mysql":
        finite = pc.if_else(pc.is_finite(table["income"]), table["income"], None)
        table = stored = table.drop_columns("income").append_column("income", finite)
    if engine.name in ("sqlite", "postgres", "mysql"):
        for name in ("meta", "labels"):
            texts = [cell if cell is None else json.dumps(dict(cell)) for cell in table[name].to_pylist()]
            stored = stored.drop_columns(name).append_column(name, pa.array(texts))
    if engine.name == "clickhouse":  # no NULL in place of a list
        table = stored = table.filter(table["meta"].is_valid())
    engine.load("hostile", stored)
    left_out = set(LEFT_OUT.get(engine.name, []))
    rules = [rule for rule in DERIVED_RULES if not left_out & {column.name for column in rule.inputs}]
    assert differing(engine, rules, table) == []
    assert len(rules) > 200
    assert_scores_agree(engine, random_concepts(rules, 4), table)


@every_engine
def test_lookups_and_summaries_give_the_rows_and_scores_of_arrow(engine):
    tables = random_schema(0, nan=engine.name != "mysql")
    for name, table in tables.items():
        engine.load(name, table)
    rules = linked_rules(0, singles=6, mixed=6)
    assert differing(engine, rules, tables["root"], "root", tables) == []
    assert_scores_agree(engine, random_concepts(rules, 4, lines=3), tables["root"], "root", tables)


def test_a_view_across_links_is_verified_on_its_engine(engine):
    tables = random_schema(1, nan=engine.name != "mysql")
    for name, table in tables.items():
        engine.load(name, table)
    for rule in fitting(
        engine, linked_rules(1, singles=1 if engine.name in ("spark", "trino") else 3, mixed=0)
    ):
        with pcquery.connect(engine.target) as db:  # replacing also shows that the last view is known again
            stored = db.create_view("found", Concept(rule, origin=Origin("root")), replace=True)
        assert stored.report.selected == len(expected(rule, tables["root"], tables))


def test_a_source_returns_cells_that_agree_with_its_counts(engine):
    engine.load("hostile", table := stored_by(engine.name))
    rules = fitting(engine, rules_for(engine.name, table))[::3]
    with opened(engine.target) as views:
        source = views.tables.source("hostile")
        counts = source.counts(rules)
        every_column = Rule(features=tuple({each for rule in rules for each in rule.features}))
        fetched = sample_of(source.typed_for(every_column), 1000)
        assert counts == [len(expected(rule, table)) for rule in rules]
        assert counts == [mask(source.fit(rule), fetched).combine_chunks().true_count for rule in rules]
        assert sample_of(source, 1000).schema == source.schema
        words = source.distinct("select", 100)["value"].to_pylist()
        assert sorted(words, key=str) == sorted(table["select"].unique().to_pylist(), key=str)


def test_a_view_keeps_every_hostile_constant(engine):
    """An engine may store a view's text otherwise than it ran it."""
    engine.load("hostile", table := stored_by(engine.name))
    rules = [
        rule
        for rule in fitting(engine, rules_for(engine.name, table))
        if rule.size == 1 and 0 < len(expected(rule, table)) < 30
    ]
    one_a_column = {rule.features: rule for rule in rules}.values()
    words = [rule for rule in rules if rule.inputs[0].name == "select"]
    with opened(engine.target) as views, database_on(views.backend) as db:
        for number, rule in enumerate(
            [*one_a_column, *words][:: {"spark": 5, "trino": 2}.get(engine.name, 1)]
        ):
            concept = pcquery.Concept(rule, Report(), Origin("hostile"))
            stored = db.create_view(f"v{number}", concept)
            assert db.concept(f"v{number}") == stored
            assert views.tables.source(f"v{number}").count() == len(expected(rule, table))
