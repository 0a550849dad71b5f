"""Machine code kept on disk, so that a second run of a program starts without compiling.

An entry is named by the hash of all that went into it, and begins with a checksum, because
loading damaged code would crash. Any failure here only costs a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import uuid
from pathlib import Path

import platformdirs

MAX_BYTES = 256 * 2**20
_SHELVES = 256  # subfolders, each bounded by itself, so that no write lists the whole cache


def _path(key: str) -> Path:
    folder = os.environ.get("GRADTABLE_CACHE") or platformdirs.user_cache_dir("gradtable")
    name = hashlib.sha256(key.encode()).hexdigest()
    return Path(folder, "code", name[:2], name[2:])


def _checksum(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def load(key: str) -> bytes | None:
    path = _path(key)
    try:
        entry = path.read_bytes()
    except OSError:
        return None
    checksum, code = entry[:32], entry[32:]
    return code if checksum == _checksum(path, code) else None


def store(key: str, code: bytes) -> None:
    path = _path(key)
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _make_room(path.parent, len(code))
        # Written aside and renamed, so that no reader or other writer meets half an entry.
        # A draft left by a killed writer ages out like any entry.
        draft = path.with_name(uuid.uuid4().hex)
        try:
            draft.write_bytes(_checksum(path, code) + code)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def _make_room(shelf: Path, needed: int) -> None:
    entries = [(entry.stat(), entry) for entry in shelf.iterdir()]
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        needed += max(status.st_size, 4096)
        if needed > MAX_BYTES // _SHELVES:
            entry.unlink()
