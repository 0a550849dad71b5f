"""From records to things."""

from __future__ import annotations

import collections
import enum
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from autograd.core.arrays import Array, DType, as_dtype
from autograd.core.leaves import Placeholder, placeholder
from autograd.files import format_1, rules, schema
from autograd.files.captured import captured_variables
from autograd.graph import Constant, Node, Op


def from_data(
    data: Any,
    arrays: Mapping[str, Array],
    known: Mapping[str, Any] | None = None,
    custom: Any = None,
) -> Any:
    """The inverse of `to_data`. `custom` lists the user's own ops and functions, or maps names."""
    names = rules.Names(known, custom)
    reader = _Reader(arrays, names)
    try:
        if "version" not in data:
            data = format_1.upgraded(data, names)
        elif data["version"] != schema.VERSION:
            raise _missing("format", data["version"])
        for record in data["records"]:
            reader.made.append(reader.record(record))
        for node, origin in reader.origins:
            node.origin = reader.earlier(origin, Node)
        for name in data["capturing"]:
            reader.check_captures_nothing(name)
        return reader.value(data["root"])
    except _Unreadable as error:
        raise ValueError(*error.args) from None
    except (MemoryError, OSError):  # no fault of the data
        raise
    except Exception as error:  # ops check their parameters in many ways, or by failing on them
        cause = f"{type(error).__name__}: {error!s:.300}"
        raise ValueError(f"record {len(reader.made)} is malformed ({cause})") from error


class _Unreadable(Exception):
    """A fault whose message needs no more explaining."""


