"""Finding rows by what people call them: an identifier, a title, ``Artist - Title`` or a file's path."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import column_type, plain
from pcquery.errors import InputError
from pcquery.features.names import folded
from pcquery.features.roles import NAMES, PATHS, identifying_columns, title_columns
from pcquery.matching.finding import Found, find
from pcquery.sources.source import Source

Entries = Sequence[str | None]

_NAMING_CELLS = 300_000
_DASH = re.compile(r"\s+[-\u2013\u2014]\s+")
_CREDITS = re.compile(r"\s*[,;]\s*|\s+(?:&|feat\.|ft\.)\s+")


class Names:
    """The ways in which the rows of a source can be named, judged from a sample on first use."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def sample(self) -> pa.Table:
        return self.source.sample(max(1000, _NAMING_CELLS // len(self.source.schema)))

    @cached_property
    def kinds(self) -> dict[str, str]:
        return identifying_columns(self.sample)

    @cached_property
    def titles(self) -> list[str]:
        return title_columns(self.sample)

    def of_kind(self, kind: str) -> list[str]:
        return [name for name in self.kinds if self.kinds[name] == kind]

    def is_key(self, name: str) -> bool:
        return self.kinds.get(name, NAMES) != NAMES and len(pc.unique(self.sample[name])) == len(self.sample)

    def by_any(self, entries: pa.Array, columns: Sequence[str]) -> tuple[Found, tuple[str, ...]]:
        """By whichever column holds most of the entries, and that column if it is a key."""
        tries = {name: find(self.source, pa.table({name: entries})) for name in columns}
        best = [
            name for name, found in tries.items() if found.score == max(each.score for each in tries.values())
        ]
        if not best or not any(tries[best[0]].hits):
            return Found.nothing(self.source, len(entries)), ()
        keys = [name for name in best if self.is_key(name)]
        if len({repr(tries[name].rows.sort_by(keys[0])[keys[0]].to_pylist()) for name in keys}) > 1:
            raise InputError(f"The list fits columns {keys[0]!r} and {keys[1]!r} alike; name one as the key.")
        return tries[(keys or best)[0]], tuple(keys[:1])

    def by_artist_and_title(self, lines: Entries) -> Found:
        """Entries of two names around a dash, in either order. A name may hold a dash of its own."""
        cuts = [
            (entry, line[: dash.start()], line[dash.end() :])
            for entry, line in enumerate(lines)
            if line
            for dash in list(_DASH.finditer(line))[:4]
        ]
        if not cuts:
            return Found.nothing(self.source, len(lines))
        cuts += [(entry, right, left) for entry, left, right in cuts]
        texts = [field.name for field in self.source.schema if column_type(field) == "text"]
        tries = [Found.nothing(self.source, len(lines))]
        for title in self.titles or texts[:8]:
            found = find(self.source, pa.table({title: [right for _, _, right in cuts]}))
            tries += [_credited(found, cuts, len(lines), title, other) for other in texts if other != title]
        return max(tries, key=lambda found: found.score[::-1])

    def by_path(self, paths: Entries) -> Found:
        """Files by their path, which may start from another folder or another machine."""
        found = Found.nothing(self.source, len(paths))
        parts = [re.split(r"[\\/]", path) if path else [] for path in paths]
        for name in self.of_kind(PATHS):
            known = plain(self.sample[name]).drop_null().to_pylist()
            slash = "\\" if "\\" in known[0] else "/"
            levels = zip(*(path.split(slash)[:-1] for path in known), strict=False)
            root = "".join(
                level[0] + slash for level in takewhile(lambda level: len(set(level)) == 1, levels)
            )
            spellings = [list(paths)] + [
                [root + slash.join(each[-depth:]) if len(each) >= depth else None for each in parts]
                for depth in range(min(8, max(map(len, parts))), 0, -1)
            ]
            for spelled in spellings:
                if not all(found.hits):
                    found = found.otherwise(
                        find(self.source, pa.table({name: pa.array(spelled, pa.string())}))
                    )
        return found


def _credited(found: Found, cuts: list[tuple[int, str, str]], entries: int, title: str, artist: str) -> Found:
    """Of the rows with a line's title, those that credit its artist most exactly."""
    titles, artists = (plain(found.rows[name]).fill_null("").to_pylist() for name in (title, artist))
    grades: list[dict[int, int]] = [{} for _ in range(entries)]
    for (entry, left, right), rows in zip(cuts, found.hits, strict=True):
        for row in rows:
            wanted, held = folded(left), folded(artists[row])
            if wanted == held:
                grades[entry][row] = 2 if (left, right) == (artists[row], titles[row]) else 1
            elif set(_CREDITS.split(wanted)) <= set(_CREDITS.split(held)):
                grades[entry].setdefault(row, 0)
    return Found(found.rows, [[row for row in each if each[row] == max(each.values())] for each in grades])
