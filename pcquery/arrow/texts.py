"""Reading tags and dates out of text."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import TAGS, tag_lists


def split(texts: pa.Array, separator: str) -> pa.Array:
    """The pieces between separators, without outer spaces. An empty piece is no tag."""
    lists = pc.split_pattern(texts, separator)
    pieces = pc.ascii_trim(lists.flatten(), " ")
    lists = tag_lists(pc.list_value_length(lists).fill_null(0).to_numpy(), pieces, texts.is_null())
    return keep_items(lists, pc.not_equal(pieces, ""))


def parse_times(texts: pa.Array, pattern: str) -> pa.Array:
    """Timestamps by a `strptime` pattern; null where a text does not fit, or names no day since 1000."""
    texts = pc.ascii_trim_whitespace(texts)
    times = pc.strptime(texts, pattern, "s", error_is_null=True)
    # Arrow takes 31 February for a day in March, and April for Apr. SQL does not: so spell it back.
    both = (pc.ascii_lower(text) for text in (pc.strftime(times, pattern), texts))
    same = pc.equal(*(pc.replace_substring_regex(text, r"\b0+|( ) +", r"\1") for text in both))
    return pc.if_else(pc.and_(same, pc.greater_equal(pc.year(times), 1000)), times, None)


def json_list(text: str) -> list[str] | None:
    """The texts in a JSON array, or None for anything else."""
    try:
        items = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return [item for item in items if isinstance(item, str)] if isinstance(items, list) else None


def json_lists(texts: pa.Array) -> pa.Array:
    """Each text as the list that it holds in JSON. Anything else is an empty list."""
    return pa.array([json_list(text) or [] for text in texts.to_pylist()], TAGS)


def keep_items(lists: pa.Array, kept: pa.Array) -> pa.Array:
    """The lists with only the items marked as kept."""
    if not kept.false_count:
        return lists
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    lengths = np.bincount(rows[np.asarray(kept)], minlength=len(lists))
    return tag_lists(lengths, lists.flatten().filter(kept), lists.is_null())


def null_where(texts: pa.Array, pattern: str) -> pa.Array:
    """The texts, with null for each in which the pattern is found."""
    return pc.if_else(pc.match_substring_regex(texts, pattern), None, texts)
