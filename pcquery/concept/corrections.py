"""What a person changes in a rule: corrections of single rows and values, and edits of the rule itself.

Corrections become clauses, so that the concept stays a CNF (section 4.1 of the paper).
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pcquery.concept.labels import Label, Rows, with_rows
from pcquery.concept.records import ConceptData, Corrections, Report
from pcquery.concept.validity import fits
from pcquery.rules.conditions import Clause, OneOf
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import either, failing, simplify

AnyConcept = TypeVar("AnyConcept", bound=ConceptData)


def corrected(rule: Rule, corrections: Corrections, keys: Sequence[Feature]) -> Rule:
    """Take the banned values and the removed rows out of a rule, and then put the added rows in.

    `keys` are the stored columns that name the added and removed rows.
    """
    known = Rule(features=tuple(keys)) & corrections.bans & rule
    removed = tuple(leaving_out(corrections.removed))
    kept = simplify(known.having(rule.clauses + corrections.bans.clauses + removed))
    return (
        either(kept, known.having(tuple(_only_these(corrections.added))))
        if corrections.added.values
        else kept
    )


def _still_made(rule: Rule, corrections: Corrections) -> Corrections:
    """Return the corrections that an edited rule still makes, whatever rows the table holds."""

    def never(clauses: Iterable[Clause]) -> bool:
        return _is_empty((corrections.bans & rule).having((*rule.clauses, *clauses)))

    def kept(rows: Rows, holds: Callable[[tuple[Clause, ...]], bool]) -> Rows:
        values = tuple(
            row
            for row in rows.values
            if can_name(rule, Rows(rows.columns, (row,)))
            and holds(tuple(_only_these(Rows(rows.columns, (row,)))))
        )
        return Rows(rows.columns, values) if values else Rows()

    added = kept(
        corrections.added, lambda row: all(_is_empty(rule.having((*row, *failing(c)))) for c in rule.clauses)
    )
    bans = tuple(ban for ban in corrections.bans.clauses if never((*failing(ban), *leaving_out(added))))
    return Corrections(added, kept(corrections.removed, never), corrections.bans.having(bans))


def added_rows(concept: ConceptData) -> Rule | None:
    """Return the rule that only the added rows pass, if there are any that the concept can name."""
    added = concept.origin.corrections.added
    keys = Rule(features=tuple(Feature.stored(column, "category") for column in concept.origin.identity))
    known = keys & concept.rule
    return known.having(tuple(_only_these(added))).bare() if added.values and can_name(known, added) else None


def can_name(rule: Rule, rows: Rows) -> bool:
    """Say whether the rule has the features that name these rows, in their types."""
    types = {feature.name: feature.type for feature in rule.features}
    cells: Iterator[tuple[str, Any]] = (
        cell for row in rows.values for cell in zip(rows.columns, row, strict=True)
    )
    return all(name in types and (value is None or fits(value, types[name])) for name, value in cells)


def _is_empty(rule: Rule) -> bool:
    return () in simplify(rule).clauses


def _branches(rows: Rows, depth: int) -> Iterator[tuple[Clause, OneOf]]:
    """Group the rows by their first `depth` cells.

    For each group, yield the clause "the row starts otherwise", and the condition that its next cell is one
    of the group's.
    """
    following = defaultdict(set)
    for row in rows.values:
        following[row[:depth]].add(row[depth])
    for start, cells in following.items():
        otherwise = tuple(
            _among(name, {cell}).negated() for name, cell in zip(rows.columns, start, strict=False)
        )
        yield otherwise, _among(rows.columns[depth], cells)


def _only_these(rows: Rows) -> Iterator[Clause]:
    """Yield the clauses that only these rows pass."""
    return ((*other, among) for depth in range(len(rows.columns)) for other, among in _branches(rows, depth))


def leaving_out(rows: Rows) -> Iterator[Clause]:
    """Yield the clauses that all rows but these pass."""
    return ((*other, among.negated()) for other, among in _branches(rows, len(rows.columns) - 1))


def _among(name: str, cells: set[Any]) -> OneOf:
    return OneOf(name, tuple(sorted(cells - {None})), missing=None in cells)


def with_hashed_cells(concept: AnyConcept) -> AnyConcept:
    return replace(concept, origin=replace(concept.origin, labels=concept.origin.hashed_labels))


def checksum(clauses: Any) -> str:
    """Hash some JSON values. The hash takes 100 for 100.0, as editors of JSON do."""
    text = json.dumps(json.loads(json.dumps(clauses), parse_int=float), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def edited(concept: AnyConcept, rule: Rule) -> AnyConcept:
    """Give the concept another rule, of which nothing has been measured. Later corrections start from it."""
    origin = concept.origin
    corrections = _still_made(rule, origin.corrections)

    def rows_kept(label: Label) -> Rows:
        if label.how != "correction":
            return label.rows
        kept = corrections.added if label.belongs else corrections.removed
        return label.rows.filter(row in kept.values for row in label.rows.values)

    origin = replace(
        origin,
        labels=with_rows(origin.labels, rows_kept),
        bans=corrections.bans,
        steering=origin.steering.honoured_by(rule),
        uncorrected=None if corrections == Corrections() else rule,
        edited=bool(origin.examples.values),
    )
    ranking = replace(concept.ranking, least_score=None)
    return replace(concept, rule=rule, report=Report(), origin=origin, ranking=ranking)
