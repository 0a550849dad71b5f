"""Whether threads pay, found by timing the job itself, with them and now and then without.

No estimate can tell: it depends on how far apart the cores are at the moment, and on what else is
running. The results are the same either way.

A *trial* runs the other way for one window of time. The way that loses a trial is tried again
soon, in case it was only unlucky, and then ever more rarely.
"""

from __future__ import annotations

from autograd.compiler.emit.fields import Records
from autograd.compiler.emit.values import Value
from autograd.compiler.ir.records import Pace

WINDOW = 1_000_000  # nanoseconds; steps are timed in windows at least so long
SOON, RARITY = 8, 64  # windows before a first trial: of a doubtful way, and of any other
CLOSE = 20  # windows between trials at most, if the two ways take the same time
# Steps shorter than this may lose by threads, in a fit that lasts under a hundred windows. So they
# have their first trial soon, as has any job that starts alone.
SHORT_STEP = 250_000
LONG_STEP = 4 * WINDOW  # beside so long a step, moving the data to other caches takes no time


def note_step(b: Records, pace: Value, nanoseconds: Value) -> None:
    """Count a step. At the end of a window, perhaps change `Pace.ALONE`."""
    steps, total = b.get(pace, Pace.STEPS) + 1, b.get(pace, Pace.NANOSECONDS) + nanoseconds
    full = total >= WINDOW
    b.set(pace, Pace.STEPS, full.select(0, steps))
    b.set(pace, Pace.NANOSECONDS, full.select(0, total))
    with b.when(full):
        latest, on_trial = total / steps, b.get(pace, Pace.ON_TRIAL).equals(1)
        # The first window after a change only warms the caches.
        counts = b.get(pace, Pace.WARM).equals(1) | (on_trial & (latest > LONG_STEP))
        b.set(pace, Pace.WARM, 1)
        with b.when(counts & on_trial):
            _end_trial(b, pace, latest)
        with b.when(counts & ~on_trial):
            _go_on(b, pace, latest)


def _go_on(b: Records, pace: Value, latest: Value) -> None:
    """Follow the time of the present way, and begin a trial if one is due."""
    with b.when(b.get(pace, Pace.TIME).equals(0)):
        b.set(pace, Pace.TIME, latest)
        is_doubtful = (latest < SHORT_STEP) | b.get(pace, Pace.ALONE).equals(1)
        _wait(b, pace, is_doubtful.select(b.integer(SOON), RARITY))
    before, other = b.get(pace, Pace.TIME), b.get(pace, Pace.OTHER_TIME)
    time = (7 * before + b.smaller(latest, 2 * before)) / 8  # one long stall says little
    patience = b.get(pace, Pace.PATIENCE) - 1
    b.set(pace, Pace.TIME, time)
    b.set(pace, Pace.PATIENCE, patience)
    with b.when((patience <= 0) | ((other > 0) & (time > other + other / 8))):
        b.set(pace, Pace.ON_TRIAL, 1)
        _change(b, pace)


def _end_trial(b: Records, pace: Value, tried: Value) -> None:
    usual = b.get(pace, Pace.TIME)
    lost = tried > usual
    b.set(pace, Pace.ON_TRIAL, 0)
    b.set(pace, Pace.TIME, b.smaller(tried, usual))
    b.set(pace, Pace.OTHER_TIME, lost.select(tried, usual))
    # Trials of the slower way then cost about a hundredth of the time.
    longest = b.smaller(CLOSE + 2 * RARITY * (tried - usual) / (usual + 1), 8 * RARITY)
    _wait(b, pace, lost.select(b.smaller(4 * b.get(pace, Pace.WAIT), longest), SOON))
    with b.when(lost):
        _change(b, pace)


def _wait(b: Records, pace: Value, windows: Value) -> None:
    b.set(pace, Pace.WAIT, windows)
    b.set(pace, Pace.PATIENCE, windows)


def _change(b: Records, pace: Value) -> None:
    b.set(pace, Pace.ALONE, 1 - b.get(pace, Pace.ALONE))
    b.set(pace, Pace.WARM, 0)
