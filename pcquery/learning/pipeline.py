"""The pipeline from a table and its examples to a concept.

The kernels are imported only once learning starts, since numba is slow to load.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from pcquery.arrow.moments import without_cutoffs
from pcquery.concept.applying import filtered, mask
from pcquery.concept.concept import Concept
from pcquery.concept.corrections import leaving_out
from pcquery.concept.labels import Label, Labels, Rows, without_empty
from pcquery.concept.options import Options
from pcquery.concept.precision import recall_interval
from pcquery.concept.records import Alternative, Origin, Report
from pcquery.data.examples.identity import identity_columns
from pcquery.data.examples.matching import remember
from pcquery.data.fetching import linked_rows
from pcquery.data.link_names import is_readable
from pcquery.data.profile.column_names import column_signature
from pcquery.data.profile.mentions import mentioned_columns
from pcquery.data.profile.roles import feature_for
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.learning.cautions import cautions, kind_hints
from pcquery.learning.codebook import Encoded, encode
from pcquery.learning.fit import CurrentRule, Fit
from pcquery.learning.hindsight import date_of_hindsight
from pcquery.learning.keeping import with_defining_words
from pcquery.learning.kernels.codes import CodeClause
from pcquery.learning.linking import split_table_name, unread_tables
from pcquery.learning.plainness import plainest
from pcquery.learning.request import GivenExamples
from pcquery.learning.training import TrainingData, load_training_data
from pcquery.limits import MAX_NAMED_NEGATIVES
from pcquery.notices import option, progress, warn
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import close, simplify
from pcquery.rules.text import counted, folded
from pcquery.sql.read.trees import read_expression

if TYPE_CHECKING:
    from pcquery.learning.complete.study import Study

_ALL_BUT_EXACT = 0.99  # a recall, from which on the rule may well miss nothing
# At best, each condition covers only so many examples by luck. The recall's interval reaches that far.
_FITTED_A_CONDITION = 0.25


class _Candidate(NamedTuple):
    """A rule that may become the concept's."""

    rule: Rule
    recall: float | None

    def changed(self, rule: Rule, data: TrainingData) -> "_Candidate":
        """Put another rule in its place. The recall follows the share of the examples that is covered."""
        if rule is self.rule or self.recall is None:
            return _Candidate(rule, self.recall)
        credit = min(self.recall / (_covered(self.rule, data) or 1), 1)
        return _Candidate(rule, credit * _covered(rule, data))


def learn_from(source: Source, given: GivenExamples, options: Options) -> Concept:
    """Learn a concept, and issue its warnings."""
    return relearn(source, given, options, None)[0]


def relearn(
    source: Source, given: GivenExamples, options: Options, current: CurrentRule | None
) -> tuple[Concept, str]:
    """Learn a concept, starting from the rule that stands if there is one. Also say why it changed or not."""
    data = load_training_data(source, given, options)
    # numba is imported only now, so that a mistake in the input is refused without that wait.
    study = (
        import_module("pcquery.learning.complete.study").Study.of(data, options) if options.complete else None
    )
    fine, share = options.method == "contrast", study and study.share
    encoded = encode(study.choosing if study else data, options.seed, fine=fine, known_share=share)
    from pcquery.learning.bounds import tightened
    from pcquery.learning.contrast import chances_of
    from pcquery.learning.kernels.runtime import run_side_by_side
    from pcquery.learning.scorecard import learn_scorecard
    from pcquery.learning.steadiness import revise_rule

    recovered = study and study.recovered
    if recovered:  # The models then only rank the rows.
        fit = Fit(cnf=[], fidelity=None, recall=None, beyond_chance=True)
    else:
        fit = import_module(f"pcquery.learning.{options.method}").fit(encoded.problem, options)
    chances = fit.chances or chances_of(encoded.problem, options.seed)

    def finished(cnf: list[CodeClause]) -> Rule:
        rule = simplify(data.respeller.completed(plainest(encoded.codebook.decode(cnf), data)))
        return close(rule) if options.closed else rule

    def candidate(cnf: list[CodeClause], recall: float | None) -> _Candidate:
        return _Candidate(finished(cnf), recall)

    best, reason = candidate(fit.cnf, fit.recall), ""
    others = [candidate(*other) for other in fit.alternatives]
    if recovered:
        best = _Candidate(close(recovered.rule) if options.closed else recovered.rule, None)
    elif current is not None and not current.is_steady:
        best = best.changed(with_defining_words(current.rule, best.rule, encoded.codebook, data), data)
    elif current is not None:
        steady = revise_rule(current, best.rule, chances, encoded, data, options)
        reason = steady.reason
        if steady.rule is not None:
            best, others = best.changed(data.respeller.completed(steady.rule), data), []
            fit = replace(fit, fidelity=steady.fidelity)
    if not recovered and (moved := tightened(best.rule, data)) is not best.rule:
        best, reason = best.changed(moved, data), reason and f"{reason} The negatives then move a bound."
    candidates = [best, *(candidate(*other) for other in fit.fallbacks), *reversed(others)]
    place, rule, notes = _keeping_negatives_out([found.rule for found in candidates], data, options)
    fit = replace(fit, fidelity=None if place else fit.fidelity, warnings=[*fit.warnings, *notes])
    # The scorecard is fitted while the database counts rows.
    concept, card = run_side_by_side(
        lambda: _concept(data, options, encoded, fit, candidates[place].changed(rule, data), others, study),
        lambda: learn_scorecard(chances, encoded.codebook, rule, data.population),
    )
    if data.meanings and concept.report.beyond_chance:
        in_words = tuple(import_module("pcquery.learning.paraphrase").paraphrases(rule, data, options))
        concept = replace(concept, report=replace(concept.report, in_words=in_words))
    for warning in concept.report.warnings:
        warn(warning)
    origin = replace(concept.origin, source=given.rereadable_source())
    origin = replace(origin, whole_list=_stored_list(data, is_rereadable=origin.source is not None))
    # A spelling that is too rare for the sample costs its rows a few points, which is not worth a scan.
    respeller = (
        replace(data.respeller, all_rows=data.sample) if source.backend.is_batching else data.respeller
    )
    card = card.changed(lambda tests: respeller.completed(plainest(tests, data)).bare())
    return replace(concept, scorecard=card, origin=origin), reason


