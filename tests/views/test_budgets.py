"""How many statements each operation may send, on a view that reads a linked table.

Every statement counts, BEGIN and SAVEPOINT too: on a distant server each is a round trip.
"""

from random import Random

import pyarrow as pa
import pytest

import pcquery
from tests.views.statements import record_statements

ENGINES = ("duckdb", "sqlite", "postgres", "mysql")
BUDGETS = {  # for each of the engines
    "learn": (13, 13, 12, 12),
    "learn related": (20, 20, 19, 19),
    "create_view": (26, 25, 27, 23),
    "concept": (4, 4, 4, 4),
    "concepts": (4, 4, 4, 4),
    "explain": (31, 33, 30, 30),
    "explain row": (17, 19, 16, 16),
    "evaluate": (17, 19, 16, 16),
    "audit": (25, 24, 25, 23),
    "refine remove": (34, 34, 40, 38),
    "refine never": (36, 36, 42, 40),
    "refine undo": (32, 32, 38, 36),
    "refine relearn": (28, 29, 28, 28),
    "diff": (18, 18, 17, 15),
    "check": (17, 19, 19, 17),
    "report": (36, 38, 35, 35),
    "export": (4, 4, 4, 4),
    "drop_view": (15, 11, 17, 12),
}


@pytest.fixture
def members(engine):
    """Load customers and their refunds, and return the ids of the northern customers who have none."""
    random, ids = Random(0), range(1, 1501)
    regions = [random.choice(["north", "south", "east"]) for _ in ids]
    plans = [random.choice(["free", "basic", "team", "pro"]) for _ in ids]
    refunded = random.choices(ids, k=1200)
    engine.load("customers", pa.table({"id": ids, "region": regions, "plan": plans}))
    engine.load("refunds", pa.table({"id": range(len(refunded)), "customer_id": refunded}))
    return sorted({key for key, region in zip(ids, regions, strict=True) if region == "north"} - {*refunded})


def operations(members):
    """Return each operation as a function of a database, in an order in which they can run."""
    examples, learned = members[::4], []
    return {
        "learn": lambda db: learned.append(db.learn("customers", examples, key="id")),
        "learn related": lambda db: learned.append(db.learn("customers", examples, key="id", related=True)),
        "create_view": lambda db: db.create_view("v", learned[1]),
        "concept": lambda db: db.concept("v"),
        "concepts": lambda db: db.concepts(),
        "explain": lambda db: db.explain("v"),
        "explain row": lambda db: db.explain("v", row=members[1]),
        "evaluate": lambda db: db.evaluate("v", members[5:]),
        "audit": lambda db: db.audit("v", ask=lambda row: True, questions=10),
        "refine remove": lambda db: db.refine("v", remove=[members[1]]),
        "refine never": lambda db: db.refine("v", never={"plan": "free"}),
        "refine undo": lambda db: db.refine("v", undo=True),
        "refine relearn": lambda db: db.refine("v", relearn=True),
        "diff": lambda db: db.diff(learned[0], "v"),
        "check": lambda db: db.check("v"),
        "report": lambda db: db.report("v"),
        "export": lambda db: db.export("v", "dbt"),
        "drop_view": lambda db: db.drop_view("v"),
    }


@pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")
@pytest.mark.parametrize("engine", ENGINES, indirect=True)
def test_each_operation_keeps_to_its_budget(engine, members, monkeypatch):
    sent, over = record_statements(engine, monkeypatch), {}
    with pcquery.connect(engine.target) as db:
        for name, operation in operations(members).items():
            sent.clear()
            operation(db)
            budget = BUDGETS[name][ENGINES.index(engine.name)]
            if not 0 < len(sent) <= budget:
                over[name] = f"{len(sent)} statements, for a budget of {budget}"
            if name == "create_view":
                assert list(db.concept("v").rule.linked) == ["refunds"]
    assert over == {}
