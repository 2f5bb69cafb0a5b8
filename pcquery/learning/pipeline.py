"""From a table and its examples to a concept. The engine is imported only once learning starts."""

import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np
import pyarrow as pa

from pcquery.concept.applying import mask
from pcquery.concept.concept import Concept
from pcquery.concept.intervals import recall_interval
from pcquery.concept.options import Options
from pcquery.concept.records import Alternative, Origin, Report
from pcquery.engine.codes import CodeClause, Problem
from pcquery.engine.scoring.asking import worth_asking
from pcquery.errors import InputError, warn
from pcquery.features.mentions import mentioned_columns
from pcquery.features.names import column_signature, folded
from pcquery.learning.cautions import cautions
from pcquery.learning.codebook import Codebook, fit_codebook
from pcquery.learning.fit import Fit
from pcquery.learning.linking import unread_tables
from pcquery.learning.negatives import keeping_out
from pcquery.learning.plainness import plainest
from pcquery.learning.request import GivenExamples
from pcquery.learning.table_options import place_of
from pcquery.learning.training import TrainingData, load_training_data
from pcquery.logic.algebra import close
from pcquery.logic.rule import Rule
from pcquery.logic.scorecard import Scorecard
from pcquery.logic.simplify import simplify
from pcquery.matching.examples import remember
from pcquery.matching.identity import identity_columns
from pcquery.sources.fetching import linked_rows
from pcquery.sources.links.given import is_readable
from pcquery.sources.source import Source
from pcquery.sqlgen.reading import read_expression

log = logging.getLogger("pcquery")


def learn_from(source: Source, given: GivenExamples, options: Options) -> Concept:
    """Learn a concept, and issue its warnings."""
    data = load_training_data(source, given, options)
    encoded = encode(data, options.seed, fine=options.method == "contrast")
    # numba is imported only now, so that a mistake in the input is refused without that wait.
    method = import_module(f"pcquery.learning.{options.method}")
    concept = _concept(data, options, encoded, method.fit(encoded.problem, options))
    for warning in concept.report.warnings:
        warn(warning)
    return concept


def relearn(source: Source, origin: Origin) -> Concept:
    """Learn again from the stored examples, negatives and options, without the corrections."""
    return learn_from(source, GivenExamples.of(origin), _options_of(origin, source))


def _options_of(origin: Origin, source: Source) -> Options:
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


def informative_rows(source: Source, origin: Origin, count: int) -> pa.Table:
    """The rows whose answers would teach the most, best first."""
    from pcquery.engine.scoring.chances import estimate_chances

    options = _options_of(origin, source)
    data = load_training_data(source, GivenExamples.of(origin), options)
    encoded = encode(data, options.seed, fine=True)
    rows = data.sample.take(encoded.order)
    fresh = np.ones(len(rows), bool)
    for known in (origin.examples, origin.negatives, origin.corrections.added, origin.corrections.removed):
        if told := set(known.values):
            fresh &= [row not in told for row in remember(rows, known.columns).values]
    chances = estimate_chances(encoded.problem, options.seed).of_sample()
    return rows.take(worth_asking(chances, fresh, count))


@dataclass(frozen=True)
class Encoded:
    """The training data as the engine sees it."""

    codebook: Codebook
    problem: Problem
    order: np.ndarray  # the place in the sample of each of the problem's rows


def encode(data: TrainingData, seed: int, *, fine: bool) -> Encoded:
    log.info("Encoding the columns")
    labels = data.grouping.labels if data.grouping else np.arange(len(data.examples))
    codebook = fit_codebook(data.features, data.sample, data.examples, labels, fine=fine, linked=data.linked)

    def rows_within(cnf: list[CodeClause]) -> tuple[np.ndarray, int]:
        near = data.source.within(codebook.decode(cnf))
        sample = near.sample(data.sample_size, seed, data.key)
        linked = linked_rows(near, codebook.all_features, sample)
        return codebook.encode(sample, seed, linked)[0], near.count()

    rows, order = codebook.encode(data.sample, seed, data.linked)
    examples, places = codebook.encode(data.examples, seed, data.linked)
    negatives = codebook.encode(data.negatives, seed, data.linked)[0]
    problem = Problem(
        codebook.domains, rows, examples, negatives, data.rows,
        groups=labels[places], held_out=codebook.as_held_out(examples, rows),
        screening_p_value=codebook.screening_p_value, rows_within=rows_within,
    )  # fmt: skip
    return Encoded(codebook, problem, order)


def _concept(data: TrainingData, options: Options, encoded: Encoded, fit: Fit) -> Concept:
    def finished(cnf: list[CodeClause]) -> Rule:
        rule = simplify(plainest(encoded.codebook.decode(cnf), data))
        return close(rule) if options.closed else rule

    log.info("Counting the rows")
    others = [(finished(cnf), recall) for cnf, recall in fit.alternatives]
    candidates = [(finished(fit.cnf), fit.recall), *reversed(others)]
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
    )
    origin = Origin(
        table=data.source.name,
        key=data.key,
        examples=remember(data.examples, data.identity),
        negatives=remember(data.negatives, data.identity),
        options=replace(
            options, exclude=(*options.exclude, *data.named, *data.answer_tables * options.related)
        ),
        columns=column_signature(data.source.schema),
        identity=identity_columns(data.source.schema, (*data.key, *data.identity)),
        allowed=data.population.bare(),
        unpicked=data.unpicked,
    )
    rule = data.population & learned
    scorecard = _scorecard(data, encoded, fit, rule, options.seed)
    return Concept(rule, replace(report, warnings=said), origin, scorecard=scorecard)


def _scorecard(data: TrainingData, encoded: Encoded, fit: Fit, rule: Rule, seed: int) -> Scorecard:
    from pcquery.engine.scoring.chances import estimate_chances
    from pcquery.learning.scorecard import learn_scorecard

    card = learn_scorecard(fit.chances or estimate_chances(encoded.problem, seed), encoded.codebook, rule)
    return card.changed(lambda tests: plainest(tests, data).bare())
