"""The hooks on torchao's quantization."""

from graphscope.capture.frontends.passes import begin_stage, functions, request_pass
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall
from graphscope.capture.steps.requests import Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import (
    CONVERTS,
    NARROWS_TYPES,
    OBSERVES,
    QUANTIZES_MODULE,
    SWITCHES_TRAINING,
)

_FLOW = "torchao.quantization.pt2e.quantize_pt2e"
_MODES = "torchao.quantization.pt2e.export_utils"
_QUANTIZER = "torchao.quantization.pt2e.quantizer.quantizer"


def begin_phase(tree: StepTree, call: HookedCall) -> Request | None:
    name = f"{type(call.instance).__name__}.{call.name}"
    return request_pass(tree, call, name, call.find_target())


def begin_eager(tree: StepTree, call: HookedCall) -> Request:
    """It edits a module, and no graph: its work shows in the export that follows."""
    return call.step(call.name, "stage", hides_inner_calls=True)


def hooks() -> list[AnyHook]:
    return [
        Hook("torchao.quantization.quant_api", "quantize_", begin_eager, (QUANTIZES_MODULE,)),
        # A quantizer first rewrites the graph for its backend, which may narrow its types.
        Hook(_FLOW, "prepare_pt2e", begin_stage, (NARROWS_TYPES, OBSERVES)),
        Hook(_FLOW, "prepare_qat_pt2e", begin_stage, (NARROWS_TYPES, OBSERVES)),
        Hook(_FLOW, "convert_pt2e", begin_stage, (CONVERTS,)),
        Hook(_QUANTIZER, "Quantizer.transform_for_annotation", begin_phase),
        Hook(_QUANTIZER, "Quantizer.annotate", begin_phase),
        Hook(_QUANTIZER, "Quantizer.validate", begin_phase),
        *functions(_FLOW, "_fuse_conv_bn_", "_fuse_linear_bn_", "prepare"),
        *functions(_FLOW, "_fuse_conv_bn_qat", "_fold_conv_bn_qat", traits=(SWITCHES_TRAINING,)),
        *functions(
            _MODES,
            "_move_exported_model_to_eval",
            "_move_exported_model_to_train",
            traits=(SWITCHES_TRAINING,),
        ),
        *functions(_FLOW, "_convert_to_reference_decomposed_fx"),
        *functions(_FLOW, "constant_fold", "reference_representation_rewrite"),
    ]
