"""A database: learn from its tables, keep concepts in it as views, and review them.

Opening one should be quick, so each method imports what it needs.
"""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from pcquery.atomic import check_writable, write_text
from pcquery.concept.concept import Concept
from pcquery.concept.options import (
    OPTION_NAMES,
    AskedRole,
    CircuitOptions,
    Method,
    Options,
    check_option_names,
)
from pcquery.concept.ranking import AskedRanking
from pcquery.data.backends.base import Backend
from pcquery.data.backends.opening import open_backend
from pcquery.data.tables import Tables
from pcquery.errors import InputError
from pcquery.learning.request import GivenExamples, split_arguments, suggesting_options
from pcquery.views.catalog import Views
from pcquery.views.options import ViewOptions

if TYPE_CHECKING:
    from pcquery.concept.precision import Precision
    from pcquery.curate.asking import Ask
    from pcquery.curate.bound import BoundConcept
    from pcquery.curate.inspect.change import Change
    from pcquery.curate.inspect.check import Check, Checks
    from pcquery.curate.inspect.evaluate import Evaluation
    from pcquery.curate.inspect.explain import Explanation, RowExplanation
    from pcquery.curate.precision.audit import Sheet
    from pcquery.service.places import Keeper

    Kept = str | os.PathLike[str] | Keeper | Concept

PathName = str | os.PathLike[str]


def connect(target: Any, read_only: bool = False) -> "Database":
    """Open a database.

    Args:
        target: A DuckDB or SQLite file that exists; a ``postgresql://``, ``mysql://`` or ``sc://`` URL;
            or your own connection or SparkSession. Yours is never closed, and its open transaction is
            neither committed nor rolled back.
        read_only: Refuse every change.

    Returns:
        The database, which a ``with`` block closes.

    Example:
        >>> with pcquery.connect("music.duckdb") as music:
        ...     music.concepts()
        ['slow']
    """
    return Database(open_backend(target, read_only), read_only)


