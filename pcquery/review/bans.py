"""Values and tags that a person never wants, as clauses."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from pcquery.arrow.expressions import feature_values
from pcquery.errors import InputError, suggestion, warn
from pcquery.features.names import resolve
from pcquery.features.roles import feature_for
from pcquery.logic.columns import Value
from pcquery.logic.conditions import HasAny, OneOf
from pcquery.logic.expressions import SplitText
from pcquery.logic.features import Feature
from pcquery.logic.rule import Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.text import literal
from pcquery.review.bound import BoundConcept


def with_bans(bound: BoundConcept, never: Mapping[str, Sequence[Any]]) -> Rule:
    """The concept's bans, and these."""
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
