"""Putting rows to a person, one at a time, and what they said."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from pcquery.arrow.arrays import column_type
from pcquery.concept.records import Answers, Rows
from pcquery.curate.bound import BoundConcept, Row
from pcquery.curate.references import references
from pcquery.data.profile.roles import CONSTANT, EMPTY, IDENTIFIERS, ROW_NUMBERS, assign_roles, feature_for
from pcquery.errors import InputError

MAX_QUESTIONS = 5_000

Ask = Callable[[Row], bool | Literal["back", "stop"] | None]
Said = Mapping[int, bool | None]  # by a row's place; a skipped row has None


@dataclass(frozen=True)
class Judged:
    """`Answers`, as rows of the table."""

    yes: pa.Table
    no: pa.Table

    @classmethod
    def of(cls, rows: pa.Table, said: Said) -> "Judged":
        places = ([place for place, answer in said.items() if answer is each] for each in (True, False))
        return cls(*(rows.take(pa.array(each, pa.int64())) for each in places))

    @classmethod
    def recalled(cls, bound: BoundConcept, answers: Answers) -> "Judged":
        return cls(bound.recall(answers.yes), bound.recall(answers.no))

    def __len__(self) -> int:
        return len(self.yes) + len(self.no)

    @property
    def rows(self) -> pa.Table:
        return pa.concat_tables([self.yes, self.no])

    def without(self, bound: BoundConcept, rows: pa.Table) -> "Judged":
        return Judged(bound.without(self.yes, rows), bound.without(self.no, rows))

    def then(self, bound: BoundConcept, later: "Judged") -> "Judged":
        """Both, where the later word on a row stands."""
        kept = self.without(bound, later.rows)
        return Judged(pa.concat_tables([kept.yes, later.yes]), pa.concat_tables([kept.no, later.no]))

    def remembered(self, bound: BoundConcept) -> Answers:
        both = bound.remember(self.rows)
        parts = both.values[: len(self.yes)], both.values[len(self.yes) :]
        yes, no = (Rows(both.columns, values).in_order() if values else Rows() for values in parts)
        return Answers(yes=yes, no=no)


def check_questions(count: int) -> None:
    if not (isinstance(count, int) and count > 0):
        raise InputError(f"questions cannot be {count!r}; give a whole number of 1 or more.")


def interview(ask: Ask, rows: Sequence[Row], following: Callable[[Said], int | None], most: int) -> Said:
    """Ask about the row that follows from what was said so far. Ctrl-C only ends the asking."""
    said: dict[int, bool | None] = {}
    with suppress(KeyboardInterrupt):
        while len(said) < most and (place := following(said)) is not None:
            answer = ask(rows[place])
            if answer is None or isinstance(answer, bool | np.bool_):
                said[place] = None if answer is None else bool(answer)
            elif answer == "stop":
                break
            elif answer != "back":
                raise InputError(f"ask returned {answer!r}; return True, False, None, 'back' or 'stop'.")
            elif said:
                said.popitem()
    return said


def as_questions(bound: BoundConcept, name: str, rows: pa.Table) -> list[Row]:
    """Each row with enough to judge it by: what the rule and the score read, and then its other cells."""
    score = bound.ranked and bound.ranked.score
    usable, left_out = assign_roles(bound.sample, key=bound.key, exclude=[*bound.excluded, *bound.titles])
    dull = ("excluded", "the key", EMPTY, CONSTANT, IDENTIFIERS, ROW_NUMBERS)
    others = [bound.sample.schema.field(column) for column, why in left_out if why not in dull]
    texts = [feature_for(each, role="category") for each in others if column_type(each) == "text"]
    shown = bound.shown(rows, [*texts, *(score.card.features if score else ()), *usable])
    return [row | {"reference": each} for row, each in zip(shown, references(bound, name, rows), strict=True)]


def random_rows(bound: BoundConcept, count: int, without: pa.Table, seed: int) -> pa.Table:
    """Up to so many rows of the view, other than these, in a random order."""
    wanted = 2 * (count + len(without)) + 50  # a sample has only about the size that is asked for
    rows = bound.in_order(bound.without(bound.members.sample(wanted, seed, bound.key), without))
    return rows.take(np.random.default_rng(seed).permutation(len(rows))[:count])


def spoken_of(bound: BoundConcept) -> pa.Table:
    """The rows that the rule was fitted to. They cannot show how good it is on others."""
    origin = bound.concept.origin
    told = origin.negatives, origin.corrections.added, origin.answers.yes, origin.answers.no
    return pa.concat_tables([bound.examples, *map(bound.recall, told)])
