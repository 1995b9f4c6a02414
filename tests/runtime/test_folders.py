import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dpfast import DataError
from dpfast.runtime.folders import write_folder

KILLED = """
import os, sys
from dpfast.runtime.folders import write_folder
left = int(sys.argv[2])
def count(event, arguments):
    global left
    if event in ("os.link", "os.rename", "os.mkdir") and (left := left - 1) < 0:
        os._exit(9)
sys.addaudithook(count)
write_folder(sys.argv[1], dict.fromkeys("ab", lambda file: file.write(b"killed")), nested=True)
"""


def write(path, content, **options):
    write_folder(path, dict.fromkeys("ab", lambda file: file.write(content)), **options)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_killed_write_leaves_no_draft_where_it_would_be_published(tmp_path):
    out = tmp_path / "out"
    for step in range(30):
        write(out / "1", b"old", nested=True)
        command = [sys.executable, "-c", KILLED, out / "1", str(step)]
        status = subprocess.run(command, check=False).returncode
        assert contents(out).keys() <= {"1/a", "1/b"}
        write(out / "2", b"next", nested=True)
        assert sorted(contents(tmp_path)) == ["out/1/a", "out/1/b", "out/2/a", "out/2/b"]
        assert len(set(contents(out / "1").values())) == 1
        assert not list(tmp_path.rglob(".*"))
        (out / "2/a").unlink()
        (out / "2/b").unlink()
        if status == 0:
            break
    assert (status, step > 4) == (0, True)


@pytest.mark.parametrize("can_rename", [True, False])
def test_a_folder_is_written_whole_or_stays_as_it_was(tmp_path, monkeypatch, can_rename):
    out, rename = tmp_path / "out", Path.rename

    def at_a_mount_point(source, target):
        if out in (source, target):
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        return rename(source, target)

    def full(file):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    if not can_rename:
        monkeypatch.setattr(Path, "rename", at_a_mount_point)
    write(out, b"old")
    with pytest.raises(DataError, match=r"out.b: the disk is full"):
        write_folder(out, {"a": lambda file: file.write(b"new"), "b": full})
    assert contents(tmp_path) == {"out/a": b"old", "out/b": b"old"}
    write(out, b"new")
    assert contents(tmp_path) == {"out/a": b"new", "out/b": b"new"}


def test_a_folder_with_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(DataError, match=r"destroy thesis\.txt"):
        write(tmp_path, b"")
