"""Render the report: one HTML page that needs no network. Jinja escapes all that it is given.

The charts are plain data, which the template draws. A line chart is a list of points in the unit square,
and a distribution is a list of bars.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import floor, isfinite, log10
from typing import TypedDict

import pyarrow as pa

from pcquery.arrow.moments import has_cutoffs
from pcquery.concept.concept import Concept
from pcquery.concept.labels import Rows
from pcquery.concept.precision import precision_of, standing_audit, standing_promise
from pcquery.concept.ranking import ranking_text
from pcquery.concept.records import Report
from pcquery.concept.summary import DRIVERS, details, driver_lines, figures, has_recall, provenance
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.backtest import NoBacktest, backtest
from pcquery.curate.inspect.bins import bins, in_bins
from pcquery.curate.inspect.explain import explain
from pcquery.curate.results import Backtest, backtest_figures, meaning_rows
from pcquery.data.fetching import linked_rows
from pcquery.export.templating import environment
from pcquery.rules.conditions import Clause, Condition, HasAny, NoneOf, Range
from pcquery.rules.rule import Feature, Rule, whole_text
from pcquery.rules.scorecard import branch_heading
from pcquery.rules.simplify import failing, simplify
from pcquery.rules.text import literal, percent
from pcquery.rules.wording import legend

_MAX_DISTRIBUTIONS = 24
_MAX_COLUMNS = 12  # of a table of rows

ChartPoint = tuple[float, float]
Ticks = list[tuple[float, str]]

_SHARE_TICKS: Ticks = [(share, percent(share)) for share in (0, 0.5, 1)]


@dataclass(frozen=True)
class Chart:
    line: list[ChartPoint]
    x_ticks: Ticks
    y_ticks: Ticks
    mark: ChartPoint | None
    mark_label: str
    notes: Sequence[str] = ()  # a label for each point, where the points are few enough to mark
    has_diagonal: bool = False  # It shows what chance would give.


class Bar(TypedDict):
    """One bin of a feature's values."""

    label: str
    examples: float  # the share of the examples in this bin
    table: float  # the share of the table
    accepted: bool  # the clauses on this feature alone accept it or, if there are none, some condition does


def page(bound: BoundConcept, name: str, dialect: str, show: Sequence[str]) -> str:
    """Return the report on a concept as HTML, with its SQL in this dialect, and these further columns."""
    bound = bound.for_a_file(show)
    concept, explanation = bound.concept, explain(bound)
    origin = concept.origin
    if (verdict := concept.report.complete) and not all(map(bound.visibility.shows_name, origin.key)):
        unnamed = replace(verdict, extra_rows=Rows(), missing_rows=Rows())
        concept = replace(concept, report=replace(concept.report, complete=unnamed))
    # The charts leave out the corrections that name single rows.
    rule = origin.uncorrected & origin.corrections.bans if origin.uncorrected else concept.rule
    tested = list(dict.fromkeys(condition.feature for condition in rule.conditions()))
    tested = [name for name in tested if bound.visibility.shows(rule.feature(name))]
    pieces = {
        feature.name: feature.expression.wording
        for feature in rule.features
        if whole_text(feature.expression) != feature.expression
    }
    labels, shown = rule.labels() | pieces, concept.rule.labels()
    visible = {feature.name for feature in concept.rule.features if bound.visibility.shows(feature)}
    headings = [feature.expression.label for feature in bound.visibility.asked_for]
    read = dict.fromkeys(shown[test.feature] for test in concept.rule.conditions() if test.feature in visible)
    headings += [text.expression.label for text in bound.texts_of_meaning if bound.visibility.shows(text)]
    headings += list(read)[:_MAX_COLUMNS]
    tried = None
    with suppress(NoBacktest):
        tried = backtest(bound)
    template = environment().get_template("report.html")
    return template.render(
        name=name or "A concept",
        concept=concept,
        view=ranking_text(concept.ranking),
        legend=legend(concept.rule),
        facts=[*figures(concept), *provenance(concept), *details(concept)],
        has_recall=has_recall(concept.report),
        audit=(audit := standing_audit(concept)) and precision_of(audit),
        promise=standing_promise(concept),
        now=explanation,
        meaning_rows=meaning_rows,
        drivers=driver_lines(concept.report),
        drivers_heading=DRIVERS,
        distributions={
            labels[name]: distribution(bound, rule, rule.feature(name))
            for name in tested[:_MAX_DISTRIBUTIONS]
        },
        columns=tested,
        shown=list(dict.fromkeys(headings)),
        labels_by_clause=[[shown[condition.feature] for condition in clause] for clause in concept.clauses],
        scores=_score_chart(concept.report),
        scorecard=list(concept.scorecard.entries()) if concept.scorecard else [],
        branch_heading=branch_heading,
        recalls=_recall_chart(concept.report) if concept.scorecard else None,
        lengths=_length_chart(concept),
        backtest=tried,
        backtest_figures=tried and backtest_figures(tried),
        gains=tried and _gains_chart(tried),
        sql=concept.to_sql(dialect=dialect),
    )


