"""Compares the finished program in ExecuTorch's runtime with PyTorch, delegate by delegate."""

import operator
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.value_types import type_of
from graphscope.execute.copies import UnrunnableError
from graphscope.execute.inputs import Inputs, arguments
from graphscope.execute.run import Result, run
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.runtime.delegate_program import DelegateCall, delegate_program
from graphscope.execute.runtime.process import Answer, Refused, run_jobs
from graphscope.execute.silence import torch_silenced
from graphscope.model import Check, Recording
from graphscope.plugins.registry import backend_of
from graphscope.verify.rounding.closeness import differences
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized
from graphscope.verify.rounding.replay import node_values
from graphscope.verify.runtime.first_op import (
    allowed,
    depths,
    expected_values,
    first_differing,
    stops,
    with_every_output,
)


@dataclass(frozen=True, eq=False)
class _Job:
    check: Check
    """Its step and nodes, with what is being run as its detail."""
    file: Path
    expected: Result
    whole: object
    """The same for a method and its delegates."""
    prefix: str
    """Of the paths of the ops that it runs."""
    delegate: DelegateCall | None = None


class RuntimeChecks:
    """Gathers jobs as programs are finished, and runs them all in one process at the end."""

    def __init__(self) -> None:
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._files = 0
        self._jobs: list[_Job] = []
        self._refused: list[Check] = []

    def add(
        self, step: int, manager: Any, results: Mapping[Any, Callable[[], Result]], several: bool
    ) -> None:
        """`manager` is what `to_executorch` made, and `results` runs its methods in PyTorch."""
        for method in sorted(results):
            check = Check(step, "runtime", "not checked", f"method {method}")
            prefix = f"{method}/" if several else ""
            try:
                self._add_method(check, manager, method, results[method](), prefix)
            except UnrunnableError as error:
                self._refused.append(replace(check, detail=f"{check.detail}: {error}"))

    def add_compiled(
        self, step: int, compiled: bytes, results: Sequence[Callable[[], Result]]
    ) -> None:
        """A TOSA graph that a backend made is compared with the first of `results` that runs."""
        for result in results if compiled[4:8] == b"TOSA" else ():
            with suppress(UnrunnableError):
                expected = result()
                (file := self._path(".bin")).write_bytes(compiled)
                job = self._job_file([file.name], None, arguments(expected.graph, expected.inputs))
                check = Check(step, "runtime", "not checked", "its TOSA graph")
                self._jobs.append(_Job(check, job, expected, object(), ""))
                return

    def finish(self, recording: Recording) -> list[Check]:
        jobs, self._jobs = self._jobs, []
        try:
            answers = run_jobs([job.file for job in jobs])
            refused = {
                j.whole for j in jobs if isinstance(answers[j.file], Refused) and not j.delegate
            }
            checks = [_compare(job, answers[job.file], job.whole in refused) for job in jobs]
            blamed = {
                j.whole
                for j, c in zip(jobs, checks, strict=True)
                if c.nodes and c.outcome == "differs"
            }
            for at, job in enumerate(jobs):
                if checks[at].outcome == "differs" and (job.delegate or job.whole not in blamed):
                    first = self._first(job, answers[job.file], recording)
                    checks[at] = replace(checks[at], first=first)
        finally:
            if self._folder:
                self._folder.cleanup()
        # What a delegate got wrong, or could not do, is not reported again for its method.
        told = {(job.whole, c.outcome) for job, c in zip(jobs, checks, strict=True) if c.nodes}
        return self._refused + [
            replace(c, secondary=not c.nodes and c.outcome in ("differs", "not checked"))
            if (job.whole, c.outcome) in told
            else c
            for job, c in zip(jobs, checks, strict=True)
        ]

    def _first(self, job: _Job, answer: Answer, recording: Recording) -> str | None:
        """The op that the runtime refused, or the first that it got wrong. It runs once more."""
        given = torch.load(job.file, weights_only=True)
        plans = (plan for pte in recording.ptes if pte.step == job.check.step for plan in pte.plans)
        plan = next((each for each in plans if each.method == given["method"]), None)
        if isinstance(answer, Refused):
            at = answer.instruction
            return plan.instructions[at].path if plan and at is not None else None
        if job.delegate:
            try:
                probes, lowered = torch_silenced(partial(with_every_output, job.delegate.lowered))
            except Exception:  # noqa: BLE001 - the backend cannot give these values out
                return None
            outputs = expected_values(job.expected, probes)
            call = DelegateCall(lowered, job.delegate.inputs, [x.contiguous() for x in outputs])
            file = self._write(delegate_program([call], lowered.named_data_store_output))
            given |= {"files": [file, *given["files"][1:]], "method": "0"}
        elif plan:
            probes, where = stops(job.file.with_name(given["files"][0]), plan, job.prefix)
            given |= where
        else:
            return None
        torch.save(given, path := self._path(".job"))
        values = run_jobs([path])[path]
        name = first_differing(job.expected, probes, values) if isinstance(values, list) else None
        return name and job.prefix + name

    def _add_method(
        self, check: Check, manager: Any, method: str, expected: Result, prefix: str
    ) -> None:
        exported, whole = manager.exported_program(method), object()
        backends = {owner.backend for _, owner, _ in expected.graph.walk() if owner.backend}
        foreign = sorted(backend for backend in backends if not _runs(backend))
        refusal = foreign and f"{foreign[0]} does not run in ExecuTorch's Python runtime"
        if refusal and len(foreign) == len(backends):
            raise UnrunnableError(refusal)
        parts = list((manager._tensor_data or {}).values())
        if len(parts) > 1:
            raise UnrunnableError("its weights are spread over several external files")
        data = [self._write(part) for part in parts]
        sites = list(_delegate_calls(expected.graph))
        values, drawn = node_values(expected, {at + op.name for at, *ops in sites for op in ops})
        if calls := list(_delegates(sites, exported.graph_module, values)):
            file = self._write(delegate_program([call for *_, call in calls], manager._named_data))
            for index, (node, path, inner, call) in enumerate(calls):
                own = replace(check, detail=f"delegate {prefix}{path}", nodes=(prefix + node,))
                job = self._job_file([file, *data], str(index), list(call.inputs))
                ran = run(inner, Inputs(tuple(call.inputs), {}))
                self._jobs.append(_Job(own, job, ran, whole, f"{prefix}{path}/", call))
        if refusal or drawn:
            raise UnrunnableError(refusal or "it draws random numbers")
        given = laid_out(arguments(expected.graph, expected.inputs), user_inputs(exported))
        job = self._job_file([self._write(manager), *data], method, given)
        self._jobs.append(_Job(check, job, expected, whole, prefix))

    def _path(self, suffix: str) -> Path:
        self._folder = self._folder or tempfile.TemporaryDirectory(prefix="graphscope-")
        self._files += 1
        return Path(self._folder.name, f"{self._files}{suffix}")

    def _write(self, source: Any) -> str:
        """Piece by piece: its bytes as one object would be another copy of the weights."""
        with (path := self._path(".bin")).open("wb") as file:
            source.write_to_file(file)
        return path.name

    def _job_file(self, files: list[str], method: str | None, inputs: list[Any]) -> Path:
        torch.save({"files": files, "method": method, "inputs": inputs}, path := self._path(".job"))
        return path


