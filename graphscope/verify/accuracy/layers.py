"""Finds the quantized layers of a graph, and how to run each in float.

Ops are given by their positions in the graph. `flow.py` says what a pair is.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Literal, TypeAlias

import torch
from torch import nn

from graphscope.execute.copies import WeightCopy
from graphscope.execute.kernels import basic
from graphscope.execute.runnable import Op, RunnableGraph, Slot
from graphscope.model import Graph
from graphscope.verify.accuracy.flow import QuantFlow

Role: TypeAlias = Literal["weight", "input", "output"]


@dataclass(frozen=True, eq=False)
class Rounded:
    """A tensor that a layer quantizes."""

    role: Role
    source: int | WeightCopy
    """The op that gives the float tensor, or that tensor."""
    moved: bool = False
    """Another op has moved it since, so its channels are no longer the layer's."""


@dataclass(eq=False)
class QuantizedLayer:
    ops: list[int]
    result: int
    """The op whose value it hands on."""
    in_float: dict[int, Op] = field(default_factory=dict)
    """What to run in place of some ops, for it not to be quantized."""
    rounded: dict[int, Rounded] = field(default_factory=dict)
    """By the dequantize that gives the rounded tensor."""
    module: str | None = None
    """The module that `quantize_` changed."""
    weights: int = 0
    """The elements of that module's weight."""


def in_float(graph: RunnableGraph, layers: Iterable[QuantizedLayer]) -> RunnableGraph:
    ops = list(graph.ops)
    for layer in layers:
        for index, op in layer.in_float.items():
            ops[index] = op
    return replace(graph, ops=tuple(ops))


def converted_layers(graph: RunnableGraph, snapshot: Graph) -> list[QuantizedLayer]:
    """Of a PT2E graph whose weights are still floats with a quantize and a dequantize each.

    A pair belongs to the layer whose result it rounds, or else to the first that reads it.
    """
    finder = _LayerFinder(QuantFlow(graph, snapshot))
    for index in range(len(graph.ops) - 1):
        finder.visit(index)
    finder.add_unread_pairs()
    return finder.layers


class _LayerFinder:
    def __init__(self, flow: QuantFlow) -> None:
        self.layers: list[QuantizedLayer] = []
        self._flow = flow
        self._owners: dict[int, QuantizedLayer] = {}
        """By pair."""

    def visit(self, index: int) -> None:
        flow = self._flow
        if not flow.varies[index] or flow.is_quantize(index) or flow.is_dequantize(index):
            return
        reads = flow.pairs_into(index)
        if not reads:
            return
        chain = flow.chain(index)
        results = flow.pairs_out_of(chain[-1])
        if self._only_moves_data(reads, results):
            for pair in results:
                self._give(self._owners[reads[0]], pair, "output", moved=True)
            return
        if not results and all(pair in self._owners for pair in reads):
            return
        layer = QuantizedLayer(chain, results[0] if results else index)
        self.layers.append(layer)
        for read in reads:
            for pair in flow.sharing_quantize(read):
                self._give(layer, pair, "input" if flow.varies[read] else "weight")
        for pair in results:
            self._give(layer, pair, "output")

    def add_unread_pairs(self) -> None:
        """A pair that only the output reads makes a layer of the op whose result it rounds."""
        for pair, source in self._flow.sources.items():
            if self.layers and pair not in self._owners and self._flow.varies[pair]:
                layer = QuantizedLayer([source], pair)
                self.layers.append(layer)
                for sharing in self._flow.sharing_quantize(pair):
                    self._give(layer, sharing, "output")

    def _only_moves_data(self, reads: list[int], results: list[int]) -> bool:
        """Such an op keeps the scale of its only input, and so rounds nothing itself."""
        if len(reads) != 1 or reads[0] not in self._owners:
            return False
        return not results or self._flow.scale(reads[0]) == self._flow.scale(results[0])

    def _give(self, layer: QuantizedLayer, pair: int, role: Role, moved: bool = False) -> None:
        """A pair keeps its first owner, and the role that it has there."""
        if pair in self._owners:
            return
        self._owners[pair] = layer
        ops, source = self._flow.ops, self._flow.sources[pair]
        quantize = self._flow.quantize_of(pair)
        layer.in_float[pair] = _call(ops[pair].name, basic.unchanged, source)
        layer.in_float[quantize] = _call(ops[quantize].name, basic.nothing)
        layer.rounded[pair] = Rounded(role, source, moved)


def module_layers(
    graph: RunnableGraph, snapshot: Graph, floats: Mapping[str, nn.Module]
) -> list[QuantizedLayer]:
    """Of an exported model. `floats` has each quantized module as it was before, by its name."""
    flow = QuantFlow(graph, snapshot)

    def quantized_module(index: int) -> str | None:
        if not graph.ops[index].reads:
            return None
        return next((name for name in ("", *flow.nodes[index].module) if name in floats), None)

    # A module that the model holds in two places goes by the first of its names.
    names = {module: name for name, module in reversed(list(floats.items()))}
    layers = []
    for name, indices in groupby(range(len(graph.ops) - 1), quantized_module):
        if name is None:
            continue
        if layer := _module_layer(flow, list(indices), names[floats[name]], floats[name]):
            layers.append(layer)
    return layers


def _module_layer(
    flow: QuantFlow, indices: list[int], name: str, module: nn.Module
) -> QuantizedLayer | None:
    """For one call of a module. None unless it takes one tensor and gives one."""
    own = set(indices)
    varying = [index for index in indices if flow.varies[index]]
    inputs = {read for index in indices for read in flow.varying_tensors(index)} - own
    results = [index for index in varying if not own.issuperset(flow.users[index])]
    if len(inputs) != 1 or len(results) != 1:
        return None
    (result,) = results
    weighted = [index for index in indices if flow.pairs_into(index) or _reads_weight(flow, index)]
    layer = QuantizedLayer(list(dict.fromkeys([*weighted[-1:], result])), result, module=name)
    for index in varying:
        layer.in_float[index] = _call(flow.ops[index].name, basic.nothing)
    layer.in_float[result] = _float_call(flow.ops[result].name, name, module, *inputs)
    weight: Any = module._parameters.get("weight")
    if isinstance(weight, WeightCopy):
        layer.weights = weight.value.numel()
    for index in filter(flow.is_dequantize, indices):
        if index in flow.sources:
            layer.rounded[index] = Rounded("input", flow.sources[index])
        elif isinstance(weight, WeightCopy):
            layer.rounded[index] = Rounded("weight", weight)
    return layer


def _float_call(name: str, path: str, module: nn.Module, operand: int) -> Op:
    """A module gets copies of its weights for each call, which a plain linear can do without."""
    parameters = module._parameters
    is_plain = type(module) is nn.Linear and "forward" not in vars(module)
    if is_plain and set(parameters) == {"weight", "bias"}:
        args = (Slot(operand), parameters["weight"], parameters["bias"])
        return Op(name, "function", torch.ops.aten.linear.default, args, reads=(operand,))
    return replace(_call(name, module, operand), kind="module", attribute=path)


def _reads_weight(flow: QuantFlow, index: int) -> bool:
    return flow.varies[index] and not all(flow.varies[read] for read in flow.ops[index].reads)


def _call(name: str, target: Any, *reads: int) -> Op:
    return Op(name, "function", target, tuple(map(Slot, reads)), reads=reads)
