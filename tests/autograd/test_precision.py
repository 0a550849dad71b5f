"""Matrix products whose factors are rounded to bfloat16."""

import contextlib
import pickle

import numpy as np
import pytest
from guard_pages import guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd.compiler import target
from autograd.ops.products import BFloat16

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape, "float32")


def rounded(x):
    """By arithmetic, where the library works on the bits."""
    fraction, exponent = np.frexp(np.asarray(x, "float64"))
    return np.ldexp(np.rint(fraction * 256) / 256, exponent)


def assert_is_rounded_product(got, a, b):
    assert got.dtype == "float32"
    bound = 2e-6 * (np.abs(a) @ np.abs(b))  # a factor that was not rounded is 1,000 times that off
    assert (np.abs(got - rounded(a) @ rounded(b)) <= bound).all()


@pytest.fixture(params=["numpy", "llvm", "llvm, without the instruction"])
def backend(request, monkeypatch):
    if "without" in request.param and ag.has_compiler():
        host = target.host()
        older = host._replace(features=host.features.replace("+avx512bf16", "-avx512bf16"))
        monkeypatch.setattr(target, "current", lambda: older)
    return request.param.partition(",")[0]


def test_rounding_goes_to_the_nearest_and_ties_to_even(backend):
    ties = np.float32([1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8])
    edges = np.float32([0, -0.0, 1e-40, -1e-40, 3.4e38, np.inf, -np.inf, np.nan])
    loud_nans = np.uint32([0x7F800001, 0xFFFFFFFF]).view("float32")
    usual = np.concatenate([ties, normal(999) * 10.0 ** rng.integers(-30, 30, 999)], dtype="f4")
    x = ag.placeholder((None,), "float32")
    f = ag.function([x], BFloat16()(x), backend=backend)
    assert_array_equal(f(usual), rounded(usual))
    assert (
        f(edges)[:-1].tobytes() == np.float32([0, -0.0, 0, -0.0, *[np.inf] * 2, -np.inf]).tobytes()
    )
    assert np.isnan(f(np.concatenate([edges[-1:], loud_nans]))).all()


LAYOUTS = {
    "plain": (lambda m: m, lambda m: m),
    "transposed": (lambda m: m.T.copy(), lambda m: m.T),
    "strided": (lambda m: m.repeat(2, axis=1), lambda m: m[:, ::2]),
}


@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_products_of_every_layout_and_size(backend, left, right):
    x, y = (ag.placeholder((None, None), "float32") for _ in "xy")
    with ag.precision("bfloat16"):
        product = LAYOUTS[left][1](x) @ LAYOUTS[right][1](y)
    with contextlib.nullcontext() if backend == "numpy" else guard_pages(at_end=True):
        f = ag.function([x, y], product, backend=backend)
        for rows, depth, columns in (2, 3, 4), (7, 33, 18), (300, 257, 341), (13, 1301, 70):
            a, b = normal(rows, depth), normal(depth, columns)
            assert_is_rounded_product(f(LAYOUTS[left][0](a), LAYOUTS[right][0](b)), a, b)


def test_an_infinity_reaches_only_its_own_row(backend):
    a, b = normal(20, 31), normal(31, 40)
    a[3, 30], x = np.inf, ag.placeholder(a.shape, "float32")
    with ag.precision("bfloat16"):
        got = ag.function([x], x @ b, backend=backend)(a)
    assert np.isinf(got[3]).all() and np.isfinite(np.delete(got, 3, 0)).all()


def test_derivatives_keep_the_precision_of_their_product(backend):
    a, b, g = normal(40, 50), normal(50, 60), normal(40, 60)
    x, y = ag.variable(a), ag.variable(b)
    full = ag.sum(x @ y * g)
    with ag.precision("bfloat16"):
        low, of_full = ag.sum(x @ y * g), ag.gradients(full, x)
        unrounded = ag.function([], of_full, backend=backend)()
    of_x, of_y = ag.function([], ag.gradients(low, [x, y]), backend=backend)()
    assert_is_rounded_product(of_x, g, b.T)
    assert_is_rounded_product(of_y, a.T, g)
    assert_allclose(unrounded, g @ b.T, atol=1e-4)


def scanned(a, b):
    return ag.scan(lambda count, row: (count, row @ b), 0.0, a)[1]


@pytest.mark.parametrize(
    "product",
    [
        np.dot,
        lambda a, b: np.einsum("ij,jk->ik", a, b),
        lambda a, b: np.tensordot(a, b, 1),
        ag.vmap(lambda row, b: row @ b, (0, None)),
        scanned,
        lambda a, b: ag.cond(a[0, 0] < 99, lambda: a @ b, lambda: a @ b + 1),
    ],
)
def test_every_way_to_write_a_product_and_jit_follow_the_block(product):
    a, b = normal(30, 40), normal(40, 50)
    jitted = ag.jit(lambda a, b: product(a, b))
    for _ in range(2):
        assert_allclose(jitted(a, b), a @ b, atol=1e-4)
        with ag.precision("bfloat16"):
            assert_is_rounded_product(jitted(a, b), a, b)
            with ag.precision(None):
                assert_allclose(jitted(a, b), a @ b, atol=1e-4)


