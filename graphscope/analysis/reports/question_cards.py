"""A card for each question: its headline figure, its chart, and the few rows that explain it."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby

from graphscope.analysis.facts.accuracy import NamedLayer
from graphscope.analysis.facts.by_source import SourceLine
from graphscope.analysis.facts.delegation import NO_ROUND
from graphscope.analysis.facts.memory import Peak
from graphscope.analysis.facts.modules import module_of, repeated, source_of, starred, wrapper_of
from graphscope.analysis.facts.size import NamedPart
from graphscope.analysis.facts.timing import Timed, last_metric
from graphscope.analysis.operators import delegates_in, is_delegate_call, is_operator, op_name
from graphscope.analysis.programs import methods
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Chart, Mark, Row, grouped, more_rows
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted, duration
from graphscope.model import Graph, Step
from graphscope.model.pte import DELEGATE, RUN_TIME, TIME, WEIGHT

_MOST_MARKS = 400
ADVICE = {
    "delegation": "No partitioner ran: record to_edge_transform_and_lower or to_backend.",
    "accuracy": "Not measured: record with verify=True around convert_pt2e, or around quantize_ "
    "and the export after it.",
    "size": "No .pte was made: record to_executorch(), or open a .pte.",
    "memory": "No memory was planned: record to_executorch(), or open a .pte.",
    "time": "Not measured: record with profile=True around to_executorch(), or give gs.load a "
    "device's etdump.",
}


def _unknown(topic: str, why: str = "") -> Card:
    return Card(topic, "", f"Not measured: {why.rstrip('.')}." if why else ADVICE[topic])


def delegated_step(timeline: Timeline) -> Step | None:
    """The last round; for a file that has none, the last step with a delegate."""
    tops = [step for step in timeline.children(None) if delegates_in(step.after)]
    return next(reversed(timeline.rounds or tops), None)


def delegation(timeline: Timeline, lines: Sequence[SourceLine]) -> Card:
    if (step := delegated_step(timeline)) is None or step.after is None:
        return _unknown("delegation")
    inside = sum(_ops(graph) for _, graph in step.after.graphs() if graph.lowered)
    outside = sum(row.step == step.index for line in lines for row in line.rows)
    delegates = counted(len(delegates_in(step.after)), "delegate")
    stay = f"{counted(outside, 'op') if outside else 'none'} stay{'s' * (outside <= 1)} outside"
    share = math.floor(100 * inside / max(inside + outside, 1))
    rows = []
    for line in lines[:MOST_ROWS]:
        first, names = line.rows[0], Counter(op_name(row.node) for row in line.rows)
        ops = ", ".join(name for name, _ in names.most_common(3)) + " …" * (len(names) > 3)
        ops += f" ×{len(line.rows)}" * (len(line.rows) > 1)
        reason = line.reasons[0] + f" (and {len(line.reasons) - 1} more)" * (len(line.reasons) > 1)
        ops += f" · splits {line.splits}×" * bool(line.splits)
        where = Cell(line.source or first.node.name, first.step, first.path)
        rows.append(Row((where, Cell(ops), *[Cell(reason)] * (reason != NO_ROUND))))
    return Card(
        "delegation",
        f"{share}% of ops" if inside else delegates,
        f"in {delegates}; {stay}" if inside else stay,
        tuple(rows),
        _strip(step),
        more_rows(len(lines), "delegation"),
    )


def _ops(graph: Graph) -> int:
    return sum(map(is_operator, graph.nodes))


def _strip(step: Step) -> Chart:
    """The largest method in running order: each delegate, and the ops between."""
    prefix, graph = max(methods(step.after), key=lambda each: len(each[1].nodes))
    pieces: list[tuple[int, bool, Cell]] = []
    called = (node for node in graph.nodes if is_operator(node) or is_delegate_call(node))
    for outside, run in groupby(called, is_operator):
        nodes = list(run)
        if outside:
            names = ", ".join(dict.fromkeys(map(op_name, nodes[:6])))
            about = f"{counted(len(nodes), 'op')} outside: {names}"
            pieces.append((len(nodes), True, Cell(about, step.index, prefix + nodes[0].name)))
        for call in () if outside else (node for node in nodes if node.inputs):
            held = graph.by_name.get(call.inputs[0])
            size = _ops(inner) if (inner := held and graph.subgraph_of(held)) else 0
            about = " · ".join(filter(None, (call.inputs[0], module_of(graph, call))))
            pieces.append((max(size, 1), False, Cell(about, step.index, prefix + call.name)))
    total, x, marks = sum(size for size, _, _ in pieces), 0.0, []
    for size, hot, cell in pieces:
        marks.append(Mark(x, 0, size / total, 1, hot, cell))
        x += size / total
    return Chart("The delegates and the ops outside them, in running order", tuple(marks))


def accuracy(timeline: Timeline, every: Sequence[NamedLayer]) -> Card:
    measured = next(reversed(timeline.recording.accuracies), None)
    layers = [row for row in every if measured and row.step == measured.step]
    if not (measured and layers):
        return _unknown("accuracy", measured.why_not if measured else "")
    wrapper, count = wrapper_of(row.module for row in layers if row.module), len(layers)
    top = 20 * min(max(math.ceil(max(row.layer.own_sqnr for row in layers) / 20), 1), 4)

    def height(ratio: float) -> float:
        return min(max(ratio / top, 0.01), 1)

    def cell(row: NamedLayer, more: str = "") -> Cell:
        return Cell(row.name.removeprefix(wrapper) + more, row.step, row.layer.nodes[0])

    def figures(row: NamedLayer) -> str:
        return f"{row.layer.own_sqnr:.1f} dB alone, {row.layer.sqnr:.1f} dB accumulated"

    bars = (
        Mark((at + 0.15) / count, 0, 0.7 / count, height(row.layer.own_sqnr), row.is_culprit, about)
        for at, row in enumerate(layers)
        for about in [cell(row, f": {figures(row)}")]
    )
    chart = Chart(
        "The SQNR of each layer",
        tuple(bars),
        ((0, cell(layers[0]).text), (1, cell(layers[-1]).text)),
        tuple((ratio / top, f"{ratio} dB") for ratio in range(0, top + 1, 20)),
        tuple(((at + 0.5) / count, height(row.layer.sqnr)) for at, row in enumerate(layers)),
    )
    worst = sorted(layers, key=lambda row: (not row.is_culprit, row.layer.own_sqnr))[:3]
    rows = (
        Row(
            (cell(row), Cell(f"{figures(row)}. {row.layer.cause or ''}".strip())),
            hot=row.is_culprit,
        )
        for row in worst
    )
    output = layers[-1].layer.sqnr if measured.sqnr is None else measured.sqnr
    caption = "SQNR at the output"
    note = "In the chart, a bar is one layer alone, and the line is accumulated."
    return Card("accuracy", f"{output:.1f} dB", caption, tuple(rows), chart, note)


def block_of(module: str) -> str:
    """A module, cut one level below its last index: `layers.3.mlp` for `layers.3.mlp.up`."""
    words = module.split(".")
    last = max((at for at, word in enumerate(words) if word.isdecimal()), default=len(words))
    return ".".join(words[: last + 2])


def size(parts: Sequence[NamedPart]) -> Card:
    if not parts:
        return _unknown("size")
    weights = [row for row in parts if row.part.kind == WEIGHT]
    wrapper = wrapper_of(row.module for row in weights if row.module)

    def place(row: NamedPart) -> str:
        row = row if row.same_as is None else parts[row.same_as]
        unnamed = f"weights of {row.delegate}" if row.delegate and not row.part.nodes else row.name
        return block_of(row.module).removeprefix(wrapper) if row.module else unnamed

    def weight(group: Sequence[NamedPart]) -> int:
        return sum(row.part.bytes for row in group)

    groups = sorted(grouped(weights, lambda row: starred(place(row))), key=weight, reverse=True)
    named = [(repeated(map(place, group)), group) for group in groups[:MOST_ROWS]]
    named += [
        ("other weights", [row for group in groups[MOST_ROWS:] for row in group]),
        ("delegate code", [row for row in parts if row.part.kind == DELEGATE]),
        ("program and padding", [row for row in parts if row.part.kind not in (WEIGHT, DELEGATE)]),
    ]
    most, rows = max(weight(group) for _, group in named) or 1, []
    for name, group in (each for each in named if each[1]):
        largest = max(group, key=lambda row: row.part.bytes)
        twice = 4 * weight([row for row in group if row.same_as is not None]) > weight(group)
        words = (byte_size(weight(group)), "stored twice" if twice else largest.dtype)
        cell = Cell(name, largest.step, next(iter(largest.part.nodes), None))
        rows.append(Row((cell, Cell(" · ".join(filter(None, words)))), weight(group) / most, twice))
    files = ".pte and .ptd" if any(row.part.file for row in parts) else ".pte"
    return Card("size", byte_size(weight(parts)), f"{files}, every byte accounted for", (*rows,))


def memory(timeline: Timeline, peaks: Sequence[Peak]) -> Card:
    if not peaks:
        return _unknown("memory", "its methods plan no arena" if timeline.recording.ptes else "")
    peak = max(peaks, key=lambda each: each.arena.bytes)
    graph, live = timeline.steps[peak.step].after, set(peak.live)
    whole, length = peak.arena.bytes or 1, len(peak.plan.instructions) or 1
    shown = sorted(peak.arena.tensors, key=lambda each: (each not in live, -each.bytes))
    marks = (
        Mark(
            min(each.first / length, 1 - width),
            each.offset / whole,
            width,
            each.bytes / whole,
            each in live,
            Cell(f"{each.path}: {byte_size(each.bytes)}", peak.step, each.path),
        )
        for each in shown[:_MOST_MARKS][::-1]
        # What is live at the peak stays wide enough to be seen.
        for width in [max((each.last + 1 - each.first) / length, 0.02 * (each in live))]
    )
    at = (peak.instruction + 0.5) / length
    chart = Chart(
        "The memory plan: offset against time",
        tuple(marks),
        ((0, "first op"), (1, "last op")),
        ((0, "0"), (1, byte_size(whole))),
        ((at, 0), (at, 1)),
    )
    rows = [Row((Cell(peak.path, peak.step, peak.path), Cell("runs at the peak")))]
    sizes = Counter[str]()
    for tensor in peak.live:
        sizes[tensor.path] += tensor.bytes
    for path, held in sizes.most_common(3):
        found = graph.locate(path) if graph else None
        where = (module_of(*found), source_of(found[1])) if found else ()
        words = " · ".join(filter(None, (f"{byte_size(held)} live", *where)))
        rows.append(Row((Cell(path, peak.step, path), Cell(words))))
    which = f"arena of {peak.plan.method}, the largest of {len(peaks)}" if peaks[1:] else "arena"
    caption = f"planned {which}; {byte_size(peak.live_bytes)} is live at the peak"
    note = "A delegate's own workspace is not in the plan." if delegates_in(graph) else ""
    return Card("memory", byte_size(peak.arena.bytes), caption, tuple(rows), chart, note)


def time(timeline: Timeline, timed: Sequence[Timed]) -> Card:
    metric, whole = last_metric(timeline, TIME), last_metric(timeline, RUN_TIME)
    trouble = next(iter(metric.notes.values()), "") if metric else ""
    if not timed:
        return _unknown("time", trouble)

    def seconds(group: Iterable[Timed]) -> float:
        return sum(row.seconds for row in group)

    def kind(row: Timed) -> str:
        if is_delegate_call(row.node):
            return ""
        return " · ".join(filter(None, (op_name(row.node), source_of(row.node))))

    # A module that takes much of the time has a row of its own, though it shares a line.
    total = seconds(timed) or math.inf
    groups = grouped(timed, lambda row: (kind(row), row.seconds > total / 4 and row.path))
    groups.sort(key=seconds, reverse=True)
    rows = []
    for group in groups[:MOST_ROWS]:
        slowest = max(group, key=lambda row: row.seconds)
        name = kind(slowest) or counted(len(group), "delegate")
        name = f"{slowest.module} · {name}" if slowest.module and not group[1:] else name
        spent = duration(seconds(group)) + f" · ×{len(group)}" * bool(kind(slowest) and group[1:])
        cells = Cell(name, slowest.step, slowest.path), Cell(spent)
        rows.append(Row(cells, seconds(group) / (seconds(groups[0]) or 1), bool(kind(slowest))))
    where = "on this machine, not on the device" if timed[0].origin == "host" else "in the ETDump"
    outside = seconds(row for row in timed if kind(row)) / total
    headline = duration(sum(whole.values.values()) if whole and whole.values else seconds(timed))
    caption = f"{where}; ops outside the delegates take {outside:.0%}"
    return Card("time", headline, caption, tuple(rows), note=trouble)
