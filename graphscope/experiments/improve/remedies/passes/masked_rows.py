"""PyTorch's attention searches its scores for rows that are all masked, in ops that few backends
take. The mask alone tells those rows, so the search need not stand between two matmuls.
"""

from typing import Any

import torch
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass, PassResult


class FindMaskedRowsInMask(ExportPass):
    """Finds attention's fully masked rows in the mask. It is exact while the scores are finite."""

    def call(self, graph_module: torch.fx.GraphModule) -> PassResult:
        aten, graph = ops.edge.aten, graph_module.graph
        for where in graph.find_nodes(op="call_function", target=aten.where.self):
            masked, zeros, softmax = where.args
            search = (aten.logical_not.default, aten.any.dim, aten.logical_not.default)
            equals = self.before(masked, *search)
            scores = self.before(equals, aten.eq.Scalar)
            if (
                scores is not None
                and scores is self.before(softmax, aten._softmax.default)
                and softmax is self.before(zeros, aten.full_like.default)
                and (equals.args[1], zeros.args[1], softmax.args[1]) == (-torch.inf, 0, -1)
                and masked.args[0].args[1:] == (-1, True)
                and len(scores.users) == 2
                and scores.meta["val"].dtype == torch.float32
            ):
                self.rewrite(where, softmax, scores)
        graph.eliminate_dead_code()
        return super().call(graph_module)

    def rewrite(self, where: Any, softmax: Any, scores: Any) -> None:
        aten, call = ops.edge.aten, where.graph.call_function
        matmul = (aten.view_copy.default, aten.bmm.default)
        if self.before(scores, *matmul):
            where.replace_all_uses_with(softmax)
        elif self.before(scores, aten.add.Tensor, *matmul) and not scores.kwargs:
            with where.graph.inserting_before(scores):
                mask = scores.args[1]
                is_open = call(aten.any.dim, (call(aten.ne.Scalar, (mask, -torch.inf)), -1, True))
                zero, one = (call(aten.scalar_tensor.default, (value,)) for value in (0.0, 1.0))
                scores.update_arg(1, call(aten.where.self, (is_open, mask, zero)))
                factor = call(aten.where.self, (is_open, one, zero))
            where.target, where.args = aten.mul.Tensor, (softmax, factor)

    def before(self, node: Any, *targets: Any) -> Any:
        """The input of a chain of these ops that ends in `node`, or None."""
        for target in targets:
            node = node.args[0] if getattr(node, "target", None) == target else None
        return node
