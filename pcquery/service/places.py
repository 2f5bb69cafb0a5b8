"""Where a concept is kept: with its view, or in a file."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from pcquery.atomic import check_writable
from pcquery.concept.concept import Concept, load
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.views.catalog import Views
from pcquery.views.fitting import fitted


class Keeper(Protocol):
    @property
    def name(self) -> str: ...

    def concept(self) -> Concept: ...

    def previous(self) -> Concept:
        """The concept that an undo would bring back."""

    def check_writable(self) -> None: ...

    def update(self, concept: Concept, was: Concept, source: Source, undo: bool) -> None:
        """Store a new version, unless the concept is no longer the one that was read."""

    def annotate(self, concept: Concept, was: Concept) -> None:
        """The same for a concept that selects what it did."""


@dataclass(frozen=True)
class InView:
    views: Views
    name: str

    def concept(self) -> Concept:
        return self.views.concept(self.name)

    def previous(self) -> Concept:
        return self.views.previous(self.name)

    def check_writable(self) -> None:
        self.views.check_writable(self.name)

    def update(self, concept: Concept, was: Concept, source: Source, undo: bool) -> None:
        self.views.update(self.name, concept, was, undo)

    def annotate(self, concept: Concept, was: Concept) -> None:
        self.views.annotate(self.name, concept, was)


@dataclass(frozen=True)
class InFile:
    path: str | os.PathLike[str]
    table: str | None = None  # in place of the one that it was learned on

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

    def update(self, concept: Concept, was: Concept, source: Source, undo: bool) -> None:
        self.annotate(fitted(concept, source), was)

    def annotate(self, concept: Concept, was: Concept) -> None:
        if self.concept() != was:
            raise InputError(
                f"Someone changed {str(self.path)!r} meanwhile, and that change stands; try again."
            )
        concept.save(self.path)


def is_concept_file(name: object) -> bool:
    return isinstance(name, os.PathLike) or (
        isinstance(name, str) and name.lower().endswith(".json") and os.path.exists(name)
    )
