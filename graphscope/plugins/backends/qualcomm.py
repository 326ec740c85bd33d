"""Qualcomm's QNN backend."""

from graphscope.model.traits import NARROWS_TYPES, QUANTIZES_IO
from graphscope.plugins.backend import Backend, QuantMeta

_PASSES = "executorch.backends.qualcomm._passes"

QUALCOMM = Backend(
    ids=("QnnBackend",),
    logs_refusals_in=("executorch.backends.qualcomm.partition.qnn_partitioner",),
    pass_traits={
        f"{_PASSES}.i64_to_i32.I64toI32": (NARROWS_TYPES,),
        f"{_PASSES}.build_quant_io.BuildQuantIo": (QUANTIZES_IO,),
    },
    meaningful_meta=("axis_order", "q_tensor_io", "qnn_permute", "requantize"),
    # It holds the operands of a quantize or dequantize op, under their own names.
    quant_meta=(QuantMeta("quant_attrs", names={"dtype": ("dtype", "output_dtype")}),),
)
