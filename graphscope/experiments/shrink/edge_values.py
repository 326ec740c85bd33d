"""The values that a graph's nodes have on its example inputs, for the edges that a cut severs."""

from collections.abc import Collection, Mapping
from typing import Any

import torch
from torch import fx, nn
from torch.utils import _pytree as pytree

from graphscope.execute.isolation import isolated
from graphscope.experiments.shrink.provenance import may_write
from graphscope.experiments.shrink.source import attribute


class EdgeValues:
    """The graph may be the very thing that is broken. If it cannot run, values are made up."""

    def __init__(self, module: fx.GraphModule, inputs: Mapping[fx.Node, Any]) -> None:
        self._module = module
        self._inputs = inputs
        self._graph_runs = True

    def real(self, nodes: Collection[fx.Node]) -> dict[fx.Node, Any]:
        """The value of each of `nodes` that can be had, as it was when the node made it."""
        values = {node: self._inputs[node] for node in nodes if node.op == "placeholder"}
        values |= {node: attribute(node) for node in nodes if node.op == "get_attr"}
        calls = [node for node in nodes if node.op == "call_function"]
        if calls and self._graph_runs:
            try:
                results = _results(self._module, self._inputs, calls)
            except Exception:  # noqa: BLE001 - a graph may raise anything
                self._graph_runs = False
            else:
                values.update(zip(calls, results, strict=True))
        return values


def made_up(node: fx.Node) -> Any:
    """A value of the type that the node's meta states, at the example's sizes."""
    stated = node.meta["val"]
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


def _results(
    module: fx.GraphModule, inputs: Mapping[fx.Node, Any], calls: list[fx.Node]
) -> list[Any]:
    run = _PartialRun(module, inputs, calls)
    with isolated():
        run.run(enable_io_processing=False)
    return [run.results[node] for node in calls]


class _PartialRun(fx.Interpreter):
    """Runs a graph up to the last node that is wanted. It writes to none of the user's tensors."""

    def __init__(
        self, module: fx.GraphModule, inputs: Mapping[fx.Node, Any], wanted: Collection[fx.Node]
    ) -> None:
        super().__init__(module)
        self.results: dict[fx.Node, Any] = {}
        self._inputs = inputs
        self._wanted = set(wanted)
        self._writes = any(may_write(node) for node in module.graph.nodes)

    def run_node(self, n: fx.Node) -> Any:
        # The only module that an exported graph calls checks its inputs.
        if len(self.results) == len(self._wanted) or n.op == "call_module":
            return None
        if n.op == "placeholder":
            return _cloned(self._inputs[n])
        value = super().run_node(n)
        if n.op == "get_attr":
            # A batch norm writes to its buffers, although its schema does not say so.
            is_safe = isinstance(value, nn.Parameter) and not self._writes
            return value if is_safe else _cloned(value)
        if n in self._wanted:
            self.results[n] = _cloned(value)
        return value


def _cloned(value: Any) -> Any:
    return pytree.tree_map_only(torch.Tensor, torch.clone, value)
