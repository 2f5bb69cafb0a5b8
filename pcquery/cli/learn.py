"""``pcquery learn``."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from pcquery.atomic import replacing
from pcquery.cli import segments
from pcquery.cli.arguments import (
    check_output,
    columns_option,
    details_option,
    encoding_option,
    is_database,
    json_option,
    pairs_option,
    ranking_options,
    reader_rights_option,
    replace_option,
)
from pcquery.cli.terminal import (
    command,
    concept_json,
    heading,
    say,
    show_concept,
    show_json,
    show_no_rule,
    without_passwords,
)
from pcquery.concept.options import (
    CIRCUIT_OPTION_NAMES,
    EdgeSearch,
    Method,
    Options,
    Pruning,
    Threshold,
)
from pcquery.concept.ranking import AskedRanking
from pcquery.errors import InputError
from pcquery.learning.request import GivenExamples, split_arguments
from pcquery.rules.wording import Either, outline
from pcquery.views.options import ViewOptions

if TYPE_CHECKING:
    from pcquery.concept.concept import Concept
    from pcquery.views.catalog import Views


class _Sections(click.Command):
    """Lists the circuit's options apart, after what a newcomer needs."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, for_circuit in ("Options", False), ("For --method putput only", True):
            options = [
                p
                for p in self.get_params(ctx)
                if isinstance(p, click.Option) and (p.name in CIRCUIT_OPTION_NAMES) == for_circuit
            ]
            with formatter.section(title):
                formatter.write_dl([record for p in options if (record := p.get_help_record(ctx))])


