"""The schema of format 2: it stays as it is, covers every attribute, and is checked on loading."""

import ast
import inspect
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures import write_format_2
from fixtures.write_format_2 import FIT, FOLDER, TABLE, X, Y
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd.files.forms import type_name
from autograd.files.rules import Names
from autograd.files.schema import operand_limits
from autograd.graph import BUILT_IN_OPS
from autograd.ops.joint import computed_together
from nn.files.schema import KNOWN

ROOT = Path(ag.__file__).parents[1]
NAMES = Names(KNOWN, None)
FORMS = {name: form for name, form in KNOWN.items() if isinstance(form, ag.Form)}


def schema_lines():
    for name, thing in sorted(NAMES.known.items()):
        fields = NAMES.layout(thing).types if isinstance(thing, type) else {}
        words = [name, *[f"{field}: {type_name(kind)}" for field, kind in sorted(fields.items())]]
        if name in BUILT_IN_OPS:
            words.append("{} to {} operands".format(*operand_limits(thing)))
        if isinstance(thing, type) and nn.Optimizer in thing.__mro__[1:]:
            optimizer = thing(**{"momentum": 0.5} if "momentum" in fields else {})
            optimizer.minimize(variable := ag.variable(1.0))
            words.append("slots " + " ".join(sorted(optimizer.state[variable])))
        yield "; ".join(words)


def test_no_name_or_field_has_changed():
    """A new name gets a new line. Any other change needs a new format, and an upgrade to it."""
    pinned = (FOLDER / "schema.txt").read_text("utf-8").splitlines()
    assert sorted(schema_lines()) == sorted(pinned)


def attributes_in_source(kind):
    """Those that the class assigns to `self`, annotates or has slots for."""
    (tree,) = ast.parse(inspect.getsource(kind)).body
    found = {*vars(kind).get("__slots__", ()), *inspect.get_annotations(kind)}
    for node in ast.walk(tree):
        stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if stored and ast.unparse(node.value) == "self":
            found.add(node.attr)
    return {x for x in found if x[:2] != "__" and not isinstance(getattr(kind, x, None), property)}


@pytest.mark.parametrize("name", FORMS)
def test_every_attribute_is_saved_or_listed_as_derived(name):
    kind = FORMS[name].kind
    layout = NAMES.layout(kind)
    listed = {*layout.attributes.values(), *[x for form in layout.forms for x in form.derived]}
    assert listed == set().union(*map(attributes_in_source, kind.__mro__[:-1]))


def test_every_public_layer_optimiser_and_schedule_has_a_form():
    public = {x for x in vars(nn).values() if isinstance(x, type) and issubclass(x, NAMES.classes)}
    assert public <= {form.kind for form in FORMS.values()}


def trained():
    trainer = write_format_2.unfinished_trainer()
    trainer.model.predict(X)
    return trainer


def test_the_library_sets_no_attribute_that_is_stored_as_a_users():
    model, x = trained().model, ag.placeholder((None, 3))
    gradients = ag.gradients(ag.sum(model(x)), [x])
    ag.function([x], gradients)(X)
    records = ag.to_data([trained(), gradients], KNOWN)[0]["records"]
    assert {name for r in records for name in r.get("state", ()) if name[0] == "."} == {".note"}


