"""Examples with dates are seen as they stood, and nothing that came later has a say."""

import warnings
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
import pytest
import xlsxwriter

import pcquery
from pcquery.rules.expressions.dates import utc_today
from tests.learning.churn import ACCOUNTS, RULE, conditions, is_ripe, loaded, service

pytestmark = pytest.mark.filterwarnings("ignore::pcquery.PCQueryWarning")


@pytest.fixture
def con():
    with loaded(service()) as connection:
        yield connection


def learn(con, positives="churned", **options):
    return pcquery.connect(con).learn(
        "accounts", positives, **{"related": True, "as_of": "left_on"} | options
    )


def test_the_trigger_is_found_and_its_view_is_about_today(con):
    concept = pcquery.connect(con).create_view("at_risk", learn(con))
    assert conditions(concept) == RULE
    ripe = is_ripe(service(), np.datetime64(utc_today(), "s"))
    assert con.sql("SELECT id FROM at_risk ORDER BY 1").fetchnumpy()["id"].tolist() == [*np.flatnonzero(ripe)]
    assert concept.report.covered == concept.report.examples and not concept.report.warnings
    assert [index.text for index in concept.origin.time_indexes] == [
        "tickets.opened", "visits.created", "accounts.joined",
    ]  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
def test_nothing_that_is_dated_later_changes_the_rule(con, seed):
    """The examples are vague, so that the least change in what is seen would show in the scorecard."""
    con.execute(f"""CREATE TABLE gone AS
        SELECT id AS account_id, current_date - 60 - (hash(id, 1) % 99)::INT AS left_on FROM accounts
        WHERE hash(id, {seed}) % 1000 < (SELECT count(*) ** 2 / 5 FROM visits WHERE account_id = id)""")
    con.execute("DROP TABLE churned; ALTER TABLE tickets ADD closed DATE")
    con.execute("UPDATE tickets SET closed = opened::DATE + (hash(opened) % 40)::INT")
    before = learn(con, "gone", lead=seed)
    con.execute(f"""
        CREATE TEMP TABLE ends AS
            SELECT id, coalesce(left_on, (SELECT max(left_on) FROM gone)) - {seed} AS day
            FROM accounts LEFT JOIN gone ON id = account_id;
        DELETE FROM visits USING ends WHERE account_id = id AND created >= day AND hash(created) % 2 = 0;
        UPDATE visits SET page = 'goodbye' FROM ends WHERE account_id = id AND created >= day;
        UPDATE tickets SET closed = NULL FROM ends WHERE account_id = id AND closed >= day;
        INSERT INTO tickets SELECT account_id, left_on - {seed}, 'cancel', left_on FROM gone, range(3);
        INSERT INTO accounts SELECT 9000 + i, 'monthly', 'moon', current_date - 5 FROM range(500) t(i);""")
    after = learn(con, "gone", lead=seed)
    assert (after.rule, after.scorecard) == (before.rule, before.scorecard) and before.scorecard.lines


@pytest.mark.parametrize(
    ("happened", "logged", "counts"),
    [
        ("+ INTERVAL 15 HOUR", "+ INTERVAL 9 HOUR", True),
        ("+ INTERVAL 15 HOUR", "+ INTERVAL 16 HOUR", False),
        ("+ INTERVAL 15 HOUR", "+ INTERVAL 0 HOUR", False),
        ("", "+ INTERVAL 9 HOUR", False),
    ],
)
def test_a_row_of_the_events_own_day_counts_only_if_its_time_shows_that_it_came_first(
    con, happened, logged, counts
):
    con.execute(f"""INSERT INTO visits SELECT account_id, left_on {logged}, 'cancel' FROM churned;
        CREATE OR REPLACE TABLE churned AS SELECT account_id, left_on {happened} AS left_on FROM churned""")
    assert ("cancel" in str(learn(con))) == counts


def test_a_lead_sees_the_examples_earlier(con):
    con.execute("INSERT INTO visits SELECT account_id, left_on - 2, 'cancel' FROM churned")
    assert "cancel" in str(learn(con)) and "cancel" not in str(learn(con, lead=3))


def test_the_date_may_be_a_column_of_the_table_or_one_for_all(con):
    con.execute("""ALTER TABLE accounts ADD left_on DATE;
        UPDATE accounts SET left_on = churned.left_on FROM churned WHERE id = account_id;
        DROP TABLE churned""")
    concept = learn(con, None, positives_where="left_on IS NOT NULL")
    assert conditions(concept) == RULE and ("left_on", "the date of the event") in concept.report.left_out
    day = utc_today() - timedelta(100)
    ripe = np.flatnonzero(is_ripe(service(), np.datetime64(day, "s"))).tolist()
    assert conditions(learn(con, ripe, key="id", as_of=day, exclude="left_on")) == RULE


