"""Correcting a concept, and learning it again with what a person has said."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import cells
from pcquery.arrow.mask import passing
from pcquery.concept.concept import Concept
from pcquery.concept.records import Corrections, Origin, Rows
from pcquery.concept.summary import matched
from pcquery.errors import InputError, PCQueryWarning, suggestion
from pcquery.features.roles import assign_roles, describe_column, resolve
from pcquery.learning import pipeline
from pcquery.logic.algebra import negate
from pcquery.logic.columns import Column, Value
from pcquery.logic.conditions import HasAny, OneOf, Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.wording import counted, literal
from pcquery.matching.examples import match_examples, remember
from pcquery.review.bound import Row, Subject
from pcquery.review.corrections import corrected


@dataclass(frozen=True, kw_only=True)
class Wishes:
    remove: Sequence[Any] = ()
    add: Sequence[Any] = ()
    never: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    more: Any = None
    not_like: Sequence[Any] = ()
    relearn: bool = False
    ask: Callable[[Row], bool | None] | None = None
    questions: int = 10
    encoding: str | None = None

    def any(self) -> bool:
        named = self.remove or self.add or self.never or self.not_like
        return bool(named or self.relearn or self.ask or self.more is not None)


def refined(subject: Subject, wishes: Wishes) -> Concept:
    concept = subject.concept
    added, removed, unlike = (_named(subject, keys) for keys in (wishes.add, wishes.remove, wishes.not_like))
    if len(subject.without(added, pa.concat_tables([removed, unlike]))) < len(added):
        raise InputError("The same row cannot be both added and removed; choose one.")
    bans = _bans(subject, wishes.never)
    yes, no = _answers(subject, wishes)
    liked, unlike = pa.concat_tables([_more(subject, wishes), yes]), pa.concat_tables([unlike, no])

    learned = replace(concept, rule=concept.origin.uncorrected or concept.rule)
    if wishes.relearn or len(liked) or len(unlike):
        learned = pipeline.relearn(subject.source, _taught(subject, liked, unlike))

    before = concept.origin.corrections
    corrections = Corrections(
        added=_updated(subject, before.added, added, pa.concat_tables([removed, unlike])),
        removed=_updated(subject, before.removed, removed, pa.concat_tables([added, liked])),
        bans=bans,
    )
    return _measured(subject, learned, corrections)


def _measured(subject: Subject, learned: Concept, corrections: Corrections) -> Concept:
    """The learned concept with its corrections, and with counts that are true of the corrected rule."""
    if corrections == Corrections():
        return learned
    names = {*corrections.added.columns, *corrections.removed.columns}
    keys = [describe_column(subject.source.schema.field(name), role="category") for name in sorted(names)]
    rule = corrected(learned.rule, corrections, keys)
    origin = replace(learned.origin, uncorrected=learned.rule, corrections=corrections)
    after = Subject(subject.source, Concept(rule, learned.report, origin))
    report = replace(
        learned.report,
        rows=after.population.count(),
        selected=subject.source.within(rule).count(),
        examples=len(after.examples),
        covered=passing(rule, after.examples).to_pylist().count(True),
    )
    return Concept(rule, report, origin)


def _named(subject: Subject, keys: Sequence[Any]) -> pa.Table:
    return subject.find(keys) if keys else subject.nothing


def _more(subject: Subject, wishes: Wishes) -> pa.Table:
    if wishes.more is None:
        return subject.nothing
    found = match_examples(subject.source, wishes.more, subject.concept.origin.key, encoding=wishes.encoding)
    if found.matching.missed or found.matching.ambiguous:
        _warn("; ".join(text for _, text in matched("", found.matching)) + ".")
    return found.rows


def _answers(subject: Subject, wishes: Wishes) -> tuple[pa.Table, pa.Table]:
    """The rows that the person says belong, and those that they say do not."""
    if wishes.ask is None:
        return subject.nothing, subject.nothing
    if not (isinstance(wishes.questions, int) and wishes.questions > 0):
        raise InputError(f"questions cannot be {wishes.questions!r}; give a whole number of 1 or more.")
    _check_learnable(subject.examples)
    rows = pipeline.informative_rows(subject.source, subject.concept, wishes.questions)
    excluded = [
        name for name in subject.concept.origin.options.get("exclude", ()) if name in rows.schema.names
    ]
    telling, _ = assign_roles(subject.sample, key=subject.key, exclude=[*excluded, *subject.titles])
    answers = pa.array([wishes.ask(row) for row in subject.shown(rows, telling)], pa.bool_())
    return rows.filter(answers), rows.filter(pc.invert(answers))


def _taught(subject: Subject, liked: pa.Table, unlike: pa.Table) -> Origin:
    """The origin with more examples and negatives. The latest word on a row stands."""
    origin = subject.concept.origin
    if lost := subject.lost(origin.examples):
        _warn(f"The table no longer holds {counted(len(lost), 'example')}, so the concept forgets them.")
    examples = subject.without(pa.concat_tables([subject.without(subject.examples, liked), liked]), unlike)
    negatives = subject.without(subject.recall(origin.negatives), pa.concat_tables([liked, unlike]))
    _check_learnable(examples)
    return replace(
        origin,
        examples=remember(examples, origin.key),
        negatives=remember(pa.concat_tables([negatives, unlike]), origin.key),
    )


def _check_learnable(examples: pa.Table) -> None:
    if not len(examples):
        raise InputError("This concept has no examples in the table to learn from; give some with --more.")


def _updated(subject: Subject, rows: Rows, joining: pa.Table, leaving: pa.Table) -> Rows:
    """A stored correction keeps a row's key, even while the table does not hold that row."""
    if not rows.values and not len(joining):
        return Rows()
    key = rows.columns or subject.key or tuple(subject.titles)
    if not key:
        raise InputError("This table has no key to tell one row by; learn with --key, or use --never.")
    values = dict.fromkeys((*rows.values, *remember(joining, key).values))
    gone = set(remember(leaving, key).values)
    kept = tuple(row for row in values if row not in gone)
    return Rows(key, kept) if kept else Rows()


