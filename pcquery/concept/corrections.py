"""A person's corrections as clauses, so that the concept stays a CNF (section 4.1 of the paper)."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pcquery.concept.records import Corrections, Rows
from pcquery.concept.validity import fits
from pcquery.rules.algebra import either, failing
from pcquery.rules.conditions import Clause, OneOf
from pcquery.rules.features import Feature
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import simplify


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
