"""Count, sample and look up the rows of one table, in any engine.

Learning and review see a table only as a `Source`. Narrowing one builds SQL and runs nothing; the engine does
the work when rows are counted or fetched, and only bounded results come back.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from functools import cached_property
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.arrow.arrays import MAX_KEY_BYTES, TAGS, column_type, is_binary, is_nested, is_vector, storage_of
from pcquery.arrow.mask import check_schema
from pcquery.arrow.values import values_of
from pcquery.data.backends.base import DRAWS, Backend, ColumnReader, reader
from pcquery.data.profile.column_names import resolve
from pcquery.errors import DatabaseError, InputError
from pcquery.limits import SAMPLE_BYTES
from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import RowExpression
from pcquery.rules.links import Link
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.time_index import TimeIndex
from pcquery.sql.dialects.base import Dialect
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    cast,
    compare,
    grouped,
    member,
    select,
    spaced,
    when,
    word,
)
from pcquery.sql.read.trees import name_parts, named_columns, pin_today, read_predicate
from pcquery.sql.write.joins import with_joins
from pcquery.sql.write.operands import SqlRow, sql_operand
from pcquery.sql.write.predicates import predicate

NUMBER = "pcquery_number"  # the name of the column that `fetch` works out
_MAX_COPIES = 8  # if a sample's average row has more equal rows than this, they are drawn one by one
_BYTES = "pcquery_bytes"  # the name of the column that measures a drawn row
# A first try at a bounded sample holds cells back so that it takes at most this many times the bound. It
# never holds back a short one.
_MAX_OVERSHOOT = 4
_SHORT_CELL = 64
_ROWS_FOR_A_SIZE = 100  # Vectors are all of one size, so that is known before a scan fills the cache.
_KEY_NAME = re.compile(r"(?i:(^|[\W_])(id|key|hash)|[gu]uid|ulid)$|[a-z](I[dD]|Key|Hash)$")
Result = TypeVar("Result")


class Siblings(Protocol):
    """The tables beside a table, to which its links may lead. Each has one name, by which rules read it."""

    def own_name(self) -> str:
        """Return the name of the table itself, which is empty if it has none."""

    def named(self, given: str) -> str:
        """Return the name of the table that a person means by what they typed."""

    def source(self, name: str) -> "Source": ...

    def columns(self) -> dict[str, list[str]]:
        """Return the column names of each table among which links may be guessed."""

    def declared(self) -> list[Link]:
        """Return the links that foreign keys declare."""


@dataclass(frozen=True)
class Source:
    """Some rows and columns of one table. Every table that it returns has exactly its `schema`."""

    backend: Backend
    name: str  # as the user gave it, or a file's path; empty for data in memory
    relation: Node
    stored: dict[str, ColumnReader]
    _: KW_ONLY
    read_primary_key: Callable[[], tuple[str, ...]] = tuple  # it takes a query, and is seldom needed
    siblings: Siblings | None = None
    time_indexes: tuple[TimeIndex, ...] = ()  # by which linked rows are seen as they stood at a cutoff
    filters: tuple[Node, ...] = ()
    few: bool = False  # the rows are likely a handful, so fetching them is cheaper than counting them first
    memory: dict[Any, Any] | None = None  # see `remembering`
    _known_count: list[int] = field(default_factory=list, init=False)  # empty until the rows are counted

    @property
    def primary_key(self) -> tuple[str, ...]:
        return self.read_primary_key()

    def sibling(self, name: str) -> "Source":
        if self.siblings is None:
            raise InputError(
                f"The rule reads the table {name!r} too, which is not here; use a database with both."
            )
        return self.siblings.source(name)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([column.field for column in self.stored.values()])

    # Fitting a rule to the table

    def fit(self, rule: Rule) -> Rule:
        """Describe the rule's columns as this table stores them, or refuse a rule that does not fit it."""
        rule = rule.having(rule.clauses)
        self.check(rule)
        fitted = rule.with_columns(self.fitted_column)
        if not rule.linked:
            return fitted
        return fitted.with_linked_columns(lambda name, column: self.sibling(name).fitted_column(column))

    def fitted_column(self, column: Column) -> Column:
        """Describe a rule's column as this table stores it. Its type changes only to one that is alike."""
        if column.name not in self.stored:
            return column
        stored = self.backend.read_as(self.stored[column.name], column).field
        if column.type == "vector":
            return replace(column, storage=storage_of(stored) if is_vector(stored.type) else "json")
        kind = "nested" if is_nested(stored.type) else column_type(stored)
        if kind == "text" and column.storage == "json":
            return column
        if kind and any({kind, column.type} <= kinds for kinds in (NUMBER_TYPES, {"nested", "text"})):
            return Column(column.name, kind, storage_of(stored))
        return replace(column, storage=storage_of(stored))

    def check(self, rule: Rule) -> None:
        """Refuse a rule whose features read what is gone or retyped, here or in a linked table."""
        check_schema(rule, self.typed_for(rule).schema)
        for name, part in rule.linked.items():
            check_schema(part, self.sibling(name).typed_for(part).schema, name)

    def fits(self, rule: Rule) -> bool:
        """Return whether the table still has the rule's columns, in types that it can test."""
        try:
            self.fit(rule)
        except InputError:
            return False
        return True

    # Narrowing to some columns or rows

    def typed_for(self, rule: Rule) -> "Source":
        """Keep only the rule's columns, in the types that it expects, so that `mask` can test them."""
        if any(column.name not in self.stored for column in rule.inputs):
            return self
        readers = (self.backend.read_as(self.stored[column.name], column) for column in rule.inputs)
        return replace(self, stored={column.field.name: column for column in readers}).reading(rule.inputs)

    def reading(self, columns: Iterable[Column]) -> "Source":
        """Fetch the vectors among these columns too. They are large, and so are otherwise read as NULL."""
        asked = (self.stored.get(column.name) for column in columns if column.type == "vector")
        read = {one.field.name: replace(one, read=one.vectors) for one in asked if one and one.vectors}
        return replace(self, stored=self.stored | read) if read else self

    def only(self, names: Iterable[str]) -> "Source":
        return replace(self, stored={name: self.stored[name] for name in names})

    def test(self, rule: Rule) -> Node:
        """Build the SQL predicate of a rule."""
        return predicate(self.fit(rule), self.row)

    @property
    def row(self) -> SqlRow:
        """Return how SQL refers to a row of this table, and to the linked tables."""
        alias = self.relation.alias_or_name
        return SqlRow(self.backend.dialect, alias, lambda table: self.sibling(table).relation)

    def within(self, rule: Rule) -> "Source":
        """Keep only the rows that pass a rule."""
        return self.where(self.test(rule)) if rule.clauses else self

    def where(self, test: Node, few: bool = False) -> "Source":
        return replace(self, filters=(*self.filters, test), few=few or self.few)

    def as_subquery(
        self, more: Sequence[Node] = (), limit: int | None = None, order: Sequence[Node] = ()
    ) -> "Source":
        """Select these rows and some `more` values in a subquery, which goes by the table's own name."""
        dialect = self.backend.dialect
        columns = map(dialect.reference, self._carried())  # MySQL's * omits the invisible ones.
        alias = exp.TableAlias(this=dialect.identifier(self.relation.alias_or_name or "best"))
        return replace(
            self,
            relation=exp.Subquery(this=self.query([*columns, *more], limit, order), alias=alias),
            filters=(),
        )

    def _carried(self) -> list[str]:
        """Name the columns that a subquery must hand on."""
        return list(self.stored)

    def with_all_cells(self) -> "Source":
        """Read also the cells that no rule can test. Drop the columns of which that is not possible."""
        stored = {}
        for name, column in self.stored.items():
            if column.vectors or not self.backend.text(column.read).startswith(("NULL", "CAST(NULL")):
                stored[name] = replace(column, read=column.vectors or column.read)
            elif self.backend.dialect_name == "duckdb" or storage_of(column.field) == "binary":
                stored[name] = replace(column, read=self.backend.dialect.reference(name))
        return replace(self, stored=stored)

    def satisfying(self, predicate: str, today: date | None = None) -> tuple["Source", tuple[str, ...]]:
        """Return the rows that pass a user's SQL predicate, and the columns that it names.

        `today` stands in for the engine's own date.
        """
        dialect = self.backend.dialect.name
        test = pin_today(read_predicate(predicate, dialect), today, dialect)
        named = []
        for name, certain in named_columns(test):
            if certain or name.casefold() in map(str.casefold, self.stored):
                named.append(resolve(name, self.schema))
        qualifiers = {part.casefold() for parts in name_parts(test) for part in parts[:-1]}  # as in meta.plan
        named += [
            name
            for name in self.stored
            if name.casefold() in qualifiers and is_nested(self.schema.field(name).type)
        ]
        source = self.where(grouped(test))
        try:
            source.count()
        except DatabaseError as error:
            raise InputError(f"The condition {predicate!r} does not run; correct it. {error}") from error
        return source, tuple(dict.fromkeys(named))

    def lookup(self, column: str, values: Sequence[Any], forgiving: bool = False) -> "Source":
        """Keep the rows that hold one of these values, which have the column's type or are `None`.

        With `forgiving`, text also matches in another letter case or Unicode form, or with outer
        spaces. That may let in a few rows more: the caller decides what matches.
        """
        stored, dialect = self.stored[column], self.backend.dialect
        described = self.fitted_column(Column(column, column_type(stored.field) or "text"))
        if forgiving and described.type == "text":
            constants = [node for value in dialect.possible(values) for node in self._spellings(str(value))]
            test = member(self.backend.fold(stored.read), constants) if constants else any_of([])
        else:
            one_of = OneOf(column, tuple(value for value in values if value is not None), None in values)
            test = self.test(Rule.single(one_of, Feature.stored(described, "category")))
        return self.where(test, few=True)

    def _spellings(self, text: str) -> list[Node]:
        """Build what `Backend.fold` makes of a text in each letter case and Unicode form."""
        dialect, bare = self.backend.dialect, text.strip()
        if text.isascii() and bare == text.strip(" "):
            return [dialect.text(bare.lower())]
        cases = (text, bare, bare.casefold(), bare.lower(), bare.upper(), bare.title())
        forms = {unicodedata.normalize(form, case) for form in ("NFC", "NFD", "NFKC") for case in cases}
        return [self.backend.fold(dialect.text(form)) for form in sorted(forms)]

    # Counting and fetching

    def remembering(self) -> "Source":
        """Return a source that keeps the results of `once`, for several runs with the same options.

        An operation's cache holds only counts and small samples. This also holds large samples and what is
        worked out from them, and it serves files and frames too.
        """
        return replace(self, memory={})

    def once(self, what: tuple[Any, ...], work: Callable[[], Result]) -> Result:
        """Do some work on these rows. A `remembering` source does it only once for the same `what`."""
        if self.memory is None or self.few:
            return work()
        key = what, tuple(self.stored), tuple(map(self.backend.text, (self.relation, *self.filters)))
        if key not in self.memory:
            self.memory[key] = work()
        return self.memory[key]

    def count(self) -> int:
        if not self._known_count:
            self._known_count[:] = [self.once(("count",), self._count)]
        return self._known_count[0]

    def _count(self) -> int:
        return self.backend.figures(self.query([call("COUNT", exp.Star())]))[0]

    def counts(self, rules: Sequence[Rule]) -> list[int]:
        """Count the rows that pass each rule: in one scan, unless subqueries would run better in WHERE."""
        different = list(dict.fromkeys(rules))
        if any(rule.linked for rule in different):
            found = {rule: self.within(rule).count() for rule in different}
            return [found[rule] for rule in rules]
        cases = [when(self.test(rule), word("1")) for rule in different]
        query = self.query([call("COUNT", counted) for counted in [exp.Star(), *cases]])
        total, *counts = self.backend.figures(query)
        self._known_count[:] = [total]
        return [counts[different.index(rule)] for rule in rules]

    def sample(self, size: int, seed: int = 0, key: Sequence[str] = ()) -> pa.Table:
        """Fetch every row, or about `size` uniformly drawn rows and never many more, in no set order.

        The draw hashes the key, or else the row, so row order and thread count do not change it.
        """
        return self.once(("sample", size, seed, tuple(key)), lambda: self._sample(size, seed, key, self))

    def bounded_sample(self, size: int, seed: int = 0, key: Sequence[str] = ()) -> pa.Table:
        """Fetch a `sample`, but a smaller one if its cells would take more than `SAMPLE_BYTES`."""
        return self.once(("bounded", size, seed, tuple(key)), lambda: self._bounded_sample(size, seed, key))

    def _bounded_sample(self, size: int, seed: int, key: Sequence[str]) -> pa.Table:
        if vectors := [name for name, stored in self.stored.items() if stored.read is stored.vectors]:
            first = replace(self.only(vectors), filters=()).head(_ROWS_FOR_A_SIZE, reuse=True)
            self.backend.expect_long_rows(
                first.nbytes / max(len(first), 1), replace(self, filters=()).count()
            )
        rows, drawn, total = self._measured_sample(size, seed, key)
        if total > SAMPLE_BYTES:
            self.backend.expect_long_rows(total / drawn, self.count())
            return self.sample(max(drawn * SAMPLE_BYTES // total, 1), seed, key)
        return self.sample(size, seed, key) if rows is None else rows

    def _measured_sample(self, size: int, seed: int, key: Sequence[str]) -> tuple[pa.Table | None, int, int]:
        """Draw a sample, and return its rows unless some cell is long, their number, and their bytes.

        The engine holds long cells back. So most tables need just this one scan, and no table is fetched
        before its size is known.
        """
        if not (sizes := self._cell_sizes()):
            return self.sample(size, seed, key), 0, 0
        rows = max(size if self.few else min(size, self.count()), 1)
        most = word(str(max(_MAX_OVERSHOOT * SAMPLE_BYTES // (rows * len(sizes)), _SHORT_CELL)))
        stored = dict(self.stored)
        for name, measure in sizes.items():
            read, kind = stored[name].read, stored[name].field.type
            # DuckDB 1.4 has no CASE for a list of fixed length, which a slice of it no longer is.
            if kind == TAGS and self.backend.dialect_name == "duckdb":
                read = call("list_slice", read, word("1"), word("-1"))
            if "fixed_size_list" not in str(kind):
                stored[name] = replace(stored[name], read=when(compare(measure, "<=", most), read))
        is_cut = _joined("OR", [compare(measure, ">", most) for measure in sizes.values()])
        signed = spaced(_total(sizes.values()), "*", when(is_cut, word("-1"), word("1")))  # negative if cut
        stored[_BYTES] = ColumnReader(pa.field(_BYTES, pa.int64()), signed)
        found = self._sample(size, seed, key, replace(self, stored=stored))
        lengths = found[_BYTES].to_numpy()
        return (
            None if (lengths < 0).any() else found.drop_columns(_BYTES),
            len(found),
            int(abs(lengths).sum()),
        )

    def row_bytes(self) -> float:
        """Measure the average row's texts, lists and other cells of no fixed size, by reading them all."""
        if not (sizes := self._cell_sizes()):
            return 0.0
        rows, total = self.backend.figures(
            self.query([call("COUNT", exp.Star()), call("SUM", _total(sizes.values()))])
        )
        self._known_count[:] = [rows]
        self.backend.expect_long_rows(average := int(total or 0) / max(rows, 1), rows)
        return average

    def try_reading(self, rows: int) -> None:
        """Have the engine read and measure the first rows, so that it raises any error now."""
        Source.fetch(self, rows, _total([word("0"), *self._cell_sizes().values()]))

    def _cell_sizes(self) -> dict[str, Node]:
        """Build the number of bytes in each cell whose type does not fix that."""
        sizes = {}
        for name, stored in self.stored.items():
            if stored.field.type == pa.string():
                sizes[name] = self.backend.text_bytes(stored.read)
            elif stored.field.type == TAGS or is_nested(stored.field.type):
                sizes[name] = self.backend.text_bytes(cast(stored.read, self.backend.dialect.text_type))
            elif stored.read is stored.vectors:
                length = call(self.backend.dialect.list_length_function, stored.read)
                sizes[name] = grouped(length, "*", word(str(stored.field.type.value_type.byte_width)))
        return sizes

    def _sample(self, size: int, seed: int, key: Sequence[str], read: "Source") -> pa.Table:
        """Draw some rows, and fetch them through `read`, which has the same rows."""
        if self.few and not self._known_count and len(rows := read.head(size + 1, reuse=True)) <= size:
            self._known_count.append(len(rows))
            return rows
        if self.count() <= size:
            return read.head(None, reuse=True)
        threshold, slack = DRAWS * size // self.count(), 4 * math.isqrt(size) + 4
        draw = self.draw(key or self.primary_key or list(self.stored), seed)
        kept = read.where(compare(draw, "<", word(str(threshold))))
        rows, draws = kept.fetch(size + slack + 1, draw, reuse=True)
        copies = pc.value_counts(draws).field("counts")
        has_many_copies = pc.sum(pc.multiply(copies, copies), min_count=0).as_py() > _MAX_COPIES * len(rows)
        if has_many_copies or abs(len(rows) - size) > slack:
            return self._sample_of_copies(threshold, seed, read)
        return rows

    def _sample_of_copies(self, threshold: int, seed: int, read: "Source") -> pa.Table:
        """Sample a table with many equal rows, which hash alike: number them, and take every so many."""
        draw = self.draw(list(self.stored), seed)
        copy = spaced(call("ROW_NUMBER"), "OVER", grouped("PARTITION BY", draw, "ORDER BY", draw))
        moved = spaced(grouped(draw, "+", copy, f"* {threshold}"), f"% {DRAWS}")
        inner = self.query([*self._selected(read.stored), self._aliased(moved, NUMBER)])
        names = [self.backend.dialect.identifier(f"c{number}") for number in range(len(read.stored))]
        kept = compare(word(NUMBER), "<", word(str(threshold)))
        return self.backend.arrow(select(names, spaced(grouped(inner), "AS drawn"), kept), read.schema)

    def draw(self, names: Sequence[str], seed: int) -> Node:
        """Build a hash of a row's cells in these columns."""
        columns = [self.stored[name] for name in names]
        return self.backend.draw([column.hashable or column.read for column in columns], seed)

    def head(self, limit: int | None, reuse: bool = False) -> pa.Table:
        """Fetch the rows that the engine comes to first."""
        return self.fetch(limit, word("0"), reuse=reuse)[0]

    def fetch(
        self, limit: int | None, number: Node, order: Sequence[Node] = (), reuse: bool = False
    ) -> tuple[pa.Table, pa.ChunkedArray]:
        """Fetch rows, and a whole number that the engine works out for each, which `order` may call `NUMBER`.

        With `reuse`, an operation fetches the same small result only once.
        """
        query = self.query([*self._selected(self.stored), self._aliased(number, NUMBER)], limit, order)
        rows = self.backend.arrow(query, self.schema.append(pa.field(NUMBER, pa.int64())), reuse)
        return rows.remove_column(len(self.stored)), rows.columns[-1]

    def streamed(self, order: Sequence[Node]) -> AbstractContextManager[pa.RecordBatchReader]:
        """Fetch all the rows a batch at a time. The `order` may call the first column c0, and so on."""
        return self.backend.stream(self.query(self._selected(self.stored), order=order), self.schema)

    def distinct(self, column: str, limit: int) -> pa.Table:
        """Fetch a column's most frequent cells as ``value`` and ``rows``, the most frequent first."""
        stored, dialect = self.stored[column], self.backend.dialect
        value = stored.read
        # A collation would merge different texts.
        if stored.field.type == pa.string() and storage_of(stored.field) != "binary":
            described = self.fitted_column(Column(column, "text"))
            value = dialect.cell(described, dialect.reference(column, self.relation.alias_or_name))
        return self._most_frequent(value, stored.field, limit)

    def distinct_values(self, expression: RowExpression, limit: int) -> pa.Table:
        """Fetch the most frequent values of an expression that is not a list, as `distinct` does."""
        if isinstance(expression, StoredColumn):
            return self.distinct(expression.name, limit)
        fitted = expression.with_columns(self.fitted_column)
        value, kind = sql_operand(fitted, self.row).value, values_of(fitted, self.schema.empty_table()).type
        return self._most_frequent(value, pa.field("", kind), limit)

    def _most_frequent(self, value: Node, field: pa.Field, limit: int) -> pa.Table:
        query = self.query([value, call("COUNT", exp.Star())], limit, [word("2 DESC"), word("1")])
        query.set("group", exp.Group(expressions=[word("1")]))
        return self.backend.arrow(query, pa.schema([field.with_name("value"), ("rows", pa.int64())]))

    def query(self, columns: Sequence[Node], limit: int | None = None, order: Sequence[Node] = ()) -> Node:
        """Build a SELECT of these expressions from the source's rows."""
        query = select(columns, self.relation, all_of(self.filters) if self.filters else None, limit)
        query.set("order", exp.Order(expressions=list(order)) if order else None)
        return with_joins(query, self.row)

    def _selected(self, columns: dict[str, ColumnReader]) -> list[Node]:
        return [self._aliased(stored.read, f"c{number}") for number, stored in enumerate(columns.values())]

    def _aliased(self, node: Node, name: str) -> Node:
        return exp.Alias(this=node, alias=self.backend.dialect.identifier(name))


def readable(
    columns: Iterable[ColumnReader], dialect: Dialect, declared_keys: Callable[[], Collection[str]] = tuple
) -> dict[str, ColumnReader]:
    """Return a table's `stored` columns. Cells that no rule can test, such as images, are read as NULL.

    They may be large. Bytes are only read if they are a key: by declaration, by name, or by a fixed width.
    """
    stored = {}
    for column in columns:
        name, kind = column.field.name, column.field.type
        holds_bytes = is_binary(kind) and storage_of(column.field) == "binary"
        is_short = pa.types.is_fixed_size_binary(kind) and kind.byte_width <= MAX_KEY_BYTES
        if holds_bytes and (is_short or _KEY_NAME.search(name) or name in declared_keys()):
            column = reader(name, pa.string(), dialect.hex(dialect.reference(name)), "binary")
        elif is_vector(kind):
            column = replace(column, read=word("NULL"), hashable=word("0"), vectors=column.read)
        elif (
            column_type(column.field) is None and not is_nested(kind) and isinstance(column.read, exp.Column)
        ):
            column = replace(column, read=word("NULL"))
        stored[name] = column
    return stored


def _total(sizes: Iterable[Node]) -> Node:
    return _joined("+", [call("COALESCE", size, word("0")) for size in sizes])


def _joined(operator: str, parts: Sequence[Node]) -> Node:
    """Join parts as a balanced tree, because engines limit the depth of an expression."""
    if (half := len(parts) // 2) == 0:
        return parts[0]
    return grouped(_joined(operator, parts[:half]), operator, _joined(operator, parts[half:]))
