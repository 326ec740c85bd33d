"""A copy that changes nothing still takes time and memory, and may part two delegates."""

from typing import Any

import torch
from executorch.exir.pass_base import ExportPass, PassResult
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq


class DropIdleCopies(ExportPass):
    """Drops each copy that has the shape, dtype, layout and values of its input."""

    COPIES = (
        "alias_copy", "cat", "clone", "_clone_dim_order", "constant_pad_nd", "detach_copy",
        "expand_copy", "permute_copy", "repeat", "slice_copy", "squeeze_copy", "_to_copy",
        "_to_dim_order_copy", "view_copy",
    )  # fmt: skip

    def call(self, graph_module: torch.fx.GraphModule) -> PassResult:
        for module in graph_module.modules():
            if isinstance(module, torch.fx.GraphModule):
                for node in filter(self.is_idle, module.graph.nodes):
                    node.replace_all_uses_with(node.all_input_nodes[0])
                    module.graph.erase_node(node)
                module.recompile()
        return PassResult(graph_module, True)

    def is_idle(self, node: Any) -> bool:
        schema = getattr(node.target, "_schema", None)
        library, _, op = schema.name.partition("::") if schema else ("", "", "")
        if library not in ("aten", "dim_order_ops") or op not in self.COPIES:
            return False
        source = node.all_input_nodes[0]
        old, new = source.meta["val"], node.meta["val"]
        is_output = any(user.op == "output" for user in node.users)
        if is_output and (source.op != "call_function" or len(source.users) > 1):
            return False  # An output must not share its memory with an input or a buffer.
        if any("auto_functionalized" in str(n.target) for n in (*source.users, *node.users)):
            return False  # That custom op will write to its input in place.
        if "clone" in op and any("quantize" in str(n.target) for n in (source, *node.users)):
            return False  # Without it, a backend would round at other places.
        if op == "permute_copy" and [d % old.dim() for d in node.args[1]] != [*range(old.dim())]:
            return False
        if op == "constant_pad_nd" and any(node.args[1]):
            return False
        same_layout = sym_eq((*old.shape, *old.stride()), (*new.shape, *new.stride()))
        same_type = old.dtype == new.dtype and old.device == new.device
        return same_type and statically_known_true(same_layout)
