# ruff: noqa: E501  (a line is one test)
"""Calls of NumPy's and SciPy's functions, as text, for the test that walks them all.

A call is evaluated with `np`, with SciPy's `special`, with `stats` (SciPy's or ours), and with the arrays below or nodes
in their place. `twin` stands for a function that only `autograd` offers to nodes.

A line may end in remarks:

    # known     it needs sizes that are known
    # several   it is compared only on axes of several elements
    # limits    at a pole or at infinity, one side has a limit where the other has NaN
"""

import re

import numpy as np

_rng = np.random.default_rng(0)
ARRAYS = {
    "A": _rng.normal(size=(3, 4)),
    "B": _rng.normal(size=(3, 4)),
    "T": _rng.normal(size=(2, 3, 4)),
    "v": _rng.normal(size=4),
    "w": _rng.normal(size=6),
    "s": np.array(0.7),
    "P": _rng.uniform(0.3, 4, (3, 4)),  # positive
    "Q": _rng.uniform(0.3, 4, (3, 4)),
    "U": _rng.uniform(0.05, 0.95, (3, 4)),  # probabilities
    "t": np.array([-1.0, -0.2, 0.5, 1.5]),  # increasing
    "K": _rng.integers(0, 4, (3, 4)),
    "k": np.array([2, 0, 2, 1]),
    "M": _rng.random((3, 4)) < 0.6,
}

FLOATS = """
    np.cbrt(A), np.copysign(A, B), np.signbit(A), np.nextafter(A, B), np.heaviside(A, B)
    np.fmax(A, B), np.fmin(A, v), np.fmod(3 * A, B), np.fmod(K - 2, k - 3), *np.modf(3 * A)
    np.ldexp(A, K - 2), np.logaddexp2(A, B), np.sinc(A), np.i0(A)  # limits
    np.isposinf(A), np.isneginf(A), np.nan_to_num(A), np.nan_to_num(A, nan=2, posinf=3, neginf=4)
    np.isclose(A, B, 0.5), np.allclose(A, A, equal_nan=True), np.array_equal(A, A), np.array_equal(A, v)
"""

CREATION = """
    twin.array([[s, 1], [v[0], 2 * s]]), np.array([s, s], like=s), np.asarray(A, "float64", like=A)
    twin.full((np.size(A, 0), 2), s), twin.zeros(np.shape(A)), twin.ones(np.size(v), "int32"), np.zeros(2, like=v)
    twin.eye(np.size(v), k=1), twin.eye(2, np.size(w)), twin.arange(np.size(v)), twin.arange(np.size(w), 0, -4)
    np.zeros_like(A, shape=(2, 1)), np.ones_like(K, order="F"), np.full_like(A, s), np.empty_like(A) * 0 > 1
    np.linspace(s, 2, 5), *np.linspace(s, v, 3, False, True, axis=1), np.linspace(s, 3, np.size(w)), np.linspace(s, 2, 1)  # limits
    np.logspace(s, 2, 4), np.logspace(0, s, 3, base=2.0), np.geomspace(s, 9, 5), np.geomspace(-s, -t * t, 3, False)
    *np.meshgrid(v, w), *np.meshgrid(v, w, t, indexing="ij"), *np.meshgrid(v, w, sparse=True)
    *np.broadcast_arrays(A, v, s), np.imag(A), np.real(A), np.isreal(A), np.iscomplex(A), np.fix(3 * A)
"""

