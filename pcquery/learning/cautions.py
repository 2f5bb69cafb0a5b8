"""Warnings about a learned rule: what a user should know before trusting it, and what to try instead."""

from collections.abc import Collection, Iterator
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import days_of
from pcquery.arrow.compare import beyond
from pcquery.arrow.mask import passing
from pcquery.arrow.moments import without_cutoffs
from pcquery.arrow.values import values_of
from pcquery.concept.records import Matching, Report
from pcquery.concept.summary import groups_text, hindsight_text
from pcquery.data.examples.finding import row_labels
from pcquery.data.sampling import sample_of
from pcquery.data.source import Source
from pcquery.learning.codebook import Codebook
from pcquery.learning.features.cuts import axis
from pcquery.learning.kernels.codes import Problem
from pcquery.learning.training import TrainingData
from pcquery.notices import current_reader, operation, option
from pcquery.rules.conditions import Condition, OneOf, Range, accepts
from pcquery.rules.expressions import Expression
from pcquery.rules.expressions.base import Derived
from pcquery.rules.expressions.cells import Field, ParsedDate, StoredColumn
from pcquery.rules.expressions.dates import Age, is_dated
from pcquery.rules.expressions.linked import Linked, Lookup, RowExpression, Summary, innermost
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.text import column_name, counted, dotted, listed
from pcquery.rules.wording import describe, describe_condition

_FEW_EXAMPLES = 10
_MOSTLY_EXAMPLES = 0.8  # If this share of a rule's rows are examples, their list may well be complete.

# A feature gives the examples away if values that are mostly examples hold nearly all of them.
_GIVEAWAY_PURITY = 0.7
_GIVEAWAY_RECALL = 0.85
_GIVEAWAY_SUPPORT = 3  # examples with such a value; fewer may be all of a rare value by accident

# A condition that names few of a feature's many values has probably learned names rather than a concept. The
# rule "comes down to" it if their rows overlap this much, and it alone selects this share of the examples.
_MANY_VALUES = 25
_FEW_VALUES = 5
_ALONE_OVERLAP = 0.5
_ALONE_COVERS = 0.8

# A lower bound may well mean "lately" if it is within this share of the dates' span, and this many days, of
# the newest date.
_RECENT_SHARE = 0.35
_RECENT_DAYS = 750
_DAY = 86_400e6  # on a feature's axis

_STALE_DAYS = 90  # rolling dates that all end longer ago than this are probably an old export
_NEWER_ROWS = 10_000  # so many are fetched at a time, in the search for a column's newest date

# A column of the examples' list parts them into kinds if some one variable tells those apart.
_MAX_KINDS = 12
_MIN_EXAMPLES_PER_KIND = 5  # on average
_KIND_BINS = 4
_KIND_EVIDENCE = 5.0  # nats, beyond what the Bayesian information criterion asks
_KIND_EXPLAINED = 0.4  # the share of the kinds' entropy that the variable must explain


def cautions(
    rule: Rule, report: Report, data: TrainingData, codebook: Codebook, problem: Problem
) -> Iterator[str]:
    """Yield the warnings about a rule, and about the examples and the table that it was learned from."""
    yield from _unmatched(report.matching, "examples")
    if data.negative_matching:
        yield from _unmatched(data.negative_matching, "negatives")
    if not report.beyond_chance:
        drawn = "such groups" if report.groups else "rows"
        yield (
            f"The examples have no more in common than {drawn} drawn at random, so a rule for them is not "
            "beyond chance; give more examples, or columns that describe them."
        )
    if (report.groups or report.examples) < _FEW_EXAMPLES:
        few = groups_text(report) if report.groups else counted(report.examples, "example")
        yield f"A rule from just {few} is a guess; {_FEW_EXAMPLES} or more make a better one."
    stopped = {} if data.dating else dict(_stopped_activity(rule))
    if report.hindsight:
        yield hindsight_text(report.hindsight)
    elif stopped:
        yield (
            f"The rule rests on activity having stopped ({next(iter(stopped.values()))}), which may only "
            f"have followed what the examples did; to learn what came before, give their dates with "
            f"{option('as_of', ...)}."
        )
    if report.complete is None:  # A complete list's rule is meant to find no other rows.
        yield from _giveaways(
            report, codebook, problem, {*stopped, *(rule.linked if report.hindsight else ())}
        )
        yield from _few_names(rule, data)
        yield from () if data.dating else _seems_complete(report)
    yield from _recent_bounds(rule, data, stopped)
    yield from _old_export(data)


def _seems_complete(report: Report) -> Iterator[str]:
    least = max(_MOSTLY_EXAMPLES * report.selected, report.examples / 2, _FEW_EXAMPLES)
    if report.beyond_chance and report.covered >= least:
        yield (
            f"The rule selects little besides the examples; if they are all the rows that belong, add "
            f"{option('complete', True)} for an exact rule."
        )


