"""A step's picture or code, in the form that the browser shows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple, TypeAlias

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.reports.text import Code, Line, diff_lines, graph_lines
from graphscope.drawing.draw import draw
from graphscope.drawing.picture import Picture, Rect
from graphscope.drawing.svg.export import frame
from graphscope.drawing.view import View
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Banner, Json, styled
from graphscope.explorer.step_graphs import Mode, Selection, StepGraphs, either, has_method
from graphscope.explorer.step_panel import StepPanels, banners, title
from graphscope.model import SEVERITIES, Graph, Severity

MOST_REVEALED = 8


Marks: TypeAlias = dict[str, Severity]
"""The nodes with a finding, the gravest first, by their paths in the picture."""


def view_of(options: Json) -> View:
    """Reads the browser's options, which are those that differ from the defaults."""
    fields = dict(options)
    fields["opened"] = frozenset(options.get("opened", ()))
    fields["closed"] = frozenset(options.get("closed", ()))
    fields["reveal"] = tuple(options.get("reveal", ()))
    return View(**fields)


def picture(
    content: Content, graphs: StepGraphs, mode: Mode, asked: View, topic: str | None = None
) -> Json:
    marks = marks_by_method(content, graphs, mode)
    overlay = None
    if topic is not None and mode != "before":
        overlay = content.overlays_on(graphs).get(topic)
    view = marked_view(graphs, mode, replace(asked, overlay=overlay), marks)
    drawn = draw(graphs.shown(mode), view)
    places = {**drawn.removed, **drawn.nodes}
    grave = [path for path, severity in view.marks if severity != "note" and path in places]
    of_step = banners(content, graphs, asked.method)
    return _geometry(drawn) | {
        "marked": [_rect(places[path]) for path in grave],
        "frame": frame(drawn, heading(content, graphs, mode, view)),
        "banners": [*legend(view), *of_step, *notices(drawn.notice)],
        "about": StepPanels(content, graphs).panel(asked.method),
    }


def marks_by_method(content: Content, graphs: StepGraphs, mode: Mode) -> dict[str | None, Marks]:
    """The marks of a step's findings in each method, and under None those of the whole."""
    marks: Marks = {}
    findings = content.findings_of(graphs.index) if graphs.first is None else ()
    for finding in sorted(findings, key=lambda finding: SEVERITIES.index(finding.severity)):
        for path in finding.nodes:
            drawn_path = _path_in_picture(graphs, mode, path)
            if drawn_path is not None:
                marks.setdefault(drawn_path, finding.severity)
    by_method: dict[str | None, Marks] = {None: marks}
    for path, severity in marks.items():
        method, _, _ = path.partition("/")
        by_method.setdefault(method, {})[path] = severity
    return by_method


def _path_in_picture(graphs: StepGraphs, mode: Mode, path: str) -> str | None:
    if mode == "diff":
        return path
    found = graphs.locate(either(path))
    return None if found is None else found.selection.get(mode)


def marked_view(graphs: StepGraphs, mode: Mode, view: View, marks: dict[str | None, Marks]) -> View:
    """With the step's findings, which open the groups around them until the user folds any."""
    graph = graphs.diff.before if graphs.diff is not None and mode == "before" else graphs.after
    method = view.method if has_method(graph, view.method) else None
    own = marks.get(method, {})
    grave = {path: severity for path, severity in own.items() if severity != "note"}
    if view.overlay:
        return replace(view, method=method, marks=tuple(grave.items()))
    reveal = view.reveal
    if not view.closed and view.expand != "none":
        reveal += tuple(grave)[:MOST_REVEALED]
    return replace(view, method=method, marks=tuple(own.items()), reveal=reveal)


def legend(view: View) -> list[Banner]:
    if view.overlay is None:
        return []
    meaning = view.overlay.meaning
    colours = [styled(figures, f"heat.x-heat{heat}") for heat, figures in view.overlay.legend]
    return [Banner("plain", [f"{meaning[0].upper()}{meaning[1:]} ", *colours])]


def notices(notice: str | None) -> list[Banner]:
    return [] if notice is None else [Banner("notice", [notice])]


def heading(content: Content, graphs: StepGraphs, mode: Mode, view: View) -> str:
    step_title = title(content, graphs)
    if view.overlay:
        return f"{step_title}: {view.overlay.meaning}"
    if graphs.diff is None or mode == "diff":
        return step_title
    before, after = content.sides_of(graphs.step)
    return f"{step_title} ({before if mode == 'before' else after})"


def _geometry(drawn: Picture) -> Json:
    def places(rects: Mapping[str, Rect]) -> list[tuple[str, list[int]]]:
        return [(key, _rect(rect)) for key, rect in rects.items()]

    return {
        "width": drawn.width,
        "height": drawn.height,
        "parts": [(_rect(part.bounds), part.markup) for part in drawn.parts],
        "nodes": places(drawn.nodes),
        "removed": places(drawn.removed),
        "groups": places(drawn.groups),
        "changes": [_rect(rect) for rect in drawn.changes],
        "outline": [(_rect(box.area), box.kind) for box in drawn.outline],
    }


def _rect(rect: Rect) -> list[int]:
    return [round(number) for number in rect]


def lines(shown: Graph | Diff, code: Code | None = None) -> list[Line]:
    return diff_lines(shown, code) if isinstance(shown, Diff) else graph_lines(shown, code)


class CodeLine(NamedTuple):
    sign: str
    text: str
    change: str | None
    node: Selection | None


def code(graphs: StepGraphs, mode: Mode, method: str | None = None) -> list[CodeLine]:
    listing = []
    for line in lines(graphs.shown(mode, method)):
        node = None
        if line.path is not None:
            is_old = line.change == "removed" or (mode == "before" and graphs.diff is not None)
            found = graphs.locate({"before" if is_old else "after": line.path})
            node = None if found is None else found.selection
        listing.append(CodeLine(line.sign, line.text, line.change, node))
    return listing
