"""Sets of rows as arrays of bits, 64 rows to a word."""

import numpy as np
from numpy.typing import NDArray

from pcquery.learning.kernels.codes import Codes
from pcquery.learning.kernels.runtime import helper

Bits = NDArray[np.uint64]  # [..., word]; the bits past the last row are 0

ALL = ~np.uint64(0)  # a word that leaves an intersection as it is


def pack(mask: NDArray[np.bool_]) -> Bits:
    """Pack booleans into bits, along the last axis."""
    rows = mask.shape[-1]
    packed = np.zeros((*mask.shape[:-1], -(-rows // 64) * 8), np.uint8)
    packed[..., : -(-rows // 8)] = np.packbits(mask, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def unpack(bits: Bits, rows: int) -> NDArray[np.bool_]:
    return np.unpackbits(bits.view(np.uint8), axis=-1, count=rows, bitorder="little").view(np.bool_)


def count(bits: Bits) -> NDArray[np.int64]:
    """Count the rows in each set."""
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.int64)


def rows_by_code(codes: Codes, offsets: NDArray[np.int64]) -> Bits:
    """Return the set of rows that have each code, as [offset of the variable + code, word]."""
    return np.concatenate(
        [
            pack(column == np.arange(size, dtype=np.uint16)[:, None])
            for column, size in zip(codes, np.diff(offsets), strict=True)
        ]
    )


@helper
def popcount(word: np.uint64) -> np.int64:
    """Count the bits that are set. LLVM knows this idiom, and emits the processor's own instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return np.int64((word * np.uint64(0x0101010101010101)) >> np.uint64(56))


@helper
def first_row(index: int, word: np.uint64) -> np.uint64:
    """Return the row of the lowest set bit of `word`, which is word number `index` of a set.

    The row is unsigned, which spares numba the check for a negative index wherever it is used.
    """
    return np.uint64(64 * index + popcount(~word & (word - np.uint64(1))))
