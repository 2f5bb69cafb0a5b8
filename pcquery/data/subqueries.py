"""A hand-written subquery as conditions on lookups and summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from pcquery.arrow.arrays import column_type, storage_of
from pcquery.arrow.joins import distinct_keys, keys_of
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.mentions import cell_features
from pcquery.data.source import Source
from pcquery.errors import InputError
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, HasAny, NoneOf, OneOf, accepts
from pcquery.rules.expressions import Expression, Lookup, Summary
from pcquery.rules.expressions.cells import ParsedDate
from pcquery.rules.expressions.linked import Function, Linked, RowTest
from pcquery.rules.links import Join, JoinPath
from pcquery.rules.rule import Feature, Rule
from pcquery.rules.simplify import complement
from pcquery.sql.dialects import dialect_named
from pcquery.sql.nodes import Node, all_of
from pcquery.sql.read.parse import rule_of
from pcquery.sql.read.recognising import CellNames, cells_of, derivable
from pcquery.sql.read.subquery import WrittenSubquery, own_columns, read_subquery, table_of, unreadable
from pcquery.sql.write.operands import SqlRow
from pcquery.sql.write.predicates import aggregate_sql

_FUNCTIONS: dict[type, Function] = {
    exp.Count: "count",
    exp.Sum: "sum",
    exp.Avg: "mean",
    exp.Min: "min",
    exp.Max: "max",
}
_GLIMPSE = 5_000  # rows, to tell what a column holds, and whether a key repeats
_VALUE = "value"

ReadWhere = Callable[[Source, Node, Sequence[Feature]], Rule]


@dataclass(frozen=True)
class SubqueryReader:
    source: Source
    known: Sequence[Feature]  # of an earlier rule
    read_where: ReadWhere

    def rule(self, test: Node, outcome: bool) -> Rule:
        if isinstance(test, exp.In) and not outcome:
            raise InputError("NOT IN with a subquery fails on a NULL key; write it with NOT EXISTS.")
        found = self._found(read_subquery(test), test)
        return found if outcome else complement(found)

    def _found(self, written: WrittenSubquery, test: Node) -> Rule:
        path = self._path(written)
        aliases = [each.alias.casefold() for each in written.joins]
        tested = {table_of(each) for each in written.tests}
        if len(aliases) == 1 and tested <= {"", aliases[0]}:
            tested = set()
        if len(tested) > 1 or not tested <= {*aliases}:
            raise unreadable(test)
        stem = path[: aliases.index(tested.pop() or "") + 1] if tested else path
        inner = Rule()
        if written.tests:
            table = self.source.sibling(stem[-1].table)
            inner = self.read_where(table, _bare(all_of(written.tests)), self._known_in(stem[-1].table))
        if written.having is not None:
            return self._total(written, stem, path[len(stem) :], _row_tests(inner, test))
        if stem != path:
            raise unreadable(test)
        conditions = list(inner.conditions())
        if conditions and not any(each.missing for each in conditions) and all(map(self._finds_one, path)):
            return inner.with_expressions(lambda each: _looked_up(path, each, test))
        where = _row_tests(inner, test)
        if len(where) == 1 and (tags := Summary(path, "tags", where[0].expression)).is_valid:
            only = where[0].condition
            if isinstance(only, OneOf | HasAny) and not only.missing:
                return _single(tags, HasAny(tags.name, tuple(map(str, only.constants))))
        return _exists(path, where)

    def _total(
        self, written: WrittenSubquery, stem: JoinPath, tail: JoinPath, where: tuple[RowTest, ...]
    ) -> Rule:
        having = exp.Paren(this=written.having.copy())
        calls = [
            each.parent if isinstance(each.parent, exp.Round) else each
            for each in having.find_all(exp.AggFunc)
        ]
        if len(set(calls)) != 1:
            raise unreadable(written.having)
        summary = self._summary(calls[0], written.joins[-1].alias, stem, tail, where)
        for each in calls:
            each.replace(exp.column(_VALUE))
        value = Feature.stored(Column(_VALUE, summary.type), "range")
        tests = rule_of(having, [value])
        if any(each.name != _VALUE for each in tests.features) or any(
            each.missing for each in tests.conditions()
        ):
            raise unreadable(written.having)
        rule = tests.with_expressions(lambda each: summary)
        if summary.function in ("count", "sum") and all(
            any(accepts(each, 0) for each in clause) for clause in tests.clauses
        ):
            # SQL has no group, or no sum, where ours is 0.
            highest = replace(summary, function="max")
            rule &= _single(highest, NoneOf(highest.name, ())) if summary.of else _exists(stem, where)
        return rule

    def _summary(
        self, typed: Node, alias: str, stem: JoinPath, tail: JoinPath, where: tuple[RowTest, ...]
    ) -> Summary:
        """As we write it, or as a plain function of a column."""
        call = typed.find(exp.AggFunc)
        function, columns = _FUNCTIONS.get(type(call)), own_columns(typed)
        if (
            function == "count"
            and call is typed
            and call.this in (exp.Star(), exp.Literal.number(1))
            and not tail
        ):
            return Summary(stem, function, None, where)
        if function is None or not columns or table_of(typed) not in ("", alias.casefold()):
            raise unreadable(typed)
        name = (stem + tail)[-1].table
        table = self.source.sibling(name)
        column = resolve(columns[0].name, table.schema)
        cells = cell_features(table.only([column]).head(_GLIMPSE), column)
        derived = (
            found for each in cells for cell in cells_of(each.expression) for found in derivable(cell, typed)
        )
        for feature in (*cells, *self._known_in(name), *derived):
            of = feature.expression
            if isinstance(of, Linked) or of.columns[0].name != column:
                continue
            summary = Summary(stem, function, Lookup(tail, of) if tail else of, where)
            is_plain = call is typed and isinstance(call.this, exp.Column) and of.label == column
            if summary.is_valid and (is_plain or _same(typed, aggregate_sql(summary, of, _duckdb_row()))):
                return summary
        raise unreadable(typed)

    def _path(self, written: WrittenSubquery) -> JoinPath:
        path, start = [], self.source
        for each in written.joins:
            end = self.source.sibling(each.table)
            keys = [_keys(start, own, end, other) for own, other in zip(each.own, each.other, strict=True)]
            join = Join(
                end.name, each.alias, tuple(own for own, _ in keys), tuple(other for _, other in keys)
            )
            if not join.is_valid:
                raise InputError(
                    f"The keys that join {each.table!r} are of different types; cast one in a view."
                )
            path.append(join)
            start = end
        return tuple(path)

    def _finds_one(self, join: Join) -> bool:
        """As the earlier rule had it, or else as the table's first rows have it."""
        for feature in self.known:
            if isinstance(linked := feature.expression, Linked) and join.text in (
                each.text for each in linked.joins
            ):
                return isinstance(linked, Lookup) or join.text not in (each.text for each in linked.path)
        table, names = self.source.sibling(join.table), [each.name for each in join.other]
        rows = table.only(names).head(_GLIMPSE).drop_null()
        return len(distinct_keys(keys_of(rows, join.other))[0]) == len(rows)

    def _known_in(self, table: str) -> list[Feature]:
        """How the earlier rule read a table. Its linked features tell which links find one row."""
        earlier = Rule(features=tuple(self.known))
        read = (each.expression for each in earlier.linked.get(table, Rule()).features)
        ordered = [
            Feature(each, "range") if isinstance(each, ParsedDate) else Feature.tested(each) for each in read
        ]
        return [*ordered, *(each for each in self.known if isinstance(each.expression, Linked))]


