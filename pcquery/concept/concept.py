"""The concept. Printing one needs nothing heavy, so SQL and Arrow load when they are asked for."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcquery.atomic import write_text
from pcquery.concept.document import MAX_DOCUMENT_BYTES, read_document, to_json
from pcquery.concept.labels import BINDING, select
from pcquery.concept.ranking import AskedRanking, query_of, row_test, score_of
from pcquery.concept.records import Binding, ConceptData
from pcquery.concept.summary import notebook_html
from pcquery.declarations import build
from pcquery.errors import InputError
from pcquery.notices import warn
from pcquery.rules.conditions import Clause
from pcquery.rules.entropy import aggregated_entropy
from pcquery.rules.text import column_name, counted, listed
from pcquery.rules.wording import describe

if TYPE_CHECKING:
    import pyarrow as pa
else:

    class _LazyArrow:
        """Stands in for pyarrow, so that `typing.get_type_hints` finds it and nothing else imports it."""

        def __getattr__(self, name: str) -> Any:
            return getattr(import_module("pyarrow"), name)

    pa = _LazyArrow()


@dataclass(frozen=True, repr=False)
class Concept(ConceptData):
    """A learned rule, with what learning measured (`report`). It is immutable, and prints as the rule.

    `pcquery.learn` and `pcquery.load` return one.

    Example:
        >>> print(concept)
            style is one of "jazz", "soul"
        and tempo < 100
        >>> concept.report.rows
        4000
    """

    @property
    def clauses(self) -> tuple[Clause, ...]:
        """These are the conditions. A row is selected when each clause has a condition that it passes.

        Example:
            >>> [condition.column for clause in concept.clauses for condition in clause]
            ['style', 'tempo']
        """
        return self.rule.clauses

    @property
    def entropy(self) -> float:
        """The aggregated entropy says how hard the rule is to read, in bits.

        Example:
            >>> round(concept.entropy, 2)
            1.65
        """
        return aggregated_entropy(self.rule)

    def to_sql(
        self,
        table: str | None = None,
        dialect: str = "duckdb",
        *,
        ranked: bool | None = None,
        top: int | None = None,
        new_only: bool | None = None,
        most_per: Mapping[str | tuple[str, ...], int] | None = None,
    ) -> str:
        """Write the query for the concept's rows.

        Args:
            table: The table to select from. By default, the one that the concept was learned on.
            dialect: Such as ``postgres`` or ``bigquery``. One that cannot say the rule refuses it.
            ranked: Add the column ``pcquery_score``, and put the best rows first.
            top: Take the best so many rows, past the rule if need be. Ties go by the key.
            new_only: Leave out the examples.
            most_per: Keep only the best so many rows for each value, as in ``{"artist": 2}``. Each of these
                four is by default as in the concept's view.

        Returns:
            A ``SELECT`` statement, with one clause of the rule on each line.

        Example:
            >>> print(concept.to_sql("songs", dialect="postgres"))
            SELECT *
            FROM songs
            WHERE style IN ('jazz', 'soul')
              AND tempo < 100
        """
        from pcquery.sql.write.statements import select_sql

        asked = build(
            AskedRanking, {"ranked": ranked, "top": top, "new_only": new_only, "most_per": most_per}
        )
        query = query_of(asked.applied(self))
        return select_sql(query, table or default_table(self, dialect), dialect)

    def mask(self, data: Any, *, related: Any = None) -> Any:
        """Test each row.

        Args:
            data: Arrow data, a pandas or Polars frame, a DuckDB relation, or a file's path.
            related: The other tables that the rule reads: a dict of such data by name, or a folder.

        Returns:
            A boolean for each row, never missing: whether the rule selects it. For a pandas frame it is a
            Series with the frame's index, for ``frame[mask]``; for a Polars frame a Series, for
            ``frame.filter(mask)``; and for any other data an Arrow array.

        Example:
            >>> concept.mask({"style": ["jazz", "rock", None], "tempo": [80, 80, 80]}).to_pylist()
            [True, False, False]
        """
        from pcquery.concept.applying import linked_tables, mask
        from pcquery.files.frames import mask_for

        test = row_test(self)
        return mask_for(data, mask(test, data, linked_tables(test.needs, related)))

    def score(self, data: Any, *, related: Any = None) -> "pa.ChunkedArray":
        """Rank each row, by the points that ``print(concept.scorecard)`` lists.

        Args:
            data: As for `mask`.
            related: As for `mask`.

        Returns:
            Arrow integers, one a row and never null. Higher is likelier, and a row that passes the rule
            is above any that does not. SQL gives the same numbers.

        Example:
            >>> concept = pcquery.learn(songs, liked, key="id")
            >>> scores = concept.score(songs).to_numpy()
            >>> passes = concept.mask(songs).to_numpy()
            >>> bool(scores[passes].min() > scores[~passes].max())
            True
        """
        from pcquery.concept.applying import linked_tables, scores

        score = score_of(self)
        return scores(score, data, linked_tables(score.needs, related))

    def filter(self, data: Any, *, related: Any = None) -> Any:
        """Keep the rows that the rule selects.

        Args:
            data: As for `mask`.
            related: As for `mask`. What the rule needs of them is held in memory, while `data` streams.

        Returns:
            An Arrow table for data in memory, a record batch for one, and else a lazy reader.

        Example:
            >>> concept.filter({"style": ["jazz", "rock"], "tempo": [80, 80]}).to_pylist()
            [{'style': 'jazz', 'tempo': 80}]
        """
        from pcquery.concept.applying import filtered, linked_tables

        test = row_test(self)
        return filtered(test, data, linked_tables(test.needs, related))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the concept as JSON, whole or not at all. `pcquery.load` reads it back.

        Args:
            path: The file. An earlier one is replaced.

        Example:
            >>> concept.save("slow.json")
        """
        write_text(Path(path), to_json(_with_source_path(self, lambda file: _relative(file, _folder(path)))))
        warn_of_cells(self)

    def __str__(self) -> str:
        return describe(self.rule)

    def __repr__(self) -> str:
        return f"<Concept of {counted(self.rule.size, 'condition')}:\n{self}>"

    def _repr_html_(self) -> str:
        return notebook_html(self)


