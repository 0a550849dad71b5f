"""Machine code by name: from this process if it is loaded, and otherwise from the cache."""

from __future__ import annotations

import functools
import os
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from autograd.compiler.cache import disk
from autograd.compiler.ir.blueprint import KernelName
from autograd.compiler.ir.records import DRIVER, ROUTINE_PREFIX, SCIPY_PREFIX
from autograd.compiler.run.cpython import exported_address
from autograd.compiler.run.native import Library, Module, Source, begin_compiling, compile_modules
from autograd.compiler.target import Target, host
from autograd.runtime.threads import Meanwhile, compiling, compiling_threads

if TYPE_CHECKING:
    from autograd.compiler.emit.builder import Code


class Loaded:
    """A kernel's address, valid while this object lives."""

    def __init__(self, name: KernelName, library: Library) -> None:
        self.name, self.library, self.address = name, library, library.addresses[name.symbol]


by_symbol: weakref.WeakValueDictionary[tuple[str, Target], Loaded] = weakref.WeakValueDictionary()
_recent: deque[list[Loaded]] = deque(maxlen=32)  # outlives its function, for the next one like it
_routines: dict[tuple[str, Target], Library] = {}
_begun: dict[tuple[str, Target], Meanwhile[Module]] = {}


def module_named(
    name: str, target: Target, emit: Callable[[], Mapping[str, Code]], optimise: bool = True
) -> Module:
    """The module that the cache has under `name`. If there is none, it is compiled from `emit`."""
    module: Module | None = disk.load(name, target)
    if module is None:
        with compiling:
            source = Source(emit(), optimise)
            # What would be compiled next is compiled with it, so that more threads have work.
            new = [routine for routine in source.calls if _is_new(routine, target)]
            sources = [source, *[Source(_emit_routine(routine, target)) for routine in new]]
            module, *others = compile_modules(sources, target)
            for routine, made in zip(new, others, strict=True):
                _routines[routine, target] = Library(made, target)
                disk.store(routine, target, made)
        disk.store(name, target, module)
    return module


def load_batch(batch: str, module: Module, target: Target) -> dict[str, Loaded]:
    """A module's kernels, by their symbols."""
    routines = [name for name in module.calls if name.startswith(ROUTINE_PREFIX)]
    links = {name: load_routine(name, target).addresses[name] for name in routines}
    links |= {x: _in_scipy(x) for x in module.calls if x.startswith(SCIPY_PREFIX)}
    library = Library(module, target, links)
    kernels = {symbol: Loaded(KernelName(symbol, batch), library) for symbol in module.defines}
    by_symbol.update({(symbol, target): loaded for symbol, loaded in kernels.items()})
    _recent.append([*kernels.values()])
    return kernels


def find_kernels(names: Sequence[KernelName], target: Target) -> list[Loaded] | None:
    """None if one of them would have to be compiled."""
    found = []
    with compiling:
        for symbol, batch in names:
            if (loaded := by_symbol.get((symbol, target))) is None:
                if (module := disk.load(batch, target)) is None:
                    return None
                loaded = load_batch(batch, module, target)[symbol]
            found.append(loaded)
    return found


@functools.cache
def _in_scipy(name: str) -> int:
    """After a call, OpenBLAS's threads spin for 2^28 cycles, on the cores that ours need next.

    It reads a shorter time from the environment, unless SciPy has loaded it already.
    """
    variable = "OPENBLAS_THREAD_TIMEOUT"
    if variable in os.environ:
        return exported_address(name)
    os.environ[variable] = "20"
    try:
        return exported_address(name)
    finally:
        os.environ.pop(variable, None)


def _is_new(name: str, target: Target) -> bool:
    """Whether this is a routine that would have to be compiled."""
    is_wanted = name.startswith(ROUTINE_PREFIX) and (name, target) not in _routines
    return is_wanted and disk.load(name, target) is None


def _emit_routine(name: str, target: Target) -> Mapping[str, Code]:
    from autograd.compiler.emit.routines import emit_routine

    return emit_routine(name, target)


def begin_driver() -> None:
    """Every program needs it, and planning leaves the other cores idle."""
    with compiling:
        if compiling_threads() > 1 and (DRIVER, host()) not in _begun and _is_new(DRIVER, host()):
            _begun[DRIVER, host()] = begin_compiling(Source(_emit_routine(DRIVER, host())), host())


def load_routine(name: str, target: Target) -> Library:
    """Code that all programs share. It stays loaded."""
    if begun := _begun.pop((name, target), None):
        _routines[name, target] = Library(begun.result(), target)
        disk.store(name, target, begun.result())
    if (name, target) not in _routines:
        module = module_named(name, target, lambda: _emit_routine(name, target))
        _routines[name, target] = Library(module, target)
    return _routines[name, target]
