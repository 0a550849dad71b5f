"""Data sets. MNIST is by Yann LeCun and Corinna Cortes (CC BY-SA 3.0)."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np

import autograd as ag

Examples: TypeAlias = tuple[ag.Array, ag.Array]

MNIST_URL = "https://ossci-datasets.s3.amazonaws.com/mnist/"
#: The MD5 of each file once decompressed. Copies of the gzip files differ in their headers.
MNIST_FILES = {
    "train-images-idx3-ubyte": "6bbc9ace898e44ae57da46a324031adb",
    "train-labels-idx1-ubyte": "a25bea736e30d166cdddb491f175f624",
    "t10k-images-idx3-ubyte": "2646ac647ad5339dbf082846283269ea",
    "t10k-labels-idx1-ubyte": "27ae3e4e09519cfbb04c329615203637",
}
MAX_IDX_BYTES = 800_000_000  # a million images; MNIST has 60,000
_UNCHECKED_BYTES = 50_000_000  # MNIST fits, and so is decompressed only once
_IDX_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_SUBFOLDERS = ("", "raw", "MNIST/raw", "FashionMNIST/raw")


def mnist(folder: str | os.PathLike[str] | None = None) -> tuple[Examples, Examples]:
    """(x_train, y_train), (x_test, y_test): float32 rows of 784 in [0, 1], and int64 labels.

    `folder` holds the four IDX files, gzipped or not; Fashion-MNIST's will do too. Without a
    folder, they are downloaded once into the user's cache.
    """
    if folder is None:
        paths = [_download(name) for name in MNIST_FILES]
    else:
        paths = [_find(Path(folder).expanduser(), name) for name in MNIST_FILES]
    return _examples(paths[0], paths[1]), _examples(paths[2], paths[3])


def _examples(image_path: Path, label_path: Path) -> Examples:
    with _opened(image_path) as file:
        dtype, shape = _read_header(file)
        if shape[1:] != (28, 28) or dtype != np.uint8 or not shape[0]:
            raise ValueError(f"holds {dtype} {shape}, not 28 x 28 images")
        images = _read_data(file, dtype, shape)
    with _opened(label_path) as file:
        dtype, shape = _read_header(file)
        if shape != images.shape[:1] or dtype != np.uint8:
            raise ValueError(
                f"holds {dtype} {shape}, not a label for each of the {len(images)} images"
            )
        labels = _read_data(file, dtype, shape)
    return np.divide(images.reshape(-1, 784), 255, dtype=np.float32), labels.astype(np.int64)


def _find(folder: Path, name: str) -> Path:
    spellings = [stem + end for stem in (name, name.replace("-idx", ".idx")) for end in ("", ".gz")]
    # Some archives unpack each file into a folder of its own name.
    for subfolder in (*_SUBFOLDERS, name):
        for spelling in spellings:
            if (folder / subfolder / spelling).is_file():
                return folder / subfolder / spelling
    raise FileNotFoundError(f"{folder} has no MNIST file {name} or {name}.gz")


def _download(name: str) -> Path:
    import hashlib

    import platformdirs
    import pooch

    cache = platformdirs.user_cache_path("gradtable") / "mnist"
    url, bar = f"{MNIST_URL}{name}.gz", sys.stderr is not None and sys.stderr.isatty()
    path = cache / f"{name}.gz"
    try:
        # Not pooch.retrieve, which advises users to pin the checksum of the compressed file.
        pooch.create(cache, MNIST_URL, registry={path.name: None}).fetch(path.name, progressbar=bar)
    except OSError as error:
        raise OSError(
            f"cannot download {url} ({error}). With a copy of the MNIST files, name their folder"
        ) from None
    try:
        array = read_idx(path)
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        digest = hashlib.md5(header, usedforsecurity=False)
        digest.update(array.data)
        if digest.hexdigest() != MNIST_FILES[name]:
            raise ValueError(f"{path} has the wrong checksum")
    except ValueError as error:
        path.unlink(missing_ok=True)
        raise ValueError(f"{error}. It was removed, and the next call downloads it again") from None
    return path


def read_idx(path: str | os.PathLike[str]) -> ag.Array:
    """The array in an IDX file, gzipped or not, of at most `MAX_IDX_BYTES` bytes."""
    with _opened(path) as file:
        return _read_data(file, *_read_header(file))


@contextlib.contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """The file's contents, unpacked. Errors from reading them get its name."""
    import gzip
    import zlib

    with open(os.fspath(path), "rb") as file:
        compressed = file.peek(2)[:2] == b"\x1f\x8b"  # browsers unpack files and keep the name
        try:
            yield gzip.GzipFile(fileobj=file) if compressed else file  # type: ignore[misc]
        except EOFError:
            raise ValueError(f"{path} is truncated: its gzip stream ends early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file: {error}") from None
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None


def _read_header(file: IO[bytes]) -> tuple[np.dtype[Any], tuple[int, ...]]:
    magic = b"".join(_pieces(file, 4, "header"))
    if magic[:2] != b"\0\0" or magic[2] not in _IDX_DTYPES or not 1 <= magic[3] <= 32:
        raise ValueError(f"is not an IDX file: it begins with {magic!r}")
    dtype = np.dtype(_IDX_DTYPES[magic[2]])
    sizes = b"".join(_pieces(file, 4 * magic[3], "sizes"))
    shape = tuple(np.frombuffer(sizes, ">u4").tolist())
    if math.prod(size or 1 for size in shape) * dtype.itemsize > MAX_IDX_BYTES:
        raise ValueError(f"declares the shape {shape}, over the limit of {MAX_IDX_BYTES:,} bytes")
    return dtype, shape


def _read_data(file: IO[bytes], dtype: np.dtype[Any], shape: tuple[int, ...]) -> ag.Array:
    count = math.prod(shape) * dtype.itemsize

    def pieces() -> Iterator[bytes]:
        yield from _pieces(file, count, "data")
        if file.read(1):  # reaching the end also makes gzip verify its checksum
            raise ValueError(f"has more data than its shape {shape} declares")

    if count > _UNCHECKED_BYTES:  # a first pass keeps nothing, so a bad file costs no memory
        start = file.tell()
        for _ in pieces():
            pass
        file.seek(start)
    contents = bytearray()
    for piece in pieces():
        contents += piece
    return np.frombuffer(contents, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _pieces(file: IO[bytes], count: int, what: str) -> Iterator[bytes]:
    """Exactly `count` bytes, so that memory follows what the file holds and not what it claims."""
    done = 0
    while done < count:
        piece = file.read(min(count - done, 2**20))
        if not piece:
            raise ValueError(f"is truncated: it has {done:,} of {count:,} bytes of {what}")
        done += len(piece)
        yield piece
