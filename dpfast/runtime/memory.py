"""How much memory this process has, and may still take."""

import re
from pathlib import Path

from dpfast.errors import ParameterError
from dpfast.parameters import whole
from dpfast.runtime.cgroups import cgroup_room


def checked_memory_limit(limit: object) -> int | None:
    """Return bytes, from a number or from text such as "2GB" or "512MiB"."""
    if limit is None:
        return None
    size = _parsed(limit) if isinstance(limit, str) else whole(limit, "memory_limit")
    if size < 10**6:
        raise ParameterError(
            f'memory_limit must be at least 1 MB, not {limit!r}. Give a unit, as in "2GB".'
        )
    return size


def _parsed(limit: str) -> int:
    found = re.fullmatch(r"\s*(\d{1,18}(?:\.\d+)?)\s*(?:([kmgt])(i?))?b?\s*", limit.lower())
    if not found:
        raise ParameterError(f'memory_limit must be bytes, or text such as "2GB", not {limit!r}.')
    power = " kmgt".index(found[2] or " ")
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


def resident_memory() -> int:
    import psutil

    return psutil.Process().memory_info().rss


def free_memory() -> int:
    """Return the least of what the machine has free and what each enclosing cgroup still allows."""
    import psutil

    return min([psutil.virtual_memory().available, *cgroup_room(Path("/"))])


def is_in_memory(folder: str) -> bool:
    """Whether the files in a folder take memory, as on tmpfs."""
    import psutil

    path = Path(folder).resolve()
    holding = [m for m in psutil.disk_partitions(all=True) if path.is_relative_to(m.mountpoint)]
    # Of two mounts in one place, the later hides the earlier.
    nearest = max(reversed(holding), key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is not None and nearest.fstype in ("tmpfs", "ramfs")
