"""What the partitioner rounds took, and what they left outside and why."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from graphscope.analysis.facts.reasons import Reason, RoundReasons, outside_delegates
from graphscope.analysis.facts.results import DEFAULT_METHOD, Owner
from graphscope.analysis.operators import delegates_in, is_delegate_call, is_operator
from graphscope.analysis.programs import may_share, methods, part
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Lowered, Node, Step
from graphscope.model.pte import FREE, MOVE

NO_ROUND = "unknown: the rounds were not recorded"
MAYBE_TAKEN = "unknown: it may be in a delegate whose nodes were not recorded"


@dataclass(frozen=True, slots=True)
class PlacedDelegate:
    """A delegate, with its place in a result."""

    owner: Owner
    key: str
    lowered: Lowered
    graph: Graph
    path: str | None
    """Of the node that names it in the result's graph. None if it is that whole graph."""


@dataclass(frozen=True, slots=True)
class LeftOut:
    step: int
    """The last round; `path` is in its `after`."""
    path: str
    node: Node
    method: str
    rounds: tuple[int, ...]
    reasons: tuple[str, ...]
    """One for each round. Where no round was recorded, one that says so."""
    stated: tuple[bool, ...]
    """For each reason, whether the partitioner gave it."""


def is_op(node: Node) -> bool:
    """Whether a node computes something. The memory plan's own nodes, and jumps, do not."""
    if node.target.endswith(("memory.alloc", "memory.free")) or is_control_flow(node):
        return False
    return is_operator(node)


def is_control_flow(node: Node) -> bool:
    """Whether a node is an instruction of a `.pte` that calls nothing."""
    return node.op == "call_function" and node.target in ("jump_if_false", MOVE, FREE)


def count_ops(graph: Graph) -> int:
    """Those of this graph alone, without its subgraphs."""
    return sum(is_op(node) for node in graph.nodes)


def is_edge(graph: Graph) -> bool:
    """Whether a graph has reached ExecuTorch."""
    dialects = {node.operator.dialect for _, node in graph.walk() if node.operator}
    return not dialects.isdisjoint(("edge", "backend", "out"))


def delegate_key(step: Step, prefix: str) -> str:
    """`method/lowered_name`, with the branches around the delegate in between."""
    path = prefix.removesuffix("/")
    if step.after is not None and not step.after.nodes and step.after.subgraphs:
        return path
    return f"{step.method or DEFAULT_METHOD}/{path}"


def delegates(owners: Iterable[Owner]) -> tuple[PlacedDelegate, ...]:
    """Each under the name that it has in its result: later stages rename branches."""
    found = []
    direct_calls: Counter[str] = Counter()
    for owner in owners:
        if lowered := owner.graph.lowered:
            key = delegate_key(owner.result.step, lowered.backend)
            earlier = direct_calls[key]
            direct_calls[key] += 1
            numbered = f"{key}_{earlier}" if earlier else key
            found.append(PlacedDelegate(owner, numbered, lowered, owner.graph, None))
        found.extend(_named_delegates(owner))
    return tuple(found)


def _named_delegates(owner: Owner) -> Iterator[PlacedDelegate]:
    for prefix, level in owner.graph.graphs(owner.prefix):
        naming = {node.target: node for node in level.nodes if level.subgraph_of(node)}
        for name, node in naming.items():
            graph = level.subgraphs[name]
            if graph.lowered:
                key = delegate_key(owner.result.step, prefix + name)
                yield PlacedDelegate(owner, key, graph.lowered, graph, prefix + node.name)


def not_delegated(timeline: Timeline) -> tuple[LeftOut, ...]:
    """What is outside every delegate after each round that no other follows. The rules judge it."""
    rows: list[LeftOut] = []
    reasons = RoundReasons(timeline)
    for last in timeline.rounds:
        later = [step for step in timeline.rounds if timeline.follows(step.index, last.index)]
        earlier = [step for step in timeline.rounds if timeline.follows(last.index, step.index)]
        for prefix, _ in methods(last.after):
            method = prefix.removesuffix("/") or last.method
            if not any(may_share(step.method, method) for step in later):
                own = [step for step in earlier if not prefix or may_share(step.method, method)]
                rows += _left_out(reasons, last, method or DEFAULT_METHOD, [*own, last])
    return tuple(rows)


