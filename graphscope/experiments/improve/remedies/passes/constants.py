"""What depends on no input need not be worked out in every run."""

from collections.abc import Collection
from typing import Any

import torch
from executorch.backends.transforms.utils import create_constant_placeholder
from executorch.exir.pass_base import ExportedProgramPassBase, ExportedProgramPassResult
from executorch.exir.passes.constant_prop_pass import get_constant_placeholder_dict
from torch.export.graph_signature import InputKind


class FoldConstants(ExportedProgramPassBase):
    """Stores the results of ops on constants. `written` names what any method writes to."""

    def __init__(self, written: Collection[str] = ()) -> None:
        self.written = written

    def call(self, program: torch.export.ExportedProgram) -> ExportedProgramPassResult:
        graph, specs = program.graph, program.graph_signature.input_specs
        state = {spec.arg.name for spec in specs if spec.target in self.written}
        constants = get_constant_placeholder_dict(program)
        values = {node: value for node, value in constants.items() if node.name not in state}
        freed = {node: value.nbytes for node, value in values.items()}
        for node in graph.nodes:
            if all(arg in values for arg in node.all_input_nodes) and self.may_fold(node):
                args, kwargs = torch.fx.map_arg((node.args, node.kwargs), values.get)
                values[node] = node.target(*args, **kwargs).detach()
                freed[node] = sum(freed[arg] for arg in node.all_input_nodes if len(arg.users) == 1)
        program._constants = dict(program.constants)  # The exported program shares that dict.
        for node, value in reversed(values.items()):
            # A result over 64 kB must take the place of constants that are as large.
            if node.users and node.op != "placeholder" and value.nbytes <= max(freed[node], 64_000):
                name = f"folded_{len(program.constants)}_{node.name}"
                with graph.inserting_before():
                    kind = InputKind.CONSTANT_TENSOR
                    stored = create_constant_placeholder(program, graph, name, kind, value)
                stored.meta = dict(node.meta)
                node.replace_all_uses_with(stored)
            if not node.users:
                specs[:] = [spec for spec in specs if spec.arg.name != node.name]
                graph.erase_node(node)
        return ExportedProgramPassResult(program, True)

    def may_fold(self, node: torch.fx.Node) -> bool:
        """Only ATen's ops are folded, so quantized weights stay quantized."""
        op: Any = node.target
        if getattr(op, "namespace", None) not in ("aten", "dim_order_ops"):
            return False
        if op._schema.is_mutable or torch.Tag.nondeterministic_seeded in op.tags:
            return False
        is_output = any(user.op == "output" for user in node.users)
        return torch.is_tensor(node.meta["val"]) and not is_output
