"""The rule `duplicate-constant`: one tensor lifted to several inputs of one graph."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.blame.search import (
    Blame,
    Change,
    Fault,
    appearing,
    blame,
    by_step,
    inherited,
    nodes_of,
    scanning,
)
from graphscope.analysis.lineage import origins
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, listed, who
from graphscope.model import Constant, Finding, Graph, Node, Step


@dataclass(frozen=True, slots=True)
class _ModelTensors:
    """The tensors of a graph, by the names that the model has for them."""

    names_of: dict[Hashable, set[str]]
    by_name: dict[str, Hashable]


def duplicate_constant(timeline: Timeline) -> Iterator[Finding]:
    scan = scanning(_duplicates)
    tensors_in = cache(_model_tensors)
    newly_shared = appearing(timeline, scan)

    def test(change: Change) -> list[Fault]:
        return [*newly_shared(change), *_lifted_separately(timeline, change)]

    blames = [
        blamed
        for blamed in blame(timeline, test, whole=("round",))
        # A round copies a constant for each reader, so that every partition can have its own.
        if blamed.step.kind != "round" and not _is_tied(timeline, blamed, tensors_in)
    ]
    for group in by_step(blames):
        yield _finding(timeline, group.step, group.faults)
    for step, faults in inherited(timeline, scan):
        first_graph = step.before or step.after
        assert first_graph is not None
        written = [fault for fault in faults if _is_written(first_graph, fault)]
        # Tied weights have a name each.
        untied = [fault for fault in faults if len(_names(_constants(first_graph, fault))) == 1]
        if written:
            yield _written_finding(timeline, step, written)
        elif untied and step.before is None:
            yield _finding(timeline, step, untied)


def _finding(timeline: Timeline, step: Step, faults: list[Fault]) -> Finding:
    texts = [f"{fault.text} to the inputs {listed(fault.nodes)}" for fault in faults]
    message = f"{who(timeline, step)} lifted {first_few(texts, ', where one input would do')}"
    return Finding(DUPLICATE_CONSTANT.name, "warning", step.index, nodes_of(faults), message)


def _written_finding(timeline: Timeline, step: Step, faults: list[Fault]) -> Finding:
    texts = [f"{fault.text} to the inputs {listed(fault.nodes)}" for fault in faults]
    verb = "lifted" if step.before is None else "was given a program that lifts"
    message = (
        f"{who(timeline, step)} {verb} {first_few(texts, ', and the graph writes to it')} "
        "The model should hold a tensor that it writes under one name only."
    )
    return Finding(DUPLICATE_CONSTANT.name, "warning", step.index, nodes_of(faults), message)


def _is_written(graph: Graph, fault: Fault) -> bool:
    """Export cannot make such a program functional, however many names the model has for it."""
    is_exported = bool(graph.signature or graph.methods)
    return is_exported and any(constant.mutated for constant in _constants(graph, fault))


def _duplicates(graph: Graph) -> Iterator[Fault]:
    inputs: dict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op == "placeholder" and (tensor := _identity(node.constant)):
            inputs[tensor].append(node)
    for nodes in inputs.values():
        if len(nodes) > 1 and (constant := nodes[0].constant):
            yield _fault(constant, nodes)


def _lifted_separately(timeline: Timeline, change: Change) -> Iterator[Fault]:
    """Inputs that took the place of reads of one attribute, with a copy each or with no data."""
    reads = {
        id_: node.constant
        for id_, node in zip(change.before.ids, change.before.nodes, strict=False)
        if node.op == "get_attr" and node.constant
    }
    if not reads:
        return
    old_ids = set(change.before.ids)
    inputs: dict[Constant, list[Node]] = defaultdict(list)
    for id_, node in zip(change.after.ids, change.after.nodes, strict=False):
        if node.op != "placeholder":
            continue
        sources = origins((id_,), timeline.lineage, old_ids)
        if len(sources) == 1 and sources[0] in reads:
            read = reads[sources[0]]
            if node.constant is None or node.constant.digest in (None, read.digest):
                inputs[read].append(node)
    for constant, nodes in inputs.items():
        # Inputs that share memory are found by `_duplicates`.
        tensors = [_identity(node.constant) or node.name for node in nodes]
        if len(nodes) > 1 and len(set(tensors)) == len(tensors):
            yield _fault(constant, nodes)


def _fault(constant: Constant, nodes: list[Node]) -> Fault:
    text = f"one tensor ({constant.type})" if constant.type else "one tensor"
    # Not keyed by storage: a deep copy of the program has the same fault in other memory.
    return Fault(constant.type, tuple(node.name for node in nodes), text, "warning")


def _identity(constant: Constant | None) -> Hashable:
    """Equal for the very same elements in memory; None if that is unknown or there are none."""
    if constant is None or constant.storage is None or constant.size == 0:
        return None
    return constant.storage, constant.view, constant.type


def _model_tensors(graph: Graph) -> _ModelTensors:
    tensors = _ModelTensors({}, {})
    for _, node in graph.walk():
        if node.constant:
            tensor = _identity(node.constant)
            tensors.names_of.setdefault(tensor, set()).add(node.constant.name)
            tensors.by_name[node.constant.name] = tensor
    return tensors


def _is_tied(
    timeline: Timeline, blamed: Blame, tensors_in: Callable[[Graph], _ModelTensors]
) -> bool:
    """Whether the model itself has a name for each of the inputs."""
    constants = _constants(blamed.step.after, blamed.fault) if blamed.step.after else []
    if len({_identity(constant) for constant in constants}) != 1:
        return False
    tensor = _identity(constants[0])
    for step in (*timeline.behind(blamed.step.index), blamed.step):
        graph = step.before or step.after
        if step.parent is not None or graph is None:
            continue
        tensors = tensors_in(graph)
        if tensor in tensors.names_of:
            return len(tensors.names_of[tensor]) >= len(constants)
        # The program may have been deep-copied since.
        namesakes = [tensors.by_name[name] for name in _names(constants) if name in tensors.by_name]
        if len(namesakes) >= len(constants) and len(set(namesakes)) == 1:
            return True
    return False


def _constants(graph: Graph, fault: Fault) -> list[Constant]:
    nodes = (graph.node_at(path) for path in fault.nodes)
    return [node.constant for node in nodes if node and node.constant]


def _names(constants: list[Constant]) -> set[str]:
    return {constant.name for constant in constants}


DUPLICATE_CONSTANT = Rule(
    name="duplicate-constant",
    test=duplicate_constant,
    manual="findings.md#duplicate-constant",
    advice="Lift each tensor once, and let all of its readers use that input.",
)
