"""A made-up table of tickets, with a rule planted in each kind of feature."""

import json
from datetime import UTC, date, datetime, timedelta
from itertools import product
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

ROWS = 5000
RANDOM = np.random.default_rng(0)
NEWEST = datetime(2026, 6, 30, tzinfo=UTC)
TODAY = date(2024, 6, 30)  # the newest day in `added`; pass it as `today`, so that no test reads the clock
VOCABULARY = [
    *"the my please order late login Rückerstattung возврат cancel refund refunds".split(),  # noqa: SIM905
    *map("".join, product("bdfgklmnpr", "aeiou", "xzvt")),
]
ODDS = 1 / np.arange(5, 5 + len(VOCABULARY))


def drawn(*values, p=None):
    return RANDOM.choice(values, ROWS, p=p)


def moments():
    return [NEWEST - timedelta(seconds=int(seconds)) for seconds in RANDOM.integers(0, 900 * 86_400, ROWS)]


WORDS = [RANDOM.choice(VOCABULARY, RANDOM.integers(4, 10), p=ODDS / ODDS.sum()).tolist() for _ in range(ROWS)]
PLACED = [each.replace(tzinfo=None) for each in moments()]
ANSWERED = [each.astimezone(ZoneInfo("America/New_York")) for each in moments()]
DOMAIN = drawn("gmail.com", "example.org", "uni.edu", "corp.io", p=[0.6, 0.1, 0.15, 0.15])
CODE = drawn(
    *(
        f"{letter}{digit}{RANDOM.integers(1000):03}"
        for letter, digit, _ in product("NKXT", range(1, 8), range(10))
    )
)
FOLDER, SUFFIX = drawn("Jazz", "Rock", "Pop", "Folk", "Soul"), drawn("mp3", "flac", p=[0.85, 0.15])
MINUTES, SEATS = RANDOM.integers(40, 200, ROWS), RANDOM.integers(1, 100, ROWS)
PLAN, TIER, STAGE = (
    drawn("free", "pro", p=[0.7, 0.3]),
    drawn("gold", "none", p=[0.1, 0.9]),
    drawn("prod", "dev", "test"),
)
TAGS = [RANDOM.choice(list("abcdefgh"), 2, replace=False).tolist() for _ in range(ROWS)]
REGION, LOAN, INCOME = (
    drawn(*"NSEW"),
    RANDOM.lognormal(9.5, 0.7, ROWS).round(),
    RANDOM.lognormal(11, 0.7, ROWS).round(),
)
TICKETS = pa.table({
    "id": np.arange(ROWS),
    "subject": [f"{words[0].upper()}, {' '.join(words[1:])}" for words in WORDS],
    "placed": PLACED,
    "answered": ANSWERED,
    "email": [f"u{row}@{domain}" for row, domain in enumerate(DOMAIN)],
    "code": CODE,
    "path": [f"/music/{FOLDER[row]}/{row}.{SUFFIX[row]}" for row in range(ROWS)],
    "duration": [f"{minutes} min" for minutes in MINUTES],
    "meta": [json.dumps({"plan": PLAN[n], "seats": int(SEATS[n]), "tags": TAGS[n]}) for n in range(ROWS)],
    "account": [{"owner": {"tier": str(tier)}} for tier in TIER],
    "labels": pa.array([[("stage", str(stage))] for stage in STAGE], pa.map_(pa.string(), pa.string())),
    "region": REGION,
    "loan": LOAN,
    "income": INCOME,
})  # fmt: skip
HOUR, WEEKDAY = np.array([(each.hour, each.isoweekday()) for each in PLACED]).T
AGE = RANDOM.integers(0, 900, ROWS)
UP_TO_TODAY = TICKETS.append_column("added", pa.array(np.datetime64(TODAY) - AGE))


def has(word):
    return np.array([word in words for words in WORDS])


PLANTED = {
    'subject has the word "refund"': has("refund"),
    'subject has any of the words "rückerstattung", "возврат"': has("Rückerstattung") | has("возврат"),
    'subject has the word "late" and subject has the word "order"': has("late") & has("order"),
    "hour of placed < 5 and weekday of placed is one of Saturday, Sunday": (WEEKDAY > 5) & (HOUR < 5),
    "hour of placed is from 22:00 to 05:00": (HOUR >= 22) | (HOUR < 5),
    "hour of answered in America/New_York < 3": np.array([each.hour < 3 for each in ANSWERED]),
    "month of placed is one of January, July": np.array([each.month in (1, 7) for each in PLACED]),
    "day of the month of placed < 4": np.array([each.day < 4 for each in PLACED]),
    'domain of email is "example.org"': DOMAIN == "example.org",
    'domain of email is not "gmail.com"': DOMAIN != "gmail.com",
    'code starts with "N7"': np.char.startswith(CODE, "N7"),
    'path is in the folder "Jazz"': FOLDER == "Jazz",
    'suffix of path is "flac"': SUFFIX == "flac",
    "length of subject >= 50": np.array([len(each) >= 50 for each in TICKETS["subject"].to_pylist()]),
    "duration in min >= 180": MINUTES >= 180,
    'meta.plan is "pro" and meta.seats >= 50': (PLAN == "pro") & (SEATS >= 50),
    'meta.tags has "a"': np.array(["a" in tags for tags in TAGS]),
    'account.owner.tier is "gold"': TIER == "gold",
    'labels.stage is "prod" and region is "N"': (STAGE == "prod") & (REGION == "N"),
    'income >= 80000 and region is "N"': (REGION == "N") & (INCOME >= 80_000),
}


def examples(truth, count=40, seed=0):
    return np.random.default_rng(seed).choice(np.flatnonzero(truth), count, replace=False).tolist()


def f1(selected, truth):
    selected = np.asarray(selected)
    return 2 * (selected & truth).sum() / (selected.sum() + truth.sum())
