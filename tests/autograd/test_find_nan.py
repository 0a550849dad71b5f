"""Finding where a NaN or an infinity began."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd as ag


def test_a_forward_nan_has_its_line_and_values():
    x = ag.placeholder((None, 2))
    culprit = ag.log(x - 2).named("surprise")
    found = ag.find_nan(ag.mean(ag.tanh(culprit) @ np.ones(2)), {x: [[3, 4], [5, -1]]})
    assert found.node is culprit and found.origin is None
    assert (found.position, found.operands) == ((1, 1), (-3,))
    assert f"test_find_nan.py:{culprit.source.line}" in str(found)
    assert "'surprise'" in str(found) and "nan at [1, 1] from -3." in str(found)


def test_an_overflow_is_blamed_for_the_nan_that_follows():
    x = ag.variable([1.0, 1000.0])
    large = ag.exp(x)
    found = ag.find_nan({"difference": large - large})
    assert found.node is large and (found.value, found.operands) == (np.inf, (1000,))


@pytest.mark.parametrize("asked", [lambda loss: loss, ag.grad_table])
def test_a_backward_infinity_names_the_forward_node(asked):
    w = ag.variable([4.0, 0.0])
    root = ag.sqrt(w)
    found = ag.find_nan(asked(ag.sum(root)))
    assert found.origin is root and found.node.source == root.source
    assert "in the gradient of <Sqrt" in str(found) and "> at 0., " in str(found)


def test_harmless_values_are_passed_over():
    x = ag.variable([-1.0, 4.0, 1000.0])
    safe = ag.where(x > 0, ag.sqrt(x), 0) + ag.log(ag.softmax(x)) + ag.sigmoid(-x)
    assert ag.find_nan(safe.sum()) is None
    culprit = 1 / (x - 4)
    assert ag.find_nan(safe + ag.log(x)[[1, 2]].sum() + culprit).node is culprit


def test_the_search_follows_one_element_through_indexing_and_reductions():
    x = ag.variable([[-1.0, 1.0], [1.0, -2.0]])
    found = ag.find_nan(ag.sqrt(x).T.sum(axis=0)[1])
    assert (found.position, found.operands) == ((1, 1), (-2,))


def test_the_search_follows_one_element_through_joins():
    x = ag.variable([-1.0, 2.0])
    culprit = ag.arcsin(x)
    assert ag.find_nan(ag.stack([ag.log(x), culprit])[:, 1]).node is culprit


def test_a_bad_feed_is_named():
    x = ag.placeholder((2,), name="x")
    found = ag.find_nan(x * 2, {x: [0, np.nan]})
    assert found.node is x and "holds nan at [1]" in str(found)


def test_a_mask_of_infinities_is_not_the_culprit():
    x = ag.variable(np.zeros((2, 2)))
    weights = ag.softmax(ag.where(np.array([[True, False], [False, False]]), x, -np.inf))
    found = ag.find_nan(weights @ x)
    assert found.node is weights and found.position == (1, 0)
    assert_array_equal(found.operands, [[-np.inf, -np.inf]])


def test_the_search_sees_the_next_runs_draws():
    node = ag.log(ag.normal(20, seed=0))
    found = ag.find_nan(node)
    assert found.position == (np.isnan(ag.evaluate(node)).argmax(),)
