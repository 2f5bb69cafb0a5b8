"""What a concept holds along with its rule: what was measured, and what relearning needs."""

from dataclasses import KW_ONLY, dataclass, field, fields, replace
from itertools import zip_longest
from typing import Any, Literal

from pcquery.concept.labels import GIVEN, Answers, Label, Labels, Rows, rows_of, select
from pcquery.concept.options import Options
from pcquery.rules.columns import Column, Value
from pcquery.rules.links import Link
from pcquery.rules.rule import Rule
from pcquery.rules.scorecard import Cap, Scorecard
from pcquery.rules.steering import Steering
from pcquery.rules.time_index import TimeIndex

# A column is left out for these reasons. Each is stored in one spelling, whoever learned the concept.
IN_PREDICATE = "named in positives_where"
VECTORS = "vectors"
UNNAMED_ENTRY = "an entry"


@dataclass(frozen=True)
class Matching:
    """A matching says how a list of examples met the table. `matched` counts entries of the list, not rows.

    An ambiguous entry fits several rows that are not one thing. Like a missed one, it is named and not
    used.
    """

    given: int = 0
    matched: int = 0
    # The document of a table without a key leaves the text of these entries empty.
    missed: tuple[str, ...] = field(default=(), compare=False)
    ambiguous: tuple[str, ...] = field(default=(), compare=False)
    _: KW_ONLY
    on: tuple[str, ...] = field(default=(), compare=False)  # It was matched on these columns.
    heading: str = field(default="", compare=False)  # The list had another name for that column.
    lines: tuple[int, ...] = field(default=(), compare=False)  # The unused entries are on these lines.
    # For each unused entry, the rows that it may mean. They are people's rows, so no document holds them.
    hints: tuple[str, ...] = field(default=(), compare=False, metadata={"stored": False})

    def faults(self) -> list[tuple[str, list[str]]]:
        """Return each kind of entry that was not used, with those entries as a message quotes them."""
        entries = [repr(entry) if entry else UNNAMED_ENTRY for entry in (*self.missed, *self.ambiguous)]
        if len(self.lines) == len(entries):
            entries = [f"{entry} (line {line:,})" for entry, line in zip(entries, self.lines, strict=True)]
        entries = [entry + aside for entry, aside in zip_longest(entries, self.asides(), fillvalue="")]
        kinds = ("not found", entries[: len(self.missed)]), ("ambiguous", entries[len(self.missed) :])
        return [(kind, quoted) for kind, quoted in kinds if quoted]

    def asides(self) -> list[str]:
        """Return what a message adds to each unused entry, about the rows that it may mean."""
        return [
            hint and f" [{'nearest' if place < len(self.missed) else 'fits'}: {hint}]"
            for place, hint in enumerate(self.hints)
        ]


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
    recalls: tuple[float, ...]  # So many of the held-out examples lie within each share.
    threshold: float


@dataclass(frozen=True)
class Gap:
    """A bound would select the same rows anywhere between the nearest values `below` and `above` it."""

    feature: str  # in the rule's words
    bound: Value
    below: Value
    above: Value


@dataclass(frozen=True)
class Segment:
    """Listed rows are far commoner among this rule's `rows` than elsewhere. Held-out rows gave the rates."""

    rule: Rule
    rows: int
    rate: float
    rate_outside: float
    share: float  # of the list


@dataclass(frozen=True)
class Paraphrase:
    """A rule of words selects roughly the rows whose `column` is close in meaning, judged on the sample."""

    column: str
    rule: Rule
    recall: float
    precision: float


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How the learned rule's rows differ from a complete list: on the whole table, before any correction."""

    rows: int = 0  # The list spoke for so many.
    extra: int = 0
    missing: int = 0
    precision: float = 1.0
    # These name the first exceptions by their key, if the rule is the list's own but for those.
    extra_rows: Rows = field(default_factory=Rows)
    missing_rows: Rows = field(default_factory=Rows)
    gaps: tuple[Gap, ...] = ()
    drivers: tuple[Segment, ...] = ()

    @property
    def is_exact(self) -> bool:
        return not (self.extra or self.missing)


