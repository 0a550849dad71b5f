"""Whether threads pay, found by timing the job itself, with them and now and then without.

No estimate can tell: it depends on how far apart the cores are at the moment, and on what else is
running. The results are the same either way.
"""

from __future__ import annotations

from autograd.compiler.emit.fields import Records
from autograd.compiler.emit.values import Value
from autograd.compiler.ir.records import Pace

WINDOW = 1_000_000  # nanoseconds; steps are timed in windows at least so long
RARITY = 64  # the other way is tried after this many windows, and later if it was far slower
# Steps shorter than this may lose by threads, in a fit that lasts under a hundred windows. So they
# have their first trial after only a few.
SHORT_STEP, FIRST_TRIAL = 250_000, 8

#: The values of Pace.SETTLED. The first window after a change only warms the caches.
WARMING, TRYING, SETTLED = range(3)


def note_step(b: Records, pace: Value, nanoseconds: Value) -> None:
    """Count a step. At the end of a window, perhaps change `Pace.ALONE`."""
    steps, total = b.get(pace, Pace.STEPS) + 1, b.get(pace, Pace.NANOSECONDS) + nanoseconds
    full = total >= WINDOW
    b.set(pace, Pace.STEPS, full.select(0, steps))
    b.set(pace, Pace.NANOSECONDS, full.select(0, total))
    with b.when(full):
        state = b.get(pace, Pace.SETTLED)
        b.set(pace, Pace.SETTLED, b.smaller(state + 1, SETTLED))
        with b.when(state > WARMING):
            _compare(b, pace, total / steps, state.equals(TRYING))


def _compare(b: Records, pace: Value, latest: Value, fresh: Value) -> None:
    time = fresh.select(latest, (7 * b.get(pace, Pace.TIME) + latest) / 8)
    other, patience = b.get(pace, Pace.OTHER_TIME), b.get(pace, Pace.PATIENCE) - 1
    tried = other > 0
    faster, slower = b.smaller(time, other) + 1, b.intrinsic("smax", time, other)
    # A trial of the slower way costs a hundredth or two of the time between trials.
    wait = b.smaller(RARITY * (2 * slower - faster) / faster, 8 * RARITY)
    first_wait = (time < SHORT_STEP).select(b.integer(FIRST_TRIAL), RARITY)
    b.set(pace, Pace.TIME, time)
    b.set(pace, Pace.PATIENCE, fresh.select(tried.select(wait, first_wait), patience))
    with b.when((tried & (other < time)) | (~fresh & (patience <= 0))):
        b.set(pace, Pace.ALONE, 1 - b.get(pace, Pace.ALONE))
        b.set(pace, Pace.OTHER_TIME, time)
        b.set(pace, Pace.SETTLED, WARMING)