def test_a_function_of_its_arguments_alone_and_a_repeated_grad_follow_the_block():
    a, b, g = normal(30, 40), normal(40, 50), normal(30, 50)
    jitted, grad = ag.jit(lambda a, b: a @ b), ag.grad(lambda a: (a @ b * g).sum())
    for _ in range(30):
        jitted(a, b), grad(a)
    with ag.precision("bfloat16"):
        assert_is_rounded_product(jitted(a, b), a, b)
        assert_is_rounded_product(grad(a), g, b.T)


def test_float64_and_linear_algebra_keep_their_precision():
    a, b = normal(12, 12) / 4 + np.eye(12, dtype="float32"), normal(12, 3)

    def results():
        x = ag.constant(a)
        return ag.evaluate([
            ag.cast(x, "float64") @ b, np.linalg.lstsq(x, b)[0], np.linalg.pinv(x), ag.expm(x),
            np.linalg.matrix_power(x, 3), np.cov(x), np.corrcoef(x), np.linalg.solve(x, b),
            ag.stats.multivariate_normal.logpdf(x, x[0], np.eye(12, dtype="float32")),
            np.convolve(x[0], x[1]), np.polyfit(x[0], x[1], 2),
        ])  # fmt: skip

    with ag.precision("bfloat16"):
        within = results()
    for got, expected in zip(within, results(), strict=True):
        assert_array_equal(got, expected)


def test_files_copies_and_onnx_keep_the_precision(tmp_path):
    a, b = normal(5, 40), normal(40, 6)
    x = ag.placeholder(a.shape, "float32", "x")
    with ag.precision("bfloat16"):
        f = ag.function([x], product := x @ b)
    nn.save(([x], product), tmp_path / "graph")
    assert_is_rounded_product(ag.function(*nn.load(tmp_path / "graph"))(a), a, b)
    assert_is_rounded_product(pickle.loads(pickle.dumps(f))(a), a, b)
    runtime = pytest.importorskip("onnxruntime")
    nn.to_onnx(f, tmp_path / "f.onnx")
    (got,) = runtime.InferenceSession(str(tmp_path / "f.onnx")).run(None, {"x": a})
    assert_is_rounded_product(got, a, b)


def trained(precision, x, y):
    trainer = nn.Trainer(nn.MLP([20, 64, 3], seed=0), nn.cross_entropy, seed=0, precision=precision)
    trainer.fit(x, y, epochs=20, progress=False)
    return trainer


def test_a_trainer_rounds_in_its_steps_alone_and_remembers_to(tmp_path):
    x = normal(600, 20)
    y = (x @ normal(20, 3)).argmax(axis=1)
    low, full = trained("bfloat16", x, y), trained(None, x, y)
    assert low.history.loss != full.history.loss
    assert_allclose(low.history.loss, full.history.loss, rtol=0.01)
    logits = low.model.predict(x)
    assert_allclose(logits, ag.evaluate(low.model(ag.constant(x))), atol=1e-5)
    with ag.precision("bfloat16"):
        assert 1e-4 < np.abs(low.model.predict(x) - logits).max() < 0.1

    nn.save(low, tmp_path / "trainer")
    loaded, switched = nn.load(tmp_path / "trainer"), nn.load(tmp_path / "trainer")
    assert loaded.fit(x, y, progress=False).loss == low.fit(x, y, progress=False).loss
    switched.fit(x, y, progress=False)
    switched.precision = None
    assert switched.fit(x, y, progress=False).loss != low.fit(x, y, progress=False).loss


def test_mnist_reaches_the_same_accuracy(mnist_folder):
    training, test = nn.datasets.mnist(mnist_folder)
    scores = []
    for precision in None, "bfloat16":
        model = nn.MLP([784, 100, 10], seed=0)
        trainer = nn.Trainer(model, nn.cross_entropy, seed=0, precision=precision)
        trainer.fit(*training, epochs=2, batch_size=100, progress=False)
        scores.append(trainer.evaluate(*test, metrics=["accuracy"])["accuracy"])
    assert min(scores) > 0.95 and abs(scores[0] - scores[1]) < 0.002


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="'bfloat16', or None for full, not 'float16'"):
        nn.Trainer(nn.MLP([2, 2]), precision="float16")
    with pytest.raises(ValueError, match="the model is float64"):
        nn.Trainer(nn.MLP([2, 2], dtype="float64"), precision="bfloat16")
    with pytest.raises(TypeError, match=r"use float32 within ag\.precision"):
        ag.placeholder((2,), "bfloat16")
    with pytest.raises(ValueError, match="give its Trainer precision="):
        nn.MLP([2, 2], dtype="bfloat16")
    with pytest.raises(ValueError, match="not 'half'"):
        ag.MatMul("half")(np.eye(2), np.eye(2))
