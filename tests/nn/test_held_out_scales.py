"""A `Standardize` that was made from all rows forgets those that a fit holds out."""

import numpy as np
import pytest

import autograd as ag
import nn
from nn.training.validation import split

RNG = np.random.default_rng(0)
X = RNG.normal(5, 3, (50, 3))
Y = RNG.normal(size=(50, 1))


def fit(model, x=X, y=Y, **options):
    trainer = nn.Trainer(model, seed=0)
    history = trainer.fit(x, y, epochs=2, progress=False, **options)
    return history, split(50, 0.2, None, trainer.batches.seed)


def network(layer):
    return nn.Sequential(layer, nn.MLP([3, 4, 1], seed=0))


def scales(layer):
    return np.stack([layer.mean.value, layer.scale.value])


def test_held_out_rows_change_no_weight():
    model = network(nn.Standardize(X))
    _, (_, held) = fit(model, validation=0.2)
    other = X.copy()
    other[held] *= 100
    twin = network(nn.Standardize(other))
    fit(twin, other, validation=0.2)
    np.testing.assert_array_equal(model.predict(X), twin.predict(X))


@pytest.mark.parametrize("given", [X, X[::-1], X.astype("float32"), X.tolist()])
def test_it_equals_a_layer_made_from_the_training_rows(given):
    model = network(nn.Standardize(given))
    model.predict(X)  # what this has compiled must not be used again
    history, (rows, held) = fit(model, validation=0.2)
    np.testing.assert_allclose(scales(model.layers[0]), scales(nn.Standardize(X[rows])), rtol=1e-6)
    assert history.validation_loss[-1] == pytest.approx(
        np.mean((model.predict(X[held]) - Y[held]) ** 2)
    )


def test_each_input_has_its_own_layer_measured():
    class Pair(nn.Module):
        def __init__(self):
            self.first, self.second = nn.Standardize(X), nn.Standardize(2 * X)
            self.dense = nn.Dense(3, 1, seed=0)

        def forward(self, x, training):
            return self.dense(self.first(x["a"]) + self.second(x["b"]))

    model = Pair()
    _, (rows, _) = fit(model, {"a": X, "b": 2 * X}, validation=0.2)
    np.testing.assert_allclose(model.first.mean.value, X[rows].mean(axis=0))
    np.testing.assert_allclose(model.second.mean.value, 2 * X[rows].mean(axis=0))


def test_a_layer_that_was_saved_before_its_first_fit_is_measured_too(tmp_path):
    nn.save(network(nn.Standardize(X)), tmp_path / "model")
    model = nn.load(tmp_path / "model")
    _, (rows, _) = fit(model, validation=0.2)
    np.testing.assert_allclose(model.layers[0].mean.value, X[rows].mean(axis=0))


@pytest.mark.parametrize(
    "use",
    [
        lambda layer: layer.predict(X),
        lambda layer: ag.evaluate(layer(X)),
        lambda layer: fit(network(layer)),
    ],
    ids=["predict", "call", "another model's fit"],
)
def test_a_layer_that_something_depends_on_stays(use):
    use(layer := nn.Standardize(X))
    fit(network(layer), validation=0.2)
    np.testing.assert_array_equal(scales(layer), scales(nn.Standardize(X)))


@pytest.mark.parametrize("reference", [X + 1, X[:40], (X - X.mean(0)) * 2 + X.mean(0)])
def test_a_layer_made_from_other_data_stays(reference):
    fit(network(layer := nn.Standardize(reference)), validation=0.2)
    np.testing.assert_array_equal(scales(layer), scales(nn.Standardize(reference)))
