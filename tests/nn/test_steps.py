"""The parts of a training step, and the state that layers and optimisers keep."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

X = np.random.default_rng(0).normal(1, 1, (40, 3))
Y = X.sum(axis=1)


class Centre(nn.Module):
    """It declares its updates even outside training, where they must be ignored."""

    def __init__(self):
        self.mean = ag.variable(np.zeros(3), trainable=False)
        self.count = ag.variable(0, "int64")

    def forward(self, x, training):
        moved = {self.mean: (self.mean + ag.mean(x, axis=0)) / 2, self.count: self.count + 1}
        return ag.updating(x - self.mean, moved)


def trainer(optimizer=None, kind=nn.Trainer):
    model = nn.Sequential(Centre(), nn.MLP([3, 4, 1], dropout=0.2, seed=0, dtype="float64"))
    return kind(model, optimizer=optimizer, seed=0)


def values(model):
    return np.concatenate([x.value for x in model.parameters().values()], axis=None)


def test_only_a_training_step_moves_the_state():
    learner = trainer()
    model, centre = learner.model.freeze(False), learner.model.layers[0]
    learner.fit(X, Y, 2, None, validation=(X, Y), metrics="mae")
    model.predict(X), learner.evaluate(X, Y)
    loss = nn.mse(model(X, training=True), Y)
    assert ag.check_gradients(loss) and ag.find_nan(loss) is None
    assert centre.count.value == 2 and centre.mean not in learner.optimizer.state
    assert_allclose(centre.mean.value, 0.75 * X.mean(axis=0))


def test_drawings_do_not_move_the_state():
    model = trainer().model
    nn.draw(nn.mse(model(X, training=True), Y), feed={})
    assert model.layers[0].count.value == 0


def test_the_state_is_saved(tmp_path):
    learner = trainer()
    learner.fit(X, Y, steps=3, batch_size=8)
    nn.save(learner, tmp_path / "file")
    loaded = nn.load(tmp_path / "file", [Centre])
    for each in (learner, loaded):
        each.fit(X, Y, 2, 8)
    assert_array_equal(values(loaded.model), values(learner.model))
    assert loaded.model.layers[0].count.value == 10


def test_the_state_is_undone_with_a_failed_step():
    learner = trainer(nn.SGD(100))
    with pytest.raises(nn.DivergenceError):
        learner.fit(X, Y, 1000, 8)
    assert learner.model.layers[0].count.value == learner.optimizer.steps.value > 0


def test_patience_restores_the_state_of_the_best_epoch():
    learner = trainer(nn.Adam(0.1))
    history = learner.fit(X, Y, batch_size=8, validation=(X, -Y), patience=3)
    assert learner.model.layers[0].count.value == 5 * (history.best_epoch + 1)
    assert learner.evaluate(X, -Y)["loss"] == min(history.validation_loss)


def test_minimize_updates_state_that_no_gradient_passes():
    centre, w = Centre(), ag.variable(1.0)
    ag.function([], [], nn.SGD(0.5).minimize(ag.sum(centre(X)) + w))()
    assert (centre.count.value, w.value) == (1, 0.5)


@pytest.mark.parametrize("part", ["compute_gradients", "reduce_gradients", "apply_gradients"])
def test_each_part_of_a_step_can_be_replaced_and_is_watched(part):
    def scaled(self, given):
        if part == "apply_gradients":
            return nn.Trainer.apply_gradients(self, {x: self.gain * g for x, g in given.items()})
        return {x: self.gain * g for x, g in getattr(nn.Trainer, part)(self, given).items()}

    kind = type("Own", (nn.Trainer,), {part: scaled})
    own, plain = trainer(nn.SGD(0.01), kind), trainer(nn.SGD())
    for own.gain in (2, 4):
        plain.optimizer.lr = 0.01 * own.gain
        own.fit(X, Y), plain.fit(X, Y)
        assert_allclose(values(own.model), values(plain.model), rtol=1e-12)


def test_an_optimiser_is_its_initial_state_and_its_next_values():
    class Halving(nn.Optimizer):
        def initial_state(self, variable):
            return {"gain": 1}

        def next_values(self, value, gradient, rate, state):
            return value - rate * state["gain"] * gradient, {"gain": state["gain"] / 2}

    w = ag.variable([0.0, 1.0])
    ag.function([], [], Halving(1).minimize(ag.sum(w))).scan(steps=3)
    assert_array_equal(w.value, [-1.75, -0.75])


def test_an_estimator_frees_its_compiled_steps_without_the_collector():
    with ag.collector_paused():
        estimator = nn.estimators.MLPRegressor().partial_fit(X, Y)
        steps = weakref.ref(estimator._trainer.steps)
        del estimator
        assert steps() is None


def test_scorers_of_metrics_that_are_made_anew_are_not_kept_for_good(monkeypatch):
    monkeypatch.setattr("autograd.runtime.kept.BUDGET", 2**23)
    learner, metrics = trainer(), weakref.WeakSet()
    for _ in range(20):
        metrics.add(metric := lambda output, y: ag.mean(output))
        learner.evaluate(X, Y, {"mean": metric})
    gc.collect()
    assert 0 < len(metrics) <= 8


@pytest.mark.parametrize("part", ["compute_gradients", "reduce_gradients", "apply_gradients"])
def test_a_part_of_the_step_that_returns_nothing_is_named(part):
    forgetful = type("Forgetful", (nn.Trainer,), {part: lambda self, given: None})
    with pytest.raises(TypeError, match=f"{part} must return a dict"):
        forgetful(nn.MLP([2, 2])).fit(np.ones((4, 2)), np.ones((4, 2)))


@pytest.mark.parametrize("result", [lambda x: x, lambda x: (x, {"misspelt": x})])
def test_an_optimiser_that_returns_the_wrong_thing_is_told_what_to_return(result):
    class Own(nn.Optimizer):
        def initial_state(self, variable):
            return {"mean": 0}

        def next_values(self, value, gradient, rate, state):
            return result(value)

    with pytest.raises(TypeError, match=r"Own.next_values must return.*\['mean'\]"):
        Own(0.1).minimize(ag.sum(ag.variable([1.0, 2.0])))
