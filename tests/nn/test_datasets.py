"""Reading IDX files and MNIST folders, and downloading from a server on loopback."""

import functools
import gzip
import hashlib
import http.server
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import platformdirs
import pytest
from numpy.testing import assert_array_equal

from nn import datasets

IMAGES = np.random.default_rng(0).integers(256, size=(3, 28, 28), dtype=np.uint8)
LABELS = np.array([7, 0, 9], np.uint8)


def header(*shape, code=8):
    return bytes([0, 0, code, len(shape)]) + np.array(shape, ">u4").tobytes()


def idx(array):
    return header(*array.shape) + array.tobytes()


FILES = dict(
    zip(datasets.MNIST_FILES, map(idx, [IMAGES, LABELS, IMAGES[:2], LABELS[:2]]), strict=True)
)


def write_folder(folder, rename=lambda name: f"{name}.gz", pack=gzip.compress):
    for name, contents in FILES.items():
        path = folder / rename(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(contents))


@pytest.mark.parametrize(
    ("rename", "pack"),
    [
        (str, bytes),
        (lambda name: f"{name}.gz", gzip.compress),
        (lambda name: f"{name}.gz", bytes),
        (lambda name: name.replace("-idx", ".idx"), bytes),
        (lambda name: f"MNIST/raw/{name}", bytes),
        (lambda name: f"{name}/{name.replace('-idx', '.idx')}", bytes),
    ],
)
def test_folders_as_people_have_them(rename, pack, tmp_path):
    write_folder(tmp_path, rename, pack)
    (x_train, y_train), (x_test, y_test) = datasets.mnist(str(tmp_path))
    assert_array_equal(x_train, IMAGES.reshape(3, 784) / np.float32(255), strict=True)
    assert_array_equal(y_train, LABELS.astype(np.int64), strict=True)
    assert (x_test.shape, y_test.shape) == ((2, 784), (2,))


def test_incomplete_or_mismatched_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="has no MNIST file train-images"):
        datasets.mnist(tmp_path)
    write_folder(tmp_path, str, bytes)
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(idx(LABELS))
    with pytest.raises(ValueError, match="not a label for each of the 2 images"):
        datasets.mnist(tmp_path)
    (tmp_path / "train-images-idx3-ubyte").write_bytes(idx(LABELS))
    with pytest.raises(ValueError, match="not 28 x 28 images"):
        datasets.mnist(tmp_path)


def test_a_file_of_the_wrong_shape_is_refused_by_its_header(tmp_path):
    write_folder(tmp_path, str, bytes)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(header(700_000_000))
    with pytest.raises(ValueError, match="not a label for each"):
        datasets.mnist(tmp_path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_large_file_is_read_right_after_its_check(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets, "_UNCHECKED_BYTES", 100)
    (tmp_path / "f").write_bytes(pack(idx(IMAGES)))
    assert_array_equal(datasets.read_idx(tmp_path / "f"), IMAGES)


def test_other_idx_types_are_big_endian(tmp_path):
    (tmp_path / "f").write_bytes(header(2, code=0x0D) + np.array([1.5, -2], ">f4").tobytes())
    assert_array_equal(datasets.read_idx(tmp_path / "f"), np.float32([1.5, -2]), strict=True)


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (b"", "truncated"),
        (idx(IMAGES)[:10], "truncated"),
        (idx(IMAGES)[:-1], "truncated: it has 2,351 of 2,352 bytes"),
        (gzip.compress(idx(IMAGES))[:-9], "truncated"),
        (gzip.compress(idx(IMAGES))[:-8] + bytes(8), "damaged gzip"),
        (b"<html>Not found</html>", "not an IDX file"),
        (header(2**32 - 1, 2**32 - 1, 2**32 - 1), "over the limit"),
        (header(0, 2**32 - 1, 2**32 - 1), "over the limit"),
        (header(10**6, 28, 28), "truncated"),
        (gzip.compress(idx(LABELS)) + gzip.compress(bytes(2**20)) * 2000, "more data than"),
        (gzip.compress(header(2**27)) + gzip.compress(bytes(2**20)) * 127, "truncated"),
        (gzip.compress(header(2**27)) + gzip.compress(bytes(2**20)) * 129, "more data than"),
        (gzip.compress(header(2**31)) + gzip.compress(bytes(2**20)) * 2048, "over the limit"),
        (gzip.compress(header(2**30)) + gzip.compress(bytes(2**20)) * 1000, "over the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_in_little_memory(contents, reason, tmp_path):
    (tmp_path / "bad").write_bytes(contents)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"bad .*{reason}"):
            datasets.read_idx(tmp_path / "bad")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("pack", [bytes, functools.partial(gzip.compress, mtime=0)])
def test_fuzzed_files_are_refused_or_read_right(pack, tmp_path):
    whole, rng, refused = pack(idx(IMAGES)), np.random.default_rng(0), 0
    for _ in range(300):
        damaged = bytearray(whole)
        # Without gzip's checksum, only damage to the header can be noticed.
        damaged[rng.integers(4, 16) if pack is bytes else rng.integers(len(whole))] ^= rng.integers(
            1, 256
        )
        (tmp_path / "f").write_bytes(damaged)
        try:
            assert_array_equal(datasets.read_idx(tmp_path / "f"), IMAGES)
        except ValueError:
            refused += 1
    assert refused > 290


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves small MNIST files in place of the mirror. Gives the list of requests made."""
    write_folder(tmp_path / "served")
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *arguments):
            requests.append(self.path)

    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01]).start()
        checksums = {name: hashlib.md5(contents).hexdigest() for name, contents in FILES.items()}
        monkeypatch.setattr(datasets, "MNIST_FILES", checksums)
        monkeypatch.setattr(datasets, "MNIST_URL", f"http://127.0.0.1:{httpd.server_port}/")
        monkeypatch.setattr(platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield requests
        httpd.shutdown()


def test_mnist_is_downloaded_once(server):
    for _ in range(2):
        assert_array_equal(datasets.mnist()[0][1], LABELS)
    assert len(server) == 4


def test_a_bad_download_is_not_kept(server, tmp_path):
    served = tmp_path / "served" / "train-labels-idx1-ubyte.gz"
    served.write_bytes(gzip.compress(idx(LABELS + 1)))
    with pytest.raises(ValueError, match="wrong checksum"):
        datasets.mnist()
    served.unlink()
    with pytest.raises(OSError, match=r"cannot download .*404.*name their folder"):
        datasets.mnist()
    write_folder(tmp_path / "served")
    assert_array_equal(datasets.mnist()[0][1], LABELS)


def test_the_checksums_are_those_of_mnist(mnist_folder):
    for name, checksum in datasets.MNIST_FILES.items():
        (path,) = [p for p in Path(mnist_folder).rglob(f"{name}*") if p.is_file()][:1]
        assert hashlib.md5(idx(datasets.read_idx(path))).hexdigest() == checksum
