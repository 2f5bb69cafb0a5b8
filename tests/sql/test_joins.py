"""Where subqueries become joins. That those select the right rows is also shown in tests/data/backends."""

from dataclasses import replace

import pyarrow as pa
import pytest
import sqlglot
from sqlglot import exp

import pcquery
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.expressions import Field, Summary
from pcquery.rules.links import Join
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Line, Scorecard
from pcquery.sql.write.statements import select_sql
from tests.data.backends.test_conformance import expected, random_concepts
from tests.sql.linked import linked_rules, random_schema
from tests.sql.running import run_all

ID = Column("id", "integer")
PATH = (Join("orders", "orders", (ID,), (Column("customer_id", "integer"),)),)
ORDERS = "SELECT customer_id FROM orders"
EITHER = (
    f"plan <> 'free' AND id IN ({ORDERS}) AND (plan = 'team' OR id IN ({ORDERS} WHERE channel = 'app')) "
    f"AND (id = 7 OR id IN ({ORDERS} GROUP BY 1 HAVING count(*) >= 3) "
    "OR NOT EXISTS (SELECT 1 FROM orders WHERE orders.customer_id = customers.id AND orders.channel = 'web'))"
)
postgres = pytest.mark.parametrize("engine", ["postgres"], indirect=True)


def load_shop(engine, customers=300):
    plans, orders = ["free", "pro", "team"], range(2 * customers)
    engine.load("customers", pa.table({"id": range(customers), "plan": plans * (customers // 3)}))
    owners = [(number * number // 7) % customers for number in orders]
    engine.load("orders", pa.table({"customer_id": owners, "channel": ["app", "web"] * customers}))


def ranked(concept):
    count = Summary(PATH, "count")
    line = Line(Range(count.name, low=4), 5)
    card = Scorecard((line,), (), (Feature(count, "range"),))
    return replace(concept, scorecard=card, origin=replace(concept.origin, key=("id",), identity=(ID,)))


@postgres
def test_postgres_searches_no_subquery_row_by_row(engine):
    load_shop(engine)
    with pcquery.connect(engine.target) as db:
        concept = ranked(db.create_view("plain", EITHER, table="customers"))
        db.create_view("ranked", concept, ranked=True)
        db.create_view("best", concept, top=10)
        db.create_view("most", concept, top=290)
        added = min(set(range(300)) - set(engine.ids("most")))
        for view in "plain", "ranked", "best", "most":
            db.refine(view, add=[added])
            plan = "".join(line for (line,) in engine.run(f"EXPLAIN SELECT * FROM {view}"))
            assert "SubPlan" not in plan and db.check(view)["ok"] and added in engine.ids(view)
            assert len(engine.run(f"SELECT * FROM {view}")[0]) == (2 if view == "plain" else 3)
    assert engine.ids("plain") == engine.ids("ranked")
    assert [len(set(engine.ids(view))) for view in ("best", "most")] == [10, 290]


@postgres
def test_a_joined_view_follows_a_renamed_table_and_gains_no_column(engine):
    load_shop(engine)
    with pcquery.connect(engine.target) as db:
        db.create_view("best", ranked(db.create_view("plain", EITHER, table="customers")), top=10)
        engine.run("ALTER TABLE customers ADD secret INT")
        for view, width in ("plain", 2), ("best", 3):
            db.refine(view, remove=engine.ids(view)[:1])
            assert len(engine.run(f"SELECT * FROM {view}")[0]) == width
        engine.run("ALTER TABLE customers RENAME TO clients")
        db.drop_view("plain")
        db.drop_view("best")
        assert db.concepts() == []


@postgres
def test_the_rows_of_a_rule_are_ranked_as_arrow_scores_them(engine):
    """Here each join groups only the keys of the rule's rows."""
    tables = random_schema(2)
    for name, table in tables.items():
        engine.load(name, table)
    rules, root = linked_rules(2, singles=4, mixed=20), tables["root"]
    concepts = [
        replace(concept, rule=rule)
        for concept, rule in zip(random_concepts(rules, 40, 6), rules[-40:], strict=True)
    ]
    queries = [concept.to_sql("root", "postgres", ranked=True) for concept in concepts]
    for concept, rows in zip(
        concepts, run_all(engine, queries, "id, pcquery_score", joins=True), strict=True
    ):
        scores = concept.score(root, related=tables).to_pylist()
        assert rows == [(key, scores[key - 1]) for key in expected(concept.rule, root, tables)]


@postgres
def test_a_float_that_equals_two_whole_keys_is_not_repeated(engine):
    engine.load("customers", pa.table({"id": [2.0**53, 1.0]}))
    engine.load("orders", pa.table({"customer_id": [2**53, 2**53 + 1]}))
    exists = Summary((replace(PATH[0], own=(Column("id", "float64"),)),), "exists")
    rule = Rule(
        ((OneOf(exists.name, (True,)), Range("id", high=0.0)),),
        (Feature(exists, "category"), Feature.stored(exists.columns[0], "range")),
    )
    assert engine.run(select_sql(rule, "customers", "postgres")) == [(2.0**53,)]


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_joins_read_back(engine):
    load_shop(engine)
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("v", EITHER, table="customers")
        sql = concept.to_sql(dialect="postgres")
        assert sql.count("LEFT JOIN") == 3
        assert db.create_view("again", sql).rule.clauses == concept.rule.clauses
        assert "'web'" not in db.create_view("edited", sql.replace("'web'", "'tv'")).to_sql()
        for old, new in (
            ("\nWHERE plan <> 'free'", "\nWHERE plan <> 'pro'"),  # The joins would keep to the old plans.
            ("LEFT JOIN", "RIGHT JOIN"),
            ("linked_1.pcquery_key_1 IS NOT NULL", "linked_1.pcquery_key_1 > 5"),
            ("customers.*", "*"),
        ):
            with pytest.raises(InputError, match=r"Only a WHERE clause|cannot hold"):
                db.create_view("odd", sql.replace(old, new))
    assert engine.ids("again") == engine.ids("v") != []


def test_snowflake_gets_a_subquery_only_as_a_whole_clause_of_where():
    rules = linked_rules(0, singles=3, mixed=10)
    queries = [select_sql(rule, "root", "snowflake") for rule in rules]
    queries += [concept.to_sql("root", "snowflake", top=5) for concept in random_concepts(rules, 4, lines=4)]
    for sql in queries:
        for test in sqlglot.parse_one(sql, "snowflake").find_all(exp.Exists, exp.In):
            if isinstance(test, exp.Exists) or test.args.get("query"):
                assert isinstance(test.find_ancestor(exp.Where, exp.Or, exp.Case, exp.Select), exp.Where), sql


def test_sql_server_sums_no_subquery():
    total = Summary(PATH, "sum", Field(Column("meta", "text"), ("price",), "float64"))
    rule = Rule.single(Range(total.name, low=5.0), Feature(total, "range"))
    tree = sqlglot.parse_one(select_sql(rule, "customers", "tsql"), "tsql")
    assert not tree.find(exp.Sum).find(exp.Select) and tree.find(exp.Lateral).find(exp.Select)
