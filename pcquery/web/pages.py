"""The routes that only show something: whole pages, the parts that a page loads, and downloads."""

import os
import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from flask import Blueprint, Response, abort, jsonify, render_template, request, send_file

from pcquery.arrow.arrays import column_type, is_vector
from pcquery.concept.concept import with_binding
from pcquery.concept.precision import fingerprint, precision_lines
from pcquery.concept.ranking import ranking_text
from pcquery.concept.summary import DRIVERS, driver_lines, figures, paraphrase_lines, provenance
from pcquery.curate.inspect import browsing
from pcquery.curate.inspect.explain import waterfall
from pcquery.curate.inspect.suggestions import words_to_allow
from pcquery.data.examples.matching import match_examples
from pcquery.data.profile.column_names import scalar_names
from pcquery.data.profile.roles import NAMES, PROSE, assign_roles
from pcquery.data.time_indexes import date_cells
from pcquery.data.vectors.table import VectorTable
from pcquery.errors import InputError
from pcquery.export.table_files import write_table
from pcquery.notices import without_passwords
from pcquery.rules.wording import legend
from pcquery.service import reviewing
from pcquery.service.drafting import has_rule, is_by_hand, names_of, rows_named
from pcquery.service.requests import ExportRequest, ReportRequest
from pcquery.service.workspace import InView, Unstored
from pcquery.sql.dialects import DIALECTS
from pcquery.web.cards import adjustable, cards_of, columns_of, has_values, shown_features
from pcquery.web.commands import CONCEPT_FILE, EXAMPLES_FILE, commands_of
from pcquery.web.context import desk_of, shared
from pcquery.web.desk import Desk

routes = Blueprint("pages", __name__)

TABS = ("examples", "rows", "questions", "adjust", "options", "audit", "save")
_LISTS = {"members": browsing.members, "near": browsing.near_misses, "left": browsing.examples_left_out}
_DOWNLOADS = {
    "rows.csv": "Rows as CSV",
    "rows.xlsx": "Rows for Excel",
    "rows.parquet": "Rows as Parquet",
    "playlist.m3u8": "Playlist",
    "report.html": "Report",
    CONCEPT_FILE: "Concept file",
    EXAMPLES_FILE: "Examples",
}
_FEW_EXAMPLES = 10
_FOUND_ROWS = 10
_PAGE_ROWS = 20
_LIKELY_ROWS = 6
_MAX_TICKED = 60  # that are listed
_MAX_UNSETTLED = 25


@routes.app_context_processor
def _for_every_template() -> dict[str, Any]:
    target = shared().site.target
    return {"place": without_passwords(target) if "://" in target else Path(target).absolute().name}


@routes.get("/")
def home() -> str:
    return render_template("home.html")


@routes.get("/contents")
def contents() -> str:
    site = shared().site
    drafts = [draft for draft in site.drafts.all() if draft.steps]
    return render_template(
        "contents.html", tables=site.tables(), views=site.views(), drafts=drafts, ranking_text=ranking_text
    )


@routes.get("/check")
def check() -> str:
    site = shared().site
    name = site.known_view(request.args["view"])
    with site.opened() as workspace:
        return render_template(
            "check.html", found=reviewing.check(workspace, InView(workspace.views, name), None, 0.5)
        )


@routes.get("/work/<name>")
def stage(name: str) -> Response:
    work = shared().running.get(name)
    return jsonify(work and work.stage)


@routes.get("/drafts/<draft>/<any(examples, rows, questions, adjust, options, audit, save):tab>")
def page(draft: str, tab: str) -> str:
    return render_template("draft.html", draft=shared().site.drafts.get(draft), tab=tab, tabs=TABS)


def _part(name: str, desk: Desk, **values: Any) -> str:
    concept = desk.concept
    is_trusted = has_rule(concept) and concept.report.beyond_chance
    return render_template(
        f"{name}.html",
        draft=desk.draft,
        concept=concept,
        has_rule=has_rule(concept),
        is_trusted=is_trusted,
        **values,
    )


