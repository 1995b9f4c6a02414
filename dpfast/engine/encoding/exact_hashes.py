"""Ids and keys as 64-bit words: a keyed hash, and tail words that make the comparison exact.

Two values of a column are equal exactly when their hashes and their tails are. The hash is one to
one on a value's first word, given the rest, and the tails are the rest. So numbers, and text of up
to seven bytes, need no tail.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array, Scratch, read_only
from dpfast.engine.batches import Identity, identity, is_dictionary, nulls_of, values_of
from dpfast.engine.encoding.hashing import bytes_of, hash_into
from dpfast.runtime.jit import kernel
from dpfast.tables.arrays import to_numpy

# Enough for a SHA-256 in hex. Longer text gets a dictionary code as its one tail.
MAX_TAILS = 8


def value_arrays(chunks: Sequence[pa.Array]) -> tuple[list[pa.Array], list[int]]:
    """Return the arrays that hold the chunks' values, and which of them each chunk uses.

    A plain chunk holds its own. A dictionary that several chunks share is listed once.
    """
    arrays: list[pa.Array] = []
    places: dict[Identity, int] = {}
    used = []
    for index, chunk in enumerate(chunks):
        is_shared = is_dictionary(chunk)
        name = (
            (chunk.indices.null_count > 0, *identity(chunk.dictionary)) if is_shared else (index,)
        )
        if name not in places:
            places[name] = len(arrays)
            arrays.append(values_of(chunk) if is_shared else chunk)
        used.append(places[name])
    return arrays, used


class ExactHashes:
    """The words of some plain arrays of one type. Null is a value, unless no row will use it."""

    def __init__(self, arrays: Sequence[pa.Array], seed: np.uint64, *, keep_nulls: bool) -> None:
        self._arrays = arrays
        self._seed = seed
        self._codes: list[Array] | None = None
        self._text_width = max(map(_longest, arrays), default=0) // 8
        if self._text_width > MAX_TAILS:
            encoded = pa.chunked_array(arrays).dictionary_encode(null_encoding="encode")
            codes = np.concatenate([to_numpy(chunk.indices) for chunk in encoded.chunks])
            self._codes = np.split(codes, np.cumsum([len(array) for array in arrays])[:-1])
            self._text_width = 0
        self._marks_nulls = keep_nulls and any(array.null_count for array in arrays)
        self.width = 1 if self._codes else self._text_width + self._marks_nulls

    def of_array(self, index: int, scratch: Scratch) -> tuple[Array, Array]:
        """Return the hashes, and the tails with a row for each word."""
        array = self._arrays[index]
        hashes = scratch(len(array), np.uint64)
        tails = scratch.zeros(self.width * len(array), np.uint64).reshape(self.width, len(array))
        hash_into(array, self._seed, hashes, tails[: self._text_width])
        if self._codes:
            tails[0] = self._codes[index]
        elif self._marks_nulls and array.null_count:
            nulls = nulls_of(array)
            tails[:, nulls] = 0
            tails[-1] = nulls
        return hashes, tails


def _longest(array: pa.Array) -> int:
    text = bytes_of(array)
    return 0 if text is None else int(_widest_gap(read_only(text[0])))


@kernel
def _widest_gap(offsets: Array) -> int:
    widest = 0
    for i in range(len(offsets) - 1):
        widest = max(widest, offsets[i + 1] - offsets[i])
    return widest
