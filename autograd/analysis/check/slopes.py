"""The slope of a function along a line, from its values alone, and how far to trust it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from autograd.core.arrays import Array

EPSILON = float(np.finfo(np.float64).eps)
#: Near the cube root of EPSILON, where a central difference's two errors balance.
CENTRAL_STEP = 2e-6
#: Differences this small, relative to the gradient, are agreement.
TOLERANCE = 1e-7

# Unevenly spaced, so that rounding errors cannot line up and pass for a straight line.
_OFFSETS = np.array([-1, -0.618034, -0.271828, 0, 0.271828, 0.618034, 1])
_POWERS = np.vander(_OFFSETS, 4, increasing=True)
_CUBIC_FIT = np.linalg.pinv(_POWERS)
_MISFIT = np.eye(len(_OFFSETS)) - _POWERS @ _CUBIC_FIT
# A corner leaves a misfit of about a tenth of its change of slope; this covers it well.
_CAUTION = 30
_EDGE_STEPS = 1e-6, 1e-9


class Slope(NamedTuple):
    """A slope for each element of a function's result."""

    value: Array
    error: Array  # a bound
    kinked: Array  # there is a corner, a jump or the edge of the domain here
    flat: Array  # small steps change nothing, even if `value` is that of a fine staircase


def scale_of(x: Array) -> Array:
    """The size of a natural change to each entry: its own size, or else that of its neighbours."""
    sizes = np.where(np.isfinite(x), np.abs(x), 0)
    typical = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    return np.where(np.isfinite(x), np.maximum(sizes, typical), 0)


def random_weights(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Random numbers of either sign. None is near 0, where it would hide its entry."""
    draws = rng.uniform(-0.5, 0.5, shape)
    return np.asarray(draws + np.copysign(0.5, draws))


class Line:
    """The function `f` on the line through `x` along `direction`. `centre` is `f(x)`."""

    def __init__(
        self, f: Callable[[Array], Array], x: Array, centre: Array, direction: Array
    ) -> None:
        self.f, self.x, self.centre, self.direction = f, x, centre, direction

    def rise(self, step: float) -> Array:
        """The change in `f` over one step. Outside its domain, NaN."""
        try:
            return np.asarray(self.f(np.asarray(self.x + step * self.direction)) - self.centre)
        except (ValueError, IndexError, ArithmeticError):
            return np.full(self.centre.shape, np.nan)

    def central_difference(self) -> float | None:
        """The slope of a scalar `f` from two values, if they show it straight and above noise."""
        ahead, behind = self.rise(CENTRAL_STEP).item(), self.rise(-CENTRAL_STEP).item()
        bend, noise = abs(ahead + behind), EPSILON * abs(self.centre.item())
        trusted = bend + 100 * noise < 1e-4 * abs(ahead - behind)
        return (ahead - behind) / (2 * CENTRAL_STEP) if trusted else None

    def steps(self) -> Array:
        """Ever smaller steps: from ones that rounding cannot swallow, to ones that are small
        beside the smallest entry that moves."""
        moving = self.direction != 0
        lengths, sizes = np.abs(self.direction[moving]), np.abs(self.x[moving])
        if not lengths.size:
            return np.array([1.0])
        largest = 1e-3 / np.clip(lengths.max(), 1e-100, 1)
        smallest = 1e-9 * np.clip((sizes / lengths)[sizes > 0].min(initial=1) * 1e4, 1e-12, 1)
        smallest = min(smallest, max(1e-4 / lengths.max(), 1e-13))  # sin(1e9) still turns in 1
        count = round(np.log10(largest / smallest) / 2) + 1
        return np.geomspace(largest, smallest, min(count, 12))

    def slope(self) -> Slope:
        """The best estimate over all step sizes, chosen for each element on its own."""
        first, *smaller = self.steps()
        value, error, kinked, flat = self.fit(first)
        first_error = error
        for step in smaller:
            if np.all(((error <= TOLERANCE / 10 * np.abs(value).max(initial=0)) & ~kinked) | flat):
                return Slope(value, error, np.zeros_like(kinked), flat)
            new_value, new_error, bent, still = self.fit(step)
            # The slope is a limit, so in a contradiction the smaller step wins.
            overruled = ~bent & (np.abs(new_value - value) > new_error + error)
            better = ~still & ((new_error < error) | overruled)
            # Stillness after movement is a flat piece, unless the step was lost in rounding.
            visible = np.abs(value) * step > 100 * EPSILON * np.abs(self.centre)
            flat = flat | (still & (visible | (np.abs(value) <= error)))
            value = np.where(better, new_value, np.where(flat & (np.abs(value) <= error), 0, value))
            error, kinked = np.where(better, new_error, error), kinked & bent
        # A smooth function straightens out as the step shrinks. A corner does not.
        return Slope(value, error, kinked & (error >= 1e-3 * first_error), flat)

    def one_sided_slope(self) -> Slope | None:
        """At the edge of a scalar function's domain, from the side on which it has values."""
        for side in (1, -1):
            coarse, fine = (self.rise(side * step) / (side * step) for step in _EDGE_STEPS)
            if np.isfinite([coarse, fine]).all():
                rounding = EPSILON * np.maximum(np.abs(self.centre), 1) / _EDGE_STEPS[1]
                on_edge = np.ones(fine.shape, bool)
                return Slope(fine, 3 * np.abs(fine - coarse) + 10 * rounding, on_edge, ~on_edge)
        return None

    def fit(self, step: float) -> tuple[Array, Array, Array, Array]:
        """Slope, error, bentness and flatness, from a cubic through three central differences.

        What the cubic fails to fit measures truncation, rounding and corners all at once.
        """
        still = self.centre - self.centre
        rises = np.stack([self.rise(step * t) if t else still for t in _OFFSETS])
        defined = np.isfinite(rises).all(axis=0)
        rises = np.where(defined, rises, 0)
        spread = np.abs(rises).max(axis=0)
        misfit = np.abs(np.tensordot(_MISFIT.T, rises, 1)).max(axis=0)
        flat = defined & (spread == 0)
        size = np.where(defined, np.abs(self.centre), 0)
        # A result that did not move at all may have lost its change beside a hidden 1.
        rounding = EPSILON * np.maximum(size, flat)
        error = np.where(defined, _CAUTION * (misfit + rounding / 4) / step, np.inf)
        bent = (misfit > 1e-3 * spread) & (misfit > 100 * EPSILON * size.max(initial=0))
        at_edge = ~defined & np.isfinite(self.centre)
        return np.tensordot(_CUBIC_FIT[1], rises, 1) / step, error, bent | at_edge, flat
