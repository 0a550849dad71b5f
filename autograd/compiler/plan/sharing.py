"""Along which axis threads share a kernel, and whether two kernels need a barrier between them."""

from __future__ import annotations

import math
from collections.abc import Iterable

from autograd.compiler.ir.expressions import Buffer, Load
from autograd.compiler.ir.steps import SCATTERING, Kernel, Native
from autograd.compiler.plan.pieces import LARGE_MATRIX, piece_length


class Sharing:
    """How each of these kernels would be shared out. Any other runs whole, on one thread."""

    def __init__(self, kernels: list[Native], cores: int) -> None:
        for kernel in kernels:
            kernel.granule = _granule(kernel, cores)
        plain = [kernel for kernel in kernels if len(kernel.extents) < 3 and not kernel.uncut]
        products = {kernel: kernel.product for kernel in plain if kernel.product}
        self.by_columns = {k for k in products if _is_short_and_wide(k, products[k].right)}
        self._keep_weights_in_place(kernels, products)
        whole = {kernel for kernel in products if len(kernel.extents) == 1} - self.by_columns
        self.divisible = {k for k in kernels if k.extents and k.mode not in SCATTERING} - whole
        self._strides: dict[Native, dict[Buffer, int | None]] = {}

    def _keep_weights_in_place(self, kernels: list[Native], products: Iterable[Native]) -> None:
        """A thread updates the part of a matrix that it multiplies by, which then never moves."""
        has_own_columns: dict[Buffer | None, bool] = {}
        for kernel in kernels:
            if (product := kernel.product) and (kernel in self.by_columns or kernel.uncut):
                is_turned = product.right.offset.stride(len(kernel.extents) - 1) != 1
                has_own_columns.setdefault(product.right.buffer, not (kernel.uncut or is_turned))
        for kernel in products:
            for buffer in kernel.writes:
                if has_own_columns.get(buffer.overwrites):
                    self.by_columns.add(kernel)
                elif buffer.overwrites in has_own_columns:
                    self.by_columns.discard(kernel)

    def rows(self, kernel: Native) -> int:
        if kernel not in self.divisible:
            return 1
        if kernel.uncut and kernel.granule > 1:
            return kernel.uncut
        return kernel.extents[-1 if kernel in self.by_columns else 0]

    def row_strides(self, kernel: Native) -> dict[Buffer, int | None]:
        """For each buffer, the stride of its rows if row i of the kernel touches only row i."""
        if not isinstance(kernel, Kernel):  # a routine may touch any row
            return dict.fromkeys([*kernel.reads, *kernel.writes])
        if kernel not in self._strides:
            strides = self._strides[kernel] = {}
            for access in kernel.accesses:
                stride, buffer = _row_stride(access, kernel), access.buffer.home
                strides[buffer] = stride if strides.get(buffer, stride) == stride else None
        return self._strides[kernel]

    def needs_barrier(self, first: Native, second: Native) -> bool:
        if self.rows(first) == self.rows(second) == 1:
            return False
        if self.rows(first) != self.rows(second) or {first, second} & self.by_columns:
            return True
        one, other = self.row_strides(first), self.row_strides(second)
        written = {buffer.home for buffer in (*first.writes, *second.writes)}
        return any(one[b] is None or one[b] != other[b] for b in written if b in one and b in other)


def _is_short_and_wide(product: Native, matrix: Load) -> bool:
    columns = product.extents[-1]
    size = columns * product.reduced[0] * matrix.dtype.itemsize
    return size >= LARGE_MATRIX and columns >= 2 * math.prod(product.extents[:-1])


def _granule(kernel: Native, cores: int) -> int:
    """A sum over the rows joins their strand, unless its few pieces would leave cores idle."""
    if kernel.uncut and kernel.reduced[0] == piece_length(kernel.uncut):
        return kernel.reduced[0] if kernel.extents[0] >= cores else 1
    return 1


def _row_stride(access: Load, kernel: Kernel) -> int | None:
    stride, (low, high) = access.offset.stride(0), access.offset.bounds()
    apart = stride > 0 and low >= 0 and high < stride * kernel.extents[0]
    return stride // kernel.granule if apart and stride % kernel.granule == 0 else None
