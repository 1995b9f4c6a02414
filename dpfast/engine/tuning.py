"""The engine's sizes. They decide its speed and its memory, and never a result."""

from dataclasses import dataclass


@dataclass
class Tuning:
    """Tests lower these, so that a few thousand rows take the paths of a billion."""

    # Rows that are read, hashed and scattered at a time.
    chunk_rows: int = 2**17
    # Rows that are sorted by unit at a time. With their hash table, they fit the L2 cache.
    piece_rows: int = 25_000
    # A segment is scanned as one block if memory allows, which spreads the cost of Python calls.
    pieces_per_segment: int = 4
    # A unit with more rows than both this and a block is streamed.
    large_unit: int = 2**14
    # Rows of a streamed unit that are sorted in memory.
    sorted_at_once: int = 2**19
    # On disk, rows are split into buckets by unit, and sums into shards by group.
    buckets: int = 256
    shards: int = 64
    # Bytes for what is not loaded yet when a job starts: the compiler, readers' buffers, threads.
    reserve: int = 200 * 2**20
    least_room: int = 16 * 2**20


TUNING = Tuning()
