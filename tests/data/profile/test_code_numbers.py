import numpy as np
import pyarrow as pa
import pytest

from pcquery.data.profile.roles import assign_roles

RANDOM = np.random.default_rng(0)
STEMS = RANDOM.choice(RANDOM.integers(4 * 10**11, 5 * 10**11, 40), 500)
BARCODES = [
    stem * 10 + -sum(int(digit) * (1 + 2 * (at % 2)) for at, digit in enumerate(str(stem))) % 10
    for stem in STEMS
]


def role(name, values):
    [feature], _ = assign_roles(pa.table({name: values}))
    return feature.role


@pytest.mark.parametrize(
    "name", ["zip", "PostalCode", "status_code", "coupon_upc", "SKU", "InvoiceNo", "flight"]
)
@pytest.mark.parametrize("kind", [int, float])
def test_a_code_is_known_by_its_name(name, kind):
    assert role(name, RANDOM.integers(1000, 1050, 500).astype(kind)) == "category"


@pytest.mark.parametrize("name", ["track_number", "number_of_orders", "flight_minutes", "zipper", "mean"])
def test_a_measure_keeps_its_order(name):
    assert role(name, RANDOM.integers(1000, 1050, 500)) == "range"


def test_a_barcode_is_known_by_its_check_digit():
    assert (role("scanned", BARCODES), role("scanned", STEMS * 10 + 1)) == ("category", "range")
