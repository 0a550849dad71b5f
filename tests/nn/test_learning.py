"""Networks learn what the theory says that they can, and fail where it says that they must."""

import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from nn.layers.activations import FUNCTIONS

XOR_X, XOR_Y = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])


def fitted(model, x, y, loss=nn.mse, steps=500, rate=0.03, batch_size=None):
    trainer = nn.Trainer(model, loss, nn.Adam(nn.CosineDecay(rate, steps)), seed=0)
    trainer.fit(x, y, batch_size=batch_size, steps=steps)
    return trainer


@pytest.mark.parametrize(
    "unit",
    [
        *(name for name in FUNCTIONS if name != "linear"),
        "prelu",
        "maxout",
        "rbf",
    ],
)
def test_every_hidden_unit_learns_xor(unit):
    model = nn.MLP([2, 8, 1], unit, seed=0, bias=0.1)
    fitted(model, XOR_X, XOR_Y, rate=0.1)
    assert_allclose(model.predict(XOR_X)[:, 0], XOR_Y, atol=0.02)


def test_a_stack_of_linear_units_still_fails_xor():
    model = nn.MLP([2, 8, 8, 1], "linear", seed=0)
    assert_allclose(fitted(model, XOR_X, XOR_Y).history.loss[-1], 0.25, rtol=1e-5)
    assert_allclose(model.predict(XOR_X), 0.5, atol=1e-3)


def test_two_spirals_with_one_sigmoid_output():
    angle = np.linspace(1, 3 * np.pi, 200)
    arm = np.column_stack([np.cos(angle), np.sin(angle)]) * angle[:, None]
    x, y = np.vstack([arm, -arm]), np.repeat([0, 1], 200)
    model = nn.Sequential(
        nn.Standardize(x),
        nn.Dense(2, 32, seed=0, bias=0.1),
        "tanh",
        nn.LayerNorm(32),
        nn.MLP([32, 32, 1], seed=1),
    )
    trainer = fitted(model, x[::2], y[::2], nn.binary_cross_entropy, steps=1000, rate=0.01)
    assert trainer.evaluate(x[1::2], y[1::2], "accuracy")["accuracy"] > 0.98


def test_cross_entropy_keeps_learning_where_squared_error_stalls():
    def after_training(loss):
        unit = nn.Dense(1, 1, init="zeros", bias=-10)  # sure of the wrong answer
        nn.Trainer(unit, loss, nn.SGD(0.5)).fit([[1]], [1], epochs=100)
        return unit.predict_proba([[1]])

    assert after_training(nn.binary_cross_entropy) > 0.95
    assert after_training(lambda z, y: nn.mse(ag.sigmoid(z), y)) < 0.001


def test_a_gaussian_output_learns_where_the_noise_is():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (1000, 1))
    y = x + (0.3 + 0.2 * x) * rng.normal(size=x.shape)
    model = fitted(nn.MLP([1, 4, 2], "tanh", seed=0), x, y, nn.gaussian_nll).model
    mean, std = ag.evaluate(nn.gaussian_parameters(model([[-0.5], [0.5]])))
    assert_allclose(mean[:, 0], [-0.5, 0.5], atol=0.05)
    assert_allclose(std[:, 0], [0.2, 0.4], rtol=0.12)


def test_a_mixture_finds_both_branches_where_squared_error_finds_neither():
    rng = np.random.default_rng(0)
    y = rng.uniform(0.5, 1.5, 400) * rng.choice([-1, 1], 400)
    x = (y**2 + rng.normal(0, 0.02, 400))[:, None]
    at = np.array([[0.5], [1.0], [2.0]])

    plain = fitted(nn.MLP([1, 16, 1], "tanh", seed=0), x, y).model
    assert (np.abs(np.abs(plain.predict(at)) - np.sqrt(at)) > 0.4).all()

    model = fitted(nn.MLP([1, 16, 6], "tanh", seed=0), x, y, nn.mixture_nll, 1500, 0.01).model
    mixture = nn.GaussianMixture(model(at), 2)
    means, weights = ag.evaluate([mixture.means[..., 0], mixture.weights])
    assert_allclose(np.sort(means), np.sqrt(at) * [-1, 1], atol=0.05)
    assert_allclose(weights, 0.5, atol=0.2)


def test_digits_reach_97_percent_on_held_out_rows():
    x, y = pytest.importorskip("sklearn.datasets").load_digits(return_X_y=True)
    test, train = np.split(np.random.default_rng(0).permutation(len(x)), [450])
    model = nn.MLP([64, 128, 10], dropout=0.2, seed=0)
    trainer = fitted(model, x[train] / 16, y[train], nn.cross_entropy, 1500, 0.01, 32)
    assert trainer.evaluate(x[test] / 16, y[test], "accuracy")["accuracy"] >= 0.97


def test_one_hidden_layer_approximates_a_continuous_function_given_enough_units():
    x = np.linspace(-2, 2, 100)[:, None]
    # With zero biases, tanh units on symmetric data would all stay centred on 0.
    models = (nn.MLP([1, units, 1], "tanh", init="uniform", seed=0, bias=0.5) for units in (1, 32))
    errors = [fitted(model, x, np.sin(4 * x), steps=5000).history.loss[-1] for model in models]
    assert errors[0] > 0.1
    assert errors[1] < 0.01


