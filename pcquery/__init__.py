"""Learn a short, readable SQL view from a table and a few rows that you like.

Names load on first use, so that importing pcquery is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcquery.errors import PCQueryError, PCQueryWarning

if TYPE_CHECKING:
    from pcquery.api import Database, connect, learn
    from pcquery.concept.concept import Concept, load
    from pcquery.concept.drivers import Driver
    from pcquery.concept.options import CircuitOptions
    from pcquery.concept.precision import Precision, Sheet
    from pcquery.concept.records import Report
    from pcquery.curate.results import (
        Backtest,
        Change,
        Check,
        Checks,
        Embedded,
        Evaluation,
        Evidence,
        Explanation,
        Fault,
        Gain,
        Meaning,
        Points,
        Row,
        RowExplanation,
        Step,
        Suggestion,
        Unseen,
        Verdict,
    )
    from pcquery.plugin.install import install
    from pcquery.rules.scorecard import Scorecard

__all__ = [
    "Backtest", "Change", "Check", "Checks", "CircuitOptions", "Concept", "Database", "Driver", "Embedded",
    "Evaluation", "Evidence", "Explanation", "Fault", "Gain", "Meaning", "PCQueryError", "PCQueryWarning",
    "Points", "Precision", "Report", "Row", "RowExplanation", "Scorecard", "Sheet", "Step", "Suggestion",
    "Unseen", "Verdict", "connect", "install", "learn", "load",
]  # fmt: skip

# A name is looked for in these modules, of which only the last is slow to import.
_HOMES = (
    "concept.concept", "concept.options", "concept.precision", "concept.records", "curate.results",
    "rules.scorecard", "api", "plugin.install",
)  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pcquery")
    if name not in __all__:
        raise AttributeError(f"module 'pcquery' has no attribute {name!r}")
    modules = (import_module(f"pcquery.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
