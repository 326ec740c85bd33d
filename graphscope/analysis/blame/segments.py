"""The segments of a recording at whose ends a graph has to be sound."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphscope.analysis.programs import part
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Step
from graphscope.model.traits import CHANGES_IO

ENCLOSING = ("stage", "round", "preprocess")


@dataclass(frozen=True, slots=True)
class Segment:
    """One method's way through a stage, a round, a backend, or passes that no stage encloses."""

    method: str | None
    before: Graph
    after: Graph
    steps: tuple[Step, ...]
    """The outermost steps that led from `before` to `after`."""


def segments(timeline: Timeline, *, across_io: bool = False) -> Iterator[Segment]:
    """Yields every segment that changed a graph, those inside another before it.

    Only with `across_io` does any span a step that changes the inputs or outputs by design.
    """
    yield from _unenclosed(timeline, None)
    for step, side in timeline.boundaries:
        if side == "before":
            continue
        if step.index in timeline.changing_io:
            yield from _unenclosed(timeline, step.index)
            if across_io and CHANGES_IO in step.traits and not step.error:
                yield from by_method(step.before, step.after, (step,))
        elif step.kind in ENCLOSING and not step.error and _judged(timeline, step):
            yield from by_method(step.before, step.after, (step,))


def by_method(
    before: Graph | None, after: Graph | None, steps: tuple[Step, ...]
) -> Iterator[Segment]:
    """Yields a segment for each method whose graph changed."""
    if before is None or after is None or before is after:
        return
    for method in after.methods or (steps[-1].method,):
        old = part(before, method).graph
        new = part(after, method).graph
        if old and new and old is not new:
            yield Segment(method, old, new, steps)


def _judged(timeline: Timeline, step: Step) -> bool:
    """A stage that a pass or a backend runs for its own ends is a part of that pass or backend."""
    if step.kind != "stage":
        return True
    return all(outer.kind == "stage" for outer in timeline.ancestors(step.index))


def _unenclosed(timeline: Timeline, parent: int | None) -> Iterator[Segment]:
    """The steps that each program goes through between two stages."""
    chains: dict[tuple[Step | None, int, str | None], list[Step]] = defaultdict(list)
    last_stage: Step | None = None
    for step in finished(timeline, timeline.children(parent)):
        if step.kind in ENCLOSING or step.index in timeline.changing_io:
            last_stage = step
        elif step.before and step.after and step.before is not step.after:
            chains[last_stage, timeline.program(step.index), step.method].append(step)
    for chain in chains.values():
        yield from by_method(chain[0].before, chain[-1].after, tuple(chain))


def finished(timeline: Timeline, steps: Iterable[Step]) -> Iterator[Step]:
    """A step that raised leaves a half-edited graph: only what it had finished is judged."""
    for step in steps:
        if step.error and step.index not in timeline.changing_io:
            yield from finished(timeline, timeline.children(step.index))
        else:
            yield step
