"""All that people have said about single rows, as one ordered list.

Each entry gives one verdict on some rows, with how it was got and when. The latest word on a row stands: a
new entry takes its rows out of the earlier entries that it overrules, so no reader has to weigh two of them.
The examples, the negatives, the answers, the corrections and the audits are all selections from this list.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Literal

from pcquery.rules.columns import Value

How = Literal[
    "list",  # The rows were among the examples or the negatives that learning was given.
    "more",  # They were given later, as further examples or negatives.
    "answer",  # A person answered a question about them, and the rule learns from that.
    "correction",  # A person put them in or took them out, whatever the rule says.
    "audit",  # A person judged them to measure the precision, and the rule has not learned from that.
]
GIVEN: tuple[How, ...] = ("list", "more")
TAUGHT: tuple[How, ...] = (*GIVEN, "answer")  # Learning reads these.
BINDING: tuple[How, ...] = (*TAUGHT, "correction")  # The view follows these.


@dataclass(frozen=True, order=True)
class Hashed:
    """A hash stands in for a cell that a stored concept must not show. The table gives the cell back."""

    digest: str
    is_absent: bool = field(default=False, compare=False)  # The table was searched, and has no such cell.

    @classmethod
    def of(cls, cell: Value) -> "Hashed":
        """Hash a cell by its value, so that 5 and 5.0 agree, and so do the time zones of one instant."""
        if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
            cell = format(Decimal(str(cell)).normalize(), "f")
        elif isinstance(cell, datetime) and cell.tzinfo:
            cell = cell.astimezone(UTC)
        return cls(hashlib.blake2b(str(cell).encode(errors="replace"), digest_size=8).hexdigest())


Cell = Value | Hashed | None


@dataclass(frozen=True)
class Rows:
    """Some rows of a table, named by their key or, where that does not tell them apart, by some cells."""

    columns: tuple[str, ...] = ()
    values: tuple[tuple[Cell, ...], ...] = ()

    def in_order(self) -> "Rows":
        """Sort the rows, so that a document does not depend on the order in which they were given."""
        values = sorted(self.values, key=lambda row: [(c is None, type(c).__name__, c) for c in row])
        return Rows(self.columns, tuple(values))

    def only(self, names: Sequence[str]) -> "Rows":
        """Name the same rows by some of the columns."""
        places = [self.columns.index(name) for name in names]
        return Rows(tuple(names), tuple(tuple(row[place] for place in places) for row in self.values))

    def filter(self, keeps: Iterable[bool]) -> "Rows":
        return Rows(self.columns, tuple(row for row, keep in zip(self.values, keeps, strict=True) if keep))

    def hashed(self, but: Collection[str] = ()) -> "Rows":
        """Put a hash in place of each cell, but for those of these columns."""
        if set(self.columns) <= set(but):
            return self
        values = (
            tuple(
                cell if name in but or cell is None or isinstance(cell, Hashed) else Hashed.of(cell)
                for name, cell in zip(self.columns, row, strict=True)
            )
            for row in self.values
        )
        return Rows(self.columns, tuple(values)).in_order()

    def are_readable(self) -> list[bool]:
        """Say for each row whether all its cells are known, and none only by its hash."""
        return [Hashed not in map(type, row) for row in self.values]

    def readable(self) -> "Rows":
        return self.filter(self.are_readable())


@dataclass(frozen=True)
class Label:
    """One verdict on some rows."""

    how: How
    belongs: bool
    rows: Rows
    # The day on which it was given. It is unknown for most labels of earlier formats.
    day: date | None = field(default=None, kw_only=True, compare=False)
    # The instant, in UTC, by which the labels of two copies of a concept are put in order. A list has none,
    # so that the same learning writes the same file.
    time: str = field(default="", kw_only=True, compare=False)
    # The view that an audit drew the rows from. It is empty once they can no longer measure that view.
    fingerprint: str = field(default="", kw_only=True)
    # The last relearning did not find these further examples, which are kept for the day that they come back.
    set_aside: bool = field(default=False, kw_only=True)

    @classmethod
    def now(cls, how: How, belongs: bool, rows: Rows, fingerprint: str = "") -> "Label":
        time = "" if how == "list" else datetime.now(UTC).isoformat(timespec="microseconds")
        return cls(how, belongs, rows.in_order(), day=date.today(), time=time, fingerprint=fingerprint)

    def overrules(self, earlier: "Label") -> bool:
        """Say whether this label takes the place of an earlier one on the same row."""
        if self.how == "audit":  # A measurement changes nothing.
            return earlier.how == "audit"
        if self.belongs != earlier.belongs:
            return True
        # Of two labels that agree, both stand unless they do the same job.
        return self.how == earlier.how or {self.how, earlier.how} <= {*TAUGHT}


Labels = tuple[Label, ...]


@dataclass(frozen=True, kw_only=True)
class Answers:
    """The rows that a person said do belong, and those that do not."""

    yes: Rows = field(default_factory=Rows)
    no: Rows = field(default_factory=Rows)

    @classmethod
    def among(cls, labels: Labels) -> "Answers":
        return cls(yes=rows_of(select(labels, belongs=True)), no=rows_of(select(labels, belongs=False)))

    def __len__(self) -> int:
        return len(self.yes.values) + len(self.no.values)


def select(labels: Labels, hows: Collection[How] | None = None, belongs: bool | None = None) -> Labels:
    """Return the labels that were got in one of these ways, and have this verdict. `None` allows any."""
    return tuple(
        label
        for label in labels
        if (hows is None or label.how in hows) and belongs in (None, label.belongs) and not label.set_aside
    )


def append(labels: Labels, new: Label, is_same_row: Callable[[Rows], Iterable[bool]]) -> Labels:
    """Add a label, and drop the earlier words that it overrules.

    `is_same_row` says for each of some earlier rows whether it is one of the new label's. That takes the
    table, since two labels may name a row by different columns.
    """
    if not new.rows.values:
        return labels
    if new.how == "audit":  # It takes the place of the answers that it replaces, so their audit still counts.
        return (*_without_rows(labels, new.overrules, is_same_row), new)
    return (*withdraw(labels, new.overrules, is_same_row), new)


def withdraw(
    labels: Labels, applies: Callable[[Label], bool], is_same_row: Callable[[Rows], Iterable[bool]]
) -> Labels:
    """Take some rows out of the labels that this applies to.

    What is left of an audit that loses a row is no longer a random draw, so it loses its fingerprint.
    """
    kept = _without_rows(labels, applies, is_same_row)
    broken = {label.fingerprint for label in labels if label.fingerprint and label not in kept}
    return tuple(replace(label, fingerprint="") if label.fingerprint in broken else label for label in kept)


def _without_rows(
    labels: Labels, applies: Callable[[Label], bool], is_same_row: Callable[[Rows], Iterable[bool]]
) -> Labels:
    def rows_left(label: Label) -> Rows:
        return (
            label.rows.filter(not same for same in is_same_row(label.rows)) if applies(label) else label.rows
        )

    return with_rows(labels, rows_left)


def with_rows(labels: Labels, change: Callable[[Label], Rows]) -> Labels:
    """Give each label other rows, and drop those that are left with none."""
    return without_empty(replace(label, rows=change(label)) for label in labels)


def without_empty(labels: Iterable[Label]) -> Labels:
    return tuple(label for label in labels if label.rows.values)


def rows_by_columns(labels: Labels) -> list[Rows]:
    """Join the rows of the labels that name them by the same columns. The latest label's come last."""
    joined: dict[tuple[str, ...], Rows] = {}
    for label in labels:
        columns = label.rows.columns
        earlier = joined.pop(columns, None)
        joined[columns] = (
            Rows(columns, earlier.values + label.rows.values).in_order() if earlier else label.rows
        )
    return list(joined.values())


def rows_of(labels: Labels) -> Rows:
    """Return the rows of some labels as one list, by the columns that all of them are named by."""
    parts = rows_by_columns(labels)
    if len(parts) < 2:
        return parts[0] if parts else Rows()
    shared = [name for name in parts[-1].columns if all(name in part.columns for part in parts)]
    if not shared:
        return parts[-1]
    return Rows(tuple(shared), tuple(row for part in parts for row in part.only(shared).values)).in_order()
