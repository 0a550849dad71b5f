"""The order of the steps, and how threads share them.

Threads meet only between stages. Within a stage, a kernel reads only the rows that its own
thread has written, so a whole forward pass can run with no barrier. Such kernels form a strand,
which is also run a block of rows at a time, so that its values stay in the cache.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from dataclasses import dataclass, field

from autograd.compiler.plan.expressions import Buffer, Expr
from autograd.compiler.plan.pieces import piece_length
from autograd.compiler.plan.steps import HostCall, Kernel, Step

SHARED_PROGRAM = 8000  # nanoseconds; less work than this does not repay waking a core
NANOSECONDS_PER_THREAD = 2000  # nor, in one stage, meeting at its end and moving data
BLOCK_BYTES = 2**17  # what one block of a strand should touch
PRODUCT_ROWS = 256  # a block of fewer rows would stream a product's weights too often
LARGE_MATRIX = 2**18  # bytes; threads take columns of such a matrix, to keep them in their caches


@dataclass(eq=False)
class Strand:
    """Kernels that run in turn on each share of `rows`. With one row, nothing is shared out."""

    kernels: list[Kernel]
    rows: int
    by_columns: bool = False
    granule: int = 1  # a share has a multiple of so many rows: whole pieces of the strand's sums
    blocks: int = 1
    #: Buffers that only this strand uses, and the strides of their rows: one block at a time.
    local: dict[Buffer, int] = field(default_factory=dict)

    @property
    def granules(self) -> int:
        return math.ceil(self.rows / self.granule)


@dataclass(eq=False)
class Stage:
    strands: list[Strand]
    threads: int  # the most that are worth using

    @property
    def kernels(self) -> list[Kernel]:
        return [kernel for strand in self.strands for kernel in strand.kernels]


def schedule(steps: list[Step], vector_bytes: int) -> list[Stage | HostCall]:
    kernels = [step for step in steps if isinstance(step, Kernel)]
    time = {kernel: kernel.nanoseconds(vector_bytes) for kernel in kernels}
    small = sum(time.values()) < SHARED_PROGRAM
    sharing = _Sharing([] if small else kernels)
    users: dict[Buffer, set[Step]] = defaultdict(set)
    for step in steps:
        for buffer in (*step.reads, *step.writes):
            users[buffer].add(step)

    program: list[Stage | HostCall] = []
    for group in _groups(steps, sharing):
        if isinstance(group, HostCall):
            program.append(group)
            continue
        shared = sum(time[kernel] for kernel in group if sharing.rows(kernel) > 1)
        threads = int(shared // NANOSECONDS_PER_THREAD)
        if threads < 2:
            program.append(Stage([Strand(group, 1)], 1))
        else:
            strands = [_strand(kernels, sharing, users) for kernels in _connected(group)]
            program.append(Stage(strands, threads))
    return program


class _Sharing:
    """How each of these kernels would be shared out. Any other runs whole, on one thread."""

    def __init__(self, kernels: list[Kernel]) -> None:
        products = [k for k in kernels if k.is_product and len(k.extents) < 3 and not k.uncut]
        self.by_columns = {kernel for kernel in products if _is_short_and_wide(kernel)}
        # A thread then updates the same columns that it multiplies by, and they never move.
        matrices = {kernel.factors[1].detail for kernel in self.by_columns}
        self.by_columns |= {k for k in products if any(b.overwrites in matrices for b in k.writes)}
        whole = {kernel for kernel in products if len(kernel.extents) == 1} - self.by_columns
        self.divisible = {k for k in kernels if k.extents and k.mode != "add"} - whole
        self._strides: dict[Kernel, dict[Buffer, int | None]] = {}

    def rows(self, kernel: Kernel) -> int:
        if kernel not in self.divisible:
            return 1
        if kernel.uncut and granule(kernel) > 1:
            return kernel.uncut
        return kernel.extents[-1 if kernel in self.by_columns else 0]

    def row_strides(self, kernel: Kernel) -> dict[Buffer, int | None]:
        """For each buffer, the stride of its rows if row i of the kernel touches only row i."""
        if kernel not in self._strides:
            strides = self._strides[kernel] = {}
            for access in kernel.accesses:
                stride, buffer = _row_stride(access, kernel), access.detail.home
                strides[buffer] = stride if strides.get(buffer, stride) == stride else None
        return self._strides[kernel]

    def needs_barrier(self, first: Kernel, second: Kernel) -> bool:
        if self.rows(first) == self.rows(second) == 1:
            return False
        if self.rows(first) != self.rows(second) or {first, second} & self.by_columns:
            return True
        one, other = self.row_strides(first), self.row_strides(second)
        written = {buffer.home for buffer in (*first.writes, *second.writes)}
        return any(one[b] is None or one[b] != other[b] for b in written if b in one and b in other)


def _is_short_and_wide(product: Kernel) -> bool:
    columns, matrix = product.extents[-1], product.factors[1]
    size = columns * product.reduced[0] * matrix.dtype.itemsize
    return size >= LARGE_MATRIX and columns >= 2 * math.prod(product.extents[:-1])


def granule(kernel: Kernel) -> int:
    """How many rows of a strand one index of the kernel's first axis stands for."""
    return (
        kernel.reduced[0] if kernel.uncut and kernel.reduced[0] == piece_length(kernel.uncut) else 1
    )


