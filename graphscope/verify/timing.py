"""Times each instruction of a finished program in ExecuTorch's runtime, in a process of its own."""

import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.isolation import isolated
from graphscope.execute.runtime.process import complaint
from graphscope.formats.pte.files import open_pte
from graphscope.formats.pte.reader import OnDisk
from graphscope.model import FrozenDict, Metric, Pte, Recording
from graphscope.model.pte import RUN_TIME, TIME
from graphscope.verify.runtime.checks import laid_out, user_inputs

ORIGIN = "host"
TIME_LIMIT = 600
"""In seconds, for one method."""
_WORKER = Path(__file__).parents[1] / "execute" / "runtime" / "timing_worker.py"


class TimeInstrument:
    """Writes each program as it is finished, and runs them when the recording ends."""

    def __init__(self) -> None:
        self._folders: dict[int, tempfile.TemporaryDirectory[str]] = {}
        self._jobs: dict[tuple[int, str], Path] = {}
        self._examples: list[list[Any]] = []

    def opened(self, call: Call, before: Live | None) -> None:
        pass

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        if call.parent is None and isinstance(result, torch.export.ExportedProgram):
            leaves = pytree.tree_leaves(result.example_inputs or ())
            if all(is_real(x) or type(x) in (int, float, bool) for x in leaves):
                with isolated():
                    self._examples.append([x.clone() if is_real(x) else x for x in leaves])
        elif type(result).__name__ == "ExecutorchProgramManager":
            folder = self._folders[call.index] = tempfile.TemporaryDirectory(prefix="graphscope-")
            with isolated():
                self._write(call.index, result, Path(folder.name))

    def finish(self, recording: Recording, interrupted: bool) -> list[Metric]:
        try:
            timed = (pte for pte in recording.ptes if pte.step in self._folders)
            return [metric for pte in timed for metric in self._timed(pte)]
        finally:
            for folder in self._folders.values():
                folder.cleanup()

    def _write(self, step: int, manager: Any, folder: Path) -> None:
        """The wheel's runtime has no profiler, so each method is given a jump to begin with."""
        from executorch.exir import ExecutorchBackendConfig, schema
        from executorch.exir._serialize._serialize import serialize_for_executorch

        def jumping(plan: Any) -> Any:
            def moved(each: Any) -> Any:
                if isinstance(call := each.instr_args, schema.JumpFalseCall):
                    later = call.destination_instruction + 1
                    return schema.Instruction(replace(call, destination_instruction=later))
                return each

            jump = schema.Instruction(schema.JumpFalseCall(len(plan.values), 1))
            chain = replace(plan.chains[0], stacktrace=None)
            chain.instructions = [jump, *map(moved, chain.instructions)]
            return replace(
                plan, values=[*plan.values, schema.EValue(schema.Bool(False))], chains=[chain]
            )

        emitted = manager._emitter_output
        plans = list(map(jumping, emitted.program.execution_plan))
        emitted = replace(emitted, program=replace(emitted.program, execution_plan=plans))
        program, data = serialize_for_executorch(
            emitted, ExecutorchBackendConfig(), manager._data_serializer, manager._named_data
        )
        files = [folder / f"{number}.bin" for number in range(1 + len(data))]
        for path, cord in zip(files, (program, *data.values()), strict=True):
            with path.open("wb") as file:
                cord.write_to_file(file)
        for number, plan in enumerate(plans):
            if plan.name in manager.methods:
                nodes = user_inputs(manager.exported_program(plan.name))
                job = {
                    "files": list(map(str, files)),
                    "method": plan.name,
                    "inputs": laid_out(self._inputs(nodes), nodes),
                    "places": _places(files[0], number),
                    "spans": _spans(plan.chains[0].instructions),
                }
                torch.save(job, self._jobs.setdefault((step, plan.name), folder / f"{number}.job"))

    def _inputs(self, nodes: Sequence[Any]) -> list[Any]:
        """The example of the last export that fits; else ones, which are valid indices too."""

        def stand_in(stated: Any) -> Any:
            if torch.is_tensor(stated):
                return torch.ones([stand_in(size) for size in stated.shape], dtype=stated.dtype)
            return getattr(getattr(stated, "node", None), "hint", stated)

        def form(values: Sequence[Any]) -> list[Any]:
            return [(x.dtype, x.shape) if torch.is_tensor(x) else type(x) for x in values]

        ones = [stand_in(node.meta.get("val")) for node in nodes]
        return next((each for each in reversed(self._examples) if form(each) == form(ones)), ones)

    def _timed(self, pte: Pte) -> Iterator[Metric]:
        times: dict[str, float] = defaultdict(float)
        wholes: dict[str, float] = {}
        troubles: dict[str, str] = {}
        for plan in pte.plans:
            if (job := self._jobs.get((pte.step, plan.method))) is None:
                continue
            if isinstance(answer := _run(job), str):
                troubles[plan.output] = answer
                continue
            wholes[plan.output] = answer["whole"]
            for first, seconds in answer["spans"]:
                times[plan.instructions[first].path] += seconds
        yield Metric(TIME, "s", pte.step, FrozenDict(times), FrozenDict(troubles), ORIGIN)
        yield Metric(RUN_TIME, "s", pte.step, FrozenDict(wholes), origin=ORIGIN)


def _places(path: Path, number: int) -> tuple[int, int]:
    """Where the file has a method's count of instructions, and its first jump's destination."""
    with path.open("rb") as file:
        plan = list(open_pte(OnDisk(file)).root.tables(1))[number]
    chain = next(plan.tables(5))
    jump = next(chain.tables(2)).table(1)
    assert jump is not None
    return chain.span(2)[0] - 4, jump.place(1)


def _spans(instructions: Sequence[Any]) -> list[tuple[int, int]]:
    """The runs of instructions that are timed as one: a branch or a loop goes with its jumps."""
    ends = list(range(1, len(instructions) + 1))
    for at, each in list(enumerate(instructions))[1:]:
        if (to := getattr(each.instr_args, "destination_instruction", None)) is not None:
            ends[min(at, to)] = max(ends[min(at, to)], at + 1, to)
    spans: list[tuple[int, int]] = []
    for at in range(1, len(instructions)):
        if spans and at < spans[-1][1]:
            spans[-1] = spans[-1][0], max(spans[-1][1], ends[at])
        else:
            spans.append((at, ends[at]))
    return spans


def _run(job: Path) -> Any:
    """The worker's answer, or why there is none."""
    command, answer = [sys.executable, str(_WORKER), str(job)], job.with_suffix(".json")
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        return f"the runtime gave no result within {TIME_LIMIT} s"
    if answer.exists():
        return json.loads(answer.read_text())
    said = complaint(done.stderr.decode(errors="replace").rpartition("== start\n")[2])
    return f"the runtime on this machine cannot run it: {said or f'status {done.returncode}'}"
