"""An output layer for targets that have several right answers."""

from __future__ import annotations

from typing import Any

import autograd as ag
from nn.losses import average, floored_std, gaussian_surprise, paired
from nn.support import checks


class GaussianMixture:
    """Reads each row of `output` as k Gaussians in d dimensions, with diagonal covariances.

    The row holds k logits, then k d means, then k d numbers that become standard deviations of at
    least `min_std`. `weights` has the shape (rows, k); `means` and `stds` have (rows, k, d).
    """

    def __init__(self, output: Any, components: int, min_std: float = 1e-3) -> None:
        output, k = ag.as_node(output), checks.count(components, "components")
        columns = output.shape[-1] if output.shape else None
        d = ((columns or 0) // k - 1) // 2
        if d < 1 or columns != self.columns(k, d):
            raise ag.ShapeError(
                f"a mixture of {k} Gaussians in d dimensions needs {k} * (1 + 2 d) columns, "
                f"but the output is {output}"
            )
        shape = (*ag.shape_of(output)[:-1], k, d)
        self.log_weights = ag.log_softmax(output[..., :k])
        self.weights = ag.softmax(output[..., :k])
        self.means = ag.reshape(output[..., k : k + k * d], shape)
        self.stds = floored_std(ag.reshape(output[..., k + k * d :], shape), min_std)

    @staticmethod
    def columns(components: int, dimensions: int = 1) -> int:
        """How many outputs the network needs."""
        return components * (1 + 2 * dimensions)

    def log_density(self, y: Any) -> ag.Node:
        """The log of the density at `y`, for each row."""
        y = ag.expand_dims(paired(self.means[..., 0, :], y)[1], -2)
        surprises = ag.sum(gaussian_surprise(y, self.means, self.stds), axis=-1)
        return ag.logsumexp(self.log_weights - surprises, axis=-1)

    def nll(self, y: Any, weights: Any = None) -> ag.Node:
        """The mean negative log-likelihood of the rows of `y`."""
        return average(-self.log_density(y), weights)

    def mean(self) -> ag.Node:
        """The mean of each row's mixture. Where there are two answers, it lies between them."""
        return ag.sum(ag.expand_dims(self.weights, -1) * self.means, axis=-2)

    def sample(self, seed: Any = None) -> ag.Node:
        """One draw for each row, made afresh on each run."""
        state = seed if isinstance(seed, ag.Node) else ag.random_state(seed)
        dtype = self.means.dtype
        # The largest log weight plus Gumbel noise picks a component with the right probability.
        uniform = ag.uniform(ag.shape_of(self.weights), dtype=dtype, seed=state ^ 0x5DEECE66D)
        winner = ag.argmax(self.log_weights - ag.log(-ag.log(uniform)), axis=-1, keepdims=True)
        chosen = ag.expand_dims(winner == ag.positions_along(self.weights, -1), -1)
        mean, std = (ag.sum(ag.where(chosen, part, 0), axis=-2) for part in (self.means, self.stds))
        return mean + std * ag.normal(ag.shape_of(mean), dtype=dtype, seed=state)


@ag.scope("mixture_nll")
def mixture_nll(output: Any, target: Any, weights: Any = None, *, min_std: float = 1e-3) -> ag.Node:
    """The loss of a `GaussianMixture`. The two shapes tell how many components it has."""
    output, target = ag.as_node(output), ag.as_node(target)
    dimensions = target.shape[-1] if target.ndim == output.ndim > 0 else 1
    columns = output.shape[-1] if output.shape else None
    if dimensions is None or not columns or columns % GaussianMixture.columns(1, dimensions):
        raise ag.ShapeError(
            f"for the target {target}, each component needs 1 + 2 * {dimensions} columns, "
            f"but the output is {output}"
        )
    components = columns // GaussianMixture.columns(1, dimensions)
    return GaussianMixture(output, components, min_std).nll(target, weights)
