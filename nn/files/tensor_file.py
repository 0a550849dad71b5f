"""The safetensors layout with a checksum, written and read a block at a time.

The safetensors package needs a second copy of each array in memory, and may abort without room.
A file is the header's length in 8 bytes, the header as JSON, and the arrays' little-endian bytes.
"""

from __future__ import annotations

import dataclasses
import json
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np

import autograd as ag

_BLOCK = 2**20  # bytes
_LONGEST_HEADER = 100_000_000  # bytes; other readers refuse more
_CODES = {np.dtype(bool): "BOOL"} | {
    dtype: f"{dtype.kind.upper()}{8 * dtype.itemsize}" for dtype in map(np.dtype, "bhiqBHIQefd")
}
_DTYPES = {code: np.dtype(dtype.name) for dtype, code in _CODES.items()}


def write(file: BinaryIO, arrays: Mapping[str, ag.Array], metadata: Mapping[str, str]) -> None:
    """Write arrays of any layout, and add their checksum to the metadata."""
    entries: dict[str, Any] = {}
    end = 0
    # The widest come first, so that every array is aligned for readers that map the file.
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):
        offsets = [end, end := end + array.nbytes]
        entries[name] = {
            "dtype": _CODES[array.dtype],
            "shape": array.shape,
            "data_offsets": offsets,
        }

    def header(checksum: str) -> bytes:
        whole = {"__metadata__": {**metadata, "sha256": checksum}, **entries}
        text = json.dumps(whole, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 8)
        if len(text) > _LONGEST_HEADER:
            raise ValueError(f"cannot save {len(arrays):,} arrays in one file: join or divide them")
        return len(text).to_bytes(8, "little") + text

    start = len(header("0" * 64))

    def written(name: str) -> Iterator[memoryview]:
        file.seek(start + entries[name]["data_offsets"][0])
        for block in _blocks(arrays[name]):
            contents = np.ascontiguousarray(block, block.dtype.newbyteorder("<")).ravel().data
            file.write(contents)
            yield contents

    checksum = _checksum(metadata, arrays, written)
    file.seek(0)
    file.write(header(checksum))


@dataclasses.dataclass
class StoredArray:
    """An array in an open file."""

    file: BinaryIO
    start: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def pieces(self) -> Iterator[bytes]:
        self.file.seek(self.start)
        for done in range(0, self.nbytes, _BLOCK):
            yield self.file.read(min(_BLOCK, self.nbytes - done))

    def read(self) -> bytes:
        self.file.seek(self.start)
        return self.file.read(self.nbytes)

    def read_into(self, destination: ag.Array) -> None:
        self.file.seek(self.start)
        for block in _blocks(destination):
            contents = self.file.read(block.size * self.dtype.itemsize)
            block[...] = np.frombuffer(contents, self.dtype.newbyteorder("<")).reshape(block.shape)


def read_header(file: BinaryIO) -> tuple[dict[str, str], dict[str, StoredArray]]:
    """The metadata and the arrays, which are known to fill the rest of the file exactly."""
    try:
        return _parsed_header(file)
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = f"{type(error).__name__}: {error!s:.200}"
        raise ValueError(f"it is truncated, damaged or no safetensors file ({cause})") from None


def _parsed_header(file: BinaryIO) -> tuple[dict[str, str], dict[str, StoredArray]]:
    size, length = os.fstat(file.fileno()).st_size, int.from_bytes(file.read(8), "little")
    if length > min(size - 8, _LONGEST_HEADER):
        raise ValueError("its header is cut short or too long")
    entries = json.loads(file.read(length).decode())
    metadata = entries.pop("__metadata__", {})
    if not all(isinstance(text, str) for text in metadata.values()):
        raise TypeError("its metadata is not all text")
    arrays, end = {}, 0
    for name, entry in sorted(entries.items(), key=lambda item: item[1]["data_offsets"]):
        shape = tuple(entry["shape"])
        if len(shape) > 64 or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"{name} has no proper shape")
        arrays[name] = StoredArray(file, 8 + length + end, shape, _DTYPES[entry["dtype"]])
        if entry["data_offsets"] != [end, end := end + arrays[name].nbytes]:
            raise ValueError(f"{name} is out of place")
    if 8 + length + end != size:
        raise ValueError(f"it has {size} bytes, and its header accounts for {8 + length + end}")
    return metadata, arrays


def verify(metadata: Mapping[str, str], arrays: Mapping[str, StoredArray]) -> None:
    if metadata.get("sha256") != _checksum(metadata, arrays, lambda name: arrays[name].pieces()):
        raise ValueError("it is damaged: its checksum does not match its contents")


def _checksum(
    metadata: Mapping[str, str],
    arrays: Mapping[str, ag.Array | StoredArray],
    contents: Callable[[str], Iterable[bytes | memoryview]],
) -> str:
    import hashlib

    digest = hashlib.sha256(metadata.get("structure", "").encode())  # where format 1 keeps it
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        for piece in contents(name):
            digest.update(piece)
    return digest.hexdigest()


def _blocks(array: ag.Array) -> Iterator[ag.Array]:
    """Small views that cover `array` in row-major order."""
    if array.nbytes <= _BLOCK:
        yield array
    elif rows := _BLOCK // (array.nbytes // len(array)):
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        for row in range(len(array)):
            yield from _blocks(array[row, ...])
