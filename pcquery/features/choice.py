"""All the features of a table that learning starts from: stored, asked for, and tried unaided."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import column_type
from pcquery.arrow.expressions import feature_values, values_of
from pcquery.concept.options import AskedRole, Options
from pcquery.errors import InputError, suggestion
from pcquery.features import roles
from pcquery.features.fields import fields_in
from pcquery.features.names import folded, resolve
from pcquery.features.proposals import date_parts, text_features
from pcquery.features.texts import Texts
from pcquery.logic.expressions import (
    Age,
    Field,
    Formula,
    ParsedDate,
    SplitText,
    StoredColumn,
    TextPieces,
)
from pcquery.logic.expressions.dates import is_dated
from pcquery.logic.expressions.texts import Quantity
from pcquery.logic.features import Feature, Role
from pcquery.sqlgen.nodes import Node
from pcquery.sqlgen.parse import parse_formula
from pcquery.sqlgen.reading import name_parts, read_expression

_FREE_TEXT = (roles.NAMES, roles.PROSE)
_LOOKED_INTO = (
    *_FREE_TEXT,
    roles.IDENTIFIERS,
    roles.PATHS,
    roles.NESTED,
)  # reasons that bar only whole cells
_PHRASE = 4  # words, from which the pieces between commas are prose and no tags


@dataclass
class Features:
    given: list[Feature] = field(default_factory=list)  # the stored columns, and what the options ask for
    tried: list[Feature] = field(default_factory=list)  # these must stand out among the examples to be used
    left_out: list[tuple[str, str]] = field(default_factory=list)  # columns, and why

    def without(self, names: Sequence[str]) -> "Features":
        """Those that read none of these columns."""

        def kept(features: list[Feature]) -> list[Feature]:
            return [each for each in features if not any(column.name in names for column in each.columns)]

        return replace(self, given=kept(self.given), tried=kept(self.tried))


def choose_features(
    sample: pa.Table, options: Options, key: Sequence[str] = (), named: Sequence[str] = ()
) -> Features:
    """`named` are the columns that picked the examples, which are of no more use than the key is."""
    return _Chooser(sample, options).choose(key, named)


def stored_names(names: Sequence[str], schema: pa.Schema) -> list[str]:
    """The columns among names that may also be those of fields, such as ``meta.plan``."""
    return [resolve(name, schema) for name in names if not _parent(name, schema)]


def _parent(name: str, schema: pa.Schema) -> str | None:
    """The column, if this is the name of a field."""
    if folded(name) in map(folded, schema.names):
        return None
    return next((each for each in schema.names if folded(name).startswith(folded(each) + ".")), None)


def cell_features(sample: pa.Table, name: str) -> list[Feature]:
    """A column as it is read by default, and then its fields."""
    column = sample.schema.field(name)
    fields = [
        roles.examine(each, values_of(each, sample), None)[0] for each in fields_in(column, sample[name])
    ]
    return (
        fields
        if fields and column_type(column) is None
        else [roles.feature_for(column, sample[name]), *fields]
    )


def formulas(sample: pa.Table, derive: Mapping[str, str]) -> list[Feature]:
    found = []
    for title, sql in derive.items():
        if folded(title) in map(folded, sample.schema.names):
            raise InputError(
                f"The table has a column named {title!r} already; give the formula another name."
            )
        names = mentioned_columns(read_expression(sql), sample.schema)
        formula = parse_formula(sql, title, [each for name in names for each in cell_features(sample, name)])
        found.append(Feature(formula, "category" if formula.type == "boolean" else "range"))
    return found


def mentioned_columns(tree: Node, schema: pa.Schema, besides: Iterable[str] = ()) -> list[str]:
    """The columns that some SQL reads, by themselves or through their fields, apart from these names."""
    known, others = set(map(folded, schema.names)), set(map(folded, besides))
    names = (
        next((part for part in parts[:-1] if folded(part) in known and _may_nest(schema, part)), parts[-1])
        for parts in name_parts(tree)
    )
    return list(dict.fromkeys(resolve(name, schema) for name in names if folded(name) not in others))


def _may_nest(schema: pa.Schema, name: str) -> bool:
    return column_type(schema.field(resolve(name, schema))) in (None, "text")


class _Chooser:
    def __init__(self, sample: pa.Table, options: Options) -> None:
        self.sample, self.options = sample, options
        self.found = Features()
        schema = sample.schema
        self.roles = {self._label(name): role for name, role in options.roles.items()}
        self.rolling = set(map(self._label, options.rolling))
        self.excluded = set(map(self._label, options.exclude))
        self.asked = None if options.columns is None else set(map(self._label, options.columns))
        self.whole_columns = set(schema.names)

    def choose(self, key: Sequence[str], named: Sequence[str]) -> Features:
        stored, whole = self.sample.schema, self.whole_columns
        features, left_out = roles.assign_roles(
            self.sample, key=key, named=named, exclude=sorted(self.excluded & whole),
            columns=None if self.asked is None else sorted((self.asked | self.rolling) & whole),
            roles={name: _stored_role(role) for name, role in self.roles.items() if name in whole},
        )  # fmt: skip
        usable, reasons = {each.columns[0].name: each for each in features}, dict(left_out)
        for name in stored.names:
            reason = reasons.get(name, "")
            if self._add_fields(name, reason):
                continue
            if reason:
                self.found.left_out.append((name, reason))
            if name in usable:
                self._add(usable[name], "", self.found.given)
            elif reason in _LOOKED_INTO and column_type(stored.field(name)) == "text":
                self._add(roles.feature_for(stored.field(name), role="category"), reason, [])
        for formula in formulas(self.sample, self.options.derive):
            self._add(formula, "", self.found.given)
        if idle := self.rolling - {
            each.expression.of.label for each in self.found.given if isinstance(each.expression, Age)
        }:
            raise InputError(
                f"Column {min(idle)!r} holds no dates that the rule may use, so it cannot roll; name another."
            )
        return self.found

    def _add_fields(self, name: str, reason: str) -> bool:
        """Whether the column has fields, which then stand for it."""
        wanted = {*self.roles, *self.rolling, *(self.asked or ())}
        is_open = reason in ("", *_LOOKED_INTO) and not self.options.plain and name not in self.roles
        if not is_open and not (
            reason in ("", "not asked for", *_LOOKED_INTO)
            and any(_parent(each, self.sample.schema) == name for each in wanted)
        ):
            return False
        fields = fields_in(self.sample.schema.field(name), self.sample[name])
        for each in fields:
            is_asked = each.label in wanted
            if (is_open or is_asked) and not any(
                f"{each.label}.".startswith(f"{out}.") for out in self.excluded
            ):
                role = self.roles.get(each.label)
                feature, why = roles.examine(each, values_of(each, self.sample), role and _stored_role(role))
                why = "" if is_asked and why not in (roles.EMPTY, roles.CONSTANT) else why
                self._add(feature, why, [] if why else self.found.given if is_asked else self.found.tried)
        return bool(fields)

    def _add(self, feature: Feature, reason: str, to: list[Feature]) -> None:
        """A cell's own feature, or what the options put in its place, and those that are derived from it."""
        expression = feature.expression
        label, derived = expression.label, [] if self.options.plain else list(self._derived(feature, reason))
        if self.roles.get(label) == "words" and isinstance(expression, StoredColumn | Field):
            if expression.type != "text":
                raise InputError(f"Column {label!r} holds no text, so it has no words; give it another role.")
            self.found.given.append(Feature(TextPieces(expression, "words"), "tags"))
            return
        if (
            label in self.rolling
            and isinstance(expression, StoredColumn | Field | ParsedDate | Formula)
            and is_dated(expression)
        ):
            self.found.given.append(Feature(Age(expression), "range"))
        elif numbers := [each for each in derived if isinstance(each.expression, Quantity)]:
            (self.found.tried if reason else to).extend(numbers)  # "90 min" is a number, and no name
            return
        else:
            to.append(feature)
        self.found.tried += derived

    def _derived(self, feature: Feature, reason: str) -> Iterator[Feature]:
        expression = feature.expression
        if reason and reason not in _LOOKED_INTO:
            return
        if isinstance(expression, StoredColumn | Field | ParsedDate | Formula) and is_dated(expression):
            values = values_of(expression, self.sample)
            yield from date_parts(expression, values, getattr(values.type, "tz", None) or "")
        elif expression.label in self.roles:
            return
        elif isinstance(expression, StoredColumn | Field) and expression.type == "text":
            yield from text_features(
                expression, Texts.of(values_of(expression, self.sample)), reason in _FREE_TEXT
            )
        elif isinstance(expression, SplitText):
            tags = pc.unique(feature_values(feature, self.sample).flatten())
            if (pc.mean(pc.count_substring(tags, " ")).as_py() or 0) + 1 >= _PHRASE:
                yield Feature(TextPieces(expression.of, "words"), "tags")

    def _label(self, name: str) -> str:
        """The column or field that a person means."""
        if name in self.options.derive:
            return name
        if (parent := _parent(name, self.sample.schema)) is None:
            return resolve(name, self.sample.schema)
        labels = [each.label for each in fields_in(self.sample.schema.field(parent), self.sample[parent])]
        for label in labels:
            if f"{folded(label)}.".startswith(f"{folded(name)}."):
                return label[: len(name)]
        raise InputError(
            f"There is no column or field {name!r}; {suggestion(name, [*labels, *self.sample.schema.names])}"
        )


def _stored_role(role: AskedRole) -> Role:
    return "category" if role == "words" else role
