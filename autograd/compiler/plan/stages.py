"""The order of the steps, and how threads share them.

Threads meet only between stages. Within a stage, a kernel reads only the rows that its own
thread has written, so a whole forward pass can run with no barrier. Such kernels form a strand,
which is also run a block of rows at a time, so that its values stay in the cache.
"""

from __future__ import annotations

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from autograd.compiler.ir.expressions import Buffer, Role
from autograd.compiler.ir.steps import Alone, Kernel, Native, Step
from autograd.compiler.plan.pieces import LARGE_MATRIX
from autograd.compiler.plan.sharing import Sharing
from autograd.core.walks import ancestors_first

SHARED_PROGRAM = 8000  # nanoseconds; less work than this does not repay waking a core
NANOSECONDS_PER_THREAD = 2000  # nor, in one stage, meeting at its end and moving data
SHARED_STAGE = 1600  # a second thread pays sooner, since its data then stays where it is
NANOSECONDS_AHEAD = 5_000_000  # of a loop's turns without a barrier; then Ctrl-C is looked for
MOST_GAIN_AHEAD = 4  # a share of such a turn may be so many times smaller
BLOCK_BYTES = 2**17  # what one block of a strand should touch
NANOSECONDS_PER_BLOCK, MOST_BLOCKS = 50_000, 64  # of a strand that is one kernel
PRODUCT_ROWS = 256  # a block of fewer rows would stream a product's weights too often


@dataclass(eq=False)
class Strand:
    """Kernels that run in turn on each share of `rows`. With one row, nothing is shared out."""

    kernels: list[Native]
    rows: int
    by_columns: bool = False
    granule: int = 1  # a share has a multiple of so many rows: whole pieces of the strand's sums
    blocks: int = 1
    #: Buffers that only this strand uses, and the strides of their rows: one block at a time.
    local: dict[Buffer, int] = field(default_factory=dict)
    #: Its number among the strands that threads share as one, and how many those are.
    place: tuple[int, int] = (0, 1)

    @property
    def granules(self) -> int:
        return math.ceil(self.rows / self.granule)


@dataclass(eq=False)
class Stage:
    strands: list[Strand]
    threads: int  # the most that are worth using
    turns: int = 1  # of a loop whose whole body it is, that a thread makes without meeting another

    @property
    def kernels(self) -> list[Native]:
        return [kernel for strand in self.strands for kernel in strand.kernels]


