"""A claimed gradient, put to the test along single entries or whole directions."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.analysis.check.slopes import TOLERANCE, Line, Slope
from autograd.core.arrays import Array


class Comparison(NamedTuple):
    """One slope by backprop and by finite differences: of an `entry`, or along a direction."""

    backprop: float
    measured: float
    allowed: float  # the largest difference that the measurement's own error explains
    kinked: bool = False
    entry: tuple[int, ...] | None = None

    @property
    def difference(self) -> float:
        return np.inf if np.isnan(self.backprop) else abs(self.backprop - self.measured)

    @property
    def agrees(self) -> bool:
        return bool(np.isfinite(self.backprop)) and self.difference <= self.allowed

    @property
    def severity(self) -> tuple[bool, float]:
        """Orders comparisons, the worst last."""
        return not self.agrees, self.difference


class Claim:
    """That `gradient` is the gradient of `sum(weights * f(x))`. `centre` is `f(x)`."""

    def __init__(
        self,
        f: Callable[[Array], Array],
        x: Array,
        centre: Array,
        gradient: Array,
        weights: Array | None = None,
    ) -> None:
        self.f, self.x, self.centre, self.gradient = f, x, centre, gradient
        self.weights = np.ones(centre.shape) if weights is None else weights

    def along(self, direction: Array, slope: Slope | None = None) -> Comparison:
        """Compare the slopes along `direction`. Give `slope` if it is measured already."""
        terms = np.where(direction == 0, 0, self.gradient * direction)
        backprop = float(terms.sum())
        allowed = TOLERANCE * _length(np.where(np.isfinite(terms), terms, 0))
        if slope is None:
            line = Line(self.f, self.x, self.centre, direction)
            quick = line.central_difference() if self.centre.size == 1 else None
            if quick is not None and abs(quick * self.weights.item() - backprop) <= allowed:
                return Comparison(backprop, quick * self.weights.item(), allowed)
            slope = line.slope()
            if self.centre.size == 1 and np.isinf(slope.error).all():
                slope = line.one_sided_slope() or slope
        used = self.weights != 0
        if backprop == 0 and slope.flat[used].all():
            return Comparison(0.0, 0.0, 0.0)
        return Comparison(
            backprop,
            float(np.sum(self.weights[used] * slope.value[used])),
            allowed + _length(self.weights[used] * slope.error[used]),
            bool(slope.kinked[used].any()),
        )

    def at(self, position: int, scale: Array) -> Comparison:
        """Compare one entry, counted in row-major order, with steps in proportion to `scale`."""
        length = float(scale.flat[position])
        found = self.along(_only(scale, position))
        entry = tuple(map(int, np.unravel_index(position, self.x.shape)))
        slopes = found.backprop / length, found.measured / length, found.allowed / abs(length)
        return Comparison(*slopes, found.kinked, entry)

    def worst_entry(self, direction: Array) -> Comparison:
        """Trace a disagreement along `direction` to one entry, by halving."""
        suspects = np.flatnonzero(direction)
        while len(suspects) > (1 if direction.size > 100 else 100):  # small arrays are read whole
            halves = np.array_split(suspects, 2)
            suspects = max(halves, key=lambda half: self.along(_only(direction, half)).severity)
        return max(
            (self.at(at, direction) for at in suspects.tolist()), key=lambda found: found.severity
        )


def _only(direction: Array, positions: Array | int) -> Array:
    """`direction`, with zeros outside `positions`."""
    part = np.zeros(direction.shape)
    part.flat[positions] = direction.flat[positions]
    return part


def _length(vector: Array) -> float:
    """The Euclidean norm, even where squares would overflow or vanish."""
    largest = float(np.abs(vector).max(initial=0))
    return largest * float(np.linalg.norm(vector / largest)) if 0 < largest < np.inf else largest
