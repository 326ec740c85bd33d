"""Finds the first op whose value in the runtime differs from PyTorch's."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.run import Result
from graphscope.execute.runnable import RunnableGraph
from graphscope.formats.pte.files import open_pte
from graphscope.formats.pte.flow import flow_of
from graphscope.formats.pte.program import Tensor, read_methods
from graphscope.formats.pte.reader import OnDisk
from graphscope.model.pte import Plan
from graphscope.verify.rounding.closeness import close, tolerance
from graphscope.verify.rounding.replay import node_values, one_step_off

Probe = tuple[str, int]
"""An op's name, and which of its results."""


def depths(graph: RunnableGraph) -> dict[str, int]:
    """For each op, the length of the longest chain of calls that leads to it."""
    found: list[int] = []
    for op in graph.ops:
        inner = max(depths(op.target).values()) if isinstance(op.target, RunnableGraph) else 0
        own = inner or op.kind not in ("input", "weight", "output")
        found.append(own + max((found[read] for read in op.reads), default=0))
    return {op.name: depth for op, depth in zip(graph.ops, found, strict=True)}


def allowed(epsilon: float, depth: int) -> float:
    """The errors of different kernels are independent, so they grow as the root of their number."""
    return max(tolerance(0.0) * float(max(depth, 1) ** 0.5), tolerance(epsilon))


def stops(file: Path, plan: Plan, prefix: str) -> tuple[list[Probe], dict[str, Any]]:
    """What the worker needs to end a method after each op, with that op's result as its output."""
    with file.open("rb") as opened:
        root = open_pte(OnDisk(opened)).root
        number, method = next(e for e in enumerate(read_methods(root)) if e[1].name == plan.method)
        table = list(root.tables(1))[number]
        places = next(table.tables(5)).span(2)[0] - 4, table.span(4)[0]
    results, found = flow_of(method).results, dict[Probe, tuple[int, int]]()
    for at, instruction in enumerate(plan.instructions):
        # The last instruction of a cond or a loop has its result.
        if "/" not in (name := instruction.path.removeprefix(prefix)):
            for position, value in enumerate(results[at]):
                if isinstance(stated := method.values[value], Tensor) and stated.place:
                    found[name, position] = at + 1, value
    return list(found), {"places": places, "stops": list(found.values())}


def with_every_output(lowered: Any) -> tuple[list[Probe], Any]:
    """Compiles a delegate again, with each value that it can give out as an output."""
    from executorch.exir.backend.backend_api import to_backend
    from torch.export import graph_signature as specs

    program = lowered.original_module
    module, signature = copy.deepcopy(program.graph_module), program.graph_signature
    output = module.graph.output_node()
    wanted = {*_probes(module.graph), *output.args[0]}
    nodes = [node for node in module.graph.nodes if node in wanted]
    output.args, output.meta["val"] = (tuple(nodes),), tuple(n.meta["val"] for n in nodes)
    outputs = [
        specs.OutputSpec(specs.OutputKind.USER_OUTPUT, specs.TensorArgument(node.name), None)
        for node in nodes
    ]
    module.recompile()
    probed = program._update(module, replace(signature, output_specs=outputs))
    return [(node.name, 0) for node in nodes], to_backend(
        lowered.backend_id, probed, lowered.compile_specs
    )


def _probes(graph: torch.fx.Graph) -> Iterator[torch.fx.Node]:
    """Between a dequantize and a quantize, a backend has no float value to give."""
    simulated = set[torch.fx.Node]()
    for node in graph.nodes:
        target = operators.unwrapped(node.target)
        follows = operators.quantizes(target) or not simulated.isdisjoint(node.all_input_nodes)
        if follows and not operators.gives_quantized(target):
            simulated.add(node)
        elif node.op == "call_function" and torch.is_tensor(node.meta.get("val")):
            yield node


def expected_values(ran: Result, probes: Sequence[Probe]) -> list[Any]:
    values = node_values(ran, {name for name, _ in probes})[0]
    leaves = (pytree.tree_leaves(values[name][-1:])[at : at + 1] for name, at in probes)
    return [next(iter(each), None) for each in leaves]


def first_differing(ran: Result, probes: Sequence[Probe], actual: Sequence[Any]) -> str | None:
    depth, ops = depths(ran.graph), {op.name: op for op in ran.graph.ops}
    for (name, _), old, new in zip(probes, expected_values(ran, probes), actual, strict=False):
        agrees = old is None or close(old, new, allowed(ran.epsilon, depth[name]))
        if not (agrees or one_step_off(ops[name], old, new)):
            return name
    return None
