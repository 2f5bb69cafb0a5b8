"""The way in from Python: `learn`, `connect` and `Database`.

This file holds the signatures and their docstrings. Each function builds a request and calls the service,
which it imports only then, so that opening a database is quick.
"""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import wraps
from typing import Any, ParamSpec, TypeVar, overload

from pcquery.concept.concept import Concept
from pcquery.concept.options import AskedRole, CircuitOptions, Method
from pcquery.concept.precision import Precision, Sheet
from pcquery.curate.results import (
    Backtest,
    Change,
    Check,
    Checks,
    Embedded,
    Evaluation,
    Explanation,
    RowExplanation,
)
from pcquery.curate.session import Ask, Session, run_session
from pcquery.declarations import build, check_names
from pcquery.errors import InputError
from pcquery.export.notebook import shown
from pcquery.notices import warn
from pcquery.service.prompting import at_the_prompt, python_prompt
from pcquery.service.requests import (
    AuditRequest,
    EmbedRequest,
    ExportRequest,
    LearnRequest,
    PathName,
    RefineRequest,
    ReportRequest,
)
from pcquery.service.workspace import Workspace
from pcquery.views.catalog import ViewOptions

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

AnyConcept = str | os.PathLike[str] | Concept  # It is a view's name, a concept file, or the concept itself.


