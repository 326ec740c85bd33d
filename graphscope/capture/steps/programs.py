"""Follows each program's graphs from step to step, and tells them from helper graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch.export import ExportedProgram
from torch.fx import GraphModule

from graphscope.analysis.lineage import ancestors
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.model import FrozenDict, Graph, Parent, Program

UNREAD = Graph(())
"""Stands for a snapshot that could not be taken."""


@dataclass(slots=True, eq=False)
class Method:
    """One graph of a program, as a running step last saw it."""

    live: LiveGraph
    graph: Graph
    weights: ExportedProgram | None = None
    """What holds its constants."""
    name: str | None = None
    rounds: int = 0
    """How many partitioner rounds lie behind it."""
    left_by: Parent | None = None
    """The program and the outermost step that last left it."""
    outer: "Method | None" = None
    """The same method in the enclosing step, which goes on with what this step leaves."""
    branch: tuple[str, ...] = ()
    """The subgraphs that lead to `live`, for a step that is given only a part of `graph`."""

    def inner(self) -> "Method":
        """The same method, for a step inside."""
        return replace(self, outer=self)


class Programs:
    """Decides which program a step is on, where no enclosing step has decided it."""

    def __init__(self) -> None:
        self.all: list[Program] = []
        self._last_steps: dict[int, int] = {}

    def given(self, methods: Sequence[Method], apart: bool, model: str | None) -> int:
        """A step goes on with a program only if it is given what that program's last step left."""
        parents = [replace(m.left_by, method=m.name) for m in methods if m.left_by]
        if not parents:
            return self.split(model=model or _model_of(methods))
        if len(parents) < len(methods) or len({parent.program for parent in parents}) != 1:
            return self.split(*parents)
        program, step = parents[0].program, max(parent.step for parent in parents)
        goes_on = step == self._last_steps[program] and not apart
        return program if goes_on else self.split(Parent(program, step))

    def split(self, *parents: Parent, model: str | None = None) -> int:
        self.all.append(Program(parents, model))
        return len(self.all) - 1

    def left(self, methods: Sequence[Method], program: int, step: int) -> None:
        self._last_steps[program] = step
        for method in methods:
            method.left_by = Parent(program, step)


def _model_of(methods: Sequence[Method]) -> str | None:
    """The name of what a graph was made from, for one that was made outside any step."""
    if not methods:
        return None
    live = methods[0].live
    for node in live.graph.nodes:
        for path, cls in node.meta.get("nn_module_stack", {}).values():
            if path == "" and isinstance(cls, str) and not cls.startswith("torch.fx."):
                return cls.rpartition(".")[2]
    # `symbolic_trace` names the GraphModule's class after what it traced.
    if live.module is not None and type(live.module).__name__ != GraphModule.__name__:
        return type(live.module).__name__
    return None


def hand_back(methods: list[Method], outers: list[Method]) -> list[Method]:
    """The methods of an enclosing step, once it has what an inner step left of them."""
    heirs = [method for method in methods if method.outer in outers]
    if len(heirs) > len(outers):  # One graph was split into several.
        return [replace(method, outer=outers[0].outer) for method in heirs]
    for method in heirs:
        outer = method.outer
        assert outer is not None
        outer.graph, outer.rounds = method.graph, method.rounds
        if method.branch == outer.branch:
            outer.live, outer.weights = method.live, method.weights
    return outers


def find_method(
    live: LiveGraph, methods: Sequence[Method], lineage: LiveLineage
) -> tuple[Method, tuple[str, ...]] | None:
    """The method that `live` is a version of, or a branch of; None for an unrelated graph."""
    for method in methods:
        if method.live.graph is live.graph:
            return method, method.branch
    output = lineage.output_id(live.graph)
    for method in methods:
        if (branch := _path_to(method.graph, output)) is not None:
            return method, branch
    earlier = ancestors(map(lineage.id_of, live.graph.nodes), lineage.so_far)
    for method in methods:
        ids = part(method.graph, method.branch).ids
        if 2 * len(earlier.intersection(ids)) > len(ids):
            return method, method.branch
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
