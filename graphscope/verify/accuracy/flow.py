"""Says how values flow between the ops of a quantized graph. Ops are given by their positions.

A pair is a quantize with the dequantize that reads it, and has the position of the dequantize.
"""

from typing import Any

from graphscope.analysis.quant import quant_args, quant_op
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Graph, OtherType


class QuantFlow:
    def __init__(self, graph: RunnableGraph, snapshot: Graph) -> None:
        self.ops = graph.ops
        self.nodes = [snapshot.by_name[op.name] for op in graph.ops]
        self.users: list[list[int]] = [[] for _ in self.ops]
        self.varies: list[bool] = []
        """Whether an op depends on the model's inputs."""
        self.sources: dict[int, int] = {}
        """For each pair, the op whose float value goes into it."""
        for index, op in enumerate(self.ops):
            self.varies.append(op.kind == "input" or any(self.varies[read] for read in op.reads))
            for read in dict.fromkeys(op.reads):
                self.users[read].append(index)
            if op.reads and self.is_dequantize(index) and self.is_quantize(op.reads[0]):
                self.sources[index] = self.ops[self.quantize_of(index)].reads[0]

    def is_quantize(self, index: int) -> bool:
        return quant_op(self.nodes[index]) == "quantize"

    def is_dequantize(self, index: int) -> bool:
        return quant_op(self.nodes[index]) == "dequantize"

    def quantize_of(self, pair: int) -> int:
        return self.ops[pair].reads[0]

    def sharing_quantize(self, pair: int) -> list[int]:
        """All pairs with the same quantize as this one."""
        return [user for user in self.users[self.quantize_of(pair)] if user in self.sources]

    def is_dynamic(self, pair: int) -> bool:
        """Whether its scale is worked out from the inputs."""
        return any(self.varies[read] for read in self.ops[pair].reads[1:])

    def scale(self, pair: int) -> tuple[Any, Any]:
        """With its zero point."""
        args = quant_args(self.nodes[pair])[0]
        return args.scale, args.zero_point

    def varying_tensors(self, index: int) -> set[int]:
        """The operands that depend on the model's inputs, but for sizes and other numbers."""
        varying = (read for read in self.ops[index].reads if self.varies[read])
        return {read for read in varying if not isinstance(self.nodes[read].type, OtherType)}

    def pairs_into(self, index: int) -> list[int]:
        """Those that an op reads, directly or through ops on a weight alone."""
        found = []
        for read in dict.fromkeys(self.ops[index].reads):
            if read in self.sources:
                found.append(read)
            elif not self.varies[read]:
                found += self.pairs_into(read)
        return found

    def pairs_out_of(self, index: int) -> list[int]:
        """The static pairs that round an op's result."""
        found = []
        for quantize in self.users[index]:
            for pair in self.users[quantize]:
                if self.sources.get(pair) == index and not self.is_dynamic(pair):
                    found.append(pair)
        return found

    def chain(self, first: int) -> list[int]:
        """An op, with the ops that follow it if they lead straight to a quantize."""
        chain = [first]
        while not self.pairs_out_of(chain[-1]):
            users = self.users[chain[-1]]
            if len(users) != 1 or not self._only_passes_on(users[0]):
                return [first]
            chain.append(users[0])
        return chain

    def _only_passes_on(self, index: int) -> bool:
        """An op that joins two values belongs to neither's layer."""
        if self.pairs_into(index) or self.is_quantize(index):
            return False
        return len(self.varying_tensors(index)) <= 1
