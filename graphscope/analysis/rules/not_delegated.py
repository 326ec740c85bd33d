"""The rule `not-delegated`: what a partitioner left outside, where that is likely to cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, TypeAlias

from graphscope.analysis.facts import delegation
from graphscope.analysis.facts.delegation import NO_REASON, NOT_THERE, LeftOut
from graphscope.analysis.operators import delegates_in, family, is_delegate_call, is_operator
from graphscope.analysis.programs import part
from graphscope.analysis.quant import quant_op
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed, who
from graphscope.model import Finding, Graph, Node, Severity, Step

Cost: TypeAlias = Literal["quantized", "heavy", "splits"]
HEAVY = frozenset(
    {
        "addbmm", "addmm", "baddbmm", "bmm", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
        "conv_transpose2d", "conv_transpose3d", "convolution", "einsum", "gru", "linear", "lstm",
        "matmul", "mm", "scaled_dot_product_attention",
    }
)  # fmt: skip
PHRASES: dict[Cost, str] = {
    "quantized": "outside its delegates, although quantized",
    "heavy": "outside its delegates, although costly to compute",
    "splits": "between two delegates",
}


@dataclass(frozen=True, slots=True)
class Turn:
    """One method's share of a round."""

    round: Step
    tagging: Step
    took: bool


def not_delegated(timeline: Timeline) -> Iterator[Finding]:
    turns = list(_turns(timeline))
    yield from (_took_nothing(timeline, turn, turns) for turn in turns if not turn.took)
    between = cache(delegation.between_delegates)
    groups: dict[tuple[int, Cost, Severity, str], list[LeftOut]] = defaultdict(list)
    for row in delegation.not_delegated(timeline):
        after = timeline.steps[row.step].after
        located = after.locate(row.path) if after else None
        if located is None or not row.rounds or _is_glue(row.node):
            continue
        graph, node = located
        if _is_quantized(graph, node):
            groups[row.step, "quantized", "warning", node.target].append(row)
        elif family(node) in HEAVY:
            groups[row.step, "heavy", "warning", node.target].append(row)
        elif node.name in between(graph):
            # The backend knows this operator, and nothing else keeps the two delegates apart.
            if any(row.stated) and _is_alone(graph, node):
                groups[row.step, "splits", "warning", node.target].append(row)
            else:
                groups[row.step, "splits", "note", ""].append(row)
    for (index, cost, severity, _), rows in groups.items():
        subject = who(timeline, timeline.steps[index])
        targets = list(dict.fromkeys(row.node.target for row in rows))
        message = f"{subject} left {_ops(rows)} {PHRASES[cost]}. "
        message += f"They call {listed(targets)}. " if len(targets) > 1 else ""
        message += _explained(timeline, rows)
        yield Finding(NOT_DELEGATED.name, severity, index, tuple(row.path for row in rows), message)


def _turns(timeline: Timeline) -> Iterator[Turn]:
    for step in timeline.steps:
        if (
            step.kind == "tagging"
            and step.parent is not None
            and timeline.steps[step.parent].delegates
        ):
            round_ = timeline.steps[step.parent]
            before, after = (part(graph, step.method)[1] for graph in (round_.before, round_.after))
            if before and after and not round_.error and any(map(is_operator, before.nodes)):
                yield Turn(round_, step, len(delegates_in(after)) > len(delegates_in(before)))


def _took_nothing(timeline: Timeline, turn: Turn, turns: Sequence[Turn]) -> Finding:
    prefix, graph = part(turn.round.after, turn.tagging.method)
    refusals = [
        refusal
        for refusal in turn.tagging.refusals
        if graph and (found := graph.locate(refusal.node)) and not _is_glue(found[1])
    ]
    # Partitioners are often listed in case they apply, the most specific first.
    pairs = (sorted((turn.tagging.index, other.tagging.index)) for other in turns if other.took)
    others = any(timeline.follows(later, earlier) for earlier, later in pairs)
    nodes = tuple(dict.fromkeys(prefix + refusal.node for refusal in refusals))
    reasons = list(dict.fromkeys(refusal.reason for refusal in refusals))
    method = f" of method {turn.tagging.method}" if prefix else ""
    number = f" in round {turn.tagging.round}" if turn.tagging.round else ""
    refused = f"It refused {listed(nodes)}. " if nodes else ""
    message = f"{turn.tagging.name} delegated nothing{method}{number}. {refused}{_quoted(reasons)}"
    return Finding(
        NOT_DELEGATED.name, "note" if others else "warning", turn.round.index, nodes, message
    )


def _is_glue(node: Node) -> bool:
    """What stands at the edge of a delegate in any lowering."""
    return node.operator is None or quant_op(node) is not None or family(node) == "getitem"


def _is_quantized(graph: Graph, node: Node) -> bool:
    """Whether it reads a dequantize and is read by a quantize; for a heavy op, the first."""
    inputs = [graph.by_name[name] for name in node.inputs if name in graph.by_name]
    if not any(quant_op(each) == "dequantize" for each in inputs):
        return False
    users = [graph.by_name[name] for name in graph.users[node.name]]
    users += [
        graph.by_name[n] for u in users if family(u) == "getitem" for n in graph.users[u.name]
    ]
    return family(node) in HEAVY or any(quant_op(user) == "quantize" for user in users)


def _is_alone(graph: Graph, node: Node) -> bool:
    """Whether all that it computes with comes from delegates or inputs, and goes to them."""
    seen, queue = {node.name}, [node]
    for each in queue:
        for name in (*each.inputs, *graph.users[each.name]):
            other = graph.by_name.get(name)
            if name in seen or other is None or other.operator is None or is_delegate_call(other):
                continue
            if not _is_glue(other):
                return False
            seen.add(name)
            queue.append(other)
    return True


def _ops(rows: Sequence[LeftOut]) -> str:
    if len(rows) == 1:
        return f"{rows[0].path} ({rows[0].node.target})"
    target, *others = {row.node.target for row in rows}
    return f"{len(rows)} ops" + ("" if others else f" ({target})")


def _explained(timeline: Timeline, rows: Sequence[LeftOut]) -> str:
    """The last round's reason, or else the latest one before, with the round that gave it."""
    for back, index in enumerate(reversed(rows[0].rounds), 1):
        given = {row.path: row.reasons[-back] for row in rows if row.stated[-back]}
        if given:
            step, reasons = timeline.steps[index], list(dict.fromkeys(given.values()))
            where = f" in round {step.round} by {step.name}" if back > 1 else ""
            if len({row.node.target for row in rows}) > 1:
                where, reasons = f"{where} for {next(iter(given))}", reasons[:1]
            return ("It gave no reason. " if back > 1 else "") + _quoted(reasons, where)
    seen = {row.reasons[-1] for row in rows} - {NO_REASON, NOT_THERE}
    return f"It gave no reason; {'; or '.join(sorted(seen))}." if seen else _quoted(())


def _quoted(reasons: Sequence[str], where: str = "") -> str:
    if not reasons:
        return "No reason given."
    which = "The reason" if len(reasons) == 1 else f"One of {len(reasons)} reasons"
    return f'{which} given{where} was "{reasons[0].rstrip(".")}".'


NOT_DELEGATED = Rule(
    name="not-delegated",
    test=not_delegated,
    manual="findings.md#not-delegated",
    advice="Rewrite the op in a form that the backend takes, or add a partitioner for it.",
    can_cause_exception=False,
    found_when_healthy=True,
)
