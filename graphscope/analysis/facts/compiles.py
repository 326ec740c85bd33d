"""What `torch.compile` and the FX partitioners did: breaks, saved tensors, kernels and parts."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed
from graphscope.model import Graph, Kernel, Metric, Node, Remark, Step
from graphscope.model.metric import SAVED
from graphscope.model.traits import CHANGES_IO, COMPILES_FRAME, SPLITS

ACTIVATION, VIEW = "activation", "view"
RESULTS, GRADIENTS = "results and writes", "gradients"
"""The parts of a compiled function that are checked apart."""
OTHER_VALUES = "other values than the example's"
"""Made-up inputs, as `Check.inputs` names them."""


class StepRemark(NamedTuple):
    step: Step
    remark: Remark


@dataclass(frozen=True, slots=True)
class SavedTensor:
    step: int
    """The split into forward and backward; `path` is in its `after`."""
    path: str
    node: Node
    name: str
    """A weight's name in the model, else the node's."""
    bytes: int
    kind: str
    """`activation`, `input` or a kind of constant; `view` shares an activation's memory."""


@dataclass(frozen=True, slots=True)
class KernelCall:
    step: int
    tag: str
    kernel: Kernel
    paths: list[str]
    nodes: list[Node]


@dataclass(frozen=True, slots=True)
class Split:
    """One tagging by an FX partitioner."""

    step: Step
    partitions: dict[str, list[str]]
    """The paths of the ops, by tag."""
    outside: list[str]


def frames(timeline: Timeline) -> list[Step]:
    return [step for step in timeline.steps if COMPILES_FRAME in step.traits]


def is_of_compiler(timeline: Timeline, index: int) -> bool:
    """Whether a step is part of a compiled frame, or has made kernels."""
    if any(COMPILES_FRAME in step.traits for step in timeline.around(index)):
        return True
    graph = timeline.steps[index].after
    return graph is not None and bool(graph.kernels)


def pattern_sentence(step: Step, paths: Sequence[str]) -> str:
    """Names Inductor's patterns that matched at these nodes, or else all of the step's."""
    names = {path.rpartition("/")[2] for path in paths}
    there = [match for match in step.patterns if not names.isdisjoint(match.nodes)]
    patterns = list(dict.fromkeys(match.name for match in there or step.patterns))
    if not patterns:
        return ""
    subject = "pattern" if len(patterns) == 1 else "patterns"
    return f" Inductor's {subject} {listed(patterns)} matched {'there' if there else 'in it'}."


def remarks(timeline: Timeline, topic: str) -> list[StepRemark]:
    found = []
    for step in timeline.steps:
        found += [StepRemark(step, remark) for remark in step.remarks if remark.topic == topic]
    return found


def saved(timeline: Timeline) -> list[SavedTensor]:
    """The largest first."""
    rows: list[SavedTensor] = []
    for metric in timeline.recording.metrics:
        if metric.name == SAVED and (graph := timeline.steps[metric.step].after):
            rows += _saved_in(graph, metric)
    return sorted(rows, key=lambda row: -row.bytes)


def saved_in_one_call(timeline: Timeline, tensors: Sequence[SavedTensor]) -> list[SavedTensor]:
    """A call runs only one version of a frame, so of each frame the one that saves most counts."""
    by_version: dict[Step, list[SavedTensor]] = defaultdict(list)
    for tensor in tensors:
        by_version[_frame_around(timeline, tensor.step)].append(tensor)
    largest: dict[Hashable, Step] = {}
    for version in sorted(by_version, key=lambda version: _weight(by_version[version])):
        largest[_same_for_versions(version)] = version
    kept = [tensor for version in largest.values() for tensor in by_version[version]]
    return sorted(kept, key=lambda tensor: (-tensor.bytes, tensor.step))


def _frame_around(timeline: Timeline, index: int) -> Step:
    """Without Dynamo, the step itself."""
    frames = (step for step in timeline.around(index) if COMPILES_FRAME in step.traits)
    return next(frames, timeline.steps[index])


def _same_for_versions(frame: Step) -> Hashable:
    if COMPILES_FRAME not in frame.traits:
        return frame.index
    # An older file tells a frame only by its function and line.
    return frame.name if frame.first_version is None else frame.first_version


def _weight(tensors: Sequence[SavedTensor]) -> tuple[int, int]:
    activations = (tensor.bytes for tensor in tensors if tensor.kind == ACTIVATION)
    return sum(activations), sum(tensor.bytes for tensor in tensors)


def _saved_in(graph: Graph, metric: Metric) -> Iterator[SavedTensor]:
    for path, size in metric.values.items():
        # A note is the path of the tensor whose memory this one shares.
        located, located_base = graph.locate(path), graph.locate(metric.notes.get(path, path))
        if located is None or located_base is None:
            continue
        (_, node), (_, base) = located, located_base
        name = base.constant.name if base.constant else node.name
        kind = _saved_kind(base, shares_memory=path in metric.notes)
        yield SavedTensor(metric.step, path, node, name, int(size), kind)


def _saved_kind(base: Node, shares_memory: bool) -> str:
    if base.constant:
        return base.constant.kind
    if not shares_memory:
        return ACTIVATION
    return "input" if base.op == "placeholder" else VIEW


def kernel_calls(timeline: Timeline) -> list[KernelCall]:
    """In running order, each on the step that generated it."""
    calls: list[KernelCall] = []
    for step, side in timeline.boundaries:
        is_innermost_pass = step.kind == "pass" and not timeline.children(step.index)
        if side == "after" and is_innermost_pass and step.after and step.after is not step.before:
            for prefix, level in step.after.graphs():
                calls += _kernel_calls_in(level, prefix, step.index)
    return calls


def _kernel_calls_in(graph: Graph, prefix: str, step: int) -> Iterator[KernelCall]:
    for tag, partition in graph.partitions.items():
        if partition.kernel is None:
            continue
        nodes = [graph.by_name[name] for name in partition.kernel.nodes if name in graph.by_name]
        if nodes:
            paths = [prefix + node.name for node in nodes]
            yield KernelCall(step, tag, partition.kernel, paths, nodes)


def splits(timeline: Timeline) -> list[Split]:
    """The last tagging by an FX partitioner on each program."""
    last: dict[int, Split] = {}
    for step in timeline.steps:
        if step.kind == "round" or SPLITS not in step.traits or step.after is None:
            continue
        if not _splits_joint_graph(timeline, step):
            last[timeline.program(step.index)] = _split(step, step.after)
    return list(last.values())


def _splits_joint_graph(timeline: Timeline, tagging: Step) -> bool:
    if tagging.parent is None:
        return False
    parent = timeline.steps[tagging.parent]
    return parent.kind == "round" and CHANGES_IO in parent.traits


def _split(step: Step, graph: Graph) -> Split:
    partitions: dict[str, list[str]] = defaultdict(list)
    outside = []
    for prefix, level in graph.graphs():
        if level is not graph and not level.partitions:
            continue
        for node in level.nodes:
            if node.operator and node.tag:
                partitions[node.tag].append(prefix + node.name)
            elif node.operator:
                outside.append(prefix + node.name)
    return Split(step, dict(partitions), outside)
