"""What a caller asks of each operation, checked before anything is opened.

The fields that are made with `declare` are the operation's options in Python, the shell and SQL alike. The
methods of `Database` describe them.
"""

import os
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

from pcquery.concept.options import Options
from pcquery.declarations import check_whole, declare, part
from pcquery.errors import InputError, UsageError
from pcquery.learning.request import GivenExamples
from pcquery.notices import option
from pcquery.views.catalog import ViewOptions

PathName = str | os.PathLike[str]
ExportFormat = Literal["csv", "xlsx", "parquet", "m3u", "nsp", "dbt"]
_FORMATS_OF_SUFFIXES = {"m3u8": "m3u", "sql": "dbt"}  # Any other suffix is its format's name.

SEGMENT_MARK = "{}"  # In the name of a view or a file, it stands for each segment's own name.


class PassedTable(NamedTuple):
    """A table of examples whose rows the caller has read already, as only its own connection may see them."""

    name: str
    rows: Any


@dataclass(frozen=True, kw_only=True)
class LearnRequest:
    table: Any  # It is a table's name, a file's path or, with no database, data in memory.
    linked: Any = None  # With no database, these are the other tables: a dict of them, or a folder.
    examples: GivenExamples = part(GivenExamples)
    by: str | None = declare(
        "text", "A concept for each value of this column of the examples.", metavar="COL"
    )
    view: str | None = declare("text", "Create the rule as a view.", metavar="NAME")
    view_options: ViewOptions = part(ViewOptions)
    force: bool = declare(
        "flag", "Show and keep a rule that is no better than chance, or has hindsight.", default=False
    )
    output: str | None = declare(
        "text", "Save the concept as JSON.", metavar="FILE", flags=("-o", "--output")
    )
    options: Options = part(Options)


@dataclass(frozen=True, kw_only=True)
class EmbedRequest:
    key: tuple[str, ...] = declare("columns", "What tells rows apart.  [default: found unaided]", default=())
    model: PathName | None = declare(
        "text", "A sentence model in ONNX.  [default: the last one used]", metavar="NAME|FOLDER"
    )
    replace: bool = declare("flag", "Make all the vectors anew, as another model needs.", default=False)


@dataclass(frozen=True, kw_only=True)
class RefineRequest:
    remove: tuple[Any, ...] = declare("several", "Take this one row out.", default=(), metavar="KEY")
    add: tuple[Any, ...] = declare(
        "several", "Put this one row in, even past a ban.", default=(), metavar="KEY"
    )
    never: dict[str, tuple[Any, ...]] = declare(
        "lists", "Ban a value or tag, also in later rows.", metavar="COL=VALUE"
    )
    allow: dict[str, tuple[Any, ...]] = declare(
        "lists", "Add a word or value to the rule's condition on that column.", metavar="COL=VALUE"
    )
    ignore: dict[str, tuple[Any, ...]] = declare(
        "lists", "Never take a word or value for a reason. Its rows are not banned.", metavar="COL=VALUE"
    )
    more: Any = declare("text", "Relearn with these examples too.", metavar="FILE|TABLE")
    not_like: tuple[Any, ...] = declare(
        "several", "Relearn to keep out this row and its like.", default=(), metavar="KEY"
    )
    relearn: bool = declare("flag", "Relearn on the table as it is now.", default=False)
    refresh: bool = declare("flag", "The same, and read the examples again from their source.", default=False)
    ask: bool = declare("flag", "Answer yes or no about doubtful rows, then relearn.", default=False)
    questions: int | None = declare("whole", "How many rows --ask shows at most.  [default: 10]")
    precision: float | None = declare(
        "number", "With --ask: keep the most rows that are so precise.", metavar="P"
    )
    answers: PathName | None = declare("text", "Relearn from a sheet that audit wrote.", metavar="SHEET")
    from_audit: bool = declare("flag", "Relearn from the stored answers of audits.", default=False)
    undo: bool = declare("flag", "Go back one version.", default=False)
    dry_run: bool = declare("flag", "Show the change without making it.", default=False)
    force: bool = declare("flag", "Keep a new rule that is no better than chance.", default=False)
    encoding: str | None = declare("text", "Of text files, where the guess is wrong.", metavar="NAME")

    def __post_init__(self) -> None:
        if self.precision is not None and (not self.ask or self._corrects_unasked):
            raise UsageError(
                f"A precision is promised from answers; give it with {option('ask')}, "
                "and no other correction."
            )
        if self.undo == (self._corrects_unasked or self.ask):
            raise UsageError(f"Give at least one correction, or else {option('undo', True)} alone.")
        check_whole("questions", self.questions, 1)

    @property
    def teaches(self) -> bool:
        """Say whether it asks for relearning, whatever a person who is asked then answers."""
        given = self.more is not None or self.answers is not None or self.from_audit
        return bool(given or self.not_like or self.relearn or self.refresh)

    @property
    def _corrects_unasked(self) -> bool:
        return bool(self.remove or self.add or self.never or self.allow or self.ignore) or self.teaches


