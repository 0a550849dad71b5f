"""Full-batch training: SciPy's L-BFGS on a compiled gradient."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning

import autograd as ag
from nn.data.rows import Data
from nn.estimators.network import past_first_product
from nn.estimators.objective import Objective
from nn.layers.models import MLP
from nn.losses import l2_penalty
from nn.optim.optimizers import roles, unpacked
from nn.training.scoring import placeholders


def minimize(
    model: MLP, goal: Objective, data: Data, alpha: float, options: dict[str, Any]
) -> tuple[float, int, Warning | None]:
    """Move the model to the minimum. Returns the loss there, the iterations, and any warning."""
    x, *targets = placeholders(data)
    loss = goal.mean_loss(model(x, training=False), *targets)
    if sparse := scipy.sparse.issparse(data.x):
        x, loss = past_first_product(x, loss, loss)
    total = len(data.y) if data.weights is None else data.weights[:, 0].sum(dtype=float)
    strength = ag.variable(alpha / 2 / total, loss.dtype, trainable=False)
    objective, reported = goal.penalised(loss, strength * l2_penalty(model))

    first = model.layers[0].weight
    variables = [*dict.fromkeys([first, *roles(objective).trained])]
    start = np.concatenate([variable.storage for variable in variables], axis=None, dtype=float)
    point = ag.placeholder(start.shape, "float64", "point")
    *gradients, for_x = ag.gradients(objective, [*variables, x])
    gradient = ag.concatenate([ag.ravel(ag.cast(part, "float64")) for part in gradients])
    outputs = [reported, ag.cast(objective, "float64"), gradient, *[for_x] * sparse]
    function = ag.function([point, x, *targets], ag.substitute(outputs, unpacked(point, variables)))

    rows: Any = data.x

    def evaluate(point: ag.Array) -> Any:
        """The loss to report, the objective and its gradient."""
        if not sparse:
            return function(point, *data.arrays)
        weight = unpacked(point, [first])[first].astype(first.dtype, copy=False)
        *results, for_product = function(point, rows @ weight, *data.arrays[1:])
        results[2][: weight.size] += (rows.T @ for_product).ravel()
        return results

    result = scipy.optimize.minimize(
        lambda point: evaluate(point)[1:], start, method="L-BFGS-B", jac=True, options=options
    )
    for variable, value in unpacked(result.x, variables).items():
        variable.value = value
    final = np.float64(evaluate(result.x)[0])
    if not np.isfinite(final):
        raise ValueError("the solver produced a non-finite loss: scale the data")
    warning = ConvergenceWarning(
        f"lbfgs failed to converge after {result.nit} iteration(s): {result.message}. "
        "Raise max_iter, or scale the data."
    )
    return final, min(result.nit, options["maxiter"]), warning if result.status else None
