"""Learn a short, readable SQL view from a table and a few rows that you like.

Names load on first use, so that importing pcquery is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pcquery.errors import PCQueryError, PCQueryWarning

if TYPE_CHECKING:
    from pcquery.api import Database, connect
    from pcquery.concept.concept import Concept, load
    from pcquery.concept.options import CircuitOptions
    from pcquery.learning.api import learn
    from pcquery.plugin.install import install

__all__ = [
    "CircuitOptions",
    "Concept",
    "Database",
    "PCQueryError",
    "PCQueryWarning",
    "connect",
    "install",
    "learn",
    "load",
]

_HOMES = {
    "CircuitOptions": "concept.options",
    "Concept": "concept.concept",
    "Database": "api",
    "connect": "api",
    "install": "plugin.install",
    "learn": "learning.api",
    "load": "concept.concept",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pcquery")
    if name not in _HOMES:
        raise AttributeError(f"module 'pcquery' has no attribute {name!r}")
    return getattr(import_module(f"pcquery.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
