"""The precision that matrix products are being built with."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from contextvars import ContextVar

from autograd.core import provenance

BFLOAT16 = "bfloat16"

chosen: ContextVar[str | None] = ContextVar("precision", default=None)
#: Counts the products that have asked, so that a trace can tell whether it depends on the choice.
questions = itertools.count()


def checked_precision(name: str | None) -> str | None:
    if name is not None and not (isinstance(name, str) and name == BFLOAT16):
        raise ValueError(f"the precision is {BFLOAT16!r}, or None for full, not {name!r:.80}")
    return name


def for_a_new_product() -> str | None:
    """None within an op's rules or expansion, which must give the same whenever they are asked."""
    next(questions)
    name = chosen.get()
    return name if name and provenance.context.get().source is None else None


@contextlib.contextmanager
def precision(name: str | None) -> Iterator[None]:
    """Float32 matrix products that are built in this block round their factors to `name`.

    It is "bfloat16", or None for no rounding. The products are still added up in float32.
    """
    token = chosen.set(checked_precision(name))
    try:
        yield
    finally:
        chosen.reset(token)
