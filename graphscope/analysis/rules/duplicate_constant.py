"""The rule `duplicate-constant`: one tensor lifted to several inputs of one graph."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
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
from graphscope.model import Constant, Finding, Graph, Node

Named = tuple[dict[Hashable, set[str]], dict[str, Hashable]]
"""The names of each tensor in a graph, and the tensor of each name."""


def duplicate_constant(timeline: Timeline) -> Iterator[Finding]:
    scan = scanning(_duplicates)
    named = cache(_named)
    sharing = appearing(timeline, scan)

    def test(change: Change) -> list[Fault]:
        return [*sharing(change), *_lifted_apart(timeline, change)]

    blames = [
        each
        for each in blame(timeline, test, whole=("round",))
        # A round copies a constant for each reader, so that every partition can have its own.
        if each.step.kind != "round" and not _tied(timeline, each, named)
    ]
    for step, group in by_step(blames):
        faults = [each.fault for each in group]
        yield _finding(step.index, faults, who(timeline, step))
    for step, faults in inherited(timeline, scan):
        # Tied weights have a name each.
        twice = [f for f in faults if step.after and len(_names(_constants(step.after, f))) == 1]
        if twice and step.before is None:
            yield _finding(step.index, twice, who(timeline, step))


def _finding(step: int, faults: list[Fault], subject: str) -> Finding:
    texts = [f"{fault.text} to the inputs {listed(fault.nodes)}" for fault in faults]
    message = f"{subject} lifted {first_few(texts, ', where one input would do')}"
    return Finding(DUPLICATE_CONSTANT.name, "warning", step, nodes_of(faults), message)


def _duplicates(graph: Graph) -> Iterator[Fault]:
    inputs: dict[Hashable, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op == "placeholder" and (tensor := _identity(node.constant)):
            inputs[tensor].append(node)
    for nodes in inputs.values():
        if len(nodes) > 1 and (constant := nodes[0].constant):
            yield _fault(constant, nodes)


def _lifted_apart(timeline: Timeline, change: Change) -> Iterator[Fault]:
    """Inputs that took the place of reads of one attribute, with a copy each or with no data."""
    reads = {
        id_: node.constant
        for id_, node in zip(change.before.ids, change.before.nodes, strict=False)
        if node.op == "get_attr" and node.constant
    }
    inputs: dict[Constant, list[Node]] = defaultdict(list)
    known = set(change.before.ids) if reads else set()
    for id_, node in zip(change.after.ids if reads else (), change.after.nodes, strict=False):
        sources = origins((id_,), timeline.lineage, known) if node.op == "placeholder" else ()
        read = reads.get(sources[0]) if len(sources) == 1 else None
        if read and (node.constant is None or node.constant.digest in (None, read.digest)):
            inputs[read].append(node)
    for constant, nodes in inputs.items():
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


def _named(graph: Graph) -> Named:
    held = [
        (node.constant.name, _identity(node.constant)) for _, node in graph.walk() if node.constant
    ]
    names = defaultdict(set)
    for name, tensor in held:
        names[tensor].add(name)
    return dict(names), dict(held)


def _tied(timeline: Timeline, each: Blame, named: Callable[[Graph], Named]) -> bool:
    """Whether the model itself has a name for each of the inputs."""
    constants = _constants(each.step.after, each.fault) if each.step.after else []
    tensor, *others = {_identity(constant) for constant in constants} or {None}
    for step in () if others or not constants else (*timeline.behind(each.step.index), each.step):
        if step.parent is None and (given := step.before or step.after):
            names, tensors = named(given)
            if tensor in names:
                return len(names[tensor]) >= len(constants)
            # The program may have been deep-copied since.
            namesakes = [tensors[name] for name in _names(constants) if name in tensors]
            if len(namesakes) >= len(constants) and len(set(namesakes)) == 1:
                return True
    return False


def _constants(graph: Graph, fault: Fault) -> list[Constant]:
    located = filter(None, map(graph.locate, fault.nodes))
    return [node.constant for _, node in located if node.constant]


def _names(constants: list[Constant]) -> set[str]:
    return {constant.name for constant in constants}


DUPLICATE_CONSTANT = Rule(
    name="duplicate-constant",
    test=duplicate_constant,
    manual="findings.md#duplicate-constant",
    advice="Lift each tensor once, and let all of its readers use that input.",
)
