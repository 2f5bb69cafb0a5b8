"""Set up Jinja for the templates of HTML. It escapes all that it is given."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pcquery.rules.text import cell_text, listed, percent, printable
from pcquery.rules.wording import hang

_MAX_TAGS = 12  # in a cell


@cache
def environment() -> Environment:
    made = Environment(
        loader=PackageLoader("pcquery.export"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters |= FILTERS
    return made


def _cell(cell: object) -> str:
    if cell and isinstance(cell, list):
        return listed(list(map(cell_text, cell)), _MAX_TAGS)
    return cell_text(cell)


def _breakable(text: str) -> Markup:
    """Escape text, and let a long name wrap after a dot or an underscore and not in mid-word."""
    return Markup("<wbr>").join(re.split(r"(?<=[^\W\d][._=/])(?=[^\W\d])", printable(text)))


FILTERS: dict[str, Any] = {
    "percent": percent,
    "count": "{:,}".format,
    "cell": _cell,
    "hang": hang,
    "printable": printable,
    "breakable": _breakable,
}