def options_of(origin: Origin, source: Source) -> Options:
    """Return the stored options, without the lost columns and the formulas that read them."""
    options, schema = origin.options or Options(), source.schema
    derive = {}
    for title, sql in options.derive.items():
        try:
            mentioned_columns(read_expression(sql), schema)
            derive[title] = sql
        except InputError:
            warn(f"The formula {title!r} reads a column that is gone, so it is not used; restore the column.")
    held = {*map(folded, schema.names), *map(folded, derive)}
    options = replace(
        options, derive=derive, links=tuple(link for link in options.links if is_readable(link, source))
    )

    def is_there(name: str) -> bool:
        if name in options.time_index and folded(name.rpartition(".")[2]) in held:
            return True
        if options.related:
            with suppress(InputError):
                return bool(split_table_name(name, source, options))
        return folded(name) in held or folded(name).partition(".")[0] in held

    return options.renamed(lambda name: name if is_there(name) else None)


def _concept(
    data: TrainingData,
    options: Options,
    encoded: Encoded,
    fit: Fit,
    best: _Candidate,
    others: list[_Candidate],
    study: "Study | None",
) -> Concept:
    """Make the concept of the best rule. The others are of other lengths."""
    progress("Counting the rows")
    learned, recall = best
    selected, *counts = data.source.counts([learned, *(other.rule for other in others)])
    examples = data.matching.matched if data.named else len(data.examples)
    covered = round(examples * _covered(learned, data))
    independent, interval = data.grouping.count if data.grouping else len(data.examples), None
    if recall is not None:
        recall = min(recall, covered / examples)
        may_be_exact = fit.is_crisp or recall > _ALL_BUT_EXACT
        fitted = 0 if may_be_exact else _FITTED_A_CONDITION * learned.size / independent
        interval = recall_interval(recall, independent, covered / examples - fitted)
    tested = {column.name for column in learned.inputs} - set(data.identity)
    report = Report(
        rows=data.rows,
        selected=selected,
        examples=examples,
        groups=data.grouping.count if data.grouping else None,
        grouped_by=data.grouping.columns if data.grouping else (),
        covered=covered,
        recall=recall,
        recall_interval=interval,
        fidelity=fit.fidelity,
        beyond_chance=fit.beyond_chance,
        hindsight=date_of_hindsight(learned, data, options),
        alternatives=tuple(
            Alternative(
                other.rule.size, count / data.rows, other.recall, (data.population & other.rule).bare()
            )
            for other, count in zip(others, counts, strict=True)
        ),
        matching=data.matching,
        negative_matching=data.negative_matching,
        left_out=tuple((name, why) for name, why in data.features.left_out if name not in tested),
        links=data.linking.links if data.linking else (),
        skipped=data.linking.skipped if data.linking else (),
        unread=() if options.related else unread_tables(data.source, data.answer_tables),
        curve=fit.curve,
    )
    if study:
        report = study.reported(report, learned, encoded.codebook)
    warnings = (
        *data.warnings,
        *fit.warnings,
        *cautions(learned, report, data, encoded.codebook, encoded.problem),
        *(
            kind_hints(data.further.take(encoded.examples[1]), encoded.problem)
            if data.further and not study
            else ()
        ),
    )
    answer_tables = data.answer_tables if options.related else ()
    origin = Origin(
        table=data.source.name,
        key=data.key,
        labels=_labels(data),
        options=replace(options, exclude=(*options.exclude, *data.named, *answer_tables)),
        columns=column_signature(data.source.schema),
        identity=identity_columns(data.source.schema, (*data.key, *data.identity)),
        allowed=data.population.bare(),
        unpicked=data.unpicked,
        events=data.dating.stored_events(data.examples) if data.dating else Rows(),
        time_indexes=data.dating.indexes if data.dating else (),
    )
    return Concept(data.population & learned, replace(report, warnings=warnings), origin)


