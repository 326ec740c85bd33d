"""The ready answers about each step that a page holds."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from graphscope.analysis.reports.text import code_of
from graphscope.drawing.picture import Picture
from graphscope.drawing.scene.union import Level
from graphscope.drawing.svg.export import frame
from graphscope.drawing.view import View
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.offline.facts import Facts
from graphscope.explorer.offline.pool import NUMBERED_NAMES, Pool, differences
from graphscope.explorer.offline.tiles import WIDTH, Tiles
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Mode, StepGraphs
from graphscope.explorer.step_panel import banners, step_panel


class Steps:
    def __init__(self, content: Content) -> None:
        self._content, self._tiles, self._facts = content, Tiles(), Facts(content)
        own = {"steps": Pool(), "frames": Pool(), "lines": Pool(NUMBERED_NAMES), "listings": Pool()}
        self.pools = own | self._tiles.pools | self._facts.pools
        self._pictures: dict[Hashable, tuple[int, Picture]] = {}
        self._code = cache(code_of)
        self._line = cache(self.pools["lines"].add)
        self._listings: dict[Hashable, int] = {}

    def add(self, index: int) -> int:
        graphs = StepGraphs(self._content.analysis, index)
        modes: list[Mode] = ["after"] if graphs.diff is None else ["before", "diff", "after"]
        topics = self._content.overlays_on(graphs)
        methods = [
            {
                "method": method,
                "about": step_panel(self._content, graphs, method),
                "sheets": {
                    f"{mode} {topic or ''}": self._sheet(graphs, mode, View(method=method), topic)
                    for mode in modes
                    for topic in (None, *(topics if mode == "after" else ()))
                },
            }
            for method in (None, *graphs.after.methods)
        ]
        notice = self._tiles.solver.notice
        record = {
            "banners": [*banners(graphs), *([("notice", [notice])] if notice else [])],
            "methods": methods,
            "nodes": self.pools["graphs"].add(self._facts.of_step(graphs)),
        }
        return self.pools["steps"].add(record)

    def _sheet(self, graphs: StepGraphs, mode: Mode, asked: View, topic: str | None) -> Json:
        """One step's Before is mostly the last one's After, which is then not drawn again."""
        shown = graphs.shown(mode)
        view = pictures.marked(self._content, graphs, mode, asked, topic)
        marks, view = view.marks, replace(view, marks=())
        if (shown, view) not in self._pictures:
            self._pictures[shown, view] = self._tiles.picture(Level(shown), view)
        if (key := (shown, asked.method)) not in self._listings:
            lines = pictures.lines(graphs, mode, asked.method, self._code)
            self._listings[key] = self.pools["listings"].add(differences([*map(self._line, lines)]))
        tile, blank = self._pictures[shown, view]
        heading = pictures.heading(self._content, graphs, mode, view)
        return {
            "tile": tile,
            "marks": marks,
            "legend": list(pictures.legend(view)),
            "frame": self.pools["frames"].add(frame(blank, heading, wider=WIDTH)),
            "listing": self._listings[key],
        }
