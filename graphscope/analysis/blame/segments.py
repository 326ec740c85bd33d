"""The segments of a recording at whose ends a graph has to be sound."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Step

ENCLOSING = ("stage", "round", "preprocess")


@dataclass(frozen=True, slots=True)
class Segment:
    """One method's way through a stage, a round, a backend, or passes that no stage encloses."""

    method: str | None
    before: Graph
    after: Graph
    steps: tuple[Step, ...]
    """The outermost steps that led from `before` to `after`."""


def segments(timeline: Timeline) -> Iterator[Segment]:
    """Yields every segment that changed a graph, those inside another before it."""
    yield from _loose(timeline, timeline.children(None))
    for step, side in timeline.boundaries:
        if (
            side == "after"
            and step.kind in ENCLOSING
            and not step.error
            and _judged(timeline, step)
        ):
            yield from by_method(step.before, step.after, (step,))


def by_method(
    before: Graph | None, after: Graph | None, steps: tuple[Step, ...]
) -> Iterator[Segment]:
    if before is None or after is None or before is after:
        return
    for method in after.methods or (steps[-1].method,):
        (_, old), (_, new) = part(before, method), part(after, method)
        if old and new and old is not new:
            yield Segment(method, old, new, steps)


def part(graph: Graph | None, method: str | None) -> tuple[str, Graph | None]:
    """One method's graph in a snapshot that may hold several, and the prefix of its paths."""
    if graph is None or not graph.methods:
        return "", graph
    return f"{method}/", graph.subgraphs.get(method or "")


def methods(graph: Graph) -> Iterator[tuple[str, Graph]]:
    """Yields each method's graph with the prefix of its paths."""
    if graph.methods:
        yield from ((f"{name}/", method) for name, method in graph.subgraphs.items())
    else:
        yield "", graph


def same_nodes(first: Graph | None, second: Graph | None) -> bool:
    """Whether two snapshots show one graph, perhaps once with its program and once bare."""
    if first is None or second is None:
        return False
    if first.methods or second.methods:
        return first is second
    if first.ids and second.ids:
        return tuple(first.ids) == tuple(second.ids)
    return list(first.by_name) == list(second.by_name)


def backend_of(timeline: Timeline, step: Step) -> Step | None:
    """The `preprocess` that a step is, or is inside."""
    return next(
        (s for s in (step, *timeline.ancestors(step.index)) if s.kind == "preprocess"), None
    )


def _judged(timeline: Timeline, step: Step) -> bool:
    """A stage that a pass or a backend runs for its own ends is a part of that pass or backend."""
    return step.kind != "stage" or all(
        outer.kind == "stage" for outer in timeline.ancestors(step.index)
    )


def _loose(timeline: Timeline, steps: Iterable[Step]) -> Iterator[Segment]:
    """Chains the steps that no finished stage encloses, each to the one whose result it took."""
    chains: list[list[Step]] = []
    open_from = 0
    for step in _finished(timeline, steps):
        if step.kind in ENCLOSING:
            open_from = len(chains)
        elif step.before and step.after and step.before is not step.after:
            for chain in reversed(chains[open_from:]):
                if same_nodes(chain[-1].after, step.before):
                    chain.append(step)
                    break
            else:
                chains.append([step])
    for chain in chains:
        yield from by_method(chain[0].before, chain[-1].after, tuple(chain))


def _finished(timeline: Timeline, steps: Iterable[Step]) -> Iterator[Step]:
    """A step that raised leaves a half-edited graph: only what it had finished is judged."""
    for step in steps:
        if step.error:
            yield from _finished(timeline, timeline.children(step.index))
        else:
            yield step