@dataclass(frozen=True, kw_only=True)
class Report:
    """A report holds what learning measured. docs/concept-format.md describes each field.

    Examples cannot show precision; that takes an `Audit`.
    """

    rows: int = 0
    selected: int = 0
    in_view: int | None = None
    by_key: int = 0
    examples: int = 0
    groups: int | None = None
    grouped_by: tuple[str, ...] = ()
    covered: int = 0
    recall: float | None = None
    recall_interval: tuple[float, float] | None = None
    rule_recall: float | None = None
    rule_recall_interval: tuple[float, float] | None = None
    fidelity: float | None = None
    beyond_chance: bool = True
    hindsight: str = ""  # The rule rests on what happened at or after the examples' date of this name.
    complete: Comparison | None = None
    in_words: tuple[Paraphrase, ...] = field(default=(), metadata={"only_if_set": True})
    # These are `Meaning`s, as `explain` gives them. They quote people's rows, so no document holds them.
    meanings: tuple[Any, ...] = field(default=(), compare=False, repr=False, metadata={"stored": False})
    alternatives: tuple[Alternative, ...] = ()
    matching: Matching = field(default_factory=Matching)
    negative_matching: Matching | None = None
    left_out: tuple[tuple[str, str], ...] = ()
    links: tuple[Link, ...] = ()
    skipped: tuple[tuple[str, str], ...] = ()
    unread: tuple[str, ...] = ()
    warnings: tuple[str, ...] = field(default=(), compare=False)  # A document may have blanked parts of them.
    curve: ScoreCurve | None = field(default=None, repr=False)

    @property
    def share(self) -> float:
        """Return the share of the population that the rule selects."""
        return self.selected / self.rows if self.rows else 0.0

    @property
    def drivers(self) -> tuple[Segment, ...]:
        return self.complete.drivers if self.complete else ()

    @property
    def lift(self) -> float | None:
        """Return how many times likelier the view is to select a held-out example than a random row."""
        selected = self.selected if self.rule_recall is None else self.in_view
        return self.recall * self.rows / selected if self.recall is not None and selected else None

    def defensible(self) -> "Report":
        """Drop the recalls of a rule that is no better than chance, which mean nothing."""
        if self.beyond_chance:
            return self
        return replace(
            self, recall=None, recall_interval=None, rule_recall=None, rule_recall_interval=None, curve=None,
            alternatives=tuple(replace(other, recall=None) for other in self.alternatives),
        )  # fmt: skip

    def uncounted(self, ranking: "Ranking") -> "Report":
        """Drop the figures of a view's rows. Where the score cuts those, the rule's recall is set aside."""
        recall, interval = self.recall, self.recall_interval
        if self.rule_recall is not None:
            recall, interval = self.rule_recall, self.rule_recall_interval
        bare = replace(
            self, in_view=None, by_key=0, recall=None, recall_interval=None,
            rule_recall=None, rule_recall_interval=None,
        )  # fmt: skip
        if ranking.cuts_by_score:
            return replace(bare, rule_recall=recall, rule_recall_interval=interval)
        return replace(bare, recall=recall, recall_interval=interval)


@dataclass(frozen=True)
class Corrections:
    """A person has overruled the rule on these rows and values. An added row outranks a ban."""

    added: Rows = field(default_factory=Rows)
    removed: Rows = field(default_factory=Rows)
    bans: Rule = field(default_factory=Rule)


@dataclass(frozen=True, kw_only=True)
class ExampleSource:
    """Where the examples were read from, so that they can be read again."""

    form: Literal["table", "query", "where", "file"] = "table"
    text: str = ""  # It is the name, the SQL or the path.
    encoding: str | None = None
    by: str | None = None  # One segment of them was taken by this column.
    segment: str | None = None


@dataclass(frozen=True)
class Binding:
    """A binding ties a view's concept to its own tables, whoever connects, and however."""

    tables: tuple[tuple[str, tuple[str, ...]], ...]  # Each table is under the concept's name for it.
    path: tuple[tuple[str, ...], ...]  # Any other bare name is looked for in these schemas.


