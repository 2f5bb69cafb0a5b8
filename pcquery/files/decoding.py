"""Open a file as text, unpacked and in the right encoding."""

import codecs
import io
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import charset_normalizer
import pyarrow as pa

from pcquery.errors import InputError
from pcquery.notices import option

_SAMPLE_BYTES = 32 << 20
# Left to itself, the guess takes short Western text for Central European. Others have to be named.
_GUESSED_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]


def text_opener(path: Path, encoding: str | None) -> Callable[[], TextIO]:
    """Return a function that opens the file as text. An encoding that is not named is guessed once, now.

    Arrow unpacks a file whose name ends in ``.gz``, ``.zst`` or the like. Line ends stay as they are.
    """
    encoding = encoding or _guess_encoding(path)
    try:
        "".encode(encoding)
    except LookupError:
        raise InputError(f"There is no encoding {encoding!r}; try utf-8, utf-16 or cp1252.") from None
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return lambda: io.TextIOWrapper(pa.input_stream(str(path)), encoding=codec, newline="")


def _guess_encoding(path: Path) -> str:
    with pa.input_stream(str(path)) as file:
        sample = file.read(_SAMPLE_BYTES)
        while (pair := file.read(2)) >= b"\x80":  # do not stop inside a character
            sample += pair
    fits = charset_normalizer.from_bytes(sample, cp_isolation=_GUESSED_ENCODINGS, preemptive_behaviour=False)
    if not fits:
        raise InputError(
            f"{str(path)!r} is not text in a known encoding; name it with {option('encoding', ...)}."
        )
    return min(fits, key=lambda fit: fit.encoding != "utf_8").encoding  # no file is UTF-8 by accident
