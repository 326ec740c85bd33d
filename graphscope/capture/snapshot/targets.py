"""Tells which live objects are graphs, and finds the FX graphs and programs inside them."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import torch
from torch import fx
from torch.export import ExportedProgram

from graphscope.model import GraphscopeError

_name_of = operator.attrgetter("__name__")


@dataclass(slots=True)
class LiveGraph:
    """One live FX graph, with as much of what surrounds it as is in hand."""

    graph: fx.Graph
    module: torch.nn.Module | None = None
    program: ExportedProgram | None = None
    lowered: Any = None
    """The LoweredBackendModule that was made of this graph."""

    @property
    def target(self) -> Any:
        """The outermost object in hand."""
        holders = self.lowered, self.program, self.module, self.graph
        return next(holder for holder in holders if holder is not None)

    def refreshed(self) -> "LiveGraph":
        """A program may have been given another module, and a module another graph."""
        return live_graph_of(self.target) or self

    def all_nodes(self) -> Iterator[fx.Node]:
        """The nodes of this graph and of its branches."""
        if self.module is None:
            return
        for module in self.module.modules():
            if isinstance(module, fx.GraphModule):
                yield from module.graph.nodes


LiveGraphs: TypeAlias = dict[str | None, LiveGraph]
"""By the name of the method, or under None for a graph that stands alone."""


def is_lowered(value: object) -> bool:
    # By name, so that reading a graph never imports ExecuTorch.
    return "LoweredBackendModule" in map(_name_of, type(value).__mro__)


def live_graph_of(value: Any) -> LiveGraph | None:
    if isinstance(value, fx.GraphModule):
        return LiveGraph(value.graph, value)
    if isinstance(value, ExportedProgram):
        module = value.graph_module
        return LiveGraph(module.graph, module, value)
    if isinstance(value, fx.Graph):
        return LiveGraph(value, value.owning_module)
    if isinstance(value, torch.nn.Module):
        if is_lowered(value):
            program: Any = value.original_module
            return LiveGraph(program.graph, program.graph_module, program, value)
        graph = vars(value).get("graph")
        if isinstance(graph, fx.Graph):  # An unflattened module.
            return LiveGraph(graph, value)
    return None


def live_graphs_of(value: Any) -> LiveGraphs:
    """The graphs that `value` stands for; none if it is no graph."""
    if live := live_graph_of(value):
        return {None: live}
    if not isinstance(value, dict):  # It may be one of ExecuTorch's managers.
        fields = getattr(value, "__dict__", {})
        value = fields.get("_edge_programs") or fields.get("_execution_programs")
    if not isinstance(value, dict):
        return {}
    graphs: LiveGraphs = {}
    for name, item in value.items():
        live = live_graph_of(item)
        if live is None or not isinstance(name, str):
            return {}
        graphs[name] = live
    return graphs


def target_of(result: Any) -> Any:
    """The graph that a pass, a partitioner or a stage returned, or None."""
    if live_graphs_of(result):
        return result
    for name in ("exported_program", "tagged_exported_program", "graph_module"):
        inner = getattr(result, name, None)
        if live_graph_of(inner):
            return inner
    if isinstance(result, tuple) and result and live_graph_of(result[0]):
        return result[0]
    return None


def require_graphs(value: Any) -> LiveGraphs:
    if graphs := live_graphs_of(target_of(value)):
        return graphs
    advice = ""
    if isinstance(value, torch.nn.Module):
        advice = "; export it first, with torch.export.export(model, inputs)"
    raise GraphscopeError(
        f"{type(value).__name__} is not a graph: pass a torch.fx Graph or GraphModule, an "
        "ExportedProgram, an EdgeProgramManager, an ExecutorchProgramManager or a "
        f"LoweredBackendModule{advice}"
    )
