"""Measures the error of the compiled math functions: `python -m benchmarks.accuracy`."""

import argparse
import ctypes

import mpmath
import numpy as np
import scipy.special

from autograd.compiler import target as targets
from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.values import POINTER
from autograd.compiler.emit.vecmath import FUNCTIONS
from autograd.compiler.run.native import Library, Source, compile_modules
from autograd.core.arrays import FLOAT32, FLOAT64, INT64

BATCH = 2**16
HUGE = 1e9  # from here on mpmath's erfc is slow or fails, and the leading term is as good


def _erfcx(x):
    if x > HUGE:
        return (1 - 0.5 / x**2) / (x * mpmath.sqrt(mpmath.pi))
    with mpmath.extraprec(64):
        return mpmath.exp(x * x) * mpmath.erfc(max(x, -HUGE))


def _log_ndtr(x):
    if x > 0:
        return mpmath.log1p(-mpmath.ncdf(-min(x, HUGE)))
    return mpmath.log(_erfcx(-x / mpmath.sqrt(2)) / 2) - x * x / 2


def _ndtri(p):
    """A step of Newton's method doubles the digits of SciPy's value."""
    if p > 0.5:
        return -_ndtri(1 - p)
    y = mpmath.mpf(scipy.special.ndtri(float(p)))
    return y - (mpmath.ncdf(y) - p) / mpmath.npdf(y)


def _erfinv(x):
    y = mpmath.mpf(scipy.special.erfinv(float(x)))
    return y - (mpmath.erf(y) - x) * mpmath.exp(y * y) * mpmath.sqrt(mpmath.pi) / 2


def _trigamma(x):
    return mpmath.psi(1, x) if x >= 0 else (mpmath.pi / mpmath.sinpi(x)) ** 2 - mpmath.psi(1, 1 - x)


def _rough_trigamma(x):
    """For a negative x, SciPy adds up |x| terms."""
    value = scipy.special.polygamma(1, np.where(x < 0, 1 - x, x))
    off_whole = np.where(np.isinf(x), 0, x - np.rint(x))
    return np.where(x < 0, (np.pi / np.sin(np.pi * off_whole)) ** 2 - value, value)


def _tetragamma(x):
    if x >= 0:
        return mpmath.psi(2, x)
    return mpmath.psi(2, 1 - x) - 2 * mpmath.cospi(x) * (mpmath.pi / mpmath.sinpi(x)) ** 3


def _rough_tetragamma(x):
    value = scipy.special.polygamma(2, np.where(x < 0, 1 - x, x))
    off_whole = np.where(np.isinf(x), 0, x - np.rint(x))
    cosine = np.sin(np.pi * (0.5 - abs(off_whole)))
    return np.where(x < 0, value - 2 * cosine * (np.pi / np.sin(np.pi * off_whole)) ** 3, value)


#: For each function that NumPy lacks: one in float64, and one on mpmath's numbers.
BEYOND_NUMPY = {
    "erf": (scipy.special.erf, mpmath.erf),
    "erfc": (scipy.special.erfc, lambda x: mpmath.erfc(max(-HUGE, min(x, HUGE)))),
    "erfcx": (scipy.special.erfcx, _erfcx),
    "erfinv": (lambda x: np.copysign(scipy.special.erfinv(x), x), _erfinv),
    "ndtr": (scipy.special.ndtr, lambda x: mpmath.ncdf(max(-HUGE, min(x, HUGE)))),
    "logndtr": (scipy.special.log_ndtr, _log_ndtr),
    "ndtri": (scipy.special.ndtri, _ndtri),
    "gammaln": (scipy.special.gammaln, lambda x: mpmath.loggamma(x).real),
    "digamma": (scipy.special.digamma, lambda x: mpmath.psi(0, x)),
    "trigamma": (_rough_trigamma, _trigamma),
    "tetragamma": (_rough_tetragamma, _tetragamma),
    "i0e": (scipy.special.i0e, lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x))),
    "i1e": (
        lambda x: np.copysign(scipy.special.i1e(x), x),
        lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)),
    ),
}


