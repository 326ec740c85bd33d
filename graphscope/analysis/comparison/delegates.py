"""Tells whether a backend made other bytes of the same delegate in two runs."""

from collections.abc import Hashable

from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Lowered, Step


def made_by(timeline: Timeline, step: Step) -> Lowered | None:
    """What a backend's step made. The step around it holds the delegate."""
    whole = None if step.parent is None else timeline.steps[step.parent].after
    if step.kind != "preprocess" or whole is None:
        return None
    prefix = "" if step.delegate is None else f"{step.delegate}/"
    return next((graph.lowered for path, graph in whole.graphs() if path == prefix), None)


def have_other_bytes(a: Lowered | None, b: Lowered | None) -> bool:
    """False unless both are of one backend, and both digests are known."""
    if a is None or b is None or a.digest is None or b.digest is None:
        return False
    return a.backend == b.backend and a.digest != b.digest


def unseen_by_diff(graph: Graph) -> Hashable:
    """What a backend may write into its bytes, although a diff may pass over it."""
    return tuple(
        (path, repr(node.meta.get("debug_handle")), node.constant and node.constant.digest)
        for path, node in graph.walk()
    )


def knows_weights(graph: Graph) -> bool:
    return all(node.constant.digest for _, node in graph.walk() if node.constant)