def rule_part(desk: Desk) -> str:
    concept, outcome = desk.concept, desk.draft.latest()[0]
    fits = desk.bound.rule == concept.rule
    return _part(
        "rule",
        desk,
        ticked=len(desk.ticked),
        fits=fits,
        is_by_hand=is_by_hand(concept),
        is_few=0 < concept.report.examples < _FEW_EXAMPLES and not concept.report.complete,
        warnings=[*(concept.report.warnings if concept.report.beyond_chance else ()), *outcome.notes],
        legend=legend(concept.rule),
        in_words=paraphrase_lines(concept.report),
        drivers=driver_lines(concept.report),
        drivers_heading=DRIVERS,
        figures=figures(concept),
        provenance=provenance(concept),
        took_offers=any(step.values.get("offered") for step in desk.draft.steps),
    )


@routes.get("/drafts/<draft>/parts/rule")
def rule(draft: str) -> str:
    with desk_of(draft) as desk:
        return rule_part(desk)


@routes.get("/drafts/<draft>/parts/history")
def history(draft: str) -> str:
    return render_template("history.html", draft=shared().site.drafts.get(draft))


@routes.get("/drafts/<draft>/parts/clauses")
def clauses(draft: str) -> str:
    with desk_of(draft) as desk:
        steps = waterfall(desk.bound) if desk.concept.report.beyond_chance else []
        return _part("clauses", desk, steps=steps, rows=desk.bound.source.count())


@routes.get("/drafts/<draft>/parts/search")
def search(draft: str) -> str:
    asked = {name: request.args.get(name, "") for name in ("q", "sort", "down")}
    start = request.args.get("start", 0, int)
    with desk_of(draft) as desk:
        found = browsing.search(
            desk.bound, asked["q"], asked["sort"], bool(asked["down"]), start, _FOUND_ROWS
        )
        cards = cards_of(desk, found.rows)
        return _part(
            "search",
            desk,
            cards=cards,
            has_more=found.has_more,
            start=start,
            size=_FOUND_ROWS,
            asked=asked,
            columns=columns_of(desk.bound, cards, asked["q"]),
            key=desk.bound.key,
            sortable=scalar_names(desk.bound.source.schema),
        )


def _fetched(desk: Desk, names: list[str]) -> pa.Table:
    return (
        match_examples(desk.bound.source, rows_named(names, desk.draft.identity)).rows
        if names
        else desk.bound.nothing
    )


@routes.get("/drafts/<draft>/parts/ticked")
def ticked(draft: str) -> str:
    with desk_of(draft) as desk:
        unsettled = desk.unsettled()
        entries = [
            (one, cards_of(desk, _fetched(desk, one.rows)) if one.rows else [])
            for one in unsettled[:_MAX_UNSETTLED]
        ]
        cards = cards_of(desk, _fetched(desk, desk.ticked[::-1][:_MAX_TICKED]))
        return _part(
            "ticked", desk, cards=cards, total=len(desk.ticked), entries=entries, unsettled=len(unsettled)
        )


@routes.get("/drafts/<draft>/parts/likely")
def likely(draft: str) -> str:
    with desk_of(draft) as desk:
        cards = []
        if desk.bound.ranked:
            rows = browsing.likeliest(desk.bound, _LIKELY_ROWS + len(desk.marks))
            is_new = pa.array(
                [name not in desk.marks for name in names_of(rows, desk.draft.identity)], pa.bool_()
            )
            cards = cards_of(desk, rows.filter(is_new)[:_LIKELY_ROWS])
        return _part("likely", desk, cards=cards)


@routes.get("/drafts/<draft>/parts/rows")
def rows(draft: str) -> str:
    which, start = request.args.get("which", "members"), request.args.get("start", 0, int)
    with desk_of(draft) as desk:
        found = (
            _LISTS.get(which, browsing.members)(desk.bound, start, _PAGE_ROWS)
            if has_rule(desk.concept)
            else None
        )
        cards = cards_of(desk, found.rows, found.scores) if found else []
        return _part(
            "rows",
            desk,
            cards=cards,
            has_more=found and found.has_more,
            which=which,
            has_key=bool(desk.bound.key),
            start=start,
            size=_PAGE_ROWS,
        )


@routes.get("/drafts/<draft>/parts/question")
def question(draft: str) -> str:
    with desk_of(draft) as desk:
        row = desk.question() if desk.concept.origin.examples.values and has_rule(desk.concept) else None
        answered = sum(kind in ("yes", "no") for kind in desk.marks.values())
        return _part("question", desk, cards=cards_of(desk, row) if row else [], answered=answered)


