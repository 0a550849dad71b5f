"""Imports point one way, and `nn` needs nothing that a user of `autograd` lacks."""

import ast
import graphlib
import inspect
import subprocess
import sys
import types
from pathlib import Path

import autograd as ag
import nn

ROOT = Path(__file__).parents[2]
#: Each module or package imports only those before it.
ORDER = """
    core.collector core.objects trees core.arrays core.shapes core.frozen core.provenance
    core.precision core.overwrites core.taping core.methods graph core.walks core.leaves
    core.structure ops rewrite sweep backward runtime compiler function transforms loops files
    analysis
""".split()  # noqa: SIM905


def modules(package):
    for path in sorted((ROOT / package).rglob("*.py")):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        yield name, ast.parse(path.read_text(encoding="utf-8"))


def imported(tree):
    """The full name of everything imported at run time, within functions too."""
    if isinstance(tree, ast.If) and ast.unparse(tree.test) == "TYPE_CHECKING":
        return
    if isinstance(tree, ast.Import):
        yield from (alias.name for alias in tree.names)
    elif isinstance(tree, ast.ImportFrom):
        assert tree.level == 0, "imports are absolute"
        yield from (f"{tree.module}.{alias.name}" for alias in tree.names)
    for child in ast.iter_child_nodes(tree):
        yield from imported(child)


def layer(name):
    """The place in ORDER. The package itself comes after its parts, and `nn` after that."""
    package, _, inside = name.partition(".")
    part = ".".join(inside.split(".")[: 1 + inside.startswith("core.")])
    if package != "autograd" or not part:
        return len(ORDER) + (package == "nn")
    return ORDER.index(part)


def test_autograd_imports_only_downwards():
    upward = {
        (name, target)
        for name, tree in modules("autograd")
        for target in imported(tree)
        if target.partition(".")[0] in ("autograd", "nn") and layer(target) > layer(name)
    }
    assert upward == {("autograd.core.methods", "autograd")}


def test_no_modules_import_each_other_in_a_circle():
    trees = dict([*modules("autograd"), *modules("nn")])
    needs = {
        name: {
            target if target in trees else target.rpartition(".")[0] for target in imported(tree)
        }
        for name, tree in trees.items()
        if name != "autograd.core.methods"
    }
    assert set(graphlib.TopologicalSorter(needs).static_order()) >= set(trees)


def test_nn_uses_only_public_names():
    public = {
        name
        for name, value in inspect.getmembers(ag)
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    }
    used = set()
    for _, tree in modules("nn"):
        used |= {name for name in imported(tree) if name.startswith("autograd.")}
        used |= {
            node.attr
            for node in ast.walk(tree)
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("ag", "autograd")
        }
    assert used - public == {"trees"}  # the one public module


def test_what_is_loaded_on_use_is_not_loaded_before():
    script = "import sys, autograd, nn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    late = {"autograd.analysis", "autograd.files", "nn.drawing", "nn.files", "llvmlite", "joblib"}
    assert "nn.training" in loaded and not late.intersection(loaded)


def test_every_name_of_those_packages_can_be_found():
    import autograd.analysis
    import autograd.files
    import nn.drawing as drawing

    for top, package in (ag, autograd.analysis), (ag, autograd.files), (nn, drawing):
        for name, value in vars(package).items():
            if not name.startswith("_") and not isinstance(value, types.ModuleType):
                assert getattr(top, name) is value and name in dir(top) and name in top.__all__
