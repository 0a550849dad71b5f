"""A slice of the long differential run, and proof that it finds faults."""

import importlib
import importlib.util
from collections import Counter

import fuzz
import pytest

import autograd as ag
from autograd.compiler.emit.elementwise import OPERATIONS
from autograd.compiler.plan import stages
from autograd.ops.activations import Softmax
from autograd.ops.arithmetic import Divide
from autograd.ops.cumulative import CumSum
from autograd.ops.transcendental import Tanh
from autograd.rewrite import simplify, stabilise

HAS_PYTORCH = importlib.util.find_spec("torch") is not None
commit = importlib.import_module("autograd.compiler.plan.commit")


@pytest.mark.parametrize("seed", range(200))
def test_a_random_graph_agrees_with_every_oracle(seed):
    fuzz.check(seed, Counter(), HAS_PYTORCH)


def _unstable_slope(op, node, grad, index):
    return ag.chain(grad - ag.stop_gradient(op.total(grad * node)), node)


#: Each is what to patch, its name, and the faulty replacement.
IN_CODE = {
    "an update in place that reads other places": (
        commit,
        "_reads_only_what_it_overwrites",
        lambda *_: True,
    ),
    "a missing barrier": (
        stages._Sharing,
        "needs_barrier",
        lambda sharing, first, second: sharing.rows(first) != sharing.rows(second),
    ),
    "a maximum that drops NaN": (OPERATIONS, "maximum", lambda x, y: (x > y).select(x, y)),
    "a chain that leaks NaN": (OPERATIONS, "chain", lambda grad, slope: grad * slope),
    "a square root that is 0.001% off": (
        OPERATIONS,
        "sqrt",
        lambda x: x.builder.intrinsic("sqrt", x) * 1.00001,
    ),
    "powers that lose a factor": (
        simplify.RULES,
        ag.ops.arithmetic.Power,
        [lambda node: node.inputs[0] if simplify.number(node.inputs[1]) == 2 else None],
    ),
    "a stable form for log(2 + x)": (
        stabilise.Match,
        "is_number",
        lambda self, node, number: isinstance(node, ag.Constant) and not node.shape,
    ),
}
IN_RULES = {
    "a slope that is 0.0001% off": (Tanh, "derivative", lambda op, y, _: 1.000001 - y * y),
    "a sum that runs the wrong way": (CumSum, "backward", lambda op, node, grad, _: op(grad)),
    "softmax, wrong in second order only": (Softmax, "backward", _unstable_slope),
    "a quotient, wrong in second order only": (
        Divide,
        "derivative",
        lambda op, y, i: (-y if i else 1) / ag.stop_gradient(y.inputs[1]),
    ),
}
FAULTS = {**IN_CODE, **IN_RULES}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault, monkeypatch):
    if fault in IN_RULES and not HAS_PYTORCH:
        pytest.skip("needs PyTorch")
    place = FAULTS[fault][0]
    (monkeypatch.setitem if isinstance(place, dict) else monkeypatch.setattr)(*FAULTS[fault])
    # Faulty code must neither be taken from, nor be left among, the kernels already loaded.
    monkeypatch.setattr("autograd.compiler.run.code._loaded", {})
    with pytest.raises(AssertionError, match="against"):
        for seed in range(1000):
            print(seed)
            fuzz.check(seed, Counter(), pytorch=fault in IN_RULES)
