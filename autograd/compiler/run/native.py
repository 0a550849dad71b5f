"""Turning LLVM IR into machine code in this process."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import llvmlite.binding as llvm

from autograd.compiler.run import system
from autograd.compiler.target import Target
from autograd.runtime.threads import Meanwhile, compiling, compiling_threads, side_by_side

if TYPE_CHECKING:
    from autograd.compiler.emit.builder import Code

LIBRARY_BYTES = 2**16  # what LLVM holds for a loaded module, beside its code
SHORTEST_PART = 20_000  # characters of IR; each part costs LLVM some milliseconds to begin


@functools.cache
def _initialise() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in system.IMPLIED:
        llvm.add_symbol(name, system.c_function(name))


def _machine(target: Target, optimise: bool) -> Any:
    _initialise()
    family = llvm.Target.from_triple(target.triple)
    return family.create_target_machine(target.cpu, target.features, 2 * optimise, jit=True)


def module_text(functions: Mapping[str, Code]) -> str:
    called = {name: line for code in functions.values() for name, line in code.declarations.items()}
    declarations = [line for name, line in sorted(called.items()) if name not in functions]
    bodies = [code.text.replace("@NAME", f"@{name}", 1) for name, code in functions.items()]
    return "\n".join(declarations + bodies)


def object_code(text: str, target: Target, optimise: bool = True) -> bytes:
    """Compile a module for any target."""
    # A context keeps every constant that it has seen, so each compilation gets its own.
    with (
        llvm.create_context() as context,
        _machine(target, optimise) as machine,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        return _emit_object(machine, module)


def _emit_object(machine: Any, module: Any) -> bytes:
    """`machine.emit_object(module)`, without the lock that lets one thread into llvmlite at a time.

    LLVM itself needs none between threads that each have their own context and machine.
    """
    library = llvm.ffi.lib
    locked = library.LLVMPY_TargetMachineEmitToMemory
    with llvm.ffi.OutputString() as error:
        if not (made := getattr(locked, "_cfn", locked)(machine, module, 1, error)):
            raise RuntimeError(str(error))
    code = ctypes.string_at(library.LLVMPY_GetBufferStart(made), library.LLVMPY_GetBufferSize(made))
    library.LLVMPY_DisposeMemoryBuffer(made)
    return code


class Source(NamedTuple):
    functions: Mapping[str, Code]
    optimise: bool = True

    @property
    def calls(self) -> list[str]:
        called = {name for code in self.functions.values() for name in code.declarations}
        return sorted(called.difference(self.functions))


class Module(NamedTuple):
    """Object files, with the names of the functions that they define and of those they call."""

    files: list[bytes]
    defines: list[str]
    calls: list[str]


def compile_modules(sources: Sequence[Source], target: Target) -> list[Module]:
    """All at once, in parts that threads share."""
    threads = compiling_threads()
    whole = sum(len(code.text) for source in sources for code in source.functions.values())
    length = whole if threads == 1 else max(SHORTEST_PART, whole // (3 * threads))
    parts = [(n, text) for n, source in enumerate(sources) for text in _parts(source, length)]
    parts.sort(key=lambda part: -len(part[1]))  # so that the threads end together
    modules = [Module([], [*source.functions], source.calls) for source in sources]
    with compiling:
        _initialise()
        jobs = [functools.partial(object_code, x, target, sources[n].optimise) for n, x in parts]
        for (number, _), code in zip(parts, side_by_side(jobs, threads), strict=True):
            modules[number].files.append(code)
    return modules


def begin_compiling(source: Source, target: Target) -> Meanwhile[Module]:
    """On another thread, while this one goes on."""
    text = module_text(source.functions)
    with compiling:
        _initialise()
        return Meanwhile(
            lambda: Module([object_code(text, target)], [*source.functions], source.calls)
        )


def _parts(source: Source, length: int) -> Iterator[str]:
    """Modules of whole functions, each with about so many characters."""
    part, filled = {}, 0
    for number, (name, code) in enumerate(source.functions.items(), 1):
        part[name], filled = code, filled + len(code.text)
        if filled >= length or number == len(source.functions):
            yield module_text(part)
            part, filled = {}, 0


#: They are closed when the next library loads. A library may die on any thread and at any time,
#: but LLVM is only entered under `compiling`, so that no fork comes in the middle of it.
_unused_engines: list[Any] = []


class Library:
    """A module, loaded. The `addresses` of its functions are valid while this object lives."""

    def __init__(
        self, module: Module, target: Target, links: Mapping[str, int] | None = None
    ) -> None:
        """`links` gives the addresses of the functions that these call, other than C's."""
        links = links or {}
        with compiling:
            while _unused_engines:
                _unused_engines.pop().close()
            for name in module.calls:
                if not name.startswith("llvm."):
                    llvm.add_symbol(name, links.get(name) or system.c_function(name))
            with llvm.parse_assembly("") as empty:  # an engine needs one, and would compile it
                engine = llvm.create_mcjit_compiler(empty, _machine(target, False))
                engine.remove_module(empty)
            for code in module.files:
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            self.addresses = {name: engine.get_function_address(name) for name in module.defines}
        self.bytes = LIBRARY_BYTES + sum(map(len, module.files))
        weakref.finalize(self, _unused_engines.append, engine).atexit = False
