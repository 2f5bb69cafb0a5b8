import re
from random import Random

import pyarrow as pa

from pcquery.concept.applying import scores
from pcquery.rules.columns import Column
from pcquery.rules.conditions import OneOf, Range
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.scorecard import Line, Score, Scorecard

TEMPO, STYLE = (
    Feature.stored(Column("tempo", "integer"), "range"),
    Feature.stored(Column("style", "text"), "category"),
)


def test_a_graded_line_gives_each_value_the_points_that_its_lines_add_up_to():
    random, values = Random(0), [*range(-1, 12), None]
    for _ in range(100):
        lines = [Line(OneOf("tempo", (), missing=True), 3)]
        for _ in range(random.randint(2, 4)):
            low, high = sorted(random.sample(range(10), 2))
            low, high = random.choice([(low, None), (None, high), (low, high)])
            ends = {"includes_low": random.random() < 0.5, "includes_high": random.random() < 0.5}
            test = Range(
                "tempo", low=low, high=high, outside=None not in (low, high) and random.random() < 0.3, **ends
            )
            lines.append(Line(test, random.choice([-7, 2, 5, 40]), random.randint(0, 2)))
        card = Scorecard(tuple(lines), features=(TEMPO,))
        [_, entry] = card.entries()
        grades = re.findall(r"([-+]?\d+) if (<=?) (\d+)", entry.reason)

        def as_read(value, entry=entry, grades=grades):
            fitting = (int(points) for points, sign, cut in grades if value < int(cut) + (sign == "<="))
            return next(fitting, int(entry.reason.rpartition("else ")[2]))

        found = scores(Score(card, Rule(((),))), pa.table({"tempo": values})).to_pylist()
        assert found == [*map(as_read, values[:-1]), entry.if_missing]


def test_the_lines_on_one_category_read_as_one_and_the_lightest_can_be_left_out():
    lines = (
        Line(OneOf("style", ("jazz",)), 30),
        Line(Range("tempo", high=90), 9),
        Line(OneOf("style", ("pop",)), -4),
    )
    card = Scorecard(lines, features=(TEMPO, STYLE))
    assert card.text(2).splitlines() == [
        " +100  passes the rule",
        '  +30  style is "jazz"; -4 if it is "pop"',
    ]
    assert len(str(card).splitlines()) == 3
