"""A table of songs, and someone who sends the page's requests without a browser."""

import html
import random
import re

import duckdb

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def _songs(count=900):
    draw = random.Random(0)
    words = [
        f"{first}{last}" for first in ("mo", "ri", "sa", "tu", "ve") for last in ("lan", "ver", "dor", "kin")
    ]
    for number in range(1, count + 1):
        yield {
            "id": number,
            "title": f"{draw.choice(words).title()} {draw.choice(words)} {number}" if number > 1 else HOSTILE,
            "artist": f"The {draw.choice(words).title()}s",
            "style": draw.choice(["jazz", "soul", "rock", "metal", "pop", "folk"]) if number > 1 else HOSTILE,
            "mood": draw.choice(["calm", "sad", "bright"]),
            "tempo": draw.randrange(50, 190),
            "path": f"music/{number}.flac",
            "review": " ".join([*draw.choices(words, k=14), *["Lullaby,"] * (number % 9 == 0), "end"]),
        }


SONGS = list(_songs())
CALM = [song["id"] for song in SONGS if song["style"] in ("jazz", "soul") and song["tempo"] < 100]
LIKED = CALM[::2]


def words_of(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup.replace("<wbr>", ""))).split())


def ids_in(database, view):
    with duckdb.connect(str(database)) as connection:
        return [row[0] for row in connection.table(view).select("id").fetchall()]


class Visitor:
    def __init__(self, server, draft=""):
        self.server, self.draft = server, draft

    def send(self, method, path, query=(), **options):
        return self.server.app.test_client().open(
            path if path.startswith("/") else f"{self.draft}/{path}",
            method=method,
            base_url=f"http://127.0.0.1:{self.server.port}",
            query_string={"token": self.server.token, **dict(query)},
            **options,
        )

    def get(self, path, **query):
        response = self.send("GET", path, query)
        assert response.status_code == 200, response.text
        return response

    def post(self, path, **form):
        response = self.send("POST", path, data=form)
        assert response.status_code == 200, response.text
        return response.text

    def refused(self, path, **form):
        response = self.send("POST", path, data=form)
        assert (response.status_code, response.mimetype) == (400, "text/plain")
        return response.text

    def choose(self, **what):
        self.draft = re.match(r"/drafts/\w+", self.post("/drafts", **what))[0]
        return self

    def read(self, part, **query):
        return words_of(self.get(f"parts/{part}", **query).text)

    def rows(self, part, **query):
        """Return the names of the rows that a part shows."""
        markup = self.get(f"parts/{part}", **query).text
        return list(map(html.unescape, re.findall(r'name="row" value="([^"]*)"', markup)))

    def say(self, kind, row, **form):
        self.post(
            "steps", kind=kind, row=row if isinstance(row, str) else f"[{row}]", label=f"row {row}", **form
        )

    def learn(self):
        return words_of(self.post("learn"))

    def paste(self, entries=LIKED):
        self.post("list", text="\n".join(map(str, entries)))
        return self.learn()

    def preview(self, **form):
        markup = self.post("try", **form)
        self.trial = re.search(r'name="trial" value="(\w+)"', markup)[1]
        return words_of(markup)

    def keep(self, **form):
        preview = self.preview(**form)
        self.post("keep", trial=self.trial)
        return preview

    def steps(self):
        """Return the ids of the steps, with the latest first."""
        return re.findall(r'name="step" value="(\w+)"', self.get("parts/history").text)

    def downloaded(self, name):
        with self.get(f"downloads/{name}") as response:
            return response.data
