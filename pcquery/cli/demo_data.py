"""A made-up music catalogue for the demo. No song, artist or figure in it is real."""

from collections import Counter
from datetime import date, timedelta
from random import Random
from typing import Any

SONGS = 4000
LIKED = 40

# A style's usual tempo, its usual year, and the moods that it leans to.
_STYLES = {
    "ambient": (72, 2005, ("calm", "dreamy", "dark")),
    "blues": (92, 1972, ("sad", "gritty", "smoky")),
    "country": (108, 1990, ("sad", "sunny", "romantic")),
    "disco": (120, 1979, ("upbeat", "sunny", "romantic")),
    "folk": (98, 1984, ("calm", "sad", "sunny")),
    "hip hop": (94, 2006, ("gritty", "upbeat", "dark")),
    "house": (124, 2008, ("upbeat", "dreamy", "dark")),
    "jazz": (104, 1968, ("smoky", "calm", "upbeat")),
    "metal": (148, 1998, ("dark", "gritty", "upbeat")),
    "pop": (116, 2009, ("upbeat", "sunny", "romantic")),
    "rock": (128, 1987, ("gritty", "upbeat", "sad")),
    "soul": (98, 1974, ("romantic", "smoky", "calm")),
}
_MOODS = sorted({mood for _, _, moods in _STYLES.values() for mood in moods})
_ADJECTIVES = (
    "Amber", "Borrowed", "Broken", "Copper", "Distant", "Electric", "Faded", "Gentle", "Hollow", "Lazy",
    "Little", "Lonely", "Marble", "Northern", "Paper", "Quiet", "Restless", "Rusty", "Secret", "Silver",
    "Sleepless", "Slow", "Tin", "Velvet", "Wandering", "Wooden",
)  # fmt: skip
_NOUNS = (
    "Attic", "Avenue", "Balcony", "Compass", "Ferry", "Garden", "Harbour", "Kettle", "Kite", "Ladder",
    "Lantern", "Letter", "Meadow", "Mirror", "Orchard", "Parade", "Postcard", "Radio", "Ribbon",
    "Satellite", "Staircase", "Telegram", "Tram", "Umbrella", "Window",
)  # fmt: skip
_ENDINGS = (
    "", " Again", " at Dawn", " in June", " in the Rain", " for Two", " Tonight", " by the Sea", " No. 9",
)  # fmt: skip
_BANDS = (
    "Badgers", "Beekeepers", "Cartographers", "Herons", "Lamplighters", "Newts", "Plumbers", "Walruses",
)  # fmt: skip


_LABELS = ("Attic Tapes", "Blue Kettle", "Ferry Sound", "Night Owl", "Paper Moth", "Tin Lantern")
_DEVICES = ("car", "kitchen", "phone")
_SONGS_AN_ALBUM = 8
_MEAN_PLAYS = 6


def make_library(songs: list[dict[str, Any]]) -> tuple[dict[str, list[dict[str, Any]]], list[int]]:
    """Return the songs with their albums and plays, and the ids of a few for a road trip.

    Those are on one label, and were played in the car at least three times.
    """
    random = Random(1)
    by_artist = sorted(songs, key=lambda song: song["artist"])
    album_of = {song["id"]: place // _SONGS_AN_ALBUM + 1 for place, song in enumerate(by_artist)}
    albums = [
        {"id": number, "title": f"{random.choice(_NOUNS)} Sessions {number}", "label": random.choice(_LABELS)}
        for number in sorted(set(album_of.values()))
    ]
    plays = [
        {
            "song_id": song["id"],
            "device": random.choice(_DEVICES),
            "day": date(2025, 1, 1) + timedelta(random.randrange(365)),
        }
        for song in songs
        for _ in range(int(random.expovariate(1 / _MEAN_PLAYS)))
    ]
    in_car = Counter(play["song_id"] for play in plays if play["device"] == "car")
    fitting = [
        song
        for song, count in in_car.items()
        if count >= 3 and albums[album_of[song] - 1]["label"] == "Night Owl"
    ]
    linked = [song | {"album_id": album_of[song["id"]]} for song in songs]
    return {"songs": linked, "albums": albums, "plays": plays}, sorted(random.sample(fitting, LIKED))


def make_catalogue() -> tuple[list[dict[str, Any]], list[int]]:
    """Return the songs, and the ids of a few that someone plays late at night: slow jazz and soul."""
    random = Random(0)
    artists = [f"The {adjective} {band}" for adjective in _ADJECTIVES for band in _BANDS]
    titles = [f"{adjective} {noun}{end}" for adjective in _ADJECTIVES for noun in _NOUNS for end in _ENDINGS]
    styles = {artist: random.choice(sorted(_STYLES)) for artist in artists}
    songs: list[dict[str, Any]] = []
    for number, title in enumerate(random.sample(titles, SONGS), start=1):
        artist = random.choice(artists)
        style = styles[artist] if random.random() < 0.8 else random.choice(sorted(_STYLES))
        tempo, year, moods = _STYLES[style]
        songs.append(
            {
                "id": number,
                "title": title,
                "artist": artist,
                "style": style,
                "moods": sorted({*random.sample(moods, random.randint(1, 2)), random.choice(_MOODS)}),
                "tempo": max(45, round(random.gauss(tempo, 22))),
                "year": min(2025, round(random.gauss(year, 11))),
                "path": f"music/{artist}/{title}.flac",
            }
        )
    fitting = [song["id"] for song in songs if song["style"] in ("jazz", "soul") and song["tempo"] < 100]
    return songs, sorted(random.sample(fitting, LIKED))
