"""Limit how much input is taken. Past a limit it is refused at once, before the costly work."""

from pcquery.errors import InputError

MAX_COLUMNS = 10_000  # in a table or file
MAX_VALUES = 1_000_000  # different tags in the sampled rows of one column
MAX_EXAMPLES = 1_000_000  # entries in a list, or rows that a predicate picks
SAMPLED_EXAMPLES = 10_000  # of the rows that a predicate picks, those that are fetched and stored
SAMPLE_BYTES = 48 << 20  # of the texts and lists in a sample, and again in the rows linked with it
BATCH_BYTES = 16 << 20  # of a file with long rows, which is parsed a batch at a time
MAX_NAMED_NEGATIVES = 100  # that a learned rule keeps out by their keys
MAX_VECTOR_LENGTH = 4096  # numbers in a vector
MAX_TOP = 2**31 - 1  # rows of a ranked view
MAX_LIST_BYTES = 256 << 20  # of a text file of examples, which is read whole
MAX_ROW_BYTES = 4 << 20  # of one row of a text file
MAX_WORKBOOK_BYTES = 2 << 30  # of a workbook once it is unpacked


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}; keep those that matter."
        )


def check_values(column: str, count: int) -> None:
    if count > MAX_VALUES:
        raise InputError(
            f"Column {column!r} has {count:,} different tags, and the limit is {MAX_VALUES:,}; exclude it."
        )


def check_examples(count: int, what: str) -> None:
    if count > MAX_EXAMPLES:
        raise InputError(
            f"There are {count:,} {what}s, and the limit is {MAX_EXAMPLES:,}; a few hundred are plenty."
        )
