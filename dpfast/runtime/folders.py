"""Folders of results: written whole, by one process at a time, with no draft among them."""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeAlias

from dpfast.errors import DataError
from dpfast.runtime.files import (
    DRAFTS,
    PathLike,
    atomic_write,
    draft_beside,
    naming_full_disk,
    sync_folder,
)

Writers: TypeAlias = Mapping[str, Callable[[BinaryIO], object]]


def check_folder(path: PathLike, names: Collection[str], *, replace: bool = True) -> None:
    """Raise now what `write_folder` would raise after the work is done."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_dir():
        raise DataError(f"{path} is a file. Name a folder to write.")
    held = {entry.name for entry in target.glob("*") if not entry.match(DRAFTS)}
    if os.path.ismount(target):
        held.discard("lost+found")
    if others := sorted(held - set(names)):
        raise DataError(
            f"Writing the folder {path} would destroy {others[0]}, which is in it. "
            "Move that away, or name another folder."
        )
    if held and not replace:
        raise FileExistsError(path)
    nearest = next(folder for folder in (target, *target.parents) if os.path.lexists(folder))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise DataError(f"Cannot write {path}: {nearest} is not a writable folder.")


def write_folder(
    path: PathLike, writers: Writers, *, replace: bool = True, nested: bool = False
) -> None:
    """Make a folder with a file for each writer. It replaces only a folder of these same files.

    Without `replace`, a folder that has any of them raises FileExistsError. `nested` says that the
    folder above is published too, so that the draft must lie outside that one.
    """
    check_folder(path, writers, replace=replace)
    target = Path(os.path.realpath(path))
    with naming_full_disk(path):
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(target.parent):
            work = _work_folder(target, nested)
            _clear(target, work)
            try:
                check_folder(path, writers, replace=replace)
                if not _swap_in(target, work, writers, path):
                    _fill(target, writers, path)
            finally:
                _clear(target, work)


def clear_drafts(path: PathLike, *, nested: bool = False) -> None:
    """Remove what a `write_folder` left when it was killed."""
    target = Path(os.path.realpath(path))
    if target.parent.is_dir():
        with _locked(target.parent):
            _clear(target, _work_folder(target, nested))


def _work_folder(target: Path, nested: bool) -> Path:
    """Its name is fixed, so that the next run finds it."""
    published = target.parent if nested else target
    tag = hashlib.sha256(os.fsencode(published.name)).hexdigest()[:16]
    return published.parent / f".dpfast-{tag}.work"


def _clear(target: Path, work: Path) -> None:
    with suppress(OSError):
        for old in work.glob("old/*"):  # moved aside, and perhaps never replaced
            if not (target.parent / old.name).exists():
                old.rename(target.parent / old.name)
    for folder in (work, *target.parent.glob(DRAFTS)):
        shutil.rmtree(folder, ignore_errors=True)
    for file in target.glob(DRAFTS):
        with suppress(OSError):
            file.unlink()


def _swap_in(target: Path, work: Path, writers: Writers, shown: PathLike) -> bool:
    """Fill a draft and rename it. Return False where no rename can, as at a mount point."""
    if os.path.ismount(target):
        return False
    draft = work / "new"
    try:
        (work / "old").mkdir(parents=True)
        # Made beside the target, it inherits the right group and access list.
        empty = draft_beside(target)
        empty.mkdir()
        empty.rename(draft)
    except OSError:
        return False
    for name, write in writers.items():
        _fill(draft, {name: write}, shown)
    try:
        if target.exists():
            shutil.copymode(target, draft)
            target.rename(work / "old" / target.name)
        draft.rename(target)
    except OSError:
        _clear(target, work)
        return False
    sync_folder(target.parent)
    return True


def _fill(folder: Path, writers: Writers, shown: PathLike) -> None:
    """No file gets its name until all are on disk and the earlier ones are gone."""
    folder.mkdir(exist_ok=True)
    with ExitStack() as unnamed:
        for name, write in writers.items():
            file = unnamed.enter_context(atomic_write(folder / name))
            with naming_full_disk(Path(shown, name)):
                write(file)
                file.flush()
                os.fsync(file.fileno())
        for name in writers:
            (folder / name).unlink(missing_ok=True)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Wait for other writers in a folder. The system frees the lock of a process that dies."""
    with ExitStack() as held:
        # Some network file systems have no locks.
        with suppress(OSError):
            if sys.platform == "win32":
                while True:
                    with suppress(FileExistsError):
                        flags = os.O_CREAT | os.O_EXCL | os.O_TEMPORARY
                        held.callback(os.close, os.open(folder / ".dpfast.lock", flags))
                        break
                    time.sleep(0.05)
            else:
                import fcntl

                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
