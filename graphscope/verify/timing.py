"""Times each instruction of each finished program in ExecuTorch's runtime, when the block ends."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, example_inputs, laid_out, user_inputs
from graphscope.execute.isolation import isolated
from graphscope.execute.runtime.instructions import with_leading_jumps
from graphscope.execute.runtime.job_file import JobFile, StoredProgram
from graphscope.execute.runtime.jobs import (
    INTERRUPTED,
    Answer,
    NoResult,
    RunMethod,
    TimeMethod,
    Times,
)
from graphscope.execute.runtime.process import run_in_runtime
from graphscope.execute.runtime.runnable import only_ptd, why_it_needs_the_app
from graphscope.model import FrozenDict, Metric, Pte, Recording
from graphscope.model.metric import SECONDS, Runs, Sizes, within
from graphscope.model.pte import HOST, RUN_TIME, TIME
from graphscope.model.traits import EMITS, EXPORTS
from graphscope.verify.sides import sides_of
from graphscope.verify.values.methods import Methods


class _Timed(NamedTuple):
    step: int
    method: str


class TimeInstrument:
    """Follows each method's example inputs, and stores each program as it is finished."""

    def __init__(self) -> None:
        self._methods = Methods()
        self._file = JobFile()
        self._jobs: dict[_Timed, TimeMethod] = {}
        self._not_tried: dict[_Timed, Answer] = {}
        self._input_sizes: dict[_Timed, Sizes] = {}

    def opened(self, call: Call, before: Live | None) -> None:
        if before is not None and _may_bring_inputs(call):
            self._follow_inputs(call, before, exported=False)

    def closed(self, call: Call, after: Live | None, result: Any, raised: bool) -> None:
        if after is None or raised:
            return
        if _may_bring_inputs(call):
            self._follow_inputs(call, after, exported=EXPORTS in call.traits)
        if EMITS in call.traits:
            with isolated():
                self._add_program(call, result)

    def finish(self, recording: Recording, interrupted: bool) -> list[Metric]:
        self._methods.clear()
        answers = dict(self._not_tried)
        try:
            if interrupted:
                answers |= dict.fromkeys(self._jobs, INTERRUPTED)
            else:
                times = run_in_runtime(list(self._jobs.values()), self._file)
                answers |= dict(zip(self._jobs, times, strict=True))
        finally:
            self._file.close()
        steps = {timed.step for timed in answers}
        timed_ptes = (pte for pte in recording.ptes if pte.step in steps)
        return [
            metric for pte in timed_ptes for metric in _metrics(pte, answers, self._input_sizes)
        ]

    def _follow_inputs(self, call: Call, live: Live, exported: bool) -> None:
        """`exported`: the step has traced the graph anew, perhaps on other inputs."""
        for side in sides_of(live):
            method, _ = self._methods.of(call.programs, call.program, side.name or call.method)
            if side.live is None:
                continue
            if exported or isinstance(method.inputs, str):
                with isolated():
                    method.inputs = example_inputs(side.live.program) or method.inputs
            self._methods.used(method, side.live.graph)

    def _add_program(self, call: Call, manager: Any) -> None:
        try:
            program = self._store(manager)
        except UnrunnableError as error:
            for name in manager.methods:
                self._not_tried[_Timed(call.index, name)] = NoResult(error.reason)
            return
        for name in sorted(manager.methods):
            timed = _Timed(call.index, name)
            if needed := why_it_needs_the_app(manager, name):
                self._not_tried[timed] = NoResult(needed)
                continue
            method, _ = self._methods.of(call.programs, call.program, name)
            nodes = user_inputs(manager.exported_program(name))
            values = _inputs(method.inputs, nodes)
            self._input_sizes[timed] = tuple(tuple(x.shape) for x in values if torch.is_tensor(x))
            inputs = self._file.add_value(laid_out(values, nodes))
            self._jobs[timed] = TimeMethod(RunMethod(program, name, inputs))

    def _store(self, manager: Any) -> StoredProgram:
        from executorch.exir import ExecutorchBackendConfig
        from executorch.exir._serialize._serialize import serialize_for_executorch

        emitted = manager._emitter_output
        emitted = replace(emitted, program=with_leading_jumps(emitted.program))
        pte, ptds = serialize_for_executorch(
            emitted, ExecutorchBackendConfig(), manager._data_serializer, manager._named_data
        )
        ptd = only_ptd(ptds)
        stored_ptd = None if ptd is None else self._file.add_serialized(ptd)
        return StoredProgram(self._file.add_serialized(pte), stored_ptd)


def _may_bring_inputs(call: Call) -> bool:
    """A pass that exports for its own ends may use any values at all, so only stages count."""
    return call.parent is None or (call.kind == "stage" and EXPORTS not in call.traits)


def _inputs(example: Inputs | str, nodes: list[torch.fx.Node]) -> list[Any]:
    """The example's values. For one that is unknown or no longer fits, ones: valid indices too."""
    stand_ins = [_stand_in(node.meta.get("val")) for node in nodes]
    if isinstance(example, str) or len(example.leaves) != len(nodes):
        return stand_ins
    pairs = zip(example.leaves, stand_ins, strict=True)
    return [value if _same_form(value, stand_in) else stand_in for value, stand_in in pairs]


def _stand_in(stated: Any) -> Any:
    if torch.is_tensor(stated):
        return torch.ones([_stand_in(size) for size in stated.shape], dtype=stated.dtype)
    if isinstance(stated, torch.SymInt | torch.SymFloat | torch.SymBool):
        return stated.node.hint
    return stated


def _same_form(first: Any, second: Any) -> bool:
    if torch.is_tensor(first) and torch.is_tensor(second):
        return first.dtype == second.dtype and first.shape == second.shape
    return type(first) is type(second)


def _metrics(
    pte: Pte, answers: Mapping[_Timed, Answer], input_sizes: Mapping[_Timed, Sizes]
) -> Iterator[Metric]:
    by_op: dict[str, float] = defaultdict(float)
    by_method: dict[str, float] = {}
    runs: dict[str, Runs] = {}
    troubles: dict[str, str] = {}
    for plan in pte.plans:
        timed = _Timed(pte.step, plan.method)
        answer = answers.get(timed)
        if isinstance(answer, Times):
            by_method[plan.output] = answer.whole
            runs[plan.output] = Runs(answer.runs, input_sizes[timed])
            factor = within(answer.whole, sum(answer.by_instruction.values()))
            for instruction, seconds in answer.by_instruction.items():
                by_op[plan.instructions[instruction].path] += seconds * factor
        elif isinstance(answer, NoResult) and answer.reason:
            troubles[plan.output] = str(answer)
        elif isinstance(answer, NoResult):
            troubles[plan.output] = f"the runtime on this machine cannot run it: {answer.said}"
    yield Metric(TIME, SECONDS, pte.step, FrozenDict(by_op), FrozenDict(troubles), HOST)
    wholes = FrozenDict(by_method)
    yield Metric(RUN_TIME, SECONDS, pte.step, wholes, origin=HOST, runs=FrozenDict(runs))
