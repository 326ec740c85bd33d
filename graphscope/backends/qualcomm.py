"""Qualcomm's QNN backend."""

from graphscope.backends.backend import Backend, QuantMeta
from graphscope.model.traits import NARROWS_TYPES

_NAMES = {"scale": ("scale", "scales"), "zero_point": ("zero_point", "zero_points")}

QUALCOMM = Backend(
    ids=("QnnBackend",),
    pass_traits={"executorch.backends.qualcomm._passes.i64_to_i32.I64toI32": (NARROWS_TYPES,)},
    quant_meta=(QuantMeta("quant_attrs", names=_NAMES),),
)
