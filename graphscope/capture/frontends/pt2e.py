"""The hooks on quantization, in torchao and in the torch versions that have their own PT2E."""

from dataclasses import replace

from graphscope.capture.frontends.passes import begin_stage, functions, open_pass
from graphscope.capture.hooks.hook import Hook, Hooked
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.model.traits import CONVERTS, NARROWS_TYPES, OBSERVES, QUANTIZES_MODULE


def begin_phase(tree: StepTree, call: Hooked) -> OpenCall | None:
    return open_pass(tree, call, f"{type(call.args[0]).__name__}.{call.name}", call.target, ())


def begin_eager(tree: StepTree, call: Hooked) -> OpenCall:
    """It edits a module, and no graph: its work shows in the export that follows."""
    return tree.open(call.step(call.name, "stage", opaque=True))


def _hooks(package: str) -> list[Hook]:
    flow, quantizer = f"{package}.quantize_pt2e", f"{package}.quantizer.quantizer"
    phases = ("transform_for_annotation", "annotate", "validate")
    in_some_versions = functions(flow, "_fuse_linear_bn_", "reference_representation_rewrite")
    return [
        # A quantizer first rewrites the graph for its backend.
        Hook(flow, "prepare_pt2e", begin_stage, (NARROWS_TYPES, OBSERVES)),
        Hook(flow, "prepare_qat_pt2e", begin_stage, (NARROWS_TYPES, OBSERVES)),
        Hook(flow, "convert_pt2e", begin_stage, (CONVERTS,)),
        *(Hook(quantizer, f"Quantizer.{name}", begin_phase) for name in phases),
        *functions(flow, "_fuse_conv_bn_", "_fuse_conv_bn_qat", "prepare", "_fold_conv_bn_qat"),
        *functions(flow, "_convert_to_reference_decomposed_fx", "constant_fold"),
        *(replace(hook, optional=True) for hook in in_some_versions),
    ]


HOOKS = (
    Hook("torchao.quantization.quant_api", "quantize_", begin_eager, (QUANTIZES_MODULE,)),
    *_hooks("torchao.quantization.pt2e"),
    *(replace(hook, optional=True) for hook in _hooks("torch.ao.quantization")),
)
