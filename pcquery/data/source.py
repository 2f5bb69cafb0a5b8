"""Count, fetch and look up the rows of one table, in any engine.

Learning and review see a table only as a `Source`. Narrowing one builds SQL and runs nothing; the engine does
the work when rows are counted or fetched, and only bounded results come back.
"""

import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass, field, replace
from datetime import date
from functools import cached_property, partial
from typing import Any, Protocol, TypeVar

import pyarrow as pa
from sqlglot import exp

from pcquery.arrow.arrays import column_type, is_nested, is_vector, storage_of
from pcquery.arrow.mask import check_schema
from pcquery.arrow.values import values_of
from pcquery.data.backends.base import Backend, ColumnReader
from pcquery.data.cells import row_size
from pcquery.data.profile.column_names import resolve
from pcquery.errors import DatabaseError, InputError
from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import RowExpression
from pcquery.rules.links import Link
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.time_index import TimeIndex
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    grouped,
    member,
    number,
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
CELL = "pcquery_c"  # starts the alias of a fetched column; in ClickHouse an alias hides a column of its name
Result = TypeVar("Result")
Fetched = tuple[pa.Table, pa.ChunkedArray]  # rows, and a number for each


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
    is_in_memory: bool = False  # whether the rows are an Arrow table, so that fetching them costs nothing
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
        rows = self.query([*columns, *more], limit, order)
        return replace(
            self, relation=dialect.subquery(rows, self.relation.alias_or_name or "best"), filters=()
        )

    def _carried(self) -> list[str]:
        """Name the columns that a subquery must hand on."""
        return list(self.stored)

    def is_unread(self, name: str) -> bool:
        """Tell whether a blank stands in for a column's cells, because no rule can test them."""
        read, blank = map(
            self.backend.text, (self.stored[name].read, self.backend.blank(self.schema.field(name).type))
        )
        return read == blank or read.startswith("CAST(NULL AS")

    def with_all_cells(self) -> "Source":
        """Read also the cells that no rule can test. Drop the columns of which that is not possible."""
        stored = {}
        for name, column in self.stored.items():
            if column.vectors or not self.is_unread(name):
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
        values = sorted(values, key=repr)  # An operation knows a query again by its text.
        described = self.fitted_column(Column(column, column_type(stored.field) or "text"))
        if forgiving and described.type == "text":
            constants = [node for value in dialect.possible(values) for node in self._spellings(str(value))]
            test = member(self.backend.fold(stored.read), constants) if constants else any_of([])
        else:
            one_of = OneOf(column, tuple(value for value in values if value is not None), None in values)
            test = self.test(Rule.single(one_of, Feature.stored(described, "category")))
        return self.where(test, few=True)

    def fits_a_statement(self) -> bool:
        """Tell whether the filters, with the values in them, leave room for the rest of a statement."""
        if not (longest := self.backend.longest_statement):
            return True
        return sum(len(self.backend.text(test).encode()) for test in self.filters) <= longest / 2

    def lookups(self, column: str, values: Sequence[Any]) -> list["Source"]:
        """Do a `lookup` of distinct values in as many parts as the engine's longest statement calls for."""
        found, half = self.lookup(column, values), len(values) // 2
        if not half or found.fits_a_statement() or not self.fits_a_statement():
            return [found]
        return [*self.lookups(column, values[:half]), *self.lookups(column, values[half:])]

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
        key = what, self.which_rows()
        if key not in self.memory:
            self.memory[key] = work()
        return self.memory[key]

    def which_rows(self) -> tuple[Any, ...]:
        """Return a value that is the same for sources of the same rows and columns."""
        return tuple(self.stored), tuple(map(self.backend.text, (self.relation, *self.filters)))

    def count(self) -> int:
        if not self._known_count:
            self._known_count[:] = [self.once(("count",), self._count)]
        return self._known_count[0]

    def all_if_few(self, most: int) -> pa.Table | None:
        """If the rows are likely a handful, fetch them without a count, unless they turn out to be more."""
        if self.few and not self._known_count and len(rows := self.head(most + 1, reuse=True)) <= most:
            self._known_count.append(len(rows))
            return rows
        return None

    def _count(self) -> int:
        return self.backend.figures(self._counting([]))[0]

    def count_later(self) -> Callable[[], int]:
        """Announce a `count` to the backend, and return the function that gives it. So does each `_later`."""
        self.backend.announce(self._counting([]))
        return self.count

    def counts(self, rules: Sequence[Rule]) -> list[int]:
        """Count the rows that pass each rule: in one scan, unless subqueries would run better in WHERE."""
        different = list(dict.fromkeys(rules))
        if any(rule.linked for rule in different):
            each = {rule: self.within(rule).count_later() for rule in different}
            return [each[rule]() for rule in rules]
        total, *counts = self.backend.figures(self._counting(different))
        self._known_count[:] = [total]
        return [counts[different.index(rule)] for rule in rules]

    def counts_later(self, rules: Sequence[Rule]) -> Callable[[], list[int]]:
        if any(rule.linked for rule in rules):
            for rule in rules:
                self.within(rule).count_later()
        else:
            self.backend.announce(self._counting(list(dict.fromkeys(rules))))
        return partial(self.counts, rules)

    def _counting(self, rules: Sequence[Rule]) -> Node:
        cases = [when(self.test(rule), word("1")) for rule in rules]
        return self.query([call("COUNT", counted) for counted in [exp.Star(), *cases]])

    def row_bytes(self) -> float:
        """Measure the average row's texts, lists and other cells of no fixed size, by reading them all."""
        if (size := row_size(self.stored, self.backend)) is None:
            return 0.0
        rows, total = self.backend.figures(self.query([call("COUNT", exp.Star()), call("SUM", size)]))
        self._known_count[:] = [rows]
        self.backend.expect_long_rows(average := int(total or 0) / max(rows, 1), rows)
        return average

    def try_reading(self, rows: int) -> None:
        """Have the engine read and measure the first rows, so that it raises any error now."""
        Source.fetch(self, rows, row_size(self.stored, self.backend) or number(0))

    def draw(self, names: Sequence[str], seed: int) -> Node:
        """Build a hash of a row's cells in these columns."""
        columns = [self.stored[name] for name in names]
        return self.backend.draw([column.hashable or column.read for column in columns], seed)

    def head(self, limit: int | None, reuse: bool = False) -> pa.Table:
        """Fetch the rows that the engine comes to first."""
        return self.fetch(limit, word("0"), reuse=reuse)[0]

    def fetch(
        self, limit: int | None, value: Node, order: Sequence[Node] = (), reuse: bool = False
    ) -> Fetched:
        """Fetch rows, and a whole number that the engine works out for each, which `order` may call `NUMBER`.

        With `reuse`, an operation fetches the same small result only once.
        """
        rows = self.backend.arrow(*self._fetching(limit, value, order), reuse)
        return rows.remove_column(len(self.stored)), rows.columns[-1]

    def fetch_later(
        self, limit: int | None, value: Node, order: Sequence[Node] = ()
    ) -> Callable[[], Fetched]:
        if self.backend.is_batching:
            self.backend.announce(*self._fetching(limit, value, order))
        return partial(self.fetch, limit, value, order)

    def _fetching(self, limit: int | None, value: Node, order: Sequence[Node]) -> tuple[Node, pa.Schema]:
        columns = [*self.selected(), self.backend.dialect.aliased(value, NUMBER)]
        return self.query(columns, limit, order), self.schema.append(pa.field(NUMBER, pa.int64()))

    def streamed(self, order: Sequence[Node]) -> AbstractContextManager[pa.RecordBatchReader]:
        """Fetch all the rows a batch at a time. The `order` may name a column by `CELL` and its place."""
        return self.backend.stream(self.query(self.selected(), order=order), self.schema)

    def distinct(self, column: str, limit: int) -> pa.Table:
        """Fetch a column's most frequent cells as ``value`` and ``rows``, the most frequent first."""
        return self._distinct_later(column, limit)()

    def _distinct_later(self, column: str, limit: int) -> Callable[[], pa.Table]:
        stored, dialect = self.stored[column], self.backend.dialect
        value = stored.read
        # A collation would merge different texts.
        if stored.field.type == pa.string() and storage_of(stored.field) != "binary":
            described = self.fitted_column(Column(column, "text"))
            value = dialect.cell(described, dialect.reference(column, self.relation.alias_or_name))
        return self._most_frequent(value, stored.field, limit)

    def distinct_values_later(self, expression: RowExpression, limit: int) -> Callable[[], pa.Table]:
        """Announce a fetch like `distinct`, of the values of an expression that is not a list."""
        if isinstance(expression, StoredColumn):
            return self._distinct_later(expression.name, limit)
        fitted = expression.with_columns(self.fitted_column)
        value, kind = sql_operand(fitted, self.row).value, values_of(fitted, self.schema.empty_table()).type
        return self._most_frequent(value, pa.field("", kind), limit)

    def _most_frequent(self, value: Node, field: pa.Field, limit: int) -> Callable[[], pa.Table]:
        ties = self.backend.dialect.sorts_lists or not pa.types.is_nested(field.type)
        schema = pa.schema([field.with_name("value"), ("rows", pa.int64())])
        self.backend.announce(query := self.tally(value, limit, by_value=ties), schema)
        return partial(self.backend.arrow, query, schema)

    def tally(self, value: Node, limit: int | None = None, by_value: bool = True) -> Node:
        """Build a SELECT of each distinct value with its number of rows, the most frequent first."""
        dialect = self.backend.dialect
        cell, rows = dialect.identifier("pcquery_cell"), dialect.identifier("pcquery_rows")
        cells = dialect.subquery(self.query([dialect.aliased(value, cell.name)]), "pcquery_cells")
        query = select([cell, dialect.aliased(call("COUNT", exp.Star()), rows.name)], cells, limit=limit)
        query.set("group", exp.Group(expressions=[cell]))
        query.set("order", exp.Order(expressions=[spaced(rows, "DESC"), *([cell] if by_value else [])]))
        return query

    def query(self, columns: Sequence[Node], limit: int | None = None, order: Sequence[Node] = ()) -> Node:
        """Build a SELECT of these expressions from the source's rows."""
        query = select(columns, self.relation, all_of(self.filters) if self.filters else None, limit)
        query.set("order", exp.Order(expressions=list(order)) if order else None)
        return with_joins(query, self.row)

    def selected(self) -> list[Node]:
        """Build what a SELECT lists to fetch the source's columns, each named by `CELL` and its place."""
        aliased = self.backend.dialect.aliased
        return [aliased(column.read, f"{CELL}{place}") for place, column in enumerate(self.stored.values())]
