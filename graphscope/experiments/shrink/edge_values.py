"""The values that a graph's nodes have on its example inputs, for the edges that a cut severs."""

from collections.abc import Collection
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.fx.passes.shape_prop import TensorMetadata

from graphscope.execute.copies import Copies
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs, copied
from graphscope.execute.isolation import isolated
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.run import op_by_op
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import weights_of


class EdgeValues:
    """The graph may be the very thing that is broken. Once it has failed, it is not run again."""

    def __init__(self, graph: RunnableGraph | None, inputs: Inputs) -> None:
        self._graph = graph
        self._inputs = inputs

    def real(self, names: Collection[str]) -> dict[str, Any]:
        """The value of each of these nodes that can be had, as it was when the node made it."""
        graph, inputs = self._graph, self._inputs
        if graph is None or not names:
            return {}
        try:
            return run_job(lambda: _run_as_far_as(names, graph, inputs), [graph], [inputs])
        except UnrunnableError:
            self._graph = None
            return {}


def values_of(
    module: fx.GraphModule, inputs: Inputs, program: ExportedProgram | None = None
) -> EdgeValues:
    """`program` holds the module's lifted weights."""
    sources = [] if program is None else [weights_of(program)]
    try:
        with isolated():
            return EdgeValues(freeze(module.graph, module, sources, Copies()), inputs)
    except UnrunnableError:
        return EdgeValues(None, inputs)


def _run_as_far_as(names: Collection[str], graph: RunnableGraph, inputs: Inputs) -> dict[str, Any]:
    results = {}
    for op, value in zip(graph.ops, op_by_op(graph, inputs), strict=True):
        if op.name in names:
            results[op.name] = copied(value)  # A later op may write to it.
        if len(results) == len(names):
            break
    return results


def stated_value(node: fx.Node) -> Any:
    """Dynamo has a key of its own for it. A traced graph has at most what ShapeProp noted."""
    stated = node.meta.get("val", node.meta.get("example_value"))
    noted = node.meta.get("tensor_meta")
    if stated is None and isinstance(noted, TensorMetadata):
        return torch.empty(noted.shape, dtype=noted.dtype)
    return stated


def made_up(node: fx.Node) -> Any:
    """A value of the type that the node's meta states, at the example's sizes."""
    stated = stated_value(node)
    if not isinstance(stated, torch.Tensor):
        return _in_example(stated)
    sizes = [_in_example(size) for size in stated.shape]
    return torch.zeros(sizes, dtype=stated.dtype, device=stated.device)


def _in_example(number: Any) -> Any:
    if not isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool):
        return number
    if number.node.hint is None:
        raise ValueError(f"{number} depends on data, and the graph does not run")
    return number.node.pytype(number.node.hint)
