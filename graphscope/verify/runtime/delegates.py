"""Runs each delegate of a finished method in PyTorch, on the values that reach it."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.inputs import Inputs, laid_out, user_inputs
from graphscope.execute.run import RunResult, node_values, run
from graphscope.execute.runnable import PlacedOp
from graphscope.plugins.registry import backend_of


@dataclass(frozen=True, eq=False)
class DelegateRun:
    call: str
    """The path of the op that calls it."""
    path: str
    """The path of its graph."""
    outputs: list[torch.Tensor]
    """In the layouts that it was compiled for, as its inputs are."""
    result: RunResult


@dataclass(frozen=True, eq=False)
class MethodRun:
    delegates: list[DelegateRun]
    """Those that the inputs reach, and that the runtime on this machine can run."""
    draws_random_numbers: bool


def lowered_module(root: torch.nn.Module, path: str) -> Any:
    return operator.attrgetter(path.replace("/", "."))(root)


def run_delegates(method: RunResult, root: torch.nn.Module) -> MethodRun:
    """`root` is the method's live module. It runs graphs, so it needs a job."""
    calls = [placed for placed in method.graph.walk() if _calls_host_delegate(placed)]
    wanted = {path for call in calls for path in (call.path, *call.operand_paths)}
    seen = node_values(method, wanted)
    runs = []
    for call in calls:
        if call.path not in seen.values:
            continue
        delegate = call.graph.ops[call.op.reads[0]]
        inputs = [seen.values[path][0] for path in call.operand_paths[1:]]
        outputs = pytree.tree_leaves(seen.values[call.path][0])
        if not all(map(torch.is_tensor, (*inputs, *outputs))):
            continue
        path = call.prefix + delegate.attribute
        program = lowered_module(root, path).original_module
        inputs = laid_out(inputs, user_inputs(program))
        outputs = laid_out(outputs, program.graph.output_node().args[0][-len(outputs) :])
        result = run(delegate.target, Inputs(tuple(inputs), {}))
        runs.append(DelegateRun(call.path, path, outputs, result))
    return MethodRun(runs, bool(seen.random))


def _calls_host_delegate(placed: PlacedOp) -> bool:
    if not operators.is_delegate_call(placed.op.target):
        return False
    delegate = placed.graph.ops[placed.op.reads[0]]
    return backend_of(delegate.target.backend or "").runs_on_host
