"""Databases as programs and shells leave them: binary keys, a collation of their own, numbers in text."""

import sqlite3
import uuid
from contextlib import closing
from random import Random

import pyarrow as pa
import pytest

import pcquery
from pcquery.data.profile.roles import assign_roles
from tests.data.backends.engines import FILES, SERVERS

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")

with_drivers = pytest.mark.parametrize("engine", [*FILES, *SERVERS], indirect=True)
GUIDS = [Random(n).randbytes(16) for n in range(200)]
FILMS = [(guid, n, f"Film {n}", "abcd"[n % 4], b"\xff" * 300) for n, guid in enumerate(GUIDS)]
PLAYS = [(GUIDS[n * 7 % 200], "tv" if n % 5 else "car") for n in range(200)]
IN_CAR = sorted(n * 7 % 200 for n in range(0, 200, 5))


@with_drivers
def test_binary_keys_name_rows_and_link_tables(engine):
    key, blob = {"postgres": ("BYTEA",) * 2, "mysql": ("BINARY(16)", "BLOB")}.get(engine.name, ("BLOB",) * 2)
    engine.run(f"CREATE TABLE films (film {key} PRIMARY KEY, id INT, name TEXT, genre TEXT, cover {blob})")
    engine.run(f"CREATE TABLE plays (seen {key}, device TEXT, FOREIGN KEY (seen) REFERENCES films (film))")
    for name, rows in ("films", FILMS), ("plays", PLAYS):
        engine.run(f"INSERT INTO {name} VALUES ({', '.join([engine.mark] * len(rows[0]))})", rows)
    liked = IN_CAR[:30]
    with pcquery.connect(engine.target) as db:
        concept = db.learn("films", [f"Film {n}" for n in liked], related=True, exclude="id")
        assert (
            str(concept) == 'plays.device has "car"'
            and dict(concept.report.left_out)["cover"] == "binary data"
        )
        for spelled in (
            bytes,
            bytes.hex,
            lambda guid: f"0x{guid.hex().upper()}",
            lambda guid: uuid.UUID(bytes=guid),
        ):
            assert db.learn("films", [spelled(GUIDS[n]) for n in liked]).report.matching.matched == len(liked)
        assert db.learn("films", "SELECT seen FROM plays WHERE device = 'car'").report.examples == len(IN_CAR)
        db.create_view("v", concept)
        db.refine("v", remove=[GUIDS[IN_CAR[0]]], add=["Film 1"])
        db.create_view("best", concept := db.concept("v"), top=5)
        assert db.check("v")["ok"] and db.check("best")["ok"]
    assert engine.ids("v") == sorted([1, *IN_CAR[1:]]) and 1 in engine.ids("best")
    films = pa.table(list(zip(*FILMS, strict=True)), ["film", "id", "name", "genre", "cover"])
    plays = pa.table(list(zip(*PLAYS, strict=True)), ["seen", "device"])
    assert concept.filter(films, related={"plays": plays})["id"].to_pylist() == engine.ids("v")


def test_binary_keys_in_frames():
    films = pa.table({"guid": pa.array(GUIDS, pa.binary(16)), "genre": [film[3] for film in FILMS]})
    plays = pa.table(list(zip(*PLAYS, strict=True)), ["film_guid", "device"])
    concept = pcquery.learn(films, films.take(IN_CAR[:30]).select(["guid"]), related={"plays": plays})
    assert len(concept.filter(films, related={"plays": plays})) == len(IN_CAR)


