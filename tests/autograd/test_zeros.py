"""At zeros, poles and kinks, a derivative is the true value, an op's convention, or NaN."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag

INF, ROOT5 = np.inf, 5**0.5


@pytest.fixture
def run(backend):
    def run(f, *arrays):
        inputs = [ag.placeholder(np.shape(x)) for x in arrays]
        return ag.function(inputs, f(*inputs), backend=backend)(*arrays)

    return run


def assert_true_or_nan(got, true):
    assert_allclose(np.where(np.isnan(got), true, got), true, atol=1e-12)


def reverse(f):
    return ag.grad(f)


def forward(f):
    return lambda t: ag.jvp(f, (t,), (1.0,))[1]


class Root(ag.Elementwise):
    def forward(self, x):
        return np.sqrt(x)

    def derivative(self, node, index):
        return 0.5 / node


@pytest.mark.parametrize("mode", [reverse, forward])
@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda t: np.cos(np.sqrt(t)), -0.5),
        (lambda t: np.cos(t**0.5), -0.5),
        (lambda t: np.cos(Root()(t)), -0.5),
        (lambda t: np.sqrt(t) * np.sqrt(t), 1),
        (lambda t: np.sqrt(t) ** 2, 1),
        (lambda t: (t**3) ** (1 / 3), 1),
        (lambda t: np.exp(np.log(t) + 1), np.e),
        (lambda t: 1 / (1 + 1 / t), 1),
        (lambda t: np.arctan(1 / t), -1),
        (lambda t: np.arccos(1 - t) ** 2, 2),
        (lambda t: np.arccosh(1 + t) ** 2, 2),
        (lambda t: np.tanh(np.arctanh(1 - t)), -1),
        (lambda t: ag.logsumexp(np.log(np.stack([t, 2 + t]))), 1),
        (lambda t: np.log(2 + np.exp(1000 + t)), 1),  # the value overflows
    ],
)
def test_zero_times_infinity_is_not_zero(run, mode, f, slope):
    assert_true_or_nan(run(mode(f), 0), slope)


def test_a_product_through_logarithms(run):
    def f(p):
        return np.exp(np.sum(np.log(p)))

    got = run(ag.grad(f), [0, 2, 3])
    assert_true_or_nan(got, [6, 0, 0])
    assert_array_equal(got[1:], 0)
    assert not ag.check_gradients(f(ag.variable([0.0, 2.0, 3.0]))).ok


def test_a_determinant_through_its_logarithm(run):
    def f(a):
        sign, size = np.linalg.slogdet(a)
        return sign * np.exp(size)

    assert_true_or_nan(run(ag.grad(f), [[1, 2], [2, 4]]), [[4, -2], [-2, 1]])


def test_the_entry_of_a_node_that_a_stable_form_goes_around():
    p = ag.softmax(ag.variable([0.0, -INF]))
    assert_true_or_nan(ag.evaluate(ag.grad_table(np.exp(np.log(p)).sum())[p]), [1, 1])


@pytest.mark.parametrize(
    ("f", "curvature"),
    [
        (lambda w: np.linalg.norm(w) ** 2, 2 * np.eye(2)),
        (lambda w: np.linalg.norm(w) * np.linalg.norm(w), 2 * np.eye(2)),
        (lambda w: np.square(np.linalg.norm(w[None], axis=1)[0]), 2 * np.eye(2)),
        (lambda w: np.exp(-((np.linalg.norm(w) / 2) ** 2)), -np.eye(2) / 2),
        (lambda w: (lambda r: 0.5 * r * r)(np.linalg.norm(w)), np.eye(2)),
        (lambda w: np.sqrt(np.sum(w**2)) ** 2, 2 * np.eye(2)),
        (lambda w: np.sum(np.abs(w) ** 2), 2 * np.eye(2)),
        (lambda w: np.sum((3 * abs(w)) ** 2.0), 18 * np.eye(2)),
        (lambda w: np.hypot(w[0], w[1]) ** 2, 2 * np.eye(2)),
        (lambda w: np.std(w) ** 2, [[0.5, -0.5], [-0.5, 0.5]]),
        (lambda w: np.linalg.norm(w) ** 3 + np.sum(abs(w) ** 3), np.zeros((2, 2))),
    ],
)
def test_the_curvature_of_an_even_power_of_a_distance(run, f, curvature):
    assert_allclose(run(ag.hessian(f), [0, 0]), curvature)
    assert_allclose(run(ag.hessian(f), [1e-9, 2e-9]), curvature, atol=1e-6)


def test_a_fourth_power_of_a_distance(run):
    for f in (lambda t: abs(t) ** 4, lambda t: np.linalg.norm(np.stack([t, 0 * t]), 4) ** 4):
        assert run(ag.hessian(ag.hessian(f)), 0) == 24


def test_a_newton_step_of_ridge_regression_from_zero():
    x, y = np.random.default_rng(0).normal(size=(9, 3)), np.arange(9.0)

    def loss(w):
        return np.sum((x @ w - y) ** 2) + 5 * np.linalg.norm(w) ** 2

    step = -np.linalg.solve(ag.hessian(loss)(np.zeros(3)), ag.grad(loss)(np.zeros(3)))
    assert_allclose(step, np.linalg.solve(x.T @ x + 5 * np.eye(3), x.T @ y))


DISTANCES = {
    "sqrt": lambda d: np.sqrt(d**2),
    "abs": abs,
    "norm": lambda d: np.linalg.norm(np.stack([d, 0 * d])),
    "hypot": lambda d: np.hypot(d, 0),
    "std": lambda d: np.std(np.stack([d, -d])),
}


@pytest.mark.parametrize("outer", [reverse, forward])
@pytest.mark.parametrize("inner", [reverse, forward])
@pytest.mark.parametrize("distance", DISTANCES.values(), ids=DISTANCES)
def test_a_matern_kernel_where_its_points_meet(run, distance, inner, outer):
    def kernel(a, b):
        r = distance(a - b)
        return (1 + ROOT5 * r + 5 * r**2 / 3) * np.exp(-ROOT5 * r)

    mixed = outer(lambda b: inner(lambda a: kernel(a, b))(1.0))
    assert_true_or_nan(run(mixed, 1), 5 / 3)
    assert_allclose(run(mixed, 1.001), 5 / 3, rtol=1e-4)


def test_smooth_functions_of_a_distance_at_higher_orders(run):
    assert_true_or_nan(run(ag.hessian(lambda t: (1 + abs(t)) * np.exp(-abs(t))), 0), -1)
    assert_true_or_nan(run(ag.hessian(ag.hessian(lambda t: np.cos(abs(t)))), 0), 1)
    assert_true_or_nan(run(ag.hessian(lambda w: np.cos(ag.norm(w))), [0, 0]), -np.eye(2))


def test_a_true_kink_keeps_its_convention(run):
    lasso = ag.hessian(lambda w: np.sum(abs(w) + w**2) + ag.norm(w) + np.hypot(w[0], w[1]))
    assert_array_equal(run(lasso, [0, 0]), 2 * np.eye(2))
    assert run(forward(lambda t: abs(abs(t))), 0) == run(reverse(lambda t: abs(abs(t))), 0) == 0


def test_the_distance_of_a_point_from_itself_spoils_nothing(run):
    def stress(x):
        return np.sum(np.cos(ag.norm(x[:, None] - x[None], axis=2)))

    def off_diagonal(x):
        return 2 * np.cos(ag.norm(x[0] - x[1]))

    x = [[0.0, 1.0], [2.0, 0.5]]
    assert_allclose(run(ag.hessian(stress), x), run(ag.hessian(off_diagonal), x))


class Doubled(ag.Op):
    def infer(self, x):
        return x.shape, x.dtype

    def forward(self, x):
        return 2 * x

    def backward(self, node, grad, index):
        return self(grad)


MASK = np.array([0.0, 1.0])
#: Each is sqrt(x[1]), and leaves sqrt(x[0]) unused.
SELECTIONS = {
    "where": lambda r: np.where(MASK > 0, r, 0).sum(),
    "index": lambda r: r[1],
    "gather": lambda r: r[[1, 1]].mean(),
    "max": np.max,
    "relu": lambda r: ag.relu(r - 1).sum(),
    "clip": lambda r: np.clip(r, 1, 5).sum(),
    "weight": lambda r: (MASK * r).sum(),
    "numerator": lambda r: (MASK / (1 / (1 + r))).sum(),
    "chain": lambda r: ag.chain(MASK, r).sum(),
    "dot": lambda r: MASK @ r,
    "rows": lambda r: (np.stack([r, r], 1) @ np.eye(2))[1].mean(),
    "zero rows": lambda r: (r[None] @ np.outer(MASK, [1, 1])).mean(),
    "cumsum": lambda r: np.cumsum(r[::-1])[0],
    "cumprod": lambda r: np.cumprod(r[::-1])[0],
    "concatenate": lambda r: np.concatenate([np.sin(r), r])[3],
    "logsumexp": lambda r: ag.logsumexp(r[:, None], 1)[1],
    "softmax": lambda r: ag.softmax(np.stack([r, r], 1))[1, 0] + r[1],
    "solve": lambda r: np.linalg.solve(np.eye(1), r[None])[0, 1],
    "det": lambda r: np.linalg.det(r[:, None, None])[1],
    "cholesky": lambda r: np.linalg.cholesky(np.stack([r[::-1] ** 2, np.array([1.0, 9.0])]))[0, 0],
    "many parts": lambda r: sum(np.tile(r, 20)[2 * i + 1] for i in range(16)) / 16,
    "an op of one's own": lambda r: ag.vmap(Doubled())(r)[1] / 2,
}


@pytest.mark.parametrize("select", SELECTIONS.values(), ids=SELECTIONS)
def test_what_is_not_selected_is_silent_at_every_order(run, select):
    def f(x):
        return select(np.sqrt(x))

    assert_allclose(run(ag.grad(f), [0, 4]), [0, 1 / 4])
    assert_allclose(run(ag.hessian(f), [0, 4])[1], [0, -1 / 32], atol=1e-15)


def test_a_seed_of_zero_is_silent(run):
    assert_array_equal(run(ag.jacobian(np.sqrt), [0, 4]), [[INF, 0], [0, 0.25]])
    assert_array_equal(run(lambda x: ag.jvp(np.sqrt, (x,), (MASK,))[1], [0, 4]), [0, 0.25])
    assert_array_equal(run(lambda x: ag.vjp(np.sqrt, x)[1](MASK)[0], [0, 4]), [0, 0.25])


def test_a_weight_of_zero_is_silent_but_has_its_own_slope(run):
    def f(w, x):
        return w * np.sqrt(x)

    assert run(lambda w, x: ag.grad_table(f(w, x))[x], 0, 0) == 0
    assert run(lambda w, x: forward(lambda x: f(w, x))(x), 0, 0) == 0
    assert run(ag.grad(ag.grad(f, 1), 0), 0, 4) == 0.25
    assert run(ag.grad(lambda t: f(t, t)), 0) == 0


def test_a_curve_fitted_through_the_time_zero(run):
    def weibull(p):
        return np.exp(-((np.array([0.0, 1.0, 2.0]) / p[0]) ** p[1]))

    jacobian = run(ag.jacobian(weibull), [2, 0.5])
    assert_array_equal(jacobian[0], [0, 0])
    assert_allclose(run(ag.grad(lambda p: weibull(p).sum()), [2, 0.5]), jacobian.sum(0))


def test_an_overflow_on_the_way_to_a_flat_tail_is_flat(run):
    assert run(ag.grad(lambda x: np.exp(-np.exp(x)) + 1 / (2 + np.exp(x))), 1000) == 0


@pytest.mark.parametrize("x", [[-INF, -INF], [INF, INF], [INF, 0], [-INF, 0]])
def test_logsumexp_and_logaddexp_share_their_slopes_at_infinity(run, x):
    assert_array_equal(run(ag.grad(ag.logsumexp), x), run(ag.grad(ag.logaddexp, (0, 1)), *x))


def test_masks_are_built_only_where_a_slope_can_be_infinite():
    x = ag.placeholder((None, 3))
    scaled = x / np.sqrt(np.mean(x * x, 1, keepdims=True) + 1e-5)
    names = {node.op.name for node in ag.topological_order(ag.gradients(ag.relu(scaled).sum(), x))}
    assert "Chain" in names and not names & {"StrictChain", "Any", "MaskedProduct"}


def test_a_weight_that_starts_at_zero_learns_from_a_curvature(run):
    assert run(ag.grad(lambda w: (ag.hessian(lambda t: w / t)(2.0) - 1) ** 2), 0) == -0.5
    assert run(ag.grad(lambda w: ag.hessian(lambda t: np.log(1 + w * t * t))(2.0)), 0) == 2
    assert run(ag.grad(lambda w: forward(lambda t: w * np.sqrt(t))(4.0)), 0) == 0.25


def test_the_slope_of_a_derivative_that_is_nan(run):
    mixed = ag.grad(ag.grad(lambda w, t: w * np.sqrt(t) * np.sqrt(t), 1))
    assert_true_or_nan(run(mixed, 1, 0), 1)


def test_an_infinity_that_is_meant_is_flat(run):
    def energy(x):
        return np.sum(1 / np.sqrt((x[:, None] - x) ** 2 + np.diag([INF, INF])))

    def hill(k, n):
        return np.sum(1 / (1 + (k / np.array([0.0, 1.0])) ** n))

    def censored(s, k):
        return np.sum(np.exp(-((np.array([1, INF]) / s) ** k)))

    assert_allclose(run(ag.grad(energy), [0, 1]), [2, -2])
    assert_allclose(run(ag.grad(hill, (0, 1)), 1, 2), [-0.5, 0])
    assert_allclose(run(ag.grad(censored), 1, 2), 2 / np.e)


def test_impossible_transitions(run):
    assert_allclose(run(ag.grad(lambda w: ag.logsumexp(np.log(MASK * w / (MASK @ w)))), [1, 2]), 0)


def test_an_expanded_op_with_a_rule_of_its_own_keeps_a_branch_unused(run):
    class StraightThrough(ag.Op):
        def expand(self, x):
            return ag.round(2 * x) / 2

        def backward(self, node, grad, index):
            return grad

    def f(t):
        return np.where(t > 0, StraightThrough()(np.sqrt(t)), 0).sum()

    assert_array_equal(run(ag.grad(f), [0, 4]), [0, 0.25])


def test_a_scaled_square_does_not_overflow(run):
    assert_allclose(run(lambda a: 1e-300 * abs(a) * abs(a), 1e200), 1e100)


def test_find_nan_names_the_kink():
    found = ag.find_nan(ag.hessian(lambda t: np.cos(abs(t)))(ag.variable(0.0)))
    assert "<Abs" in str(found) and "no derivative" in str(found)


def test_a_quotient_of_zero_over_an_infinite_divisor_is_no_weight(run):
    def tangent(t):
        return ag.jvp(lambda t: np.array([2.0, 1.0]) / (1 + 1 / t), (t,), (np.ones(2),))[1]

    # The slope at 0 is 2, which the chain rule cannot find. It must not be called 0.
    assert_allclose(run(tangent, [0, 1]), [np.nan, 0.25])


def test_a_mixed_derivative_through_zero_times_infinity_is_right_or_nan(run):
    def coupled(t):
        return np.cos(np.tanh(np.sqrt(t)[0]) * (t[1] ** 0.25) ** 2)

    got = run(ag.hessian(coupled), [1, 0])[1, 0]
    assert np.isnan(got) or got == pytest.approx(-np.tanh(1) / np.cosh(1) ** 2 / 2)


def test_a_third_derivative_of_a_gradient_that_is_nan_is_right_or_nan(run):
    def curvature(t, w):
        matrix = np.array([[1.0, -1.0], [0.0, 2.0]])
        slope = ag.grad(lambda t: np.sum(w * np.sqrt(matrix @ np.sqrt(t))))
        return ag.grad(lambda t: slope(t)[0])(t)[0]

    got = run(ag.grad(curvature, 1), [2, 0], [1, 1])[0]
    assert np.isnan(got) or got == pytest.approx(-3 / 16 * 2**-1.75)


@pytest.mark.parametrize("pole", [np.log, np.sqrt, lambda z: 1 / z, lambda z: z**0.3])
@pytest.mark.parametrize(
    "quotient",
    [
        lambda u, t: u / t,
        lambda u, t: t / u,
        lambda u, t: u * u / np.exp(t),
        lambda u, t: np.sum(np.array([2.0, 0]) / u / t),
    ],
)
def test_a_quotient_in_an_unused_branch_is_harmless_to_the_third_order(pole, quotient):
    p = ag.placeholder((2,))

    def derivatives(y):
        first = ag.gradients(np.log(y), p)
        second = [ag.gradients(first[i], p) for i in (0, 1)]
        return ag.evaluate([first, *second, ag.gradients(second[0][1], p)], {p: [0.7, 2]})

    for z in 0.0 / p[1], p[1] - 2:
        chosen = ag.where(z <= 0, p[0] + p[1], np.sqrt(quotient(pole(z), p[0])))
        np.testing.assert_allclose(derivatives(chosen), derivatives(p[0] + p[1]), rtol=1e-14)


def test_a_numerator_of_zero_still_has_its_mixed_derivative():
    x, w = ag.placeholder(()), ag.placeholder(())
    slope = ag.gradients(np.sqrt(1 + w / x), x)
    assert ag.evaluate(ag.gradients(slope, w), {x: 2.0, w: 0.0}) == -1 / 8