def test_rows_that_all_have_a_date_are_each_seen_on_their_own(con):
    con.execute("""CREATE TABLE calls AS SELECT i AS id, (hash(i) % 1500)::INT AS account_id,
            current_date - 1 - (hash(i, 1) % 300)::INT AS placed FROM range(5000) t(i); DROP TABLE churned""")
    angry = """SELECT id FROM calls c WHERE 3 <= (SELECT count(*) FROM tickets t
        WHERE t.account_id = c.account_id AND opened >= placed - 30 AND opened < placed)
        ORDER BY hash(id) LIMIT 60"""
    keys = [key for (key,) in con.sql(angry).fetchall()]
    concept = pcquery.connect(con).learn("calls", keys, key="id", related=True, as_of="placed")
    assert str(concept) == "count of accounts.tickets in the last 30 days >= 3"


def test_order_lines_take_their_orders_date_and_a_later_date_in_a_row_is_missing(con):
    con.execute("""
        CREATE TABLE orders AS SELECT i AS id, (hash(i) % 1500)::INT AS account_id,
            current_date - 1 - (hash(i, 1) % 365)::INT AS placed FROM range(12000) t(i);
        ALTER TABLE orders ADD shipped DATE; UPDATE orders SET shipped = placed + (hash(id, 5) % 20)::INT;
        CREATE TABLE lines AS SELECT i // 2 AS order_id,
            ['tea', 'jam', 'oil', 'rye'][1 + (hash(i, 2) % 4)::INT] AS product FROM range(24000) t(i);
        DROP TABLE churned""")

    def examples(test):
        query = f"""SELECT DISTINCT account_id AS id, current_date - 100 AS left_on
            FROM orders JOIN lines ON id = order_id WHERE {test} ORDER BY hash(account_id) LIMIT 60"""
        return con.sql(query).to_arrow_table()

    concept = learn(con, examples("product = 'tea' AND current_date - 100 - placed BETWEEN 1 AND 14"))
    assert str(concept) == 'has a row in orders.lines in the last 14 days where product is "tea"'
    assert "lines by orders.placed" in [index.text for index in concept.origin.time_indexes]
    waiting = learn(con, examples("placed < current_date - 100 AND shipped >= current_date - 100"))
    assert str(waiting) == "has a row in orders where shipped has not come"


def test_of_two_likely_time_indexes_a_person_must_choose(con):
    con.execute("""ALTER TABLE tickets RENAME opened TO seen; ALTER TABLE tickets ADD heard DATE;
        UPDATE tickets SET heard = seen::DATE + (hash(seen) % 90)::INT - 45""")
    with pytest.raises(pcquery.PCQueryError, match=r"'seen', 'heard' could say .*time_index='tickets.seen'"):
        learn(con)
    assert conditions(learn(con, time_index="Tickets.SEEN")) == RULE


def test_an_excluded_time_index_still_hides_what_came_later(con):
    con.execute("INSERT INTO visits SELECT account_id, left_on + 1, 'goodbye' FROM churned")
    assert conditions(learn(con, exclude="visits.created")) == RULE


@pytest.mark.parametrize(
    ("column", "cell", "examples"),
    [
        ("status", "if(left_on IS NULL, 'on', 'off')", 30),
        ("flag_7", "left_on IS NOT NULL", 999),
        ("flag_7", "left_on IS NOT NULL", 30),
        ("remark", "CASE WHEN left_on IS NOT NULL THEN 'moved to ' || id END", 999),
        ("seen", "coalesce(left_on, current_date) - 1", 30),
        ("stamp", "left_on", 30),
    ],
)
def test_a_column_that_gives_the_event_away_is_left_out(con, column, cell, examples):
    con.execute(f"""CREATE OR REPLACE TABLE accounts AS SELECT accounts.*, {cell} AS {column}
        FROM accounts LEFT JOIN churned ON id = account_id;
        CREATE OR REPLACE TABLE churned AS FROM churned ORDER BY hash(account_id) LIMIT {examples}""")
    concept = learn(con)
    assert conditions(concept) == RULE and "written at the event" in dict(concept.report.left_out)[column]


def test_other_rows_are_compared_only_once_they_existed(con):
    """Half the accounts are new and have no history. The rule must not tell the examples from those."""
    con.execute(
        "INSERT INTO accounts SELECT 9000 + i, 'monthly', 'north', current_date - 3 FROM range(1500) t(i)"
    )
    anyone = "SELECT id, current_date - 20 - id::INT % 200 AS left_on FROM range(0, 1500, 37) t(id)"
    assert not learn(con, con.sql(anyone).to_arrow_table()).report.beyond_chance


def test_a_pinned_concept_reads_no_later_row(con):
    day = utc_today() - timedelta(100)
    concept = learn(con, f"SELECT * FROM churned WHERE left_on <= DATE '{day}'", today=day)
    assert f"count of tickets in the 30 days up to {day} >= 3" in conditions(concept)
    scores = con.sql(concept.to_sql(top=ACCOUNTS)).fetchall()
    con.execute(
        f"DELETE FROM tickets WHERE opened::DATE > '{day}'; DELETE FROM visits WHERE created::DATE > '{day}'"
    )
    assert con.sql(concept.to_sql(top=ACCOUNTS)).fetchall() == scores


