"""All the features of a table that learning starts from: stored, asked for, and tried unaided."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.cells import column_type
from pcquery.arrow.expressions import values_of
from pcquery.arrow.linked import feature_values
from pcquery.concept.options import AskedRole, Options
from pcquery.data.profile import roles
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.fields import fields_in
from pcquery.data.profile.mentions import formulas, parent_column
from pcquery.data.profile.texts import PHRASE, Texts
from pcquery.errors import InputError, suggestion
from pcquery.learning.features.proposals import date_parts, text_features
from pcquery.rules.expressions import Age, Field, Formula, ParsedDate, SplitText, StoredColumn, TextPieces
from pcquery.rules.expressions.dates import is_dated
from pcquery.rules.expressions.texts import Quantity
from pcquery.rules.features import Feature, Role
from pcquery.rules.folding import folded

_FREE_TEXT = (roles.NAMES, roles.PROSE)
# The reasons that bar only whole cells, and not their pieces or fields.
_LOOKED_INTO = (*_FREE_TEXT, roles.IDENTIFIERS, roles.PATHS, roles.NESTED, roles.FIGURES)


@dataclass
class LinkedFeatures:
    """All are screened. The few plain ones are screened apart, so as not to pay for the many summaries."""

    plain: list[Feature] = field(default_factory=list)  # lookups, tags, and whether and how many rows
    plain_tried: int = 0  # how many those were chosen from
    summaries: list[Feature] = field(default_factory=list)
    summaries_tried: int = 0
    named: set[str] = field(default_factory=set)  # the table's keys for which a lookup gives a name


@dataclass
class Features:
    given: list[Feature] = field(default_factory=list)  # the stored columns, and what the options ask for
    tried: list[Feature] = field(default_factory=list)  # these must stand out among the examples to be used
    left_out: list[tuple[str, str]] = field(default_factory=list)  # columns, and why
    linked: LinkedFeatures = field(default_factory=LinkedFeatures)

    def without(self, names: Sequence[str]) -> "Features":
        """Those that read none of these columns."""

        def kept(features: list[Feature]) -> list[Feature]:
            return [each for each in features if not any(column.name in names for column in each.columns)]

        return replace(self, given=kept(self.given), tried=kept(self.tried))

    def only(self, is_kept: Callable[[Feature], bool], reason: str) -> "Features":
        """Those that are kept. A given one that is not is listed as left out, for this reason."""
        given, tried, plain, summaries = (
            list(filter(is_kept, each))
            for each in (self.given, self.tried, self.linked.plain, self.linked.summaries)
        )
        names = {each.name for each in given}
        lost = [(each.expression.label, reason) for each in self.given if each.name not in names]
        linked = replace(self.linked, plain=plain, summaries=summaries)
        return Features(given, tried, [*self.left_out, *lost], linked)


def choose_features(
    sample: pa.Table, options: Options, key: Sequence[str] = (), named: Sequence[str] = ()
) -> Features:
    """`named` are the columns that picked the examples, which are of no more use than the key is."""
    return _Chooser(sample, options).choose(key, named)


class _Chooser:
    def __init__(self, sample: pa.Table, options: Options) -> None:
        self.sample, self.options = sample, options
        self.found = Features()
        self.roles = {self._label(name): role for name, role in options.roles.items()}
        self.rolling = set(map(self._label, options.rolling))
        self.excluded = set(map(self._label, options.exclude))
        self.asked = None if options.columns is None else set(map(self._label, options.columns))
        self.named = {*self.roles, *self.rolling, *(self.asked or ())}

    def choose(self, key: Sequence[str], named: Sequence[str]) -> Features:
        stored, whole = self.sample.schema, set(self.sample.schema.names)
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
        """Whether the column has fields, which then stand for it. Those in options are not screened."""
        named = {each for each in self.named if each.startswith(f"{name}.")}
        is_tried = reason in ("", *_LOOKED_INTO) and not self.options.plain and name not in self.roles
        if not is_tried and not (named and reason in ("", roles.NOT_ASKED_FOR, *_LOOKED_INTO)):
            return False
        fields = fields_in(self.sample.schema.field(name), self.sample[name])
        for each in fields:
            is_excluded = any(f"{each.label}.".startswith(f"{out}.") for out in self.excluded)
            if is_excluded or not (is_tried or each.label in named):
                continue
            role = self.roles.get(each.label)
            feature, why = roles.examine(each, values_of(each, self.sample), role and _stored_role(role))
            if each.label in named and why not in (roles.EMPTY, roles.CONSTANT):
                self._add(feature, "", self.found.given)
            else:
                self._add(feature, why, [] if why else self.found.tried)
        return bool(fields)

    def _add(self, feature: Feature, reason: str, to: list[Feature]) -> None:
        """Add a cell's own feature, or what takes its place, `to` a list; and try those derived from it."""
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
            if (pc.mean(pc.count_substring(tags, " ")).as_py() or 0) + 1 >= PHRASE:
                yield Feature(TextPieces(expression.of, "words"), "tags")

    def _label(self, name: str) -> str:
        """The column or field that a person means."""
        if name in self.options.derive:
            return name
        if (parent := parent_column(name, self.sample.schema)) is None:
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
