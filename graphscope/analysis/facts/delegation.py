"""What the partitioner rounds took, and what they left outside and why."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import islice

from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.operators import delegates_in, is_delegate_call, is_operator
from graphscope.analysis.programs import may_share, methods
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Lowered, Node, Step, TensorType
from graphscope.plugins.registry import backends

NO_REASON = "no reason given"
NOT_THERE = "not in the graph in this round"
NO_ROUND = "unknown: the rounds were not recorded"
MAYBE_TAKEN = "unknown: it may be in a delegate whose nodes were not recorded"
DEFAULT_METHOD = "forward"
_TYPE_REFUSALS = {words for backend in backends() for words in backend.type_refusals}
Reason = tuple[str, bool]
"""With whether the partitioner gave it."""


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
    """One for each round. Where no round was recorded, one that says so."""
    stated: tuple[bool, ...]
    """For each reason, whether the partitioner gave it."""


def delegate_key(step: Step, prefix: str) -> str:
    """`method/lowered_name`, with the branches around the delegate in between."""
    several = step.after is not None and bool(step.after.methods)
    return ("" if several else f"{step.method or DEFAULT_METHOD}/") + prefix.removesuffix("/")


def delegates(timeline: Timeline) -> tuple[Delegate, ...]:
    """Each under the last name that it had: later stages rename branches."""
    found: dict[Hashable, Delegate] = {}
    direct: Counter[Hashable] = Counter()

    def identity(graph: Graph, lowered: Lowered, counts: Counter[Hashable]) -> Hashable:
        """A delegate that no round made is known by its contents, and its place among its like."""
        contents = lowered.backend, lowered.size, tuple(node.target for node in graph.nodes)
        counts[contents] += 1
        return contents, counts[contents]

    for step, side in timeline.boundaries:
        if side == "before" or step.after is None or timeline.backend_of(step.index):
            continue
        if (lowered := step.after.lowered) and step.kind == "stage":
            key = delegate_key(step, lowered.backend)
            direct[key] += 1
            key += f"_{direct[key] - 1}" if direct[key] > 1 else ""
            row = Delegate(key, lowered, step.after, step.index, "")
            found[identity(step.after, lowered, direct)] = row
        held: Counter[Hashable] = Counter()
        for prefix, level in step.after.graphs():
            named = (
                {n.target: n for n in level.nodes if level.subgraph_of(n)}
                if level.subgraphs
                else {}
            )
            for name, node in named.items():
                if lowered := (graph := level.subgraphs[name]).lowered:
                    key = delegate_key(step, prefix + name)
                    made = (lowered.round_step, lowered.tag, key.partition("/")[0])
                    same = identity(graph, lowered, held) if lowered.round_step is None else made
                    found[same] = Delegate(key, lowered, graph, step.index, prefix + node.name)
    return tuple(found.values())


def not_delegated(timeline: Timeline) -> tuple[LeftOut, ...]:
    """The operators outside every delegate after the last round of each program's methods."""
    rows: list[LeftOut] = []
    for last in timeline.rounds:
        later = [step for step in timeline.rounds if timeline.follows(step.index, last.index)]
        earlier = [step for step in timeline.rounds if timeline.follows(last.index, step.index)]
        for prefix, graph in methods(last.after):
            method = prefix.removesuffix("/") or last.method
            if not any(may_share(step.method, method) for step in later):
                rounds = [s for s in earlier if not prefix or may_share(s.method, method)]
                rows += _left_out(timeline, last, prefix, graph, [*rounds, last])
    if any(step.delegates for step in timeline.steps):
        return tuple(rows)
    # An ETRecord, say, has delegates and no rounds.
    tops = reversed(timeline.children(None))
    gained = (s for s in tops if len(delegates_in(s.after)) > len(delegates_in(s.before)))
    for last in islice(gained, 1):
        for prefix, graph in methods(last.after):
            rows += () if graph.lowered else _left_out(timeline, last, prefix, graph, [])
    return tuple(rows)


def _left_out(
    timeline: Timeline, last: Step, prefix: str, graph: Graph, rounds: list[Step]
) -> Iterator[LeftOut]:
    said = [_reasons_by_id(timeline, step) for step in rounds]
    unseen = any(g.lowered and not g.lowered.size and len(g.nodes) < 2 for _, g in graph.graphs())
    method = prefix.removesuffix("/") or last.method or DEFAULT_METHOD

    def reason(ids: tuple[int, ...], reasons: dict[int, Reason]) -> Reason:
        if earlier := origins(ids, timeline.lineage or {}, reasons):
            return reasons[earlier[0]]
        return NOT_THERE if reasons and ids else NO_REASON, False

    for at, level in _outside(graph, prefix):
        for node in filter(is_operator, level.nodes):
            found = [reason(ids_of(level, (node.name,)), each) for each in said]
            unknown = MAYBE_TAKEN if unseen else NO_ROUND, False
            reasons, stated = zip(*found or [unknown], strict=True)
            indices = tuple(step.index for step in rounds)
            yield LeftOut(last.index, at + node.name, node, method, indices, reasons, stated)


def _outside(graph: Graph, prefix: str = "") -> Iterator[tuple[str, Graph]]:
    yield prefix, graph
    for name, subgraph in graph.subgraphs.items():
        if subgraph.lowered is None:
            yield from _outside(subgraph, f"{prefix}{name}/")


def _reasons_by_id(timeline: Timeline, round_: Step) -> dict[int, Reason]:
    reasons = {}
    for step in timeline.children(round_.index):
        if step.kind != "tagging" or step.after is None:
            continue
        words: dict[str, dict[str, None]] = {}
        for refusal in step.refusals:
            words.setdefault(refusal.node, {})[refusal.reason] = None
        seen = {verdict.node: verdict.reason for verdict in step.verdicts}
        for prefix, level in _outside(step.after):
            for id_, name in names_by_id(level).items():
                own = "; ".join(_true_reason(w, level, name) for w in words.get(prefix + name, ()))
                reasons[id_] = own or seen.get(prefix + name, NO_REASON), bool(own)
    return reasons


def _true_reason(words: str, graph: Graph, name: str) -> str:
    """Some reasons blame the dtype of an operand that has another fault."""
    node = graph.by_name[name]
    operands = map(graph.by_name.get, node.inputs) if words in _TYPE_REFUSALS else ()
    for type_ in (operand.type for operand in operands if operand):
        shape = type_.shape if isinstance(type_, TensorType) else ()
        if str(type_).startswith("Sym"):
            return "a size is symbolic (inferred)"
        if any(re.search(r"\bu\d", str(size)) for size in shape):
            return "a size depends on data (inferred)"
        if 0 in shape:
            return "a tensor is empty (inferred)"
    return words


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