def runnable_targets():
    host = targets.host()
    baseline = {"baseline": targets.Target(host.triple, "x86-64")} if host.is_x86 else {}
    return {"host": host, **baseline}


def arity(name):
    return 1 if name in BEYOND_NUMPY else getattr(np, name).nin


def loop_code(name, dtype, target, lanes):
    """A function of (count, result, *operands) that maps whole vectors."""
    builder = Builder(target, [INT64] + [POINTER] * (1 + arity(name)))
    count, *arrays = builder.arguments
    with builder.loop(0, count, lanes) as loop:
        result, *operands = [builder.at(array, loop.index, dtype) for array in arrays]
        builder.store(result, FUNCTIONS[name](*[builder.load(x, dtype, lanes) for x in operands]))
    return builder.finish()


def compiled(name, dtype, target, lanes=None):
    """One of `FUNCTIONS` as a function of one-dimensional arrays."""
    lanes = lanes or target.lanes(dtype)
    [module] = compile_modules([Source({"f": loop_code(name, dtype, target, lanes)})], target)
    library = Library(module, target)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * (1 + arity(name)))

    def run(*operands):
        count = len(operands[0])
        padded = [np.pad(np.asarray(x, dtype), (0, -count % lanes)) for x in operands]
        result = np.empty_like(padded[0])
        signature(library.addresses["f"])(count, *[x.ctypes.data for x in [result, *padded]])
        return result[:count]

    return run


@np.errstate(all="ignore")
def reference(name, *operands):
    """The function in a wider type: float64 for float32, and long double for float64."""
    single = operands[0].dtype == FLOAT32
    if name not in BEYOND_NUMPY:
        return getattr(np, name)(*[x.astype(FLOAT64 if single else "g") for x in operands])
    (x,), (rough, precise) = operands, BEYOND_NUMPY[name]
    result = rough(x.astype(FLOAT64))
    if single:
        return result
    # No library has these in long double. SciPy decides the special values.
    at_pole = ~np.isfinite(result) & ((x == np.rint(x)) | name.endswith(("inv", "tri")))
    ordinary = np.isfinite(x) & (x != 0) & ~at_pole
    result = result.astype("g")
    with mpmath.workprec(96):
        values = [precise(mpmath.mpf(a)) for a in x[ordinary].tolist()]
        parts = [mpmath.frexp(value) for value in values]
    digits = np.array([mpmath.nstr(fraction, 22) for fraction, _ in parts], "g")
    result[ordinary] = np.ldexp(digits, [max(-9999, min(power, 9999)) for _, power in parts])
    return result


@np.errstate(all="ignore")
def least_scale(name, *operands):
    """Below 0, these three are differences with zeros. Errors count against the terms."""
    if name not in ("gammaln", "digamma", "tetragamma"):
        return 0
    x = operands[0].astype(FLOAT64)
    if name == "tetragamma":
        return np.where(x < 0, -_rough_tetragamma(1 - x), 0)
    return np.where(x < 0, np.maximum(1, BEYOND_NUMPY[name][0](1 - x)), 0)


@np.errstate(all="ignore")
def ulp_errors(result, exact, least=0):
    """Errors in units of the last place. A wrong NaN, infinity or sign is an infinite error."""
    info, rounded = np.finfo(result.dtype), exact.astype(result.dtype)
    exponent = np.frexp(np.maximum(np.maximum(abs(exact), least), info.smallest_normal))[1]
    errors = np.ldexp(abs(result - exact), info.nmant + 1 - exponent)
    special = ~np.isfinite(rounded) | ~np.isfinite(result) | (exact == 0)
    errors = np.where(special, np.where(result == rounded, 0, np.inf), errors)
    errors[(np.signbit(result) != np.signbit(rounded)) & (abs(exact) >= least)] = np.inf
    return np.where(np.isnan(result) & np.isnan(exact), 0, errors)


