"""Gathers runs as programs are finished, and has the runtime make them when the block ends."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import arguments, laid_out, user_inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.jobs.launch import run_again
from graphscope.execute.run import RunResult
from graphscope.execute.runtime.app_memory import why_it_needs_the_app
from graphscope.execute.runtime.delegate_program import DelegateCall, delegate_program
from graphscope.execute.runtime.job_file import JobFile, Stored, StoredProgram
from graphscope.execute.runtime.jobs import (
    INTERRUPTED,
    Answer,
    NoResult,
    RunMethod,
    RunReferenceModel,
)
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.model import Check, Recording
from graphscope.plugins.backend import ReferenceModel
from graphscope.plugins.registry import backend_of, backends
from graphscope.verify.runtime.delegates import DelegateRun, lowered_module, run_delegates
from graphscope.verify.runtime.first_op import first_wrong_op
from graphscope.verify.runtime.runtime_run import RuntimeRun, compare


@dataclass(eq=False)
class _MethodRuns:
    delegates: list[RuntimeRun] = field(default_factory=list)
    whole: RuntimeRun | None = None

    @property
    def all(self) -> list[RuntimeRun]:
        return self.delegates if self.whole is None else [*self.delegates, self.whole]


@dataclass(eq=False)
class _Finished:
    """A program that `to_executorch` has made. Its files are stored once, for all its methods."""

    step: int
    manager: Any
    pte: Stored | None = None
    ptd: Stored | None = None


class RuntimeChecks:
    """An instrument that the value checks feed, since it is they that have PyTorch's results."""

    def __init__(self) -> None:
        self._file = JobFile()
        self._methods: list[_MethodRuns] = []
        self._not_tried: list[Check] = []

    def opened(self, call: Call, before: Live | None) -> None:
        pass

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        pass

    def add_program(
        self, step: int, manager: Any, results: Mapping[str, Callable[[], RunResult]], several: bool
    ) -> None:
        """`manager` is what `to_executorch` made, and `results` runs its methods in PyTorch."""
        program = _Finished(step, manager)
        for name in sorted(results):
            method = name if several else None
            check = Check(step, "runtime", "not checked", part=f"method {name}", method=method)
            try:
                self._add_method(program, name, check, results[name]())
            except UnrunnableError as error:
                self._not_tried.append(replace(check, detail=error.reason, said=error.said))

    def add_compiled(
        self, step: int, compiled: bytes, results: Sequence[Callable[[], RunResult]]
    ) -> None:
        """What a backend has compiled is compared with the first of `results` that runs."""
        model = _reference_model_for(compiled)
        if model is None:
            return
        for result in results:
            with suppress(UnrunnableError):
                expected = result()
                inputs = self._file.add_value(arguments(expected.graph, expected.inputs))
                job = RunReferenceModel(model.module, self._file.add_bytes(compiled), inputs)
                check = Check(step, "runtime", "not checked", part=f"its {model.graph}")
                self._methods.append(_MethodRuns(whole=RuntimeRun(check, job, expected)))
                return

    def finish(self, recording: Recording, interrupted: bool) -> list[Check]:
        methods, self._methods = self._methods, []
        planned_runs = [planned for method in methods for planned in method.all]
        checks = list(self._not_tried)
        try:
            with isolated():
                answers = dict(
                    zip(planned_runs, self._answers(planned_runs, interrupted), strict=True)
                )
                for method in methods:
                    checks += self._checks(method, answers, recording)
        finally:
            self._file.close()
        return sorted(checks, key=lambda check: check.step)

    def _add_method(self, program: _Finished, name: str, check: Check, expected: RunResult) -> None:
        used = {level.backend for level in expected.graph.subgraphs if level.backend is not None}
        lacking = sorted(backend for backend in used if not backend_of(backend).runs_on_host)
        if lacking and len(lacking) == len(used):
            raise _not_on_host(lacking[0])
        self._store_weights(program)
        exported = program.manager.exported_program(name)
        ran = run_again(lambda: run_delegates(expected, exported.graph_module), expected)
        planned_runs = _MethodRuns(self._runs_of_delegates(program, exported, ran.delegates, check))
        self._methods.append(planned_runs)
        if lacking:
            raise _not_on_host(lacking[0])
        if ran.draws_random_numbers:
            raise UnrunnableError("it draws random numbers")
        if reason := why_it_needs_the_app(program.manager, name):
            raise UnrunnableError(reason)
        if program.pte is None:
            program.pte = self._file.add_serialized(program.manager)
        inputs = laid_out(arguments(expected.graph, expected.inputs), user_inputs(exported))
        job = RunMethod(StoredProgram(program.pte, program.ptd), name, self._file.add_value(inputs))
        planned_runs.whole = RuntimeRun(check, job, expected, _prefix(check))

    def _store_weights(self, program: _Finished) -> None:
        external = list((program.manager._tensor_data or {}).values())
        if len(external) > 1:
            raise UnrunnableError("its weights are spread over several external files")
        if external and program.ptd is None:
            program.ptd = self._file.add_serialized(external[0])

    def _runs_of_delegates(
        self, program: _Finished, exported: Any, runs: list[DelegateRun], whole: Check
    ) -> list[RuntimeRun]:
        if not runs:
            return []
        calls = []
        for ran in runs:
            lowered = lowered_module(exported.graph_module, ran.path)
            calls.append(DelegateCall(lowered, ran.result.inputs.args, ran.outputs))
        pte = self._file.add_serialized(delegate_program(calls, program.manager._named_data))
        prefix = _prefix(whole)
        planned_runs = []
        for number, (ran, call) in enumerate(zip(runs, calls, strict=True)):
            inputs = self._file.add_value(list(call.inputs))
            job = RunMethod(StoredProgram(pte, program.ptd), str(number), inputs)
            part, nodes = f"delegate {prefix}{ran.path}", (prefix + ran.call,)
            check = replace(whole, nodes=nodes, part=part)
            planned_runs.append(RuntimeRun(check, job, ran.result, f"{prefix}{ran.path}/", call))
        return planned_runs

    def _answers(self, planned_runs: list[RuntimeRun], interrupted: bool) -> Sequence[Answer]:
        if interrupted:
            return [INTERRUPTED] * len(planned_runs)
        return run_in_runtime([planned.job for planned in planned_runs], self._file)

    def _checks(
        self, method: _MethodRuns, answers: Mapping[RuntimeRun, Answer], recording: Recording
    ) -> list[Check]:
        whole_answer = None if method.whole is None else answers[method.whole]
        method_refused = isinstance(whole_answer, NoResult) and whole_answer.refused
        delegate_outcomes = set()
        checks = []
        for planned in method.all:
            check = compare(planned, answers[planned], method_refused)
            if planned.delegate is not None:
                delegate_outcomes.add(check.outcome)
            elif check.outcome in delegate_outcomes & {"differs", "not checked"}:
                # What a delegate got wrong, or could not do, is not reported again for its method.
                check = replace(check, secondary=True)
            if check.outcome == "differs" and not check.secondary:
                first = first_wrong_op(planned, answers[planned], recording, self._file)
                check = replace(check, first=first)
            checks.append(check)
        return checks


def _prefix(check: Check) -> str:
    """What the paths of the nodes in its method begin with."""
    return "" if check.method is None else f"{check.method}/"


def _not_on_host(backend: str) -> UnrunnableError:
    return UnrunnableError(f"{backend} does not run in ExecuTorch's Python runtime")


def _reference_model_for(compiled: bytes) -> ReferenceModel | None:
    for backend in backends():
        model = backend.reference_model
        if model is not None and compiled[4:8] == model.identifier:
            return model
    return None
