"""Correcting a concept, and learning it again with what a person has said."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.expressions import feature_values
from pcquery.arrow.mask import passing
from pcquery.concept.concept import Concept
from pcquery.concept.records import Corrections, Origin, Rows
from pcquery.concept.summary import matching_lines
from pcquery.errors import InputError, suggestion, warn
from pcquery.features.names import resolve
from pcquery.features.roles import assign_roles, feature_for
from pcquery.learning import pipeline
from pcquery.logic.columns import Value
from pcquery.logic.conditions import HasAny, OneOf
from pcquery.logic.expressions import SplitText
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.text import counted, literal
from pcquery.matching.examples import match_examples, remember
from pcquery.review.bound import BoundConcept, Row
from pcquery.review.change import Change, change
from pcquery.review.corrections import corrected
from pcquery.views.catalog import Views


@dataclass(frozen=True, kw_only=True)
class Refinement:
    """What a person asks of `Database.refine`, which describes each field."""

    remove: Sequence[Any] = ()
    add: Sequence[Any] = ()
    never: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    more: Any = None
    not_like: Sequence[Any] = ()
    relearn: bool = False
    ask: Callable[[Row], bool | None] | None = None
    questions: int = 10
    encoding: str | None = None
    undo: bool = False
    dry_run: bool = False
    force: bool = False

    def corrects(self) -> bool:
        named = self.remove or self.add or self.never or self.not_like
        return bool(named or self.relearn or self.ask or self.more is not None)


def several(given: Any) -> list[Any]:
    """One key or value, or a list of them. A composite key is a tuple within a list."""
    return list(given) if isinstance(given, list | tuple | set | range) else [given]


def refine_view(views: Views, name: str, request: Refinement) -> Change:
    if request.undo == request.corrects():
        raise InputError("Give at least one correction, or else undo and nothing more.")
    before = views.concept(name)
    source = views.tables.source(before.origin.table)
    after = views.previous(name) if request.undo else refined(BoundConcept(source, before), request)
    insists = request.undo or request.dry_run or request.force
    if before.report.beyond_chance and not (after.report.beyond_chance or insists):
        raise InputError(
            "The new rule is no better than chance, so the old one stands; add examples, or --force."
        )
    result = change(source, before, after, saved=not request.dry_run and (request.undo or after != before))
    if result["saved"] and request.undo:
        views.undo(name)
    elif result["saved"]:
        views.update(name, after, was=before)
    return result


def refined(bound: BoundConcept, request: Refinement) -> Concept:
    concept = bound.concept
    added, removed, unlike = (_named(bound, keys) for keys in (request.add, request.remove, request.not_like))
    if len(bound.without(added, pa.concat_tables([removed, unlike]))) < len(added):
        raise InputError("The same row cannot be both added and removed; choose one.")
    bans = _bans(bound, request.never)
    yes, no = _answers(bound, request)
    liked, unlike = pa.concat_tables([_more(bound, request), yes]), pa.concat_tables([unlike, no])

    learned = replace(concept, rule=concept.origin.uncorrected or concept.rule)
    if request.relearn or len(liked) or len(unlike):
        learned = pipeline.relearn(bound.source, _taught(bound, liked, unlike))

    before = concept.origin.corrections
    corrections = Corrections(
        added=_updated(bound, before.added, added, pa.concat_tables([removed, unlike])),
        removed=_updated(bound, before.removed, removed, pa.concat_tables([added, liked])),
        bans=bans,
    )
    return _measured(bound, learned, corrections)


def _measured(bound: BoundConcept, learned: Concept, corrections: Corrections) -> Concept:
    """The learned concept with its corrections, and with counts that are true of the corrected rule."""
    if corrections == Corrections():
        return learned
    names = {*corrections.added.columns, *corrections.removed.columns}
    keys = [feature_for(bound.source.schema.field(name), role="category") for name in sorted(names)]
    rule = corrected(learned.rule, corrections, keys)
    origin = replace(learned.origin, uncorrected=learned.rule, corrections=corrections)
    after = BoundConcept(bound.source, Concept(rule, learned.report, origin))
    report = replace(
        learned.report,
        rows=after.population.count(),
        selected=bound.source.within(rule).count(),
        examples=len(after.examples),
        covered=passing(rule, after.examples).to_pylist().count(True),
    )
    return Concept(rule, report, origin)


def _named(bound: BoundConcept, keys: Sequence[Any]) -> pa.Table:
    return bound.find(keys) if keys else bound.nothing


def _more(bound: BoundConcept, request: Refinement) -> pa.Table:
    if request.more is None:
        return bound.nothing
    found = match_examples(bound.source, request.more, bound.concept.origin.key, encoding=request.encoding)
    if found.matching.missed or found.matching.ambiguous:
        warn("; ".join(text for _, text in matching_lines("", found.matching)) + ".")
    return found.rows


def _answers(bound: BoundConcept, request: Refinement) -> tuple[pa.Table, pa.Table]:
    """The rows that the person says belong, and those that they say do not."""
    if request.ask is None:
        return bound.nothing, bound.nothing
    if not (isinstance(request.questions, int) and request.questions > 0):
        raise InputError(f"questions cannot be {request.questions!r}; give a whole number of 1 or more.")
    _check_learnable(bound.examples)
    rows = pipeline.informative_rows(bound.source, bound.concept, request.questions)
    excluded = [name for name in bound.options.exclude if name in rows.schema.names]
    telling, _ = assign_roles(bound.sample, key=bound.key, exclude=[*excluded, *bound.titles])
    answers = pa.array([request.ask(row) for row in bound.shown(rows, telling)], pa.bool_())
    return rows.filter(answers), rows.filter(pc.invert(answers))


def _taught(bound: BoundConcept, liked: pa.Table, unlike: pa.Table) -> Origin:
    """The origin with more examples and negatives. The latest word on a row stands."""
    origin = bound.concept.origin
    if lost := bound.lost(origin.examples):
        warn(f"The table no longer holds {counted(len(lost), 'example')}, so the concept forgets them.")
    examples = bound.without(pa.concat_tables([bound.without(bound.examples, liked), liked]), unlike)
    negatives = bound.without(bound.recall(origin.negatives), pa.concat_tables([liked, unlike]))
    _check_learnable(examples)
    return replace(
        origin,
        examples=remember(examples, origin.key),
        negatives=remember(pa.concat_tables([negatives, unlike]), origin.key),
    )


def _check_learnable(examples: pa.Table) -> None:
    if not len(examples):
        raise InputError("This concept has no examples in the table to learn from; give some with --more.")


def _updated(bound: BoundConcept, rows: Rows, joining: pa.Table, leaving: pa.Table) -> Rows:
    """A stored correction keeps a row's key, even while the table does not hold that row."""
    if not rows.values and not len(joining):
        return Rows()
    key = rows.columns or bound.key or tuple(bound.titles)
    if not key:
        raise InputError("This table has no key to tell one row by; learn with --key, or use --never.")
    values = dict.fromkeys((*rows.values, *remember(joining, key).values))
    gone = set(remember(leaving, key).values)
    kept = tuple(row for row in values if row not in gone)
    return Rows(key, kept) if kept else Rows()


