"""The cards for what users ask of `torch.compile` and of an FX partitioner."""

from collections import Counter
from collections.abc import Iterator, Sequence

from graphscope.analysis.facts import compiles
from graphscope.analysis.facts.compiles import ACTIVATION, KernelCall, SavedTensor
from graphscope.analysis.facts.modules import line_of, repeated, source_of, starred, wrapper_of
from graphscope.analysis.operators import op_name
from graphscope.analysis.reports.parts import MOST_ROWS, Card, Row, grouped, more_rows
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted
from graphscope.model import Graph, Node
from graphscope.model.step import GRAPH_BREAK, RECOMPILE

_LONGEST_REASON = 200


def cards(timeline: Timeline) -> Iterator[Card]:
    """Only those for which something was recorded."""
    if frames := compiles.frames(timeline):
        graphs = counted(sum(frame.after is not None for frame in frames), "graph")
        caption = f"in {counted(len(frames), 'frame')}, which gave {graphs}"
        yield _remarks(timeline, GRAPH_BREAK, caption, "graph_breaks")
        yield _remarks(timeline, RECOMPILE, "for a failed guard", "recompiles")
    if saved := compiles.saved(timeline):
        yield _saved(saved)
    if calls := compiles.kernel_calls(timeline):
        yield _kernels(timeline, calls)
    if split := compiles.last_split(timeline):
        yield _partitions(timeline, split[0].index, split[1])


def _remarks(timeline: Timeline, topic: str, caption: str, table: str) -> Card:
    found = compiles.remarks(timeline, topic)
    groups = grouped(found, lambda each: (each[1].source, each[1].reason))
    rows = []
    for group in sorted(groups, key=len, reverse=True)[:MOST_ROWS]:
        step, remark = group[0]
        where = (line_of(remark.source) or step.name) + f" ×{len(group)}" * (len(group) > 1)
        reason = remark.reason[:_LONGEST_REASON] + "…" * (len(remark.reason) > _LONGEST_REASON)
        rows.append(Row((Cell(where, step.index), Cell(reason))))
    headline = counted(len(found), topic)
    return Card(f"{topic}s", headline, caption, tuple(rows), note=more_rows(len(groups), table))


def _saved(saved: Sequence[SavedTensor]) -> Card:
    def size(group: Sequence[SavedTensor]) -> int:
        return sum(row.bytes for row in group)

    def module(row: SavedTensor) -> str:
        return row.node.module[-1].removeprefix(wrapper) if row.node.module else ""

    own = [row for row in saved if row.kind == ACTIVATION]
    wrapper = wrapper_of(row.node.module[-1] for row in own if row.node.module)
    groups = grouped(own, lambda row: (starred(module(row)), row.node.source, row.node.target))
    groups.sort(key=size, reverse=True)
    rows = []
    for group in groups[:MOST_ROWS]:
        first = group[0]
        where = repeated(map(module, group)) if first.node.module else source_of(first.node)
        name = " · ".join(filter(None, (where, op_name(first.node))))
        cells = Cell(name, first.step, first.path), Cell(byte_size(size(group)))
        rows.append(Row(cells, size(group) / (size(groups[0]) or 1)))
    caption = f"in {counted(len(own), 'activation')}"
    if given := [row for row in saved if row.kind not in (ACTIVATION, "view")]:
        caption += f"; it also keeps {byte_size(size(given))} of inputs and weights"
    note = more_rows(len(groups), "saved_for_backward")
    return Card("saved for backward", byte_size(size(own)), caption, tuple(rows), note=note)


def _ops(nodes: Sequence[Node]) -> str:
    names = Counter(name for name in map(op_name, nodes) if name != "getitem")
    return ", ".join(name for name, _ in names.most_common(4)) + " …" * (len(names) > 4)


def _kernels(timeline: Timeline, calls: Sequence[KernelCall]) -> Card:
    generated = [call for call in calls if call.kernel.code is not None]
    groups = grouped(generated, lambda call: (call.step, call.kernel.name))
    groups.sort(key=lambda group: -len(group[0].nodes) * len(group))
    rows = []
    for first, *others in groups[:MOST_ROWS]:
        own = [at for at, node in enumerate(first.nodes) if node.tag == first.tag] or [0]
        lines = Counter(filter(None, (source_of(first.nodes[at]) for at in own)))
        where = lines.most_common(1)[0][0] if lines else first.kernel.name
        where += f" ×{len(others) + 1}" * bool(others)
        what = f"{counted(len(first.nodes), 'op')}: {_ops(first.nodes)}"
        what = " · ".join(filter(None, (timeline.steps[first.step].method, what)))
        rows.append(Row((Cell(where, first.step, first.paths[own[0]]), Cell(what))))
    caption = f"of generated kernels, and {len(calls) - len(generated):,} of a library's"
    note = more_rows(len(groups), "kernels")
    return Card("kernels", counted(len(generated), "call"), caption, tuple(rows), note=note)


def _partitions(timeline: Timeline, index: int, parts: dict[str | None, list[str]]) -> Card:
    step = timeline.steps[index]
    graph = step.after or Graph(())
    why = {refusal.node: refusal.reason for refusal in (*step.verdicts, *step.refusals)}

    def row(name: str, paths: list[str], reason: str | None = None) -> Row:
        nodes = [found[1] for path in paths if (found := graph.locate(path))]
        words = f"{counted(len(paths), 'op')}: {_ops(nodes)}"
        return Row((Cell(name, index, paths[0]), Cell(words), *[Cell(reason or "")] * bool(reason)))

    outside = parts.get(None, [])
    inside = sorted((each for each in parts.items() if each[0]), key=lambda each: -len(each[1]))
    rows = [row(str(tag), paths) for tag, paths in inside[:MOST_ROWS]]
    rows += (
        row("outside", paths, why.get(paths[0])) for paths in grouped(outside, why.get)[:MOST_ROWS]
    )
    stay = f"{counted(len(outside), 'op') if outside else 'none'} stay{'s' * (len(outside) <= 1)}"
    return Card(
        "partitions",
        counted(len(inside), "partition"),
        f"by {step.name}; {stay} outside",
        tuple(rows),
    )
