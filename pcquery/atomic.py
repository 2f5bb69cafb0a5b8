"""Write files so that they appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pcquery.errors import InputError

_PREFIX = ".pcquery-"
_LOCK = ".pcquery-lock"


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """Give a scratch path of the same name, and move it into place if the block succeeds."""
    from filelock import FileLock

    target = check_writable(path)
    try:
        _sweep(target.parent)
        with (
            tempfile.TemporaryDirectory(dir=target.parent, prefix=_PREFIX) as folder,
            FileLock(Path(folder, _LOCK)),
        ):
            scratch = Path(folder, target.name)
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write {str(path)!r} ({error.strerror or error}); choose another place."
        ) from None


def _sweep(folder: Path) -> None:
    """Remove what killed runs left behind. A run that is alive holds its lock."""
    from filelock import FileLock

    for lock in folder.glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):
            with FileLock(lock, blocking=False):
                pass
            shutil.rmtree(lock.parent)


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="\n")


def check_writable(path: str | Path) -> Path:
    """Return the file that a path stands for, if it can be written. Call this before any long work."""
    target = Path(os.path.realpath(os.path.expanduser(path)))
    if not os.path.isdir(target.parent):
        cause = "its folder does not exist"
    elif os.path.exists(target) and not os.path.isfile(target):
        cause = "it is not a file"
    elif not all(os.access(place, os.W_OK) for place in (target.parent, target) if os.path.exists(place)):
        cause = "permission denied"
    else:
        return target
    raise InputError(f"Cannot write {str(path)!r} ({cause}); choose another place.")
