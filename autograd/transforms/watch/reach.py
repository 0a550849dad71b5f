"""A walk over all that a trace could read, which states the conditions for it to be unchanged."""

from __future__ import annotations

import array
import collections
import contextlib
import copy
import gc
import operator
import os
import random
import sys
import types
import weakref
from collections.abc import Iterable, Iterator, KeysView, Sequence, ValuesView
from contextvars import ContextVar
from typing import Any

import numpy as np

from autograd import trees
from autograd.core.leaves import Variable
from autograd.core.objects import (
    WRAPPERS,
    instance_dict,
    unwrapped,
)
from autograd.core.walks import topological_order
from autograd.function import Function
from autograd.graph import Node, Op
from autograd.transforms.watch.attributes import GENERATORS, Attributes
from autograd.transforms.watch.conditions import PLAIN, Conditions
from autograd.transforms.watch.owners import (
    is_users,
    module_of,
    package_of,
)
from autograd.transforms.watch.reads import Reads, calls_append, reads_of

_COLLECTIONS = (list, set, collections.deque, KeysView, ValuesView)
_READING_ANYTHING = {"eval": eval, "exec": exec, "globals": globals}
_ENVIRONMENT = {"environ", "environb", "expandvars", "getenv", "getenvb"}


class Reach:
    """Walks from `roots`, through the user's code and the data that it names."""

    def __init__(
        self,
        roots: Sequence[Any],
        names: Iterable[str],
        records: Iterable[str],
        conditions: Conditions,
    ) -> None:
        self.conditions = conditions
        self.generators: list[Any] = []
        self.reads = Reads(attributes=set(names))  # of all the user's code
        self._has_iterator = False
        self._own_packages = {
            package_of(module_of(unwrapped(root))) for root in roots if callable(root)
        }
        self._seen: dict[int, Any] = {}
        self._nodes: list[Node] = []
        self._pending = list(roots)
        of_first = {(id(root), name) for root in roots[:1] for name in records}
        self._holders = Attributes(self.reads, of_first, conditions, self._watch, self._is_users)

        known = None
        while known != self._progress():
            known = self._progress()
            self._holders.read_again()
            while self._pending:
                self._visit(self._pending.pop())
        self._holders.finish()
        del self._holders  # it refers back, and the cycle would keep all that was seen alive
        self._watch_variables()
        self._watch_environment()
        takes_an_item = self._has_iterator and "next" in self.reads.globals
        if takes_an_item or not self._seen.keys().isdisjoint(map(id, _READING_ANYTHING.values())):
            self.conditions.add("False")  # there is no telling, so every call is traced

    def _progress(self) -> tuple[int, ...]:
        return len(self._seen), len(self._pending), len(self._holders.named_by_libraries)

    def _is_users(self, module: str) -> bool:
        return is_users(module, self._own_packages)

    def _watch(self, expression: str, value: Any, within: Any = None) -> None:
        if isinstance(value, types.ModuleType) and not self._is_users(value.__name__):
            self._pending.append(value)  # a function that names only `np` must cost nothing
            return
        self.conditions.stays(expression, value, within)
        if isinstance(value, types.FunctionType) and self._is_users(module_of(value)):
            # A notebook's autoreload gives functions new code in place.
            self.conditions.stays(f"{self.conditions.name(value)}.__code__", value.__code__)
        self._pending.append(value)

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if kind in PLAIN or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, Node):
            self._nodes.append(value)
        elif isinstance(value, Function):  # called in a trace, it gives numbers
            self.reads.variable_values = True
            self._pending += trees.leaves(value.outputs)
        elif isinstance(value, GENERATORS):
            self.generators.append(value)
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind in (operator.attrgetter, operator.methodcaller):
            self._visit_getter(value)
        elif kind is np.ufunc:  # one from `np.frompyfunc` holds a function, under no name
            self._pending += filter(callable, gc.get_referents(value))
        elif kind in WRAPPERS:
            self._pending += [getattr(value, name) for name in WRAPPERS[kind]]
        elif isinstance(value, type):
            self._holders.constructed.update(value.__mro__)
            self._holders.add_class(value)
        elif isinstance(value, types.ModuleType):
            if self._is_users(value.__name__):
                self._holders.add(value)
            elif value in (random, np.random):
                self.reads.globals.add("random")
        elif package_of(module_of(kind)) == "pandas" and hasattr(kind, "equals"):
            table = self.conditions.name(value)
            self.conditions.add(f"{table}.equals({self.conditions.name(copy.deepcopy(value))})")
        else:
            self._visit_contents(value)
            self._visit_object(value)

    def _visit_function(self, function: types.FunctionType) -> None:
        reads, name = reads_of(function.__code__), self.conditions.name
        cells = {}
        for variable, cell in zip(
            function.__code__.co_freevars, function.__closure__ or (), strict=True
        ):
            with contextlib.suppress(ValueError):  # not yet assigned
                cells[variable] = cell, cell.cell_contents
        if not self._is_users(module_of(function)):
            self._pending += [value for _, value in cells.values()]  # as `grad` holds its function
            return
        self.reads.include(reads)
        built_in = reads.globals - function.__globals__.keys()
        self._pending += [x for key, x in _READING_ANYTHING.items() if key in built_in]
        for variable, (cell, value) in cells.items():
            if variable in reads.cells - {"__class__"} or calls_append(
                reads.appended, variable, value
            ):
                self._watch(f"{name(cell)}.cell_contents", value)
        for variable in sorted((reads.globals | reads.appended) & function.__globals__.keys()):
            value = function.__globals__[variable]
            if variable in reads.globals or calls_append(reads.appended, variable, value):
                self._watch(f"{name(function.__globals__)}[{variable!r}]", value)
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                self._watch(f"{name(function)}.{defaults}", getattr(function, defaults))
        for module in reads.imports:
            self._visit_import(module, function.__globals__.get("__package__") or "")
        if vars(function):
            self._holders.add(function)

    def _visit_getter(self, getter: Any) -> None:
        """It shows the names that it reads, and the arguments that it passes, only to pickle."""
        make, arguments = getter.__reduce__()
        self._pending += [make, arguments]
        for path in [*arguments, *getattr(make, "args", ())]:
            self.reads.attributes.update(path.split(".") if isinstance(path, str) else ())

    def _visit_import(self, module: str, package: str) -> None:
        meanings = {module, package_of(module), f"{package}.{module}".strip(".")}
        self._pending += [sys.modules[name] for name in meanings if name in sys.modules]
        if module not in sys.modules:  # the trace may load it, and the next walk will look inside
            for name in meanings - sys.modules.keys():
                self.conditions.add(f"{name!r} not in {self.conditions.name(sys.modules)}")

    def _visit_contents(self, value: Any) -> None:
        conditions = self.conditions
        if isinstance(value, tuple | frozenset):
            self._pending.extend(value)
        elif isinstance(value, dict | types.MappingProxyType):
            conditions.items_stay(conditions.name(value), value.keys())
            conditions.items_stay(f"{conditions.name(value)}.values()", value.values())
            self._pending += [*value, *value.values()]
        elif isinstance(value, _COLLECTIONS):
            conditions.items_stay(conditions.name(value), value)
            self._pending.extend(value)
        elif isinstance(value, np.ndarray) and value.dtype.hasobject:
            conditions.items_stay(f"{conditions.name(value)}.flat", tuple(value.flat))
            self._pending += value.flat
        elif isinstance(value, np.ndarray):
            conditions.contents_stay(value)
        elif isinstance(value, bytearray | array.array | memoryview):
            conditions.add(f"bytes({conditions.name(value)}) == {conditions.name(bytes(value))}")
        elif isinstance(value, ContextVar):
            self._watch(f"{conditions.name(value)}.get(None)", value.get(None))
        elif isinstance(value, np.void):  # a row of a structured array, and a view of it
            self._pending.append(value.base)
        elif isinstance(value, weakref.ref):
            self._pending.append(value())
        elif hasattr(type(value), "__dlpack__"):  # another library's array, if NumPy can view it
            with contextlib.suppress(BufferError, RuntimeError, TypeError):
                conditions.contents_stay(np.from_dlpack(value))
        self._has_iterator |= isinstance(value, Iterator)

    def _visit_object(self, value: Any) -> None:
        kind = type(value)
        if callable(value):  # as a jitted or cached function holds its own
            self._pending.append(instance_dict(value).get("__wrapped__"))
        if package_of(module_of(kind)) == "autograd" and not isinstance(value, Op):
            return
        if self._is_users(module_of(kind)):
            self.conditions.stays(f"type({self.conditions.name(value)})", kind)
        if kind.__dictoffset__ or hasattr(kind, "__slots__") or instance_dict(value):
            self._holders.add_class(kind)
            self._holders.add(value)

    def _watch_environment(self) -> None:
        is_named = not _ENVIRONMENT.isdisjoint(self.reads.attributes | self.reads.globals)
        if is_named or id(os.environ) in self._seen or id(os.getenv) in self._seen:
            name, data = self.conditions.name, os.environ._data  # type: ignore[attr-defined]
            # Its dict of bytes, since going through the mapping would decode every entry.
            self.conditions.add(f"{name(data)} == {name(dict(data))}")

    def _watch_variables(self) -> None:
        """A graph reads its variables on every run. Only what Python reads of them can go stale."""
        if "trainable" not in self.reads.attributes and not self.reads.variable_values:
            return
        for node in topological_order(self._nodes):
            if isinstance(node, Variable):
                self.conditions.stays(f"{self.conditions.name(node)}.trainable", node.trainable)
                if self.reads.variable_values:
                    self.conditions.contents_stay(node.storage)
