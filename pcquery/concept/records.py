"""What a concept holds along with its rule: what was measured, and what relearning needs."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from pcquery.concept.options import Options
from pcquery.rules.columns import Column, Value
from pcquery.rules.links import Link
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Scorecard


@dataclass(frozen=True)
class Matching:
    """How a list of examples met the table. `matched` counts entries of the list, not rows.

    An ambiguous entry fits several rows that are not one thing. Like a missed one, it is named and not used.
    """

    given: int = 0
    matched: int = 0
    missed: tuple[str, ...] = ()
    ambiguous: tuple[str, ...] = ()
    _: KW_ONLY
    on: tuple[str, ...] = field(default=(), compare=False)  # the table's columns that it was matched on
    heading: str = field(default="", compare=False)  # the list's own column, where that has another name
    lines: tuple[int, ...] = field(default=(), compare=False)  # in a file: of the missed, then the ambiguous

    def faults(self) -> list[tuple[str, list[str]]]:
        """Each kind of entry that was not used, with those entries as they are quoted."""
        entries = [repr(entry) for entry in (*self.missed, *self.ambiguous)]
        if len(self.lines) == len(entries):
            entries = [f"{entry} (line {line:,})" for entry, line in zip(entries, self.lines, strict=True)]
        kinds = ("not found", entries[: len(self.missed)]), ("ambiguous", entries[len(self.missed) :])
        return [each for each in kinds if each[1]]


@dataclass(frozen=True)
class Rows:
    """Rows of a table, told by their key or, where that does not tell them apart, by some cells."""

    columns: tuple[str, ...] = ()
    values: tuple[tuple[Value | None, ...], ...] = ()

    def in_order(self) -> "Rows":
        """Sorted, so that a document does not depend on the order in which they were given."""
        values = sorted(self.values, key=lambda row: [(cell is None, cell) for cell in row])
        return Rows(self.columns, tuple(values))

    def only(self, names: Sequence[str]) -> "Rows":
        """The same rows, by some of the columns."""
        places = [self.columns.index(name) for name in names]
        return Rows(tuple(names), tuple(tuple(row[place] for place in places) for row in self.values))


@dataclass(frozen=True, kw_only=True)
class Answers:
    """The rows that a person said do belong, and those that do not."""

    yes: Rows = field(default_factory=Rows)
    no: Rows = field(default_factory=Rows)

    def __len__(self) -> int:
        return len(self.yes.values) + len(self.no.values)

    def changed(self, change: Callable[[Rows], Rows]) -> "Answers":
        return Answers(yes=change(self.yes), no=change(self.no))


@dataclass(frozen=True)
class Alternative:
    """A shorter or longer rule that the search also found."""

    conditions: int
    share: float
    recall: float | None
    rule: Rule = field(repr=False)


@dataclass(frozen=True)
class ScoreCurve:
    """The model's score from the best row down, at a few shares of the table, and where it was cut."""

    shares: tuple[float, ...]
    scores: tuple[float, ...]
    recalls: tuple[float, ...]  # of the held-out examples, at each share
    threshold: float


@dataclass(frozen=True, kw_only=True)
class Report:
    """What learning measured. Examples cannot show precision; that takes an `Audit`."""

    rows: int = 0  # in the population
    selected: int = 0  # by the rule
    in_view: int | None = None  # where a `Ranking` makes the view's rows other than the rule's
    examples: int = 0
    groups: int | None = None  # that the examples come in, if they do
    grouped_by: tuple[str, ...] = ()  # the columns that a group shares; none for copies of one row
    covered: int = 0  # examples that the rule selects
    recall: float | None = None  # estimated, of all the rows that belong
    recall_interval: tuple[float, float] | None = None  # 90%
    fidelity: float | None = None  # F1 against the model's high-probability rows
    beyond_chance: bool = True
    alternatives: tuple[Alternative, ...] = ()
    matching: Matching = field(default_factory=Matching)
    negative_matching: Matching | None = None
    left_out: tuple[tuple[str, str], ...] = ()  # column, reason
    links: tuple[Link, ...] = ()  # that learning followed
    skipped: tuple[tuple[str, str], ...] = ()  # linked table, reason
    unread: tuple[str, ...] = ()  # tables that seem linked, where `related` was not asked for
    warnings: tuple[str, ...] = ()
    curve: ScoreCurve | None = field(default=None, repr=False)

    @property
    def share(self) -> float:
        """The share of the population that the rule selects."""
        return self.selected / self.rows if self.rows else 0.0

    @property
    def lift(self) -> float | None:
        """How many times likelier the rule is to select a held-out example than a random row."""
        return self.recall / self.share if self.recall is not None and self.selected else None