SHAPES = """
    np.reshape(T, (4, -1), order="F"), np.ravel(A, "F"), A.ravel("F"), A.reshape(2, -1, order="F"), K << 2, 1 << k, np.permute_dims(T, (1, 0, 2)), np.copy(A, order="F")
    *np.atleast_1d(s, v), *np.atleast_2d(s, v), *np.atleast_3d(s, v, A), np.dstack([A, B]), np.concat([K, K], dtype="float64")
    np.block([[A, B], [v, v]]), np.block([v, s, w]), np.block([[s], [1]]), np.block([[[A]], [[B]]])
    *np.array_split(w, 4), *np.array_split(A, [1], 1), *np.hsplit(A, 2), *np.vsplit(A, [1]), *np.dsplit(T, 2)
    np.rot90(A), np.rot90(T, -1, (2, 1)), np.resize(v, (2, 5)), np.diagflat(v, 1), np.trace(K, dtype="float64")
    np.take(w, 3 * K - 2, mode="wrap"), np.take(A, k - 1, 0, mode="clip"), np.compress([0, 1, 1], A, 1)  # several
    np.insert(w, 2, s), np.insert(A, -1, v, 0), np.insert(A, 1, 7, 1), np.insert(v, [4], w)
    np.insert(w, [6, 0, -6, 3], v), np.insert(A, k, B, 1), np.insert(w, k[0], v)
    np.delete(w, 2), np.delete(A, -1, 1), np.delete(w, [4, 1, 1]), np.delete(A, k[0], 0), np.delete(v, [True, False, False, True])
    np.delete(T, slice(1, None, 2)), np.delete(w, [0, -1]), np.insert(v, slice(2), s), A[np.tril_indices_from(A, -1)]  # known
    np.select([A > 1, A > 0], [A, B], -1), np.choose(K, [A, v, s, 2]), np.choose(K, [A, B], mode="wrap")
    np.piecewise(A, [A < 0, A < -1], [np.sin, 2, lambda x: x * x]), np.piecewise(v, v > 0, [np.tanh])
"""

REDUCTIONS = """
    np.sum(A, 0, where=M, initial=2), np.prod(A, 1, where=M, initial=3), np.mean(A, where=M), np.any(A > 0, 0, where=M), np.all(A > 0, 1, where=M)
    np.max(A, 0, where=M, initial=-1), np.min(A, 1, initial=0), np.min(K, where=M, initial=9), np.ptp(A, 1), np.count_nonzero(K, 0)
    np.var(A, 1, where=M), np.std(A, where=M, correction=1), np.var(A, 0, mean=np.mean(A, 0, keepdims=True)), *np.average(A, 1, t + 2, returned=True)
    np.cumulative_sum(A, axis=1, include_initial=True), np.cumulative_prod(v, include_initial=True), np.cumulative_sum(k)
    np.maximum.accumulate(w), np.minimum.accumulate(A, 1), np.logaddexp.accumulate(w)  # known
    np.nansum(A, 0), np.nanprod(A, keepdims=True), np.nancumsum(A, 1), np.nancumprod(A), np.nanmean(A, 1), np.nanmean(K)
    np.nanvar(A, 0, ddof=1), np.nanstd(A, 1, keepdims=True), np.nanmax(A, 0), np.nanmin(A), np.fmax.reduce(A), np.nanmax(K)
    np.nanargmax(A * (abs(A) < 9), 0), np.nanargmin(A * (abs(A) < 9), keepdims=True)
    np.cov(A), np.cov(A, B, rowvar=False, bias=True), np.cov(v), np.cov(A, ddof=0, fweights=k, aweights=t + 2)  # several
    np.corrcoef(A), np.corrcoef(v, t), np.corrcoef(A, rowvar=False)  # limits  # several
    np.bincount(k, minlength=5), np.bincount(k, v, 3), np.bincount([0, 3, 3, 1], v), *np.histogram(A, t, weights=K)  # several
    *np.histogram(A, 3), *np.histogram(t, 4, (-1.1, 1), True, t * t)
"""

