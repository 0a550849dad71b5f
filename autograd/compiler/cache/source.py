"""The source files of `autograd`, which say what version of it has made an entry of the cache.

The compiler is imported on use, so an upgrade or an edit can leave a process with code of two
versions. The files are looked at as the package is imported, to tell.
"""

from __future__ import annotations

import functools
import os
import sys
from time import monotonic

_PACKAGE = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))  # all of `autograd`


def _files() -> list[str]:
    return sorted(
        os.path.join(folder, name)
        for folder, _, names in os.walk(_PACKAGE)
        for name in names
        if name.endswith(".py") and name[:-3].isidentifier()  # not an editor's lock file
    )


def _stamps(files: list[str]) -> list[tuple[int, int, int]] | None:
    try:  # a copy may keep the mtime, and on Windows an edit keeps the ctime
        return [(x.st_size, x.st_mtime_ns, x.st_ctime_ns) for x in map(os.stat, files)]
    except OSError:
        return None


_FILES = _files()
_STAMPS = _stamps(_FILES)


def _is_unchanged() -> bool:
    """Not in an application that was packed without the files."""
    return bool(_STAMPS) and _stamps(_FILES) == _STAMPS


@functools.lru_cache(1)
def _was_unchanged_at(modules: int, second: int) -> bool:
    return _is_unchanged()


def is_as_imported() -> bool:
    """Whether all the code that has been loaded is that of the files as they first were.

    A changed file does no harm until it is read. So the files, which are hundreds, are looked at
    again only after an import, or in a new second, since a notebook may have reloaded one.
    """
    return _was_unchanged_at(len(sys.modules), int(monotonic()))


def text() -> bytes | None:
    """All the files, if none has changed."""
    parts = []
    try:
        for name in _FILES:
            with open(name, "rb", buffering=0) as file:
                parts.append(file.read())
    except OSError:
        return None
    return b"".join(parts) if _is_unchanged() else None