def load(path: str | os.PathLike[str]) -> Concept:
    """Read a concept that `Concept.save` or ``pcquery learn -o`` wrote, in this release or an earlier one.

    Args:
        path: The JSON file.

    Returns:
        The concept, equal to the one that was saved.

    Example:
        >>> concept.save("slow.json")
        >>> pcquery.load("slow.json") == concept
        True
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            text = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {str(path)!r} ({error.strerror}); check the path.") from None
    concept = with_binding(from_json(text, repr(str(path))), None)
    return _with_source_path(concept, lambda file: os.path.abspath(os.path.join(_folder(path), file)))


def with_binding(concept: Concept, binding: Binding | None) -> Concept:
    """Tie a concept to some tables. With `None` it is portable: its names mean what they do in a query."""
    return replace(concept, origin=replace(concept.origin, binding=binding))


def _with_source_path(concept: Concept, change: Callable[[str], str]) -> Concept:
    """Change the examples' path. A concept file gives it from its own folder, so that both can move."""
    source = concept.origin.source
    if source is None or source.form != "file":
        return concept
    return replace(concept, origin=replace(concept.origin, source=replace(source, text=change(source.text))))


def _folder(path: str | os.PathLike[str]) -> str:
    return os.path.dirname(os.path.abspath(os.path.expanduser(path)))


def _relative(file: str, folder: str) -> str:
    try:
        return Path(os.path.relpath(file, folder)).as_posix()
    except ValueError:  # The file is on another drive.
        return file


def warn_of_cells(concept: ConceptData) -> None:
    """Warn that the rule of a concept which is being stored names single rows by more than a key."""
    origin, tested = concept.origin, {condition.feature for condition in concept.rule.conditions()}
    spoken_of = (
        label for label in select(origin.labels, BINDING) if label.how == "correction" or not label.belongs
    )
    held = {name for label in spoken_of if set(label.rows.columns) <= tested for name in label.rows.columns}
    if names := sorted(held - set(origin.key)):
        warn(
            f"The rule names single rows by their {listed([column_name(name) for name in names], 8)}, as no "
            "key tells them apart; before you share it, learn it with a key, or exclude what is private."
        )


def from_json(text: str | bytes, name: str = "The stored concept") -> Concept:
    data = read_document(text, name)
    return Concept(**vars(data))


def default_table(concept: Concept, dialect: str | None = None) -> str:
    """Return the table that was learned on, as SQL names it. DuckDB reads a file; elsewhere its stem must
    do.
    """
    from pcquery.files.opening import is_table_file
    from pcquery.sql.names import join_name

    table = concept.origin.table
    if not table:
        raise InputError("This concept was learned from data with no name; name the table to select from.")
    if not is_table_file(table):
        return table
    path = Path(table)
    if dialect == "duckdb" and not concept.rule.linked and path.suffix and path.suffix.lower() != ".xlsx":
        return join_name((table,))
    return join_name((path.name.partition(".")[0].strip("*?") or path.parent.name or table,))
