from decimal import Decimal

import pyarrow as pa
import pytest

from dpfast.tables.casts.cells import CellReader
from dpfast.tables.casts.numbers import as_number
from dpfast.tables.options import ReadOptions

SMALL = [0, 1, -1, 3, 35, -1999, 999_999_999]
# Around the largest exact float, and with a small lowest word under a higher one.
LARGE = [2**53, -(2**53), 2**53 + 1, -(2**53) - 3, 2**63, 2**64 + 5, -(2**64), 2**128 + 5]


@pytest.mark.parametrize(
    "kind",
    [pa.decimal32(9, 2), pa.decimal64(18, 9), pa.decimal256(76, 2)]
    + [pa.decimal128(38, scale) for scale in (-2, 0, 2, 22, 23)],
    ids=str,
)
def test_decimals_are_rounded_as_python_rounds_them(kind):
    for integers in [SMALL, *([7, each] for each in LARGE if abs(each) < 10**kind.precision)]:
        values = [Decimal(f"{each}e{-kind.scale}") for each in integers]
        cells = pa.array([values[-1], None, *values], kind).slice(1)
        floats = as_number(cells, CellReader(ReadOptions()))
        assert floats.to_pylist() == [None, *map(float, values)]