def _bans(subject: Subject, never: Mapping[str, Sequence[Any]]) -> Rule:
    bans = subject.concept.origin.corrections.bans
    for name, given in never.items():
        column = _described(subject, resolve(name, subject.source.schema))
        for value in (_typed(subject, column, each) for each in given):
            has = (
                HasAny(column.name, (str(value),)) if column.role == "tags" else OneOf(column.name, (value,))
            )
            if not subject.source.within(Rule(((has,),), (column,))).count():
                seen = cells(column, subject.sample[column.name])
                known = (seen.flatten() if column.role == "tags" else seen).unique().drop_null().to_pylist()
                step = suggestion(str(value), map(str, known), "the ban holds for later rows.")
                _warn(f"No row has {literal(value)} in {column.name!r} yet; {step}")
            bans &= Rule(((negate(has),),), (column,))
    return simplify(bans)


def _described(subject: Subject, name: str) -> Column:
    origin = subject.concept.origin
    for column in (*subject.rule.columns, *origin.corrections.bans.columns):
        if column.name == name:
            return column
    role = origin.options.get("roles", {}).get(name)
    return describe_column(subject.source.schema.field(name), subject.sample[name], role)


def _typed(subject: Subject, column: Column, given: Any) -> Value:
    """A value as it was typed, in the type of the column's cells."""
    if column.role == "tags":
        if column.separator and column.separator in str(given):
            raise InputError(f"{given!r} is more than one tag of {column.name!r}; ban each by itself.")
        return str(given).strip(" ")
    kind = cells(column, subject.nothing[column.name]).type
    try:
        value = pa.scalar(given).cast(pa.float64() if pa.types.is_floating(kind) else kind).as_py()
    except (pa.ArrowException, OverflowError):
        value = None
    if value is None or value != value:
        raise InputError(
            f"{given!r} cannot be a value of the {column.type} column {column.name!r}; check it."
        )
    return value


def _warn(message: str) -> None:
    warnings.warn(message, PCQueryWarning, stacklevel=4)