def test_renaming_attributes_changes_no_saved_byte(tmp_path):
    """In a copy of the source, every private name changes, and one attribute with a field."""
    sources = [path for package in ("autograd", "nn") for path in (ROOT / package).rglob("*.py")]
    private = {
        x for path in sources for x in re.findall(r"self\.(_[a-z]\w*)", path.read_text("utf-8"))
    }
    private -= {"_fields", "_replace", "_asdict"}  # named tuples have them too
    assert {"_built", "_predictors", "_shape"} <= private
    for path in sources:
        text = path.read_text("utf-8")
        if path.parts[-2:] == ("files", "schema.py"):
            text = text.replace(
                "_check_batches,", '_check_batches, attributes={"pending": "_left"},'
            )
        if path.is_relative_to(ROOT / "nn"):
            text = re.sub(r"\b(self|batches)\.pending\b", r"\1._left", text)
        text = re.sub(rf"\b({'|'.join(private)})\b", r"\1_renamed", text)
        copy = tmp_path / path.relative_to(ROOT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_text(text, "utf-8")
    shutil.copytree(ROOT / "tests/fixtures", tmp_path / "fixtures")
    script = """if True:
        import nn
        from fixtures.write_format_2 import X, unfinished_trainer
        trainer = unfinished_trainer()
        trainer.model.predict(X)
        assert trainer._built_renamed and trainer.model._predictors_renamed
        nn.save(trainer, "renamed")
        assert "_left" in vars(nn.load("original").batches)
    """
    nn.save(trained(), tmp_path / "original")
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert (tmp_path / "renamed").read_bytes() == (tmp_path / "original").read_bytes()


def round_trip(thing, custom=None):
    return ag.from_data(*ag.to_data(thing, KNOWN), KNOWN, custom)


class Gained(nn.Dense):
    def __init__(self):
        self._gain = ag.variable(2.0)
        super().__init__(3, 2, seed=0)
        self.bias = None

    def forward(self, x, training):
        return x @ self.weight * self._gain


def test_a_subclass_keeps_its_own_attributes_in_their_order():
    layer = Gained()
    loaded = round_trip(layer, [Gained])
    assert list(loaded.parameters()) == ["_gain", "weight"]
    assert_array_equal(loaded.predict(X), layer.predict(X))


def test_what_a_user_sets_on_a_built_in_instance_is_kept():
    first, second = nn.Dense(3, 2, seed=0), nn.Dense(2, 3, seed=0)
    second.weight, second.bias, second._note = first.weight.T, ag.constant(0.5), "tied"
    model = nn.Sequential(first, second)
    loaded = round_trip(model)
    assert loaded.layers[1]._note == "tied"
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_what_load_would_refuse_is_not_saved(tmp_path):
    layer = nn.Dense(3, 2)
    layer.bias = ag.variable(np.zeros(5))
    with pytest.raises(ValueError, match=r"bias of shape \(5,\) does not fit its weight"):
        nn.save(layer, tmp_path / "saved")
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def subject():
    x = ag.placeholder((2, 3))
    graph = [ag.sum(x + x, axis=1), x.T, x.reshape(6), ag.slogdet(x[:, :2])]
    return [trained(), nn.LayerNorm(3), nn.CosineDecay(0.1, 5), graph]


def first(records, name):
    """The state of the first object of this class."""
    return next(r["state"] for r in records if r.get("class") == {"known": name})


@pytest.mark.parametrize(
    ("name", "field", "value", "reason"),
    [
        ("nn.Dense", "bias", ..., "Dense lacks its bias"),
        ("nn.Dense", "gain", 1, "Dense has no field 'gain'"),
        ("nn.Dense", ".bias", 1, "Dense has no field '.bias'"),
        ("nn.Dense", "weight", "w", "Dense's weight is 'w', not"),
        ("nn.Dense", "activation", "rellu", "rellu"),
        ("nn.MLP", "layers", [1], "MLP's layers is"),
        ("nn.MLP", "trained_kind", "odds", "odds"),
        ("nn.Adam", "betas", [0.9], "two betas"),
        ("nn.Adam", "betas", [0.9, None], "Adam's betas is"),
        ("nn.Batches", "size", 0, "batches of 0"),
        ("nn.History", "loss", {"list": [0.5, "x"]}, "History's loss is"),
        ("nn.Trainer", "optimizer", None, "optimizer is None, not Optimizer"),
        ("nn.CosineDecay", "final", ..., "lacks its final"),
        ("Sum", "keepdims", ..., "Sum lacks its keepdims"),
        ("Sum", "axes", ["1"], "Sum's axes is"),
        ("Sum", "axes", [2], r"axes of Sum.* do not fit the shape \(2, 3\)"),
        ("Sum", "axes", [-1], "do not fit"),
        ("Transpose", "axes", [0, 0], "do not fit"),
        ("Reshape", "shape", [None], "cannot take 1 inputs"),
        ("Add", "axis", 0, "Add has no field 'axis'"),
    ],
)
def test_a_wrong_field_fails_on_loading(name, field, value, reason, subject):
    data, arrays = ag.to_data(subject, KNOWN)
    state = first(data["records"], name)
    state[field] = value
    if value is ...:
        del state[field]
    with pytest.raises(ValueError, match=reason):
        ag.from_data(data, arrays, KNOWN)


@pytest.mark.parametrize(
    ("label", "reason"),
    [
        ("layer1/bias", "Dense's bias of shape .* does not fit its weight"),
        (":scale", "LayerNorm's bias of shape .* does not fit its scale"),
        ("square", "slot 'square'.* does not fit"),
        ("ages", "no age for"),
    ],
)
def test_an_array_that_does_not_fit_fails_on_loading(label, reason, subject):
    data, arrays = ag.to_data(subject, KNOWN)
    name = next(name for name in arrays if name.endswith(label))
    arrays[name] = arrays[name][..., :-1]
    with pytest.raises(ValueError, match=reason):
        ag.from_data(data, arrays, KNOWN)


def test_an_op_with_an_input_too_many_fails_on_loading(subject):
    data, arrays = ag.to_data(subject[-1])
    nodes = [record for record in data["records"] if record["kind"] == "node"]
    assert len(nodes) >= 6
    for node in nodes:
        node["inputs"].append(0)
        with pytest.raises(ValueError, match=r"cannot take \d inputs"):
            ag.from_data(data, arrays)
        node["inputs"].pop()


def test_a_constant_that_many_nodes_share_is_stored_once():
    data, arrays = ag.to_data([ag.variable(1.0) * TABLE for _ in range(50)])
    assert sum(array.nbytes for array in arrays.values()) == TABLE.nbytes
    products = ag.from_data(data, arrays)
    assert len({id(product.inputs[1].value) for product in products}) == 1
    assert_array_equal(ag.evaluate(products[-1]), TABLE)


def test_the_additions_of_format_2_open():
    saved = nn.load(FOLDER / "additions.safetensors")
    nodes, results = saved["nodes"]
    for value, expected in zip(ag.evaluate(nodes), results, strict=True):
        assert_allclose(value, expected, rtol=1e-12)
    assert [*map(len, computed_together(ag.topological_order(nodes)).values())] == [2, 2]
    one, other = saved["constants"]
    assert one.value is other.value and one.value.tolist() == TABLE.tolist()
    assert repr(saved["values"]) == repr(write_format_2.values())
    trainer, losses, predictions = saved["trainer"]
    assert trainer.model.note == "v2" and trainer.stopping.best_weights
    trainer.fit(X, Y, **FIT)
    assert_allclose(trainer.history.loss, losses, rtol=1e-9)
    assert_allclose(trainer.model.predict(X), predictions, rtol=1e-9)
