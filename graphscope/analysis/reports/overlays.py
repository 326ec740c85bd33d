"""The figures that can be drawn on the graph on which they were measured."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from graphscope.analysis.facts.delegation import LeftOut
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, duration
from graphscope.model import Metric, Pte
from graphscope.model.accuracy import SQNR
from graphscope.model.pte import TIME

TOPICS = ("delegation", "accuracy", "size", "memory", "time")
WORST_HEAT = 4
_SHARES = (0.01, 0.03, 0.1, 0.3)


@dataclass(frozen=True, eq=False)
class Overlay:
    topic: str
    what: str
    """What one node's figure is."""
    step: int
    values: Mapping[str, float]
    """By path in the step's `after`."""
    text: Callable[[float], str]
    fold: Callable[[Iterable[float]], float]
    """The figure of a group, from those of its members."""
    bounds: Sequence[float]
    """Where the colour changes, in rising order."""

    @property
    def meaning(self) -> str:
        if self.fold is sum:
            return self.what
        return f"{self.what}; a group shows its {'worst' if self._less_is_worse else 'largest'}"

    def of(self, paths: Iterable[str], prefixes: Iterable[str]) -> float | None:
        """The figure for these nodes and these whole subgraphs."""
        members = [path for path in paths if path in self.values]
        for prefix in prefixes:
            members += self._paths_under.get(prefix, ())
        return self.fold(self.values[path] for path in members) if members else None

    def heat(self, value: float) -> int:
        """From 0 to `WORST_HEAT`."""
        bounds_reached = bisect_right(self.bounds, value)
        if self._less_is_worse:
            return WORST_HEAT - bounds_reached
        return WORST_HEAT - (len(self.bounds) - bounds_reached)

    def worst(self, prefix: str = "") -> str | None:
        """The path of the node with the worst figure, among those that begin with `prefix`."""
        paths = self._paths_under.get(prefix, ()) if prefix else self.values
        choose = min if self._less_is_worse else max
        return choose(paths, key=self.values.__getitem__, default=None)

    @property
    def legend(self) -> list[tuple[int, str]]:
        """Each colour with the figures that it stands for."""
        labels = {}
        if self.topic != "delegation":  # No box has less than one op outside.
            lowest = self.bounds[0]
            labels[self.heat(lowest / 2)] = f"< {self.text(lowest)}"
        for bound in self.bounds:
            labels[self.heat(bound)] = f"≥ {self.text(bound)}"
        return sorted(labels.items())

    @property
    def _less_is_worse(self) -> bool:
        return self.fold is min

    @cached_property
    def _paths_under(self) -> dict[str, list[str]]:
        under: dict[str, list[str]] = defaultdict(list)
        for path in self.values:
            for prefix in accumulate(f"{name}/" for name in path.split("/")[:-1]):
                under[prefix].append(path)
        return dict(under)


def overlays(timeline: Timeline, left_out: Iterable[LeftOut]) -> dict[int, dict[str, Overlay]]:
    """By the step that they were measured on, and then by topic."""
    found = list(_outside(left_out))
    for pte in timeline.recording.ptes:
        found += (_size(pte), _memory(pte))
    for metric in timeline.recording.metrics:
        if metric.name == SQNR:
            found.append(_accuracy(metric))
        elif metric.name == TIME:
            found.append(_time(metric))
    by_step: dict[int, dict[str, Overlay]] = defaultdict(dict)
    for overlay in found:
        if overlay.values:
            by_step[overlay.step][overlay.topic] = overlay
    return dict(by_step)


def _outside(left_out: Iterable[LeftOut]) -> Iterator[Overlay]:
    by_step: dict[int, dict[str, float]] = defaultdict(dict)
    for op in left_out:
        by_step[op.step][op.path] = 1
    what, text = "ops outside the delegates", "{:,.0f} outside".format
    for step, ones in by_step.items():
        yield Overlay("delegation", what, step, ones, text, sum, (1, 10, 100))


def _accuracy(metric: Metric) -> Overlay:
    what, text = "accumulated SQNR", "{:.0f} dB".format
    return Overlay("accuracy", what, metric.step, metric.values, text, min, (10, 20, 30, 40))


def _size(pte: Pte) -> Overlay:
    """A part is drawn on its first node, or else on its delegate's output."""
    sizes: dict[str, float] = defaultdict(float)
    for part in pte.parts:
        if part.nodes:
            sizes[part.nodes[0]] += part.bytes
        elif part.delegates:
            sizes[f"{part.delegates[0]}/output"] += part.bytes
    bounds = _shares_of(sum(sizes.values()))
    return Overlay("size", "bytes in the .pte", pte.step, dict(sizes), byte_size, sum, bounds)


def _memory(pte: Pte) -> Overlay:
    sizes: dict[str, float] = defaultdict(float)
    for plan in pte.plans:
        for arena in plan.arenas:
            for tensor in arena.tensors:
                sizes[tensor.path] += tensor.bytes
    what, bounds = "bytes planned for each result", _shares_of(max(sizes.values(), default=0))
    return Overlay("memory", what, pte.step, dict(sizes), byte_size, max, bounds)


def _time(metric: Metric) -> Overlay:
    what = "time on this machine" if metric.origin == "host" else "time in the ETDump"
    bounds = _shares_of(sum(metric.values.values()))
    return Overlay("time", what, metric.step, metric.values, duration, sum, bounds)


def _shares_of(whole: float) -> list[float]:
    return [whole * share for share in _SHARES]
