"""`x += 1` in a traced function. NumPy would change the array under all its names, and its views.

A node cannot change, so only the name `x` gets the result. The two meanings differ just where the
function reads the old elements again, and that is refused.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from autograd import trees
from autograd.core.provenance import Source

Result = TypeVar("Result")
_VIEWS = {"Index", "Transpose", "Reshape", "ExpandDims", "Squeeze"}


class Overwrites(dict[Any, tuple[Any, Source]]):
    """For each node that NumPy would have changed: where (a mask, or None for all), and by what."""

    @functools.cached_property
    def _owners(self) -> dict[Any, Any]:
        """The node whose memory each would share. None where names cannot be told from copies."""
        return {}

    def note(self, node: Any, line: Source) -> None:
        if not node.shape or (owner := self._owner_of(node)) is None:
            return  # NumPy's scalars do not change either
        mask = None
        if owner is not node:
            mask = self[owner][0] if owner in self else np.zeros(owner.shape, bool)
            _viewed(mask, node)[...] = True
        self[owner] = mask, line

    def check(self, nodes: Iterable[Any], reader: Any = None) -> None:
        """Raise if `nodes`, or the parts of them that a `reader` picks, are out of date."""
        for node in nodes:
            if (owner := self._owner_of(node)) in self:
                mask, line = self[owner]
                if mask is None or _viewed(mask, node, reader).any():
                    raise TypeError(
                        f"an operator such as += at {line} would change an array in place, and "
                        "the function reads that array again through another name or a view. A "
                        "node cannot change, so the result would differ from NumPy's. To keep the "
                        "old array, write `x = x + y`; to change a part, `x = x.at[i].add(y)`"
                    )

    def _owner_of(self, node: Any) -> Any:
        owners, base = self._owners, node
        while base not in owners and _is_view(base):
            base = base.inputs[0]
        return owners.setdefault(node, owners.get(base, base))


#: Those of the function that a transform is calling at this moment.
overwrites: ContextVar[Overwrites | None] = ContextVar("overwrites", default=None)


def as_copy(node: Result) -> Result:
    """For where NumPy makes a copy. Here that may be the same node, so it is watched no further."""
    if (noted := overwrites.get()) is not None:
        noted.check([node])
        noted._owners[node] = None
    return node


def returned(result: Result) -> Result:
    """What the traced function has returned, which is a way to read it."""
    if noted := overwrites.get():
        noted.check([leaf for leaf in trees.leaves(result) if hasattr(leaf, "serial")])
    return result


def _picks(node: Any) -> bool:
    is_kind = node.op.built_in in _VIEWS
    return is_kind and len(node.inputs) == 1 and None not in node.inputs[0].shape


def _is_view(node: Any) -> bool:
    """Whether NumPy's would be one. An index that picks one element gives a scalar, a copy."""
    return _picks(node) and bool(node.shape)


def _viewed(mask: Any, node: Any, reader: Any = None) -> Any:
    """The part of its owner's `mask` that `node` shows, or else that its `reader` picks."""
    steps = [reader] if reader is not None and _picks(reader) else []
    while _is_view(node):
        steps.append(node)
        node = node.inputs[0]
    for step in reversed(steps):
        if step.op.built_in == "Index":
            key = step.op.one_part_per_axis(mask.ndim)
            mask = mask[*[slice(*part) if type(part) is tuple else part for part in key], ...]
        elif step.op.built_in == "Transpose":
            mask = mask.transpose(step.op.axes)
        else:
            mask = mask.reshape(step.shape)
    return mask
