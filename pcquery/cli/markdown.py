"""A change of rule as Markdown. What comes from a table stays text."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pcquery.cli import findings

if TYPE_CHECKING:
    from pcquery.curate.bound import Row
    from pcquery.curate.inspect.change import Change


def change_as_markdown(found: "Change") -> str:
    lines = "\n".join(f"{mark} {line}" for mark, line in findings.difference(found["before"], found["after"]))
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", lines))])
    parts = [
        f"**The rule {'stays the same' if found['before'] == found['after'] else 'changes'}**",
        f"{fence}diff\n{lines}\n{fence}",
        *map(_text, [*found["why"], findings.sizes(found)]),
        _table("Entering", found["entering_rows"], found["entering"]),
        _table("Leaving", found["leaving_rows"], found["leaving"]),
    ]
    return "\n\n".join(filter(None, parts))


def _table(title: str, rows: Sequence["Row"], total: int | None) -> str:
    if not rows:
        return ""
    headers, lines = findings.grid(rows)
    cells = [list(map(_text, headers)), ["---"] * len(headers), *(list(map(_text, line)) for line in lines)]
    some = f" ({len(lines)} of {total:,})" if total and total > len(lines) else ""
    return f"**{title}**{some}\n\n" + "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _text(text: str) -> str:
    """A mention, a link or a tag in a cell is not to be acted on."""
    return re.sub(r"([\\`*_\[\]<>|~&$#!]|:(?=//))", r"\\\1", text).replace("@", "@<!---->")
