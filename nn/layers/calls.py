"""What a graph remembers of the modules that built it, so that drawings can frame each call.

A module that another one calls builds its nodes in a scope, which is named by its attribute path.
The outermost module has no such path. It opens no scope, and marks its nodes with a `Call` instead.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias, TypeVar

import autograd as ag
from nn.data.mixing import outputs_of_bodies
from nn.layers.parts import parts

Scope: TypeAlias = tuple[str, ...]
Output = TypeVar("Output")

#: The scopes that `Sequential` opens for its layers, and puts their parameters in.
LAYER_SCOPE = re.compile(r"layer\d+")


class Callee(NamedTuple):
    """The names of a module's class and of its activation, if it has one."""

    kind: str
    activation: str


@dataclass(eq=False)
class Call:
    """A call of an outermost module. It holds only text, so a graph keeps no module alive."""

    scope: Scope  # the scopes that were open around it
    #: The modules that ran, this one too, by the scope that their nodes are in.
    callees: dict[Scope, Callee] = field(default_factory=dict)
    #: Those of their scopes that were opened for the call, and not by the caller's own code.
    opened: set[Scope] = field(default_factory=set)
    #: The attribute path of each variable or constant that was read, by its serial number.
    #: It is empty for one that the module does not hold.
    paths: dict[int, str] = field(default_factory=dict)


class _ScopeInCall(tuple[str, ...]):
    """A scope with a mark. Copies of a node and its derivatives inherit both."""

    call: Call

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def call_of(node: ag.Node) -> Call | None:
    """The call that built `node`. A graph that was loaded from a file has only the scopes."""
    return node.scope.call if isinstance(node.scope, _ScopeInCall) else None


def callees_around(node: ag.Node) -> list[tuple[Scope, Callee]]:
    """The modules that were running when `node` was built, outermost first, with their scopes."""
    callees = {} if (call := call_of(node)) is None else call.callees
    scopes = (node.scope[:level] for level in range(len(node.scope) + 1))
    return [(scope, callees[scope]) for scope in scopes if scope in callees]


def numbered(name: str, count: int) -> str:
    """What to call the one that comes `count`th among those of one name."""
    return name if count == 1 else f"{name} ({count})"


class _Running:
    """A module whose `forward` has not returned yet."""

    def __init__(self, module: Any, scope: Scope, call: Call) -> None:
        self.scope, self.call = scope, call
        self._counts: dict[tuple[Scope, str], int] = {}
        self._found: dict[int, tuple[str, Any]] = {}
        self._unsearched = parts(module)

    def path_of(self, wanted: Any) -> str | None:
        """Where the module holds `wanted`. Each search goes on from where the last one stopped."""
        if id(wanted) not in self._found:
            for path, part in self._unsearched:
                self._found[id(part)] = path, part
                if part is wanted:
                    break
        return self._found.get(id(wanted), (None,))[0]

    def name_call(self, module: Any, scope: Scope) -> str | None:
        """The scope to open for a call of `module`, or None if the caller has opened one for it."""
        name = self.path_of(module) or type(module).__name__
        own = scope[len(self.scope) :]
        if len(own) == 1 and LAYER_SCOPE.fullmatch(own[0]) and name.startswith("layers."):
            return None
        count = self._counts[scope, name] = self._counts.get((scope, name), 0) + 1
        name = numbered(name, count)
        self.call.opened.add((*scope, name))
        return name


_running: ContextVar[_Running | None] = ContextVar("running", default=None)


def run(module: Any, inputs: Any, forward: Callable[[], Output]) -> Output:
    """`forward()`, as a call of `module` on `inputs`: a node, or containers of nodes."""
    start, caller = ag.Leaf(()), _running.get()  # a new node shows the open scopes and the serial
    name = None if caller is None else caller.name_call(module, start.scope)
    scope = start.scope if name is None else (*start.scope, name)
    running = _Running(module, scope, Call(scope) if caller is None else caller.call)
    running.call.callees[scope] = Callee(type(module).__name__, _activation_name(module))
    token = _running.set(running)
    try:
        if name is None:
            output = forward()
        else:
            with ag.scope(name):
                output = forward()
    finally:
        _running.reset(token)
    if caller is None:
        _mark(running, inputs, output, start.serial)
    return output


def _activation_name(module: Any) -> str:
    unit = getattr(module, "activation", "")
    name = unit if isinstance(unit, str) else getattr(unit, "__name__", "")
    return "f" if name == "<lambda>" else name


def _mark(running: _Running, inputs: Any, output: Any, first: int) -> None:
    """Mark the nodes under `output` from the serial number `first` on, and note the parameters."""

    def held_by(node: ag.Node) -> Sequence[ag.Node]:
        if node.serial < first:
            return ()
        if inner := outputs_of_bodies(node):
            return [*node.inputs, *inner]
        return node.inputs if node.expansion is None else (*node.inputs, node.expansion)

    given = {*map(id, ag.trees.leaves(inputs))}
    ends = [node for node in ag.trees.leaves(output) if isinstance(node, ag.Node)]
    marked: dict[Scope, _ScopeInCall] = {}
    for node in ag.topological_order(ends, held_by):
        if node.serial >= first and isinstance(node, ag.RandomState):
            # Trainers, saved ones too, know a stream by the scopes that the model's code opens.
            levels, opened = enumerate(node.scope, 1), running.call.opened
            node.scope = tuple(name for at, name in levels if node.scope[:at] not in opened)
        elif node.serial >= first and call_of(node) is None:
            if node.scope not in marked:
                marked[node.scope] = _ScopeInCall(node.scope)
                marked[node.scope].call = running.call
            node.scope = marked[node.scope]
        elif isinstance(node, ag.Variable | ag.Constant) and id(node) not in given:
            running.call.paths[node.serial] = running.path_of(node) or ""
