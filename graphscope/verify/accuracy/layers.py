"""Finds the quantized layers of a graph, and how to run each in float."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from torch import nn

from graphscope.analysis.quant import quant_args, quant_op
from graphscope.execute import operators
from graphscope.execute.copies import WeightCopy
from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.model import Graph


@dataclass(eq=False)
class Quantized:
    """One layer. Ops are given by their positions in the graph."""

    ops: list[int]
    result: int
    """The op whose value it hands on."""
    in_float: dict[int, Op] = field(default_factory=dict)
    """What to run in place of some ops, for it not to be quantized."""
    rounded: dict[int, tuple[str, int | WeightCopy]] = field(default_factory=dict)
    """For each dequantize: `weight`, `input` or `output`, and where the float tensor is."""


def in_float(graph: RunnableGraph, layers: Iterable[Quantized]) -> RunnableGraph:
    swaps = {at: op for layer in layers for at, op in layer.in_float.items()}
    return replace(graph, ops=tuple(swaps.get(at, op) for at, op in enumerate(graph.ops)))


class _Flow:
    def __init__(self, graph: RunnableGraph, snapshot: Graph) -> None:
        self.ops, self.nodes = graph.ops, [snapshot.by_name[op.name] for op in graph.ops]
        self.users: list[list[int]] = [[] for _ in self.ops]
        self.varies: list[bool] = []
        for at, op in enumerate(self.ops):
            self.varies.append(op.kind == "input" or any(self.varies[read] for read in op.reads))
            for read in dict.fromkeys(op.reads):
                self.users[read].append(at)
        self.source = {
            at: self.ops[op.reads[0]].reads[0]
            for at, op in enumerate(self.ops)
            if op.reads and self.is_(at, "dequantize") and self.is_(op.reads[0], "quantize")
        }
        """For the dequantize of each pair, the float value that goes into it."""

    def is_(self, at: int, direction: str) -> bool:
        return quant_op(self.nodes[at]) == direction

    def is_dynamic(self, pair: int) -> bool:
        return any(self.varies[read] for read in self.ops[pair].reads[1:])

    def scale(self, pair: int) -> Any:
        return [(args.scale, args.zero_point) for args in quant_args(self.nodes[pair])[:1]]

    def pairs_into(self, at: int) -> list[int]:
        """Those that an op reads, directly or through ops on a weight alone."""
        found = []
        for read in dict.fromkeys(self.ops[at].reads):
            if read in self.source:
                found.append(read)
            elif not self.varies[read]:
                found += self.pairs_into(read)
        return found

    def pairs_out_of(self, at: int) -> list[int]:
        pairs = (pair for user in self.users[at] for pair in self.users[user])
        return [p for p in pairs if self.source.get(p) == at and not self.is_dynamic(p)]

    def chain(self, at: int) -> list[int]:
        """An op, with the ops that follow it if they lead straight to a quantize."""
        ops = [at]
        while not self.pairs_out_of(ops[-1]):
            users = self.users[ops[-1]]
            if len(users) != 1 or self.pairs_into(users[0]) or self.is_(users[0], "quantize"):
                return [at]
            ops.append(users[0])
        return ops


def converted_layers(graph: RunnableGraph, snapshot: Graph) -> list[Quantized]:
    """Of a PT2E graph whose weights are still floats with a quantize and a dequantize each.

    A pair belongs to the layer whose result it rounds, or else to the first that reads it.
    """
    flow, layers = _Flow(graph, snapshot), list[Quantized]()
    owners: dict[int, Quantized] = {}

    def give(layer: Quantized, pair: int, role: str) -> None:
        if owners.setdefault(pair, layer) is layer:
            source, name = flow.source[pair], graph.ops[pair].name
            layer.in_float[pair] = _call(name, operators.unchanged, source)
            quantize = graph.ops[pair].reads[0]
            layer.in_float[quantize] = _call(graph.ops[quantize].name, operators.nothing)
            layer.rounded[pair] = role, source

    for at, op in enumerate(graph.ops):
        reads = flow.pairs_into(at) if flow.varies[at] and not quant_op(flow.nodes[at]) else []
        if op.kind == "output" or not reads:
            continue
        chain = flow.chain(at)
        results = flow.pairs_out_of(chain[-1])
        layer = Quantized(chain, results[0] if results else at)
        # An op that only moves data keeps its input's scale, and so rounds nothing itself.
        if len(reads) == 1 and reads[0] in owners:
            if not results or flow.scale(reads[0]) == flow.scale(results[0]):
                layer = owners[reads[0]]
        elif not results and all(pair in owners for pair in reads):
            continue
        if layer.ops is chain:
            layers.append(layer)
        for pair in reads:
            for twin in flow.users[graph.ops[pair].reads[0]]:
                if twin in flow.source:
                    give(layer, twin, "input" if flow.varies[pair] else "weight")
        for pair in results:
            give(layer, pair, "output")
    return layers


def module_layers(
    graph: RunnableGraph, snapshot: Graph, floats: Mapping[str, nn.Module]
) -> list[Quantized]:
    """Of an exported model. `floats` has each quantized module as it was before, by its name."""
    flow, layers = _Flow(graph, snapshot), []

    def module_of(at: int) -> str | None:
        names = ("", *flow.nodes[at].module)
        return next(filter(floats.__contains__, names), None) if graph.ops[at].reads else None

    for name, run in groupby(range(len(graph.ops) - 1), module_of):
        ops = list(run)
        inputs = {r for at in ops for r in graph.ops[at].reads if flow.varies[r]} - {*ops}
        tensors = [at for at in inputs if not str(flow.nodes[at].type).startswith("Sym")]
        results = [at for at in ops if not set(flow.users[at]) <= {*ops} and flow.varies[at]]
        if name is None or len(tensors) != 1 or len(results) != 1:
            continue
        module, last = floats[name], results[0]
        main = [at for at in ops if flow.pairs_into(at) or _reads_weight(flow, at)]
        layer = Quantized([*dict.fromkeys((*main[-1:], last))], last)
        layer.in_float = {
            at: _call(graph.ops[at].name, operators.nothing) for at in ops if flow.varies[at]
        }
        layer.in_float[last] = replace(
            _call(graph.ops[last].name, module, *tensors), kind="module", attribute=name
        )
        for at in (at for at in ops if flow.is_(at, "dequantize")):
            if at in flow.source:
                layer.rounded[at] = "input", flow.source[at]
            elif isinstance(weight := module._parameters.get("weight"), WeightCopy):
                layer.rounded[at] = "weight", weight
        layers.append(layer)
    return layers


def _reads_weight(flow: _Flow, at: int) -> bool:
    return flow.varies[at] and not all(flow.varies[read] for read in flow.ops[at].reads)


def _call(name: str, target: Any, *reads: int) -> Op:
    return Op(name, "function", target, tuple(map(Slot, reads)), reads=reads)
