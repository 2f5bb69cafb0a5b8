"""Options are typed, and are spelled alike wherever they can be given."""

import inspect
from dataclasses import fields

import duckdb
import pytest

import pcquery
from pcquery.cli.learn import learn as command
from pcquery.concept.options import CIRCUIT_OPTION_NAMES, OPTION_NAMES, Options
from pcquery.learning.request import GivenExamples
from pcquery.plugin.functions import FUNCTIONS
from tests.cli.shop import refusal, run

DERIVED = {"tables", "declared", "answers", "source"}  # from the others, or from a stored concept
ARGUMENTS = {each.name for each in fields(GivenExamples)} - DERIVED | {*OPTION_NAMES}


def test_every_interface_takes_every_option():
    on_data, on_table = (
        inspect.signature(each).parameters for each in (pcquery.learn, pcquery.Database.learn)
    )
    assert on_data.keys() - {"data"} == ARGUMENTS
    alike = ARGUMENTS - {"related"}  # the tables themselves, or on a database just a flag
    assert [on_table[name] for name in alike] == [on_data[name] for name in alike] and "related" in on_table
    assert {*FUNCTIONS["pcquery_learn"].optional} >= ARGUMENTS
    assert {each.name for each in command.params} >= ARGUMENTS - {"circuit"} | {*CIRCUIT_OPTION_NAMES}
    assert all(f"{name}:" in pcquery.learn.__doc__ for name in ARGUMENTS)


def test_the_defaults_are_those_of_the_record():
    parameters = inspect.signature(pcquery.learn).parameters
    assert Options.of(**{name: parameters[name].default for name in OPTION_NAMES}) == Options()


@pytest.mark.parametrize(
    ("given", "meant"), [({"exlude": ["a"]}, "exclude"), ({"circuit": {"state": 2}}, "states")]
)
def test_a_mistyped_option_gets_the_nearest(given, meant):
    with pytest.raises(pcquery.PCQueryError, match=f"did you mean '{meant}'"):
        pcquery.learn({"a": [1, 2]}, [1], **given)


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(pcquery.PCQueryWarning) as caught:
        pcquery.learn({"id": range(100), "a": ["x", "y"] * 50}, [0, 2], key="id")
    assert {warning.filename for warning in caught} == {__file__}


def test_a_link_is_followed_from_the_shell_and_from_sql(tmp_path):
    path, link = str(tmp_path / "shop.duckdb"), "orders.user_id=customers.id"
    with duckdb.connect(path) as con:
        con.execute(
            """CREATE TABLE customers AS SELECT i AS id, 'abc'[i % 3 + 1] AS tier FROM range(200) t(i);
            CREATE TABLE orders AS SELECT i * 7 % 200 AS user_id, if(i % 5, 'sent', 'returned') AS status
                FROM range(200) t(i);
            CREATE TABLE seeds AS SELECT user_id AS id FROM orders WHERE status = 'returned' LIMIT 25"""
        )
        pcquery.install(con)
        call = f"SELECT rule FROM pcquery_learn('customers', positives := 'seeds', links := ['{link}'])"
        assert "returned" in con.sql(call).fetchall()[0][0]
    words = ("learn", path, "customers", "--positives", "seeds", "--link")
    assert "returned" in run(*words, link).stdout
    assert "'usr'" in refusal(*words, "orders.usr=customers.id")
