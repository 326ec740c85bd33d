"""The Explorer: the ipywidgets widget that shows a trace or a graph in a notebook."""

from contextlib import suppress
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from operator import index as as_index
from typing import Any, NamedTuple
from uuid import uuid4

import anywidget
import traitlets

from graphscope.analysis.reports.overlays import TOPICS
from graphscope.analysis.wording import EMPTY_TRACE
from graphscope.drawing.draw import warm
from graphscope.drawing.view import View
from graphscope.explorer import lifetime
from graphscope.explorer.content import Content
from graphscope.explorer.messages import encode, reply
from graphscope.explorer.opening import first_node, first_step, opening, opens_on_overview
from graphscope.explorer.pictures import picture
from graphscope.explorer.spans import Json
from graphscope.explorer.static_picture import static_overview, static_picture
from graphscope.explorer.step_graphs import Mode, Selection, StepGraphs, either
from graphscope.model import GraphscopeError


class _BadValue(GraphscopeError, traitlets.TraitError):
    """Both what graphscope raises for bad input and what code written for widgets expects."""


class _Prepared(NamedTuple):
    """The picture that a new view starts from."""

    step: int
    topic: str | None
    picture: Json


@cache
def _script() -> str:
    return files("graphscope").joinpath("static", "widget.js").read_text("utf-8")


def _near_paths(given: str, paths: list[str]) -> list[str]:
    """Nodes of that name in subgraphs, else paths that are spelled alike."""
    in_subgraphs = [path for path in paths if path.endswith(f"/{given}")]
    return in_subgraphs[:3] if in_subgraphs else get_close_matches(given, paths)