class Database:
    """What `connect` returns. Names of tables and views may be qualified by their schema.

    A method's `concept` is a view's name, a concept file, or a `Concept` learned on a table here. The
    methods that review one return plain dicts and lists, which docs/review.md describes.

    Example:
        >>> calm = db.create_view("calm", db.learn("songs", liked, key="id"))
        >>> db.check("calm")["ok"]
        True
    """

    def __init__(self, backend: Backend, read_only: bool = False) -> None:
        self._tables = Tables(backend)
        self._views = Views(self._tables, read_only)

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the files that were read, and the connection unless it is your own.

        Example:
            >>> db.close()
        """
        self._tables.close()

    @suggesting_options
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
            positives: As there, or the name of a table of examples. So may `negatives` be.
            related: Learn from the tables that are linked with it too, up to three links away.
            links: Those that are not declared and that names do not tell. Giving one implies `related`.

        Example:
            >>> db.learn("songs", "liked", key="id").report.examples
            40
        """
        from pcquery.service.learning import learn_table

        if not isinstance(related, bool | None):
            raise InputError(
                "Linked tables are those of the database; pass related=True, or use pcquery.learn."
            )
        options = Options.of(
            columns=columns, exclude=exclude, roles=roles, group=group, where=where,
            derive=derive, rolling=rolling, today=today, plain=plain, related=related, links=links,
            max_conditions=max_conditions, narrow=narrow, broad=broad, closed=closed,
            method=method, circuit=circuit, seed=seed,
        )  # fmt: skip
        examples = GivenExamples(positives, positives_where, key, negatives, encoding)
        return learn_table(self._tables, table, examples, options)

    def learn_each(
        self, table: str | os.PathLike[str], positives: Any, *, by: str | None = None, **options: Any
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
        from pcquery.service.learning import learn_segments

        check_option_names(options, [*OPTION_NAMES, "key", "negatives", "encoding"])
        given, chosen = split_arguments(positives=positives, **options)
        return learn_segments(self._tables, table, given, by, chosen)

    def create_view(
        self,
        name: str,
        concept: Concept | str,
        replace: bool = False,
        *,
        table: str | None = None,
        reader_rights: bool = False,
        ranked: bool | None = None,
        top: int | None = None,
        new_only: bool | None = None,
    ) -> Concept:
        """Create a view, and store its concept with it.

        Args:
            name: The view's name.
            concept: A `Concept`, or a WHERE clause in DuckDB's SQL.
            replace: Replace a view of this name that pcquery made. No other is ever replaced.
            table: What the view selects from, where the concept was not learned on a table here.
            reader_rights: On PostgreSQL and MySQL, the view reads its table with the rights of whoever
                queries it. It always does where the table has row-level security.
            ranked: Add the column ``pcquery_score``, and put the best rows first.
            top: Take the best so many rows, with ties broken by the key. They may fail the rule, but not
                `where`, a ban or a removal.
            new_only: Leave out the examples. A concept that came from a view keeps these three unless told.

        Returns:
            The concept as it was stored, with the number of rows that it selects now.

        Example:
            >>> print(db.create_view("fast", "tempo >= 140", table="songs"))
            tempo >= 140
        """
        ranking = AskedRanking(ranked=ranked, top=top, new_only=new_only)
        options = ViewOptions(replace=replace, table=table, reader_rights=reader_rights, ranking=ranking)
        if isinstance(concept, str):
            return self._views.create_from_sql(name, concept, options)
        if not isinstance(concept, Concept):
            raise InputError(f"A {type(concept).__name__} is not a concept; pass one, or a WHERE clause.")
        return self._views.create(name, concept, options)

    def concept(self, name: str) -> Concept:
        """Return the concept of the view with this name.

        Example:
            >>> db.concept("slow").origin.table
            'songs'
        """
        return self._views.concept(name)

    def concepts(self) -> list[str]:
        """Return the sorted names of the views that pcquery made.

        Example:
            >>> db.concepts()
            ['slow']
        """
        return self._views.names()

    def drop_view(self, name: str) -> None:
        """Drop the view with this name, and its concept, if pcquery made it.

        Example:
            >>> db.drop_view("slow")
            >>> db.concepts()
            []
        """
        self._views.drop(name)

    @overload
    def explain(self, concept: "Kept") -> "Explanation": ...
    @overload
    def explain(self, concept: "Kept", *, row: Any) -> "RowExplanation": ...
    def explain(self, concept: "Kept", *, row: Any = None) -> "Explanation | RowExplanation":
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
        from pcquery.curate.inspect.explain import explain, explain_row

        bound = self._bound(concept)
        return explain(bound) if row is None else explain_row(bound, row)

    def evaluate(self, concept: "Kept", truth: Any, *, encoding: str | None = None) -> "Evaluation":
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
        from pcquery.curate.inspect.evaluate import evaluate

        return evaluate(self._bound(concept), truth, self._tables, encoding)

    @overload
    def audit(self, concept: "Kept", *, sheet: PathName, questions: int = ...) -> "Sheet": ...
    @overload
    def audit(
        self, concept: "Kept", *, ask: "Ask | None" = ..., questions: int = ...,
        answers: PathName | None = ..., encoding: str | None = ...,
    ) -> "Precision": ...  # fmt: skip
    def audit(
        self,
        concept: "Kept",
        *,
        ask: "Ask | None" = None,
        questions: int = 50,
        sheet: PathName | None = None,
        answers: PathName | None = None,
        encoding: str | None = None,
    ) -> "Precision | Sheet":
        """Measure a view's precision, on random rows of it that were not examples.

        Args:
            ask: Gets each row, and says whether it belongs; or `None` to skip, ``"back"`` or ``"stop"``.
            questions: How many rows to draw.
            sheet: Or write the rows to this .xlsx or .csv file, for a colleague.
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
        from pcquery.curate.precision import audit
        from pcquery.export import sheets

        if [ask, sheet, answers].count(None) != 2:
            raise InputError("An audit needs one way to get its answers; give ask, sheet or answers.")
        keeper = None if isinstance(concept, Concept) else self._keeper(concept)
        bound, name = self._bound(concept), self._name(concept)
        if sheet is not None:
            sheets.check_sheet(sheet)
            sheets.write_sheet(sheet, rows := audit.drawn(bound, name, questions)[1])
            return audit.Sheet(sheet=os.fspath(sheet), rows=len(rows))
        if keeper:
            keeper.check_writable()
        if ask is not None:
            judged = audit.asked(bound, name, ask, questions)
        else:
            judged = audit.from_sheet(bound, name, sheets.read_sheet(answers or "", encoding))
        audited, result = audit.with_audit(bound, judged)
        if keeper:
            keeper.annotate(audited, bound.concept)
        return result

    def refine(
        self,
        name: "PathName | Keeper",
        *,
        remove: Sequence[Any] = (),
        add: Sequence[Any] = (),
        never: Mapping[str, Any] | None = None,
        more: Any = None,
        not_like: Sequence[Any] = (),
        relearn: bool = False,
        refresh: bool = False,
        ask: "Ask | None" = None,
        questions: int | None = None,
        precision: float | None = None,
        answers: PathName | None = None,
        from_audit: bool = False,
        undo: bool = False,
        dry_run: bool = False,
        force: bool = False,
        encoding: str | None = None,
    ) -> "Change":
        """Correct a view. Corrections outlive relearning.

        Args:
            name: The view's name; or a concept file, which is rewritten and leaves the database alone.
            remove: Keys or titles of rows to take out.
            add: Those of rows to put in, even past a ban.
            never: For each column, the values or tags to ban, also in later rows.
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
        from pcquery.export.sheets import read_sheet
        from pcquery.service.refining import Refinement, refine, several

        request = Refinement(
            remove=several(remove), add=several(add), not_like=several(not_like),
            never={column: several(values) for column, values in (never or {}).items()},
            more=more, relearn=relearn, refresh=refresh, ask=ask, questions=questions, precision=precision,
            answers=None if answers is None else read_sheet(answers, encoding), from_audit=from_audit,
            encoding=encoding,
            undo=undo, dry_run=dry_run, force=force,
        )  # fmt: skip
        return refine(self._tables, self._keeper(name), request)

    def diff(self, old: "Kept", new: "Kept") -> "Change":
        """Compare two concepts on today's table.

        Returns:
            As `refine` does: both rules, and the rows that enter and leave.

        Example:
            >>> jazz = db.create_view("jazz", "style = 'jazz' AND tempo < 100", table="songs")
            >>> db.diff("slow", jazz)["entering"]
            0
        """
        from pcquery.curate.inspect.change import difference

        return difference(self._tables, self._stored(old), self._stored(new))

    @overload
    def check(self, *, tolerance: float = ...) -> "Checks": ...
    @overload
    def check(self, concept: "Kept", *, view: str | None = ..., tolerance: float = ...) -> "Check": ...
    def check(
        self, concept: "Kept | None" = None, *, view: str | None = None, tolerance: float = 0.5
    ) -> "Check | Checks":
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
        from pcquery.curate.inspect.check import check, check_all
        from pcquery.service.places import is_concept_file

        if concept is None:
            if view is not None:
                raise InputError("A view is checked against a concept; give the concept too.")
            return check_all(self._views, tolerance)
        stored = self._stored(concept)

        def view_fault() -> str | None:
            if view is not None:
                return self._views.foreign_fault(view, stored)
            return (
                self._views.fault(concept)
                if isinstance(concept, str) and not is_concept_file(concept)
                else None
            )

        return check(self._views, stored, view_fault, tolerance)

    def report(self, concept: "Kept", output: str | Path | None = None) -> str:
        """Make one self-contained HTML page about a concept. It holds sample rows of the table.

        Args:
            output: A file to write it to as well.

        Returns:
            The page's text.

        Example:
            >>> "</html>" in db.report("slow", "slow.html")
            True
        """
        from pcquery.export.report import page

        if output is not None:
            check_writable(output)
        name = self._name(concept)
        html = page(self._bound(concept), name, self._tables.backend.dialect_name)
        if output is not None:
            write_text(output, html)
        return html

    def export(
        self,
        concept: "Kept",
        format: str,
        *,
        table: str | None = None,
        source: str | None = None,
        path_column: str | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> str:
        """Write a concept in another tool's format. One that cannot say the rule refuses it.

        Args:
            format: ``dbt`` for a model, ``m3u`` for a playlist, or ``nsp`` for a Navidrome smart playlist.
            table: For dbt, the model to select from.
            source: For dbt, the source that has this table, if it is a raw table and no model.
            path_column: For m3u, the column of paths or links.
            fields: For nsp, Navidrome's name for each column whose own does not tell.

        Returns:
            The file's text.

        Example:
            >>> db.export("slow", "m3u").splitlines()[0]
            '#EXTM3U'
        """
        from pcquery.export import dbt, playlists

        if format == "dbt":
            return dbt.dbt_model(self._stored(concept), self._tables.backend.dialect_name, table, source)
        if format == "m3u":
            return playlists.playlist(self._bound(concept), path_column)
        if format == "nsp":
            name = self._name(concept) or "pcquery"
            return playlists.smart_playlist(self._stored(concept), name, fields or {})
        raise InputError(f"There is no format {format!r}; choose dbt, m3u or nsp.")

    def _keeper(self, name: "PathName | Keeper") -> "Keeper":
        from pcquery.service.places import InFile, InView, is_concept_file

        if isinstance(name, InFile):
            return name
        if not isinstance(name, str | os.PathLike):
            raise InputError(
                f"A {type(name).__name__} cannot be changed; give a view's name, or a concept file."
            )
        return InFile(name) if is_concept_file(name) else InView(self._views, str(name))

    def _name(self, concept: "Kept") -> str:
        return "" if isinstance(concept, Concept) else self._keeper(concept).name

    def _stored(self, concept: "Kept") -> Concept:
        return concept if isinstance(concept, Concept) else self._keeper(concept).concept()

    def _bound(self, concept: "Kept") -> "BoundConcept":
        from pcquery.curate.bound import BoundConcept

        return BoundConcept.of(self._tables, self._stored(concept))
