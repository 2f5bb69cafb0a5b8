"""The command line. A command parses its arguments, calls the library, and prints.

The library is imported inside each command, so that ``--help`` loads nothing heavy.
"""

import atexit
import gc
import sys
from importlib.abc import MetaPathFinder

from pcquery.cli.app import main

__all__ = ["main", "run"]


class _Unneeded(MetaPathFinder):
    """This finder hides what Arrow and numba import wherever it is installed, which takes half a second."""

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "scipy", "cffi"):
            raise ModuleNotFoundError(f"The pcquery command does not load {name}", name=name)


def run() -> None:
    """Run the command in a process of its own."""
    # A short command would spend a fifth of its time looking for garbage among the modules that it imports.
    gc.set_threshold(2_000_000)
    atexit.register(gc.freeze)
    if not any("://" in word for word in sys.argv):  # Some drivers need them.
        sys.meta_path.insert(0, _Unneeded())
    main(prog_name="pcquery")
