"""Moves the nodes of each inferred delegate into a subgraph, as `to_backend` did."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter

from graphscope.formats.exported.program import CALL_DELEGATE, GETITEM
from graphscope.model import FrozenDict, Graph, Lowered, Node, Operator, Ref, TupleType

Placed = tuple[Node, int]
"""A node with its id."""


class Fusion:
    def __init__(self, ids: Iterator[int], lineage: dict[int, tuple[int, ...]]) -> None:
        self._ids, self._lineage = ids, lineage

    def fused(self, graph: Graph, members: Mapping[str, int], backends: Sequence[str]) -> Graph:
        """`members` gives the position in `backends` of each delegated node's delegate."""
        ids = {node.name: id_ for node, id_ in zip(graph.nodes, graph.ids, strict=True)}
        taken = {*graph.by_name, *graph.subgraphs}
        names = [_unused(f"lowered_module_{n}", taken) for n in range(len(backends))]
        placed: list[Placed] = []
        delegates: dict[str, Graph] = {}
        for unit in _units_in_order(graph, members):
            if (position := members.get(unit[0].name)) is None:
                placed.append((unit[0], ids[unit[0].name]))
                continue
            inner, results = self._delegate(graph, unit, ids, Lowered(backends[position]))
            delegates[names[position]] = inner
            call = _unused(f"executorch_call_delegate_{position}".removesuffix("_0"), taken)
            placed += self._call(names[position], call, inner, results, ids)
        left = {node.target for node, _ in placed if node.op == "get_attr"}
        branches = {name: branch for name, branch in graph.subgraphs.items() if name in left}
        result = _with_nodes(replace(graph, subgraphs=FrozenDict(branches | delegates)), placed)
        unseen = zip(names, map(Lowered, backends), strict=True)
        return self.with_empty(result, {n: lowered for n, lowered in unseen if n not in delegates})

    def with_empty(self, graph: Graph, delegates: Mapping[str, Lowered]) -> Graph:
        """Adds delegates of which it is known only that they exist."""
        if not delegates:
            return graph
        taken = set(graph.by_name)
        added = [self._new(Node(_unused(name, taken), "get_attr", name)) for name in delegates]
        *placed, output = zip(graph.nodes, graph.ids, strict=True)
        subgraphs = dict(graph.subgraphs)
        for name, lowered in delegates.items():
            nothing = self._new(Node("output", "output", "output", ((),)))
            subgraphs[name] = _with_nodes(Graph((), lowered=lowered), [nothing])
        return _with_nodes(
            replace(graph, subgraphs=FrozenDict(subgraphs)), [*placed, *added, output]
        )

    def _delegate(
        self, graph: Graph, nodes: list[Node], ids: Mapping[str, int], lowered: Lowered
    ) -> tuple[Graph, list[Node]]:
        """Its graph, and those of its nodes that are read outside it."""
        inside = {node.name for node in nodes}
        read = dict.fromkeys(name for node in nodes for name in node.inputs if name not in inside)
        inputs = [graph.by_name[name] for name in read]
        results = [node for node in nodes if not inside.issuperset(graph.users[node.name])]
        placed = [
            self._new(Node(n.name, "placeholder", n.name, type=n.type, constant=n.constant))
            for n in inputs
        ]
        placed += [(node, ids[node.name]) for node in nodes]
        returned = tuple(Ref(node.name) for node in results)
        output = Node(_unused("output", {*inside, *read}), "output", "output", (returned,))
        return _with_nodes(Graph((), lowered=lowered), [*placed, self._new(output)]), results

    def _call(
        self, attribute: str, name: str, inner: Graph, results: list[Node], ids: Mapping[str, int]
    ) -> Iterator[Placed]:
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

    def _new(self, node: Node, *parents: int) -> Placed:
        id_ = next(self._ids)
        if parents:
            self._lineage[id_] = parents
        return node, id_


def _units_in_order(graph: Graph, members: Mapping[str, int]) -> list[list[Node]]:
    """Each delegate's nodes together and each other node alone, as near their order as can be."""
    units: dict[int, list[Node]] = {}
    starts: dict[int | str, int] = {}
    unit_of: dict[str, int] = {}
    order: TopologicalSorter[int] = TopologicalSorter()
    for position, node in enumerate(graph.nodes):
        unit = unit_of[node.name] = starts.setdefault(members.get(node.name, node.name), position)
        units.setdefault(unit, []).append(node)
        order.add(unit, *({unit_of[name] for name in node.inputs} - {unit}))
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


def _with_nodes(graph: Graph, placed: Sequence[Placed]) -> Graph:
    return replace(graph, nodes=tuple(n for n, _ in placed), ids=tuple(id_ for _, id_ in placed))


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    taken.add(name)
    return name
