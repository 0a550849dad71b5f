"""Mathematical functions on values of any lane count.

A call to libm handles one lane, so the common functions are written out as vector code: reduce
the argument to a short interval, evaluate a polynomial there, and undo the reduction. A lane's
result depends neither on the other lanes nor on how many there are. docs/accuracy.md has the
measured errors.
"""

from collections.abc import Callable

from autograd.compiler.emit.values import Value
from autograd.compiler.emit.vecmath import (
    angles,
    bessel,
    exponential,
    gamma,
    logarithm,
    normal,
    powers,
    trigonometric,
)

#: By the name of NumPy's ufunc. The operands are floats of one dtype.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "erf": exponential.erf,
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "arctanh": logarithm.arctanh,
    "power": powers.power,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
    "arcsin": angles.arcsin,
    "arccos": angles.arccos,
    "arctan": angles.arctan,
    "arctan2": angles.arctan2,
    "arcsinh": logarithm.arcsinh,
    "arccosh": logarithm.arccosh,
    "hypot": angles.hypot,
}
#: By the name of their op, in lower case. They take two or three times as long.
SPECIAL: dict[str, Callable[..., Value]] = {
    "erfc": normal.erfc,
    "erfcx": normal.erfcx,
    "erfinv": normal.erfinv,
    "ndtr": normal.ndtr,
    "logndtr": normal.log_ndtr,
    "ndtri": normal.ndtri,
    "gammaln": gamma.gammaln,
    "digamma": gamma.digamma,
    "trigamma": gamma.trigamma,
    "tetragamma": gamma.tetragamma,
    "i0e": bessel.i0e,
    "i1e": bessel.i1e,
}
FUNCTIONS |= SPECIAL
