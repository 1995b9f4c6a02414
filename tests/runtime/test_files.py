import os
import stat
import sys

import pytest

from dpfast.runtime.files import atomic_write, read_at


def write(path, content=b"new", **options):
    with atomic_write(path, **options) as file:
        file.write(content)


def contents(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_name_taken_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(FileExistsError), atomic_write(tmp_path / "key", replace=False):
        write(tmp_path / "key", b"first")
    assert contents(tmp_path) == {"key": b"first"}


def test_a_replaced_file_keeps_its_mode_unless_it_is_private(tmp_path):
    path = tmp_path / "a"
    path.touch()
    path.chmod(0o640)
    for private, mode in ((False, 0o640), (True, 0o600)):
        write(path, private=private)
        assert stat.S_IMODE(path.stat().st_mode) == mode


def test_the_file_and_then_its_folder_are_synced(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda fd: synced.append(stat.S_ISDIR(os.fstat(fd).st_mode)))
    write(tmp_path / "a")
    assert synced == [False, True]


def test_the_windows_forms_need_no_posix_call(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    for name in ("fchmod", "pread", "O_TMPFILE"):
        monkeypatch.delattr(os, name, raising=False)
    write(tmp_path / "a", replace=False)
    write(tmp_path / "a", b"0123456789")
    with (tmp_path / "a").open("rb") as file:
        assert read_at(file.fileno(), 3, 4) == b"456"
    assert list(contents(tmp_path)) == ["a"]