@pytest.mark.parametrize(
    "layout",
    [
        "(id INTEGER PRIMARY KEY, name TEXT COLLATE OURS UNIQUE, genre TEXT COLLATE OURS)",
        "(id INTEGER PRIMARY KEY, name TEXT, genre TEXT); CREATE INDEX i ON t (name COLLATE OURS)",
        "(id INTEGER, name TEXT COLLATE OURS PRIMARY KEY, genre TEXT) WITHOUT ROWID",
    ],
    ids=["columns", "index", "primary key"],
)
def test_a_sqlite_file_with_its_programs_own_collation(tmp_path, layout):
    def program():
        connection = sqlite3.connect(tmp_path / "app.db", isolation_level=None)
        connection.create_collation("OURS", lambda one, other: (one < other) - (one > other))
        return closing(connection)

    with program() as connection:
        connection.executescript(f"CREATE TABLE t {layout}")
        connection.executemany("INSERT INTO t VALUES (?, ?, ?)", [film[1:4] for film in FILMS])
    with pcquery.connect(tmp_path / "app.db") as db:
        db.create_view("v", db.learn("t", [f"Film {n}" for n in range(0, 120, 4)]))
        db.refine("v", remove=["Film 4"])
        assert db.check("v")["ok"] and db.explain("v")
        if "INDEX" not in layout:
            with pytest.raises(pcquery.PCQueryError, match="COLLATE BINARY"):
                db.learn("t", positives_where="name = 'Film 8'")
    # Without the collation, SQLite cannot read a table that is ordered by it.
    with program() if "ROWID" in layout else closing(sqlite3.connect(tmp_path / "app.db")) as connection:
        assert sorted(row[0] for row in connection.execute("SELECT * FROM v")) == [0, *range(8, 200, 4)]


@with_drivers
@pytest.mark.parametrize(
    "spelled",
    [str, "${:,.2f}".format, lambda n: f"{n:,.2f} \u20ac".translate({44: 46, 46: 44})],
    ids=["plain", "dollars", "euros"],
)
def test_numbers_kept_as_text_are_ranges(engine, spelled):
    random = Random(0)
    amounts = [random.randint(1, 400) * 10 for _ in range(600)]
    cells = [spelled(amount) if n % 50 else ["", "n/a"][n % 100 // 50] for n, amount in enumerate(amounts)]
    engine.load("t", pa.table({"id": range(600), "paid": cells}))
    meant = [n for n, amount in enumerate(amounts) if amount >= 3000 and n % 50]
    with pcquery.connect(engine.target) as db:
        concept = db.create_view("v", db.learn("t", meant[::2], key="id"))
        assert str(concept) == str(db.create_view("same", concept.to_sql())) == "paid >= 3000"
        assert str(db.create_view("typed", "paid >= 3000 OR paid = 'n/a'", table="t")).count("paid") == 2
        assert (
            str(db.learn("t", meant, key="id", complete=True, derive={"k": "paid / 1000"}, exclude="paid"))
            == "k >= 3"
        )
        db.refine("same", never={"paid": amounts[meant[0]]})
        assert db.explain("v") and 0 < len(meant) - db.concept("same").report.selected < 9
    later = [(600, spelled(5000)), (601, "1e999"), (602, "9" * 150), (603, "4000 or so")]
    engine.run(f"INSERT INTO t VALUES ({engine.mark}, {engine.mark})", later)
    assert engine.ids("v") == [*meant, 600]


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("zip", [str(10_000 + 7 * n) for n in range(50)]),
        ("store_id", list(map(str, range(50)))),
        ("x", [f"{n:03}" for n in range(50)]),
        ("x", [f"{n // 13}.{n % 13}" for n in range(50)]),
        ("age", [*map(str, range(41, 90)), "90+"]),
        ("price", [*(f"${n}" for n in range(49)), "\u00a35"]),
    ],
)
def test_codes_and_mixed_amounts_in_text_are_no_ranges(name, cells):
    [feature] = assign_roles(pa.table({name: cells * 4}))[0]
    assert feature.role == "category"


def test_a_role_makes_a_range_of_any_numbers_in_text():
    table = pa.table({"id": range(200), "zip": [f"{n % 50:03}" for n in range(200)]})
    liked = [n for n in range(200) if n % 50 >= 40]
    assert str(pcquery.learn(table, liked, key="id", roles={"zip": "range"})) == "zip >= 40"
