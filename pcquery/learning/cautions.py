"""What a user should know before trusting a rule.

Whether a further column of the examples parts them into kinds that plainly differ.
"""

import shlex
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pcquery.arrow.compare import beyond
from pcquery.arrow.values import values_of
from pcquery.concept.applying import mask
from pcquery.concept.records import Matching, Report
from pcquery.concept.summary import groups_text
from pcquery.data.examples.finding import row_labels
from pcquery.data.profile.twins import other_spellings
from pcquery.learning.codebook import Codebook
from pcquery.learning.features.cuts import axis
from pcquery.learning.kernels.codes import Problem
from pcquery.learning.training import TrainingData
from pcquery.rules.conditions import Condition, OneOf, Range
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.base import Derived
from pcquery.rules.expressions.cells import Field, ParsedDate, StoredColumn
from pcquery.rules.expressions.dates import is_dated
from pcquery.rules.expressions.linked import Linked, Lookup, RowExpression, Summary
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import column_name, counted, dotted, listed
from pcquery.rules.wording import describe

_MAX_KINDS = 12
_EXAMPLES_A_KIND = 5  # on average, at least
_BINS = 4
_EVIDENCE = 5.0  # nats, beyond what the Bayesian information criterion asks
_EXPLAINED = 0.4  # the share of the entropy of the kinds that one variable must tell


def kind_hints(further: pa.Table, problem: Problem) -> Iterator[str]:
    """`further` has a row for each of the problem's examples, in their order."""
    for name in further.schema.names:
        kinds = row_labels(further.select([name]), further[:0], forgiving=True)
        count = len(np.unique(kinds))
        if 1 < count <= min(_MAX_KINDS, len(kinds) / _EXAMPLES_A_KIND) and _differ(kinds, problem):
            yield (
                f"The examples' {column_name(name)} parts them into {count} kinds that plainly differ; "
                f"to learn a rule for each, add --by {shlex.quote(name)}."
            )
            return


def _differ(kinds: np.ndarray, problem: Problem) -> bool:
    size, entropy = len(kinds), _entropy(kinds)
    for codes, bins in zip(problem.examples, problem.domains.ordered, strict=True):
        coarse = np.searchsorted(np.sort(codes), codes) * _BINS // size if bins > _BINS else codes.astype(int)
        told = entropy + _entropy(coarse) - _entropy(coarse * (kinds.max() + 1) + kinds)
        freedom = (len(np.unique(coarse)) - 1) * (len(np.unique(kinds)) - 1)
        if told > _EXPLAINED * entropy and size * told > freedom * np.log(size) / 2 + _EVIDENCE:
            return True
    return False


def _entropy(labels: np.ndarray) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(shares * np.log(shares)).sum())


FEW_EXAMPLES = 10
MANY_VALUES = 25  # of a feature, of which a rule that names only
_FEW_VALUES = 5  # this many has probably learned names rather than a concept
_ALONE_OVERLAP = 0.5  # of such a condition's rows with the rule's, and
_ALONE_COVERS = 0.8  # the share of the examples that it selects, from which the rule "comes down to" it
_RECENT_SHARE = 0.35  # of the dates' span: a lower bound this near the newest may well mean "lately"
_RECENT_DAYS = 750
_DAY = 86_400e6  # on a feature's axis
# A feature gives the examples away if values that are mostly examples hold nearly all of them.
_GIVEAWAY_PURITY = 0.7
_GIVEAWAY_RECALL = 0.85
_GIVEAWAY_SUPPORT = 3  # examples with such a value; fewer may be all of a rare value by accident


def cautions(
    rule: Rule, report: Report, data: TrainingData, codebook: Codebook, problem: Problem
) -> Iterator[str]:
    yield from _unmatched(data.matching, "examples")
    if data.negative_matching:
        yield from _unmatched(data.negative_matching, "negatives")
    if not report.beyond_chance:
        drawn = "such groups" if report.groups else "rows"
        yield (
            f"The examples have no more in common than {drawn} drawn at random, so a rule for them is not "
            "beyond chance; give more examples, or columns that describe them."
        )
    if (report.groups or report.examples) < FEW_EXAMPLES:
        few = groups_text(report) if report.groups else counted(report.examples, "example")
        yield f"A rule from just {few} is a guess; {FEW_EXAMPLES} or more make a better one."
    yield from _giveaways(report, codebook, problem)
    yield from _few_names(rule, data)
    yield from _recent_dates(rule, data)
    for condition in rule.conditions():
        feature = rule.feature(condition.feature)
        if feature.name in {each.name for each in codebook.all_features.features}:
            yield from other_spellings(feature, condition, data.sample, data.linked)


