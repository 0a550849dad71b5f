"""Telling whether a trace is still what calling its Python code would give."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from autograd import trees
from autograd.core import precision
from autograd.core.arrays import Array
from autograd.core.leaves import Variable, values_read
from autograd.core.walks import topological_order
from autograd.graph import Constant, Node
from autograd.transforms.watch.conditions import Conditions, NoConditions
from autograd.transforms.watch.reach import Reach

Result = TypeVar("Result")

#: Code that names one of these may make a generator as it runs, with a seed or without one.
_GENERATOR_MAKERS = {
    *("default_rng", "Generator", "RandomState", "Random", "SystemRandom"),
    *("spawn", "secrets", "urandom"),
}


class Snapshot:
    """All that calling or using `roots` could read, as it is now. Take it before tracing.

    `names` are the attributes of the roots that the caller itself will use, such as a method.
    `records` are attributes of the first root that count only if the user's code names them.
    """

    #: Whether nothing has changed since.
    holds: Callable[[], bool]
    _conditions = Conditions

    def __init__(self, *roots: Any, names: Iterable[str] = (), records: Iterable[str] = ()) -> None:
        names, records = ([x] if isinstance(x, str) else x for x in (names, records))
        reach = Reach(roots, names, records, self._conditions())
        if not reach.conditions.is_empty:  # or else only if its trace asks: see below
            _precision_stays(reach.conditions)
        check = reach.conditions.joined()
        #: Whether there is nothing that could change, so that `holds` need not be asked.
        self.empty = check is None
        self.holds = check or (lambda: True)
        named = reach.reads.attributes | reach.reads.globals
        self._generators = [g for g in reach.generators if not isinstance(g, random.SystemRandom)]
        self._may_draw_unseen = bool(named & _GENERATOR_MAKERS) or (
            len(self._generators) < len(reach.generators)
        )
        if "random" in named:
            self._generators += [np.random, random]

    def trace(self, build: Callable[[], Result]) -> Result:
        """The nodes that `build()` returns. Raises if it drew numbers, which a graph would keep."""
        before, shared_before = _states(self._generators), _states([np.random, random])
        read: dict[Variable, Array] = {}
        token, questions = values_read.set(read), next(precision.questions)
        try:
            result = build()
        finally:
            values_read.reset(token)
        if read or (self.empty and next(precision.questions) > questions + 1):
            self._watch_values(read)
        drew = _states(self._generators) != before
        # Another thread may have moved a shared generator, and a new one may have a fixed seed.
        if not drew and (self._may_draw_unseen or _states([np.random, random]) != shared_before):
            drew = self.holds() and _constants(result) != _constants(build())
        if drew:
            raise RuntimeError(
                "the function drew random numbers from NumPy or from Python's random while it was "
                "traced, so every call, turn or example would repeat them. "
                "Draw with ag.normal, ag.uniform or "
                "ag.dropout (their seed can be a fixed number), or pass the draws as an argument"
            )
        return result

    def _watch_values(self, read: dict[Variable, Array]) -> None:
        """A graph follows its variables, but not the numbers that Python has taken from them."""
        conditions, enclosing = self._conditions(), values_read.get()
        if self.empty:
            _precision_stays(conditions)
        else:
            conditions.add(f"{conditions.name(self.holds)}()")
        for variable, value in read.items():
            if enclosing is not None:
                enclosing.setdefault(variable, value)
            if variable.storage.tobytes() != value.tobytes():  # the trace has assigned it since
                conditions.add("False")
            conditions.contents_stay(variable.storage)
        self.empty, self.holds = False, conditions.joined() or self.holds


class _OfGenerators(Snapshot):
    _conditions = NoConditions


def refusing_draws(build: Callable[[], Result], *functions: Any) -> Result:
    """`build()`, which calls the user's `functions` once, for many turns or examples."""
    return _OfGenerators(*functions).trace(build)


def _precision_stays(conditions: Conditions) -> None:
    conditions.add(f"{conditions.name(precision.chosen.get)}() == {precision.chosen.get()!r}")


def _states(generators: Iterable[Any]) -> list[Any]:
    return [_comparable(_state(generator)) for generator in generators]


def _comparable(state: Any) -> Any:
    if isinstance(state, dict):
        return [*map(_comparable, state.values())]
    return state.tobytes() if isinstance(state, np.ndarray) else state


def _state(generator: Any) -> Any:
    if generator is random or isinstance(generator, random.Random):
        return generator.getstate()
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return getattr(generator, "bit_generator", generator).state


def _constants(result: Any) -> list[bytes]:
    order = topological_order([leaf for leaf in trees.leaves(result) if isinstance(leaf, Node)])
    return [node.value.tobytes() for node in order if isinstance(node, Constant)]
