"""A step's picture or code, in the form that the browser shows."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby

from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.reports.text import Code, Line, diff_lines, graph_lines
from graphscope.drawing.draw import draw
from graphscope.drawing.picture import Picture, Rect
from graphscope.drawing.svg.export import frame
from graphscope.drawing.view import View
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, Span, styled
from graphscope.explorer.step_graphs import Mode, StepGraphs, either
from graphscope.explorer.step_panel import banners, step_panel, title
from graphscope.model import SEVERITIES, Severity

MOST_REVEALED = 8


def view_of(options: Json) -> View:
    """Reads the browser's options, which are those that differ from the defaults."""
    fields = dict(options)
    for name, kind in (("opened", frozenset), ("closed", frozenset), ("reveal", tuple)):
        fields[name] = kind(options.get(name, ()))
    return View(**fields)


def picture(
    content: Content, graphs: StepGraphs, mode: Mode, asked: View, topic: str | None = None
) -> Json:
    view = marked(content, graphs, mode, asked, topic)
    drawn = draw(graphs.shown(mode), view)
    grave = (path for path, severity in view.marks if severity != "note")
    places = (drawn.nodes.get(path) or drawn.removed.get(path) for path in grave)
    notices = [("notice", [drawn.notice])] if drawn.notice else []
    return _geometry(drawn) | {
        "marked": [_rect(rect) for rect in places if rect],
        "frame": frame(drawn, heading(content, graphs, mode, view)),
        "banners": [*legend(view), *banners(graphs), *notices],
        "about": step_panel(content, graphs, asked.method),
    }


def marked(content: Content, graphs: StepGraphs, mode: Mode, view: View, topic: str | None) -> View:
    """With the step's findings, which open the groups around them until the user folds any."""
    marks = _marks(content, graphs, mode)
    overlay = content.overlays_on(graphs).get(topic) if topic and mode != "before" else None
    if overlay:
        marks = {path: severity for path, severity in marks.items() if severity != "note"}
    grave = tuple(path for path, severity in marks.items() if severity != "note")
    shown = () if view.closed or view.expand == "none" or overlay else grave[:MOST_REVEALED]
    graph = graphs.diff.before if graphs.diff is not None and mode == "before" else graphs.after
    return replace(
        view,
        reveal=view.reveal + shown,
        marks=tuple(marks.items()),
        overlay=overlay,
        method=view.method if view.method in graph.methods else None,
    )


def legend(view: View) -> Iterator[tuple[str, list[Span]]]:
    if overlay := view.overlay:
        colours = (styled(figures, f"heat.x-heat{heat}") for heat, figures in overlay.legend)
        yield "plain", [f"{overlay.meaning[0].upper()}{overlay.meaning[1:]} ", *colours]


def heading(content: Content, graphs: StepGraphs, mode: Mode, view: View) -> str:
    if view.overlay:
        return f"{title(content, graphs)}: {view.overlay.meaning}"
    side = dict(zip(("before", "after"), content.sides_of(graphs.step), strict=True)).get(mode)
    return title(content, graphs) + (f" ({side})" if side and graphs.diff is not None else "")


def _marks(content: Content, graphs: StepGraphs, mode: Mode) -> dict[str, Severity]:
    """The nodes with a finding of this step, the gravest first, by their paths in the picture."""
    marks: dict[str, Severity] = {}
    own = [
        finding for finding in content.findings if finding.step == graphs.index and not graphs.ends
    ]
    for finding in sorted(own, key=lambda finding: SEVERITIES.index(finding.severity)):
        for path in finding.nodes:
            if mode == "diff":
                marks.setdefault(path, finding.severity)
            elif (found := graphs.locate(either(path))) and mode in found.selection:
                marks.setdefault(found.selection[mode], finding.severity)
    return marks


def _geometry(drawn: Picture) -> Json:
    def places(rects: Mapping[str, Rect]) -> list[tuple[str, list[float]]]:
        return [(key, _rect(rect)) for key, rect in rects.items()]

    return {
        "width": drawn.width,
        "height": drawn.height,
        "parts": [(_rect(rect), markup) for rect, markup in drawn.parts],
        "nodes": places(drawn.nodes),
        "removed": places(drawn.removed),
        "groups": places(drawn.groups),
        "changes": [_rect(rect) for rect in drawn.changes],
        "outline": [(_rect(rect), kind) for rect, kind in drawn.outline],
    }


def _rect(rect: Rect) -> list[float]:
    return [round(number) for number in rect]


def lines(
    graphs: StepGraphs, mode: Mode, method: str | None, code: Code | None = None
) -> list[Line]:
    shown = graphs.shown(mode)
    found = diff_lines(shown, code) if isinstance(shown, Diff) else graph_lines(shown, code)
    if prefix := graphs.prefix_of(method):
        # An empty line parts one graph from the next.
        blocks = [
            list(block) for text, block in groupby(found, lambda line: bool(line.text)) if text
        ]
        own = (block for block in blocks if (block[-1].path or "").startswith(prefix))
        found = [line for block in own for line in (Line(" ", ""), *block)][1:]
    return found


def code(
    graphs: StepGraphs, mode: Mode, method: str | None = None
) -> list[tuple[str, str, str | None, Json | None]]:
    selections: dict[tuple[str | None, bool], Json] = {}
    for found in graphs.nodes():
        selection = found.selection
        if (path := found.path if mode == "diff" else selection.get(mode)) is not None:
            selections[path, mode == "diff" and found.side == "before"] = selection
    return [
        (line.sign, line.text, line.change, selections.get((line.path, line.change == "removed")))
        for line in lines(graphs, mode, method)
    ]
