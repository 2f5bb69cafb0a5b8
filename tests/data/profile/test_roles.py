import uuid
from datetime import datetime, timedelta
from random import Random

import pyarrow as pa
import pytest

from pcquery.data.profile import roles
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.roles import assign_roles, feature_for, title_columns
from pcquery.errors import InputError

N = 600
random = Random(0)
GENRES = ["bebop", "cool jazz", "rap", "trap", "r&b", "soul", "funk", "disco"]
ARTISTS = ["Tyler, The Creator", "Earth, Wind & Fire", "AC/DC", *(f"Band {n}" for n in range(40))]


def drawn(make):
    return [make() for _ in range(N)]


def joined(mark, least=1, most=3):
    return drawn(lambda: mark.join(sorted(random.sample(GENRES, random.randint(least, most)))))


def days(pattern):
    return drawn(lambda: (datetime(1990, 1, 1) + timedelta(random.randrange(9000))).strftime(pattern))


USED = {
    "commas": (joined(", "), "tags", ","),
    "many genres": (drawn(lambda: ",".join(f"g{n}" for n in random.sample(range(900), 4))), "tags", ","),
    "always two": (joined(",", 2, 2), "tags", ","),
    "semicolons": (joined("; "), "tags", ";"),
    "bars": (joined("|"), "tags", "|"),
    "slashes": (joined("/"), "tags", "/"),
    "lists": (drawn(lambda: random.sample(GENRES, 2)), "tags", None),
    "json": (drawn(lambda: f'["{random.choice(GENRES)}", "x"]'), "tags", None),
    "artists": (drawn(lambda: random.choice(ARTISTS)), "category", None),
    "a few artists": (drawn(lambda: random.choice(ARTISTS[:5])), "category", None),
    "people": (drawn(lambda: f"Smith{random.randrange(9)}, John{random.randrange(9)}"), "category", None),
    "label_id": (drawn(lambda: random.randrange(50)), "category", None),
    "postcodes": (drawn(lambda: str(random.randrange(3000, 3030))), "category", None),
    "pages": (drawn(lambda: random.choice(["/home", "/cart", "/help"])), "category", None),
    "a few stars": ([f"Band {n % 3 if n < 100 else n}" for n in range(N)], "category", None),
    "one value or none": (drawn(lambda: random.choice(["yes", None])), "category", None),
    "releases": (drawn(lambda: random.choice(["1984", "1984-04", "1991-04-25", ""])), "range", "iso"),
    "moments": (days("%Y-%m-%dT%H:%M:%SZ"), "range", "iso"),
    "day first": (days("%d/%m/%Y"), "range", "%d/%m/%Y"),
    "month first": (days("%m/%d/%Y %H:%M"), "range", "%m/%d/%Y %H:%M"),
    "short months": (days("%d %b %Y"), "range", "%d %b %Y"),
    "long months": (days("%B %d, %Y"), "range", "%B %d, %Y"),
    "measurements": (drawn(random.random), "range", None),
    "milliseconds": (random.sample(range(100_000, 400_000), N), "range", None),
    "timestamps": ([datetime(2020, 1, 1) + timedelta(seconds=n) for n in range(N)], "range", None),
    "unix times": (range(1_700_000_000, 1_700_000_000 + N), "range", None),
    "years": (range(1500, 1500 + N), "range", None),
}
LEFT_OUT = {
    "n": (range(1, N + 1), roles.ROW_NUMBERS),
    "with gaps": (random.sample(range(5000, 5000 + N + 200), N), roles.ROW_NUMBERS),
    "as floats": ([float(n) for n in range(N)], roles.ROW_NUMBERS),
    "order_id": (random.sample(range(10**9), N), roles.IDENTIFIERS),
    "uri": ([f"spotify:track:{n:x}" for n in range(N)], roles.IDENTIFIERS),
    "uuid": (pa.array(drawn(lambda: uuid.uuid4().bytes), pa.uuid()), roles.IDENTIFIERS),
    "file": ([f"C:\\Music\\Smith, J\\{n // 3}.mp3" for n in range(N)], roles.PATHS),
    "title": ([f"Song {min(n, N - 30)}, part {n % 2}" for n in range(N)], roles.NAMES),
    "review": (
        [f"I heard it {n // 4} times on the way to work and would again" for n in range(N)],
        roles.PROSE,
    ),
    "unclear": (drawn(lambda: f"0{random.randint(1, 9)}/02/2024"), roles.DAY_OR_MONTH),
    "same": (["x"] * N, roles.CONSTANT),
    "nothing": ([float("nan")] * N, roles.EMPTY),
    "cover": ([b"\xff"] * N, "binary data"),
    "embedding": ([[0.5, 1.0]] * N, "vectors"),
}
TABLE = pa.table({name: pa.array(cells) for name, (cells, *_) in (USED | LEFT_OUT).items()})


def test_each_column_gets_the_role_that_a_person_would_give():
    used, left_out = assign_roles(TABLE)
    found = {
        f.columns[0].name: (f.role, vars(f.expression).get("separator") or vars(f.expression).get("format"))
        for f in used
    }
    assert found == {name: each[1:] for name, each in USED.items()}
    assert dict(left_out) == {name: reason for name, (_, reason) in LEFT_OUT.items()}


def test_row_order_and_layout_do_not_matter():
    shuffled = TABLE.take(Random(1).sample(range(N), N))
    shuffled = shuffled.set_column(0, "commas", shuffled["commas"].dictionary_encode())
    assert assign_roles(pa.concat_tables([shuffled[:7], shuffled[7:]])) == assign_roles(TABLE)


def test_options_overrule():
    profiles, left_out = roles.profile_columns(
        TABLE,
        key=["N"],
        named=["years"],
        columns=["n", "years", "bars", "title", "same"],
        exclude=["bars"],
        roles={"commas": "category", "artists": "tags", "milliseconds": "category"},
    )
    used = [profile.feature for profile in profiles.values() if not profile.reason]
    expected = {"commas": "category", "artists": "tags", "milliseconds": "category", "title": "category"}
    assert {each.columns[0].name: each.role for each in used} == expected
    reasons = [dict(left_out)[name] for name in ("n", "years", "bars", "same", "json")]
    assert reasons == ["the key", "named in positives_where", "excluded", "constant", "not asked for"]


@pytest.mark.parametrize(("name", "role"), [("artists", "range"), ("years", "tags"), ("lists", "category")])
def test_an_impossible_role_is_refused(name, role):
    with pytest.raises(InputError, match=name):
        roles.profile_columns(TABLE, key=(), named=(), columns=None, exclude=(), roles={name: role})


def test_a_column_that_is_left_out_can_still_be_described():
    assert feature_for(TABLE.field("n")).role == "range"
    assert feature_for(TABLE.field("bars"), TABLE["bars"]).expression.separator == "|"
    with pytest.raises(InputError, match="'cover' holds binary"):
        feature_for(TABLE.field("cover"))


def test_rows_are_shown_by_their_names():
    assert title_columns(TABLE.select(["n", "uri", "title", "artists", "file", "commas"])) == [
        "title",
        "artists",
    ]


def test_names_forgive_case_and_suggest():
    schema = pa.schema({"Tempo": "int8", "a": "int8", "A": "int8"})
    assert [resolve(name, schema) for name in ("tempo", "A")] == ["Tempo", "A"]
    with pytest.raises(InputError, match="did you mean 'Tempo'"):
        resolve("tempi", schema)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="limit is 10,000"):
        assign_roles(pa.table({f"c{n}": pa.nulls(0) for n in range(10_001)}))