def left_out(timeline: Timeline, reasons: RoundReasons, owner: Owner) -> tuple[LeftOut, ...] | None:
    """What is outside every delegate of one method. None if no partitioner is known to have run."""
    if owner.rounds:
        return tuple(_left_out(reasons, owner.rounds[-1], owner.method, owner.rounds))
    if owner.graph.lowered:
        return ()
    if count := len(delegates_in(owner.graph)):
        step = _first_with_delegates(owner, count)
    elif _may_hide_rounds(timeline, owner):
        step = owner.result.step
    else:
        return None
    ops = _left_out(reasons, step, owner.method, ())
    if may_hide_delegates(timeline, owner):
        prefix, _ = part(step.after, owner.method)
        return tuple(op for op in ops if op.path == prefix + op.node.name)
    return tuple(ops)


def _first_with_delegates(owner: Owner, count: int) -> Step:
    """Later stages rewrite what was left outside."""
    for stage in owner.stages:
        _, graph = part(stage.after, owner.method)
        if len(delegates_in(graph)) == count:
            return stage
    return owner.result.step


def _may_hide_rounds(timeline: Timeline, owner: Owner) -> bool:
    """A partitioner that took nothing leaves no mark in a file, or in a graph that was given."""
    if keeps_no_passes(timeline):
        return owner.result.pte is not None or is_edge(owner.graph)
    given = owner.stages[0].before
    return owner.result.pte is not None and given is not None and is_edge(given)


def may_hide_delegates(timeline: Timeline, owner: Owner) -> bool:
    """An ETRecord has its branches as they were before the rounds, and no delegate there."""
    if owner.result.pte or not keeps_no_passes(timeline) or not is_edge(owner.graph):
        return False
    if any(lowered.size for lowered in delegates_in(owner.graph)):
        return False
    return any(subgraph.lowered is None for subgraph in owner.graph.subgraphs.values())


def keeps_no_passes(timeline: Timeline) -> bool:
    """Whether it was read from a file that torch or ExecuTorch wrote."""
    recording = timeline.recording
    return not recording.programs and "graphscope" not in recording.versions


def _left_out(
    reasons: RoundReasons, step: Step, method: str, rounds: Sequence[Step]
) -> Iterator[LeftOut]:
    prefix, graph = part(step.after, method)
    if graph is None:
        return
    unknown = Reason(MAYBE_TAKEN if has_unplaced_delegate(graph) else NO_ROUND)
    indices = tuple(round_.index for round_ in rounds)
    for level_prefix, level in outside_delegates(graph, prefix):
        for node in filter(is_op, level.nodes):
            given = [reasons.of(round_, level, node) for round_ in rounds] or [unknown]
            texts = tuple(reason.text for reason in given)
            stated = tuple(reason.is_stated for reason in given)
            path = level_prefix + node.name
            yield LeftOut(step.index, path, node, method, indices, texts, stated)


def hides_its_ops(delegate: Graph) -> bool:
    """Whether a file gave a delegate no more than an output node."""
    return len(delegate.nodes) < 2


def has_unplaced_delegate(graph: Graph) -> bool:
    """An ETRecord may name a delegate and leave its ops among those outside."""
    levels = (level for _, level in graph.graphs())
    return any(g.lowered and not g.lowered.size and hides_its_ops(g) for g in levels)


def between_delegates(graph: Graph) -> set[str]:
    """The nodes that depend on one delegate and feed another."""
    calls = {node.name for node in graph.nodes if is_delegate_call(node)}
    below, above = set(calls), set(calls)
    for node in graph.nodes:
        if not below.isdisjoint(node.operands):
            below.add(node.name)
    for node in reversed(graph.nodes):
        if node.name in above:
            above.update(node.operands)
    return (below & above) - calls
