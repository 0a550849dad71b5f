"""The table of scalar ops, and sizes that are fed."""

import math
import operator

import pytest

import autograd as ag
from autograd.compiler.emit.elementwise import SCALAR_OPS
from autograd.compiler.emit.vecmath import SPECIAL
from autograd.compiler.ir.expressions import Expressions
from autograd.core.shapes import Fed
from autograd.ops.elementwise import Elementwise


def test_the_scalar_ops_are_exactly_the_elementwise_primitives():
    kinds = [Elementwise]
    for kind in kinds:
        kinds += [k for k in kind.__subclasses__() if k.__module__.startswith("autograd.")]
    names = {kind.ufunc.__name__ for kind in kinds if kind.ufunc and kind.expand is ag.Op.expand}
    assert names | {"cast", "chain", "where", "erf", "bfloat16", *SPECIAL} == SCALAR_OPS.keys()


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "pow", "lshift", "and_"])
def test_arithmetic_keeps_a_size_fed(name):
    apply = getattr(operator, name)
    results = [apply(Fed(7), 3), apply(7, Fed(3)), -Fed(7), *divmod(7, Fed(3))]
    assert results == [apply(7, 3), apply(7, 3), -7, 2, 1]
    assert set(map(type, results)) == {Fed}


@pytest.mark.parametrize("apply", [round, math.floor, math.ceil, math.trunc, abs])
def test_rounding_keeps_a_size_fed(apply):
    assert type(apply(Fed(7))) is Fed and apply(Fed(7)) == 7


def test_a_users_shape_rule_can_compare_a_fed_size_with_a_number():
    class OfThree(ag.Op):
        def infer(self, x):
            assert x.shape in {(None,), (3,)}
            return tuple(size and int(size) for size in x.shape), x.dtype

        def forward(self, x):
            return x

    x = ag.placeholder((None,))
    assert ag.function([x], OfThree()(x) + x)([1, 2, 3]).tolist() == [2, 4, 6]


def test_expressions_tell_a_fed_size_from_a_declared_one():
    made = Expressions(SCALAR_OPS)
    axis = made.axis(0, 5)

    def using(size):
        return [made.linear([], size), made.linear([(axis, size)]), made.clamp(axis, size)]

    assert using(3) == using(3) and using(Fed(3)) == using(Fed(3))
    assert set(using(3)).isdisjoint(using(Fed(3)))
