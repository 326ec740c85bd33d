"""Decides what an ETDump's ticks are worth. The dump states no unit."""

from contextlib import suppress
from dataclasses import replace
from numbers import Real

from graphscope.formats.errors import quoted
from graphscope.model import FrozenDict, GraphscopeError, Metric, Pte, Recording
from graphscope.model.metric import SECONDS, TICKS
from graphscope.model.pte import DELEGATE, ETDUMP
from graphscope.plugins.registry import backends_in

_NANOSECONDS_HZ = 1e9
"""That of ExecuTorch's own clock, which a runner has unless it brings another."""
_SLOWEST_HZ, _FASTEST_HZ = 1, 1e15


def checked_rate(clock_hz: object) -> float:
    if isinstance(clock_hz, Real) and not isinstance(clock_hz, bool):
        with suppress(OverflowError):
            if _SLOWEST_HZ <= float(clock_hz) <= _FASTEST_HZ:
                return float(clock_hz)
    raise GraphscopeError(
        f"clock_hz is {quoted(clock_hz)}, but must be a number from 1 to 1e15; give the ticks "
        "in a second, such as 400e6 for a counter of 400 MHz"
    )


def counts_ticks(recording: Recording, pte: Pte) -> bool:
    """Whether the program has a delegate or a kernel that is made for a microcontroller."""
    delegates = {part.name for part in pte.parts if part.kind == DELEGATE}
    kernels = {instruction.operator for plan in pte.plans for instruction in plan.instructions}
    for backend in backends_in(recording):
        has_kernel = any(kernel.startswith(backend.operators) for kernel in kernels)
        if backend.counts_ticks and (has_kernel or delegates.intersection(backend.ids)):
            return True
    return False


def in_seconds(metric: Metric, clock_hz: float | None) -> Metric:
    """The times of an ETDump at this rate; for None, as nanoseconds."""
    ticks_in_unit = 1 if metric.unit == TICKS else metric.clock_hz or _NANOSECONDS_HZ
    rate = clock_hz or _NANOSECONDS_HZ

    def seconds(time: float) -> float:
        return time * ticks_in_unit / rate

    values = {path: seconds(time) for path, time in metric.values.items()}
    runs = {}
    for path, of_method in metric.runs.items():
        runs[path] = replace(of_method, times=tuple(map(seconds, of_method.times)))
    return replace(
        metric, unit=SECONDS, values=FrozenDict(values), runs=FrozenDict(runs), clock_hz=clock_hz
    )


def with_rate(recording: Recording, clock_hz: float) -> Recording:
    """Converts the times of the ETDumps that a trace was saved with."""
    if not any(metric.origin == ETDUMP for metric in recording.metrics):
        raise GraphscopeError(
            "clock_hz is the rate of an ETDump's ticks, and there is no ETDump; give one as etdump"
        )
    metrics = (
        in_seconds(metric, clock_hz) if metric.origin == ETDUMP else metric
        for metric in recording.metrics
    )
    return replace(recording, metrics=tuple(metrics))
