"""The report: one HTML page that needs no network. Jinja escapes all that it is given."""

from typing import TypedDict

from jinja2 import Environment, PackageLoader, StrictUndefined

from pcquery.concept.summary import figures, provenance
from pcquery.logic.algebra import failing
from pcquery.logic.atoms import constants
from pcquery.logic.columns import Column
from pcquery.logic.conditions import Clause, Condition, HasAny, NoneOf, Range, Rule
from pcquery.logic.simplify import simplify
from pcquery.logic.wording import cell_text, hang, legend, literal, percent, printable
from pcquery.report.charts import length_chart, score_chart
from pcquery.review.bins import bins, members
from pcquery.review.bound import Subject
from pcquery.review.explain import explain

_MOST_COLUMNS = 24


class Bar(TypedDict):
    label: str
    examples: float  # the share of the examples in this bin
    table: float
    accepted: bool  # by the clauses on this column alone or, if there are none, by some condition


def page(subject: Subject, name: str, dialect: str) -> str:
    environment = Environment(
        loader=PackageLoader("pcquery.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "count": "{:,}".format,
        "cell": cell_text,
        "hang": hang,
        "printable": printable,
    }
    concept, explanation = subject.concept, explain(subject)
    origin = concept.origin
    rule = (
        origin.uncorrected & origin.corrections.bans if origin.uncorrected else concept.rule
    )  # no single rows
    columns = list(dict.fromkeys(condition.column for condition in rule.conditions()))
    return environment.get_template("report.html").render(
        name=name or "A concept",
        concept=concept,
        legend=legend(concept.rule),
        facts=[*figures(concept), *provenance(concept)],
        now=explanation,
        distributions={
            name: distribution(subject, rule, rule.column(name)) for name in columns[:_MOST_COLUMNS]
        },
        columns=columns,
        scores=score_chart(concept.report),
        lengths=length_chart(concept),
        sql=concept.to_sql(dialect=dialect),
    )


def distribution(subject: Subject, rule: Rule, column: Column) -> list[Bar]:
    """How the examples and the table spread over a column, and which part the rule accepts."""
    conditions = tuple(condition for condition in rule.conditions() if condition.column == column.name)
    required = [clause for clause in rule.clauses if {c.column for c in clause} == {column.name}]
    within = bins(column, subject.sample, conditions)
    table, examples = (
        members(column, within, rows[column.name]).sum(axis=1) / max(len(rows), 1)
        for rows in (subject.sample, subject.examples)
    )
    return [
        Bar(
            label=_label(column, part),
            examples=float(liked),
            table=float(usual),
            accepted=_wanted(part, conditions)
            if column.role == "tags" and not part.missing
            else all(_implies(column, part, clause) for clause in required or [conditions]),
        )
        for part, liked, usual in zip(within, examples, table, strict=True)
        if liked or usual or (not isinstance(part, Range | NoneOf) and constants(part))
    ]


def _implies(column: Column, part: Condition, clause: Clause) -> bool:
    if part.missing:
        return any(condition.missing for condition in clause)
    return simplify(Rule(((part,), *failing(clause)), (column,))).clauses == ((),)


def _wanted(tag: Condition, conditions: Clause) -> bool:
    """A tag that the rule asks for or, where it asks for none, one that it does not refuse."""
    asking = [condition for condition in conditions if isinstance(condition, HasAny)]
    named = {name for condition in asking or conditions for name in constants(condition)}
    return (constants(tag)[0] in named) == bool(asking)


def _label(column: Column, part: Condition) -> str:
    if isinstance(part, Range):
        return _span(_whole(part) if column.type == "integer" else part)
    return "any other" if isinstance(part, NoneOf) else literal(next(iter(constants(part)), None))


def _span(part: Range) -> str:
    low, high = literal(part.low), literal(part.high)
    if part.low is None:
        return "any value" if part.high is None else f"{'up to' if part.includes_high else 'under'} {high}"
    if part.high is None:
        return f"{low} or more" if part.includes_low else f"over {low}"
    return low if low == high else f"{low} to {high}"


def _whole(part: Range) -> Range:
    """A bin of whole numbers, by its first and last."""
    if isinstance(part.low, int) and isinstance(part.high, int):
        return Range(part.column, part.low + (not part.includes_low), part.high - (not part.includes_high))
    return part
