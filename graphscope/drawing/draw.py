"""Draws a graph or a diff."""

from dataclasses import replace

from graphscope.analysis.diff.diff import Diff
from graphscope.drawing.layout.engine import ENGINE
from graphscope.drawing.layout.placing import place
from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.picture import Picture
from graphscope.drawing.scene.composing import compose
from graphscope.drawing.scene.union import Level
from graphscope.drawing.svg.export import frame
from graphscope.drawing.svg.painting import paint
from graphscope.drawing.view import View
from graphscope.model import Graph
from graphscope.model.collector import collector_paused


def draw(subject: Graph | Diff, view: View) -> Picture:
    """Paths and group keys in `view` that `subject` lacks are ignored: a view outlives a step."""
    whole = Level(subject)
    if view.focus is not None and not whole.holds(view.focus):
        view = replace(view, focus=None)
    with collector_paused():
        scene = compose(level_to_draw(whole, view), view)
        solver = Solver()
        placing = place(scene, solver, scene.root)
        return paint(scene, placing, view, solver.notice)


def to_svg(subject: Graph | Diff, view: View, title: str) -> str:
    picture = draw(subject, view)
    head, tail = frame(picture, title)
    return head + "".join(part.markup for part in picture.parts) + tail


def warm() -> None:
    """Starts the layout worker without waiting for it."""
    ENGINE.warm()


def level_to_draw(whole: Level, view: View) -> Level:
    """The subgraph that holds the focus, else the chosen method, else the whole."""
    if view.focus is not None:
        return _innermost_holding(whole, view.focus)
    if view.method is not None and not whole.graph.nodes:
        for method in whole.sublevels():
            if method.name == view.method:
                return method
    return whole


def _innermost_holding(level: Level, path: str) -> Level:
    for sublevel in level.sublevels():
        if sublevel.holds(path):
            return _innermost_holding(sublevel, path)
    return level
