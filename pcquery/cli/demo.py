"""``pcquery demo``. It plays the user, so it speaks to DuckDB itself."""

import os
from itertools import count
from textwrap import indent
from typing import TYPE_CHECKING

import click

from pcquery.atomic import replacing
from pcquery.cli.terminal import heading, say, show_concept, table
from pcquery.errors import InputError
from pcquery.notices import command

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_VIEW = "late_night"
_LINKED_VIEW = "road_trip"
_TABLES = """
CREATE TABLE songs (
    id INTEGER PRIMARY KEY, title TEXT, artist TEXT, style TEXT, moods TEXT[],
    tempo INTEGER, year INTEGER, path TEXT, album_id INTEGER
);
CREATE TABLE albums (id INTEGER PRIMARY KEY, title TEXT, label TEXT);
CREATE TABLE plays (song_id INTEGER, device TEXT, day DATE);
COMMENT ON TABLE songs IS 'Made up by pcquery demo: no song or artist is real';
"""
_INSERT = """INSERT INTO songs (id, title, artist, style, moods, tempo, year, path)
VALUES (9001, 'Last Tram Home', 'The Newcomers', 'jazz', ['calm', 'smoky'], 82, 2026, 'music/new.flac');"""
_QUERY = f"SELECT id, title, artist FROM {_VIEW} ORDER BY id DESC LIMIT 3;"


@click.command()
@click.argument("file", required=False)
def demo(file: str | None) -> None:
    """Learn two playlists in a made-up music catalogue.

    It leaves a new database to play with, pcquery-demo.duckdb unless FILE is given, and overwrites
    nothing.

    \b
        pcquery demo
    """
    import duckdb

    from pcquery.data.backends.duckdb import DuckDB

    if file and os.path.lexists(file):
        raise InputError(f"{file!r} exists, and the demo overwrites nothing; give a new name.")
    names = (f"pcquery-demo{f'-{number}' if number > 1 else ''}.duckdb" for number in count(1))
    path = file or next(name for name in names if not os.path.lexists(name))
    with replacing(path) as scratch:
        DuckDB.create(scratch).close()
        with duckdb.connect(scratch) as connection:
            _fill(connection, path)
            _learn(connection, path)
            _insert(connection)
            _learn_across_links(connection, path)
    heading("6. The database is yours to play with")
    for words in (
        ("explain", path, _VIEW),
        ("refine", path, _VIEW, "--never", "moods=sad"),
        ("report", path, _VIEW, "-o", f"{_VIEW}.html"),
        ("explain", path, _LINKED_VIEW, "--row", "17"),
        ("shell", path),
    ):
        say(f"  {command(*words)}")
    say(f"\nOr pick songs, read the rule and correct it on a page:\n  {command('ui', path)}")


def _fill(connection: "DuckDBPyConnection", path: str) -> None:
    import pyarrow as pa

    from pcquery.cli.demo_data import make_catalogue, make_library

    songs, liked = make_catalogue()
    tables, for_the_road = make_library(songs)
    connection.execute(_TABLES)
    for name, records in tables.items():
        connection.from_arrow(pa.Table.from_pylist(records)).insert_into(name)
    for name, keys in ("liked", liked), ("for_the_road", for_the_road):
        connection.execute(f"CREATE TABLE {name} AS SELECT unnest(?::INTEGER[]) AS id", [keys])
    say(f"1. {path} holds {len(songs):,} made-up songs. You like {len(liked)} of them, such as", bold=True)
    shown = ("title", "artist", "style", "moods", "tempo", "year")
    cells = [[songs[number - 1][name] for name in shown] for number in liked[:4]]
    rows = [[", ".join(cell) if isinstance(cell, list) else str(cell) for cell in row] for row in cells]
    table(rows, headers=shown, numbers=(4, 5))


def _learn(connection: "DuckDBPyConnection", path: str) -> None:
    from pcquery.api import connect

    heading("2. Learn what they have in common")
    say(f"  {command('learn', path, 'songs', '--positives', 'liked', '--view', _VIEW)}\n")
    with connect(connection) as database:
        concept = database.create_view(_VIEW, database.learn("songs", positives="liked", key="id"))
    show_concept(concept, "Rows of songs where")
    heading(f"3. The view {_VIEW} is plain SQL, and works without pcquery")
    say(indent(concept.to_sql("songs"), "  "), fg="cyan")


def _insert(connection: "DuckDBPyConnection") -> None:
    heading("4. A new song joins by itself")
    say(indent(f"{_INSERT}\n{_QUERY}\n", "  "), fg="cyan")
    connection.execute(_INSERT)
    rows = connection.execute(_QUERY).fetchall()
    table([[str(cell) for cell in row] for row in rows], headers=("id", "title", "artist"), numbers=(0,))


def _learn_across_links(connection: "DuckDBPyConnection", path: str) -> None:
    from pcquery.api import connect

    heading("5. What your songs for the road share is in other tables: their albums and their plays")
    words = ("learn", path, "songs", "--positives", "for_the_road", "--related", "--view", _LINKED_VIEW)
    say(f"  {command(*words)}\n")
    with connect(connection) as database:
        concept = database.create_view(_LINKED_VIEW, database.learn("songs", "for_the_road", related=True))
    show_concept(concept, "Rows of songs where")
    say("\n" + indent(concept.to_sql("songs"), "  "), fg="cyan")
