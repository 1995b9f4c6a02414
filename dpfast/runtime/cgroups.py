"""A container's limits. The system reports the whole machine, but enforces these."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def cgroup_room(root: Path) -> Iterator[int]:
    """Yield the bytes that each enclosing cgroup still allows."""
    for folder, is_unified in _folders(root, "memory"):
        limit = folder / ("memory.max" if is_unified else "memory.limit_in_bytes")
        # What the system cannot drop. Shared memory includes the files on tmpfs.
        held = ("anon", "shmem") if is_unified else ("total_rss", "total_shmem")
        with suppress(OSError, ValueError):  # No such level here, or its limit is "max".
            yield int(limit.read_text()) - _sum_of(folder / "memory.stat", held)


def cpu_quotas(root: Path) -> Iterator[float]:
    """Yield the cores' worth of time that each enclosing cgroup allows."""
    for folder, is_unified in _folders(root, "cpu"):
        names = ["cpu.max"] if is_unified else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = (int(w) for name in names for w in (folder / name).read_text().split())
            if quota > 0:
                yield quota / period


def _folders(root: Path, controller: str) -> Iterator[tuple[Path, bool]]:
    """Yield this process's cgroup and those above it, each with whether it is of version 2."""
    try:
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            own = Path(path.lstrip("/"))
            yield from ((mount / level, not controllers) for level in (own, *own.parents))


def _sum_of(path: Path, names: tuple[str, ...]) -> int:
    try:
        fields = [line.split() for line in path.read_text().splitlines()]
    except OSError:
        return 0
    return sum(int(field[1]) for field in fields if field and field[0] in names)
