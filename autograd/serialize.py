"""Graphs as plain data: something that `json` can write, and a table of arrays.

The data is a flat list of records, each referring only to earlier ones, so depth costs no stack.
Classes and functions appear by name alone, and reading looks those names up in tables: it never
imports or runs anything that the data chooses. docs/files.md describes the records.
"""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from autograd import ops
from autograd.arrays import Array, as_array, as_dtype
from autograd.graph import Constant, Leaf, Node, Op, ancestors_first
from autograd.leaves import Placeholder, Variable, placeholder
from autograd.ops.random import RandomState

__all__ = ["from_data", "to_data"]

MAX_NESTING = 50  # of containers and objects within each other; graphs may have any depth
_OP_MODULES = ("autograd.graph", "autograd.ops.", "autograd.transforms.")
_LEAF_KINDS = {
    "placeholder": Placeholder,
    "random_state": RandomState,
    "variable": Variable,
    "constant": Constant,
}


def to_data(
    thing: Any, known: Mapping[str, Any] | None = None, custom: Any = None
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Nodes, in any nesting of lists, tuples and mappings, as JSON-able data and named arrays.

    `known` names further functions and classes that every reader will have. Instances of those
    classes and of their subclasses are stored by their attributes. Any other function or class is
    stored as a name that the reader must supply: its key in `custom`, or else its `__name__`.
    """
    writer = _Writer(_built_in() | dict(known or {}), _by_name(custom))
    root = writer.value(thing)
    return {"records": writer.records, "root": root}, writer.arrays


def from_data(
    data: Any,
    arrays: Mapping[str, Array],
    known: Mapping[str, Any] | None = None,
    custom: Any = None,
) -> Any:
    """The inverse of `to_data`. `custom` lists the user's own ops and functions, or maps names."""
    reader = _Reader(arrays, _built_in() | dict(known or {}), _by_name(custom))
    try:
        for record in data["records"]:
            reader.made.append(reader.record(record))
        for node, origin in reader.origins:
            node.origin = reader.earlier(origin, Node)
        return reader.value(data["root"])
    except _Unreadable as error:
        raise ValueError(*error.args) from None
    except Exception as error:  # ops check their parameters in many ways, or by failing on them
        cause = f"{type(error).__name__}: {error!s:.300}"
        raise ValueError(f"record {len(reader.made)} is malformed ({cause})") from error


def _built_in() -> dict[str, Any]:
    """The library's ops and their functions, by names that do not depend on their modules."""
    classes = ancestors_first([Op], lambda kind: kind.__subclasses__())
    own = {c.__name__.strip("_"): c for c in classes if c.__module__.startswith(_OP_MODULES)}
    return own | {name: value for name, value in vars(ops).items() if inspect.isfunction(value)}


def _name_of(thing: Any) -> str:
    return str(getattr(thing, "__name__", type(thing).__name__))


def _by_name(custom: Mapping[str, Any] | Iterable[Any] | None) -> dict[str, Any]:
    if isinstance(custom, Mapping):
        return dict(custom)
    return {_name_of(thing): thing for thing in custom or ()}


class _Writer:
    def __init__(self, known: dict[str, Any], custom: dict[str, Any]) -> None:
        self.records: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}
        self._known = {id(thing): name for name, thing in known.items()}
        self._classes = tuple([thing for thing in known.values() if isinstance(thing, type)])
        self._custom = custom
        self._places: dict[int, int] = {}  # from an object's id to its record
        self._alive: list[Any] = []  # so that no id is used again

    def value(self, thing: Any, depth: int = 0) -> Any:
        if depth > MAX_NESTING:
            raise ValueError(f"cannot save what holds itself, or is nested over {MAX_NESTING} deep")
        if isinstance(thing, np.generic):
            thing = thing.item()
        if isinstance(thing, float) and not math.isfinite(thing):
            return {"float": str(thing)}
        if thing is None or isinstance(thing, bool | int | float | str):
            return thing
        if isinstance(thing, Node):
            return {"record": self._graph(thing, depth)}
        if isinstance(thing, self._classes):
            return {"record": self._object(thing, depth)}
        inner = functools.partial(self.value, depth=depth + 1)
        if isinstance(thing, tuple):
            return [*map(inner, thing)]
        if isinstance(thing, list):
            return {"list": [*map(inner, thing)]}
        if isinstance(thing, Mapping):
            return {"dict": [[inner(key), inner(item)] for key, item in thing.items()]}
        if isinstance(thing, np.ndarray):
            if thing.dtype.kind in "OTU" and all(isinstance(entry, str) for entry in thing.flat):
                return {"text": [list(thing.shape), [*map(str, thing.flat)]]}
            return {"array": self._array(thing, "array")}
        if isinstance(thing, np.dtype):
            return {"dtype": as_dtype(thing).name}
        if isinstance(thing, np.random.Generator) and type(thing.bit_generator) is np.random.PCG64:
            return {"generator": thing.bit_generator.state}
        if isinstance(thing, functools.partial):
            return {"partial": inner((thing.func, thing.args, thing.keywords))}
        if isinstance(thing, np.ufunc) and vars(np).get(_name_of(thing)) is thing:
            return {"ufunc": _name_of(thing)}
        # An object that merely can be called may hold state, which a name would lose unnoticed.
        if (callable(thing) and hasattr(thing, "__name__")) or self._given_name(thing):
            return self._name(thing)
        raise TypeError(
            f"cannot save an object of type {type(thing).__name__}: turn it into arrays, lists or "
            "dicts. To store only a name for it, and pass it back when loading, give it one with "
            "custom={name: object}"
        )

    def _given_name(self, thing: Any) -> str | None:
        return next((name for name, given in self._custom.items() if given is thing), None)

    def _name(self, thing: Any) -> dict[str, str]:
        if id(thing) in self._known:
            return {"known": self._known[id(thing)]}
        name = self._given_name(thing) or _name_of(thing)
        taken = self._custom.setdefault(name, thing)
        if taken != thing and type(taken) is not thing:
            raise ValueError(
                f"two different functions or classes are called {name!r}: "
                "give each a name of its own with custom={name: function}"
            )
        return {"custom": name}

    def _array(self, array: Array, label: str) -> str:
        name = f"{len(self.arrays)}:{label}"
        self.arrays[name] = np.array(as_array(array, what="a saved array"), order="C")
        return name

    def _add(self, thing: Any, record: dict[str, Any]) -> None:
        self._places[id(thing)] = len(self.records)
        self.records.append(record)
        self._alive.append(thing)

    def _object(self, thing: Any, depth: int) -> int:
        if id(thing) not in self._places:
            state = {key: self.value(item, depth + 1) for key, item in vars(thing).items()}
            self._add(thing, {"kind": "object", "class": self._name(type(thing)), "state": state})
        return self._places[id(thing)]

    def _graph(self, root: Node, depth: int) -> int:
        places = self._places
        order = ancestors_first([root], lambda node: () if id(node) in places else node.inputs)
        for node in order:
            if id(node) not in places:
                record = self._leaf(node) if isinstance(node, Leaf) else self._node(node, depth)
                labels = {
                    "name": node.name,
                    "scope": [*node.scope] or None,
                    "weak": node.weak or None,
                }
                self._add(node, record | {k: v for k, v in labels.items() if v is not None})
        for node in order:  # a gradient may come before the node whose rule built it
            if node.origin is not None and id(node.origin) in places:
                self.records[places[id(node)]]["origin"] = places[id(node.origin)]
        return places[id(root)]

    def _node(self, node: Node, depth: int) -> dict[str, Any]:
        inputs = [self._places[id(parent)] for parent in node.inputs]
        return {"kind": "node", "op": self._object(node.op, depth), "inputs": inputs}

    def _leaf(self, leaf: Leaf) -> dict[str, Any]:
        kind = next(name for name, kind in _LEAF_KINDS.items() if isinstance(leaf, kind))
        record: dict[str, Any] = {"kind": kind, "dtype": leaf.dtype.name}
        if not isinstance(leaf, Variable | Constant):
            return record | {"shape": [None if n is None else int(n) for n in leaf.shape]}
        value = leaf.value
        # Scalars go inline: a long graph has one for every other node.
        stored = {"array": self._array(value, leaf.name or kind)} if leaf.shape else value[()]
        record["value"] = stored if leaf.shape else self.value(stored)
        flag = "trainable" if isinstance(leaf, Variable) else "literal"
        return record | {flag: bool(getattr(leaf, flag))}