def _stopped_activity(rule: Rule) -> Iterator[tuple[str, str]]:
    """Yield the table and the words of each condition which asks that a linked table has no recent row."""

    def keeps_recent(expression: Expression, condition: Condition) -> bool | None:
        """Tell whether a bound on a date keeps the later ones or the earlier. Return None for any other."""
        cell = innermost(expression) if not isinstance(expression, Summary) else None
        if not (isinstance(condition, Range) and len(condition.constants) == 1):
            return None
        if isinstance(cell, Age):
            return condition.low is None
        return condition.high is None if cell and is_dated(cell) else None

    for condition in rule.conditions():
        if not isinstance(summary := rule.feature(condition.feature).expression, Summary):
            continue
        if summary.function in ("exists", "count", "sum"):
            is_recent = any(keeps_recent(test.expression, test.condition) for test in summary.where)
            has_stopped = is_recent and accepts(condition, 0)
        else:
            latest = "min" if summary.of and isinstance(innermost(summary.of), Age) else "max"
            is_old = summary.of is not None and keeps_recent(summary.of, condition) is False
            has_stopped = summary.function == latest and is_old
        if has_stopped:
            yield summary.path[-1].table, describe_condition(rule, condition)


def kind_hints(further: pa.Table, problem: Problem) -> Iterator[str]:
    """Suggest a rule for each kind, if a further column of the examples parts them into kinds that differ.

    `further` has a row for each of the problem's examples, in their order.
    """
    for name in further.schema.names:
        kinds = row_labels(further.select([name]), further[:0], forgiving=True)
        count = len(np.unique(kinds))
        most = min(_MAX_KINDS, len(kinds) / _MIN_EXAMPLES_PER_KIND)
        if 1 < count <= most and _kinds_differ(kinds, problem):
            steps = {
                "shell": f"add {option('by', name)}",
                "python": f"use {operation('learn_each', by=name)}",
                "sql": f"use {operation('learn', by=name)}",
            }
            yield (
                f"The examples' {column_name(name)} parts them into {count} kinds that plainly differ; "
                f"to learn a rule for each, {steps[current_reader()]}."
            )
            return


def _kinds_differ(kinds: np.ndarray, problem: Problem) -> bool:
    """Tell whether some variable has much mutual information with the kinds, and more than by chance."""
    size, entropy = len(kinds), _entropy(kinds)
    for codes, bins in zip(problem.examples, problem.domains.ordered, strict=True):
        coarse = codes.astype(int)
        if bins > _KIND_BINS:
            coarse = np.searchsorted(np.sort(codes), codes) * _KIND_BINS // size
        shared = entropy + _entropy(coarse) - _entropy(coarse * (kinds.max() + 1) + kinds)
        freedom = (len(np.unique(coarse)) - 1) * (len(np.unique(kinds)) - 1)
        if shared > _KIND_EXPLAINED * entropy and size * shared > freedom * np.log(size) / 2 + _KIND_EVIDENCE:
            return True
    return False


def _entropy(labels: np.ndarray) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(shares * np.log(shares)).sum())


def _unmatched(matching: Matching, what: str) -> Iterator[str]:
    if faults := [f"{fault}: {listed(entries, 5)}" for fault, entries in matching.faults()]:
        yield f"{matching.matched:,} of {matching.given:,} {what} matched; {'; '.join(faults)}."


def _giveaways(report: Report, codebook: Codebook, problem: Problem, dated: Collection[str]) -> Iterator[str]:
    """Warn of each column that has values which nearly all the examples have, and few other rows.

    The `dated` tables need dates for the examples, and not to be excluded.
    """
    domains, found = problem.domains, set()
    for variable, size in enumerate(domains.sizes):
        liked, rows = (
            np.bincount(codes[variable], minlength=size) / codes.shape[1] * total
            for codes, total in ((problem.examples, report.examples), (problem.rows, problem.table_rows))
        )
        telling = (liked >= _GIVEAWAY_PURITY * rows) & (liked >= _GIVEAWAY_SUPPORT)
        if liked[telling].sum() >= _GIVEAWAY_RECALL * report.examples and report.examples < report.rows / 2:
            found.add(_to_exclude(codebook.coders[domains.features[variable]].feature.expression))
    for noun, name in sorted(found - {("table", column_name(table)) for table in dated}):
        yield (
            f"The {noun} {name} all but gives the examples away, so the rule may find few "
            "other rows; exclude it if it only records which rows you chose."
        )


def _to_exclude(expression: Expression) -> tuple[str, str]:
    """Return what a user would exclude to be rid of an expression: "table" or "column", and its name."""
    if isinstance(expression, Summary):
        return "table", column_name(expression.path[-1].table)
    if isinstance(expression, Lookup):
        return "column", dotted((expression.path[-1].table, expression.of.columns[0].name))
    if isinstance(expression, Derived):
        return "column", column_name(expression.columns[0].name)
    return "column", expression.wording