def _stored_list(data: TrainingData, *, is_rereadable: bool) -> Rows | None:
    if not isinstance(keys := data.whole_list, pa.Table):
        return None
    return remember(keys[:0] if is_rereadable else keys, keys.column_names)


def _covered(rule: Rule, data: TrainingData) -> float:
    return float(np.asarray(mask(rule, data.examples, data.linked)).mean())


def _labels(data: TrainingData) -> Labels:
    return without_empty(
        [
            Label.now("list", True, remember(data.examples, data.identity)),
            Label.now("list", False, remember(data.negatives, data.identity)),
            Label.now("answer", True, remember(data.yes, data.identity)),
            Label.now("answer", False, remember(data.no, data.identity)),
        ]
    )


def _keeping_negatives_out(
    rules: Sequence[Rule], data: TrainingData, options: Options
) -> tuple[int, Rule, list[str]]:
    """Pick the first rule that fits the cap once it names the negatives that it would select.

    So known negatives stay out, also where no condition worth its length tells them from the examples. But a
    long list of them would make any rule look exact, and helps with no other row, so it is never written.
    """
    for place, rule in enumerate(rules):
        negatives, refused = (_selected_now(rule, rows, data) for rows in (data.negatives, data.no))
        note = (
            f"The rule names {counted(len(negatives), 'negative')} that it could not tell from the examples."
        )
        if len(negatives) > MAX_NAMED_NEGATIVES:
            note = (
                f"The rule selects {len(negatives):,} of the {len(data.negatives):,} negatives, which are "
                f"too many to name as exceptions; add columns that tell them from the examples, or try "
                f"{option('narrow', True)}."
            )
        else:
            refused = pa.concat_tables([negatives, refused])
        named = naming_out(rule, remember(refused, data.identity), data.sample.schema)
        if named.size <= (options.max_conditions or named.size):
            return place, named, [note] if len(negatives) else []
    raise InputError(
        f"No rule within {option('max_conditions')} keeps all the negatives out; raise it, or give a key."
    )


def _selected_now(rule: Rule, rows: pa.Table, data: TrainingData) -> pa.Table:
    """Keep the labelled rows that the rule's view would hold. A dated one was learned from on another day."""
    if data.dating is None:
        return filtered(rule, rows, data.linked)
    return filtered(rule, rows := without_cutoffs(rows), linked_rows(data.source, rule, rows))


def naming_out(rule: Rule, rows: Rows, schema: pa.Schema) -> Rule:
    """Add clauses to a rule that keep these rows out."""
    if not rows.values:
        return rule
    keys = tuple(feature_for(schema.field(name)) for name in rows.columns)
    return Rule(features=keys) & rule & Rule(simplify(Rule(tuple(leaving_out(rows)), keys)).clauses)


@dataclass(frozen=True)
class Pool:
    """These rows are worth asking a person about."""

    rows: pa.Table
    next: Callable[
        [Mapping[int, bool | None]], int | None
    ]  # It picks a row's place, given the answers so far.


def doubtful_rows(
    source: Source, given: GivenExamples, options: Options, may_ask: Callable[[pa.Table], np.ndarray]
) -> Pool:
    """Return the rows whose answers would tell the most, of those that may be asked about."""
    from pcquery.learning.kernels.asking import Questions
    from pcquery.learning.kernels.negatives import heed_negatives
    from pcquery.learning.kernels.scoring.chances import estimate_chances

    encoded = encode(load_training_data(source, given, options, at_present=True), options.seed, fine=True)
    chances = heed_negatives(estimate_chances(encoded.problem, options.seed))
    fetched = without_cutoffs(encoded.fetched_rows())
    questions = Questions.of(chances, may_ask(fetched.take(chances.rows.sample.places)))
    return Pool(fetched.take(questions.places), questions.next)
