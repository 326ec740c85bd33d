"""The figures that can be drawn on the graph on which they were measured."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from graphscope.analysis.facts.delegation import LeftOut
from graphscope.analysis.facts.timing import last_metric
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, duration
from graphscope.model.accuracy import SQNR
from graphscope.model.pte import TIME

TOPICS = ("delegation", "accuracy", "size", "memory", "time")
_SHARES = (0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True, eq=False)
class Overlay:
    topic: str
    meaning: str
    step: int
    values: Mapping[str, float]
    """By path in the step's `after`."""
    text: Callable[[float], str]
    fold: Callable[[Iterable[float]], float]
    """The figure of a group, from those of its members."""
    bounds: Sequence[float]
    """Where the colour changes, in rising order."""

    def of(self, paths: Iterable[str], prefixes: Iterable[str]) -> float | None:
        """The figure for these nodes and these whole subgraphs."""
        found = [self.values[path] for path in paths if path in self.values]
        found += [value for prefix in prefixes for value in self._under.get(prefix, ())]
        return self.fold(found) if found else None

    def heat(self, value: float) -> int:
        """From 0 to 4, which is the worst."""
        below = bisect_right(self.bounds, value)
        return 4 - (below if self.fold is min else len(self.bounds) - below)

    @property
    def worst(self) -> str:
        """The path of the node with the worst figure."""
        return (min if self.fold is min else max)(self.values, key=self.values.__getitem__)

    @property
    def legend(self) -> list[tuple[int, str]]:
        """Each colour with the figures that it stands for."""
        steps = [(self.heat(bound), f"≥ {self.text(bound)}") for bound in self.bounds]
        least = self.heat(self.bounds[0] / 2), f"< {self.text(self.bounds[0])}"
        return sorted(dict([least] * (self.topic != "delegation") + steps).items())

    @cached_property
    def _under(self) -> dict[str, list[float]]:
        under: dict[str, list[float]] = {}
        for path, value in self.values.items():
            for prefix in accumulate(f"{name}/" for name in path.split("/")[:-1]):
                under.setdefault(prefix, []).append(value)
        return under


def overlays(timeline: Timeline, left_out: Sequence[LeftOut]) -> dict[str, Overlay]:
    """By topic, those whose facts were recorded."""
    found = []
    if left_out:
        step = left_out[-1].step
        ones = {row.path: 1.0 for row in left_out if row.step == step}
        what = "ops outside the delegates"
        found.append(
            Overlay("delegation", what, step, ones, "{:,.0f} outside".format, sum, (1, 10, 100))
        )
    if sqnr := last_metric(timeline, SQNR):
        what, text = "accumulated SQNR; a group shows its worst", "{:.0f} dB".format
        found.append(Overlay("accuracy", what, sqnr.step, sqnr.values, text, min, (10, 20, 30, 40)))
    for pte in timeline.recording.ptes[-1:]:
        sizes: dict[str, float] = {}
        for part in pte.parts:
            for path in (*part.nodes, *(f"{graph}/output" for graph in part.delegates))[:1]:
                sizes[path] = sizes.get(path, 0) + part.bytes
        found.append(_by_share("size", "bytes in the .pte", pte.step, sizes, byte_size, sum))
        tensors = (t for plan in pte.plans for arena in plan.arenas for t in arena.tensors)
        planned: dict[str, float] = {}
        for tensor in tensors:
            planned[tensor.path] = planned.get(tensor.path, 0) + tensor.bytes
        what = "bytes planned for each result; a group shows its largest"
        found.append(_by_share("memory", what, pte.step, planned, byte_size, max))
    if time := last_metric(timeline, TIME):
        what = "time on this machine" if time.origin == "host" else "time in the ETDump"
        found.append(_by_share("time", what, time.step, time.values, duration, sum))
    return {overlay.topic: overlay for overlay in found if overlay.values}


def _by_share(
    topic: str,
    meaning: str,
    step: int,
    values: Mapping[str, float],
    text: Callable[[float], str],
    fold: Callable[[Iterable[float]], float],
) -> Overlay:
    whole = fold([0, *values.values()])
    return Overlay(topic, meaning, step, values, text, fold, [whole * each for each in _SHARES])
