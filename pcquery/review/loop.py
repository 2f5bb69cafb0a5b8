"""The methods of `Database` that inspect and correct a concept. Each returns plain dicts and lists.

Opening a database should be quick, so each method imports what it needs.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from pcquery.atomic import check_writable, write_text
from pcquery.concept.concept import Concept
from pcquery.errors import InputError, PCQueryError

if TYPE_CHECKING:
    from pcquery.review.bound import Row, Subject
    from pcquery.review.change import Change
    from pcquery.review.check import Check
    from pcquery.review.evaluate import Evaluation
    from pcquery.review.explain import Explanation, RowExplanation
    from pcquery.sources.source import Source


class Reviewing:
    """Where a method takes `concept`, that is a view's name, or a `Concept` learned on a table here."""

    if TYPE_CHECKING:

        @property
        def _dialect(self) -> str: ...
        def concept(self, name: str) -> Concept: ...
        def _replace(self, name: str, concept: Concept, was: Concept) -> Concept: ...
        def _source(self, table: str) -> "Source": ...
        def _previous(self, name: str) -> Concept | None: ...
        def _undo(self, name: str) -> Concept: ...
        def _drift(self, name: str) -> str | None: ...

    @overload
    def explain(self, concept: str | Concept) -> "Explanation": ...
    @overload
    def explain(self, concept: str | Concept, *, row: Any) -> "RowExplanation": ...
    def explain(self, concept: str | Concept, *, row: Any = None) -> "Explanation | RowExplanation":
        """What each clause does, with sample rows; or why one row, given by key or title, is in or out."""
        from pcquery.review.explain import explain, explain_row

        subject = self._subject(concept)
        return explain(subject) if row is None else explain_row(subject, row)

    def evaluate(self, concept: str | Concept, truth: Any, *, encoding: str | None = None) -> "Evaluation":
        """Precision, recall and F1. `truth` is a SQL predicate, or anything that `positives` may be."""
        from pcquery.files.opening import is_table_file
        from pcquery.review.evaluate import against_list, against_predicate

        subject = self._subject(concept)
        if isinstance(truth, str) and not (os.path.exists(truth) or is_table_file(truth)):
            try:
                truth = self._source(truth)
            except PCQueryError:
                if truth.isidentifier() and truth.lower() not in map(str.lower, subject.source.schema.names):
                    raise
                return against_predicate(subject, truth)
        return against_list(subject, truth, encoding)

    def refine(
        self,
        name: str,
        *,
        remove: Sequence[Any] = (),
        add: Sequence[Any] = (),
        never: Mapping[str, Any] | None = None,
        more: Any = None,
        not_like: Sequence[Any] = (),
        relearn: bool = False,
        ask: "Callable[[Row], bool | None] | None" = None,
        questions: int = 10,
        undo: bool = False,
        dry_run: bool = False,
        force: bool = False,
        encoding: str | None = None,
    ) -> "Change":
        """Correct a view, and say which rows enter and leave. Corrections outlive relearning."""
        from pcquery.review.change import change
        from pcquery.review.refine import Wishes, refined

        wishes = Wishes(
            remove=_several(remove),
            add=_several(add),
            never={column: _several(values) for column, values in (never or {}).items()},
            more=more,
            not_like=_several(not_like),
            relearn=relearn,
            ask=ask,
            questions=questions,
            encoding=encoding,
        )
        if undo == wishes.any():
            raise InputError("Give at least one correction, or else undo and nothing more.")
        before = self.concept(name)
        source = self._source(before.origin.table)
        after = self._previous(name) if undo else refined(self._subject(before), wishes)
        if after is None:
            raise InputError(f"{name!r} has no earlier version, so there is nothing to undo.")
        if before.report.beyond_chance and not (after.report.beyond_chance or undo or dry_run or force):
            raise InputError(
                "The new rule is no better than chance, so the old one stands; add examples, or --force."
            )
        result = change(source, before, after, saved=not dry_run and (undo or after != before))
        if result["saved"] and undo:
            self._undo(name)
        elif result["saved"]:
            self._replace(name, after, was=before)
        return result

    def check(self, concept: str | Concept, *, tolerance: float = 0.5) -> "Check":
        """Look for lost columns and examples, a changed view, and a size off by more than `tolerance`."""
        from pcquery.review.check import Problem, check, failed

        stored = self._stored(concept)
        try:
            source = self._source(stored.origin.table)
        except PCQueryError as error:
            return failed(stored, [Problem(kind="table", message=str(error))])
        return check(
            source, stored, lambda: self._drift(concept) if isinstance(concept, str) else None, tolerance
        )

    def report(self, concept: str | Concept, output: str | Path | None = None) -> str:
        """One self-contained HTML page, also written to `output` if that is given."""
        from pcquery.report.page import page

        if output is not None:
            check_writable(output)
        html = page(self._subject(concept), concept if isinstance(concept, str) else "", self._dialect)
        if output is not None:
            write_text(output, html)
        return html

    def export(
        self,
        concept: str | Concept,
        format: str,
        *,
        table: str | None = None,
        path_column: str | None = None,
        fields: Mapping[str, str] | None = None,
    ) -> str:
        """The text of a dbt model of `table`, an m3u of `path_column`, or an nsp that tests `fields`."""
        from pcquery.export import formats as export

        if format == "dbt":
            return export.dbt_model(self._stored(concept), self._dialect, table)
        if format == "m3u":
            return export.playlist(self._subject(concept), path_column)
        if format == "nsp":
            name = concept if isinstance(concept, str) else "pcquery"
            return export.smart_playlist(self._stored(concept), name, fields or {})
        raise InputError(f"There is no format {format!r}; choose dbt, m3u or nsp.")

    def _stored(self, concept: str | Concept) -> Concept:
        return concept if isinstance(concept, Concept) else self.concept(concept)

    def _subject(self, concept: str | Concept) -> "Subject":
        from pcquery.review.bound import Subject

        stored = self._stored(concept)
        if not stored.origin.table:
            raise InputError(
                "This concept was learned from data with no name; create a view of it on a table."
            )
        return Subject(self._source(stored.origin.table), stored)


def _several(given: Any) -> list[Any]:
    """One key or value, or a list of them. A composite key is a tuple within a list."""
    return list(given) if isinstance(given, list | tuple | set | range) else [given]
