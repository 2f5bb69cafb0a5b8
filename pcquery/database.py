"""A database: learn from its tables, and keep concepts in it as views."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace as changed
from typing import TYPE_CHECKING, Any

from pcquery.backends.base import Backend, Forbidden, Relation
from pcquery.backends.opening import open_backend
from pcquery.concept.concept import Concept
from pcquery.concept.records import Origin, Report
from pcquery.errors import DatabaseError, InputError, PCQueryError
from pcquery.logic.conditions import Rule
from pcquery.review.loop import Reviewing
from pcquery.sqlgen.names import Name
from pcquery.views.view import View, concept_names

if TYPE_CHECKING:
    from pcquery.sources.source import Source

log = logging.getLogger("pcquery")


def connect(target: Any, read_only: bool = False) -> "Database":
    """Open a DuckDB or SQLite file that exists, or a ``postgresql://``, ``mysql://`` or ``sc://`` URL.

    `target` may also be your own connection or SparkSession. That is never closed, and its open
    transaction is neither committed nor rolled back.
    """
    return Database(open_backend(target, read_only), read_only)


def create(path: str | os.PathLike[str]) -> "Database":
    """A new DuckDB file."""
    from pcquery.backends.duckdb import DuckDB

    return Database(DuckDB.create(os.fspath(path)))


class Database(Reviewing):
    """What `connect` returns. Names of tables and views may be qualified by their schema."""

    def __init__(self, backend: Backend, read_only: bool = False) -> None:
        self._backend = backend
        self._read_only = read_only
        self._files = ExitStack()
        self._encodings: dict[str, str] = {}  # of the files learned from

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._files.close()
        self._backend.close()

    def learn(
        self,
        table: str | os.PathLike[str],
        positives: Any = None,
        *,
        positives_where: str | None = None,
        key: str | Sequence[str] | None = None,
        negatives: Any = None,
        encoding: str | None = None,
        **options: Any,
    ) -> Concept:
        """As `pcquery.learn`, on a table here or a file. Examples may also be a table's name."""
        from pcquery.learning.pipeline import learn_from

        found = self._locate(table)
        if isinstance(found, str) and encoding:
            self._encodings[found] = encoding
        source, positives, negatives = (
            self._opened(found),
            self._examples(positives),
            self._examples(negatives),
        )
        given = {"positives_where": positives_where, "key": key, "negatives": negatives, "encoding": encoding}
        return learn_from(source, positives, **given, **options)

    def create_view(
        self, name: str, concept: Concept | str, replace: bool = False, *, table: str | None = None
    ) -> Concept:
        """Create a view from a concept or a WHERE clause, and return the concept as it was stored.

        `table` is needed where the concept was not learned on a table here. Only a view that pcquery
        made is ever replaced.
        """
        if isinstance(concept, str):
            concept = self._written(name, concept, table)
        elif not isinstance(concept, Concept):
            raise InputError(f"A {type(concept).__name__} is not a concept; pass one, or a WHERE clause.")
        return self._put(name, concept, table, replace=replace)

    def concept(self, name: str) -> Concept:
        return View.named(self._backend, name).concept()

    def concepts(self) -> list[str]:
        """The names of the views that pcquery made."""
        return concept_names(self._backend)

    def drop_view(self, name: str) -> None:
        """Drop a view that pcquery made, with its concept."""
        with self._writing():
            View.named(self._backend, name).drop()

    # For the commands that inspect and correct

    @property
    def _dialect(self) -> str:
        return self._backend.dialect_name

    def _source(self, table: str) -> "Source":
        return self._opened(self._locate(table))

    def _check_view_name(self, name: str, replace: bool) -> None:
        """Refuse before learning what `create_view` would refuse after it."""
        with suppress(Forbidden):
            View.named(self._backend, name).check_free(replace)

    def _drift(self, name: str) -> str | None:
        view = View.named(self._backend, name)
        if view.relation is None:
            return f"The view {name!r} is gone; create it again from its concept."
        if view.is_changed():
            return f"The view {name!r} was changed outside pcquery; drop it, then create it again."
        return None

    def _previous(self, name: str) -> Concept | None:
        view = View.named(self._backend, name)
        earlier = view.known().earlier()
        return view.concept(earlier[0]) if earlier else None

    def _replace(self, name: str, concept: Concept, was: Concept) -> Concept:
        """Replace a view, unless its concept is no longer the one that was read."""
        return self._put(name, concept, None, replace=True, was=was)

    def _undo(self, name: str) -> Concept:
        was, previous = self.concept(name), self._previous(name)
        if previous is None:
            raise InputError(f"{name!r} has no earlier version, so there is nothing to undo.")
        return self._put(name, previous, None, replace=True, was=was, undo=True)

    # Tables

    def _locate(self, table: str | os.PathLike[str]) -> Relation | str:
        """A table here, or else a file's absolute path."""
        from pcquery.files.opening import is_table_file

        if not isinstance(table, str | os.PathLike):
            raise InputError(
                f"A {type(table).__name__} is not a table's name; pass data to pcquery.learn instead."
            )
        if isinstance(table, str) and not os.path.isabs(table):
            try:
                return self._backend.locate(table)
            except InputError:
                if not is_table_file(table):
                    raise
        return os.path.abspath(os.path.expanduser(table))

    def _opened(self, found: Relation | str) -> "Source":
        from pcquery.sources.memory import open_source
        from pcquery.sources.source import Source

        if isinstance(found, str):
            return self._files.enter_context(open_source(found, self._encodings.get(found)))
        return Source.of(self._backend, found)

    def _examples(self, given: Any) -> Any:
        """A table's name as its rows. Anything else, such as a file's path, is for learning to read."""
        if not isinstance(given, str):
            return given
        try:
            return self._opened(self._backend.locate(given))
        except InputError:
            if os.path.exists(given) or os.sep in given or "." in given:
                return given
            raise

    # Views

    def _written(self, name: str, predicate: str, table: str | None) -> Concept:
        """A rule by hand. In place of an earlier one, it keeps that one's table, key and examples."""
        from pcquery.sources.where import parse_where
        from pcquery.sqlgen.reading import selected_table

        earlier = None
        with suppress(PCQueryError):
            earlier = self.concept(name)
        table = table or selected_table(predicate) or (earlier.origin.table if earlier else None)
        if not table:
            raise InputError("A WHERE clause needs a table; name one with --table.")
        source = self._source(table)
        if earlier is None or earlier.origin.table != source.name:
            earlier = Concept(Rule(), Report(), Origin(source.name, source.primary_key))
        origin = earlier.origin
        rule = parse_where(
            source, predicate, [each for each in earlier.rule.columns if each.name in source.stored]
        )
        return Concept(rule, Report(), Origin(origin.table, origin.key, origin.examples, origin.negatives))

    def _put(
        self,
        name: str,
        concept: Concept,
        table: str | None,
        *,
        replace: bool,
        was: Concept | None = None,
        undo: bool = False,
    ) -> Concept:
        from pcquery.sqlgen.statements import selection, view_sql

        if not (table or concept.origin.table):
            raise InputError("This concept was learned from data with no name; name its table with --table.")
        found = self._locate(table or concept.origin.table)
        log.info("Creating the view")
        try:
            with self._writing() as atomic:
                view = View.named(self._backend, name)
                view.check_free(replace)
                if was is not None and view.concept() != was:
                    raise DatabaseError(
                        f"Someone changed {name!r} meanwhile, and that change stands; try again."
                    )
                with self._viewed(found, concept.rule, view.name) as (source, relation):
                    concept = _fitted(concept, source)
                    view.put(
                        concept,
                        source,
                        selection(concept.rule, relation, self._backend.dialect),
                        atomic,
                        undo,
                    )
        except Forbidden as error:
            if isinstance(found, str):
                raise
            source = self._opened(found)
            sql = view_sql(source.fit(concept.rule), source.name, name, self._dialect)
            raise Forbidden(f"{error} Ask someone who may create views to run this:\n\n{sql};") from error
        return concept

    @contextmanager
    def _viewed(self, found: Relation | str, rule: Rule, view: Name) -> Iterator[tuple["Source", Any]]:
        """The rows that a view selects from, and how its SQL names them."""
        from pcquery.sources.files import file_rows

        with ExitStack() as stack:
            rows: Any = found
            if isinstance(found, str):
                rows = stack.enter_context(
                    file_rows(self._backend, found, self._encodings.get(found), rule, view)
                )
            if not isinstance(rows, Relation):
                yield rows, rows.relation
            elif rows.name == view:
                raise InputError("A view cannot select from itself; give it another name.")
            else:
                yield self._opened(rows), self._backend.dialect.table(self._backend.reference(rows, view))

    @contextmanager
    def _writing(self) -> Iterator[bool]:
        if self._read_only:
            raise Forbidden("The database was opened read-only.")
        with self._backend.transaction() as atomic:
            yield atomic


def _fitted(concept: Concept, source: "Source") -> Concept:
    """The concept as it applies to this table, with the number of rows that it selects now."""
    rule, report = source.fit(concept.rule), concept.report
    [selected] = source.counts([rule])
    if (source.name, selected) != (concept.origin.table, report.selected) or not report.rows:
        report = changed(report, rows=source.count(), selected=selected)
    return Concept(rule, report, changed(concept.origin, table=source.name))