@click.command(cls=_Sections, short_help="Learn a rule from a table and a few of its rows.")
@click.argument("db")
@click.argument("table", required=False)
@click.option(
    "--positives", metavar="FILE|TABLE|SELECT", help="The examples: keys, names, rows or a playlist."
)
@click.option("--positives-where", metavar="SQL", help="Or the rows that pass this predicate.")
@columns_option("--key", help="What tells rows apart; several for a composite key.")
@click.option("--negatives", metavar="FILE|TABLE", help="Rows known not to belong.")
@click.option("--by", metavar="COL", help="A concept for each value of this column of the examples.")
@click.option("--view", metavar="NAME", help="Create the rule as a view.")
@ranking_options
@replace_option
@reader_rights_option
@click.option("--force", is_flag=True, help="Show and keep the rule even if it is no better than chance.")
@click.option("--database", metavar="FILE", help="Where a file's view goes.  [default: next to it]")
@click.option("-o", "--output", metavar="FILE", help="Save the concept as JSON.")
@details_option
@json_option
@columns_option("--columns", help="Use only these columns.")
@columns_option("--exclude", help="Do not use these columns, or linked tables.")
@pairs_option(
    "--role", "--roles", "roles", metavar="COL=ROLE", help="Read a column as category, range, tags or words."
)
@pairs_option("--derive", metavar="NAME=SQL", help="Learn from a formula too, such as ratio=loan/income.")
@columns_option("--rolling", help="Read a date as its age, so that the view moves with the calendar.")
@click.option("--today", metavar="DATE", help="Count rolling dates back from this day, for good.")
@click.option("--plain", is_flag=True, help="Try no words, parts of dates, pieces of text or fields.")
@click.option("--related", is_flag=True, help="Learn from linked tables too, up to three links away.")
@click.option(
    "--link", "--links", "links", multiple=True, metavar="CHILD.COL=PARENT.COL",
    help="A link that is not declared. Implies --related.",
)  # fmt: skip
@columns_option("--group", help="Examples come in groups, such as albums.  [default: found unaided]")
@click.option("--where", metavar="SQL", help="Learn and select only among these rows.")
@click.option("--max-conditions", type=int, metavar="N", help="A hard cap on the rule's length.")
@click.option("--narrow", is_flag=True, help="Lean toward fewer, surer rows.")
@click.option("--broad", is_flag=True, help="Lean toward missing no row.")
@click.option("--closed", is_flag=True, help="Keep out values never seen: IN, never NOT IN.")
@encoding_option
@click.option("--seed", type=int, metavar="N", help="For sampling.  [default: 0]")
@click.option(
    "--method", type=click.Choice(get_args(Method)), help="putput is the paper's.  [default: contrast]"
)
@click.option("--states", type=int, metavar="N", help="Of each latent variable.")
@click.option("--epochs", type=int, metavar="N", help="Of EM.")
@click.option("--threshold", type=click.Choice(get_args(Threshold)), help="How the likely region is cut.")
@click.option("--elbow", type=float, metavar="RATIO", help="For the elbow.  [default: 0.3]")
@click.option("--probability", type=float, metavar="P", help="Cut at this probability.")
@click.option("--rows", type=int, metavar="N", help="Cut at about this many rows.")
@click.option("--pruning", type=click.Choice(get_args(Pruning)), help="How edges are ranked.")
@click.option("--search", type=click.Choice(get_args(EdgeSearch)), help="How many to prune.")
def learn(
    db: str,
    table: str | None,
    by: str | None,
    view: str | None,
    ranking: AskedRanking,
    replace: bool,
    reader_rights: bool,
    force: bool,
    database: str | None,
    output: str | None,
    details: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Learn a rule from a table and a few of its rows.

    A CSV, Parquet, JSON, Arrow or xlsx file may stand in for DB TABLE, or for TABLE, and a
    folder with a file for each table for DB. Without --view, nothing in the database changes.

    With --by, {} in --view and -o stands for each segment. For a folder of lists, give --by file.

    \b
        pcquery learn shop.duckdb songs --positives liked.txt --key id --view calm
        pcquery learn shop.duckdb customers --positives won.xlsx --related
        pcquery learn songs.csv --positives-where "rating = 5" -o calm.json
        pcquery learn shop.duckdb customers --positives seeds.xlsx --by segment --view 'seg_{}'
    """
    if table and os.path.isdir(db):
        from pcquery.files.paths import file_of_table

        database = database or (view and _database_for(db))
        db, table = file_of_table(db, table), None
    _check_usage(db, table, view, database, given)
    examples, options = _arguments(given)
    target = db if table or view is None else database or _database_for(db)
    wanted = ViewOptions(replace=replace, reader_rights=reader_rights, ranking=ranking)
    if by is not None:
        if examples.positives is None or any(each and segments.MARK not in each for each in (view, output)):
            raise click.UsageError("--by goes with --positives, and with {} in the names of --view and -o.")
        with _readable(db, table) if view is None else _writable(target, may_create=table is None) as views:
            to = segments.Destination(view, output, wanted, force)
            found = segments.learn_segments(views, table or db, examples, by, options, to)
        segments.show_segments(found, as_json)
        return
    check_output(output, db, table, given["positives"], given["negatives"])
    from pcquery.service.learning import ChanceError, learn_view

    def save(concept: "Concept") -> None:
        if output:
            concept.save(output)

    def show(concept: "Concept", made: str | None) -> None:
        if as_json:
            show_json(concept_json(concept, made))
        elif concept.report.beyond_chance or force:
            show_concept(concept, f"Rows of {table or db} where", details)
            _next_steps(concept, target, table or db, made, output)
        else:
            show_no_rule(concept)
            step = command("show", output) if output else "add --force."
            say(f"\nTo see the best guess all the same: {step}")

    if view is None:
        save(concept := ranking.applied(_learn(db, table, examples, options)))
    else:
        try:
            with _writable(target, may_create=table is None) as views:
                concept = learn_view(
                    views, view, table or db, examples, options, wanted, force=force, on_learned=save
                )
        except ChanceError as refusal:
            show(refusal.concept, None)
            raise InputError(f"{refusal}; add examples, or use --force.") from None
    show(concept, view)


def _check_usage(
    db: str, table: str | None, view: str | None, database: str | None, given: dict[str, Any]
) -> None:
    if (given["positives"] is None) == (given["positives_where"] is None):
        raise click.UsageError("Give the examples with either --positives or --positives-where.")
    if table is None and is_database(db):
        raise click.UsageError("Name a table after the database.")
    if database and (table or view is None):
        raise click.UsageError("--database goes with `learn FILE --view NAME`.")


def _arguments(given: dict[str, Any]) -> tuple[GivenExamples, Options]:
    """The library's arguments, with the options checked before anything is opened."""
    circuit = {name: given[name] for name in CIRCUIT_OPTION_NAMES if given[name] is not None}
    for name in ("probability", "rows", "elbow"):
        if name in circuit:
            circuit.setdefault("threshold", name)
    arguments = {
        name: value
        for name, value in given.items()
        if name not in CIRCUIT_OPTION_NAMES and value not in ([], (), "")
    }
    return split_arguments(**arguments, circuit=circuit)


def _learn(db: str, table: str | None, examples: GivenExamples, options: Options) -> "Concept":
    from pcquery.data.memory import open_source
    from pcquery.learning.pipeline import learn_from
    from pcquery.service.learning import learn_table

    if table is None:
        with open_source(db, examples.encoding) as source:
            return learn_from(source, examples, options)
    with _readable(db, table) as views:
        return learn_table(views.tables, table, examples, options)


@contextmanager
def _readable(db: str, table: str | None) -> Iterator["Views"]:
    from pcquery.data.backends.duckdb import DuckDB
    from pcquery.data.backends.opening import open_backend
    from pcquery.data.tables import Tables
    from pcquery.views.catalog import Views

    with closing(Tables(open_backend(db, read_only=True) if table else DuckDB.in_memory())) as tables:
        yield Views(tables, read_only=True)


def _database_for(file: str) -> str:
    """songs.duckdb for songs.csv, for a folder named songs, or for songs/*.parquet."""
    path = Path(file)
    while any(mark in str(path) for mark in "*?[") and not path.exists():
        path = path.parent
    path = path if path.name.strip(".") else path.resolve()
    return str(path.with_name(path.stem.removesuffix(".csv") + ".duckdb"))


@contextmanager
def _writable(target: str, may_create: bool) -> Iterator["Views"]:
    """A database that is not there yet appears only once it holds the view."""
    from pcquery.data.backends.duckdb import DuckDB
    from pcquery.data.backends.opening import open_backend
    from pcquery.data.tables import Tables
    from pcquery.views.catalog import Views

    with ExitStack() as stack:
        if may_create and "://" not in target and not os.path.exists(target):
            tables = Tables(DuckDB.create(stack.enter_context(replacing(target))))
        else:
            tables = Tables(open_backend(target, read_only=False))
        yield Views(stack.enter_context(closing(tables)))


def _next_steps(concept: "Concept", db: str, table: str, view: str | None, output: str | None) -> None:
    if any(isinstance(part, Either) for part in outline(concept.rule)):
        say("\nThe examples are of several kinds. If you know which is which, --by learns a rule for each.")
    if view and concept.report.links and os.path.exists(table):
        say(f"\nThe folder's tables are now in {db}. Parquet files are read in place; others were copied.")
    elif view and os.path.isfile(table) and not os.path.isabs(concept.origin.table):
        say(f"\nThe file's rows are now in the table {concept.origin.table}; add later rows there.")
    if output:
        heading(f"Saved {output}.")
        say(f"  {command('sql', output)}\n  {command('filter', output, 'INPUT', '-o', 'OUTPUT')}")
    if view is not None:
        heading(f"Created the view {view} in {without_passwords(db)}. See who is in and why, or correct it:")
        say(f"  {command('explain', db, view)}\n  {command('refine', db, view, '--ask')}")
    elif not output:
        say("\nNothing was saved. Keep this rule with --view NAME, or with -o FILE.json.")
