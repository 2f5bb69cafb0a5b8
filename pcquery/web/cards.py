"""Lay rows and conditions out for the templates, as plain data. Jinja escapes all of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.curate.bound import BoundConcept
from pcquery.curate.refine.editing import can_move
from pcquery.curate.results import Row
from pcquery.data.profile.column_names import column_named
from pcquery.data.profile.roles import assign_roles
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.expressions import Formula, Summary
from pcquery.rules.expressions.linked import innermost
from pcquery.rules.expressions.texts import UNSPACED
from pcquery.rules.rule import Feature, Rule, whole_text
from pcquery.rules.text import cell_text, printable, tidy
from pcquery.rules.wording import describe_clause, describe_condition
from pcquery.service.drafting import names_of
from pcquery.web.desk import Desk

_MAX_COLUMNS = 30
_MAX_TAGS = 20  # of a cell
_PROSE = 60  # characters, from which a text gets a paragraph of its own

_GIST = 4  # cells


class Piece(NamedTuple):
    text: str
    value: str | None = None  # A piece that has one can be banned, allowed or ignored.
    is_marked: bool = False  # The rule names it.


@dataclass(frozen=True)
class Cell:
    column: str
    pieces: list[Piece]  # A missing value has none.
    is_text: bool  # Its pieces run on, where any other cell's are a list.
    is_prose: bool
    is_title: bool
    is_tested: bool
    fails: bool

    @property
    def has_values(self) -> bool:
        return any(piece.value is not None for piece in self.pieces)


@dataclass(frozen=True)
class Card:
    name: str  # as a step names the row
    title: str
    key: str
    cells: list[Cell]
    reasons: list[str]  # These are the clauses that it fails.
    score: int | None
    mark: str  # This is the kind of the latest step about it.

    @property
    def label(self) -> str:
        prose = next(
            ("".join(piece.text for piece in cell.pieces) for cell in self.cells if cell.is_prose), ""
        )
        text = self.title or prose
        return (text if len(text) <= _PROSE else text[: _PROSE - 1] + "…") or self.key or "this row"

    @property
    def gist(self) -> str:
        """Return a few short cells, by which to tell the row from others of its name."""
        cells = [cell for cell in self.cells if cell.pieces and not (cell.is_text or cell.is_title)]
        cells.sort(key=lambda cell: (not cell.is_tested, not cell.has_values))
        return "".join(
            f" · {printable(cell.column)} {', '.join(piece.text for piece in cell.pieces[:_GIST])}"
            for cell in cells[:_GIST]
        )


def shown_features(bound: BoundConcept) -> list[Feature]:
    """Return a feature for each column that can be shown, in the way in which a rule would read it."""

    def find() -> list[Feature]:
        read = {feature.columns[0].name: feature for feature in assign_roles(bound.sample, key=bound.key)[0]}
        # A column that no rule would name the values of is shown as it is, like a range.
        return [
            read[field.name]
            if field.name in read and read[field.name].role != "range"
            else Feature.stored(column_named(field.name, bound.source.schema), "range")
            for field in bound.source.schema
            if column_type(field) and field.name not in bound.key
        ][:_MAX_COLUMNS]

    return bound.source.once(("shown", bound.key), find)


def cards_of(desk: Desk, rows: pa.Table, scores: Sequence[int] | None = None) -> list[Card]:
    bound, features = desk.bound, shown_features(desk.bound)
    shown, names = bound.shown(rows, features), names_of(rows, desk.draft.identity)
    layout = _Layout(bound.rule, features, bound.titles)
    return [
        layout.card(row, name, scores[place] if scores else None, desk.marks.get(name, ""))
        for place, (row, name) in enumerate(zip(shown, names, strict=True))
    ]


def columns_of(bound: BoundConcept, cards: Sequence[Card], searched: str) -> list[str]:
    """Order the columns of a table of rows: their titles, then those in which a search found its words."""
    words = searched.lower().split()
    found = {
        cell.column
        for card in cards
        for cell in card.cells
        if any(word in piece.text.lower() for piece in cell.pieces for word in words)
    }
    labels = (feature.expression.label for feature in shown_features(bound))
    return sorted(labels, key=lambda name: (name not in bound.titles[:2], name not in found))


class _Layout:
    def __init__(self, rule: Rule, features: Sequence[Feature], titles: Sequence[str]) -> None:
        self.rule, self.labels, self.titles = rule, rule.labels(), titles
        self.order = [feature.expression.label for feature in features]
        self.named = {
            feature.expression.label for feature in (*features, *rule.features) if has_values(feature)
        }
        self.constants: dict[str, set[str]] = {label: set() for label in self.labels.values()}
        self.worded = {
            self.labels[one.name] for one in rule.features if whole_text(one.expression) != one.expression
        }
        for condition in rule.conditions():
            if not isinstance(condition, Range):
                self.constants[self.labels[condition.feature]] |= set(map(str, condition.constants))

    def card(self, row: Row, name: str, score: int | None, mark: str) -> Card:
        failed = [self.rule.clauses[number - 1] for number in row["fails"]]
        failing = {self.labels[condition.feature] for clause in failed for condition in clause}
        columns = dict.fromkeys([*self.order, *row["cells"]])
        return Card(
            name=name,
            title=printable(row["title"]),
            key=", ".join(f"{column} {cell_text(cell)}" for column, cell in row["key"].items()),
            cells=[
                self._cell(column, row["cells"][column], column in failing)
                for column in columns
                if column in row["cells"] and column not in row["key"]
            ],
            reasons=[describe_clause(self.rule, clause) for clause in failed],
            score=score,
            mark=mark,
        )

    def _cell(self, column: str, cell: Any, fails: bool) -> Cell:
        constants, is_prose = self.constants.get(column, set()), isinstance(cell, str) and len(cell) > _PROSE
        is_text = isinstance(cell, str) and (is_prose or column in self.worded)
        if is_text:
            pieces = _marked(cell, constants)
        else:
            values = cell[:_MAX_TAGS] if isinstance(cell, list) else [] if cell is None else [cell]
            pieces = [
                Piece(cell_text(tidy(one)), str(one) if column in self.named else None, str(one) in constants)
                for one in values
            ]
        return Cell(
            column,
            pieces,
            is_text,
            is_prose,
            column in self.titles and not is_prose,
            column in self.constants,
            fails,
        )


def _marked(text: str, words: set[str]) -> list[Piece]:
    """Cut a text into the rule's words and what lies between them."""
    patterns = [
        re.escape(word) if re.match(f"[{UNSPACED}]", word) else rf"(?<![^\W_]){re.escape(word)}(?![^\W_])"
        for word in sorted(filter(None, words), key=len, reverse=True)
    ]
    parts = re.split(f"(?i)({'|'.join(patterns)})", text) if patterns else [text]
    return [
        Piece(part, part.lower(), True)
        if place % 2
        else Piece("\n".join(map(printable, re.split(r"\r?\n", part))))
        for place, part in enumerate(parts)
    ]


