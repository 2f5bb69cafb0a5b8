"""The database that operations run in, and the places where a concept is kept."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from pcquery.atomic import check_writable, replacing
from pcquery.concept.concept import Concept, load
from pcquery.data.backends.base import Backend
from pcquery.data.backends.opening import open_backend
from pcquery.data.tables import Tables
from pcquery.errors import DocumentError, InputError
from pcquery.notices import warn
from pcquery.views.catalog import ViewOptions, Views

if TYPE_CHECKING:
    from pcquery.curate.bound import BoundConcept
    from pcquery.data.source import Source

_DATABASE_SUFFIXES = (".duckdb", ".ddb", ".db", ".sqlite", ".sqlite3")

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def one_operation(
    flow: Callable[Concatenate["Workspace", Arguments], Result],
) -> Callable[Concatenate["Workspace", Arguments], Result]:
    """Run a flow as one operation of its database, within which the catalogue is read only once."""

    @wraps(flow)
    def run(workspace: "Workspace", /, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        with workspace.tables.backend.operation():
            return flow(workspace, *arguments, **keywords)

    return run


class Workspace:
    """A workspace is one open database. The flows that only manage its views are its methods."""

    def __init__(self, backend: Backend) -> None:
        self.tables = Tables(backend)
        self.views = Views(self.tables)

    @classmethod
    def open(cls, target: Any, read_only: bool = False) -> "Workspace":
        return cls(open_backend(target, read_only))

    @classmethod
    def in_memory(cls) -> "Workspace":
        """Open an empty database, for work on files alone."""
        from pcquery.data.backends.duckdb import DuckDB

        return cls(DuckDB.in_memory())

    def __enter__(self) -> "Workspace":
        return self

    def __exit__(self, *error: object) -> None:
        self.tables.close()

    def place(self, given: "str | os.PathLike[str] | Concept") -> "Place":
        """Return the place that a view's name, a concept file's path or a concept itself stands for."""
        if isinstance(given, Concept):
            return Unstored(given)
        if not isinstance(given, str | os.PathLike):
            raise InputError(
                f"A {type(given).__name__} is not a concept; give one, a view's name, or a concept file."
            )
        return InFile(given) if is_concept_file(given) else InView(self.views, str(given))

    def bind(self, concept: Concept) -> "BoundConcept":
        from pcquery.curate.bound import BoundConcept

        return BoundConcept.of(self.tables, concept)

    @one_operation
    def create_view(self, name: str, concept: Concept | str, options: ViewOptions) -> Concept:
        from pcquery.service.creating import create_view

        if not isinstance(concept, Concept | str):
            raise InputError(f"A {type(concept).__name__} is not a concept; pass one, or a WHERE clause.")
        if isinstance(concept, Concept) and not concept.report.beyond_chance:
            warn("This rule was no better than chance when it was learned.")
        return create_view(self.views, name, concept, options)

    @one_operation
    def concept(self, name: str) -> Concept:
        return self.views.portable(name)

    @one_operation
    def names(self) -> list[str]:
        return self.views.names()

    @one_operation
    def concepts(self) -> dict[str, Concept | None]:
        """Return each view's concept. One that cannot be read is a warning, and does not hide the others."""
        found: dict[str, Concept | None] = dict.fromkeys(self.views.names())
        for name in found:
            try:
                found[name] = self.views.stored(name)
            except DocumentError as error:
                warn(str(error))
        return found

    @one_operation
    def drop_view(self, name: str) -> None:
        self.views.drop(name)


@dataclass(frozen=True)
class InView:
    """The concept is kept with its view, and so are its earlier versions."""

    views: Views
    name: str

    def concept(self) -> Concept:
        return self.views.concept(self.name)

    def previous(self) -> Concept:
        """Return the concept that an undo would bring back."""
        return self.views.previous(self.name)

    def check_writable(self) -> None:
        self.views.check_writable(self.name)

    def update(self, concept: Concept, was: Concept, source: "Source", undo: bool) -> None:
        """Store a new version, unless the concept is no longer the one that was read."""
        self.views.update(self.name, concept, was, undo)

    def annotate(self, concept: Concept, was: Concept) -> None:
        """Store a concept that selects the same rows, which is no new version."""
        self.views.annotate(self.name, concept, was)


@dataclass(frozen=True)
class InFile:
    """The concept is kept in a file. The methods are those of `InView`."""

    path: str | os.PathLike[str]
    table: str | None = None  # It stands in for the table that the concept was learned on.

    @property
    def name(self) -> str:
        return Path(self.path).stem

    def concept(self) -> Concept:
        concept = load(self.path)
        return replace(concept, origin=replace(concept.origin, table=self.table or concept.origin.table))

    def previous(self) -> Concept:
        raise InputError("A concept file keeps no earlier version; restore one from git, or from a copy.")

    def check_writable(self) -> None:
        check_writable(Path(self.path))

    def update(self, concept: Concept, was: Concept, source: "Source", undo: bool) -> None:
        from pcquery.views.fitting import fitted

        self.annotate(fitted(concept, source), was)

    def annotate(self, concept: Concept, was: Concept) -> None:
        if self.concept() != was:
            raise InputError(
                f"Someone changed {str(self.path)!r} meanwhile, and that change stands; try again."
            )
        concept.save(self.path)


@dataclass(frozen=True)
class Unstored:
    """The concept is only in memory, so it can be looked at and not changed."""

    value: Concept
    name: str = ""

    def concept(self) -> Concept:
        return self.value


Place = InView | InFile | Unstored


def is_database(target: str) -> bool:
    return "://" in target or target.lower().endswith(_DATABASE_SUFFIXES)


def database_for(file: str) -> str:
    """Return songs.duckdb for songs.csv, for a folder named songs, or for songs/*.parquet."""
    path = Path(file)
    while any(mark in str(path) for mark in "*?[") and not path.exists():
        path = path.parent
    path = path if path.name.strip(".") else path.resolve()
    return str(path.with_name(path.stem.removesuffix(".csv") + ".duckdb"))


@contextmanager
def opened_for_a_view(target: str, *, may_create: bool) -> Iterator[Workspace]:
    """Open a database to write. One that is made for a file's view appears only once it holds that view."""
    if may_create and "://" not in target and not os.path.exists(target):
        from pcquery.data.backends.duckdb import DuckDB

        with replacing(target) as scratch, Workspace(DuckDB.create(scratch)) as workspace:
            yield workspace
    else:
        with Workspace.open(target) as workspace:
            yield workspace


def is_concept_file(name: object) -> bool:
    return isinstance(name, os.PathLike) or (
        isinstance(name, str) and name.lower().endswith(".json") and os.path.exists(name)
    )
