"""Read values out of Arrow text: tags, dates, words and other pieces, and numbers with a unit."""

import json
import re
import unicodedata
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, assert_never

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS, by_value, tag_lists
from pcquery.rules.expressions import ParsedNumber, Quantity, SplitText, TextPieces
from pcquery.rules.expressions.cells import BETWEEN_QUOTES, MAX_JSON_DEPTH, QUOTES
from pcquery.rules.expressions.texts import FOLDER_MARKS, LETTERS, OWN_PUNCTUATION, UNSPACED
from pcquery.rules.patterns import escaped

_SHORT_PREFIX = 4  # up to here a prefix may end anywhere, and past it only where a part of the code does
_LONGEST_PREFIX = 24
_ASCII_SPACES = np.array([byte if byte > 127 or chr(byte).isalnum() else 32 for byte in range(256)], np.uint8)
_NO_FOLDER = r"^(\w+:|\.*|\d+)$"  # a drive or a scheme, dots, or the number of a row or a shard
_ACCENT = "[\u0300-\u036f]"
_YEAR = r"^(19|20)\d\d$"
_ESCAPE = re.compile(r"\\(?:ud[89ab]..\\ud[c-f]|(ud[89a-f])|.)", re.IGNORECASE)  # captures half a pair
_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*+"?|([][{}])')  # captures those outside strings
_UNSPACED_RUN = re.compile(f"[{UNSPACED}]+")


def split(texts: pa.Array, separator: str) -> pa.Array:
    """Split texts at a separator, and trim the spaces around each piece. An empty piece is no tag."""
    lists = pc.split_pattern(texts, separator)
    pieces = pc.ascii_trim(lists.flatten(), " ")
    lists = tag_lists(pc.list_value_length(lists).fill_null(0).to_numpy(), pieces, texts.is_null())
    return keep_items(lists, pc.not_equal(pieces, ""))


def tags_of(expression: SplitText, texts: pa.Array) -> pa.Array:
    lists = split(texts, expression.separator)
    if expression.separator in QUOTES:
        return keep_items(lists, pc.invert(pc.is_in(lists.flatten(), pa.array(BETWEEN_QUOTES))))
    if not (quote := expression.quote):
        return lists
    # Quotes stay where what they enclose is no tag by itself.
    inner = f"[^ {quote}]|[^ {quote}].*[^ ]|[^ ].*[^ {quote}]|{quote}{quote}?"
    tags = pc.replace_substring_regex(lists.flatten(), f"(?s)^{quote}({inner}){quote}$", r"\1")
    return tag_lists(pc.list_value_length(lists).fill_null(0).to_numpy(), tags, lists.is_null())


def parse_times(texts: pa.Array, pattern: str) -> pa.Array:
    """Parse texts by a `strptime` pattern. A misfit, an unreal day or a year before 1000 gives null."""
    texts = pc.ascii_trim_whitespace(texts)
    times = pc.strptime(texts, pattern, "s", error_is_null=True)
    # Arrow takes 31 February for a day in March, and April for Apr. SQL does not: so spell it back.
    both = (pc.ascii_lower(text) for text in (pc.strftime(times, pattern), texts))
    same = pc.equal(*(pc.replace_substring_regex(text, r"\b0+|( ) +", r"\1") for text in both))
    return pc.if_else(pc.and_(same, pc.greater_equal(pc.year(times), 1000)), times, None)


