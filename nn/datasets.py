"""Data sets. MNIST is by Yann LeCun and Corinna Cortes (CC BY-SA 3.0)."""

from __future__ import annotations

import math
import os
import sys
from pathlib import Path
from typing import IO, TypeAlias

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
    images, labels = read_idx(image_path), read_idx(label_path)
    if images.shape[1:] != (28, 28) or images.dtype != np.uint8 or not images.size:
        raise ValueError(f"{image_path} holds {images.dtype} {images.shape}, not 28 x 28 images")
    if labels.shape != images.shape[:1] or labels.dtype != np.uint8:
        raise ValueError(
            f"{label_path} holds {labels.dtype} {labels.shape}, "
            f"not a label for each of the {len(images)} images"
        )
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
    import gzip
    import zlib

    with open(path, "rb") as file:
        compressed = file.peek(2)[:2] == b"\x1f\x8b"  # browsers unpack files and keep the name
        try:
            return _parse_idx(gzip.GzipFile(fileobj=file) if compressed else file)  # type: ignore[arg-type]
        except EOFError:
            raise ValueError(f"{path} is truncated: its gzip stream ends early") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file: {error}") from None
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None


def _parse_idx(file: IO[bytes]) -> ag.Array:
    magic = _read_exactly(file, 4, "header")
    if magic[:2] != b"\0\0" or magic[2] not in _IDX_DTYPES or not 1 <= magic[3] <= 32:
        raise ValueError(f"is not an IDX file: it begins with {bytes(magic)!r}")
    dtype = np.dtype(_IDX_DTYPES[magic[2]])
    shape = tuple(np.frombuffer(_read_exactly(file, 4 * magic[3], "sizes"), ">u4").tolist())
    if math.prod(size or 1 for size in shape) * dtype.itemsize > MAX_IDX_BYTES:
        raise ValueError(f"declares the shape {shape}, over the limit of {MAX_IDX_BYTES:,} bytes")
    contents = _read_exactly(file, math.prod(shape) * dtype.itemsize, "data")
    if file.read(1):  # reaching the end also makes gzip verify its checksum
        raise ValueError(f"has more data than its shape {shape} declares")
    return np.frombuffer(contents, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def _read_exactly(file: IO[bytes], count: int, what: str) -> bytearray:
    """Read in pieces, so that memory follows what the file holds and not what it claims."""
    contents = bytearray()
    while len(contents) < count:
        piece = file.read(min(count - len(contents), 2**22))
        if not piece:
            raise ValueError(f"is truncated: it has {len(contents):,} of {count:,} bytes of {what}")
        contents += piece
    return contents
