"""Full-batch training: SciPy's L-BFGS on a compiled gradient."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

import autograd as ag
from nn.data import Data
from nn.estimators.network import dense_blocks
from nn.estimators.objective import Objective
from nn.losses import l2_penalty
from nn.module import Module
from nn.optim import trainable_variables
from nn.scoring import placeholders


def minimize(
    model: Module, goal: Objective, data: Data, alpha: float, options: dict[str, Any]
) -> tuple[float, int, Warning | None]:
    """Move the model to the minimum. Returns the loss there, the iterations, and any warning."""
    x, *targets = inputs = placeholders(data)
    loss = goal.mean_loss(model(x, training=False), *targets)
    counts = np.ones(len(data.y)) if data.weights is None else data.weights[:, 0].astype(float)
    total = counts.sum()
    strength = ag.variable(alpha / 2 / total, loss.dtype, trainable=False)
    objective, reported = goal.penalised(loss, strength * l2_penalty(model))
    variables = trainable_variables(objective)
    function = ag.function(inputs, [reported, objective, *ag.gradients(objective, variables)])
    ends = np.cumsum([variable.storage.size for variable in variables])

    def evaluate(point: ag.Array) -> ag.Array:
        """The function's outputs at `point`, end to end, as a mean over the blocks of rows."""
        for variable, part in zip(variables, np.split(point, ends[:-1]), strict=True):
            variable.value = part.reshape(variable.storage.shape)
        mean = np.zeros(2 + len(point))
        for span, block in dense_blocks(data.x):
            results = function(block, *[array[span] for array in data.arrays[1:]])
            mean += counts[span].sum() / total * np.concatenate(results, axis=None)
        return mean

    def value_and_gradient(point: ag.Array) -> tuple[float, ag.Array]:
        results = evaluate(point)
        return results[1], results[2:]

    start = np.concatenate([variable.storage for variable in variables], axis=None, dtype=float)
    result = scipy.optimize.minimize(
        value_and_gradient, start, method="L-BFGS-B", jac=True, options=options
    )
    final = evaluate(result.x)[0]
    if not np.isfinite(final):
        raise ValueError("the solver produced a non-finite loss: scale the data")
    warning = ConvergenceWarning(
        f"lbfgs failed to converge after {result.nit} iteration(s): {result.message}. "
        "Raise max_iter, or scale the data."
    )
    return final, min(result.nit, options["maxiter"]), warning if result.status else None
