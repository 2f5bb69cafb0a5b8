"""Values and tags that a person never wants, as clauses."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.cells import column_type
from pcquery.arrow.expressions import feature_values, values_of
from pcquery.concept.options import Options
from pcquery.errors import InputError, suggestion, warn
from pcquery.features.choice import choose_features, formulas
from pcquery.features.names import folded
from pcquery.features.roles import IDENTIFIERS, NAMES, PATHS, PROSE, examine, feature_for
from pcquery.logic.columns import Value
from pcquery.logic.conditions import HasAny, OneOf
from pcquery.logic.expressions import SplitText
from pcquery.logic.expressions.cells import Field, StoredColumn
from pcquery.logic.expressions.dates import DatePart
from pcquery.logic.expressions.texts import TextPieces
from pcquery.logic.features import Feature
from pcquery.logic.patterns import lowered
from pcquery.logic.rule import Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.text import literal
from pcquery.review.bound import BoundConcept
from pcquery.sqlgen.recognising import cells_of, derivable


def with_bans(bound: BoundConcept, never: Mapping[str, Sequence[Any]]) -> Rule:
    """The concept's bans, and these."""
    bans = bound.concept.origin.corrections.bans
    for name, given in never.items():
        for each in given:
            feature = _banned_feature(bound, name, each)
            value = _typed(bound, feature, each)
            has = (
                HasAny(feature.name, (str(value),))
                if feature.role == "tags"
                else OneOf(feature.name, (value,))
            )
            if not bound.source.within(Rule.single(has, feature)).count():
                seen = feature_values(feature, bound.sample)
                known = (seen.flatten() if feature.role == "tags" else seen).unique().drop_null().to_pylist()
                step = suggestion(str(value), map(str, known), "the ban holds for later rows.")
                warn(f"No row has {literal(value)} in {feature.expression.label!r} yet; {step}")
            bans &= Rule.single(has.negated(), feature)
    return simplify(bans)


def _banned_feature(bound: BoundConcept, name: str, value: Any) -> Feature:
    """The feature of this name that the value is of. Tags come first, since a ban on one reaches further."""
    known = [*bound.rule.features, *bound.concept.origin.corrections.bans.features]
    known += _other_features(bound, name)
    if not (found := [each for each in known if _is_called(each, name)]):
        labels = [*bound.source.schema.names, *(each.expression.label for each in known)]
        raise InputError(f"There is no column {name!r}; {suggestion(name, labels)}")
    pieces = [each for each in found if isinstance(each.expression, TextPieces)]
    whole = sorted((each for each in found if each not in pieces), key=lambda each: each.role != "tags")
    # One word of a title or of prose means the word, even if some row has nothing else.
    by_pieces = any(each in bound.rule.features for each in pieces) or any(
        _seldom_repeats(bound, each) for each in whole
    )
    for feature in ([*pieces, *whole] if by_pieces else [*whole, *pieces]) if pieces else ():
        seen = feature_values(feature, bound.sample)
        if _as_tag(feature, value) in (seen.flatten() if feature.role == "tags" else seen).to_pylist():
            return feature
    return pieces[0] if pieces and (by_pieces or not whole) else whole[0]


def _seldom_repeats(bound: BoundConcept, feature: Feature) -> bool:
    cell = feature.expression
    if not isinstance(cell, StoredColumn | Field) or cell.type != "text":
        return False
    return examine(cell, values_of(cell, bound.sample), None)[1] in (NAMES, PROSE, IDENTIFIERS, PATHS)


def _as_tag(feature: Feature, given: Any) -> str:
    expression = feature.expression
    if not isinstance(expression, TextPieces):
        return str(given)
    tag = str(given).strip(" ").lstrip({"mail_domain": "@", "suffix": "."}.get(expression.piece, ""))
    return lowered(tag) if expression.any_case else tag


def _is_called(feature: Feature, name: str) -> bool:
    return folded(name) in (folded(feature.expression.label), folded(feature.expression.wording))


def _other_features(bound: BoundConcept, name: str) -> list[Feature]:
    """All that learning would try on the columns in the name, whatever the options left out."""
    columns = [each for each in bound.source.schema.names if folded(each) in folded(name)]
    roles = {each: role for each, role in bound.options.roles.items() if each in columns}
    tried = choose_features(bound.sample.select(columns), Options(roles=roles))
    usable = [each for each in columns if column_type(bound.source.schema.field(each))]
    stored = [feature_for(bound.source.schema.field(each), bound.sample[each]) for each in usable]
    cells = [cell for each in (*tried.given, *tried.tried, *stored) for cell in cells_of(each.expression)]
    derived = (each for cell in cells for each in derivable(cell, exp.null()))
    parts = [each for each in derived if isinstance(each.expression, DatePart)]  # however few the dates
    return [*tried.given, *tried.tried, *stored, *parts, *formulas(bound.sample, bound.options.derive)]


def _typed(bound: BoundConcept, feature: Feature, given: Any) -> Value:
    """A value as it was typed, in the type of the feature's values."""
    label = feature.expression.label
    if feature.role == "tags":
        if isinstance(feature.expression, SplitText) and feature.expression.separator in str(given):
            raise InputError(f"{given!r} is more than one tag of {label!r}; ban each by itself.")
        if not feature.expression.can_give(tag := _as_tag(feature, given).strip(" ")) and isinstance(
            feature.expression, TextPieces
        ):
            raise InputError(f"{given!r} cannot be among the {feature.expression.wording}; check it.")
        return tag
    for named in feature.expression.domain:
        if folded(str(given)) == folded(feature.expression.spelled(named)):
            return named
    kind = feature_values(feature, bound.nothing).type
    try:
        value = pa.scalar(given).cast(pa.float64() if pa.types.is_floating(kind) else kind).as_py()
    except (pa.ArrowException, OverflowError):
        value = None
    if value is None or value != value:
        raise InputError(f"{given!r} cannot be a value of the {feature.type} column {label!r}; check it.")
    return value
