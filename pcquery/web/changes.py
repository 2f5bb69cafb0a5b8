"""The routes that change something: a draft, or on a person's word the database. All take POST alone."""

import re
import tempfile
from pathlib import Path
from typing import Any, cast, get_args

from flask import Blueprint, abort, render_template, request, url_for
from werkzeug.datastructures import MultiDict

from pcquery.curate.results import sizes
from pcquery.errors import InputError
from pcquery.notices import take_warnings
from pcquery.rules.text import counted, literal
from pcquery.rules.wording import difference
from pcquery.service import drafting, embedding
from pcquery.service.drafts import RowKind, Step, TriedKind
from pcquery.service.requests import EmbedRequest
from pcquery.web import desk as desks
from pcquery.web.context import desk_of, shared
from pcquery.web.desk import Desk
from pcquery.web.pages import rule_part

routes = Blueprint("changes", __name__)

_VERBS = {
    "tick": "tick", "untick": "untick", "yes": "yes to", "no": "no to", "skip": "skip", "add": "put in",
    "remove": "take out", "right": "yes to", "wrong": "no to", "unsure": "skip", "never": "ban",
}  # fmt: skip


@routes.post("/drafts")
def start() -> str:
    """Start on a table or a view, and give the address to go to."""
    site = shared().site
    if "view" in request.form:
        name = site.known_view(request.form["view"])
        with site.opened() as workspace:
            draft, tab = drafting.draft_of_view(workspace, name), "rows"
    elif table := site.tables().get(request.form["table"]):
        with site.opened(only_files=site.is_files) as workspace:
            draft, tab = (
                drafting.draft_of_table(workspace.tables.source(table), request.form["table"]),
                "examples",
            )
    else:
        raise InputError("There is no such table here; reload the page.")
    return url_for("pages.page", draft=site.drafts.add(draft).id, tab=tab)


@routes.post("/drafts/<draft>/discard")
def discard(draft: str) -> str:
    shared().site.drafts.discard(draft)
    shared().memories.pop(draft, None)
    return ""


@routes.post("/work/<name>/cancel")
def cancel(name: str) -> str:
    if work := shared().running.get(name):
        work.cancel()
    return ""


@routes.post("/drafts/<draft>/steps")
def mark(draft: str) -> str:
    """Store what a person says of a row, or that they give up on an entry of a list."""
    form = request.form
    with shared().site.drafts.changing(draft) as stored:
        if form["kind"] == "dismiss":
            step = Step(
                kind="dismiss", text=f"leave out {literal(form['entry'])}", values={"entry": form["entry"]}
            )
        elif form["kind"] in get_args(RowKind):
            drafting.rows_named([form["row"]], stored.identity)
            values = {name: form[name] for name in ("fingerprint", "offered") if name in form}
            text = f"{_VERBS[form['kind']]} {form['label']}"
            step = Step(kind=cast(RowKind, form["kind"]), text=text, rows=[form["row"]], values=values)
        else:
            abort(400)
        stored.steps.append(step)
    return ""


@routes.post("/drafts/<draft>/list")
def tick_list(draft: str) -> str:
    upload, text = request.files.get("file"), request.form.get("text", "")
    suffix = re.search(r"\.[A-Za-z0-9]{1,8}$", upload.filename or "") if upload else None
    with desk_of(draft) as desk, tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"list{suffix[0] if suffix else '.txt'}")
        path.write_bytes(upload.read() if upload else text.encode())
        try:
            step = drafting.step_of_list(
                desk.bound, desk.draft, str(path), request.form.get("dated_by", "").strip() or None
            )
        except InputError as error:
            raise InputError(
                str(error).replace(repr(str(path)), "The list").replace(str(path), "the list")
            ) from None
    with shared().site.drafts.changing(draft) as stored:
        stored.steps.append(step)
    return ""


@routes.post("/drafts/<draft>/undo")
def undo(draft: str) -> str:
    """Take back one step, wherever it lies. The steps after it are then taken again."""
    with shared().site.drafts.changing(draft) as stored:
        ids = stored.step_ids
        if (name := request.form["step"]) not in ids:
            raise InputError("That step was undone or saved in another tab; reload the page.")
        del stored.steps[place := ids.index(name)]
        stored.outcomes = {name: outcome for name, outcome in stored.outcomes.items() if name in ids[:place]}
    return ""


