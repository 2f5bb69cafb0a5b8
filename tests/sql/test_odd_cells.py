"""No later cell makes a view fail or differ from `mask`, be it broken JSON, a huge number or infinity."""

import re
from datetime import UTC, datetime, timedelta
from random import Random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pcquery
from pcquery.arrow.strings import parse_json
from pcquery.concept.records import Origin
from pcquery.rules.columns import Column
from pcquery.rules.conditions import HasAny, HasNone, OneOf, Range
from pcquery.rules.expressions import DatePart, Field, Quantity, StoredColumn, Summary, TextLength, TextPieces
from pcquery.rules.expressions.cells import MAX_JSON_DEPTH
from pcquery.rules.expressions.texts import LETTERS
from pcquery.rules.links import Join
from pcquery.rules.patterns import lowered
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.read.parse import parse_formula, rule_of
from pcquery.sql.read.trees import read_predicate
from pcquery.sql.write.statements import select_sql
from tests.data.backends.test_conformance import differing, expected
from tests.sql.running import every_engine

DOC, ID = Column("doc", "text"), Column("id", "integer")
PLAN, SEATS = Field(DOC, ("plan",), "text"), Field(DOC, ("seats",), "float64")
TAGS, LIST = Field(DOC, ("more", "tags"), "list"), StoredColumn(Column("doc", "list", "json"))


def nested(levels):
    return "[" * (levels - 1) + "]" * (levels - 1)


# Each of these stands beside a good value, in an object and in an array.
VALUES = [
    "1", "-0.5e+3", "null", " [ ] ", '{"a" : [1, {"b": "]}"}] }', r'"\"\\\/\n\u00e9"', r'"\ud83d\ude00"',
    "NaN", "[NaN,NaN]", r'"\u0000"', r'"\\u0000"', r'"\\ud800"', "1e-999", nested(20), f"[{'[],' * 200}1]",
    "", "pro", "'a'", "01", "1 2", "+1", ".5", "tru", "True", "nan", "-NaN", "Infinity", "[1,]", '{"a":1,}',
    "[1}", "[1[2]]", '{"a"}', '{"a":}', "{1:2}", '["a":1]', '"', '"""', r'"\u12"', "[" * 3000, "1}{",
]  # fmt: skip
DEEP, TOO_DEEP = [nested(MAX_JSON_DEPTH)], [nested(MAX_JSON_DEPTH + 1)]
HUGE, HALVES = ["1e999", "1e200000"], [r'"\ud800"', r'"\udc00"']
VALUES += [*DEEP, *TOO_DEEP, *HUGE, *HALVES, r'"\x"', '"\t"', "1.", nested(3000)]
WHOLE = [
    '{"plan": "pro"}', ' {"plan":"pro"}\n', '{"plan": "pro"} x', "{plan: pro}", "[none]", '"pro"', "{}", "[]",
    '{"plan": "NaN", "seats": NaN}', '{"plan": "a NaN", "more": {"tags": ["NaN"]}}', '["NaN", NaN]',
    r'{"plan": "pro\u0000!"}', r'["pro\u0000"]', '[1, true, ["pro"]]', '["1"]', r'["a\/b", "\u00C9"]',
    '{"more": ["tags"]}', '{"more": {"tags": [1, "pro"]}}', '{"seats": 1e-999}', '{"seats": 3}', "", None,
]  # fmt: skip
TWICE = '{"plan": "pro", "plan": "free"}'


def beside(*values):
    return [text for value in values for text in (f'{{"plan": "pro", "odd": {value}}}', f'["pro", {value}]')]


# An engine's own parser decides these, as docs/features.md lists. They still must not make it fail.
OWN_VERDICTS = {
    "sqlite": beside(*TOO_DEEP, *HALVES),
    "mysql": [*beside(*DEEP, *HUGE), TWICE],
    "clickhouse": beside(*TOO_DEEP, *HUGE),
    "bigquery": beside(*TOO_DEEP, *HUGE),
    "spark": [*beside(*TOO_DEEP), TWICE],
    "trino": [*beside(*HALVES), TWICE],
}


def single(expression, kind, *arguments, **named):
    condition = kind(expression.name, *arguments, **named)
    return Rule.single(condition, Feature.tested(expression, condition))


JSON_RULES = [
    single(PLAN, OneOf, ("pro",)),
    single(PLAN, OneOf, ("NaN", "a NaN"), missing=True),
    single(TextLength(PLAN), Range, low=4),
    single(SEATS, Range, low=1.0),
    single(SEATS, Range, high=1.0),
    single(TAGS, HasAny, ("NaN", "pro")),
    single(TAGS, HasNone, ("1",)),
    *(single(LIST, HasAny, (tag,)) for tag in ("pro", "1", "true", "NaN", "a/b", "\u00c9")),
    single(LIST, HasNone, ("pro",)),
]


def documents(texts):
    return pa.table({"id": range(len(texts)), "doc": pa.array(texts, pa.string())})


