"""What is timed, described once for every engine. Equal workloads give equal arrays."""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

ACTIVATIONS = ("relu", "tanh", "sigmoid", "gelu", "silu", "elu", "leaky_relu", "softplus")

# Name: (class in both `nn` and `torch.optim`, arguments). The two have the same defaults.
OPTIMISERS = {
    "sgd": ("SGD", {"lr": 0.05}),
    "momentum": ("SGD", {"lr": 0.005, "momentum": 0.9}),
    "adagrad": ("Adagrad", {"lr": 0.01, "eps": 1e-6}),
    "rmsprop": ("RMSProp", {"lr": 0.001, "alpha": 0.99, "eps": 1e-6}),
    "adadelta": ("Adadelta", {"lr": 1.0, "rho": 0.9, "eps": 1e-6}),
    "adam": ("Adam", {"lr": 0.001, "betas": (0.9, 0.999), "eps": 1e-8}),
    "adamw": ("AdamW", {"lr": 0.001, "betas": (0.9, 0.999), "eps": 1e-8, "weight_decay": 0.01}),
}


def initial_weights(sizes, dtype):
    """A weight of shape (inputs, outputs) and a bias for each layer, in one flat list."""
    rng, arrays = np.random.default_rng(0), []
    for inputs, outputs in itertools.pairwise(sizes):
        arrays += [rng.normal(0, inputs**-0.5, (inputs, outputs)), rng.normal(0, 0.1, outputs)]
    return [array.astype(dtype) for array in arrays]


def forward(weights, x, activation, product=operator.matmul):
    for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        x = activation(product(x, weight) + bias)
    return product(x, weights[-2]) + weights[-1]