def test_data_in_memory_gives_the_same_rule_and_mask(con):
    tables = dict(service())
    accounts, churned = tables.pop("accounts"), tables.pop("churned").rename_columns(["id", "left_on"])
    concept = pcquery.learn(
        accounts, churned, key="id", related=tables, as_of="left_on", time_index="accounts.joined",
        links=[f"{name}.account_id=accounts.id" for name in tables],
    )  # fmt: skip
    assert conditions(concept) == RULE
    assert concept.filter(accounts, related=tables).num_rows == con.sql(concept.to_sql("accounts")).shape[0]


@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "workbook"]
)
def test_a_list_may_spell_its_dates_as_people_do(con, tmp_path, spelling):
    churned = service()["churned"].to_pylist()
    if spelling == "workbook":
        with xlsxwriter.Workbook(
            path := tmp_path / "churned.xlsx", {"default_date_format": "d mmm yy"}
        ) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate([["Account ID", "Left on"], *(row.values() for row in churned)]):
                sheet.write_row(number, 0, row)
    else:
        lines = [f"{row['account_id']};{row['left_on']:{spelling}}" for row in churned]
        (path := tmp_path / "churned.csv").write_text(
            "\n".join(["Who left", "", "Account ID;Left on", *lines])
        )
    concept = learn(con, path, exclude="churned")
    assert concept.origin.events.values == tuple(tuple(row.values()) for row in churned)


def test_of_a_rows_several_events_the_first_counts_and_one_without_a_date_is_named(con):
    con.execute("""INSERT INTO churned SELECT account_id, left_on + 9 FROM churned;
        INSERT INTO churned SELECT min(id), NULL FROM accounts WHERE plan = 'free'""")
    with pytest.warns(pcquery.PCQueryWarning, match="no date for 1 example"):
        concept = learn(con)
    assert concept.origin.events.values == tuple(
        tuple(row.values()) for row in service()["churned"].to_pylist()
    )


@pytest.mark.parametrize(
    ("options", "sentence"),
    [
        ({"as_of": "gone_on"}, "Neither the examples nor the table have a column 'gone_on'"),
        ({"as_of": "plan"}, "'plan' holds no dates"),
        ({"as_of": "01/02/2024"}, "or give a day such as 2021-01-31"),
        ({"as_of": date(1990, 1, 1)}, "By 'joined', no example existed"),
        ({"as_of": None, "lead": 7}, "lead is about examples with dates"),
        ({"lead": -1}, "lead cannot be -1"),
        ({"time_index": "tickets.topic"}, "no column of dates 'tickets.topic'.*name one of 'opened'"),
        ({"time_index": "tickets"}, "'tickets' is a table"),
        ({"positives": [{"id": 1, "left_on": "01/02/2024"}]}, "may be day first or month first"),
        ({"positives": [{"id": 1, "left_on": "soon"}]}, "holds no dates"),
    ],
)
def test_a_mistake_gets_one_sentence(con, options, sentence):
    with pytest.raises(pcquery.PCQueryError, match=sentence):
        learn(con, **options)


def test_without_as_of_a_rule_that_rests_on_the_aftermath_gets_no_view(con):
    db = pcquery.connect(con)
    with pytest.warns(pcquery.PCQueryWarning, match="at or after the examples' left_on"):
        concept = learn(con, as_of=None)
    with pytest.raises(pcquery.PCQueryError, match="no view was made; learn with as_of='left_on'"):
        db.create_view("at_risk", concept)
    assert not db.concepts()


def test_a_date_that_the_rule_does_not_look_past_is_no_obstacle(con):
    listed = """SELECT id, current_date AS listed_on FROM accounts
        WHERE id IN (SELECT account_id FROM tickets GROUP BY 1 HAVING count(*) >= 20)
        ORDER BY hash(id) LIMIT 40"""
    concept = learn(con, con.sql(listed).to_arrow_table(), as_of=None, exclude="churned")
    assert pcquery.connect(con).create_view("busy", concept).rule.linked


def test_without_dates_a_rule_of_stopped_activity_suggests_them(con):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        learn(con, "SELECT account_id FROM churned", as_of=None)
    said = " ".join(str(warning.message) for warning in caught)
    assert "activity having stopped" in said and "as_of=..." in said and "exclude" not in said


def test_a_table_without_links_has_its_dates_as_ages():
    random = np.random.default_rng(0)
    joined = np.datetime64(utc_today()) - random.integers(1, 900, 3000)
    table = pa.table({"id": np.arange(3000), "joined": joined, "size": random.random(3000)})
    early = np.flatnonzero(joined < np.datetime64(utc_today()) - 100)[:50]
    left = pa.table({"id": early, "left_on": joined[early] + random.integers(1, 31, 50)})
    assert str(pcquery.learn(table, left, key="id", as_of="left_on")) == "joined is in the last 30 days"
