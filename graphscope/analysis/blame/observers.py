"""Finds the step that gave the two sides of an op an observer each."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

from graphscope.analysis.blame.search import culprit, leading_to
from graphscope.analysis.history.node_index import Located, NodeIndex
from graphscope.analysis.lineage import ids_of, origins
from graphscope.analysis.operators import source, users_of
from graphscope.analysis.quant import quant_args
from graphscope.model import Graph, Node, Step


def annotator(
    index: NodeIndex, converter: Step, paths: Sequence[str]
) -> tuple[Step, tuple[str, ...]] | None:
    """The step at fault and the ops' paths there, if `converter` only read off their observers."""
    timeline = index.timeline
    ids = ids_of(converter.after, paths)

    @cache
    def ops_in(graph: Graph | None) -> list[Located]:
        """The ops at `paths`, as an earlier graph has them."""
        ops = []
        for id_ in dict.fromkeys(origins(ids, timeline.lineage, index.ids(graph))):
            op = index.find(graph, id_)
            if op and not _is_observer(op.node):
                ops.append(op)
        return ops

    def last_to_change(aspect: Callable[[list[Located]], object], end: Step) -> Step | None:
        def changed(before: Graph, after: Graph) -> bool:
            now = aspect(ops_in(after))
            return bool(now) and now != aspect(ops_in(before))

        return culprit(timeline, leading_to(timeline, end), end.method, changed)

    if not _observers(ops_in(converter.before)):
        return None
    step = last_to_change(_observers, converter)
    if step is None:
        return None
    if not _observers(ops_in(step.before)):
        # It placed them as the annotations said.
        step = last_to_change(_annotations, step) or step
    return step, tuple(op.path for op in ops_in(step.after))


def _is_observer(node: Node) -> bool:
    return node.op == "call_module" and "observer" in node.meta


def _neighbours(ops: list[Located]) -> Iterator[Node]:
    """Each op, between what it reads and what reads it."""
    for op in ops:
        if first_input := source(op.graph, op.node):
            yield first_input
        yield op.node
        yield from users_of(op.graph, op.node)


def _observers(ops: list[Located]) -> list[str]:
    return [node.target for node in _neighbours(ops) if _is_observer(node)]


def _annotations(ops: list[Located]) -> list[object]:
    """Without the names in them, which any pass may change."""
    annotations: list[object] = []
    for node in _neighbours(ops):
        for args in quant_args(node):
            if args.origin == "annotation":
                annotations.append((args.role, args.dtype, args.shared_with is None))
    return annotations
