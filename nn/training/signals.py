"""Signal handlers wait until the trainer is whole, so that what they save can be resumed."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` turns each answer into an enum, slowly
import signal
import threading
from typing import Any

_NUMBERS = [int(number) for number in signal.valid_signals()]


class _Gate(threading.local):
    """Handlers run on the main thread, so they see only what a fit on that thread has set."""

    def __init__(self) -> None:
        self.handlers_wait = self.ctrl_c_waits = False
        self.waiting: dict[int, tuple[Any, Any]] = {}


_gate = _Gate()


class _Patient:
    """Stands in for a handler."""

    def __init__(self, handler: Any) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: Any) -> None:
        is_ctrl_c = self.handler is signal.default_int_handler
        waits = _gate.ctrl_c_waits if is_ctrl_c else _gate.handlers_wait
        if number == signal.SIGINT and number in _gate.waiting:
            del _gate.waiting[number]
            waits = False  # a second Ctrl-C gets out of anything
        if waits:
            _gate.waiting[number] = self.handler, frame
        else:
            self.handler(number, frame)


class Deferring:
    """Within this block, `hold` makes the process's Python signal handlers wait."""

    def __enter__(self) -> None:
        self._outer = _gate.handlers_wait, _gate.ctrl_c_waits
        self._replaced = {}
        if threading.current_thread() is threading.main_thread():
            for number, handler in zip(_NUMBERS, map(_signal.getsignal, _NUMBERS), strict=True):
                if callable(handler) and type(handler) is not _Patient:
                    self._replaced[number] = _Patient(handler)
                    _signal.signal(number, self._replaced[number])

    def __exit__(self, *_: object) -> None:
        try:
            for number, patient in self._replaced.items():
                if _signal.getsignal(number) is patient:  # or else the user has set another since
                    _signal.signal(number, patient.handler)
        finally:
            if any(self._outer):
                _gate.handlers_wait, _gate.ctrl_c_waits = self._outer
            else:
                release()


def hold(ctrl_c: bool = False) -> None:
    """Make handlers wait. Ctrl-C need not wait for work that an exception undoes."""
    _gate.handlers_wait, _gate.ctrl_c_waits = True, ctrl_c or signal.SIGINT in _gate.waiting


def release() -> None:
    """Run the handlers that have waited, and let later ones run at once."""
    _gate.ctrl_c_waits = False
    try:
        while _gate.waiting:
            _gate.handlers_wait = True  # one at a time
            number = next(iter(_gate.waiting))
            handler, frame = _gate.waiting.pop(number)
            handler(number, frame)
    finally:
        _gate.handlers_wait = False
        if _gate.waiting:  # a handler has raised, and the others still get their turn
            release()
