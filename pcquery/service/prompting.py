"""Put a session's questions to a person at a prompt: the command's, or Python's own. No answer is lost."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TypeVar

from pcquery.curate.results import Row
from pcquery.curate.row_text import JUDGED_CELLS, cell_lines, label
from pcquery.curate.session import Reply, Session, run_session
from pcquery.errors import InputError, PCQueryError
from pcquery.notices import operation, option, warn
from pcquery.rules.text import counted

Result = TypeVar("Result")

_QUESTION = "  Does it belong? [y]es, [n]o, [s]kip, [b]ack, [q]uit: "
_REPLIES: dict[str, Reply] = {
    "y": True, "yes": True, "n": False, "no": False, "s": None, "skip": None, "": None,
    "b": "back", "back": "back", "q": "stop", "quit": "stop",
}  # fmt: skip


@dataclass(frozen=True)
class Prompt:
    """A prompt says how to talk with the person."""

    show: Callable[[str, str], None]  # It prints a row's heading, and its cells.
    read: Callable[[str], str]  # It works as `input` does.
    kept: Callable[[str, str], None]  # It passes on a sentence about rescued answers, and their sheet's path.


def at_the_prompt(session: Session[Result], prompt: Prompt, name: str) -> Result:
    """Ask the session's questions and finish it. Ctrl-C and the end of the input do what "quit" does.

    If the answers cannot be stored, they go to a sheet, which is called after the concept's `name`.
    """

    def ask(row: Row) -> Reply:
        others = {column: cell for column, cell in row["cells"].items() if column not in row["key"]}
        prompt.show(
            f"\n{len(session.answered) + 1}. {label(row)}", "\n".join(cell_lines(others, JUDGED_CELLS))
        )
        with suppress(EOFError):
            while (typed := prompt.read(_QUESTION).strip().lower()) not in _REPLIES:
                pass
            return _REPLIES[typed]
        return "stop"

    try:
        return run_session(session, ask)
    except BaseException:
        with suppress(PCQueryError):
            _rescue(session, prompt, name)
        raise


def python_prompt(method: str) -> Prompt:
    """Return the prompt of `print` and `input`, which a notebook shows too. `method` is the one that asks."""

    def read(question: str) -> str:
        try:
            return input(question)
        except NotImplementedError:  # A notebook that is run as a batch raises this.
            raise InputError(
                f"Nobody can type an answer here; give {option('ask')} a function, or use a sheet of audit."
            ) from None

    return Prompt(
        show=lambda heading, cells: print(heading, cells, sep="\n", flush=True),
        read=read,
        kept=lambda sentence, path: warn(f"{sentence} To use them: {operation(method, answers=path)}"),
    )


def _rescue(session: Session[Result], prompt: Prompt, name: str) -> None:
    from pcquery.export.sheets import write_sheet

    if answered := [(row, reply) for row, reply in session.answered if reply is not None]:
        stem = Path(name).name.removesuffix(".json")
        names = (f"{stem}-answers{f'-{number}' if number > 1 else ''}.csv" for number in count(1))
        path = next(one for one in names if not os.path.lexists(one))
        # The prompt shows excluded columns too, so the file has none of the rows' cells.
        rows = [Row(key={}, title="", cells={}, fails=[], reference=row["reference"]) for row, _ in answered]
        write_sheet(path, rows, {row["reference"]: reply for row, reply in answered})
        prompt.kept(f"Kept your {counted(len(answered), 'answer')} in {path}.", path)
