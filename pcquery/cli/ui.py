"""``pcquery ui``."""

import webbrowser
from contextlib import suppress

import click

from pcquery.cli.terminal import remark


@click.command()
@click.argument("db")
@click.option(
    "--port",
    default=0,
    type=click.IntRange(0, 65535),
    metavar="N",
    help="On 127.0.0.1.  [default: a free one]",
)
@click.option("--no-browser", is_flag=True, help="Only print the address.")
def ui(db: str, port: int, no_browser: bool) -> None:
    """Pick examples, read the rule and correct it on a page.

    DB may also be a file of a table, or a folder of them. Nothing in it changes until you save a view.

    \b
        pcquery ui shop.duckdb
    """
    from pcquery.web.server import Server

    server = Server(db, port)
    click.echo(f"Open {server.address}")
    remark("Ctrl-C stops the page. Your ticks and answers are kept.", "dim")
    if not no_browser:
        webbrowser.open(server.launch_address)
    with suppress(KeyboardInterrupt):
        server.run()