@every_engine
def test_text_that_may_be_json_gives_the_rows_of_arrow(engine):
    texts = [*WHOLE, TWICE, *beside(*VALUES)]
    if engine.name == "bigquery":  # ZetaSQL's own stack is too small for the deepest.
        texts = [text for text in texts if len(text or "") < 1000]
    if engine.name == "mysql":
        engine.run("CREATE TABLE hostile (id INT, doc TEXT)")
        engine.run("INSERT INTO hostile VALUES (%s, %s)", list(enumerate(texts)))
    else:
        engine.load("hostile", documents(texts))
    wrong = {texts[row] for _, rows in differing(engine, JSON_RULES, documents(texts)) for row in rows}
    assert not (unexpected := wrong - {*OWN_VERDICTS.get(engine.name, ())}), str(
        [text[:40] for text in unexpected]
    )


def test_what_counts_as_json():
    assert parse_json(TWICE) == {"plan": "pro"}
    assert parse_json('["a", NaN, 1e999]') == ["a", None, float("inf")]
    assert all(parse_json(text) for text in beside(*DEEP, r'"\ud83d\ude00"', r'"\\ud800"'))
    assert not any(map(parse_json, beside(*TOO_DEEP, *HALVES, "Infinity", "[1,]", "[" * 100_000)))


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "postgres", "mysql", "mariadb"], indirect=True)
def test_json_with_random_slips_gives_the_rows_of_arrow(engine):
    random, texts = Random(0), []
    for _ in range(600):
        text = list(random.choice(beside('{"a": [1.5, true], "b\\n": {}}', '[[], "]", -2e3]')))
        for _ in range(random.randint(1, 2)):
            place = random.randrange(len(text))
            text[place : place + random.randint(0, 1)] = random.choice(["", *'[]{}",: 0-.\\'])
        texts.append("".join(text))
    engine.load("hostile", table := documents(texts))
    rules = [JSON_RULES[0], single(LIST, HasAny, ("pro",))]
    assert [texts[row] for _, rows in differing(engine, rules, table) for row in rows] == []
    assert all(20 < len(expected(rule, table)) < 200 for rule in rules)


@pytest.mark.parametrize("engine", ["postgres", "mysql"], indirect=True)
def test_a_view_of_a_json_column_gives_the_rows_of_arrow(engine):
    texts = [
        '{"plan": "pro", "seats": 2}',
        '{"plan": "NaN"}',
        '["pro", ["1"]]',
        '{"more": {"tags": ["pro"]}}',
        "1",
    ]
    if engine.name == "postgres":
        texts += ['{"seats": 1e999}', '{"seats": -1e999}', '{"seats": 1e-999}', *beside(*DEEP, *TOO_DEEP)]
    engine.run(f"CREATE TABLE t (id INT, doc {'JSONB' if engine.name == 'postgres' else 'JSON'})")
    engine.run("INSERT INTO t VALUES (%s, %s)", list(enumerate(texts)))
    with pcquery.connect(engine.target) as db:
        for number, rule in enumerate(JSON_RULES[:9]):
            db.create_view(f"v{number}", pcquery.Concept(rule, origin=Origin("t")))
            assert engine.ids(f"v{number}") == expected(rule, documents(texts))


