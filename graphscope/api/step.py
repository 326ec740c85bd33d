"""The public Step."""

from typing import TYPE_CHECKING, Protocol

from graphscope import model
from graphscope.analysis.reports.tables import round_name
from graphscope.api.diff import Diff
from graphscope.api.display import Explorable
from graphscope.api.naming import signs
from graphscope.api.snapshot import Recorded, Snapshot
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


class Steps(Recorded, Protocol):
    """What a Step needs of its Trace."""

    def _step(self, index: int) -> "Step": ...


class Step(Explorable):
    """A stage, a pass or a part of a partitioner round, with the graph before and after."""

    def __init__(self, trace: Steps, index: int) -> None:
        self._trace = trace
        self._index = index

    @property
    def index(self) -> int:
        return self._index

    @property
    def name(self) -> str:
        """The pass, partitioner or backend class, or the function."""
        return self._data.name

    @property
    def kind(self) -> model.Kind:
        return self._data.kind

    @property
    def parent(self) -> "Step | None":
        return None if self._data.parent is None else self._trace._step(self._data.parent)

    @property
    def children(self) -> "list[Step]":
        children = self._trace._analysis.children(self.index)
        return [self._trace._step(child.index) for child in children]

    @property
    def method(self) -> str | None:
        """None for a step over several methods, or before there is any."""
        return self._data.method

    @property
    def before(self) -> Snapshot | None:
        """None if the step began without a graph, as `export` of a module does."""
        return self._snapshot(self._data.before, "before")

    @property
    def after(self) -> Snapshot | None:
        """For a step that raised, the graph as it was left; None if there was none."""
        return self._snapshot(self._data.after, "after")

    @property
    def changed(self) -> bool:
        """Whether the snapshots differ, whatever the pass reported."""
        return self._trace._analysis.changed(self.index)

    @property
    def diff(self) -> Diff:
        return Diff(self._trace._analysis.diff(self.index), self._title)

    @property
    def error(self) -> model.Failure | None:
        """What it raised, as text: `type`, `message`, `cause` and the `node` in hand."""
        return self._data.error

    @property
    def seconds(self) -> float:
        return self._data.seconds

    @property
    def _data(self) -> model.Step:
        return self._trace._analysis.steps[self._index]

    @property
    def _title(self) -> str:
        return round_name(self._data) if self.kind == "round" else self.name

    def _snapshot(self, graph: model.Graph | None, side: str) -> Snapshot | None:
        return None if graph is None else Snapshot(graph, f"{side} {self._title}", self._trace)

    def _content(self) -> "Content":
        from graphscope.explorer.content import Content

        return Content(self._trace._analysis, start=self.index)

    def __repr__(self) -> str:
        outcome = signs(self._trace._analysis.counts(self.index))
        raised = f", raised {self.error.type}" if self.error else ""
        return visible(f"<Step {self.index} {self.kind} {self.name}: {outcome}{raised}>")
