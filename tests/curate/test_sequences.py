"""Random runs of operations on one view, against a plain model of which rows must be in and out."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace
from random import Random

import pyarrow as pa
import pytest

import pcquery
from pcquery.concept.labels import rows_of

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

RUNS = int(os.environ.get("PCQUERY_TEST_RUNS", "1"))
STEPS = 30
SHOPS = ["north", "south", "east", "west", "web", "port"]
RANKINGS = [{"ranked": False}, {"ranked": True}, {"top": 25}, {"top": 150}]


def thing(key):
    random = Random(key)
    return {
        "id": key,
        "kind": random.choice("abcd"),
        "size": random.randrange(100),
        "shop": random.choice(SHOPS),
    }


def is_meant(key):
    return thing(key)["kind"] in "ab" and thing(key)["size"] < 45


@dataclass(frozen=True)
class Said:
    """This is what one version of the view must do."""

    bans: frozenset = frozenset()
    added: frozenset = frozenset()
    refused: frozenset = frozenset()

    def of_rows(self, *, added=(), approved=(), refused=()):
        return replace(
            self,
            added=self.added - {*refused} | {*added},
            refused=self.refused - {*added, *approved} | {*refused},
        )


class Run:
    """Each method with `do_` takes one step, and tells the model."""

    def __init__(self, connection, seed):
        self.connection, self.db, self.random = connection, pcquery.connect(connection), Random(seed)
        self.present, self.away, self.judged = set(range(400)), set(), set()
        self.versions = [Said()]
        self.db.create_view("v", self.learned())

    def sql(self, statement):
        found = self.connection.execute(statement).fetchall()
        self.connection.commit()
        return found

    def learned(self):
        meant = sorted(filter(is_meant, self.present))
        return self.db.learn("things", self.random.sample(meant, 25), key="id")

    def rows(self):
        return [key for (key,) in self.sql("SELECT id FROM v")]

    def pick(self, keys):
        """Pick a row. Half the time it is one that was spoken of, where the faults are likeliest."""
        known = (self.versions[-1].added | self.versions[-1].refused) & self.present
        return self.random.choice(sorted(known if known and self.random.random() < 0.5 else keys))

    def refine(self, said, **request):
        if self.db.refine("v", force=True, **request)["saved"]:
            self.versions.append(said)

    def asking(self, replies):
        return lambda row: replies.setdefault(row["key"]["id"], is_meant(row["key"]["id"]))

    def do_remove(self):
        key = self.pick(self.rows())
        self.judged.discard(key)
        self.refine(self.versions[-1].of_rows(refused=[key]), remove=[key])

    def do_add(self):
        key = self.pick(self.present)
        self.judged.discard(key)
        self.refine(self.versions[-1].of_rows(added=[key]), add=[key])

    def do_not_like(self):
        key = self.pick(self.rows())
        self.judged.discard(key)
        self.refine(self.versions[-1].of_rows(refused=[key]), not_like=[key])

    def do_ban(self):
        shop, said = self.random.choice(SHOPS[:3]), self.versions[-1]
        self.refine(replace(said, bans=said.bans | {shop}), never={"shop": shop})

    def do_answer(self):
        replies = {}
        saved = self.db.refine("v", ask=self.asking(replies), questions=3, force=True)["saved"]
        refused = [key for key, belongs in replies.items() if not belongs]
        self.versions += [self.versions[-1].of_rows(refused=refused)] * saved
        self.judged |= replies.keys()

    def do_audit(self):
        replies = {}
        with suppress(pcquery.PCQueryError):  # The view may have no row left to ask about.
            self.db.audit("v", ask=self.asking(replies), questions=3)
        self.judged |= replies.keys()

    def do_relearn(self):
        self.refine(self.versions[-1], relearn=True)

    def do_undo(self):
        if len(self.versions) > 1:
            self.db.refine("v", undo=True)
            self.versions.pop()

    def do_replace(self):
        fresh = self.random.random() < 0.2
        options = self.random.choice(RANKINGS) | {"new_only": self.random.random() < 0.3}
        self.db.create_view("v", self.learned(), replace=True, fresh=fresh, **options)
        self.versions.append(Said() if fresh else self.versions[-1])
        self.judged = set() if fresh else self.judged

    def do_rewrite(self):
        rule = f"kind <> 'd' AND size < {self.random.randrange(40, 9000) / 100 + 20}"
        self.db.create_view("v", rule, replace=True)
        self.versions.append(self.versions[-1])

    def do_delete(self):
        key = self.pick(self.present)
        self.sql(f"DELETE FROM things WHERE id = {key}")
        self.present, self.away = self.present - {key}, self.away | {key}

    def do_insert(self):
        """Bring the deleted rows back, with a few new ones."""
        first = max(self.present | self.away) + 1
        keys = self.away | set(range(first, first + 10))
        self.sql(f"INSERT INTO things VALUES {', '.join(str(tuple(thing(key).values())) for key in keys)}")
        self.present, self.away = self.present | keys, set()

    def verify(self):
        said, rows, concept = self.versions[-1], self.rows(), self.db.concept("v")
        banned = {key for key in self.present if thing(key)["shop"] in said.bans}
        assert len(rows) == len(set(rows))
        assert not (said.added & self.present) - set(rows)
        assert not (said.refused | banned) & set(rows) - said.added
        assert self.judged <= {key for (key,) in rows_of(concept.origin.labels).values}
        assert not [fault for fault in self.db.check("v")["problems"] if fault["kind"] == "view"]


@pytest.mark.parametrize("seed", range(RUNS))
@pytest.mark.parametrize("engine", ["duckdb", "sqlite"], indirect=True)
def test_the_view_follows_all_that_was_said(engine, seed):
    engine.load("things", pa.Table.from_pylist([thing(key) for key in range(400)]))
    with engine.connect() as connection:
        run = Run(connection, f"{engine.name} {seed}")
        for _ in range(STEPS):
            step = run.random.choice([name for name in dir(run) if name.startswith("do_")])
            print(step)
            getattr(run, step)()
            run.verify()
