"""Joining kernels that run over the same points, so that values stay in registers.

An elementwise kernel joins the kernel that makes its input: a bias and an activation become a
matrix product's write-back, and so does an optimiser's update.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from autograd.compiler.plan.expressions import Buffer
from autograd.compiler.plan.steps import Kernel, Step

KERNEL_LENGTH = 400  # expressions; LLVM's time grows faster than the length of a function
PATIENCE = 200  # steps searched for a cycle before giving up on a fusion


def fuse(steps: Iterable[Step]) -> list[Step]:
    """The steps, linked to those that they need, with every possible fusion made."""
    fused: list[Step] = []
    writers: dict[Buffer, list[Step]] = defaultdict(list)
    latest_scalar: list[Step] = []
    for step in steps:
        touched = [*step.reads, *step.writes] if getattr(step, "mode", "") == "add" else step.reads
        needs = [*dict.fromkeys(writer for buffer in touched for writer in writers[buffer])]
        owner: Step = step
        if isinstance(step, Kernel) and step.mode == "set" and not step.reduced:
            for host in needs[::-1] if step.extents else latest_scalar + needs[::-1]:
                if isinstance(host, Kernel) and _can_join(step, host, needs, writers):
                    owner = _join(step, host)
                    break
            if not step.extents:
                latest_scalar = [owner]
        if owner is step:
            fused.append(step)
        owner.follow(needs)
        for buffer in step.writes:
            writers[buffer].append(owner)
    _drop_unread_stores(fused)
    return fused


def _can_join(
    kernel: Kernel, host: Kernel, needs: list[Step], writers: dict[Buffer, list[Step]]
) -> bool:
    if host.extents != kernel.extents or host.mode != "set":
        return False
    if len(host.body) + len(kernel.body) > KERNEL_LENGTH or _ends_in_scalars(host):
        return False
    own = {store.target for store in host.stores}
    if any(load not in own and host in writers[load.detail] for load in kernel.loads):
        return False  # it reads elements that the host makes at other points
    if any(
        load in own and len(writers[load.detail]) > 1 and kernel.extents for load in kernel.loads
    ):
        return False
    return not host.leads_to(needs, PATIENCE)


def _ends_in_scalars(kernel: Kernel) -> bool:
    """Whether a reduction runs along rows, so that what follows would go one result at a time."""
    if kernel.is_product or math.prod(kernel.extents) <= 2:
        return False
    reduced = range(len(kernel.extents), len(kernel.extents) + len(kernel.reduced))
    along = any(load.args[0].stride(axis) == 1 for load in kernel.loads for axis in reduced)
    last = len(kernel.extents) - 1
    across = all(load.args[0].stride(last) in (0, 1) for load in kernel.loads)
    return along and not across


def _join(kernel: Kernel, host: Kernel) -> Kernel:
    made = {store.target: store.value for store in host.stores}
    host.forwarded.update({load: made[load] for load in kernel.loads if load in made})
    host.stores += kernel.stores
    host.nodes += kernel.nodes
    host.body += kernel.body  # only its length matters until the next survey
    host.loads += [load for load in kernel.loads if load not in made]
    return host


def _drop_unread_stores(steps: list[Step]) -> None:
    readers = Counter(buffer for step in steps for buffer in step.reads)
    for kernel in steps:
        if isinstance(kernel, Kernel) and len(kernel.stores) > 1:
            kernel.stores = [
                store
                for store in kernel.stores
                if store.target.detail.role != "temporary" or readers[store.target.detail]
            ] or kernel.stores
            kernel.nodes = [*dict.fromkeys(kernel.nodes)]
            kernel.survey()
