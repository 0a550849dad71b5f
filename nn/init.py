"""Initial weights. An initialiser maps a shape (inputs, outputs) and a generator to an array."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

import autograd as ag

# In quotes, because naming np.random imports it.
Initialiser: TypeAlias = "Callable[[tuple[int, int], np.random.Generator], ag.Array]"


def uniform(shape: tuple[int, ...], rng: np.random.Generator, limit: float = 1.0) -> ag.Array:
    """Uniform on (-limit, limit)."""
    return rng.uniform(-limit, limit, shape)


def xavier(shape: tuple[int, int], rng: np.random.Generator) -> ag.Array:
    """Normal with sigma = sqrt(2 / (inputs + outputs)), for units that are linear around 0."""
    return rng.normal(0, math.sqrt(2 / sum(shape)), shape)


def he(shape: tuple[int, int], rng: np.random.Generator) -> ag.Array:
    """Normal with sigma = sqrt(2 / inputs), for units that pass half of their input."""
    return rng.normal(0, math.sqrt(2 / shape[0]), shape)


def truncated_normal(
    shape: tuple[int, ...], rng: np.random.Generator, sigma: float = 0.1
) -> ag.Array:
    """Normal, with every draw beyond two sigma made again."""
    draws = rng.standard_normal(shape)
    while (outside := np.abs(draws) > 2).any():
        draws[outside] = rng.standard_normal(np.count_nonzero(outside))
    return sigma * draws


def zeros(shape: tuple[int, ...], rng: np.random.Generator) -> ag.Array:
    return np.zeros(shape)


INITIALISERS: dict[str, Initialiser] = {
    "uniform": uniform,
    "xavier": xavier,
    "he": he,
    "truncated_normal": truncated_normal,
    "zeros": zeros,
}
