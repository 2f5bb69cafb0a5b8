"""A draft is a concept that a person is still working on: the steps that they took, kept in a file.

The steps are what counts. The concept after a step is only remembered so that it need not be learned again.
Drafts lie in the user's own folder for state, so that the database stays as it is until they save.
"""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
from filelock import FileLock
from platformdirs import user_state_dir

from pcquery.atomic import write_text
from pcquery.errors import InputError

# A step of these kinds is about rows. It is stored at once, and learning follows.
RowKind = Literal["tick", "untick", "yes", "no", "skip", "add", "remove", "right", "wrong", "unsure"]
# A step of these kinds is tried first, and stored only if the person keeps it.
TriedKind = Literal["never", "allow", "ignore", "move", "drop", "options", "ranking", "relearn", "earlier"]
_REMEMBERED = 12  # concepts of a draft


def _new_id() -> str:
    return secrets.token_hex(8)


class Unsettled(msgspec.Struct):
    """An entry of a list named no row, or several. It may mean these."""

    entry: str
    is_ambiguous: bool
    rows: list[str]


class Step(msgspec.Struct, kw_only=True):
    kind: RowKind | TriedKind | Literal["dismiss"]
    text: str  # It says what was done, as in "tick Blue Moon".
    rows: list[str] = []  # Each is the JSON of a row's cells in the draft's `identity`.
    values: dict[str, Any] = {}
    unsettled: list[Unsettled] = []
    id: str = msgspec.field(default_factory=_new_id)


class Outcome(msgspec.Struct):
    document: str
    notes: list[str] = []  # These are warnings, besides those of learning.


class Draft(msgspec.Struct, kw_only=True):
    name: str  # of the table, as the person chose it
    identity: tuple[str, ...]  # These columns name a row.
    base: str  # This is the document of the concept before any step.
    view: str | None = None  # It holds that concept.
    steps: list[Step] = []
    outcomes: dict[str, Outcome] = {}  # by the id of the last step that each has
    id: str = msgspec.field(default_factory=_new_id)

    @property
    def step_ids(self) -> tuple[str, ...]:
        return tuple(step.id for step in self.steps)

    def latest(self) -> tuple[Outcome, list[Step]]:
        """Return the latest concept that is remembered, and the steps which it still lacks."""
        for done in range(len(self.steps), 0, -1):
            if outcome := self.outcomes.get(self.steps[done - 1].id):
                return outcome, self.steps[done:]
        return Outcome(self.base), self.steps

    def remember(self, step: Step, outcome: Outcome) -> None:
        outcomes = self.outcomes | {step.id: outcome}
        kept = [one.id for one in self.steps if one.id in outcomes][-_REMEMBERED:]
        self.outcomes = {name: outcomes[name] for name in kept}


class Drafts:
    """The drafts of one database, folder or file. Several threads and processes may share them."""

    def __init__(self, target: str) -> None:
        place = target if "://" in target else os.path.realpath(target)
        root = Path(os.environ.get("PCQUERY_DRAFTS") or user_state_dir("pcquery"))
        self.folder = root / hashlib.sha256(place.encode()).hexdigest()[:16]
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Unsaved work cannot be kept in {str(root)!r} ({error.strerror}); set PCQUERY_DRAFTS to "
                "another folder."
            ) from None
        self._lock = FileLock(self.folder / "lock")

    def all(self) -> list[Draft]:
        """Return the drafts, with the latest first."""
        with self._lock:
            paths = sorted(self.folder.glob("*.json"), key=lambda path: -path.stat().st_mtime)
            return [draft for path in paths if (draft := _read(path))]

    def get(self, name: str) -> Draft:
        path = next((path for path in self.folder.glob("*.json") if path.stem == name), None)
        if not (draft := path and _read(path)):
            raise InputError("This draft was discarded; start again from the first page.")
        return draft

    def add(self, draft: Draft) -> Draft:
        """Store a new draft, unless its view has one, or its table has an untouched one."""
        with self._lock:
            for other in self.all():
                if other.view == draft.view and (
                    draft.view or (other.name == draft.name and not other.steps)
                ):
                    return other
            self._write(draft)
            return draft

    @contextmanager
    def changing(self, name: str) -> Iterator[Draft]:
        """Yield a draft as it is now, and store what the block makes of it."""
        with self._lock:
            yield (draft := self.get(name))
            self._write(draft)

    def discard(self, name: str) -> None:
        with self._lock:
            (self.folder / f"{self.get(name).id}.json").unlink()

    def _write(self, draft: Draft) -> None:
        write_text(self.folder / f"{draft.id}.json", msgspec.json.encode(draft).decode())


def _read(path: Path) -> Draft | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=Draft)
    except (OSError, msgspec.DecodeError):
        return None