def _runs(backend_id: str | None) -> bool:
    return backend_of(backend_id or "").runs_on_host


def _delegate_calls(graph: RunnableGraph) -> Iterator[tuple[Any, ...]]:
    """For each call of a delegate that can run: its prefix, itself, the delegate, its operands."""
    for prefix, owner, op in graph.walk():
        if getattr(op.target, "_name", None) == "executorch_call_delegate":
            delegate, *operands = (owner.ops[read] for read in op.reads)
            if _runs(delegate.target.backend):
                yield prefix, op, delegate, *operands


def _delegates(
    sites: list[tuple[Any, ...]], root: Any, values: Mapping[str, list[Any]]
) -> Iterator[tuple[str, str, RunnableGraph, DelegateCall]]:
    """Each delegate that the inputs reach, with the paths of its call and of its graph."""
    for prefix, op, delegate, *operands in sites:
        if not (results := values.get(prefix + op.name)):
            continue
        path = prefix + delegate.attribute
        lowered = operator.attrgetter(path.replace("/", "."))(root)
        inputs = [values[prefix + operand.name][0] for operand in operands]
        outputs = pytree.tree_leaves(results[0])
        if all(isinstance(value, torch.Tensor) for value in (*inputs, *outputs)):
            original = lowered.original_module
            ends = original.graph.output_node().args[0][-len(outputs) :]
            inputs, outputs = laid_out(inputs, user_inputs(original)), laid_out(outputs, ends)
            yield prefix + op.name, path, delegate.target, DelegateCall(lowered, inputs, outputs)


