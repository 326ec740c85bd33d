"""Finds the step that gave the two sides of an op an observer each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from graphscope.analysis.blame.search import culprit, leading_to
from graphscope.analysis.history.node_index import Located, NodeIndex
from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.operators import source
from graphscope.analysis.quant import quant_args
from graphscope.model import Graph, Node, Step


def annotator(
    index: NodeIndex, converter: Step, paths: Sequence[str]
) -> tuple[Step, tuple[str, ...]] | None:
    """The step at fault and the ops' paths there, if `converter` only read off their observers."""
    timeline, ids = index.timeline, ids_of(converter.after, paths)

    @cache
    def ops(graph: Graph | None) -> list[Located]:
        wanted = origins(ids, timeline.lineage, index.ids(graph))
        found = filter(None, (index.find(graph, id_) for id_ in dict.fromkeys(wanted)))
        return [each for each in found if not _is_observer(each.node)]

    def last_to_change(aspect: Callable[[list[Located]], object], end: Step) -> Step | None:
        def changed(before: Graph, after: Graph) -> object:
            return (now := aspect(ops(after))) and now != aspect(ops(before))

        return culprit(timeline, leading_to(timeline, end), end.method, changed)

    step = last_to_change(_observers, converter) if _observers(ops(converter.before)) else None
    if step and not _observers(ops(step.before)):
        # It placed them as the annotations said.
        step = last_to_change(_annotations, step) or step
    return (step, tuple(each.path for each in ops(step.after))) if step else None


def _is_observer(node: Node | None) -> bool:
    return node is not None and node.op == "call_module" and "observer" in node.meta


def _neighbours(ops: list[Located]) -> Iterator[Node]:
    for _, level, node in ops:
        yield from filter(None, (source(level, node), node))
        yield from map(level.by_name.__getitem__, level.users[node.name])


def _observers(ops: list[Located]) -> list[str]:
    return [node.target for node in _neighbours(ops) if _is_observer(node)]


def _annotations(ops: list[Located]) -> list[object]:
    """Without the names in them, which any pass may change."""
    return [
        (args.role, args.dtype, args.shared_with is None)
        for node in _neighbours(ops)
        for args in quant_args(node)
        if args.origin == "annotation"
    ]
