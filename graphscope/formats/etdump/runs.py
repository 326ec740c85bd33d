"""Reads the runs of an ETDump: which instructions each called, and for how many ticks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from graphscope.formats import limits
from graphscope.formats.errors import BadFileError, expected
from graphscope.formats.flatbuffer import Flatbuffer, FlatTable
from graphscope.model.pte import DELEGATE, KERNEL

KINDS = {"OPERATOR_CALL": KERNEL, "DELEGATE_CALL": DELEGATE}
"""By the name of the event around a whole instruction."""
KERNEL_PREFIX = "native_call_"

_WHOLE_RUN = "Method::execute"
_FORMAT = b"ED00"
_PERIOD = 2**32
"""Of the counters of microcontrollers. No other counter wraps."""

# The numbers of fields in `etdump_schema_flatcc.fbs`: of ETDump, RunData, Event and ProfileEvent.
_RUN_DATA = 1
_EVENTS = 3
_PROFILE_EVENT = 0
_NAME, _CHAIN_INDEX, _INSTRUCTION_ID, _DELEGATE_ID_INT, _DELEGATE_ID_STR = range(5)
_START_TIME, _END_TIME = 6, 7


class Call(NamedTuple):
    """What an event says was run."""

    instruction: int
    name: str


class Route(NamedTuple):
    """What a run called. That is all there is to tell its method by."""

    calls: frozenset[Call]
    is_whole: bool
    """The method was seen to end."""


@dataclass(frozen=True, slots=True)
class Run:
    """One run of a method."""

    route: Route
    ticks: Mapping[int, int]
    """By instruction. A loop's turns add up."""
    whole_ticks: tuple[int, ...]
    wrapped: bool


class _Event(NamedTuple):
    name: str
    chain: int
    instruction: int
    ticks: int
    wrapped: bool

    @property
    def is_of_an_op(self) -> bool:
        """The events of loading and of a whole method have instruction 0 too, but chain -1."""
        return self.chain >= 0 and self.instruction >= 0 and not self.name.startswith("Method::")


def read_runs(path: Path) -> list[Run]:
    blocks = list(_root(path).tables(_RUN_DATA))
    limits.ETDUMP_EVENTS.check(sum(block.count(_EVENTS) for block in blocks))
    runs = [_run(list(_profile_events(block))) for block in blocks]
    return [run for run in runs if run.ticks]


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


def _profile_events(block: FlatTable) -> Iterator[_Event]:
    for event in block.tables(_EVENTS):
        table = event.table(_PROFILE_EVENT)
        if table is None or _is_within_delegate(table):
            continue
        start, end = table.number(_START_TIME, "Q"), table.number(_END_TIME, "Q")
        wrapped = end < start
        if wrapped and start >= _PERIOD:
            raise expected("an event that ends after its start", (start, end))
        yield _Event(
            name=table.text(_NAME),
            chain=table.number(_CHAIN_INDEX, "i"),
            instruction=table.number(_INSTRUCTION_ID, "i", -1),
            ticks=end + _PERIOD - start if wrapped else end - start,
            wrapped=wrapped,
        )


def _is_within_delegate(event: FlatTable) -> bool:
    """A backend times its own ops under its own names, and by its own clock."""
    return event.number(_DELEGATE_ID_INT, "i", -1) != -1 or event.length(_DELEGATE_ID_STR) > 0


def _run(events: Sequence[_Event]) -> Run:
    of_ops = [event for event in events if event.is_of_an_op]
    ticks = _ticks_by_instruction(of_ops)
    whole = [event.ticks for event in events if event.name == _WHOLE_RUN]
    if any(event.wrapped for event in of_ops):
        whole = [_with_lost_periods(length, sum(ticks.values())) for length in whole]
    calls = frozenset(Call(event.instruction, event.name) for event in of_ops)
    wrapped = any(event.wrapped for event in events)
    return Run(Route(calls, bool(whole)), ticks, tuple(whole), wrapped)


def _ticks_by_instruction(events: Sequence[_Event]) -> dict[int, int]:
    """An instruction's events lie within each other, so the longest one counts."""
    by_name: dict[int, Counter[str]] = defaultdict(Counter)
    for event in events:
        by_name[event.instruction][event.name] += event.ticks
    return {number: max(by_name[number].values()) for number in sorted(by_name)}


def _with_lost_periods(whole: int, of_ops: int) -> int:
    """A run may outlast the counter's period, but is never shorter than its ops."""
    return whole if whole >= of_ops else of_ops + (whole - of_ops) % _PERIOD
