"""The public Step."""

from typing import TYPE_CHECKING, Any, Protocol

from graphscope import model
from graphscope.analysis.reports.tables import round_name
from graphscope.api.diff import Diff
from graphscope.api.display import Explorable
from graphscope.api.keeping import Kept
from graphscope.api.naming import signs
from graphscope.api.pass_test import SavedTest, save_test
from graphscope.api.snapshot import Node, Recorded, Snapshot
from graphscope.api.values import value_readers, values_of
from graphscope.formats.paths import StrPath
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.experiments.rerun.kept import KeptStep
    from graphscope.explorer.content import Content


class Steps(Recorded, Protocol):
    """What a Step needs of its Trace."""

    _kept: Kept

    def _step(self, index: int) -> "Step": ...

    def _rerun(self, index: int, new_pass: object) -> Any: ...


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
    def cpu_seconds(self) -> float | None:
        """Without graphscope's own work. None for a file that does not have it."""
        return self._data.cpu_seconds

    @property
    def skipped(self) -> bool:
        """Whether `gs.skip` left it out."""
        return self._data.skipped

    @property
    def kept(self) -> bool:
        """Whether `keep=` has kept it, as `live`, `rerun`, `values` and `save_test` need."""
        return self.index in self._trace._kept.steps

    def live(self) -> tuple[Any, tuple[Any, ...] | None]:
        """`(program, inputs)`: a fresh copy of what it was given, and the inputs that reach it.

        The program is an ExportedProgram, or a GraphModule where none held the graph. The
        inputs are None if none are known.
        """
        return self._kept.live()

    def rerun(self, new_pass: object = None) -> Any:
        """A verified Trace of this pass alone, or of `new_pass` in its place, on a fresh copy.

        `new_pass` is a pass, its class or a function. What it raises is a finding.
        """
        return self._trace._rerun(self.index, new_pass)

    def values(self, path: str | Node) -> tuple[Any, Any]:
        """`(before, after)`: that node's tensors on either side. None for a side that lacks it."""
        return values_of(self._kept, self._trace._analysis, self.index, path)

    def save_test(self, path: StrPath) -> SavedTest:
        """Writes a pytest file for this pass alone, on a small graph with random tensors."""
        excuses = self._trace._kept.excuses.get(self.index)
        return save_test(self._kept, self._trace._analysis, self.index, path, excuses)

    @property
    def _kept(self) -> "KeptStep":
        return self._trace._kept.step(self._trace._analysis, self.index)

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

        values = value_readers(self._trace._kept.steps)
        return Content(self._trace._analysis, start=self.index, values=values)

    def __repr__(self) -> str:
        outcome = "skipped" if self.skipped else signs(self._trace._analysis.counts(self.index))
        raised = f", raised {self.error.type}" if self.error else ""
        return visible(f"<Step {self.index} {self.kind} {self.name}: {outcome}{raised}>")
