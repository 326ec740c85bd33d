"""The time of each op and delegate call of a finished program."""

from collections import defaultdict
from dataclasses import dataclass, field

from graphscope.analysis.facts.modules import module_of
from graphscope.analysis.facts.results import Result
from graphscope.analysis.timeline import Timeline
from graphscope.model import Metric
from graphscope.model.pte import RUN_TIME, TIME


@dataclass(frozen=True, slots=True)
class TimingRow:
    model: str | None
    method: str
    path: str
    target: str
    module: str | None
    seconds: float
    origin: str
    """`host` or `etdump`."""
    step: int
    """`path` is in this step's `after`."""


@dataclass(slots=True)
class MethodTimes:
    rows: list[TimingRow] = field(default_factory=list)
    """In running order."""
    whole_run: float | None = None
    """In seconds, if the method was also timed as one."""
    trouble: str = ""
    """Why it was not timed, or what makes its times doubtful."""


def metric_on(timeline: Timeline, name: str, step: int) -> Metric | None:
    for metric in reversed(timeline.recording.metrics):
        if metric.name == name and metric.step == step:
            return metric
    return None


def times_by_method(timeline: Timeline, result: Result) -> dict[str, MethodTimes]:
    times: dict[str, MethodTimes] = defaultdict(MethodTimes)
    step = result.step.index
    if metric := metric_on(timeline, TIME, step):
        for path, seconds in metric.values.items():
            if located := result.graph.locate(path):
                graph, node = located
                method, module = result.method_of(path), module_of(graph, node)
                row = TimingRow(
                    result.model, method, path, node.target, module, seconds, metric.origin, step
                )
                times[method].rows.append(row)
        for path, note in metric.notes.items():
            times[result.method_of(path)].trouble = note
    if metric := metric_on(timeline, RUN_TIME, step):
        for path, seconds in metric.values.items():
            times[result.method_of(path)].whole_run = seconds
    return dict(times)
