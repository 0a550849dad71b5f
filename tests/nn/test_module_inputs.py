"""Slips that would otherwise give a wrong answer in silence."""

import numpy as np
import pandas as pd
import pytest

import nn


def test_reordered_columns_are_refused_in_a_row_and_in_a_call():
    table = pd.DataFrame({"mass": [1.0, 2.0], "length": [30.0, 50.0]})
    model = nn.Sequential(nn.Standardize(table), nn.MLP([2, 3, 1], seed=0))
    assert model.predict(table.iloc[0]) == pytest.approx(model.predict(table)[0])
    for slip in (lambda: model.predict(table.iloc[0][::-1]), lambda: model(table.iloc[:, ::-1])):
        with pytest.raises(ValueError, match="trained on the columns"):
            slip()


def test_an_array_cannot_take_the_place_of_a_parameter():
    layer = nn.Dense(2, 3)
    with pytest.raises(TypeError, match=r"weight\.value"):
        layer.weight = np.zeros((2, 3))
    assert list(layer.parameters()) == ["weight", "bias"]
