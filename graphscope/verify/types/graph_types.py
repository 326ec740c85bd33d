"""The inferred types of a whole snapshot, worked out only where something is new."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from torch import fx

from graphscope.analysis.blame.search import Fault
from graphscope.analysis.operators import results
from graphscope.analysis.quant import quant_op
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of
from graphscope.capture.snapshot.weights import attribute
from graphscope.execute.meta import FOLDED_QUANTIZATION
from graphscope.model import Graph, Node, Plain, Ref, TensorType, TupleType, ValueType
from graphscope.verify.types.inference import infer


class Typer:
    """Remembers each answer by snapshot, by node, and by operator, literals and input types."""

    def __init__(self) -> None:
        self.stale: dict[Graph, list[Fault]] = {}
        """For each level that has any stale types."""
        self.outputs: dict[Graph | None, tuple[ValueType | None, ...]] = {}
        """For each graph with an output that has not the type that it states."""
        self._graphs: set[Graph] = set()
        self._nodes: dict[Node, tuple[list[Any], ValueType | None]] = {}
        self._twins: dict[Any, tuple[list[Any], ValueType | None]] = {}
        self._calls: dict[tuple[Any, ...], ValueType | None] = {}
        self._trusting = False

    def learn(self, graph: Graph, live: LiveGraph | None) -> None:
        """`graph` is the snapshot of `live` as it is now; without one, nothing new is inferred."""
        if graph not in self._graphs:
            self._graphs.add(graph)
            self._scan(graph, live)

    def trust(self, graph: Graph) -> None:
        """Learns from a graph that torch has just traced, and so has inferred every type of."""
        self._trusting = True
        try:
            self.learn(graph, None)
        finally:
            self._trusting = False

    def _scan(self, graph: Graph, live_graph: LiveGraph | None) -> None:
        live = cache(
            lambda: {node.name: node for node in live_graph.graph.nodes} if live_graph else {}
        )
        true: dict[str, ValueType | None] = {}
        wrong: dict[str, ValueType | None] = {}
        for node in graph.nodes:
            found = node.type
            if node.op == "call_function":
                inputs = list(map(true.get, node.operands))
                memo = self._nodes.get(node)
                if memo is None or memo[0] != inputs:
                    memo = self._nodes[node] = self._recalled(node, inputs, live)
                found = memo[1]
            elif found is None and node.constant:
                found = node.constant.type
            true[node.name] = found
            if found is node.type or node.type is None or str(found) == str(node.type):
                continue
            # A node that follows from the stale type of its input only repeats that fault.
            stated = [wrong.get(name, true.get(name)) for name in node.operands]
            if str(self._gives(node, stated, live)) != str(node.type):
                self.stale.setdefault(graph, []).append(_stale(node, found))
            wrong[node.name] = node.type
        for name, subgraph in graph.subgraphs.items():
            inner = live_graph_of(attribute(live_graph.module, name)[0]) if live_graph else None
            self.learn(subgraph, inner)
        if outputs := _outputs(graph, true):
            self.outputs[graph] = outputs

    def _recalled(
        self, node: Node, inputs: list[Any], live: Callable[[], Mapping[str, fx.Node]]
    ) -> tuple[list[Any], ValueType | None]:
        """Most new nodes differ from an earlier one in their meta alone."""
        # `_nodes` keeps each node alive, so that the ids of its parts stay theirs.
        parts = id(node.operator), id(node.args), id(node.type)
        key = node.target, parts, repr(node.kwargs) if node.kwargs else None
        memo = self._twins.get(key)
        if memo is None or memo[0] != inputs:
            memo = self._twins[key] = inputs, self._gives(node, inputs, live)
        return memo

    def _gives(
        self, node: Node, inputs: list[Any], live: Callable[[], Mapping[str, fx.Node]]
    ) -> ValueType | None:
        if node.operator is None or None in inputs:
            return node.type
        if node.operator.name == "operator.getitem":
            return _item(node, inputs[0]) if inputs else node.type
        if node.operator.dialect not in ("aten", "edge", "backend"):
            return node.type
        # Scales and zero points differ at every node and have no say in a type.
        literals = _literals((node.args, node.kwargs), numbers=not _per_tensor_quant(node))
        key = (node.target, literals, _bare(node.type), *map(_bare, inputs))
        if self._trusting:
            return self._calls.setdefault(key, node.type)
        if key not in self._calls:
            if node.name not in live():
                return node.type
            types = dict(zip(node.operands, inputs, strict=True))
            self._calls[key] = infer(live()[node.name], types, node.type)
        return self._calls[key]


def _stale(node: Node, found: ValueType | None) -> Fault:
    stated = node.type
    conventional = any(node.meta.get(key) for key in FOLDED_QUANTIZATION)
    if isinstance(stated, TensorType) and isinstance(found, TensorType):
        permuted = stated.dtype == found.dtype and Counter(stated.shape) == Counter(found.shape)
        conventional |= permuted
    text = f"says {stated}, but {node.target} gives {found}"
    return Fault(text, (node.name,), text, "note" if conventional else "warning")


def _bare(known: Any) -> Any:
    return replace(known, dim_order=None) if getattr(known, "dim_order", None) else known


def _per_tensor_quant(node: Node) -> bool:
    return "_per_tensor" in node.target and quant_op(node) is not None


def _literals(value: Plain, *, numbers: bool) -> Any:
    if isinstance(value, Ref):
        return Ref
    if isinstance(value, tuple):
        return tuple([_literals(item, numbers=numbers) for item in value])
    if isinstance(value, dict):
        return tuple([(key, _literals(item, numbers=numbers)) for key, item in value.items()])
    if isinstance(value, int | float):
        return type(value), value if numbers else None
    return value


def _item(node: Node, whole: ValueType) -> ValueType | None:
    index = node.args[-1]
    if isinstance(whole, TupleType) and type(index) is int and 0 <= index < len(whole.items):
        item = whole.items[index]
        if node.type is None or (type(item) is type(node.type) and _is_static(item, node.type)):
            return item
    return node.type


def _is_static(*types: Any) -> bool:
    """Two traces may name one symbolic size differently."""
    return all(type(size) is int for each in types for size in getattr(each, "shape", ("",)))


def _outputs(graph: Graph, true: Mapping[str, ValueType | None]) -> tuple[ValueType | None, ...]:
    nodes = [graph.by_name.get(leaf) if isinstance(leaf, Ref) else None for leaf in results(graph)]
    found = tuple(true[node.name] if node else None for node in nodes)
    agree = all(str(node and node.type) == str(t) for node, t in zip(nodes, found, strict=True))
    return () if agree else found
