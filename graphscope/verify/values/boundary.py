"""Finds the real values that cross into a delegate, from the graph that it was cut out of."""

from typing import Any, TypeAlias

from graphscope.execute.copies import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Graph
from graphscope.verify.rounding.replay import node_values
from graphscope.verify.values.methods import State

Values: TypeAlias = dict[str, list[Any]]


def boundary_inputs(delegate: State, outer: State, values: Values) -> Inputs | str | None:
    """The inputs, or why they are unknown; None if the delegate is no part of `outer`.

    An input has the value that its first reader read in the same place outside. `values` keeps
    those of `outer` for its other delegates.
    """
    inner = delegate.snapshot
    if isinstance(delegate.graph, str) or not (source := _origin(inner, outer.snapshot)):
        return None
    prefix, level, names = source
    paths = []
    for op in delegate.graph.inputs:
        outside = op.name
        if reader := next((user for user in inner.users[op.name] if user in names), None):
            position = inner.by_name[reader].operands.index(op.name)
            outside = level.by_name[names[reader]].operands[position]
        paths.append(prefix + outside)
    try:
        if not values.keys() >= set(paths):
            ran = outer.result()
            values |= node_values(ran, _worth_keeping(ran.graph) | set(paths))[0]
    except UnrunnableError as error:
        return f"the delegate's inputs are unknown: {error}"
    if missing := [path for path in paths if path not in values]:
        return f"the inputs do not reach the delegate's input {missing[0]}"
    return Inputs(tuple(values[path][0] for path in paths), {})


def _worth_keeping(graph: RunnableGraph) -> set[str]:
    """All paths but those of large weights' transposes and the like, which are as large."""
    varying, large = set[int](), set[int]()
    for index, op in enumerate(graph.ops):
        if op.kind == "input" or not varying.isdisjoint(op.reads):
            varying.add(index)
        elif not (graph.borrowed.keys().isdisjoint(op.weights) and large.isdisjoint(op.reads)):
            large.add(index)
    return {prefix + op.name for prefix, _, op in graph.walk()} - {graph.ops[i].name for i in large}


def _origin(delegate: Graph, outer: Graph) -> tuple[str, Graph, dict[str, str]] | None:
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
