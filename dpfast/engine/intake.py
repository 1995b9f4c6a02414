"""What every batch passes on its way in: the digest of the input, and the check for a unit."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from dpfast.engine.arrays import Array
from dpfast.engine.batches import may_have_nulls, nulls_of
from dpfast.engine.chunks import NUMBER, UNIT, chunk_rows, numbers_of, record_batch
from dpfast.engine.encoding.hashing import column_seed, hashes_of, mixed, seed_for
from dpfast.tables.arrays import from_numpy
from dpfast.tables.casts.cells import MIXED, as_text
from dpfast.tables.transform import Batch


@dataclass
class Digest:
    """A digest of rows as a multiset: their number, and two sums of keyed 64-bit row hashes.

    Sums do not depend on order or batching, and unlike XOR they do not cancel repeated rows. It
    tells changed data from the same data. It is no defence against someone who knows the salt.
    """

    rows: int = 0
    sums: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, batch: pa.RecordBatch, salt: bytes) -> "Digest":
        first = row_hashes(batch, seed_for(salt, "digest"))
        second = mixed(first, seed_for(salt, "second sum"), np.empty_like(first))
        return cls(batch.num_rows, (int(first.sum()), int(second.sum())))

    def __add__(self, other: "Digest") -> "Digest":
        first, second = ((a + b) % 2**64 for a, b in zip(self.sums, other.sums, strict=True))
        return Digest(self.rows + other.rows, (first, second))

    def to_bytes(self, salt: bytes) -> bytes:
        words = (number.to_bytes(8, "little") for number in (self.rows, *self.sums))
        return hashlib.sha256(salt + b"".join(words)).digest()


def row_hashes(batch: pa.RecordBatch, seed: np.uint64) -> Array:
    """Hash each row. Numbers count by their value as floats, whatever type stores them."""
    hashes = np.zeros(batch.num_rows, np.uint64)
    for place, (name, column) in enumerate(zip(batch.schema.names, batch.columns, strict=True)):
        if name.startswith(NUMBER):
            values = numbers_of(column) + 0.0  # -0.0 becomes 0.0.
            values[np.isnan(values)] = np.nan
            hashes += mixed(values, column_seed(seed, place), np.empty_like(hashes))
        else:
            cells = as_text(column) if column.type == MIXED else column
            hashes += hashes_of(cells, column_seed(seed, place))
    # Without this, the sum over rows would not tell which cells share a row.
    return mixed(hashes, seed, np.empty_like(hashes))


@dataclass
class Intake:
    salt: bytes | None
    # A row number that stands for the unit depends on the order, so the digest leaves it out.
    has_row_numbers: bool = False
    digest: Digest = field(default_factory=Digest)
    rows_without_unit: int = 0

    def digested(self, batch: Batch, names: Sequence[str]) -> pa.RecordBatch:
        """Return a batch's rows. The digest takes their ids as spelled, as stored digests did."""
        if self.salt is not None:
            rows = record_batch(replace(batch, unit=batch.spelled_unit), names)
            rows = rows.drop_columns([UNIT]) if self.has_row_numbers else rows
            most = chunk_rows(len(names))
            for start in range(0, batch.rows, most):
                chunk = rows.slice(start, min(most, batch.rows - start))
                self.digest += Digest.of(chunk, self.salt)
        return record_batch(batch, names)

    def __call__(self, chunk: pa.RecordBatch) -> pa.RecordBatch:
        """Return the rows that have a unit."""
        if UNIT not in chunk.schema.names or not may_have_nulls(chunk[UNIT]):
            return chunk
        has_unit = chunk.filter(from_numpy(~nulls_of(chunk[UNIT])))
        self.rows_without_unit += chunk.num_rows - has_unit.num_rows
        return has_unit
