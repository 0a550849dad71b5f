"""Units, initialisers, models and encodings."""

import copy
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

Z = np.array([[-2.0, -0.5, 0.25, 3.0]])
X = np.random.default_rng(0).normal(size=(6, 3))
UNITS = {
    "linear": Z,
    "relu": [[0, 0, 0.25, 3]],
    "abs": [[2, 0.5, 0.25, 3]],
    "leaky_relu": [[-0.02, -0.005, 0.25, 3]],
    "prelu": [[-0.5, -0.125, 0.25, 3]],
    "maxout": [[-0.5, 3]],
    "sigmoid": scipy.special.expit(Z),
    "tanh": np.tanh(Z),
    "hard_tanh": [[-1, -0.5, 0.25, 1]],
    "softplus": np.log1p(np.exp(Z)),
    "softmax": scipy.special.softmax(Z, axis=1),
    "elu": [[math.expm1(-2), math.expm1(-0.5), 0.25, 3]],
    "gelu": Z * scipy.special.ndtr(Z),
    "silu": Z * scipy.special.expit(Z),
}


@pytest.mark.parametrize("name", UNITS)
def test_each_unit_has_its_formula(name):
    layer = nn.Dense(1, 2, name, dtype="float64")
    assert_allclose(ag.evaluate(layer.activate(ag.constant(Z))), UNITS[name], rtol=1e-12)


def test_a_radial_basis_unit_falls_with_the_distance_from_its_centre():
    layer = nn.RadialBasis(3, 4, seed=0, dtype="float64", sigma=2)
    distances = ((layer.weight.value - X[:, :, None]) ** 2).sum(axis=1)
    assert_allclose(layer.predict(X), np.exp(-distances / 4))


def test_layer_norm_standardises_each_row():
    expected = (X - X.mean(1, keepdims=True)) / np.sqrt(X.var(1, keepdims=True) + 1e-5)
    assert_allclose(nn.LayerNorm(3, dtype="float64").predict(X), expected)


@pytest.mark.parametrize(
    ("name", "sigma", "limit"),
    [
        ("uniform", 3**-0.5, 1),
        ("xavier", math.sqrt(2 / 500), np.inf),
        ("he", math.sqrt(2 / 200), np.inf),
        ("truncated_normal", 0.08796, 0.2),  # clipping instead of redrawing would give 0.096
        ("zeros", 0, 0),
    ],
)
def test_initial_weights(name, sigma, limit):
    weights = nn.Dense(200, 300, init=name, seed=0, dtype="float64").weight.value
    assert_allclose([weights.mean(), weights.std()], [0, sigma], atol=0.015 * sigma)
    assert np.abs(weights).max() <= limit


def test_default_weights_suit_the_unit_and_biases_can_start_positive():
    model = nn.MLP([200, 600, 200, 100], ["relu", "tanh"], seed=0, bias=0.1)
    spreads = [layer.weight.value.std() for layer in model.layers]
    assert_allclose(spreads, np.sqrt([2 / 200, 2 / 800, 2 / 300]), rtol=0.02)
    assert_allclose([layer.bias.value[0] for layer in model.layers], [0.1, 0.1, 0])


def test_an_mlp_is_its_layers_applied_in_turn():
    model = nn.MLP([3, 5, 4, 2], ["tanh", np.sin], seed=0, dtype="float64", bias=0.1)
    w1, b1, w2, b2, w3, b3 = (variable.value for variable in model.parameters().values())
    logits = np.sin(np.tanh(X @ w1 + b1) @ w2 + b2) @ w3 + b3
    assert model.sizes == [3, 5, 4, 2]
    assert_allclose(model.predict(X), logits)
    assert_allclose(model.predict(X[0].tolist()), logits[0])
    assert_allclose(model.predict_proba(X), scipy.special.softmax(logits, axis=1))
    assert model.predict(X[:0]).shape == (0, 2)


def test_one_output_has_a_sigmoid_for_its_probability():
    model = nn.MLP([3, 4, 1], seed=0)
    assert model.predict(X).dtype == np.float32
    assert_allclose(model.predict_proba(X), scipy.special.expit(model.predict(X)), rtol=1e-6)


def test_equal_seeds_give_equal_models():
    first, second, other = (nn.MLP([3, 4, 2], seed=seed).predict(X) for seed in (1, 1, 2))
    assert_array_equal(first, second)
    assert not np.allclose(first, other)


def test_layers_build_their_nodes_in_scopes():
    model = nn.MLP([3, 4, 2])
    nodes = ag.topological_order(model(ag.placeholder((None, 3))))
    products = [node for node in nodes if isinstance(node.op, ag.MatMul)]
    assert [node.scope for node in products] == [("layer1",), ("layer2",)]
    assert [node.inputs[1].name for node in products] == ["layer1/weight", "layer2/weight"]


def test_dropout_needs_a_mode_scales_what_it_keeps_and_differs_between_calls():
    model, ones = nn.Sequential(nn.Dropout(0.25, seed=0)), np.ones((100, 100))
    with pytest.raises(TypeError, match="training=True"):
        model(ones)
    first, second = ag.evaluate([model(ones, training=True), model(ones, training=True)])
    assert_allclose(np.unique(first), [0, 1 / 0.75])
    assert_allclose(
        [(first == 0).mean(), ((first == 0) & (second == 0)).mean()], [1 / 4, 1 / 16], atol=0.015
    )
    assert_array_equal(model.predict(ones), ones)


