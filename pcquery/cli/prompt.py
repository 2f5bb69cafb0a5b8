"""Asking a person about rows, on stderr. Their answers are never lost."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from pcquery.cli import findings
from pcquery.cli.terminal import command, remark, wrapped
from pcquery.errors import PCQueryError
from pcquery.rules.text import counted

if TYPE_CHECKING:
    from pcquery.curate.bound import Row

Reply = bool | Literal["back", "stop"] | None
_REPLIES: dict[str, Reply] = {
    **{
        word[:end]: reply
        for word, reply in (("yes", True), ("no", False), ("skip", None))
        for end in (1, None)
    },
    **{"": None, "b": "back", "back": "back", "q": "stop", "quit": "stop"},
}


class Prompt:
    """Ctrl-C and the end of input do what "quit" does."""

    def __init__(self) -> None:
        self.said: list[tuple[Row, bool | None]] = []

    def __call__(self, row: "Row") -> Reply:
        remark(f"\n{len(self.said) + 1}. {findings.label(row)}", "cyan")
        others = {name: cell for name, cell in row["cells"].items() if name not in row["key"]}
        cells = f"  {findings.cells(others, findings.JUDGED_CELLS)}"
        click.echo(wrapped(cells) if sys.stderr.isatty() else cells, err=True)
        while (typed := _typed()) not in _REPLIES:
            pass
        reply = _REPLIES[typed]
        if not isinstance(reply, str):
            self.said.append((row, reply))
        elif reply == "back":
            self.said[-1:] = []
        return reply


def _typed() -> str:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        click.echo("  Does it belong? [y]es, [n]o, [s]kip, [b]ack, [q]uit: ", nl=False, err=True)
        line = sys.stdin.readline()
    except KeyboardInterrupt:
        line = ""
    finally:
        signal.signal(signal.SIGINT, before)
    if not (line and sys.stdin.isatty()):
        click.echo(err=True)
    return line.strip().lower() if line else "quit"


@contextmanager
def prompting(*words: str) -> Iterator[Prompt]:
    """If the answers cannot be stored, they go to a sheet, which the command of these words reads back."""
    prompt = Prompt()
    try:
        yield prompt
    except BaseException:
        with suppress(PCQueryError):
            _rescue(prompt, words)
        raise


def _rescue(prompt: Prompt, words: tuple[str, ...]) -> None:
    from pcquery.export.sheets import write_sheet

    if answers := {row["reference"]: reply for row, reply in prompt.said if reply is not None}:
        stem = Path(words[-1]).name.removesuffix(".json")
        names = (f"{stem}-answers{f'-{number}' * (number > 1)}.csv" for number in count(1))
        path = next(name for name in names if not os.path.lexists(name))
        write_sheet(path, [row for row, reply in prompt.said if reply is not None], answers)
        remark(f"\nKept your {counted(len(answers), 'answer')} in {path}. To use them:", "yellow")
        remark(f"  {command(*words, '--answers', path)}", "yellow")