def _score_chart(report: Report) -> Chart | None:
    """Chart the model's value for a row against the share of the table that reaches it, on a log scale."""
    if (curve := report.curve) is None:
        return None
    points = [
        (log10(share), score)
        for share, score in zip(curve.shares, curve.scores, strict=True)
        if 0 < share <= 1 and isfinite(score)
    ]
    if len({x for x, _ in points}) < 2:
        return None
    left = min(x for x, _ in points)
    low, high = min(y for _, y in points), max(y for _, y in points)
    height = high - low or 1
    cut = max((x for x, y in points if y >= curve.threshold), default=left)
    level = min(max(curve.threshold, low), high) if isfinite(curve.threshold) else low
    return Chart(
        line=[(1 - x / left, (y - low) / height) for x, y in points],
        x_ticks=[
            (1 - power / left, percent(10.0**power)) for power in range(floor(left), 1) if power >= left
        ],
        y_ticks=[(step / 2, f"{low + height * step / 2:.3g}") for step in range(3)],
        mark=(1 - cut / left, (level - low) / height),
        mark_label="threshold",
    )


def _recall_chart(report: Report) -> Chart | None:
    """Chart held-out recall against the number of rows taken from the best down, on a log scale."""
    if report.curve is None or not has_recall(report) or report.rows < 10:
        return None
    right = log10(report.rows)
    points = zip(report.curve.shares, report.curve.recalls, strict=True)
    line = [
        (max(log10(share * report.rows), 0) / right, recall)
        for share, recall in points
        if 0 < share <= 1 and 0 <= recall <= 1
    ]
    return Chart(
        line=line,
        x_ticks=[
            (power / right, f"{10**power:,}") for power in range(0, floor(right) + 1, 2 if right > 6 else 1)
        ],
        y_ticks=_SHARE_TICKS,
        mark=(log10(max(report.selected, 1)) / right, report.rule_recall or report.recall or 0),
        mark_label="the rule",
    )


def _gains_chart(found: Backtest) -> Chart:
    """Chart the share of the later events that were held against the share of the rows taken, best first."""
    rows = max(found["rows"], 1)
    return Chart(
        line=[(0, 0), *((gain["rows"] / rows, gain["held"] / found["later"]) for gain in found["gains"])],
        x_ticks=_SHARE_TICKS,
        y_ticks=_SHARE_TICKS,
        mark=(found["selected"] / rows, found["recall"]),
        mark_label="the view",
        has_diagonal=True,
    )


def _length_chart(concept: Concept) -> Chart | None:
    """Chart recall against the number of conditions, for each rule that the search kept."""
    found = [(other, other.recall) for other in concept.report.alternatives if other.recall is not None]
    if not found or not has_recall(concept.report):
        return None
    width = max(other.conditions for other, _ in found) + 1
    line = [(other.conditions / width, recall) for other, recall in found]
    learned = concept.origin.uncorrected or concept.rule
    chosen = [
        point for point, (other, _) in zip(line, found, strict=True) if other.rule.clauses == learned.clauses
    ]
    return Chart(
        line=line,
        x_ticks=[(length / width, str(length)) for length in range(1, width, 1 + width // 12)],
        y_ticks=_SHARE_TICKS,
        notes=[percent(other.share) for other, _ in found],
        mark=chosen[0] if chosen else None,
        mark_label="this rule",
    )


def distribution(bound: BoundConcept, rule: Rule, feature: Feature) -> list[Bar]:
    """Show how the examples and the table spread over a feature, and which part the rule accepts."""
    conditions = tuple(condition for condition in rule.conditions() if condition.feature == feature.name)
    required = [clause for clause in rule.clauses if {test.feature for test in clause} == {feature.name}]
    needs, seen = Rule(features=(feature,)), bound.seen_examples
    linked = linked_rows(bound.source, needs, pa.concat_tables([bound.sample, bound.examples]))
    as_seen = linked_rows(bound.source, needs, seen) if has_cutoffs(seen) else linked
    within = bins(feature, bound.sample, conditions, linked)
    table, examples = (
        in_bins(feature, within, rows, own).sum(axis=1) / max(len(rows), 1)
        for rows, own in ((bound.sample, linked), (seen, as_seen))
    )
    return [
        Bar(
            label=_label(feature, part),
            examples=float(liked),
            table=float(usual),
            accepted=_is_wanted_tag(part, conditions)
            if feature.role == "tags" and not part.missing
            else all(_implies(feature, part, clause) for clause in required or [conditions]),
        )
        for part, liked, usual in zip(within, examples, table, strict=True)
        if liked or usual or (not isinstance(part, Range | NoneOf) and part.constants)
    ]


def _implies(feature: Feature, part: Condition, clause: Clause) -> bool:
    """Tell whether every value in a bin passes the clause."""
    if part.missing:
        return any(condition.missing for condition in clause)
    return simplify(Rule(((part,), *failing(clause)), (feature,))).clauses == ((),)


def _is_wanted_tag(tag: Condition, conditions: Clause) -> bool:
    """Tell whether the rule asks for a tag or, where it asks for none, does not refuse it."""
    asking = [condition for condition in conditions if isinstance(condition, HasAny)]
    named = {name for condition in asking or conditions for name in condition.constants}
    return (tag.constants[0] in named) == bool(asking)


def _label(feature: Feature, part: Condition) -> str:
    if isinstance(part, NoneOf):
        return "any other"
    if not isinstance(part, Range):
        return feature.expression.spelled(next(iter(part.constants), None))
    low, high = literal(part.low), literal(part.high)
    if part.low is None:
        return "any value" if part.high is None else f"{'up to' if part.includes_high else 'under'} {high}"
    if part.high is None:
        return f"{low} or more" if part.includes_low else f"over {low}"
    if feature.type == "integer" and isinstance(part.low, int) and isinstance(part.high, int):
        # A bin of whole numbers is named by its first and its last.
        low, high = literal(part.low + (not part.includes_low)), literal(part.high - (not part.includes_high))
    return low if low == high else f"{low} to {high}"
