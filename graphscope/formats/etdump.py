"""Reads a device's ETDump, and puts its times on the nodes of the program that was run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from graphscope.formats import limits
from graphscope.formats.errors import BadFileError, expected, quoted
from graphscope.formats.flatbuffer import Flatbuffer, FlatTable
from graphscope.model import FrozenDict, Metric, Pte, Recording
from graphscope.model.pte import DELEGATE, KERNEL, RUN_TIME, TIME, Instruction, Plan

ORIGIN = "etdump"

_TICK = 1e-9
"""The file states no unit. ExecuTorch's own clock gives nanoseconds."""
_WHOLE_RUN = "Method::execute"
_KINDS = {"OPERATOR_CALL": KERNEL, "DELEGATE_CALL": DELEGATE}
_KERNEL_PREFIX = "native_call_"
_FORMAT = b"ED00"

# The numbers of fields in `etdump_schema_flatcc.fbs`: of ETDump, RunData, Event and ProfileEvent.
_RUN_DATA = 1
_EVENTS = 3
_PROFILE_EVENT = 0
_NAME, _INSTRUCTION_ID, _DELEGATE_ID_INT, _DELEGATE_ID_STR = 0, 2, 3, 4
_START_TIME, _END_TIME = 6, 7


class _Event(NamedTuple):
    start: int
    end: int
    instruction: int
    name: str


class _Call(NamedTuple):
    """What an event says was run."""

    instruction: int
    name: str


@dataclass(frozen=True, slots=True)
class _Run:
    """One run of a method."""

    events: tuple[_Event, ...]
    """Those of its instructions, in the order of their starts."""
    calls: frozenset[_Call]
    whole_ticks: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class _Fit:
    """A program that may have made all the runs."""

    pte: Pte
    plans: dict[frozenset[_Call], list[Plan]]
    """For the calls of each run, the methods that fit them best."""

    @property
    def instruction_count(self) -> int:
        return sum(len(plans[0].instructions) for plans in self.plans.values())


def with_times(recording: Recording, path: Path) -> Recording:
    """Puts the median of each op's runs on the program that they fit best; of several, the last."""
    runs = [run for run in _runs(path) if run.events]
    if not runs:
        raise BadFileError(
            "it has no op's time; run the program in a runtime that was built with "
            "EXECUTORCH_ENABLE_EVENT_TRACER"
        )
    *others, fit = _best_fits(recording.ptes, runs)
    op_ticks: dict[str, list[int]] = defaultdict(list)
    whole_ticks: dict[str, list[int]] = defaultdict(list)
    notes: dict[str, str] = {}
    for run in runs:
        plan, *other_plans = fit.plans[run.calls]
        if others:
            notes[plan.output] = "the ETDump names no program, and fits several equally well"
        elif other_plans:
            notes[plan.output] = "the ETDump names no method, and fits several equally well"
        for node, ticks in _ticks_by_node(run.events, plan).items():
            op_ticks[node].append(ticks)
        whole_ticks[plan.output] += run.whole_ticks
    step = fit.pte.step
    replaced = {(step, TIME), (step, RUN_TIME)}
    metrics = [metric for metric in recording.metrics if (metric.step, metric.name) not in replaced]
    metrics.append(Metric(TIME, "s", step, _median_seconds(op_ticks), FrozenDict(notes), ORIGIN))
    metrics.append(Metric(RUN_TIME, "s", step, _median_seconds(whole_ticks), origin=ORIGIN))
    return replace(recording, metrics=tuple(metrics))


def _median_seconds(ticks_by_node: dict[str, list[int]]) -> FrozenDict[float]:
    items = ticks_by_node.items()
    return FrozenDict({node: median(ticks) * _TICK for node, ticks in items if ticks})


def _runs(path: Path) -> Iterator[_Run]:
    runs = list(_root(path).tables(_RUN_DATA))
    limits.ETDUMP_EVENTS.check(sum(run.count(_EVENTS) for run in runs))
    for run in runs:
        events = sorted(_profile_events(run))
        of_ops = tuple(event for event in events if _is_of_an_op(event))
        calls = frozenset(_Call(event.instruction, event.name) for event in of_ops)
        whole = tuple(event.end - event.start for event in events if event.name == _WHOLE_RUN)
        yield _Run(of_ops, calls, whole)


