"""Optional dependencies, which are imported on use."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs(extra: str, user: str) -> Iterator[None]:
    """Around imports: if a package is missing, say how to install the extra that brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{user} needs the package {error.name}. In a clone of gradtable, run: "
            f'pip install ".[{extra}]"',
            name=error.name,
        ) from error
