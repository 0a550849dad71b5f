"""A page that steps through the forward pass and the sweep, one node at a time."""

from __future__ import annotations

import html
import json
import string
from importlib import resources
from pathlib import Path
from typing import Any

import autograd as ag
from nn.drawing import readings, style
from nn.drawing.ops_view import draw_scene
from nn.drawing.render import FilePath, suffix_of
from nn.drawing.scene import Scene
from nn.drawing.subject import Subject


class StepThrough:
    """A self-contained page, as the text `html`. It shows itself in a notebook."""

    def __init__(self, page: str) -> None:
        self.html = page

    def save(self, path: FilePath) -> None:
        suffix_of(path, (".html", ".htm"))
        Path(path).write_bytes(self.html.encode())

    def _repr_html_(self) -> str:
        # A frame keeps the page's ids, styles and keys apart from the notebook's.
        frame = (
            'sandbox="allow-scripts" title="Step-through" style="width:100%;height:720px;border:0"'
        )
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'

    def __repr__(self) -> str:
        return "<StepThrough>"


def step_through(
    loss: ag.Node,
    path: FilePath | None = None,
    feed: Any = None,
    *,
    depth: int | None = None,
    max_nodes: int | None = None,
) -> StepThrough:
    """The forward pass to `loss` and the sweep back, a node a step, with the table filling in."""
    if not isinstance(loss, ag.Node):
        raise TypeError(f"step_through takes the node of a scalar loss, not {loss!r:.80}")
    scene = Scene(Subject(loss, {} if feed is None else feed, backward=True), depth, max_nodes)
    svg, names = draw_scene(scene, "up").svg, _names(scene)
    template = resources.files(__package__).joinpath("steps.html").read_text("utf-8")
    page = string.Template(template).substitute(
        svg=svg,
        rows="\n".join(_row(scene, at, names[at]) for at in reversed(_listed(scene))),
        # With no "<" in it, no name can close the script element.
        steps=json.dumps(_steps(scene, names)).replace("<", "\\u003c"),
        value=style.VALUE,
        gradient=style.GRADIENT,
        alarm=style.ALARM,
    )
    result = StepThrough(page)
    if path is not None:
        result.save(path)
    return result


def _listed(scene: Scene) -> list[int]:
    """The groups that get a row and a step: all but bare numbers and random streams."""
    return [at for at in range(len(scene.faces)) if not scene.is_aside(at)]


def _names(scene: Scene) -> dict[int, str]:
    """A name for each group. Those that share a title are told apart by their order."""
    titles = [scene.title(at, in_full=True) for at in range(len(scene.faces))]
    names = {}
    for at, title in enumerate(titles):
        repeated = titles.count(title) > 1 and not scene.is_aside(at)
        names[at] = style.printable(title + f" #{titles[: at + 1].count(title)}" * repeated)
    return names


def _row(scene: Scene, at: int, name: str) -> str:
    def numbers(array: ag.Array | None, gradient: bool) -> str:
        rows = [] if array is None else readings.cells(array, gradient)
        entries = "".join(f"<span>{html.escape(entry)}</span>" for row in rows for entry in row)
        columns = len(rows[0]) if rows else 1
        return f'<div style="grid-template-columns: repeat({columns}, auto)">{entries}</div>'

    return (
        f'<tr id="row{at}"><th>{html.escape(name)}</th>'
        f'<td class="value">{numbers(scene.values[at], False)}</td>'
        f'<td class="gradient">{numbers(scene.gradients.get(at), True)}</td></tr>'
    )


def _steps(scene: Scene, names: dict[int, str]) -> list[dict[str, Any]]:
    steps = []
    for at in _listed(scene):
        parents = [parent for parent, child in scene.collapsed.links if child == at]
        sources = " and ".join(names[parent] for parent in parents)
        words = f"Compute {names[at]} from {sources}." if parents else f"{names[at]} is given."
        edges = [f"f{parent}_{at}" for parent in parents]
        steps.append({"node": at, "fills": "value", "edges": edges, "words": words})
    for at in sorted(scene.entries, reverse=True):
        children = sorted(child for parent, child in scene.flows if parent == at)
        terms = [f"grad_table[{names[c]}] · ∂{names[c]}/∂{names[at]}" for c in children]
        total = " + ".join(terms) or ("1" if scene.faces[at] is scene.loss else "0")
        edges = [f"b{at}_{child}" for child in children]
        words = f"grad_table[{names[at]}] = {total}"
        steps.append({"node": at, "fills": "gradient", "edges": edges, "words": words})
    return steps
