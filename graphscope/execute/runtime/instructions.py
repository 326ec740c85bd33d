"""Runs some of a method's instructions alone, to time them or to read their results.

The runtime reads each instruction from the program's bytes as it goes. So writing a few numbers
into those bytes chooses where a run ends, where its first jump leads, and which value it returns.
"""

import ctypes
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median
from typing import Any, NamedTuple

from graphscope.execute.runtime.jobs import Probe, Probes, Times
from graphscope.formats.pte.files import open_pte
from graphscope.formats.pte.flow import flow_of
from graphscope.formats.pte.program import PteMethod, Tensor, read_methods
from graphscope.model.pte import JUMP

# The numbers of fields in ExecuTorch's `program.fbs`.
_PROGRAM_PLANS = 1
_PLAN_OUTPUTS, _PLAN_CHAINS = 4, 5
_CHAIN_INSTRUCTIONS = 2
_INSTRUCTION_ARGS = 1
_JUMP_DESTINATION = 1

_SECONDS_TO_TIME = 2.0
_FEWEST_RUNS, _MOST_RUNS = 3, 200


@dataclass(frozen=True, eq=False)
class LoadedProgram:
    module: Any
    """The runtime's own. It reads `pte` and `ptd` where they are."""
    pte: bytes
    ptd: bytes | None


class _Span(NamedTuple):
    """The instructions from `first` up to, and without, `end`."""

    first: int
    end: int


_NO_INSTRUCTION = _Span(1, 1)


def with_leading_jumps(program: Any) -> Any:
    """A copy of an emitted Program in which each method begins with a jump, as `times` needs."""
    from executorch.exir import schema

    def moved_by_one(instruction: Any) -> Any:
        call = instruction.instr_args
        if not isinstance(call, schema.JumpFalseCall):
            return instruction
        later = call.destination_instruction + 1
        return schema.Instruction(replace(call, destination_instruction=later))

    plans = []
    for plan in program.execution_plan:
        # It jumps if its condition is false, and that is a new last value.
        jump = schema.Instruction(schema.JumpFalseCall(len(plan.values), 1))
        values = [*plan.values, schema.EValue(schema.Bool(False))]
        moved = [moved_by_one(instruction) for instruction in plan.chains[0].instructions]
        chain = replace(plan.chains[0], instructions=[jump, *moved], stacktrace=None)
        plans.append(replace(plan, values=values, chains=[chain]))
    return replace(program, execution_plan=plans)


class SteppedMethod:
    """Call `restore` when you are done with it."""

    def __init__(
        self, program: LoadedProgram, name: str, inputs: list[Any], show_life: Callable[[], None]
    ) -> None:
        self._program = program
        self._name = name
        self._inputs = inputs
        self._show_life = show_life
        self._originals: dict[int, int] = {}
        """The numbers that were overwritten, by their offsets."""
        root = open_pte(program.pte).root
        methods = read_methods(root)
        number = [method.name for method in methods].index(name)
        self._method = methods[number]
        self._plan = list(root.tables(_PROGRAM_PLANS))[number]
        self._chain = next(self._plan.tables(_PLAN_CHAINS))
        first_instruction, _ = self._chain.span(_CHAIN_INSTRUCTIONS)
        self._count_offset = first_instruction - 4  # A vector's length stands before its items.
        # The runtime loads the method as it first runs, and must see all of it then. Without
        # inputs it gets no further, so the method's buffers stay as they are.
        with suppress(RuntimeError):
            program.module.plan_execute(name)

    def probes(self, instructions: Sequence[int]) -> Probes:
        """The results of these instructions that are planned tensors."""
        first_output, _ = self._plan.span(_PLAN_OUTPUTS)
        results = flow_of(self._method).results
        found = []
        for instruction in instructions:
            for position, number in enumerate(results[instruction]):
                stated = self._method.values[number]
                if isinstance(stated, Tensor) and stated.place is not None:
                    self._write(self._count_offset, instruction + 1)
                    self._write(first_output, number)
                    value, *_ = self._program.module.run_method(self._name, self._inputs)
                    found.append(Probe(instruction, position, value))
                    self._show_life()
        return Probes(found)

    def times(self) -> Times:
        """The median time of each span. Run in order, the spans compute what the method does."""
        self._program.module.run_method(self._name, self._inputs)
        spans = _spans(self._method)
        deadline = time.perf_counter() + _SECONDS_TO_TIME
        runs: list[list[float]] = []
        while len(runs) < _FEWEST_RUNS or (
            len(runs) < _MOST_RUNS and time.perf_counter() < deadline
        ):
            runs.append(self._timed_run(spans))
            # The pause lets caches cool and threads sleep, so it comes only after long runs.
            if time.perf_counter() > deadline:
                self._show_life()
        # A run of no instruction is the cost of the call itself.
        call, *totals = (median(seconds) for seconds in zip(*runs, strict=True))
        whole, *parts = (max(seconds - call, 0.0) for seconds in totals)
        # The program that the user has lacks the leading jump.
        firsts = (span.first - 1 for span in spans)
        whole_runs = tuple(max(of_all - call, 0.0) for _, of_all, *_ in runs)
        return Times(whole, dict(zip(firsts, parts, strict=True)), whole_runs)

    def restore(self) -> None:
        for offset, number in list(self._originals.items()):
            self._write(offset, number)

    def _timed_run(self, spans: list[_Span]) -> list[float]:
        """The seconds of no instruction, of all, and of each span."""
        self._set_inputs()
        self._seconds(_NO_INSTRUCTION)  # This warms the call up.
        seconds = [self._seconds(_NO_INSTRUCTION), self._seconds(_Span(1, len(self._method.calls)))]
        self._set_inputs()
        seconds += [self._seconds(span) for span in spans]
        return seconds

    def _set_inputs(self) -> None:
        self._choose(_NO_INSTRUCTION)
        self._program.module.run_method(self._name, self._inputs, clone_outputs=False)

    def _seconds(self, span: _Span) -> float:
        self._choose(span)
        start = time.perf_counter()
        self._program.module.plan_execute(self._name, clone_outputs=False)
        return time.perf_counter() - start

    @cached_property
    def _jump_offset(self) -> int:
        """Where the leading jump has its destination."""
        jump = next(self._chain.tables(_CHAIN_INSTRUCTIONS)).table(_INSTRUCTION_ARGS)
        assert jump is not None
        return jump.place(_JUMP_DESTINATION)

    def _choose(self, span: _Span) -> None:
        self._write(self._jump_offset, span.first)
        self._write(self._count_offset, span.end)

    def _write(self, offset: int, number: int) -> None:
        # The bindings take only `bytes`. This object is the worker's own, and is never hashed.
        start = ctypes.cast(ctypes.c_char_p(self._program.pte), ctypes.c_void_p).value
        assert start is not None
        cell = ctypes.c_uint32.from_address(start + offset)
        self._originals.setdefault(offset, cell.value)
        cell.value = number


def _spans(method: PteMethod) -> list[_Span]:
    """The runs of instructions that are timed as one: a branch or a loop goes with its jumps."""
    indices = range(1, len(method.calls))
    ends = {index: index + 1 for index in indices}
    for index in indices:
        call = method.calls[index]
        if call.kind == JUMP:
            first = min(index, call.index)
            ends[first] = max(ends[first], index + 1, call.index)
    spans: list[_Span] = []
    for index in indices:
        if spans and index < spans[-1].end:
            spans[-1] = _Span(spans[-1].first, max(spans[-1].end, ends[index]))
        else:
            spans.append(_Span(index, ends[index]))
    return spans
