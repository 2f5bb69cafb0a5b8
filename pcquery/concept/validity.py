"""What a concept must satisfy beyond its types, so that every engine reads it the same way."""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal

from pcquery.concept.labels import Rows
from pcquery.concept.records import ConceptData, Promise
from pcquery.limits import MAX_TOP
from pcquery.rules.columns import Value, ValueType
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.expressions.linked import Summary, closeness_in
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Scorecard

MAX_STORED_CLAUSES = 2_000
MAX_STORED_CONDITIONS = 20_000
MAX_STORED_LINES = 200
MAX_POINTS = 100_000  # With no more in one line, a score fits 32 bits.

_NUMBER = (int, float, Decimal)
_CONSTANTS: dict[ValueType, tuple[type, ...]] = {
    "text": (str,), "list": (str,), "boolean": (bool,),
    "integer": _NUMBER, "float32": _NUMBER, "float64": _NUMBER, "decimal": _NUMBER,
    "date": (date,), "timestamp": (date,), "timestamptz": (date,),
    "time": (time,), "duration": (timedelta,), "nested": (), "vector": (),
}  # fmt: skip


class DamageError(Exception):
    """Its message says what is wrong with a concept, as the middle of a sentence."""


def check_concept(concept: ConceptData) -> None:
    report, origin = concept.report, concept.origin
    others = [origin.uncorrected or Rule(), origin.bans, *(other.rule for other in report.alternatives)]
    others += [*(driver.rule for driver in report.drivers), *(one.rule for one in report.in_words)]
    others += (steers := [origin.steering.allow, origin.steering.ignore])
    if any(
        len(clause) != 1 or isinstance(clause[0], Range) or clause[0].excludes
        for rule in steers
        for clause in rule.clauses
    ):
        raise DamageError("what it allows or ignores is not a list of values")
    for rule in (concept.rule, origin.allowed, origin.unpicked or Rule(), *others):
        _check_rule(rule)
    if concept.scorecard is not None:
        _check_scorecard(concept.scorecard)
    if (top := concept.ranking.top) is not None and not (concept.ranking.ranked and 0 < top <= MAX_TOP):
        raise DamageError("its top is no number of ranked rows")
    for cap in concept.ranking.most_per:
        are_plain = all(column.type not in ("list", "nested", "vector") for column in cap.columns)
        if not (concept.ranking.ranked and cap.columns and are_plain and 0 < cap.most <= MAX_TOP):
            raise DamageError("one of its caps is no number of ranked rows for each value")
    if (
        abs(concept.ranking.least_score or 0) >= 2**31
        or not 0 <= (concept.promise or Promise()).precision <= 1
    ):
        raise DamageError("its least score, or the precision that it promises, is out of range")
    named = [origin.whole_list or Rows(), *(label.rows for label in origin.labels)]
    if any(len(row) != len(rows.columns) for rows in named for row in rows.values):
        raise DamageError("a remembered row does not fit its columns")
    events = origin.events
    if any(len(row) != len(events.columns) or not isinstance(row[-1], date) for row in events.values):
        raise DamageError("an event has no date")
    for index in origin.time_indexes:
        _check_rule(index.needs)
    shares = [report.recall, report.rule_recall, report.fidelity]
    shares += [*(report.recall_interval or ()), *(report.rule_recall_interval or ())]
    shares += [share for other in report.alternatives for share in (other.share, other.recall)]
    shares += [share for one in report.drivers for share in (one.rate, one.rate_outside, one.share)]
    shares += [share for one in report.in_words for share in (one.recall, one.precision)]
    shares += [report.complete.precision] if report.complete else []
    counts = (report.rows, report.selected, report.examples, report.covered)
    if any(s is not None and not 0 <= s <= 1 for s in shares) or any(not 0 <= n < 2**63 for n in counts):
        raise DamageError("a figure of its report is out of range")
    if report.curve and not len(report.curve.shares) == len(report.curve.scores) == len(report.curve.recalls):
        raise DamageError("its score curve is uneven")


def _check_scorecard(card: Scorecard) -> None:
    if len(card.all_lines) + len(card.branches) > MAX_STORED_LINES:
        raise DamageError(f"its scorecard is past the limit of {MAX_STORED_LINES} lines")
    _check_rule(card.tests)
    for line in (line for line in card.all_lines if line.up_to is not None):
        low = next(iter(line.condition.constants), None)
        is_bound = isinstance(low, int) and line.condition == replace(
            Range(line.condition.feature, low), column=line.condition.column
        )
        if line.if_missing or not (
            is_bound
            and line.span
            and line.span[0] < line.span[1]
            and closeness_in(card.feature(line).expression)
        ):
            raise DamageError("a proportional line of its scorecard is not about a span of closeness")
    points = [number for line in card.all_lines for number in (line.most, line.if_missing)]
    if any(abs(number) > MAX_POINTS for number in (*points, *(branch.base for branch in card.branches))):
        raise DamageError(f"a line of its scorecard has over {MAX_POINTS:,} points")
    if len(card.branches) == 1 or any(line.if_missing and line.condition.missing for line in card.all_lines):
        raise DamageError("its scorecard has a lone branch, or gives a missing value points twice")


def _check_rule(rule: Rule) -> None:
    if len(rule.clauses) > MAX_STORED_CLAUSES or rule.size > MAX_STORED_CONDITIONS:
        raise DamageError(
            f"it is past the limit of {MAX_STORED_CLAUSES:,} clauses or {MAX_STORED_CONDITIONS:,} conditions"
        )
    features = {feature.name: feature for feature in rule.features}
    if len(features) < len(rule.features):
        raise DamageError("it describes a feature twice")
    for feature in rule.features:
        if not _is_coherent(feature):
            raise DamageError(f"its description of {feature.name!r} contradicts itself")
    for condition in rule.conditions():
        if condition.feature not in features:
            raise DamageError(f"it tests {condition.feature!r} without describing it")
        feature = features[condition.feature]
        if condition.column != feature.columns[0].name:
            raise DamageError(f"a condition on {feature.name!r} names another column, {condition.column!r}")
        if not _suits(condition, feature):
            raise DamageError(f"a condition does not suit the feature {feature.name!r}")


def _is_coherent(feature: Feature) -> bool:
    if not feature.expression.is_valid:
        return False
    for test in feature.expression.where if isinstance(feature.expression, Summary) else ():
        if not _suits(test.condition, Feature.tested(test.expression, test.condition)):
            return False
    suits_role = (feature.type == "list") == (feature.role == "tags")
    known = all(fits(value, feature.type) for value in feature.values)
    return suits_role and 0 <= feature.size < 2**63 and known


def _suits(condition: Condition, feature: Feature) -> bool:
    """Say whether the kind and the constants of a condition suit its feature."""
    named = condition.constants
    if isinstance(condition, Range) and ((condition.outside and len(named) < 2) or feature.role == "tags"):
        return False
    if condition.on_tags != (feature.role == "tags") and (named or condition.on_tags):
        return False
    return all(fits(value, feature.type) for value in named)


def fits(value: Value, kind: ValueType) -> bool:
    """Say whether a constant can be compared with values of this type."""
    allowed = _CONSTANTS[kind]
    if isinstance(value, Decimal):
        return allowed is _NUMBER and not value.is_nan() and abs(value.adjusted()) < 400
    if isinstance(value, time | datetime) and value.tzinfo and kind != "timestamptz":
        return False
    return isinstance(value, allowed) and isinstance(value, bool) == (kind == "boolean") and value == value