class _Reader:
    def __init__(self, arrays: Mapping[str, Array], names: rules.Names) -> None:
        self.made: list[Any] = []
        self.origins: list[tuple[Node, Any]] = []
        self._names = names
        self._arrays, self._unused = arrays, {*arrays}

    # Records

    def earlier(self, place: Any, kind: type = object) -> Any:
        if not 0 <= place < len(self.made) or not isinstance(self.made[place], kind):
            raise ValueError(f"{place} is not the number of an earlier {kind.__name__}")
        return self.made[place]

    def record(self, record: dict[str, Any]) -> Any:
        if record["kind"] == "value":
            return self.value(record["value"])
        if record["kind"] == "object":
            kind = self._class(record["class"], self._names.classes, "ops or layers")
            state = {name: self.value(item) for name, item in record["state"].items()}
            return self._names.layout(kind).instance(state)
        if record["kind"] == "node":
            inputs = tuple([self.earlier(place, Node) for place in record["inputs"]])
            op = self.earlier(record["op"], Op)
            schema.check_inputs(op, inputs)
            node = Node(op, inputs)
        else:
            node = self._leaf(record)
        node.name, node.scope = record.get("name"), tuple(record.get("scope", ()))
        rules.check_labels(node)
        node.weak = bool(record.get("weak"))
        if "origin" in record:
            self.origins.append((node, record["origin"]))
        return node

    def _leaf(self, record: dict[str, Any]) -> Any:
        kind, dtype = rules.LEAF_KINDS[record["kind"]], as_dtype(str(record["dtype"]))
        if kind is Placeholder:
            rules.check_placeholder_shape(record["shape"])
            return placeholder(record["shape"], dtype)
        flag = bool(
            record["literal"] if kind is Constant else record["trainable"] and dtype.kind == "f"
        )
        match record["value"]:
            case {"same_as": place} if kind is Constant:
                value = self.earlier(place, Constant).value
            case {"array": name}:
                value = self._array(name, copy=None)  # the leaf will make its own
            case stored if isinstance(number := self.value(stored), int | float):
                value = np.asarray(number, dtype)
            case stored:
                raise TypeError(f"a leaf's value is a number or an array, not {stored!r:.80}")
        if value.dtype != dtype:
            raise TypeError(f"a leaf of {dtype} has a value of {value.dtype}")
        return kind(value, None, flag)

    # Values

    def value(self, data: Any, depth: int = 0) -> Any:
        if depth > rules.MAX_NESTING:
            raise _Unreadable(f"values are nested more than {rules.MAX_NESTING} deep")
        if isinstance(data, list):
            return tuple(self._items(data, depth))
        if not isinstance(data, dict):
            return data
        ((tag, body),) = data.items()
        match tag:
            case "record":
                return self.earlier(body)
            case "known" | "custom" | "ufunc":
                return self._named(tag, body)
            case "int":
                return int(body, 16)
            case "float":
                return float(body)
            case "scalar":
                return np.frombuffer(bytes.fromhex(body[1]), _dtype(body[0])).reshape(())[()]
            case "dtype":
                return _dtype(body)
            case "list":
                return self._items(body, depth)
            case "packed":
                container, numbers, name = body
                array = self._array(name).ravel()
                items = list(array) if numbers == "numpy" else array.tolist()
                return tuple(items) if container == "tuple" else items
            case "named_tuple":
                return self._named_tuple_class(body[0], body[1])._make(self._items(body[2], depth))
            case _ if tag in rules.MAPPINGS:
                return rules.MAPPINGS[tag](self._dict(body, depth))
            case "default_dict":
                factory = self.value(body[0], depth + 1)
                return collections.defaultdict(factory, self._dict(body[1], depth))
            case "array":
                return self._array(body)
            case "bytes":
                return self._array(body[1]).view(_dtype(body[0])).squeeze(-1)
            case "entries" if body[0] in ("O", "T"):
                entries = self._items(body[2], depth)
                return np.fromiter(entries, object).astype(body[0]).reshape(body[1])
            case "generator":
                return _generator(body, self.value(body["seeds"], depth))
            case "member":
                return self._class(body[0], enum.Enum, "enum members")(
                    self.value(body[1], depth + 1)
                )
            case "partial":
                function, arguments, keywords = self.value(body, depth + 1)
                return functools.partial(function, *arguments, **keywords)
        raise _missing(tag, body)

    def _items(self, items: list[Any], depth: int) -> list[Any]:
        return [self.value(item, depth + 1) for item in items]

    def _dict(self, pairs: list[Any], depth: int) -> dict[Any, Any]:
        return {self.value(key, depth + 1): self.value(item, depth + 1) for key, item in pairs}

    def _array(self, name: str, copy: bool | None = True) -> Array:
        self._unused.remove(name)  # each is taken once, so small data cannot ask for much memory
        return np.array(self._arrays[name], order="C", copy=copy)

    # Names

    def _named(self, tag: str, name: str) -> Any:
        if tag == "ufunc" and isinstance(vars(np).get(name), np.ufunc):
            return vars(np)[name]
        if tag == "known" and name in self._names.known:
            return self._names.known[name]
        if tag != "custom":
            raise _missing(tag, name)
        if name not in self._names.custom:
            raise _Unreadable(
                f"it uses {name!r:.80}, which is not part of the library: "
                f"pass it back with custom={{{name!r:.80}: ...}}"
            )
        return self._names.custom[name]

    def check_captures_nothing(self, name: str) -> None:
        """Code that read the saved variables would go on reading others, unnoticed."""
        for variable in captured_variables(self._names.custom.get(name), self._names):
            raise _Unreadable(
                f"{name!r} read variables that are in the file, but now reads {variable}, which is "
                "not the loaded one. Delete that name before loading, and assign the loaded thing "
                "to it afterwards"
            )

    def _class(self, data: Any, bases: type | tuple[type, ...], what: str) -> Any:
        found = self.value(data)
        kind = found if isinstance(found, type) else type(found)  # an instance will do
        if not issubclass(kind, bases):
            raise _Unreadable(f"{data} must be a class of {what}, not {kind.__name__}")
        return kind

    def _named_tuple_class(self, label: Any, fields: list[str]) -> Any:
        """A bare name stands for a class with nothing but fields, which need not be passed."""
        if isinstance(label, str):
            if label not in self._names.custom:
                return rules.named_tuple_class(label, tuple(fields))
            label = {"custom": label}
        kind = self._class(label, tuple, "named tuples")
        if getattr(kind, "_fields", None) != tuple(fields):
            raise _Unreadable(f"{kind.__name__} was saved with other fields: {fields!r:.200}")
        return kind


def _missing(tag: str, body: Any) -> _Unreadable:
    return _Unreadable(f"it uses {tag!s:.20} {body!r:.80}, which this release does not have")


def _dtype(code: Any) -> DType:
    return rules.portable(np.dtype(str(code)))


def _generator(state: Any, seeds: Any) -> np.random.Generator:
    entropy, key, children = seeds or (0, (), 0)
    sequence = np.random.SeedSequence(entropy, spawn_key=key, n_children_spawned=children)
    generator = np.random.Generator(np.random.PCG64(sequence))
    generator.bit_generator.state = state
    return generator
