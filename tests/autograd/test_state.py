"""Variables that a run of the graph moves on by itself."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd as ag


def adding_to(total):
    return lambda x: ag.sum(ag.updating(x, {total: total + ag.sum(x)}) ** 2)


@pytest.mark.parametrize("backend", ["llvm", "numpy"])
def test_each_run_updates_once_and_reads_the_old_value(backend):
    total, x = ag.variable(0.0, trainable=False), ag.placeholder((2,))
    f = ag.function([x], [adding_to(total)(x), total], backend=backend)
    assert [f([1, 2]), f([1, 2])] == [[5, 0], [5, 3]]
    ag.function([x], adding_to(total)(x), {total: -total}, backend)([1, 2])
    assert total.value == -6


def test_jit_and_derivatives_update_once():
    total, x = ag.variable(0.0, trainable=False), np.array([1.0, 2.0])
    f = adding_to(total)
    assert ag.jit(f)(x) == 5 and total.value == 3
    assert_array_equal(ag.jit(ag.grad(f))(x), [2, 4])
    assert total.value == 6
    assert_array_equal(ag.evaluate(ag.hessian(f)(x)), 2 * np.eye(2))
    assert total.value == 9
    assert ag.evaluate(ag.jvp(f, (x,), (x,))) == (5, 10) and total.value == 12


def test_vmap_takes_only_an_update_that_all_examples_share():
    count, rows = ag.variable(0, "int64"), np.ones((3, 2))
    ag.evaluate(ag.vmap(lambda x: ag.updating(x, {count: count + 1}))(rows))
    assert count.value == 1
    with pytest.raises(ValueError, match="once for each example"):
        ag.vmap(adding_to(ag.variable(0.0)))(rows)


def test_looking_at_a_graph_moves_nothing():
    total, w = ag.variable(0.0, trainable=False), ag.variable([1.0, 2.0])
    loss = adding_to(total)(w) + ag.normal(seed=0)
    assert ag.check_gradients(loss) and ag.find_nan(loss) is None
    still, drawing = ag.without_updates(loss), ag.without_updates(loss, draws=True)
    assert ag.evaluate(still) == ag.evaluate(still) == ag.evaluate(drawing) != ag.evaluate(drawing)
    assert total.value == 0


def test_a_saved_graph_still_updates():
    total = ag.variable(0.0, trainable=False)
    total, loss = ag.from_data(*ag.to_data([total, adding_to(total)(ag.constant([1.0, 2.0]))]))
    assert ag.evaluate(loss) == 5 and total.value == 3


def test_wrong_updates_are_refused():
    total, x = ag.variable(0.0), ag.constant([1.0, 2.0])
    with pytest.raises(ValueError, match="updated twice"):
        ag.evaluate(adding_to(total)(x) + adding_to(total)(x))
    with pytest.raises(ag.ShapeError, match="another shape"):
        ag.updating(x, {total: x})
    with pytest.raises(TypeError, match="write updates as"):
        ag.updating(x, [total])
    with pytest.raises(TypeError, match="only variables"):
        ag.updating(x, {x: x})
    with pytest.raises(TypeError, match="convert it"):
        ag.updating(x, {ag.variable(0, "int64"): 0.5})
