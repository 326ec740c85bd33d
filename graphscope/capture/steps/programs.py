"""Follows each program's graphs from step to step, and tells them from helper graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from torch.export import ExportedProgram
from torch.fx import GraphModule

from graphscope.analysis.lineage import ancestors
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.model import FrozenDict, Graph, Parent, Program

UNREAD = Graph(())
"""Stands for a snapshot that could not be taken."""


@dataclass(slots=True, eq=False)
class TrackedGraph:
    """The graph of one method of a program, as a running step last saw it."""

    live: LiveGraph
    snapshot: Graph = UNREAD
    weights: ExportedProgram | None = None
    """The program that holds its constants."""
    method: str | None = None
    rounds: int = 0
    """How many partitioner rounds it has been through."""
    left_by: Parent | None = None
    """The program and the outermost step that last left it, and its method there."""
    outer: "TrackedGraph | None" = None
    """The same graph in the enclosing step, which goes on with what this step leaves."""
    branch: tuple[str, ...] = ()
    """The subgraphs that lead to `live`, for a step that is given only a part of `snapshot`."""

    def for_inner_step(self) -> "TrackedGraph":
        return replace(self, outer=self)


class Programs:
    """Decides which program a step is on, where no enclosing step has decided it."""

    def __init__(self) -> None:
        self.all: list[Program] = []
        self._last_steps: dict[int, int] = {}

    def choose(self, graphs: Sequence[TrackedGraph], own_program: bool, model: str | None) -> int:
        """A step goes on with a program only if it is given what that program's last step left."""
        parents = [replace(graph.left_by, method=graph.method) for graph in graphs if graph.left_by]
        if not parents:
            return self.add((), model or _model_of(graphs))
        if not _are_one_program(graphs):
            return self.add(parents)
        program = parents[0].program
        step = max(parent.step for parent in parents)
        if step == self._last_steps[program] and not own_program:
            return program
        return self.add([Parent(program, step)])

    def add(self, parents: Sequence[Parent], model: str | None = None) -> int:
        self.all.append(Program(tuple(parents), model))
        return len(self.all) - 1

    def note_left(self, graphs: Sequence[TrackedGraph], program: int, step: int) -> None:
        """The program's latest step has left these graphs."""
        self._last_steps[program] = step
        for graph in graphs:
            graph.left_by = Parent(program, step, graph.method)


def _are_one_program(graphs: Sequence[TrackedGraph]) -> bool:
    """Graphs from different steps of a program are its methods only if they were so before.

    Otherwise they are versions of one model, such as its float and its quantized graph.
    """
    origins = [graph.left_by for graph in graphs if graph.left_by]
    if len(origins) < len(graphs) or len({origin.program for origin in origins}) > 1:
        return False
    if len({origin.step for origin in origins}) == 1:
        return True
    return [origin.method for origin in origins] == [graph.method for graph in graphs]


def _model_of(graphs: Sequence[TrackedGraph]) -> str | None:
    """The name of what a graph was made from, for a graph that no recorded step made."""
    if not graphs:
        return None
    live = graphs[0].live
    for node in live.graph.nodes:
        if name := _root_class(node.meta.get("nn_module_stack")):
            return name
    # `symbolic_trace` names the GraphModule's class after what it traced.
    if live.module is not None and type(live.module).__name__ != GraphModule.__name__:
        return type(live.module).__name__
    return None


def _root_class(module_stack: object) -> str | None:
    """An export's stack begins with the model, whose path is empty."""
    if not isinstance(module_stack, dict):
        return None
    match next(iter(module_stack.values()), None):
        case ("", str(class_path)) if not class_path.startswith("torch.fx."):
            return class_path.rpartition(".")[2]
    return None


def update_outer(inner: list[TrackedGraph], outer: list[TrackedGraph]) -> list[TrackedGraph]:
    """The graphs of an enclosing step, once it has what an inner step left of them."""
    successors = [graph for graph in inner if graph.outer in outer]
    if len(successors) > len(outer):  # One graph was split into several.
        return [replace(graph, outer=outer[0].outer) for graph in successors]
    for successor in successors:
        graph = successor.outer
        assert graph is not None
        graph.snapshot = successor.snapshot
        graph.rounds = successor.rounds
        if successor.branch == graph.branch:
            graph.live = successor.live
            graph.weights = successor.weights
    return outer


class Place(NamedTuple):
    """Where a live graph belongs."""

    graph: TrackedGraph
    branch: tuple[str, ...]


def find_place(
    live: LiveGraph, graphs: Sequence[TrackedGraph], lineage: LiveLineage
) -> Place | None:
    """The graph that `live` is a version of, or a branch of. None if it is unrelated to all."""
    for graph in graphs:
        if graph.live.graph is live.graph:
            return Place(graph, graph.branch)

    # A copy or a retrace keeps the id of the output node.
    output = lineage.output_id(live.graph)
    for graph in graphs:
        branch = _branch_with_output(graph.snapshot, output)
        if branch is not None:
            return Place(graph, branch)

    # A graph that was rebuilt by hand descends from most of the old nodes.
    earlier = ancestors(map(lineage.id_of, live.graph.nodes), lineage.so_far)
    for graph in graphs:
        ids = part(graph.snapshot, graph.branch).ids
        if len(earlier.intersection(ids)) > len(ids) / 2:
            return Place(graph, graph.branch)
    return None


def _branch_with_output(graph: Graph, output: int | None) -> tuple[str, ...] | None:
    if graph.ids and graph.ids[-1] == output:
        return ()
    for name, subgraph in graph.subgraphs.items():
        rest = _branch_with_output(subgraph, output)
        if rest is not None:
            return name, *rest
    return None


def part(graph: Graph, branch: tuple[str, ...]) -> Graph:
    """The subgraph that `branch` leads to."""
    for name in branch:
        graph = graph.subgraphs[name]
    return graph


def with_part(graph: Graph, branch: tuple[str, ...], new: Graph) -> Graph:
    """`graph` with `new` in place of the subgraph that `branch` leads to."""
    if not branch:
        return new
    name, rest = branch[0], branch[1:]
    old_subgraph = graph.subgraphs[name]
    subgraph = with_part(old_subgraph, rest, new)
    if subgraph is old_subgraph:
        return graph
    if old_subgraph.lowered:
        subgraph = replace(subgraph, lowered=old_subgraph.lowered)
    return replace(graph, subgraphs=FrozenDict(graph.subgraphs | {name: subgraph}))
