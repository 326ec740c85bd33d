"""What the partitioner rounds took, and what they left outside and why."""

from collections.abc import Iterator
from dataclasses import dataclass

from graphscope.analysis.lineage import names_by_id, nearest_ancestors
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Lowered, Node, Step

NO_REASON = "no reason given"
NOT_THERE = "not in the graph in this round"
DEFAULT_METHOD = "forward"


@dataclass(frozen=True, slots=True)
class Delegate:
    key: str
    lowered: Lowered
    graph: Graph
    step: int
    """The last step whose `after` has it."""
    path: str
    """Of the node that names it there."""


@dataclass(frozen=True, slots=True)
class LeftOut:
    step: int
    """The last round; `path` is in its `after`."""
    path: str
    node: Node
    method: str
    rounds: tuple[int, ...]
    reasons: tuple[str, ...]


def delegate_key(step: Step, prefix: str) -> str:
    """`method/lowered_name`, with the branches around the delegate in between."""
    several = step.after is not None and bool(step.after.methods)
    return ("" if several else f"{step.method or DEFAULT_METHOD}/") + prefix.removesuffix("/")


def delegates(timeline: Timeline) -> tuple[Delegate, ...]:
    """Each under the last name that it had: later stages rename branches."""
    found: dict[object, Delegate] = {}
    for step, side in timeline.boundaries:
        if side == "before" or step.after is None or _in_backend(timeline, step):
            continue
        if step.after.lowered and step.parent is None:
            key = delegate_key(step, step.after.lowered.backend)
            found[step.after.lowered] = Delegate(
                key, step.after.lowered, step.after, step.index, ""
            )
        for prefix, level in step.after.graphs():
            for node in level.nodes if level.subgraphs else ():
                graph = level.subgraph_of(node)
                if graph is None or graph.lowered is None:
                    continue
                lowered, key = graph.lowered, delegate_key(step, prefix + node.target)
                made = (lowered.round_step, lowered.tag, key.partition("/")[0])
                identity = key if lowered.round_step is None else made
                found.pop(lowered, None)
                found[identity] = Delegate(key, lowered, graph, step.index, prefix + node.name)
    return tuple(found.values())


def _in_backend(timeline: Timeline, step: Step) -> bool:
    return any(outer.kind == "preprocess" for outer in timeline.ancestors(step.index))


def not_delegated(timeline: Timeline) -> tuple[LeftOut, ...]:
    """The operators outside every delegate after each method's last round."""
    return tuple(row for rounds in _series(timeline) for row in _left_out(timeline, rounds))


def _series(timeline: Timeline) -> list[list[Step]]:
    """The finished rounds, grouped by the program that they ran on one after another."""
    series: list[list[Step]] = []
    latest: dict[str | None, list[Step]] = {}
    for step in timeline.steps:
        if step.kind != "round" or step.error or not step.after or _in_backend(timeline, step):
            continue
        rounds = latest.get(step.method)
        if rounds is None or (step.round or 1) <= (rounds[-1].round or 1):
            rounds = latest[step.method] = []
            series.append(rounds)
        rounds.append(step)
    return series


def _left_out(timeline: Timeline, rounds: list[Step]) -> Iterator[LeftOut]:
    last = rounds[-1]
    assert last.after is not None
    lineage = timeline.recording.lineage or {}
    said = [_reasons_by_id(timeline, step) for step in rounds]

    def reason(id_: int, reasons: dict[int, str]) -> str:
        earlier = [id_] if id_ in reasons else nearest_ancestors(id_, lineage, reasons)
        if earlier:
            return reasons[earlier[0]]
        return NOT_THERE if reasons and id_ else NO_REASON

    for prefix, level in _outside(last.after):
        ids = {name: id_ for id_, name in names_by_id(level).items()}
        for node in level.nodes:
            if is_operator(node):
                method = prefix.partition("/")[0] if last.after.methods else last.method
                yield LeftOut(
                    last.index,
                    prefix + node.name,
                    node,
                    method or DEFAULT_METHOD,
                    tuple(step.index for step in rounds),
                    tuple(reason(ids.get(node.name, 0), reasons) for reasons in said),
                )


def is_operator(node: Node) -> bool:
    """Whether a node computes something, unlike a delegate's call or a pick from a tuple."""
    plumbing = node.target.endswith(("getitem", "executorch_call_delegate"))
    return node.op == "call_function" and not plumbing


def _outside(graph: Graph, prefix: str = "") -> Iterator[tuple[str, Graph]]:
    yield prefix, graph
    for name, subgraph in graph.subgraphs.items():
        if subgraph.lowered is None:
            yield from _outside(subgraph, f"{prefix}{name}/")


def _reasons_by_id(timeline: Timeline, round_: Step) -> dict[int, str]:
    reasons = {}
    for step in timeline.children(round_.index):
        if step.kind != "tagging" or step.after is None:
            continue
        words: dict[str, dict[str, None]] = {}
        for refusal in step.refusals:
            words.setdefault(refusal.node, {})[refusal.reason] = None
        for prefix, level in _outside(step.after):
            for id_, name in names_by_id(level).items():
                reasons[id_] = "; ".join(words.get(prefix + name, ())) or NO_REASON
    return reasons
