"""From things to records. A value goes by its exact type: a subclass would load as another."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from autograd.core.arrays import Array
from autograd.core.leaves import Variable
from autograd.core.shapes import Fed
from autograd.core.walks import ancestors_first
from autograd.files import rules, schema
from autograd.files.captured import captured_variables
from autograd.graph import Constant, Leaf, Node

_LONG = 100  # from this length on, a list of numbers of one type goes in an array
_MAPPING_TAGS: dict[type, str] = {kind: tag for tag, kind in rules.MAPPINGS.items()}


def to_data(
    thing: Any, known: Mapping[str, Any] | None = None, custom: Any = None, *, copy: bool = True
) -> tuple[dict[str, Any], dict[str, Array]]:
    """Nodes, in any nesting of lists, tuples and dicts, as JSON-able data and named arrays.

    `known` names further functions, and the `Form`s of further classes, that every reader will
    have. Any other function or class is stored as a name that the reader must supply: its key in
    `custom`, or else its `__name__`.
    Without `copy`, the arrays are views, in any layout, that change with the variables.
    """
    writer = _Writer(rules.Names(known, custom))
    root = writer.value(thing)
    writer.note_origins()
    data = {"version": schema.VERSION, "records": writer.records, "root": root}
    arrays = {name: np.array(x, order="C") if copy else x for name, x in writer.arrays.items()}
    return data | {"capturing": writer.capturing()}, arrays


class _Writer:
    def __init__(self, names: rules.Names) -> None:
        self.records: list[dict[str, Any]] = []
        self.arrays: dict[str, Array] = {}
        self._names = names
        self._things: list[Any] = []  # one for each record, kept so that no id is used again
        self._places: dict[int, int] = {}  # from a thing's id to its record
        self._constants: dict[int, int] = {}  # from an array's id to its first constant's record
        self._named: dict[str, Any] = {}  # what is stored as a name only
        self._held: set[int] = set()  # the ids of nodes that a reader can get at

    def note_origins(self) -> None:
        """Last of all, as a gradient may come before the node whose rule built it."""
        for thing, record in zip(self._things, self.records, strict=True):
            if isinstance(thing, Node) and id(thing.origin) in self._places:
                record["origin"] = self._places[id(thing.origin)]

    def capturing(self) -> list[str]:
        """The names of the code that reads saved variables. Raises if any reads one that is not."""
        found = {name: captured_variables(code, self._names) for name, code in self._named.items()}
        for name, variables in found.items():
            for variable in variables:
                if id(variable) not in self._held:
                    raise ValueError(
                        f"cannot save {name!r}: only its name is stored, which would lose the "
                        f"trainable {variable} that it reads. Keep that in an attribute of a "
                        "module, pass it in with functools.partial(function, name=variable), or "
                        "freeze it if it is not meant to learn"
                    )
        return [name for name, variables in found.items() if variables]

    # Values

    def value(self, thing: Any, depth: int = 0) -> Any:
        if depth > rules.MAX_NESTING:
            raise ValueError(
                f"cannot save what holds itself, or is nested over {rules.MAX_NESTING} deep"
            )
        kind = type(thing)
        if thing is None or kind is bool or kind is str:
            return thing
        if kind is int or kind is Fed:  # Python limits the decimal digits that it will read
            return int(thing) if thing.bit_length() <= 64 else {"int": hex(thing)}
        if kind is float:
            return thing if math.isfinite(thing) else {"float": str(thing)}
        if kind is tuple:
            return self._packed(thing, "tuple") or self._items(thing, depth)
        if isinstance(thing, Node):
            return {"record": self._graph(thing, depth)}
        if isinstance(thing, self._names.classes):
            return {"record": self._object(thing, depth)}
        if id(thing) not in self._places:
            contents = self._mutable(thing, depth)
            if contents is None:
                return self._immutable(thing, depth)
            self._add(thing, {"kind": "value", "value": contents})
        return {"record": self._places[id(thing)]}

    def _items(self, items: Any, depth: int) -> list[Any]:
        return [self.value(item, depth + 1) for item in items]

    def _packed(self, items: list[Any] | tuple[Any, ...], container: str) -> dict[str, Any] | None:
        if len(items) < _LONG or len({*map(type, items)}) > 1:
            return None
        kind = type(items[0])
        is_numpy = issubclass(kind, np.generic) and np.dtype(kind) in schema.TABLE_DTYPES
        if is_numpy or kind in (bool, int, float):
            with contextlib.suppress(OverflowError):  # an int past 64 bits
                name = self._table_entry(np.fromiter(items, kind, len(items)), container)
                return {"packed": [container, "numpy" if is_numpy else "python", name]}
        return None

    def _mutable(self, thing: Any, depth: int) -> dict[str, Any] | None:
        """The contents of what can change. It gets a record, so that its holders share it."""
        kind = type(thing)
        if kind is list:
            return self._packed(thing, "list") or {"list": self._items(thing, depth)}
        if kind in _MAPPING_TAGS:
            return {_MAPPING_TAGS[kind]: self._pairs(thing, depth)}
        if kind is collections.defaultdict:
            factory = self.value(thing.default_factory, depth + 1)
            return {"default_dict": [factory, self._pairs(thing, depth)]}
        if kind is np.ndarray or kind is np.memmap:
            return self._array(np.asarray(thing), depth)
        if kind is np.random.Generator and type(thing.bit_generator) is np.random.PCG64:
            origin: Any = thing.bit_generator.seed_seq  # what `spawn` draws on
            seeds = origin and (origin.entropy, origin.spawn_key, origin.n_children_spawned)
            return {"generator": thing.bit_generator.state | {"seeds": self.value(seeds, depth)}}
        return None

    def _pairs(self, mapping: Mapping[Any, Any], depth: int) -> list[Any]:
        # A variable that is only a key, as in an optimiser's state, cannot be found again.
        unheld = [id(key) for key in mapping if id(key) not in self._held]
        keys = self._items(mapping, depth)
        self._held.difference_update(unheld)
        return [[*pair] for pair in zip(keys, self._items(mapping.values(), depth), strict=True)]

    def _array(self, array: Array, depth: int) -> dict[str, Any]:
        if array.dtype in schema.TABLE_DTYPES:
            return {"array": self._table_entry(array, "array")}
        if array.dtype in (np.dtype("O"), np.dtype("T")):
            return {"entries": [array.dtype.char, [*array.shape], self._items(array.flat, depth)]}
        code = rules.portable(array.dtype).str
        return {"bytes": [code, self._table_entry(array[..., None].view(np.uint8), "bytes")]}

    def _table_entry(self, array: Array, label: str) -> str:
        name = f"{len(self.arrays)}:{label:.200}"
        self.arrays[name] = array
        return name

    def _immutable(self, thing: Any, depth: int) -> dict[str, Any]:
        kind = type(thing)
        if isinstance(thing, enum.Enum):
            return {"member": [self._name(kind), self.value(thing.value, depth + 1)]}
        if isinstance(thing, np.generic) and kind is thing.dtype.type:
            array = np.asarray(thing)
            return {"scalar": [rules.portable(array.dtype).str, array.tobytes().hex()]}
        if isinstance(thing, np.dtype):
            return {"dtype": rules.portable(thing).str}
        if isinstance(thing, tuple) and hasattr(kind, "_fields") and not _attributes(thing):
            label = kind.__name__ if _has_only_fields(kind) else self._name(kind)
            return {"named_tuple": [label, [*kind._fields], self._items(thing, depth)]}
        if kind is functools.partial and not _attributes(thing):
            return {"partial": self.value((thing.func, thing.args, thing.keywords), depth + 1)}
        if isinstance(thing, np.ufunc) and vars(np).get(rules.name_of(thing)) is thing:
            return {"ufunc": rules.name_of(thing)}
        # An object that can be called, or is bound to a method, may hold what a name would lose.
        holds_state = inspect.ismethod(thing) and not isinstance(thing.__self__, type)
        is_code = callable(thing) and hasattr(thing, "__name__") and not holds_state
        if is_code or self._given_name(thing):
            return self._name(thing)
        raise TypeError(
            f"cannot save an object of type {kind.__name__}: turn it into plain arrays, lists or "
            "dicts. To store only a name for it, and pass it back when loading, give it one with "
            "custom={name: object}"
        )

    # Names

    def _given_name(self, thing: Any) -> str | None:
        for name, given in self._names.custom.items():
            if given is thing or (inspect.ismethod(given) and given == thing):
                return name
        return None

    def _name(self, thing: Any) -> dict[str, str]:
        if id(thing) in self._names.known_by_id:
            return {"known": self._names.known_by_id[id(thing)]}
        name = self._given_name(thing) or rules.name_of(thing)
        rules.claim_name(self._names.custom, name, thing)
        self._named[name] = thing
        return {"custom": name}

    # Records

    def _add(self, thing: Any, record: dict[str, Any]) -> None:
        self._places[id(thing)] = len(self.records)
        self.records.append(record)
        self._things.append(thing)

    def _object(self, thing: Any, depth: int) -> int:
        if id(thing) not in self._places:
            kind, state = type(thing), {}
            if isinstance(thing, list | tuple | dict | set | str | int | float):
                raise TypeError(f"cannot save a {kind.__name__}: keep its items in an attribute")
            for name, item in self._names.layout(kind).state_of(thing).items():
                try:
                    state[name] = self.value(item, depth + 1)
                except TypeError as error:
                    error.add_note(f"in the attribute {name.lstrip('.')} of a {kind.__name__}")
                    raise
            self._add(thing, {"kind": "object", "class": self._name(kind), "state": state})
        return self._places[id(thing)]

    def _graph(self, root: Node, depth: int) -> int:
        places = self._places
        self._held.add(id(root))
        for node in ancestors_first([root], lambda node: () if id(node) in places else node.inputs):
            if id(node) in places:
                continue
            if not type(node).__module__.startswith("autograd."):
                raise TypeError(f"cannot save {node}: it would not load as a {type(node).__name__}")
            rules.check_labels(node)
            record = self._leaf(node) if isinstance(node, Leaf) else self._node(node, depth)
            labels = {"name": node.name, "scope": [*node.scope] or None, "weak": node.weak or None}
            self._add(node, record | {k: v for k, v in labels.items() if v is not None})
        return places[id(root)]

    def _node(self, node: Node, depth: int) -> dict[str, Any]:
        self._held.update(map(id, node.inputs))
        inputs = [self._places[id(parent)] for parent in node.inputs]
        op = self._object(node.op, depth)
        schema.check_inputs(node.op, node.inputs)
        return {"kind": "node", "op": op, "inputs": inputs}

    def _leaf(self, leaf: Leaf) -> dict[str, Any]:
        kind = next(name for name, kind in rules.LEAF_KINDS.items() if isinstance(leaf, kind))
        record: dict[str, Any] = {"kind": kind, "dtype": leaf.dtype.name}
        if isinstance(leaf, Variable):
            value, record["trainable"] = leaf.storage, bool(leaf.trainable)
        elif isinstance(leaf, Constant):
            value, record["literal"] = leaf.value, bool(leaf.literal)
        else:
            rules.check_placeholder_shape(leaf.shape)
            return record | {"shape": [None if n is None else int(n) for n in leaf.shape]}
        if not leaf.shape:  # scalars go inline: a long graph has one for every other node
            return record | {"value": self.value(value.item())}
        if isinstance(leaf, Constant):
            first = self._constants.setdefault(id(value), len(self.records))
            if first != len(self.records):
                return record | {"value": {"same_as": first}}
        return record | {"value": {"array": self._table_entry(value, leaf.name or kind)}}


def _attributes(thing: Any) -> list[str]:
    """The names that were set on an instance, other than those that `functools.wraps` copies."""
    return [name for name in getattr(thing, "__dict__", ()) if not name.startswith("__")]


def _has_only_fields(kind: Any) -> bool:
    """Whether a named tuple's class adds no method, property or constant to its fields."""
    added = vars(kind).keys() - vars(rules.named_tuple_class(kind.__name__, kind._fields)).keys()
    added -= {"__annotate_func__"}  # where Python 3.14 keeps the types of the fields
    descriptive = all(name.startswith("__") and not callable(vars(kind)[name]) for name in added)
    return descriptive and kind.__bases__ == (tuple,)
