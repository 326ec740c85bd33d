"""The half of a page that is pictures: each step's, with its banners and its panel."""

from dataclasses import replace

from graphscope.drawing.draw import level_to_draw
from graphscope.drawing.scene.counts import count_level
from graphscope.drawing.scene.union import Level
from graphscope.drawing.svg import painting
from graphscope.drawing.svg.export import caption, paint_entry
from graphscope.drawing.view import View
from graphscope.explorer import pictures
from graphscope.explorer.content import Content
from graphscope.explorer.offline.geometry import CHANGES
from graphscope.explorer.offline.pool import Pool
from graphscope.explorer.offline.shortcut import Shortcut
from graphscope.explorer.offline.tiles import Tiles
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Mode, StepGraphs
from graphscope.explorer.step_panel import StepPanels, banners


def methods_of(graphs: StepGraphs) -> list[str | None]:
    """None stands for all of them together."""
    return [None, *graphs.after.methods]


def modes_of(graphs: StepGraphs) -> list[Mode]:
    return ["after"] if graphs.diff is None else ["before", "diff", "after"]


def level_on_show(graphs: StepGraphs, mode: Mode, method: str | None) -> Level:
    """One step's Before is mostly the last one's After, which is then not drawn or listed again."""
    return level_to_draw(Level(graphs.shown(mode, method)), View(method=method))


class Steps:
    def __init__(self, content: Content) -> None:
        self._content = content
        self._tiles = Tiles()
        self.pools = {"steps": Pool(), "sections": Pool(), "frames": Pool(), **self._tiles.pools}
        self._pictures = Shortcut(self._tiles.picture)

    def add(self, index: int) -> None:
        """Each step gets the next record in `steps`."""
        graphs = StepGraphs(self._content.analysis, index)
        methods = methods_of(graphs)
        modes = modes_of(graphs)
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
        notices = pictures.notices(self._tiles.solver.notice)
        self.pools["steps"].add({"step": index, "notices": notices, "methods": by_method})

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
        """The picture of one side of one method."""
        level = level_on_show(graphs, mode, view.method)
        # The browser sets the marks itself, wherever their nodes then are.
        unmarked = replace(view, marks=())
        heading = pictures.heading(self._content, graphs, mode, view)
        return {
            "tile": self._pictures.take((level, unmarked), level, unmarked),
            "marks": view.marks,
            "legend": pictures.legend(view),
            "frame": self.pools["frames"].add(self._frame(level, view, heading)),
        }

    def _frame(self, level: Level, view: View, heading: str) -> Json:
        """What an exported file says around the picture."""
        is_empty = count_level(level).nodes == 0 and not list(level.sublevels())
        record = caption(heading, self._tiles.solver.notice, is_empty=is_empty)._asdict()
        if view.overlay:
            heats = painting.legend(set(), (), view.overlay)
            record["heats"] = [paint_entry(entry)._asdict() for entry in heats]
        return record

    def legend(self) -> list[Json]:
        """Every entry that a picture without an overlay may have, in their order."""
        entries = painting.legend(set(CHANGES), self._tiles.swatches, None)
        return [{"meaning": entry.meaning, **paint_entry(entry)._asdict()} for entry in entries]
