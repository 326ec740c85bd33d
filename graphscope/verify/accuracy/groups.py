"""Finds what a lowering can leave in float, and gives the graph with any choice of that.

In PT2E an op goes to float by losing its annotation. A tensor stays rounded for as long as the op
that gives it or the op that reads it asks for that. Ops are given by their positions in the graph.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from torch import fx

from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.model import Graph, TensorType
from graphscope.verify.accuracy.flow import QuantFlow
from graphscope.verify.accuracy.layers import QuantizedLayer


@dataclass(frozen=True, eq=False)
class Group:
    """Ops that go to float together: one op, its fused activation and views of its result."""

    nodes: tuple[str, ...]
    """The op comes first."""
    start: int
    """No op before this one depends on whether the group is quantized."""
    weights: int
    """The elements of the quantized matrices and kernels that it reads."""
    module: str | None = None
    """The module that `quantize_` changed. All of its calls are one group."""
    tensors: frozenset[int] = frozenset()
    """The ops that give the activations which it rounds."""
    in_float: Mapping[int, Op] = field(default_factory=dict, repr=False)
    """For a module, what to run in place of its ops."""


@dataclass(frozen=True, slots=True)
class Edge:
    """An op's reading of a rounded tensor."""

    quantize: int
    source: int
    """The op that gives the float tensor."""
    asked_by: frozenset[Group]


@dataclass(frozen=True, eq=False)
class Quantization:
    graph: RunnableGraph
    groups: tuple[Group, ...]
    """In running order."""
    dequantized_weights: frozenset[int]
    """The ops that give a rounded weight, which is the same in every run."""
    edges: Mapping[tuple[int, int], Edge] = field(default_factory=dict)
    """By the reader and the pair."""

    def ops_with(self, in_float: Collection[Group]) -> list[Op]:
        """Those that nothing reads any more are still there."""
        floats = frozenset(in_float)
        ops = list(self.graph.ops)
        for group in floats:
            for index, op in group.in_float.items():
                ops[index] = op
        bypassed = {key: edge for key, edge in self.edges.items() if edge.asked_by <= floats}
        for reader in {reader for reader, _ in bypassed}:
            ops[reader] = _rewired(reader, ops[reader], bypassed)
        return ops


def _rewired(index: int, op: Op, bypassed: Mapping[tuple[int, int], Edge]) -> Op:
    def float_source(read: int) -> int:
        # A tensor may be rounded twice: as one op's result, and then as the next one's input.
        reader = index
        while edge := bypassed.get((reader, read)):
            reader, read = edge.quantize, edge.source
        return read

    def follow(value: Any) -> Any:
        return Slot(float_source(value.index)) if isinstance(value, Slot) else value

    args, kwargs = fx.node.map_aggregate((op.args, op.kwargs), follow)
    return replace(op, args=args, kwargs=kwargs, reads=tuple(map(float_source, op.reads)))


def groups_of(
    graph: RunnableGraph, snapshot: Graph, layers: Sequence[QuantizedLayer]
) -> Quantization:
    """For the layers of either kind."""
    if any(layer.module is not None for layer in layers):
        return module_groups(graph, snapshot, layers)
    return converted_groups(graph, snapshot)


def converted_groups(graph: RunnableGraph, snapshot: Graph) -> Quantization:
    """Of a PT2E graph whose weights are still floats with a quantize and a dequantize each."""
    flow = QuantFlow(graph, snapshot)
    askers = _askers(flow)
    leaders = _leaders(flow, {asker for found in askers.values() for asker in found})
    members: dict[int, list[int]] = defaultdict(list)
    for index, leader in leaders.items():
        members[leader].append(index)
    asked: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for key, found in askers.items():
        for asker in found:
            asked[leaders[asker]].append(key)
    groups = {leader: _group(flow, members[leader], asked[leader]) for leader in sorted(asked)}
    edges = {}
    for (reader, pair), found in askers.items():
        asked_by = frozenset(groups[leaders[asker]] for asker in found)
        edges[reader, pair] = Edge(flow.quantize_of(pair), flow.sources[pair], asked_by)
    return Quantization(graph, tuple(groups.values()), _dequantized_weights(flow), edges)