@routes.get("/drafts/<draft>/parts/audit")
def audit(draft: str) -> str:
    with desk_of(draft) as desk:
        row = desk.row_to_audit() if has_rule(desk.concept) else None
        return _part(
            "audit", desk, cards=cards_of(desk, row) if row else [], fingerprint=fingerprint(desk.concept)
        )


@routes.get("/drafts/<draft>/parts/precision")
def precision(draft: str) -> str:
    with desk_of(draft) as desk:
        return _part("precision", desk, lines=precision_lines(desk.concept))


@routes.get("/drafts/<draft>/parts/adjust")
def adjust(draft: str) -> str:
    with desk_of(draft) as desk:
        learned = desk.concept.origin.uncorrected or desk.concept.rule
        return _part(
            "adjust",
            desk,
            conditions=adjustable(learned),
            columns=[one.expression.label for one in shown_features(desk.bound) if has_values(one)],
            words=words_to_allow(desk.bound),
        )


@routes.get("/drafts/<draft>/parts/options")
def options(draft: str) -> str:
    with desk_of(draft) as desk:
        bound, source = desk.bound, desk.bound.source
        vectors = [field.name for field in source.schema if is_vector(field.type)]
        free = [name for name, why in assign_roles(bound.sample, key=bound.key)[1] if why in (NAMES, PROSE)]
        texts = {name: VectorTable.beside(source, name) is not None for name in free}
        dates = list(dict.fromkeys(cell.columns[0].name for cell in date_cells(bound.sample)))
        columns = [
            field.name for field in source.schema if column_type(field) and field.name not in bound.key
        ]
        return _part(
            "options",
            desk,
            options=bound.options,
            columns=columns,
            dates=dates,
            vectors=vectors,
            texts=texts,
            can_embed=not os.path.isabs(source.name),
        )


@routes.get("/drafts/<draft>/parts/save")
def saving(draft: str) -> str:
    with desk_of(draft) as desk:
        site, concept = shared().site, desk.concept
        caps = [
            (",".join(column.name for column in cap.columns), cap.most) for cap in concept.ranking.most_per
        ]
        no_repeats = (",".join(desk.bound.titles), 1)
        return _part(
            "save",
            desk,
            commands=commands_of(site, desk.draft, concept),
            database=without_passwords(site.database),
            columns=scalar_names(desk.bound.source.schema),
            titles=desk.bound.titles,
            caps=[cap for cap in caps if cap != no_repeats],
            has_no_repeats=no_repeats in caps,
            downloads=_DOWNLOADS,
        )


@routes.get("/drafts/<draft>/parts/sql")
def sql(draft: str) -> str:
    with desk_of(draft) as desk:
        dialect, text, refusal = (
            request.args.get("dialect") or desk.workspace.tables.backend.dialect_name,
            "",
            "",
        )
        try:
            text = desk.concept.to_sql(dialect=dialect) if has_rule(desk.concept) else ""
        except InputError as error:
            refusal = str(error)
        return _part("sql", desk, sql=text, refusal=refusal, dialect=dialect, dialects=sorted(DIALECTS))


@routes.get("/drafts/<draft>/downloads/<name>")
def download(draft: str, name: str) -> Response:
    if name not in _DOWNLOADS:
        abort(404)
    with desk_of(draft) as desk, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if desk.draft.latest()[1] or not has_rule(desk.concept):
            raise InputError(
                "The rule has not been learned from all your steps yet; wait for it, and try again."
            )
        path, place = Path(folder, name), Unstored(desk.concept, desk.draft.view or desk.draft.name)
        if name == CONCEPT_FILE:
            with_binding(desk.concept, None).save(path)
        elif name == EXAMPLES_FILE:
            write_table(desk.bound.examples.select(desk.draft.identity).to_reader(), path, for_people=True)
        elif name == "report.html":
            reviewing.report(desk.workspace, place, path, ReportRequest())
        else:
            reviewing.export(desk.workspace, place, ExportRequest(output=path))
        return send_file(path.open("rb"), as_attachment=True, download_name=name)