@dataclass(frozen=True, kw_only=True)
class AuditRequest:
    questions: int = declare("whole", "How many rows to draw.  [default: 50]", default=50)
    sheet: PathName | None = declare(
        "text",
        "Write them to an .xlsx or .csv file, for a colleague.",
        metavar="SHEET",
        flags=("-o", "--output"),
    )
    show: tuple[str, ...] = declare("columns", "Put these excluded columns in that file too.", default=())
    answers: PathName | None = declare("text", "Read such a file back.", metavar="SHEET")
    encoding: str | None = declare("text", "Of text files, where the guess is wrong.", metavar="NAME")

    def __post_init__(self) -> None:
        if self.sheet is not None and self.answers is not None:
            raise UsageError(
                f"Give {option('sheet')} to write a sheet, or {option('answers')} to read one, and not both."
            )
        check_whole("questions", self.questions, 1)


@dataclass(frozen=True, kw_only=True)
class ReportRequest:
    show: tuple[str, ...] = declare("columns", "Show these columns too, even if excluded.", default=())


@dataclass(frozen=True, kw_only=True)
class ExportRequest:
    format: ExportFormat = declare(
        "text", "nsp is Navidrome's.  [default: by the suffix of -o]", choices=get_args(ExportFormat)
    )
    output: PathName | None = declare(
        "text", "Write it here, not to stdout.", metavar="FILE", flags=("-o", "--output")
    )
    table: str | None = declare("text", "For dbt: the model to select from.", metavar="NAME")
    source: str | None = declare(
        "text", "For dbt: the source that has the table, if it is no model.", metavar="NAME"
    )
    path_column: str | None = declare("text", "For m3u: the column of paths or links.", metavar="COL")
    fields: dict[str, str] = declare(
        "pairs", "For nsp: a column's name in Navidrome.", metavar="COL=FIELD", flags=("--field",)
    )

    def __post_init__(self) -> None:
        suffix, choices = (
            os.path.splitext(self.output or "")[1][1:].lower(),
            ", ".join(get_args(ExportFormat)),
        )
        named = _FORMATS_OF_SUFFIXES.get(suffix, suffix)
        if self.format is None and named not in get_args(ExportFormat):
            raise UsageError(f"An export needs its {option('format')}; choose one of {choices}.")
        object.__setattr__(self, "format", self.format or named)
        if self.format not in get_args(ExportFormat):
            raise InputError(f"There is no format {self.format!r}; choose one of {choices}.")
        if self.is_list and named != self.format and (self.output or self.format != "csv"):
            raise UsageError(
                f"A list in {self.format} goes to a file of that suffix; give "
                f"{option('output', f'rows.{self.format}')}."
            )

    @property
    def is_list(self) -> bool:
        return self.format in ("csv", "xlsx", "parquet")
