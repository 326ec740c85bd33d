"""What `torch.compile` and the FX partitioners did: breaks, saved tensors, kernels and parts."""

from collections import defaultdict
from typing import NamedTuple

from graphscope.analysis.timeline import Timeline
from graphscope.model import Kernel, Node, Remark, Step
from graphscope.model.metric import SAVED
from graphscope.model.traits import CHANGES_IO, COMPILES_FRAME, SPLITS

ACTIVATION = "activation"


class SavedTensor(NamedTuple):
    step: int
    """The split into forward and backward; `path` is in its `after`."""
    path: str
    node: Node
    name: str
    """A weight's name in the model, else the node's."""
    bytes: int
    kind: str
    """`activation`, `input` or a kind of constant; `view` shares an activation's memory."""


class KernelCall(NamedTuple):
    step: int
    tag: str
    kernel: Kernel
    paths: list[str]
    nodes: list[Node]


def frames(timeline: Timeline) -> list[Step]:
    return [step for step in timeline.steps if COMPILES_FRAME in step.traits]


def remarks(timeline: Timeline, *topics: str) -> list[tuple[Step, Remark]]:
    return [(s, remark) for s in timeline.steps for remark in s.remarks if remark.topic in topics]


def saved(timeline: Timeline) -> list[SavedTensor]:
    """The largest first."""
    rows = []
    for metric in (each for each in timeline.recording.metrics if each.name == SAVED):
        graph = timeline.steps[metric.step].after
        for path, size in metric.values.items():
            found, base = (
                graph and graph.locate(at) for at in (path, metric.notes.get(path, path))
            )
            if not (found and base):
                continue
            node, constant = found[1], base[1].constant
            kind = "input" if base[1].op == "placeholder" else "view"
            kind = constant.kind if constant else kind if path in metric.notes else ACTIVATION
            name = constant.name if constant else node.name
            rows.append(SavedTensor(metric.step, path, node, name, int(size), kind))
    return sorted(rows, key=lambda row: -row.bytes)


def kernel_calls(timeline: Timeline) -> list[KernelCall]:
    """In running order, each on the step that generated it."""
    calls = []
    for step, side in timeline.boundaries:
        generates = side == "after" and step.kind == "pass" and step.before is not step.after
        if generates and step.after and not timeline.children(step.index):
            for prefix, level in step.after.graphs():
                for tag, partition in level.partitions.items():
                    if kernel := partition.kernel:
                        names = [name for name in kernel.nodes if name in level.by_name]
                        paths, nodes = (
                            [prefix + n for n in names],
                            [level.by_name[n] for n in names],
                        )
                        calls += [KernelCall(step.index, tag, kernel, paths, nodes)] * bool(names)
    return calls


def last_split(timeline: Timeline) -> tuple[Step, dict[str | None, list[str]]] | None:
    """The last tagging by an FX partitioner, with the paths of its ops by tag."""
    for step in reversed(timeline.steps):
        outer = timeline.around(step.index)[:2]
        tags = step.kind != "round" and SPLITS in step.traits and step.after
        if tags and not any(each.kind == "round" and CHANGES_IO in each.traits for each in outer):
            parts: dict[str | None, list[str]] = defaultdict(list)
            for prefix, level in tags.graphs():
                for node in level.nodes if level is tags or level.partitions else ():
                    if node.operator:
                        parts[node.tag].append(prefix + node.name)
            return step, parts
    return None
