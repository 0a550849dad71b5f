"""The edges of `ag.stats`. Its values and derivatives are in test_numpy_list.py."""

import pickle
from functools import partial

import mpmath
import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag

POINTS = np.array([-np.inf, -1, 0, 0.5, 1, 2, 3, 1e4, np.nan])
SHAPES = {
    **dict.fromkeys(
        ["norm", "cauchy", "laplace", "logistic", "expon", "halfnorm", "uniform"], ((),)
    ),
    **dict.fromkeys(
        ["t", "chi2", "gamma", "invgamma", "lognorm", "weibull_min"],
        ((0.5,), (1,), (2,), (3,), (0,), (-1,), (np.nan,)),
    ),
    "beta": [(1, 1), (0.5, 2), (2, 0.5), (1, 3), (0, 1)],
    "poisson": [(0,), (2,), (-1,)],
    "bernoulli": [(0,), (1,), (0.3,), (1.1,)],
    "geom": [(1,), (0.3,), (1.1,)],
    "binom": [(2, 0), (2, 1), (0, 0.3), (2.5, 0.3), (-1, 0.3)],
    "nbinom": [(2, 1), (0.5, 0.3), (0, 0.3), (2, -0.1)],
}


@pytest.mark.parametrize("name", SHAPES)
def test_boundaries_and_invalid_parameters_are_scipys(name):
    method = "logpdf" if hasattr(getattr(ag.stats, name), "logpdf") else "logpmf"
    points = POINTS[:-2] if name == "laplace" else POINTS  # SciPy's density vanishes first
    for shapes in SHAPES[name]:
        with np.errstate(all="ignore"):
            expected = getattr(getattr(scipy.stats, name), method)(points, *shapes)
        ours = getattr(getattr(ag.stats, name), method)(points, *shapes)
        assert_allclose(ag.evaluate(ours), expected, 1e-12, 1e-15, err_msg=str(shapes))


CONTINUOUS = [name for name in SHAPES if hasattr(getattr(ag.stats, name), "ppf")]


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("method", ["cdf", "logcdf", "sf", "logsf"])
def test_tails_are_scipys(name, method):
    ours, theirs = (getattr(getattr(stats, name), method) for stats in (ag.stats, scipy.stats))
    points = np.array([-np.inf, -9, 0, 1e-3, 0.5, 1, 3, 9, np.inf, np.nan])
    for shapes in SHAPES[name]:
        with np.errstate(all="ignore"):
            invalid = np.isnan(getattr(scipy.stats, name).cdf(0.5, *shapes))  # logcdf may say 0
            expected = np.where(invalid, np.nan, theirs(points, *shapes))
        assert_allclose(ag.evaluate(ours(points, *shapes)), expected, 1e-11, err_msg=str(shapes))

    if name in CONTINUOUS:
        assert_slopes(ours, theirs, [0.9, *[1.7] * len(SHAPES[name][0]), 0.2, 1.3])
    else:
        fixed = {"bernoulli": [0], "binom": [2, 5]}.get(name, [2])
        given = [1.7, 0.3] if name == "nbinom" else [0.3]
        assert_slopes(partial(ours, *fixed), partial(theirs, *fixed), given)


def assert_slopes(ours, theirs, given):
    steps = 1e-6 * np.eye(len(given))
    measured = [(theirs(*given + h) - theirs(*given - h)) / 2e-6 for h in steps]
    slopes = ag.jit(ag.grad(lambda given: ours(*given)))
    assert_allclose(slopes(np.array(given)), measured, 1e-6, 1e-9)


@pytest.mark.parametrize("name", CONTINUOUS)
def test_quantiles_are_scipys(name):
    ours, theirs = (getattr(stats, name).ppf for stats in (ag.stats, scipy.stats))
    chances = np.array([-0.1, 0, 1e-20, 0.01, 0.3, 0.5, 0.999, 1, 1.1, np.nan])
    for shapes in SHAPES[name]:
        with np.errstate(all="ignore"):
            expected = theirs(chances, *shapes)
        tolerance = 1e-15 if name == "halfnorm" else 0  # SciPy's adds the chance to 1
        assert_allclose(
            ag.evaluate(ours(chances, *shapes)), expected, 1e-11, tolerance, str(shapes)
        )
    for chance in (0.2, 0.5):
        assert_slopes(ours, theirs, [chance, *[1.7] * len(SHAPES[name][0]), 0.2, 1.3])


