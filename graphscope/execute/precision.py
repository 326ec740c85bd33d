"""Follows the coarsest floating type of a run to the values that it flows into."""

from collections.abc import Sequence

from torch.utils import _pytree as pytree

from graphscope.execute.interpreter import may_write
from graphscope.execute.runnable import RunnableGraph, Slot


def flowing_epsilons(graph: RunnableGraph, own: Sequence[float]) -> tuple[float, ...]:
    """For each op, the largest of its `own` epsilon and those of all that it is made from."""
    epsilons: list[float] = []
    # What an op writes in place may be read through any alias afterwards.
    written = 0.0
    for op, epsilon in zip(graph.ops, own, strict=True):
        epsilons.append(max(epsilon, written, *(epsilons[read] for read in op.reads)))
        if epsilons[-1] > written and may_write(op):
            written = epsilons[-1]
    return tuple(epsilons)


def output_epsilons(graph: RunnableGraph, epsilons: Sequence[float]) -> list[float]:
    """Of what the graph returns to its caller. `epsilons` are its ops'."""
    writers = [epsilon for op, epsilon in zip(graph.ops, epsilons, strict=True) if may_write(op)]
    returned = pytree.tree_leaves(graph.output.args)
    found = [epsilons[value.index] if isinstance(value, Slot) else 0.0 for value in returned]
    if graph.weights.mutates:
        pairs = list(zip(graph.weights.writes, found, strict=False))
        writers += [epsilon for target, epsilon in pairs if target is not None]
        found = [epsilon for target, epsilon in pairs if target is None]
    return [max([epsilon, *writers]) for epsilon in found]
