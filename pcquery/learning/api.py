"""`pcquery.learn`."""

import os
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from pcquery.concept.concept import Concept
from pcquery.concept.options import AskedRole, CircuitOptions, Method, Options
from pcquery.data.memory import open_source
from pcquery.learning.pipeline import learn_from
from pcquery.learning.request import GivenExamples, suggesting_options


@suggesting_options
def learn(
    data: Any,
    positives: Any = None,
    *,
    positives_where: str | None = None,
    key: str | Sequence[str] | None = None,
    negatives: Any = None,
    columns: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] = (),
    roles: Mapping[str, AskedRole] | None = None,
    derive: Mapping[str, str] | None = None,
    rolling: str | Sequence[str] = (),
    today: date | str | None = None,
    plain: bool = False,
    related: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    links: str | Sequence[str] = (),
    group: str | Sequence[str] = (),
    where: str | None = None,
    max_conditions: int | None = None,
    narrow: bool = False,
    broad: bool = False,
    closed: bool = False,
    method: Method = "contrast",
    circuit: CircuitOptions | Mapping[str, Any] | None = None,
    seed: int = 0,
    encoding: str | None = None,
) -> Concept:
    """Learn a short rule that selects the rows of `data` that are like the examples.

    Args:
        data: Arrow data, a pandas or Polars frame, a DuckDB relation, or a file's path.
        positives: The examples: keys, rows, or a file of either.
        positives_where: Or a SQL predicate that picks them. The columns that it names are not used.
        key: The column, or columns, that tell rows apart.
        negatives: Rows known not to belong, in the forms of `positives`.
        columns: Use only these columns.
        exclude: Do not use these columns.
        roles: How to read some columns, such as ``{"zip": "category", "title": "words"}``.
        derive: Formulas to learn from, by name, such as ``{"debt_ratio": "loan / income"}``.
        rolling: Dates to read as their age, so that "in the last 90 days" moves with the calendar.
        today: Pin rolling dates to this day.
        plain: Try no words, parts of dates, pieces of text or nested fields.
        related: Other tables to learn from too: a dict of such data by name, or a folder of their files.
        links: How they are linked, as in ``"orders.customer_id=customers.id"``, where names do not tell.
            Any name that is not in `related` stands for `data`.
        group: The column, or columns, by which examples come in groups, such as whole albums. Groups are
            usually found unaided; name the key to have none.
        where: A SQL predicate: learn and select only among these rows.
        max_conditions: A hard cap on the length of the learned rule.
        narrow: Lean toward fewer, surer rows.
        broad: Lean toward missing no row.
        closed: Keep out values never seen: ``IN``, and never ``NOT IN``.
        method: ``"contrast"``, or ``"putput"`` for the paper's.
        circuit: The settings of ``"putput"``.
        seed: The same rows, examples and seed give the same rule.
        encoding: Of text files, where the guess is wrong.

    Returns:
        The rule, with what was measured of it. Each of its `report.warnings` is also issued.

    Raises:
        PCQueryError: For data, examples or options that cannot be used.

    Example:
        >>> print(pcquery.learn(songs, liked, key="id", max_conditions=2))  # doctest: +ELLIPSIS
            style is one of "jazz", "soul"
        and tempo < ...
    """
    options = Options.of(
        columns=columns, exclude=exclude, roles=roles, group=group, where=where,
        derive=derive, rolling=rolling, today=today, plain=plain,
        related=related is not None and related is not False, links=links,
        max_conditions=max_conditions, narrow=narrow, broad=broad, closed=closed,
        method=method, circuit=circuit, seed=seed,
    )  # fmt: skip
    examples = GivenExamples(positives, positives_where, key, negatives, encoding)
    with open_source(data, encoding, related=None if isinstance(related, bool) else related) as source:
        return learn_from(source, examples, options)
