"""The rows that are worth asking a person about.

Known negatives stay out, also where no condition worth its length tells them from the examples.

From a table and its examples to a concept. The engine is imported only once learning starts.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import pyarrow as pa

from pcquery.concept.applying import filtered, mask
from pcquery.concept.concept import Concept
from pcquery.concept.options import Options
from pcquery.concept.precision import recall_interval
from pcquery.concept.records import Alternative, Answers, Origin, Report, Rows
from pcquery.data.examples.identity import identity_columns
from pcquery.data.examples.matching import remember
from pcquery.data.link_names import is_readable
from pcquery.data.profile.column_names import column_signature
from pcquery.data.profile.mentions import mentioned_columns
from pcquery.data.profile.roles import feature_for
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.learning.cautions import cautions, kind_hints
from pcquery.learning.codebook import Encoded, encode
from pcquery.learning.fit import Fit, Standing
from pcquery.learning.kernels.codes import CodeClause
from pcquery.learning.linking import place_of, unread_tables
from pcquery.learning.plainness import plainest
from pcquery.learning.request import GivenExamples
from pcquery.learning.training import TrainingData, load_training_data
from pcquery.notices import progress, warn
from pcquery.rules.conditions import NoneOf
from pcquery.rules.rule import Rule
from pcquery.rules.simplify import close, simplify
from pcquery.rules.text import counted, folded
from pcquery.sql.read.trees import read_expression


def keeping_out(rules: Sequence[Rule], data: TrainingData, options: Options) -> tuple[int, Rule, list[str]]:
    """The first of these rules that fits the cap once it names the negatives that it would select."""
    refused = pa.concat_tables([data.negatives, data.no])
    for place, rule in enumerate(rules):
        inside = remember(filtered(rule, refused, data.linked), data.identity)
        named = naming_out(rule, inside, data.sample.schema)
        if named.size <= (options.max_conditions or named.size):
            count = len(filtered(rule, data.negatives, data.linked))
            note = f"The rule names {counted(count, 'negative')} that it could not tell from the examples."
            return place, named, [note] * bool(count)
    raise InputError("No rule within max_conditions keeps all the negatives out; raise it, or give a key.")


def naming_out(rule: Rule, rows: Rows, schema: pa.Schema) -> Rule:
    """The rule, and not these rows."""
    if not rows.values:
        return rule
    keys = tuple(feature_for(schema.field(name)) for name in rows.columns)
    clauses = tuple(
        tuple(
            NoneOf(name, (), False) if value is None else NoneOf(name, (value,), True)
            for name, value in zip(rows.columns, row, strict=True)
        )
        for row in rows.values
    )
    return Rule(features=keys) & rule & Rule(simplify(Rule(clauses, keys)).clauses)


def learn_from(source: Source, given: GivenExamples, options: Options) -> Concept:
    """Learn a concept, and issue its warnings."""
    return _learned(source, given, options, None)[0]


def relearn(source: Source, origin: Origin, standing: Standing | None) -> tuple[Concept, str]:
    """Learn again from what is stored, without the corrections. Say why the standing rule changed or not."""
    return _learned(source, GivenExamples.of(origin), options_of(origin, source), standing)


def _learned(
    source: Source, given: GivenExamples, options: Options, standing: Standing | None
) -> tuple[Concept, str]:
    data = load_training_data(source, given, options)
    encoded = encode(data, options.seed, fine=options.method == "contrast")
    # numba is imported only now, so that a mistake in the input is refused without that wait.
    from pcquery.learning.contrast import chances_of
    from pcquery.learning.scorecard import learn_scorecard
    from pcquery.learning.steadiness import steadied

    fit = import_module(f"pcquery.learning.{options.method}").fit(encoded.problem, options)
    chances = fit.chances or chances_of(encoded.problem, options.seed)

    def finished(cnf: list[CodeClause]) -> Rule:
        rule = simplify(plainest(encoded.codebook.decode(cnf), data))
        return close(rule) if options.closed else rule

    rule, others, reason = finished(fit.cnf), [(finished(cnf), each) for cnf, each in fit.alternatives], ""
    if standing is not None:
        steady = steadied(standing, rule, chances, encoded, data, options)
        reason = steady.reason
        if steady.rule is not None:
            rule, others = steady.rule, []
            fit = replace(fit, recall=steady.recall, fidelity=steady.fidelity)
    concept = _concept(data, options, encoded, fit, rule, others)
    card = learn_scorecard(chances, encoded.codebook, concept.rule).changed(
        lambda tests: plainest(tests, data).bare()
    )
    for warning in concept.report.warnings:
        warn(warning)
    return replace(concept, scorecard=card, origin=replace(concept.origin, source=given.whence())), reason


def options_of(origin: Origin, source: Source) -> Options:
    """Without the columns that the table has lost, and the formulas that read them."""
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
        options, derive=derive, links=tuple(each for each in options.links if is_readable(each, source))
    )

    def is_there(name: str) -> bool:
        if options.related:
            with suppress(InputError):
                return bool(place_of(name, source, options))
        return folded(name) in held or folded(name).partition(".")[0] in held

    return options.renamed(lambda name: name if is_there(name) else None)


def _concept(
    data: TrainingData,
    options: Options,
    encoded: Encoded,
    fit: Fit,
    best: Rule,
    others: list[tuple[Rule, float | None]],
) -> Concept:
    """From the best rule, and the others of other lengths, each with its recall."""

    def remembered(rows: pa.Table) -> Rows:
        return remember(rows, data.identity).in_order() if len(rows) else Rows()

    progress("Counting the rows")
    candidates = [(best, fit.recall), *reversed(others)]
    place, learned, notes = keeping_out([rule for rule, _ in candidates], data, options)
    selected, *counts = data.source.counts([learned, *(rule for rule, _ in others)])
    examples = data.matching.matched if data.named else len(data.examples)
    covered = round(examples * np.asarray(mask(learned, data.examples, data.linked)).mean())
    if (recall := candidates[place][1]) is not None:
        recall = min(recall, covered / examples)
    tested = {column.name for column in learned.inputs} - set(data.identity)
    independent = data.grouping.count if data.grouping else len(data.examples)
    report = Report(
        rows=data.rows,
        selected=selected,
        examples=examples,
        groups=data.grouping.count if data.grouping else None,
        grouped_by=data.grouping.columns if data.grouping else (),
        covered=covered,
        recall=recall,
        recall_interval=None
        if recall is None
        else recall_interval(recall, independent, fit.is_crisp * covered / examples),
        fidelity=None if place else fit.fidelity,
        beyond_chance=fit.beyond_chance,
        alternatives=tuple(
            Alternative(rule.size, count / data.rows, recall, (data.population & rule).bare())
            for (rule, recall), count in zip(others, counts, strict=True)
        ),
        matching=data.matching,
        negative_matching=data.negative_matching,
        left_out=tuple(each for each in data.features.left_out if each[0] not in tested),
        links=data.linking.links if data.linking else (),
        skipped=data.linking.skipped if data.linking else (),
        unread=() if options.related else unread_tables(data.source, data.answer_tables),
        curve=fit.curve,
    )
    said = (
        *data.warnings,
        *fit.warnings,
        *notes,
        *cautions(learned, report, data, encoded.codebook, encoded.problem),
        *(kind_hints(data.further.take(encoded.examples[1]), encoded.problem) if data.further else ()),
    )
    origin = Origin(
        table=data.source.name,
        key=data.key,
        examples=remembered(data.examples),
        negatives=remember(data.negatives, data.identity).in_order(),
        options=replace(
            options, exclude=(*options.exclude, *data.named, *data.answer_tables * options.related)
        ),
        columns=column_signature(data.source.schema),
        identity=identity_columns(data.source.schema, (*data.key, *data.identity)),
        allowed=data.population.bare(),
        unpicked=data.unpicked,
        answers=Answers(yes=remembered(data.yes), no=remembered(data.no)),
    )
    return Concept(data.population & learned, replace(report, warnings=said), origin)


@dataclass(frozen=True)
class Pool:
    rows: pa.Table
    next: Callable[
        [Mapping[int, bool | None]], int | None
    ]  # the place of a row, given what was said of others


def doubtful_rows(source: Source, origin: Origin, allowed: Callable[[pa.Table], np.ndarray]) -> Pool:
    """Only those that are `allowed`, and that no person has spoken of."""
    from pcquery.learning.kernels.answers.asking import Questions
    from pcquery.learning.kernels.scoring.chances import estimate_chances

    options = options_of(origin, source)
    encoded = encode(load_training_data(source, GivenExamples.of(origin), options), options.seed, fine=True)
    chances = estimate_chances(encoded.problem, options.seed)
    fetched = encoded.fetched_rows()
    rows, corrections, answers = fetched.take(chances.rows.sample.places), origin.corrections, origin.answers
    fresh = allowed(rows)
    for known in (
        origin.examples,
        origin.negatives,
        corrections.added,
        corrections.removed,
        answers.yes,
        answers.no,
    ):
        if known.values and set(known.columns) <= set(rows.schema.names):
            told = set(known.values)
            fresh = fresh & [row not in told for row in remember(rows, known.columns).values]
    questions = Questions.of(chances, fresh)
    return Pool(fetched.take(questions.places), questions.next)
