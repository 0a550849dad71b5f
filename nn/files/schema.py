"""Format 2: the classes and functions of `nn` that a file can name, and the fields of each class.

tests/fixtures/format-2/schema.txt pins them all: a change to one is a change of the format. To
rename an attribute, keep its field and say where that is now, as in `attributes={"size": "_size"}`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

import autograd as ag
from nn import init, losses
from nn.data import columns, inputs
from nn.data.rows import Batches
from nn.layers import activations, basic, images
from nn.layers.batch_norm import BatchNorm
from nn.layers.embedding import Embedding
from nn.layers.encoding import Standardize
from nn.layers.models import MLP, Sequential
from nn.layers.module import Module
from nn.layers.table_encoder import TableEncoder
from nn.optim import optimizers, schedules
from nn.outputs import kinds, metrics, mixture
from nn.support import checks
from nn.training import objectives
from nn.training.history import History
from nn.training.stopping import Stopping
from nn.training.trainer import Trainer

# Attributes can be assigned, so the types admit all that works, such as a weight tied to another.
_NUMBERS: Any = ag.Node | Real | np.ndarray
_FLAG: Any = Integral | np.bool_
_CODE: Any = Callable
_COLUMNS: Any = tuple | list | None
_POOL: Any = {"size": Sequence[Integral], "stride": Sequence[Integral]}
_WEIGHTS: Any = dict[ag.Variable, np.ndarray]


def _shape(value: Any) -> tuple[Any, ...]:
    return getattr(value, "shape", ())


def _along(leading: str, following: str, axes: int | None = None) -> Callable[[Any], None]:
    """The check that a layer's `following` has an entry for each column of its `leading`."""

    def check(layer: Any) -> None:
        first, second = _shape(getattr(layer, leading)), _shape(getattr(layer, following))
        if axes not in (None, len(first)) or second[-1:] not in [(), (1,), first[-1:]]:
            raise ValueError(
                f"{type(layer).__name__}'s {following} of shape {second} does not fit its "
                f"{leading} of shape {first}"
            )

    return check


def _check_module(module: Module) -> None:
    kinds.check([module.given_kind or None, module.trained_kind or None])
    if not all(isinstance(part, inputs.Input) for part in ag.trees.leaves(module.trained_inputs)):
        raise ValueError(f"{module.trained_inputs!r:.80} does not describe a model's inputs")


def _check_dense(layer: basic.Dense | images.Conv2d, axes: int = 2) -> None:
    _along("weight", "bias", axes)(layer)
    if isinstance(layer.activation, str):
        checks.choice(layer.activation, activations.FUNCTIONS, "activation")


def _check_convolution(layer: images.Conv2d) -> None:
    _check_dense(layer, 4)
    images.pair(layer.stride, "stride")
    if np.shape(layer.padding) != (2, 2) or np.min(layer.padding) < 0:
        raise ValueError(f"{layer.padding} is not the padding of four sides")


def _check_pool(layer: images.MaxPool2d) -> None:
    images.pair(layer.size, "size")
    images.pair(layer.stride, "stride")


def _check_batch_norm(layer: BatchNorm) -> None:
    for name in ("bias", "running_mean", "running_variance"):
        _along("scale", name)(layer)


def _check_number_column(column: columns.NumberColumn) -> None:
    is_date = isinstance(column, columns.DateColumn)
    allowed = ["date"] if is_date else ["number", "boolean", "duration"]
    checks.choice(column.kind, dict.fromkeys(allowed), "kind of column")
    checks.positive(column.scale, "a column's scale")
    for cycle in getattr(column, "cycles", ()):
        checks.choice(cycle, columns.CYCLES, "cycle")


def _check_encoder(encoder: TableEncoder) -> None:
    counts = {column.name: column.count for column in encoder.categorical}
    for name, embedding in encoder.embeddings.items():
        if embedding.weight.shape[:-1] != (counts.get(name),):
            raise ValueError(f"{embedding} does not fit the categories of the column {name!r}")


def _check_like(variable: ag.Variable, kept: Any, what: str) -> None:
    if (kept.shape, kept.dtype) != (variable.shape, variable.dtype):
        raise ValueError(f"{what}, {kept.shape} of {kept.dtype}, does not fit {variable}")


def _check_optimizer(optimizer: optimizers.Optimizer) -> None:
    if optimizer.rate.shape or optimizer.steps.shape:
        raise ValueError("an optimiser's rate and steps are single numbers")
    for variable, slots in optimizer.state.items():
        for name in optimizer.initial_state(variable).keys() & slots.keys():
            _check_like(variable, slots[name], f"the optimiser's slot {name!r}")


def _check_adam(optimizer: optimizers.Adam) -> None:
    if len(optimizer.betas) != 2:
        raise ValueError(f"Adam has two betas, not {len(optimizer.betas)}")
    for variable, slots in optimizer.state.items():
        if "ages" in slots and not (
            "place" in slots and 0 <= int(slots["place"].storage) < len(slots["ages"].storage)
        ):
            raise ValueError(f"Adam has no age for {variable}")