def _few_names(rule: Rule, data: TrainingData) -> Iterator[str]:
    """Warn of a rule that comes down to a few of a column's many values, such as two artists."""

    def passed(part: Rule, rows: pa.Table) -> np.ndarray:
        return np.asarray(passing(part, rows, data.linked))

    selected = None
    for condition in rule.conditions():
        feature = rule.feature(condition.feature)
        names_few = isinstance(condition, OneOf) and 0 < len(condition.values) <= _FEW_VALUES
        if not names_few or feature.expression.domain or feature.size < _MANY_VALUES:
            continue
        alone = rule.having(((condition,),))
        if passed(alone, data.examples).mean() < _ALONE_COVERS:
            continue
        named = passed(alone, data.sample)
        selected = passed(rule, data.sample) if selected is None else selected
        if (named & selected).sum() >= _ALONE_OVERLAP * (named | selected).sum():
            column = column_name(feature.columns[0].name)
            if isinstance(feature.expression, Lookup):
                _, column = _to_exclude(feature.expression)
            yield (
                f"The rule comes down to {describe(alone)}, of {feature.size:,} values; "
                f"to find rows like these elsewhere, exclude {column} or vary the examples."
            )


def _recent_bounds(rule: Rule, data: TrainingData, stopped: Collection[str]) -> Iterator[str]:
    """Warn of a fixed date after which rows pass, where a moving one was probably meant.

    "Recent" is measured from the column's newest date, so this does not depend on the clock.
    """
    for top in rule.conditions():
        for path, dated, condition in _cell_tests((), rule.feature(top.feature).expression, top):
            if not (isinstance(dated, StoredColumn | Field | ParsedDate) and is_dated(dated)) or (
                path and path[-1].table in stopped
            ):
                continue
            if not isinstance(condition, Range) or condition.low is None or condition.high is not None:
                continue
            values = values_of(dated, _rows_at(path, data)).drop_null()
            times = axis(Feature(dated, "range"), values)
            passed = np.asarray(beyond(values, condition.low, above=True, inclusive=True))
            days = (times.max() - times[~passed].max(initial=times.min())) / _DAY
            if days <= min(_RECENT_DAYS, _RECENT_SHARE * np.ptp(times) / _DAY):
                rolling = option("rolling", _typed_name(path, dated))
                yield (
                    f"The rule's bound on {dated.wording} is a fixed date near the newest; if you mean the "
                    f"latest rows, counted back from today, add {rolling}."
                )


def _cell_tests(
    path: JoinPath, expression: Expression, condition: Condition
) -> Iterator[tuple[JoinPath, RowExpression, Condition]]:
    """Yield a condition and those of its filters, each with the cell that it tests and its path."""
    if not isinstance(expression, Linked):
        yield path, expression, condition
        return
    if expression.of:
        yield from _cell_tests(path + expression.path, expression.of, condition)
    if isinstance(expression, Summary):
        for test in expression.where:
            yield from _cell_tests(path + expression.path, test.expression, test.condition)


def _old_export(data: TrainingData) -> Iterator[str]:
    """Warn if dates roll with the calendar, although they all end long ago.

    One column that reaches the present shows that the data is live, and that any other holds birthdays or
    the like.
    """
    own: list[tuple[JoinPath, Age]] = [((), age) for age in data.features.ages]
    ends = []
    for path, age in (*own, *data.features.linked.rolling):
        rows = without_cutoffs(_rows_at(path, data))
        if age.today or _least(age, rows) is None:
            continue
        source = data.source.sibling(path[-1].table) if path else data.source
        if (newest := _newest_if_stale(source, age, rows)) is None:
            return
        ends.append((newest, _typed_name(path, age.of)))
    if ends:
        newest, name = max(ends)
        yield (
            f"The newest date in {name} is {newest}, but rolling dates count back from the present day; "
            f"if this is an old export, add {option('today', newest.isoformat())}."
        )


def _newest_if_stale(source: Source, age: Age, rows: pa.Table) -> date | None:
    """Return the table's newest date if it is long past, and otherwise None.

    `rows` are only a sample. If they look stale, the database is asked for newer ones until there are none.
    """
    source = source.only(column.name for column in age.columns)
    while (_least(age, rows) or 0) > _STALE_DAYS:
        newest = pc.max(days_of(values_of(age.of, rows))).as_py()
        since = Age(age.of, today=newest)
        is_newer = Rule.single(Range(since.name, high=0), Feature(since, "range"))
        rows = sample_of(source.within(is_newer), _NEWER_ROWS)
        if (_least(since, rows) or 0) >= 0:
            return newest
    return None


def _least(age: Age, rows: pa.Table) -> int | None:
    """Return the age in days of the newest of the rows, or None if none has a date."""
    return pc.min(values_of(age, rows)).as_py()


def _rows_at(path: JoinPath, data: TrainingData) -> pa.Table:
    return data.linked.table_at(path) if path else data.sample


def _typed_name(path: JoinPath, cell: RowExpression) -> str:
    """Name a cell as an option would: ``placed``, or ``orders.placed`` in a linked table."""
    return f"{path[-1].table}.{cell.label}" if path else cell.label