def has_values(feature: Feature) -> bool:
    """Tell whether a person can name the feature's values by its label, to ban, allow or ignore one."""
    expression = feature.expression
    return feature.role == "tags" or (
        feature.role == "category"
        and not isinstance(expression, Summary)
        and not isinstance(innermost(expression), Formula)
    )


@dataclass(frozen=True)
class Adjustable:
    """A condition, with what a person can change of it."""

    words: str
    column: str
    values: list[str]
    bounds: dict[str, str]  # `low` and `high`, where it has them


def adjustable(rule: Rule) -> list[Adjustable]:
    def laid_out(condition: Condition) -> Adjustable:
        feature = rule.feature(condition.feature)
        is_range, expression = isinstance(condition, Range), feature.expression
        spelled = expression.spelled if expression.domain else str
        values = list(map(spelled, condition.constants)) if has_values(feature) and not is_range else []
        ends = {end: getattr(condition, end) for end in ("low", "high")} if can_move(condition) else {}
        bounds = {
            end: re.sub(r"(\.0| 00:00:00)$", "", str(bound))
            for end, bound in ends.items()
            if bound is not None
        }
        return Adjustable(describe_condition(rule, condition), expression.label, values, bounds)

    return list(map(laid_out, dict.fromkeys(rule.conditions())))
