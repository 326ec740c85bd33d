"""A compiler's graph as it was at one step, which runs as Dynamo's `eager` backend would run it.

A RunnableGraph will not do here. Autograd has to see each op, and higher-order ops such as
checkpointing take their subgraphs only as GraphModules.
"""

import operator
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeAlias

import torch
from torch import fx

from graphscope.execute import operators
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.job import current_job

Tap: TypeAlias = Callable[[fx.Node, Any], Any]
"""Sees each node's value, and gives the value to go on with."""


class GraphCopy:
    def __init__(self, module: fx.GraphModule) -> None:
        self.graph = fx.Graph()
        self.graph.output(self.graph.graph_copy(module.graph, {}))
        self.graph.output_node().meta.update(module.graph.output_node().meta)
        self._meta = dict(module.meta)
        self._attributes: dict[str, Any] = {}
        for node in self.graph.nodes:
            if node.op in ("get_attr", "call_module"):
                value = operator.attrgetter(node.target)(module)
                is_subgraph = isinstance(value, fx.GraphModule)
                self._attributes[node.target] = GraphCopy(value) if is_subgraph else value

    @property
    def placeholders(self) -> list[fx.Node]:
        return list(self.graph.find_nodes(op="placeholder"))

    @property
    def results(self) -> list[Any]:
        """The nodes, or the literals, that it returns."""
        (returned,) = self.graph.output_node().args
        return list(returned) if isinstance(returned, list | tuple) else [returned]

    @property
    def differentiable_results(self) -> list[fx.Node]:
        """Of a graph of Dynamo's, those that it computes and that autograd follows."""
        found = []
        for node in self.results:
            stated = node.meta.get("example_value") if isinstance(node, fx.Node) else None
            if isinstance(stated, torch.Tensor) and stated.grad_fn is not None:
                found.append(node)
        return found

    @property
    def tensors(self) -> dict[str, torch.Tensor]:
        """Its attributes of that type. They are the live ones."""
        return {name: value for name, value in self._attributes.items() if torch.is_tensor(value)}

    def require_local(self) -> None:
        """Raises UnrunnableError if some op would wait for other processes."""
        for node in self.graph.nodes:
            if node.op == "call_function" and operators.communicates(node.target):
                name = operators.name_of(node.target)
                raise UnrunnableError(f"{name} would communicate with other processes")
        for value in self._attributes.values():
            if isinstance(value, GraphCopy):
                value.require_local()

    def __call__(self, *inputs: Any, tap: Tap | None = None) -> Any:
        """Only inside a job. Raises UnrunnableError if an op raises."""
        return _Interpreter(self.module, tap).run(*inputs, enable_io_processing=False)

    @cached_property
    def module(self) -> fx.GraphModule:
        attributes = {
            name: value.module if isinstance(value, GraphCopy) else value
            for name, value in self._attributes.items()
        }
        module = fx.GraphModule(attributes, self.graph)
        module.meta.update(self._meta)
        return module


class _Interpreter(fx.Interpreter):
    def __init__(self, module: fx.GraphModule, tap: Tap | None) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._tap = tap

    def run_node(self, n: fx.Node) -> Any:
        current_job.get().note(n.name, in_loop=False)
        name = operators.name_of(n.target)
        if hasattr(n.target, "_inductor_lowering_function"):
            raise UnrunnableError(f"{name} runs only inside Inductor")
        try:
            value = super().run_node(n)
        except Exception as error:  # noqa: BLE001 - an op may raise anything
            raise failure(f"{n.name} ({name}) does not run in PyTorch", error) from None
        return value if self._tap is None else self._tap(n, value)


def failure(what: str, error: Exception) -> UnrunnableError:
    if isinstance(error, UnrunnableError):
        return error
    first_line = str(error).strip().partition("\n")[0]
    return UnrunnableError(f"{what}: {type(error).__name__}", first_line[:160])