def schedule(steps: list[Step], vector_bytes: int, cores: int, turns: int) -> list[Stage | Alone]:
    """`turns` is 0 unless the steps are a loop's body. Between its turns, workers stay awake."""
    kernels = [step for step in steps if isinstance(step, Native)]
    time = {kernel: kernel.nanoseconds(vector_bytes) for kernel in kernels}
    small = sum(time.values()) < (0 if turns else SHARED_PROGRAM)
    sharing = Sharing([] if small else kernels, cores)
    users: dict[Buffer, set[Step]] = defaultdict(set)
    for step in steps:
        for buffer in (*step.reads, *step.writes):
            users[buffer.home].add(step)

    program: list[Stage | Alone] = []
    groups = [*_groups(steps, sharing)]
    # If a body is one stage, each thread's rows depend only on its own rows of the turn before.
    runs_ahead = len(groups) == 1 and turns > 1
    for group in groups:
        if isinstance(group, Alone):
            program.append(group)
            continue
        shared = sum(time[kernel] for kernel in group if sharing.rows(kernel) > 1)
        at_once = min(turns, int(NANOSECONDS_AHEAD // (shared + 1))) if runs_ahead else 1
        worth = shared * min(max(at_once, 1), MOST_GAIN_AHEAD)
        threads = max(int(worth // NANOSECONDS_PER_THREAD), 2 * (worth >= SHARED_STAGE))
        if threads < 2:
            program.append(Stage([Strand(group, 1)], 1))
        else:
            strands = [_strand(kernels, sharing, users) for kernels in _connected(group)]
            _join_like_strands(strands)
            for strand in strands:
                _cut_if_long(strand, time)
            program.append(Stage(strands, threads, max(at_once, 1)))
    return program


def _groups(steps: list[Step], sharing: Sharing) -> Iterator[list[Native] | Alone]:
    """The steps in running order, each stage taking every kernel that it can."""
    position = {step: number for number, step in enumerate(steps)}
    waiting = {step: len(step.needs) for step in steps}
    ready = [position[step] for step in steps if not step.needs]
    alone: list[int] = []
    # Scalars go first, by themselves: in a shared stage their users would need a barrier.
    scalars_only = bool(sharing.divisible)

    def finish(step: Step) -> None:
        for user in step.users:
            waiting[user] -= 1
            if not waiting[user]:
                heapq.heappush(ready, position[user])

    def must_wait(step: Step, group: dict[Native, None]) -> bool:
        near = [need for need in step.needs if isinstance(need, Native) and need in group]
        if not isinstance(step, Native):
            return bool(near)  # a gate opens between stages, where checks are read
        if scalars_only and step.extents:
            return True
        return any(sharing.needs_barrier(need, step) for need in near)

    while ready or alone:
        group: dict[Native, None] = {}
        postponed: list[int] = []
        while ready:
            step = steps[heapq.heappop(ready)]
            if isinstance(step, Alone):
                heapq.heappush(alone, position[step])
            elif must_wait(step, group):
                postponed.append(position[step])
            else:
                if isinstance(step, Native):
                    group[step] = None
                finish(step)
        ready += sorted(postponed)
        scalars_only = False
        if group:
            yield [*group]
        elif alone and not ready:  # so every check that can run has run
            call = steps[heapq.heappop(alone)]
            assert isinstance(call, Alone)
            yield call
            finish(call)


def _connected(group: list[Native]) -> list[list[Native]]:
    """The kernels of a stage, in sets that have nothing to do with each other."""
    members, label = set(group), dict[Native, Native]()
    for first in group:
        if first not in label:
            linked = ancestors_first([first], lambda step: members & {*step.needs, *step.users})
            label |= dict.fromkeys(linked, first)
    sets: dict[Native, list[Native]] = defaultdict(list)
    for kernel in group:
        sets[label[kernel]].append(kernel)
    return [*sets.values()]


def _strand(kernels: list[Native], sharing: Sharing, users: dict[Buffer, set[Step]]) -> Strand:
    strand = Strand(kernels, sharing.rows(kernels[0]), kernels[0] in sharing.by_columns)
    strand.granule = max([kernel.granule for kernel in kernels])
    if len(kernels) == 1 or strand.rows == 1:
        return strand
    strides = {b: s for kernel in kernels for b, s in sharing.row_strides(kernel).items() if s}
    row_bytes = sum(stride * buffer.node.dtype.itemsize for buffer, stride in strides.items())
    fewest = _fewest_rows(kernels, row_bytes)
    strand.blocks = math.ceil(strand.rows / max(fewest, BLOCK_BYTES // max(row_bytes, 1)))
    strand.blocks = min(strand.blocks, strand.granules)
    rows_of: dict[Step, dict[Buffer, int | None]] = {k: sharing.row_strides(k) for k in kernels}
    for buffer, stride in strides.items() if strand.blocks > 1 else ():
        private = buffer.role is Role.TEMPORARY and users[buffer] <= rows_of.keys()
        if private and all(rows_of[kernel][buffer] == stride for kernel in users[buffer]):
            strand.local[buffer] = stride
    return strand


def _cut_if_long(strand: Strand, time: dict[Native, float]) -> None:
    """A lone kernel needs no blocks for the cache, but they let a fast core help a slow one."""
    kernel, *others = strand.kernels
    if not others and not strand.by_columns:
        # Each block of a product packs the right matrix again.
        most = strand.rows // (4 * PRODUCT_ROWS) if kernel.product else strand.granules
        strand.blocks = max(1, min(int(time[kernel] // NANOSECONDS_PER_BLOCK), most, MOST_BLOCKS))


def _join_like_strands(strands: list[Strand]) -> None:
    """Of many small kernels that are alike, such as the layers' updates, a thread takes some whole.

    A part of each would have every thread fetch what all the parts have in common.
    """
    groups: dict[Hashable, list[Strand]] = defaultdict(list)
    for strand in strands:
        kernel, *others = strand.kernels
        # Larger weights stay with the threads that multiply by them.
        is_small = all(x.bytes < LARGE_MATRIX for x in kernel.writes) and not strand.by_columns
        is_plain = strand.rows > 1 and not others and not kernel.uncut
        if isinstance(kernel, Kernel) and is_small and is_plain:
            groups[kernel.extents, kernel.reduced, len(kernel.body)].append(strand)
    for group in groups.values():
        for number, strand in enumerate(group):
            strand.place = number, len(group)


def _fewest_rows(kernels: list[Native], row_bytes: int) -> int:
    """For one block. A row of the strand may hold many rows of a product, as an image does."""
    products = {kernel: kernel.product for kernel in kernels if kernel.product}
    if not products:
        return 16
    inner = max(1 if kernel.uncut else math.prod(kernel.extents[1:-1]) for kernel in products)
    matrices = {x.right.buffer for x in products.values() if not x.right.offset.stride(0)}
    # Each block reads these matrices again, which must be a small part of all that it reads.
    for_matrices = 4 * sum(matrix.bytes for matrix in matrices) // max(row_bytes, 1)
    return max(math.ceil(PRODUCT_ROWS / max(inner, 1)), min(PRODUCT_ROWS, for_matrices))
