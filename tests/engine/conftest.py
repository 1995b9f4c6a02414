import pytest

from dpfast.engine.tuning import TUNING
from tests.engine.plain import results_of


def tune(patch, **values):
    for name, value in values.items():
        patch.setattr(TUNING, name, value)


@pytest.fixture
def small_pieces(monkeypatch):
    """Let a few thousand rows take the paths of many chunks, pieces and segments."""
    tune(monkeypatch, chunk_rows=256, piece_rows=250, pieces_per_segment=2, sorted_at_once=100)


@pytest.fixture
def on_disk(monkeypatch, small_pieces):
    """Like `results_of`, with room for about 600 rows and 100 groups."""

    def run(job, table, results=results_of, **options):
        with monkeypatch.context() as patch:
            tune(patch, reserve=2**62, least_room=167_000, shards=4, buckets=8, large_unit=0)
            return results(job, table, **options)

    return run
