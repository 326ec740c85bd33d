"""A backend that takes arithmetic on two tensors may refuse the same with a Python number."""

from typing import Any

import torch
from executorch.exir.dialects._ops import ops
from executorch.exir.pass_base import ExportPass


class ScalarsAsTensors(ExportPass):
    """Gives float32 arithmetic its number as a tensor, which more backends take."""

    def call_operator(self, op: Any, args: Any, kwargs: Any, meta: Any) -> Any:
        aten = ops.edge.aten
        for arithmetic in (aten.add, aten.sub, aten.mul, aten.div):
            if op == arithmetic.Scalar and len(args) == 2 and isinstance(args[1], int | float):
                like = {"dtype": args[0].data.dtype}
                if like["dtype"] == torch.float32:
                    number = super().call_operator(aten.scalar_tensor.default, args[1:], like, meta)
                    op, args = arithmetic.Tensor, (args[0], number)
        return super().call_operator(op, args, kwargs, meta)