ORDER = """
    np.sort(A), np.sort(T, 1, kind="stable"), np.sort(A, None), np.argsort(A, 0, stable=True), np.argsort(K, None, "stable"), np.sort(M)
    np.partition(w, 2)[2], np.take(w, np.argpartition(w, -2)[-2]), np.lexsort((v, k)), np.lexsort((A, K), 0)
    np.searchsorted(t, A), np.searchsorted(np.sort(w), w, "right"), np.searchsorted(k, s, sorter=np.argsort(k))
    np.digitize(A, t), np.digitize(A, -t, right=True), *np.unravel_index(np.argmax(A), np.shape(A)), np.isin(K, k), np.isin(A, A[0], invert=True)
    np.median(A, 0), np.median(A), np.median(T, (0, 2), keepdims=True), np.median(K, 1), np.nanmedian(A, 1)
    np.quantile(A, s, 1), np.percentile(T, [[0, 30], [75, 100]], 1, keepdims=True)  # limits
    np.nanquantile(A, [0.2, 1], 1), np.nanpercentile(A, 40, method="lower"), np.quantile(K, 0.6, 0, method="nearest")  # limits  # several
"""

PRODUCTS = """
    np.cross(A[:, :3], B[:, 1:]), np.cross(A, B, axis=0), np.linalg.cross(v[:3], A[:, 1:]), np.kron(A, v), np.kron(s, k)
    np.vecdot(A, v), np.vecdot(A, B, axis=0), np.linalg.vecdot(K, k), np.vdot(A, B), twin.matvec(T, v), twin.vecmat(v, T.mT)
    np.einsum(A, [0, 1], B, [2, 1]), np.einsum(T, [..., 30], v, [30], [...]), np.einsum(A, [27, 0]), np.einsum("i,i", k, k, dtype="float64")
    np.polyval(t, A), np.polyval(A, v), np.polyval([1, 0, 2], A), np.polyval(k, 2), np.vander(v), np.vander(w, 3, True)  # limits
    np.polyder(w, 2), np.polyint(v), np.polyint(v, 2, [1, 2]), np.polyadd(v, w), np.polysub(w, v), np.polymul(t, t)  # several
    np.polyfit(t, t**3, 2), np.polyfit(t, np.outer(t, t + s) ** 2, 1, w=t + 2)  # several
    np.poly(t), np.polyval(np.tile(t, 20), np.tanh(A))  # known
"""

SAMPLES = """
    np.interp(A, t, v), np.interp(s, t, t * t), np.interp(3 * A, t, t * t, -1, s), np.interp(t, t[:1], t[1:2])  # limits
    np.interp(4 * A, t, t * t, period=2.2), np.interp(2 * K - 3, [-1, 0, 0, 2], t)
    np.trapezoid(A), np.trapezoid(A, t), np.trapezoid(T, dx=s, axis=1), np.trapezoid(A, B, axis=0), np.trapezoid(k)
    *np.gradient(A), np.gradient(w, s, edge_order=2), *np.gradient(A, 2, t), np.gradient(A, t, axis=1, edge_order=2), np.gradient(k)  # limits
    np.unwrap(4 * A), np.unwrap(A, 1.5, 0, period=2), np.ediff1d(A), np.ediff1d(w, to_end=s, to_begin=v), np.diff(A, prepend=s)  # limits
"""

WINDOWS = """
    np.lib.stride_tricks.sliding_window_view(T, (2, 3), axis=(1, 2))
    np.convolve(w, t), np.convolve(t, w, "same"), np.correlate(w, v), np.correlate(t, w, "same")
"""

