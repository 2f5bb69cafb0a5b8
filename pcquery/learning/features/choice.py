"""All the features of a table that learning starts from: stored, asked for, and tried unaided.

The features that are worth trying on a cell, unaided: pieces of its text, or parts of its date.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.arithmetic import date_part, days_of
from pcquery.arrow.arrays import column_type
from pcquery.arrow.joins import feature_values
from pcquery.arrow.values import values_of
from pcquery.concept.options import AskedRole, Options
from pcquery.data.profile import contents as text
from pcquery.data.profile import roles
from pcquery.data.profile.column_names import resolve
from pcquery.data.profile.contents import FEW, PHRASE, Texts, fields_in
from pcquery.data.profile.mentions import formulas, parent_column
from pcquery.data.profile.roles import ROW_NUMBERS, examine
from pcquery.errors import InputError, suggestion
from pcquery.rules.columns import Column
from pcquery.rules.expressions import (
    Age,
    Cell,
    Dated,
    DatePart,
    Field,
    Formula,
    ParsedDate,
    Quantity,
    SplitText,
    StoredColumn,
    TextLength,
    TextPieces,
)
from pcquery.rules.expressions.dates import DateUnit, is_dated
from pcquery.rules.expressions.texts import UNSPACED, Piece
from pcquery.rules.rule import Feature, Role
from pcquery.rules.text import folded
from pcquery.rules.zones import is_zone

# A part is tried once the dates span about two of its cycles, or one year. In less, a range says the same.
_MIN_DAYS: dict[DateUnit, int] = {"hour": 2, "weekday": 14, "day": 60, "month": 330}
_PLAUSIBLE_DAYS = (-350_000, 2_500_000)  # years 1012 to 8814; any other is a placeholder, or infinity
_MIN_VALUES = 6  # with fewer different texts, naming them is plainer than any piece
_MAX_UNITS = 3
_MAIL = r"^[^@\s]+@[^@\s]+\.[^@\s]+$"
_LINK = r"(?i)^https?://"
_CODE = r"^\S*[\d_:/.-]\S*( \S+)?$|^[A-Z]{4,}$"
_RANDOM_CODE = r"^[\w:-]{20,}$"  # a hash or a UUID, whose start means nothing
_QUANTITY = (
    rf"^{Quantity.DIGITS.replace('(', '(?:')}(?P<unit> ?[\pL%\x{{b0}}][\pL/\x{{b2}}\x{{b3}}]{{0,11}})$"
)
_SEVERAL_WORDS = rf"\S\s+\S|[{UNSPACED}]{{3}}"


def date_parts(dated: Dated, values: pa.Array, zone: str) -> Iterator[Feature]:
    """`zone` is the one that the values came with, if any."""
    days = days_of(values).drop_null().cast(pa.int32()).to_numpy()
    if len(days) < max(2, (len(values) - values.null_count) / 2):  # mostly years, or years and months
        return
    if days.min() < _PLAUSIBLE_DAYS[0] or days.max() > _PLAUSIBLE_DAYS[1]:
        return
    for part, least in _MIN_DAYS.items():
        expression = DatePart(dated, part, _named_zone(zone) if dated.type == "timestamptz" else "")
        if np.ptp(days) >= least and expression.is_valid and (part != "hour" or _has_times(values)):
            yield Feature(expression, "category" if expression.is_named else "range")


def _has_times(values: pa.Array) -> bool:
    """Midnight in a zone with summer time is two hours in UTC."""
    return (
        len(
            pc.unique(
                date_part("hour", values, "UTC" if getattr(values.type, "tz", None) else "")
            ).drop_null()
        )
        > 2
    )


def _named_zone(zone: str) -> str:
    """Engines agree on names, and not on what the sign of an offset means."""
    if whole := re.fullmatch(r"([+-])(\d\d):?00", zone):
        zone = f"Etc/GMT{'-' if whole[1] == '+' else '+'}{int(whole[2])}"
    return (
        zone if "/" in zone and zone not in ("Etc/UTC", "Etc/GMT-0", "Etc/GMT+0") and is_zone(zone) else "UTC"
    )


def text_features(cell: Cell, texts: Texts, is_free_text: bool) -> Iterator[Feature]:
    """`is_free_text` says that the texts are titles or prose, and no categories."""
    if len(texts.values) < _MIN_VALUES or cell.column.storage == "uuid":
        return
    if numbers := quantities(cell, texts):
        yield from numbers
        return
    if text.are_figures(texts):  # "starts with $1" is no way to say how much
        return
    pieces = _pieces(texts, is_free_text)
    yield from (Feature(TextPieces(cell, piece), "tags") for piece in pieces)
    is_measured = pieces == ["prefix"] or (is_free_text and pieces == ["words"])
    if is_measured and len(pc.unique(pc.utf8_length(_without_numbers(texts)))) > 1:
        yield Feature(TextLength(cell), "range")


def _pieces(texts: Texts, is_free_text: bool) -> list[Piece]:
    if texts.mostly(_MAIL):
        return ["mail_domain"]
    if texts.mostly(_LINK):
        return ["link_domain", "folder", "suffix"]
    if text.are_paths(texts):
        is_windows = texts.share(pc.match_substring(texts.values, "\\")) > 0.5
        return ["windows_folder" if is_windows else "folder", "suffix"]
    if texts.mostly(r"^[^/\\]+\.[A-Za-z]\w{1,4}$"):  # files' names, or hosts
        return ["suffix", "words"]
    if texts.mostly(_CODE):
        is_random = texts.mostly(_RANDOM_CODE) and not texts.mostly(r"^[A-Za-z]+[_:-]")
        return [] if is_random or _are_serial(texts) else ["prefix"]
    has_phrases = texts.share(pc.match_substring_regex(texts.values, _SEVERAL_WORDS)) >= 0.5
    return ["words"] if is_free_text or (has_phrases and len(texts.values) > FEW) else []


def _without_numbers(texts: Texts) -> pa.Array:
    """A serial number only tells where in the table a row is, and so would its length."""
    return pc.replace_substring_regex(texts.values, r"\d+", "0")


def _are_serial(texts: Texts) -> bool:
    """Whether the codes only count things off, with a fixed text around the number, such as C0017 or v12."""
    if not texts.mostly(r"^\D*\d{1,15}\D*$") or len(pc.unique(_without_numbers(texts))) > 1:
        return False
    digits = pc.replace_substring_regex(texts.values, r"\D", "")
    numbers = digits.filter(pc.less(pc.utf8_length(digits), 16)).cast(pa.int64())
    widths = pc.min_max(pc.utf8_length(digits)).as_py()
    if pc.min(numbers).as_py() < 10 and (widths["min"] < widths["max"] or widths["max"] < 3):
        return True
    is_unique = len(texts.values) == texts.rows
    return is_unique and examine(StoredColumn(Column("", "integer")), numbers, None)[1] == ROW_NUMBERS


def quantities(cell: Cell, texts: Texts) -> list[Feature]:
    """One for each common unit, where the texts are such as ``90 min`` and ``2 Seasons``."""
    if not (texts.mostly(r"^-?\d") and texts.mostly(_QUANTITY)):  # the second is slow to compile
        return []
    spellings = pc.struct_field(pc.extract_regex(texts.values, _QUANTITY), 0).to_pylist()
    rows: Counter[str] = Counter()
    for spelling, count in zip(spellings, texts.counts.tolist(), strict=True):
        rows[_unit(spelling or "")] += count
    common = [unit for unit in sorted(rows, key=lambda unit: (-rows[unit], unit)) if unit][:_MAX_UNITS]
    if sum(rows[unit] for unit in common) < text.MOSTLY * texts.rows:
        return []
    if len(common) > 1 and all(len(each or "") < 2 for each in spellings):  # seats such as 12A and 12B
        return []
    written = sorted(set(filter(None, spellings)), key=lambda each: (-len(each), each))
    return [
        Feature(Quantity(cell, tuple(s for s in written if _unit(s) == unit)), "range") for unit in common
    ]


def _unit(spelling: str) -> str:
    bare = spelling.strip()
    return bare.lower().removesuffix("s") if len(bare) > 2 else bare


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
            self.found.given.append(Feature(Age(expression, today=self.options.today), "range"))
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
