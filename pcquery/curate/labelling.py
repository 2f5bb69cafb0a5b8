"""Adding what a person says about rows of the table to a concept's labels, and finding those rows again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from pcquery.concept.labels import (
    TAUGHT,
    How,
    Label,
    Labels,
    Rows,
    append,
    rows_by_columns,
    select,
    withdraw,
    without_empty,
)
from pcquery.concept.records import Origin
from pcquery.curate.bound import BoundConcept
from pcquery.curate.session import Replies
from pcquery.data.examples.finding import find
from pcquery.data.examples.identity import identity_columns
from pcquery.data.examples.matching import remember
from pcquery.errors import InputError
from pcquery.notices import option
from pcquery.rules.text import column_name, counted


@dataclass(frozen=True)
class Judged:
    """A person said yes to some rows of the table, and no to others."""

    yes: pa.Table
    no: pa.Table

    @classmethod
    def of(cls, rows: pa.Table, replies: Replies) -> "Judged":
        def answered(verdict: bool) -> pa.Table:
            places = [place for place, reply in replies.items() if reply is verdict]
            return rows.take(pa.array(places, pa.int64()))

        return cls(answered(True), answered(False))

    def __len__(self) -> int:
        return len(self.yes) + len(self.no)


def labelled_rows(bound: BoundConcept, labels: Labels) -> pa.Table:
    """Return the rows of these labels that the table still holds."""
    return pa.concat_tables([bound.nothing, *map(bound.recall, rows_by_columns(labels))])


def with_label(
    bound: BoundConcept, origin: Origin, how: How, belongs: bool, rows: pa.Table, fingerprint: str = ""
) -> Origin:
    """Give these rows of the table a label, which overrules what was said of them before."""
    if not len(rows):
        return origin
    named = (
        _named_for_correction(bound, origin, belongs, rows) if how == "correction" else bound.remember(rows)
    )
    if not origin.key and origin.options is None and named.columns == bound.key:
        origin = replace(origin, key=bound.key)  # A rule that was written by hand had no need of one so far.
    label = Label.now(how, belongs, named, fingerprint)
    return with_labels(bound, origin, append(origin.labels, label, lambda old: bound.finds_in(old, rows)))


def with_answers(bound: BoundConcept, origin: Origin, judged: Judged) -> Origin:
    """Add answers for the rule to learn from. A yes says nothing new of an example, which stays one."""
    yes = judged.yes
    if len(yes) and origin.examples.values:
        yes = bound.without(yes, bound.recall(origin.examples))
    return with_label(bound, with_label(bound, origin, "answer", True, yes), "answer", False, judged.no)


def with_answers_to_learn(bound: BoundConcept, origin: Origin, judged: Judged) -> Origin:
    """Add answers that the rule is about to be fitted to. Their rows can then no longer audit it."""
    rows = pa.concat_tables([judged.yes, judged.no])
    labels = withdraw(
        origin.labels, lambda label: label.how == "audit", lambda old: bound.finds_in(old, rows)
    )
    return with_answers(bound, replace(origin, labels=labels), judged)


def with_earlier_labels(bound: BoundConcept, learned: Origin, earlier: Labels) -> Origin:
    """Give a relearned origin the labels that it was learned from, each with its own history.

    Their rows are named by the columns that learning chose. Negatives and answers are kept even while their
    rows are absent. An example that learning did not use is dropped, or set aside if a person added it.
    """
    columns, examples = learned.examples.columns, set(learned.examples.values)
    used = {row for label in learned.labels for row in label.rows.values}

    def renamed(label: Label) -> Iterator[Label]:
        present, absent = label.rows, Rows()
        if present.columns != columns or not used.issuperset(present.values):
            found = bound.recall(label.rows)
            present = remember(found, columns).in_order()
            absent = bound.by_fewest_columns(label.rows)
            absent = absent.filter(
                bool(absent.columns) and not held for held in bound.finds_in(absent, found)
            )
        if label.how == "answer" or not label.belongs:
            yield from (replace(label, rows=rows) for rows in (present, absent))
            return
        yield replace(label, rows=present.filter(row in examples for row in present.values))
        if label.how == "more":
            unused = present.filter(row not in examples for row in present.values)
            yield from (replace(label, rows=rows, set_aside=True) for rows in (unused, absent))

    labels = (new for label in earlier for new in (renamed(label) if label.how in TAUGHT else [label]))
    return with_labels(bound, learned, without_empty(labels))


def with_labels(bound: BoundConcept, origin: Origin, labels: Labels) -> Origin:
    """Store the labels, and the type of each column by which SQL may have to leave their rows out."""
    named = {name for label in select(labels, TAUGHT, False) for name in label.rows.columns}
    missing = (named & set(bound.source.schema.names)) - {column.name for column in origin.identity}
    more = identity_columns(bound.source.schema, sorted(missing)) if origin.identity else ()
    return replace(origin, labels=labels, identity=origin.identity + more)


def _named_for_correction(bound: BoundConcept, origin: Origin, belongs: bool, rows: pa.Table) -> Rows:
    """Name rows by their key alone. A correction becomes a clause, which holds for any row with that key."""
    earlier = select(origin.labels, ["correction"], belongs)
    key = earlier[-1].rows.columns if earlier else bound.key
    key = key or tuple(name for name in bound.titles if name not in bound.excluded)
    if not key or not set(key) <= set(bound.source.schema.names):
        raise InputError(
            f"This table has no key to tell one row by; learn with {option('key', ...)}, "
            f"or use {option('never', ...)}."
        )
    named, names = remember(rows, key), ", ".join(map(column_name, key))
    if any(None in row for row in named.values):
        raise InputError(
            f"That row has no {names}, so a correction cannot name it; fill it in, "
            f"or use {option('never', ...)}."
        )
    if others := len(bound.without(find(bound.source, rows.select(key)).rows, rows)):
        raise InputError(
            f"That row shares its {names} with {counted(others, 'other row')}, which a correction would "
            f"hit too; learn with a {option('key')} that tells rows apart."
        )
    return Rows(key, tuple(dict.fromkeys(named.values)))
