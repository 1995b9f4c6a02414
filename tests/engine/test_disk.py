import errno
import io
import os
import stat
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from dpfast.engine import budget
from dpfast.engine.backends import buckets, disk, memory
from dpfast.engine.backends.spill import Spill
from dpfast.errors import DataError
from dpfast.runtime.cgroups import cgroup_room
from tests.engine.plain import (
    UNITS,
    flat,
    job_of,
    random_table,
    results_of,
    shards_of,
    summary,
    sums_of,
)

SIZE = 6000


def skewed(skew, text):
    table = random_table(SIZE, 500, 1 if skew == "one group" else 60, text=text)
    rows = np.arange(SIZE)
    changes = {
        "heavy unit": {"id": np.where(rows % 2, 7, rows % 499)},
        "heavy units": {"id": rows % 5},
        "heavy pair": {"id": np.where(rows % 2, 7, rows % 499), "key": np.zeros(SIZE, int)},
        "heavy unit, many groups": {"id": np.where(rows % 2, 7, rows), "key": rows // 3},
        "own units": {"id": rows},
        "many groups": {"key": rows // 2},
    }
    for name, values in changes.get(skew, {}).items():
        column = pa.array(values).cast(table[name].type)
        table = table.set_column(table.column_names.index(name), name, column)
    return table


@pytest.mark.parametrize("text", [False, True])
@pytest.mark.parametrize(
    "skew",
    [
        *("even", "own units", "one group", "many groups"),
        *("heavy unit", "heavy units", "heavy pair", "heavy unit, many groups"),
    ],
)
def test_disk_equals_memory_in_small_pieces(on_disk, monkeypatch, skew, text):
    table, job = skewed(skew, text), job_of(3, 2, cap=6)
    expected, sizes, in_memory = results_of(job, table), [], memory.partitioned

    def watched(chunks, *others):
        sizes.append(sum(map(len, chunks)))
        return in_memory(chunks, *others)

    monkeypatch.setattr(memory, "partitioned", watched)
    assert summary(on_disk(job, table, threads=2)) == summary(expected)
    assert max(sizes, default=0) <= 1000


@pytest.mark.parametrize(
    "job",
    [
        job_of(),
        job_of(5, 1000, cap=2),
        job_of(1, 3, by=()),
        job_of(unit=None),
        job_of(2, 2, by=("key", "x")),
        job_of(2, 2, keys=pa.table({"key": [3, None, 1, 2, 77]})),
        job_of(2, 2, keys=pa.table({"key": [-1]})),
        job_of(2, 2, keys=pa.table({"key": [3, 1]}), remainder=True, where="x > 0"),
        job_of(unit=None, by=(), aggregates=(UNITS,)),
    ],
)
def test_every_kind_of_job_equals_memory(on_disk, job):
    table = skewed("heavy unit", text=False)
    assert summary(on_disk(job, table)) == summary(results_of(job, table))


def test_each_group_is_in_one_of_many_shards(on_disk):
    table, job = skewed("many groups", text=True), job_of(aggregates=(UNITS,))
    shards = on_disk(job, table, shards_of)
    assert len(shards) > 1
    cells = [cell for shard in shards for cell in flat(shard).items()]
    assert sorted(cells, key=str) == sorted(flat(sums_of(job, table)).items(), key=str)


def test_a_spill_file_is_private_and_has_no_name(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with Spill() as spill:
        assert spill.read(spill.write(b"raw", 1)).to_pybytes() == b"raw"
        status = os.fstat(spill._file.fileno())
        assert (stat.S_IMODE(status.st_mode) & 0o077, status.st_nlink) == (0, 0)
        assert list(tmp_path.iterdir()) == []


def test_nothing_is_left_after_a_kill(tmp_path):
    code = (
        "import sys; from dpfast.engine.backends.spill import Spill\n"
        "with Spill() as spill: spill.write(b'raw', 1); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment, **pipes) as child:
        assert child.stdout.readline() == b"\n"
        child.kill()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("threads", [1, 3])
def test_a_full_disk_is_a_clear_error(on_disk, monkeypatch, threads):
    class SmallDisk(io.BytesIO):
        def write(self, data):
            if self.tell() > 50_000:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return super().write(data[:1000])

    file = SmallDisk()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
    with pytest.raises(DataError, match=r"No space left.*TMPDIR"):
        on_disk(job_of(), skewed("even", text=False), threads=threads)
    assert file.closed


def test_a_spill_file_is_not_closed_under_a_write(monkeypatch):
    """A second Ctrl-C can leave a thread writing, and a freed descriptor may go to another file."""
    spill, closed = Spill(), []
    closer = threading.Thread(target=spill.__exit__)

    class Slow(io.BytesIO):
        def write(self, data):
            closer.start()
            closer.join(0.1)
            closed.append(self.closed)
            return len(data)

    file = Slow()
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: file)
    spill.__enter__().write(b"raw", 1)
    closer.join()
    assert (closed, file.closed) == ([False], True)


def test_ctrl_c_while_spilling_leaves_no_thread_and_no_file(monkeypatch, small_pieces):
    table, spills = pa.table({"unit": np.arange(SIZE)}), []
    monkeypatch.setattr(buckets, "Spill", lambda: spills.append(Spill()) or spills[-1])

    def batches():
        yield from table.to_batches(100)
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        list(buckets.Splitter(b"", 100_000, threads=3).split(batches()))
    assert [spill._file.closed for spill in spills] == [True]
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("text", [False, True])
def test_whole_runs_without_a_unit_are_dropped(on_disk, text):
    table, job = skewed("even", text), job_of(3, 2)
    ids = table["id"].to_pylist()
    ids[1000:4000] = [None] * 3000
    table = table.set_column(table.column_names.index("id"), "id", pa.array(ids, table["id"].type))
    (sums,) = on_disk(job, table, threads=3)
    assert flat(sums) == flat(sums_of(job, table))
    assert sums.diagnostics.rows == SIZE - ids.count(None)


@pytest.mark.parametrize(
    ("files", "free"),
    [
        ({}, None),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/memory.max": "max"}, None),
        (
            {
                "proc/self/cgroup": "0::/a/b",
                "sys/fs/cgroup/a/b/memory.max": "9000",
                "sys/fs/cgroup/a/memory.max": "5000",
                "sys/fs/cgroup/a/memory.stat": "anon 1000\nfile 3000",
            },
            4000,
        ),
        ({"proc/self/cgroup": "4:memory:/x", "sys/fs/cgroup/memory/memory.limit_in_bytes": "7"}, 7),
    ],
)
def test_free_memory_minds_cgroups(tmp_path, files, free):
    for name, text in files.items():
        Path(tmp_path, name).parent.mkdir(parents=True, exist_ok=True)
        Path(tmp_path, name).write_text(text)
    assert min(cgroup_room(tmp_path), default=None) == free


def test_spilling_starts_by_itself_when_memory_is_short(monkeypatch):
    spills = []
    monkeypatch.setattr(buckets, "Spill", lambda: spills.append(1) or Spill())
    table, job = random_table(100_000, 1000, 10), job_of(2, 2)
    expected = flat(sums_of(job, table))
    assert not spills
    monkeypatch.setattr(budget, "free_memory", lambda: 0)
    assert flat(sums_of(job, table)) == expected
    assert spills


def test_a_limit_that_the_process_has_passed_already_is_reported():
    with pytest.warns(UserWarning, match="whole process"):
        assert budget.memory_budget(10**6).for_rows > 0


def test_a_unit_too_large_for_memory_holds_only_the_keys_that_it_may_keep(on_disk, monkeypatch):
    table = skewed("heavy unit, many groups", text=False)
    sizes, encode = [], disk.encode_column

    def watched(*arguments):
        column = encode(*arguments)
        sizes.append(len(column.values))
        return column

    monkeypatch.setattr(disk, "encode_column", watched)
    on_disk(job_of(3, 2, cap=6), table)
    assert max(sizes) <= 7
    on_disk(job_of(aggregates=(UNITS,)), table)
    assert max(sizes) == SIZE // 3