class _Unreadable(Exception):
    """A fault whose message needs no more explaining."""


class _Reader:
    def __init__(
        self, arrays: Mapping[str, Array], known: dict[str, Any], custom: dict[str, Any]
    ) -> None:
        self.made: list[Any] = []
        self.origins: list[tuple[Node, Any]] = []
        self._arrays, self._known, self._custom = dict(arrays), known, custom
        self._classes = tuple([thing for thing in known.values() if isinstance(thing, type)])

    def earlier(self, place: Any, kind: type = object) -> Any:
        if not 0 <= place < len(self.made) or not isinstance(self.made[place], kind):
            raise ValueError(f"{place} is not the number of an earlier {kind.__name__}")
        return self.made[place]

    def record(self, record: dict[str, Any]) -> Any:
        if record["kind"] == "object":
            return self._object(record)
        if record["kind"] == "node":
            inputs = tuple([self.earlier(place, Node) for place in record["inputs"]])
            node = Node(self.earlier(record["op"], Op), inputs)
        else:
            node = self._leaf(record)
        node.name, node.scope = record.get("name"), tuple(record.get("scope", ()))
        if not all(isinstance(text, str) for text in (node.name or "", *node.scope)):
            raise TypeError("names and scopes are text")
        node.weak = bool(record.get("weak"))
        if "origin" in record:
            self.origins.append((node, record["origin"]))
        return node

    def _leaf(self, record: dict[str, Any]) -> Leaf:
        kind, dtype = _LEAF_KINDS[record["kind"]], as_dtype(str(record["dtype"]))
        if kind is Placeholder:
            if len(record["shape"]) > 64 or math.prod(n or 1 for n in record["shape"]) > 2**48:
                raise ValueError("no array can have a shape that large")
            return placeholder(record["shape"], dtype)
        stored = self.value(record["value"])
        if not isinstance(stored, np.ndarray | int | float):
            raise TypeError(f"a leaf's value is a number or an array, not {type(stored).__name__}")
        value = np.asarray(stored, dtype)
        if kind is Constant:
            return Constant(value, literal=bool(record["literal"]))
        leaf: Leaf = kind(value, None, bool(record["trainable"]) and dtype.kind == "f")
        return leaf

    def _object(self, record: dict[str, Any]) -> Any:
        found = self.value(record["class"])
        kind: Any = found if isinstance(found, type) else type(found)  # an instance will do
        if not issubclass(kind, self._classes):
            raise _Unreadable(f"{record['class']} must be a class of ops or layers, not {found!r}")
        thing = object.__new__(kind)
        for key, item in record["state"].items():
            if key.startswith("__") or inspect.isfunction(getattr(kind, key, None)):
                raise ValueError(f"{key} is not an attribute that {kind.__name__} can have")
            vars(thing)[key] = self.value(item)
        return thing

    def value(self, data: Any, depth: int = 0) -> Any:
        if depth > MAX_NESTING:
            raise _Unreadable(f"values are nested more than {MAX_NESTING} deep")
        if isinstance(data, list):
            return tuple([self.value(item, depth + 1) for item in data])
        if not isinstance(data, dict):
            return data
        ((tag, body),) = data.items()
        match tag:
            case "record":
                return self.earlier(body)
            case "list":
                return [self.value(item, depth + 1) for item in body]
            case "dict":
                return {self.value(k, depth + 1): self.value(v, depth + 1) for k, v in body}
            case "array":  # each is used once, so a small file cannot ask for much memory
                return np.array(as_array(self._arrays.pop(body)), order="C")
            case "text":  # as objects: a fixed width would multiply the longest entry's size
                return np.array([*map(str, body[1])], object).reshape(body[0])
            case "float":
                return float(body)
            case "dtype":
                return as_dtype(str(body))
            case "generator":
                generator = np.random.Generator(np.random.PCG64(0))
                generator.bit_generator.state = body
                return generator
            case "partial":
                function, arguments, keywords = self.value(body, depth + 1)
                return functools.partial(function, *arguments, **keywords)
            case "ufunc" if isinstance(vars(np).get(body), np.ufunc):
                return vars(np)[body]
            case "known" if body in self._known:
                return self._known[body]
            case "custom" if body in self._custom:
                return self._custom[body]
            case "custom":
                raise _Unreadable(
                    f"it uses {body!r:.80}, which is not part of the library: "
                    f"pass it back with custom={{{body!r:.80}: ...}}"
                )
        raise _Unreadable(f"it uses {tag!s:.20} {body!r:.80}, which this release does not have")
