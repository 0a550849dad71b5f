"""Comparing two results by how far rounding alone could have moved them apart.

A graph is run again with an error of a few last bits in every op that rounds. That shows, for
each element, what cancellation, a pole or a nearby kink makes of such errors.
"""

import math

import numpy as np

import autograd as ag
from autograd.ops.special.base import Common
from autograd.runtime.interpreter import apply

LAST_BITS = 3  # the size of the errors put in
MARGIN = 4  # a result may be this many times further off than any noisy run was
RUNS = 64  # at most: a kink that flips one time in five is then missed once in a million

#: Ops that are right to the last bit, so that what is equal before them is equal afterwards.
EXACT = {"Negative", "Abs", "Sign", "Floor", "Ceil", "Rint", "Where", "Require", "Concatenate"}
EXACT |= {"Unslice", "Reshape", "BroadcastTo", "Transpose", "Slice", "Gather", "CopySign"}
#: These are exact too, but for the choice between 0 and -0.
CHOOSING = {"Maximum", "Minimum", "Max", "Min", "Supremum"}


def run_noisily(outputs, values, rng):
    """The values of lowered `outputs`, given those of their placeholders and variables."""
    alike = rng.random() < 0.5  # in some runs, elements that are equal stay so, as they really do

    def jittered(x, scale=1.0):
        if x.dtype.kind != "f":
            return x
        limits = np.finfo(x.dtype)
        noise = rng.uniform(-scale, scale, () if alike else x.shape) * LAST_BITS
        gap = np.maximum(np.abs(x) * limits.eps, limits.smallest_subnormal * (x != 0))
        return np.where(np.isfinite(x), x + noise * gap, x).astype(x.dtype)

    values, quiet = dict(values), dict(values)

    def cancels_without_noise(node):
        """Noise in an ill-conditioned op before a sum would hide that its terms cancel."""
        for x in ag.topological_order(node, lambda x: () if x in quiet else x.inputs):
            if x not in quiet:
                quiet[x] = apply(x, [quiet[y] for y in x.inputs]) if x.inputs else values[x]
        sizes = apply(node, [np.abs(quiet[x]) for x in node.inputs])
        return np.abs(quiet[node]) < np.finfo(node.dtype).eps * sizes

    for node in ag.topological_order(outputs):
        if isinstance(node, ag.Leaf):
            values.setdefault(node, getattr(node, "value", None))
            continue
        operands, name = [values[x] for x in node.inputs], node.op.name
        if node.dtype.kind != "f" or name in EXACT | CHOOSING:
            value = apply(node, operands)
        elif isinstance(node.op, Common) or name in ("Trigamma", "Tetragamma"):
            # These err more in both back ends, and SciPy's tails as if their argument were rounded.
            value = jittered(apply(node, [jittered(*operands)]), 2)
        elif isinstance(node.op, ag.Elementwise):
            value = jittered(apply(node, operands))
        else:  # many terms, in any order: each addition rounds, and those errors add up
            terms = operands[0].size / max(1, math.prod(node.shape))
            terms = operands[0].shape[-1] if name == "MatMul" else terms
            terms = node.shape[node.op.axis] if name in ("CumSum", "CumProd") else terms
            # Equal terms all round the same way. Only float64 totals run over that many of them.
            drift = terms / 64 if alike and node.dtype == "float64" else 0
            scale = max(1.0, math.sqrt(terms) / 4, drift)
            value = jittered(apply(node, [jittered(x, scale) for x in operands]), scale)
            if rng.random() < 0.25:  # terms that cancel to within their rounding may give just 0
                plain = apply(node, operands)
                cancelled = np.isfinite(value) & (np.abs(plain) <= np.abs(value - plain))
                if name in ("Sum", "MatMul"):
                    cancelled |= np.isfinite(value) & cancels_without_noise(node)
                value = np.where(cancelled, 0, value).astype(node.dtype)
        if node.dtype.kind == "f" and name not in EXACT and rng.random() < 0.5:
            value = np.where(value == 0, -value, value)
        values[node] = value
    return [values[node] for node in outputs]


def _distance(first, second):
    """0 where they are equal or both NaN, and infinite where only one of them is a number."""
    same = (first == second) | ((first != first) & (second != second))
    gap = np.abs(first.astype("float64") - second.astype("float64"))
    if first.dtype.kind != "f":
        gap = np.maximum(gap, 1)  # large integers are equal as floats
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def assert_within_rounding(what, got, expected, noisy_run, slack=0.0):
    """Each of `got` is as close to `expected` as the results of `noisy_run()` are, give or take.

    `slack` is the error of the other side, as a share of an array's largest element or of 1.
    Returns whether some element needed more than a thousandth of its array's scale.
    """
    got, expected = [*map(np.asarray, got)], [*map(np.asarray, expected)]
    assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected], what
    errors = [*map(_distance, got, expected)]
    scales = [float(np.abs(x[np.isfinite(x)]).max(initial=1)) for x in expected]
    floors = [
        np.nan_to_num(np.spacing(np.abs(x))) * LAST_BITS + np.finfo(x.dtype).tiny + slack * scale
        if x.dtype.kind == "f"
        else 0
        for x, scale in zip(expected, scales, strict=True)
    ]
    spreads = [np.zeros(x.shape) for x in expected]
    for _ in range(RUNS):
        wrong = [e > f + MARGIN * s for e, f, s in zip(errors, floors, spreads, strict=True)]
        if not any(map(np.any, wrong)):
            return any((e > 1e-3 * s).any() for e, s in zip(errors, scales, strict=True))
        spreads = [*map(np.maximum, spreads, map(_distance, noisy_run(), expected))]
    number = next(i for i, places in enumerate(wrong) if places.any())
    place = tuple(np.argwhere(wrong[number])[0].tolist())
    raise AssertionError(
        f"{what}: result {number} is {got[number][place]!r} at {place}, not "
        f"{expected[number][place]!r}; rounding moves it by {spreads[number][place]:.2g} "
        f"({wrong[number].sum()} of {wrong[number].size} elements are wrong)"
    )
