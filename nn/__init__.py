"""Feedforward networks, their training and their drawings, as a thin layer on autograd."""

import importlib
import typing

from nn import _install  # first, because it explains why the imports below would fail

# isort: split
from nn import datasets, init
from nn.activations import Maxout, PReLU, elu, gelu, hard_tanh, leaky_relu, silu
from nn.drawing import *
from nn.encoding import Standardize, one_hot
from nn.growth import grow, widen
from nn.history import History
from nn.layers import Dense, Dropout, LayerNorm, RadialBasis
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
from nn.metrics import accuracy
from nn.mixture import GaussianMixture, mixture_nll
from nn.models import MLP, Sequential
from nn.module import Module
from nn.onnx import to_onnx
from nn.optim import SGD, Adadelta, Adagrad, Adam, AdamW, Optimizer, RMSProp
from nn.regions import count_regions
from nn.schedules import CompoundDecay, CosineDecay, ExponentialDecay, InverseTimeDecay, Schedule
from nn.steps import DivergenceError
from nn.storage import load, save
from nn.train import Trainer

if typing.TYPE_CHECKING:
    from nn import estimators
else:

    def __getattr__(name):
        """`nn.estimators` imports scikit-learn, so it is loaded on first use."""
        if name == "estimators":
            return importlib.import_module("nn.estimators")
        raise AttributeError(f"module 'nn' has no attribute {name!r}")
