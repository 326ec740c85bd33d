"""The inferred types of a whole snapshot, worked out only where something is new."""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from torch import fx

from graphscope.analysis.blame.search import Fault
from graphscope.analysis.operators import results
from graphscope.analysis.quant import quant_op
from graphscope.capture.snapshot.targets import LiveGraph, live_graph_of
from graphscope.capture.snapshot.weights import attribute
from graphscope.execute.meta import quant_keys
from graphscope.model import Graph, Node, Plain, Ref, TensorType, TupleType, ValueType
from graphscope.verify.types.inference import infer

Types: TypeAlias = list[ValueType | None]


class _Inferred(NamedTuple):
    inputs: Types
    result: ValueType | None


class _LiveNodes:
    """The live nodes of a graph by name. Most graphs never need them."""

    def __init__(self, live: LiveGraph | None) -> None:
        self._live = live

    @cached_property
    def by_name(self) -> dict[str, fx.Node]:
        if self._live is None:
            return {}
        return {node.name: node for node in self._live.graph.nodes}


class Typer:
    """Remembers each answer by snapshot, by node, and by operator, literals and input types."""

    def __init__(self) -> None:
        self.stale: dict[Graph, list[Fault]] = {}
        """For each level that has any stale types."""
        self.outputs: dict[Graph | None, tuple[ValueType | None, ...]] = {}
        """For each graph with an output that has not the type that it states."""
        self._graphs: set[Graph] = set()
        self._by_node: dict[Node, _Inferred] = {}
        self._by_parts: dict[Hashable, _Inferred] = {}
        self._by_call: dict[Hashable, ValueType | None] = {}
        self._trusting = False

    def learn(self, graph: Graph, live: LiveGraph | None) -> None:
        """`graph` is the snapshot of `live` as it is now; without one, nothing new is inferred."""
        if graph in self._graphs:
            return
        self._graphs.add(graph)
        true_types = self._scan(graph, _LiveNodes(live))
        for name, subgraph in graph.subgraphs.items():
            self.learn(subgraph, _live_subgraph(live, name))
        if outputs := _changed_outputs(graph, true_types):
            self.outputs[graph] = outputs

    def trust(self, graph: Graph) -> None:
        """Learns from a graph that torch has just traced, and so has inferred every type of."""
        self._trusting = True
        try:
            self.learn(graph, None)
        finally:
            self._trusting = False

    def _scan(self, graph: Graph, live: _LiveNodes) -> dict[str, ValueType | None]:
        """Gives the true type of each node of one level, and notes those that state another."""
        true_types: dict[str, ValueType | None] = {}
        stale_types: dict[str, ValueType | None] = {}
        for node in graph.nodes:
            found = node.type
            if node.op == "call_function":
                inputs = list(map(true_types.get, node.operands))
                known = self._by_node.get(node)
                if known is None or known.inputs != inputs:
                    known = self._by_node[node] = self._infer_new_node(node, inputs, live)
                found = known.result
            elif found is None and node.constant:
                found = node.constant.type
            true_types[node.name] = found
            if found is node.type or node.type is None or str(found) == str(node.type):
                continue
            # A node that follows from the stale type of its input only repeats that fault.
            stated = [stale_types.get(name, true_types.get(name)) for name in node.operands]
            if str(self._result(node, stated, live)) != str(node.type):
                self.stale.setdefault(graph, []).append(_stale(node, found))
            stale_types[node.name] = node.type
        return true_types

    def _infer_new_node(self, node: Node, inputs: Types, live: _LiveNodes) -> _Inferred:
        """Most new nodes differ from an earlier one in their meta alone, and share its parts."""
        # `_by_node` keeps each node alive, so that the ids of its parts stay theirs.
        kwargs = repr(node.kwargs) if node.kwargs else None
        key = node.target, id(node.operator), id(node.args), id(node.type), kwargs
        known = self._by_parts.get(key)
        if known is None or known.inputs != inputs:
            known = self._by_parts[key] = _Inferred(inputs, self._result(node, inputs, live))
        return known

    def _result(self, node: Node, inputs: list[Any], live: _LiveNodes) -> ValueType | None:
        """What a node gives for these inputs. Where that cannot be told, what it states."""
        if node.operator is None or None in inputs:
            return node.type
        if node.operator.name == "operator.getitem":
            return _item(node, inputs[0]) if inputs else node.type
        if node.operator.dialect not in ("aten", "edge", "backend"):
            return node.type
        # Scales and zero points differ at every node and have no say in a type.
        literals = _literals((node.args, node.kwargs), numbers=not _is_per_tensor_quant(node))
        key = (node.target, literals, *map(_without_order, (node.type, *inputs)))
        if self._trusting:
            return self._by_call.setdefault(key, node.type)
        if key not in self._by_call:
            if node.name not in live.by_name:
                return node.type
            types = dict(zip(node.operands, inputs, strict=True))
            self._by_call[key] = infer(live.by_name[node.name], types, node.type)
        return self._by_call[key]


