"""Finds the real values that cross into a delegate, from the graph that it was cut out of."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Graph, Node
from graphscope.verify.values.kept_values import first_values
from graphscope.verify.values.state import Boundary, State


@dataclass(frozen=True, eq=False)
class _Source:
    """The graph, or the branch, that a delegate's ops come from."""

    prefix: str
    level: Graph
    names: Mapping[str, str]
    """For each of the delegate's ops, its name there."""


def boundary_inputs(delegate: State, outer: State, values: dict[str, Any]) -> Inputs | str | None:
    """The inputs, or why they are unknown; None if the delegate is no part of `outer`.

    `values` keeps those of the nodes of `outer`, for its other delegates. The delegate is told
    where its inputs come from, if there are other calls to find them for.
    """
    if isinstance(delegate.graph, str):
        return None
    source = _find_source(delegate.snapshot, outer.snapshot)
    if source is None:
        return None
    paths = [_path_outside(op.name, delegate.snapshot, source) for op in delegate.graph.inputs]
    if any(path not in values for path in paths):
        try:
            ran = outer.result()
            values |= first_values(ran, _worth_keeping(ran.graph) | set(paths))
        except UnrunnableError as error:
            return f"the delegate's inputs are unknown: {error.reason}"
    for path in paths:
        if path not in values:
            return f"the inputs do not reach the delegate's input {path}"
    if outer.method.other_calls:
        delegate.method.boundary = Boundary(outer, paths)
    assert isinstance(outer.inputs, Inputs)
    return Inputs(tuple(values[path] for path in paths), {}, outer.inputs.name)


def _path_outside(name: str, delegate: Graph, source: _Source) -> str:
    """An input has the value that its first reader read in the same place outside."""
    for reader in delegate.users[name]:
        if reader in source.names:
            position = delegate.by_name[reader].operands.index(name)
            return source.prefix + source.level.by_name[source.names[reader]].operands[position]
    return source.prefix + name


def _worth_keeping(graph: RunnableGraph) -> set[str]:
    """All paths but those of large weights' transposes and the like, which are as large."""
    varying: set[int] = set()
    large: set[int] = set()
    for index, op in enumerate(graph.ops):
        if op.kind == "input" or not varying.isdisjoint(op.reads):
            varying.add(index)
        elif any(weight.borrowed for weight in op.weights) or not large.isdisjoint(op.reads):
            large.add(index)
    return graph.by_path.keys() - {graph.ops[index].name for index in large}


def _find_source(delegate: Graph, outer: Graph) -> _Source | None:
    """The ops are sought by their ids first, and then by their names."""
    calls = [node for node in delegate.nodes if node.op == "call_function"]
    if not calls:
        return None
    levels = [(prefix, level) for prefix, level in outer.graphs() if level.lowered is None]
    same_names = {node.name: node.name for node in calls}
    candidates = [_Source(prefix, level, _names_by_id(delegate, level)) for prefix, level in levels]
    candidates += [_Source(prefix, level, same_names) for prefix, level in levels]
    for source in candidates:
        if all(_has_twin(node, source) for node in calls):
            return source
    return None


def _names_by_id(delegate: Graph, level: Graph) -> dict[str, str]:
    outside = dict(zip(level.ids, level.nodes, strict=False))
    names = {}
    for id_, node in zip(delegate.ids, delegate.nodes, strict=False):
        if node.op == "call_function" and id_ in outside:
            names[node.name] = outside[id_].name
    return names


def _has_twin(node: Node, source: _Source) -> bool:
    twin = source.level.by_name.get(source.names.get(node.name, ""))
    if twin is None:
        return False
    return twin.target == node.target and len(twin.operands) == len(node.operands)
