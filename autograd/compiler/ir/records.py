"""The records through which Python instructs the driver. Every field is a 64-bit integer.

Records of one kind lie in a row, so a list of them is a pair of addresses: its start and its end.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple


class CallRecord(NamedTuple):
    kernel: int  # in the blueprint's list
    arguments: list[int]
    scale: int  # unit i of its strand begins at i * scale of the axis that the kernel splits
    extent: int


class StrandRecord(NamedTuple):
    calls: list[CallRecord]
    units: int
    blocks: int
    #: Threads share several like strands as if they were one: this is number `place` of `alike`.
    place: int = 0
    alike: int = 1


class StageRecord(NamedTuple):
    strands: list[StrandRecord]
    threads: int
    #: If it is a loop's whole body, a thread may make several turns on its own. After each, these
    #: places move on by so many bytes.
    moves: Sequence[tuple[int, int]] = ()
    turns: int = 1  # at most


# A blueprint holds the three above. Once it is linked, their fields lie in memory like this.
CallField = IntEnum("CallField", "KERNEL ARGUMENTS SCALE EXTENT", start=0)
StrandField = IntEnum("StrandField", "CALLS END UNITS BLOCKS PLACE ALIKE", start=0)
StageField = IntEnum("StageField", "STRANDS END THREADS BLOCKS MOVES MOVES_END", start=0)
MoveField = IntEnum("MoveField", "PLACE BYTES", start=0)

Slot = IntEnum("Slot", "DTYPE AXES SHAPE STRIDE", start=0)
Slot.__doc__ = "What an input or output array must be. Its address grows by STRIDE each step."

Job = IntEnum(
    "Job",
    "STAGES END STEPS DONE SLOTS SLOTS_END TABLE TABLE_BYTES STATUS SCRATCH OWN_TABLE "
    "SCRATCH_PITCH THREADS POOL PACE",
    start=0,
)
Job.__doc__ = """Stages to run STEPS times, adding to DONE. Each of THREADS has its own SCRATCH, and
room for its OWN_TABLE."""

Pace = IntEnum(
    "Pace", "ALONE TIME OTHER_TIME ON_TRIAL WARM STEPS NANOSECONDS PATIENCE WAIT", start=0
)
Pace.__doc__ = "Whether a job runs ALONE, and the measurements behind that (see emit/pace.py)."

Pool = IntEnum("Pool", "THREADS CLOCK CLOCK_ID TICKS_PER_SECOND YIELD NAP TAKEN", start=0)
Pool.__doc__ = "The worker threads. Worker w's Mailbox lies w * MAILBOX_PITCH fields further on."

Status = IntEnum(
    "Status", "FAILED JUMP TURNS BUSY POLL CALL_HOST RESERVE POOL POLLED HOST", start=0
)
Status.__doc__ = """Whether a program has FAILED, and how many stages to JUMP after this one.
The rest serves loops: how many TURNS a stage with moves makes, and what they call (see
emit/services.py)."""

Tape = IntEnum("Tape", "ADDRESS BYTES", start=0)


class Mailbox(IntEnum):
    STATE, JOB, STAGE, THREADS, FLOAT_MODE = range(5)
    #: The last block of this share that a thread has taken. It lies past the fields of the Pool,
    #: which stands in the place of the calling thread's mailbox.
    CLAIMED = 8


class Part(IntEnum):
    """What a thread does of a share."""

    ALL = 0
    UNCLAIMED = 1  # all but the blocks that helpers take first
    SPARE_BLOCKS = 2  # as a helper, of the strands that have several blocks in each share


#: What a call returns: all is well, a check failed, or the arrays do not fit the slots.
PASSED, FAILED, REFUSED = range(3)
MAILBOX_PITCH = 16  # two cache lines, which processors fetch together
IDLE, POSTED, WORKING = range(3)

ROUTINE_PREFIX = "gradtable."  # of the functions that kernels call in other libraries of ours
DRIVER = f"{ROUTINE_PREFIX}driver"
SCIPY_PREFIX = "scipy."  # of those that a Cython module of SciPy exports
