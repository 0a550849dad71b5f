"""NumPy's BLAS, as the measure of the machine's peak arithmetic."""

import numpy as np

from benchmarks import engines


def matmul(size):
    square = np.random.default_rng(0).standard_normal((size, size), "float32")
    return engines.calls(np.matmul, square, square.copy(), np.empty_like(square))
