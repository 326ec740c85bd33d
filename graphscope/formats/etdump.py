"""Reads a device's ETDump, and puts its times on the nodes of the program that was run."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from graphscope.formats import limits
from graphscope.formats.errors import BadFileError, expected, quoted
from graphscope.formats.flatbuffer import Flatbuffer, FlatTable
from graphscope.model import FrozenDict, Metric, Recording
from graphscope.model.pte import DELEGATE, KERNEL, RUN_TIME, TIME, Plan

ORIGIN = "etdump"

_TICK = 1e-9
"""The file states no unit. ExecuTorch's own clock gives nanoseconds."""
_WHOLE_RUN = "Method::execute"
_KINDS = {"OPERATOR_CALL": KERNEL, "DELEGATE_CALL": DELEGATE}
_KERNEL = "native_call_"


class _Event(NamedTuple):
    start: int
    end: int
    instruction: int
    name: str


def with_times(recording: Recording, path: Path) -> Recording:
    """The times are those of the last program, as the median of the runs of each method."""
    pte = recording.ptes[-1]
    times: dict[str, list[int]] = defaultdict(list)
    wholes: dict[str, list[int]] = defaultdict(list)
    notes: dict[str, str] = {}
    fitting: dict[frozenset[tuple[int, str]], list[Plan]] = {}
    for run in _runs(path):
        events = [e for e in run if e.instruction >= 0 and not e.name.startswith("Method::")]
        if not events:
            continue
        if (calls := frozenset((e.instruction, e.name) for e in events)) not in fitting:
            fitting[calls] = _plans(sorted(calls), pte.plans)
        plan, *others = fitting[calls]
        if others:
            notes[plan.output] = "the ETDump names no method, and fits several equally well"
        for node, ticks in _ticks(events, plan).items():
            times[node].append(ticks)
        wholes[plan.output] += (e.end - e.start for e in run if e.name == _WHOLE_RUN)
    if not times:
        raise BadFileError(
            "it has no op's time; run the program in a runtime that was built with "
            "EXECUTORCH_ENABLE_EVENT_TRACER"
        )
    metrics = [each for each in recording.metrics if each.name not in (TIME, RUN_TIME)]
    for name, samples in ((TIME, times), (RUN_TIME, wholes)):
        seconds = FrozenDict({node: median(each) * _TICK for node, each in samples.items() if each})
        said = FrozenDict(notes if name == TIME else {})
        metrics.append(Metric(name, "s", pte.step, seconds, said, ORIGIN))
    return replace(recording, metrics=tuple(metrics))


def _runs(path: Path) -> Iterator[list[_Event]]:
    limits.FLATBUFFER.check(path.stat().st_size)
    with path.open("rb") as file:
        # The runtime puts the length first, and ExecuTorch's Python writer does not.
        if not (marker := re.match(rb"(....)??....ED00", head := file.read(12), re.DOTALL)):
            raise BadFileError("it is not an ETDump" if head else "it is empty")
        data = head + file.read()
    if (length := int.from_bytes(marker[1] or b"", "little") + 4) > len(data):
        raise BadFileError(f"it is cut short: it has {len(data):,} of its {length:,} bytes")
    runs = list(Flatbuffer(data).root(marker.end() - 8).tables(1))
    limits.ETDUMP_EVENTS.check(sum(run.count(3) for run in runs))
    for run in runs:
        tables = filter(None, (event.table(0) for event in run.tables(3)))
        yield sorted(_event(table) for table in tables if not _is_within_delegate(table))


def _is_within_delegate(event: FlatTable) -> bool:
    """A backend times its own ops under its own names, and by its own clock."""
    return event.number(3, "i", -1) != -1 or bool(event.span(4)[1])


def _event(table: FlatTable) -> _Event:
    start, end = table.number(6, "Q"), table.number(7, "Q")
    if end < start:
        raise expected("an event that ends after its start", (start, end))
    return _Event(start, end, table.number(2, "i", -1), table.text(0))


def _plans(calls: Sequence[tuple[int, str]], plans: Sequence[Plan]) -> list[Plan]:
    """The methods that may have made a run: those of which it leaves the least untimed."""
    ordered = sorted(plans, key=lambda plan: (len(plan.instructions), plan.method != "forward"))
    fitting = [plan for plan in ordered if not _misfit(calls, plan)]
    if not fitting:
        raise BadFileError(f"it is of another program: {_misfit(calls, ordered[-1])}")
    return [plan for plan in fitting if len(plan.instructions) == len(fitting[0].instructions)]


def _misfit(calls: Sequence[tuple[int, str]], plan: Plan) -> str | None:
    for number, name in calls:
        if number >= len(plan.instructions):
            return f"it times instruction {number}, and {quoted(plan.method)} ends before that"
        instruction = plan.instructions[number]
        called = name.removeprefix(_KERNEL).rpartition("::")[2].partition(".")[0]
        other = name.startswith(_KERNEL) and called not in re.split(r"::|\.", instruction.operator)
        if other or _KINDS.get(name, instruction.kind) != instruction.kind:
            there = quoted(instruction.operator or instruction.kind)
            return f"its instruction {number} is {quoted(name)}, where the program has {there}"
    return None


def _ticks(events: Sequence[_Event], plan: Plan) -> dict[str, int]:
    """A kernel's event lies within its call's, and counts once. A loop's turns add up."""
    ticks: dict[str, int] = defaultdict(int)
    reached: dict[int, int] = {}
    for start, end, number, _ in events:
        counted = max(reached.get(number, 0), start)
        ticks[plan.instructions[number].path] += max(end - counted, 0)
        reached[number] = max(counted, end)
    return ticks
