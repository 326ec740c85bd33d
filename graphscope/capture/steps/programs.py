"""Follows each method's graph from one step to the next, and tells it from helper graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch.export import ExportedProgram

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.lineage import Genealogy
from graphscope.model import FrozenDict, Graph

UNREAD = Graph(())
"""Stands for a snapshot that could not be taken."""


@dataclass(slots=True, eq=False)
class Strand:
    """One method's graph, as a running step last saw it."""

    body: LiveGraph
    graph: Graph
    weights: ExportedProgram | None = None
    """The program that holds its constants."""
    method: str | None = None
    rounds: int = 0
    """How many partitioner rounds lie behind it."""
    outer: "Strand | None" = None
    """The same method in the enclosing step, which goes on with what this step leaves."""
    branch: tuple[str, ...] = ()
    """The subgraphs that lead to `body`, for a step that is given only a part of `graph`."""

    def copy(self) -> "Strand":
        return Strand(
            self.body, self.graph, self.weights, self.method, self.rounds, self.outer, self.branch
        )


def find_strand(
    body: LiveGraph, strands: Sequence[Strand], genealogy: Genealogy
) -> tuple[Strand, tuple[str, ...]] | None:
    """The strand that `body` is a version of, or a branch of; None for an unrelated graph."""
    for strand in strands:
        if strand.body.graph is body.graph:
            return strand, strand.branch
    output = genealogy.output_id(body.graph)
    for strand in strands:
        if (branch := _path_to(strand.graph, output)) is not None:
            return strand, branch
    ancestors = genealogy.ancestors(map(genealogy.id_of, body.graph.nodes))
    for strand in strands:
        ids = part(strand.graph, strand.branch).ids
        if 2 * len(ancestors.intersection(ids)) > len(ids):
            return strand, strand.branch
    return None


def _path_to(graph: Graph, output: int | None) -> tuple[str, ...] | None:
    if graph.ids and graph.ids[-1] == output:
        return ()
    for name, subgraph in graph.subgraphs.items():
        if (rest := _path_to(subgraph, output)) is not None:
            return name, *rest
    return None


def part(graph: Graph, branch: tuple[str, ...]) -> Graph:
    for name in branch:
        graph = graph.subgraphs[name]
    return graph


def grafted(graph: Graph, branch: tuple[str, ...], new: Graph) -> Graph:
    """`graph` with `new` in place of the subgraph that `branch` leads to."""
    if not branch:
        return new
    old = graph.subgraphs[branch[0]]
    inner = grafted(old, branch[1:], new)
    if inner is old:
        return graph
    inner = replace(inner, lowered=old.lowered) if old.lowered else inner
    return replace(graph, subgraphs=FrozenDict(graph.subgraphs | {branch[0]: inner}))
