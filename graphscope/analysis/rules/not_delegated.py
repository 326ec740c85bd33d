"""The rule `not-delegated`: what a partitioner left outside, where that is likely to cost."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.facts import delegation
from graphscope.analysis.facts.delegation import LeftOut
from graphscope.analysis.facts.reasons import NO_REASON, NOT_THERE
from graphscope.analysis.operators import (
    delegates_in,
    family,
    is_delegate_call,
    is_operator,
    users_of,
)
from graphscope.analysis.programs import may_share, part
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


class Concern(NamedTuple):
    """What the ops of one finding have in common."""

    step: int
    method: str
    cost: Cost
    severity: Severity
    target: str | None
    """None where ops of any kind are one finding."""


def not_delegated(timeline: Timeline) -> Iterator[Finding]:
    turns = list(_turns(timeline))
    for turn in turns:
        if not turn.took:
            yield _took_nothing(timeline, turn, turns)
    between_delegates = cache(delegation.between_delegates)
    groups: dict[Concern, list[LeftOut]] = defaultdict(list)
    for row in delegation.not_delegated(timeline):
        if concern := _concern(timeline, row, between_delegates):
            groups[concern].append(row)
    for concern, rows in groups.items():
        yield _left_out(timeline, concern, rows)


def _concern(
    timeline: Timeline, row: LeftOut, between_delegates: Callable[[Graph], Container[str]]
) -> Concern | None:
    """None for an op that costs little where it is."""
    after = timeline.steps[row.step].after
    located = after.locate(row.path) if after else None
    if located is None or not row.rounds or _is_glue(row.node):
        return None
    if not _had_a_partitioner(timeline, row):
        return None
    graph, node = located
    if _is_quantized(graph, node):
        return Concern(row.step, row.method, "quantized", "warning", node.target)
    if family(node) in HEAVY:
        return Concern(row.step, row.method, "heavy", "warning", node.target)
    if node.name not in between_delegates(graph):
        return None
    # The backend knows this operator, and nothing else separates the two delegates.
    if any(row.stated) and _is_alone(graph, node):
        return Concern(row.step, row.method, "splits", "warning", node.target)
    return Concern(row.step, row.method, "splits", "note", None)


def _only_splits(timeline: Timeline, finding: Finding) -> bool:
    """Such an op goes from a note to a warning when a neighbour is delegated, and is no worse."""
    after = timeline.steps[finding.step].after
    between_delegates = cache(delegation.between_delegates)
    for path in finding.nodes:
        located = after.locate(path) if after else None
        if located is None:
            return False
        graph, node = located
        is_costly = _is_quantized(graph, node) or family(node) in HEAVY
        if is_costly or node.name not in between_delegates(graph):
            return False
    return bool(finding.nodes)


def _had_a_partitioner(timeline: Timeline, row: LeftOut) -> bool:
    """A round over several methods may have been given no partitioner for one of them."""
    parts = (step for index in row.rounds for step in timeline.children(index))
    taggings = [step for step in parts if step.kind == "tagging"]
    return not taggings or any(may_share(step.method, row.method) for step in taggings)


def _left_out(timeline: Timeline, concern: Concern, rows: Sequence[LeftOut]) -> Finding:
    round_ = timeline.steps[concern.step]
    ops = _ops(rows)
    if len(rows) > 1 and round_.after and round_.after.methods:
        ops += f" of method {concern.method}"
    sentences = [f"{who(timeline, round_)} left {ops} {PHRASES[concern.cost]}."]
    targets = _targets(rows)
    if len(targets) > 1:
        sentences.append(f"They call {listed(targets)}.")
    sentences.append(_explained(timeline, rows))
    nodes = tuple(row.path for row in rows)
    return Finding(NOT_DELEGATED.name, concern.severity, concern.step, nodes, " ".join(sentences))


def _turns(timeline: Timeline) -> Iterator[Turn]:
    for step in timeline.steps:
        if step.kind != "tagging" or step.parent is None:
            continue
        round_ = timeline.steps[step.parent]
        if not round_.delegates or round_.error:
            continue
        before = part(round_.before, step.method).graph
        after = part(round_.after, step.method).graph
        if before and after and any(is_operator(node) for node in before.nodes):
            yield Turn(round_, step, took=len(delegates_in(after)) > len(delegates_in(before)))


def _took_nothing(timeline: Timeline, turn: Turn, turns: Sequence[Turn]) -> Finding:
    tagging = turn.tagging
    prefix, graph = part(turn.round.after, tagging.method)
    refusals = []
    for refusal in tagging.refusals:
        node = graph.node_at(refusal.node) if graph else None
        if node and not _is_glue(node):
            refusals.append(refusal)
    nodes = tuple(dict.fromkeys(prefix + refusal.node for refusal in refusals))
    reasons = list(dict.fromkeys(refusal.reason for refusal in refusals))

    method = f" of method {tagging.method}" if prefix else ""
    number = f" in round {tagging.round}" if tagging.round else ""
    refused = f"It refused {listed(nodes)}. " if nodes else ""
    message = f"{tagging.name} delegated nothing{method}{number}. {refused}{_quoted(reasons)}"
    # Partitioners are often listed in case they apply, the most specific first.
    another_took = any(other.took and _on_one_program(timeline, turn, other) for other in turns)
    severity: Severity = "note" if another_took else "warning"
    return Finding(NOT_DELEGATED.name, severity, turn.round.index, nodes, message)


def _on_one_program(timeline: Timeline, first: Turn, second: Turn) -> bool:
    earlier, later = sorted((first.tagging.index, second.tagging.index))
    return timeline.follows(later, earlier)


def _is_glue(node: Node) -> bool:
    """What stands at the edge of a delegate in any lowering."""
    return node.operator is None or quant_op(node) is not None or family(node) == "getitem"


def _is_quantized(graph: Graph, node: Node) -> bool:
    """Whether it reads a dequantize and is read by a quantize; for a heavy op, the first."""
    inputs = [graph.by_name[name] for name in node.inputs if name in graph.by_name]
    if not any(quant_op(source) == "dequantize" for source in inputs):
        return False
    if family(node) in HEAVY:
        return True
    for user in users_of(graph, node):
        readers = users_of(graph, user) if family(user) == "getitem" else [user]
        if any(quant_op(reader) == "quantize" for reader in readers):
            return True
    return False


def _is_alone(graph: Graph, node: Node) -> bool:
    """Whether all that it computes with comes from delegates or inputs, and goes to them."""
    seen = {node.name}
    queue = [node]
    for current in queue:
        for name in (*current.inputs, *graph.users[current.name]):
            other = graph.by_name.get(name)
            if name in seen or other is None or other.operator is None or is_delegate_call(other):
                continue
            if not _is_glue(other):
                return False
            seen.add(name)
            queue.append(other)
    return True


def _targets(rows: Sequence[LeftOut]) -> list[str]:
    return list(dict.fromkeys(row.node.target for row in rows))


def _ops(rows: Sequence[LeftOut]) -> str:
    targets = _targets(rows)
    if len(rows) == 1:
        return f"{rows[0].path} ({targets[0]})"
    if len(targets) == 1:
        return f"{len(rows)} ops ({targets[0]})"
    return f"{len(rows)} ops"


def _explained(timeline: Timeline, rows: Sequence[LeftOut]) -> str:
    """The last round's reason, or else the latest one before, with the round that gave it."""
    for from_end, index in enumerate(reversed(rows[0].rounds), 1):
        explained = [row for row in rows if row.stated[-from_end]]
        if not explained:
            continue
        reasons = list(dict.fromkeys(row.reasons[-from_end] for row in explained))
        opening = ""
        where = ""
        if from_end > 1:
            round_ = timeline.steps[index]
            opening = "It gave no reason. "
            where = f" in round {round_.round} by {round_.name}"
        if len(_targets(rows)) > 1:
            where += f" for {explained[0].path}"
            reasons = reasons[:1]
        return opening + _quoted(reasons, where)
    if observed := {row.reasons[-1] for row in rows} - {NO_REASON, NOT_THERE}:
        return f"It gave no reason. What was seen: {'; or '.join(sorted(observed))}."
    return _quoted(())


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
    is_by_node=_only_splits,
)
