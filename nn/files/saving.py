"""Saving and loading: one safetensors file, with the structure as JSON beside the arrays."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO, TypeAlias

import numpy as np

import autograd as ag
from nn import init
from nn.data.rows import Batches
from nn.files import tensor_file
from nn.layers import activations, basic
from nn.layers.encoding import Standardize
from nn.layers.models import MLP, Sequential
from nn.layers.module import Module
from nn.layers.parts import parts
from nn.optim import optimizers, schedules
from nn.training.history import History
from nn.training.scoring import METRICS
from nn.training.stopping import Stopping
from nn.training.trainer import Trainer

Path: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "gradtable", 2

#: What files may name. These names, and the attributes of these classes, are the file format: an
#: attribute added later needs a default on its class, which is what older files will get.
_NAMED: list[Any] = [
    *(Module, Sequential, MLP, Standardize, activations.PReLU, activations.Maxout),
    *(basic.Dense, basic.Dropout, basic.LayerNorm, basic.RadialBasis),
    *(
        optimizers.Optimizer,
        optimizers.SGD,
        optimizers.Adagrad,
        optimizers.RMSProp,
        optimizers.Adadelta,
    ),
    *(optimizers.Adam, optimizers.AdamW, Trainer, Batches, History, Stopping),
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
    if isinstance(thing, str | os.PathLike):
        raise TypeError("save takes the thing first and the path second")
    if any(isinstance(part, Trainer) and part.rank for _, part in parts(thing)):
        return
    data, arrays = ag.to_data(thing, KNOWN, custom, copy=False)
    structure = json.dumps(data, separators=(",", ":"), allow_nan=False).encode()
    # Among the arrays, because safetensors limits the size of its metadata.
    arrays["structure"] = np.frombuffer(structure, np.uint8)
    with _replacing(path) as file:
        tensor_file.write(file, arrays, {"format": FORMAT, "version": str(VERSION)})


def load(path: Path, custom: Any = None) -> Any:
    """Read what `save` wrote. No code from the file is run.

    `custom` passes back your own functions and classes: a list, or a mapping from their names.
    """
    try:
        with open(os.fspath(path), "rb") as file:
            metadata, arrays = tensor_file.read_header(file)
            version = _version(metadata)
            tensor_file.verify(metadata, arrays)
            if version == 1:
                data = json.loads(metadata.get("structure", ""))
            else:
                data = json.loads(arrays["structure"].read() if "structure" in arrays else "")
            return ag.from_data(data, arrays, KNOWN, custom)
    except RecursionError:
        raise ValueError(f"cannot load {path}: its structure is nested too deeply") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _version(metadata: Mapping[str, str]) -> int:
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
    return int(version)


def write_atomically(path: Path, contents: bytes) -> None:
    with _replacing(path) as file:
        file.write(contents)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write, which takes the place of the one at `path` once it is whole."""
    target = os.path.realpath(path)  # a link keeps pointing at the file
    if os.path.exists(target) and not os.path.isfile(target):
        raise OSError(f"cannot save to {path}: it is not a regular file")
    temporary = os.path.join(os.path.dirname(target), f".saving-{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb") as file:
            if os.path.exists(target):
                os.chmod(temporary, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)
