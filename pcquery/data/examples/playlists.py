"""Playlist files: M3U, PLS and XSPF."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

from pcquery.errors import InputError

PLAYLIST_SUFFIXES = (".m3u", ".m3u8", ".pls", ".xspf")


@dataclass(frozen=True)
class Playlist:
    paths: list[str] = field(default_factory=list)
    titles: list[str | None] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # where the format has a line for each track

    def __len__(self) -> int:
        return len(self.paths)

    def add(self, path: str, title: str | None, line: int | None = None) -> None:
        self.paths.append(local_path(path))
        self.titles.append(title or None)
        self.lines.extend([line] if line else [])

    def spellings(self) -> list[Sequence[str | None]]:
        """Each track as ``Artist - Title``: as the playlist has it, and as its file and folders suggest."""
        parts = [["", "", *re.split(r"[\\/]", unquote(path))] for path in self.paths]
        stems = [re.sub(r"\.\w{2,4}$", "", each[-1]) for each in parts]
        bare = [re.sub(r"^(\d+-)?\d{1,3}[-. ]+", "", stem) for stem in stems]
        filed = (
            [f"{each[-depth]} - {stem}" for each, stem in zip(parts, bare, strict=True)] for depth in (3, 2)
        )
        return [self.titles, stems, bare, *filed]


def local_path(text: str) -> str:
    """A ``file://`` address as the path that it stands for. Anything else stays as it is."""
    address = re.match(r"(?i)file://(localhost)?(/(?=\w:))?", text)
    return unquote(text[address.end() :]) if address else text


def read_playlist(path: Path, text: str, lines: list[tuple[int, str]]) -> Playlist | None:
    """`lines` are those that are not blank, each with its number. None for a file that is no playlist."""
    suffix, start = path.suffix.lower(), text.lstrip()[:10].lower()
    if suffix == ".xspf":
        return _xspf(path, text)
    if suffix == ".pls" or start == "[playlist]":
        return _pls(lines)
    return _m3u(lines) if suffix in PLAYLIST_SUFFIXES or start.startswith("#extm3u") else None


def _m3u(lines: list[tuple[int, str]]) -> Playlist:
    playlist, title = Playlist(), None
    for number, line in lines:
        if line.upper().startswith("#EXTINF:"):
            title = re.sub(r'^("[^"]*"|[^,])*,?', "", line).strip()
        elif not line.startswith("#"):
            playlist.add(line, title, number)
            title = None
    return playlist


def _pls(lines: list[tuple[int, str]]) -> Playlist:
    found = {
        (setting[1].lower(), setting[2]): (number, setting[3])
        for number, line in lines
        if (setting := re.fullmatch(r"(?i)(file|title)(\d+)\s*=\s*(.*)", line))
    }
    playlist = Playlist()
    for (name, track), (number, path) in found.items():
        if name == "file":
            playlist.add(path, found.get(("title", track), (0, None))[1], number)
    return playlist


def _xspf(path: Path, text: str) -> Playlist:
    try:
        tracks = ElementTree.fromstring(text.lstrip()).findall("{*}trackList/{*}track")
    except ElementTree.ParseError as error:
        raise InputError(
            f"Line {error.position[0]} of {str(path)!r} is not valid XML; save it again."
        ) from None
    playlist = Playlist()
    for track in tracks:
        location, identifier, artist, title = (
            track.findtext("{*}" + tag, "").strip() for tag in ("location", "identifier", "creator", "title")
        )
        playlist.add(location or identifier, " - ".join(filter(None, (artist, title))))
    return playlist