def _first_of_each_key(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    return fields if len(fields) == len(pairs) else fields | dict(reversed(pairs))


def _nan_only(constant: str) -> None:
    if constant != "NaN":
        raise ValueError(constant)


_JSON = json.JSONDecoder(parse_int=float, parse_constant=_nan_only, object_pairs_hook=_first_of_each_key)


def parse_json(text: str) -> Any:
    """Parse JSON as every dialect is made to, with each number as a float. Any other text gives None.

    NaN is taken for null. Half a surrogate pair, or too deep a nesting, makes a text no JSON.
    """
    if "\\" in text and any(_ESCAPE.findall(text)):
        return None
    if text.count("[") + text.count("{") > MAX_JSON_DEPTH:
        steps = (1 if bracket in "[{" else -1 for bracket in _BRACKET.findall(text) if bracket)
        if max(accumulate(steps), default=0) > MAX_JSON_DEPTH:
            return None
    try:
        return _JSON.decode(text)
    except ValueError:
        return None


def json_list(text: str) -> list[str] | None:
    """Return the texts in a JSON array, or None for anything else."""
    items = parse_json(text)
    return [item for item in items if isinstance(item, str)] if isinstance(items, list) else None


def json_lists(texts: pa.Array) -> pa.Array:
    """Parse each text as a JSON array of texts. Anything else gives an empty list."""
    return pa.array([json_list(text) or [] for text in texts.to_pylist()], TAGS)


def keep_items(lists: pa.Array, kept: pa.Array) -> pa.Array:
    """Keep only the marked items in each list."""
    if not kept.false_count:
        return lists
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    lengths = np.bincount(rows[np.asarray(kept)], minlength=len(lists))
    return tag_lists(lengths, lists.flatten().filter(kept), lists.is_null())


def null_where(texts: pa.Array, pattern: str) -> pa.Array:
    """Replace each text in which the pattern is found with null."""
    return pc.if_else(pc.match_substring_regex(texts, pattern), None, texts)


def has_pieces(expression: TextPieces, texts: pa.Array, tags: Sequence[str]) -> pa.Array:
    """Tell which texts have one of the tags. This, and not `pieces_of`, is what a condition means."""
    if not (possible := list(filter(expression.can_give, tags))):
        return pa.repeat(False, len(texts))
    texts = pc.utf8_lower(texts) if expression.any_case else texts
    regexes = (pattern.regex(lowers_all=True) for pattern in expression.patterns(possible))
    return reduce(pc.or_, (pc.match_substring_regex(texts, regex) for regex in regexes))


def pieces_of(expression: TextPieces, texts: pa.Array) -> pa.Array:
    """List the tags of each text that learning considers."""
    if expression.piece in ("words", *FOLDER_MARKS) and pc.match_substring_regex(texts, _ACCENT).true_count:
        texts = pa.array(
            [text and unicodedata.normalize("NFC", text) for text in texts.to_pylist()], pa.string()
        )
    texts = pc.utf8_lower(texts) if expression.any_case else texts
    match piece := expression.piece:
        case "words":
            return _words(texts)
        case "mail_domain":
            return _extract_piece(texts, r"@(?P<piece>[^@\s]+)$")
        case "link_domain":
            return _extract_piece(texts, r"^https?://(?:www\.)?(?P<piece>[^/:?#\s]+)(?:[/:?#]|$)")
        case "suffix":
            return _extract_piece(texts, r"\.(?P<piece>[a-z][a-z0-9]{0,7}|[0-9][a-z][a-z0-9]?)$")
        case "prefix":
            return by_value(texts, lambda codes: pa.array(list(map(_prefixes, codes.to_pylist())), TAGS))
        case "folder" | "windows_folder":
            folders = pc.split_pattern(texts, FOLDER_MARKS[piece])
            items, kept = folders.flatten(), np.ones(len(folders.flatten()), bool)
            kept[pc.list_value_length(folders).drop_null().to_numpy().cumsum() - 1] = False  # the file's name
            is_name = pc.or_(
                pc.invert(pc.match_substring_regex(items, _NO_FOLDER)), pc.match_substring_regex(items, _YEAR)
            )
            return keep_items(folders, pc.and_(pa.array(kept), is_name))
        case _:
            assert_never(piece)


def quantities(expression: Quantity, texts: pa.Array) -> pa.Array:
    pattern = f"^{Quantity.DIGITS}({'|'.join(map(escaped, expression.units))})$"
    fitting = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
    digits = reduce(lambda rest, unit: pc.replace_substring(rest, unit, ""), expression.units, fitting)
    return digits.cast(pa.float64())


def numbers_in(expression: ParsedNumber, texts: pa.Array) -> pa.Array:
    digits = reduce(lambda rest, pair: pc.replace_substring(rest, *pair), expression.replacements, texts)
    fits = pc.and_(
        pc.match_substring_regex(digits, f"^{expression.PATTERN}$"),
        pc.less_equal(pc.utf8_length(texts), expression.MAX_LENGTH),
    )
    if expression.grouping:
        closed = pc.binary_join_element_wise(texts, " ", "")
        fits = pc.and_not(fits, pc.match_substring_regex(closed, "|".join(expression.misgrouped)))
    return pc.ascii_ltrim(pc.if_else(fits, digits, None), "+").cast(pa.float64())


def _words(texts: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = _with_spaced_words(texts)
    validity, offsets, data = texts.buffers()
    # Looking each byte up in a table is ten times as quick as a regular expression.
    spaced = pa.py_buffer(_ASCII_SPACES[np.frombuffer(data or b"", np.uint8)])
    lists = pc.ascii_split_whitespace(
        pa.Array.from_buffers(pa.string(), len(texts), [validity, offsets, spaced], offset=texts.offset)
    )
    return keep_items(lists, pc.not_equal(lists.flatten(), ""))


def _with_spaced_words(texts: pa.Array) -> pa.Array:
    """Turn what is neither ASCII nor a letter into spaces, and unspaced scripts into pairs."""
    texts = pc.replace_substring_regex(texts, rf"[^\x00-\x7f{LETTERS}{UNSPACED}]|[{OWN_PUNCTUATION}]", " ")
    texts = pc.replace_substring_regex(texts, f"\u03c3([^{LETTERS}]|$)", "\u03c2\\1")  # a final sigma
    if not pc.match_substring_regex(texts, _UNSPACED_RUN.pattern).true_count:
        return texts

    def pairs(run: re.Match[str]) -> str:
        return " " + " ".join(run[0][at : at + 2] for at in range(len(run[0]) - 1)) + " "

    return pa.array([text and _UNSPACED_RUN.sub(pairs, text) for text in texts.to_pylist()], pa.string())


def _extract_piece(texts: pa.Array, pattern: str) -> pa.Array:
    """Return for each text a list of what the pattern's group matched, or an empty list."""
    matches = pc.extract_regex(texts, pattern)
    lengths = np.asarray(matches.is_valid()).astype(np.int64)
    return tag_lists(lengths, matches.drop_null().field(0), texts.is_null())


def _prefixes(code: str) -> list[str]:
    """List the prefixes of a code. The whole code is left out, as a plain condition says that better."""
    ends = {found.end() for found in re.finditer(r"[\W_]+|[^\W\d_]+", code[:_LONGEST_PREFIX])}
    ends |= set(range(1, _SHORT_PREFIX + 1))
    return [code[:end] for end in sorted(ends) if end < min(len(code), _LONGEST_PREFIX)]