@routes.post("/drafts/<draft>/learn")
def learn(draft: str) -> str:
    with desk_of(draft) as desk:
        desk.bring_up_to_date()
        return rule_part(desk)


@routes.post("/drafts/<draft>/try")
def try_step(draft: str) -> str:
    with desk_of(draft) as desk:
        trial = desk.tried(_step_to_try(desk, request.form))
    lines = trial.change and list(difference(trial.change["before"], trial.change["after"]))
    return render_template("trial.html", draft=desk.draft, trial=trial, lines=lines, sizes=sizes)


@routes.post("/drafts/<draft>/keep")
def keep(draft: str) -> str:
    desks.keep(shared().site, shared().memories[draft], draft, request.form["trial"])
    return ""


def _step_to_try(desk: Desk, form: MultiDict) -> Step:
    kind, values = form["kind"], dict[str, Any]()
    if kind in ("never", "allow", "ignore"):
        values = {"column": form["column"].strip(), "value": form["value"]}
        text = f"{_VERBS.get(kind, kind)} {literal(values['value'])} in {values['column']}"
    elif kind in ("move", "drop"):
        values = {
            name: form[name] for name in ("condition", *("low", "high") * (kind == "move")) if name in form
        }
        text = f"{'move the bound of' if kind == 'move' else 'drop'} {form['condition']}"
    elif kind == "options":
        values, text = _options(desk, form), "change the options"
    elif kind == "ranking":
        listed = zip(form.getlist("cap_column"), form.getlist("cap_most"), strict=False)
        caps = {column: most for column, most in listed if column}
        caps |= {",".join(desk.bound.titles): 1} if "no_repeats" in form else {}
        ranked = {"ranked": "ranked" in form, "top": _whole(form, "top"), "most_per": caps}
        values, text = ranked | {"new_only": "new_only" in form}, "change what the view holds"
    elif kind in ("relearn", "earlier"):
        text = "learn the rule again" if kind == "relearn" else "go back to the view's earlier version"
    else:
        abort(400)
    return Step(kind=cast(TriedKind, kind), text=text, values=values)


def _options(desk: Desk, form: MultiDict) -> dict[str, Any]:
    """Read the options that the page shows. What it does not show, such as an excluded table, stays."""
    old, shown = desk.bound.options, form.getlist("shown")
    as_of = form.get("day") if form.get("as_of") == "day" else form.get("as_of", "").removeprefix("column:")
    if form.get("as_of") == "day" and not as_of:
        raise InputError("One day for all the examples needs that day; fill it in.")
    return {
        "exclude": [*(name for name in old.exclude if name not in shown), *form.getlist("exclude")],
        "meaning": form.getlist("meaning"),
        "related": "related" in form,
        "links": list(old.links) if "related" in form else [],
        "complete": "complete" in form,
        "narrow": form.get("lean") == "narrow",
        "broad": form.get("lean") == "broad",
        "max_conditions": _whole(form, "max_conditions"),
        "today": form.get("today") or None,
        "as_of": as_of or None,
        "lead": (_whole(form, "lead") or 0) if as_of else 0,
        "time_index": list(old.time_index) if as_of else [],
    }


def _whole(form: MultiDict, name: str) -> int | None:
    if (text := form.get(name, "").strip()) and not (text.isascii() and text.isdecimal() and len(text) < 12):
        raise InputError(f"{text!r} is no whole number; give one, or leave it empty.")
    return int(text) if text else None


@routes.post("/drafts/<draft>/save")
def save(draft: str) -> str:
    site, form = shared().site, request.form
    desks.save(
        site,
        shared().memories[draft],
        draft,
        form["name"].strip(),
        replaces="replace" in form,
        force="force" in form,
    )
    return " ".join([f"Saved the view {form['name'].strip()}.", *take_warnings()])


@routes.post("/drafts/<draft>/embed")
def embed(draft: str) -> str:
    with desk_of(draft) as desk:
        table = desk.bound.source.name
    with shared().site.opened(writes=True) as workspace:
        done = embedding.embed(workspace, table, request.form["column"], EmbedRequest())
    return f"Embedded {counted(done['embedded'], 'row')}; the vectors are in {done['table']}."


@routes.post("/views/drop")
def drop() -> str:
    site = shared().site
    name = site.known_view(request.form["view"])
    with site.opened(writes=True) as workspace:
        workspace.drop_view(name)
    return f"Dropped the view {name}."
