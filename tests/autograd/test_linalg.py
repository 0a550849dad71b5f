"""Linear algebra at its edges: repeated values, lost rank, failures and mistakes."""

import numpy as np
import pytest
import scipy.linalg
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

la, RNG = np.linalg, np.random.default_rng(0)
Q, _ = la.qr(RNG.normal(size=(3, 3)))
W = RNG.normal(size=(5, 5))
TIED = {"identity": np.eye(3), "turned": Q * [2.0, 2.0, 5.0] @ Q.T, "all turned": Q @ Q.T}


def run(f, *arrays, backend="llvm"):
    inputs = [ag.placeholder(np.shape(x), np.asarray(x).dtype) for x in arrays]
    return ag.function(inputs, f(*inputs), backend=backend)(*arrays)


def differences(f, x, step=1e-6):
    moves = step * np.eye(x.size).reshape(-1, *x.shape)
    slopes = [(f(x + move) - f(x - move)) / (2 * step) for move in moves]
    return np.reshape(slopes, x.shape + np.shape(slopes[0]))


def forward_gradient(f, x):
    units = np.eye(x.size).reshape(-1, *x.shape)
    return ag.vmap(lambda unit: ag.jvp(f, (x,), (unit,))[1])(units).reshape(x.shape)


def weighted(y):
    return np.sum(y * W[: y.shape[0], : y.shape[1]])


def assert_right_to_second_order(f, x):
    """`f` works on arrays too, so NumPy gives the values to be differenced."""
    assert_allclose(ag.grad(f)(x), differences(f, x), 1e-6, 1e-7)
    assert_allclose(ag.hessian(f)(x), differences(ag.grad(f), x), 1e-5, 1e-6)


OF_VALUES = {
    "logarithms": lambda a: np.log(la.eigvalsh(a)).sum(),
    "product": lambda a: np.prod(la.eigh(a).eigenvalues),
    "at rest": lambda a: 1e3 * np.sum((la.eigvalsh(a) - 1) ** 2),
    "soft maximum": lambda a: np.log(np.exp(la.svdvals(a)).sum()),
    "nuclear norm": lambda a: la.norm(a, "nuc"),
}


@pytest.mark.parametrize("a", TIED.values(), ids=TIED)
@pytest.mark.parametrize("f", OF_VALUES.values(), ids=OF_VALUES)
def test_a_function_of_the_values_has_its_gradient_where_they_repeat(f, a):
    expected = differences(f, a)
    for gradient in ag.grad(f)(a), run(ag.grad(f), a), forward_gradient(f, a):
        assert_allclose(gradient, expected, 1e-6, 1e-6)
    hessian, expected = ag.hessian(f)(a), differences(ag.grad(f), a, 1e-5)
    assert_allclose(np.where(np.isnan(hessian), expected, hessian), expected, 1e-4, 1e-4)


def through_vectors(function):
    def f(a):
        w, v = la.eigh(a)
        return ((v * function(w)) @ v.T)[0, 1]

    return f


WITHOUT_SLOPE = {
    "one eigenvalue": lambda a: la.eigvalsh(a)[-1],
    "one singular value": lambda a: la.svdvals(a)[0],
    "an eigenvector": lambda a: la.eigh(a)[1][0, 0] ** 2,
    "a singular vector": lambda a: la.svd(a).Vh[0, 1] ** 2,
    # These three have a slope, which the vectors cannot carry. The usual formula gives them 0.
    "a root": through_vectors(np.sqrt),
    "a logarithm": through_vectors(np.log),
    "a shift": through_vectors(lambda w: w - 1),
}


@pytest.mark.parametrize("name", WITHOUT_SLOPE)
def test_what_tells_equal_values_apart_has_no_finite_gradient(name):
    f = WITHOUT_SLOPE[name]
    for a in [np.eye(3)] if name.startswith("one") else [np.eye(3), Q @ Q.T]:
        for gradient in ag.grad(f)(a), run(ag.grad(f), a), forward_gradient(f, a):
            assert not np.isfinite(gradient[np.tril_indices(3)]).any()


def test_rounding_does_not_hide_that_values_repeat():
    q = la.qr(RNG.normal(size=(2000, 6, 6))).Q
    stack = q * [0.1, 0.2, 0.5, 0.8, 1, 1] @ q.mT
    for vectors in lambda a: la.eigh(a)[1][..., -1], lambda a: la.svd(a).U[..., 0]:
        gradient = ag.grad(lambda a, vectors=vectors: np.sum(vectors(a) ** 4))(stack)
        assert np.isnan(gradient[:, 0, 0]).all()


def test_values_that_repeat_do_not_spoil_the_vectors_of_others():
    assert_right_to_second_order(
        lambda a: la.eigh(a)[1][:, -1] ** 2 @ W[0, :3], np.diag([1.0, 2, 4])
    )
    a, tall = TIED["turned"], np.outer(W[0, :4], W[1, :3])
    for f, x in [
        (lambda a: la.eigh(a)[1][:, -1] ** 2 @ W[0, :3] + la.eigvalsh(a)[-1], a),
        (lambda a: (lambda u, s, vh: weighted(np.outer(u[:, 0], vh[0])))(*la.svd(a)), tall),
    ]:
        for gradient in ag.grad(f)(x), run(ag.grad(f), x), forward_gradient(f, x):
            assert_allclose(gradient, differences(f, x), 1e-6, 1e-8)


def test_one_matrix_of_a_stack_does_not_spoil_another():
    stack = np.stack([np.eye(3), np.diag([1.0, 2, 4])])
    gradient = ag.grad(lambda a: la.eigh(a)[1][:, 0, 1].sum())(stack)
    assert np.isnan(gradient[0, 1, 0]) and gradient[1, 1, 0] == 1


def test_a_singular_value_of_zero_is_a_kink():
    a = np.diag([2.0, 0.0])
    assert np.isnan(ag.grad(lambda a: la.svdvals(a).sum())(a)).all()
    assert_allclose(ag.grad(lambda a: np.sum(la.svdvals(a) ** 2))(a), 2 * a)
    assert_allclose(ag.grad(lambda a: la.norm(a, "nuc"))(a), a / 2)
    assert_allclose(ag.grad(lambda a: la.norm(a, 2))(np.eye(2)), np.eye(2) / 2)
    assert_array_equal(ag.grad(lambda a: la.norm(a, 2))(0 * a), 0 * a)


def test_one_spare_column_has_a_gradient_and_several_have_none():
    for spare in lambda a: la.svd(a.T).Vh[-1], lambda a: la.qr(a, "complete").Q[:, -1]:

        def f(a, spare=spare):
            return spare(a)[:3] ** 2 @ W[0, :3]

        assert_right_to_second_order(f, W[:4, :3].copy())
        assert np.isnan(ag.grad(f)(W[:, :3])).all()


def test_qr_of_dependent_columns_has_values_and_no_gradient(backend):
    for a in np.ones((3, 2)), np.zeros((2, 2)):
        value, gradient = run(ag.value_and_grad(lambda a: la.qr(a, "r").sum()), a, backend=backend)
        assert_allclose(value, la.qr(a, "r").sum(), atol=1e-15)
        assert not np.isfinite(gradient).any()


@pytest.mark.parametrize(
    ("a", "rtol"),
    [(np.eye(4, 3), 1e-15), (np.eye(2, 3), 1e-15), (Q * [3.0, 2, 1] @ la.qr(W[:4, :3]).Q.T, 0.5)],
)
def test_pinv_is_smooth_where_values_repeat_and_past_a_cut_off(a, rtol):
    assert_right_to_second_order(lambda a: weighted(la.pinv(a, rtol=rtol)), a)


@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])
@pytest.mark.parametrize("values", [[3.0, 2, 1], [3.0, 2.5, 2]])
def test_pinv_has_one_gradient_whether_or_not_its_shape_is_declared(shape, values):
    left, right = (la.qr(RNG.normal(size=(size, 3))).Q for size in shape)
    a, x = left * values @ right.T, ag.placeholder((None, None))

    def f(a):
        return np.sin(la.pinv(a, rtol=0.5)).sum()

    assert_right_to_second_order(f, a)
    assert_allclose(ag.evaluate(ag.gradients(f(x), x), {x: a}), ag.grad(f)(a), 1e-10, 1e-14)


def test_pinv_of_a_square_matrix_has_the_gradient_of_inv_however_ill_conditioned():
    a = la.qr(W[:3, :3]).Q * [1, 1e-3, 1e-6] @ la.qr(W[1:4, :3]).Q
    slopes = [ag.grad(lambda a, f=f: weighted(f(a)))(a) for f in (la.pinv, la.inv)]
    assert_allclose(*slopes, 1e-7)


@pytest.mark.parametrize(("name", "advice"), [("cholesky", "upper=True"), ("qr", '"complete"')])
def test_a_twin_with_other_defaults_than_scipys_is_named_with_them(name, advice):
    with pytest.raises(TypeError, match=f"Use ag.{name}, with .*{advice}"):
        getattr(scipy.linalg, name)(ag.placeholder((2, 2)))


def test_pinv_keeps_to_a_low_rank():
    def f(x):
        return weighted(la.pinv(x @ W[:2, :3], 1e-10))

    assert_allclose(ag.grad(f)(W[:4, 3:]), differences(f, W[:4, 3:]), 1e-6, 1e-8)


@pytest.mark.parametrize("shape", [(6, 3), (3, 3), (2, 4)])
def test_lstsq_has_numpys_results(shape, backend):
    a, b = RNG.normal(size=shape), RNG.normal(size=(shape[0], 2))
    a[:, -1] = a[:, 0] if shape[0] == 3 else a[:, -1]
    x, residuals, rank, s = run(la.lstsq, a, b, backend=backend)
    expected = la.lstsq(a, b)
    assert_allclose(x, expected[0], 1e-12)
    assert_allclose(residuals, np.sum((b - a @ expected[0]) ** 2, 0), 1e-12, 1e-20)
    assert_allclose(s, expected[3], 1e-12, 1e-15)
    assert rank == expected[2]


@pytest.mark.compiler
def test_the_gradient_of_lstsq_takes_memory_in_proportion_to_the_rows():
    a, b = ag.placeholder((None, 3)), ag.placeholder((None,))
    gradient = ag.function([a, b], ag.gradients(la.lstsq(a, b)[0].sum(), [a, b]))
    plan = gradient.plan(np.ones((1000, 3)), np.ones(1000))
    assert max(node.size for step in plan for node in step.writes) == 3000


@pytest.mark.parametrize("order", [2, -2, "nuc", 1, -np.inf, "fro"])
def test_norms_and_condition_numbers(order):
    stack = RNG.normal(size=(3, 2, 3)).astype("float32")
    for f in lambda a: la.norm(a, order, (2, 0), True), lambda a: la.cond(a.swapaxes(0, 1), order):
        assert_allclose(run(f, stack), f(stack), 1e-5, strict=True)
        assert_right_to_second_order(lambda a, f=f: f(a).sum(), stack.astype("float64"))
    value, slope = run(ag.value_and_grad(lambda a: la.cond(a, order)), np.zeros((2, 2)))
    assert value == np.inf and not np.isfinite(slope).all()


@pytest.mark.parametrize(
    "a",
    [
        np.zeros((2, 2)),
        [[1.0, 1e8], [0.0, -1.0]],
        [[0.0, 1e9], [0.0, 0.0]],
        [[-49.0, 24.0], [-64.0, 31.0]],
        [[-1e4, 1e4], [1.0, -1.0]],
        [[0.0, 300.0], [-300.0, 0.0]],
    ],
)
def test_expm_and_its_gradient_of_hard_matrices(a, backend):
    a, direction = np.array(a), W[:2, :2]
    value, gradient = run(
        lambda a: [y := ag.expm(a), ag.gradients(weighted(y), a)], a, backend=backend
    )
    mpmath = pytest.importorskip("mpmath")
    with mpmath.workdps(60):
        block = mpmath.expm(mpmath.matrix(np.block([[a.T, direction], [0 * a, a.T]])))
    exact = np.array(block.tolist(), "float64")
    for got, expected in (value, exact[:2, :2].T), (gradient, exact[:2, 2:]):
        assert_allclose(got, expected, 0, 1e-11 * np.abs(expected).max())


def test_each_matrix_of_a_stack_is_squared_as_often_as_it_needs(backend):
    stack = (W - W.T) * np.array([1e-3, 1, 50, np.nan])[:, None, None]
    result = run(ag.expm, stack, backend=backend)
    assert_allclose(result[:3], scipy.linalg.expm(stack[:3]), 0, 1e-12)
    assert np.isnan(result[3]).all()


@pytest.mark.parametrize("size", [4, 10])
def test_the_gradient_of_a_singular_determinant_is_exact(size, backend):
    shift, twins = np.eye(size, k=1), RNG.integers(-3, 4, (size, size)) * 1.0
    twins[:, 1] = 0
    stack = np.stack([shift, twins, shift @ shift, 0 * shift])
    minors = np.array([np.delete(np.arange(size), i) for i in range(size)])
    cofactors = la.det(stack[:, minors[:, None, :, None], minors[None, :, None, :]])
    cofactors *= (-1) ** np.add.outer(range(size), range(size))
    gradient = run(ag.grad(lambda a: la.det(a).sum()), stack, backend=backend)
    assert_allclose(gradient, cofactors, 1e-12, 1e-7)


def test_a_determinant_does_not_overflow_on_the_way(backend):
    assert_allclose(run(la.det, np.diag([1e200, 1e200, 1e-200, -1e-200]), backend=backend), -1)
    for tiny in np.eye(2) * 1e-200, np.eye(11) * 1e-30:
        expected = np.eye(len(tiny)) * tiny[0, 0] ** (len(tiny) - 1)
        assert_allclose(run(ag.grad(la.det), tiny, backend=backend), expected, 1e-12)


@pytest.mark.parametrize("size", [3, 10])
@pytest.mark.parametrize(
    ("f", "complaint"),
    [
        (la.inv, "singular"),
        (lambda a: la.solve(a, a[0, 0, 0]), "singular"),
        (lambda a: ag.solve_triangular(a, a), "singular: it has a 0 on its diagonal"),
        (la.cholesky, "not positive definite"),
    ],
)
def test_a_failure_names_the_first_bad_matrix_and_the_line(f, complaint, size, backend):
    stack = np.tile(np.eye(size), (3, 7, 1, 1))
    stack[1, 5, 1, 1] = stack[2, 0, 0, 0] = 0
    with pytest.raises(
        LinAlgError, match=rf"matrix \[1, 5\] of the stack is {complaint}"
    ) as raised:
        run(f, stack, backend=backend)
    assert "test_linalg.py" in raised.value.__notes__[0]


@pytest.mark.parametrize("size", [3, 10])
def test_a_matrix_with_nan_gives_nan_and_leaves_the_others_alone(size, backend):
    stack = np.tile(np.diag(np.arange(1.0, size + 1)), (2, 1, 1))
    stack[0, 1, 1] = np.nan
    functions = la.eigvalsh, la.svdvals, la.pinv, la.inv, la.det, la.cholesky, lambda a: la.qr(a).R
    results = run(lambda a: [f(a) for f in functions], stack, backend=backend)
    for f, result in zip(functions, results, strict=True):
        assert np.isnan(result[0]).any()
        assert_allclose(result[1], f(stack[1]), 1e-14)


@pytest.mark.parametrize("size", [2, 3, 10])
def test_a_nan_beside_a_pivot_of_zero_is_not_taken_for_a_singular_matrix(size, backend):
    """Which of the two LAPACK takes as the pivot depends on the processor."""
    plain = np.stack([np.eye(size), np.eye(size)[::-1], np.zeros((size, size))])
    stack = np.where(np.eye(size**2).reshape(-1, 1, size, size), np.nan, plain)
    functions = la.det, lambda a: la.slogdet(a)[1], la.inv, lambda a: la.solve(a, np.ones(size))
    results = run(lambda a: [f(a) for f in functions], stack, backend=backend)
    for result in results:
        assert np.isnan(result).reshape(3 * size**2, -1).any(1).all()
    stack[1, 2] = 0
    with pytest.raises(LinAlgError, match=r"matrix \[1, 2\] of the stack is singular"):
        run(la.inv, stack, backend=backend)


def test_scipys_twins_take_its_arguments():
    a, b, big = W @ W.T, W[0], np.tril(RNG.normal(size=(2, 20, 20))) + 5 * np.eye(20)
    for call in [
        lambda m: m.solve_triangular(W, b, "T", True, True, check_finite=False),
        lambda m: m.solve_triangular(big[0], big[1], lower=True),
        lambda m: m.cho_solve(m.cho_factor(a), W),
        lambda m: m.cho_solve(m.cho_factor(a, lower=True), b),
        lambda m: m.block_diag(1, [2, 3], W, np.empty((0, 2))),
        lambda m: m.block_diag(),
    ]:
        assert_allclose(ag.evaluate(call(ag)), call(scipy.linalg), 1e-10, strict=True)


def test_every_real_function_of_numpys_linalg_takes_nodes():
    stack, others = (W @ W.T)[:3, :3], {"matrix_power": 2, "tensorinv": 1}
    twice = ("cross", "lstsq", "matmul", "solve", "tensordot", "vecdot")
    for name in sorted({*la.__all__} - {"LinAlgError", "eig", "eigvals"}):

        def call(a, name=name):
            special = {"multi_dot": [[a, a]], "outer": [a[0], a[1]], "tensorsolve": [a, a[0]]}
            rest = [others[name]] if name in others else [a] * (name in twice)
            result = getattr(la, name)(*special.get(name, [a, *rest]))
            return result[0] if isinstance(result, tuple) else result

        assert_allclose(
            ag.evaluate(call(ag.constant(stack))), call(stack), 1e-9, 1e-12, err_msg=name
        )