def _unmatched(matching: Matching, what: str) -> Iterator[str]:
    if faults := [f"{fault}: {listed(entries, 5)}" for fault, entries in matching.faults()]:
        yield f"{matching.matched:,} of {matching.given:,} {what} matched; {'; '.join(faults)}."


def _giveaways(report: Report, codebook: Codebook, problem: Problem) -> Iterator[str]:
    """Columns with a few values, or a run of bins, that nearly all the examples have and few other rows."""
    domains, found = problem.domains, set()
    for variable, size in enumerate(domains.sizes):
        liked = (
            np.bincount(problem.examples[variable], minlength=size)
            / problem.examples.shape[1]
            * report.examples
        )
        rows = np.bincount(problem.rows[variable], minlength=size) / problem.rows.shape[1] * report.rows
        telling = (liked >= _GIVEAWAY_PURITY * rows) & (liked >= _GIVEAWAY_SUPPORT)
        if liked[telling].sum() >= _GIVEAWAY_RECALL * report.examples and report.examples < report.rows / 2:
            found.add(_origin(codebook.coders[domains.features[variable]].feature.expression))
    for name in sorted(found):
        yield (
            f"The {name} all but gives the examples away, so the rule may find few "
            "other rows; exclude it if it only records which rows you chose."
        )


def _origin(expression: Expression) -> str:
    """What a user would exclude to be rid of an expression."""
    if isinstance(expression, Summary):
        return f"table {column_name(expression.path[-1].table)}"
    if isinstance(expression, Lookup):
        return f"column {dotted((expression.path[-1].table, expression.of.columns[0].name))}"
    is_derived = isinstance(expression, Derived)
    return f"column {column_name(expression.columns[0].name) if is_derived else expression.wording}"


def _few_names(rule: Rule, data: TrainingData) -> Iterator[str]:
    """A rule that comes down to a few of a column's many values, such as two artists."""
    selected = np.asarray(mask(rule, data.sample, data.linked))
    for condition in rule.conditions():
        feature = rule.feature(condition.feature)
        if (
            isinstance(condition, OneOf)
            and not feature.expression.domain
            and feature.size >= MANY_VALUES
            and 0 < len(condition.values) <= _FEW_VALUES
        ):
            alone = rule.having(((condition,),))
            named = np.asarray(mask(alone, data.sample, data.linked))
            mostly = (named & selected).sum() >= _ALONE_OVERLAP * (named | selected).sum()
            if mostly and np.asarray(mask(alone, data.examples, data.linked)).mean() >= _ALONE_COVERS:
                yield (
                    f"The rule comes down to {describe(alone)}, of {feature.size:,} values; "
                    f"to find rows like these elsewhere, exclude {_excluded(feature)} "
                    "or vary the examples."
                )


def _excluded(feature: Feature) -> str:
    if isinstance(feature.expression, Lookup):
        return _origin(feature.expression).partition(" ")[2]
    return column_name(feature.columns[0].name)


def _recent_dates(rule: Rule, data: TrainingData) -> Iterator[str]:
    """A fixed date after which rows pass, where a moving one was probably meant."""
    for path, dated, condition in _tests(rule):
        if not (isinstance(dated, StoredColumn | Field | ParsedDate) and is_dated(dated)):
            continue
        if isinstance(condition, Range) and condition.low is not None and condition.high is None:
            values = values_of(dated, data.linked.table_at(path) if path else data.sample).drop_null()
            times = axis(Feature(dated, "range"), values)
            passed = np.asarray(beyond(values, condition.low, above=True, inclusive=True))
            days = (times.max() - times[~passed].max(initial=times.min())) / _DAY
            if days <= min(_RECENT_DAYS, _RECENT_SHARE * np.ptp(times) / _DAY):
                name = f"{path[-1].table}.{dated.label}" if path else dated.label
                yield (
                    f"The rule's bound on {dated.wording} is a fixed date near the newest; if you mean the "
                    f"latest rows on any day, add --rolling {shlex.quote(name)}."
                )


def _tests(rule: Rule) -> Iterator[tuple[JoinPath, RowExpression, Condition]]:
    """Each condition, also those of filters, with the cell that it is about and the path to that cell."""

    def within(
        path: JoinPath, expression: Expression, condition: Condition
    ) -> Iterator[tuple[JoinPath, RowExpression, Condition]]:
        if not isinstance(expression, Linked):
            yield path, expression, condition
            return
        if expression.of:
            yield from within(path + expression.path, expression.of, condition)
        for test in expression.where if isinstance(expression, Summary) else ():
            yield from within(path + expression.path, test.expression, test.condition)

    for each in rule.conditions():
        yield from within((), rule.feature(each.feature).expression, each)
