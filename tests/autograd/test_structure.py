"""How ops and graphs are told apart."""

import numpy as np
import pytest

import autograd as ag
from autograd.core.structure import Body, digest, graph_key, op_key
from autograd.graph import BUILT_IN_OPS


@pytest.fixture
def with_body():
    """Builds a node whose op holds the graph of a function, as a loop's would."""

    class WithBody(ag.Op, built_in="WithBody"):
        body: Body

        def infer(self, x):
            return x.shape, x.dtype

    def build(f):
        x = ag.placeholder((2,))
        return WithBody(Body((x,), (f(x),)))(ag.placeholder((2,)))

    yield build
    del BUILT_IN_OPS["WithBody"]


def name_of(node):
    key = graph_key(node, ag.topological_order(node))
    return key and digest(key)


class Own(ag.Elementwise):
    def forward(self, x):
        return x


def test_the_key_sees_into_a_body(with_body):
    bodies = [np.sin, np.cos, *[lambda x, c=c: x * c for c in (2, 3, np.ones(2), np.zeros(2))]]
    first, second = ([name_of(with_body(f)) for f in bodies] for _ in range(2))
    assert first == second and len(set(first)) == len(bodies)
    assert name_of(with_body(Own())) is None


def test_a_users_op_is_never_taken_for_a_built_in(backend):
    class Exp(ag.Exp):
        def forward(self, x):
            return np.exp(2 * x)

    x = ag.placeholder(())
    assert Exp().built_in is None and op_key(Exp()) is None
    assert ag.function([x], np.log(Exp()(x)), backend=backend)(1.5) == pytest.approx(3)


def test_a_fingerprint_follows_constants_and_not_variables():
    def graph(constant, start, op=ag.sin):
        return ag.fingerprint(op(ag.variable(start)) * np.array(constant))

    assert graph([1, 2], 0.0) == graph([1, 2], 5.0) != graph([1, 3], 0.0)
    assert graph([1, 2], 0.0, Own()) == graph([1, 2], 0.0, Own()) != graph([1, 2], 0.0)


def test_an_op_takes_only_the_parameters_that_it_declares():
    assert vars(ag.Sum((0,))) == {"axes": (0,), "keepdims": False}
    with pytest.raises(TypeError, match="axes"):
        ag.Sum(axis=0)
