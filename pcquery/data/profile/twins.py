"""Finding a value that a column spells in two ways, such as in another letter case or Unicode form."""

import unicodedata
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from pcquery.arrow.joins import UNLINKED, LinkedRows, feature_values
from pcquery.rules.conditions import Condition, Range
from pcquery.rules.expressions.linked import Summary, innermost
from pcquery.rules.expressions.texts import TextPieces
from pcquery.rules.rule import Feature
from pcquery.rules.text import listed, literal


def other_spellings(
    feature: Feature, condition: Condition, sample: pa.Table, linked: LinkedRows = UNLINKED
) -> Iterator[str]:
    """Yield a warning if the sample also spells a value of the condition in a way that it does not name."""
    named = [value for value in condition.constants if isinstance(value, str)]
    read = feature.expression.of if isinstance(feature.expression, Summary) else feature.expression
    if not (named and read) or isinstance(condition, Range) or isinstance(innermost(read), TextPieces):
        return
    values = feature_values(feature, sample, linked)
    seen = pc.unique(values.flatten() if feature.role == "tags" else values)
    twins = pc.index_in(_normalised(seen), _normalised(pa.array(named, pa.string())))
    alike = zip(seen.filter(twins.is_valid()).to_pylist(), twins.drop_null().to_pylist(), strict=True)
    pairs = [_show_twins(named[place], other) for other, place in alike if other not in named]
    if pairs:
        yield (
            f"The column {feature.expression.wording} spells {listed(sorted(pairs), 3)}, which the rule "
            "takes for another value; make the spellings the same."
        )


def _normalised(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(texts.cast(pa.string()), "NFKD")))


def _show_twins(named: str, other: str) -> str:
    """Quote both spellings, and say how they differ where that cannot be seen."""
    look_alike = unicodedata.normalize("NFC", other) == unicodedata.normalize("NFC", named)
    return f"{literal(named)} also as {literal(other)}" + (" in another Unicode form" if look_alike else "")
