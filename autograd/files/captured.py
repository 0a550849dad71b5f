"""The variables that a user's code reads from around itself, of which its name tells nothing."""

from __future__ import annotations

import contextlib
import dis
import functools
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MethodType
from typing import Any

from autograd.core.leaves import Variable
from autograd.files.rules import Names
from autograd.graph import Node, ancestors_first


def captured_variables(code: Any, names: Names) -> list[Variable]:
    """The trainable variables that a function, a class or a callable object leads to."""
    found = {id(code): code}
    namespace = getattr(code, "__module__", None)

    def inside(key: int) -> list[int]:
        parts = {id(part): part for part in _parts(found[key], names, namespace)}
        found.update(parts)
        return list(parts)

    reached = [found[key] for key in ancestors_first([id(code)], inside)]
    return [thing for thing in reached if isinstance(thing, Variable) and thing.trainable]


def _parts(thing: Any, names: Names, namespace: str | None) -> Iterator[Any]:
    """What `thing` holds. Code is followed only within `namespace`, the module of its user."""
    if isinstance(thing, Node):
        yield from thing.inputs
    elif isinstance(thing, list | tuple | dict):
        yield from thing.values() if isinstance(thing, Mapping) else thing
    elif isinstance(thing, functools.partial):
        yield from (thing.func, thing.args, thing.keywords)
    elif isinstance(thing, MethodType):
        yield from (thing.__self__, thing.__func__)
    elif isinstance(thing, FunctionType):
        yield from _read_by(thing) if thing.__module__ == namespace else ()
    elif isinstance(thing, type):
        yield from _class_parts(thing) if thing.__module__ == namespace else ()
    elif isinstance(thing, names.classes) or type(thing).__module__ == namespace:
        yield from (type(thing), *getattr(thing, "__dict__", {}).values())
    elif callable(thing):  # a jitted or a cached function
        yield getattr(thing, "__dict__", {}).get("__wrapped__")


def _class_parts(kind: type) -> Iterator[Any]:
    yield from kind.__bases__
    for name, part in vars(kind).items():
        # Other methods may read a model for other ends, as `__init__` does to copy its weights.
        if name in ("forward", "expand", "__call__") or not isinstance(part, FunctionType):
            yield part


def _read_by(function: FunctionType) -> Iterator[Any]:
    yield from (function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # it is not yet assigned
            yield cell.cell_contents
    for code in ancestors_first([function.__code__], _nested_code):
        for instruction in dis.get_instructions(code):
            if instruction.opname == "LOAD_GLOBAL":
                yield function.__globals__.get(instruction.argval)


def _nested_code(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]