def _askers(flow: QuantFlow) -> dict[tuple[int, int], set[int]]:
    """For each reader of each pair, the ops for whose sake it reads a rounded tensor."""
    askers: dict[tuple[int, int], set[int]] = {}
    for pair, source in flow.sources.items():
        for reader in flow.users[pair]:
            found = askers[reader, pair] = set()
            if flow.annotates_inputs(reader):
                found.add(reader)
            if flow.annotates_result(source):
                found.add(source)
    for (reader, pair), found in askers.items():
        if not found:
            sharing = (user for twin in flow.sharing_quantize(pair) for user in flow.users[twin])
            found.update(filter(flow.annotates_inputs, sharing))
        # A graph that was quantized by hand has no annotations.
        if not found:
            found.add(reader if flow.ops[reader].calls else flow.sources[pair])
    return askers


def _leaders(flow: QuantFlow, askers: Collection[int]) -> dict[int, int]:
    """For each quantized op, the first op of its group."""
    leaders: dict[int, int] = {}
    for index in range(len(flow.ops)):
        if index not in askers and not flow.is_annotated(index):
            continue
        leaders[index] = index
        operands = flow.varying_tensors(index)
        if len(operands) != 1:
            continue
        (operand,) = operands
        producer = flow.sources.get(operand, operand)
        is_fused = operand == producer and not flow.annotates_inputs(index)
        if producer in leaders and (is_fused or flow.shares_scale(index)):
            leaders[index] = leaders[producer]
    return leaders


def _group(flow: QuantFlow, members: list[int], edges: Sequence[tuple[int, int]]) -> Group:
    pairs = {pair for _, pair in edges}
    weights = 0
    if flow.varies[members[0]]:
        weights = sum(_weight_elements(flow, pair) for pair in pairs if _is_weight(flow, pair))
    # An op may write to an activation between its quantize and its reader.
    starts = [flow.quantize_of(pair) if flow.varies[pair] else reader for reader, pair in edges]
    return Group(
        nodes=tuple(flow.ops[index].name for index in members),
        start=min(starts),
        weights=weights,
        tensors=frozenset(flow.origin(pair) for pair in pairs if flow.varies[pair]),
    )


def _is_weight(flow: QuantFlow, pair: int) -> bool:
    """A constant that is only added, such as a mask, may have the shape of a weight."""
    return not flow.varies[pair] and any(map(flow.multiplies_matrices, flow.users[pair]))


def _weight_elements(flow: QuantFlow, pair: int) -> int:
    """0 for a bias."""
    source = flow.nodes[flow.sources[pair]]
    stated = source.type or (source.constant.type if source.constant else None)
    if not isinstance(stated, TensorType) or len(stated.shape) < 2:
        return 0
    return math.prod(size for size in stated.shape if isinstance(size, int))


def module_groups(
    graph: RunnableGraph, snapshot: Graph, layers: Sequence[QuantizedLayer]
) -> Quantization:
    """`layers` are the `module_layers` of an exported model."""
    calls: dict[str | None, list[QuantizedLayer]] = defaultdict(list)
    for layer in layers:
        calls[layer.module].append(layer)
    groups = []
    for name, of_module in calls.items():
        in_float = {index: op for layer in of_module for index, op in layer.in_float.items()}
        group = Group(
            nodes=tuple(graph.ops[index].name for layer in of_module for index in layer.ops),
            start=min(in_float),
            weights=of_module[0].weights,
            module=name,
            in_float=in_float,
        )
        groups.append(group)
    return Quantization(graph, tuple(groups), _dequantized_weights(QuantFlow(graph, snapshot)))


def _dequantized_weights(flow: QuantFlow) -> frozenset[int]:
    """Not those behind another dequantize, which a choice of groups may take out."""
    stored: set[int] = set()
    found: set[int] = set()
    for index, op in enumerate(flow.ops):
        if op.kind == "weight":
            stored.add(index)
        elif op.reads and stored.issuperset(op.reads):
            (found if flow.is_dequantize(index) else stored).add(index)
    return frozenset(found)
