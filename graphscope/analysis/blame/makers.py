"""Finds the step that brought an op of a finished program into the graph."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.blame.search import culprit
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.lineage import ancestors, ids_of, origins
from graphscope.analysis.operators import op_name
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Step


@dataclass(frozen=True, slots=True)
class Made:
    step: Step
    path: str
    """In the step's `after`."""
    is_new: bool = True
    """False if no recorded step made it. `step` is then the one that made the file."""
    out_of: str = ""
    """The name of the op that the step made it from, if there was one."""

    @property
    def node(self) -> Node | None:
        return self.step.after.node_at(self.path) if self.step.after else None


class Makers:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._calls = cache(_calls_by_id)

    def of(self, owner: Owner, path: str) -> Made:
        """The step that gave the node its operator, before that became an out variant."""
        result = owner.result
        own_ids = ids_of(result.graph, (path,))
        line = ancestors(own_ids, self._timeline.lineage)
        target = self._functional_target(owner, own_ids)

        def paths_in(graph: Graph | None) -> list[str]:
            calls = self._calls(graph)
            found = (calls[id_] for id_ in sorted(line) if id_ in calls)
            return [call.path for call in found if call.node.target == target]

        def brought(before: Graph, after: Graph) -> bool:
            return bool(paths_in(after)) and not paths_in(before)

        step = culprit(self._timeline, owner.stages, owner.method, brought)
        if step is None:
            began = (stage for stage in owner.stages if stage.before is None)
            step = next((stage for stage in began if paths_in(stage.after)), None)
        if step is None or result.is_bare_file:
            return Made(result.step, path, is_new=False)
        made_path = paths_in(step.after)[0]
        return Made(step, made_path, out_of=self._earlier_op(step, made_path))

    def _functional_target(self, owner: Owner, ids: Collection[int]) -> str | None:
        """`aten.sort.stable` for a node that ends as `aten.sort.values_stable`."""
        finished, given = self._calls(owner.result.graph), self._calls(owner.result.step.before)
        node = next((finished[id_].node for id_ in ids if id_ in finished), None)
        if node is None:
            return None
        for id_ in origins(ids, self._timeline.lineage, given):
            if op_name(given[id_].node) == op_name(node):
                return given[id_].node.target
        return node.target

    def _earlier_op(self, step: Step, path: str) -> str:
        earlier = self._calls(step.before)
        parents = origins(ids_of(step.after, (path,)), self._timeline.lineage, earlier)
        return earlier[parents[0]].node.target if parents else ""


@dataclass(frozen=True, slots=True)
class _Call:
    path: str
    node: Node


def _calls_by_id(graph: Graph | None) -> dict[int, _Call]:
    if graph is None:
        return {}
    calls = {}
    for prefix, level in graph.graphs():
        for id_, node in zip(level.ids, level.nodes, strict=False):
            if node.operator:
                calls[id_] = _Call(prefix + node.name, node)
    return calls