def test_two_hidden_layers_handle_jumps():
    """The first layer finds a square's four sides, and the second their conjunction."""
    model = nn.MLP([2, 4, 1, 1], "sigmoid", dtype="float64")
    sides = 1000 * np.array([[1, -1, 0, 0], [0, 0, 1, -1]])
    values = [sides, [500] * 4, [[100]] * 4, [-350], [[1]], [0]]
    for variable, value in zip(model.parameters().values(), values, strict=True):
        variable.value = value
    grid = np.array(list(itertools.product(np.linspace(-0.96, 0.96, 25), repeat=2)))
    assert_allclose(model.predict(grid)[:, 0], np.abs(grid).max(axis=1) < 0.5, atol=1e-9)


@pytest.mark.parametrize("unit", ["relu", "prelu", "maxout", "rbf"])
@pytest.mark.parametrize("examples", [None, XOR_X])
def test_widening_keeps_what_was_learned(unit, examples):
    model = nn.MLP([2, 3, 4, 1], unit, seed=0, bias=0.1)
    before, weights = model.predict(XOR_X), model.layers[1].weight.value
    nn.widen(model, layer=1, units=2, x=examples, seed=0)
    kept, added = np.hsplit(model.layers[1].weight.value, [weights.shape[1]])
    assert model.sizes == [2, 3, 6, 1]
    assert_array_equal(kept, weights)
    assert added.any()
    assert_allclose(model.predict(XOR_X), before, atol=1e-6)


@pytest.mark.parametrize("seed", [0, 2])
def test_growth_stops_at_a_sensible_size(seed):
    x = np.linspace(-3, 3, 120)[:, None]
    noise = np.random.default_rng(0).normal(0, 0.05, x.shape)
    y = np.tanh(3 * (x + 1.5)) - 1.5 * np.tanh(3 * x) + np.tanh(3 * (x - 1.5)) + noise  # 3 units
    trainer = nn.Trainer(nn.MLP([1, 1, 1], "tanh", seed=seed), nn.mse, nn.Adam(0.05))
    errors = nn.grow(trainer, x, y, seed=seed, batch_size=None)
    size = trainer.model.sizes[1]
    assert 3 <= size <= 10  # three units can fit it, and 64 are allowed
    assert list(errors) == list(range(1, size + 4))
    assert trainer.evaluate(x, y)["loss"] == errors[size] < y.var() / 100 < errors[2]
    assert set(trainer.optimizer.state) <= set(trainer.model.parameters().values())


def test_growth_stops_at_the_largest_size():
    trainer = nn.Trainer(nn.MLP([2, 1, 1], "tanh", seed=0))
    assert list(nn.grow(trainer, XOR_X, XOR_Y, units=2, max_units=4, epochs=1)) == [1, 3, 4]
    with pytest.raises(ValueError, match=r"layer 1 .* cannot grow"):
        nn.grow(trainer, XOR_X, XOR_Y, layer=1)


def folding_network(dimensions, depth):
    """Each layer folds every axis of the unit cube in two, with two ReLUs an axis."""
    model = nn.MLP([dimensions, *[2 * dimensions] * depth, 1], dtype="float64")
    split, fold = np.kron(np.eye(dimensions), [[1, 1]]), np.kron(np.eye(dimensions), [[2], [-4]])
    for position, layer in enumerate(model.layers[:-1]):
        layer.weight.value = fold @ split if position else split
        layer.bias.value = [0, -0.5] * dimensions
    return model


@pytest.mark.parametrize("depth", [1, 2, 5])
def test_regions_grow_exponentially_with_depth(depth):
    assert nn.count_regions(folding_network(1, 2 * depth), 0, 1) == 4**depth
    assert nn.count_regions(folding_network(2, depth), [0, 0], [1, 0], [0, 1]) == 4**depth


@pytest.mark.parametrize("units", [1, 3, 8])
def test_one_layer_cuts_the_plane_as_lines_in_general_position_do(units):
    model = nn.MLP([2, units, 1], seed=0, bias=0.1)
    regions = nn.count_regions(model, [-1e3, -1e3], [1e3, -1e3], [-1e3, 1e3])
    assert regions == 1 + units + math.comb(units, 2)


def test_lines_through_one_point_leave_no_slivers():
    model = nn.MLP([2, 7, 1], seed=0)  # no biases
    assert nn.count_regions(model, [-1, -1], [2, -1], [-1, 3]) == 14
    assert nn.count_regions(model, [-0.1, -0.3], [0.2, 0.6]) == 2


@pytest.mark.parametrize("unit", ["relu", "abs", "prelu", "hard_tanh"])
def test_regions_on_a_line_are_its_activation_patterns(unit):
    model = nn.MLP([3, 6, 6, 1], unit, seed=1, dtype="float64", bias=0.2)
    start, end = np.array([-3, 1, 2]), np.array([4, -2, -1])
    h, patterns = np.linspace(start, end, 20_001), []
    for layer in model.layers[:-1]:
        z = h @ layer.weight.value + layer.bias.value
        patterns += [z > -1, z > 1] if unit == "hard_tanh" else [z > 0]
        h = ag.evaluate(layer(h))
    changes = np.diff(np.hstack(patterns), axis=0).any(axis=1).sum()
    assert nn.count_regions(model, start, end) == changes + 1 > 5


def test_regions_need_a_piecewise_linear_model_and_points_that_fit():
    with pytest.raises(ValueError, match="this model has 'tanh'"):
        nn.count_regions(nn.MLP([1, 2, 1], "tanh"), 0, 1)
    with pytest.raises(ValueError, match="takes rows of 2 values"):
        nn.count_regions(nn.MLP([2, 2, 1]), 0, 1)
    with pytest.raises(ValueError, match="finite vectors"):
        nn.count_regions(nn.MLP([1, 2, 1]), 0, np.inf)
