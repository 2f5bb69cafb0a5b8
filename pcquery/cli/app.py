"""The `pcquery` command, and how every subcommand reports progress, warnings and failure."""

import io
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from pcquery.cli import asking, concepts, demo, embed, extension, learn, review, shell, ui
from pcquery.cli.json_output import note_request, show_json_error
from pcquery.cli.terminal import remark, show_warnings
from pcquery.errors import PCQueryError
from pcquery.notices import listening, without_passwords

_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        note_request(ctx, args)
        with _reporting_failure(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _reporting_failure(ctx), _interruptible(), _notices_on_stderr():
            return super().invoke(ctx)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(package_name="pcquery")
def main() -> None:
    """Learn a short, readable SQL view from a table and a few rows that you like.

    DB is a DuckDB or SQLite file, or a URL. Start with:

    \b
        pcquery demo
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


@contextmanager
def _reporting_failure(context: click.Context) -> Iterator[None]:
    """Say on stderr what went wrong, and on stdout too if JSON was asked for."""
    try:
        yield
    except PCQueryError as error:
        show_json_error(context, str(error))
        remark(f"Error: {error}", "red")
        context.exit(1)
    except click.ClickException as error:
        error.message = without_passwords(error.message)  # type: ignore[misc]
        show_json_error(context, error.format_message())
        raise
    except KeyboardInterrupt:
        message = "Interrupted; nothing is left half written."
        show_json_error(context, message)
        remark(message, "red")
        context.exit(_INTERRUPTED)


@contextmanager
def _notices_on_stderr() -> Iterator[None]:
    """Show progress as it comes, and at the end the warnings that have not been shown yet."""
    with listening("shell", lambda stage: remark(f"{stage} ...", "dim")):
        try:
            yield
        finally:
            show_warnings()


@contextmanager
def _interruptible() -> Iterator[None]:
    """DuckDB, Arrow and numba each turn Ctrl-C into an error of their own. Turn it back."""
    pressed = []

    def interrupt(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    except Exception as error:
        if pressed and not isinstance(error, click.exceptions.Exit):
            raise KeyboardInterrupt from None
        raise
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


for _command in (
    demo.demo,
    ui.ui,
    learn.learn,
    embed.embed,
    *concepts.COMMANDS,
    review.explain,
    review.evaluate,
    review.backtest,
    asking.audit,
    asking.refine,
    review.diff,
    review.check,
    review.report,
    review.export,
    shell.shell,
    extension.extension,
):
    main.add_command(_command)
