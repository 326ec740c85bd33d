"""Draws a graph or a diff."""

from dataclasses import replace

from graphscope.analysis.diff.diff import Diff
from graphscope.drawing.layout.engine import ENGINE
from graphscope.drawing.layout.placing import place
from graphscope.drawing.layout.solver import Solver
from graphscope.drawing.picture import Picture
from graphscope.drawing.scene.scene import compose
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
        scene, solver = compose(start(whole, view), view), Solver()
        return paint(scene, place(scene, solver, scene.root), view, solver.notice)


def to_svg(subject: Graph | Diff, view: View, title: str) -> str:
    picture = draw(subject, view)
    head, tail = frame(picture, title)
    return "".join((head, *(part for _, part in picture.parts), tail))


def warm() -> None:
    """Starts the layout worker without waiting for it."""
    ENGINE.warm()


def start(level: Level, view: View) -> Level:
    """The subgraph that holds the focus, else the chosen method, else the whole."""
    if view.focus is not None:
        while inner := next((sub for sub in level.sublevels() if sub.holds(view.focus)), None):
            level = inner
        return level
    if view.method is not None and not level.graph.nodes:
        return next((sub for sub in level.sublevels() if sub.name == view.method), level)
    return level