def _check_batches(batches: Batches) -> None:
    rows, pending = batches.rows, batches.pending
    if min(rows, batches.size) < 1:
        raise ValueError(f"{rows} rows cannot be dealt in batches of {batches.size}")
    if pending.ndim != 1 or pending.dtype.kind != "i" or ((pending < 0) | (pending >= rows)).any():
        raise ValueError(f"the rest of the epoch is not a list of row numbers under {rows}")


def _check_stopping(stopping: Stopping) -> None:
    for weights in (stopping.best_weights, stopping.earlier_weights or {}):
        for variable, value in weights.items():
            _check_like(variable, value, "the best value")


def _check_trainer(trainer: Trainer) -> None:
    if not trainer.strengths.keys() >= {"l1", "l2"}:
        raise ValueError("a trainer has the strengths l1 and l2")


_LAYERS = {
    "nn.Module": ag.Form(
        Module,
        {
            "columns": _COLUMNS,
            "target_columns": _COLUMNS,
            "classes": object,
            "trained_inputs": inputs.Input | dict | tuple | None,
            "given_kind": str | dict | None,
            "trained_kind": str | dict | None,
        },
        _check_module,
        derived=("_predictors",),
    ),
    "nn.Sequential": ag.Form(Sequential, {"layers": Sequence[_CODE]}),
    "nn.MLP": ag.Form(MLP),
    "nn.Dense": ag.Form(
        basic.Dense,
        {"weight": _NUMBERS, "bias": _NUMBERS, "activation": str | _CODE, "dropout": _CODE},
        _check_dense,
    ),
    "nn.RadialBasis": ag.Form(
        basic.RadialBasis,
        {"weight": _NUMBERS, "log_sigma": _NUMBERS, "unit": Real, "dropout": _CODE},
        _along("weight", "log_sigma", 2),
    ),
    "nn.LayerNorm": ag.Form(
        basic.LayerNorm,
        {"scale": _NUMBERS, "bias": _NUMBERS, "eps": _NUMBERS},
        _along("scale", "bias"),
    ),
    "nn.Standardize": ag.Form(
        Standardize,
        {
            "mean": ag.Constant | ag.Variable,
            "scale": ag.Constant | ag.Variable,
            "fresh_rows": Integral,
        },
        _along("mean", "scale"),
    ),
    "nn.Dropout": ag.Form(basic.Dropout, {"rate": _NUMBERS, "rng": np.random.Generator}),
    "nn.PReLU": ag.Form(activations.PReLU, {"slope": _NUMBERS}),
    "nn.Maxout": ag.Form(activations.Maxout, {"pieces": Integral}),
    "nn.Embedding": ag.Form(Embedding, {"weight": ag.Node}),
    "nn.BatchNorm": ag.Form(
        BatchNorm,
        {
            "scale": _NUMBERS,
            "bias": _NUMBERS,
            "running_mean": ag.Variable,
            "running_variance": ag.Variable,
            "momentum": _NUMBERS,
            "eps": _NUMBERS,
        },
        _check_batch_norm,
    ),
    "nn.Conv2d": ag.Form(
        images.Conv2d,
        {
            "weight": ag.Node,
            "bias": _NUMBERS,
            "stride": Sequence[Integral],
            "padding": Sequence[Sequence[Integral]],
            "activation": str | _CODE,
        },
        _check_convolution,
    ),
    "nn.MaxPool2d": ag.Form(images.MaxPool2d, _POOL, _check_pool),
    "nn.AvgPool2d": ag.Form(images.AvgPool2d, _POOL, _check_pool),
    "nn.Flatten": ag.Form(images.Flatten),
}

_TABLES = {
    "nn.Input": ag.Form(
        inputs.Input,
        {"row_shape": Sequence[Integral], "dtype": np.dtype | None, "columns": _COLUMNS},
    ),
    "nn.TableEncoder": ag.Form(
        TableEncoder,
        {
            "features": Sequence[columns.NumberColumn | columns.CategoryColumn],
            "longest_gaps": dict[object, Integral],
            "fresh_rows": Integral,
            "left_out": dict[object, str],
            "embeddings": dict[object, Embedding],
            "unseen": str,
            "precision": np.dtype,
        },
        _check_encoder,
    ),
    "nn.NumberColumn": ag.Form(
        columns.NumberColumn,
        {"name": str | Integral, "kind": str, "mean": Real, "scale": Real, "has_gaps": bool},
        _check_number_column,
    ),
    "nn.DateColumn": ag.Form(columns.DateColumn, {"cycles": Sequence[str], "is_zoned": bool}),
    "nn.CategoryColumn": ag.Form(
        columns.CategoryColumn,
        {
            "name": str | Integral,
            "kind": str,
            "categories": Sequence[str],
            "has_gaps": bool,
            "remark": str,
        },
        derived=("_codes",),
    ),
}

