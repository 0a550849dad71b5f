"""A compiled program as plain data. It holds no address, so it can serve any graph built alike."""

from __future__ import annotations

from typing import Any, NamedTuple

from autograd.arrays import DType
from autograd.graph import Node


class Place(NamedTuple):
    """Where an array lies. Its strides count bytes.

    home      at
    call      -                                      an input or an output, given with each call
    leaf      its number among the graph's leaves    a variable or a constant
    arena     an offset                              a temporary value
    value     the array itself                       a constant that a rewrite made
    status    -                                      set by a check that fails
    """

    home: str
    at: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DType


class Call(NamedTuple):
    """Like Strand and Stage, it stands for the driver's record of that name."""

    kernel: int  # in the blueprint's list
    arguments: list[int]
    scale: int
    extent: int


class Strand(NamedTuple):
    calls: list[Call]
    units: int
    blocks: int


class Stage(NamedTuple):
    strands: list[Strand]
    threads: int


class Host(NamedTuple):
    """A node for Python to compute, with the numbers of its places."""

    node: Node
    operands: list[int]
    result: int


class KernelName(NamedTuple):
    symbol: str  # a hash of its IR
    batch: str  # the cache's key for the kernels that were compiled together with it


class Blueprint(NamedTuple):
    program: list[Stage | Host]
    kernels: list[KernelName]
    places: list[Place]  # the inputs, the outputs, and then all others
    inputs: int
    outputs: int
    shared_bytes: int
    local_bytes: int  # for each thread, as is the next
    scratch_bytes: int

    @property
    def can_be_kept(self) -> bool:
        """Not if it holds a part of its graph: an op, or data from which a constant was made."""
        holds_data = any(place.home == "value" and place.shape for place in self.places)
        return not (holds_data or any(isinstance(item, Host) for item in self.program))
