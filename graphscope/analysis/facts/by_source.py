"""What stayed outside the delegates, gathered by the line of the model that it comes from."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache

from graphscope.analysis.facts.delegation import LeftOut, between_delegates
from graphscope.analysis.facts.modules import innermost_module, source_of
from graphscope.analysis.facts.reasons import NO_REASON, NOT_THERE
from graphscope.analysis.facts.results import Owner
from graphscope.analysis.operators import is_delegate_call
from graphscope.analysis.timeline import Timeline
from graphscope.model import Graph, Node


@dataclass(frozen=True, slots=True)
class DelegationRow:
    """The ops of one source line that stay outside the delegates."""

    model: str | None
    method: str
    source: str | None
    modules: list[str]
    targets: list[str]
    nodes: list[str]
    """Paths in the `after` of `step`."""
    reasons: list[str]
    """The commonest first."""
    splits: int
    """How often these ops part two delegates."""
    step: int


def by_source(
    timeline: Timeline, owner: Owner, left_out: Sequence[LeftOut]
) -> tuple[DelegationRow, ...]:
    """The lines that part the most delegates come first."""
    groups: dict[Hashable, list[LeftOut]] = defaultdict(list)
    for op in left_out:
        groups[_line_or_operator(op.node)].append(op)
    calls_before = cache(_calls_before)
    rows = []
    for ops in groups.values():
        modules = (innermost_module(op.node) for op in ops)
        reasons = Counter(_last_reason(op) for op in ops)
        row = DelegationRow(
            model=owner.model,
            method=owner.method,
            source=source_of(ops[0].node),
            modules=list(dict.fromkeys(module for module in modules if module is not None)),
            targets=list(dict.fromkeys(op.node.target for op in ops)),
            nodes=[op.path for op in ops],
            reasons=[reason for reason, _ in reasons.most_common()],
            splits=_count_splits(timeline, ops, calls_before),
            step=ops[0].step,
        )
        rows.append(row)
    return tuple(sorted(rows, key=lambda row: (-row.splits, -len(row.nodes))))


def _line_or_operator(node: Node) -> Hashable:
    return (node.source.file, node.source.line) if node.source else node.target


def _last_reason(op: LeftOut) -> str:
    """The last that a partitioner gave, or else the last that says anything."""
    for reason, is_stated in zip(reversed(op.reasons), reversed(op.stated), strict=True):
        if is_stated:
            return reason
    seen = (reason for reason in reversed(op.reasons) if reason not in (NO_REASON, NOT_THERE))
    return next(seen, NO_REASON)


def _count_splits(
    timeline: Timeline, ops: Sequence[LeftOut], calls_before: Callable[[Graph], dict[str, int]]
) -> int:
    """Ops that stand between the same two delegates make one split."""
    splits = set()
    for op in ops:
        after = timeline.steps[op.step].after
        if after and (located := after.locate(op.path)):
            graph, node = located
            if node.name in calls_before(graph):
                splits.add((graph, calls_before(graph)[node.name]))
    return len(splits)


def _calls_before(graph: Graph) -> dict[str, int]:
    """For each node between two delegates, how many delegates have run before it."""
    between = between_delegates(graph)
    calls = 0
    found = {}
    for node in graph.nodes:
        if is_delegate_call(node):
            calls += 1
        if node.name in between:
            found[node.name] = calls
    return found