class Explorer(anywidget.AnyWidget):  # type: ignore[misc]
    """Shows a trace, a diff or a graph. Its three traits can be read, set and observed."""

    step = traitlets.Any(0, help="The index of the step on show.").tag(sync=True)
    selected = traitlets.Any(None, help="The selected node's path, or None.").tag(sync=True)

    overlay = traitlets.Any(None, help="The figure that is drawn on the graph.").tag(sync=True)

    # A trait, because anywidget watches a file through a callback that would keep the widget alive.
    _esm = traitlets.Unicode().tag(sync=True)
    _opening = traitlets.Unicode().tag(sync=True)
    _ready = traitlets.Unicode("[]").tag(sync=True)
    _id = traitlets.Unicode().tag(sync=True)
    _step_again = traitlets.Int().tag(sync=True)
    _on_overview = traitlets.Bool().tag(sync=True)
    _first = traitlets.Int(None, allow_none=True).tag(sync=True)
    _on_before = traitlets.Bool().tag(sync=True)

    def __init__(self, content: Content) -> None:
        warm()
        self._content = content
        self._prepared: _Prepared | None = None
        start = first_step(content)
        model_id = uuid4().hex
        on_overview = opens_on_overview(content)
        # The server may drop later messages, but not the one that opens the widget.
        super().__init__(
            step=start,
            selected=first_node(content, start),
            _esm=_script(),
            _opening=encode(opening(content, start)),
            _ready="[]" if on_overview else self._prepare(start),
            _on_overview=on_overview,
            _id=model_id,
            model_id=model_id,
        )

    def __repr__(self) -> str:
        steps = self._content.analysis.steps
        if not steps:
            return "<Explorer: no steps>"
        where = f"step {self.step}, " if self._content.tree else ""
        selected = "" if self.selected is None else f", {self.selected} selected"
        return f"<Explorer: {where}{steps[self.step].name}{selected}>"

    def close(self) -> None:
        """Closes the widget and removes its views."""
        if self.comm is not None:
            super().close()
            self.layout.close()

    def _prepare(self, step: int, topic: str | None = None) -> str:
        """Draws a step, and gives the answer that a new view starts from."""
        self._prepared = None
        # With no ready picture the browser asks again, and shows the error beside a working tree.
        with suppress(Exception):
            graphs = StepGraphs(self._content.analysis, step)
            mode: Mode = "after" if graphs.diff is None or topic else "diff"
            drawn = picture(self._content, graphs, mode, View(), topic)
            self._prepared = _Prepared(step, topic, drawn)
            question = {"step": step, "mode": mode, "view": {"overlay": topic} if topic else {}}
            return encode([("picture", question, drawn)])
        return "[]"

    def _is_prepared(self) -> bool:
        prepared = self._prepared
        return prepared is not None and (prepared.step, prepared.topic) == (self.step, self.overlay)

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data

        def publish(data: Json, metadata: Json | None = None) -> None:
            publish_display_data(data, metadata)  # type: ignore[no-untyped-call]

        if not self._content.analysis.steps:
            publish({"text/plain": EMPTY_TRACE})
            return
        overview = self._content.overview if self._on_overview else None
        if not overview and not self._is_prepared():
            self._ready = self._prepare(self.step, self.overlay)
        if self.comm is not None:
            lifetime.hold(self)
            # Colab finds the widget's manager in the metadata.
            publish(*self._repr_mimebundle_())
        # A reopened notebook shows none of a widget's fallbacks, so this is an output of its own.
        if overview:
            html = static_overview(overview, self._id)
        elif self._prepared is not None:
            html = static_picture(self._content, self.step, self._prepared.picture, self._id)
        else:
            return
        publish({"text/html": html, "text/plain": "" if self.comm else repr(self)})

    def _handle_custom_msg(self, message: Json, buffers: list[bytes]) -> None:
        if message.get("kind") == "shown":
            lifetime.hold(self)
        elif message.get("kind") == "hidden":
            lifetime.let_go(self)
        else:
            answer = reply(self._content, message["kind"], message["question"])
            self.send({"id": message["id"]}, [encode(answer).encode()])

    @traitlets.validate("step")
    def _check_step(self, proposal: Any) -> int:
        value = proposal["value"]
        count = len(self._content.analysis.steps)
        if isinstance(value, bool) or not hasattr(value, "__index__"):
            raise _BadValue(
                f"step is an index into trace.steps, not a {type(value).__name__}; "
                "pass trace.find(name).index"
            )
        if not -count <= as_index(value) < max(count, 1):
            raise _BadValue(f"there is no step {value}; the last is {count - 1}")
        step = as_index(value) % max(count, 1)
        # The browser may show a range that ends at this step, and would hear of no change.
        if self.comm is not None and step == self.step and "step" not in self._property_lock:
            self._step_again += 1
        self._leave_overview("step")
        return step

    @traitlets.validate("overlay")
    def _check_overlay(self, proposal: Any) -> str | None:
        topic = proposal["value"]
        if topic is not None and topic not in TOPICS:
            raise _BadValue(f"overlay is None or one of {', '.join(TOPICS)}, not {topic!r}")
        # The user may have left its step. Setting it again is no change, so no observer hears.
        if topic is not None and topic == self.overlay:
            self._show_overlay({"new": topic})
        return None if topic is None else str(topic)

    @traitlets.observe("overlay")
    def _show_overlay(self, change: Any) -> None:
        """Goes to the graph on which the figure was measured, if it was."""
        step = self._content.measured_step(change["new"], self.step)
        if step is not None and "overlay" not in self._property_lock:
            self.step = step

    def _leave_overview(self, trait: str) -> None:
        if self.comm is not None and trait not in self._property_lock:
            self._on_overview = False

    @traitlets.validate("selected")
    def _check_selected(self, proposal: Any) -> str | None:
        path = proposal["value"]
        if path is not None and not isinstance(path, str):
            raise _BadValue(f"selected is a node's path or None, not a {type(path).__name__}")
        # The browser may show a range of steps, and knows best what is in it.
        if path is None or "selected" in self._property_lock:
            return path
        if not self._content.analysis.steps:
            raise _BadValue(f"there is no node {path!r} in a trace with no steps")
        graphs = self._content.graphs(self.step, self._first)
        if graphs.locate(either(path)) is None:
            near = _near_paths(path, [found.path for found in graphs.nodes()])
            hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
            raise _BadValue(f"step {self.step} ({graphs.step.name}) has no node {path!r}{hint}")
        self._leave_overview("selected")
        return str(path)

    @traitlets.observe("step", "_step_again")
    def _carry_selection(self, change: Any) -> None:
        """Setting the step ends a range. The browser does all this itself when the user steps."""
        if "step" in self._property_lock:
            return
        old_step = change["old"] if change["name"] == "step" else self.step
        old = self._content.graphs(old_step, self._first)
        new = self._content.graphs(self.step, None)
        self._first = None
        # Before it has a comm, the widget is being made, with its step and its node together.
        if self.selected is None or self.comm is None:
            return
        selection = self._selection_in(old, self.selected)
        # A node that only the new step has was selected together with that step.
        if old.locate(selection) or not new.locate(selection):
            found = old.follow(selection, new)
            self.selected = found.seen_in(self._mode_in(new)).path if found else None

    def _mode_in(self, graphs: StepGraphs) -> Mode:
        is_overlaid = self.overlay in self._content.overlays_on(graphs)
        return "before" if self._on_before and not is_overlaid else "diff"

    def _selection_in(self, graphs: StepGraphs, path: str) -> Selection:
        """One name may be that of another node on each side. The side on show comes first."""
        if self._on_before and graphs.locate({"before": path}):
            return {"before": path}
        return either(path)
