"""The time of each op and delegate call of the final program."""

from dataclasses import dataclass

from graphscope.analysis.facts.modules import module_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Metric, Node
from graphscope.model.pte import TIME


@dataclass(frozen=True, slots=True)
class Timed:
    step: int
    path: str
    node: Node
    module: str | None
    seconds: float
    origin: str


def last_metric(timeline: Timeline, name: str) -> Metric | None:
    return next((each for each in reversed(timeline.recording.metrics) if each.name == name), None)


def timing(timeline: Timeline) -> tuple[Timed, ...]:
    """In running order."""
    metric = last_metric(timeline, TIME)
    if metric is None or (graph := timeline.steps[metric.step].after) is None:
        return ()
    return tuple(
        Timed(metric.step, path, found[1], module_of(*found), seconds, metric.origin)
        for path, seconds in metric.values.items()
        if (found := graph.locate(path))
    )