@dataclass(frozen=True)
class Network:
    """A classifier with a softmax cross-entropy loss, and its data."""

    sizes: tuple[int, ...]
    activation: str
    batch: int
    optimiser: str = "sgd"
    dtype: str = "float32"
    dropout: float = 0.0
    steps: int | None = None  # batches in the data; by default enough for a few milliseconds
    folder: str | None = None  # holds x.npy and y.npy; by default the data is random
    mmap_mode: str | None = None
    precision: str | None = None  # of the products' factors

    def __str__(self):
        layers = "-".join(map(str, self.sizes))
        numbers = self.precision or self.dtype
        return f"{layers} {self.activation}, batch {self.batch}, {self.optimiser}, {numbers}"

    @property
    def flops(self):
        """Arithmetic in one step's products: three for each layer, but two for the first."""
        layers = [inputs * outputs for inputs, outputs in itertools.pairwise(self.sizes)]
        return 2 * self.batch * (3 * sum(layers) - layers[0])

    @property
    def batches(self):
        numbers = self.batch * self.sizes[0]
        return self.steps or max(4, min(2048, 2 * 10**9 // self.flops, 4 * 10**6 // numbers))

    @cached_property
    def arrays(self):
        """Rows and labels. Random labels cannot be learned, so gradients never fade away."""
        rows, rng = self.batches * self.batch, np.random.default_rng(1)
        if self.folder:
            return [np.load(f"{self.folder}/{name}.npy", self.mmap_mode)[:rows] for name in "xy"]
        x = rng.standard_normal((rows, self.sizes[0]), self.dtype)
        return [x, rng.integers(self.sizes[-1], size=rows)]

    def batched(self):
        return [array.reshape(self.batches, self.batch, *array.shape[1:]) for array in self.arrays]

    def weights(self):
        return initial_weights(self.sizes, self.dtype)

    def for_checking(self):
        """Few steps, because rounding errors grow; no dropout, because random streams differ.

        Engines round to bfloat16 at different places, which Adam would magnify.
        """
        optimiser = "sgd" if self.precision else self.optimiser
        return replace(self, steps=min(3, self.batches), dropout=0.0, optimiser=optimiser)


NETWORKS = {
    "tiny": Network((2, 8, 2), "tanh", 4),
    "online": Network((64, 32, 10), "sigmoid", 1, "momentum"),
    "tabular": Network((20, 64, 64, 3), "relu", 32, "adam"),
    "deep": Network((64, *[128] * 8, 10), "tanh", 64, "adam"),
    "mnist": Network((784, 300, 10), "relu", 100, dropout=0.25, steps=600, folder="mnist"),
    "mnist-adam": Network((784, 128, 64, 10), "relu", 64, "adam", steps=937, folder="mnist"),
    "wide": Network((1024, 1024, 1024, 10), "relu", 512, "adam"),
    "wide-bfloat16": Network((1024, 1024, 1024, 10), "relu", 512, "adam", precision="bfloat16"),
}


def sweep(seed, count=30):
    """Networks that nobody chose: odd widths from 3 to 699 and batches from 1 to 2,000."""
    rng = np.random.default_rng(seed)

    def between(low, high):
        return int(math.exp(rng.uniform(math.log(low), math.log(high))))

    def each_in_turn(choices):
        return rng.permutation(np.resize(list(choices), count)).tolist()

    kinds = map(each_in_turn, [ACTIVATIONS, OPTIMISERS, ["float32", "float64"]])
    for activation, optimiser, dtype in zip(*kinds, strict=True):
        sizes = [between(3, 700) | 1 for _ in range(rng.integers(2, 6))] + [between(3, 30) | 1]
        yield Network(tuple(sizes), activation, between(1, 2001), optimiser, dtype)


@dataclass(frozen=True)
class Library:
    """What an engine offers to the functions below."""

    np: object
    grad: Callable
    hessian: Callable
    logsumexp: Callable
    loops: object = None  # what has `scan`, `fori_loop` and `cond`
    vmap: Callable = None
    sigmoid: Callable = None


@dataclass(frozen=True)
class Derivative:
    """The gradient or Hessian of `function(library, *arrays)` by the first of the arrays."""

    about: str
    function: Callable
    make_arrays: Callable
    size: int
    transform: str = "grad"

    @cached_property
    def arrays(self):
        return self.make_arrays(np.random.default_rng(0), self.size)

    def build(self, library):
        return getattr(library, self.transform)(lambda *arrays: self.function(library, *arrays))

    def for_checking(self):
        return self


def rosenbrock(library, x):
    return library.np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def start_point(rng, size):
    return [rng.uniform(0, 1, size)]


def mixture(library, centres, points):
    distances = library.np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    return -library.np.sum(library.logsumexp(-0.5 * distances, axis=1))


def mixture_arrays(rng, points):
    return [rng.normal(size=(20, 16)), rng.normal(size=(points, 16))]


def logistic(library, weights, x, signs):
    np = library.np
    return np.mean(np.log1p(np.exp(-signs * (x @ weights))))


def logistic_arrays(rng, rows):
    return [rng.normal(0, 0.1, 50), rng.normal(size=(rows, 50)), rng.choice([-1.0, 1.0], rows)]


def pinn(library, weights, x):
    """The residual of u'' = -sin(x). Rows are independent, so a sum gives each its derivative."""
    np = library.np
    slope = library.grad(lambda x: np.sum(forward(weights, x, np.tanh)))
    curvature = library.grad(lambda x: np.sum(slope(x)))
    return np.mean((curvature(x) + np.sin(x)) ** 2)


def pinn_arrays(rng, points):
    x = rng.uniform(-3, 3, (points, 1)).astype("float32")
    return [initial_weights((1, 32, 32, 32, 1), "float32"), x]


def pendulum(library, start, steps=200):
    angle, speed = start[0], start[1]
    for _ in range(steps):
        angle, speed = angle + 0.01 * speed, speed - 0.0981 * library.np.sin(angle)
    return angle**2 + speed**2


def powers(library, x):
    return library.np.sum(x**1.37)


def short_rows(library, points, shift):
    return library.np.sum(library.np.tanh(points + shift) ** 2)


def short_rows_arrays(rng, rows):
    return [rng.normal(size=(rows, 3)), rng.normal(size=3)]


def product(library, left, right):
    return library.np.sum((left @ right) ** 2)


def two_matrices(rng, size):
    return [rng.normal(0, size**-0.5, (size, size)) for _ in range(2)]


DERIVATIVES = {
    "rosenbrock100": Derivative("Rosenbrock, n = 100", rosenbrock, start_point, 100),
    "rosenbrock": Derivative("Rosenbrock, n = 1,000,000", rosenbrock, start_point, 1_000_000),
    "powers": Derivative("x ** 1.37, n = 1,000,000", powers, start_point, 1_000_000),
    "rows": Derivative("tanh over 300,000 rows of 3", short_rows, short_rows_arrays, 300_000),
    "product": Derivative("a matrix product of size 1,000", product, two_matrices, 1000),
    "mixture": Derivative("2,000 points, 20 centres, 16 dimensions", mixture, mixture_arrays, 2000),
    "hessian": Derivative("logistic loss, 1,000 x 50", logistic, logistic_arrays, 1000, "hessian"),
    "pinn": Derivative("u'' of 1-32-32-32-1 tanh, 256 points, float32", pinn, pinn_arrays, 256),
    "pendulum": Derivative("200 scalar Euler steps in a Python loop", pendulum, start_point, 2),
    "pendulum2000": Derivative("2,000 such steps", partial(pendulum, steps=2000), start_point, 2),
}
