"""Finds the first op whose value in the runtime differs from PyTorch's, by running once more."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx
from torch.export.graph_signature import OutputKind, OutputSpec, TensorArgument
from torch.utils import _pytree as pytree

from graphscope.execute import operators
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult, node_values
from graphscope.execute.runtime.delegate_program import DelegateCall, delegate_program
from graphscope.execute.runtime.job_file import JobFile, Stored
from graphscope.execute.runtime.jobs import (
    Answer,
    NoResult,
    Outputs,
    ProbeMethod,
    Probes,
    RunMethod,
)
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.model import Recording
from graphscope.model.pte import Plan
from graphscope.verify.rounding.closeness import close
from graphscope.verify.rounding.replay import one_step_off
from graphscope.verify.runtime.runtime_run import RuntimeRun, depths, runtime_tolerance


class _OpResult(NamedTuple):
    name: str
    position: int
    """Among the op's results."""


def first_wrong_op(
    planned: RuntimeRun,
    earlier: Sequence[RuntimeRun],
    answer: Answer,
    recording: Recording,
    job_file: JobFile,
) -> str | None:
    """The path of the op that the runtime refused, or of the first that it got wrong.

    `earlier` are the calls that come before it, on the same state.
    """
    job = planned.job
    if not isinstance(job, RunMethod):
        return None
    plan = _plan(recording, planned.check.step, job.method) if planned.delegate is None else None
    if isinstance(answer, NoResult):
        if plan is None or answer.instruction is None:
            return None
        return plan.instructions[answer.instruction].path
    try:
        if planned.delegate is not None:
            actual = _values_in_delegate(planned.delegate, planned.expected, job, job_file)
        elif plan is not None:
            inputs = tuple(each.job.inputs for each in earlier)
            actual = _values_in_method(plan, planned.prefix, job, inputs, job_file)
        else:
            return None
        name = run_again(partial(_first_differing, planned.expected, actual), planned.expected)
    except UnrunnableError:
        return None
    return None if name is None else planned.prefix + name


def _plan(recording: Recording, step: int, method: str) -> Plan | None:
    plans = (plan for pte in recording.ptes if pte.step == step for plan in pte.plans)
    return next((plan for plan in plans if plan.method == method), None)


def _values_in_method(
    plan: Plan, prefix: str, job: RunMethod, earlier: tuple[Stored, ...], job_file: JobFile
) -> dict[_OpResult, Any]:
    """Runs the method up to each op of its outermost graph in turn."""
    names = {}
    for index, instruction in enumerate(plan.instructions):
        name = instruction.path.removeprefix(prefix)
        if "/" not in name:
            names[index] = name
    (answer,) = run_in_runtime([ProbeMethod(job, tuple(names), earlier)], job_file)
    if not isinstance(answer, Probes):
        return {}
    # A cond or a loop has several instructions, and the last has its result.
    probes = answer.probes
    return {_OpResult(names[probe.instruction], probe.position): probe.value for probe in probes}


def _values_in_delegate(
    call: DelegateCall, expected: RunResult, job: RunMethod, job_file: JobFile
) -> dict[_OpResult, Any]:
    """Compiles the delegate again, with each value that it can give out as an output."""
    names, pte = run_again(partial(_store_with_every_output, call, expected, job_file), expected)
    probing = replace(job, program=replace(job.program, pte=pte), method="0")
    (answer,) = run_in_runtime([probing], job_file)
    if not isinstance(answer, Outputs):
        return {}
    return {_OpResult(name, 0): value for name, value in zip(names, answer.values, strict=False)}


def _store_with_every_output(
    call: DelegateCall, expected: RunResult, job_file: JobFile
) -> tuple[list[str], Stored]:
    """The names of the outputs, and the program. A backend may print or crash: this needs a job."""
    from executorch.exir.backend.backend_api import to_backend

    program = _with_every_output(call.lowered.original_module)
    names = [node.name for node in program.graph.output_node().args[0]]
    try:
        lowered = to_backend(call.lowered.backend_id, program, call.lowered.compile_specs)
    except Exception:  # noqa: BLE001 - a backend may raise anything
        raise UnrunnableError("the backend cannot give these values out") from None
    values = node_values(expected, set(names)).values
    outputs = [values[name][-1].contiguous() for name in names]
    probing = DelegateCall(lowered, call.inputs, outputs)
    serialized = delegate_program([probing], lowered.named_data_store_output)
    return names, job_file.add_serialized(serialized)


def _with_every_output(program: Any) -> Any:
    module = copy.deepcopy(program.graph_module)
    output = module.graph.output_node()
    wanted = {*_observable_nodes(module.graph), *output.args[0]}
    nodes = tuple(node for node in module.graph.nodes if node in wanted)
    output.args = (nodes,)
    output.meta["val"] = tuple(node.meta["val"] for node in nodes)
    module.recompile()
    specs = [OutputSpec(OutputKind.USER_OUTPUT, TensorArgument(node.name), None) for node in nodes]
    return program._update(module, replace(program.graph_signature, output_specs=specs))


def _observable_nodes(graph: fx.Graph) -> Iterator[fx.Node]:
    """Between a dequantize and a quantize, a backend has no float value to give."""
    simulated: set[fx.Node] = set()
    for node in graph.nodes:
        target = operators.unwrapped(node.target)
        reads_simulated = not simulated.isdisjoint(node.all_input_nodes)
        is_quantize = operators.gives_quantized(target)
        if (operators.quantizes(target) or reads_simulated) and not is_quantize:
            simulated.add(node)
        elif node.op == "call_function" and torch.is_tensor(node.meta.get("val")):
            yield node


def _first_differing(ran: RunResult, actual: Mapping[_OpResult, Any]) -> str | None:
    expected = node_values(ran, {result.name for result in actual}).values
    depth = depths(ran.graph)
    for (name, position), value in actual.items():
        leaves = pytree.tree_leaves(expected.get(name, [])[-1:])
        if position >= len(leaves) or leaves[position] is None:
            continue
        if close(leaves[position], value, runtime_tolerance(ran.epsilon, depth[name])):
            continue
        if not one_step_off(ran.graph.by_path[name], leaves[position], value):
            return name
    return None
