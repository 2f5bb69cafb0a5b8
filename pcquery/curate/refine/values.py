"""Find the feature and the spellings that a person means by a column's name and a value."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import feature_values
from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.curate.bound import BoundConcept
from pcquery.data.link_graph import LinkGraph, find_routes
from pcquery.data.link_names import given_links, is_readable
from pcquery.data.profile.contents import SEPARATORS
from pcquery.data.profile.mentions import formulas, parent_column
from pcquery.data.profile.roles import feature_for
from pcquery.data.respelling import Respeller
from pcquery.errors import InputError, suggestion
from pcquery.learning.features.choice import choose_features
from pcquery.learning.linking import own_tables
from pcquery.notices import warn
from pcquery.rules.columns import Value
from pcquery.rules.conditions import Condition, HasAny, OneOf
from pcquery.rules.expressions import SplitText
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.dates import DatePart
from pcquery.rules.expressions.linked import Linked, Lookup, RowTest, Summary
from pcquery.rules.expressions.texts import TextPieces
from pcquery.rules.links import Route, path_names
from pcquery.rules.patterns import lowered
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import folded, literal
from pcquery.rules.typed_names import matching_names, unknown_name
from pcquery.sql.read.recognising import cells_of, derivable

_PROSE_WORDS = 5


def named_values(bound: BoundConcept, typed: Mapping[str, Sequence[Any]]) -> Rule:
    """Return a rule with a clause for each value, that a row has it in any spelling which the table holds."""
    found = Rule()
    for name, given in typed.items():
        route, column = _route_to(bound, name)
        table = (
            bound
            if not route.path
            else BoundConcept(bound.source.sibling(route.path[-1].table), Concept(Rule()))
        )
        features = _features_called(table, column)
        for value in given:
            feature, has = _across_route(route, *_find_value(table, features, value))
            found &= Rule.single(has, feature)
    return found


def _route_to(bound: BoundConcept, name: str) -> tuple[Route, str]:
    """Split a name such as ``genre.name`` into the route to its table, and its column.

    The table may be named by its whole path or by the last part of it.
    """
    schema = bound.source.schema
    if (
        "." not in name
        or matching_names(name, schema.names)
        or (parent_column(name, schema) and not bound.options.related)
    ):
        return Route(), name
    links = [link for link in bound.options.links if is_readable(link, bound.source)]
    graph = LinkGraph(bound.source, given_links(links, bound.source), own_tables(bound.source))
    found = []
    for route in find_routes(graph, lambda link: True):
        names = path_names(route.path)
        for rank, lead in enumerate((".".join(names), names[-1], route.path[-1].table)):
            if folded(name).startswith(folded(lead) + "."):
                found.append(
                    ((-(lead.count(".") + 1) * (not rank), len(names)), route, name[len(lead) + 1 :])
                )
                break
    found.sort(key=lambda way: way[0])
    if len(found) > 1 and found[0][0] == found[1][0]:
        ways = (".".join((*path_names(route.path), column)) for _, route, column in found[:2])
        raise InputError(f"{name!r} could be {' or '.join(map(repr, ways))}; name one of those.")
    return found[0][1:] if found else (Route(), name)


def _across_route(route: Route, feature: Feature, has: Condition) -> tuple[Feature, Condition]:
    """Turn a condition on a linked row into the condition that a row leads to such a linked row."""
    if not route.path:
        return feature, has
    assert not isinstance(feature.expression, Linked)
    stem, tail = route.stem, route.tail
    inner = Lookup(tail, feature.expression) if tail else feature.expression
    has = replace(has, feature=inner.name, column="")
    if not stem:
        return Feature(inner, feature.role), has
    if (tags := Summary(stem, "tags", inner)).is_valid:
        return Feature(tags, "tags"), HasAny(tags.name, tuple(map(str, has.constants)))
    exists = Summary(stem, "exists", None, (RowTest(inner, has),))
    return Feature(exists, "category"), OneOf(exists.name, (True,))


def _find_value(bound: BoundConcept, features: Sequence[Feature], given: Any) -> tuple[Feature, Condition]:
    """Return the first feature in which some row has the value, and the condition that a row has it."""
    respeller = Respeller(bound.source)

    def having(feature: Feature) -> Rule:
        value = _typed_value(bound, feature, given)
        has = HasAny(feature.name, (str(value),)) if feature.role == "tags" else OneOf(feature.name, (value,))
        return Rule.single(has, feature)

    for feature in features:
        rules = [respeller.completed(rule) for rule in (having(feature), *_as_tags(having(feature)))]
        if max(counts := bound.source.counts(rules)):
            best = rules[counts.index(max(counts))]
            return best.features[0], best.clauses[0][0]
    feature = next(
        (feature for feature in features if not _is_piece(feature) or _is_words(feature)), features[0]
    )
    seen = feature_values(feature, bound.sample)
    known = (seen.flatten() if feature.role == "tags" else seen).unique().drop_null().to_pylist()
    step = suggestion(str(given), map(str, known), "it counts for later rows.")
    [[has]] = having(feature).clauses
    warn(f"No row has {literal(has.constants[0])} in {feature.expression.label!r} yet; {step}")
    return feature, has


def _as_tags(has: Rule) -> list[Rule]:
    """Return the tests that a text has the value as a tag, by each separator. One may find more rows."""
    [feature], [[condition]] = has.features, has.clauses
    cell = feature.expression.of if isinstance(feature.expression, SplitText) else feature.expression
    if not (
        isinstance(cell, StoredColumn)
        and cell.type == "text"
        and cell.column.storage in ("native", "collated")
    ):
        return []
    tag = str(condition.constants[0]).strip(" ")
    splits = [Feature(SplitText(cell, mark), "tags") for mark in SEPARATORS if mark not in tag and tag]
    return [Rule.single(HasAny(split.name, (tag,)), split) for split in splits]


def _features_called(bound: BoundConcept, name: str) -> list[Feature]:
    """Return the features that a name may mean, in the order in which a value is looked for.

    The whole cell comes before its pieces, as tags if it can be, since a ban on a tag reaches further. But
    words come first where the rule tests them or the text is prose.
    """
    tested = (*bound.rule.features, *bound.concept.origin.bans.features)
    tested = tuple(feature for feature in tested if not isinstance(feature.expression, Linked))
    known = [*tested, *_other_features(bound, name)]
    spellings = [(feature.expression.label, feature.expression.wording) for feature in known]
    meant = set(matching_names(name, (spelling for both in spellings for spelling in both)))
    found = [feature for feature, both in zip(known, spellings, strict=True) if meant.intersection(both)]
    if not found:
        raise unknown_name(name, [*bound.source.schema.names, *(label for label, _ in spellings)], "column")
    whole = sorted(
        (feature for feature in found if not _is_piece(feature)), key=lambda feature: feature.role != "tags"
    )[:1]
    pieces = list(filter(_is_piece, found))
    words = [
        feature
        for feature in pieces
        if _is_words(feature) and (feature in tested or _is_prose(bound, feature))
    ]
    return list(dict.fromkeys([*words, *whole, *pieces]))


def _is_piece(feature: Feature) -> bool:
    return isinstance(feature.expression, TextPieces)


def _is_words(feature: Feature) -> bool:
    return isinstance(feature.expression, TextPieces) and feature.expression.piece == "words"


def _is_prose(bound: BoundConcept, words: Feature) -> bool:
    """Tell messages from titles, which have only a few words."""
    return (pc.mean(pc.list_value_length(feature_values(words, bound.sample))).as_py() or 0) >= _PROSE_WORDS


def _as_tag(feature: Feature, given: Any) -> str:
    expression = feature.expression
    if not isinstance(expression, TextPieces):
        return str(given)
    tag = str(given).strip(" ").lstrip({"mail_domain": "@", "suffix": "."}.get(expression.piece, ""))
    return lowered(tag) if expression.any_case else tag


def _other_features(bound: BoundConcept, name: str) -> list[Feature]:
    """Return all that learning would try on the columns in the name, whatever the options left out."""
    columns = [column for column in bound.source.schema.names if folded(column) in folded(name)]
    roles = {column: role for column, role in bound.options.roles.items() if column in columns}
    tried = choose_features(bound.sample.select(columns), Options(roles=roles))
    usable = [column for column in columns if column_type(bound.source.schema.field(column))]
    stored = [feature_for(bound.source.schema.field(column), bound.sample[column]) for column in usable]
    cells = [
        cell for feature in (*tried.given, *tried.tried, *stored) for cell in cells_of(feature.expression)
    ]
    derived = (feature for cell in cells for feature in derivable(cell, exp.null()))
    # A part of a date can be banned however few dates there are, though learning would not try it.
    parts = [feature for feature in derived if isinstance(feature.expression, DatePart)]
    return [*tried.given, *tried.tried, *stored, *parts, *formulas(bound.sample, bound.options.derive)]


def _typed_value(bound: BoundConcept, feature: Feature, given: Any) -> Value:
    """Convert a value that a person typed to the type of the feature's values."""
    label = feature.expression.label
    if feature.role == "tags":
        if isinstance(feature.expression, SplitText) and feature.expression.separator in str(given):
            raise InputError(f"{given!r} is more than one tag of {label!r}; give each by itself.")
        return _as_tag(feature, given).strip(" ")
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
