"""How a sheet of answers names a row, with the view and the rule that it was drawn for.

A spreadsheet rounds long keys, drops their zeros and takes them for dates. It leaves this text alone.
"""

import base64
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from pcquery.concept.codec import from_json_value, to_json_value
from pcquery.concept.labels import Rows
from pcquery.concept.precision import fingerprint, fingerprint_as_is
from pcquery.concept.validity import DamageError
from pcquery.curate.bound import BoundConcept
from pcquery.curate.labelling import Judged
from pcquery.data.examples.hashes import cells_found
from pcquery.data.examples.identity import may_store
from pcquery.errors import InputError
from pcquery.notices import operation, warn
from pcquery.rules.text import counted

PREFIX = "pcq_"
_FINGERPRINT_LENGTH = 8

SheetAnswers = Sequence[tuple[str, bool | None]]  # Each row has its reference, and None if it was skipped.


@dataclass(frozen=True)
class Reference:
    view: str
    fingerprint: str
    row: Rows

    def __str__(self) -> str:
        parts = to_json_value([self.view, self.fingerprint, self.row.columns, self.row.values[0]])
        text = json.dumps(parts, separators=(",", ":"))
        return PREFIX + base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    @classmethod
    def read(cls, text: str) -> "Reference":
        try:
            view, mark, columns, cells = json.loads(
                base64.urlsafe_b64decode(text.removeprefix(PREFIX) + "==")
            )
            row = from_json_value({"columns": columns, "values": [cells]}, Rows)
            if len(columns) == len(cells):
                return cls(str(view), str(mark), row)
        except (ValueError, TypeError, RecursionError, DamageError):
            pass
        raise InputError(f"The sheet's reference {text[:40]!r} was altered; restore it, or delete that row.")


def references(bound: BoundConcept, name: str, rows: pa.Table) -> Iterator[str]:
    known, mark = bound.remember(rows), fingerprint(bound.concept)[:_FINGERPRINT_LENGTH]
    shown = [column for column in known.columns if may_store(rows.schema.field(column), bound.excluded)]
    for row in known.values:
        yield str(Reference(_unqualified(name), mark, Rows(known.columns, (row,)).hashed(but=shown)))


def sheet_rows(bound: BoundConcept, name: str, answers: SheetAnswers, *, same_rule: bool) -> Judged:
    """Fetch the rows that a sheet says yes and no to. An audit needs a sheet of the `same_rule`."""
    said: dict[Rows, bool] = {}
    # The second is the mark on a sheet of release 0.2, which differs if the table has no key.
    marks = [one(bound.concept)[:_FINGERPRINT_LENGTH] for one in (fingerprint, fingerprint_as_is)]
    for text, answer in answers:
        if answer is None:
            continue
        found = Reference.read(text)
        if name and found.view and found.view != _unqualified(name):
            raise InputError(f"This sheet was drawn for {found.view!r}, not {name!r}; give it to that view.")
        if same_rule and found.fingerprint not in marks:
            raise InputError(
                "This sheet was drawn for an earlier rule, so it cannot tell this one's precision; "
                f"draw a new one, or learn from it with {operation('refine', answers=...)}."
            )
        if said.setdefault(found.row, answer) != answer:
            cells = ", ".join(map(str, found.row.values[0]))
            raise InputError(f"The sheet answers both yes and no for the row {cells!r}; keep one answer.")
    tables = []
    for wanted in True, False:
        by_columns: dict[tuple[str, ...], list[tuple]] = defaultdict(list)
        for row in (row for row, answer in said.items() if answer is wanted):
            by_columns[row.columns] += row.values
        named = (Rows(columns, tuple(values)) for columns, values in by_columns.items())
        parts = [bound.recall(cells_found(rows, bound.source)) for rows in named]
        tables.append(pa.concat_tables([bound.nothing, *parts]))
    if lost := len(said) - sum(map(len, tables)):
        warn(f"The table no longer holds {counted(lost, 'row')} of the sheet, so those answers are not used.")
    return Judged(*tables)


def _unqualified(name: str) -> str:
    return name.rpartition(".")[2].strip('"').casefold()
