"""A kernel as plain data that holds no address and no fed size, so that equal ones share code."""

from typing import NamedTuple, TypeAlias

from autograd.compiler.ir.expressions import ScalarOp
from autograd.compiler.ir.steps import Mode
from autograd.core.arrays import DType


class Argument(NamedTuple):
    """A number that the code reads from its list of arguments."""

    slot: int


Integer: TypeAlias = int | Argument

#: Among an instruction's axes, this bit says that it needs the finished reduction.
REDUCED = 1 << 80


class Offset(NamedTuple):
    constant: Integer
    strides: tuple[Integer, ...]  # one for each axis
    terms: tuple[tuple[int, Integer], ...]  # instructions, with their coefficients


class Access(NamedTuple):
    buffer: Argument  # its place in the table of buffers, or if `local`, in the thread's memory
    local: bool
    dtype: DType
    offset: Offset
    guard: int | None
    is_large: bool  # so it may come from memory


class Bound(NamedTuple):
    size: Integer


class Fold(NamedTuple):
    combine: ScalarOp
    start: bytes


class Factors(NamedTuple):
    left: Access
    right: Access
    rounds: bool  # them to bfloat16


#: What becomes of a Number, a Linear, a Load, a Clamp, an Apply, a Reduce and a Product.
Action: TypeAlias = bytes | Offset | Access | Bound | ScalarOp | Fold | Factors


class Instruction(NamedTuple):
    action: Action
    dtype: DType
    operands: tuple[int, ...]  # earlier instructions
    axes: int  # a bit for each axis along which the value varies
    cost: int


class Write(NamedTuple):
    access: Access
    value: int  # an instruction


class Flat(NamedTuple):
    extents: tuple[Integer, ...]
    parallel: int  # how many of the axes are not reduced
    instructions: tuple[Instruction, ...]
    writes: tuple[Write, ...]
    mode: Mode
    split: int | None  # the axis whose range the caller gives
    uncut: Integer | None  # as for a Kernel
    total: int  # the instruction with the Fold or the Factors; -1 if there is none
    splits_two: bool = False  # whether the caller's range runs over axes 0 and 1, as if merged

    @property
    def is_product(self) -> bool:
        return isinstance(self.instructions[self.total].action, Factors)

    @property
    def cost(self) -> int:
        return sum([instruction.cost for instruction in self.instructions])

    def varies_by_index(self, access: Access, axis: int) -> bool:
        return any(self.instructions[term].axes >> axis & 1 for term, _ in access.offset.terms)

    def near_stride(self, access: Access, axis: int, vector_bytes: int) -> int | None:
        """The stride along `axis`, if it is so small that vectors can be moved and shuffled."""
        stride = access.offset.strides[axis]
        if not isinstance(stride, int) or self.varies_by_index(access, axis):
            return None
        # Other strides than 1 need masks, which are cheap only where vectors have 64 bytes.
        return stride if stride == 1 or (vector_bytes == 64 and 0 < abs(stride) <= 4) else None


class Vectors(NamedTuple):
    """Which axis runs along the lanes of a vector, and how many lanes there are."""

    axis: int | None = None
    lanes: int = 1
    #: Whether float32 sums have so many terms that their totals must be kept in float64.
    long_sums: bool = False
    #: If the lanes are different sums, each has so many totals, which take the terms in turn.
    totals: int = 1
