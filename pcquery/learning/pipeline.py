"""From a table and its examples to a concept. The engine is imported only once learning starts."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from pcquery.arrow.mask import mask
from pcquery.concept.concept import Concept
from pcquery.concept.options import CircuitOptions, Options, names
from pcquery.concept.records import Alternative, Origin, Report
from pcquery.engine.codes import Problem
from pcquery.engine.scoring.asking import worth_asking
from pcquery.errors import PCQueryWarning
from pcquery.learning.cautions import cautions, recall_interval
from pcquery.learning.codebook import Encoding, fit_encoding
from pcquery.learning.fit import Fit
from pcquery.learning.negatives import keeping_out
from pcquery.learning.training import Material, gather, sample_size
from pcquery.logic.algebra import close
from pcquery.logic.conditions import Rule
from pcquery.logic.simplify import simplify
from pcquery.matching.examples import remember
from pcquery.sources.memory import open_source
from pcquery.sources.source import Source

log = logging.getLogger("pcquery")


def learn(
    data: Any,
    positives: Any = None,
    *,
    positives_where: str | None = None,
    key: str | Sequence[str] | None = None,
    negatives: Any = None,
    encoding: str | None = None,
    **options: Any,
) -> Concept:
    """Learn a short rule that selects the rows of `data` that are like the examples.

    `data` is Arrow-like (pyarrow, pandas, Polars), a DuckDB relation, or a file's path. The examples
    are `positives` (keys, or a table or file of rows) or the rows that pass `positives_where`.
    The options are `columns`, `exclude`, `roles`, `where`, `method`, `max_conditions`, `narrow`,
    `broad`, `closed`, `seed` and `circuit`.
    """
    with open_source(data, encoding) as source:
        return learn_from(
            source,
            positives,
            positives_where=positives_where,
            key=key,
            negatives=negatives,
            encoding=encoding,
            **options,
        )


def learn_from(
    source: Source,
    positives: Any = None,
    *,
    positives_where: str | None = None,
    key: str | Sequence[str] | None = None,
    negatives: Any = None,
    encoding: str | None = None,
    **given: Any,
) -> Concept:
    options = Options.of(given)
    material = gather(source, positives, positives_where, names(key), negatives, encoding, options)
    concept = _concept(material, options, _fitted(material, options))
    for warning in concept.report.warnings:
        warnings.warn(warning, PCQueryWarning, stacklevel=3)
    return concept


def relearn(source: Source, origin: Origin) -> Concept:
    """Learn again from the stored examples, negatives and options, without the corrections."""
    negatives = origin.negatives if origin.negatives.values else None
    return learn_from(source, origin.examples, key=origin.key, negatives=negatives, **origin.options)


def informative_rows(source: Source, concept: Concept, count: int) -> pa.Table:
    """The rows whose answers would teach the most, best first."""
    origin, options = concept.origin, Options.of(concept.origin.options)
    negatives = origin.negatives if origin.negatives.values else None
    material = gather(source, origin.examples, None, origin.key, negatives, None, options)
    fitted = _fitted(
        material, replace(options, method="contrast", circuit=CircuitOptions())
    )  # for its chances
    rows = material.sample.take(fitted.order)
    known = {*origin.examples.values, *origin.negatives.values}
    known |= {*origin.corrections.added.values, *origin.corrections.removed.values}
    fresh = np.array([row not in known for row in remember(rows, material.key).values])
    return rows.take(worth_asking(fitted.fit.scores, fresh, count))


@dataclass(frozen=True)
class _Fitted:
    encoding: Encoding
    problem: Problem
    order: np.ndarray  # the place in the sample of each of the problem's rows
    fit: Fit


def _fitted(material: Material, options: Options) -> _Fitted:
    from pcquery.learning import contrast, putput

    log.info("Encoding the columns")
    encoding = fit_encoding(
        material.columns, material.sample, material.examples, fine=options.method == "contrast"
    )

    def rows_within(cnf: list[dict[int, int]]) -> tuple[np.ndarray, int]:
        near = material.source.within(encoding.decode(cnf))
        sample = near.sample(sample_size(near), options.seed, material.key)
        return encoding.encode(sample, options.seed)[0], near.count()

    rows, order = encoding.encode(material.sample, options.seed)
    examples, negatives = (
        encoding.encode(table, options.seed)[0] for table in (material.examples, material.negatives)
    )
    problem = Problem(encoding.domains, rows, examples, negatives, material.rows, rows_within)
    method = contrast if options.method == "contrast" else putput
    return _Fitted(encoding, problem, order, method.fit(problem, options))


def _concept(material: Material, options: Options, fitted: _Fitted) -> Concept:
    def finished(cnf: list[dict[int, int]]) -> Rule:
        rule = simplify(fitted.encoding.decode(cnf))
        return close(rule) if options.closed else rule

    log.info("Counting the rows")
    fit = fitted.fit
    others = [(finished(cnf), recall) for cnf, recall in fit.alternatives]
    candidates = [(finished(fit.cnf), fit.recall), *reversed(others)]
    place, learned, notes = keeping_out([rule for rule, _ in candidates], material, options)
    recall = candidates[place][1]
    selected, *counts = material.source.counts([learned, *(rule for rule, _ in others)])
    examples = material.matching.matched if material.named else len(material.examples)
    covered = round(examples * np.asarray(mask(learned, material.examples)).mean())
    report = Report(
        rows=material.rows,
        selected=selected,
        examples=examples,
        covered=covered,
        recall=recall,
        recall_interval=recall_interval(recall, len(material.examples)),
        fidelity=None if place else fit.fidelity,
        beyond_chance=fit.beyond_chance,
        alternatives=tuple(
            Alternative(rule.size, count / material.rows, recall, _bare(material.population & rule))
            for (rule, recall), count in zip(others, counts, strict=True)
        ),
        matching=material.matching,
        negative_matching=material.negative_matching,
        left_out=tuple(material.left_out),
        curve=fit.curve,
    )
    said = (
        *material.warnings,
        *fit.warnings,
        *notes,
        *cautions(learned, report, material, fitted.encoding, fitted.problem),
    )
    origin = Origin(
        table=material.source.name,
        key=material.key,
        examples=remember(material.examples, material.key),
        negatives=remember(material.negatives, material.key),
        options=replace(options, exclude=(*options.exclude, *material.named)).to_json(),
    )
    return Concept(material.population & learned, replace(report, warnings=said), origin)


def _bare(rule: Rule) -> Rule:
    """Without the values seen in learning, which a document need hold only once."""
    return replace(rule, columns=tuple(replace(column, values=()) for column in rule.columns))
