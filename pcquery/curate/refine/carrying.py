"""Carrying what a person has said of one version of a concept over to the version that takes its place."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import PurePath

from pcquery.concept.concept import Concept
from pcquery.concept.labels import GIVEN, Label, Labels, Rows, append, select
from pcquery.concept.records import Origin
from pcquery.concept.summary import corrections_text
from pcquery.curate.bound import BoundConcept
from pcquery.curate.following import followed
from pcquery.curate.labelling import with_labels
from pcquery.curate.refine.correcting import with_corrections
from pcquery.data.examples.events import Events
from pcquery.data.examples.hashes import with_cells_found
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import option, warn
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.text import counted


def has_corrections(concept: Concept) -> bool:
    """Say whether a person has said anything of a concept, besides the lists that it was learned from."""
    return bool(concept.origin.bans.clauses or concept.origin.steering or _spoken(concept.origin.labels))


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
    steering = earlier.origin.steering.then(origin.steering)
    if spoken or set(bans.clauses) != set(origin.bans.clauses) or steering != origin.steering:
        origin = replace(
            origin, bans=bans, steering=steering, events=_with_dates_of(spoken, earlier.origin, origin)
        )
        origin = with_labels(bound, origin, _merged(bound, spoken, name))
        kept = f"The new rule keeps what was said of {name!r} ({_inventory(earlier)})"
        warn(f"{kept}; {option('fresh', True)} drops that.")
    elif not select(origin.labels, ["more", "answer"], False):  # A rewritten rule may let those back in.
        return concept
    return with_corrections(bound, replace(concept, rule=origin.uncorrected or concept.rule, origin=origin))


def _with_dates_of(spoken: list[Label], earlier: Origin, origin: Origin) -> Rows:
    """Return a dated concept's events, with those of the further examples that it takes over."""
    if not origin.events.values or earlier.key != origin.key:
        return origin.events
    more = {row for label in spoken if label.how == "more" for row in label.rows.values}
    carried = {key: moment for key, moment in Events.of(earlier).moments.items() if key in more}
    return Events(origin.key, carried | Events.of(origin).moments).stored()


def _merged(bound: BoundConcept, spoken: list[Label], name: str) -> Labels:
    """Join these labels with the concept's own, in the order in which they were given."""
    own = bound.concept.origin.labels
    carried = [part for label in spoken for part in _for_a_new_rule(bound, label)]
    labels = select(own, ["list"])
    for label in sorted([*carried, *_spoken(own)], key=lambda label: label.time):
        labels = append(labels, label, _is_same_row(bound, label.rows))
    for belongs in True, False:
        if len({label.rows.columns for label in select(labels, ["correction"], belongs)}) > 1:
            raise InputError(f"The corrections of {name!r} name rows by another key; {_advice()}.")
    return labels


def _for_a_new_rule(bound: BoundConcept, label: Label) -> Iterator[Label]:
    """Fit a yes to a rule that was learned without it.

    A row that is among the new examples stays one. Other further examples wait for the next relearning.
    """
    if not label.belongs or label.how not in ("more", "answer"):
        yield label
        return
    others = _without(bound, label.rows, select(bound.concept.origin.labels, GIVEN, True))
    examples = label.rows.filter(not other for other in _is_same_row(bound, others)(label.rows))
    yield replace(label, how="more", rows=examples, set_aside=False)
    yield replace(label, rows=others, set_aside=label.how == "more")


def with_later_answers(previous: Concept, undone: Concept, source: Source) -> Concept:
    """Give the version that an undo brings back the answers that were given since.

    It has not learned from them, so they wait with those of the audits, and change none of its rows.
    """
    if previous.origin.table != undone.origin.table:
        return previous
    bound, labels = BoundConcept(source, replace(previous, rule=Rule())), previous.origin.labels
    for label in select(undone.origin.labels, ["answer", "audit"]):
        rows = _without(bound, label.rows, select(labels, ["answer", "audit"], label.belongs))
        labels = append(labels, replace(label, how="audit", rows=rows), _is_same_row(bound, rows))
    return replace(previous, origin=replace(previous.origin, labels=labels))


def _spoken(labels: Labels) -> Labels:
    return tuple(label for label in labels if label.how != "list")


def _without(bound: BoundConcept, rows: Rows, labels: Labels) -> Rows:
    """Drop the rows that have one of these labels."""
    for label in labels:
        rows = rows.filter(not same for same in _is_same_row(bound, label.rows)(rows))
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
    parts = corrections_text(concept.origin), rows and f"{counted(rows, 'row')} judged"
    return ", ".join(str(part) for part in parts if part) or "further examples"


def _advice() -> str:
    return f"choose another name, or drop them with {option('fresh', True)}"