@dataclass(frozen=True)
class Corrections:
    """What a person overruled. An added row outranks a ban, and both outlive relearning."""

    added: Rows = field(default_factory=Rows)
    removed: Rows = field(default_factory=Rows)
    bans: Rule = field(default_factory=Rule)


@dataclass(frozen=True, kw_only=True)
class ExampleSource:
    """Where the examples were read from, so that they can be read again."""

    form: Literal["table", "query", "where", "file"] = "table"
    text: str = ""  # the name, the SQL or the path
    encoding: str | None = None
    by: str | None = None  # the column by which one segment of them was taken
    segment: str | None = None
    more: Rows = field(default_factory=Rows)  # the examples that were added since


@dataclass(frozen=True)
class Origin:
    """Where a rule came from: all that is needed to learn it again."""

    table: str = ""
    key: tuple[str, ...] = ()
    examples: Rows = field(default_factory=Rows)
    negatives: Rows = field(default_factory=Rows)
    options: Options | None = None  # None for a rule written by hand
    uncorrected: Rule | None = None  # the rule before `corrections`, where there are any
    corrections: Corrections = field(default_factory=Corrections)
    _: KW_ONLY
    columns: tuple[tuple[str, str], ...] = ()  # the table's names and types, by which a renaming is followed
    edited: bool = False  # whether a person has rewritten the rule since it was learned
    identity: tuple[Column, ...] = ()  # the key's columns, and the others that the examples are told by
    allowed: Rule = field(default_factory=Rule)  # what `where` and the corrections leave for a top to take
    # Where `examples` are only a sample of those that a predicate picked: the rows that it did not pick.
    unpicked: Rule | None = None
    answers: Answers = field(default_factory=Answers)  # that the rule was learned from
    source: ExampleSource | None = field(default=None, compare=False)

    @property
    def stored_cells(self) -> tuple[str, ...]:
        """The columns, other than the key, whose cells are kept to tell the examples and negatives by."""
        told = self.examples, self.negatives, self.answers.yes, self.answers.no
        held = (name for rows in told if rows.values for name in rows.columns)
        return tuple(name for name in dict.fromkeys(held) if name not in self.key)


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """How a view differs from the rule's rows as they are. `Database.create_view` describes each field."""

    ranked: bool = False
    top: int | None = None
    new_only: bool = False
    least_score: int | None = None  # to which `refine` narrowed it

    @property
    def changes_rows(self) -> bool:
        return self.top is not None or self.new_only or self.least_score is not None

    @property
    def needs_score(self) -> bool:
        return self.ranked or self.least_score is not None


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Answers about random rows of a view. They give its precision while it has the same `fingerprint`."""

    fingerprint: str = ""
    date: str = ""  # of the latest answer, as 2024-02-01
    answers: Answers = field(default_factory=Answers)
    earlier: Answers = field(default_factory=Answers)  # from audits of earlier rules, not yet learned from


@dataclass(frozen=True, kw_only=True)
class Promise:
    """A precision that the view with this `fingerprint` had, with 90% confidence."""

    fingerprint: str = ""
    date: str = ""
    precision: float = 0.0
    rows: int = 0  # that were judged


@dataclass(frozen=True, repr=False)
class ConceptData:
    """All that is stored of a concept. `Concept` adds what can be done with it."""

    rule: Rule
    report: Report = field(default_factory=Report)
    origin: Origin = field(default_factory=Origin)
    _: KW_ONLY
    scorecard: Scorecard | None = None  # None before release 0.2, and for a rule that was never learned
    ranking: Ranking = field(default_factory=Ranking)
    audit: Audit | None = None
    promise: Promise | None = None
