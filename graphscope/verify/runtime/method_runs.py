"""Plans the runs that the runtime is to make of one finished method."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, arguments, laid_out, user_inputs
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult, node_values
from graphscope.execute.runtime.delegate_program import DelegateCall, delegate_program
from graphscope.execute.runtime.job_file import JobFile, Stored, StoredProgram
from graphscope.execute.runtime.jobs import RunMethod, RuntimeJob
from graphscope.execute.runtime.runnable import not_on_host, only_ptd, why_it_needs_the_app
from graphscope.model import Check
from graphscope.plugins.registry import backend_of
from graphscope.verify.runtime import start
from graphscope.verify.runtime.delegates import DelegateRun, lowered_module, run_delegates
from graphscope.verify.runtime.hazards import otherwise_laid_out
from graphscope.verify.runtime.in_pytorch import InPyTorch
from graphscope.verify.runtime.runtime_run import RuntimeRun, prefix_of


@dataclass(eq=False)
class Finished:
    """A program that `to_executorch` has made. Its files are stored once, for all its methods."""

    manager: Any
    pte: Stored | None = None
    ptd: Stored | None = None


@dataclass(frozen=True, eq=False)
class Delegates:
    """What it takes to run a method's delegates alone."""

    root: torch.nn.Module
    named_data: Any
    ptd: Stored | None

    def plan(self, runs: Sequence[DelegateRun], whole: Check, file: JobFile) -> list[RuntimeRun]:
        if not runs:
            return []
        calls = []
        for ran in runs:
            lowered = lowered_module(self.root, ran.path)
            calls.append(DelegateCall(lowered, ran.result.inputs.args, ran.outputs))
        program = StoredProgram(
            file.add_serialized(delegate_program(calls, self.named_data)), self.ptd
        )
        prefix = prefix_of(whole)
        planned_runs = []
        for number, (ran, call) in enumerate(zip(runs, calls, strict=True)):
            job = RunMethod(program, str(number), file.add_value(list(call.inputs)))
            check = replace(whole, nodes=(prefix + ran.call,), part=f"delegate {prefix}{ran.path}")
            planned_runs.append(RuntimeRun(check, job, ran.result, f"{prefix}{ran.path}/", call))
        return planned_runs


@dataclass(eq=False)
class MethodRuns:
    check: Check
    """Its step, its part and its method."""
    seen: InPyTorch
    input_names: list[str]
    why_not: UnrunnableError | None = None
    """Why the runtime does not run the whole method."""
    delegates: list[RuntimeRun] = field(default_factory=list)
    """On the example."""
    delegates_again: Delegates | None = None
    """For another call, should the method be wrong there."""
    rows: list[list[RuntimeRun]] = field(default_factory=list)
    as_given: dict[Inputs, RunMethod] = field(default_factory=dict)
    """The calls of `data` with the user's own strides, if some lie otherwise."""
    lying_otherwise: dict[Inputs, list[str]] = field(default_factory=dict)
    ruled_out: dict[Inputs, RunMethod] = field(default_factory=dict)

    @property
    def jobs(self) -> list[RuntimeJob]:
        """In the order in which they must run."""
        planned_runs = [*self.delegates, *(planned for row in self.rows for planned in row)]
        jobs = [planned.job for planned in planned_runs]
        return [*jobs, *self.as_given.values(), *self.ruled_out.values()]


def plan_runs(
    program: Finished, name: str, check: Check, seen: InPyTorch, file: JobFile
) -> MethodRuns:
    exported = program.manager.exported_program(name)
    runs = MethodRuns(check, seen, [node.name for node in user_inputs(exported)])
    try:
        _plan_delegates(runs, program, name, file)
        _plan_calls(runs, program, name, file)
    except UnrunnableError as error:
        runs.why_not = UnrunnableError(error.reason, error.said)
    return runs


