"""Infers from an ETRecord's debug handles which nodes each delegate took."""

from collections import defaultdict
from typing import Any

from graphscope.formats import limits
from graphscope.formats.codecs import INTEGER, STRING, as_object, member
from graphscope.formats.errors import expected, reading
from graphscope.formats.exported.program import GETITEM
from graphscope.model import Graph, Node


def delegates_in(graph: Graph, handles: Any, backends: Any) -> tuple[dict[str, int], list[str]]:
    """Each delegated node's delegate, by its place among the calls; and the delegates' backends.

    Both maps are keyed by the number of an instruction.
    """
    with reading("'delegate_map'"):
        calls = _in_order(backends)
        limits.GRAPH_NODES.check(len(calls))
        names = [member(backends[call], "name", STRING.read) for call in calls]
    positions = {call: position for position, call in enumerate(calls)}
    by_handle = defaultdict(list)
    with reading("'debug_handle_map'"):
        for instruction in _in_order(handles):
            used = handles[instruction]
            if not isinstance(used, list):
                used = [used]
            for handle in used:
                by_handle[INTEGER.read(handle)].append(positions.get(instruction))
    return _members(graph, by_handle), names


def _members(graph: Graph, by_handle: dict[int, list[int | None]]) -> dict[str, int]:
    """`by_handle` has, for each use of a handle, the delegate's place, or None for an operator.

    The nodes that one operator was decomposed into share its handle, and may have been divided
    among delegates. They are then dealt out in the order in which they run.
    """
    sharing: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        handle = node.meta.get("debug_handle")
        if isinstance(handle, int):
            sharing[handle].append(node)
    members: dict[str, int] = {}
    for handle, nodes in sharing.items():
        owners = by_handle.get(handle, [])
        if len(nodes) > len(owners):
            # A view that is left outside needs no instruction, so its handle is not listed.
            not_views = [node for node in nodes if not node.target.startswith("aten.view")]
            if not_views:
                nodes = not_views
        if len(set(owners)) == 1:
            owners = owners[:1] * len(nodes)
        for node, owner in zip(nodes, owners, strict=False):
            if owner is not None:
                members[node.name] = owner
    return _runnable(graph, members)


def _runnable(graph: Graph, members: dict[str, int]) -> dict[str, int]:
    """Leaves outside each node that reads what is computed only after its delegate has run."""
    kept: dict[str, int] = {}
    # For each node, the first delegate that could read it.
    earliest: dict[str, int] = {}
    for node in graph.nodes:
        owner = members.get(node.name)
        if node.operator == GETITEM and node.operands:
            owner = kept.get(node.operands[0])
        ready = max((earliest[name] for name in node.operands), default=0)
        if owner is not None and owner >= ready:
            kept[node.name] = owner
            earliest[node.name] = owner
        else:
            # Outside, it can read a delegate's result only after that delegate has run.
            after_delegates = [kept[name] + 1 for name in node.operands if name in kept]
            earliest[node.name] = max([ready, *after_delegates])
    return kept


def _in_order(instructions: Any) -> list[str]:
    for key in as_object(instructions):
        if not (key.isdecimal() and len(key) < 19):
            raise expected("the number of an instruction", key)
    return sorted(instructions, key=int)
