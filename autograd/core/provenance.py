"""Where a node comes from: the user's line, the enclosing scopes, and the rule that built it."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from autograd.graph import Node


class Source(NamedTuple):
    """A line of the user's program."""

    file: str
    line: int

    def __str__(self) -> str:
        # A notebook's cell runs from a temporary file, whose name would tell the reader nothing.
        if os.path.basename(os.path.dirname(self.file)).startswith("ipykernel_"):
            return f"line {self.line} of its cell"
        return f"{self.file}:{self.line}"


class Context(NamedTuple):
    """What every node built at this moment inherits."""

    scope: tuple[str, ...] = ()
    source: Source | None = None  # set while a rule builds nodes on behalf of another node
    origin: Node | None = None  # the node whose derivative is being built
    inner: bool = False  # inside a composite op's expansion


_TOP_LEVEL = Context()
context: ContextVar[Context] = ContextVar("context", default=_TOP_LEVEL)

_PACKAGE = os.path.dirname(os.path.dirname(__file__))  # all of `autograd`
_OUR_FOLDERS = (_PACKAGE + os.sep, os.path.join(os.path.dirname(_PACKAGE), "nn", ""))
_NUMPY_FOLDERS = tuple(folder + os.sep for folder in np.__path__)


def is_ours(file: str) -> bool:
    return file.startswith(_OUR_FOLDERS)


@functools.lru_cache(maxsize=1024)
def _is_library(file: str) -> bool:
    # As a decorator, `scope` puts a frame of contextlib's between the caller and the function.
    return is_ours(file) or file.startswith(_NUMPY_FOLDERS) or file == contextlib.__file__


#: One for all the nodes of a line: an object for each would keep the cycle collector busy.
_shared_source = functools.lru_cache(maxsize=1024)(Source)


def calling_line() -> Source:
    """The innermost line on the stack that is outside this library."""
    frame = sys._getframe(2)
    while _is_library(file := frame.f_code.co_filename) and (outer := frame.f_back) is not None:
        frame = outer
    return _shared_source(file, frame.f_lineno)


class on_behalf_of:
    """Nodes built in this block take `node`'s line and scope; with `derivative`, it as origin."""

    # A class, because a generator-based context manager would double the cost of a sweep.
    __slots__ = ("_context", "_token")

    def __init__(self, node: Node, derivative: bool = False) -> None:
        origin = node if derivative else node.origin
        fields = node.scope, node.source, origin, node.inner and not derivative
        self._context = tuple.__new__(Context, fields)  # its constructor is Python code

    def __enter__(self) -> None:
        self._token = context.set(self._context)

    def __exit__(self, *exception: object) -> None:
        context.reset(self._token)


@contextlib.contextmanager
def scope(name: str) -> Iterator[None]:
    """Prefix the names of the nodes built in this block, and group them in drawings."""
    if not isinstance(name, str):
        raise TypeError(f"a scope's name is a string, not {name!r}")
    current = context.get()
    token = context.set(current._replace(scope=(*current.scope, name)))
    try:
        yield
    finally:
        context.reset(token)