def _live_subgraph(live: LiveGraph | None, name: str) -> LiveGraph | None:
    if live is None:
        return None
    return live_graph_of(attribute(live.module, name)[0])


def _stale(node: Node, found: ValueType | None) -> Fault:
    text = f"says {node.type}, but {node.target} gives {found}"
    return Fault(text, (node.name,), text, "note" if _may_be_convention(node, found) else "warning")


def _may_be_convention(node: Node, found: ValueType | None) -> bool:
    """A backend may state a type with folded quantization, or with a permuted shape, on purpose."""
    if any(node.meta.get(key) for key in quant_keys()):
        return True
    stated = node.type
    if not isinstance(stated, TensorType) or not isinstance(found, TensorType):
        return False
    return stated.dtype == found.dtype and Counter(stated.shape) == Counter(found.shape)


def _without_order(known: ValueType | None) -> ValueType | None:
    if isinstance(known, TensorType) and known.dim_order is not None:
        return replace(known, dim_order=None)
    return known


def _is_per_tensor_quant(node: Node) -> bool:
    return "_per_tensor" in node.target and quant_op(node) is not None


def _literals(value: Plain, *, numbers: bool) -> object:
    """A node's arguments without the names of its inputs; with `numbers` off, without those too."""
    if isinstance(value, Ref):
        return Ref
    if isinstance(value, tuple):
        return tuple([_literals(item, numbers=numbers) for item in value])
    if isinstance(value, dict):
        return tuple([(key, _literals(item, numbers=numbers)) for key, item in value.items()])
    if isinstance(value, int | float):
        return (type(value), value) if numbers else type(value)
    return value


def _item(node: Node, whole: ValueType) -> ValueType | None:
    """The type of a `getitem`."""
    index = node.args[-1]
    if not isinstance(whole, TupleType) or type(index) is not int:
        return node.type
    if not 0 <= index < len(whole.items):
        return node.type
    item = whole.items[index]
    # Two traces may name one symbolic size differently.
    if node.type is None or (_has_static_shape(item) and _has_static_shape(node.type)):
        return item
    return node.type


def _has_static_shape(known: ValueType | None) -> bool:
    return isinstance(known, TensorType) and all(type(size) is int for size in known.shape)


def _changed_outputs(
    graph: Graph, true_types: Mapping[str, ValueType | None]
) -> tuple[ValueType | None, ...]:
    """The true types of a graph's outputs; none if they are all as stated."""
    stated: Types = []
    found: Types = []
    for output in results(graph):
        node = graph.by_name.get(output) if isinstance(output, Ref) else None
        stated.append(None if node is None else node.type)
        found.append(None if node is None else true_types[node.name])
    return () if list(map(str, stated)) == list(map(str, found)) else tuple(found)
