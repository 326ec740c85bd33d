"""Finds the real values that cross into a delegate, from the graph that it was cut out of."""

from collections.abc import Mapping, Sequence
from typing import Any

from graphscope.model import Graph
from graphscope.verify.run.copies import UnrunnableError
from graphscope.verify.run.inputs import Inputs


def origin(delegate: Graph, outer: Graph) -> tuple[str, Graph, dict[str, str]] | None:
    """The level of `outer` that holds the delegate's ops: its prefix, itself, and their names."""
    calls = [node for node in delegate.nodes if node.op == "call_function"]
    levels = [(prefix, level) for prefix, level in outer.graphs() if level.lowered is None]
    ids = dict(zip((node.name for node in delegate.nodes), delegate.ids, strict=False))
    for by_id in (True, False):
        for prefix, level in levels:
            own = dict(zip(level.ids, (node.name for node in level.nodes), strict=False))
            names = {n.name: own.get(ids.get(n.name, -1), "") if by_id else n.name for n in calls}
            twins = [level.by_name.get(names[node.name]) for node in calls]
            if calls and all(
                twin and twin.target == node.target and len(twin.operands) == len(node.operands)
                for node, twin in zip(calls, twins, strict=True)
            ):
                return prefix, level, names
    return None


def boundary_inputs(
    delegate: Graph,
    wanted: Sequence[str],
    source: tuple[str, Graph, dict[str, str]],
    values: Mapping[str, Sequence[Any]],
) -> Inputs:
    """A delegate's input has the value that its first reader read in the same place outside."""
    prefix, level, names = source
    found = []
    for name in wanted:
        reader = next((user for user in delegate.users[name] if user in names), None)
        outside = name
        if reader is not None:
            position = delegate.by_name[reader].operands.index(name)
            outside = level.by_name[names[reader]].operands[position]
        if not values.get(prefix + outside):
            raise UnrunnableError(f"the inputs do not reach the delegate's input {name}")
        found.append(values[prefix + outside][0])
    return Inputs(tuple(found), {})
