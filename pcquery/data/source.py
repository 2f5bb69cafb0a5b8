"""What learning and review ask of a table, in any engine."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Protocol, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from pcquery.arrow.arrays import column_type, is_nested, storage_of
from pcquery.arrow.mask import check_schema
from pcquery.arrow.values import values_of
from pcquery.data.backends.base import DRAWS, Backend, ColumnReader, Relation
from pcquery.data.profile.column_names import resolve
from pcquery.errors import DatabaseError, InputError
from pcquery.rules.columns import NUMBER_TYPES, Column
from pcquery.rules.conditions import OneOf
from pcquery.rules.expressions.cells import StoredColumn
from pcquery.rules.expressions.linked import RowExpression
from pcquery.rules.links import Link
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.nodes import (
    Node,
    all_of,
    any_of,
    call,
    compare,
    join_name,
    member,
    select,
    spaced,
    when,
    word,
)
from pcquery.sql.read.trees import name_parts, named_columns, read_predicate
from pcquery.sql.write.operands import SqlRow, sql_operand
from pcquery.sql.write.predicates import predicate

NUMBER = "pcquery_number"  # the name of what `fetch` works out
Result = TypeVar("Result")
_MAX_COPIES = 8  # of an average row in a sample, before equal rows are drawn one by one


class Siblings(Protocol):
    """The tables beside a table, to which its links may lead. Each has one name, by which rules read it."""

    def own_name(self) -> str:
        """Of the table itself. Empty if it has none."""

    def named(self, given: str) -> str:
        """The name of the table that a person means."""

    def source(self, name: str) -> "Source": ...

    def columns(self) -> dict[str, list[str]]:
        """Of each table among which links may be guessed."""

    def declared(self) -> list[Link]: ...


@dataclass(frozen=True)
class Source:
    """The rows of one table. Its engine does the work, and only bounded results come back.

    Every table that is returned has exactly the columns and types of `schema`.
    """

    backend: Backend
    name: str  # as the user gave it, or a file's path; empty for data in memory
    relation: Node
    stored: dict[str, ColumnReader]
    primary_key: tuple[str, ...] = ()
    siblings: Siblings | None = None
    filters: tuple[Node, ...] = ()
    few: bool = False  # likely a handful of rows, so fetching them is cheaper than counting first
    memory: dict[Any, Any] | None = None  # see `remembering`
    _counted: list[int] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, backend: Backend, relation: Relation) -> "Source":
        stored = {column.field.name: column for column in backend.columns(relation.name)}
        short = join_name(relation.name[-1:]) if relation.temporary else backend.short(relation.name)
        table, key = backend.dialect.table(relation.name), backend.primary_key(relation.name)
        return cls(backend, short, table, stored, key, _DatabaseTables(backend, relation, short))

    def sibling(self, name: str) -> "Source":
        """A linked table."""
        if self.siblings is None:
            raise InputError(
                f"The rule reads the table {name!r} too, which is not here; use a database with both."
            )
        return self.siblings.source(name)

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([column.field for column in self.stored.values()])

    def fit(self, rule: Rule) -> Rule:
        """The rule with its columns described as this table stores them, if it has them all."""
        rule = rule.having(rule.clauses)
        self.check(rule)
        fitted = rule.with_columns(self.fitted_column)
        if not rule.linked:
            return fitted
        return fitted.with_linked_columns(lambda name, column: self.sibling(name).fitted_column(column))

    def check(self, rule: Rule) -> None:
        """Refuse a rule whose features read what is gone or retyped, here or in a linked table."""
        check_schema(rule, self.typed_for(rule).schema)
        for name, part in rule.linked.items():
            check_schema(part, self.sibling(name).typed_for(part).schema, name)

    def fits(self, rule: Rule) -> bool:
        """Whether the table still has the rule's columns, in types that it can test."""
        try:
            self.fit(rule)
        except InputError:
            return False
        return True

    def typed_for(self, rule: Rule) -> "Source":
        """The rule's columns alone, so that `mask` can test what is fetched."""
        if any(column.name not in self.stored for column in rule.inputs):
            return self
        stored = {each.name: self.backend.read_as(self.stored[each.name], each) for each in rule.inputs}
        return replace(self, stored=stored)

    def only(self, names: Iterable[str]) -> "Source":
        """Some of the columns."""
        return replace(self, stored={name: self.stored[name] for name in names})

    def test(self, rule: Rule) -> Node:
        return predicate(self.fit(rule), self.row)

    @property
    def row(self) -> SqlRow:
        return SqlRow(self.backend.dialect, self.relation.alias_or_name, lambda n: self.sibling(n).relation)

    def within(self, rule: Rule) -> "Source":
        """The rows that pass a rule. Nothing runs until they are counted or fetched."""
        return self.where(self.test(rule)) if rule.clauses else self

    def where(self, test: Node, few: bool = False) -> "Source":
        return replace(self, filters=(*self.filters, test), few=few or self.few)

    def remembering(self) -> "Source":
        """For several runs over one table: it and its parts count and sample the same rows only once."""
        return replace(self, memory={})

    def once(self, what: tuple[Any, ...], work: Callable[[], Result]) -> Result:
        """The result of some work on these rows, which is kept if the source is `remembering`."""
        if self.memory is None or self.few:
            return work()
        key = what, tuple(self.stored), tuple(map(self.backend.text, (self.relation, *self.filters)))
        if key not in self.memory:
            self.memory[key] = work()
        return self.memory[key]

    def count(self) -> int:
        if not self._counted:
            self._counted[:] = [self.once(("count",), self._count)]
        return self._counted[0]

    def _count(self) -> int:
        return self.backend.rows(self.query([call("COUNT", exp.Star())]))[0][0]

    def counts(self, rules: Sequence[Rule]) -> list[int]:
        """How many rows pass each rule: in one scan, unless there are subqueries, which WHERE runs better."""
        different = list(dict.fromkeys(rules))
        if any(rule.linked for rule in different):
            found = {rule: self.within(rule).count() for rule in different}
            return [found[rule] for rule in rules]
        cases = [when(self.test(rule), word("1")) for rule in different]
        [(total, *counts)] = self.backend.rows(
            self.query([call("COUNT", each) for each in [exp.Star(), *cases]])
        )
        self._counted[:] = [total]
        return [counts[different.index(rule)] for rule in rules]

    def sample(self, size: int, seed: int = 0, key: Sequence[str] = ()) -> pa.Table:
        """Every row, or about `size` uniformly drawn rows and never many more, in no set order.

        The draw hashes the key, or else the row, so row order and thread count do not change it.
        """
        return self.once(("sample", size, seed, tuple(key)), lambda: self._sample(size, seed, key))

    def _sample(self, size: int, seed: int, key: Sequence[str]) -> pa.Table:
        if self.few and not self._counted and len(rows := self.head(size + 1)) <= size:
            self._counted.append(len(rows))
            return rows
        if self.count() <= size:
            return self.head(None)
        threshold, slack = DRAWS * size // self.count(), 4 * math.isqrt(size) + 4
        draw = self._draw(key or self.primary_key or list(self.stored), seed)
        kept = self.where(compare(draw, "<", word(str(threshold))))
        rows, draws = kept.fetch(size + slack + 1, draw)
        copies = pc.value_counts(draws).field("counts")
        lumpy = pc.sum(pc.multiply(copies, copies), min_count=0).as_py() > _MAX_COPIES * len(rows)
        if lumpy or abs(len(rows) - size) > slack:
            return self._sample_of_copies(threshold, seed)
        return rows

    def head(self, limit: int | None) -> pa.Table:
        """The rows that the engine comes to first."""
        return self.fetch(limit, word("0"))[0]

    def fetch(
        self, limit: int | None, number: Node, order: Sequence[Node] = ()
    ) -> tuple[pa.Table, pa.ChunkedArray]:
        """Some rows, and a whole number that the engine works out for each. `order` may name it `NUMBER`."""
        query = self.query([*self._reads(), self._as(number, NUMBER)], limit, order)
        rows = self.backend.arrow(query, self.schema.append(pa.field(NUMBER, pa.int64())))
        return rows.remove_column(len(self.stored)), rows.columns[-1]

    def satisfying(self, predicate: str) -> tuple["Source", tuple[str, ...]]:
        """The rows that pass a user's SQL predicate, and the columns that it names."""
        test = read_predicate(predicate, self.backend.dialect.name)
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
        source = self.where(exp.Paren(this=test))
        try:
            source.count()
        except DatabaseError as error:
            raise InputError(f"The condition {predicate!r} does not run; correct it. {error}") from error
        return source, tuple(dict.fromkeys(named))

    def lookup(self, column: str, values: Sequence[Any], forgiving: bool = False) -> "Source":
        """The rows that hold one of these values, which have the column's type. `None` finds missing ones.

        With `forgiving`, text also matches in another letter case or Unicode form, or with outer
        spaces. That may let in a few rows more: the caller decides what matches.
        """
        stored, dialect = self.stored[column], self.backend.dialect
        described = self.fitted_column(Column(column, column_type(stored.field) or "text"))
        if forgiving and described.type == "text":
            constants = [node for value in dialect.possible(values) for node in self._spellings(str(value))]
            test = member(self.backend.fold(stored.read), constants) if constants else any_of([])
        else:
            test = self.test(
                Rule.single(
                    OneOf(column, tuple(each for each in values if each is not None), None in values),
                    Feature.stored(described, "category"),
                )
            )
        return self.where(test, few=True)

    def distinct(self, column: str, limit: int) -> pa.Table:
        """The most frequent cells of a column, as ``value`` and ``rows``, the most frequent first."""
        stored, dialect = self.stored[column], self.backend.dialect
        value = stored.read
        if column_type(stored.field) == "text":  # a collation would merge different texts
            described = self.fitted_column(Column(column, "text"))
            value = dialect.cell(described, dialect.reference(column, self.relation.alias_or_name))
        return self._most_frequent(value, stored.field, limit)

    def distinct_values(self, expression: RowExpression, limit: int) -> pa.Table:
        """The same for the values of an expression that is no list."""
        if isinstance(expression, StoredColumn):
            return self.distinct(expression.name, limit)
        fitted = expression.with_columns(self.fitted_column)
        value = sql_operand(fitted, self.row).value
        return self._most_frequent(
            value, pa.field("", values_of(fitted, self.schema.empty_table()).type), limit
        )

    def _most_frequent(self, value: Node, field: pa.Field, limit: int) -> pa.Table:
        query = self.query([value, call("COUNT", exp.Star())], limit, [word("2 DESC"), word("1")])
        query.set("group", exp.Group(expressions=[word("1")]))
        return self.backend.arrow(query, pa.schema([field.with_name("value"), ("rows", pa.int64())]))

    def query(self, columns: Sequence[Node], limit: int | None = None, order: Sequence[Node] = ()) -> Node:
        query = select(columns, self.relation, all_of(self.filters) if self.filters else None, limit)
        query.set("order", exp.Order(expressions=list(order)) if order else None)
        return query

    def _sample_of_copies(self, threshold: int, seed: int) -> pa.Table:
        """Equal rows hash alike, and would be drawn all or none: number them, and take every so many."""
        draw = self._draw(list(self.stored), seed)
        copy = spaced(
            call("ROW_NUMBER"), "OVER", exp.Paren(this=spaced("PARTITION BY", draw, "ORDER BY", draw))
        )
        moved = spaced(exp.Paren(this=spaced(draw, "+", copy, f"* {threshold}")), f"% {DRAWS}")
        inner = self.query([*self._reads(), self._as(moved, NUMBER)])
        names = [self.backend.dialect.identifier(f"c{number}") for number in range(len(self.stored))]
        kept = compare(word(NUMBER), "<", word(str(threshold)))
        return self.backend.arrow(select(names, spaced(exp.Paren(this=inner), "AS drawn"), kept), self.schema)

    def _draw(self, names: Sequence[str], seed: int) -> Node:
        columns = [self.stored[name] for name in names]
        return self.backend.draw([each.hashable or each.read for each in columns], seed)

    def _reads(self) -> list[Node]:
        return [self._as(stored.read, f"c{number}") for number, stored in enumerate(self.stored.values())]

    def _as(self, node: Node, name: str) -> Node:
        return exp.Alias(this=node, alias=self.backend.dialect.identifier(name))

    def fitted_column(self, column: Column) -> Column:
        if column.name not in self.stored:
            return column
        stored = self.backend.read_as(self.stored[column.name], column).field
        kind = "nested" if is_nested(stored.type) else column_type(stored)
        if kind == "text" and column.storage == "json":
            return column
        if kind is not None and any(
            {kind, column.type} <= kinds for kinds in (NUMBER_TYPES, {"nested", "text"})
        ):
            return Column(column.name, kind, storage_of(stored))
        return replace(column, storage=storage_of(stored))

    def _spellings(self, text: str) -> list[Node]:
        """What `Backend.fold` makes of a text in each letter case and Unicode form."""
        dialect, bare = self.backend.dialect, text.strip()
        if text.isascii() and bare == text.strip(" "):
            return [dialect.text(bare.lower())]
        cases = (text, bare, bare.casefold(), bare.lower(), bare.upper(), bare.title())
        forms = {unicodedata.normalize(form, case) for form in ("NFC", "NFD", "NFKC") for case in cases}
        return [self.backend.fold(dialect.text(form)) for form in sorted(forms)]