def _plan_delegates(runs: MethodRuns, program: Finished, name: str, file: JobFile) -> None:
    """Raises UnrunnableError if the whole method cannot be compared."""
    plans = program.manager.executorch_program.execution_plan
    used = {call.id for plan in plans if plan.name == name for call in plan.delegates}
    lacking = sorted(backend for backend in used if not backend_of(backend).runs_on_host)
    if lacking and len(lacking) == len(used):
        raise not_on_host(lacking[0])
    expected = next(iter(runs.seen.nearest.values()), None)
    if expected is None:
        raise runs.seen.why_not or UnrunnableError("its graph gave no result in PyTorch")
    _store_weights(program, file)
    if runs.seen.finished:
        root = program.manager.exported_program(name).graph_module
        ran = run_again(lambda: run_delegates(expected, root), expected)
        delegates = Delegates(root, program.manager._named_data, program.ptd)
        on_example = replace(runs.check, inputs=expected.inputs.name)
        runs.delegates = delegates.plan(ran.delegates, on_example, file)
        if used and len(runs.seen.finished) > 1:
            runs.delegates_again = delegates
        is_random = ran.draws_random_numbers
    else:
        is_random = run_again(lambda: bool(node_values(expected, ()).random), expected)
    if lacking:
        raise not_on_host(lacking[0])
    if is_random:
        raise UnrunnableError("it draws random numbers")


def _plan_calls(runs: MethodRuns, program: Finished, name: str, file: JobFile) -> None:
    if reason := why_it_needs_the_app(program.manager, name):
        raise UnrunnableError(reason)
    seen, exported = runs.seen, program.manager.exported_program(name)
    nodes = user_inputs(exported)
    first = next(iter(seen.nearest.values()))
    if seen.why_not is not None and not _has_the_types_of(first, exported):
        raise seen.why_not
    if program.pte is None:
        program.pte = file.add_serialized(program.manager)
    stored = StoredProgram(program.pte, program.ptd)
    # Another method may have written to a buffer that this one only reads.
    has_state = bool(start.not_stored(exported)) or any(
        weight.written for weight in first.graph.weight_copies
    )

    def job(call: Inputs, values: Sequence[Any]) -> RunMethod:
        afresh = has_state and call.previous is None
        return RunMethod(stored, name, file.add_value(list(values)), afresh)

    def dense_job(call: Inputs) -> RunMethod:
        return job(call, laid_out(arguments(first.graph, call), nodes))

    for row in seen.rows:
        checks = {call: replace(runs.check, inputs=call.name) for call in row}
        prefix = prefix_of(runs.check)
        runs.rows.append(
            [RuntimeRun(checks[call], dense_job(call), seen.nearest[call], prefix) for call in row]
        )
    if seen.reference is None:
        return
    calls = seen.reference.calls
    runs.ruled_out = {call: dense_job(call) for call in seen.ruled_out}
    runs.lying_otherwise = otherwise_laid_out(calls, nodes)
    if runs.lying_otherwise:
        runs.as_given = {call: job(call, calls.as_given[call].args) for call in calls.data}


def _has_the_types_of(ran: RunResult, exported: Any) -> bool:
    """Whether an earlier graph takes and gives the types that the finished one does."""
    inputs = [node.meta.get("val") for node in user_inputs(exported)]
    outputs = exported.graph.output_node().args[0][-len(ran.outputs) :]
    stated = [*inputs, *(getattr(node, "meta", {}).get("val") for node in outputs)]
    values = [*arguments(ran.graph, ran.inputs), *ran.outputs]
    return _dtypes(stated) == _dtypes(values)


def _dtypes(values: Sequence[Any]) -> list[torch.dtype | None]:
    return [value.dtype if torch.is_tensor(value) else None for value in values]


def _store_weights(program: Finished, file: JobFile) -> None:
    ptd = only_ptd(program.manager._tensor_data)
    if ptd is not None and program.ptd is None:
        program.ptd = file.add_serialized(ptd)
