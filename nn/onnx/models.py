"""The inputs and outputs that a model, an estimator or a pipeline has in a file."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import autograd as ag
from nn.data import inputs, labels, nested
from nn.layers.activations import PReLU
from nn.layers.basic import Dense, Dropout, LayerNorm, RadialBasis
from nn.layers.batch_norm import BatchNorm
from nn.layers.encoding import Standardize
from nn.layers.models import Sequential
from nn.layers.module import Module
from nn.onnx.scalers import transformed
from nn.onnx.tables import RawInputs
from nn.outputs.classes import all_class_numbers, where_possible
from nn.outputs.kinds import as_probabilities, read


def is_model(thing: Any) -> bool:
    return isinstance(thing, Module) or hasattr(type(thing), "model_") or _is_pipeline(thing)


def _is_pipeline(thing: Any) -> bool:
    return any(base.__module__ == "sklearn.pipeline" for base in type(thing).__mro__) and hasattr(
        thing, "steps"
    )


class ModelGraph:
    """`outputs` by name, computed from `raw`. Those in `classes` give places in those arrays."""

    def __init__(
        self, thing: Any, probabilities: bool, label: bool | None, row_shape: Any, example: Any
    ) -> None:
        steps, last = list[Any](), thing
        while _is_pipeline(last):
            steps, last = steps + [step for _, step in last.steps[:-1]], last.steps[-1][1]
        if not is_model(last):
            raise TypeError(f"a pipeline must end in one of nn.estimators, not in {last!r:.80}")
        estimator = None if isinstance(last, Module) else last
        model = last if estimator is None else estimator.model_
        if steps := [step for step in steps if step not in (None, "passthrough")]:
            x = ag.placeholder((None, steps[0].n_features_in_), model.dtype or "float64", "x")
            self.raw, prepared = RawInputs(x), ag.cast(x, "float64")
            for step in steps:
                prepared = transformed(step, prepared)
        else:
            self.raw = RawInputs(_placeholders(model, row_shape, example))
            prepared = self.raw.tree
        try:
            output = model(prepared, training=False)
        except ag.ShapeError as error:
            error.add_note("Tell to_onnx what the model takes, by row_shape= or example=.")
            raise

        self.outputs: list[tuple[str, ag.Node]] = []
        self.classes: dict[int, Any] = {}  # by position in `outputs`
        classes = getattr(estimator, "classes_", None) if estimator else model.classes
        if estimator is None:
            own = [nested.part_at(classes, path) for path in nested.paths(output)]
            is_named = any(isinstance(x, np.ndarray) and labels.names_in(x) for x in own)
            label = is_named if label is None else label
            self._add(output, "output")
            self._add(_probabilities(output) if probabilities else None, "probabilities")
            self._add(all_class_numbers(output, classes) if label else None, "label", classes)
        else:
            nodes = estimator.output_nodes(output)
            for name, wanted in [
                ("output", True),
                ("probabilities", probabilities),
                ("label", label),
            ]:
                if wanted and name not in nodes:
                    raise TypeError(f"a regressor has no {name}")
                self._add(
                    nodes[name] if wanted else None, name, classes if name == "label" else None
                )

        for x in self.raw.fed:  # the two kinds share their names, and an output's never changes
            if any(x.name == name for name, _ in self.outputs):
                x.name = f"x.{x.name}"

        self.metadata: dict[str, str] = {}
        named = getattr(steps[0] if steps else last, "feature_names_in_", None)
        columns = list((() if steps else model.columns or ()) if named is None else named)
        if columns and not inputs.readers_in(model):
            self.metadata["columns"] = json.dumps(columns)
        if isinstance(classes, np.ndarray | list | tuple | dict):
            listed = ag.trees.map_leaves(lambda x: np.asarray(x).tolist(), classes)
            self.metadata["classes"] = json.dumps(listed, default=str)

    def _add(self, nodes: Any, name: str, classes: Any = None) -> None:
        for path, node in zip(nested.paths(nodes), ag.trees.leaves(nodes), strict=True):
            own = inputs.name_at(path, "output")
            if np.ndim(listed := nested.part_at(classes, path)) == 1:
                self.classes[len(self.outputs)] = listed
            self.outputs.append((own if name == "output" else f"{own}." * bool(path) + name, node))


def _probabilities(outputs: Any) -> Any:
    def of_one(output: ag.Node, path: tuple[Any, ...]) -> ag.Node:
        if output.ndim > 1 and output.shape[-1] is None and read(output).kind is None:
            raise ValueError(
                "probabilities are a sigmoid for one output unit and a softmax for more, but the "
                f"width of {output} is unknown: give row_shape"
            )
        return as_probabilities(output)

    return where_possible(of_one, outputs)


def _placeholders(model: Module, row_shape: Any, example: Any) -> Any:
    """As the user says; else what the first layers take; else what the model was trained on."""
    keeps_integers = inputs.keeps_integers(model)
    if example is not None:
        if row_shape is not None:
            raise TypeError("give either an example or row_shape")
        example = nested.map_parts(_as_array, inputs.arranged(example, model), "the example")
    else:
        example = inputs.like_training(model)
        shape = _width_taken(model) if row_shape is None else row_shape
        if row_shape is not None and nested.is_several(example):
            raise TypeError("row_shape is for a model with one array as input: give an example")
        if example is None or (shape is not None and not nested.is_several(example)):
            ids = keeps_integers and (example is None or example.dtype.kind in "iu")
            sizes = tuple(shape) if isinstance(shape, Iterable) else (shape,)
            return ag.placeholder((None, *sizes), "int64" if ids else model.dtype or "float64", "x")
    wide = ag.trees.map_leaves(lambda x: x[:0].astype("int64") if _is_ids(x) else x, example)
    return ag.trees.map_leaves(_with_free_sizes, inputs.placeholders_for(model, wide))


def _with_free_sizes(x: ag.Node) -> ag.Node:
    return ag.placeholder([size or None for size in x.shape], x.dtype, x.name)


def _as_array(part: Any, name: str) -> ag.Array:
    return ag.as_array(part, what=name)


def _is_ids(array: ag.Array) -> bool:
    return array.dtype.kind in "iu" and array.dtype.itemsize < 8 and array.ndim > 0


def _width_taken(model: Module) -> ag.Shape | None:
    for layer in _layers(model):
        if isinstance(layer, Dense | RadialBasis):
            return layer.weight.shape[:1]
        if isinstance(layer, LayerNorm) or (
            isinstance(layer, BatchNorm) and model.trained_inputs is None
        ):
            return layer.scale.shape
        if isinstance(layer, Standardize):
            if layer.mean.shape:  # one made from a vector fits rows of any shape
                return layer.mean.shape
        elif not isinstance(layer, Dropout | PReLU):
            break
    return None


def _layers(model: Any) -> Iterator[Any]:
    if isinstance(model, Sequential):
        for layer in model.layers:
            yield from _layers(layer)
    else:
        yield model
