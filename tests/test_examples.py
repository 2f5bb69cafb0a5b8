"""Each public name has a docstring with an example, and the example is true. Result types have no example."""

import doctest
import inspect
import typing

import duckdb
import pyarrow as pa
import pytest

import pcquery
from tests.cli.shop import LIKED, SONGS, TRUTH

PUBLIC = {name: getattr(pcquery, name) for name in pcquery.__all__}
PUBLIC |= {
    f"{kind.__name__}.{name}": member
    for kind in (pcquery.Concept, pcquery.Database)
    for name, member in vars(kind).items()
    if not name.startswith("_")
}


RESULT_TYPES = {name for name, one in PUBLIC.items() if typing.is_typeddict(one)} | {"Report", "Scorecard"}


@pytest.mark.parametrize("name", PUBLIC)
def test_its_types_can_be_looked_up(name):
    public = getattr(PUBLIC[name], "fget", PUBLIC[name])
    hints = typing.get_type_hints(public)
    if inspect.isfunction(public):
        parameters = inspect.signature(public).parameters
        assert hints.keys() == parameters.keys() - {"self"} | {"return"}
        assert all(one.kind != one.VAR_KEYWORD for one in parameters.values())
        returned = typing.get_args(hints["return"]) or [hints["return"]]
        assert {kind.__name__ for kind in returned if typing.is_typeddict(kind)} <= RESULT_TYPES
    assert inspect.getdoc(public)


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - RESULT_TYPES))
def test_the_example_runs(name, tmp_path, monkeypatch, model_folder):
    """They may use the demo's `songs` and `liked` ids, their `db`, and its view slow's `concept`."""
    monkeypatch.chdir(tmp_path)
    songs = pa.Table.from_pylist(SONGS)
    with duckdb.connect("music.duckdb") as connection:
        connection.from_arrow(songs).create("songs")
        connection.from_arrow(pa.table({"id": LIKED})).create("liked")
    with pcquery.connect("music.duckdb") as db:
        concept = db.create_view("slow", TRUTH, table="songs")
        names = {
            "pcquery": pcquery,
            "duckdb": duckdb,
            "songs": songs,
            "liked": LIKED,
            "db": db,
            "model_folder": model_folder,
            "concept": concept,
        }
        example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, None)
        failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed
