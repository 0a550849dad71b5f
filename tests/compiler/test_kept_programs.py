"""A program from the cache serves graphs that are built alike, and no others."""

import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from host_call import on_host
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd.compiler import build, target
from autograd.compiler.cache import disk, source

X = np.random.default_rng(0).uniform(1, 2, (3, 3))
Y = np.random.default_rng(1).uniform(1, 2, (3, 3))


@pytest.fixture
def building(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    with mock.patch.object(build, "build", wraps=build.build) as spy:
        yield spy


def test_a_graph_built_alike_runs_on_its_own_variables_constants_and_streams(building):
    def results(seed, backend):
        rng = np.random.default_rng(seed)
        x, w = ag.placeholder((None, 3), name=f"x{seed}"), ag.variable(rng.normal(size=(3, 3)))
        loss = ag.sum(ag.dropout(x @ w, rate=0.5, seed=seed) * rng.normal(size=3))
        step = ag.function([x], loss, {w: w - ag.gradients(loss, w)}, backend)
        return [step(X), step(Y), *w.value.flat]

    for seed in range(3):
        assert_allclose(results(seed, "llvm"), results(seed, "numpy"))
    assert building.call_count == 1


NEAR_MISSES = {
    "a scalar": (lambda x, y: x * 2, lambda x, y: x * 3),
    "the sign of zero": (lambda x, y: 1 / (x * 0.0), lambda x, y: 1 / (x * -0.0)),
    "an op": (lambda x, y: x + y, lambda x, y: x - y),
    "the order of operands": (lambda x, y: x - y, lambda x, y: y - x),
    "which input is used": (lambda x, y: -x, lambda x, y: -y),
    "an axis": (lambda x, y: x.sum(0), lambda x, y: x.sum(1)),
    "a slice": (lambda x, y: x[:2], lambda x, y: x[1:]),
    "a dtype": (lambda x, y: ag.cast(x, "float32"), lambda x, y: ag.cast(x, "int32")),
    "a constant's dtype": (lambda x, y: x * np.ones(3, "i8"), lambda x, y: x * np.ones(3, "f8")),
    "a constant's shape": (lambda x, y: x * X[:1], lambda x, y: x * X[:, :1]),
    "constant indices": (lambda x, y: x[[0, -1]], lambda x, y: x[[1, -3]]),
    "indices under a stable form": (
        lambda x, y: ag.log(ag.softmax(x)[[0, -1]]),
        lambda x, y: ag.log(ag.softmax(x)[[1, -3]]),
    ),
    "a constant used twice": (
        lambda x, y: (x + (c := ag.constant(X))) * c,
        lambda x, y: (x + ag.constant(X)) * ag.constant(Y),
    ),
    "the order of outputs": (lambda x, y: [x, y], lambda x, y: [y, x]),
    "an output given twice": (lambda x, y: [z := -x, z], lambda x, y: [-x]),
    "a host call": (lambda x, y: on_host(x) - y, lambda x, y: on_host(y) - x),
    "a system": (lambda x, y: ag.solve(x, y), lambda x, y: ag.solve(y, x)),
}


@pytest.mark.parametrize("difference", NEAR_MISSES)
def test_a_near_miss_gets_its_own_results(difference, building):
    for make in NEAR_MISSES[difference] * 2:
        inputs = [ag.placeholder((None, 3)), ag.placeholder((None, 3))]
        outputs = make(*inputs)
        expected = ag.evaluate(outputs, dict(zip(inputs, [X, Y], strict=True)))
        assert_allclose(ag.function(inputs, outputs)(X, Y), expected, 1e-12, strict=True)


def test_which_variable_gets_which_update_is_part_of_the_graph(building):
    for swap, expected in (False, [2, 20]), (True, [20, 2]):
        a, b = ag.variable(1.0), ag.variable(10.0)
        values = [a + a, b + b]
        ag.function(
            [], [a, b, *values], dict(zip([b, a] if swap else [a, b], values, strict=True))
        )()
        assert [a.value, b.value] == expected


def test_a_fed_size_is_not_taken_for_a_declared_one(building):
    x, y = ag.placeholder((1,)), ag.placeholder((3,))
    assert_array_equal(ag.function([x, y], x + y)([1], [1, 2, 3]), [2, 3, 4])
    x = ag.placeholder((None,))
    with pytest.raises(ag.ShapeError, match="never broadcasts"):
        ag.function([x, y], x + y)([1], [1, 2, 3])


def test_a_users_op_is_asked_each_time(building):
    class Scale(ag.Op):
        factor = 2

        def expand(self, x):
            return x * self.factor

    for Scale.factor in (2, 2, 3):
        x = ag.placeholder(())
        assert ag.function([x], Scale()(x))(5) == 5 * Scale.factor
    assert building.call_count == 3


def test_errors_name_the_nodes_of_the_graph_that_runs(building):
    for name in ("first", "second"):
        x = ag.placeholder(())
        with pytest.raises(MemoryError, match=name):
            ag.function([x], ag.broadcast_to(x, (10**5,) * 3).named(name))(0)
        index = ag.placeholder((), "int64")
        with pytest.raises(IndexError, match="index 7"):
            ag.function([index], ag.constant(X)[index])(7)
    assert building.call_count == 2


SCRIPT = """
import sys, numpy as np, autograd as ag
x = ag.placeholder((None, 30))
f = ag.function([x], ag.sum(ag.maximum(x @ np.eye(30), 0)))
print(f(np.ones((20, 30))))
print(any(f"autograd.compiler.{part}" in sys.modules for part in ["plan", "emit"]))
"""


def run(script, folder):
    return subprocess.check_output([sys.executable, "-c", script], cwd=folder, text=True).split()


def test_a_second_process_neither_plans_nor_emits_until_the_source_changes(building, tmp_path):
    package = shutil.copytree(Path(ag.__file__).parent, tmp_path / "copy" / "autograd")
    assert run(SCRIPT, package.parent) == ["600.0", "True"]
    assert run(SCRIPT, package.parent) == ["600.0", "False"]
    with (package / "compiler" / "emit" / "elementwise.py").open("a") as file:
        file.write('SCALAR_OPS["maximum"] = SCALAR_OPS["minimum"]\n')
    assert run(SCRIPT, package.parent) == ["0.0", "True"]
    with (package / "graph.py").open("a") as file:  # files outside the compiler count too
        file.write("\n")
    assert run(SCRIPT, package.parent) == ["0.0", "True"]


def test_the_source_is_looked_at_before_any_other_code_is_read():
    script = "import sys, autograd; print(*[m for m in sys.modules if m.startswith('autograd.')])"
    first = run(script, Path(ag.__file__).parent.parent)[:3]
    assert [name.rpartition(".")[2] for name in first] == ["compiler", "cache", "source"]


@pytest.mark.parametrize("first", ["import autograd", "import autograd; autograd.load_compiler()"])
def test_a_process_under_which_the_source_changes_stores_nothing(first, building, tmp_path):
    package = shutil.copytree(Path(ag.__file__).parent, tmp_path / "copy" / "autograd")
    file = package / "compiler" / "emit" / "elementwise.py"
    edit = f"""
import pathlib
file = pathlib.Path({str(file)!r})
right = file.read_text("utf-8")
file.write_text(right + 'SCALAR_OPS["maximum"] = SCALAR_OPS["minimum"]', "utf-8")
import autograd.compiler.emit.elementwise
file.write_text(right, "utf-8")
"""
    assert run(first + edit + SCRIPT, package.parent)[0] == "0.0"
    assert run(SCRIPT, package.parent)[0] == "600.0"


def test_storing_looks_at_the_source_only_after_an_import_or_in_a_new_second(building, monkeypatch):
    look, clock = mock.Mock(wraps=source._stamps), mock.Mock(return_value=-2.0)
    monkeypatch.setattr(source, "_stamps", look)
    monkeypatch.setattr(source, "monotonic", clock)

    def looks_after_storing():
        for number in range(20):
            disk.store(str(number), target.host(), number)
        return look.call_count

    assert looks_after_storing() == 1
    monkeypatch.setitem(sys.modules, "just_imported", sys)
    assert looks_after_storing() == 2
    clock.return_value += 1
    assert looks_after_storing() == 3


def test_a_new_shape_reuses_the_kernels_of_a_kept_program(building):
    root = Path(ag.__file__).parent.parent
    run(SCRIPT, root)
    refuse = "import autograd.compiler.run.native as native; native.object_code = None"
    another = "print(f(np.ones((21, 30))))"
    assert run(f"{refuse}{SCRIPT}{another}", root) == ["600.0", "False", "630.0"]


def test_any_one_entry_may_be_missing(building, tmp_path):
    root = Path(ag.__file__).parent.parent
    run(SCRIPT, root)
    entries = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(entries) == 4  # the blueprint, its kernels, the product's routine and the driver
    for entry in entries:
        entry.unlink()
        assert run(SCRIPT, root)[0] == "600.0"
        assert entry.exists()
