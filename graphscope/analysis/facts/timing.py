"""The time of each op and delegate call of a finished program."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import isfinite

from graphscope.analysis.facts.modules import module_of
from graphscope.analysis.facts.results import Result
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, duration
from graphscope.model import Metric
from graphscope.model.metric import SECONDS, TICKS, Runs
from graphscope.model.pte import RUN_TIME, TIME


@dataclass(frozen=True, slots=True)
class TimingRow:
    model: str | None
    method: str
    path: str
    target: str
    module: str | None
    seconds: float | None
    """None where the rate of the device's ticks is unknown."""
    origin: str
    """`host` or `etdump`."""
    step: int
    """`path` is in this step's `after`."""
    ticks: int | None = None
    """In place of `seconds`."""


@dataclass(slots=True)
class MethodTimes:
    rows: list[TimingRow] = field(default_factory=list)
    """In running order."""
    unit: str = SECONDS
    clock_hz: float | None = None
    """The rate of an ETDump's ticks, if the user gave it."""
    whole_run: float | None = None
    """If the method was also timed as one."""
    runs: Runs | None = None
    trouble: str = ""
    """Why it was not timed, or what makes its times doubtful."""

    @property
    def total(self) -> float | None:
        """The time of one run, in `unit`."""
        if self.whole_run is not None:
            return self.whole_run
        return time_of(self.rows) if self.rows else None

    @property
    def seconds(self) -> float | None:
        return None if self.unit == TICKS else self.total

    @property
    def ticks(self) -> int | None:
        return _whole_ticks(self.total) if self.unit == TICKS and self.total is not None else None


def time_of(rows: Iterable[TimingRow]) -> float:
    """The sum of one method's rows, in its unit."""
    return sum(row.seconds or row.ticks or 0 for row in rows)


def written_time(time: float, unit: str) -> str:
    return counted(_whole_ticks(time) or 0, "tick") if unit == TICKS else duration(time)


def _whole_ticks(time: float) -> int | None:
    """A median may end in a half. Rounding down keeps the parts within their whole."""
    return int(time) if isfinite(time) else None


def metric_on(timeline: Timeline, name: str, step: int) -> Metric | None:
    for metric in reversed(timeline.recording.metrics):
        if metric.name == name and metric.step == step:
            return metric
    return None


def times_by_method(timeline: Timeline, result: Result) -> dict[str, MethodTimes]:
    times: dict[str, MethodTimes] = defaultdict(MethodTimes)
    step = result.step.index
    if metric := metric_on(timeline, TIME, step):
        for path, time in metric.values.items():
            if row := _row(result, metric, path, time):
                of_method = times[row.method]
                of_method.rows.append(row)
                of_method.unit, of_method.clock_hz = metric.unit, metric.clock_hz
        for path, note in metric.notes.items():
            times[result.method_of(path)].trouble = note
    if metric := metric_on(timeline, RUN_TIME, step):
        for path, time in metric.values.items():
            of_method = times[result.method_of(path)]
            of_method.whole_run, of_method.runs = time, metric.runs.get(path)
            of_method.unit = metric.unit
    return dict(times)


def _row(result: Result, metric: Metric, path: str, time: float) -> TimingRow | None:
    located = result.graph.locate(path)
    if located is None:
        return None
    graph, node = located
    return TimingRow(
        model=result.model,
        method=result.method_of(path),
        path=path,
        target=node.target,
        module=module_of(graph, node),
        seconds=None if metric.unit == TICKS else time,
        origin=metric.origin,
        step=metric.step,
        ticks=_whole_ticks(time) if metric.unit == TICKS else None,
    )
