"""Whether a concept still means what it did, for CI and cron."""

from collections.abc import Callable
from math import sqrt
from typing import Any, Literal, TypedDict

from pcquery.arrow.mask import check_schema, passing
from pcquery.concept.concept import Concept
from pcquery.concept.summary import listed
from pcquery.errors import InputError
from pcquery.logic.algebra import is_open
from pcquery.logic.columns import Column
from pcquery.logic.conditions import NoneOf, Rule
from pcquery.logic.wording import counted, literal
from pcquery.review.bound import Subject, json_cell
from pcquery.sources.source import Source

_MOST_UNSEEN = 50


class Problem(TypedDict):
    kind: Literal["table", "column", "view", "examples", "size"]
    message: str


class Unseen(TypedDict):
    column: str
    value: Any
    rows: int  # that it lets into the view


class Check(TypedDict):
    ok: bool
    problems: list[Problem]
    selected_then: int
    selected: int | None  # unknown where the rule can no longer run
    unseen: list[Unseen]  # no problem by themselves


def check(source: Source, concept: Concept, drift: Callable[[], str | None], tolerance: float) -> Check:
    """`drift` says how the view differs from the one that was written, if it does."""
    if not tolerance >= 0:
        raise InputError(f"tolerance cannot be {tolerance!r}; give a share such as 0.5.")
    if problems := _columns(source, concept):
        return failed(concept, problems)
    subject = Subject(source, concept)
    rows, selected = subject.population.count(), source.within(concept.rule).count()
    problems = [Problem(kind="view", message=changed)] if (changed := drift()) else []
    problems += _examples(subject) + _size(concept, rows, selected, tolerance)
    unseen = [value for column in concept.rule.columns for value in _unseen(subject, column)]
    return Check(
        ok=not problems,
        problems=problems,
        selected_then=concept.report.selected,
        selected=selected,
        unseen=unseen,
    )


def failed(concept: Concept, problems: list[Problem]) -> Check:
    return Check(ok=False, problems=problems, selected_then=concept.report.selected, selected=None, unseen=[])


def _columns(source: Source, concept: Concept) -> list[Problem]:
    problems = []
    for column in concept.rule.columns:
        try:
            check_schema(Rule(columns=(column,)), source.schema)
        except InputError as error:
            problems.append(Problem(kind="column", message=str(error)))
    return problems


def _examples(subject: Subject) -> list[Problem]:
    concept, messages = subject.concept, []
    gone = subject.lost(concept.origin.examples)
    if gone:
        named = f" ({listed([literal(row[0]) for row in gone], 8)})" if len(gone[0]) == 1 else ""
        messages.append(
            f"The table has lost {counted(len(gone), 'example')}{named}; restore them, or relearn."
        )
    left_out = passing(concept.rule, subject.examples).to_pylist().count(False)
    if (
        concept.report.examples
        and (more := left_out - (concept.report.examples - concept.report.covered)) > 0
    ):
        messages.append(f"The rule has lost {counted(more, 'example')} that it selected; explain shows why.")
    return [Problem(kind="examples", message=message) for message in messages]


def _size(concept: Concept, rows: int, selected: int, tolerance: float) -> list[Problem]:
    """A jump is more than noise, and more than the rest of the table grew or shrank."""
    then = concept.report
    if not then.rows:
        return []
    growth = (max(rows - selected, 0) + 1) / (max(then.rows - then.selected, 0) + 1)

    def far_from(expected: float) -> bool:
        least, most = sorted((expected, selected))
        return most > (1 + tolerance) * least and (most - least > 2 * sqrt(least) + 1 or not selected)

    if far_from(then.selected) and (far_from(then.selected * growth) or not selected):
        message = (
            f"The size jumped from {then.selected:,} of {counted(then.rows, 'row')} to {selected:,} of "
            f"{rows:,}; look at the new rows, then relearn."
        )
        return [Problem(kind="size", message=message)]
    return []


def _unseen(subject: Subject, column: Column) -> list[Unseen]:
    """Values that learning never saw, among the selected rows, where a condition on the column is open."""
    rule = subject.rule
    if column.role != "category" or not column.values:
        return []
    if not any(is_open(c) for c in rule.conditions() if c.column == column.name):
        return []
    new = rule.having((*rule.clauses, (NoneOf(column.name, tuple(sorted(column.values))),)))
    found = subject.source.within(new).distinct(column.name, _MOST_UNSEEN).to_pylist()
    return [
        Unseen(column=column.name, value=json_cell(entry["value"]), rows=entry["rows"]) for entry in found
    ]
