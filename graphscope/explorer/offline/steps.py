"""The ready answers about each step that a page holds."""

from dataclasses import replace
from functools import cache

from graphscope.analysis.reports.text import code_of
from graphscope.drawing.draw import level_to_draw
from graphscope.drawing.scene.union import Level
from graphscope.drawing.svg.export import frame
from graphscope.drawing.view import View
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.offline.facts import Facts
from graphscope.explorer.offline.pool import NUMBERED_NAMES, Pool, differences
from graphscope.explorer.offline.tiles import OPEN_SIZE, StoredPicture, Tiles
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Mode, StepGraphs
from graphscope.explorer.step_panel import StepPanels, banners


class Steps:
    """One step's Before is mostly the last one's After, which is then not drawn or listed again."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._tiles = Tiles()
        self._facts = Facts(content)
        self.pools = {
            "steps": Pool(),
            "sections": Pool(),
            "frames": Pool(),
            "lines": Pool(NUMBERED_NAMES),
            "listings": Pool(),
            **self._tiles.pools,
            **self._facts.pools,
        }
        self._pictures: dict[tuple[Level, View], StoredPicture] = {}
        self._listings: dict[Level, int] = {}
        self._code_of = cache(code_of)
        self._add_line = cache(self.pools["lines"].add)

    def add(self, index: int) -> int:
        """Gives the number of the step's record."""
        graphs = StepGraphs(self._content.analysis, index)
        methods = [None, *graphs.after.methods]
        modes: list[Mode] = ["after"] if graphs.diff is None else ["before", "diff", "after"]
        marks = {mode: pictures.marks_by_method(self._content, graphs, mode) for mode in modes}
        overlays = self._content.overlays_on(graphs)

        def stored(mode: Mode, asked: View) -> Json:
            return self._view(graphs, mode, pictures.marked_view(graphs, mode, asked, marks[mode]))

        by_method = []
        for method, panel in zip(methods, self._panels(graphs, methods), strict=True):
            plain = {mode: stored(mode, View(method=method)) for mode in modes}
            overlaid = {
                topic: stored("after", View(method=method, overlay=overlay))
                for topic, overlay in overlays.items()
            }
            by_method.append(
                {
                    "method": method,
                    "banners": list(banners(self._content, graphs, method)),
                    "about": panel,
                    "modes": plain,
                    "overlays": overlaid,
                }
            )
        record = {
            "notices": list(pictures.notices(self._tiles.solver.notice)),
            "methods": by_method,
            "nodes": self.pools["graphs"].add(self._facts.of_step(graphs)),
        }
        return self.pools["steps"].add(record)

    def _panels(self, graphs: StepGraphs, methods: list[str | None]) -> list[Json]:
        """Most sections are the same object in every method's panel, and are stored once."""
        step_panels = StepPanels(self._content, graphs)
        panels = [step_panels.panel(method) for method in methods]
        sections = {id(section): section for panel in panels for section in panel["sections"]}
        numbers = {key: self.pools["sections"].add(section) for key, section in sections.items()}
        for panel in panels:
            panel["sections"] = [numbers[id(section)] for section in panel["sections"]]
        return panels

    def _view(self, graphs: StepGraphs, mode: Mode, view: View) -> Json:
        """The picture and the code of one side of one method."""
        shown = graphs.shown(mode, view.method)
        level = level_to_draw(Level(shown), view)
        # The browser sets the marks itself, wherever their nodes then are.
        unmarked = replace(view, marks=())
        if (level, unmarked) not in self._pictures:
            self._pictures[level, unmarked] = self._tiles.picture(level, unmarked)
        if level not in self._listings:
            lines = [self._add_line(line) for line in pictures.lines(shown, self._code_of)]
            self._listings[level] = self.pools["listings"].add(differences(lines))
        picture = self._pictures[level, unmarked]
        heading = pictures.heading(self._content, graphs, mode, view)
        return {
            "tile": picture.tile,
            "marks": view.marks,
            "legend": pictures.legend(view),
            "frame": self.pools["frames"].add(frame(picture.blank, heading, wider=OPEN_SIZE.width)),
            "listing": self._listings[level],
        }
