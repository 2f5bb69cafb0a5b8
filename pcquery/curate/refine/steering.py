"""Steering a rule: adding the values that a person allows, and taking out those that are to be ignored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from pcquery.concept.concept import Concept
from pcquery.concept.records import Origin
from pcquery.curate.bound import BoundConcept
from pcquery.curate.refine.values import named_values
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.notices import operation, option, warn
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.expressions import Summary, TextPieces
from pcquery.rules.expressions.linked import closeness_in
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import simplify
from pcquery.rules.steering import Steering, Values, subject_of, with_constants

Typed = Mapping[str, Sequence[Any]]  # values, by the name of their column


def with_steering(bound: BoundConcept, origin: Origin, allow: Typed, ignore: Typed) -> Origin:
    """Add what a person now allows and ignores. To allow a value lifts a ban on it."""
    asked = Steering(_as_stored(bound, named_values(bound, allow)).bare(), named_values(bound, ignore).bare())
    if Values(asked.ignore).taken_out(asked.allow) != asked.allow:
        raise InputError("The same value cannot be both allowed and ignored; choose one.")
    for feature in asked.ignore.features:
        is_ranged = any(
            isinstance(test, Range) and test.feature == feature.name for test in bound.rule.conditions()
        )
        if (
            is_ranged
            or feature.role == "range"
            or (isinstance(feature.expression, Summary) and feature.role != "tags")
        ):
            raise InputError(
                f"A rule compares {feature.expression.label!r} by size, and names no value of it to ignore; "
                f"learn again with {option('exclude', ...)} to do without it."
            )
    own = bound.rule.having(
        tuple(clause for clause in bound.rule.clauses if clause not in origin.allowed.clauses)
    )
    tested = {subject_of(feature.expression) for feature in (own & origin.bans).features}
    for feature in asked.allow.features:
        if subject_of(feature.expression) not in tested and not widenable(own, feature):
            raise InputError(
                f"The rule has no condition on {feature.expression.label!r} to add a value to; name a column "
                f"that it tests, or put single rows in with {option('add', ...)}."
            )
    bans = Values(asked.allow).taken_out(origin.bans)
    return replace(origin, steering=origin.steering.then(asked), bans=bans)


def _as_stored(bound: BoundConcept, values: Rule) -> Rule:
    """Drop the spelling that was typed if the table has only others."""

    def held(test: Condition) -> Condition:
        if len(test.constants) < 2:
            return test
        counts = bound.source.counts(
            [values.having(((with_constants(test, [one]),),)) for one in test.constants]
        )
        return with_constants(test, list(compress(test.constants, counts)) or test.constants)

    return values.with_conditions(held)


def needs_relearning(concept: Concept, origin: Origin) -> bool:
    """Tell whether a clause rests on ignored values alone, and another reason can be learned in its place."""
    rule = Values(origin.steering.ignore).taken_out(origin.uncorrected or concept.rule)
    return () in rule.clauses and origin.options is not None and not origin.edited


def steered(source: Source, learned: Concept, population: Rule) -> Concept:
    """Apply a concept's steering to its learned rule. The clauses of `where` are left as they are."""
    steering, rule = learned.origin.steering, learned.rule
    if not steering:
        return learned
    ignored, own = (
        Values(steering.ignore),
        tuple(one for one in rule.clauses if one not in population.clauses),
    )
    free = ignored.taken_out(rule.having(own))
    if own and not any(free.clauses):
        raise InputError(
            "The rule has no other reason than what is to be ignored; learn it again, or give "
            f"{option('never', ...)} instead."
        )
    if () in free.clauses:
        warn(
            f"A clause rested on an ignored value alone, and is dropped; {operation('refine', relearn=True)} "
            "may find another."
        )
    free = Values(steering.allow).taken_out(
        free.having(tuple(filter(None, free.clauses))), only_refusals=True
    )
    for clause in steering.allow.clauses:
        if source.fits(value := steering.allow.having((clause,))):
            free = widened(source.within(population), free, value)
    if free.clauses != own:
        rule = rule.having(tuple(one for one in rule.clauses if one not in own)) & free
    in_words = (replace(one, rule=ignored.taken_out(one.rule)) for one in learned.report.in_words)
    return replace(
        learned,
        rule=rule,
        report=replace(learned.report, in_words=tuple(one for one in in_words if all(one.rule.clauses))),
        scorecard=learned.scorecard and ignored.taken_off(learned.scorecard),
    )


def widenable(rule: Rule, feature: Feature) -> list[Condition]:
    """List the conditions that a value of this feature could join. A word can also join any closeness."""
    tests = {
        test: rule.feature(test.feature).expression
        for test in rule.conditions()
        if isinstance(test, Range) or not test.excludes
    }
    found = [
        test for test, expression in tests.items() if subject_of(expression) == subject_of(feature.expression)
    ]
    if not found and isinstance(feature.expression, TextPieces):
        return [test for test, expression in tests.items() if closeness_in(expression)]
    return found


def widened(source: Source, rule: Rule, value: Rule) -> Rule:
    """Add a value to a condition on its column: of several, to the one where it brings in most rows."""
    [[has]], [feature] = value.clauses, value.features
    tests = sorted(widenable(rule, feature), key=lambda test: -len(test.constants))
    if not tests or any(
        test.feature == has.feature
        and set(has.constants) <= set(test.constants)
        and not isinstance(test, Range)
        for test in tests
    ):
        return rule
    both = value & rule
    rules = [
        simplify(both.having(tuple((*clause, has) if test in clause else clause for clause in rule.clauses)))
        for test in tests
    ]
    counts = source.counts(rules) if len(rules) > 1 else [0]
    return rules[counts.index(max(counts))]
