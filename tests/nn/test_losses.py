"""Losses against PyTorch, SciPy and the textbook, and at their edges."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

rng = np.random.default_rng(0)
OUTPUT, REAL, SHARES = 2 * rng.normal(size=(7, 4)), rng.normal(size=(7, 4)), rng.random((7, 4))
LABELS, PROBABILITIES = rng.integers(4, size=7), SHARES / SHARES.sum(axis=1, keepdims=True)
BY_CLASS, BY_ROW = np.array([0.5, 2, 0, 1]), rng.random(7)


def value_and_gradient(loss, output, target, backend="numpy", **options):
    output, target = np.asarray(output), np.asarray(target)
    z, y = (ag.placeholder((None, *a.shape[1:]), a.dtype) for a in (output, target))
    node = loss(z, y, **options)
    return ag.function([z, y], (node, ag.gradients(node, z)), backend=backend)(output, target)


@pytest.mark.parametrize(
    ("loss", "peer", "target", "options"),
    [
        (nn.mse, "mse_loss", REAL, {}),
        (nn.mae, "l1_loss", REAL, {}),
        (nn.huber, "huber_loss", REAL, {"delta": 1.5}),
        (nn.binary_cross_entropy, "binary_cross_entropy_with_logits", SHARES, {}),
        (nn.binary_cross_entropy, "binary_cross_entropy_with_logits", SHARES.round(), {}),
        *[
            (nn.cross_entropy, "cross_entropy", target, smoothing | weights)
            for target in (LABELS, PROBABILITIES)
            for smoothing in ({}, {"label_smoothing": 0.2})
            for weights in ({}, {"class_weights": BY_CLASS})
        ],
    ],
)
def test_losses_match_pytorch(loss, peer, target, options, backend):
    torch = pytest.importorskip("torch")
    z, theirs = torch.tensor(OUTPUT, requires_grad=True), dict(options)
    if "class_weights" in theirs:
        theirs["weight"] = torch.tensor(theirs.pop("class_weights"))
    expected = getattr(torch.nn.functional, peer)(z, torch.tensor(target), **theirs)
    if "weight" in theirs and target.ndim == 2:  # PyTorch divides by the weights for labels only
        expected = expected / (target @ BY_CLASS).mean()
    expected.backward()
    value, gradient = value_and_gradient(loss, OUTPUT, target, backend, **options)
    assert_allclose(value, expected.item(), rtol=1e-12)
    assert_allclose(gradient, z.grad, atol=1e-13)


def test_gaussian_nll_matches_pytorch():
    torch = pytest.importorskip("torch")
    z, functional = torch.tensor(OUTPUT, requires_grad=True), torch.nn.functional
    variance = (functional.softplus(z[:, 2:]) + 1e-3) ** 2
    expected = functional.gaussian_nll_loss(
        z[:, :2], torch.tensor(REAL[:, :2]), variance, full=True
    )
    expected.backward()
    value, gradient = value_and_gradient(nn.gaussian_nll, OUTPUT, REAL[:, :2])
    assert_allclose(value, expected.item(), rtol=1e-12)
    assert_allclose(gradient, z.grad, rtol=1e-10)


@pytest.mark.parametrize(
    ("loss", "output"), [(nn.gaussian_nll, [[3.0, -1e6]]), (nn.mixture_nll, [[0, 3.0, -1e6]])]
)
def test_a_floored_spread_bounds_the_likelihood(loss, output):
    value, gradient = value_and_gradient(loss, output, [3.0])
    assert_allclose(value, np.log(1e-3 * np.sqrt(2 * np.pi)))
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize(
    ("loss", "target"),
    [
        *[(loss, REAL) for loss in (nn.mse, nn.mae, nn.huber)],
        *[(loss, LABELS) for loss in (nn.cross_entropy, nn.accuracy)],
        (nn.binary_cross_entropy, SHARES),
        (nn.gaussian_nll, REAL[:, :2]),
    ],
)
def test_whole_weights_equal_repeated_rows(loss, target):
    counts = np.array([2, 0, 1, 3, 1, 0, 1])
    repeated = loss(OUTPUT.repeat(counts, axis=0), target.repeat(counts, axis=0))
    assert_allclose(*ag.evaluate([loss(OUTPUT, target, counts), repeated]))
    assert ag.evaluate(loss(OUTPUT, target, 0 * counts)) == 0


@pytest.mark.parametrize("loss", [nn.mse, nn.mae, nn.huber, nn.binary_cross_entropy])
def test_a_column_pairs_with_a_vector(loss):
    z, y = OUTPUT[:, :1], SHARES[:, :1]
    expected = ag.evaluate(loss(z, y))
    assert_allclose(value_and_gradient(loss, z, y[:, 0])[0], expected)
    assert_allclose(value_and_gradient(loss, z[:, 0], y)[0], expected)
    assert loss(ag.cast(z, "float32"), y).dtype == np.float32


@pytest.mark.parametrize(
    "labels", [LABELS[:, None], LABELS * 1.0, LABELS.astype("uint8"), np.eye(4, dtype=int)[LABELS]]
)
def test_labels_may_come_in_any_form(labels):
    expected = np.mean(scipy.special.logsumexp(OUTPUT, axis=1) - OUTPUT[np.arange(7), LABELS])
    assert_allclose(value_and_gradient(nn.cross_entropy, OUTPUT, labels)[0], expected)
    assert ag.evaluate(nn.accuracy(OUTPUT, labels)) == np.mean(OUTPUT.argmax(axis=1) == LABELS)


def test_narrow_labels_work_with_many_classes():
    value, _ = value_and_gradient(nn.cross_entropy, np.zeros((1, 300)), np.array([255], "uint8"))
    assert_allclose(value, np.log(300))


def test_accuracy_reads_one_output_by_its_sign():
    assert ag.evaluate(nn.accuracy([[2.0], [-1.0], [0.2], [0.1]], [1, 0, 1, 0])) == 0.75


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.mse(OUTPUT, REAL[:, :1]), "must have one shape"),
        (lambda: nn.mse(OUTPUT, REAL[0]), "must have one shape"),
        (lambda: nn.mse(OUTPUT[:, :1], REAL[:1, 0]), "must have one shape"),
        (lambda: nn.mse(OUTPUT, REAL, [1.0]), "one weight for each row"),
        (lambda: nn.mse(OUTPUT, REAL, -BY_ROW), "weight cannot be -"),
        (lambda: nn.cross_entropy(OUTPUT[:, :1], LABELS), "binary_cross_entropy"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS[:1]), "one label for each row"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS + 0.5), r"label \d.5"),
        (lambda: nn.cross_entropy(OUTPUT, -PROBABILITIES), "probability cannot be -"),
        (lambda: nn.cross_entropy(OUTPUT, LABELS, class_weights=[1]), "for each class"),
        (lambda: nn.binary_cross_entropy([0.0, 0.0], [1, -1]), "between 0 and 1, not -1"),
        (lambda: nn.gaussian_nll(OUTPUT[:, :1], REAL[:, 0]), "two columns for each target"),
        (lambda: nn.mixture_nll(OUTPUT, REAL[:, 0]), "each component needs"),
        (lambda: nn.GaussianMixture(OUTPUT, 2), r"2 \* \(1 \+ 2 d\) columns"),
    ],
)
def test_mismatches_raise(build, message):
    with pytest.raises(ValueError, match=message):
        ag.evaluate(build())


@pytest.mark.parametrize(("loss", "target"), [(nn.mse, REAL[:1]), (nn.cross_entropy, LABELS[:1])])
def test_one_target_never_serves_many_fed_rows(loss, target):
    z = ag.placeholder((None, 4))
    with pytest.raises(ag.ShapeError):
        ag.evaluate(loss(z, target), {z: OUTPUT})


@pytest.mark.parametrize("label", [2, -1, 2**32])
def test_a_label_out_of_range_is_named_and_changes_nothing(label, backend):
    logits, y = ag.variable([[0.5, 0.25], [1, 2]]), ag.placeholder((None,), "int64")
    loss = nn.cross_entropy(logits, y)
    step = ag.function([y], loss, nn.SGD(1).minimize(loss), backend=backend)
    with pytest.raises(ValueError, match=f"label {label} is out of range"):
        step([0, label])
    assert_array_equal(logits.value, [[0.5, 0.25], [1, 2]])


@pytest.mark.parametrize(
    ("loss", "output", "target", "value", "gradient"),
    [
        (nn.cross_entropy, [[0, 1000.0]], [0], 1000, [[-1, 1]]),
        (nn.cross_entropy, [[1, 2.0]], [[0.0, 0.0]], 0, [[0, 0]]),
        (nn.cross_entropy, [[0, -np.inf]], [[1.0, 0.0]], 0, [[0, 0]]),
        (nn.cross_entropy, [[0, -np.inf]], [0], 0, [[0, 0]]),
        (nn.binary_cross_entropy, [0.0], [0], np.log(2), [0.5]),
        (nn.binary_cross_entropy, [-1000.0], [1], 1000, [-1]),
        (nn.binary_cross_entropy, [50.0], [1], np.exp(-50), [-np.exp(-50)]),
    ],
)
def test_edges(loss, output, target, value, gradient, backend):
    result = value_and_gradient(loss, output, target, backend)
    assert_allclose(result[0], value)
    assert_allclose(result[1], gradient)


def test_binary_label_smoothing_moves_targets_towards_one_half():
    smoothed = nn.binary_cross_entropy([1.0, 2.0], [0, 1], label_smoothing=0.2)
    assert_allclose(*ag.evaluate([smoothed, nn.binary_cross_entropy([1.0, 2.0], [0.1, 0.9])]))


def test_cross_entropy_has_the_right_hessian(backend):
    z = ag.variable([[0.5, 0.5]])
    gradient = ag.gradients(nn.cross_entropy(z, [0]), z)
    rows = ag.function([], [ag.gradients(gradient[0, i], z)[0] for i in range(2)], backend=backend)
    assert_allclose(rows(), [[0.25, -0.25], [-0.25, 0.25]])


def test_a_mixture_has_the_density_mean_and_samples_of_its_parts():
    weights, means, stds = (
        np.array([0.25, 0.75]),
        np.array([[-4, 1], [4, 2]]),
        [[0.5, 1], [0.25, 2]],
    )
    row = np.hstack([np.log(weights), means.ravel(), np.log(np.expm1(np.ravel(stds) - 1e-3))])
    output = np.tile(row, (20_000, 1))
    mixture, y = nn.GaussianMixture(output, 2), np.tile([3.0, 0.0], (20_000, 1))
    density = weights @ scipy.stats.norm.pdf(y[0], means, stds).prod(axis=1)
    assert_allclose(ag.evaluate([mixture.nll(y), nn.mixture_nll(output, y)]), -np.log(density))
    assert_allclose(ag.evaluate(mixture.mean())[0], weights @ means)
    assert_allclose(ag.evaluate(mixture.stds)[0], stds)

    draws = ag.evaluate(mixture.sample(seed=0))
    assert_array_equal(draws, ag.evaluate(mixture.sample(seed=0)))
    for component, chosen in enumerate([draws[:, 0] < 0, draws[:, 0] > 0]):
        assert_allclose(chosen.mean(), weights[component], atol=0.01)
        assert_allclose(draws[chosen].mean(axis=0), means[component], atol=0.05)
        assert_allclose(draws[chosen].std(axis=0), stds[component], rtol=0.03)


def test_the_sweep_equals_the_layer_wise_form_with_a_penalty():
    model, strength = nn.MLP([4, 5, 3, 4], "tanh", seed=0, dtype="float64", bias=0.1), 0.01
    loss = nn.mse(model(OUTPUT), REAL) + strength * (nn.l2_penalty(model) + nn.l1_penalty(model))
    table = ag.evaluate(ag.grad_table(loss))

    h = [OUTPUT]
    for layer in model.layers:
        z = h[-1] @ layer.weight.value + layer.bias.value
        h.append(np.tanh(z))
    g = 2 * (z - REAL) / REAL.size
    for i, layer in reversed(list(enumerate(model.layers))):
        w = layer.weight.value
        g = g * (1 if layer.activation == "linear" else 1 - h[i + 1] ** 2)
        assert_allclose(table[layer.bias], g.sum(axis=0))
        assert_allclose(table[layer.weight], h[i].T @ g + strength * (2 * w + np.sign(w)))
        g = g @ w.T


def test_a_step_of_sgd_equals_the_delta_rule(backend):
    layers = [nn.Dense(n, m, "sigmoid", seed=n, dtype="float64") for n, m in [(4, 3), (3, 4)]]
    x, t, eta = OUTPUT[0], SHARES[0], 0.9
    v, w = (layer.weight.value for layer in layers)
    hidden = scipy.special.expit(x @ v)
    o = scipy.special.expit(hidden @ w)
    output_delta = (t - o) * o * (1 - o)
    hidden_delta = hidden * (1 - hidden) * (w @ output_delta)

    loss = ag.sum((t - nn.Sequential(layers)(x)) ** 2) / 2
    ag.function([], loss, nn.SGD(eta).minimize(loss), backend=backend)()

    assert_allclose(layers[0].weight.value - v, eta * np.outer(x, hidden_delta))
    assert_allclose(layers[1].weight.value - w, eta * np.outer(hidden, output_delta))
    assert_allclose(layers[0].bias.value, eta * hidden_delta)
