"""Short ways to write features and rules."""

from dataclasses import replace

from pcquery.rules.columns import Column
from pcquery.rules.expressions import ParsedDate, SplitText, StoredColumn
from pcquery.rules.rule import Feature, Rule


def feature(name, type, role, separator=None, date_format=None, storage="native", **learned):
    """A feature of one column."""
    column = StoredColumn(Column(name, type, storage))
    if separator:
        return Feature(SplitText(column, separator), role, **learned)
    return Feature(ParsedDate(column, date_format) if date_format else column, role, **learned)


def on_columns(clauses, features):
    """A rule from conditions that name columns, each of which has one of these features."""
    names = {each.columns[0].name: each.name for each in features}
    clauses = [[replace(c, feature=names[c.column]) for c in clause] for clause in clauses]
    return Rule(features=tuple(features)).having(tuple(map(tuple, clauses)))