@pytest.mark.parametrize("df", [0.01, 0.5, 3.0, 40.0, 1e4])
def test_the_t_distribution_function_has_its_slope_along_the_degrees_of_freedom(df):
    def below(df, x):
        df, x = mpmath.mpf(df), mpmath.mpf(x)
        return mpmath.betainc(df / 2, 0.5, 0, df / (df + x * x), regularized=True) / 2

    points = np.array([-25, -3, -0.5, -1e-2])
    with mpmath.workdps(30):
        expected = [float(mpmath.diff(partial(below, x=x), df)) for x in points]
    slopes = ag.jacobian(lambda df: ag.stats.t.cdf(np.append(points, -points), df))(df)
    assert_allclose(slopes, np.append(expected, np.negative(expected)), 1e-9)


def test_the_t_distribution_function_is_smooth_at_its_centre_and_flat_at_its_ends():
    centre = np.array([0.0, 3.0])
    mixed = ag.grad(lambda df: ag.stats.t.pdf(0, df))(3.0)
    hessian = ag.hessian(lambda given: ag.stats.t.cdf(*given))(centre)
    assert_allclose(hessian, [[0, mixed], [mixed, 0]], 1e-10, 1e-13)
    slopes = ag.grad(ag.stats.t.cdf, (0, 1))
    assert slopes(np.inf, 3.0) == slopes(-np.inf, 3.0) == (0, 0)
    assert_allclose(slopes(1.0, np.inf), [scipy.stats.norm.pdf(1), 0])


def test_von_mises_without_concentration_is_uniform():
    assert_allclose(ag.evaluate(ag.stats.vonmises.pdf(1, [0, -1])), [0.5 / np.pi, np.nan])
    slope = ag.grad(lambda kappa: ag.stats.vonmises.logpdf(1, kappa))
    assert_allclose([slope(0.0), ag.grad(slope)(0.0)], [np.cos(1), -0.5])


@pytest.mark.parametrize("name", CONTINUOUS)
def test_censored_intervals_may_reach_the_ends_of_the_support(name):
    count = len(SHAPES[name][0])
    low, high = getattr(scipy.stats, name).support(*[0.7] * count, scale=2)

    def chance(given):
        distribution = getattr(ag.stats, name)(*given[:count], scale=given[-1])
        return np.log(distribution.cdf(high) - distribution.cdf(low) + distribution.sf(low))

    assert not ag.hessian(chance)(np.array([*[0.7] * count, 2])).any()


def test_far_tails_keep_their_digits():
    assert ag.value_and_grad(ag.stats.weibull_min(2).logsf)(100.0) == (-1e4, -200)
    assert_allclose(ag.evaluate(ag.stats.expon.cdf(1e-30)), 1e-30, 1e-13)
    assert_allclose(ag.evaluate(ag.stats.expon.logcdf(100)), -np.exp(-100), 1e-13)
    assert ag.stats.gamma.logsf(np.float32(1), 2).dtype == "float32"
    assert_allclose(ag.evaluate(ag.stats.t.sf(1e20, 1)), 1e-20 / np.pi, 1e-13)
    assert_allclose(ag.evaluate(ag.stats.poisson.logsf(0, 1e-30)), np.log(1e-30), 1e-13)


def test_gradients_outside_the_support_and_for_invalid_parameters():
    slopes = ag.grad(lambda *given: ag.stats.gamma.logpdf(*given).sum(), (0, 1, 2, 3))
    assert slopes(-1.0, 2.0, 0.0, 1.0) == (0, 0, 0, 0)
    assert (
        np.isnan(slopes(1.0, 2.0, 0.0, -1.0)).all() and np.isnan(slopes(1.0, -2.5, 0.0, 1.0)).all()
    )
    assert slopes(0.0, 1.0, 0.0, 2.0)[0] == -0.5  # on the boundary, the slope from within
    assert ag.grad(lambda mu: ag.stats.poisson.logpmf(0, mu))(0.0) == -1
    assert ag.grad(lambda p: ag.stats.binom.logpmf(3, 3, p))(1.0) == 3
    assert np.isnan(ag.grad(lambda p: ag.stats.bernoulli.logpmf(2, p))(1.5))


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit])
def test_links_take_their_stable_forms(transform):
    def check(likelihood, z, expected):
        assert_allclose(transform(ag.value_and_grad(likelihood))(z), expected, 1e-12)

    check(lambda z: ag.stats.bernoulli.logpmf(0, ag.expit(z)), 800.0, (-800, -1))
    check(lambda z: ag.stats.bernoulli.logpmf(1, ag.expit(z)), -800.0, (-800, 1))
    check(lambda z: ag.stats.poisson.logpmf(1, np.exp(z)), -800.0, (-800, 1))
    check(lambda z: ag.stats.nbinom.logpmf(1, 1, ag.expit(z)), 800.0, (-800, -1))


