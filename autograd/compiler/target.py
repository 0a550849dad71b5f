"""The processor that code is generated for."""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from autograd.core.arrays import DType
from autograd.runtime.threads import compiling

PLANNED_CORES = 16  # at most


class Target(NamedTuple):
    """A processor, in LLVM's names: `features` reads like "+avx2,+fma,-avx512f"."""

    triple: str
    cpu: str
    features: str = ""
    cores: int = 2  # plans leave work for so many threads; no result depends on it

    def has(self, feature: str) -> bool:
        return f"+{feature}," in f"{self.features},"

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64-", "arm64-"))

    @property
    def is_windows(self) -> bool:
        return "-windows" in self.triple

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    @property
    def registers(self) -> int:
        """How many vector registers there are."""
        return 16 if self.is_x86 and not self.has("avx512f") else 32

    @property
    def has_fma(self) -> bool:
        return not self.is_x86 or self.has("fma")

    @property
    def masks_are_free(self) -> bool:
        """Whether a masked load or store costs no more than a plain one."""
        return self.has("avx512bw")

    @property
    def multiplies_bfloat16(self) -> bool:
        return self.has("avx512bf16")

    def lanes(self, dtype: DType) -> int:
        """How many elements of `dtype` fill a vector register."""
        return self.vector_bytes // dtype.itemsize


@functools.cache
def host() -> Target:
    """This machine."""
    with compiling:
        import llvmlite.binding as llvm

        features = llvm.get_host_cpu_features().flatten()
        name, cores = llvm.get_host_cpu_name(), min(os.cpu_count() or 1, PLANNED_CORES)
        return Target(llvm.get_process_triple(), name, features, cores)


#: What kernels are compiled for. Tests put an older processor here; the driver keeps to `host`.
current = host