SPECIAL = """
    special.gammaln(3 * A), special.digamma(3 * A), special.psi(P), special.loggamma(P)
    special.gamma(A), special.rgamma(2 * A), special.gammasgn(3 * A), twin.factorial(P)
    twin.polygamma(1, 3 * A), twin.polygamma(2, P), twin.polygamma(3, P), twin.polygamma([0, 1, 2, 3], P), special.zeta(2.5, P)  # several
    special.beta(P, Q), special.betaln(P, Q), special.betaln(200 * P, Q), twin.multigammaln(P + 1, 3)  # limits
    special.poch(P, Q), special.binom(P + 4, Q)
    special.gammainc(P, Q), special.gammaincc(P, Q)
    special.gammaincinv(P, U), special.gammainccinv(P, U)
    special.stdtr(P, A), special.stdtrit(P + 2, U / 2 + 0.25)
    special.betainc(P, Q, U)
    special.betaincinv(P, Q, U)
    special.erf(A), special.erfc(A), special.erfcx(A), special.erfcx(10 * P), special.dawsn(8 * A)
    special.ndtr(A), special.log_ndtr(9 * A), special.ndtri(U), special.erfinv(U), special.erfcinv(U)
    special.exp1(P), special.expi(A), special.exp10(A), special.exprel(A)
    special.expit(A), special.log_expit(A), special.logit(U), special.xlogy(A, P), special.xlog1py(A, P)
    twin.logsumexp(A, 1, P), *twin.logsumexp(A, 0, t, True, True), twin.logsumexp(A, b=K)  # limits
    special.entr(P), special.rel_entr(P, Q), special.kl_div(P, Q)
    special.huber(s, A), special.pseudo_huber(P, A), special.boxcox(P, A), special.boxcox1p(P, A)  # limits
    special.i0(A), special.i1(A), special.i0e(40 * A), special.i1e(A), special.i1e(40 * A)  # limits
    special.j0(A), special.j1(A), special.y0(P), special.y1(P)
    special.k0(P), special.k1(P), special.k0e(P), special.k1e(P)
    special.jv(1.5, P), special.yv(2, P), special.iv(0.5, P), special.kv(2.5, P)
    special.ive(2, A), special.kve(1.5, P), special.yn(2, P), special.kn(1, P)
"""

STATS = """
    stats.norm.logpdf(A, v, P), stats.norm.pdf(A), stats.norm(s, scale=P).logpdf(B), stats.halfnorm.logpdf(A, scale=P)  # limits
    stats.norm.cdf(A, v, P), stats.norm.logcdf(9 * A), stats.norm.sf(A, s), stats.norm(s, 2).logsf(A), stats.norm.ppf(U, s, P)
    stats.t.logpdf(A, P, v, Q), stats.t(df=300 * s).pdf(A), stats.cauchy.logpdf(A, s, P)  # limits
    stats.laplace.logpdf(A, v, P), stats.logistic.logpdf(A, s, P), stats.vonmises.logpdf(A, P, s)  # limits
    stats.gamma.logpdf(A, P, scale=Q), stats.gamma.pdf(P, a=2), stats.chi2.logpdf(P, Q), stats.expon.logpdf(A, -1, P)  # limits
    stats.lognorm.logpdf(A, P, scale=Q), stats.invgamma.logpdf(P, Q), stats.weibull_min.logpdf(A, P)  # limits
    stats.beta.logpdf(U, P, Q), stats.beta.pdf(A, 2, P, -1, 3), stats.uniform.logpdf(A, -s, P)  # limits
    stats.poisson.logpmf(K, P), stats.poisson(s, loc=1).pmf(K), stats.bernoulli.logpmf(K, U), stats.geom.logpmf(K, U)  # limits
    stats.binom.logpmf(K, k + 1, U), stats.nbinom.logpmf(K, P, U / 2 + 0.25), stats.nbinom.pmf(K, 300 * s, 0.99)  # limits
    stats.dirichlet.logpdf(twin.softmax(t * s), t + 2), stats.dirichlet(t + 2).pdf(twin.softmax(s * np.outer(t, t), 0))  # several
    stats.multivariate_normal.logpdf(np.outer(t, t * t), t, np.outer(t, t) + s * twin.eye(np.size(t)))  # several
    stats.multivariate_normal(t, t + 2).pdf(t * s), stats.multivariate_normal.logpdf(t, cov=s), stats.multivariate_normal.logpdf(t, -t)  # several
"""

#: Each line is one test.
FAMILIES = FLOATS, CREATION, SHAPES, REDUCTIONS, ORDER, PRODUCTS, SAMPLES, WINDOWS, SPECIAL, STATS
CALLS = [line.strip() for text in FAMILIES for line in text.strip().splitlines()]
#: The names of the functions that they call.
WALKED = set(re.findall(r"\.(\w+)\(", " ".join(CALLS)))
