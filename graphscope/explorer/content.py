"""What an explorer or a standalone page shows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.delegation import LeftOut
from graphscope.analysis.reports.overlays import Overlay
from graphscope.analysis.reports.parts import Overview
from graphscope.analysis.reports.tables import Table, round_name
from graphscope.explorer.step_graphs import StepGraphs
from graphscope.model import Finding, Step
from graphscope.model.traits import SPLITS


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

    @property
    def overview(self) -> Overview | None:
        return self.analysis.overview if self.has_history else self.compared

    @property
    def overlays(self) -> dict[str, Overlay]:
        return self.analysis.overlays if self.has_history else {}

    def overlays_on(self, graphs: StepGraphs) -> dict[str, Overlay]:
        """Those that were measured on the graph that a step left."""
        own = graphs.index if graphs.first is None else None
        return {topic: each for topic, each in self.overlays.items() if each.step == own}

    @property
    def has_history(self) -> bool:
        """Whether the steps are those of one real lowering."""
        return self.tree and self.tables is None

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.analysis.findings if self.has_history else ()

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
    def graphs(self) -> Callable[[int, int | None], StepGraphs]:
        """Of a step or a range. The last few are kept, so that a range is put together once."""
        return lru_cache(4)(partial(StepGraphs, self.analysis))

    @cached_property
    def methods(self) -> tuple[str, ...]:
        named = (step.method for step in self.analysis.steps if step.method)
        graphs = (step.after for step in self.analysis.children(None) if step.after)
        return tuple(dict.fromkeys((*named, *(name for graph in graphs for name in graph.methods))))

    def method_of(self, index: int, paths: Iterable[str] = ()) -> str | None:
        """That of these nodes, else of the step; None unless it is just one of several."""
        if len(self.methods) < 2:
            return None
        graph = self.analysis.steps[index].after
        named = {path.partition("/")[0] for path in paths} if graph and graph.methods else None
        found = named or set(self.analysis.methods_of(index))
        return found.pop() if len(found) == 1 else None

    def sides_of(self, step: Step) -> tuple[str, str]:
        return ("Before", "After") if step.index in self.one_sided else self.sides

    def label(self, step: Step) -> str:
        """A step's name in the tree and in links."""
        if step.kind == "round":
            return round_name(step)
        if step.kind == "tagging":
            numbered = step.round and self.has_history
            if SPLITS in step.traits:
                return "tagging"
            return f"round {step.round} tagging" if numbered else f"tagging · {step.name}"
        if step.kind == "query" and self.has_history:
            return step.name.partition(".")[2] or step.name
        if step.kind == "preprocess" and step.delegate and self.has_history:
            name = step.delegate.removeprefix(f"{step.method}/")
            return f"delegate {name.replace('lowered_module_', '')}"
        if step.kind == "preprocess" and step.tag:
            return f"{step.tag} → {step.name}"
        return step.name
