"""A concept whose rule a person has rewritten, in its document or as SQL.

A person's corrections as clauses, so that the concept stays a CNF (section 4.1 of the paper).
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from pcquery.concept.records import ConceptData, Corrections, Report, Rows
from pcquery.concept.validity import fits
from pcquery.rules.conditions import Clause, OneOf
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import either, failing, simplify


def corrected(rule: Rule, corrections: Corrections, keys: Sequence[Feature]) -> Rule:
    """The rule without what was banned or removed, and then with what was added.

    `keys` are the stored columns by which the added and removed rows are told.
    """
    known = Rule(features=tuple(keys)) & corrections.bans & rule
    removed = tuple(leaving_out(corrections.removed))
    kept = simplify(known.having(rule.clauses + corrections.bans.clauses + removed))
    return either(kept, known.having(tuple(_only(corrections.added)))) if corrections.added.values else kept


def honoured(rule: Rule, corrections: Corrections) -> Corrections:
    """The corrections that a rule still makes, whatever rows there are, after a person has edited it."""

    def never(clauses: Iterable[Clause]) -> bool:
        return _is_empty((corrections.bans & rule).having((*rule.clauses, *clauses)))

    def kept(rows: Rows, holds: Callable[[tuple[Clause, ...]], bool]) -> Rows:
        values = tuple(
            row
            for row in rows.values
            if can_name(rule, Rows(rows.columns, (row,))) and holds(tuple(_only(Rows(rows.columns, (row,)))))
        )
        return Rows(rows.columns, values) if values else Rows()

    added = kept(
        corrections.added, lambda row: all(_is_empty(rule.having((*row, *failing(c)))) for c in rule.clauses)
    )
    bans = tuple(ban for ban in corrections.bans.clauses if never((*failing(ban), *leaving_out(added))))
    return Corrections(added, kept(corrections.removed, never), corrections.bans.having(bans))


def can_name(rule: Rule, rows: Rows) -> bool:
    """Whether the rule has the features by which these rows are told, in their types."""
    types = {feature.name: feature.type for feature in rule.features}
    cells = (cell for row in rows.values for cell in zip(rows.columns, row, strict=True))
    return all(name in types and (value is None or fits(value, types[name])) for name, value in cells)


def _is_empty(rule: Rule) -> bool:
    return () in simplify(rule).clauses


def _branches(rows: Rows, depth: int) -> Iterator[tuple[Clause, OneOf]]:
    """For each run of first cells: "the row starts otherwise", and the cells that follow in these rows."""
    following = defaultdict(set)
    for row in rows.values:
        following[row[:depth]].add(row[depth])
    for start, cells in following.items():
        otherwise = tuple(
            _among(name, {cell}).negated() for name, cell in zip(rows.columns, start, strict=False)
        )
        yield otherwise, _among(rows.columns[depth], cells)


def _only(rows: Rows) -> Iterator[Clause]:
    return ((*other, among) for depth in range(len(rows.columns)) for other, among in _branches(rows, depth))


def leaving_out(rows: Rows) -> Iterator[Clause]:
    return ((*other, among.negated()) for other, among in _branches(rows, len(rows.columns) - 1))


def _among(name: str, cells: set[Any]) -> OneOf:
    return OneOf(name, tuple(sorted(cells - {None})), missing=None in cells)


AnyConcept = TypeVar("AnyConcept", bound=ConceptData)


def checksum(clauses: Any) -> str:
    """Of a rule's clauses as JSON values. It takes 100 for 100.0, as editors of JSON do."""
    text = json.dumps(json.loads(json.dumps(clauses), parse_int=float), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def edited(concept: AnyConcept, rule: Rule) -> AnyConcept:
    """With another rule, of which nothing has been measured. Later corrections start from that rule."""
    origin = concept.origin
    corrections = honoured(rule, origin.corrections)
    origin = replace(
        origin,
        uncorrected=None if corrections == Corrections() else rule,
        corrections=corrections,
        edited=bool(origin.examples.values),
    )
    ranking = replace(concept.ranking, least_score=None)
    return replace(concept, rule=rule, report=Report(), origin=origin, ranking=ranking)


def with_edits_noticed(concept: AnyConcept) -> AnyConcept:
    """Release 0.1 wrote neither a checksum nor the table's columns, so an edit shows as a contradiction."""
    return (
        edited(concept, concept.rule)
        if not concept.origin.columns and _contradicts_itself(concept)
        else concept
    )


def _contradicts_itself(concept: ConceptData) -> bool:
    """The corrections lead to the rule. The default method lists the rule that it chose among the others."""
    origin, others = concept.origin, concept.report.alternatives
    if origin.uncorrected is not None:
        named = {*origin.corrections.added.columns, *origin.corrections.removed.columns}
        keys = [each for each in concept.rule.features if each.name in named]
        if not all(
            can_name(concept.rule, rows) for rows in (origin.corrections.added, origin.corrections.removed)
        ):
            return True
        if corrected(origin.uncorrected, origin.corrections, keys).clauses != concept.rule.clauses:
            return True
    if not others or origin.negatives.values or origin.options is None or origin.options.method != "contrast":
        return False
    learned = origin.uncorrected or concept.rule
    return bool(learned.clauses) and all(other.rule.clauses != learned.clauses for other in others)
