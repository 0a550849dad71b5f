"""Saving and loading: one safetensors file, with the structure as JSON in its metadata."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

import autograd as ag
from nn import activations, init, layers, optim, schedules
from nn.data import Batches
from nn.encoding import Standardize
from nn.history import History
from nn.models import MLP, Sequential
from nn.module import Module, parts
from nn.scoring import METRICS
from nn.train import Trainer

Path: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "gradtable", 1

#: What files may name. These names, and the attributes of these classes, are the file format: an
#: attribute added later needs a default on its class, which is what older files will get.
_NAMED: list[Any] = [
    *(Module, Sequential, MLP, Standardize, activations.PReLU, activations.Maxout),
    *(layers.Dense, layers.Dropout, layers.LayerNorm, layers.RadialBasis),
    *(optim.Optimizer, optim.SGD, optim.Adagrad, optim.RMSProp, optim.Adadelta),
    *(optim.Adam, optim.AdamW, Trainer, Batches, History),
    *(schedules.Schedule, schedules.FunctionSchedule, schedules.CompoundDecay),
    *(schedules.InverseTimeDecay, schedules.ExponentialDecay, schedules.CosineDecay),
    *(activations.linear, activations.leaky_relu, activations.hard_tanh),
    *(activations.elu, activations.gelu, activations.silu),
    *METRICS.values(),
    *init.INITIALISERS.values(),
]
KNOWN = {f"nn.{thing.__name__}": thing for thing in _NAMED}


def save(thing: Any, path: Path, custom: Mapping[str, Any] | None = None) -> None:
    """Write a model, a trainer with its whole state, graph nodes, or containers of them.

    Your own functions and classes are stored by name only. `custom` gives them other names than
    their `__name__`, which lambdas need. If saving fails, an older file at `path` is untouched.
    Of the ranks of a trainer with a communicator, only rank 0 writes.
    """
    import safetensors.numpy

    if isinstance(thing, str | os.PathLike):
        raise TypeError("save takes the thing first and the path second")
    if any(isinstance(part, Trainer) and part.rank for _, part in parts(thing)):
        return
    data, arrays = ag.to_data(thing, KNOWN, custom)
    structure = json.dumps(data, separators=(",", ":"), allow_nan=False)
    metadata = {"format": FORMAT, "version": str(VERSION), "structure": structure}
    metadata["sha256"] = _checksum(structure, arrays)
    write_atomically(path, safetensors.numpy.save(arrays, metadata))


def load(path: Path, custom: Any = None) -> Any:
    """Read what `save` wrote. No code from the file is run.

    `custom` passes back your own functions and classes: a list, or a mapping from their names.
    """
    try:
        structure, arrays = _read(path)
        return ag.from_data(json.loads(structure), arrays, KNOWN, custom)
    except RecursionError:
        raise ValueError(f"cannot load {path}: its structure is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _read(path: Path) -> tuple[str, dict[str, ag.Array]]:
    import safetensors

    # For Python's own errors about missing files and permissions.
    open(os.fspath(path), "rb").close()
    try:
        with safetensors.safe_open(path, framework="np", backend="pread") as file:
            metadata = file.metadata() or {}
            _check_format(metadata)
            arrays = file.get_tensors()
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(f"it is truncated, damaged or no safetensors file ({error})") from None
    structure = metadata.get("structure", "")
    if metadata.get("sha256") != _checksum(structure, arrays):
        raise ValueError("it is damaged: its checksum does not match its contents")
    return structure, arrays


def _check_format(metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise ValueError("it is a safetensors file, but not one that nn.save wrote")
    version = metadata.get("version", "")
    if not version.isdecimal() or int(version) < 1:
        raise ValueError(f"it is damaged: {version!r:.40} is not a format version")
    if int(version) > VERSION:
        raise ValueError(
            f"it has the newer format {version}, and this release reads formats up to {VERSION}: "
            "upgrade gradtable"
        )


def _checksum(structure: str, arrays: Mapping[str, ag.Array]) -> str:
    import hashlib

    digest = hashlib.sha256(structure.encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).ravel().data)
    return digest.hexdigest()


def write_atomically(path: Path, contents: bytes) -> None:
    # Not safetensors' own writer, whose files only their owner can read.
    target = os.path.realpath(path)  # a link keeps pointing at the file
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"cannot save to {path}: it is not a regular file")
    temporary = os.path.join(os.path.dirname(target), f".saving-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                os.chmod(temporary, os.stat(target).st_mode)
            file.write(contents)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
