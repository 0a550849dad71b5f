"""The way from Python into compiled code: arrays are checked and their addresses read natively.

Doing so in Python costs a microsecond for each array, which is more than a small step takes. The
fields read here are those of NumPy's and CPython's public C structures.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

from autograd.arrays import BOOL, INT64, DType
from autograd.compiler.emit.builder import Code
from autograd.compiler.emit.fields import Records
from autograd.compiler.emit.ir import Value
from autograd.compiler.records import REFUSED, Job, Slot
from autograd.compiler.target import Target

# Offsets in 64-bit words.
_HEAD = object.__basicsize__ // 8
_TYPE, _LENGTH, _ITEMS = _HEAD - 1, _HEAD, tuple.__basicsize__ // 8
_DATA, _AXES, _SHAPE, _STRIDES, _BASE, _DTYPE, _FLAGS = range(_HEAD, _HEAD + 7)
_DTYPE_LETTERS = _HEAD + 1

_THREE_BYTES, _LOW_HALF = 2**24 - 1, 2**32 - 1
_CONTIGUOUS_AND_ALIGNED = 0x0001 | 0x0100
_METH_O = 0x0008

PYTHON_API = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyLong_FromLongLong")


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def as_builtin(address: int) -> Callable[[tuple[Any, ...]], int]:
    """The entry as a built-in function of one argument, which is far cheaper than ctypes."""
    definition = _MethodDefinition(b"call", address, _METH_O, None)
    types = ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    new = ctypes.PYFUNCTYPE(ctypes.py_object, *types)(("PyCFunction_NewEx", ctypes.pythonapi))
    # As the function's `self`, the definition lives as long as it does.
    builtin: Callable[[tuple[Any, ...]], int] = new(ctypes.addressof(definition), definition, None)
    return builtin


def dtype_code(dtype: DType) -> int:
    """A dtype's letters for its kind, type and byte order, as native code sees them."""
    return ctypes.c_int64.from_address(id(dtype) + 8 * _DTYPE_LETTERS).value & _THREE_BYTES


def emit_entry(target: Target) -> Code:
    """call((job, *arrays)): run the Job record that the array `job` holds, if the others fit."""
    b = Records(target, 2)
    given = b.arguments[1]  # the first is the `self` that CPython passes to every function
    items = given + 8 * _ITEMS
    record = b.get(items, 0)
    job = b.get(record, _DATA)
    slots, count = b.get(job, Job.SLOTS), b.get(given, _LENGTH) - 1
    counted = (slots + count * (8 * len(Slot))).equals(b.get(job, Job.SLOTS_END))
    with b.loop(0, counted.select(count, 0), carried=[counted]) as each:
        array = b.get(items + 8 * each.index, 1)
        is_array = b.get(array, _TYPE).equals(b.get(record, _TYPE))
        with b.when(is_array, [b.constant(False, BOOL)]) as checked:
            checked.carried = [_fits(b, array, slots + each.index * (8 * len(Slot)))]
            b.set(b.get(job, Job.TABLE) + 8 * each.index, 0, b.get(array, _DATA))
        each.carried = [each.carried[0] & checked.carried[0]]
    with b.when(each.carried[0], [b.integer(REFUSED)]) as accepted:
        thread = b.call("PyEval_SaveThread", [], INT64)  # other Python threads go on meanwhile
        accepted.carried = [b.call("run", [job], INT64)]
        b.call("PyEval_RestoreThread", [thread], None)
    return b.finish(b.call("PyLong_FromLongLong", accepted.carried, INT64))


def _fits(b: Records, array: Value, slot: Value) -> Value:
    axes, letters = b.get(array, _AXES) & _LOW_HALF, b.get(b.get(array, _DTYPE), _DTYPE_LETTERS)
    alike = axes.equals(b.get(slot, Slot.AXES)) & (letters & _THREE_BYTES).equals(
        b.get(slot, Slot.DTYPE)
    )
    alike &= (b.get(array, _FLAGS) & _CONTIGUOUS_AND_ALIGNED).equals(_CONTIGUOUS_AND_ALIGNED)
    with b.loop(0, alike.select(8 * axes, 0), 8, [alike]) as axis:
        given, wanted = (
            b.get(shape + axis.index, 0)
            for shape in (b.get(array, _SHAPE), b.get(slot, Slot.SHAPE))
        )
        axis.carried = [axis.carried[0] & given.equals(wanted)]
    return axis.carried[0]
