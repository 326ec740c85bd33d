"""A node's values on both sides of a kept step: as tensors, and as plain data for the explorer."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

from graphscope.analysis.diff.counterparts import Pair, counterparts
from graphscope.analysis.timeline import Timeline
from graphscope.api.naming import not_found
from graphscope.api.snapshot import Node
from graphscope.model import Graph, GraphscopeError, Step
from graphscope.model.node_values import NodeValues

if TYPE_CHECKING:
    from graphscope.experiments.rerun.kept import KeptStep

_SUMMARIES_KEPT = 256


def values_of(
    kept: "KeptStep", timeline: Timeline, index: int, node: str | Node
) -> tuple[Any, Any]:
    from graphscope.experiments.rerun.values import node_values

    return node_values(kept, _paths(timeline, timeline.steps[index], node))


def value_readers(kept: Mapping[int, "KeptStep"]) -> dict[int, Callable[[Pair], NodeValues]]:
    """By the index of a step. Each remembers its last answers, which hold no tensor."""
    remembering = lru_cache(_SUMMARIES_KEPT)
    return {index: remembering(partial(_summarized, step)) for index, step in kept.items()}


def _summarized(kept: "KeptStep", paths: Pair) -> NodeValues:
    from graphscope.experiments.rerun.value_summary import summarized_values

    return summarized_values(kept, paths)


def _paths(timeline: Timeline, step: Step, node: str | Node) -> Pair:
    if not isinstance(node, str | Node):
        raise GraphscopeError(f"values takes a node's path or a Node, not {node!r}")
    path = node.path if isinstance(node, Node) else node
    # One name may be that of another node on each side.
    is_old = _is_in(step.before, node) and not _is_in(step.after, node)
    for side in ("before",) if is_old else ("after", "before"):
        if found := counterparts(timeline.diff(step.index), side, path):
            return _without_result(step, found.own) if step.error else found.own
    graphs = [graph for graph in (step.after, step.before) if graph is not None]
    raise not_found("node", path, (known for graph in graphs for known, _ in graph.walk()))


def _is_in(graph: Graph | None, node: str | Node) -> bool:
    if graph is None or isinstance(node, str):
        return False
    located = graph.locate(node.path)
    return located is not None and located[0] is node._graph


def _without_result(step: Step, paths: Pair) -> Pair:
    """What a step that raised has left is half done, and is not run."""
    if paths.before is None:
        raise GraphscopeError(f"{paths.after} has no value: {step.name} made it, and then raised")
    return Pair(paths.before, None)
