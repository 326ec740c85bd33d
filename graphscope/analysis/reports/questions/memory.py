"""The card that says what fills the memory."""

from collections import Counter

from graphscope.analysis.facts.memory import Peak, Scratch, peak_with_scratch
from graphscope.analysis.facts.modules import module_of, source_of
from graphscope.analysis.facts.results import Result
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import Card, Chart, Mark, Row, Tick, dotted, share_of
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.reports.unanswered import unanswered
from graphscope.analysis.wording import byte_size, counted, listed
from graphscope.model.pte import Plan

_MOST_MARKS = 400
_ROWS_SHOWN = 4
_LEAST_LIVE_WIDTH = 0.02
"""What is live at the peak stays wide enough to be seen."""


def memory_card(facts: MethodFacts) -> Card:
    plan, result, scratch = facts.owner.plan, facts.owner.result, facts.scratch
    if plan is None or scratch is None:
        return unanswered("memory")
    headline, note = byte_size(facts.ram_bytes), _note(scratch)
    if not plan.arenas and not scratch.bytes:
        return Card("memory", headline, "the method plans no arena", note=note)
    peak = peak_with_scratch(plan)
    live = byte_size(peak.live_bytes + peak.scratch_bytes + scratch.state_bytes)
    caption = f"{_makeup(plan, scratch)}; {live} is live at the peak"
    chart = _chart(peak, result.step.index) if plan.arenas else None
    rows = _rows(peak, result)
    return Card("memory", headline, caption, rows, chart, note, shown=_ROWS_SHOWN, table="memory")


def _makeup(plan: Plan, scratch: Scratch) -> str:
    """What the headline is the sum of."""
    sizes = [arena.bytes for arena in plan.arenas]
    if scratch.bytes:
        amounts = {
            "planned arena" if len(sizes) == 1 else "planned arenas": sum(sizes),
            "delegate scratch": scratch.shared_bytes,
            "delegate state": scratch.state_bytes,
        }
        terms = [f"{byte_size(size)} of {what}" for what, size in amounts.items() if size]
        return f"of RAM: {listed(terms)}"
    if len(sizes) > 1:
        return f"in {len(sizes)} arenas; the largest has {byte_size(max(sizes))}"
    return "planned arena"


def _note(scratch: Scratch) -> str:
    silent = [call for call in scratch.calls if call.scratch is None]
    if not silent:
        return ""
    return f"Not counted: the scratch of {counted(len(silent), 'delegate')}, which is unknown."


def _rows(peak: Peak, result: Result) -> tuple[Row, ...]:
    step = result.step.index
    rows = [Row((Cell(peak.path, step, peak.path), Cell("runs at the peak")))]
    sizes: Counter[str] = Counter()
    for tensor in peak.live:
        sizes[tensor.path] += tensor.bytes
    if peak.scratch_bytes:
        sizes[peak.path] += peak.scratch_bytes
    for path, size in sizes.most_common():
        words = f"{byte_size(size)} live"
        if path == peak.path and peak.scratch_bytes:
            words += ", with its scratch"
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
