"""The types of what `explain`, `evaluate`, `diff`, `refine`, `check` and `backtest` return.

Each is a plain dict that JSON can hold. They live apart from the code that fills them, so that naming a type
loads neither Arrow nor numpy.
"""

from typing import Any, Literal, NotRequired, TypedDict

from pcquery.concept.drivers import Driver
from pcquery.concept.precision import Precision
from pcquery.rules.text import column_name, counted, percent


class Row(TypedDict):
    """A row of the table, as it is shown to a person."""

    key: dict[str, Any]
    title: str  # joins the columns that name a row, such as title and artist
    cells: dict[str, Any]  # the values of the features that the rule tests, by their labels
    fails: list[int]  # the clauses that it fails, counted from 1
    score: NotRequired[int]  # present where rows are listed by their score
    reference: NotRequired[str]  # present in a question: the row's name in a sheet of answers


class Step(TypedDict):
    """What one clause of a rule does to the table and to the examples."""

    clause: int  # counted from 1
    rule: str
    rows_left: int  # the rows that pass this clause and those before it
    examples_left: int
    removes_alone: int  # the rows that fail this clause and no other: dropping it would let them in
    fails: int  # the rows that fail this clause, whatever the others say


class Meaning(TypedDict):
    """Rows by which to judge a test of closeness. They pass the other clauses, and are no examples."""

    column: str
    cut: int
    most_typical: list[Row]
    just_inside: list[Row]
    just_outside: list[Row]


class Suggestion(TypedDict):
    """A word that may be worth allowing."""

    column: str
    word: str
    rows: int  # It would bring in so many.


class Explanation(TypedDict):
    """Why rows are in a concept and why others are out: a step for each clause, and sample rows."""

    rule: str
    rows: int
    selected: int
    examples: int
    covered: int  # the examples that the rule selects
    waterfall: list[Step]
    new_members: list[Row]  # selected rows that are not examples
    best_new_members: list[Row]  # the view's highest-scoring such rows; empty if there is no score
    least_typical: list[Row]  # the view's lowest-scoring such rows; empty if there is no score
    near_misses: list[Row]  # rows that fail just one clause
    examples_left_out: list[Row]
    drivers: list[Driver]  # of a complete list that no short rule selects
    meanings: list[Meaning]
    in_words: list[str]  # sentences that say roughly what those select
    words_to_allow: list[Suggestion]


class Evidence(TypedDict):
    """The rows of a linked table that decide one condition for one row."""

    table: str
    count: int  # how many linked rows count for the condition
    rows: list[dict[str, Any]]  # the first few, those with the deciding values first


class Verdict(TypedDict):
    """Whether one row passes one clause, with the values that decide it."""

    clause: int  # counted from 1
    rule: str
    passes: bool
    cells: dict[str, Any]
    linked: NotRequired[list[Evidence]]  # one for each summary of linked rows that the clause tests


class Points(TypedDict):
    """What one line of the scorecard adds to a row's score."""

    points: int
    reason: str  # the line, in words
    branch: int | None  # counted from 1
    cells: dict[str, Any]


class RowExplanation(TypedDict):
    """Why one row is in or out, and how its score adds up."""

    row: Row
    selected: bool  # whether it passes the rule
    in_view: bool  # which differs from `selected` if the view has a top or leaves examples out
    clauses: list[Verdict]
    score: int | None
    points: list[Points]  # these add up to the score
    # Present for a dated example: the moment at which all but `in_view` sees it, as learning did.
    as_of: NotRequired[str]


class Evaluation(TypedDict):
    """How well a view matches the rows that are known to belong."""

    precision: float
    recall: float
    f1: float
    true_positives: int
    false_positives: int
    false_negatives: int
    wrongly_selected: list[Row]  # the false positives that are least like the true rows
    missed: list[Row]  # the false negatives that fail the most clauses
    matching: dict[str, Any] | None  # how a list of true rows was matched with the table


class Gain(TypedDict):
    """The best so many `rows` by the score held so many of the later events."""

    rows: int
    held: int


class Backtest(TypedDict):
    """How well a rule from the earlier events alone foresaw the later ones. The intervals are 90% ones."""

    day: str  # The view was taken at the end of this day.
    rule: str  # as it was learned then
    earlier: int  # the events up to that day
    later: int  # the events after it, of rows that existed by then
    until: str  # the day of the last event
    held: int  # the later events whose rows the view held
    rows: int  # that existed on the day, and had had no event
    selected: int  # those of them that the view held
    recall: float  # `held` over `later`
    recall_interval: tuple[float, float]
    lift: float  # the recall over the share selected; 1 is chance
    lift_interval: tuple[float, float]
    gains: list[Gain]


class Change(TypedDict):
    """What replacing one concept with another does to the rule and to the view's rows."""

    before: str
    after: str
    selected_before: int
    selected: int
    entering: int | None  # None if the earlier rule can no longer run
    leaving: int | None  # None if the earlier rule can no longer run
    entering_rows: list[Row]
    leaving_rows: list[Row]
    saved: bool
    why: list[str]  # sentences that explain the change


class Embedded(TypedDict):
    """What `embed` did."""

    table: str  # It holds the vectors.
    model: str
    embedded: int  # the rows that were new or changed


class Fault(TypedDict):
    """One problem that `check` found."""

    kind: Literal["table", "column", "view", "examples", "size", "ban", "vectors"]
    message: str


class Unseen(TypedDict):
    """A value that learning never saw, and that a condition such as "is not" lets into the view."""

    column: str
    value: Any
    rows: int  # how many selected rows hold it


class Check(TypedDict):
    """Whether a concept still means what it did when it was stored."""

    ok: bool
    problems: list[Fault]
    selected_then: int
    selected: int | None  # None if the rule can no longer run
    unseen: list[Unseen]  # these are not problems by themselves
    in_view: NotRequired[int]  # present if the view's rows differ from the rule's
    precision: NotRequired[list[str]]  # what audits and promises have shown, with their dates
    audit: NotRequired[Precision]


class Checks(TypedDict):
    """The `Check` of every view in a database, by the view's name."""

    ok: bool
    views: dict[str, Check]


def meaning_rows(found: Meaning) -> list[tuple[str, list[Row]]]:
    """Return a test's rows under their headings, for the terminal and the report."""
    return [
        (f"The most typical in meaning, by {column_name(found['column'])}", found["most_typical"]),
        (f"Just inside the cut at {found['cut']}", found["just_inside"]),
        ("Just outside it", found["just_outside"]),
    ]


def backtest_figures(found: Backtest) -> list[tuple[str, str]]:
    """Put a backtest's figures into words, for the terminal and the report."""
    low, high = found["recall_interval"]
    least, most = found["lift_interval"]
    share = percent(found["selected"] / max(found["rows"], 1))
    return [
        (
            "View",
            f"{found['selected']:,} of the {found['rows']:,} rows that had had no event by then ({share})",
        ),
        (
            "Held",
            f"{found['held']:,} of the {counted(found['later'], 'later event')}, up to {found['until']}",
        ),
        ("Recall", f"{percent(found['recall'])} (90% interval: {percent(low)} to {percent(high)})"),
        ("Lift", f"{found['lift']:,.1f} times as many as chance would hold ({least:,.1f} to {most:,.1f})"),
    ]


def sizes(found: Change) -> str:
    both = f"{counted(found['selected_before'], 'row')} before and {found['selected']:,} after"
    if found["entering"] is None or found["leaving"] is None:
        return f"{both}. The earlier rule no longer fits the table, so which rows changed is not known."
    return f"{both}: {found['entering']:,} entering, {found['leaving']:,} leaving."
