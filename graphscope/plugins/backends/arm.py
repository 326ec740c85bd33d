"""Arm's TOSA and VGF backends. Ethos-U and Cortex-M use their passes and their meta."""

from graphscope.model.traits import ADAPTS_PASS, NARROWS_TYPES
from graphscope.plugins.backend import Backend, QuantMeta, ReferenceModel

_NAMES = {"zero_point": ("zp",), "quant_min": ("qmin",), "quant_max": ("qmax",)}
_PASSES = "executorch.backends.arm._passes"
_NARROWING = (
    "cast_int64_pass.CastInt64BuffersToInt32Pass",
    "convert_int64_const_ops_to_int32.ConvertInt64ConstOpsToInt32Pass",
    "convert_int64_output_ops_to_int32.ConvertInt64OutputOpsToInt32Pass",
    "insert_int32_casts_after_int64_placeholders.InsertInt32CastsAfterInt64PlaceholdersPass",
)

ARM = Backend(
    ids=("TOSABackend", "VgfBackend"),
    pass_traits={
        **{f"{_PASSES}.{name}": (NARROWS_TYPES,) for name in _NARROWING},
        f"{_PASSES}.arm_pass_manager._ExportedProgramGraphPassAdapter": (ADAPTS_PASS,),
    },
    # A quantized ELU's parameters wait here until its table is made.
    meaningful_meta=("float_alpha", "float_input_scale", "float_scale"),
    quant_meta=(
        QuantMeta("input_qparams", "input", by_position=True, names=_NAMES, emulated=True),
        QuantMeta("output_qparams", "output", by_position=True, names=_NAMES, emulated=True),
    ),
    reference_kernels=("cortex_m",),
    # Where a TOSA op has a kernel of Arm's own, that starts a simulator.
    kernels={"tosa": "graphscope.execute.kernels.tosa"},
    reference_model=ReferenceModel(b"TOSA", "TOSA graph", "graphscope.execute.runtime.tosa"),
)
