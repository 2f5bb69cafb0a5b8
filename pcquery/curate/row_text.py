"""Put single rows into words, for a terminal, a prompt or a notebook."""

import re
from collections.abc import Iterator, Mapping
from shutil import get_terminal_size
from textwrap import fill
from typing import Any

from pcquery.curate.results import Row, RowExplanation
from pcquery.rules.text import cell_text, column_name, counted, heading_of, listed, literal, printable, tidy
from pcquery.rules.wording import hang

JUDGED_CELLS = 30  # So many cells are shown of a row that a person has to judge.
MAX_CELLS = 6
WIDEST_CELL = 36
_MAX_TAGS = 20


def label(row: Row) -> str:
    key = ", ".join(f"{column_name(name)} {cell_text(cell)}" for name, cell in row["key"].items())
    return (
        f"{cell_text(row['title'])} ({key})"
        if key and row["title"]
        else key or cell_text(row["title"] or "A row")
    )


def cells(values: Mapping[str, Any], most: int = MAX_CELLS) -> str:
    return listed([f"{heading_of(name)} = {_whole(cell)}" for name, cell in values.items()], most)


def _whole(cell: Any) -> str:
    return (
        f"[{listed(list(map(literal, cell)), _MAX_TAGS)}]" if isinstance(cell, list) else literal(tidy(cell))
    )


def is_long(cell: Any) -> bool:
    return isinstance(cell, str) and len(cell) > WIDEST_CELL


def cell_lines(values: Mapping[str, Any], most: int = MAX_CELLS) -> Iterator[str]:
    """Yield a row's short cells together, and then each long text whole, all wrapped to the terminal."""
    if short := {name: cell for name, cell in values.items() if not is_long(cell)}:
        yield wrapped(f"    {cells(short, most)}")
    for name, cell in values.items():
        if is_long(cell):
            text, width = (
                f"{heading_of(name)}: {printable(' '.join(cell.split()))}",
                get_terminal_size().columns,
            )
            yield fill(text, width, initial_indent="    ", subsequent_indent="      ", break_on_hyphens=False)


def standing(found: RowExplanation) -> str:
    """Say whether an explained row is in or out, as the words that follow its label."""
    failed = counted(len(found["row"]["fails"]), "clause")
    if "as_of" in found:
        outcome = "passed the rule" if found["selected"] else f"failed {failed}"
        return f"{outcome}, as it stood just before {found['as_of']}"
    if found["selected"]:
        return "is in" if found["in_view"] else "passes the rule, but is not among the view's rows"
    return (
        f"is in by its score, though it fails {failed}" if found["in_view"] else f"is out: it fails {failed}"
    )


def wrapped(line: str, hanging: int | None = None) -> str:
    """Break a line of a rule to fit the terminal, but never inside a quoted value."""
    width, lines = get_terminal_size().columns, [""]
    for word in re.findall(r"""(?: *(?:"(?:\\.|[^"])*"|`(?:\\.|[^`])*`|\S)+)""", line):
        if lines[-1].strip() and len(lines[-1] + word) > width:
            lines.append(" " * (hanging or hang(line)) + word.lstrip())
        else:
            lines[-1] += word
    return "\n".join(lines)
