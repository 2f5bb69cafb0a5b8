"""Render the report: one HTML page that needs no network. Jinja escapes all that it is given."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pcquery.concept.precision import precision_of, standing_audit, standing_promise
from pcquery.concept.ranking import ranking_text
from pcquery.concept.summary import details, figures, has_recall, provenance
from pcquery.curate.bound import BoundConcept
from pcquery.curate.inspect.explain import explain
from pcquery.export.charts import distribution, length_chart, recall_chart, score_chart
from pcquery.rules.rule import whole_text
from pcquery.rules.scorecard import branch_heading
from pcquery.rules.text import cell_text, listed, percent, printable
from pcquery.rules.wording import hang, legend

_MAX_DISTRIBUTIONS = 24
_MAX_TAGS = 12  # in a cell


def page(bound: BoundConcept, name: str, dialect: str) -> str:
    """Return the report on a concept as HTML, with its SQL in this dialect."""
    concept, explanation = bound.concept, explain(bound)
    origin = concept.origin
    # The charts leave out the corrections that name single rows.
    rule = origin.uncorrected & origin.corrections.bans if origin.uncorrected else concept.rule
    tested = list(dict.fromkeys(condition.feature for condition in rule.conditions()))
    pieces = {
        feature.name: feature.expression.wording
        for feature in rule.features
        if whole_text(feature.expression) != feature.expression
    }
    labels, shown = rule.labels() | pieces, concept.rule.labels()
    return (
        _environment()
        .get_template("report.html")
        .render(
            name=name or "A concept",
            concept=concept,
            view=ranking_text(concept.ranking),
            legend=legend(concept.rule),
            facts=[*figures(concept), *provenance(concept), *details(concept)],
            has_recall=has_recall(concept.report),
            audit=(audit := standing_audit(concept)) and precision_of(audit),
            promise=standing_promise(concept),
            now=explanation,
            distributions={
                labels[name]: distribution(bound, rule, rule.feature(name))
                for name in tested[:_MAX_DISTRIBUTIONS]
            },
            columns=tested,
            labels_by_clause=[
                [shown[condition.feature] for condition in clause] for clause in concept.clauses
            ],
            scores=score_chart(concept.report),
            scorecard=list(concept.scorecard.entries()) if concept.scorecard else [],
            branch_heading=branch_heading,
            recalls=recall_chart(concept.report) if concept.scorecard else None,
            lengths=length_chart(concept),
            sql=concept.to_sql(dialect=dialect),
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("pcquery.export"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "count": "{:,}".format,
        "cell": _cell,
        "hang": hang,
        "printable": printable,
        "breakable": _breakable,
    }
    return environment


def _cell(cell: object) -> str:
    return (
        listed(list(map(cell_text, cell)), _MAX_TAGS) if cell and isinstance(cell, list) else cell_text(cell)
    )


def _breakable(text: str) -> Markup:
    """Escape text, and let a long name wrap after a dot or an underscore and not in mid-word."""
    return Markup("<wbr>").join(re.split(r"(?<=[^\W\d][._=/])(?=[^\W\d])", printable(text)))
