"""The card of the accuracy search, which plots accuracy against the layers that stay in float."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, isfinite, log10

from graphscope.analysis.facts.fixes import AccuracySearch, SearchPoint, written_accuracy
from graphscope.analysis.reports.parts import Card, Plot, Point, Row, Tick
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.wording import counted

_MOST_INTERVALS = 5
_MOST_NAMES_ON_HOVER = 12
_NOTE = "A dot is a trial in PyTorch. The ring is the real lowering with the fix."


@dataclass(frozen=True, slots=True)
class _Axis:
    marks: tuple[float, ...]
    """Round numbers in even steps. The first and the last are its ends."""

    def share(self, value: float) -> float:
        """An infinite value lies at its end of the axis, and NaN at the low end."""
        if not isfinite(value):
            return 1.0 if value > 0 else 0.0
        return (value - self.marks[0]) / (self.marks[-1] - self.marks[0])

    @property
    def ticks(self) -> tuple[Tick, ...]:
        return tuple(Tick(self.share(mark), f"{mark:.10g}") for mark in self.marks)


def search_card(search: AccuracySearch) -> Card:
    target = written_accuracy(search.target, search.by_metric)
    outcome = "is reached" if search.is_reached else "is not reached"
    return Card(
        topic="search",
        headline=f"{len(search.in_float):,} of {counted(search.layers, 'layer')}",
        caption=f"in float; the target of {target} {outcome}",
        rows=tuple(_row(point, search) for point in search.points),
        chart=_plot(search, f"target {target}"),
        note=_note(search),
    )


def _note(search: AccuracySearch) -> str:
    weighted = search.layers - search.without_weights
    sentences = [_NOTE]
    if search.plotted is not None:
        sentences.append(f"The trials shown are of {search.plotted}, which began worst.")
    sentences.append(
        f"The search counts what was quantized: {counted(weighted, 'layer')} with weights and "
        f"{search.without_weights:,} without. An accuracy card counts each op that reads a "
        "quantized value."
    )
    return " ".join(sentences)


def _row(point: SearchPoint, search: AccuracySearch) -> Row:
    words = written_accuracy(point.value, search.by_metric)
    if point.added:
        words += f", with {', '.join(point.added)}"
    if point.dropped:
        words += f", and without {', '.join(point.dropped)}"
    return Row((Cell(_in_float(point.in_float)), Cell(words)))


def _in_float(count: int) -> str:
    return f"{counted(count, 'layer')} in float"


def _plot(search: AccuracySearch, target_label: str) -> Plot:
    fixed, confirmed = len(search.in_float), search.after.value
    across = _axis([0, fixed, *(point.in_float for point in search.points)], least_step=1)
    up = _axis([search.target, confirmed, *(point.value for point in search.points)])

    def placed(count: int, value: float, names: Sequence[str], is_confirmed: bool) -> Point:
        origin = "a real lowering" if is_confirmed else "a trial"
        title = f"{_in_float(count)}: {written_accuracy(value, search.by_metric)} in {origin}"
        about = [title, *names[:_MOST_NAMES_ON_HOVER]]
        if len(names) > _MOST_NAMES_ON_HOVER:
            about.append(f"and {len(names) - _MOST_NAMES_ON_HOVER:,} more")
        return Point(across.share(count), up.share(value), tuple(about), is_confirmed)

    points = []
    for point in search.points:
        changed = [f"+ {name}" for name in point.added] + [f"− {name}" for name in point.dropped]
        points.append(placed(point.in_float, point.value, changed, is_confirmed=False))
    points.append(placed(fixed, confirmed, search.in_float, is_confirmed=True))
    return Plot(
        name="Accuracy against the layers that stay in float",
        points=tuple(points),
        across_label="layers in float",
        across=across.ticks,
        up_label="your metric" if search.by_metric else "SQNR at the output, in dB",
        up=up.ticks,
        target=Tick(up.share(search.target), target_label),
    )


def _axis(values: Sequence[float], least_step: float = 0) -> _Axis:
    finite = [value for value in values if isfinite(value)] or [0]
    low, high = min(finite), max(finite)
    rough = max((high - low or abs(high) or 1) / _MOST_INTERVALS, least_step)
    power = 10.0 ** floor(log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= rough)
    first = floor(low / step)
    last = max(ceil(high / step), first + 1)
    return _Axis(tuple(step * number for number in range(first, last + 1)))