@dataclass(frozen=True)
class Origin:
    """An origin holds all that is needed to learn a rule again."""

    table: str = ""
    _: KW_ONLY
    key: tuple[str, ...] = ()
    labels: tuple[Label, ...] = ()
    bans: Rule = field(default_factory=Rule)
    steering: Steering = field(default_factory=Steering, metadata={"only_if_set": True})
    options: Options | None = None  # A rule that was written by hand has none.
    uncorrected: Rule | None = None  # This is the rule before its corrections, where there are any.
    columns: tuple[tuple[str, str], ...] = ()  # A renaming is followed by the table's names and types.
    # This has the same for each linked table that a corrected rule reads.
    linked_columns: tuple[tuple[str, tuple[tuple[str, str], ...]], ...] = ()
    edited: bool = False  # A person has rewritten the rule since it was learned.
    identity: tuple[Column, ...] = ()  # These are the key's columns, and the others that name the examples.
    allowed: Rule = field(default_factory=Rule)  # A top may take the rows that pass this, and no others.
    # If the examples are a sample of the rows that a predicate picked, this selects the rows it did not.
    unpicked: Rule | None = None
    # If the examples are a sample of a complete list of keys, this has the key's columns. It has the keys
    # too, unless the list can be read again.
    whole_list: Rows | None = None
    events: Rows = field(default_factory=Rows)  # With `as_of`, this has each dated label's key and its date.
    time_indexes: tuple[TimeIndex, ...] = ()
    source: ExampleSource | None = field(default=None, compare=False)
    # The view was made from a concept that is kept elsewhere, and nothing has been said of the view itself.
    is_copy: bool = field(default=False, compare=False, repr=False)
    binding: Binding | None = field(default=None, compare=False, repr=False)  # Only a view's concept has one.

    def __eq__(self, other: object) -> bool:
        """Compare two origins as they would be stored, so that one which was read back is still equal."""
        if not isinstance(other, Origin):
            return NotImplemented
        names = [one.name for one in fields(self) if one.compare and one.name != "labels"]
        return all(getattr(self, name) == getattr(other, name) for name in names) and (
            self.labels == other.labels or self.hashed_labels == other.hashed_labels
        )

    @property
    def hashed_labels(self) -> Labels:
        """Return the labels as they are stored, with a hash in place of each cell that is no key.

        A correction keeps its cells, since the rule shows them anyway.
        """
        return tuple(
            label if label.how == "correction" else replace(label, rows=label.rows.hashed(but=self.key))
            for label in self.labels
        )

    @property
    def examples(self) -> Rows:
        return rows_of(select(self.labels, GIVEN, True))

    @property
    def negatives(self) -> Rows:
        labels = select(self.labels, GIVEN, False)
        return rows_of(labels) if labels else Rows(self.examples.columns)

    @property
    def answers(self) -> Answers:
        return Answers.among(select(self.labels, ["answer"]))

    @property
    def corrections(self) -> Corrections:
        rows = Answers.among(select(self.labels, ["correction"]))
        return Corrections(rows.yes, rows.no, self.bans)


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """How a view differs from the rule's rows as they are. `Database.create_view` describes each field."""

    ranked: bool = False
    top: int | None = None
    new_only: bool = False
    least_score: int | None = None  # `refine` narrowed the view to this score.
    most_per: tuple[Cap, ...] = field(default=(), metadata={"only_if_set": True})

    @property
    def changes_rows(self) -> bool:
        return self.cuts_by_score or self.new_only

    @property
    def cuts_by_score(self) -> bool:
        return self.goes_by_place or self.least_score is not None

    @property
    def goes_by_place(self) -> bool:
        return self.top is not None or bool(self.most_per)

    @property
    def needs_score(self) -> bool:
        return self.ranked or self.least_score is not None


@dataclass(frozen=True, kw_only=True)
class Audit:
    """Answers about random rows of a view. They give its precision while it has the same `fingerprint`."""

    fingerprint: str = ""
    date: str = ""  # The latest answer was given on this day, as in 2024-02-01.
    answers: Answers = field(default_factory=Answers)
    earlier: Answers = field(default_factory=Answers)  # These are about earlier rules.


@dataclass(frozen=True, kw_only=True)
class Promise:
    """A precision that the view with this `fingerprint` had, with 90% confidence."""

    fingerprint: str = ""
    date: str = ""
    precision: float = 0.0
    rows: int = 0  # So many were judged.


@dataclass(frozen=True, repr=False)
class ConceptData:
    """All that is stored of a concept. `Concept` adds what can be done with it."""

    rule: Rule
    report: Report = field(default_factory=Report)
    origin: Origin = field(default_factory=Origin)
    _: KW_ONLY
    scorecard: Scorecard | None = None  # None before release 0.2, and for a rule that was never learned
    ranking: Ranking = field(default_factory=Ranking)
    promise: Promise | None = None

    @property
    def audit(self) -> Audit | None:
        """Return the latest audit's answers, with the earlier ones that the rule has not learned from."""
        labels = select(self.origin.labels, ["audit"])
        return self.audit_of(labels[-1].fingerprint) if labels else None

    def audit_of(self, fingerprint: str) -> Audit:
        """Return the answers about the view that had this fingerprint, and apart from them the others."""
        labels = select(self.origin.labels, ["audit"])
        current = tuple(label for label in labels if label.fingerprint == fingerprint != "")
        return Audit(
            fingerprint=fingerprint,
            date=current[-1].day.isoformat() if current and current[-1].day else "",
            answers=Answers.among(current),
            earlier=Answers.among(tuple(label for label in labels if label not in current)),
        )
