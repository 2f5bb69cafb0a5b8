"""Choosing a table's features: its usable columns, what the options ask for, and what is worth trying."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import feature_values
from pcquery.arrow.values import values_of
from pcquery.concept.options import AskedRole, Options
from pcquery.data.profile import roles
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.contents import PHRASE, fields_in
from pcquery.data.profile.mentions import formulas, parent_column
from pcquery.data.profile.roles import Profile
from pcquery.errors import InputError
from pcquery.learning.features.derived import date_parts, text_features
from pcquery.rules.expressions import Age, Dated, Field, Quantity, SplitText, StoredColumn, TextPieces
from pcquery.rules.expressions.dates import DateUnit, is_dated
from pcquery.rules.links import JoinPath
from pcquery.rules.rule import Feature, Role
from pcquery.rules.typed_names import resolve_name

_FREE_TEXT = (roles.NAMES, roles.PROSE)
# These reasons bar only the whole cell. Its pieces or fields may still be used.
_WHOLE_CELL_ONLY = (*_FREE_TEXT, roles.IDENTIFIERS, roles.PATHS, roles.NESTED, roles.FIGURES)


@dataclass
class LinkedFeatures:
    """The features that read linked tables.

    All must stand out among the examples to be used, and the more were tried, the higher the bar. So the few
    plain ones are screened apart from the many summaries.
    """

    plain: list[Feature] = field(default_factory=list)  # lookups, tags, and whether and how many rows
    plain_tried: int = 0  # how many those were chosen from
    summaries: list[Feature] = field(default_factory=list)
    summaries_tried: int = 0
    named_keys: set[str] = field(default_factory=set)  # the table's columns for which a lookup gives a name
    rolling: list[tuple[JoinPath, Age]] = field(default_factory=list)  # each age tried, and the path to it


@dataclass
class Features:
    """All the features that learning starts from."""

    given: list[Feature] = field(default_factory=list)  # the stored columns, and what the options ask for
    tried: list[Feature] = field(default_factory=list)  # these must stand out among the examples to be used
    left_out: list[tuple[str, str]] = field(default_factory=list)  # columns, each with the reason
    linked: LinkedFeatures = field(default_factory=LinkedFeatures)

    @property
    def ages(self) -> list[Age]:
        """List the table's own rolling dates."""
        return [feature.expression for feature in self.given if isinstance(feature.expression, Age)]

    def without(self, names: Sequence[str]) -> "Features":
        """Drop the table's own features that read any of these columns."""
        given, tried = (
            [feature for feature in features if not any(column.name in names for column in feature.columns)]
            for features in (self.given, self.tried)
        )
        return replace(self, given=given, tried=tried)

    def filtered(self, is_kept: Callable[[Feature], bool], reason: str) -> "Features":
        """Keep the features that pass a test. A given one that fails is listed as left out for `reason`."""
        given, tried, plain, summaries = (
            list(filter(is_kept, features))
            for features in (self.given, self.tried, self.linked.plain, self.linked.summaries)
        )
        names = {feature.name for feature in given}
        lost = [(feature.expression.label, reason) for feature in self.given if feature.name not in names]
        linked = replace(self.linked, plain=plain, summaries=summaries)
        return Features(given, tried, [*self.left_out, *lost], linked)


def choose_features(
    sample: pa.Table, options: Options, key: Sequence[str] = (), named: Sequence[str] = ()
) -> Features:
    """Choose a table's features. `named` are the columns that picked the examples, so they are left out."""
    return _Chooser(sample, options).choose(key, named)