def test_the_rest_of_numpys_linalg():
    cube = RNG.normal(size=(2, 3, 6))
    for f, x in [
        (lambda a: la.matrix_power(a, -3), W),
        (lambda a: la.matrix_power(a, 13), np.array([[1, 1], [1, 0]])),
        (lambda a: la.multi_dot([a[0], a, W[:, :2], a[:2], a[1]]), W),
        (lambda a: la.tensorinv(a, 2), cube),
        (lambda a: la.tensorsolve(a.transpose(2, 0, 1), a[..., 0], axes=(0,)), cube),
        (lambda a: la.matrix_rank(a, [0.5, 2.5]), np.stack([np.diag([1.0, 2, 3])] * 2)),
        (lambda a: la.matrix_rank(a, rtol=0.5, hermitian=True), np.diag([1.0, 2, 3])),
        (lambda a: la.matrix_rank(a[0]), W),
        (lambda a: la.svd(a, compute_uv=False), cube),
        (lambda a: la.svd(a).U, np.empty((2, 0))),
        (lambda a: la.pinv(a, rtol=None), cube),
        (lambda a: la.pinv(a), np.empty((2, 0))),
        (lambda a: la.eigh(a, UPLO="U").eigenvectors, W),
        (lambda a: la.qr(a, mode="complete").Q, cube.mT),
        (lambda a: la.vector_norm(a, axis=(0, 2), ord=-1), cube),
    ]:
        assert_allclose(run(f, x), f(x), 1e-10, 1e-14, strict=True)


def test_a_mapped_system_is_factored_once():
    a, rows = ag.placeholder((5, 5)), ag.placeholder((None, 5))
    solutions = ag.vmap(lambda b: la.solve(a, b))(rows)
    assert [x.ndim for x in ag.topological_order(solutions) if x.op.name == "Solve"] == [2]


def test_saved_ops_give_the_same_values_and_gradients(tmp_path):
    a = ag.variable(W)
    parts = *la.eigh(a), *la.svd(a), *la.qr(a), la.pinv(a), ag.expm(a), ag.solve_triangular(a, a)
    loss = sum(np.sin(part).sum() for part in parts) + la.cond(a, 1)
    outputs = [loss, ag.gradients(loss, a)]
    nn.save([a, outputs], tmp_path / "graph.safetensors")
    a, loaded = nn.load(tmp_path / "graph.safetensors")
    expected = ag.evaluate([*outputs, outputs[1]])
    for got, wanted in zip(
        ag.evaluate([*loaded, ag.gradients(loaded[0], a)]), expected, strict=True
    ):
        assert_allclose(got, wanted, 1e-13)


@pytest.mark.parametrize(
    ("f", "name"), [(la.eigvalsh, "Eigh"), (la.svdvals, "Svd"), (lambda a: la.qr(a).Q, "Qr")]
)
def test_onnx_refuses_a_factorisation_by_name(f, name):
    with pytest.raises(NotImplementedError, match=name):
        nn.to_onnx(f(ag.placeholder((2, 2))))


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (la.eigh, ag.ShapeError, "eigh of .* must be square"),
        (ag.expm, ag.ShapeError, "Expm of .* must be square"),
        (lambda a: la.svd(a[0]), ag.ShapeError, "two axes"),
        (lambda a: la.eigh(a @ a.T, "X"), ValueError, "UPLO"),
        (lambda a: la.qr(a, "raw"), ValueError, "mode of qr"),
        (lambda a: la.lstsq(a, a[0]), ag.ShapeError, "as many rows"),
        (lambda a: la.matrix_power(a @ a.T, 0.5), TypeError, "must be an integer"),
        (lambda a: la.pinv(a, 0.1, rtol=0.1), ValueError, "not both"),
        (lambda a: ag.cho_solve(a @ a.T, a), TypeError, r"\(factor, True\)"),
        (lambda a: ag.solve_triangular(a @ a.T, a, "lower"), ValueError, "trans"),
        (lambda a: ag.solve_triangular(a @ a.T, a[0]), ag.ShapeError, "sizes 2 and 3"),
    ],
)
def test_a_mistake_is_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(ag.placeholder((2, 3)))


@pytest.mark.parametrize("lower", [True, False])
def test_a_pole_in_the_triangle_that_is_not_read_is_left_out(lower):
    part = np.tril if lower else np.triu
    a, b = part(np.array([[4.0, 1.0], [1.0, 9.0]])), np.ones(2)
    gradient = ag.grad(lambda a: ag.solve_triangular(np.sqrt(a), b, lower=lower).sum())
    assert_allclose(gradient(a), gradient(a + (a == 0)))
    assert np.isfinite(gradient(a)).all()