@every_engine
def test_no_number_is_too_large_or_too_small_to_calculate_with(engine):
    sizes = [1.7e308, -1e200, 1e149, 9e99, 3.0, 0.0, 1e-149, -1e-200, 1e-307]
    pairs = [(one, other) for one in sizes for other in sizes]
    lengths = ["9" * 190 + " min", "0." + "0" * 190 + "1 min", "5 min"]
    if engine.name != "mysql":  # Its tables here hold shorter texts.
        lengths += ["9" * 400 + " min", "-" + "9" * 400 + " min", "0." + "0" * 400 + "1 min"]
    table = pa.table({
        "id": range(len(pairs)), "a": [one for one, _ in pairs], "b": [other for _, other in pairs],
        "owner": [row // 3 for row in range(len(pairs))],
        "n": [2**62 * (row % 5 > 1) for row in range(len(pairs))],
        "lasts": [lengths[row % len(lengths)] for row in range(len(pairs))],
    })  # fmt: skip
    engine.load("hostile", table)
    a, b, n = (
        StoredColumn(Column(name, kind))
        for name, kind in (("a", "float64"), ("b", "float64"), ("n", "integer"))
    )
    cells, path = (
        [Feature(cell, "range") for cell in (a, b, n)],
        (Join("hostile", "own", (ID,), (Column("owner", "integer"),)),),
    )
    values = [parse_formula(sql, "", cells) for sql in ("a + b", "a * b", "a / b", "(a - b) * n / b * 1e20")]
    values += [Summary(path, "sum", b), Summary(path, "mean", b), Summary(path, "sum", n)]
    values.append(Quantity(StoredColumn(Column("lasts", "text")), (" min",)))
    rules = [single(value, Range, **{end: 2}) for value in values for end in ("low", "high")]
    assert differing(engine, rules, table, related={"hostile": table}) == []


@pytest.mark.parametrize("engine", ["duckdb", "postgres"], indirect=True)
def test_a_view_outlives_an_infinite_date(engine):
    engine.run("CREATE TABLE t (id INT, day DATE, moment TIMESTAMPTZ)")
    engine.run("INSERT INTO t VALUES (1, '2024-03-10', '2024-03-10 09:00:00+00'), (2, NULL, NULL)")
    tests = [
        "day >= current_date - 90",
        "month(day) IS NULL",
        "hour(moment) < 10",
        "date_diff('day', day, moment) < 1",
    ]
    with pcquery.connect(engine.target) as db:
        for number, test in enumerate(tests):
            db.create_view(f"v{number}", f"({test}) OR id = 1", table="t")
    engine.run("INSERT INTO t VALUES (3, 'infinity', 'infinity'), (4, '-infinity', '-infinity')")
    with pcquery.connect(engine.target) as db:
        assert [db.check(f"v{number}")["problems"] for number in range(len(tests))] == [[]] * len(tests)


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Sydney", "Africa/Casablanca"])
@pytest.mark.parametrize("engine", ["sqlite"], indirect=True)
def test_clocks_change_in_any_year(engine, zone):
    starts = [datetime(year, 1, 1, 6, 30, tzinfo=UTC) for year in (1880, 1945, 2040, 2100, 2444)]
    instants = [start + timedelta(days) for start in starts for days in range(0, 365, 2)]
    engine.load("hostile", table := pa.table({"id": range(len(instants)), "at": instants}))
    hour = DatePart(StoredColumn(Column("at", "timestamptz")), "hour", zone)
    rule = single(hour, OneOf, (1, 6, 16))
    assert differing(engine, [rule], table) == []
    assert 0 < len(expected(rule, table)) < len(table)


def test_a_letter_ends_a_word_in_both_its_cases_or_in_neither():
    is_letter = re.compile(f"[{LETTERS}]").match
    letters = map(chr, range(0x80, 0xD800))
    assert [letter for letter in letters if bool(is_letter(letter)) != bool(is_letter(lowered(letter)))] == []


def test_printed_sql_for_a_parquet_file_sees_its_nan(tmp_path):
    path = str(tmp_path / "t.parquet")
    pq.write_table(pa.table({"id": [1, 2, 3], "x": [1.0, float("nan"), 2.0]}), path)
    rule = single(StoredColumn(Column("x", "float64")), Range, high=5.0)
    sql = pcquery.Concept(rule, origin=Origin(path)).to_sql()
    assert duckdb.sql(f"SELECT id FROM ({sql})").fetchall() == [(1,), (3,)]
    assert pcquery.connect(duckdb.connect()).create_view("v", sql).report.selected == 2


def test_sql_means_the_same_rule_without_our_guards():
    x, words = StoredColumn(Column("x", "float64")), TextPieces(PLAN, "words")
    cells = [Feature(x, "range"), Feature(PLAN, "category"), Feature(LIST, "tags")]
    plan = (
        "CASE WHEN json_type(TRY_CAST(doc AS JSON), '$.plan') = 'VARCHAR' "
        "THEN json_extract_string(TRY_CAST(doc AS JSON), '$.plan') END"
    )
    edge = "[^0-9a-z\u00c0-\u1ffc\u2125-\u212c]"
    word = f"regexp_matches(LOWER({plan}), '(^|{edge})(pro)({edge}|$)')"
    tag = """COALESCE(list_has_any(from_json(TRY_CAST(doc AS JSON), '["VARCHAR"]'), ['1']), FALSE)"""
    double = "(CASE WHEN isfinite(CAST(x AS DOUBLE)) THEN CAST(x AS DOUBLE) END * 2e0) >= 1"
    spellings = {
        f"{plan} = 'pro'": single(PLAN, OneOf, ("pro",)),
        word: single(words, HasAny, ("pro",)),
        tag: single(LIST, HasAny, ("1",)),
        double: single(parse_formula("x * 2", "", cells), Range, low=1.0),
    }
    for sql, rule in spellings.items():
        for text in sql, select_sql(rule, "t"):
            assert rule_of(read_predicate(text, "duckdb"), cells).clauses == rule.clauses


@pytest.mark.parametrize("engine", ["bigquery"], indirect=True)
def test_bigquery_reads_a_column_of_its_json_type(engine):
    texts = ['{"plan": "pro", "seats": 2}', '["pro"]', '{"plan": 5, "more": {"tags": ["pro"]}}', None]
    engine.load("hostile", table := documents(texts))
    engine.tables["hostile"] = f"SELECT id, PARSE_JSON(doc) AS doc FROM ({engine.tables['hostile']})"
    assert differing(engine, JSON_RULES, table) == []
