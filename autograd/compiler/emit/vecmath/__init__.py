"""Mathematical functions on values of any lane count."""

from collections.abc import Callable

from autograd.compiler.emit.ir import Value


def _libm(name: str) -> Callable[..., Value]:
    return lambda *operands: operands[0].builder.libm(name, *operands)


#: By the name of NumPy's ufunc. The operands are floats of one dtype.
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "power": _libm("pow"),
    **{name: _libm(name) for name in ("exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "erf")},
}