def user_inputs(program: Any) -> list[Any]:
    specs = program.graph_signature.input_specs
    nodes = program.graph.find_nodes(op="placeholder")
    return [n for n, spec in zip(nodes, specs, strict=False) if spec.kind.name == "USER_INPUT"]


def laid_out(values: list[Any], nodes: list[Any]) -> list[Any]:
    """Dense copies, in the dim orders that these nodes were compiled for."""

    def dense(value: Any, node: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        order = getattr(type_of(node.meta.get("val")), "dim_order", None) or range(value.dim())
        return torch.empty_permuted(value.shape, list(order), dtype=value.dtype).copy_(value)

    return list(map(dense, values, nodes))


def _signed_as(expected: Any, actual: Any) -> Any:
    """The TOSA reference model gives an unsigned result as the same bits with a sign."""
    dtypes = getattr(expected, "dtype", None), getattr(actual, "dtype", None)
    return actual.view(torch.uint8) if dtypes == (torch.uint8, torch.int8) else actual


def _compare(job: _Job, answer: Answer, method_refused: bool) -> Check:
    def outcome(name: Any, text: str) -> Check:
        return replace(check, outcome=name, detail=f"{job.check.detail}: {text}")

    check, count = job.check, len(job.expected.outputs)
    # A delegate runs alone in a program of graphscope's making, which may be what is refused.
    if isinstance(answer, Refused):
        check = replace(check, refused=method_refused)
        return outcome("differs" if method_refused else "not checked", answer.message)
    if isinstance(answer, str):
        return outcome("not checked", answer)
    if not 0 < count <= len(answer):
        return outcome("not checked", f"it gives {len(answer)} outputs, and PyTorch {count}")
    # Mutated inputs come first among the runtime's outputs, and its buffers cannot be read.
    expected = replace(job.expected, writes={}, untaken=())
    actual = replace(expected, outputs=tuple(map(_signed_as, expected.outputs, answer[-count:])))
    relative = allowed(expected.epsilon, max(depths(expected.graph).values()))
    found = differences(expected, actual, relative)
    check = replace(check, error=found[0].error, sqnr=found[0].sqnr)
    if found[0].close:
        return outcome("same", found[0].as_rounding)
    if any(name.startswith("buffer") for name in job.expected.writes):
        return outcome("not checked", "the runtime does not start from a mutated buffer's contents")
    try:
        wrong = beyond_rounding(job.expected, found)
    except UnrunnableError as error:
        return outcome("not checked", f"{found[0]}, and its rounding is unknown: {error}")
    if wrong:
        check = replace(check, error=wrong.error, sqnr=wrong.sqnr)
        return outcome("differs", str(wrong))
    return outcome("quantized" if is_quantized(expected.graph) else "same", found[0].as_rounding)