def edges(dtype):
    """The special values, and those around which some function changes its behaviour."""
    info = np.finfo(dtype)
    tiny, least, most = map(float, (info.smallest_subnormal, info.smallest_normal, info.max))
    limits = np.log([tiny, least, most])
    points = [tiny, least, 0.5, 1, 2, 3, 8, 1.4616321449683623, 2**17, 2**20, 2**24]
    points += [*limits, *(abs(limits) + np.log(2))]
    points = np.array(points, dtype)
    around = [points, np.nextafter(points, 0), np.nextafter(points, np.inf)]
    sizes = np.concatenate([*around, np.array([0, most, np.inf, np.nan], dtype)])
    return np.concatenate([sizes, -sizes])


@np.errstate(all="ignore")
def random_points(dtype, count, rng):
    """Equal shares of: any bits, everyday sizes, near 1, exp's range and multiples of pi/2."""
    share = count // 8
    sizes = [
        np.frombuffer(rng.bytes(share * dtype.itemsize), dtype),
        2 ** rng.uniform(-30, 21, share),
        *[rng.uniform(0, limit, share) for limit in (1, 2, 10)],
        1 + rng.normal(size=share) * 2 ** rng.uniform(-np.finfo(dtype).nmant, 0, share),
        rng.uniform(0, 1.2 * np.log(np.finfo(dtype).max), share),
        np.round(2 ** rng.uniform(0, 20, share)) * np.pi / 2,
    ]
    return rng.permutation(np.concatenate(sizes) * rng.choice([-1, 1], 8 * share)).astype(dtype)


def samples(name, dtype, count, stride=None):
    """Batches of operands: edges, `count` random points, and every `stride`th float32."""
    rng = np.random.default_rng(0)
    yield [grid.ravel() for grid in np.meshgrid(*[edges(dtype)] * arity(name))]
    if name in BEYOND_NUMPY and dtype == FLOAT64:
        count //= 64  # its reference is slow
    for start in range(0, count, BATCH):
        yield [random_points(dtype, min(BATCH, count - start), rng) for _ in range(arity(name))]
    if name == "power":  # the hard cases, which chance seldom gives: results of every size
        x = abs(random_points(dtype, min(count, 4 * BATCH), rng))
        with np.errstate(all="ignore"):
            y = rng.uniform(-1.1, 1.1, len(x)) * np.log(np.finfo(dtype).max) / np.log(x)
            yield [x, y.astype(dtype)]
    if stride and dtype == FLOAT32 and arity(name) == 1:
        for start in range(0, 2**32, BATCH * stride):
            bits = np.arange(start, min(start + BATCH * stride, 2**32), stride)
            yield [bits.astype(np.uint32).view(FLOAT32)]


def worst_errors(name, dtype, count, stride=None):
    """For each runnable target, the largest error and the operands that give it."""
    functions = [compiled(name, dtype, target) for target in runnable_targets().values()]
    worst = [(0.0, [])] * len(functions)
    for operands in samples(name, dtype, count, stride):
        exact, least = reference(name, *operands), least_scale(name, *operands)
        for column, function in enumerate(functions):
            errors = ulp_errors(function(*operands), exact, least)
            at = errors.argmax()
            worst[column] = max(worst[column], (float(errors[at]), [x[at] for x in operands]))
    return worst


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FUNCTIONS, default=list(FUNCTIONS))
    parser.add_argument("--count", type=int, default=2**21, help="random points for each dtype")
    parser.add_argument("--stride", type=int, default=251, help="1 tries every float32")
    options = parser.parse_args()
    dtypes = FLOAT32, FLOAT64
    columns = [f"{dtype}, {target}" for dtype in dtypes for target in runnable_targets()]
    print("| function |", " | ".join(columns), "|\n|---|" + "---:|" * len(columns))
    for name in options.only:
        worst = [worst_errors(name, dtype, options.count, options.stride) for dtype in dtypes]
        cells = [f"{error:.2f}" for pairs in worst for error, _ in pairs]
        print(f"| `{name.replace('logndtr', 'log_ndtr')}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
