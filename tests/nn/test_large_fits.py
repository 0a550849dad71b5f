"""What `fit` does differently for much data, or for many weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nn
from nn.training import steps, undo


def weights(model):
    return [variable.value for variable in model.parameters().values()]


@pytest.mark.parametrize("rows", [96, 103])
@pytest.mark.parametrize("embeds", [False, True])
def test_batches_in_place_train_as_gathered_ones_do(rows, embeds, monkeypatch):
    rng, results = np.random.default_rng(0), []
    x = rng.integers(20_000, size=rows) if embeds else rng.normal(size=(rows, 4))
    y, shares = rng.normal(size=(rows, 1)), rng.random(rows)
    for limit, kind in (0, steps.SlicingStep), (2**62, steps.Step):
        monkeypatch.setattr(steps, "_CALL_BYTES", limit)
        first = [nn.Embedding(20_000, 4, seed=0, dtype="float64")] * embeds
        model = nn.Sequential(*first, nn.MLP([4, 5, 1], seed=0, dtype="float64"))
        trainer = nn.Trainer(model, nn.mse, nn.SGD(0.05))
        for length in ({"steps": 4}, {"epochs": 3}, {"steps": 11}):
            trainer.fit(x, y, batch_size=16, shuffle=False, sample_weights=shares, **length)
        assert {type(step) for step in trainer._compiled._steps.values()} == {kind}
        results.append([trainer.history.loss, *weights(model)])
    for got, expected in zip(*results, strict=True):
        assert_allclose(got, expected, rtol=1e-12)


def test_many_weights_are_restored_when_training_diverges(monkeypatch):
    rng, results = np.random.default_rng(0), []
    x, y = rng.normal(size=(64, 256)), rng.normal(size=(64, 1))
    for limit in 1, 2**62:
        monkeypatch.setattr(undo, "_HUGE", limit)
        model = nn.MLP([256, 256, 1], "relu", seed=0)
        trainer = nn.Trainer(model, nn.mse, nn.SGD(1e3, momentum=0.5), seed=0)
        with pytest.raises(nn.DivergenceError):
            trainer.fit(x, y, epochs=500, progress=False)
        results.append([trainer.optimizer.steps.value, *weights(model)])
    for got, expected in zip(*results, strict=True):
        assert np.isfinite(got).all()
        assert_array_equal(got, expected)


def test_threads_find_one_infinity_among_many_weights(monkeypatch):
    monkeypatch.setattr(undo, "_HUGE", 1)
    weight = nn.Dense(300, 300).weight
    kept = undo.Undo([weight], [])
    assert kept.is_finite()
    weight.storage[299, 7] = np.inf
    assert not kept.is_finite()


@pytest.mark.parametrize("row", [0, 2500, 4099])
def test_a_gap_anywhere_in_vast_data_is_named(row):
    x, y = np.zeros((4100, 4100), "float32"), np.zeros((4100, 1), "float32")
    trainer = nn.Trainer(nn.MLP([4100, 1]))
    trainer.fit(x, y, steps=1, progress=False)
    x[row, 7] = np.inf
    with pytest.raises(ValueError, match=f"x holds inf in row {row}, column 7"):
        trainer.fit(x, y, steps=1, progress=False)
