"""Gradients through NumPy's and SciPy's functions, described once for gradtable and JAX."""

import importlib

import numpy as np

from benchmarks.workloads import Derivative

#: Expressions in `np`, in `sp` for `scipy.special`, and in `st` for `scipy.stats`. The gradient is
#: by `x`, a vector of numbers between 0 and 1. `m` is `x` in rows of 10, and `y` another such
#: vector. `k` has whole numbers below 10, and `t` 20 increasing ones.
CALLS = """
    np.cbrt(x); np.copysign(x, y - 0.5); np.fmod(9 * x, y); np.fmax(x, y); np.ldexp(x, k)
    np.logaddexp2(x, y); np.sinc(3 * x); np.nan_to_num(x); np.modf(9 * x)[0]; np.i0(9 * x)
    np.heaviside(k - 3, x); np.select([y < 0.3, y < 0.6], [x, 2 * x], 1.0)
    np.piecewise(x, [x < 0.5], [np.sin, np.cos]); np.choose(k % 3, [x, y, 2 * x], mode="clip")
    np.linspace(x, y, 5); np.geomspace(x, y, 5); np.logspace(x, y, 5); np.meshgrid(x, t)[0]
    np.block([[m, m], [m, m]]); np.dstack([m, m]); np.array_split(x, 3)[1]; np.rot90(m)
    np.resize(x, 2 * len(x) + 1); np.insert(x, 5, 1.0); np.delete(x, 5); np.ravel(m, order="F")
    np.sum(m, 1, where=m > 0.3); np.ptp(m, 1); np.cumulative_sum(x, include_initial=True)
    np.nansum(m, 1); np.nanprod(m, 1); np.nanmean(m, 0); np.nanvar(m, 1)
    np.nanstd(m, 0); np.nanmax(m, 1); np.nancumsum(x); np.nancumprod(m, 1)
    np.cov(m.T); np.corrcoef(m.T); np.bincount(k, x, **fixed(10)); np.histogram(y, t, weights=x)[0]
    np.sort(x) * y; np.sort(m) * t[:10]; np.partition(x, 5)[5]; np.median(x); np.median(m, 1)
    np.quantile(x, t); np.nanmedian(m, 0); x * np.searchsorted(t, y); x * np.digitize(y, t)
    np.interp(x, t, t * t); np.interp(y, np.linspace(0, 1, len(x)), x); np.trapezoid(x, y)
    np.gradient(x); np.unwrap(9 * x); np.ediff1d(x); np.convolve(x, t); np.correlate(y, x[:20])
    np.cross(m[:, :3], m[:, 3:6]); np.kron(m, m[:2, :2]); np.vecdot(m, m[::-1])
    np.polyval(t, x); np.polyval(x[:8], y); np.vander(x, 5); np.polyder(x); np.polyint(x)
    np.polyadd(x, t); np.poly(x[:8]); np.polyfit(y, x, 3)
    sp.gammaln(20 * x); sp.digamma(20 * x); sp.polygamma(1, 20 * x); sp.gamma(9 * x)
    sp.betaln(20 * x, 20 * y); sp.beta(9 * x, y); sp.multigammaln(x + 2, 3); sp.poch(9 * x, y)
    sp.zeta(2.5, 9 * x); sp.gammainc(2.5, 9 * x); sp.gammainc(9 * x, 9 * y); sp.betainc(2.5, 3.5, x)
    sp.erfc(4 * x); sp.erfinv(x); sp.ndtr(8 * x - 4); sp.log_ndtr(8 * x - 4); sp.ndtri(x)
    sp.logit(x); sp.xlogy(y, x); sp.xlog1py(y, x); sp.entr(x); sp.rel_entr(x, y); sp.kl_div(x, y)
    sp.i1(9 * x); sp.i0e(20 * x); sp.i1e(20 * x); sp.logsumexp(m, 1, b=t[:10])
    st.norm.logpdf(y, x, x); st.norm.logcdf(y, x, x); st.t.logpdf(y, 9 * x, x)
    st.cauchy.logpdf(y, x)
    st.laplace.logpdf(y, x); st.logistic.logpdf(y, x); st.vonmises.logpdf(y, 9 * x)
    st.expon.logpdf(y, 0, x); st.gamma.logpdf(y, 9 * x); st.chi2.logpdf(y, 9 * x)
    st.beta.logpdf(y, 9 * x, 2.5); st.poisson.logpmf(k, 9 * x); st.bernoulli.logpmf(k % 2, x)
    st.binom.logpmf(k, 10, x); st.nbinom.logpmf(k, 9 * x, y); st.geom.logpmf(k + 1, x)
    st.poisson.cdf(k, 9 * x)
    st.dirichlet.logpdf(m.T / m.sum(1), t[:10] + 1)
    st.multivariate_normal.logpdf(m, m[0], np.eye(10) + np.outer(m[1], m[1]))
"""
#: These are only timed. JAX lacks them, or for the first two takes seconds.
ONLY_OURS = """
    np.maximum.accumulate(x); sp.exp1(x)
    sp.erfcx(20 * x); sp.exprel(x); sp.boxcox(x, y); sp.huber(0.5, x); sp.pseudo_huber(0.5, x)
    sp.j0(9 * x); sp.k1(9 * x); sp.iv(1.5, 9 * x); sp.gammaincinv(2.5, x); sp.betainc(9 * x, 3.5, y)
    st.lognorm.logpdf(y, x); st.weibull_min.logpdf(y, 3 * x); sliding_window_view(m, (3, 3))
    st.t.cdf(y, 9 * x); st.t.ppf(x, 3.5); st.nbinom.logsf(k, 2.5, x)
"""
SIZES = {"small": 100, "large": 100_000}


def listed(text):
    return [call.strip() for line in text.strip().splitlines() for call in line.split(";")]


def namespace(library):
    if library.np is np:
        ag = importlib.import_module("autograd")
        names = {"sp": ag, "st": ag.stats, "fixed": lambda count: {"minlength": count}}
        return {"np": np, "sliding_window_view": ag.sliding_window_view, **names}
    sp, st = (importlib.import_module(f"jax.scipy.{name}") for name in ("special", "stats"))
    return {"np": library.np, "sp": sp, "st": st, "fixed": lambda count: {"length": count}}


class OfCall(Derivative):
    """Its `function` is the text of a call. The square makes the gradient need the value."""

    def build(self, library):
        call = eval(f"lambda x, m, y, k, t: {self.function}", namespace(library))
        return library.grad(lambda x, *rest: (call(x, x.reshape(-1, 10), *rest) ** 2).sum())


def call_arrays(rng, size):
    x, y = rng.uniform(0.02, 0.98, (2, size))
    return [x, y, rng.integers(10, size=size), np.linspace(0.01, 0.99, 20)]


def one_call(call, size):
    return OfCall(f"{call} of {size:,}", call, call_arrays, size)


def negative_binomial(library, parameters, x, counts):
    np, gammaln = library.np, namespace(library)["sp"].gammaln
    log_mean, size = x @ parameters[:-1], np.exp(parameters[-1])
    ways = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
    log_total = np.log(size + np.exp(log_mean))
    return -np.sum(ways + size * (parameters[-1] - log_total) + counts * (log_mean - log_total))


def count_arrays(rng, rows):
    x = rng.normal(size=(rows, 8))
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + x @ rng.normal(0, 0.3, 8))))
    return [rng.normal(0, 0.3, 9), x, counts.astype(float)]


COUNTS = Derivative(
    "a negative binomial likelihood, 50,000 rows of 8", negative_binomial, count_arrays, 50_000
)
