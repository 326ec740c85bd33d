"""Finds the step that gave the two sides of an op an observer each."""

from collections.abc import Sequence

from graphscope.analysis.rules.kin import all_ids, ids_of, origins
from graphscope.analysis.rules.ops import source
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node, Plain, Step


def annotator(
    timeline: Timeline, converter: Step, paths: Sequence[str]
) -> tuple[Step, tuple[str, ...]] | None:
    """The step at fault and the ops' paths there, if `converter` only read off their observers."""
    ids = ids_of(converter.after, paths) if converter.after else ()
    if not _unshared(timeline, converter.before, ids):
        return None
    placers = [
        step
        for step, side in timeline.moments
        if side == "after"
        and step.index < converter.index
        and step.before is not step.after
        and _unshared(timeline, step.after, ids)
        and not _unshared(timeline, step.before, ids)
    ]
    if not placers:
        return None
    # An inner step ends before those around it.
    placer = next(s for s in placers if s is placers[-1] or _inside(timeline, s, placers[-1]))
    stage = next(
        (s for s in (placer, *timeline.ancestors(placer.index)) if s.kind == "stage"), placer
    )
    quantizers = [
        step
        for step in timeline.steps[stage.index + 1 : converter.index]
        if _inside(timeline, step, stage)
        and _annotations(timeline, step.after, ids) != _annotations(timeline, step.before, ids)
        and any(_annotations(timeline, step.after, ids))
        and not any(map(_is_observer, step.after.nodes if step.after else ()))
    ]
    step = quantizers[-1] if quantizers else placer
    return step, tuple(path for path, _, _ in _find(timeline, step.after, ids))


def _inside(timeline: Timeline, step: Step, outer: Step) -> bool:
    return outer in timeline.ancestors(step.index)


def _find(
    timeline: Timeline, graph: Graph | None, ids: Sequence[int]
) -> list[tuple[str, Graph, Node]]:
    wanted = set(origins(timeline, ids, all_ids(graph)))
    return [
        (prefix + node.name, level, node)
        for prefix, level in (graph.graphs() if graph and wanted else ())
        for id_, node in zip(level.ids, level.nodes, strict=False)
        if id_ in wanted
    ]


def _is_observer(node: Node) -> bool:
    return node.op == "call_module" and node.target.startswith("activation_post_process")


def _unshared(timeline: Timeline, graph: Graph | None, ids: Sequence[int]) -> bool:
    """Whether the ops, which are no observers themselves, read what an observer watches."""
    found = _find(timeline, graph, ids)
    sources = [source(level, node) for _, level, node in found if not _is_observer(node)]
    return any(node is not None and _is_observer(node) for node in sources)


def _annotations(timeline: Timeline, graph: Graph | None, ids: Sequence[int]) -> list[Plain]:
    """Those of the ops and their neighbours, which decide on the observers between them."""
    return [
        level.by_name[name].meta.get("quantization_annotation")
        for _, level, node in _find(timeline, graph, ids)
        for name in (node.name, *node.inputs, *level.users[node.name])
        if name in level.by_name
    ]
