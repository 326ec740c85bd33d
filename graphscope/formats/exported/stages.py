"""Makes a step of the programs that a file holds for one moment of a lowering."""

from collections.abc import Mapping

from graphscope.formats.soundness import check_extent
from graphscope.model import FrozenDict, Graph, Step


def stage(
    index: int,
    name: str,
    before: Mapping[str, Graph],
    after: Mapping[str, Graph],
    gaps: tuple[str, ...] = (),
) -> Step:
    """`before` and `after` are by method."""
    if len(after) == 1:
        ((method, last),) = after.items()
        step = Step(index, name, "stage", None, method, before.get(method), last, gaps=gaps)
    else:
        first = Graph((), subgraphs=FrozenDict(before)) if before else None
        last = Graph((), subgraphs=FrozenDict(after))
        step = Step(index, name, "stage", None, None, first, last, gaps=gaps)
    outermost_first = [graph for _, graph in last.graphs()]
    check_extent(reversed(outermost_first))
    return step
