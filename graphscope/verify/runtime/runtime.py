"""Compares the finished program in ExecuTorch's runtime with PyTorch, delegate by delegate."""

import operator
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.value_types import type_of
from graphscope.model import Check, Graph
from graphscope.verify.run.closeness import differences, tolerance
from graphscope.verify.run.copies import UnrunnableError
from graphscope.verify.run.inputs import Inputs, arguments
from graphscope.verify.run.noise import is_quantized, rounding_floor
from graphscope.verify.run.replay import node_values
from graphscope.verify.run.run import Result, run
from graphscope.verify.run.runnable import Program
from graphscope.verify.runtime.delegate_program import DelegateCall, delegate_program
from graphscope.verify.runtime.process import run_jobs
from graphscope.verify.values.programs import State

_RUNNABLE_BACKEND = "XnnpackBackend"
# The runtime's kernels are other algorithms, and approximate exp, tanh and the like.
_OTHER_KERNELS = 10


@dataclass(frozen=True, eq=False)
class _Job:
    check: Check
    """Its step and nodes, with what is being run as its detail."""
    file: Path
    program: Program
    inputs: Inputs
    expected: Result
    whole: object
    """The same for a method and its delegates."""


class RuntimeChecks:
    """Gathers jobs as programs are finished, and runs them all in one process at the end."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files = 0
        self._jobs: list[_Job] = []
        self._refused: list[Check] = []

    def add(
        self, step: int, manager: Any, before: Mapping[str | None, State], after: Graph
    ) -> None:
        """`manager` is what `to_executorch` made of the programs that were `before`."""
        for method in sorted(manager.methods):
            prefix = f"{method}/" if after.methods else ""
            check = Check(step, "runtime", "not checked", f"method {method}")
            if state := before.get(method) or before.get(None):
                try:
                    self._add_method(check, manager, method, state.track.latest or state, prefix)
                except UnrunnableError as error:
                    self._refused.append(replace(check, detail=f"{check.detail}: {error}"))

    def finish(self) -> list[Check]:
        jobs, self._jobs = self._jobs, []
        try:
            answers = run_jobs([job.file for job in jobs])
        finally:
            if self._folder:
                self._folder.cleanup()
        checks = [_compare(job, answers[job.file]) for job in jobs]
        # What a delegate got wrong, or could not do, is not reported again for its method.
        told = {(job.whole, c.outcome) for job, c in zip(jobs, checks, strict=True) if c.nodes}
        return self._refused + [
            replace(c, secondary=not c.nodes and c.outcome in ("differs", "not checked"))
            if (job.whole, c.outcome) in told
            else c
            for job, c in zip(jobs, checks, strict=True)
        ]

    def _add_method(
        self, check: Check, manager: Any, method: str, state: State, prefix: str
    ) -> None:
        program, inputs, expected = state.track.result(state)
        backends = {owner.backend for _, owner, _ in program.walk() if owner.backend}
        foreign = sorted(backends - {_RUNNABLE_BACKEND})
        whole = object()
        drawn: set[str] = set()
        if _RUNNABLE_BACKEND in backends or not foreign:
            values, drawn = node_values(program, inputs)
            root = manager.exported_program(method).graph_module
            if calls := list(_delegates(program, root, values)):
                file = self._write(delegate_program([c for *_, c in calls], manager._named_data))
                data = self._external_data(manager)
                for index, (path, inner, call) in enumerate(calls):
                    own = replace(
                        check, detail=f"delegate {prefix}{path[1]}", nodes=(prefix + path[0],)
                    )
                    job = self._job_file(file, data, str(index), list(call.inputs))
                    given = Inputs(tuple(call.inputs), {})
                    self._jobs.append(_Job(own, job, inner, given, run(inner, given), whole))
        if foreign:
            raise UnrunnableError(f"{foreign[0]} does not run in ExecuTorch's Python runtime")
        if drawn:
            raise UnrunnableError("it draws random numbers")
        stated = [node.meta.get("val") for node in _user_inputs(manager.exported_program(method))]
        given_values = list(map(_laid_out, arguments(program, inputs), stated))
        file = self._write(manager.buffer)
        job = self._job_file(file, self._external_data(manager), method, given_values)
        self._jobs.append(_Job(check, job, program, inputs, expected, whole))

    def _external_data(self, manager: Any) -> str:
        parts = list((manager._tensor_data or {}).values())
        if len(parts) > 1:
            raise UnrunnableError("its weights are spread over several external files")
        return self._write(bytes(parts[0])) if parts else ""

    def _path(self, suffix: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="graphscope-")
        self._files += 1
        return Path(self._folder.name, f"{self._files}{suffix}")

    def _write(self, data: bytes) -> str:
        path = self._path(".bin")
        path.write_bytes(data)
        return path.name

    def _job_file(self, program: str, data: str, method: str, inputs: list[Any]) -> Path:
        path = self._path(".job")
        torch.save({"program": program, "data": data, "method": method, "inputs": inputs}, path)
        return path


def _delegates(
    program: Program, root: Any, values: Mapping[str, list[Any]]
) -> Iterator[tuple[tuple[str, str], Program, DelegateCall]]:
    """Each runnable delegate that the inputs reach, with the paths of its call and its graph."""
    for prefix, owner, op in program.walk():
        if getattr(op.target, "_name", None) != "executorch_call_delegate":
            continue
        held, *operands = (owner.ops[read] for read in op.reads)
        results = values.get(prefix + op.name)
        if held.target.backend != _RUNNABLE_BACKEND or not results:
            continue
        path = prefix + held.attribute
        lowered = operator.attrgetter(path.replace("/", "."))(root)
        inputs = [values[prefix + operand.name][0] for operand in operands]
        outputs = pytree.tree_leaves(results[0])
        if all(isinstance(value, torch.Tensor) for value in (*inputs, *outputs)):
            original = lowered.original_module
            ends = original.graph.output_node().args[0]
            call = DelegateCall(
                lowered,
                [
                    _laid_out(v, n.meta.get("val"))
                    for v, n in zip(inputs, _user_inputs(original), strict=True)
                ],
                [
                    _laid_out(v, n.meta.get("val"))
                    for v, n in zip(outputs, ends[-len(outputs) :], strict=True)
                ],
            )
            yield (prefix + op.name, path), held.target, call


def _user_inputs(program: Any) -> list[Any]:
    specs = program.graph_signature.input_specs
    nodes = program.graph.find_nodes(op="placeholder")
    return [n for n, spec in zip(nodes, specs, strict=False) if spec.kind.name == "USER_INPUT"]


def _laid_out(value: Any, stated: Any) -> Any:
    """A dense copy in the dim order that the program was compiled for."""
    if not isinstance(value, torch.Tensor):
        return value
    order = getattr(type_of(stated), "dim_order", None) or range(value.dim())
    return torch.empty_permuted(value.shape, list(order), dtype=value.dtype).copy_(value)


def _compare(job: _Job, answer: list[Any] | str) -> Check:
    def outcome(name: Any, text: str) -> Check:
        return replace(check, outcome=name, detail=f"{job.check.detail}: {text}")

    check, count = job.check, len(job.expected.outputs)
    if isinstance(answer, str):
        return outcome("not checked", answer)
    if not 0 < count <= len(answer):
        return outcome("not checked", f"it gives {len(answer)} outputs, and PyTorch {count}")
    # Mutated inputs come first among the runtime's outputs, and its buffers cannot be read.
    expected = replace(job.expected, writes={}, untaken=())
    actual = replace(expected, outputs=tuple(answer[-count:]))
    relative = max(tolerance(0.0) * _OTHER_KERNELS, tolerance(expected.epsilon))
    found = differences(expected, actual, relative)
    check = replace(check, error=found[0].error, sqnr=found[0].sqnr)
    quantized = is_quantized(job.program)
    if found[0].close:
        text = (
            f"{found[0]}, as rounding explains" if found[0].error else "the results are identical"
        )
        return outcome("same", text)
    if any(name.startswith("buffer") for name in job.expected.writes):
        return outcome("not checked", "the runtime does not start from a mutated buffer's contents")
    try:
        floors = rounding_floor(job.program, job.inputs, job.expected)
    except UnrunnableError as error:
        return outcome("not checked", f"{found[0]}, and its rounding is unknown: {error}")
    for each in found:
        if not each.close and (each.sqnr is None or each.sqnr < floors.get(each.what, 1e9)):
            check = replace(check, error=each.error, sqnr=each.sqnr)
            return outcome("differs", str(each))
    return outcome("quantized" if quantized else "same", f"{found[0]}, as rounding explains")
