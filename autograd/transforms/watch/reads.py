"""The names that a piece of Python code could read, found in its bytecode.

A pattern that goes unrecognised counts as a read. That can cost a trace, but never a result.
"""

from __future__ import annotations

import collections
import dis
import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

_PADDING = {"EXTENDED_ARG", "NOP", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "RESUME"}
_ATTRIBUTE = {"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"}
_GLOBAL = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_CELL = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_LOADS = _ATTRIBUTE | _GLOBAL | _CELL
_CONSTANT = {"LOAD_CONST", "LOAD_SMALL_INT"}
#: These reach attributes whose names the code does not spell out.
_REFLECTION = {"__dict__", "__getattribute__", "asdict", "astuple", "attrgetter", "dir", "vars"}


@dataclass
class Reads:
    """What code, and the functions defined within it, could read."""

    globals: set[str] = field(default_factory=set)
    cells: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    appended: set[str] = field(default_factory=set)  # of any of those kinds: `name.append(...)`
    imports: set[str] = field(default_factory=set)
    any_attribute: bool = False
    probes: bool = False  # whether it could carry on after finding an attribute missing
    compares: bool = False  # two objects, neither of them a constant
    variable_values: bool = False  # as numbers, in ways that `Variable.value` does not see

    def include(self, other: Reads) -> None:
        for kind, found in vars(other).items():
            vars(self)[kind] |= found


def calls_append(appended: set[str], name: str, value: Any) -> bool:
    """Whether `name.append(...)` runs code that may read something, as a list's does not."""
    return name in appended and type(value) not in (list, collections.deque)


@functools.lru_cache(maxsize=4096)
def reads_of(code: CodeType) -> Reads:
    reads = Reads(probes=bool(code.co_exceptiontable))
    steps = [
        step
        for step in dis.get_instructions(code)
        if step.is_jump_target or step.opname not in _PADDING
    ]
    assigned: set[str] = set()  # the attributes of `self` that are sure to have been set just now
    for place, step in enumerate(steps):
        name, after = step.argval, steps[place + 1 : place + 12]
        before = steps[place - 1]
        of_self = before.opname.startswith("LOAD_FAST") and before.argval == "self"
        if step.is_jump_target:
            assigned.clear()
        if step.opname == "STORE_ATTR" and of_self:
            assigned.add(name)
        elif step.opname == "IMPORT_NAME":
            reads.imports.add(name)
        elif step.opname == "CONTAINS_OP" or (step.opname == "COMPARE_OP" and name in ("==", "!=")):
            reads.compares |= before.opname not in _CONSTANT
        elif step.opname == "MATCH_CLASS":
            reads.any_attribute = True
        elif step.opname in _LOADS and _appends(after):
            reads.appended.add(name)
        elif step.opname in _LOADS and not _counts(before, step, after):
            if step.opname in _GLOBAL:
                reads.globals.add(name)
            elif step.opname in _CELL:
                reads.cells.add(name)
            elif not (of_self and name in assigned):
                reads.attributes.add(name)
            reads.variable_values |= name in ("storage", "evaluate") and not of_self
            reads.any_attribute |= name in _REFLECTION
            if name in ("getattr", "hasattr"):
                reads.probes, spelled = True, _spelled_attribute(after)
                reads.attributes |= {spelled} if spelled else set()
                reads.any_attribute |= not spelled
    for inner in [reads_of(value) for value in code.co_consts if isinstance(value, CodeType)]:
        reads.include(inner)
    return reads


def _kinds(steps: Sequence[dis.Instruction]) -> list[str]:
    return ["CONSTANT" if step.opname in _CONSTANT else step.opname for step in steps]


def _appends(after: Sequence[dis.Instruction]) -> bool:
    return bool(after) and after[0].opname in _ATTRIBUTE and after[0].argval in ("append", "extend")


def _counts(
    before: dis.Instruction, load: dis.Instruction, after: Sequence[dis.Instruction]
) -> bool:
    """Whether a load starts `name += 1` or `name["key"] += 1`, and so goes nowhere else."""
    kinds = _kinds(after)
    if kinds[:3] == ["CONSTANT", "COPY", "COPY"]:  # an item; reading it takes one more step
        return kinds[4:9] == ["CONSTANT", "BINARY_OP", "SWAP", "SWAP", "STORE_SUBSCR"]
    if kinds[:2] != ["CONSTANT", "BINARY_OP"] or len(after) < 4:
        return False
    if load.opname in _ATTRIBUTE:
        return before.opname == "COPY" and kinds[2:4] == ["SWAP", "STORE_ATTR"]
    return kinds[2] == load.opname.replace("LOAD", "STORE") and after[2].argval == load.argval


def _spelled_attribute(arguments: Sequence[dis.Instruction]) -> str | None:
    """The name in `getattr(a.b, "name")`, or in the same with a constant default."""
    rest = list(arguments[1:])
    while rest and rest[0].opname == "LOAD_ATTR":
        del rest[0]
    kinds = _kinds(rest)
    spelled = kinds[:2] == ["CONSTANT", "CALL"] or kinds[:3] == ["CONSTANT", "CONSTANT", "CALL"]
    return rest[0].argval if spelled and isinstance(rest[0].argval, str) else None
