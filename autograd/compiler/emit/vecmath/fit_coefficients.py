"""Derives the polynomials of the vector math functions. Run it to rewrite the two tables of them.

Each polynomial is a weighted least-squares fit at Chebyshev points, which comes close to the
minimax one. It gets the fewest terms that keep its share of the result's error within `TOLERANCE`.
"""

import bisect
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from mpmath import mp

mp.dps = 160
DTYPES = (np.float32, np.float64)
TOLERANCE = 0.3  # relative error, in units of the dtype's epsilon
POINTS = 120
MOST_TERMS = 30
SLACK = 1.02  # range reduction rounds, so a remainder can lie just outside its interval
HALF_LN2, QUARTER_PI = SLACK * mp.ln2 / 2, SLACK * mp.pi / 4
Function = Callable[[Any], Any]  # mpmath's numbers have no type annotations


def of_square(function: Function) -> Function:
    return lambda z: function(mp.sqrt(z))


# Name: (what P approximates, interval, the exact P, relative error in the result per error in P).
POLYNOMIALS: dict[str, tuple[str, Function, Function, Function]] = {
    "EXPM1": (
        "expm1(r) = r + r^2 P(r)",
        lambda dtype: (-HALF_LN2, HALF_LN2),
        lambda r: (mp.expm1(r) - r) / r**2,
        lambda r: r**2 / mp.expm1(r),
    ),
    "COTH": (
        "r coth(r) = 1 + r^2 P(r^2)",
        lambda dtype: (0, (HALF_LN2 / 2) ** 2),
        of_square(lambda r: (r * mp.coth(r) - 1) / r**2),
        lambda z: z,
    ),
    "ATANH": (
        "2 atanh(s) = 2 s + s^3 P(s^2)",
        lambda dtype: (0, (3 - 2 * mp.sqrt(2)) ** 2),
        of_square(lambda s: 2 * (mp.atanh(s) - s) / s**3),
        lambda z: z / 2,
    ),
    "SIN": (
        "sin(r) = r + r^3 P(r^2)",
        lambda dtype: (0, QUARTER_PI**2),
        of_square(lambda r: (mp.sin(r) - r) / r**3),
        of_square(lambda r: r**3 / mp.sin(r)),
    ),
    "COS": (
        "cos(r) = 1 + r^2 P(r^2)",
        lambda dtype: (0, QUARTER_PI**2),
        of_square(lambda r: (mp.cos(r) - 1) / r**2),
        of_square(lambda r: 2 * r**2 / mp.cos(r)),
    ),
    "ASIN": (
        "asin(x) = x + x^3 P(x^2), up to 1/2",
        lambda dtype: (0, 0.25),
        of_square(lambda x: (mp.asin(x) - x) / x**3),
        of_square(lambda x: 2 * x**3 / mp.asin(x)),
    ),
    "ATAN": (
        "atan(x) = x + x^3 P(x^2), up to tan(pi/8)",
        lambda dtype: (0, mp.tan(mp.pi / 8) ** 2),
        of_square(lambda x: (mp.atan(x) - x) / x**3),
        of_square(lambda x: x**3 / mp.atan(x)),
    ),
    "ERF": (
        "erf(x) = x + x P(x^2), up to 1",
        lambda dtype: (0, 1),
        of_square(lambda x: mp.erf(x) / x - 1),
        of_square(lambda x: x / mp.erf(x)),
    ),
    "LOG_ERFC": (
        "erf(1 + t) = 1 - exp(P(t)), until that rounds to 1",
        lambda dtype: (0, 3 if dtype is np.float32 else 5),
        lambda t: mp.log(mp.erfc(1 + t)),
        lambda t: 2 * mp.erfc(1 + t) / mp.erf(1 + t),
    ),
}


def erfcx(x: Any) -> Any:
    return mp.exp(x * x) * mp.erfc(x)


def erfcinv_of_exp(t: Any) -> Any:
    """The y with erfc(y) = exp(-t)."""
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) + t, mp.sqrt(t))


def fitted_as(
    formula: str, ends: Any, point: Function, exact: Function, solved: Callable[[Any, Any], Any]
) -> tuple[str, Function, Function, Function]:
    """An entry for the function `exact` of x = point(t). If it is y, P(t) is `solved(x, y)`."""
    value = functools.cache(lambda t: exact(point(t)))

    def weight(t: Any) -> Any:
        x, y = point(t), value(t)
        return 1 / abs(solved(x, 2 * y) - solved(x, y))

    return formula, lambda dtype: ends, lambda t: solved(point(t), value(t)), weight


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.5)
FROM_1_TO_8 = (-1, mp.log(8) - 1), lambda t: mp.exp(t + 1)
BELOW_1 = (-0.5, 0.5), lambda t: t + 0.5
FROM_8 = (0, 1 / 64), lambda t: 1 / mp.sqrt(t)