_OPTIMIZERS = {
    "nn.Optimizer": ag.Form(
        optimizers.Optimizer,
        {
            "schedule": schedules.Schedule | None,
            "schedule_start": Integral,
            "edition": ag.Variable | None,
            "rate": ag.Variable,
            "steps": ag.Variable,
            "weight_decay": _NUMBERS,
            "clip_norm": _NUMBERS | None,
            "clip_value": _NUMBERS | None,
            "state": dict[ag.Variable, dict[str, ag.Variable]],
        },
        _check_optimizer,
    ),
    "nn.SGD": ag.Form(optimizers.SGD, {"momentum": _NUMBERS, "nesterov": _FLAG}),
    "nn.Adagrad": ag.Form(optimizers.Adagrad, {"eps": _NUMBERS}),
    "nn.RMSProp": ag.Form(
        optimizers.RMSProp, {"alpha": _NUMBERS, "eps": _NUMBERS, "momentum": _NUMBERS}
    ),
    "nn.Adadelta": ag.Form(optimizers.Adadelta, {"rho": _NUMBERS, "eps": _NUMBERS}),
    "nn.Adam": ag.Form(optimizers.Adam, {"betas": Sequence[Real], "eps": _NUMBERS}, _check_adam),
    "nn.AdamW": ag.Form(optimizers.AdamW),
    "nn.Schedule": ag.Form(schedules.Schedule, {"initial": ag.Variable}),
    "nn.CompoundDecay": ag.Form(schedules.CompoundDecay, {"decay": _NUMBERS}),
    "nn.InverseTimeDecay": ag.Form(schedules.InverseTimeDecay, {"decay": _NUMBERS}),
    "nn.ExponentialDecay": ag.Form(schedules.ExponentialDecay, {"decay": _NUMBERS}),
    "nn.CosineDecay": ag.Form(schedules.CosineDecay, {"steps": _NUMBERS, "final": _NUMBERS}),
    "nn.FunctionSchedule": ag.Form(schedules.FunctionSchedule, {"function": _CODE}),
}

_TRAINING = {
    "nn.Trainer": ag.Form(
        Trainer,
        {
            "model": Module,
            "loss": _CODE,
            "optimizer": optimizers.Optimizer,
            "strengths": dict[str, ag.Variable],
            "batches": Batches,
            "streams": list[ag.Variable],
            "history": History,
            "stopping": Stopping | None,
            "precision": str | None,
        },
        _check_trainer,
        derived=("_built",),
    ),
    "nn.Batches": ag.Form(
        Batches,
        {
            "rng": np.random.Generator,
            "rows": Integral,
            "size": Integral,
            "shuffle": object,  # as `fit` was given it
            "pending": np.ndarray,
            "unrecorded": Sequence[np.ndarray],
        },
        _check_batches,
    ),
    "nn.History": ag.Form(
        History,
        {
            "loss": list[Real],
            "validation_loss": list[Real],
            "metrics": dict[object, list[Real]],
            "stopped": str | None,
            "best_epoch": Integral | None,
        },
    ),
    "nn.Stopping": ag.Form(
        Stopping,
        {
            "target_loss": Real | None,
            "patience": Integral | None,
            "min_improvement": Real,
            "subject": object,
            "met": str | None,
            "earlier_weights": _WEIGHTS | None,
            "best_loss": Real,
            "loss_to_beat": Real,
            "best_weights": _WEIGHTS,
            "best_epoch": Integral | None,
            "waited": Integral,
        },
        _check_stopping,
    ),
}

_FUNCTIONS = {
    "nn.linear": activations.linear,
    "nn.leaky_relu": activations.leaky_relu,
    "nn.hard_tanh": activations.hard_tanh,
    "nn.elu": activations.elu,
    "nn.gelu": activations.gelu,
    "nn.silu": activations.silu,
    "nn.mse": losses.mse,
    "nn.mae": losses.mae,
    "nn.huber": losses.huber,
    "nn.cross_entropy": losses.cross_entropy,
    "nn.binary_cross_entropy": losses.binary_cross_entropy,
    "nn.gaussian_nll": losses.gaussian_nll,
    "nn.mixture_nll": mixture.mixture_nll,
    "nn.summed": objectives.summed,
    "nn.accuracy": metrics.accuracy,
    "nn.uniform": init.uniform,
    "nn.xavier": init.xavier,
    "nn.he": init.he,
    "nn.truncated_normal": init.truncated_normal,
    "nn.zeros": init.zeros,
}

KNOWN: dict[str, Any] = {**_LAYERS, **_TABLES, **_OPTIMIZERS, **_TRAINING, **_FUNCTIONS}