class Residual(nn.Module):
    def __init__(self):
        shared = nn.Dense(3, 3, "tanh", seed=0)
        self.blocks = [shared, shared]
        self.heads = {"main": nn.Dense(3, 1, seed=1)}

    def forward(self, x, training):
        for block in self.blocks:
            x = x + block(x, training)
        return self.heads["main"](x, training)


def test_a_module_finds_each_of_its_parameters_once():
    paths = ["blocks.0.weight", "blocks.0.bias", "heads.main.weight", "heads.main.bias"]
    assert list(Residual().parameters()) == paths


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model.blocks.pop(),
        lambda model: model.blocks.__setitem__(1, nn.Dense(3, 3, seed=5)),
        lambda model: model.heads.update(main=nn.Dense(3, 2, seed=5)),
        lambda model: setattr(model.blocks[0], "activation", "relu"),
        lambda model: setattr(model.blocks[0], "bias", ag.variable(np.ones(3, "float32"))),
        lambda model: setattr(model.blocks[0].bias, "value", [1, 2, 3]),
    ],
)
def test_predict_follows_changes_to_the_model(change):
    model = Residual()
    before = model.predict(X)
    change(model)
    assert_allclose(model.predict(X), ag.evaluate(model(X)), rtol=1e-5, atol=1e-6)
    assert not np.allclose(model.predict(X), before)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_model_is_independent(clone):
    model = nn.MLP([3, 4, 4, 2], ["prelu", "rbf"], seed=0)
    before, twin = model.predict(X), clone(model)
    model.layers[-1].bias.value = [1, 1]
    assert_array_equal(twin.predict(X), before)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.MLP([2, 3, 1], "rleu"), "unknown activation 'rleu'.*relu"),
        (lambda: nn.MLP([2, 1], "rleu"), "unknown activation 'rleu'"),
        (lambda: nn.MLP([2, 3, 1], nn.PReLU), "a name or a function"),
        (lambda: nn.MLP([2, 3, 1], ["relu", "relu"]), "2 entries, but there are 1 hidden"),
        (lambda: nn.MLP([2, 3, 1], init="glorot"), "unknown initialiser 'glorot'"),
        (lambda: nn.MLP([2, 3, 1], init=lambda shape, rng: np.ones(3)), r"\(3,\), not \(2, 3\)"),
        (lambda: nn.MLP([2, 3, 1], dropout=1), r"dropout rate .* \[0, 1\), not 1"),
        (lambda: nn.MLP([2, 3, 1], dtype="int32"), "float32 or float64"),
        (lambda: nn.MLP([2]), "inputs and the outputs"),
        (lambda: nn.MLP([2, 0, 1]), "at least 1, not 0"),
        (lambda: nn.MLP([2, 2.5, 1]), "whole number, not 2.5"),
        (lambda: nn.MLP([2, 1]).predict(X), r"takes rows of 2 values.*\(None, 3\)"),
        (lambda: nn.Maxout(2)(X), "groups of 2"),
        (lambda: nn.one_hot(["a", "c"], ["a", "b"]), "'c', in row 1"),
        (lambda: nn.one_hot([0, 3], 3), "3, in row 1"),
        (lambda: nn.one_hot(["a", None]), "row 1 is missing"),
        (lambda: nn.one_hot([1.0, 2.0, np.nan]), "row 2 is missing"),
        (lambda: nn.one_hot(pd.Series(["a", pd.NA], dtype="string")), "row 1 is missing"),
        (lambda: nn.one_hot(["a", 1]), "pass categories"),
        (lambda: nn.one_hot(["a"], ["a", "a"]), "listed twice"),
        (lambda: nn.one_hot(X), "one column at a time"),
        (lambda: nn.Standardize([[1.0], [np.nan]]), "nan in row 1"),
        (lambda: nn.Standardize(X).predict(X[:, :1]), "takes rows of 3 values"),
    ],
)
def test_bad_arguments_are_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


def test_one_hot_gives_a_column_to_each_category():
    assert_array_equal(nn.one_hot(["b", "a", "b"]), [[0, 1], [1, 0], [0, 1]])
    assert_array_equal(nn.one_hot(["b"], ["c", "b", "a"]), [[0, 1, 0]])
    assert_array_equal(nn.one_hot(np.array([2, 0]), 4), [[0, 0, 1, 0], [1, 0, 0, 0]])
    assert_array_equal(nn.one_hot([True, False]), [[0, 1], [1, 0]])
    assert_array_equal(nn.one_hot(pd.Series(list("abc"), dtype="category")[1:2]), [[0, 1, 0]])


def test_standardize_copes_with_constant_columns_and_large_offsets():
    data = np.column_stack([1.7e9 + np.arange(7), np.full(7, 0.1)])
    scaler = nn.Standardize(data)
    model = nn.Sequential(scaler, nn.Dense(2, 2, init=lambda shape, rng: np.eye(2)))
    assert_array_equal(model.predict(data), np.column_stack([np.arange(-3, 4) / 2, np.zeros(7)]))
    assert_array_equal(scaler.inverse(scaler.predict(data)), data)
    assert not scaler.parameters()


def test_importing_beside_hips_autograd_names_the_cause(tmp_path):
    (tmp_path / "autograd").mkdir()
    for name in ("__init__.py", "differential_operators.py"):
        (tmp_path / "autograd" / name).touch()
    code = f"import sys; sys.path.append({str(Path(nn.__file__).parents[1])!r}); import nn"
    result = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True)
    assert b"ImportError" in result.stderr
    assert b"HIPS autograd" in result.stderr