class _Chooser:
    """The state of one `choose_features`. It holds the options' names resolved to columns and fields."""

    def __init__(self, sample: pa.Table, options: Options) -> None:
        self.sample, self.options = sample, options
        self.found = Features()
        self.roles = {self._resolve(name): role for name, role in options.roles.items()}
        self.rolling = set(map(self._resolve, options.rolling))
        self.excluded = set(map(self._resolve, options.exclude))
        self.asked = None if options.columns is None else set(map(self._resolve, options.columns))
        self.mentioned = {*self.roles, *self.rolling, *(self.asked or ())}

    def choose(self, key: Sequence[str], named: Sequence[str]) -> Features:
        columns = set(self.sample.schema.names)
        profiles, reasons = roles.profile_columns(
            self.sample,
            key=key,
            named=named,
            exclude=sorted(self.excluded & columns),
            columns=None if self.asked is None else sorted((self.asked | self.rolling) & columns),
            roles={name: _stored_role(role) for name, role in self.roles.items() if name in columns},
        )
        for name in self.sample.schema.names:
            reason = reasons.get(name, "")
            if self._add_fields(name, reason):
                continue
            if reason:
                self.found.left_out.append((name, reason))
            if not reason or (reason in _WHOLE_CELL_ONLY and name in profiles and profiles[name].texts):
                self._add(profiles[name], is_given=True)
        for formula in formulas(self.sample, self.options.derive):
            self._add(Profile(formula), is_given=True)
        if idle := self.rolling - {age.of.label for age in self.found.ages}:
            raise InputError(
                f"Column {min(idle)!r} holds no dates that the rule may use, so it cannot roll; name another."
            )
        return self.found

    def _add_fields(self, name: str, reason: str) -> bool:
        """Add a column's fields, and tell whether it has any. If so, they take the column's place.

        A field that an option names is given, and the others are only tried.
        """
        mentioned = {label for label in self.mentioned if label.startswith(f"{name}.")}
        tries_all = reason in ("", *_WHOLE_CELL_ONLY) and not self.options.plain and name not in self.roles
        if not tries_all and not (mentioned and reason in ("", roles.NOT_ASKED_FOR, *_WHOLE_CELL_ONLY)):
            return False
        fields = fields_in(self.sample.schema.field(name), self.sample[name])
        for cell in fields:
            is_excluded = any(f"{cell.label}.".startswith(f"{label}.") for label in self.excluded)
            if is_excluded or not (tries_all or cell.label in mentioned):
                continue
            role = self.roles.get(cell.label)
            profile = roles.examine(cell, values_of(cell, self.sample), role and _stored_role(role))
            if cell.label in mentioned and profile.reason not in (roles.EMPTY, roles.CONSTANT):
                self._add(profile._replace(reason=""), is_given=True)
            else:
                self._add(profile, is_given=False)
        return bool(fields)

    def _add(self, profile: Profile, *, is_given: bool) -> None:
        """Add a cell's own feature unless a reason bars it, and try the features derived from it.

        The cell's words, age or quantities may take the place of its own feature.
        """
        expression = profile.feature.expression
        if self.roles.get(expression.label) == "words" and isinstance(expression, StoredColumn | Field):
            if expression.type != "text":
                raise InputError(
                    f"Column {expression.label!r} holds no text, so it has no words; give it another role."
                )
            self.found.given.append(Feature(TextPieces(expression, "words"), "tags"))
            return
        derived = [] if self.options.plain else list(self._derive(profile))
        own = self.found.given if is_given and not profile.reason else self.found.tried
        is_rolling, is_past = expression.label in self.rolling, self.options.as_of is not None
        if (is_rolling or is_past) and isinstance(expression, Dated) and is_dated(expression):
            age = Feature(Age(expression, today=self.options.today, is_past=is_past), "range")
            if is_rolling or not profile.reason:
                (self.found.given if is_rolling else own).append(age)
        elif numbers := [feature for feature in derived if isinstance(feature.expression, Quantity)]:
            own.extend(numbers)  # "90 min" is a number, and not a name
            return
        elif not profile.reason:
            own.append(profile.feature)
        self.found.tried += derived

    def _derive(self, profile: Profile) -> Iterator[Feature]:
        feature, reason, texts = profile
        expression = feature.expression
        if reason and reason not in _WHOLE_CELL_ONLY:
            return
        if isinstance(expression, Dated) and is_dated(expression):
            # A month or a day of it would be a fixed date in disguise, which dated examples have no use for.
            units: tuple[DateUnit, ...] = ("hour", "weekday") if self.options.as_of else get_args(DateUnit)
            yield from date_parts(expression, values_of(expression, self.sample), units)
        elif expression.label in self.roles:
            return
        elif texts and isinstance(expression, StoredColumn | Field) and expression.type == "text":
            yield from text_features(expression, texts, reason in _FREE_TEXT)
        elif isinstance(expression, SplitText):
            tags = pc.unique(feature_values(feature, self.sample).flatten())
            if (pc.mean(pc.count_substring(tags, " ")).as_py() or 0) + 1 >= PHRASE:
                yield Feature(TextPieces(expression.of, "words"), "tags")

    def _resolve(self, name: str) -> str:
        """Return the label of the formula, column, field or group of fields that a person means."""
        schema = self.sample.schema
        if name in self.options.derive:
            return name
        if (parent := parent_column(name, schema)) is None:
            return resolve(name, schema)
        labels = [cell.label for cell in fields_in(schema.field(parent), self.sample[parent])]
        groups = [label[:end] for label in labels for end, mark in enumerate(label) if mark == "."]
        return resolve_name(name, [*labels, *groups, *schema.names], "column or field")


def _stored_role(role: AskedRole) -> Role:
    return "category" if role == "words" else role
