"""Files that the release of format 1 wrote open whole, and give what that release computed.

The files are never written again. fixtures/write_format_1.py tells what is in them. The same
things were saved once in format 2, and are held to the same results.
"""

import functools
import importlib
import json

import numpy as np
import pytest
import safetensors
from fixtures.write_format_1 import CUSTOM, FOLDER, SUBJECTS, TARGETS, X, values
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd.ops.joint import computed_together

RESULTS = json.loads((FOLDER / "results.json").read_text("utf-8"))
TOLERANCES = {"float32": 1e-4, "float64": 1e-9}
#: These are stored as float64, but a float32 layer computes them. NumPy rounds their last bit
#: otherwise than the compiled code that made them, so without a compiler only a twin must agree.
FLOAT32_LOSSES = "trainers/fresh", 5


@pytest.fixture(scope="module", params=["format-1", "format-2"])
def load(request):
    return lambda subject: nn.load(
        FOLDER.with_name(request.param) / f"{subject}.safetensors", CUSTOM
    )


@pytest.fixture(scope="module")
def loaded(load):
    """Each file is read once. A test that runs or trains an entry has it to itself."""
    return functools.cache(load)


def assert_as_released(results, key):
    for place, (result, (dtype, shape, entries)) in enumerate(
        zip(results, RESULTS[key], strict=True)
    ):
        expected, tolerance = np.array(entries, dtype).reshape(shape), TOLERANCES.get(dtype, 0)
        if (key, place) == FLOAT32_LOSSES and not ag.has_compiler():
            continue
        assert_allclose(
            result, expected, tolerance, tolerance / 10, err_msg=f"result {place}", strict=True
        )


@pytest.mark.parametrize("key", RESULTS)
def test_what_was_saved_computes_what_it_did(key, loaded):
    subject, name = key.split("/")
    assert_as_released(SUBJECTS[subject][1](loaded(subject)[name]), key)


def test_a_trainer_saved_before_its_first_fit_trains_exactly_as_a_new_one(load):
    make, run = SUBJECTS["trainers"]
    for result, twin in zip(run(load("trainers")["fresh"]), run(make()["fresh"]), strict=True):
        assert_array_equal(result, twin, strict=True)


@pytest.mark.parametrize("key", ["graphs/layouts", "models/layers", "trainers/float32"])
def test_it_can_be_saved_again_in_the_present_format(key, load, tmp_path):
    subject, name = key.split("/")
    nn.save(load(subject), tmp_path / "again", CUSTOM)
    assert_as_released(SUBJECTS[subject][1](nn.load(tmp_path / "again", CUSTOM)[name]), key)


def test_labels_sharing_and_frozen_variables_are_kept(load):
    graph, models = load("graphs")["matrices"], load("models")
    assert (graph["m"].name, graph["m"].scope) == ("matrices/m", ("matrices",))
    origins = [node.origin for node in ag.topological_order(graph["outputs"])]
    assert {"Solve", "Cholesky"} <= {node.op.name for node in origins if node is not None}
    assert models["shared"].layers[0] is models["shared"].layers[1]
    assert models["layers"].columns == ("a", "b", "c")
    frozen = [name for name, each in models["layers"].parameters().items() if not each.trainable]
    assert frozen == ["layers.2.scale", "layers.2.bias"]


def test_a_loaded_trainer_predicts_and_scores(load):
    trainer, targets = load("trainers")["float32"]
    logits = trainer.model.predict(X)
    shares = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    assert_allclose(trainer.model.predict_proba(X), shares, rtol=1e-5)
    scores = trainer.evaluate(X, TARGETS[targets], "accuracy")
    assert scores["loss"] == pytest.approx(trainer.history.validation_loss[-1], rel=1e-4)
    assert scores["accuracy"] == pytest.approx(trainer.history.metrics["accuracy"][-1])


def test_every_kind_of_value_is_kept(load):
    found, expected = load("values"), values()
    assert list(found) == list(expected)
    for kind in ("plain", "not finite", "containers", "dtypes", "partial"):
        assert repr(found[kind]) == repr(expected[kind])
    for kind in ("arrays", "shapes"):
        for array, original in zip(found[kind], expected[kind], strict=True):
            assert_array_equal(array, original, strict=True)
    assert_array_equal(found["text"], expected["text"], strict=True)
    assert found["generator"].random() == expected["generator"].random()


def test_functions_are_found_by_their_names(load):
    for module, functions in load("functions").items():
        for name, function in functions.items():
            present = getattr(importlib.import_module(module), name)
            if isinstance(present, ag.Op):
                assert repr(function) == repr(present)
            else:
                assert function is present


def test_the_files_hold_every_name_that_format_1_knows():
    held = set()

    def note_name(entries):
        held.add(entries.get("known"))
        return entries

    for path in FOLDER.glob("*.safetensors"):
        with safetensors.safe_open(path, "np") as file:
            assert file.metadata()["version"] == "1"
            json.loads(file.metadata()["structure"], object_hook=note_name)
    assert held - {None} == set(json.loads((FOLDER / "names.json").read_text("utf-8"))["held"])


def test_the_two_results_of_slogdet_are_computed_together(load):
    groups = computed_together(ag.topological_order(load("graphs")["matrices"]["outputs"]))
    assert groups and all({node.op.place for node in group} == {0, 1} for group in groups.values())


def test_plain_data_of_format_1_is_read_and_left_as_it_is():
    with safetensors.safe_open(FOLDER / "graphs.safetensors", "np") as file:
        text, arrays = file.metadata()["structure"], file.get_tensors()
    data = json.loads(text)
    graphs = ag.from_data(data, arrays, custom=CUSTOM)
    assert data == json.loads(text)
    assert_as_released(SUBJECTS["graphs"][1](graphs["matrices"]), "graphs/matrices")


def test_the_names_of_abstract_classes_are_found():
    names = json.loads((FOLDER / "names.json").read_text("utf-8"))["never held"]
    data = {"records": [], "root": [{"known": name} for name in names]}
    found = ag.from_data(data, {}, nn.files.schema.KNOWN)
    assert [kind.__name__ for kind in found] == [name.removeprefix("nn.") for name in names]
