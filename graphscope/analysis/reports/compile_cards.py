"""The cards for what users ask of `torch.compile` and of an FX partitioner."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

from graphscope.analysis.facts import compiles
from graphscope.analysis.facts.compiles import ACTIVATION, VIEW, KernelCall, SavedTensor, Split
from graphscope.analysis.facts.modules import (
    innermost_module,
    line_of,
    repeated,
    source_of,
    starred,
)
from graphscope.analysis.operators import op_name
from graphscope.analysis.reports.parts import (
    MOST_ROWS,
    Card,
    Row,
    dotted,
    first_names,
    grouped,
    share_of,
    stay_outside,
    times,
)
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import byte_size, counted
from graphscope.model import Node
from graphscope.model.step import GRAPH_BREAK, RECOMPILE


def compile_cards(timeline: Timeline) -> Iterator[Card]:
    """Those of `torch.compile` for which something was recorded. They cover all its frames."""
    if frames := compiles.frames(timeline):
        graphs = counted(sum(frame.after is not None for frame in frames), "graph")
        caption = f"in {counted(len(frames), 'frame')}, which gave {graphs}"
        yield _remarks_card(timeline, GRAPH_BREAK, caption, "graph_breaks")
        yield _remarks_card(timeline, RECOMPILE, "for a failed guard", "recompiles")
    if saved := compiles.saved(timeline):
        yield _saved_card(timeline, saved)
    if calls := compiles.kernel_calls(timeline):
        yield _kernels_card(timeline, calls)


def _remarks_card(timeline: Timeline, topic: str, caption: str, table: str) -> Card:
    remarks = compiles.remarks(timeline, topic)
    groups = grouped(remarks, lambda row: (row.remark.source, row.remark.reason, row.remark.effect))
    rows = []
    for group in sorted(groups, key=len, reverse=True):
        step, remark = group[0]
        where = times(line_of(remark.source) or step.name, len(group))
        rows.append(Row((Cell(where, step.index), Cell(dotted(remark.reason, remark.effect)))))
    headline = counted(len(remarks), topic)
    return Card(f"{topic}s", headline, caption, tuple(rows), shown=MOST_ROWS, table=table)


def _saved_card(timeline: Timeline, in_all_versions: Sequence[SavedTensor]) -> Card:
    saved = compiles.saved_in_one_call(timeline, in_all_versions)
    activations = [tensor for tensor in saved if tensor.kind == ACTIVATION]
    groups = sorted(grouped(activations, _repeat_key), key=_bytes, reverse=True)
    rows = []
    for group in groups:
        first = group[0]
        if first.node.module:
            where: str | None = repeated(tensor.node.module[-1] for tensor in group)
        else:
            where = source_of(first.node)
        link = Cell(dotted(where, op_name(first.node)), first.step, first.path)
        share = share_of(_bytes(group), _bytes(groups[0]))
        rows.append(Row((link, Cell(byte_size(_bytes(group)))), share))
    caption = f"in {counted(len(activations), 'activation')}"
    if given := [tensor for tensor in saved if tensor.kind not in (ACTIVATION, VIEW)]:
        caption += f"; it also keeps {byte_size(_bytes(given))} of inputs and weights"
    note = "Each frame counts at the input sizes of the call that compiled it."
    if len(saved) < len(in_all_versions):
        note += (
            " Of its versions, the one that saves most counts, so no one call may save just this."
        )
    return Card(
        "saved for backward",
        byte_size(_bytes(activations)),
        caption,
        tuple(rows),
        note=note,
        shown=MOST_ROWS,
        table="saved_for_backward",
    )


def _repeat_key(tensor: SavedTensor) -> Hashable:
    """Equal for the same op in the repeats of a module."""
    node = tensor.node
    return starred(innermost_module(node) or ""), node.source, node.target


def _bytes(tensors: Iterable[SavedTensor]) -> int:
    return sum(tensor.bytes for tensor in tensors)


def _ops(nodes: Sequence[Node]) -> str:
    """`3 ops: add, mul`, the commonest first."""
    counts = Counter(op_name(node) for node in nodes)
    names = [name for name, _ in counts.most_common() if name != "getitem"]
    return f"{counted(len(nodes), 'op')}: {first_names(names, 4)}"


def _kernels_card(timeline: Timeline, calls: Sequence[KernelCall]) -> Card:
    generated = [call for call in calls if call.kernel.code is not None]
    groups = grouped(generated, lambda call: (call.step, call.kernel.name))
    groups.sort(key=lambda group: len(group[0].nodes) * len(group), reverse=True)
    rows = tuple(_kernel_row(timeline, group[0], len(group)) for group in groups)
    caption = f"of generated kernels, and {len(calls) - len(generated):,} of a library's"
    headline = counted(len(generated), "call")
    return Card("kernels", headline, caption, rows, shown=MOST_ROWS, table="kernels")


def _kernel_row(timeline: Timeline, call: KernelCall, count: int) -> Row:
    """It is named by the commonest line of the nodes that no earlier kernel computes."""
    nodes = dict(zip(call.paths, call.nodes, strict=True))
    own = [path for path, node in nodes.items() if node.tag == call.tag] or call.paths[:1]
    lines = Counter(line for path in own if (line := source_of(nodes[path])))
    where = max(lines, key=lines.__getitem__, default=call.kernel.name)
    what = dotted(timeline.steps[call.step].method, _ops(call.nodes))
    return Row((Cell(times(where, count), call.step, own[0]), Cell(what)))


def partitions_card(split: Split) -> Card:
    step, graph = split.step, split.step.after
    reasons = {refusal.node: refusal.reason for refusal in (*step.verdicts, *step.refusals)}

    def row(name: str, paths: list[str], reason: str | None = None) -> Row:
        nodes = [node for path in paths if graph and (node := graph.node_at(path))]
        cells = [Cell(name, step.index, paths[0]), Cell(_ops(nodes))]
        if reason:
            cells.append(Cell(reason))
        return Row(tuple(cells))

    tags = sorted(split.partitions, key=lambda tag: len(split.partitions[tag]), reverse=True)
    partitions = [row(tag, split.partitions[tag]) for tag in tags]
    groups = grouped(split.outside, reasons.get)
    outside = [row("outside", paths, reasons.get(paths[0])) for paths in groups]
    first = (*partitions[:MOST_ROWS], *outside[:MOST_ROWS])
    rows = (*first, *partitions[MOST_ROWS:], *outside[MOST_ROWS:])
    caption = f"by {step.name}; {stay_outside(len(split.outside))}"
    headline = counted(len(tags), "partition")
    return Card("partitions", headline, caption, rows, shown=len(first))
