"""Finds the step that gave the two sides of an op an observer each."""

from collections.abc import Callable, Sequence
from functools import cache

from graphscope.analysis.facts.kin import all_ids, ids_of, origins
from graphscope.analysis.facts.operators import source
from graphscope.analysis.quant import quant_args
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Step

Place = tuple[str, Graph, Node]
"""A node with its path and the graph that holds it."""


def annotator(
    timeline: Timeline, converter: Step, paths: Sequence[str]
) -> tuple[Step, tuple[str, ...]] | None:
    """The step at fault and the ops' paths there, if `converter` only read off their observers."""
    ids = ids_of(converter.after, paths) if converter.after else ()

    @cache
    def places(graph: Graph | None) -> list[Place]:
        return _find(timeline, graph, ids)

    def last_to_change(aspect: Callable[[list[Place]], object], end: int) -> Step | None:
        """An inner step has a higher index than those around it, and so comes first."""
        for step in reversed(timeline.steps[:end]):
            if step.before is step.after or step in timeline.ancestors(end):
                continue
            if (now := aspect(places(step.after))) and now != aspect(places(step.before)):
                return step
        return None

    if not _observers(places(converter.before)):
        return None
    step = last_to_change(_observers, converter.index)
    if step and not _observers(places(step.before)):
        # It placed them as the annotations said.
        step = last_to_change(_annotations, step.index) or step
    return (step, tuple(path for path, _, _ in places(step.after))) if step else None


def _find(timeline: Timeline, graph: Graph | None, ids: Sequence[int]) -> list[Place]:
    wanted = set(origins(timeline, ids, all_ids(graph)))
    return [
        (prefix + node.name, level, node)
        for prefix, level in (graph.graphs() if graph and wanted else ())
        for id_, node in zip(level.ids, level.nodes, strict=False)
        if id_ in wanted and not _is_observer(node)
    ]


def _is_observer(node: Node | None) -> bool:
    return node is not None and node.op == "call_module" and "observer" in node.meta


def _neighbours(places: list[Place]) -> list[Node]:
    return [
        neighbour
        for _, level, node in places
        for neighbour in (
            source(level, node),
            node,
            *map(level.by_name.get, level.users[node.name]),
        )
        if neighbour
    ]


def _observers(places: list[Place]) -> list[str]:
    return [node.target for node in _neighbours(places) if _is_observer(node)]


def _annotations(places: list[Place]) -> list[object]:
    """Without the names in them, which any pass may change."""
    return [
        (args.role, args.dtype, args.shared_with is None)
        for node in _neighbours(places)
        for args in quant_args(node)
        if args.origin == "annotation"
    ]
