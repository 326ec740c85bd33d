"""What an explorer or a standalone page shows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from typing import TypeVar

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.diff.counterparts import Pair
from graphscope.analysis.facts.compiles import SavedTensor
from graphscope.analysis.facts.delegation import LeftOut, PlacedDelegate
from graphscope.analysis.reports.overlays import Overlay
from graphscope.analysis.reports.parts import Overview
from graphscope.analysis.reports.tables import Table, round_name
from graphscope.explorer.step_graphs import StepGraphs, located_in
from graphscope.model import Check, Finding, Graph, Layer, Step
from graphscope.model.node_values import NodeValues
from graphscope.model.traits import SPLITS

OfStep = TypeVar("OfStep", Check, Finding, SavedTensor)


def _by_step(records: Iterable[OfStep]) -> dict[int, list[OfStep]]:
    by_step: dict[int, list[OfStep]] = {}
    for record in records:
        by_step.setdefault(record.step, []).append(record)
    return by_step


@dataclass(frozen=True, eq=False)
class Content:
    """A lone snapshot or diff, and a comparison of two traces, come as made-up recordings."""

    analysis: Analysis
    start: int | None = None
    """The step to open on; None opens on the first error, else on a telling step."""
    tree: bool = True
    """False for a lone snapshot or diff: one step, so no tree, slider, history or tables."""
    sides: tuple[str, str] = ("Before", "After")
    tables: tuple[Table, ...] | None = None
    """Given for a comparison, in place of the analysis's own; it then has no history either."""

    one_sided: frozenset[int] = frozenset()
    """The steps of a comparison that only one trace has: each shows its own before and after."""
    compared: Overview | None = None
    """The overview of a comparison."""
    on_overview: bool = False
    """Opens on the overview even if there is an error."""
    values: Mapping[int, Callable[[Pair], NodeValues]] = field(default_factory=dict)
    """For each kept step, what runs its two graphs as far as a node. A page is given none."""

    @property
    def overview(self) -> Overview | None:
        return self.analysis.overview if self.has_history else self.compared

    @property
    def overlays(self) -> dict[int, dict[str, Overlay]]:
        """By the step that they were measured on, and then by topic."""
        return self.analysis.overlays if self.has_history else {}

    def overlays_on(self, graphs: StepGraphs) -> dict[str, Overlay]:
        """Those that were measured on the graph that a step left. A range of steps has none."""
        return self.overlays.get(graphs.index, {}) if graphs.first is None else {}

    def measured_step(self, topic: str, current: int) -> int | None:
        """Where a topic was measured: for the model that the current step is on, if it was."""
        if topic in self.overlays.get(current, {}):
            return current
        if not self.overlays:
            return None
        stage = self.analysis.around(current)[-1].index
        measured = [section for section in self.analysis.sections if topic in section.worst]
        own = [section for section in measured if stage in section.steps]
        return (own or measured)[0].worst[topic].step if measured else None

    @property
    def has_history(self) -> bool:
        """Whether the steps are those of one real lowering."""
        return self.tree and self.tables is None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.analysis.findings if self.has_history else ()

    def findings_of(self, index: int) -> Sequence[Finding]:
        return self._findings_by_step.get(index, ())

    def checks_of(self, index: int) -> Sequence[Check]:
        return self._checks_by_step.get(index, ())

    def saved_in(self, index: int) -> Sequence[SavedTensor]:
        return self._saved_by_step.get(index, ())

    @cached_property
    def _findings_by_step(self) -> dict[int, list[Finding]]:
        return _by_step(self.findings)

    @cached_property
    def _checks_by_step(self) -> dict[int, list[Check]]:
        return _by_step(self.analysis.recording.checks)

    @cached_property
    def _saved_by_step(self) -> dict[int, list[SavedTensor]]:
        return _by_step(self.analysis.saved)

    @cached_property
    def numbers(self) -> dict[Finding, int]:
        """Each finding's place in `findings`."""
        return {finding: number for number, finding in enumerate(self.findings)}

    @cached_property
    def left_out(self) -> dict[int, dict[str, LeftOut]]:
        """What was not delegated, by step and path."""
        rows: dict[int, dict[str, LeftOut]] = {}
        for row in self.analysis.not_delegated:
            rows.setdefault(row.step, {})[row.path] = row
        return rows

    @cached_property
    def left_out_after(self) -> dict[int | None, list[int]]:
        """For a node's id, the last rounds that left it outside the delegates."""
        rounds: dict[int | None, list[int]] = {}
        for index, rows in self.left_out.items():
            after = self.analysis.steps[index].after
            assert after is not None
            for path in rows:
                found = located_in(after, "after", path)
                assert found is not None
                id_ = self.analysis.node_index.id_of(found.graph, found.node.name)
                rounds.setdefault(id_, []).append(index)
        return rounds

    def placed(self, delegate: Graph) -> PlacedDelegate | None:
        """The same delegate in a result. Later stages change its name, but not its nodes."""
        return self._delegates_by_output.get(delegate.ids[-1]) if delegate.ids else None

    @cached_property
    def _delegates_by_output(self) -> dict[int, PlacedDelegate]:
        placed = self.analysis.delegates if self.has_history else ()
        return {delegate.graph.ids[-1]: delegate for delegate in placed if delegate.graph.ids}

    @cached_property
    def layers(self) -> dict[tuple[int, str], Layer]:
        """The quantized layers, by the step and the path of their op."""
        layers = {}
        for accuracy in self.analysis.recording.accuracies:
            layers.update({(accuracy.step, layer.nodes[0]): layer for layer in accuracy.layers})
        return layers

    @cached_property
    def saved(self) -> dict[tuple[int, str], SavedTensor]:
        """What is saved for backward, by step and path."""
        return {(tensor.step, tensor.path): tensor for tensor in self.analysis.saved}

    @cached_property
    def graphs(self) -> Callable[[int, int | None], StepGraphs]:
        """Of a step or a range. The last few are kept, so that a range is put together once."""
        return lru_cache(4)(partial(StepGraphs, self.analysis))

    @cached_property
    def methods(self) -> tuple[str, ...]:
        names = [step.method for step in self.analysis.steps if step.method]
        for stage in self.analysis.children(None):
            names += stage.after.methods if stage.after else ()
        return tuple(dict.fromkeys(names))

    def method_of(self, index: int, paths: Iterable[str] = ()) -> str | None:
        """That of these nodes, else of the step; None unless it is just one of several."""
        if len(self.methods) < 2:
            return None
        graph = self.analysis.steps[index].after
        methods = set()
        if graph and graph.methods:
            methods = {path.partition("/")[0] for path in paths}
        methods = methods or set(self.analysis.methods_of(index))
        return methods.pop() if len(methods) == 1 else None

    def sides_of(self, step: Step) -> tuple[str, str]:
        return ("Before", "After") if step.index in self.one_sided else self.sides

    def label(self, step: Step) -> str:
        """A step's name in the tree and in links."""
        if step.kind == "round":
            return round_name(step)
        if step.kind == "tagging":
            if SPLITS in step.traits:
                return "tagging"
            if step.round and self.has_history:
                return f"round {step.round} tagging"
            return f"tagging · {step.name}"
        if step.kind == "query" and self.has_history:
            return step.name.partition(".")[2] or step.name
        if step.kind == "preprocess" and step.delegate and self.has_history:
            name = step.delegate.removeprefix(f"{step.method}/")
            return f"delegate {name.replace('lowered_module_', '')}"
        if step.kind == "preprocess" and step.tag:
            return f"{step.tag} → {step.name}"
        return step.name
