"""Files that appear whole or not at all, and calls that differ on Windows."""

import errno
import glob
import os
import secrets
import stat
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from dpfast.errors import DataError, ParameterError

PathLike: TypeAlias = str | os.PathLike[str]

DRAFTS = f".dpfast-{'[0-9a-f]' * 16}.tmp"  # the names that `draft_beside` gives
_NO_SPACE = {errno.ENOSPC, errno.EFBIG, errno.EDQUOT}
_seeking = threading.Lock()


def check_writable(path: PathLike) -> None:
    """Raise now what `atomic_write` would raise after the work is done."""
    target = Path(path).resolve()
    if target.is_dir():
        raise DataError(f"{path} is a folder. Name a file to write.")
    if not target.parent.is_dir():
        raise DataError(f"Cannot write {path}: there is no folder {target.parent}.")
    if target.exists() and not target.is_file():
        raise DataError(f"Cannot write {path}: it is not a regular file.")
    if os.path.ismount(target):
        raise DataError(f"Cannot replace {path}: it is a mount point. Mount its folder instead.")
    if not os.access(target.parent, os.W_OK | os.X_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise DataError(f"Cannot write {path}: permission denied. Choose another place.")


@contextmanager
def atomic_write(
    path: PathLike,
    *,
    replace: bool = True,
    private: bool = False,
    before_naming: Callable[[], object] | None = None,
) -> Iterator[BinaryIO]:
    """Give a file that is on disk as `path` once the block ends without an error.

    On Linux it has no name until then, so even a killed process leaves nothing behind. Without
    `replace`, a name that is taken raises FileExistsError. Only its owner reads a `private` file.
    `before_naming` runs once every byte is on disk. If it raises, the file never appears.
    """
    if not replace and os.path.lexists(path):
        raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
    check_writable(path)
    target = Path(path).resolve()
    draft = draft_beside(target)
    mode = 0o600 if private else 0o666
    with naming_full_disk(path):
        nameless = _open_nameless(target.parent, mode)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
        descriptor = os.open(draft, flags, mode) if nameless is None else nameless
        try:
            try:
                if private:
                    _restrict_on_windows(draft)
                elif sys.platform != "win32":
                    with suppress(OSError):
                        os.fchmod(descriptor, stat.S_IMODE(target.stat().st_mode))
                # The descriptor outlives the file object, which some writers close.
                with os.fdopen(descriptor, "wb", closefd=False) as file:
                    yield file
                os.fsync(descriptor)
                if before_naming is not None:
                    before_naming()
                is_named = nameless is not None and _link(nameless, target, draft)
            finally:
                os.close(descriptor)
            if not is_named:
                (os.replace if replace else _claim)(draft, target)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(target.parent)


def refuse_overwriting(
    targets: Iterable[PathLike | None], sources: Sequence[PathLike | None]
) -> None:
    """A source may be a file, a folder or a pattern."""
    for target in filter(None, targets):
        if not Path(target).exists():
            continue
        path = Path(target).resolve()
        for source in filter(None, sources):
            pattern = os.path.expanduser(source)  # noqa: PTH111
            for match in (pattern, *glob.glob(pattern, recursive=True)):  # noqa: PTH207
                if Path(match).exists() and any(p.samefile(match) for p in (path, *path.parents)):
                    raise ParameterError(f"Writing {target} would destroy an input. Name another.")


@contextmanager
def naming_full_disk(path: object) -> Iterator[None]:
    """Turn the system's error for a full disk, which names no file, into one that does."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_SPACE:
            raise
        raise DataError(
            f"Cannot write {path}: the disk is full, or the file is over a size limit. "
            "Free some space, or choose another place."
        ) from None


def read_at(descriptor: int, size: int, offset: int) -> bytes:
    """Read up to `size` bytes from `offset`. Threads may share the descriptor.

    On Windows this moves the file's position: seek before the next write.
    """
    if sys.platform != "win32":
        return os.pread(descriptor, size, offset)
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


def draft_beside(target: Path) -> Path:
    return target.with_name(f".dpfast-{secrets.token_hex(8)}.tmp")


def _open_nameless(folder: Path, mode: int) -> int | None:
    if sys.platform == "linux" and Path("/proc/self/fd").is_dir():
        with suppress(OSError):
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def _link(nameless: int, target: Path, draft: Path) -> bool:
    """Give a file the target's name. If that is taken, give it the draft's and return False."""
    # Any src_dir_fd makes Python call linkat, which alone follows the link.
    source = f"/proc/self/fd/{nameless}"
    try:
        os.link(source, target, src_dir_fd=nameless)
    except FileExistsError:
        os.link(source, draft, src_dir_fd=nameless)
        return False
    return True


def _claim(draft: Path, target: Path) -> None:
    """Give the draft its name, or raise FileExistsError."""
    try:
        os.link(draft, target)
    except OSError:
        # Some file systems have no hard links. Creating the name still fails if it is taken.
        target.touch(0o600, exist_ok=False)
        draft.replace(target)


def sync_folder(folder: Path) -> None:
    """Put a new name on disk. Windows has no such call, and some file systems refuse it."""
    if sys.platform != "win32":
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _restrict_on_windows(path: Path) -> None:
    """Windows ignores the mode of a new file, so grant access to its owner (S-1-3-4) alone."""
    if sys.platform == "win32":
        import subprocess

        program = Path(os.environ["SYSTEMROOT"], "System32", "icacls.exe")
        rights = ["/inheritance:r", "/grant:r", "*S-1-3-4:F"]
        subprocess.run([program, path, *rights], check=True, capture_output=True)
