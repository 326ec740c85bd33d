"""The hooks on torchao's quantization."""

from collections.abc import Sequence

from graphscope.capture.frontends.passes import as_pass, begin_stage, functions, request_pass
from graphscope.capture.frontends.unchanged import nothing, same_graph
from graphscope.capture.hooks.hook import AnyHook, Hook, HookedCall, Role, Unchanged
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
    return request_pass(tree, call, _phase_name(call), call.find_target())


def _phase_name(call: HookedCall) -> str:
    return f"{type(call.instance).__name__}.{call.name}"


def _phase(method: str, skipped: Unchanged) -> Hook:
    def role(call: HookedCall, running: Sequence[Role]) -> Role | None:
        return as_pass(call, _phase_name(call), skipped)

    return Hook(_QUANTIZER, f"Quantizer.{method}", begin_phase, role=role)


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
        _phase("transform_for_annotation", same_graph),
        _phase("annotate", same_graph),
        _phase("validate", nothing),
        *functions(_FLOW, "_fuse_conv_bn_", "_fuse_linear_bn_", "constant_fold", skipped=nothing),
        *functions(
            _FLOW,
            "_fuse_conv_bn_qat",
            "_fold_conv_bn_qat",
            skipped=same_graph,
            traits=(SWITCHES_TRAINING,),
        ),
        *functions(
            _MODES,
            "_move_exported_model_to_eval",
            "_move_exported_model_to_train",
            skipped=same_graph,
            traits=(SWITCHES_TRAINING,),
        ),
        *functions(
            _FLOW,
            "prepare",
            "_convert_to_reference_decomposed_fx",
            "reference_representation_rewrite",
            skipped=same_graph,
        ),
    ]
