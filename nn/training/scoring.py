"""Losses and metrics as a trainer uses them: by name, and on whole data sets."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

import autograd as ag
from nn import losses
from nn.data.mapped import BLOCK_ENTRIES, Rows, blocks, in_blocks, is_mapped
from nn.data.rows import Data
from nn.layers.module import Module
from nn.outputs import kinds
from nn.outputs.metrics import accuracy
from nn.outputs.mixture import mixture_nll
from nn.outputs.teaching import LossGraph
from nn.support import checks

#: A function of (output, target), and of `weights` if the data has any.
Loss: TypeAlias = Callable[..., ag.Node]

LOSSES: dict[str, Loss] = {
    "mse": losses.mse,
    "mae": losses.mae,
    "huber": losses.huber,
    "cross_entropy": losses.cross_entropy,
    "binary_cross_entropy": losses.binary_cross_entropy,
    "gaussian_nll": losses.gaussian_nll,
    "mixture_nll": mixture_nll,
}
METRICS: dict[str, Loss] = {"accuracy": accuracy, **LOSSES}


def named_loss(loss: Any, table: Mapping[str, Loss] = LOSSES, what: str = "loss") -> Loss:
    """A function as it is, or the one of that name."""
    if not (isinstance(loss, str) or callable(loss)):
        raise TypeError(f"a {what} is a name or a function of (output, target), not {loss!r:.80}")
    return checks.choice(loss, table, what) if isinstance(loss, str) else loss


def named_metrics(metrics: Any) -> dict[str, Loss]:
    """Name to function, from one metric, a list of them or a mapping."""
    if not isinstance(metrics, Mapping):
        listed = [metrics] if isinstance(metrics, str) or callable(metrics) else list(metrics or ())
        metrics = {name_of(metric): metric for metric in listed}
        if len(metrics) < len(listed):
            raise ValueError("two metrics have the same name: pass a dict from names to metrics")
    if "loss" in metrics:
        raise ValueError('the name "loss" is taken: pass a dict that gives that metric another')
    return {name: named_loss(metric, METRICS, "metric") for name, metric in metrics.items()}


def name_of(metric: Any) -> str:
    return str(getattr(getattr(metric, "func", metric), "__name__", metric))


def placeholders(data: Data) -> list[ag.Placeholder]:
    """An input with any number of rows for each of the data's arrays."""
    named = zip(("x", "y", "weights"), data.signature, strict=False)
    return [ag.placeholder((None, *shape), dtype, name) for name, (shape, dtype) in named]


def apply_loss(loss: Loss, output: ag.Node, y: ag.Node, weights: ag.Node | None = None) -> ag.Node:
    """The scalar node of a loss or metric, with floats in the output's dtype."""
    y = ag.cast(y, output.dtype) if y.dtype.kind == "f" else y
    options = {} if weights is None else {"weights": ag.cast(weights, output.dtype)}
    result = loss(output, y, **options)
    if not isinstance(result, ag.Node) or result.shape:
        raise TypeError(f"{name_of(loss)} must return a scalar node, not {result!r:.200}")
    return result


class Scorer:
    """Computes scores from a model's outputs for a whole data set, so none needs to be a mean.

    The outputs are read as the model reads them. If it has not learned how, or is about to be
    trained (`retraining`), they are read as the score called "loss" does.
    """

    def __init__(
        self,
        model: Module,
        scores: Mapping[str, Loss],
        data: Data,
        retraining: bool,
        trace: Callable[[Callable[[], Any]], Any],
    ) -> None:
        """`trace(build)` runs the parts that call the user's code."""
        x, *targets = placeholders(data)
        like = trace(lambda: model(x, training=False))
        kind, logits, certain = kinds.read(like)
        fed = ag.placeholder(like.shape, like.dtype, "output")
        output: ag.Node = fed
        self._predict: Callable[[ag.Array], ag.Array] = model.predict
        if logits is not None:  # a probability that has rounded to 0 would have an infinite loss
            self._predict = ag.function([x], ag.without_updates(logits, draws=True))
            output = kinds.FROM_LOGITS[kind](fed)
        elif certain:
            kinds.note_maker(fed, self, given=kind)
        loss = trace(lambda: apply_loss(scores["loss"], output, *targets))
        if not certain and len(scores) > 1:
            taught = LossGraph(loss).kind_of(fed) if kind is None or retraining else kind
            kinds.note_maker(fed, self, given=None, trained=taught)
        metrics = {name: score for name, score in scores.items() if name != "loss"}
        nodes = {"loss": loss} | trace(
            lambda: {name: apply_loss(score, output, *targets) for name, score in metrics.items()}
        )
        self._function = ag.function([fed, *targets], ag.without_updates(nodes, draws=True))
        self._checks = ag.function(targets[:1], _checks_of(targets[0], nodes), backend="numpy")

    def outputs(self, x: Rows) -> ag.Array:
        """What the scores are computed from."""
        in_memory = isinstance(x, np.ndarray) and not is_mapped(x)
        return in_blocks(self._predict, x, 2**22 if in_memory else BLOCK_ENTRIES)

    def __call__(self, outputs: ag.Array, *targets: ag.Array) -> dict[str, float]:
        """`targets` are y, and the weights if the data has any."""
        scores = self._function(outputs, *targets)
        return {name: float(score) for name, score in scores.items()}

    def check_targets(self, y: Rows, what: str) -> None:
        """Make the checks that the scores make of their targets (label range, say) on all rows."""
        for start, block in blocks(y) if len(y.shape) > 1 else [(0, np.asarray(y))]:
            try:
                self._checks(block)
            except ValueError as error:
                counting = f" counting from row {start}," if start else ""
                raise ValueError(f"in {what},{counting} {error}") from None


def _checks_of(target: ag.Node, outputs: Any) -> list[ag.Node]:
    """The `ag.require` nodes that need nothing but `target` and constants."""
    known, found = {target}, []
    for node in ag.topological_order(outputs):
        if isinstance(node, ag.Constant) or (node.inputs and known.issuperset(node.inputs)):
            known.add(node)
            if isinstance(node.op, ag.Require):
                found.append(node)
    return found