SPECIAL_POLYNOMIALS = {
    "ERFCX": fitted_as(
        "erfcx(x) = v (v + (1 - v) P(v - 1/2)), where v = 3 / (x + 3)",
        (-0.5, 0.5),
        lambda t: 3 / (t + 0.5) - 3,
        erfcx,
        lambda x, y: (y * (x + 3) ** 2 / 3 - 3) / x,
    ),
    "ERFINV": fitted_as(
        "erfinv(x) = x P(w - 3), where w = -log(1 - x^2) is at most 6",
        (-3, 3),
        lambda t: mp.sqrt(-mp.expm1(-t - 3)),
        mp.erfinv,
        lambda x, y: y / x,
    ),
    "ERFINV_TAIL": fitted_as(
        "erfinv(x) = sqrt(t) P(log(t) - 4), where t = -log(1 - x), for any x beyond that",
        (mp.log(6.6) - 4, mp.log(745) - 4),
        lambda s: mp.exp(s + 4),
        erfcinv_of_exp,
        lambda t, y: y / mp.sqrt(t),
    ),
    "SIN_PI": fitted_as(
        "sin(pi r) / pi = r + r^3 P(r^2), up to 1/2",
        (0, 0.25),
        mp.sqrt,
        lambda r: mp.sinpi(r) / mp.pi,
        lambda r, y: (y - r) / r**3,
    ),
    "GAMMALN_LOW": fitted_as(
        "gammaln(x) = x (x - 1) P(x - 1/2) - log(x), up to 1",
        *BELOW_1,
        mp.loggamma,
        lambda x, y: (y + mp.log(x)) / (x * (x - 1)),
    ),
    "GAMMALN": fitted_as(
        "gammaln(x) = (x - 1) (x - 2) P(log(x) - 1), from 1 to 8",
        *FROM_1_TO_8,
        mp.loggamma,
        lambda x, y: y / ((x - 1) * (x - 2)),
    ),
    "GAMMALN_HIGH": fitted_as(
        "gammaln(x) = (x - 1/2) log(x) - x + log(2 pi) / 2 + P(1 / x^2) / x, from 8 on",
        *FROM_8,
        mp.loggamma,
        lambda x, y: (y - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x,
    ),
    "DIGAMMA_LOW": fitted_as(
        "digamma(x) = P(x - 1/2) - 1 / x, up to 1", *BELOW_1, mp.digamma, lambda x, y: y + 1 / x
    ),
    "DIGAMMA": fitted_as(
        "digamma(x) = (x - its root) P(log(x) - 1), from 1 to 8",
        *FROM_1_TO_8,
        mp.digamma,
        lambda x, y: y / (x - DIGAMMA_ROOT),
    ),
    "DIGAMMA_HIGH": fitted_as(
        "digamma(x) = log(x) - 1 / (2 x) + P(1 / x^2) / x^2, from 8 on",
        *FROM_8,
        mp.digamma,
        lambda x, y: (y - mp.log(x) + 0.5 / x) * x**2,
    ),
    "TRIGAMMA": fitted_as(
        "trigamma(x) = 1 / x + P(1 / x - 1/4) / x^2, from 2 on",
        (-0.25, 0.25),
        lambda t: 1 / (t + 0.25),
        lambda x: mp.psi(1, x),
        lambda x, y: (y - 1 / x) * x**2,
    ),
    "TETRAGAMMA": fitted_as(
        "-tetragamma(x) = 1 / x^2 + P(1 / x - 1/4) / x^3, from 2 on",
        (-0.25, 0.25),
        lambda t: 1 / (t + 0.25),
        lambda x: -mp.psi(2, x),
        lambda x, y: (y - 1 / x**2) * x**3,
    ),
    "I0": fitted_as(
        "i0(x) = 1 + x^2 P(x^2), up to 8",
        (0, 64),
        mp.sqrt,
        lambda x: mp.besseli(0, x),
        lambda x, y: (y - 1) / x**2,
    ),
    "I1": fitted_as(
        "i1(x) = x / 2 + x^3 P(x^2), up to 8",
        (0, 64),
        mp.sqrt,
        lambda x: mp.besseli(1, x),
        lambda x, y: (y - x / 2) / x**3,
    ),
    **{
        f"I{order}_HIGH": fitted_as(
            f"i{order}(x) = exp(x) P(16 / x - 1) / sqrt(x), from 8 on",
            (-1, 1),
            lambda t: 16 / (t + 1),
            functools.partial(mp.besseli, order),
            lambda x, y: y * mp.sqrt(x) * mp.exp(-x),
        )
        for order in (0, 1)
    },
}


def fit(interval: Function, exact: Function, weight: Function, dtype: type[Any]) -> list[Any]:
    """The coefficients of P, constant term first."""
    low, high = interval(dtype)
    cosines = [mp.cospi((i + mp.mpf(0.5)) / POINTS) for i in range(POINTS)]
    points = [(low + high) / 2 + (high - low) / 2 * cosine for cosine in cosines]
    weights = [weight(x) for x in points]
    wanted = mp.matrix([w * exact(x) for x, w in zip(points, weights, strict=True)])

    @functools.cache
    def solution(terms: int) -> list[Any]:
        """No coefficients, if so many terms do not come within the tolerance."""
        powers = mp.matrix(
            [[w * x**k for k in range(terms)] for x, w in zip(points, weights, strict=True)]
        )
        found = mp.lu_solve(powers, wanted)
        error = mp.norm(powers * found - wanted, mp.inf)
        return list(found) if error < TOLERANCE * float(np.finfo(dtype).eps) else []

    fewest = bisect.bisect_left(range(MOST_TERMS), True, 2, key=lambda n: bool(solution(n)))
    if not solution(fewest):
        raise ValueError("no polynomial comes within the tolerance")
    return solution(fewest)


def write(file: str, polynomials: dict[str, Any]) -> None:
    lines = [
        '"""Written by fit_coefficients.py. Constant terms come first."""',
        "",
        "from autograd.core.arrays import FLOAT32, FLOAT64",
    ]
    for name, (comment, interval, exact, weight) in polynomials.items():
        lines += ["", f"# {comment}", f"{name} = {{"]
        for dtype in DTYPES:
            rows = [f"        {dtype(float(c))!s}," for c in fit(interval, exact, weight, dtype)]
            lines += [f"    {dtype.__name__.upper()}: [", *rows, "    ],"]
        lines.append("}")
    Path(__file__).with_name(file).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write("coefficients.py", POLYNOMIALS)
    write("special_coefficients.py", SPECIAL_POLYNOMIALS)