def _root(path: Path) -> FlatTable:
    limits.FLATBUFFER.check(path.stat().st_size)
    with path.open("rb") as file:
        head = file.read(12)
        if _FORMAT not in (head[4:8], head[8:12]):
            raise BadFileError("it is not an ETDump" if head else "it is empty")
        data = head + file.read()
    # The runtime puts the length first, and ExecuTorch's Python writer does not.
    if head[4:8] == _FORMAT:
        return Flatbuffer(data).root()
    length = int.from_bytes(head[:4], "little") + 4
    if length > len(data):
        raise BadFileError(f"it is cut short: it has {len(data):,} of its {length:,} bytes")
    return Flatbuffer(data).root(4)


def _profile_events(run: FlatTable) -> Iterator[_Event]:
    for event in run.tables(_EVENTS):
        table = event.table(_PROFILE_EVENT)
        if table is None or _is_within_delegate(table):
            continue
        start, end = table.number(_START_TIME, "Q"), table.number(_END_TIME, "Q")
        if end < start:
            raise expected("an event that ends after its start", (start, end))
        yield _Event(start, end, table.number(_INSTRUCTION_ID, "i", -1), table.text(_NAME))


def _is_within_delegate(event: FlatTable) -> bool:
    """A backend times its own ops under its own names, and by its own clock."""
    return event.number(_DELEGATE_ID_INT, "i", -1) != -1 or event.length(_DELEGATE_ID_STR) > 0


def _is_of_an_op(event: _Event) -> bool:
    return event.instruction >= 0 and not event.name.startswith("Method::")


def _best_fits(ptes: Sequence[Pte], runs: Sequence[_Run]) -> list[_Fit]:
    """The programs of which the runs leave the least untimed."""
    distinct_calls = list(dict.fromkeys(run.calls for run in runs))
    fits = []
    refusal = BadFileError("the trace has no program")
    for pte in ptes:
        if not pte.plans:
            continue
        try:
            plans = {calls: _best_plans(sorted(calls), pte.plans) for calls in distinct_calls}
        except BadFileError as error:
            refusal = error
        else:
            fits.append(_Fit(pte, plans))
    if not fits:
        raise refusal
    fewest = min(fit.instruction_count for fit in fits)
    return [fit for fit in fits if fit.instruction_count == fewest]


def _best_plans(calls: Sequence[_Call], plans: Sequence[Plan]) -> list[Plan]:
    """The methods that may have made a run: those of which it leaves the least untimed."""
    ordered = sorted(plans, key=lambda plan: (len(plan.instructions), plan.method != "forward"))
    fitting = [plan for plan in ordered if _misfit(calls, plan) is None]
    if not fitting:
        raise BadFileError(f"it is of another program: {_misfit(calls, ordered[-1])}")
    fewest = len(fitting[0].instructions)
    return [plan for plan in fitting if len(plan.instructions) == fewest]


def _misfit(calls: Sequence[_Call], plan: Plan) -> str | None:
    """Says why the method cannot have made these calls."""
    for number, name in calls:
        if number >= len(plan.instructions):
            return f"it times instruction {number}, and {quoted(plan.method)} ends before that"
        instruction = plan.instructions[number]
        if not _may_name(name, instruction):
            there = quoted(instruction.operator or instruction.kind)
            return f"its instruction {number} is {quoted(name)}, where the program has {there}"
    return None


def _may_name(event_name: str, instruction: Instruction) -> bool:
    if event_name in _KINDS:
        return _KINDS[event_name] == instruction.kind
    if event_name.startswith(_KERNEL_PREFIX):
        without_namespace = event_name.removeprefix(_KERNEL_PREFIX).rpartition("::")[2]
        function, _, _ = without_namespace.partition(".")
        return function in re.split(r"::|\.", instruction.operator)
    return True


def _ticks_by_node(events: Sequence[_Event], plan: Plan) -> dict[str, int]:
    """A kernel's event lies within its call's, and counts once. A loop's turns add up."""
    ticks: dict[str, int] = defaultdict(int)
    counted_until: dict[int, int] = {}
    for event in events:
        start = max(counted_until.get(event.instruction, 0), event.start)
        ticks[plan.instructions[event.instruction].path] += max(event.end - start, 0)
        counted_until[event.instruction] = max(start, event.end)
    return ticks
