"""``pcquery refine``."""

import sys
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import click

from pcquery.cli import findings
from pcquery.cli.arguments import encoding_option, json_option, pairs_option
from pcquery.cli.terminal import command, remark, say, show_json

if TYPE_CHECKING:
    from pcquery.review.bound import Row

_ANSWERS = {"y": True, "yes": True, "n": False, "no": False, "s": None, "skip": None, "": None}


@click.command()
@click.argument("db")
@click.argument("name")
@click.option("--remove", multiple=True, metavar="KEY", help="Take this one row out.")
@click.option("--add", multiple=True, metavar="KEY", help="Put this one row in, even past a ban.")
@pairs_option("--never", metavar="COL=VALUE", help="Ban a value or tag, also in later rows.")
@click.option("--more", metavar="FILE|TABLE", help="Relearn with these examples too.")
@click.option("--not-like", multiple=True, metavar="KEY", help="Relearn to keep out this row and its like.")
@click.option("--relearn", is_flag=True, help="Relearn on the table as it is now.")
@click.option("--ask", is_flag=True, help="Answer yes or no about doubtful rows, then relearn.")
@click.option("--questions", default=10, show_default=True, metavar="N", help="How many rows --ask shows.")
@click.option("--undo", is_flag=True, help="Go back one version.")
@click.option("--dry-run", is_flag=True, help="Show the change without making it.")
@click.option("--force", is_flag=True, help="Keep a new rule that is no better than chance.")
@encoding_option
@json_option
def refine(db: str, name: str, never: list[tuple[str, str]], ask: bool, as_json: bool, **given: Any) -> None:
    """Correct a view. Corrections outlive relearning.

    KEY is a row's key or title. --remove, --add, --never and --not-like may be repeated.

    \b
        pcquery refine shop.duckdb calm --remove 17 --never genre=christmas
        pcquery refine shop.duckdb calm --not-like 23 --dry-run
    """
    from pcquery.database import connect

    bans = defaultdict(list)
    for column, value in never:
        bans[column].append(value)
    corrections = (never, ask, *(given[each] for each in ("remove", "add", "more", "not_like", "relearn")))
    if given["undo"] == any(corrections):
        raise click.UsageError("Give at least one correction, or else --undo alone.")
    with connect(db, read_only=given["dry_run"]) as database:
        result = database.refine(name, never=bans, ask=_Questions() if ask else None, **given)
    if as_json:
        show_json(result)
        return
    findings.show_change(result)
    if not result["saved"]:
        say(
            "\nNothing was changed." if not given["dry_run"] else "\nThis was a dry run; nothing was changed."
        )
    elif given["undo"]:
        say(f"\nThe view {name} is back at its earlier version.")
    else:
        say(f"\nUpdated the view {name}. To go back: {command('refine', db, name, '--undo')}")


class _Questions:
    """Asks on stderr. After "quit" or the end of input, the remaining rows are skipped."""

    def __init__(self) -> None:
        self.finished = False

    def __call__(self, row: "Row") -> bool | None:
        if not self.finished:
            remark(f"\n{findings.label(row)}", "cyan")
            remark(f"  {findings.cells(row['cells'])}", "dim")
        while not self.finished:
            click.echo("  Does it belong? [y]es, [n]o, [s]kip, [q]uit: ", nl=False, err=True)
            line = sys.stdin.readline()
            answer = line.strip().lower()
            if not sys.stdin.isatty():
                click.echo(err=True)
            self.finished = not line or answer in ("q", "quit")
            if answer in _ANSWERS:
                return _ANSWERS[answer]
        return None
