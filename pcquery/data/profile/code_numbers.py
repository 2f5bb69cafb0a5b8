"""Telling numbers that only name things, such as postcodes and barcodes, from those that measure."""

import re

import numpy as np
import pyarrow as pa

_NUMBERED_THINGS = (  # The number of a week or of a track has an order, so those are not among them.
    "account|article|card|customer|employee|flight|invoice|item|member|model|order|part|policy|product|route"
    "|serial|store|ticket"
)
_POINTED_AT = "parent|owner|author|creator|assignee|manager|user|reports to"  # A number there is their id.
_CODE_NAME = re.compile(
    r"(?<![a-z])((bar|zip|post|pin)codes?|code|zip5?|plz|fips|upc|ean(8|13)?|gtin|isbn(1[03])?|sku|plu|imei|ssn)$"
    rf"|(?<![a-z])({_NUMBERED_THINGS}) ?(number|num|nbr|no|nr)$|^({_NUMBERED_THINGS})$"
    rf"|^(id|fk) | (id|fk|ref|by)$|(?<!date)(?<!time)(?<!day) (key|sk)$"
    rf"|^(?!.*\b(per|of|n|num)\b).*\b({_POINTED_AT})( ?id)?$"
)
_BARCODE_DIGITS = 7, 14  # An EAN-8 may have lost a leading zero.
_MIN_BARCODES = 5  # Each number has a valid check digit by accident one time in ten.
_CHECKED_NUMBERS = 200


def are_code_numbers(name: str, values: pa.Array) -> bool:
    """Tell whether these are whole numbers whose size means nothing, which no rule may compare or sum."""
    numbers = values.drop_null().cast(pa.float64(), safe=False).to_numpy()
    words = " ".join(re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*(?![a-z])", name)).lower()
    is_named = bool(_CODE_NAME.search(words))
    if not len(numbers) or not 0 <= numbers.min() <= numbers.max() < np.inf:
        return False
    if not is_named and not 10 ** (_BARCODE_DIGITS[0] - 1) <= numbers.max() < 10 ** _BARCODE_DIGITS[1]:
        return False
    return not (numbers % 1).any() and (is_named or _are_barcodes(np.unique(numbers)))


def _are_barcodes(numbers: np.ndarray) -> bool:
    """Tell whether nearly all the numbers end in the check digit of an EAN, a UPC or an ISBN-13."""
    places = np.arange(_BARCODE_DIGITS[1])
    digits = numbers[:: len(numbers) // _CHECKED_NUMBERS + 1].astype(np.int64)[:, None] // 10**places % 10
    is_valid = (digits * (1 + 2 * (places % 2))).sum(axis=1) % 10 == 0
    return len(numbers) >= _MIN_BARCODES and bool(is_valid.mean() > 0.9)
