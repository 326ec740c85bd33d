"""Moves the nodes of each inferred delegate into a subgraph, as `to_backend` did."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import NamedTuple

from graphscope.formats.exported.program import CALL_DELEGATE, GETITEM
from graphscope.model import FrozenDict, Graph, Lowered, Node, Operator, Ref, TupleType


class _NodeWithId(NamedTuple):
    node: Node
    id: int


class Fusion:
    def __init__(self, ids: Iterator[int], lineage: dict[int, tuple[int, ...]]) -> None:
        self._ids = ids
        self._lineage = lineage

    def fused(self, graph: Graph, members: Mapping[str, int], backends: Sequence[str]) -> Graph:
        """`members` gives the position in `backends` of each delegated node's delegate."""
        ids = dict(zip(graph.names, graph.ids, strict=True))
        taken = {*graph.by_name, *graph.subgraphs}
        names = [_unused(f"lowered_module_{number}", taken) for number in range(len(backends))]
        nodes: list[_NodeWithId] = []
        delegates: dict[str, Graph] = {}
        for unit in _units_in_order(graph, members):
            first = unit[0]
            if first.name not in members:
                nodes.append(_NodeWithId(first, ids[first.name]))
                continue
            position = members[first.name]
            inner, results = self._delegate(graph, unit, ids, Lowered(backends[position]))
            delegates[names[position]] = inner
            suffix = f"_{position}" if position else ""
            call = _unused(f"executorch_call_delegate{suffix}", taken)
            nodes += self._call(names[position], call, inner, results, ids)
        still_named = {node.target for node, _ in nodes if node.op == "get_attr"}
        branches = {name: branch for name, branch in graph.subgraphs.items() if name in still_named}
        result = _with_nodes(replace(graph, subgraphs=FrozenDict(branches | delegates)), nodes)
        without_nodes = {
            name: Lowered(backend)
            for name, backend in zip(names, backends, strict=True)
            if name not in delegates
        }
        return self.with_empty(result, without_nodes)

    def with_empty(self, graph: Graph, delegates: Mapping[str, Lowered]) -> Graph:
        """Adds delegates of which it is known only that they exist."""
        if not delegates:
            return graph
        taken = set(graph.by_name)
        added = [self._new(Node(_unused(name, taken), "get_attr", name)) for name in delegates]
        *body, output = map(_NodeWithId, graph.nodes, graph.ids)
        subgraphs = dict(graph.subgraphs)
        for name, lowered in delegates.items():
            no_results = self._new(Node("output", "output", "output", ((),)))
            subgraphs[name] = _with_nodes(Graph((), lowered=lowered), [no_results])
        return _with_nodes(replace(graph, subgraphs=FrozenDict(subgraphs)), [*body, *added, output])

    def _delegate(
        self, graph: Graph, nodes: list[Node], ids: Mapping[str, int], lowered: Lowered
    ) -> tuple[Graph, list[Node]]:
        """Its graph, and those of its nodes that are read outside it."""
        inside = {node.name for node in nodes}
        read = dict.fromkeys(name for node in nodes for name in node.inputs if name not in inside)
        results = [node for node in nodes if not inside.issuperset(graph.users[node.name])]
        inner = []
        for outer in (graph.by_name[name] for name in read):
            name = outer.name
            placeholder = Node(name, "placeholder", name, type=outer.type, constant=outer.constant)
            inner.append(self._new(placeholder))
        inner += [_NodeWithId(node, ids[node.name]) for node in nodes]
        returned = tuple(Ref(node.name) for node in results)
        output = Node(_unused("output", {*inside, *read}), "output", "output", (returned,))
        inner.append(self._new(output))
        return _with_nodes(Graph((), lowered=lowered), inner), results

    def _call(
        self, attribute: str, name: str, inner: Graph, results: list[Node], ids: Mapping[str, int]
    ) -> Iterator[_NodeWithId]:
        """Each result keeps its name outside, so that its readers stay as they are."""
        yield self._new(Node(attribute, "get_attr", attribute))
        inputs = (Ref(node.name) for node in inner.nodes if node.op == "placeholder")
        call = Node(
            name,
            "call_function",
            CALL_DELEGATE,
            (Ref(attribute), *inputs),
            operator=Operator(CALL_DELEGATE, "higher_order"),
            type=TupleType(tuple(node.type for node in results)),
        )
        yield self._new(call, *(ids[node.name] for node in inner.nodes if node.operator))
        for index, node in enumerate(results):
            args = Ref(name), index
            item = Node(
                node.name, "call_function", GETITEM.name, args, operator=GETITEM, type=node.type
            )
            yield self._new(item, ids[node.name])

    def _new(self, node: Node, *parents: int) -> _NodeWithId:
        id_ = next(self._ids)
        if parents:
            self._lineage[id_] = parents
        return _NodeWithId(node, id_)


def _units_in_order(graph: Graph, members: Mapping[str, int]) -> list[list[Node]]:
    """Each delegate's nodes together and each other node alone, as near their order as can be."""
    # A unit is known by the position of its first node.
    units: dict[int, list[Node]] = {}
    unit_of_delegate: dict[int, int] = {}
    unit_of_node: dict[str, int] = {}
    order: TopologicalSorter[int] = TopologicalSorter()
    for position, node in enumerate(graph.nodes):
        unit = position
        if node.name in members:
            unit = unit_of_delegate.setdefault(members[node.name], position)
        unit_of_node[node.name] = unit
        units.setdefault(unit, []).append(node)
        needed = {unit_of_node[name] for name in node.inputs} - {unit}
        order.add(unit, *needed)
    order.prepare()
    ready: list[int] = []
    ordered = []
    while order.is_active():
        for unit in order.get_ready():
            heapq.heappush(ready, unit)
        unit = heapq.heappop(ready)
        ordered.append(units[unit])
        order.done(unit)
    return ordered


def _with_nodes(graph: Graph, nodes: Sequence[_NodeWithId]) -> Graph:
    ids = tuple(id_ for _, id_ in nodes)
    return replace(graph, nodes=tuple(node for node, _ in nodes), ids=ids)


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
