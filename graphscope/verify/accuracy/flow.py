"""Says how values flow between the ops of a quantized graph. Ops are given by their positions.

A pair is a quantize with the dequantize that reads it, and has the position of the dequantize.
"""

import re
from collections.abc import Mapping
from typing import Any

from torch._ops import OpOverload

from graphscope.analysis.operators import family
from graphscope.analysis.quant import quant_args, quant_op
from graphscope.execute import operators
from graphscope.execute.runnable import Op, RunnableGraph
from graphscope.model import Graph, OtherType

_MATRIX_OPS = re.compile(r"linear|conv|matmul|mm$|einsum|embedding|lstm|gru|rnn")


def varying(graph: RunnableGraph) -> list[bool]:
    """For each op, whether it depends on the model's inputs.

    So does a tensor that they are written to, such as a KV cache. If the write goes to a view, the
    ops that read the cache do not descend from it.
    """
    writes = [op for op in graph.ops if _works_in_place(op)]
    starts = {index for index, op in enumerate(graph.ops) if op.kind == "input"}
    while True:
        varies: list[bool] = []
        for index, op in enumerate(graph.ops):
            varies.append(index in starts or any(varies[read] for read in op.reads))
        of_inputs = (op for op in writes if any(varies[read] for read in op.reads))
        written = {_base(graph, op.reads[0]) for op in of_inputs}
        if all(varies[index] for index in written):
            return varies
        starts |= written


def _works_in_place(op: Op) -> bool:
    return isinstance(op.target, OpOverload) and op.target._schema.is_mutable and bool(op.reads)


def _base(graph: RunnableGraph, index: int) -> int:
    """The op whose result this one's is a view of, or else itself."""
    op = graph.ops[index]
    is_view = isinstance(op.target, OpOverload) and op.target.is_view
    return _base(graph, op.reads[0]) if is_view and op.reads else index


class QuantFlow:
    def __init__(self, graph: RunnableGraph, snapshot: Graph) -> None:
        self.ops = graph.ops
        self.nodes = [snapshot.by_name[op.name] for op in graph.ops]
        self.users: list[list[int]] = [[] for _ in self.ops]
        self.varies = varying(graph)
        self.sources: dict[int, int] = {}
        """For each pair, the op whose float value goes into it."""
        for index, op in enumerate(self.ops):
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

    def origin(self, pair: int) -> int:
        """The op that gives its tensor, before any that only passed it on at the same scale."""
        source = self.sources[pair]
        operands = self.varying_tensors(source)
        earlier = operands.pop() if len(operands) == 1 else None
        if earlier in self.sources and self.scale(earlier) == self.scale(pair):
            return self.origin(earlier)
        return source

    def multiplies_matrices(self, index: int) -> bool:
        """Or looks rows up in one. An op on a weight alone is judged by those that read it."""
        if not self.varies[index]:
            return any(map(self.multiplies_matrices, self.users[index]))
        is_unknown = operators.is_foreign(self.ops[index].target)
        return is_unknown or bool(_MATRIX_OPS.search(family(self.nodes[index])))

    def is_annotated(self, index: int) -> bool:
        return self.annotates_inputs(index) or self._output_spec(index) is not None

    def annotates_inputs(self, index: int) -> bool:
        specs = self._annotation(index).get("input_qspec_map") or {}
        return any(spec is not None for spec in specs.values())

    def annotates_result(self, index: int) -> bool:
        """After QAT, a convolution has taken in the batch norm that had this annotation."""
        if self._output_spec(index) is not None:
            return True
        pairs = [read for read in self.varying_tensors(index) if read in self.sources]
        is_static = bool(pairs) and not any(map(self.is_dynamic, pairs))
        return is_static and self.annotates_inputs(index)

    def shares_scale(self, index: int) -> bool:
        """Whether the quantizer gave its result the scale of another tensor."""
        spec = self._output_spec(index)
        return isinstance(spec, Mapping) and "edge_or_node" in spec

    def _output_spec(self, index: int) -> Any:
        return self._annotation(index).get("output_qspec")

    def _annotation(self, index: int) -> Mapping[str, Any]:
        annotation = self.nodes[index].meta.get("quantization_annotation")
        return annotation if isinstance(annotation, Mapping) else {}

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
