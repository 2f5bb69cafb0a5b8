"""The examples as a caller gives them. Nothing heavy is imported, so that mistakes are refused at once."""

import os
from dataclasses import dataclass, field
from typing import Any

from pcquery.concept.labels import Answers, Rows
from pcquery.concept.records import ExampleSource
from pcquery.declarations import declare
from pcquery.errors import UsageError
from pcquery.notices import option
from pcquery.rules.links import Link
from pcquery.rules.rule import Rule


@dataclass(frozen=True, kw_only=True)
class GivenExamples:
    """These examples have not been matched with rows yet. `pcquery.learn` describes each option."""

    positives: Any = declare(
        "text", "The examples: keys, names, rows or a playlist.", metavar="FILE|TABLE|SELECT"
    )
    positives_where: str | None = declare("text", "Or the rows that pass this predicate.", metavar="SQL")
    key: tuple[str, ...] = declare(
        "columns", "What tells rows apart; several for a composite key.", default=()
    )
    negatives: Any = declare("text", "Rows known not to belong.", metavar="FILE|TABLE")
    encoding: str | None = declare("text", "Of text files, where the guess is wrong.", metavar="NAME")

    # The service fills in the rest, as it opens the examples or reads a stored concept.
    tables: tuple[str, ...] = ()  # The examples or the negatives were read from these.
    foreign_keys: tuple[Link, ...] = ()  # The table of the examples declares these.
    answers: Answers = field(default_factory=Answers)
    events: Rows = field(default_factory=Rows)  # These are the dates of remembered rows, as in `Origin`.
    whole_list: Any = None  # For remembered rows of a complete list, this is its keys or its predicate.
    source: ExampleSource | None = None
    ignored: Rule = field(default_factory=Rule)  # The values that it names may be no reason.

    def __post_init__(self) -> None:
        if (self.positives is None) == (self.positives_where is None):
            raise UsageError(
                f"Learning needs examples; give either {option('positives')} or {option('positives_where')}, "
                "and not both."
            )

    def rereadable_source(self) -> ExampleSource | None:
        """Return where the examples can be read again. A list in memory has no such place."""
        if self.source:
            return self.source
        if self.positives_where is not None:
            return ExampleSource(form="where", text=self.positives_where)
        if isinstance(self.positives, str | os.PathLike):
            path = os.path.abspath(os.path.expanduser(self.positives))
            return ExampleSource(form="file", text=path, encoding=self.encoding)
        return None
