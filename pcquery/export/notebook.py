"""Let the dicts that review a concept show as tables in a notebook."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar, cast

from pcquery.curate.results import backtest_figures, meaning_rows, sizes
from pcquery.curate.row_text import JUDGED_CELLS, cells, label, standing
from pcquery.rules.text import column_name, counted, heading_of, literal
from pcquery.rules.wording import difference

Result = TypeVar("Result", bound=Mapping[str, Any])
Layout = Literal["explanation", "row", "backtest", "change", "checks", "check"]  # the template's macros

_WORDING = (
    backtest_figures,
    cells,
    column_name,
    counted,
    difference,
    heading_of,
    label,
    literal,
    meaning_rows,
    sizes,
    standing,
)


class _Shown(dict[str, Any]):
    """This dict knows its layout. A pickle or a copy of it is a bare dict, which opens without pcquery."""

    layout: Layout

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def _repr_html_(self) -> str | None:
        """Return the tables. If the caller has taken keys out, None makes the notebook show the dict."""
        from jinja2 import UndefinedError

        from pcquery.export.templating import environment

        wording = {function.__name__: function for function in _WORDING} | {"JUDGED_CELLS": JUDGED_CELLS}
        try:
            return environment().get_template("notebook.html").render(wording, layout=self.layout, found=self)
        except (UndefinedError, KeyError):
            return None


def shown(result: Result, layout: Layout) -> Result:
    """Return an equal dict that a notebook shows in this layout."""
    found = _Shown(result)
    found.layout = layout
    return cast(Result, found)
