"""Whatever a user passes as data, opened as parts."""

import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from dpfast.tables.readers.copies import (
    refuse_changed_copies,
    refuse_copies_by_content,
    refuse_copies_by_name,
)
from dpfast.tables.readers.file_parts import file_part
from dpfast.tables.readers.files import spooled
from dpfast.tables.readers.folders import find_files
from dpfast.tables.readers.frames import frame_part
from dpfast.tables.readers.parts import Part, ReadRequest, refuse_skip_rows

LARGE_BYTES = 1 << 24


def open_parts(data: Any, request: ReadRequest, cleanup: ExitStack) -> tuple[list[Part], list[str]]:
    """Return the parts of the data, and the paths of those that are files."""
    encoding = request.options.encoding
    paths = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(paths, Iterator) and not hasattr(data, "read") and not hasattr(data, "schema"):
        paths = list(paths)  # such as Path.glob()
    if isinstance(paths, list | tuple | set) and all(
        isinstance(path, str | os.PathLike) for path in paths
    ):
        files = find_files(list(paths), cleanup, encoding)
        named = {str(Path(os.path.expanduser(path))) for path in paths}  # noqa: PTH111
    elif hasattr(data, "read") and hasattr(data, "closed"):
        files = [spooled(str(getattr(data, "name", "the stream")), data, cleanup, encoding)]
        named = set()
    else:
        refuse_skip_rows(request.options, "a data frame")
        return [frame_part(data, request)], []
    request = replace(request, is_large=sum(file.size for file in files) >= LARGE_BYTES)
    refuse_copies_by_name(files, named)
    parts = [file_part(file, request) for file in files]
    refuse_copies_by_content(files, parts, named)
    refuse_changed_copies(files, parts, named)
    return parts, [file.name for file in files]
