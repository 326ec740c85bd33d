"""Gathers runs as programs are finished, and has the runtime make them when the block ends."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import arguments
from graphscope.execute.isolation import isolated
from graphscope.execute.run import RunResult
from graphscope.execute.runtime.job_file import JobFile
from graphscope.execute.runtime.jobs import INTERRUPTED, RunReferenceModel, RuntimeJob
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.model import Check, Recording
from graphscope.plugins.backend import ReferenceModel
from graphscope.plugins.registry import backends
from graphscope.verify.runtime.in_pytorch import FinishedMethod, in_pytorch
from graphscope.verify.runtime.method_checks import MethodChecks
from graphscope.verify.runtime.method_runs import Finished, MethodRuns, plan_runs
from graphscope.verify.runtime.runtime_run import RuntimeRun, compare


class RuntimeChecks:
    """An instrument that the value checks feed, since it is they that have PyTorch's results."""

    def __init__(self) -> None:
        self._file = JobFile()
        self._methods: list[MethodRuns] = []
        self._compiled: list[RuntimeRun] = []

    def opened(self, call: Call, before: Live | None) -> None:
        pass

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        pass

    def add_program(
        self, step: int, manager: Any, methods: Mapping[str, FinishedMethod], several: bool
    ) -> None:
        """`manager` is what `to_executorch` made."""
        program = Finished(manager)
        for name in sorted(methods):
            method = name if several else None
            check = Check(step, "runtime", "not checked", part=f"method {name}", method=method)
            seen = in_pytorch(methods[name], manager.exported_program(name), check)
            self._methods.append(plan_runs(program, name, check, seen, self._file))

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
                check = replace(check, inputs=expected.inputs.name)
                self._compiled.append(RuntimeRun(check, job, expected))
                return

    def finish(self, recording: Recording, interrupted: bool) -> list[Check]:
        methods, self._methods = self._methods, []
        compiled, self._compiled = self._compiled, []
        jobs: list[RuntimeJob] = [planned.job for planned in compiled]
        jobs += [job for method in methods for job in method.jobs]
        try:
            with isolated():
                ran = [INTERRUPTED] * len(jobs) if interrupted else run_in_runtime(jobs, self._file)
                answers = dict(zip(jobs, ran, strict=True))
                checks = [compare(planned, answers[planned.job], True) for planned in compiled]
                for method in methods:
                    checks += MethodChecks(method, answers, recording, self._file).all()
        finally:
            self._file.close()
        return sorted(checks, key=lambda check: check.step)


def _reference_model_for(compiled: bytes) -> ReferenceModel | None:
    for backend in backends():
        model = backend.reference_model
        if model is not None and compiled[4:8] == model.identifier:
            return model
    return None