def _keys(start: Source, own: Node, end: Source, other: Node) -> tuple[Column, Column]:
    def column(table: Source, key: Node) -> Column:
        if not (named := own_columns(key)):
            raise unreadable(key)
        stored = table.schema.field(resolve(named[0].name, table.schema))
        return Column(stored.name, column_type(stored) or "nested", storage_of(stored))

    left, right, row = column(start, own), column(end, other), _duckdb_row()
    for key, one, another in (own, left, right), (other, right, left):
        if not (isinstance(key, exp.Column) or _same(key, row.dialect.key(one, row.stored(one), another)[0])):
            raise unreadable(key)
    return left, right


def _duckdb_row() -> SqlRow:
    return SqlRow(dialect_named("duckdb"))


def _same(typed: Node, ours: Node) -> bool:
    return CellNames([]).same(typed, ours, by_name=True)


def _bare(test: Node) -> Node:
    """Without the name of the table that its columns are of, but for those that a subquery links by."""
    test = exp.Paren(this=test.copy())
    for column in own_columns(test):
        names = column.parts[1:] or column.parts
        column.replace(exp.column(*reversed(names)))
    return test


def _row_tests(rule: Rule, test: Node) -> tuple[RowTest, ...]:
    tests = []
    for clause in rule.clauses:
        if len(clause) != 1 or isinstance(expression := rule.feature(clause[0].feature).expression, Summary):
            raise unreadable(test)
        tests.append(RowTest(expression, replace(clause[0], column="")))
    return tuple(tests)


def _looked_up(path: JoinPath, expression: Expression, test: Node) -> Lookup:
    if isinstance(expression, Summary):
        raise unreadable(test)
    return (
        Lookup(path + expression.path, expression.of)
        if isinstance(expression, Lookup)
        else Lookup(path, expression)
    )


def _single(summary: Summary, condition: Condition) -> Rule:
    return Rule.single(condition, Feature.tested(summary, condition))


def _exists(path: JoinPath, where: tuple[RowTest, ...]) -> Rule:
    exists = Summary(path, "exists", None, where)
    return _single(exists, OneOf(exists.name, (True,)))
