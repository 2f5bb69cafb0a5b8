"""Make a rule name each of its values in every spelling that the table holds, however rare.

`profile/variants.py` says which texts are one value. A sample may lack some of them, so the engine is asked.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arrays import TAGS, is_nested
from pcquery.arrow.strings import split
from pcquery.arrow.values import typed_values
from pcquery.data.profile.variants import Variants, common_parts, spelled_cell
from pcquery.data.sampling import bounded_sample
from pcquery.data.source import Source
from pcquery.rules.columns import Column
from pcquery.rules.conditions import Condition, HasAny, HasNone, Range
from pcquery.rules.expressions import Cell, Expression, Linked, SplitText, Summary
from pcquery.rules.patterns import TextPattern, lowered
from pcquery.rules.rule import Feature, Rule
from pcquery.sql.nodes import Node, all_of, any_of, call, spaced, word

_MAX_DISTINCT = 20_000  # cells of a column; if it has more, the engine looks for the others' spellings


@dataclass(frozen=True)
class Respeller:
    """A respeller completes rules on one source. It reads the distinct values of each column only once."""

    source: Source
    all_rows: pa.Table | None = None  # The source's rows, if they have all been fetched.
    # By linked table and cell: its commonest values, and whether it has no others.
    _known: dict[tuple[str, Cell | SplitText], tuple[pa.Array, bool]] = field(default_factory=dict)

    def completed(self, rule: Rule) -> Rule:
        """Add the other spellings to each condition, and to the filters of summaries."""
        rule = rule.with_expressions(self._with_completed_filter)
        features, variants = [], {}
        for feature in rule.features:
            own = (condition for condition in rule.conditions() if condition.feature == feature.name)
            texts = [text for condition in own for text in _texts(condition)]
            variants[feature.name] = found = self._variants("", feature.expression, texts)
            seen = feature.values and tuple(sorted({*feature.values, *found.spelled_out(texts)}))
            features.append(replace(feature, values=seen) if found.spellings else feature)
        clauses = tuple(
            tuple(_spelled_out(condition, variants[condition.feature]) for condition in clause)
            for clause in rule.clauses
        )
        return Rule(clauses, tuple(features))

    def _with_completed_filter(self, expression: Expression) -> Expression:
        if not (isinstance(expression, Summary) and expression.where):
            return expression
        where = []
        for test in expression.where:
            variants = self._variants(expression.path[-1].table, test.expression, _texts(test.condition))
            where.append(replace(test, condition=_spelled_out(test.condition, variants)))
        return replace(expression, where=tuple(where))

    def _variants(self, table: str, expression: Expression, texts: Sequence[str]) -> Variants:
        """Find the spellings of some texts in what an expression reads, starting from a linked table."""
        if not texts or (cell := spelled_cell(expression)) is None:
            return Variants()
        while isinstance(expression, Linked) and expression.of:
            table, expression = expression.path[-1].table, expression.of
        source = self.source.sibling(table) if table else self.source
        whole = cell.of if isinstance(cell, SplitText) else cell
        source = source.typed_for(Rule(features=(Feature.tested(whole),)))
        values, is_complete = self._values(table, source, cell)
        named = pa.array(texts, pa.string())
        variants = Variants.among(cell, values, named)
        if is_complete:
            return variants
        families = dict.fromkeys(variants.spelled_out([text]) for text in texts)
        rows = source.where(any_of(_may_respell(source, whole, family) for family in families)).head(None)
        return Variants.among(cell, values, named, typed_values(cell, rows))

    def _values(self, table: str, source: Source, cell: Cell | SplitText) -> tuple[pa.Array, bool]:
        """Return a cell's commonest values or lists of tags, and whether it has no others."""
        if (table, cell) in self._known:
            return self._known[table, cell]
        is_duckdb = source.backend.dialect_name == "duckdb"
        if self.all_rows is not None and not table:
            found = typed_values(cell, self.all_rows), True
        elif isinstance(cell, SplitText):  # A ban tries several separators, which share the texts.
            texts, is_complete = self._values(table, source, cell.of)
            found = split(texts, cell.separator), is_complete
            if is_duckdb and not is_complete:
                text = source.row.text(cell.of.with_columns(source.fitted_column))
                mark = source.backend.dialect.text(cell.separator)
                pieces, is_complete = _unnested(source, call("string_split", text, mark))
                found = pc.ascii_trim(pieces, " "), is_complete
        elif is_duckdb and source.schema.types == [TAGS]:
            found = _unnested(source, source.row.cell(cell).node)
        else:
            found = _commonest(source, cell)
        return self._known.setdefault((table, cell), found)


def _texts(condition: Condition) -> list[str]:
    constants = () if isinstance(condition, Range) else condition.constants
    return [value for value in constants if isinstance(value, str)]


def _spelled_out(condition: Condition, variants: Variants) -> Condition:
    if not variants.spellings or isinstance(condition, Range):
        return condition
    if isinstance(condition, HasAny | HasNone):
        return replace(condition, tags=variants.spelled_out(condition.tags))
    return replace(condition, values=variants.spelled_out(condition.values))


def _commonest(source: Source, cell: Cell) -> tuple[pa.Array, bool]:
    """Fetch a cell's commonest values, and say whether those are all."""
    [column] = source.schema
    if cell.type == "text":
        values = source.distinct_values_later(cell, _MAX_DISTINCT)()["value"].combine_chunks()
    elif is_nested(column.type):  # Not every engine can group by a map.
        values = typed_values(cell, bounded_sample(source, _MAX_DISTINCT // 2))
        return values, len(values) == source.count()
    else:
        cells = source.distinct(column.name, _MAX_DISTINCT)["value"]
        values = typed_values(cell, pa.table([cells], source.schema))
    return values, len(values) < _MAX_DISTINCT


def _unnested(source: Source, lists: Node) -> tuple[pa.Array, bool]:
    """Fetch the distinct tags in DuckDB, which are far fewer than the distinct lists."""
    query = source.query([spaced("DISTINCT", call("unnest", lists))], _MAX_DISTINCT, [word("1")])
    tags = source.backend.arrow(query, pa.schema([("tag", pa.string())]))["tag"].combine_chunks()
    return tags, len(tags) < _MAX_DISTINCT


def _may_respell(source: Source, cell: Cell, spellings: Sequence[str]) -> Node:
    """Build a loose test for a cell that still has a value's letters once these spellings are taken out."""
    row, dialect = source.row, source.backend.dialect
    found = row.cell(cell.with_columns(source.fitted_column))
    if cell.type == "text":
        text = dialect.searchable(found.column, found.node)
    else:
        is_json = found.column.storage == "json"
        written = found.node if is_json else source.backend.nested_text(found.node)
        text = dialect.searchable(Column(cell.column.name, "text", "document"), written)
    rest = reduce(
        lambda left, known: call("REPLACE", left, dialect.text(known), dialect.text("")), spellings, text
    )
    forms = {unicodedata.normalize(form, lowered(spellings[0]).strip()) for form in ("NFC", "NFD")}
    needed = [[part] for part in common_parts(spellings[0])] or [sorted(forms)]
    return all_of(dialect.has_pattern(rest, TextPattern(tuple(choices), any_case=True)) for choices in needed)
