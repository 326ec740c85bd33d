"""Does jobs in ExecuTorch's runtime, which may abort or print, in a process of its own.

Its standard input is the JobFile. It writes its answers to standard output, and standard error
holds the log of the job in hand.
"""

import faulthandler
import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from typing import IO, Any

from graphscope.execute.jobs import transfer
from graphscope.execute.runtime import instructions, log, turns
from graphscope.execute.runtime.job_file import StoredProgram
from graphscope.execute.runtime.jobs import (
    Answer,
    Outputs,
    RunMethod,
    RunReferenceModel,
    RuntimeJob,
    TimeInTurns,
    TimeMethod,
)

_STDOUT, _STDERR = 1, 2


def main(jobs_offset: int, time_limit: float) -> None:
    answer_file = os.fdopen(os.dup(_STDOUT), "wb")
    os.dup2(_STDERR, _STDOUT)
    job_file = sys.stdin.buffer
    job_file.seek(jobs_offset)
    jobs: list[RuntimeJob] = transfer.load(job_file)

    def show_life() -> None:
        transfer.dump(None, answer_file)
        # Only Linux ends a child with its parent. Elsewhere this ends one that hangs alone.
        faulthandler.dump_traceback_later(2 * time_limit, exit=True)

    worker = _Worker(job_file, show_life)
    for job in jobs:
        os.ftruncate(_STDERR, 0)
        os.lseek(_STDERR, 0, os.SEEK_SET)
        show_life()
        try:
            answer = worker.do(job)
        except Exception as error:  # noqa: BLE001 - the bindings raise whatever they like
            answer = log.after_exception(_logged(), str(error))
            worker.unload()  # A method that has failed is left in the middle of its run.
        transfer.dump(answer, answer_file)
    # Taking torch apart would take longer than most jobs.
    os._exit(0)


def _logged() -> str:
    size = os.lseek(_STDERR, 0, os.SEEK_END)
    os.lseek(_STDERR, 0, os.SEEK_SET)
    return os.read(_STDERR, size).decode(errors="replace")


class _Worker:
    def __init__(self, job_file: IO[bytes], show_life: Callable[[], None]) -> None:
        self._job_file = job_file
        self._show_life = show_life
        self._loaded: dict[StoredProgram, instructions.LoadedProgram] = {}
        """The last program that was used."""
        self._bindings = bindings()

    def do(self, job: RuntimeJob) -> Answer:
        if isinstance(job, RunReferenceModel):
            model = importlib.import_module(job.module)
            compiled, inputs = job.compiled.read(self._job_file), job.inputs.load(self._job_file)
            return Outputs(model.run(compiled, inputs))
        if isinstance(job, TimeInTurns):
            self.unload()
            return turns.time_in_turns(job, self._job_file, self._bindings, self._show_life)
        if isinstance(job, RunMethod):
            if job.afresh:
                self.unload()
            module = self._program(job.program).module
            return Outputs(list(module.run_method(job.method, job.inputs.load(self._job_file))))
        program = self._program(job.run.program)
        if not isinstance(job, TimeMethod):
            for inputs in job.earlier:
                program.module.run_method(job.run.method, inputs.load(self._job_file))
        method = instructions.SteppedMethod(
            program,
            job.run.method,
            job.run.inputs.load(self._job_file),
            self._show_life,
        )
        try:
            return (
                method.times() if isinstance(job, TimeMethod) else method.probes(job.instructions)
            )
        finally:
            method.restore()

    def unload(self) -> None:
        self._loaded.clear()

    def _program(self, stored: StoredProgram) -> instructions.LoadedProgram:
        if stored not in self._loaded:
            self._loaded.clear()
            pte = stored.pte.read(self._job_file)
            ptd = stored.ptd.read(self._job_file) if stored.ptd else None
            module = self._bindings._load_for_executorch_from_buffer(pte, ptd)
            self._loaded[stored] = instructions.LoadedProgram(module, pte, ptd)
        return self._loaded[stored]


def bindings() -> Any:
    """ExecuTorch 1.4's public module imports the whole compiler, so its native one is taken."""
    native = "executorch.extension.pybindings._portable_lib"
    public = "executorch.extension.pybindings.portable_lib"
    module = importlib.import_module(native if importlib.util.find_spec(native) else public)
    # The quantize and dequantize kernels for ops outside a delegate register on import.
    importlib.import_module("executorch.kernels.quantized")
    return module