def test_limits_of_large_shapes():
    x, k, n = np.array([-3.0, 0.5]), np.array([0, 7]), 1e15
    for df in (1e15, np.inf):
        assert_allclose(ag.evaluate(ag.stats.t.logpdf(x, df)), scipy.stats.norm.logpdf(x), 1e-12)
    near_poisson = ag.stats.nbinom.logpmf(k, n, ag.expit(np.log(n / 4)))
    assert_allclose(ag.evaluate(near_poisson), scipy.stats.poisson.logpmf(k, 4), 1e-12)


def test_counts_do_not_widen_float32():
    mu = ag.placeholder((None,), "float32")
    assert ag.stats.poisson.logpmf(ag.placeholder((None,), "int64"), mu).dtype == "float32"
    assert ag.stats.poisson.logpmf(np.arange(3, dtype="uint8"), 2).dtype == "float64"


def test_a_stack_of_covariances_and_single_dimensions():
    rng = np.random.default_rng(0)
    x, roots = rng.normal(size=(5, 1, 3)), rng.normal(size=(2, 3, 3))
    covs, ours = roots @ roots.mT, ag.stats.multivariate_normal
    expected = [scipy.stats.multivariate_normal.logpdf(x[:, 0], cov=cov) for cov in covs]
    assert_allclose(ag.evaluate(ours.logpdf(x, cov=covs)).T, expected)
    expected = scipy.stats.norm.logpdf([1, 2], 0.5, 2)
    for cov in (4, [4], [[4]]):
        assert_allclose(ag.evaluate(ours.logpdf([1, 2], 0.5, cov)), expected)


def test_dirichlet_completes_its_shares():
    expected = scipy.stats.dirichlet.logpdf([0.2, 0.3], [1, 2, 3])
    assert_allclose(ag.evaluate(ag.stats.dirichlet.logpdf([0.2, 0.3], [1, 2, 3])), expected)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (
            lambda: ag.stats.t.logpdf(1.0),
            TypeError,
            r"ag.stats.t are df, loc, scale: missing .*'df'",
        ),
        (lambda: ag.stats.norm(sigma=2), TypeError, "are loc, scale: .*'sigma'"),
        (lambda: ag.stats.poisson(2).logpdf(1), AttributeError, "no 'logpdf', only logpmf"),
        (lambda: ag.stats.vonmises.cdf(0, 1), AttributeError, "no 'cdf', only logpdf, pdf. "),
        (lambda: ag.stats.dirichlet.logpdf([0.5, 0.6], [1, 2]), ValueError, "add up to 1.1"),
        (lambda: ag.stats.dirichlet.logpdf([1.5, -0.5], [1, 2]), ValueError, "-0.5 is negative"),
        (lambda: ag.stats.dirichlet.logpdf([0.5, 0.5], [0, 2]), ValueError, "must be positive"),
        (lambda: ag.stats.multivariate_normal.pdf([1, 2], [0, 0, 0]), ag.ShapeError, "last axis"),
        (
            lambda: ag.stats.multivariate_normal.pdf([1], None, -1),
            ValueError,
            "-1.0 is not positive",
        ),
        (
            lambda: ag.stats.multivariate_normal.pdf([1], None, [[-1]]),
            np.linalg.LinAlgError,
            "definite",
        ),
    ],
)
def test_bad_arguments_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        ag.evaluate(call())


def test_a_frozen_distribution_can_be_pickled():
    prior = pickle.loads(pickle.dumps(ag.stats.laplace(scale=2)))
    assert_array_equal(ag.evaluate(prior.pdf(0)), 0.25)


@pytest.mark.parametrize(
    ("call", "twin"),
    [
        (lambda x: scipy.stats.nbinom.logpmf([1, 2], x, 0.5), "nbinom.logpmf"),
        (lambda x: scipy.stats.t(3).logpdf(x), "t.logpdf"),
        (lambda x: scipy.stats.multivariate_normal(x), "multivariate_normal"),
        (lambda x: scipy.stats.dirichlet([1, 2]).pdf(x), "dirichlet.pdf"),
    ],
)
def test_scipys_own_distribution_names_ours(call, twin):
    with pytest.raises(TypeError, match=f"Use ag.stats.{twin}. "):
        call(ag.placeholder(2))
