"""Graphs to plain data and back."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import autograd as ag

X = np.arange(1.0, 13.0).reshape(4, 3) / 13


def round_trip(thing, custom=None):
    data, arrays = ag.to_data(thing)
    return ag.from_data(json.loads(json.dumps(data, allow_nan=False)), arrays, custom=custom)


def varied_graph():
    x = ag.placeholder((None, 3), name="x")
    with ag.scope("layer"):
        w = ag.variable(X[:3], name="w")
        h = ag.dropout(ag.tanh(x @ w), rate=0.3, seed=1).named("h")
    parts = [
        h[1:, ::-1][[0, 0], None, ..., 1],
        ag.concatenate([h, ag.softmax(x)], axis=1).reshape(-1, 2).T,
        ag.where(ag.any(x > 0.5, axis=1, keepdims=True), ag.maximum(x, -np.inf), np.nan * (x < 0)),
        ag.std(x, axis=0, ddof=1) * ag.norm(x) + ag.constant(np.float32(0.1), name="tenth"),
        ag.normal(ag.shape_of(x), seed=2) + ag.one_hot(ag.argmax(x, axis=1), 3),
    ]
    loss = ag.sum(parts[0]) + ag.mean(parts[1] ** 2) + ag.sum(parts[3])
    return x, [*parts, loss, *ag.gradients(loss, [x, w])]


def test_a_graph_keeps_its_values_random_streams_and_labels():
    x, outputs = varied_graph()
    ag.evaluate(outputs, {x: X})  # moves the streams on
    new_x, copies = round_trip((x, outputs))
    for copy, value in zip(
        ag.evaluate(copies, {new_x: X}), ag.evaluate(outputs, {x: X}), strict=True
    ):
        assert_array_equal(copy, value, strict=True)

    def described(nodes):
        order = ag.topological_order(nodes)
        places = {node: place for place, node in enumerate(order)}
        return [
            (type(n), repr(n.op), n.shape, n.dtype, n.name, n.scope, places.get(n.origin))
            for n in order
        ]

    assert described(copies) == described(outputs)
    assert len(ag.grad_table(copies[5])) == len(ag.grad_table(outputs[5]))


def test_batched_ops_keep_the_op_within_them():
    x = ag.placeholder((4, 3))
    slopes = ag.vmap(ag.grad(lambda row: ag.sum(Cube()(ag.softmax(row)))))(x)
    new_x, copy = round_trip((x, slopes), custom=[Cube])
    assert_array_equal(ag.evaluate(copy, {new_x: X}), ag.evaluate(slopes, {x: X}))


class Cube(ag.Op):
    def infer(self, x):
        return x.shape, x.dtype

    def forward(self, x):
        return x**3

    def backward(self, node, grad, index):
        return grad * 3 * node.inputs[0] ** 2


def test_every_op_of_the_library_has_a_name_of_its_own():
    kinds = [ag.Op]
    for kind in kinds:
        kinds += [child for child in kind.__subclasses__() if child not in kinds]
    own = [x for x in kinds if re.match(r"autograd\.(ops|transforms)\.", x.__module__)]
    concrete = [x for x in own if x.built_in or not (x.__subclasses__() or x is ag.JointOp)]
    assert len(concrete) > 100 and round_trip(concrete) == concrete


def test_the_data_names_no_module_and_no_path():
    text = json.dumps(ag.to_data(varied_graph())[0])
    assert "autograd" not in text
    assert "test_serialize" not in text


def test_shared_nodes_are_written_once():
    x = y = ag.variable(1.0)
    for _ in range(100):
        y = y + y
    assert len(ag.to_data((y, x, y))[0]["records"]) == 102
    assert ag.evaluate(round_trip(y)) == 2.0**100


class Add(ag.Op):
    """A user's op, under a name that the library has too."""

    def __init__(self, amounts):
        self.amounts = amounts

    def expand(self, x):
        return x + self.amounts


@pytest.mark.parametrize("custom", [[Add], {"Add": Add}, [Add(None)]])
def test_a_users_op_is_passed_back_by_name(custom):
    node = Add(np.array([1.0, 2.0]))(ag.constant(1.0)) + 1
    with pytest.raises(ValueError, match=r"'Add'.*custom="):
        round_trip(node)
    assert_array_equal(ag.evaluate(round_trip(node, custom)), [3, 4])


def test_what_cannot_be_saved_is_named():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="holds itself"):
        ag.to_data(loop)
    with pytest.raises(TypeError, match="of type set"):
        ag.to_data(Add({1}))


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"kind": "placeholder", "dtype": "float32", "shape": [10**9] * 3}, "that large"),
        ({"kind": "placeholder", "dtype": "object", "shape": []}, "not object"),
        ({"kind": "node", "op": 0, "inputs": []}, "not the number of an earlier"),
        ({"kind": "object", "class": {"known": "softmax"}, "state": {}}, "must be a class"),
        ({"kind": "object", "class": {"known": "Add"}, "state": {"infer": 1}}, "not an attribute"),
    ],
)
def test_bad_records_are_refused(record, reason):
    with pytest.raises(ValueError, match=reason):
        ag.from_data({"records": [record], "root": None}, {})


def test_malformed_data_raises_only_value_errors():
    data, arrays = ag.to_data(varied_graph())
    text, rng, refused = json.dumps(data), np.random.default_rng(0), 0
    junk = [None, -1, 3, 10**12, 0.5, "x", [], [[]], {}, {"record": 0}, {"array": "none"}]
    for _ in range(300):
        holder = changed = json.loads(text)
        key = "records"
        while isinstance(holder[key], list | dict) and holder[key] and rng.random() < 0.95:
            holder = holder[key]
            keys = list(holder if isinstance(holder, dict) else range(len(holder)))
            key = keys[rng.integers(len(keys))]
        holder[key] = junk[rng.integers(len(junk))]
        try:
            ag.from_data(changed, arrays)
        except ValueError:
            refused += 1
    assert refused > 200


def test_a_loaded_size_still_does_not_widen_float32():
    x = ag.placeholder((None,), "float32")
    x, half = ag.from_data(*ag.to_data([x, ag.size(x, 0) / 2]))
    assert (x * half).dtype == np.float32
