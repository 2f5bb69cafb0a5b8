"""Carrying what a person has said of one version of a concept over to the version that takes its place."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import PurePath

from pcquery.concept.concept import Concept
from pcquery.concept.labels import GIVEN, Label, Labels, Rows, append, select, with_rows
from pcquery.concept.summary import corrections_text
from pcquery.curate.bound import BoundConcept
from pcquery.curate.following import followed
from pcquery.curate.labelling import with_labels
from pcquery.curate.refine.correcting import with_corrections
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import option, warn
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import counted


def has_corrections(concept: Concept) -> bool:
    """Say whether a person has said anything of a concept, besides the lists that it was learned from."""
    return bool(concept.origin.bans.clauses or _spoken(concept.origin.labels))


def carried_over(earlier: Concept, name: str, concept: Concept, source: Source) -> Concept:
    """Give a concept the bans, corrections and answers of the `earlier` one, which is kept under this name.

    Where both speak of a row, the later word stands. A list is never the later word, since reading it again
    says nothing new.
    """
    _check_same_rows(earlier, name, source)
    is_same_table = earlier.origin.table == source.name
    earlier = followed(earlier, source) if is_same_table else with_cells_found(earlier, source)
    bound = BoundConcept(source, concept := with_cells_found(concept, source))
    origin = concept.origin
    bans = simplify(earlier.origin.bans & origin.bans)
    spoken = [label for label in _spoken(earlier.origin.labels) if label not in origin.labels]
    spoken = list(with_rows(_unlearned(spoken), lambda label: _not_listed(bound, label)))
    if not spoken and set(bans.clauses) == set(origin.bans.clauses):
        return concept
    labels = tuple(label for label in origin.labels if label.how == "list")
    for label in sorted([*spoken, *_spoken(origin.labels)], key=lambda label: label.time):
        labels = append(labels, label, _is_same_row(bound, label.rows))
    if any(
        len({one.rows.columns for one in select(labels, ["correction"], verdict)}) > 1
        for verdict in (True, False)
    ):
        raise InputError(
            f"The corrections of {name!r} name rows by another key than this concept's; {_advice()}."
        )
    warn(
        f"The new rule keeps what was said of {name!r} ({_inventory(earlier)}); "
        f"{option('fresh', True)} drops that."
    )
    origin = with_labels(bound, replace(origin, bans=bans), labels)
    return with_corrections(bound, replace(concept, rule=origin.uncorrected or concept.rule, origin=origin))


def with_later_answers(previous: Concept, undone: Concept, source: Source) -> Concept:
    """Give the version that an undo brings back the answers that were given since.

    It has not learned from them, so they wait with those of the audits, and change none of its rows.
    """
    if previous.origin.table != undone.origin.table:
        return previous
    bound, labels = BoundConcept(source, replace(previous, rule=Rule())), previous.origin.labels
    for label in select(undone.origin.labels, ["answer", "audit"]):
        rows = label.rows
        for known in select(labels, ["answer", "audit"], label.belongs):
            rows = rows.filter(not same for same in _is_same_row(bound, known.rows)(rows))
        labels = append(labels, replace(label, how="audit", rows=rows), _is_same_row(bound, rows))
    return replace(previous, origin=replace(previous.origin, labels=labels))


def _spoken(labels: Labels) -> Labels:
    return tuple(label for label in labels if label.how != "list")


def _unlearned(labels: list[Label]) -> Labels:
    """Set further examples aside until the next relearning, since the new rule was learned without them."""
    return tuple(replace(one, set_aside=True) if one.how == "more" and one.belongs else one for one in labels)


def _not_listed(bound: BoundConcept, label: Label) -> Rows:
    """Drop the rows of a yes that the concept has as examples already."""
    rows = label.rows
    if label.belongs and label.how in ("more", "answer"):
        for examples in select(bound.concept.origin.labels, GIVEN, True):
            rows = rows.filter(not same for same in _is_same_row(bound, examples.rows)(rows))
    return rows


def _is_same_row(bound: BoundConcept, rows: Rows) -> Callable[[Rows], list[bool]]:
    """Return a test for being one of these rows. It asks the table only about rows named by other columns."""
    known, fetched = set(rows.values), cache(lambda: bound.recall(rows))

    def test(others: Rows) -> list[bool]:
        if others.columns == rows.columns:
            return [row in known for row in others.values]
        return bound.finds_in(others, fetched())

    return test


def _check_same_rows(earlier: Concept, name: str, source: Source) -> None:
    """Refuse a table that has neither the name nor the columns of the one that was corrected."""
    table = earlier.origin.table
    has_columns = {column for column, _ in earlier.origin.columns} <= set(source.schema.names)
    if not has_columns and PurePath(table).stem.casefold() != PurePath(source.name).stem.casefold():
        raise InputError(
            f"The corrections and answers of {name!r} are about {table!r}, and the new rule is about "
            f"{source.name!r}; {_advice()}."
        )


def _inventory(concept: Concept) -> str:
    others = select(concept.origin.labels, ["more", "answer", "audit"])
    rows = sum(len(label.rows.values) for label in others)
    parts = corrections_text(concept.origin.corrections), rows and f"{counted(rows, 'row')} judged"
    return ", ".join(str(part) for part in parts if part) or "further examples"


def _advice() -> str:
    return f"choose another name, or drop them with {option('fresh', True)}"
