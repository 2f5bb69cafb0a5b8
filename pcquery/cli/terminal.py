"""Printing. Results go to stdout and remarks to stderr, and no text is ever read as markup."""

import sys
from collections.abc import Iterable, Sequence
from textwrap import indent
from typing import TYPE_CHECKING, Any

import click

from pcquery.curate.row_text import wrapped
from pcquery.notices import take_warnings, without_passwords
from pcquery.rules.text import counted, percent, printable
from pcquery.rules.wording import describe, legend

if TYPE_CHECKING:
    from pcquery.concept.concept import Concept
    from pcquery.rules.rule import Rule

_SCORECARD_LINES = 8
_UNWRAPPED = 100_000  # Output that is not to a terminal is taken to have so many columns.


def say(text: str = "", **style: Any) -> None:
    click.secho(_safe(text), **style)


def remark(text: str, colour: str) -> None:
    style: dict[str, Any] = {"dim": True} if colour == "dim" else {"fg": colour}
    click.secho(_safe(without_passwords(text)), err=True, **style)


def heading(text: str) -> None:
    say(f"\n{text}", bold=True)


def table(rows: Iterable[Sequence[str]], headers: Sequence[str] = (), numbers: Sequence[int] = ()) -> None:
    """Print aligned columns. Those in `numbers` are set to the right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, show_header=bool(headers), header_style="dim", padding=(0, 0, 0, 2))
    for row in rows:
        grid.add_row(*(Text(_safe(cell)) for cell in row))
    for number, column in enumerate(grid.columns):
        column.header = Text(_safe(headers[number])) if headers else ""
        column.justify = "right" if number in numbers else "left"
        column.overflow = "fold"
    console = Console()
    if not console.is_terminal:
        console.width = _UNWRAPPED
    with console.capture() as captured:
        console.print(grid)
    for line in captured.get().splitlines():
        click.echo(line.rstrip())


def facts(pairs: Sequence[tuple[str, str]]) -> None:
    """Print labels and their texts. `show` prints only these, and so need not wait for rich to load."""
    width = max((len(label) for label, _ in pairs), default=0)
    for label, text in pairs:
        say(f"  {label:<{width}}  {text}")


def show_rule(rule: "Rule", with_legend: bool = True) -> None:
    for line in indent(describe(rule), "  ").splitlines():
        say(wrapped(line) if sys.stdout.isatty() else line, fg="cyan", bold=True)
    if with_legend and (notes := legend(rule)):
        say("\n" + indent("\n".join(notes), "  "), dim=True)


def show_warnings(lead: str = "") -> None:
    for number, text in enumerate(take_warnings()):
        remark(f"{'' if number else lead}Warning: {text}", "yellow")


def show_drivers(concept: "Concept") -> None:
    from pcquery.concept.summary import DRIVERS, driver_lines

    if lines := driver_lines(concept.report):
        say(DRIVERS + "\n", bold=True)
        table(lines, numbers=(1,))
        say()


def show_concept(concept: "Concept", title: str, detailed: bool = False) -> None:
    from pcquery.concept.summary import details, figures, has_recall, paraphrase_lines, provenance

    show_drivers(concept)
    say(title + "\n", bold=True)
    show_rule(concept.rule)
    for line in paraphrase_lines(concept.report):
        say("\n" + wrapped(f"  {line}", 4))
    show_warnings("\n")
    say()
    facts([*figures(concept), *provenance(concept), *(details(concept) if detailed else ())])
    if concept.scorecard and (detailed or concept.ranking.ranked):
        heading("A row's score is the sum of its points")
        for line in indent(concept.scorecard.text(None if detailed else _SCORECARD_LINES), "  ").splitlines():
            say(wrapped(line, 11) if sys.stdout.isatty() else line, fg="cyan")
        if not detailed and (more := len(list(concept.scorecard.entries())) - _SCORECARD_LINES) > 0:
            say(f"         and {counted(more, 'lighter line')}, which --details shows", dim=True)
    if detailed and len(alternatives := concept.report.alternatives) > 1:
        heading("Shorter and longer rules that the search found (learn one with --max-conditions)")
        say("  conditions  selects  recall", dim=True)
        for other in alternatives:
            recall = percent(other.recall) if other.recall is not None and has_recall(concept.report) else ""
            say(f"  {other.conditions:>10}  {percent(other.share):>7}  {recall:>6}")


def show_no_rule(concept: "Concept") -> None:
    """Print what is known of a rule that is no better than chance, but not the rule: nobody should act on
    it.
    """
    from pcquery.concept.summary import examples_text, provenance

    say(f"No pattern found in {examples_text(concept.report)}.\n", bold=True)
    facts(provenance(concept))


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))
