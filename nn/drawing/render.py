"""From DOT to pictures, through the Graphviz inside pygraphviz's wheel, or else the system's."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import re
import shutil
import subprocess
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TypeAlias

from nn.drawing.style import Graph
from nn.support import checks

FilePath: TypeAlias = str | os.PathLike[str]

SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".gv")
PNG_DOTS_PER_INCH = 192
#: Seconds after which a layout is given up, and a smaller graph is drawn instead.
PATIENCE = 4.0

# A process of its own can be stopped when layout drags on, and keeps Graphviz's warnings to itself.
_JOB = Path(__file__).with_name("graphviz_job.py")
_DEBIAN_PACKAGES = "libx11-6 libxext6 libxrender1 libglib2.0-0 libexpat1"


class NoGraphviz(ImportError):
    """There is nothing to lay out a graph with."""


def render(source: str, kind: str, patience: float | None = None) -> bytes:
    """Lay out DOT text and draw it. Raises TimeoutError after `patience` seconds."""
    dots = PNG_DOTS_PER_INCH if kind == "png" else 72
    lack = "pygraphviz is not installed"
    if importlib.util.find_spec("pygraphviz"):
        try:
            paths = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
            return _run([sys.executable, "-P", str(_JOB), kind, str(dots)], source, patience, paths)
        except RuntimeError as error:
            if not re.search("ImportError|ModuleNotFoundError", str(error)):
                raise
            lack = (
                "pygraphviz does not load. On Linux it needs libX11, glib and expat (Debian: "
                f"apt install {_DEBIAN_PACKAGES}). It said: {str(error).splitlines()[-1]}"
            )
    # Windows looks in the current folder first, where a program of this name could be anyone's.
    if (dot := shutil.which("dot")) and os.path.isabs(dot):
        return _run([dot, f"-T{kind}", f"-Gdpi={dots}"], source, patience, {})
    raise NoGraphviz(f"pictures need Graphviz, but the PATH has no program `dot`, and {lack}")


def _run(command: list[str], source: str, patience: float | None, more: dict[str, str]) -> bytes:
    # Files, because reading a pipe waits for all who have inherited it, even past the timeout.
    with TemporaryFile() as given, TemporaryFile() as picture, TemporaryFile() as complaints:
        given.write(source.encode())
        given.seek(0)
        files: dict[str, Any] = {"stdin": given, "stdout": picture, "stderr": complaints}
        job = subprocess.Popen(command, env={**os.environ, **more}, **files)
        try:
            start = time.monotonic()
            while job.poll() is None:  # `wait` with a timeout oversleeps by up to 50 ms
                if patience is not None and time.monotonic() - start > patience:
                    raise TimeoutError(f"Graphviz found no layout in {patience} s")
                time.sleep(0.001)
        finally:
            job.kill()
            job.wait()
        if job.returncode != 0:
            complaints.seek(0)
            reason = complaints.read().decode(errors="replace").strip()[-600:]
            raise RuntimeError(f"Graphviz could not draw the graph:\n{reason}")
        picture.seek(0)
        return picture.read()


def suffix_of(path: FilePath, known: tuple[str, ...]) -> str:
    """The suffix that says which format to write."""
    suffix = Path(path).suffix.lower()
    if suffix not in known:
        raise ValueError(f"the name {os.fspath(path)!r} must end in one of {', '.join(known)}")
    return suffix


class Drawing:
    """A picture. `graph` is a `graphviz.Digraph`, and changes to it show in `svg` and `save`."""

    def __init__(self, graph: Graph, patience: float | None = None) -> None:
        self.graph, self._source, self._svg = graph, "", ""
        with contextlib.suppress(NoGraphviz):  # DOT can still be saved
            self._draw(patience)

    def _draw(self, patience: float | None = None) -> None:
        source = self.graph.source
        svg = render(source, "svg", patience).decode().replace("\r\n", "\n")
        # Comments hold Graphviz's version, and titles would pop up as tooltips with node ids.
        svg = re.sub(r"<!--.*?-->\n?|<title>.*?</title>\n?", "", svg, flags=re.DOTALL)
        self._source, self._svg = source, svg[svg.index("<svg") :]

    @property
    def svg(self) -> str:
        """The picture as SVG text."""
        if self._source != self.graph.source:
            self._draw()
        return self._svg

    def save(self, path: FilePath) -> Path:
        """Write SVG, PNG, PDF or DOT, as the suffix says, and return the path that was written.

        With no Graphviz, it warns, and writes the picture's DOT to the path with ".dot" added.
        """
        suffix, written = suffix_of(path, SUFFIXES), Path(path)
        try:
            if suffix in (".png", ".pdf"):
                content = render(self.graph.source, suffix[1:])
            else:
                content = (self.svg if suffix == ".svg" else self.graph.source).encode()
        except NoGraphviz as error:
            content, written = self.graph.source.encode(), Path(f"{written}.dot")
            message = f"writing {written} instead of {os.fspath(path)}: {error}"
            warnings.warn(message, stacklevel=checks.depth_of_caller())
        written.write_bytes(content)
        return written

    def _repr_svg_(self) -> str | None:
        return self.svg if self._svg else None

    def __repr__(self) -> str:
        return "<Drawing>" if self._svg else "<Drawing, with no Graphviz to lay out .graph.source>"
