"""The figures that can be drawn on the graph on which they were measured."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import accumulate

from graphscope.analysis.facts.delegation import LeftOut
from graphscope.analysis.facts.timing import written_time
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, decibels
from graphscope.model import Layer, Metric, Pte
from graphscope.model.accuracy import SQNR
from graphscope.model.pte import DELEGATE, TIME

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
    note: str = ""
    """What the inspector says after one node's figure."""
    notes: Mapping[str, str] = field(default_factory=dict)
    """By path, what it says instead where a figure is made of parts."""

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
    layers = {accuracy.step: accuracy.layers for accuracy in timeline.recording.accuracies}
    for metric in timeline.recording.metrics:
        if metric.name == SQNR:
            found.append(_accuracy(metric, layers.get(metric.step, ())))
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


def _accuracy(metric: Metric, layers: Iterable[Layer]) -> Overlay:
    """A layer's op has the layer's figure, which is taken after its result is quantized."""
    ratios = {**metric.values, **{layer.nodes[0]: layer.sqnr for layer in layers}}
    what, bounds = "accumulated SQNR", (10, 20, 30, 40)
    return Overlay("accuracy", what, metric.step, ratios, _decibels, min, bounds, "accumulated")


def _decibels(ratio: float) -> str:
    """As on the card, but a legend's round numbers stay short."""
    return f"{ratio} dB" if isinstance(ratio, int) else decibels(ratio)


def _size(pte: Pte) -> Overlay:
    """A part is drawn on its first node, or else on its delegate's output."""
    sizes: dict[str, float] = defaultdict(float)
    code: dict[str, float] = defaultdict(float)
    for part in pte.parts:
        if not (part.nodes or part.delegates):
            continue
        path = part.nodes[0] if part.nodes else f"{part.delegates[0]}/output"
        sizes[path] += part.bytes
        if part.kind == DELEGATE:
            code[path] += part.bytes
    what, note = "bytes in the .pte", "in the .pte"
    notes = {
        path: f"{note}: {byte_size(size)} of code, {byte_size(sizes[path] - size)} of weights"
        for path, size in code.items()
        if size < sizes[path]
    }
    bounds = _shares_of(sum(sizes.values()))
    return Overlay("size", what, pte.step, dict(sizes), byte_size, sum, bounds, note, notes)


def _memory(pte: Pte) -> Overlay:
    sizes: dict[str, float] = defaultdict(float)
    notes = {}
    for plan in pte.plans:
        for instruction in plan.instructions:
            if instruction.scratch:
                sizes[instruction.path] += instruction.scratch
                notes[instruction.path] = f"with {byte_size(instruction.scratch)} of scratch"
        for arena in plan.arenas:
            for tensor in arena.tensors:
                sizes[tensor.path] += tensor.bytes
    what, note = "bytes of each op's results and scratch", "planned for it"
    bounds = _shares_of(max(sizes.values(), default=0))
    return Overlay("memory", what, pte.step, dict(sizes), byte_size, max, bounds, note, notes)


def _time(metric: Metric) -> Overlay:
    where = "on this machine" if metric.origin == "host" else "in the ETDump"
    bounds = _shares_of(sum(metric.values.values()))
    text = partial(written_time, unit=metric.unit)
    return Overlay("time", f"time {where}", metric.step, metric.values, text, sum, bounds, where)


def _shares_of(whole: float) -> list[float]:
    return [whole * share for share in _SHARES]
