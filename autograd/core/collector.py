"""Keeping Python's cycle collector out of passes that only build."""

from __future__ import annotations

import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausing: set[int] = set()  # the threads that have turned it off


@contextmanager
def collector_paused() -> Iterator[None]:
    """On a large graph it would take half the time, walking nodes that all stay alive."""
    if not gc.isenabled():
        yield
        return
    thread = threading.get_ident()
    try:
        _pausing.add(thread)
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing.discard(thread)


def _resume() -> None:
    """A forked child lacks the threads that would have turned it on again."""
    if _pausing:
        gc.enable()
        _pausing.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume)
