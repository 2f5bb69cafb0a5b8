"""A concept with every kind of condition, value and record. fixtures/ has its document in each format."""

from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

from pcquery.concept.concept import Concept
from pcquery.concept.labels import Label, Rows
from pcquery.concept.options import Options
from pcquery.concept.records import (
    Alternative,
    ExampleSource,
    Matching,
    Origin,
    Promise,
    Ranking,
    Report,
    ScoreCurve,
)
from pcquery.rules.columns import Column
from pcquery.rules.conditions import HasAny, HasNone, NoneOf, OneOf, Range
from pcquery.rules.expressions import ISO
from pcquery.rules.scorecard import Branch, Line, Scorecard
from tests.rules.shorthand import feature, on_columns

RULE = on_columns(
    (
        (OneOf("style", ('O\'Neil "x" \\', "jazz", "Michèle")), NoneOf("id", (2**63 - 1,), missing=True)),
        (OneOf("live", (False,)), Range("gain", -0.1, float("inf"), includes_high=True)),
        (Range("price", Decimal("0.10"), Decimal("123456789012345678.9"), outside=True),),
        (Range("day", date(1990, 4, 25)), Range("released", high="1990-04", missing=True)),
        (Range("at", datetime(2020, 1, 2, 3, 4, 5, 6)), Range("seen", datetime(2020, 1, 2, tzinfo=UTC))),
        (Range("hour", time(23, 59, 59, 999999)), Range("lag", timedelta(days=-1, microseconds=1))),
        (HasAny("moods", ("calm", "smoky")), HasNone("genres", ("christmas",), missing=True)),
    ),
    (
        feature("style", "text", "category", storage="enum", values=("jazz", "pop"), size=3),
        feature("id", "integer", "category"),
        feature("live", "boolean", "category", values=(False, True)),
        feature("gain", "float32", "range", values=(-0.1, 1.0), size=3),
        feature("price", "decimal", "range"),
        feature("day", "text", "range", date_format="%d/%m/%Y"),
        feature("released", "text", "range", date_format=ISO),
        feature("at", "timestamp", "range"),
        feature("seen", "timestamptz", "range"),
        feature("hour", "time", "range"),
        feature("lag", "duration", "range"),
        feature("moods", "list", "tags"),
        feature("genres", "text", "tags", separator=","),
    ),
)
SHORT = RULE.having(RULE.clauses[-1:])
(STYLE, _), (LIVE, GAIN), *_, (MOODS, _) = RULE.clauses
CARD = Scorecard(
    (Line(STYLE, 40, 12),),
    (Branch(0, (Line(LIVE, -3), Line(GAIN, 7, 2))), Branch(5, (Line(MOODS, 9),))),
    RULE.having(((STYLE, LIVE, GAIN, MOODS),)).features,
)


def by_id(how, belongs, *keys, **more):
    return Label(how, belongs, Rows(("id",), tuple((key,) for key in keys)), **more)


NEGATIVES = Label("list", False, Rows(("id", "day"), ((4, None),)))
CORRECTIONS = by_id("correction", True, 5), by_id("correction", False, 6)
CONCEPT = Concept(
    RULE,
    Report(
        rows=1000,
        selected=50,
        examples=3,
        covered=2,
        recall=0.6,
        recall_interval=(0.25, 0.9),
        fidelity=0.75,
        alternatives=(Alternative(2, 0.2, None, SHORT),),
        matching=Matching(5, 3, ("nobody",), ("twice",)),
        negative_matching=Matching(1, 1),
        left_out=(("path", "paths or links"),),
        warnings=("Three examples are few.",),
        curve=ScoreCurve((0.1, 1.0), (2.5, float("-inf")), (0.5, 1.0), 1.5),
    ),
    Origin(
        table="songs",
        key=("id",),
        labels=(by_id("list", True, 1, 2, 3), NEGATIVES, *CORRECTIONS),
        bans=SHORT,
        options=Options(exclude=("path",)),
        uncorrected=SHORT,
    ),
)

# With all that format 1 could not hold.
AUDITED = {"day": date(2026, 12, 1), "fingerprint": "0123456789abcdef"}
RANKED = replace(
    CONCEPT,
    report=replace(
        CONCEPT.report, in_view=20, matching=replace(CONCEPT.report.matching, on=("id",), lines=(2, 4))
    ),
    origin=replace(
        CONCEPT.origin,
        identity=(Column("id", "integer"),),
        allowed=SHORT,
        unpicked=SHORT,
        labels=(
            by_id("list", True, 1, 2),
            NEGATIVES,
            by_id("more", True, 3),
            by_id("answer", True, 7),
            by_id("answer", False, 8),
            *CORRECTIONS,
            by_id("audit", True, 7, **AUDITED),
            by_id("audit", False, 8, **AUDITED),
        ),
        source=ExampleSource(form="table", text="seeds", by="segment", segment="calm"),
    ),
    scorecard=CARD,
    promise=Promise(fingerprint="0123456789abcdef", date="2026-12-02", precision=0.9, rows=60),
    ranking=Ranking(ranked=True, top=20, new_only=True, least_score=105),
)

# With all that format 2 could not hold.
PINNED = replace(
    RANKED,
    origin=replace(
        RANKED.origin,
        labels=(*RANKED.origin.labels, by_id("more", True, 9, day=date(2026, 12, 3), set_aside=True)),
        options=Options(exclude=("path",), rolling=("day",), today=date(2021, 1, 1)),
    ),
)
