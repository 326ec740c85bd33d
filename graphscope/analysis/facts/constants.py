"""The weights, buffers and lifted tensors of a recording's last graph."""

from collections import defaultdict
from dataclasses import dataclass

from graphscope.analysis.facts.delegation import delegate_key
from graphscope.analysis.timeline import Timeline
from graphscope.model import Constant


@dataclass(frozen=True, slots=True)
class HeldConstant:
    step: int
    """`path` is in this step's `after`."""
    path: str
    constant: Constant
    readers: tuple[str, ...]
    shared_with: tuple[str, ...]
    """The paths of the other constants on the same storage."""
    delegate: str | None
    """The key of the delegate that took it."""


def constants(timeline: Timeline) -> tuple[HeldConstant, ...]:
    step = next((step for step in reversed(timeline.children(None)) if step.after), None)
    if step is None or step.after is None:
        return ()
    # An ETRecord does not say which weights a delegate took: they stay outside, and are passed in.
    held = [
        (prefix, level, node, node.constant)
        for prefix, level in step.after.graphs()
        for node in level.nodes
        if node.constant
        and not (
            prefix
            and level.lowered
            and level.lowered.size is None
            and level.signature is None
            and node.op == "placeholder"
        )
    ]
    by_storage = defaultdict(list)
    for prefix, _, node, constant in held:
        if constant.storage is not None:
            by_storage[constant.storage].append(prefix + node.name)
    delegates = [prefix for prefix, level in step.after.graphs() if prefix and level.lowered]
    rows = []
    for prefix, level, node, constant in held:
        path = prefix + node.name
        sharers = () if constant.storage is None else by_storage[constant.storage]
        owner = prefix if level.lowered else next(filter(prefix.startswith, delegates), None)
        rows.append(
            HeldConstant(
                step.index,
                path,
                constant,
                tuple(prefix + user for user in level.users[node.name]),
                tuple(other for other in sharers if other != path),
                delegate_key(step, owner) if owner else None,
            )
        )
    return tuple(rows)
