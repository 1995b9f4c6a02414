"""Encode one key column: list its distinct values, and give each row the number of its own."""

import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array, Scratch, read_only
from dpfast.engine.batches import indices_of, is_dictionary
from dpfast.engine.encoding.dictionary import Dictionary
from dpfast.engine.encoding.exact_hashes import ExactHashes, value_arrays
from dpfast.engine.encoding.hashing import integers_of
from dpfast.engine.reordering import gather
from dpfast.runtime.jit import kernel
from dpfast.runtime.threads import share_out
from dpfast.tables.arrays import from_numpy


@dataclass(frozen=True)
class EncodedColumn:
    """`codes(i, scratch)` gives each row of chunk i its place in `values`.

    Some values may have no rows. Their order is the same for any number of threads.
    """

    values: pa.ChunkedArray
    codes: Callable[[int, Scratch], Array]


def encode_column(chunks: Sequence[pa.Array], kind: pa.DataType, threads: int) -> EncodedColumn:
    arrays, used = value_arrays(chunks)
    plain = _by_offset(arrays, kind, threads) or _by_hash(arrays, kind, threads)
    shared = {used[i] for i, chunk in enumerate(chunks) if is_dictionary(chunk)}
    tables = {place: plain.codes(place, Scratch()) for place in shared}

    def codes(index: int, scratch: Scratch) -> Array:
        if used[index] in tables:
            return gather(tables[used[index]], indices_of(chunks[index]), scratch)
        return plain.codes(used[index], scratch)

    return EncodedColumn(plain.values, codes)


def _by_offset(arrays: list[pa.Array], kind: pa.DataType, threads: int) -> EncodedColumn | None:
    """Integers in a small range need no hash table: subtract the least."""
    is_plain = all(len(array) and not array.null_count for array in arrays)
    if not arrays or not pa.types.is_integer(kind) or not is_plain:
        return None
    widest = max(256, sum(map(len, arrays)) // 4)

    def ends(run: range) -> list[int]:
        found: list[int] = []
        for index in run:
            found += _range_of(read_only(integers_of(arrays[index])))
            if found[-1] - found[-2] >= widest:
                break
        return found

    found = [end for run in share_out(ends, len(arrays), threads) for end in run]
    least, span = min(found), max(found) - min(found) + 1
    if span > widest:
        return None

    def codes(index: int, scratch: Scratch) -> Array:
        out = scratch(len(arrays[index]))
        _subtract(read_only(integers_of(arrays[index])), least, out)
        return out

    values = from_numpy(least + np.arange(span)).cast(kind, safe=False)
    return EncodedColumn(pa.chunked_array([values]), codes)


def _by_hash(arrays: list[pa.Array], kind: pa.DataType, threads: int) -> EncodedColumn:
    # The seed decides no result. It is random so that no input is slow on every run.
    words = ExactHashes(arrays, np.uint64(secrets.randbits(64)), keep_nulls=True)
    starts = np.cumsum([0, *map(len, arrays)])
    codes = np.split(np.empty(starts[-1], np.uint32), starts[1:-1])

    def encode(run: range) -> tuple[range, Dictionary, pa.ChunkedArray]:
        dictionary, scratch, values = Dictionary(words.width), Scratch(), []
        for index in run:
            known = dictionary.size
            scratch.reset()
            dictionary.encode(*words.of_array(index, scratch), codes[index])
            if dictionary.size - known == len(arrays[index]):
                values.append(arrays[index])
            elif dictionary.size > known:
                first = from_numpy(dictionary.first[known : dictionary.size])
                values.append(arrays[index].take(first))
        return run, dictionary, pa.chunked_array(values, kind)

    (_, whole, first_values), *others = share_out(encode, len(arrays), threads)
    values = first_values.chunks
    renumbered: dict[int, Array] = {}
    for run, part, part_values in others:
        known, places = whole.size, np.empty(part.size, np.uint32)
        whole.encode(part.hashes[: part.size], part.tails, places)
        values += part_values.take(from_numpy(whole.first[known : whole.size])).chunks
        renumbered |= dict.fromkeys(run, places)

    def final_codes(index: int, scratch: Scratch) -> Array:
        if index in renumbered:
            return gather(renumbered[index], codes[index], scratch)
        return codes[index]

    table = pa.table({"values": pa.chunked_array(values, kind)})
    return EncodedColumn(table.combine_chunks()[0], final_codes)


@kernel
def _range_of(values: Array) -> tuple[int, int]:
    least = most = values[0]
    for i in range(len(values)):
        least, most = min(least, values[i]), max(most, values[i])
    return least, most


@kernel
def _subtract(values: Array, least: int, out: Array) -> None:
    for i in range(len(values)):
        out[i] = values[i] - least