def _suggesting_options(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Answer a mistyped keyword with the nearest one, in place of Python's TypeError."""
    known = list(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        check_names(keywords, known)
        return function(*arguments, **keywords)

    return checked


def _with_keywords_of(
    model: Callable[..., Any], but: str
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Give a function's ``**options`` the names, types and defaults of another's keywords, all `but` one."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(function)
        own = [one for one in signature.parameters.values() if one.kind != one.VAR_KEYWORD]
        taken = [
            one
            for one in inspect.signature(model).parameters.values()
            if one.kind == one.KEYWORD_ONLY and one.name != but
        ]
        function.__signature__ = signature.replace(parameters=[*own, *taken])  # type: ignore[attr-defined]
        del function.__annotations__["options"]
        function.__annotations__ |= {one.name: one.annotation for one in taken}
        return _suggesting_options(function)

    return decorate


def _options_among(arguments: Mapping[str, Any], *others: str) -> dict[str, Any]:
    """Take a function's options from its `locals()`, so that none can be left out by mistake."""
    return {name: value for name, value in arguments.items() if name not in ("self", *others)}


@_suggesting_options
def learn(
    data: Any,
    positives: Any = None,
    *,
    positives_where: str | None = None,
    key: str | Sequence[str] | None = None,
    negatives: Any = None,
    columns: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] = (),
    roles: Mapping[str, AskedRole] | None = None,
    derive: Mapping[str, str] | None = None,
    rolling: str | Sequence[str] = (),
    today: date | str | None = None,
    as_of: date | str | None = None,
    lead: int = 0,
    time_index: str | Sequence[str] = (),
    complete: bool = False,
    meaning: str | Sequence[str] = (),
    plain: bool = False,
    related: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    links: str | Sequence[str] = (),
    group: str | Sequence[str] = (),
    where: str | None = None,
    max_conditions: int | None = None,
    narrow: bool = False,
    broad: bool = False,
    closed: bool = False,
    method: Method = "contrast",
    circuit: CircuitOptions | Mapping[str, Any] | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> Concept:
    """Learn a short rule that selects the rows of `data` that are like the examples.

    Args:
        data: Arrow data, a pandas or Polars frame, a DuckDB relation, or a file's path.
        positives: The examples: keys, rows, a file of either, or a boolean Series with a value for each row.
            A column that is that Series is not used.
        positives_where: Or a SQL predicate that picks them. The columns that it names are not used.
        key: The column, or columns, that tell rows apart.
        negatives: Rows known not to belong, in the forms of `positives`.
        columns: Use only these columns.
        exclude: Do not use these columns.
        roles: How to read some columns, such as ``{"zip": "category", "title": "words"}``.
        derive: Formulas to learn from, by name, such as ``{"debt_ratio": "loan / income"}``.
        rolling: Dates to read as their age, so that "in the last 90 days" moves with the calendar.
        today: Pin the concept to this day, such as the last of an old export. Rolling dates then count back
            from it, and no longer move with the calendar.
        as_of: For examples that are events: their column of dates, that of the table, or one day for all.
            Each is then seen as it stood just before its date, and the other rows on matching days.
        lead: See each example so many days earlier still.
        time_index: The column that says when a table's rows came to be, as in ``"orders.placed"``, where it
            is not found unaided.
        complete: The examples are all the rows that belong. The rule is then exact if a short one is, and
            otherwise comes with the list's drivers.
        meaning: Columns whose closeness in meaning to the examples the rule may test: vectors of your own,
            or text that `Database.embed` has made vectors of.
        plain: Try no words, parts of dates, pieces of text or nested fields.
        related: Other tables to learn from too: a dict of such data by name, or a folder of their files.
        links: How they are linked, as in ``"orders.customer_id=customers.id"``, where names do not tell.
            Any name that is not in `related` stands for `data`.
        group: The column, or columns, by which examples come in groups, such as whole albums. Groups are
            usually found unaided; name the key to have none.
        where: A SQL predicate: learn and select only among these rows.
        max_conditions: A hard cap on the length of the learned rule. Room that the reasons leave is
            filled with weaker hints, if those help.
        narrow: Lean toward fewer, surer rows.
        broad: Lean toward missing no row.
        closed: Keep out values never seen: ``IN``, and never ``NOT IN``.
        method: ``"contrast"``, or ``"putput"`` for the paper's.
        circuit: The settings of ``"putput"``.
        seed: The same rows, examples and seed give the same rule.
        encoding: Of text files, where the guess is wrong.

    Returns:
        The rule, with what was measured of it. Each of its `report.warnings` is also issued.

    Raises:
        PCQueryError: For data, examples or options that cannot be used.

    Example:
        >>> print(pcquery.learn(songs, liked, key="id", max_conditions=2))  # doctest: +ELLIPSIS
            style is one of "jazz", "soul"
        and tempo < ...
    """
    options = _options_among(locals(), "data") | {"related": related is not None and related is not False}
    request = build(LearnRequest, options, table=data, linked=None if isinstance(related, bool) else related)
    from pcquery.service import learning

    return learning.learn(None, request)


def connect(target: Any, read_only: bool = False) -> "Database":
    """Open a database.

    Args:
        target: A DuckDB or SQLite file that exists; a URL, such as ``postgresql://`` or ``trino://``; or
            your own connection, SQLAlchemy engine or Ibis backend. Yours is never closed, and its open
            transaction is neither committed nor rolled back.
        read_only: Refuse every change.

    Returns:
        The database, which a ``with`` block closes.

    Example:
        >>> with pcquery.connect("music.duckdb") as music:
        ...     music.concepts()
        ['slow']
    """
    return Database(Workspace.open(target, read_only))


class Database:
    """`connect` returns an open database. Names of tables and views may be qualified by their schema.

    A method's `concept` is a view's name, a concept file, or a `Concept` learned on a table here. The
    methods that review one return plain dicts and lists, which docs/review.md describes. A notebook shows
    those of `explain`, `backtest`, `refine`, `diff` and `check` as tables.

    Example:
        >>> calm = db.create_view("calm", db.learn("songs", liked, key="id"))
        >>> db.check("calm")["ok"]
        True
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the files that were read, and the connection unless it is your own.

        Example:
            >>> db.close()
        """
        self._workspace.tables.close()

    @_suggesting_options
    def learn(
        self,
        table: str | os.PathLike[str],
        positives: Any = None,
        *,
        positives_where: str | None = None,
        key: str | Sequence[str] | None = None,
        negatives: Any = None,
        columns: str | Sequence[str] | None = None,
        exclude: str | Sequence[str] = (),
        roles: Mapping[str, AskedRole] | None = None,
        derive: Mapping[str, str] | None = None,
        rolling: str | Sequence[str] = (),
        today: date | str | None = None,
        as_of: date | str | None = None,
        lead: int = 0,
        time_index: str | Sequence[str] = (),
        complete: bool = False,
        meaning: str | Sequence[str] = (),
        plain: bool = False,
        related: bool = False,
        links: str | Sequence[str] = (),
        group: str | Sequence[str] = (),
        where: str | None = None,
        max_conditions: int | None = None,
        narrow: bool = False,
        broad: bool = False,
        closed: bool = False,
        method: Method = "contrast",
        circuit: CircuitOptions | Mapping[str, Any] | None = None,
        seed: int = 0,
        encoding: str | None = None,
    ) -> Concept:
        """Learn a concept, and change nothing. The arguments and the result are those of `pcquery.learn`.

        Args:
            table: A table or view here, or a file's path.
            positives: As there, but for a boolean Series; or the name of a table. So may `negatives` be.
            related: Learn from the tables that are linked with it too, up to three links away.
            links: Those that are not declared and that names do not tell. Giving one implies `related`.

        Example:
            >>> db.learn("songs", "liked", key="id").report.examples
            40
        """
        request = _on_a_database(table, _options_among(locals(), "table"))
        from pcquery.service import learning

        return learning.learn(self._workspace, request)

    @_with_keywords_of(learn, but="positives_where")
    def learn_each(
        self, table: str | os.PathLike[str], positives: Any, *, by: str | None = None, **options: object
    ) -> dict[Any, Concept]:
        """Learn a concept for each segment of the examples. One that fails is a warning, and is left out.

        Args:
            table: As for `learn`, and so are the further options.
            positives: Examples with a column that names their segments, or a folder with a list for each.
            by: That column.

        Returns:
            Each segment's concept, by its name.

        Example:
            >>> seeds = "SELECT id, style AS segment FROM songs WHERE id IN (SELECT id FROM liked)"
            >>> list(db.learn_each("songs", seeds, by="segment"))
            ['jazz', 'soul']
        """
        request = _on_a_database(table, {"positives": positives, "by": by, **options})
        from pcquery.service import learning

        segments = learning.learn_segments(self._workspace, request, keep_guesses=True)
        errors = {segment.name: segment.error for segment in segments if segment.error}
        if len(errors) == len(segments):
            raise next(iter(errors.values()))
        for name, error in errors.items():
            warn(f"The segment {name!r} has no concept. {error}")
        return {segment.name: segment.concept for segment in segments if segment.concept}

    @_suggesting_options
    def embed(
        self,
        table: str,
        column: str,
        *,
        key: str | Sequence[str] | None = None,
        model: PathName | None = None,
        replace: bool = False,
    ) -> Embedded:
        """Make vectors of a column of text, in a table beside it.

        Run again, it does only the new and changed rows. It needs the extra ``meaning``. No text leaves the
        machine.

        Args:
            table: A table or view here.
            column: Its text.
            key: The column, or columns, that tell rows apart.
            model: A sentence model in ONNX: its name on huggingface.co, or its folder. By default it is the
                one that made the vectors so far, or else all-MiniLM-L6-v2.
            replace: Make all the vectors anew. Another model needs that.

        Returns:
            The `table` of the vectors, the `model`, and how many rows were `embedded`.

        Example:
            >>> db.embed("songs", "style", model=model_folder)["embedded"]
            4000
        """
        request = build(EmbedRequest, _options_among(locals(), "table", "column"))
        from pcquery.service import embedding

        return embedding.embed(self._workspace, table, column, request)

    def create_view(
        self,
        name: str,
        concept: Concept | str,
        replace: bool = False,
        *,
        fresh: bool = False,
        table: str | None = None,
        reader_rights: bool = False,
        ranked: bool | None = None,
        top: int | None = None,
        new_only: bool | None = None,
        most_per: Mapping[str | tuple[str, ...], int] | None = None,
    ) -> Concept:
        """Create a view, and store its concept with it.

        Args:
            name: The view's name.
            concept: A `Concept`, or a WHERE clause in DuckDB's SQL.
            replace: Replace a view of this name that pcquery made. No other is ever replaced. Its bans,
                its added and removed rows and its answers carry over.
            fresh: Drop those instead.
            table: What the view selects from, where the concept was not learned on a table here.
            reader_rights: On PostgreSQL and MySQL, the view reads its table with the rights of whoever
                queries it. It always does where the table has row-level security.
            ranked: Add the column ``pcquery_score``, and put the best rows first.
            top: Take the best so many rows, with ties broken by the key. They may fail the rule, but not
                `where`, a ban or a removal.
            new_only: Leave out the examples.
            most_per: Keep only the best so many rows for each value of some columns, as in ``{"artist": 2}``
                or ``{"artist,title": 1}``. A concept that came from a view keeps these four unless told.

        Returns:
            The concept as it was stored, with the number of rows that it selects now.

        Example:
            >>> print(db.create_view("fast", "tempo >= 140", table="songs"))
            tempo >= 140
        """
        options = build(ViewOptions, _options_among(locals(), "name", "concept", "table"), table=table)
        return self._workspace.create_view(name, concept, options)

    def concept(self, name: str) -> Concept:
        """Return the concept of the view with this name.

        Example:
            >>> db.concept("slow").origin.table
            'songs'
        """
        return self._workspace.concept(name)

    def concepts(self) -> list[str]:
        """Return the sorted names of the views that pcquery made.

        Example:
            >>> db.concepts()
            ['slow']
        """
        return self._workspace.names()

    def drop_view(self, name: str) -> None:
        """Drop the view with this name, and its concept, if pcquery made it.

        Example:
            >>> db.drop_view("slow")
            >>> db.concepts()
            []
        """
        self._workspace.drop_view(name)

    @overload
    def explain(self, concept: AnyConcept) -> Explanation: ...
    @overload
    def explain(self, concept: AnyConcept, *, row: Any) -> RowExplanation: ...
    def explain(self, concept: AnyConcept, *, row: Any = None) -> Explanation | RowExplanation:
        """Say why rows are in, and why others are out.

        Args:
            row: One row's key or title, to explain that row alone.

        Returns:
            What each clause does, with sample rows; or, for one row, which clauses it passes.

        Example:
            >>> [step["rule"] for step in db.explain("slow")["waterfall"]]
            ['style is one of "jazz", "soul"', 'tempo < 100']
            >>> db.explain("slow", row=liked[0])["selected"]
            True
        """
        from pcquery.service import reviewing

        place = self._workspace.place(concept)
        if row is None:
            return shown(reviewing.explain(self._workspace, place), "explanation")
        return shown(reviewing.explain_row(self._workspace, place, row), "row")

    def evaluate(self, concept: AnyConcept, truth: Any, *, encoding: str | None = None) -> Evaluation:
        """Measure a concept against all the rows that belong.

        Args:
            truth: Those rows: a SQL predicate, or anything that `positives` may be.
            encoding: Of a text file, where the guess is wrong.

        Returns:
            Precision, recall and F1, with their counts and the worst mistakes.

        Example:
            >>> db.evaluate("slow", "style = 'jazz' AND tempo < 100")["recall"]
            1.0
        """
        from pcquery.service import reviewing

        return reviewing.evaluate(self._workspace, self._workspace.place(concept), truth, encoding)

    def backtest(self, concept: AnyConcept) -> Backtest:
        """Learn a dated concept from its earlier events alone, and see how many of the later ones it foresaw.

        Returns:
            The `day` on which that view is taken, its `recall` of the later events, and its `lift` over
            chance, each with a 90% interval.

        Example:
            >>> dated = "SELECT id, DATE '2010-01-01' + id::INT AS liked_on FROM liked"
            >>> db.backtest(db.learn("songs", dated, as_of="liked_on"))["lift"] > 5
            True
        """
        from pcquery.service import reviewing

        return shown(reviewing.backtest(self._workspace, self._workspace.place(concept)), "backtest")

    @overload
    def audit(
        self, concept: AnyConcept, *, sheet: PathName, questions: int = ..., show: Sequence[str] = ...
    ) -> Sheet: ...
    @overload
    def audit(
        self, concept: AnyConcept, *, ask: Ask | bool | None = ..., questions: int = ...,
        answers: PathName | None = ..., encoding: str | None = ...,
    ) -> Precision: ...  # fmt: skip
    def audit(
        self,
        concept: AnyConcept,
        *,
        ask: Ask | bool | None = None,
        questions: int = 50,
        sheet: PathName | None = None,
        show: Sequence[str] = (),
        answers: PathName | None = None,
        encoding: str | None = None,
    ) -> Precision | Sheet:
        """Measure a view's precision, on random rows of it that were not examples.

        Args:
            ask: `True` asks you about each row, at the prompt or in a notebook. Or a function gets each row,
                and says whether it belongs; or `None` to skip, ``"back"`` or ``"stop"``.
            questions: How many rows to draw.
            sheet: Or write the rows to this .xlsx or .csv file, for a colleague.
            show: Excluded columns to put in that file all the same.
            answers: Or read such a file back.
            encoding: Of that file, where the guess is wrong.

        Returns:
            The `precision` and its 90% `interval`, which are stored with a view or a concept file. For
            `sheet`, its name and its number of rows.

        Example:
            >>> found = db.audit("slow", ask=lambda row: True, questions=30)
            >>> found["precision"], round(found["interval"][0], 2)
            (1.0, 0.9)
        """
        request = build(AuditRequest, _options_among(locals(), "concept", "ask"))
        if [_is_asking(ask), sheet is not None, answers is not None].count(True) != 1:
            raise InputError("An audit needs one way to get its answers; give ask, sheet or answers.")
        from pcquery.service import refining

        place = self._workspace.place(concept)
        return _answered(refining.audit(self._workspace, place, request), ask, "audit", place.name)

    @_suggesting_options
    def refine(
        self,
        name: PathName,
        *,
        remove: Sequence[Any] = (),
        add: Sequence[Any] = (),
        never: Mapping[str, Any] | None = None,
        allow: Mapping[str, Any] | None = None,
        ignore: Mapping[str, Any] | None = None,
        more: Any = None,
        not_like: Sequence[Any] = (),
        relearn: bool = False,
        refresh: bool = False,
        ask: Ask | bool | None = None,
        questions: int | None = None,
        precision: float | None = None,
        answers: PathName | None = None,
        from_audit: bool = False,
        undo: bool = False,
        dry_run: bool = False,
        force: bool = False,
        encoding: str | None = None,
    ) -> Change:
        """Correct a view. Corrections outlive relearning.

        Args:
            name: The view's name; or a concept file, which is rewritten and leaves the database alone.
            remove: Keys or titles of rows to take out.
            add: Those of rows to put in, even past a ban.
            never: For each column, the values or tags to ban, also in later rows.
            allow: For each column, the words or values to add to the rule's condition on it.
            ignore: For each column, the words or values that may never be a reason. Rows that have one are
                not banned.
            more: Further examples to relearn with.
            not_like: Keys or titles of rows to relearn with as negatives.
            relearn: Relearn on the table as it is now.
            refresh: The same, with the examples read again from where they came.
            ask: As for `audit`, but it gets doubtful rows, and relearning follows.
            questions: How many rows `ask` gets at most: 10, or what a `precision` usually takes.
            precision: With `ask`, do not relearn, but keep the most rows that are this precise.
            answers: A sheet of `audit` to relearn from.
            from_audit: Relearn from the stored answers of audits.
            undo: Go back one version.
            dry_run: Work out the change without making it.
            force: Keep a new rule that is no better than chance.
            encoding: Of a text file of examples, where the guess is wrong.

        Returns:
            The rule before and after, `why`, the rows that enter and leave, and whether it was `saved`.

        Example:
            >>> change = db.refine("slow", remove=[liked[0]])
            >>> change["leaving"], change["saved"]
            (1, True)
        """
        request = build(RefineRequest, _options_among(locals(), "name") | {"ask": _is_asking(ask)})
        from pcquery.service import refining

        place = self._workspace.place(name)
        session = refining.refine(self._workspace, place, request)
        return shown(_answered(session, ask, "refine", place.name), "change")

    def diff(self, old: AnyConcept, new: AnyConcept) -> Change:
        """Compare two concepts on today's table.

        Returns:
            As `refine` does: both rules, and the rows that enter and leave.

        Example:
            >>> jazz = db.create_view("jazz", "style = 'jazz' AND tempo < 100", table="songs")
            >>> db.diff("slow", jazz)["entering"]
            0
        """
        from pcquery.service import reviewing

        places = self._workspace.place(old), self._workspace.place(new)
        return shown(reviewing.diff(self._workspace, *places), "change")

    @overload
    def check(self, *, tolerance: float = ...) -> Checks: ...
    @overload
    def check(self, concept: AnyConcept, *, view: str | None = ..., tolerance: float = ...) -> Check: ...
    def check(
        self, concept: AnyConcept | None = None, *, view: str | None = None, tolerance: float = 0.5
    ) -> Check | Checks:
        """Look for lost columns and examples, a view whose rows are not the rule's, and a jump in size.

        Args:
            concept: Without one, every view is checked, and the results are under `views`.
            view: One that another tool, such as dbt, built from the concept.
            tolerance: The share by which the size may have grown or shrunk.

        Returns:
            Whether all is `ok`, the `problems`, and the new values that an open condition lets in.

        Example:
            >>> db.check("slow")["problems"]
            []
        """
        from pcquery.service import reviewing

        if concept is not None:
            place = self._workspace.place(concept)
            return shown(reviewing.check(self._workspace, place, view, tolerance), "check")
        if view is not None:
            raise InputError("A view is checked against a concept; give the concept too.")
        return shown(reviewing.check_all(self._workspace, tolerance), "checks")

    def report(self, concept: AnyConcept, output: PathName | None = None, *, show: Sequence[str] = ()) -> str:
        """Make one self-contained HTML page about a concept. It holds sample rows of the table.

        Args:
            output: A file to write it to as well.
            show: Further columns for those rows. An excluded column is shown only if this names it.

        Returns:
            The page's text.

        Example:
            >>> "</html>" in db.report("slow", "slow.html")
            True
        """
        from pcquery.service import reviewing

        request = build(ReportRequest, {"show": show})
        return reviewing.report(self._workspace, self._workspace.place(concept), output, request)

    def export(
        self,
        concept: AnyConcept,
        format: str | None = None,
        *,
        output: PathName | None = None,
        table: str | None = None,
        source: str | None = None,
        path_column: str | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> str:
        """Write a view's rows as a list, or its rule in another tool's format, if that can say it.

        Args:
            format: ``csv``, ``xlsx`` or ``parquet`` for the rows, ``m3u`` for a playlist, ``nsp`` for a
                Navidrome smart playlist, or ``dbt`` for a model.
            output: A file to write it to, which a workbook and Parquet need. Its suffix may give the format.
            table: For dbt, the model to select from.
            source: For dbt, the source that has this table, if it is a raw table and no model.
            path_column: For m3u, the column of paths or links.
            fields: For nsp, Navidrome's name for each column whose own does not tell.

        Returns:
            The text or, with `output`, that file's path.

        Example:
            >>> db.export("slow", "m3u").splitlines()[0]
            '#EXTM3U'
        """
        request = build(ExportRequest, _options_among(locals(), "concept"))
        from pcquery.service import reviewing

        return reviewing.export(self._workspace, self._workspace.place(concept), request)


def _is_asking(ask: object) -> bool:
    if not (callable(ask) or isinstance(ask, bool | None)):
        raise InputError(f"ask cannot be {ask!r}; give True to be asked, or a function that judges a row.")
    return callable(ask) or ask is True


def _answered(session: Session[Result], ask: Ask | bool | None, method: str, name: str) -> Result:
    """Finish a session with the answers of a function, or with those that a person types."""
    if ask is True:
        return at_the_prompt(session, python_prompt(method), name or "concept")
    return run_session(session, None if ask is False else ask)


def _on_a_database(table: PathName, options: dict[str, Any]) -> LearnRequest:
    if not isinstance(options.get("related"), bool | None):
        raise InputError("Linked tables are those of the database; pass related=True, or use pcquery.learn.")
    return build(LearnRequest, options, table=table)
