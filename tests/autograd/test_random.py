"""Random nodes: their distributions, their independence and their streams."""

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag

COUNT = 100_000


def assert_uncorrelated(first, second):
    assert abs(np.corrcoef(first, second)[0, 1]) < 4.5 / np.sqrt(len(first))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("draw", "law"), [(ag.uniform, scipy.stats.uniform(2, 1)), (ag.normal, scipy.stats.norm(2, 3))]
)
def test_draws_follow_their_law_and_nothing_else(draw, law, dtype, backend):
    nodes = [draw(COUNT, 2, 3, dtype=dtype, seed=seed) for seed in (0, 1)]
    f = ag.function([], nodes, backend=backend)
    (first, other_seed), (next_run, _) = f(), f()
    assert first.dtype == dtype
    assert scipy.stats.kstest(first, law.cdf).pvalue > 1e-3
    for other in (
        other_seed,
        next_run,
        np.roll(next_run, 1),
        *[np.roll(first, n) for n in (1, 64)],
    ):
        assert_uncorrelated(first, other)
        assert_uncorrelated(abs(first - law.mean()), abs(other - law.mean()))


def test_one_element_over_many_runs_is_uniform(backend):
    draws = ag.function([], ag.uniform(seed=0), backend=backend).scan(steps=3000)
    assert scipy.stats.kstest(draws, "uniform").pvalue > 1e-3
    assert_uncorrelated(draws[1:], draws[:-1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_equal_seeds_give_equal_streams(dtype, backend):
    f = ag.function([], ag.uniform((3, 50), dtype=dtype, seed=7), backend=backend)
    node = ag.uniform((3, 50), dtype=dtype, seed=7)
    assert_array_equal([f(), f()], [ag.evaluate(node), ag.evaluate(node)])


def test_each_element_of_a_parameter_gets_its_own_draw_and_gradient():
    loc, scale = ag.variable(np.zeros(50)), ag.variable(2.0)
    sample = ag.normal((), loc, scale)
    value, (by_loc, by_scale) = ag.evaluate([sample, ag.gradients(sample.sum(), [loc, scale])])
    assert len(set(value)) == 50
    assert_allclose([*by_loc, by_scale], [1] * 50 + [value.sum() / 2])


def test_dropout_keeps_its_share_and_the_mean(backend):
    x, keep = ag.placeholder((None,), "float32"), ag.placeholder(())
    nodes = [ag.dropout(x, keep=keep, seed=0), ag.dropout(x, rate=0.25, seed=0)]
    f = ag.function([x, keep], nodes, backend=backend)
    by_keep, by_rate = f(np.ones(COUNT), 0.75)
    assert_array_equal(by_keep, by_rate, strict=True)
    assert_allclose([np.mean(by_keep > 0), by_keep.mean()], [0.75, 1], atol=0.007)
    assert (f(np.ones(COUNT), 1)[0] == 1).all()
    with pytest.raises(ValueError, match=r"keep must be in .* not 1.5"):
        f([1], 1.5)


@pytest.mark.parametrize("options", [{}, {"rate": 0, "keep": 1}, {"rate": 1}, {"keep": np.nan}])
def test_dropout_refuses_a_bad_share(options):
    with pytest.raises((TypeError, ValueError), match=r"rate|keep"):
        ag.dropout(np.ones(3), **options)


def test_under_vmap_examples_draw_apart_unless_the_node_is_shared():
    shared = ag.normal(seed=0)
    f = ag.vmap(lambda x: (x + ag.normal(seed=1), x + shared))
    own, common = f(np.zeros(5000))
    assert scipy.stats.kstest(own, "norm").pvalue > 1e-3
    assert len(set(common)) == 1


def test_derivatives_see_the_draw_of_their_value():
    def f(x):
        return ag.dropout(x, rate=0.5)

    ones = np.ones(40)
    value, pullback = ag.vjp(f, ones)
    assert_array_equal([pullback(ones)[0], pullback(ones)[0]], [value, value])
    assert_array_equal(*ag.jvp(f, (ones,), (ones,)))
    jacobian, value = ag.jacobian(lambda x: (f(x),) * 2, has_aux=True)(ones)
    assert_array_equal(jacobian, np.diag(value))
