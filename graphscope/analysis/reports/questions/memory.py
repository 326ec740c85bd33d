"""The card that says what fills the memory."""

from collections import Counter

from graphscope.analysis.facts.memory import Peak
from graphscope.analysis.facts.modules import module_of, source_of
from graphscope.analysis.facts.results import Result
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Card, Chart, Mark, Row, Tick, dotted, share_of
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import byte_size

_MOST_MARKS = 400
_LARGEST_SHOWN = 3
_LEAST_LIVE_WIDTH = 0.02
"""What is live at the peak stays wide enough to be seen."""


def memory_card(facts: MethodFacts) -> Card:
    figures, result = facts.figures, facts.owner.result
    if figures.arena_bytes is None:
        return unanswered("memory")
    headline = byte_size(figures.arena_bytes)
    note = "A delegate's own workspace is not in the plan." if figures.delegates else ""
    if not facts.peaks:
        return Card("memory", headline, "the method plans no arena", note=note)
    peak = max(facts.peaks, key=lambda peak: peak.arena.bytes)
    caption = "planned arena"
    if len(facts.peaks) > 1:
        caption = f"in {len(facts.peaks)} arenas; the largest has {byte_size(peak.arena.bytes)}"
    caption += f"; {byte_size(peak.live_bytes)} is live at the peak"
    chart = _chart(peak, result.step.index)
    return Card("memory", headline, caption, _rows(peak, result), chart, note)


def _rows(peak: Peak, result: Result) -> tuple[Row, ...]:
    step = result.step.index
    rows = [Row((Cell(peak.path, step, peak.path), Cell("runs at the peak")))]
    sizes: Counter[str] = Counter()
    for tensor in peak.live:
        sizes[tensor.path] += tensor.bytes
    for path, size in sizes.most_common(_LARGEST_SHOWN):
        words = f"{byte_size(size)} live"
        if located := result.graph.locate(path):
            graph, node = located
            words = dotted(words, module_of(graph, node), source_of(node))
        rows.append(Row((Cell(path, step, path), Cell(words))))
    return tuple(rows)


def _chart(peak: Peak, step: int) -> Chart:
    live = set(peak.live)
    length = max(len(peak.plan.instructions), 1)
    by_weight = sorted(peak.arena.tensors, key=lambda tensor: (tensor not in live, -tensor.bytes))
    marks = []
    # The weightiest are painted last, on top of the others.
    for tensor in reversed(by_weight[:_MOST_MARKS]):
        width = (tensor.last + 1 - tensor.first) / length
        if tensor in live:
            width = max(width, _LEAST_LIVE_WIDTH)
        mark = Mark(
            x=min(tensor.first / length, 1 - width),
            y=share_of(tensor.offset, peak.arena.bytes),
            width=width,
            height=share_of(tensor.bytes, peak.arena.bytes),
            hot=tensor in live,
            about=Cell(f"{tensor.path}: {byte_size(tensor.bytes)}", step, tensor.path),
        )
        marks.append(mark)
    peak_x = (peak.instruction + 0.5) / length
    return Chart(
        "The memory plan: offset against time",
        tuple(marks),
        across=(Tick(0, "first op"), Tick(1, "last op")),
        up=(Tick(0, "0"), Tick(1, byte_size(peak.arena.bytes))),
        line=((peak_x, 0), (peak_x, 1)),
    )
