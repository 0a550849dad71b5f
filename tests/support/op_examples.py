"""Drawn calls of the registry's cases, as graphs."""

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag


class Example:
    """One drawn call: its arrays, placeholders for them, and the node that the op builds."""

    def __init__(self, data, case, dtypes):
        self.rng = np.random.default_rng(data.draw(st.integers(0, 999), label="seed"))
        self.call = case.plan(data.draw, data.draw(case.shapes(), label="shape"))
        self.dtypes = [
            data.draw(st.sampled_from(dtypes), label="dtype") for _ in self.call.operands
        ]
        self.arrays = self.sample()
        # A size of 1 stays declared, because an unknown size does not broadcast.
        sizes = st.sets(st.sampled_from([0, 2, 3, 4]))
        unknown = data.draw(sizes, label="unknown sizes") if case.unknown_sizes else ()
        self.inputs = [
            ag.placeholder([None if n in unknown else n for n in x.shape], x.dtype)
            for x in self.arrays
        ]
        try:
            self.node = self.call.apply(ag, *self.inputs)
        except ag.ShapeError as error:
            assume("a column (None, 1) against a vector" not in str(error))
            raise
        self.floats = [x for x in self.inputs if x.dtype.kind == "f"]

    def sample(self):
        pairs = zip(self.call.operands, self.dtypes, strict=True)
        return [operand.sample(self.rng, dtype) for operand, dtype in pairs]

    def evaluate(self, outputs, arrays=None):
        return ag.evaluate(outputs, dict(zip(self.inputs, arrays or self.arrays, strict=True)))

    def projected(self, nodes):
        """A scalar: the nodes, weighted by random cotangents."""
        pairs = zip(nodes, self.evaluate(nodes), strict=True)
        return sum(ag.sum(x * self.rng.normal(size=np.shape(value))) for x, value in pairs)

    def with_derivatives(self):
        """The node, and if it has them its gradients of first and second order."""
        if self.node.dtype.kind != "f" or not self.floats:
            return [self.node]
        first = ag.gradients(self.projected([self.node]), self.floats)
        return [self.node, *first, *ag.gradients(self.projected(first), self.floats)]


def assert_close(actual, expected, single=False):
    assert np.shape(actual) == np.shape(expected)
    if np.asarray(expected).dtype.kind != "f":
        assert_array_equal(actual, expected)
    else:
        tolerance = 2e-5 if single or actual.dtype == "float32" else 1e-12
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        assert_allclose(actual, expected, tolerance, tolerance * scale)
