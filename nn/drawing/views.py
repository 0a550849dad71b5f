"""`draw`, which chooses among the views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

import autograd as ag
from nn.drawing.collapse import RUNS
from nn.drawing.layers_view import layers_graph
from nn.drawing.network import find_layers
from nn.drawing.neurons_view import neurons_graph
from nn.drawing.ops_view import DIRECTIONS, draw_scene
from nn.drawing.plan_view import plan_graph
from nn.drawing.render import PATIENCE, SUFFIXES, Drawing, FilePath, suffix_of
from nn.drawing.scene import Scene
from nn.drawing.subject import Subject
from nn.drawing.unit_view import unit_graph
from nn.support import checks

VIEWS = ("ops", "layers", "neurons")


def draw(
    thing: Any,
    path: FilePath | None = None,
    view: str = "ops",
    backward: bool = False,
    feed: Any = None,
    *,
    depth: int | None = None,
    max_nodes: int | None = None,
    opened: str | Sequence[str] = (),
    closed: str | Sequence[str] = (),
    direction: str = "up",
    unit: tuple[int, int] | None = None,
) -> Drawing:
    """Draw a node, containers of nodes, a model, or the plan of a compiled function.

    `path` ends in .svg, .png, .pdf or .dot. With a `feed` (for a model, input rows) the picture
    shows values, and with `backward` the gradients of the first node, a scalar loss. No variable
    and no random stream is changed.

    In the op view, `depth` is how many levels of scopes are open, `opened` and `closed` name the
    exceptions, `max_nodes` is how many nodes are drawn before the graph collapses, and `direction`
    is "up" or "right". In the neuron view, `unit=(layer, index)` shows one unit close up; layer 1
    is the first after the inputs.
    """
    checks.choice(view, dict.fromkeys(VIEWS), "view")
    checks.choice(direction, DIRECTIONS, "direction")
    if path is not None:
        suffix_of(path, SUFFIXES)
    if unit is not None and view != "neurons":
        raise ValueError('unit shows one neuron close up: it needs view="neurons"')
    if (opened or closed) and (view != "ops" or isinstance(thing, ag.Function)):
        raise ValueError('opened and closed name the scopes of a graph: they need view="ops"')

    if isinstance(thing, ag.Function):
        if view != "ops" or backward:
            raise ValueError("a function is drawn as its plan: draw its outputs for other views")
        drawing = _draw_plan(thing, feed, max_nodes, direction)
    else:
        subject = Subject(thing, feed, backward)
        if max_nodes is None:
            subject.keep_quick()
        if view == "ops":
            with ag.collector_paused():
                scene = Scene(subject, depth, max_nodes, opened, closed, bodies=True)
                drawing = draw_scene(scene, direction)
        else:
            layers = find_layers(subject.nodes, subject.names, noise=view == "layers")
            if unit is not None:
                drawing = Drawing(unit_graph(layers, unit, subject))
            else:
                picture = layers_graph if view == "layers" else neurons_graph
                drawing = Drawing(picture(layers, subject))
    if path is not None:
        drawing.save(path)
    return drawing


def _draw_plan(function: ag.Function, feed: Any, max_nodes: int | None, direction: str) -> Drawing:
    if not isinstance(feed, Mapping | None):
        raise TypeError(f"a feed maps placeholders to arrays, and this is {feed!r:.80}")
    arguments = []
    for x in function.inputs:
        if feed and x in feed:
            arguments.append(feed[x])
        elif None in x.shape:
            raise ValueError(f"a plan depends on the inputs' sizes, and the feed lacks {x}")
        else:
            arguments.append(np.zeros([size or 0 for size in x.shape], x.dtype))
    steps = function.plan(*arguments)
    try:
        return Drawing(plan_graph(steps, max_nodes, direction), PATIENCE)
    except TimeoutError:
        return Drawing(plan_graph(steps, 2 * RUNS, direction))