@dataclass(frozen=True)
class _DatabaseTables:
    """The `Siblings` of a table in a database."""

    backend: Backend
    relation: Relation
    name: str
    _opened: dict[str, Source] = field(default_factory=dict)

    def own_name(self) -> str:
        return self.name

    def named(self, given: str) -> str:
        beside = self.backend.find((*self.relation.name[:-1], given))
        return self.backend.short((beside or self.backend.locate(given)).name)

    def source(self, name: str) -> Source:
        if name not in self._opened:
            self._opened[name] = Source.of(self.backend, self.backend.locate(name))
        return self._opened[name]

    def columns(self) -> dict[str, list[str]]:
        """Of its schema. A view may be built on the answer, so views count only beside a view."""
        place, backend = self.relation.name[:-1], self.backend
        views = {each.name for each in backend.relations(place) if each.kind == "view" != self.relation.kind}
        found = {(*place, name): each for name, each in backend.columns_in(place).items()}
        shorten = partial(backend.relative, place=backend.home())
        return {join_name(shorten(name)): each for name, each in sorted(found.items()) if name not in views}

    def declared(self) -> list[Link]:
        short = cache(self.backend.short)
        keys = self.backend.foreign_keys(self.relation.name[:-1])
        return [Link(short(k.child), k.child_key, short(k.parent), k.parent_key, "declared") for k in keys]
