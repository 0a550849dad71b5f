"""Counting the linear regions of a piecewise linear network.

A region is a set of inputs with one activation pattern. Within it every unit's input is affine,
so a unit's kink cuts it along a straight line. Cutting by each unit in turn finds all regions,
however thin, where sampling would miss some.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import autograd as ag
from nn.layers import activations
from nn.layers.activations import PReLU
from nn.layers.basic import Dense, Dropout
from nn.layers.encoding import Standardize
from nn.layers.models import Sequential
from nn.layers.module import Module

MAX_REGIONS = 1_000_000
_KINKS = {"linear": (), "relu": (0,), "leaky_relu": (0,), "abs": (0,), "hard_tanh": (-1, 1)}


def count_regions(model: Module, start: Any, end: Any, across: Any = None) -> int:
    """The number of activation patterns on the line from `start` to `end`.

    With `across`, over the parallelogram whose sides lead from `start` to `end` and to `across`.
    """
    given = [start, end] if across is None else [start, end, across]
    points = [np.atleast_1d(ag.as_array(point, "float64", "a point")) for point in given]
    if any(p.shape != (points[0].size,) or not np.isfinite(p).all() for p in points):
        raise ValueError(f"the points must be finite vectors of one length, not {given!r:.200}")
    if across is not None:
        points.insert(2, points[1] + points[2] - points[0])
    model(points[0], training=False)  # raises if the points do not fit the model

    # Each region is a convex polygon, kept as the current layer's values at its corners in order.
    regions = [np.array(points)]
    for stage, kinks in _stages(model):
        regions = list(_cut(regions, kinks)) if kinks else regions
        values = ag.evaluate(stage(ag.constant(np.concatenate(regions))))
        regions = np.split(values, np.cumsum([len(region) for region in regions])[:-1])
    return len(regions)


def _stages(layer: Any) -> Iterator[tuple[Any, tuple[int, ...]]]:
    """The model as float64 functions of a node, each with the inputs at which it bends."""
    if isinstance(layer, Sequential):
        for inner in layer.layers:
            yield from _stages(inner)
    elif isinstance(layer, Dense):
        yield (lambda x: x @ layer.weight + layer.bias), ()
        yield from _stages(layer.activation)
    elif isinstance(layer, Standardize | Dropout | PReLU):
        yield (lambda x: layer.forward(x, False)), (0,) if isinstance(layer, PReLU) else ()
    else:
        name = activations.resolve(layer, "float64")
        if not isinstance(name, str) or name not in _KINKS:
            raise ValueError(
                f"regions are counted for stacks of Dense layers with the units prelu, "
                f"{', '.join(_KINKS)}, but this model has {layer!r:.80}"
            )
        yield activations.FUNCTIONS[name], _KINKS[name]


def _cut(regions: list[ag.Array], kinks: tuple[int, ...]) -> Iterator[ag.Array]:
    """The pieces of `regions` in which no unit crosses a kink."""
    waiting, count = list(regions), len(regions)
    while waiting:
        corners = waiting.pop()
        offsets = np.concatenate([corners - kink for kink in kinks], axis=1)
        # A corner that lies on a kink, but for rounding, must not cut off a sliver.
        offsets[np.abs(offsets) <= 1e-9 * np.abs(offsets).max(axis=0)] = 0
        crossing = (offsets.min(axis=0) < 0) & (offsets.max(axis=0) > 0)
        if not crossing.any():
            yield corners
            continue
        count += 1
        if count > MAX_REGIONS:
            raise ValueError(f"there are over {MAX_REGIONS:,} regions: take a smaller area")
        kink, unit = divmod(int(crossing.argmax()), corners.shape[1])
        waiting += _halves(corners, offsets[:, crossing.argmax()], unit, kinks[kink])


def _halves(corners: ag.Array, offsets: ag.Array, unit: int, kink: int) -> list[ag.Array]:
    """The parts of a polygon on either side of the line where `unit` is at `kink`."""
    below, above = [], []
    for here in range(len(corners)):
        there = (here + 1) % len(corners)
        if offsets[here] <= 0:
            below.append(corners[here])
        if offsets[here] >= 0:
            above.append(corners[here])
        if offsets[here] * offsets[there] < 0:
            share = offsets[here] / (offsets[here] - offsets[there])
            crossing = corners[here] + share * (corners[there] - corners[here])
            crossing[unit] = kink
            below.append(crossing)
            above.append(crossing)
    return [np.array(below), np.array(above)]
