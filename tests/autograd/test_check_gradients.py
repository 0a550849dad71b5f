"""The checker: planted faults are caught and placed, and correct graphs raise no alarm."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag


class Cube(ag.Op):
    """x ** 3, whose gradient passes through `fault(right gradient, slope)`."""

    def __init__(self, fault=lambda right, slope: right):
        self.fault = fault

    def infer(self, x):
        return x.shape, x.dtype

    def forward(self, x):
        return x * x * x

    def backward(self, node, grad, index):
        slope = 3 * node.inputs[0] ** 2
        return self.fault(grad * slope, slope)


FAULTS = {
    "sign": lambda right, slope: -right,
    "factor of 1.01": lambda right, slope: 1.01 * right,
    "factor of 1.0001": lambda right, slope: 1.0001 * right,
    "transpose": lambda right, slope: right.T,
    "ignored incoming gradient": lambda right, slope: slope,
    "no gradient": lambda right, slope: None,
    "NaN": lambda right, slope: right * np.nan,
}


def square_variable(dtype="float64", size=4):
    return ag.variable(np.random.default_rng(0).normal(size=(size, size)), dtype, "W")


def verdicts(report):
    return [row.verdict for row in report.rows]


@pytest.mark.parametrize("scale", [1, 1e-12, 1e-40, 1e12])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught_and_placed_at_any_loss_scale(fault, scale):
    W = square_variable()
    cubed = Cube(FAULTS[fault])(ag.tanh(W @ W))
    report = ag.check_gradients(scale * ag.sum(ag.sin(cubed @ W)))
    assert not report and verdicts(report) == ["wrong"]
    assert [found.node is cubed for found in report.faults] == [True]
    assert f"rule of Cube at {cubed.source} is wrong" in str(report)
    assert "cubed = Cube(FAULTS[fault])" in str(report)


@pytest.mark.parametrize("scale", [1, 1e-40, 1e12])
def test_the_same_graph_passes_with_the_right_rule(scale):
    W = square_variable()
    report = ag.check_gradients(scale * ag.sum(ag.sin(Cube()(ag.tanh(W @ W)) @ W)), order=2)
    assert report.ok and verdicts(report) == ["ok", "ok"]


def test_a_fault_in_float32_is_measured_in_float64():
    report = ag.check_gradients(ag.sum(Cube(FAULTS["factor of 1.01"])(square_variable("float32"))))
    (fault,) = report.faults
    assert fault.worst.backprop / fault.worst.measured == pytest.approx(1.01, abs=1e-7)


@pytest.mark.parametrize("entry", [(123, 356), (499, 17)])
def test_one_wrong_entry_in_a_large_array_is_found(entry):
    W = ag.variable(np.random.default_rng(1).uniform(0.5, 1.5, (500, 400)))
    factors = np.ones(W.shape)
    factors[entry] = 1.01
    report = ag.check_gradients(ag.mean(Cube(lambda right, slope: right * factors)(W)))
    assert report.rows[0].checked == "4 directions"
    assert report.rows[0].worst.entry == report.faults[0].worst.entry == entry


@pytest.mark.parametrize(
    "hide",
    [ag.sum, lambda y: ag.sum(y * np.zeros(y.shape)), lambda y: ag.sum(y) * 1e-20 + 1],
    ids=["incoming gradient of ones", "zero weights above", "lost in rounding"],
)
def test_a_fault_that_the_whole_gradient_hides_is_still_caught(hide):
    assert not ag.check_gradients(
        hide(Cube(FAULTS["ignored incoming gradient"])(square_variable()))
    )


def test_a_fault_is_caught_beside_a_kink_and_only_its_rows_fail():
    a, b = ag.variable([0.0, 1.0, 2.0]), ag.variable([0.0, 3.0])
    loss = ag.sum(Cube(FAULTS["factor of 1.01"])(ag.relu(a) + 1)) + ag.sum(ag.relu(b))
    report = ag.check_gradients(loss)
    assert verdicts(report) == ["wrong", "kink"]
    assert [fault.node.op.name for fault in report.faults] == ["Cube"]


def test_a_fault_in_an_op_with_a_kink_of_its_own_is_caught():
    class Leaky(ag.Elementwise):
        def forward(self, x):
            return np.where(x > 0, x, 0.1 * x)

        def derivative(self, node, index):
            return ag.where(node.inputs[0] > 0, 1.0, 0.101)

    report = ag.check_gradients(ag.sum(Leaky()(ag.variable([0.0, 0.0, 2.0, -1.0]))))
    assert report.faults[0].worst.entry == (3,)


def test_a_fault_in_a_built_in_rule_is_found_deep_in_a_graph(monkeypatch):
    monkeypatch.setattr(ag.Sin, "derivative", lambda self, node, index: -ag.cos(node.inputs[0]))
    y = wrong = ag.sin(ag.variable(0.3))
    for _ in range(300):
        y = y + 1
    assert [fault.node is wrong for fault in ag.check_gradients(y).faults] == [True]


def test_a_wrong_sweep_fails_although_every_rule_is_right(monkeypatch):
    right = ag.backward.Sweep._product
    monkeypatch.setattr(ag.backward.Sweep, "_product", lambda *given: 2 * right(*given))
    report = ag.check_gradients(ag.sin(ag.variable(0.3)))
    assert not report and not report.faults
    assert "each op's rule is right on its own" in str(report)


def test_a_rule_that_is_right_only_to_first_order():
    loss = ag.sum(Cube(lambda right, slope: ag.stop_gradient(right))(square_variable()))
    assert ag.check_gradients(loss)
    report = ag.check_gradients(loss, order=2)
    assert verdicts(report) == ["ok", "wrong"]
    assert "StopGradient, used by the rule of Cube" in str(report)


def test_a_nan_gradient_fails():
    report = ag.check_gradients(ag.sqrt(ag.sum(ag.variable([0.0, 0.0]) ** 2)))
    assert not report and "NaN" in str(report)


@pytest.mark.parametrize(
    ("f", "op"),
    [
        (ag.relu, "ReLU"),
        (ag.abs, "Abs"),
        (ag.floor, "Floor"),
        (ag.sign, "Sign"),
        (ag.sqrt, "Sqrt"),
        (lambda x: ag.where(x > 0, x, 0.1 * x), "Greater"),
        (lambda x: ag.max(x * [-1, 1, -1] + [0, 0, 1.5]), "Max"),
    ],
)
def test_a_kink_is_reported_as_a_kink(f, op):
    report = ag.check_gradients(ag.sum(f(ag.variable([0.0, 0.0, 1.5]))))
    assert report.ok and verdicts(report) == ["kink"]
    assert {node.op.name for node in report.kinks} == {op}
    assert f"Kink: {op}" in str(report)


class HidingRoot(ag.Elementwise):
    def forward(self, x):
        return np.sqrt(x)

    def backward(self, node, grad, index):
        return ag.chain(grad, 0.5 / node)


@pytest.mark.parametrize(
    ("f", "order"),
    [
        (lambda x: ag.relu(x) - ag.relu(-x), 1),
        (lambda x: ag.sign(x) * abs(x), 1),
        (lambda x: ag.cos(HidingRoot()(x)), 1),  # at the edge of its domain
        (lambda x: ag.exp(ag.sum(ag.log(x[1:]))), 1),
        (lambda x: ag.relu(x * x), 2),
        (lambda x: ag.cos(abs(x)), 2),
    ],
)
def test_a_slope_that_exists_is_not_passed_as_a_kink(f, order):
    report = ag.check_gradients(ag.sum(f(ag.variable([0.0, 0.0, 1.5]))), order=order)
    assert not report.ok and verdicts(report)[-1] == "wrong"


@pytest.mark.parametrize("f", [ag.sqrt, lambda x: x**1.5, lambda x: x + x**1.25])
def test_a_right_slope_at_the_edge_of_a_domain_passes(f):
    assert ag.check_gradients(ag.sum(f(ag.variable([0.0, 1.5])))).ok


SMOOTH = {
    "float32 square at 100": (lambda x: x**2, np.float32(100)),
    "near a kink": (ag.relu, [1e-7, -1e-7, 1.0]),
    "dead units into a ReLU": (lambda x: ag.relu(ag.relu(x)), [-1.0, 1.0]),
    "flat to fifth order": (lambda x: x**5, [0.0]),
    "mixed scales": (ag.log, [1e-9, 1.0, 1e9]),
    "tiny values": (ag.log, [1e-30, 3e-30]),
    "nearly zero": (ag.exp, [1e-17, 1.0]),
    "fast oscillation": (lambda x: ag.sin(1e5 * x), [0.0, 0.7]),
    "sine of a large number": (ag.sin, [1e9 + 0.3]),
    "remainder of a large number": (lambda x: x % 1, [1e8 + 0.3]),
    "floor of a large number": (ag.floor, [1e8 + 0.3, 2.5]),
    "saturated": (lambda x: ag.log(ag.softmax(x))[1], [0.0, 50.0]),
    "saturated the other way": (lambda x: ag.log(ag.softmax(x))[0], [0.0, 1000.0]),
    "large offset": (lambda x: (x + 1e9) - 1e9, [0.3]),
    "masked with infinity": (ag.logsumexp, [-np.inf, 0.5, 1.0]),
    "unused branch": (lambda x: ag.where(x > 0, ag.sqrt(x), x), [-1.0, 4.0]),
    "cast to float32": (lambda x: ag.exp(ag.cast(x, "float32") * np.float32(0.1)), [0.3, 2.0]),
    "stop_gradient": (lambda x: x * ag.stop_gradient(x**2), [0.3, 2.0]),
    "straight through": (lambda x: (x + ag.stop_gradient(ag.rint(x) - x)) ** 2, [0.7, 2.2]),
    "random draws": (lambda x: x * ag.uniform((2,), dtype="float32"), np.float32([0.3, 2.0])),
    "repeated indices": (lambda x: x[[0, 0]] ** 2, [0.3, 2.0]),
}


@pytest.mark.parametrize("case", SMOOTH)
def test_no_alarm_where_finite_differences_are_delicate(case):
    f, value = SMOOTH[case]
    report = ag.check_gradients(ag.sum(f(ag.variable(value))))
    assert report.ok and verdicts(report) == ["ok"], report


@pytest.mark.parametrize("share", [{"keep": 0.75}, {"keep": 1.0}, {"rate": 0.0}])
def test_dropout_passes_and_nothing_is_touched(share):
    ((name, value),) = share.items()
    W, fed = square_variable("float32", 100), ag.placeholder((), "float32")
    loss, twin = (ag.mean(ag.dropout(W, seed=5, **{name: fed}) ** 2) for _ in range(2))
    before = W.value

    report = ag.check_gradients(loss, {fed: value}, order=2)
    slope = ag.finite_differences(loss, fed, {fed: value})

    assert report.ok and set(verdicts(report)) == {"ok"}
    assert_array_equal(W.value, before)
    next_loss, next_slope = ag.evaluate([twin, ag.gradients(twin, fed)], {fed: value})
    assert ag.evaluate(loss, {fed: value}) == next_loss
    assert slope == pytest.approx(next_slope, rel=1e-5)


def test_a_random_draw_of_unknown_size_is_held():
    x = ag.placeholder((None, 2))
    draw = ag.uniform(ag.shape_of(x))
    loss = ag.sum(ag.broadcast_to(x[0], ag.shape_of(draw)) * draw * (draw < x))
    assert verdicts(ag.check_gradients(loss, {x: np.full((50, 2), 0.5)})) == ["ok"]


def test_a_users_op_that_works_in_float32_passes():
    class Single(Cube):
        def forward(self, x):
            return x.astype("float32") ** 3

    assert ag.check_gradients(ag.sum(ag.sin(Single()(square_variable()))))
    assert not ag.check_gradients(ag.sum(Single(lambda right, _: 1.05 * right)(square_variable())))


UNARY = [
    *(ag.tanh, ag.sigmoid, ag.relu, ag.abs, ag.sin, ag.softplus, ag.softmax, ag.log_softmax),
    *(ag.floor, ag.stop_gradient, ag.negative, ag.erf, ag.transpose),
    lambda x: ag.exp(ag.minimum(x, 5)),
    lambda x: ag.log(x * x + 0.1),
    lambda x: ag.log(ag.sigmoid(x)),
    lambda x: ag.sqrt(x * x + 1),
    lambda x: x**3,
    lambda x: x * 1e3,
    lambda x: x * 1e-3,
    lambda x: x[::-1],
    lambda x: x[[0, 0, 2]],
    lambda x: x - ag.mean(x, axis=0),
    lambda x: x + ag.max(x, axis=1, keepdims=True),
    lambda x: x - ag.logsumexp(x),
    lambda x: ag.cast(x, "float32"),
    lambda x: ag.dropout(x, rate=0.3, seed=1),
]
BINARY = [
    *(ag.add, ag.subtract, ag.multiply, ag.maximum, ag.matmul),
    lambda x, y: x / (y * y + 0.5),
    lambda x, y: ag.where(x > y, x, 2 * y),
]


def random_loss(seed):
    """A few ops on 3 x 3 arrays. Whole-number values put some of them exactly on kinks."""
    rng = np.random.default_rng(seed)
    draw = (
        (lambda: rng.integers(-2, 3, (3, 3))) if seed % 4 == 0 else lambda: rng.normal(size=(3, 3))
    )
    nodes = [ag.variable(draw(), rng.choice(["float32", "float64"])) for _ in range(2)]
    for _ in range(rng.integers(2, 8)):
        if rng.random() < 0.6:
            nodes.append(UNARY[rng.integers(len(UNARY))](nodes[-1]))
        else:
            other = nodes[rng.integers(len(nodes))]
            nodes.append(BINARY[rng.integers(len(BINARY))](nodes[-1], other))
    return ag.sum(nodes[-1] * rng.normal(size=(3, 3)))


@pytest.mark.parametrize("first", range(0, 500, 100))
def test_no_false_alarm_on_500_random_graphs(first):
    for seed in range(first, first + 100):
        report = ag.check_gradients(random_loss(seed), order=2 if seed % 10 == 1 else 1)
        assert report.ok, f"seed {seed}\n{report}"


def test_the_mnist_network_checks():
    rng = np.random.default_rng(0)
    x, y = ag.placeholder((None, 784), "float32"), ag.placeholder((None, 10), "float32")
    keep = ag.placeholder((), "float32")
    shapes = [(784, 300), (300,), (300, 10), (10,)]
    W1, b1, W2, b2 = (ag.variable(rng.normal(0, 0.1, shape), "float32") for shape in shapes)
    z = ag.dropout(ag.relu(x @ W1 + b1), keep=keep, seed=0) @ W2 + b2
    loss = -ag.mean(ag.sum(y * ag.log(ag.softmax(z)), axis=1))
    feed = {x: rng.random((100, 784)), y: np.eye(10)[rng.integers(10, size=100)], keep: 0.75}

    report = ag.check_gradients(loss, feed)

    assert verdicts(report) == ["ok"] * 7


def test_computed_nodes_can_be_checked_and_differenced():
    z = ag.variable([0.5, -1.0, 2.0])
    p = ag.softmax(z)
    loss = -ag.log(p)[0]
    assert verdicts(ag.check_gradients(loss, wrt=[z, p], order=2)) == ["ok"] * 4
    assert_allclose(ag.finite_differences(loss, p), [-1 / ag.evaluate(p)[0], 0, 0], rtol=1e-8)


def test_finite_differences_are_shaped_like_gradients():
    x, W = ag.placeholder((None, 4), "float32"), square_variable("float32")
    b, unused = ag.variable(0.5), ag.variable([1.0, 2.0])
    loss, feed = ag.mean(ag.tanh(x @ W + b)), {x: np.linspace(-1, 1, 12).reshape(3, 4)}
    wrt = {"x": x, "rest": [W, b, unused]}
    found, exact = (
        ag.finite_differences(loss, wrt, feed),
        ag.evaluate(ag.gradients(loss, wrt), feed),
    )
    assert found.keys() == exact.keys()
    for estimate, gradient in zip(ag.trees.leaves(found), ag.trees.leaves(exact), strict=True):
        assert np.shape(estimate) == np.shape(gradient)
        assert_allclose(estimate, gradient, atol=1e-7)


def test_finite_differences_choose_their_steps_unless_given_one():
    x = ag.variable([1e-9, 1.0, 1e3])
    assert_allclose(ag.finite_differences(ag.sum(ag.log(x)), x), [1e9, 1, 1e-3], rtol=1e-6)
    x = ag.variable(2.0)
    assert ag.finite_differences(x**3, x, step=0.5) == 12.25
    assert ag.finite_differences(ag.relu(x - 2), x) == pytest.approx(0.5)


def test_finite_differences_of_many_entries():
    W = square_variable(size=100)
    assert_allclose(ag.finite_differences(ag.mean(W * W), W), 2 * W.value / 1e4, atol=1e-9)


def test_bad_input_is_refused_with_its_cause():
    x, labels = ag.placeholder((2,), name="x"), ag.placeholder((), "int64", name="label")
    with pytest.raises(ValueError, match="nothing to check"):
        ag.check_gradients(ag.sum(ag.constant([1.0])))
    with pytest.raises(ValueError, match="nothing to check"):
        ag.check_gradients(ag.sum(x), {x: [1, 2]}, wrt=[])
    with pytest.raises(ValueError, match="no value for <Placeholder 'x'"):
        ag.check_gradients(ag.sum(x))
    with pytest.raises(ag.ShapeError, match="must be a scalar"):
        ag.check_gradients(x, {x: [1, 2]})
    with pytest.raises(TypeError, match="only float nodes"):
        ag.check_gradients(x[labels], {x: [1, 2], labels: 0}, wrt=labels)
    with pytest.raises(IndexError, match="index 5"):
        ag.check_gradients(x[labels], {x: [1, 2], labels: 5})
    with pytest.raises(ValueError, match="keep must be"):
        ag.check_gradients(ag.sum(ag.dropout(x, keep=x[0])), {x: [1.5, 2]})
    with pytest.raises(ValueError, match="loss is nan"):
        ag.check_gradients(ag.sum(ag.log(x)), {x: [-1, 2]})
    with pytest.raises(ValueError, match="does not use"):
        ag.finite_differences(ag.sum(x), x[0], {x: [1, 2]})
    with pytest.raises(ValueError, match="order is 1"):
        ag.check_gradients(ag.sum(x), {x: [1, 2]}, order=3)
    with pytest.raises(ValueError, match="step must be"):
        ag.finite_differences(ag.sum(x), x, {x: [1, 2]}, step=0)