def _row_stride(access: Expr, kernel: Kernel) -> int | None:
    offset = access.args[0]
    stride, (low, high) = offset.stride(0), offset.bounds()
    apart = stride > 0 and low >= 0 and high < stride * kernel.extents[0]
    return stride // granule(kernel) if apart and stride % granule(kernel) == 0 else None


def _groups(steps: list[Step], sharing: _Sharing) -> list[list[Kernel] | HostCall]:
    """The steps in running order, each stage taking every kernel that it can."""
    position = {step: number for number, step in enumerate(steps)}
    waiting = {step: len(step.needs) for step in steps}
    ready = [position[step] for step in steps if not step.needs]
    host_calls: list[int] = []
    groups: list[list[Kernel] | HostCall] = []

    def finish(step: Step) -> None:
        for user in step.users:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, position[user])

    while ready or host_calls:
        group: dict[Kernel, None] = {}
        postponed: list[int] = []
        # Scalars go first, by themselves: in a shared stage their users would need a barrier.
        scalars_only = (
            bool(sharing.divisible) and not groups and any(_is_scalar(steps[n]) for n in ready)
        )
        while ready:
            step = steps[heapq.heappop(ready)]
            near = [need for need in step.needs if isinstance(need, Kernel) and need in group]
            if isinstance(step, HostCall):
                heapq.heappush(host_calls, position[step])
            elif not isinstance(step, Kernel):  # a gate opens between stages, where checks are read
                postponed.append(position[step]) if near else finish(step)
            elif (scalars_only and step.extents) or any(
                sharing.needs_barrier(need, step) for need in near
            ):
                postponed.append(position[step])
            else:
                group[step] = None
                finish(step)
        ready += sorted(postponed)
        if group:
            groups.append([*group])
        elif host_calls and not ready:  # so every check that can run has run
            call = steps[heapq.heappop(host_calls)]
            assert isinstance(call, HostCall)
            groups.append(call)
            finish(call)
    return groups


def _is_scalar(step: Step) -> bool:
    return isinstance(step, Kernel) and not step.extents


def _connected(group: list[Kernel]) -> list[list[Kernel]]:
    """The kernels of a stage, in sets that have nothing to do with each other."""
    members, label = set(group), {}
    for first in group:
        stack: list[Step] = [first]
        while stack:
            step = stack.pop()
            if step in members and step not in label:
                label[step] = first
                stack += [*step.needs, *step.users]
    sets: dict[Kernel, list[Kernel]] = defaultdict(list)
    for kernel in group:
        sets[label[kernel]].append(kernel)
    return [*sets.values()]


def _strand(kernels: list[Kernel], sharing: _Sharing, users: dict[Buffer, set[Step]]) -> Strand:
    strand = Strand(kernels, sharing.rows(kernels[0]), kernels[0] in sharing.by_columns)
    strand.granule = max(map(granule, kernels))
    if len(kernels) == 1 or strand.rows == 1:
        return strand
    strides = {b: s for kernel in kernels for b, s in sharing.row_strides(kernel).items() if s}
    row_bytes = sum(stride * buffer.node.dtype.itemsize for buffer, stride in strides.items())
    fewest = PRODUCT_ROWS if any(kernel.is_product for kernel in kernels) else 16
    strand.blocks = math.ceil(strand.rows / max(fewest, BLOCK_BYTES // max(row_bytes, 1)))
    strand.blocks = min(strand.blocks, strand.granules)
    members = set(kernels)
    for buffer, stride in strides.items() if strand.blocks > 1 else ():
        if buffer.role == "temporary" and users[buffer] <= members:
            accessors = [kernel for kernel in kernels if kernel in users[buffer]]
            if all(sharing.row_strides(kernel)[buffer] == stride for kernel in accessors):
                strand.local[buffer] = stride
    return strand
