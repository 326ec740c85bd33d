"""Faults that are planted in the source of real passes, one edit each.

It imports nothing of graphscope, since it is also the `conftest.py` of the tests that are written.
"""

import importlib
import inspect
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import CodeType

import pytest

PLANT = "PLANT_FAULTS"
"""If this variable is set, each test runs with the fault after which its file is named."""

_XNNPACK = "executorch.backends.xnnpack"
_ARM = "executorch.backends.arm._passes"
_EXIR = "executorch.exir.passes"


@dataclass(frozen=True)
class Edit:
    module: str
    function: str
    right: str
    wrong: str


EDITS = {
    "xnnpack_activation_limit": Edit(
        f"{_XNNPACK}._passes.fuse_activation_pass",
        "FuseActivationPass.get_output_min_max_from_activation",
        "output_max = activation_node.args[2]",
        "output_max = -activation_node.args[1]",
    ),
    "xnnpack_activation_lost": Edit(
        f"{_XNNPACK}._passes.fuse_activation_pass",
        "FuseActivationPass.call",
        "preceding_op.meta[self.FUSED_ACTIVATION_TAG] = output_min_max",
        "pass",
    ),
    "xnnpack_int8_activation": Edit(
        f"{_XNNPACK}._passes.fuse_activation_pass",
        "FuseActivationPass.get_output_min_max_from_activation",
        "output_min = 0",
        "output_min = 1",
    ),
    "xnnpack_batch_norm": Edit(
        f"{_XNNPACK}._passes.fuse_batch_norm",
        "FuseBatchNormPass._fuse_ops",
        "fuse_conv_bn_weights(*fuse_args, is_transpose)",
        "fuse_conv_bn_weights(fuse_args[0], None, *fuse_args[2:], is_transpose)",
    ),
    "xnnpack_cat": Edit(
        f"{_XNNPACK}._passes.decompose_cat",
        "DecomposeConcatenate.call",
        "[node] + remainder_nodes_to_concat",
        "remainder_nodes_to_concat + [node]",
    ),
    "arm_softmax": Edit(
        f"{_ARM}.decompose_softmax_pass",
        "DecomposeSoftmaxPass.call_operator",
        "dim = [args[1]]",
        "dim = [0]",
    ),
    "arm_alpha_raises": Edit(
        f"{_ARM}.decompose_add_sub_alpha_pass",
        "DecomposeAddSubAlphaPass.call_operator",
        "lhs, rhs = args",
        "lhs, rhs, _ = args",
    ),
    "arm_ranks": Edit(
        f"{_ARM}.match_arg_ranks_pass",
        "MatchArgRanksPass._match_op_rank",
        "list([1] * (max_rank - rank) + list(shape))",
        "list(list(shape) + [1] * (max_rank - rank))",
    ),
    "arm_int8_rescale": Edit(
        f"{_ARM}.insert_rescales_pass",
        "InsertRescaleInt32Pass._rescale_inputs",
        "/ rescale_qargs[i].get_scale_per_tensor()",
        "/ rescale_qargs[i].get_scale_per_tensor() / 2",
    ),
    "arm_int8_table": Edit(
        f"{_ARM}.insert_table_ops",
        "InsertTableOpsPass.generate_8bit_table_values",
        "x = torch_op(x)",
        "x = torch_op(-x)",
    ),
    "arm_quantizer_div": Edit(
        f"{_ARM}.decompose_div_pass",
        "DecomposeDivPass.call_operator",
        "numerator = args[0]",
        "numerator = args[1]",
    ),
    "executorch_mixed_types": Edit(
        f"{_EXIR}.remove_mixed_type_operators",
        "RemoveMixedTypeOperators.call_operator",
        ")[1]",
        ")[1] and torch.int32",
    ),
    "executorch_constants": Edit(
        f"{_EXIR}.constant_prop_pass",
        "get_propagated_const_tensor_dict",
        "node.target(*args_data, **kwargs_data)",
        "node.target(*args_data, **kwargs_data).abs()",
    ),
    "quantizer_batch_norm": Edit(
        "torchao.quantization.pt2e.utils",
        "fold_bn_weights_into_conv_node",
        "_get_tensor_constant_from_node(bn_args[2], m)",
        "_get_tensor_constant_from_node(bn_args[3], m)",
    ),
    "quantizer_scalars": Edit(
        f"{_XNNPACK}.quantizer.xnnpack_quantizer_utils",
        "_convert_scalars_to_attrs",
        "torch.tensor(float(args[i]))",
        "torch.tensor(float(int(args[i])))",
    ),
    "inductor_noop": Edit("torch._inductor.fx_passes.post_grad", "pow_noop", "b == 1", "b >= 1"),
    "inductor_pattern": Edit(
        "torch._inductor.fx_passes.post_grad",
        "addmm",
        "aten.addmm(inp, mat1, mat2)",
        "aten.addmm(inp, mat2, mat1)",
    ),
    "fx_common_subexpressions": Edit(
        "torch.fx.passes.dialect.common.cse_pass",
        "CSEPass.call",
        "substitute(n.args)",
        "substitute(n.args[:1])",
    ),
}


@contextmanager
def planted(edit: Edit) -> Iterator[None]:
    """The function runs as if its file had been edited."""
    module = importlib.import_module(edit.module)
    function = module
    for name in edit.function.split("."):
        function = getattr(function, name)
    function = inspect.unwrap(function)
    right, source = function.__code__, inspect.getsource(function)
    if edit.right not in source:
        raise LookupError(f"{edit.function} has no {edit.right!r} in this release")
    text = inspect.getsource(module).replace(source, source.replace(edit.right, edit.wrong))
    function.__code__ = _code_like(right, compile(text, right.co_filename, "exec"))
    try:
        yield
    finally:
        function.__code__ = right


def _code_like(wanted: CodeType, outer: CodeType) -> CodeType | None:
    if (outer.co_name, outer.co_firstlineno) == (wanted.co_name, wanted.co_firstlineno):
        return outer
    for inner in outer.co_consts:
        if isinstance(inner, CodeType) and (found := _code_like(wanted, inner)):
            return found
    return None


@pytest.fixture(autouse=True)
def fault(request: pytest.FixtureRequest) -> Iterator[None]:
    if not os.environ.get(PLANT):
        yield
        return
    with planted(EDITS[request.path.stem.removeprefix("test_")]):
        yield
