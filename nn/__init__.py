"""Feedforward networks, their training and their drawings, as a thin layer on autograd."""

import importlib
import typing

from nn.support import install  # first, because it explains why the imports below would fail

# isort: split
from nn import init
from nn.layers.activations import Maxout, PReLU, elu, gelu, hard_tanh, leaky_relu, silu
from nn.layers.basic import Dense, Dropout, LayerNorm, RadialBasis
from nn.layers.batch_norm import BatchNorm
from nn.layers.embedding import Embedding
from nn.layers.encoding import Standardize, one_hot
from nn.layers.images import AvgPool2d, Conv2d, Flatten, MaxPool2d
from nn.layers.models import MLP, Sequential
from nn.layers.module import Module
from nn.layers.regions import count_regions
from nn.layers.table_encoder import TableEncoder
from nn.losses import (
    binary_cross_entropy,
    cross_entropy,
    gaussian_nll,
    gaussian_parameters,
    huber,
    l1_penalty,
    l2_penalty,
    mae,
    mse,
)
from nn.optim.optimizers import SGD, Adadelta, Adagrad, Adam, AdamW, Optimizer, RMSProp
from nn.optim.schedules import (
    CompoundDecay,
    CosineDecay,
    ExponentialDecay,
    InverseTimeDecay,
    Schedule,
)
from nn.outputs.metrics import accuracy
from nn.outputs.mixture import GaussianMixture, mixture_nll
from nn.training.growth import grow, widen
from nn.training.history import History
from nn.training.steps import DivergenceError
from nn.training.trainer import Trainer

#: What is slow to import is loaded when it is first named, from these modules.
_ON_USE = {
    **dict.fromkeys(["Drawing", "StepThrough", "draw", "plot_boundary", "step_through"], "drawing"),
    **dict.fromkeys(["load", "save"], "files.saving"),
    "to_onnx": "onnx",
    "datasets": "datasets",
}

if typing.TYPE_CHECKING:
    from nn import datasets, estimators
    from nn.drawing import *
    from nn.files.saving import load, save
    from nn.onnx import to_onnx
else:
    # Without `estimators`, which needs scikit-learn.
    __all__ = [name for name in (*globals(), *_ON_USE) if not name.startswith("_")]

    def __getattr__(name):
        if name in ("datasets", "estimators"):
            return importlib.import_module(f"nn.{name}")
        if name in _ON_USE:
            globals()[name] = found = getattr(importlib.import_module(f"nn.{_ON_USE[name]}"), name)
            return found
        raise AttributeError(f"module 'nn' has no attribute {name!r}")

    def __dir__():
        return sorted(globals().keys() | _ON_USE.keys())
