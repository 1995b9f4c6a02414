"""A container's limits, from files that stand in for the system's."""

import os
import tempfile
from types import SimpleNamespace

import psutil
import pytest

from dpfast import DataError
from dpfast.engine.backends import spill
from dpfast.runtime import threads
from dpfast.runtime.cgroups import cgroup_room, cpu_quotas
from dpfast.runtime.jit_cache import compile_note


def system(root, cgroup, files):
    named = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": cgroup, **named}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_shared_memory_is_not_free(tmp_path):
    new = {"memory.max": "2000", "memory.stat": "anon 100\nfile 1800\nshmem 1700\nshmem_thp 5"}
    old = {
        "memory/memory.limit_in_bytes": "2000",
        "memory/memory.stat": "shmem 9\ntotal_rss 100\ntotal_shmem 1700",
    }
    assert list(cgroup_room(system(tmp_path / "new", "0::/", new))) == [200]
    assert list(cgroup_room(system(tmp_path / "old", "4:memory:/", old))) == [200]


@pytest.mark.parametrize(
    ("cgroup", "files", "quotas"),
    [
        ("0::/a", {"a/cpu.max": "max 100000", "cpu.max": "150000 100000"}, [1.5]),
        (
            "2:cpu,cpuacct:/",
            {"cpu/cpu.cfs_quota_us": "50\n", "cpu/cpu.cfs_period_us": "100"},
            [0.5],
        ),
        ("2:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, []),
    ],
)
def test_cpu_quotas(tmp_path, cgroup, files, quotas):
    assert list(cpu_quotas(system(tmp_path, cgroup, files))) == quotas


def test_threads_keep_within_the_quota(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "_quota", lambda: 1.5)
    assert threads.usable_cores() == 2


def test_a_spill_into_memory_stops_before_memory_is_full(tmp_path, monkeypatch):
    mounts = [("/", "ext4"), (str(tmp_path), "tmpfs")]
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in mounts]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(spill, "free_memory", lambda: 10**6)
    with spill.Spill() as file, pytest.raises(DataError, match="itself kept in memory"):
        file.write(b"rows")


def test_the_note_says_why_kernels_are_not_kept(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "file"))
    assert "cannot be written (Not a directory)" in compile_note()
