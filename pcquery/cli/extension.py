"""`pcquery extension`: the SQL functions for any DuckDB client."""

import click

from pcquery.cli.terminal import heading, say
from pcquery.notices import listening, progress


@click.command()
@click.option("--remove", is_flag=True, help="Take back all that this command has added.")
@click.option(
    "--for", "versions", multiple=True, metavar="VERSION", help="Prepare it for this DuckDB version too."
)
def extension(remove: bool, versions: tuple[str, ...]) -> None:
    """Build and install the extension, for any DuckDB client.

    It needs a C compiler, and lists the files that it adds to ~/.duckdb. Then:

    \b
        LOAD pcquery FROM pcquery;
        CALL pcquery.learn('songs', positives := 'liked', view := 'calm');
    """
    from pcquery.plugin.extension import installing

    if remove:
        removed = installing.remove()
        say("\n".join(f"Removed {path}" for path in removed) or "The extension is not installed.")
        return
    progress("Building the extension")
    clients = installing.install(versions)
    progress("Warming the kernels")
    _warm_kernels()
    say("Added these, which `pcquery extension --remove` takes back:", bold=True)
    for path in installing.installed_paths():
        say(f"  {path}")
    if any(client.takes_signed for client in clients):
        say("DuckDB now trusts a new key for this one extension. The key that signs was not kept.", dim=True)
    folder = installing.own_folder()
    for client in clients:
        heading(f"In {client.name} ({client.version})")
        if client.takes_signed:
            say("  LOAD pcquery FROM pcquery;", fg="cyan")
        else:
            say("  Start it with -unsigned, or with allow_unsigned_extensions, and then:")
            say(f"  LOAD '{folder / installing.FILE}';", fg="cyan")
    if versions:
        heading(f"In DuckDB {', '.join(versions)}")
        say(f"  Run the statements of {folder / 'install.sql'} once, and then LOAD pcquery FROM pcquery;")


def _warm_kernels() -> None:
    """Learn once, so that the first call from SQL need not wait for the compiler."""
    from pcquery import learn
    from pcquery.cli.demo_data import make_catalogue

    songs, liked = make_catalogue()
    with listening(on_progress=lambda stage: None):
        learn(songs, liked, key="id")