def _bans(bound: BoundConcept, never: Mapping[str, Sequence[Any]]) -> Rule:
    bans = bound.concept.origin.corrections.bans
    for name, given in never.items():
        column = resolve(name, bound.source.schema)
        feature = _banned_feature(bound, column)
        for value in (_typed(bound, feature, each) for each in given):
            has = (
                HasAny(feature.name, (str(value),))
                if feature.role == "tags"
                else OneOf(feature.name, (value,))
            )
            if not bound.source.within(Rule.single(has, feature)).count():
                seen = feature_values(feature, bound.sample)
                known = (seen.flatten() if feature.role == "tags" else seen).unique().drop_null().to_pylist()
                step = suggestion(str(value), map(str, known), "the ban holds for later rows.")
                warn(f"No row has {literal(value)} in {column!r} yet; {step}")
            bans &= Rule.single(has.negated(), feature)
    return simplify(bans)


def _banned_feature(bound: BoundConcept, column: str) -> Feature:
    """The column as the rule reads it, as tags if it can, since a ban on a tag reaches further."""
    known = (*bound.rule.features, *bound.concept.origin.corrections.bans.features)
    if found := [feature for feature in known if feature.expression.label == column]:
        return max(found, key=lambda feature: feature.role == "tags")
    return feature_for(
        bound.source.schema.field(column), bound.sample[column], bound.options.roles.get(column)
    )


def _typed(bound: BoundConcept, feature: Feature, given: Any) -> Value:
    """A value as it was typed, in the type of the feature's values."""
    label = feature.expression.label
    if feature.role == "tags":
        if isinstance(feature.expression, SplitText) and feature.expression.separator in str(given):
            raise InputError(f"{given!r} is more than one tag of {label!r}; ban each by itself.")
        return str(given).strip(" ")
    kind = feature_values(feature, bound.nothing).type
    try:
        value = pa.scalar(given).cast(pa.float64() if pa.types.is_floating(kind) else kind).as_py()
    except (pa.ArrowException, OverflowError):
        value = None
    if value is None or value != value:
        raise InputError(f"{given!r} cannot be a value of the {feature.type} column {label!r}; check it.")
    return value
