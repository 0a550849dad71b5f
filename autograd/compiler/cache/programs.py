"""One graph's compiled programs. Each is built, unless the cache has one for a graph like it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from autograd.compiler import target
from autograd.compiler.cache import disk
from autograd.compiler.ir.blueprint import Blueprint
from autograd.compiler.run.libraries import Loaded, begin_driver, find_kernels
from autograd.core.leaves import Placeholder, Variable
from autograd.core.structure import digest, graph_key, parts
from autograd.core.walks import ancestors_first
from autograd.graph import Leaf, Node
from autograd.runtime.threads import compiling

if TYPE_CHECKING:
    from autograd.compiler.plan import Plan

Shapes = Mapping[Placeholder, tuple[int, ...]]


class Programs:
    """The planner and the emitter are imported on use, since a kept program needs neither."""

    def __init__(
        self,
        inputs: Sequence[Placeholder],
        outputs: Sequence[Node],
        updates: Mapping[Variable, Node],
    ) -> None:
        self.outputs, self.updates = outputs, updates
        roots = [*inputs], [*outputs], [*updates], [*updates.values()]
        order = ancestors_first([node for nodes in roots for node in nodes], parts)
        self.leaves = [node for node in order if isinstance(node, Leaf)]
        key = graph_key(roots, order)
        self._key = None if key is None else digest(key)

    def plan(self, shapes: Shapes) -> Plan:
        with compiling:
            from autograd.compiler.emit.elementwise import SCALAR_OPS
            from autograd.compiler.loops.whole import emit_loop
            from autograd.compiler.plan import Plan, Tools
            from autograd.compiler.routines.table import RECIPES

        processor = target.current()
        emit = functools.partial(emit_loop, processor)
        tools = Tools(SCALAR_OPS, RECIPES, emit, processor)
        return Plan(self.outputs, self.updates, shapes, tools)

    def program(self, shapes: Shapes) -> tuple[Blueprint, list[Loaded]]:
        """The blueprint for inputs of these shapes, and the code for each of its kernels."""
        processor, key = target.current(), self._key and f"{self._key} {[*shapes.values()]}"
        kept: Blueprint | None = disk.load(key, processor) if key else None
        if kept is not None and (code := find_kernels(kept.kernels, processor)) is not None:
            return kept, code

        begin_driver()
        with compiling:
            from autograd.compiler.build import build

        blueprint, code = build(self.plan(shapes), self.leaves)
        if key and blueprint.can_be_kept:
            disk.store(key, processor, blueprint)
        return blueprint, code
