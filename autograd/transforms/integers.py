"""Where arithmetic on Python numbers that were traced differs from Python's own.

A traced int is an int64, which wraps where Python's grows, and a traced comparison is NumPy's
boolean, of which True + True is True.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.graph import Constant, Node
from autograd.ops.elementwise import Cast, Require

INT64_RANGE = range(-(2**63), 2**63)


def _power(base: int, exponent: int) -> Any:
    if exponent < 0 or (exponent > 63 and abs(base) > 1):
        raise OverflowError  # a float, or too large to be worth computing
    return base**exponent


def _check_divisor(divisor: int) -> int:
    return 0 // divisor


_ARITHMETIC: dict[Any, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.power: _power,
    np.negative: operator.neg,
    np.absolute: operator.abs,
    np.invert: operator.invert,
}


def _source(node: Node) -> Node:
    """The operand that the user wrote, beneath the casts and checks that an op put on it."""
    while isinstance(node.op, Cast | Require):
        node = node.inputs[0]
    return node


class IntegerCheck:
    """Repeats in Python what a graph computes from its int arguments alone, which is little."""

    def __init__(self, inputs: Sequence[Node], order: Sequence[Node]) -> None:
        self._inputs = [(i, x) for i, x in enumerate(inputs) if x.weak and x.dtype.kind == "i"]
        self._constants: dict[Node, int] = {}
        self._steps: list[tuple[Node, Callable[..., Any], Sequence[Node]]] = []
        self._never = False
        known = {x for _, x in self._inputs}
        for node in order:
            ufunc: Any = getattr(node.op, "ufunc", None)
            operands = [_source(x) for x in node.inputs] if ufunc else []
            if isinstance(node, Constant) and not node.shape and node.dtype.kind in "bi":
                self._constants[node] = int(node.value)
            elif known.intersection(operands) and any(x.dtype == np.uint64 for x in operands):
                self._never = True  # NumPy keeps uint64 with a Python int; with int64, it rounds
            elif not (node.weak and ufunc):
                continue
            elif node.dtype.kind == "b" and ufunc in (np.add, np.invert):
                self._never = True
            elif ufunc is np.divide and operands[1] in known:
                self._steps.append((node, _check_divisor, operands[1:]))
            elif node.dtype.kind != "f" and all(
                x in known or x in self._constants for x in operands
            ):
                self._steps.append((node, _ARITHMETIC.get(ufunc, ufunc), operands))
                known.add(node)
            elif node.dtype.kind == "i" and known.intersection(operands):
                self._never = True  # with an operand that only the graph computes
        #: Whether any arguments could fail the check.
        self.needed = self._never or bool(self._steps)

    def passes(self, arguments: Sequence[Any]) -> bool:
        """Whether the graph computes what Python would, for these arguments."""
        values = {**self._constants, **{x: arguments[i] for i, x in self._inputs}}
        try:
            for node, compute, operands in self._steps:
                values[node] = value = int(compute(*[values[x] for x in operands]))
                if value not in INT64_RANGE:
                    return False
        except ArithmeticError:
            return False
        return not self._never
