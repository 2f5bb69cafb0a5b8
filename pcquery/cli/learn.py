"""``pcquery learn``, for one concept or for one a segment."""

import os
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import click

from pcquery.cli.arguments import check_output, details_option, json_option, options_of, request_of
from pcquery.cli.findings import show_meanings
from pcquery.cli.json_output import concept_json, error_json, no_rule_json, show_json, whole_lists_option
from pcquery.cli.terminal import heading, remark, say, show_concept, show_no_rule, show_rule, table
from pcquery.concept.concept import Concept
from pcquery.concept.options import CircuitOptions, Options
from pcquery.concept.summary import has_recall
from pcquery.declarations import declarations
from pcquery.learning.request import GivenExamples
from pcquery.notices import command, without_passwords
from pcquery.rules.text import percent
from pcquery.rules.wording import Either, outline
from pcquery.service.requests import SEGMENT_MARK, LearnRequest
from pcquery.service.workspace import Workspace, database_for, is_database, opened_for_a_view

if TYPE_CHECKING:
    from pcquery.service.learning import Segment


class _Sections(click.Command):
    """This command lists the circuit's options apart, after what a newcomer needs."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, for_circuit in ("Options", False), ("For --method putput only", True):
            options = [
                p
                for p in self.get_params(ctx)
                if isinstance(p, click.Option) and (p.name in declarations(CircuitOptions)) == for_circuit
            ]
            with formatter.section(title):
                formatter.write_dl([record for p in options if (record := p.get_help_record(ctx))])


@click.command(cls=_Sections, short_help="Learn a rule from a table and a few of its rows.")
@click.argument("db")
@click.argument("name", metavar="[TABLE]", required=False)
@options_of(LearnRequest)
@click.option("--database", metavar="FILE", help="Where a file's view goes.  [default: next to it]")
@details_option
@json_option
@whole_lists_option
def learn(
    db: str, name: str | None, database: str | None, details: bool, as_json: bool, **flags: Any
) -> None:
    """Learn a rule from a table and a few of its rows.

    A CSV, Parquet, JSON, Arrow or xlsx file may stand in for DB TABLE, or for TABLE, and a
    folder with a file for each table for DB. Without --view, nothing in the database changes.

    With --by, {} in --view and -o stands for each segment. For a folder of lists, give --by file.

    \b
        pcquery learn shop.duckdb songs --positives liked.txt --key id --view calm
        pcquery learn shop.duckdb customers --positives won.xlsx --related
        pcquery learn crm.duckdb accounts --positives churned.xlsx --related --as-of left_on
        pcquery learn shop.duckdb customers --positives old_segment --complete
        pcquery learn songs.csv --positives-where "rating = 5" -o calm.json
        pcquery learn shop.duckdb customers --positives seeds.xlsx --by segment --view 'seg_{}'
    """
    if name and os.path.isdir(db):
        from pcquery.files.paths import file_of_table

        database = database or (flags["view"] and database_for(db))
        db, name = file_of_table(db, name), None
    for cut in ("probability", "rows", "elbow"):
        if flags[cut] is not None:
            flags["threshold"] = flags["threshold"] or cut
    # An empty name for the view or the file is refused, but an empty option of learning is just not given.
    flags |= {
        key: None for key in declarations(GivenExamples) | declarations(Options) if flags.get(key) == ""
    }
    request = request_of(LearnRequest, flags, table=name or db)
    _check_usage(request, db, name, database)
    # The database has the table, or else takes the file's view. A file that gets no view needs none.
    target = db if name else None
    if name is None and request.view is not None:
        target = database or database_for(db)
    if request.by is None:
        check_output(request.output, db, name, flags["positives"], flags["negatives"])
        _learn_one(request, target, is_file=name is None, details=details, as_json=as_json)
    else:
        from pcquery.service.learning import learn_segments

        with (
            _workspace(target, request, is_file=name is None)
            if target
            else Workspace.in_memory() as workspace
        ):
            segments = learn_segments(workspace, request, count_overlaps=True)
        _show_segments(segments, as_json)


def _check_usage(request: LearnRequest, db: str, name: str | None, database: str | None) -> None:
    if name is None and is_database(db):
        raise click.UsageError("Name a table after the database.")
    if database and (name or request.view is None):
        raise click.UsageError("--database goes with `learn FILE --view NAME`.")
    is_marked = all(SEGMENT_MARK in text for text in (request.view, request.output) if text is not None)
    if request.by is not None and (request.examples.positives is None or not is_marked):
        raise click.UsageError("--by goes with --positives, and with {} in the names of --view and -o.")


def _learn_one(
    request: LearnRequest, target: str | None, *, is_file: bool, details: bool, as_json: bool
) -> None:
    from pcquery.files.opening import is_table_file
    from pcquery.service import learning
    from pcquery.service.creating import RuleRefused

    def show(concept: Concept, view: str | None, refusal: RuleRefused | None = None) -> None:
        has_rule = concept.report.beyond_chance or request.force
        if as_json:
            document = concept_json(concept, view) if has_rule else no_rule_json(concept)
            show_json(error_json(str(refusal)) | document if refusal else document)
        elif has_rule:
            show_concept(concept, f"Rows of {request.table} where", details)
            show_meanings(concept.report.meanings, ())
            if view or not request.view:
                # A file or a folder may also be named after a database, in the place of one of its tables.
                was_file = is_file or (is_table_file(request.table) and request.table != concept.origin.table)
                _next_steps(concept, target or "", request.table, view, request.output, is_file=was_file)
        else:
            show_no_rule(concept)
            step = command("show", request.output) if request.output else "add --force."
            say(f"\nTo see the best guess all the same: {step}")

    try:
        with _workspace(target, request, is_file=is_file) if target else nullcontext() as workspace:
            concept = learning.learn(workspace, request)
    except RuleRefused as refusal:
        show(refusal.concept, None, refusal)
        raise
    show(concept, request.view)


def _workspace(target: str, request: LearnRequest, *, is_file: bool) -> AbstractContextManager[Workspace]:
    if request.view is None:
        return Workspace.open(target, read_only=True)
    return opened_for_a_view(target, may_create=is_file)


def _next_steps(
    concept: Concept, db: str, learned_on: str, view: str | None, output: str | None, *, is_file: bool
) -> None:
    if any(isinstance(part, Either) for part in outline(concept.rule)):
        say("\nThe examples are of several kinds. If you know which is which, --by learns a rule for each.")
    if view and concept.report.links and os.path.exists(learned_on):
        say(f"\nThe folder's tables are now in {db}. Parquet files are read in place; others were copied.")
    elif view and is_file and not os.path.isabs(concept.origin.table):
        say(f"\nThe rows were copied into the table {concept.origin.table}; add later rows there.")
    if output:
        heading(f"Saved {output}.")
        say(f"  {command('sql', output)}\n  {command('filter', output, 'INPUT', '-o', 'OUTPUT')}")
    if view is not None:
        heading(f"Created the view {view} in {without_passwords(db)}. See who is in and why, or correct it:")
        say(f"  {command('explain', db, view)}\n  {command('refine', db, view, '--ask')}")
        if concept.origin.events.values:
            say(f"  {command('backtest', db, view)}")
    elif not output:
        say("\nNothing was saved. Keep this rule with --view NAME, or with -o FILE.json.")


def _show_segments(segments: "list[Segment]", as_json: bool) -> None:
    """Print each rule and a table of them all, and exit with 1 if any failed."""
    if as_json:
        show_json([_record(segment) for segment in segments])
    else:
        for segment in segments:
            if segment.concept:
                heading(f"{segment.name}\n")
                show_rule(segment.concept.rule, with_legend=False)
        say()
        headers = ("segment", "examples", "covered", "rows", "recall", "most overlap", "kept as")
        table(map(_line, segments), headers=headers, numbers=(1, 2, 3, 4))
        if not any(segment.view or segment.output or segment.error for segment in segments):
            say("\nNothing was saved. Keep these rules with --view 'seg_{}', or with -o '{}.json'.")
    for segment in segments:
        if segment.error:
            remark(f"Error: {segment.name}: {segment.error}", "red")
    if any(segment.error for segment in segments):
        click.get_current_context().exit(1)


def _record(segment: "Segment") -> dict[str, Any]:
    found = {
        "segment": str(segment.name),
        "view": segment.view,
        "output": segment.output,
        "error": segment.error and without_passwords(str(segment.error)),
    }
    concept = segment.concept and concept_json(segment.concept, segment.view)
    return found | {
        "overlaps": {str(name): rows for name, rows in segment.overlaps.items()},
        "concept": concept,
    }


def _line(segment: "Segment") -> list[str]:
    kept = ", ".join(filter(None, (segment.view, segment.output, "FAILED" if segment.error else None)))
    if segment.concept is None:
        return [str(segment.name), *[""] * 5, kept]
    report = segment.concept.report
    rows = report.selected if report.in_view is None else report.in_view
    other, shared = max(segment.overlaps.items(), key=lambda pair: pair[1], default=("", 0))
    return [
        str(segment.name),
        *(f"{count:,}" for count in (report.examples, report.covered, rows)),
        percent(report.recall or 0) if has_recall(report) else "",
        f"{percent(min(shared / report.selected, 1))} in {other}" if shared and report.selected else "none",
        kept,
    ]
