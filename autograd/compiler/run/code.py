"""Machine code for kernels, compiled once for each distinct kernel in the process."""

from __future__ import annotations

import functools
import weakref
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from autograd.compiler.emit import routines
from autograd.compiler.emit.kernel import emit_kernel
from autograd.compiler.plan.flatten import Flat
from autograd.compiler.plan.vectorise import Vectors
from autograd.compiler.run.native import Library, compiling
from autograd.compiler.target import Target

#: Past this many scalar instructions, optimising takes seconds and gains next to nothing.
LONG_SCALAR_CODE = 3000

Form = tuple[Flat, Vectors]


@dataclass(frozen=True, eq=False)
class Loaded:
    """A kernel's address, valid while this object lives."""

    address: int
    library: Library


_loaded: weakref.WeakValueDictionary[tuple[Form, Target], Loaded] = weakref.WeakValueDictionary()
_recent: deque[list[Loaded]] = deque(maxlen=32)  # outlives its function, for the next one like it


def load_kernels(forms: Sequence[Form], target: Target) -> list[Loaded]:
    with compiling:
        found = {form: _loaded.get((form, target)) for form in forms}
        missing = [form for form, loaded in found.items() if loaded is None]
        scalar = sum(len(flat.instructions) for flat, _ in missing if not flat.extents)
        plain = [form for form in missing if scalar > LONG_SCALAR_CODE and not form[0].extents]
        tuned = [form for form in missing if scalar <= LONG_SCALAR_CODE or form[0].extents]
        batches = [_load(plain, target, optimise=False), _load(tuned, target, optimise=True)]
        _recent.extend(batch for batch in batches if batch)
        return [_loaded[form, target] for form in forms]


def _load(forms: Sequence[Form], target: Target, optimise: bool) -> list[Loaded]:
    if not forms:
        return []
    functions = {f"kernel{i}": emit_kernel(*form, target) for i, form in enumerate(forms)}
    called = {name for code in functions.values() for name in code.declarations}
    links = {
        name: _routine(name, target).addresses[name]
        for name in called
        if name.startswith(routines.PREFIX)
    }
    library = Library(functions, target, optimise, links)
    batch = [Loaded(address, library) for address in library.addresses.values()]
    _loaded.update({(form, target): loaded for form, loaded in zip(forms, batch, strict=True)})
    return batch


@functools.cache
def _routine(name: str, target: Target) -> Library:
    return Library(routines.emit_routine(name, target), target)
